/* The content header, and the way from it to the neutral form. */
#include "base/utf.h"
#include "protocol/amqp091/wire.h"

/* The class, a weight of 0, the body's size and the flags. */
#define FIXED_BYTES 14

/* A property without a width is a short string, or the table. */
static const uint8_t widths[AMQP091_PROPERTY_COUNT] = {
    [AMQP091_DELIVERY_MODE] = 1,
    [AMQP091_PRIORITY] = 1,
    [AMQP091_TIMESTAMP] = 8,
};

static unsigned flag_of(unsigned property)
{
    return 0x8000U >> property;
}

bool amqp091_header_read(struct reader *reader, struct amqp091_header *header_r)
{
    uint32_t class_and_weight = read_u32(reader);

    header_r->body_bytes = read_u64(reader);

    unsigned flags = read_u16(reader);

    for (unsigned i = 0; i < AMQP091_PROPERTY_COUNT; i++) {
        if (!(flags & flag_of(i)))
            header_r->properties[i] = (struct str){0};
        else if (i == AMQP091_HEADERS)
            header_r->properties[i] = read_counted(reader);
        else
            header_r->properties[i] = read_bytes(reader, widths[i] > 0 ? widths[i] : read_u8(reader));
    }
    return !reader->failed && class_and_weight == AMQP091_CLASS_BASIC << 16 &&
           flags % flag_of(AMQP091_CLUSTER_ID) == 0;
}

void amqp091_header_put(struct buf *out, const struct amqp091_header *header)
{
    unsigned flags = 0;

    for (unsigned i = 0; i < AMQP091_PROPERTY_COUNT; i++)
        flags |= header->properties[i].ptr != NULL ? flag_of(i) : 0;
    buf_put_u16(out, AMQP091_CLASS_BASIC);
    buf_put_u16(out, 0);
    buf_put_u64(out, header->body_bytes);
    buf_put_u16(out, (uint16_t)flags);
    for (unsigned i = 0; i < AMQP091_PROPERTY_COUNT; i++) {
        if (!(flags & flag_of(i)))
            continue;
        if (i == AMQP091_HEADERS)
            buf_put_counted(out, header->properties[i]);
        else if (widths[i] > 0)
            buf_put_str(out, header->properties[i]);
        else
            amqp091_put_short(out, header->properties[i]);
    }
}

size_t amqp091_header_size(const struct amqp091_header *header)
{
    size_t size = FIXED_BYTES;

    for (unsigned i = 0; i < AMQP091_PROPERTY_COUNT; i++) {
        if (header->properties[i].ptr != NULL)
            size += header->properties[i].len + (i == AMQP091_HEADERS ? 4 : widths[i] == 0);
    }
    return size;
}

static struct value id_of(struct str bytes)
{
    if (bytes.len == 0)
        return (struct value){.type = VALUE_NULL};
    return (struct value){.type = utf8_valid(bytes) ? VALUE_STRING : VALUE_BYTES, .bytes = bytes};
}

/* The group travels in the neutral headers. */
static struct props without_group(struct props props, struct arena *arena)
{
    if (props_text(props, STR(AMQP091_GROUP_HEADER)).len == 0)
        return props;

    struct property *items = arena_alloc(arena, props.count * sizeof(*items));
    size_t count = 0;

    for (size_t i = 0; i < props.count; i++) {
        if (!str_eq(props.items[i].name, STR(AMQP091_GROUP_HEADER)))
            items[count++] = props.items[i];
    }
    return (struct props){items, count};
}

/* Spring AMQP names the character set as the encoding; others name a compression there. */
static bool is_text(const struct content *content, struct str body)
{
    return str_starts(content->content_type, STR("text/")) &&
           (content->content_encoding.len == 0 || str_is_nocase(content->content_encoding, "utf-8")) &&
           utf8_valid(body);
}

bool amqp091_decode(struct str encoded, struct arena *arena, struct content *content_r)
{
    struct reader reader = reader_make(encoded);
    struct amqp091_header header;
    const struct str *given = header.properties;
    struct props headers;

    if (!amqp091_header_read(&reader, &header) ||
        !amqp091_table_decode(given[AMQP091_HEADERS], arena, &headers))
        return false;

    struct reader timestamp = reader_make(given[AMQP091_TIMESTAMP]);
    uint64_t seconds = read_u64(&timestamp);
    struct str body = read_rest(&reader);

    *content_r = (struct content){
        .message_id = id_of(given[AMQP091_MESSAGE_ID]),
        .correlation_id = id_of(given[AMQP091_CORRELATION_ID]),
        .reply_to = amqp091_as_text(given[AMQP091_REPLY_TO], arena),
        .reply_kind = given[AMQP091_REPLY_TO].len > 0 ? DESTINATION_QUEUE : DESTINATION_UNKNOWN,
        .type = amqp091_as_text(given[AMQP091_TYPE], arena),
        .content_type = amqp091_as_text(given[AMQP091_CONTENT_TYPE], arena),
        .content_encoding = amqp091_as_text(given[AMQP091_CONTENT_ENCODING], arena),
        .user_id = amqp091_as_text(given[AMQP091_USER_ID], arena),
        .app_id = amqp091_as_text(given[AMQP091_APP_ID], arena),
        .timestamp_ms = (int64_t)MIN(seconds, (uint64_t)INT64_MAX / 1000) * 1000,
        .properties = without_group(headers, arena),
    };

    /* A large body is not here to be checked, so it stays bytes. */
    bool text = body.len == header.body_bytes && is_text(content_r, body);

    content_r->body_kind = text ? BODY_TEXT : BODY_BYTES;
    content_r->body = (struct value){.type = text ? VALUE_STRING : VALUE_BYTES, .bytes = body};
    return true;
}
