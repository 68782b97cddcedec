#include "protocol/core/property.h"

#include "protocol/jms.h"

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

struct str core_key_name(enum core_key key)
{
    return key_names[key];
}

enum core_key core_key_find(struct str name)
{
    for (enum core_key key = CORE_KEY_OTHER + 1; key < CORE_KEY_COUNT; key++) {
        if (str_eq(name, key_names[key]))
            return key;
    }
    return CORE_KEY_OTHER;
}

enum core_key core_key_find_wide(struct str wide_name)
{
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

struct value core_read_value(struct reader *reader, uint8_t tag)
{
    switch (tag) {
    case CORE_TAG_NULL:
        return (struct value){.type = VALUE_NULL};
    case CORE_TAG_BOOL:
        return value_integer(VALUE_BOOL, core_read_bool(reader));
    case CORE_TAG_BYTE:
        return value_integer(VALUE_BYTE, (int8_t)read_u8(reader));
    case CORE_TAG_SHORT:
        return value_integer(VALUE_SHORT, (int16_t)read_u16(reader));
    case CORE_TAG_INT:
        return value_integer(VALUE_INT, (int32_t)read_u32(reader));
    case CORE_TAG_LONG:
        return value_integer(VALUE_LONG, (int64_t)read_u64(reader));
    case CORE_TAG_CHAR:
        return value_integer(VALUE_CHAR, read_u16(reader));
    case CORE_TAG_FLOAT:
        return (struct value){.type = VALUE_FLOAT, .real = read_float(reader)};
    case CORE_TAG_DOUBLE:
        return (struct value){.type = VALUE_DOUBLE, .real = read_double(reader)};
    case CORE_TAG_BYTES:
        return (struct value){.type = VALUE_BYTES, .bytes = core_read_bytes(reader)};
    case CORE_TAG_STRING:
        return value_string(core_read_wide(reader));
    default:
        reader_fail(reader);
        return (struct value){.type = VALUE_NULL};
    }
}

struct core_property core_read_property(struct reader *reader)
{
    const char *start = reader->at;
    struct core_property property = {.name = core_read_wide(reader)};

    property.value = core_read_value(reader, read_u8(reader));
    property.encoded = str_make(start, (size_t)(reader->at - start));
    return property;
}

static void put_number(struct buf *out, enum core_tag tag, size_t size, int64_t number)
{
    uint64_t big = htobe64((uint64_t)number);

    buf_put_u8(out, tag);
    buf_put(out, (const char *)&big + sizeof(big) - size, size);
}

static void put_as_text(struct buf *out, const struct value *value)
{
    struct buf text = {0};

    if (!value_is_text(value))
        value_format(&text, value);
    buf_put_u8(out, CORE_TAG_STRING);
    core_put_name(out, value_is_text(value) ? value->bytes : buf_str(&text));
    buf_free(&text);
}

void core_put_value(struct buf *out, const struct value *value)
{
    switch (jms_type_of(value)) {
    case VALUE_NULL:
        buf_put_u8(out, CORE_TAG_NULL);
        break;
    case VALUE_BOOL:
        put_number(out, CORE_TAG_BOOL, 1, value->integer != 0);
        break;
    case VALUE_BYTE:
        put_number(out, CORE_TAG_BYTE, 1, value->integer);
        break;
    case VALUE_SHORT:
        put_number(out, CORE_TAG_SHORT, 2, value->integer);
        break;
    case VALUE_INT:
        put_number(out, CORE_TAG_INT, 4, value->integer);
        break;
    case VALUE_LONG:
        put_number(out, CORE_TAG_LONG, 8, value->integer);
        break;
    case VALUE_CHAR:
        put_number(out, CORE_TAG_CHAR, 2, value->integer);
        break;
    case VALUE_FLOAT:
        buf_put_u8(out, CORE_TAG_FLOAT);
        buf_put_float(out, (float)value->real);
        break;
    case VALUE_DOUBLE:
        buf_put_u8(out, CORE_TAG_DOUBLE);
        buf_put_double(out, value->real);
        break;
    case VALUE_BYTES:
        buf_put_u8(out, CORE_TAG_BYTES);
        core_put_bytes(out, value->bytes);
        break;
    default:
        put_as_text(out, value);
    }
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
