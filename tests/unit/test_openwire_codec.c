/* OpenWire's text and typed values. */
#include "base/utf.h"
#include "protocol/openwire/primitive.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define PLAIN STR("a\xC3\xA9\0\xE6\x97\xA5\xF0\x9F\x98\x80z\xF0\x9F\x9A\x80")
#define WIDENED STR("a\xC3\xA9\0\xE6\x97\xA5\xED\xA0\xBD\xED\xB8\x80z\xED\xA0\xBD\xED\xBA\x80")
#define AS_JAVA_WRITES STR("a\xC3\xA9\xC0\x80\xE6\x97\xA5\xED\xA0\xBD\xED\xB8\x80z\xED\xA0\xBD\xED\xBA\x80")

static void text_narrows_alike_wherever_it_is_cut(void **state)
{
    (void)state;
    for (size_t cut = 0; cut <= AS_JAVA_WRITES.len; cut++) {
        struct buf out = {0};
        struct str rest = ow_narrow(&out, str_make(AS_JAVA_WRITES.ptr, cut), false);

        assert_int_equal(ow_narrow(&out, str_skip(AS_JAVA_WRITES, cut - rest.len), true).len, 0);
        assert_true(str_eq(buf_str(&out), PLAIN));
        buf_free(&out);
    }
}

static struct buf widen_in_two(struct str text, size_t cut)
{
    struct ow_widener widener = {.left = text.len + 2 * utf8_count_pairs(text)};
    struct buf out = {0};

    ow_widen_piece(&widener, &out, str_make(text.ptr, cut), false);
    ow_widen_piece(&widener, &out, str_skip(text, cut), true);
    return out;
}

static void text_widens_alike_wherever_it_is_cut(void **state)
{
    (void)state;
    for (size_t cut = 0; cut <= PLAIN.len; cut++) {
        struct buf out = widen_in_two(PLAIN, cut);

        assert_true(str_eq(buf_str(&out), WIDENED));
        buf_free(&out);
    }
}

static void invalid_text_still_has_its_announced_length(void **state)
{
    const struct str texts[] = {STR("\xF0\xF0\xF0\xF0x"), STR("ab\xF0\x9F"), STR("\xFF")};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct buf out = widen_in_two(texts[i], 1);

        assert_int_equal(out.len, texts[i].len + 2 * utf8_count_pairs(texts[i]));
        buf_free(&out);
    }
}

static void a_string_is_cut_between_characters(void **state)
{
    struct buf text = {0};
    struct buf out = {0};

    (void)state;
    while (text.len <= UINT16_MAX)
        buf_put_str(&text, STR("\xC3\xA9"));
    ow_put_string(&out, buf_str(&text));

    struct reader reader = reader_make(buf_str(&out));

    assert_true(str_eq(ow_read_string(&reader), str_make(text.data, UINT16_MAX - 1)));
    assert_int_equal(reader.left, 0);
    buf_free(&text);
    buf_free(&out);
}

static void a_map_is_read_back_and_no_part_of_it_is(void **state)
{
    const struct value items[] = {value_string(PLAIN), value_integer(VALUE_CHAR, 'x')};
    const struct property entries[] = {
        {PLAIN, value_string(PLAIN)},
        {STR("unsigned"), value_integer(VALUE_UINT, UINT32_MAX)},
        {STR("real"), {.type = VALUE_FLOAT, .real = 1.5}},
        {STR("list"), {.type = VALUE_LIST, .list = {items, COUNT_OF(items)}}},
    };
    const struct props map = {entries, COUNT_OF(entries)};
    const size_t values = COUNT_OF(entries) + COUNT_OF(items);
    struct arena arena = {0};
    struct buf out = {0};
    struct props decoded;

    (void)state;
    ow_put_map(&out, map);
    assert_true(ow_decode_map(buf_str(&out), values, &arena, &decoded));
    assert_true(props_equal(map, decoded));
    assert_false(ow_decode_map(buf_str(&out), values - 1, &arena, &decoded));
    for (size_t size = 1; size < out.len; size++)
        assert_false(ow_decode_map(str_make(out.data, size), values, &arena, &decoded));
    arena_free(&arena);
    buf_free(&out);
}

static void names_that_would_break_the_client_are_known(void **state)
{
    (void)state;
    assert_true(ow_name_is_readable(STR("a,b")));
    assert_true(ow_name_is_readable(STR("100%?")));
    assert_false(ow_name_is_readable(STR(" \t")));
    assert_false(ow_name_is_readable(STR("a?b=%zz")));
    assert_false(ow_name_is_readable(STR("a,queue://")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_narrows_alike_wherever_it_is_cut),
        cmocka_unit_test(text_widens_alike_wherever_it_is_cut),
        cmocka_unit_test(invalid_text_still_has_its_announced_length),
        cmocka_unit_test(a_string_is_cut_between_characters),
        cmocka_unit_test(a_map_is_read_back_and_no_part_of_it_is),
        cmocka_unit_test(names_that_would_break_the_client_are_known),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
