/* Values and content: their encoding, comparison and text. */
#include "message/content.h"
#include "message/full_name.h"
#include "message/json.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const struct value inner[] = {{.type = VALUE_NULL}, {.type = VALUE_INT, .integer = 3}};
static const struct property pairs[] = {{STR_INIT("k"), {.type = VALUE_LIST, .list = {inner, 2}}}};

static const struct sample {
    struct value value;
    const char *text;
} samples[] = {
    {{.type = VALUE_NULL}, ""},
    {{.type = VALUE_BOOL, .integer = 1}, "true"},
    {{.type = VALUE_BYTE, .integer = INT8_MIN}, "-128"},
    {{.type = VALUE_SHORT, .integer = -2}, "-2"},
    {{.type = VALUE_INT, .integer = INT32_MIN}, "-2147483648"},
    {{.type = VALUE_LONG, .integer = INT64_MIN}, "-9223372036854775808"},
    {{.type = VALUE_UBYTE, .integer = UINT8_MAX}, "255"},
    {{.type = VALUE_USHORT, .integer = UINT16_MAX}, "65535"},
    {{.type = VALUE_UINT, .integer = UINT32_MAX}, "4294967295"},
    {{.type = VALUE_ULONG, .integer = -1}, "18446744073709551615"},
    {{.type = VALUE_CHAR, .integer = 0xE9}, "\xC3\xA9"},
    {{.type = VALUE_TIMESTAMP, .integer = -5}, "-5"},
    {{.type = VALUE_FLOAT, .real = 0.1F}, "0.1"},
    {{.type = VALUE_DOUBLE, .real = 2}, "2.0"},
    {{.type = VALUE_DOUBLE, .real = -INFINITY}, "-Infinity"},
    {{.type = VALUE_STRING, .bytes = STR_INIT("caf\xC3\xA9")}, "caf\xC3\xA9"},
    {{.type = VALUE_SYMBOL, .bytes = STR_INIT("")}, ""},
    {{.type = VALUE_BYTES, .bytes = STR_INIT("\xFF\x00")}, "/wA="},
    {{.type = VALUE_UUID, .bytes = STR_INIT("0123456789abcdef")}, "30313233-3435-3637-3839-616263646566"},
    {{.type = VALUE_LIST, .list = {inner, 2}}, "[null,3]"},
    {{.type = VALUE_MAP, .map = {pairs, 1}}, "{\"k\":[null,3]}"},
};

static void assert_text(struct str text, const char *expected)
{
    struct str copy = str_dup(text);

    assert_string_equal(copy.ptr, expected);
    str_free(&copy);
}

static void every_value_survives_and_no_prefix_decodes(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct arena arena = {0};
        struct buf buf = {0};

        value_encode(&buf, &samples[i].value);
        for (size_t length = 0; length <= buf.len; length++) {
            struct reader reader = reader_make(str_make(buf.data, length));
            struct reader checker = reader;
            struct value value = value_decode(&reader, &arena);

            value_check(&checker);
            assert_int_equal(reader.failed, length < buf.len);
            assert_int_equal(checker.failed, length < buf.len);
            if (length == buf.len)
                assert_true(value.type == samples[i].value.type && value_equal(&value, &samples[i].value));
        }
        buf.len = 0;
        value_format(&buf, &samples[i].value);
        assert_text(buf_str(&buf), samples[i].text);
        buf_free(&buf);
        arena_free(&arena);
    }
}

static bool nested_lists_decode(int depth)
{
    struct arena arena = {0};
    struct buf buf = {0};

    for (int i = 0; i < depth; i++) {
        buf_put_u8(&buf, VALUE_LIST);
        buf_put_u32(&buf, 1);
    }
    buf_put_u8(&buf, VALUE_NULL);
    struct reader reader = reader_make(buf_str(&buf));

    value_decode(&reader, &arena);
    buf_free(&buf);
    arena_free(&arena);
    return !reader.failed;
}

static void nesting_is_bounded(void **state)
{
    (void)state;
    assert_true(nested_lists_decode(VALUE_DEPTH_MAX));
    assert_false(nested_lists_decode(VALUE_DEPTH_MAX + 1));
    assert_false(nested_lists_decode(1000000));
}

static void a_count_without_bytes_allocates_nothing(void **state)
{
    struct arena arena = {0};
    struct reader list = reader_make(STR("\x12\xFF\xFF\xFF\xFF\x00"));
    struct reader props = reader_make(STR("\x7F\xFF\xFF\xFF\x00\x00\x00\x00\x00"));

    (void)state;
    value_decode(&list, &arena);
    props_decode(&props, &arena);
    assert_true(list.failed && props.failed);
    assert_null(arena.page);
}

static void equality_ignores_width_and_order(void **state)
{
    struct value minus_one = value_integer(VALUE_BYTE, -1);
    struct value long_minus_one = value_integer(VALUE_LONG, -1);
    struct value huge = value_integer(VALUE_ULONG, -1);
    struct property up[40];
    struct property down[40];
    char names[40];

    (void)state;
    assert_true(value_equal(&minus_one, &long_minus_one));
    assert_false(value_equal(&minus_one, &huge));
    for (size_t i = 0; i < COUNT_OF(up); i++) {
        names[i] = (char)('0' + i);
        up[i] = down[39 - i] =
            (struct property){str_make(names + i, 1), value_integer(VALUE_INT, (int64_t)i)};
    }
    assert_true(props_equal((struct props){up, 40}, (struct props){down, 40}));
    assert_true(props_equal((struct props){up, 3}, (struct props){down + 37, 3}));
    up[1] = up[0];
    assert_false(props_equal((struct props){up, 40}, (struct props){down, 40}));
    assert_false(props_equal((struct props){up, 3}, (struct props){down + 37, 3}));
}

static void content_survives_with_every_kind_of_body(void **state)
{
    const struct value bodies[] = {{0},
                                   samples[17].value,
                                   samples[15].value,
                                   samples[17].value,
                                   samples[20].value,
                                   samples[19].value,
                                   samples[4].value};
    struct content sent = {
        .message_id = samples[18].value,
        .correlation_id = samples[9].value,
        .reply_to = STR("r"),
        .reply_kind = DESTINATION_TEMPORARY_TOPIC,
        .type = STR("t"),
        .content_type = STR("ct"),
        .content_encoding = STR("ce"),
        .user_id = STR("u"),
        .app_id = STR("a"),
        .timestamp_ms = 7,
        .group_sequence = -1,
        .properties = {pairs, 1},
    };

    (void)state;
    for (size_t kind = 0; kind < COUNT_OF(bodies); kind++) {
        struct arena arena = {0};
        struct buf first = {0};
        struct buf second = {0};
        struct content got;
        enum body_kind checked;
        struct str body;

        sent.body_kind = (enum body_kind)kind;
        sent.body = bodies[kind];
        content_encode(&first, &sent);
        assert_true(content_check(buf_str(&first), &checked, &body) && checked == kind);
        for (size_t length = 0; length < first.len - body.len; length++)
            assert_false(content_decode(str_make(first.data, length), &arena, &got));
        assert_true(content_decode(buf_str(&first), &arena, &got));
        assert_true(value_equal(&got.body, &sent.body) && props_equal(got.properties, sent.properties));
        assert_text(got.content_encoding, "ce");
        assert_int_equal(got.group_sequence, -1);
        content_encode(&second, &got);
        assert_true(str_eq(buf_str(&first), buf_str(&second)));
        buf_free(&first);
        buf_free(&second);
        arena_free(&arena);
    }
}

static void a_peers_text_must_be_utf8_but_stored_text_need_not(void **state)
{
    const struct str bad[] = {
        STR("\0\0"
            "\0\0\0\0"
            "\x02\xFF"),
        STR("\0\0"
            "\0\0\0\1"
            "\0\0\0\1\xFF\0"
            "\0"),
        STR("\0\x08"
            "\0\0\0\1\xFF"
            "\0\0\0\0"
            "\0"),
    };
    struct arena arena = {0};
    struct content content;
    enum body_kind kind;
    struct str body;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(content_check(bad[i], &kind, &body));
        assert_true(content_decode(bad[i], &arena, &content));
    }
    json_t *json = str_to_json(STR("a\xFF\xED\xA0\x80"));

    assert_string_equal(json_string_value(json), "a\xEF\xBF\xBD\xEF\xBF\xBD");
    json_decref(json);
    arena_free(&arena);
}

static void a_full_name_is_cut_at_its_first_separator(void **state)
{
    static const struct {
        const char *name, *address, *queue;
        bool qualified;
    } cases[] = {
        {"a::q", "a", "q", true}, {"a::q::r", "a", "q::r", true}, {"a::", "a", "", true},
        {"::q", "", "q", true},   {"a:q", "a:q", "", false},      {"", "", "", false},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct full_name parts = full_name_cut(str_from(cases[i].name));

        assert_true(str_is(parts.address, cases[i].address));
        assert_true(str_is(parts.queue, cases[i].queue));
        assert_int_equal(parts.qualified, cases[i].qualified);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_value_survives_and_no_prefix_decodes),
        cmocka_unit_test(nesting_is_bounded),
        cmocka_unit_test(a_count_without_bytes_allocates_nothing),
        cmocka_unit_test(equality_ignores_width_and_order),
        cmocka_unit_test(content_survives_with_every_kind_of_body),
        cmocka_unit_test(a_peers_text_must_be_utf8_but_stored_text_need_not),
        cmocka_unit_test(a_full_name_is_cut_at_its_first_separator),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
