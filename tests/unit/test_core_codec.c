/* Core's text, strings and messages, to and from the neutral form. */
#include "base/random.h"
#include "base/utf.h"
#include "protocol/core/codec.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define MIXED "a\xC3\xA9\xE6\x97\xA5\xF0\x9F\x98\x80z"
#define UUID_ID "ID:00112233-4455-6677-8899-aabbccddeeff"

static void assert_same(struct str actual, struct str expected)
{
    assert_int_equal(actual.len, expected.len);
    assert_true(str_eq(actual, expected));
}

static void text_may_be_cut_anywhere(void **state)
{
    const struct str text = STR(MIXED "\xED\xA0\x80"); /* ends in a lone surrogate */
    struct buf wide = {0};

    (void)state;
    core_widen(&wide, text);
    for (size_t cut = 0; cut <= wide.len; cut++) {
        struct core_narrower narrower = {0};
        struct core_widener widener = {0};
        struct buf out = {0};

        core_narrow_piece(&narrower, &out, str_make(wide.data, cut), false);
        core_narrow_piece(&narrower, &out, str_skip(buf_str(&wide), cut), true);
        assert_same(buf_str(&out), text);
        out.len = 0;
        core_widen_piece(&widener, &out, str_make(text.ptr, MIN(cut, text.len)), false);
        core_widen_piece(&widener, &out, str_skip(text, cut), true);
        assert_same(buf_str(&out), buf_str(&wide));
        buf_free(&out);
    }
    buf_free(&wide);
}

static void bad_text_keeps_its_announced_length(void **state)
{
    struct random random = {1};
    struct buf out = {0};

    (void)state;
    for (int i = 0; i < 100000; i++) {
        uint64_t bytes = random_next(&random);
        struct str text = str_make(&bytes, sizeof(bytes));

        out.len = 0;
        core_widen_piece(&(struct core_widener){0}, &out, text, true);
        assert_int_equal(out.len, 2 * utf8_count_units(text));
    }
    buf_free(&out);
}

static void strings_have_three_encodings(void **state)
{
    static const size_t repeats[] = {0, 1, 2, 682, 683};
    struct arena arena = {0};
    struct buf out = {0};
    struct buf text = {0};

    (void)state;
    core_put_string(&out, STR("ab"));
    assert_same(buf_str(&out), STR("\0\0\0\2\0a\0b"));
    out.len = 0;
    core_put_string(&out, STR("123456789"));
    assert_same(buf_str(&out), STR("\0\0\0\11\0\11"
                                   "123456789"));
    for (size_t i = 0; i < COUNT_OF(repeats); i++) {
        out.len = text.len = 0;
        for (size_t n = 0; n < repeats[i]; n++)
            buf_put_str(&text, STR(MIXED));
        core_put_string(&out, buf_str(&text));

        struct reader reader = reader_make(buf_str(&out));

        assert_same(core_read_string(&reader, &arena), buf_str(&text));
        assert_false(reader.failed || reader.left > 0);
    }
    buf_free(&out);
    buf_free(&text);
    arena_free(&arena);
}

/* As a Core consumer gets a message of another protocol, and then as that would be read. */
static struct content through_core(struct content content, struct buf *encoded, struct arena *arena)
{
    struct message message = {.headers = {STR("orders"), .group = STR("g"), .routing = ROUTING_ANYCAST},
                              .content = &content};
    struct content decoded;

    encoded->len = 0;
    core_put_message(encoded, &message, STR(""));
    assert_true(core_decode(buf_str(encoded), arena, &decoded));
    return decoded;
}

static void headers_leave_no_properties_behind(void **state)
{
    const struct property properties[] = {
        {STR("n"), value_integer(VALUE_SHORT, -2)},
        {STR(MIXED), value_string(STR(MIXED))},
        {STR("_AMQ_LARGE_COMPRESSED"), value_integer(VALUE_BOOL, true)},
    };
    const struct content content = {
        .message_id = value_string(STR(UUID_ID)),
        .correlation_id = {.type = VALUE_BYTES, .bytes = STR("\1\2")},
        .reply_to = STR("replies"),
        .reply_kind = DESTINATION_TEMPORARY_TOPIC,
        .type = STR("order"),
        .content_type = STR("text/plain"),
        .app_id = STR("shop"),
        .timestamp_ms = 5,
        .group_sequence = 3,
        .properties = {properties, COUNT_OF(properties)},
    };
    struct arena arena = {0};
    struct buf encoded = {0};
    struct content decoded = through_core(content, &encoded, &arena);

    (void)state;
    assert_true(value_equal(&decoded.message_id, &content.message_id));
    assert_int_equal(decoded.correlation_id.type, VALUE_BYTES);
    assert_same(decoded.reply_to, content.reply_to);
    assert_int_equal(decoded.reply_kind, content.reply_kind);
    assert_same(decoded.type, content.type);
    assert_same(decoded.content_type, content.content_type);
    assert_same(decoded.app_id, content.app_id);
    assert_int_equal(decoded.timestamp_ms, 5);
    assert_int_equal(decoded.group_sequence, 3);
    assert_true(props_equal(decoded.properties, (struct props){properties, 2}));
    assert_int_equal(decoded.body_kind, BODY_NONE);

    decoded = through_core((struct content){.message_id = value_string(STR("order-1"))}, &encoded, &arena);
    assert_same(props_text(decoded.properties, STR("NATIVE_MESSAGE_ID")), STR("order-1"));
    buf_free(&encoded);
    arena_free(&arena);
}

static void every_kind_of_body_survives(void **state)
{
    const struct value items[] = {
        value_string(STR(MIXED)), {.type = VALUE_NULL}, value_integer(VALUE_INT, -7)};
    const struct property entries[] = {{STR("a"), items[0]}, {STR("b"), {.type = VALUE_DOUBLE, .real = 0.5}}};
    const struct content contents[] = {
        {.body_kind = BODY_TEXT, .body = value_string(STR(MIXED))},
        {.body_kind = BODY_BYTES, .body = {.type = VALUE_BYTES, .bytes = STR("\0\1")}},
        {.body_kind = BODY_OBJECT, .body = {.type = VALUE_BYTES, .bytes = STR("\xAC\xED")}},
        {.body_kind = BODY_MAP, .body = {.type = VALUE_MAP, .map = {entries, COUNT_OF(entries)}}},
        {.body_kind = BODY_LIST, .body = {.type = VALUE_LIST, .list = {items, COUNT_OF(items)}}},
    };
    struct arena arena = {0};
    struct buf encoded = {0};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(contents); i++) {
        struct content decoded = through_core(contents[i], &encoded, &arena);

        assert_int_equal(decoded.body_kind, contents[i].body_kind);
        assert_true(value_equal(&decoded.body, &contents[i].body));
        for (size_t size = 0; size < encoded.len; size++)
            assert_false(core_decode(str_make(encoded.data, size), &arena, &decoded));
    }
    buf_free(&encoded);
    arena_free(&arena);
}

static void the_broker_outranks_stored_bytes(void **state)
{
    const struct property own[] = {{STR("_RP_CAUSE"), value_string(STR("forged"))}, {STR("n"), {0}}};
    const struct property added[] = {{STR("_RP_CAUSE"), value_string(STR("attempts"))}};
    struct arena arena = {0};
    struct buf stored = {0};
    struct buf out = {0};
    struct content decoded = through_core((struct content){.properties = {own, 2}}, &stored, &arena);
    struct message message = {.format = FORMAT_CORE,
                              .id = 77,
                              .headers = {STR("DLQ"), .expires_ms = 9},
                              .overlay.properties = {added, 1},
                              .readdressed = true,
                              .encoded = buf_str(&stored)};
    struct value values[CORE_KEY_COUNT];

    (void)state;
    core_put_message(&out, &message, STR(""));
    assert_true(core_decode(buf_str(&out), &arena, &decoded));
    assert_int_equal(decoded.properties.count, 2);
    assert_same(props_text(decoded.properties, STR("_RP_CAUSE")), STR("attempts"));

    struct reader reader = reader_make(buf_str(&out));

    core_read_body(&reader);
    struct core_head head;

    core_read_head(&reader, &head);
    assert_int_equal(head.fields.ptr[7], 77);
    assert_true(core_text_is(head.address, STR("DLQ")));
    assert_int_equal(head.expires_ms, 9);
    assert_false(core_read_keys(&reader, head.property_count, values) & CORE_KEY_BIT(CORE_KEY_ROUTING));
    buf_free(&stored);
    buf_free(&out);
    arena_free(&arena);
}

static void every_key_is_found_by_its_name(void **state)
{
    (void)state;
    for (enum core_key key = CORE_KEY_OTHER + 1; key < CORE_KEY_COUNT; key++) {
        struct buf counted = {0};
        struct arena arena = {0};

        core_put_name(&counted, core_key_name(key));
        struct str wide = str_skip(buf_str(&counted), sizeof(uint32_t));

        assert_int_equal(core_key_find_wide(wide), key);
        assert_int_equal(core_key_find(core_narrow_in(&arena, wide)), key);
        arena_free(&arena);
        buf_free(&counted);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_is_found_by_its_name),      cmocka_unit_test(text_may_be_cut_anywhere),
        cmocka_unit_test(bad_text_keeps_its_announced_length), cmocka_unit_test(strings_have_three_encodings),
        cmocka_unit_test(headers_leave_no_properties_behind),  cmocka_unit_test(every_kind_of_body_survives),
        cmocka_unit_test(the_broker_outranks_stored_bytes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
