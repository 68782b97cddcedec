#include "protocol/core/property.h"

#include "protocol/jms.h"

/* Each must satisfy begins_like_a_key. */
static const struct str key_names[CORE_KEY_COUNT] = {
    [CORE_KEY_ROUTING] = STR_INIT("_AMQ_ROUTING_TYPE"),
    [CORE_KEY_SENDER] = STR_INIT("__AMQ_CID"),
    [CORE_KEY_CORRELATION_ID] = STR_INIT("JMSCorrelationID"),
    [CORE_KEY_REPLY_TO] = STR_INIT("JMSReplyTo"),
    [CORE_KEY_TYPE] = STR_INIT("JMSType"),
    [CORE_KEY_GROUP] = STR_INIT("_AMQ_GROUP_ID"),
    [CORE_KEY_GROUP_SEQUENCE] = STR_INIT("_AMQ_GROUP_SEQUENCE"),
    [CORE_KEY_DELIVERY_TIME] = STR_INIT(JMS_PROPERTY_DELIVERY_TIME),
    [CORE_KEY_DUPLICATE_ID] = STR_INIT(JMS_PROPERTY_DUPLICATE_ID),
    [CORE_KEY_USER] = STR_INIT(PROPERTY_VALIDATED_USER),
    [CORE_KEY_APP] = STR_INIT(JMS_PROPERTY_APP_ID),
    [CORE_KEY_CONTENT_TYPE] = STR_INIT(JMS_PROPERTY_CONTENT_TYPE),
    [CORE_KEY_CONTENT_ENCODING] = STR_INIT(JMS_PROPERTY_CONTENT_ENCODING),
    [CORE_KEY_FOREIGN_ID] = STR_INIT("NATIVE_MESSAGE_ID"),
    [CORE_KEY_LARGE_SIZE] = STR_INIT("_AMQ_LARGE_SIZE"),
    [CORE_KEY_COMPRESSED] = STR_INIT("_AMQ_LARGE_COMPRESSED"),
    [CORE_KEY_MARKER] = STR_INIT("_hornetq.forced.delivery.seq"),
};

static const struct jms_tag primitives[JMS_PRIMITIVE_COUNT] = {
    {CORE_TAG_BYTE, VALUE_BYTE},   {CORE_TAG_INT, VALUE_INT},     {CORE_TAG_LONG, VALUE_LONG},
    {CORE_TAG_BOOL, VALUE_BOOL},   {CORE_TAG_BYTES, VALUE_BYTES}, {CORE_TAG_DOUBLE, VALUE_DOUBLE},
    {CORE_TAG_FLOAT, VALUE_FLOAT}, {CORE_TAG_SHORT, VALUE_SHORT}, {CORE_TAG_CHAR, VALUE_CHAR},
    {CORE_TAG_NULL, VALUE_NULL},
};

struct str core_key_name(enum core_key key)
{
    return key_names[key];
}

static bool begins_like_a_key(struct str name)
{
    return name.len > 0 && (name.ptr[0] == '_' || name.ptr[0] == 'J' || name.ptr[0] == 'N');
}

enum core_key core_key_find(struct str name)
{
    if (!begins_like_a_key(name))
        return CORE_KEY_OTHER;
    for (enum core_key key = CORE_KEY_OTHER + 1; key < CORE_KEY_COUNT; key++) {
        if (str_eq(name, key_names[key]))
            return key;
    }
    return CORE_KEY_OTHER;
}

enum core_key core_key_find_wide(struct str wide_name)
{
    if (!begins_like_a_key(wide_name))
        return CORE_KEY_OTHER;
    for (enum core_key key = CORE_KEY_OTHER + 1; key < CORE_KEY_COUNT; key++) {
        if (wide_name.len == 2 * key_names[key].len && core_text_is(wide_name, key_names[key]))
            return key;
    }
    return CORE_KEY_OTHER;
}

uint32_t core_read_property_count(struct reader *reader)
{
    return core_read_bool(reader) ? read_u32(reader) : 0;
}

void core_read_value(struct reader *reader, uint8_t tag, struct value *value_r)
{
    if (tag == CORE_TAG_STRING)
        *value_r = value_string(core_read_wide(reader));
    else
        jms_read_primitive(reader, primitives, tag, value_r);
}

void core_read_property(struct reader *reader, struct core_property *property_r)
{
    const char *start = reader->at;

    property_r->name = core_read_wide(reader);
    core_read_value(reader, read_u8(reader), &property_r->value);
    property_r->encoded = str_make(start, (size_t)(reader->at - start));
}

void core_put_value(struct buf *out, const struct value *value)
{
    struct buf text = {0};

    if (jms_put_primitive(out, primitives, value))
        return;
    buf_put_u8(out, CORE_TAG_STRING);
    core_put_name(out, jms_text_of(value, &text));
    buf_free(&text);
}

struct core_property_list core_list_begin(struct buf *out)
{
    struct core_property_list list = {.out = out, .start = out->len};

    buf_put_u8(out, 1);
    buf_put_u32(out, 0);
    return list;
}

void core_list_add(struct core_property_list *list, struct str name, struct value value)
{
    core_put_name(list->out, name);
    core_put_value(list->out, &value);
    list->count++;
}

void core_list_copy(struct core_property_list *list, const struct core_property *property)
{
    buf_put_str(list->out, property->encoded);
    list->count++;
}

void core_list_end(struct core_property_list *list)
{
    if (list->count > 0) {
        buf_set_u32(list->out, list->start + 1, list->count);
    } else {
        list->out->len = list->start;
        buf_put_u8(list->out, 0);
    }
}
