#include "message/content.h"

#include "base/utf.h"

/* The encoding opens with these bits, which tell what follows, in this order. docs/protocol.md has it all. */
enum {
    HAS_MESSAGE_ID = 1 << 0,
    HAS_CORRELATION_ID = 1 << 1,
    HAS_REPLY_TO = 1 << 2,
    HAS_TYPE = 1 << 3, /* and one bit for each further entry of `texts` */
    HAS_TIMESTAMP = 1 << 8,
    HAS_GROUP_SEQUENCE = 1 << 9,
    HAS_ANY = (1 << 10) - 1,
};

static const size_t texts[] = {
    offsetof(struct content, type),
    offsetof(struct content, content_type),
    offsetof(struct content, content_encoding),
    offsetof(struct content, user_id),
    offsetof(struct content, app_id),
};

static struct str *text_of(const struct content *content, size_t index)
{
    return (struct str *)(void *)((char *)content + texts[index]);
}

static unsigned fields_present(const struct content *content)
{
    unsigned present = (content->message_id.type != VALUE_NULL ? HAS_MESSAGE_ID : 0) |
                       (content->correlation_id.type != VALUE_NULL ? HAS_CORRELATION_ID : 0) |
                       (content->reply_to.len > 0 ? HAS_REPLY_TO : 0) |
                       (content->timestamp_ms != 0 ? HAS_TIMESTAMP : 0) |
                       (content->group_sequence != 0 ? HAS_GROUP_SEQUENCE : 0);

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        present |= text_of(content, i)->len > 0 ? HAS_TYPE << i : 0;
    return present;
}

void content_encode(struct buf *buf, const struct content *content)
{
    unsigned present = fields_present(content);

    buf_put_u16(buf, (uint16_t)present);
    if (present & HAS_MESSAGE_ID)
        value_encode(buf, &content->message_id);
    if (present & HAS_CORRELATION_ID)
        value_encode(buf, &content->correlation_id);
    if (present & HAS_REPLY_TO) {
        buf_put_counted(buf, content->reply_to);
        buf_put_u8(buf, (uint8_t)content->reply_kind);
    }
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (present & HAS_TYPE << i)
            buf_put_counted(buf, *text_of(content, i));
    }
    if (present & HAS_TIMESTAMP)
        buf_put_u64(buf, (uint64_t)content->timestamp_ms);
    if (present & HAS_GROUP_SEQUENCE)
        buf_put_u32(buf, (uint32_t)content->group_sequence);
    props_encode(buf, content->properties);
    buf_put_u8(buf, (uint8_t)content->body_kind);
    if (body_is_plain(content->body_kind))
        buf_put_str(buf, content->body.bytes);
    else if (content->body_kind != BODY_NONE)
        value_encode(buf, &content->body);
}

/* Without an arena, this and its callers only check: a value then has nothing but its type. */
static struct value read_value(struct reader *reader, struct arena *arena)
{
    if (arena != NULL)
        return value_decode(reader, arena);
    struct reader start = *reader;

    value_check(reader);
    return (struct value){.type = reader->failed ? VALUE_NULL : read_u8(&start)};
}

static struct value read_id(struct reader *reader, struct arena *arena)
{
    struct value id = read_value(reader, arena);

    if (arena == NULL && id.type != VALUE_STRING && id.type != VALUE_UUID && id.type != VALUE_ULONG &&
        id.type != VALUE_BYTES)
        reader_fail(reader);
    return id;
}

static void read_head(struct reader *reader, struct arena *arena, struct content *content)
{
    unsigned present = read_u16(reader);

    if (present & HAS_MESSAGE_ID)
        content->message_id = read_id(reader, arena);
    if (present & HAS_CORRELATION_ID)
        content->correlation_id = read_id(reader, arena);
    if (present & HAS_REPLY_TO) {
        content->reply_to = read_counted_text(reader, arena == NULL);
        content->reply_kind = read_u8(reader);
    }
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (present & HAS_TYPE << i)
            *text_of(content, i) = read_counted_text(reader, arena == NULL);
    }
    if (present & HAS_TIMESTAMP)
        content->timestamp_ms = (int64_t)read_u64(reader);
    if (present & HAS_GROUP_SEQUENCE)
        content->group_sequence = (int32_t)read_u32(reader);
    if (arena != NULL)
        content->properties = props_decode(reader, arena);
    else
        props_check(reader);
    content->body_kind = read_u8(reader);
    if (present > HAS_ANY || content->reply_kind > DESTINATION_TEMPORARY_TOPIC ||
        content->body_kind > BODY_VALUE)
        reader_fail(reader);
}

static bool read_body(struct reader *reader, struct arena *arena, struct content *content)
{
    enum body_kind kind = content->body_kind;

    if (body_is_plain(kind))
        content->body = (struct value){.type = kind == BODY_TEXT ? VALUE_STRING : VALUE_BYTES,
                                       .bytes = read_rest(reader)};
    else if (kind != BODY_NONE)
        content->body = read_value(reader, arena);
    if ((kind == BODY_MAP && content->body.type != VALUE_MAP) ||
        (kind == BODY_LIST && content->body.type != VALUE_LIST))
        return false;
    return !reader->failed && reader->left == 0;
}

bool content_decode(struct str encoded, struct arena *arena, struct content *content_r)
{
    struct reader reader = reader_make(encoded);

    *content_r = (struct content){0};
    read_head(&reader, arena, content_r);
    return read_body(&reader, arena, content_r);
}

bool content_check(struct str encoded, enum body_kind *kind_r, struct str *body_r)
{
    struct reader reader = reader_make(encoded);
    struct content content = {0};

    read_head(&reader, NULL, &content);
    *kind_r = content.body_kind;
    *body_r = str_make(reader.at, reader.left);
    return read_body(&reader, NULL, &content) && (*kind_r != BODY_TEXT || utf8_valid(*body_r));
}

bool content_check_head(struct str start, enum body_kind *kind_r, struct str *body_r)
{
    struct reader reader = reader_make(start);
    struct content content = {0};

    read_head(&reader, NULL, &content);
    *kind_r = content.body_kind;
    *body_r = read_rest(&reader);
    return !reader.failed;
}
