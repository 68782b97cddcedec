/* Seeded random values, messages and frames come back from every codec as they went in. */
#include "base/random.h"
#include "base/utf.h"
#include "formats.h"
#include "protocol/amqp/types.h"
#include "protocol/core/text.h"
#include "protocol/stomp/frame.h"
#include "server/protocols.h"
#include "wire/wire.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define SEEDS 2000

struct maker {
    struct random random;
    struct arena arena;
    bool jms; /* only the types of value that every protocol has */
};

static uint64_t below(struct maker *maker, uint64_t limit)
{
    return random_next(&maker->random) % limit;
}

/* Mostly short, and sometimes about where a length needs a second byte. */
static size_t make_length(struct maker *maker)
{
    return below(maker, 16) == 0 ? 250 + below(maker, 12) : below(maker, 12);
}

static struct str keep(struct maker *maker, struct buf *buf)
{
    struct str kept = arena_str(&maker->arena, buf_str(buf));

    buf_free(buf);
    return kept;
}

static struct str make_text(struct maker *maker, const char *prefix)
{
    static const uint32_t points[] = {'a',  'Z',  '7',   ' ',   ':',    '\\',   '\n',    '\r',    '=',
                                      0x7F, 0x80, 0x7FF, 0x800, 0xD7FF, 0xFFFD, 0x10000, 0x10FFFF};
    uint64_t choices = below(maker, 2) == 0 ? 3 : COUNT_OF(points);
    struct buf text = {0};

    buf_put_str(&text, str_from(prefix));
    for (size_t count = make_length(maker); count > 0; count--)
        utf8_put(&text, points[below(maker, choices)]);
    return keep(maker, &text);
}

static struct str make_bytes(struct maker *maker, size_t count)
{
    struct buf bytes = {0};

    while (bytes.len < count)
        buf_put_u8(&bytes, (uint8_t)below(maker, 256));
    return keep(maker, &bytes);
}

static int64_t make_integer(struct maker *maker, enum value_type type)
{
    static const uint8_t widths[] = {
        [VALUE_BOOL] = 1,   [VALUE_BYTE] = 8,  [VALUE_SHORT] = 16,    [VALUE_INT] = 32,
        [VALUE_LONG] = 64,  [VALUE_UBYTE] = 8, [VALUE_USHORT] = 16,   [VALUE_UINT] = 32,
        [VALUE_ULONG] = 64, [VALUE_CHAR] = 15, [VALUE_TIMESTAMP] = 64};
    uint64_t magnitude = random_next(&maker->random) >> (63 - below(maker, widths[type]));

    if (type < VALUE_BYTE || type > VALUE_LONG)
        return (int64_t)magnitude;
    return (int64_t)(magnitude % 2 == 0 ? magnitude / 2 : ~(magnitude / 2));
}

static struct props make_props(struct maker *maker, int depth);
static struct values make_values(struct maker *maker, int depth);

static struct value make_value(struct maker *maker, int depth)
{
    static const enum value_type jms[] = {VALUE_BOOL, VALUE_BYTE,  VALUE_SHORT,  VALUE_INT,
                                          VALUE_LONG, VALUE_FLOAT, VALUE_DOUBLE, VALUE_STRING};
    struct value value = {.type = maker->jms ? jms[below(maker, COUNT_OF(jms))]
                                             : below(maker, depth < 3 ? VALUE_MAP + 1 : VALUE_LIST)};

    if (value.type == VALUE_MAP)
        value.map = make_props(maker, depth + 1);
    else if (value.type == VALUE_LIST)
        value.list = make_values(maker, depth + 1);
    else if (value_is_text(&value))
        value.bytes = make_text(maker, "");
    else if (value.type >= VALUE_BYTES)
        value.bytes = make_bytes(maker, value.type == VALUE_UUID ? 16 : make_length(maker));
    else if (value.type >= VALUE_FLOAT)
        value.real = (double)make_integer(maker, VALUE_SHORT) / 8;
    else if (value.type != VALUE_NULL)
        value.integer = make_integer(maker, value.type);
    return value;
}

static struct values make_values(struct maker *maker, int depth)
{
    size_t count = below(maker, 6);
    struct value *items = arena_alloc(&maker->arena, count * sizeof(*items));

    for (size_t i = 0; i < count; i++)
        items[i] = make_value(maker, depth);
    return (struct values){items, count};
}

static struct props make_props(struct maker *maker, int depth)
{
    struct values values = make_values(maker, depth);
    struct property *items = arena_alloc(&maker->arena, values.count * sizeof(*items));

    for (size_t i = 0; i < values.count; i++) {
        struct str name = make_text(maker, (char[]){'p', (char)('0' + i), '\0'});

        items[i] = (struct property){str_shorten(name, UINT8_MAX), values.items[i]};
    }
    return (struct props){items, values.count};
}

/* value_encode keeps every type and order, so it serves to compare. */
static void assert_same_value(const struct value *a, const struct value *b)
{
    struct buf left = {0};
    struct buf right = {0};

    value_encode(&left, a);
    value_encode(&right, b);
    assert_true(value_equal(a, b));
    assert_true(str_eq(buf_str(&left), buf_str(&right)));
    buf_free(&left);
    buf_free(&right);
}

static void values_come_back(struct maker *maker, struct buf *out)
{
    struct value value = make_value(maker, 0);
    struct amqp_item item;

    value_encode(out, &value);
    struct reader reader = reader_make(buf_str(out));
    struct value back = value_decode(&reader, &maker->arena);

    assert_false(reader.failed || reader.left > 0);
    assert_same_value(&value, &back);

    out->len = 0;
    amqp_put_value(out, &value);
    reader = reader_make(buf_str(out));
    amqp_read(&reader, &item);
    assert_true(!reader.failed && reader.left == 0 && amqp_check(&item, &(uint64_t){0}));
    back = amqp_to_value(&item, &maker->arena);
    assert_same_value(&value, &back);
}

static struct content make_content(struct maker *maker)
{
    struct content content = {
        .correlation_id = value_string(make_text(maker, "c")),
        .type = str_shorten(make_text(maker, ""), UINT8_MAX),
        .timestamp_ms = 1000 * make_integer(maker, VALUE_UINT),
        .properties = make_props(maker, 0),
        .body_kind = BODY_BYTES + below(maker, BODY_LIST),
    };

    content.correlation_id.bytes = str_shorten(content.correlation_id.bytes, UINT8_MAX);
    if (content.body_kind == BODY_MAP)
        content.body = (struct value){.type = VALUE_MAP, .map = make_props(maker, 0)};
    else if (content.body_kind == BODY_LIST)
        content.body = (struct value){.type = VALUE_LIST, .list = make_values(maker, 0)};
    else if (content.body_kind == BODY_TEXT)
        content.body = value_string(make_text(maker, "t"));
    else
        content.body =
            (struct value){.type = VALUE_BYTES, .bytes = make_bytes(maker, 1 + make_length(maker))};
    return content;
}

static void assert_same_content(const struct content *sent, const struct content *got, bool has_kinds)
{
    struct buf scratch[2] = {0};

    assert_true(value_equal(&sent->correlation_id, &got->correlation_id));
    assert_true(str_eq(sent->type, got->type));
    assert_int_equal(sent->timestamp_ms, got->timestamp_ms);
    for (size_t i = 0; i < sent->properties.count; i++) {
        const struct value *value = props_get(got->properties, sent->properties.items[i].name);

        assert_non_null(value);
        assert_same_value(&sent->properties.items[i].value, value);
    }
    assert_true(str_eq(content_body_bytes(sent, &scratch[0]), content_body_bytes(got, &scratch[1])));
    if (has_kinds) {
        assert_int_equal(sent->body_kind, got->body_kind);
        assert_true(value_equal(&sent->body, &got->body));
    }
    buf_free(&scratch[0]);
    buf_free(&scratch[1]);
}

/* Through the stored form of each, too. AMQP 0-9-1 knows no kinds of body. */
static void messages_survive_a_chain_of_formats(struct maker *maker, struct buf *out)
{
    struct headers headers = {.address = STR("work"), .priority = (uint8_t)below(maker, PRIORITY_COUNT)};
    bool has_kinds = true;

    maker->jms = true;
    struct content sent = make_content(maker);

    content_encode(out, &sent);
    struct message *message = message_create(&headers, FORMAT_NEUTRAL, buf_str(out));

    for (int hop = 0; hop < 4; hop++) {
        enum format format = below(maker, FORMAT_COUNT);

        out->len = 0;
        format_encode(out, format, message);
        message_unref(&message);
        message = message_create(&headers, format, buf_str(out));
        out->len = 0;
        message_encode_head(out, message);
        buf_put_str(out, message->encoded);
        message_unref(&message);
        message = message_decode(buf_str(out));
        assert_int_equal(message->headers.priority, headers.priority);
        has_kinds &= format != FORMAT_AMQP091;
        assert_same_content(&sent, message_content(message), has_kinds);
    }
    message_unref(&message);
}

static void native_frames_come_back(struct maker *maker, struct buf *out)
{
    struct wire_frame frame = {
        .type = WIRE_PUBLISH,
        .id = random_next(&maker->random) | 1,
        .publish = {below(maker, 3), below(maker, PRIORITY_COUNT), make_integer(maker, VALUE_UINT),
                    make_integer(maker, VALUE_UINT), make_text(maker, "a"), make_text(maker, ""),
                    make_bytes(maker, below(maker, 9))},
        .rest = make_bytes(maker, make_length(maker)),
    };
    struct wire_frame back;
    struct error error;
    size_t size;

    wire_put(out, &frame);
    struct str part = str_make(out->data, below(maker, out->len));

    assert_int_equal(wire_decode(part, WIRE_FROM_CLIENT, &back, &size, &error), WIRE_PARTIAL);
    assert_int_equal(wire_decode(buf_str(out), WIRE_FROM_CLIENT, &back, &size, &error), WIRE_WHOLE);
    assert_int_equal(size, out->len);
    assert_int_equal(back.id, frame.id);
    assert_int_equal(back.publish.priority, frame.publish.priority);
    assert_int_equal(back.publish.deliver_at_ms, frame.publish.deliver_at_ms);
    assert_true(str_eq(back.publish.address, frame.publish.address));
    assert_true(str_eq(back.publish.duplicate_id, frame.publish.duplicate_id));
    assert_true(str_eq(back.rest, frame.rest));
}

static void stomp_headers_come_back(struct maker *maker, struct buf *out)
{
    struct str name = make_text(maker, "n");
    struct str value = make_text(maker, "");
    struct stomp_frame frame = {0};
    struct error error;

    buf_put_str(out, STR("SEND\n"));
    stomp_put_header(out, STOMP_1_2, name, value);
    buf_put_u8(out, '\n');
    assert_true(stomp_head_parse(&frame, buf_str(out), STOMP_1_2, &error));
    assert_int_equal(frame.count, 1);
    assert_true(str_eq(stomp_header(&frame, name), value));
    stomp_frame_free(&frame);
}

static void text_comes_back_from_utf16(struct maker *maker, struct buf *out)
{
    struct str text = make_text(maker, "");

    core_widen(out, text);
    assert_int_equal(out->len, 2 * utf8_count_units(text));
    assert_true(str_eq(core_narrow_in(&maker->arena, buf_str(out)), text));
}

typedef void property(struct maker *maker, struct buf *out);

static void for_each_seed(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct maker maker = {.random = {seed}};
        struct buf out = {0};

        (**(property **)*state)(&maker, &out);
        buf_free(&out);
        arena_free(&maker.arena);
    }
}

#define PROPERTY(function)                                                            \
    {                                                                                 \
        .name = #function, .test_func = for_each_seed, .initial_state = &(property *) \
        {                                                                             \
            function                                                                  \
        }                                                                             \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        PROPERTY(values_come_back),           PROPERTY(messages_survive_a_chain_of_formats),
        PROPERTY(native_frames_come_back),    PROPERTY(stomp_headers_come_back),
        PROPERTY(text_comes_back_from_utf16),
    };

    protocols_register_formats();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
