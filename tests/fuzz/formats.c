#include "formats.h"

#include "message/json.h"
#include "protocol/amqp/sections.h"
#include "protocol/amqp091/wire.h"
#include "protocol/core/codec.h"
#include "protocol/openwire/codec.h"
#include "server/protocols.h"
#include "target.h"

#include <stdio.h>

/* A frame's length and type, the command's id, and whether it wants a response. */
#define OPENWIRE_COMMAND_BYTES 10

#define TEXT(literal)                                    \
    {                                                    \
        .type = VALUE_STRING, .bytes = STR_INIT(literal) \
    }
#define INTEGER(kind, number)               \
    {                                       \
        .type = (kind), .integer = (number) \
    }

static const struct value items[] = {
    TEXT("one"),
    INTEGER(VALUE_LONG, -2),
    INTEGER(VALUE_BOOL, 1),
    {.type = VALUE_DOUBLE, .real = 0.25},
    {.type = VALUE_BYTES, .bytes = STR_INIT("\0\xFF")},
};

static const struct property properties[] = {
    {STR_INIT("n"), INTEGER(VALUE_INT, 7)},
    {STR_INIT("text"), TEXT("a:b\n\xE2\x82\xAC\xF0\x9F\x98\x80")},
    {STR_INIT("bool"), INTEGER(VALUE_BOOL, 1)},
    {STR_INIT("byte"), INTEGER(VALUE_BYTE, -1)},
    {STR_INIT("short"), INTEGER(VALUE_SHORT, -300)},
    {STR_INIT("long"), INTEGER(VALUE_LONG, INT64_MIN)},
    {STR_INIT("float"), {.type = VALUE_FLOAT, .real = 1.5}},
    {STR_INIT("bytes"), {.type = VALUE_BYTES, .bytes = STR_INIT("\x80")}},
    {STR_INIT("ubyte"), INTEGER(VALUE_UBYTE, 255)},
    {STR_INIT("ushort"), INTEGER(VALUE_USHORT, 65535)},
    {STR_INIT("uint"), INTEGER(VALUE_UINT, UINT32_MAX)},
    {STR_INIT("ulong"), INTEGER(VALUE_ULONG, -1)},
    {STR_INIT("char"), INTEGER(VALUE_CHAR, 0x1F600)},
    {STR_INIT("time"), INTEGER(VALUE_TIMESTAMP, 1000)},
    {STR_INIT("symbol"), {.type = VALUE_SYMBOL, .bytes = STR_INIT("s")}},
    {STR_INIT("uuid"), {.type = VALUE_UUID, .bytes = STR_INIT("0123456789abcdef")}},
    {STR_INIT("null"), {.type = VALUE_NULL}},
    {STR_INIT("list"), {.type = VALUE_LIST, .list = {items, COUNT_OF(items)}}},
    {STR_INIT("map"), {.type = VALUE_MAP, .map = {properties, 2}}},
};

struct content specimen_content(size_t index)
{
    static const struct value bodies[SPECIMEN_COUNT] = {
        [BODY_BYTES] = {.type = VALUE_BYTES, .bytes = STR_INIT("\0\1\xFF")},
        [BODY_TEXT] = TEXT("caf\xC3\xA9"),
        [BODY_OBJECT] = {.type = VALUE_BYTES, .bytes = STR_INIT("\xAC\xED\0\5p")},
        [BODY_MAP] = {.type = VALUE_MAP, .map = {properties, 8}},
        [BODY_LIST] = {.type = VALUE_LIST, .list = {items, COUNT_OF(items)}},
        [BODY_VALUE] = INTEGER(VALUE_UINT, 9),
    };
    static const struct value ids[] = {
        TEXT("ID:x"),
        INTEGER(VALUE_ULONG, 5),
        {.type = VALUE_UUID, .bytes = STR_INIT("0123456789abcdef")},
        {.type = VALUE_BYTES, .bytes = STR_INIT("\xFF")},
    };

    return (struct content){
        .message_id = ids[index % COUNT_OF(ids)],
        .correlation_id = ids[(index + 1) % COUNT_OF(ids)],
        .reply_to = STR("replies"),
        .reply_kind = index % (DESTINATION_TEMPORARY_TOPIC + 1),
        .type = STR("order"),
        .user_id = STR("alice"),
        .app_id = STR("shop"),
        .timestamp_ms = 1000,
        .group_sequence = (int32_t)index,
        .properties = {properties, index == BODY_TEXT ? COUNT_OF(properties) : 2},
        .body_kind = index,
        .body = bodies[index],
    };
}

static void encode_amqp091(struct buf *out, struct message *message)
{
    struct buf scratch = {0};

    buf_put_str(out, amqp091_encode(out, message, 2, 4 * KIB, 1, &scratch));
    buf_free(&scratch);
}

/* The message lies inside the command that dispatches it. */
static void encode_openwire(struct buf *out, struct message *message)
{
    struct ow_id consumer = {OW_CONSUMER_ID, STR("c"), 1, 1};
    struct ow_dispatch dispatch = {&consumer, {DESTINATION_QUEUE, STR("work")}, .count = 2, .wall_ms = 1};
    struct buf frame = {0};
    struct buf scratch = {0};
    struct ow_widener widener;

    dispatch.id = (struct ow_message_id){.present = true, .producer = {OW_PRODUCER_ID, STR("p"), 1, 1}};
    ow_put_dispatch(&frame, &dispatch, message, &scratch, &widener);
    struct reader reader = reader_make(str_skip(buf_str(&frame), OPENWIRE_COMMAND_BYTES));

    ow_read_any_id(&reader);
    ow_read_destination(&reader);
    ASSERT(ow_read_bool(&reader));
    buf_put(out, reader.at, reader.left - sizeof(uint32_t));
    buf_free(&scratch);
    buf_free(&frame);
}

void format_encode(struct buf *out, enum format format, struct message *message)
{
    struct content content = *message_content(message);
    struct arena arena = {0};

    switch (format) {
    case FORMAT_CORE:
        core_put_message(out, message, STR(""));
        break;
    case FORMAT_AMQP:
        buf_put_str(out, amqp_encode(out, message, &(struct amqp_occasion){.deliveries = 2, .wall_ms = 1}));
        break;
    case FORMAT_AMQP091:
        encode_amqp091(out, message);
        break;
    case FORMAT_OPENWIRE:
        encode_openwire(out, message);
        break;
    default:
        content.properties = message_properties(message, &arena);
        content_encode(out, &content);
    }
    arena_free(&arena);
}

bool format_decode(enum format format, struct str encoded, struct arena *arena, struct content *content_r)
{
    message_decoder *decode = content_decode;

    for (const struct protocol *const *each = protocols; *each != NULL; each++) {
        if ((*each)->decode != NULL && (*each)->format == format)
            decode = (*each)->decode;
    }
    *content_r = (struct content){0};
    return decode(encoded, arena, content_r);
}

/* What STOMP and the management operations make of it. */
static void convert_to_text(struct message *message)
{
    const struct content *content = message_content(message);
    json_t *json = props_to_json(content->properties);
    struct buf text = {0};

    touch(content_body_bytes(content, &text));
    buf_put_json(&text, json);
    value_format(&text, &content->message_id);
    value_format(&text, &content->correlation_id);
    for (size_t i = 0; i < content->properties.count; i++)
        value_format(&text, &content->properties.items[i].value);
    json_decref(json);
    buf_free(&text);
}

static void convert_to_all(struct message *message, bool sound)
{
    for (enum format format = 0; format < FORMAT_COUNT; format++) {
        struct buf out = {0};
        struct arena arena = {0};
        struct content content;

        format_encode(&out, format, message);
        struct str encoded = exact_copy(buf_str(&out));

        if (!format_decode(format, encoded, &arena, &content) && sound) {
            fprintf(stderr, "format %d, made from format %d, cannot be read\n", format, message->format);
            abort();
        }
        str_free(&encoded);
        arena_free(&arena);
        buf_free(&out);
    }
}

void formats_check(const struct headers *headers, enum format format, struct str encoded)
{
    static const struct property death[] = {
        {STR_INIT("queue"), TEXT("work")},           {STR_INIT("reason"), TEXT("rejected")},
        {STR_INIT("count"), INTEGER(VALUE_LONG, 1)}, {STR_INIT("time"), INTEGER(VALUE_TIMESTAMP, 1000)},
        {STR_INIT("first"), INTEGER(VALUE_BOOL, 1)},
    };
    static const struct value deaths[] = {{.type = VALUE_MAP, .map = {death, COUNT_OF(death)}}};
    static const struct property added[] = {
        {STR_INIT(PROPERTY_ORIG_QUEUE), TEXT("work")},
        {STR_INIT(PROPERTY_ORIG_ADDRESS), TEXT("work")},
        {STR_INIT(PROPERTY_FAILURES), INTEGER(VALUE_INT, 3)},
        {STR_INIT("n"), INTEGER(VALUE_LONG, 8)},
    };
    struct str exact = exact_copy(encoded);
    struct arena arena = {0};
    struct content content;
    /* No protocol lets in the others, which need only do no harm. */
    bool sound = format_decode(format, exact, &arena, &content) &&
                 (format != FORMAT_NEUTRAL || content_check(exact, &content.body_kind, &content.body.bytes));
    struct message *message = message_create(headers, format, encoded);
    struct message *dead =
        message_derive(message, &(struct headers){.address = STR("DLQ"), .expires_ms = 5},
                       &(struct overlay){{added, COUNT_OF(added)}, STR(""), {deaths, COUNT_OF(deaths)}});

    dead->readdressed = true;
    convert_to_text(message);
    convert_to_all(message, sound);
    convert_to_all(dead, sound);
    message_unref(&dead);
    message_unref(&message);
    arena_free(&arena);
    str_free(&exact);
}

/* The number of a format, and a message in it. */
void fuzz_convert(struct str input)
{
    struct reader reader = reader_make(input);
    enum format format = read_u8(&reader) % FORMAT_COUNT;

    formats_check(&(struct headers){.address = STR("work"), .group = STR("g"), .durable = true}, format,
                  read_rest(&reader));
}
