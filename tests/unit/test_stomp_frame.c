/* The head of a STOMP frame. */
#include "protocol/stomp/frame.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void the_head_is_found_wherever_the_input_is_cut(void **state)
{
    const struct str heads[] = {STR("SEND\na:b\n\n"), STR("SEND\r\na:b\r\n\r\n"), STR("ABORT\n\n")};
    struct error error;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        struct buf frame = {0};

        buf_put_str(&frame, heads[i]);
        buf_put_str(&frame, STR("\n\n\0"));
        for (size_t cut = 1; cut < heads[i].len; cut++) {
            size_t scanned = 0;
            size_t length;

            assert_true(stomp_head_find(str_make(frame.data, cut), &scanned, &length, &error));
            assert_int_equal(length, 0);
            assert_int_equal(scanned, cut);
            assert_true(stomp_head_find(buf_str(&frame), &scanned, &length, &error));
            assert_int_equal(length, heads[i].len);
        }
        buf_free(&frame);
    }
}

static void the_first_of_a_repeated_header_counts_among_many(void **state)
{
    struct stomp_frame frame = {0};
    struct buf head = {0};
    struct error error;

    (void)state;
    buf_put_str(&head, STR("SEND\n"));
    for (int i = 0; i < 200; i++)
        buf_printf(&head, "h%d:%d\n", i % 100, i);
    buf_put_u8(&head, '\n');
    assert_true(stomp_head_parse(&frame, buf_str(&head), STOMP_1_2, &error));
    assert_int_equal(frame.count, 100);
    assert_true(str_is(stomp_header(&frame, STR("h3")), "3"));
    assert_true(str_is(stomp_header(&frame, STR("h99")), "99"));
    stomp_frame_free(&frame);
    buf_free(&head);
}

static void what_is_written_is_read_back_as_one_header(void **state)
{
    const struct str awkward = STR("a:b\\n\r\n\xC3\xA9");

    (void)state;
    for (enum stomp_version version = STOMP_1_0; version <= STOMP_1_2; version++) {
        struct stomp_frame frame = {0};
        struct buf head = {0};
        struct error error;

        buf_put_str(&head, STR("MESSAGE\n"));
        stomp_put_header(&head, version, awkward, awkward);
        stomp_put_header(&head, version, STR("broken"), STR("\0\xFF\xED\xA0\x80"));
        buf_put_u8(&head, '\n');
        assert_true(stomp_head_parse(&frame, buf_str(&head), version, &error));
        assert_int_equal(frame.count, 2);
        assert_null(memchr(head.data, '\0', head.len));
        if (version == STOMP_1_2)
            assert_true(str_eq(stomp_header(&frame, awkward), awkward));
        stomp_frame_free(&frame);
        buf_free(&head);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_head_is_found_wherever_the_input_is_cut),
        cmocka_unit_test(the_first_of_a_repeated_header_counts_among_many),
        cmocka_unit_test(what_is_written_is_read_back_as_one_header),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
