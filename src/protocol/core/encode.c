/* Messages of any format as Core consumers receive them. */
#include "base/uuid.h"
#include "protocol/core/codec.h"
#include "protocol/jms.h"

#include <xxhash.h>

/* Lists properties so that no name that the broker knows appears twice. */
struct writer {
    struct core_property_list list;
    unsigned written; /* bits of enum core_key */
};

static bool claim_key(struct writer *writer, enum core_key key)
{
    bool free = key == CORE_KEY_OTHER || (writer->written & CORE_KEY_BIT(key)) == 0;

    writer->written |= CORE_KEY_BIT(key);
    return free;
}

static void add_known(struct writer *writer, enum core_key key, struct value value)
{
    if (claim_key(writer, key))
        core_list_add(&writer->list, core_key_name(key), value);
}

static void add_text(struct writer *writer, enum core_key key, struct str text)
{
    if (text.len > 0)
        add_known(writer, key, value_string(text));
}

static void add_named(struct writer *writer, const struct property *property)
{
    if (claim_key(writer, core_key_find(property->name)))
        core_list_add(&writer->list, property->name, property->value);
}

/* Starts the list with what the broker has to say, which outranks the sender. */
static struct writer begin_properties(struct buf *out, struct message *message, struct str flag)
{
    struct writer writer = {.list = core_list_begin(out)};

    if (message->large_bytes > 0)
        add_known(&writer, CORE_KEY_LARGE_SIZE, value_integer(VALUE_LONG, (int64_t)core_large_size(message)));
    if (message->headers.routing != ROUTING_UNSET) {
        add_known(&writer, CORE_KEY_ROUTING,
                  value_integer(VALUE_BYTE, core_routing_number(message->headers.routing)));
    }
    writer.written |= CORE_KEYS_OF_TRANSPORT | CORE_KEY_BIT(CORE_KEY_ROUTING);
    if (flag.len > 0)
        core_list_add(&writer.list, flag, value_integer(VALUE_BOOL, true));
    for (size_t i = 0; i < message->overlay.properties.count; i++)
        add_named(&writer, &message->overlay.properties.items[i]);
    return writer;
}

void core_put_fields(struct buf *out, uint64_t id, const struct headers *headers,
                     const struct core_head *head)
{
    buf_put_u64(out, id);
    core_put_optional_name(out, headers->address);
    buf_put_u8(out, head->uuid.len > 0);
    buf_put_str(out, head->uuid);
    buf_put_u8(out, head->type);
    buf_put_u8(out, headers->durable);
    buf_put_u64(out, (uint64_t)headers->expires_ms);
    buf_put_u64(out, (uint64_t)head->timestamp_ms);
    buf_put_u8(out, MIN(headers->priority, PRIORITY_COUNT - 1));
}

static bool overlaid_wide(const struct message *message, struct str wide_name, struct str flag)
{
    for (size_t i = 0; i < message->overlay.properties.count; i++) {
        if (core_text_is(wide_name, message->overlay.properties.items[i].name))
            return true;
    }
    return flag.len > 0 && core_text_is(wide_name, flag);
}

/* `reader` stands at the head of a FORMAT_CORE message. */
static void put_own_head(struct buf *out, struct message *message, struct reader *reader, struct str flag)
{
    struct core_head head;

    core_read_head(reader, &head);
    if (message->large_bytes > 0 && head.type == CORE_TYPE_TEXT)
        head.type = core_large_type(message);
    core_put_fields(out, message->id, &message->headers, &head);
    if (!message->readdressed && message->overlay.properties.count == 0 && message->large_bytes == 0 &&
        flag.len == 0) {
        buf_put_u8(out, head.property_count > 0);
        if (head.property_count > 0)
            buf_put_u32(out, head.property_count);
        buf_put_str(out, read_rest(reader));
        return;
    }
    struct writer writer = begin_properties(out, message, flag);

    for (uint32_t i = 0; i < head.property_count; i++) {
        struct core_property property;

        core_read_property(reader, &property);
        if (!overlaid_wide(message, property.name, flag) &&
            claim_key(&writer, core_key_find_wide(property.name)))
            core_list_copy(&writer.list, &property);
    }
    core_list_end(&writer.list);
}

/* Core's message ids are UUIDs. Returns false if the sender's id is none, and a hash of it stands in. */
static bool id_to_uuid(const struct value *id, uint8_t uuid_r[UUID_SIZE])
{
    if (id->type == VALUE_UUID && id->bytes.len == UUID_SIZE) {
        memcpy(uuid_r, id->bytes.ptr, UUID_SIZE);
        return true;
    }
    if (value_is_text(id) && str_starts(id->bytes, STR("ID:")) && uuid_parse(str_skip(id->bytes, 3), uuid_r))
        return true;
    if (value_is_text(id) && uuid_parse(id->bytes, uuid_r))
        return false;

    struct buf text = {0};
    XXH128_canonical_t hash;

    value_format(&text, id);
    XXH128_canonicalFromHash(&hash, XXH3_128bits(text.data, text.len));
    memcpy(uuid_r, hash.digest, UUID_SIZE);
    buf_free(&text);
    return false;
}

/* JMS has ids of text and of bytes only. */
static void add_id(struct writer *writer, enum core_key key, const struct value *id)
{
    struct buf text = {0};

    if (id->type == VALUE_BYTES || value_is_text(id)) {
        add_known(writer, key, *id);
    } else if (id->type != VALUE_NULL) {
        value_format(&text, id);
        add_text(writer, key, buf_str(&text));
    }
    buf_free(&text);
}

static void add_fields(struct writer *writer, const struct headers *headers, const struct content *content)
{
    int32_t sequence = headers->ends_group ? -1 : content->group_sequence;

    add_id(writer, CORE_KEY_CORRELATION_ID, &content->correlation_id);
    if (content->reply_to.len > 0) {
        struct buf address = {0};

        buf_put_str(&address, jms_prefix(content->reply_kind));
        buf_put_str(&address, content->reply_to);
        add_text(writer, CORE_KEY_REPLY_TO, buf_str(&address));
        buf_free(&address);
    }
    add_text(writer, CORE_KEY_TYPE, content->type);
    add_text(writer, CORE_KEY_GROUP, headers->group);
    if (sequence != 0)
        add_known(writer, CORE_KEY_GROUP_SEQUENCE, value_integer(VALUE_INT, sequence));
    add_text(writer, CORE_KEY_USER, content->user_id);
    add_text(writer, CORE_KEY_APP, content->app_id);
    add_text(writer, CORE_KEY_CONTENT_TYPE, content->content_type);
    add_text(writer, CORE_KEY_CONTENT_ENCODING, content->content_encoding);
}

static void put_foreign_head(struct buf *out, struct message *message, enum core_type type, struct str flag)
{
    const struct content *content = message_content(message);
    struct core_head head = {.type = type, .timestamp_ms = content->timestamp_ms};
    uint8_t uuid[UUID_SIZE];
    bool id_kept = true;

    if (content->message_id.type != VALUE_NULL) {
        id_kept = id_to_uuid(&content->message_id, uuid);
        head.uuid = str_make(uuid, sizeof(uuid));
    }
    core_put_fields(out, message->id, &message->headers, &head);

    struct writer writer = begin_properties(out, message, flag);

    if (!id_kept)
        add_id(&writer, CORE_KEY_FOREIGN_ID, &content->message_id);
    add_fields(&writer, &message->headers, content);
    for (size_t i = 0; i < content->properties.count; i++) {
        const struct property *property = &content->properties.items[i];

        if (props_get(message->overlay.properties, property->name) == NULL &&
            (flag.len == 0 || !str_eq(property->name, flag)))
            add_named(&writer, property);
    }
    core_list_end(&writer.list);
}

static void put_map(struct buf *out, struct props map)
{
    struct core_property_list list = core_list_begin(out);

    for (size_t i = 0; i < map.count; i++)
        core_list_add(&list, map.items[i].name, map.items[i].value);
    core_list_end(&list);
}

/* As a property's value, but for strings and nulls. */
static void put_stream_item(struct buf *out, const struct value *item)
{
    struct buf text = {0};

    if (item->type != VALUE_NULL && jms_type_of(item) != VALUE_STRING) {
        core_put_value(out, item);
        return;
    }
    buf_put_u8(out, CORE_TAG_STRING);
    buf_put_u8(out, item->type != VALUE_NULL);
    if (item->type != VALUE_NULL) {
        value_format(&text, item);
        core_put_string(out, buf_str(&text));
    }
    buf_free(&text);
}

static enum core_type put_body(struct buf *out, const struct content *content)
{
    struct buf scratch = {0};

    switch (content->body_kind) {
    case BODY_NONE:
        return CORE_TYPE_PLAIN;
    case BODY_BYTES:
        buf_put_str(out, content->body.bytes);
        return CORE_TYPE_BYTES;
    case BODY_OBJECT:
        if (content->body.bytes.len > 0)
            buf_put_counted(out, content->body.bytes);
        return CORE_TYPE_OBJECT;
    case BODY_MAP:
        put_map(out, content->body.map);
        return CORE_TYPE_MAP;
    case BODY_LIST:
        for (size_t i = 0; i < content->body.list.count; i++)
            put_stream_item(out, &content->body.list.items[i]);
        return CORE_TYPE_STREAM;
    default:
        buf_put_u8(out, content->body.type != VALUE_NULL);
        if (content->body.type != VALUE_NULL)
            core_put_name(out, content_body_bytes(content, &scratch));
        buf_free(&scratch);
        return CORE_TYPE_TEXT;
    }
}

void core_put_message(struct buf *out, struct message *message, struct str flag)
{
    if (message->format == FORMAT_CORE) {
        struct reader reader = reader_make(message->encoded);

        core_read_body(&reader);
        buf_put(out, message->encoded.ptr, message->encoded.len - reader.left);
        put_own_head(out, message, &reader, flag);
        return;
    }
    size_t start = out->len;

    buf_put_u32(out, 0);
    enum core_type type = put_body(out, message_content(message));

    buf_set_u32(out, start, (uint32_t)(out->len - start - sizeof(uint32_t) + CORE_BODY_BIAS));
    put_foreign_head(out, message, type, flag);
}

void core_put_large_head(struct buf *out, struct message *message, struct str flag)
{
    struct reader reader = reader_make(message->encoded);

    if (message->format == FORMAT_CORE) {
        core_read_body(&reader);
        put_own_head(out, message, &reader, flag);
    } else {
        put_foreign_head(out, message, core_large_type(message), flag);
    }
}

void core_put_marker(struct buf *out, uint64_t sequence)
{
    /* The client sorts its buffer by priority, and at 0 the marker overtakes nothing. */
    static const struct headers blank = {0};
    static const struct core_head head = {0};

    buf_put_u32(out, CORE_BODY_BIAS);
    core_put_fields(out, 0, &blank, &head);

    struct core_property_list list = core_list_begin(out);

    core_list_add(&list, core_key_name(CORE_KEY_MARKER), value_integer(VALUE_LONG, (int64_t)sequence));
    core_list_end(&list);
}
