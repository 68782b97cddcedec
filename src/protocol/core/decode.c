/* From FORMAT_CORE to the neutral form. */
#include "base/uuid.h"
#include "protocol/core/codec.h"
#include "protocol/jms.h"

/* The least that a property takes: an empty name and a tag. */
#define PROPERTY_SIZE_MIN 5

struct str core_read_body(struct reader *reader)
{
    return read_bytes(reader, (uint32_t)(read_u32(reader) - CORE_BODY_BIAS));
}

void core_read_head(struct reader *reader, struct core_head *head_r)
{
    *head_r = (struct core_head){.fields.ptr = reader->at};
    read_u64(reader); /* the id is the broker's to give */
    head_r->address = core_read_optional_wide(reader);
    if (core_read_bool(reader))
        head_r->uuid = read_bytes(reader, UUID_SIZE);
    head_r->type = read_u8(reader);
    head_r->durable = core_read_bool(reader);
    head_r->expires_ms = (int64_t)read_u64(reader);
    head_r->timestamp_ms = (int64_t)read_u64(reader);

    int8_t priority = (int8_t)read_u8(reader);

    head_r->priority = (uint8_t)MIN(MAX(priority, 0), PRIORITY_COUNT - 1);
    head_r->fields.len = (size_t)(reader->at - head_r->fields.ptr);
    head_r->property_count = core_read_property_count(reader);
    if (head_r->property_count > MIN(reader->left / PROPERTY_SIZE_MIN, CORE_PROPERTIES_MAX + 1)) {
        head_r->property_count = 0;
        reader_fail(reader);
    }
}

unsigned core_read_keys(struct reader *reader, uint32_t count, struct value values_r[CORE_KEY_COUNT])
{
    unsigned keys = 0;

    memset(values_r, 0, CORE_KEY_COUNT * sizeof(*values_r));
    for (uint32_t i = 0; i < count && !reader->failed; i++) {
        struct core_property property;

        core_read_property(reader, &property);
        enum core_key key = core_key_find_wide(property.name);

        values_r[key] = property.value;
        keys |= CORE_KEY_BIT(key);
    }
    return keys;
}

static bool take_text(struct str *field, const struct value *value)
{
    if (value->type == VALUE_STRING)
        *field = value->bytes;
    return value->type == VALUE_STRING || value->type == VALUE_NULL;
}

/* Returns false for a property that belongs to the application. */
static bool take_field(struct content *content, enum core_key key, const struct value *value)
{
    switch (key) {
    case CORE_KEY_CORRELATION_ID:
        if (value->type == VALUE_STRING || value->type == VALUE_BYTES)
            content->correlation_id = *value;
        return value->type == content->correlation_id.type;
    case CORE_KEY_REPLY_TO:
        if (value->type == VALUE_STRING)
            content->reply_to = jms_strip_prefix(value->bytes, &content->reply_kind);
        return true;
    case CORE_KEY_GROUP_SEQUENCE:
        if (value_is_integer(value))
            content->group_sequence = (int32_t)value->integer;
        return true;
    case CORE_KEY_TYPE:
        return take_text(&content->type, value);
    case CORE_KEY_USER:
        return take_text(&content->user_id, value);
    case CORE_KEY_APP:
        return take_text(&content->app_id, value);
    case CORE_KEY_CONTENT_TYPE:
        return take_text(&content->content_type, value);
    case CORE_KEY_CONTENT_ENCODING:
        return take_text(&content->content_encoding, value);
    case CORE_KEY_OTHER:
    case CORE_KEY_DUPLICATE_ID:
    case CORE_KEY_FOREIGN_ID:
        return false;
    default: /* acted on when the message arrived */
        return true;
    }
}

/* Reads a property with its text as UTF-8, and tells which it is. */
static enum core_key read_narrowed(struct reader *reader, struct arena *arena, struct property *property_r)
{
    struct str name = core_read_wide(reader);
    struct value *value = &property_r->value;

    property_r->name = core_narrow_in(arena, name);
    core_read_value(reader, read_u8(reader), value);
    if (value->type == VALUE_STRING)
        value->bytes = core_narrow_in(arena, value->bytes);
    return core_key_find(property_r->name);
}

/* Returns whether they mark the body as large. */
static bool decode_properties(struct reader *reader, uint32_t count, struct arena *arena,
                              struct content *content)
{
    struct property *items = arena_alloc(arena, count * sizeof(*items));
    bool large = false;

    content->properties.items = items;
    for (uint32_t i = 0; i < count && !reader->failed; i++) {
        struct property *item = &items[content->properties.count];
        enum core_key key = read_narrowed(reader, arena, item);

        large |= key == CORE_KEY_LARGE_SIZE;
        content->properties.count += !take_field(content, key, &item->value);
    }
    return large;
}

static struct value read_map(struct reader *reader, struct arena *arena)
{
    uint32_t count = core_read_property_count(reader);

    if (count > MIN(reader->left / PROPERTY_SIZE_MIN, CORE_BODY_ENTRIES_MAX)) {
        reader_fail(reader);
        count = 0;
    }
    struct property *items = arena_alloc(arena, count * sizeof(*items));

    for (uint32_t i = 0; i < count && !reader->failed; i++)
        read_narrowed(reader, arena, &items[i]);
    return (struct value){.type = VALUE_MAP, .map = {items, count}};
}

static struct value read_stream_item(struct reader *reader, struct arena *arena)
{
    uint8_t tag = read_u8(reader);
    struct value item = {.type = VALUE_NULL};

    if (tag != CORE_TAG_STRING) {
        core_read_value(reader, tag, &item);
        return item;
    }
    struct str text = core_read_optional_string(reader, arena);

    return text.ptr != NULL ? value_string(text) : item;
}

static struct value read_stream(struct reader *reader, struct arena *arena)
{
    struct buf items = {0};
    size_t count = 0;

    for (; reader->left > 0 && count < CORE_BODY_ENTRIES_MAX; count++) {
        struct value item = read_stream_item(reader, arena);

        buf_put(&items, &item, sizeof(item));
    }
    struct value *copy = arena_alloc(arena, items.len);

    if (count > 0)
        memcpy(copy, items.data, items.len);
    buf_free(&items);
    return (struct value){.type = VALUE_LIST, .list = {copy, count}};
}

static enum body_kind kind_of(uint8_t type, bool empty)
{
    switch (type) {
    case CORE_TYPE_OBJECT:
        return BODY_OBJECT;
    case CORE_TYPE_TEXT:
        return BODY_TEXT;
    case CORE_TYPE_MAP:
        return BODY_MAP;
    case CORE_TYPE_STREAM:
        return BODY_LIST;
    case CORE_TYPE_BYTES:
        return BODY_BYTES;
    default:
        return empty ? BODY_NONE : BODY_BYTES;
    }
}

static void read_body_of(enum body_kind kind, struct reader *reader, struct arena *arena,
                         struct value *body_r)
{
    bool empty = reader->left == 0;

    if (kind == BODY_BYTES || kind == BODY_OBJECT) {
        body_r->type = VALUE_BYTES;
        body_r->bytes = kind == BODY_BYTES || empty ? read_rest(reader) : read_counted(reader);
    } else if (kind == BODY_TEXT) {
        body_r->type = VALUE_STRING;
        body_r->bytes = empty ? STR("") : core_read_optional_name(reader, arena);
    } else if (kind == BODY_MAP) {
        *body_r = empty ? (struct value){.type = VALUE_MAP} : read_map(reader, arena);
    } else if (kind == BODY_LIST) {
        *body_r = read_stream(reader, arena);
    } else {
        body_r->type = VALUE_NULL;
    }
}

static void decode_body(struct str body, enum body_kind kind, struct arena *arena, struct content *content)
{
    struct reader reader = reader_make(body);

    content->body_kind = kind;
    read_body_of(kind, &reader, arena, &content->body);
    /* Users of the Core API write what they like, whatever the type says. */
    if (reader.failed || reader.left > 0) {
        content->body_kind = BODY_BYTES;
        content->body = (struct value){.type = VALUE_BYTES, .bytes = body};
    }
}

static struct value decode_message_id(struct str uuid, struct arena *arena)
{
    char text[sizeof("ID:") - 1 + UUID_TEXT_SIZE] = "ID:";

    uuid_format(uuid.ptr, text + strlen(text));
    return value_string(arena_str(arena, str_from(text)));
}

bool core_decode(struct str encoded, struct arena *arena, struct content *content_r)
{
    struct reader reader = reader_make(encoded);
    struct str body = core_read_body(&reader);
    struct core_head head;

    core_read_head(&reader, &head);
    *content_r = (struct content){.timestamp_ms = head.timestamp_ms};
    bool large = decode_properties(&reader, head.property_count, arena, content_r);

    if (reader.failed)
        return false;
    if (head.uuid.len > 0)
        content_r->message_id = decode_message_id(head.uuid, arena);
    decode_body(body, kind_of(head.type, body.len == 0 && !large), arena, content_r);
    return true;
}
