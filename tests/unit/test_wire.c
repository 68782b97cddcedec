/* The native protocol's codec. */
#include "base/random.h"
#include "wire/wire.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define NO_ATTRIBUTES STR_INIT("\0\0\0\0")

static const struct wire_frame frames[] = {
    {WIRE_HELLO, .hello = {5, STR_INIT("u"), STR_INIT("pw"), STR_INIT("cid")}},
    {WIRE_PUBLISH, .id = UINT64_MAX, .flags = WIRE_DURABLE,
     .publish = {2, 9, -1, 7, STR_INIT("a"), STR_INIT("g"), STR_INIT("\xFF")}, .rest = STR_INIT("content")},
    {WIRE_CHUNK, .flags = WIRE_CHUNK_LAST, .rest = STR_INIT("data")},
    {WIRE_SUBSCRIBE, .id = 3, .flags = 0xFF,
     .subscribe = {1, UINT32_MAX, -4, STR_INIT("d"), STR_INIT("f"), STR_INIT("s"), STR_INIT("c")},
     .rest = NO_ATTRIBUTES},
    {WIRE_CREDIT, .subscription = 3, .credit = 9},
    {WIRE_DRAIN, .subscription = 3},
    {WIRE_SETTLE, .subscription = 3, .flags = WIRE_TRANSACTED, .settle = {1, 2, 3, -1, STR_INIT("why")}},
    {WIRE_WORKING, .subscription = 3},
    {WIRE_UNSUBSCRIBE, .id = 4, .subscription = 3},
    {WIRE_COMMIT, .id = 5},
    {WIRE_ROLLBACK, .id = 6},
    {WIRE_DECLARE, .id = 7, .flags = 7, .declare = {1, STR_INIT("n"), STR_INIT("a"), STR_INIT("f")},
     .rest = NO_ATTRIBUTES},
    {WIRE_DELETE, .id = 8, .declare.name = STR_INIT("n")},
    {WIRE_MANAGE, .id = 9, .manage = {STR_INIT("op"), STR_INIT("{}")}},
    {WIRE_CANCEL, .id = 9},
    {WIRE_SYNC, .id = 10},
    {WIRE_CLOSE, .id = 11},
    {.type = WIRE_HEARTBEAT},
    {WIRE_WELCOME, .welcome = {1, 2, 3, STR_INIT("p"), STR_INIT("n")}},
    {WIRE_CONFIRM, .id = 1},
    {WIRE_REFUSED, .id = 1, .answer = {13, STR_INIT("full")}},
    {WIRE_BLOCKED, .flags = 1},
    {WIRE_DELIVER, .subscription = 3, .deliver = {1, 2, 3, 1, 4, 5, 6, 7, STR_INIT("a"), STR_INIT("g")},
     .rest = STR_INIT("c")},
    {WIRE_DRAINED, .subscription = 3, .credit = 2},
    {WIRE_CANCELLED, .id = 3, .answer = {6, STR_INIT("gone")}},
    {WIRE_OK, .id = 1, .answer.text = STR_INIT("r")},
    {WIRE_FAILED, .id = 1, .answer = {1, STR_INIT("no")}},
    {WIRE_PROGRESS, .id = 1, .answer.text = STR_INIT("{}")},
    {WIRE_FAULT, .answer = {1, STR_INIT("bad")}},
};

static enum wire_sender sender_of(const struct wire_frame *frame)
{
    return frame->type >= WIRE_WELCOME ? WIRE_FROM_BROKER : WIRE_FROM_CLIENT;
}

static void every_frame_survives_and_every_prefix_is_partial(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        struct buf first = {0};
        struct buf second = {0};
        struct wire_frame got;
        struct error error;
        size_t size;

        wire_put(&first, &frames[i]);
        for (size_t length = 0; length < first.len; length++)
            assert_int_equal(
                wire_decode(str_make(first.data, length), sender_of(&frames[i]), &got, &size, &error),
                WIRE_PARTIAL);
        assert_int_equal(wire_decode(buf_str(&first), sender_of(&frames[i]), &got, &size, &error),
                         WIRE_WHOLE);
        assert_int_equal(size, first.len);
        assert_true(got.id == frames[i].id && got.subscription == frames[i].subscription &&
                    got.flags == frames[i].flags);
        if (got.type == WIRE_SUBSCRIBE)
            assert_int_equal(got.subscribe.priority, -4);
        wire_put(&second, &got);
        assert_true(str_eq(buf_str(&first), buf_str(&second)));
        buf_free(&first);
        buf_free(&second);
    }
}

/* Whatever is accepted means exactly its bytes, so no input is silently reinterpreted. */
static void a_changed_byte_is_refused_or_kept(void **state)
{
    struct random random = {1};
    size_t refused = 0;

    (void)state;
    for (size_t round = 0; round < 20000; round++) {
        const struct wire_frame *frame = &frames[round % COUNT_OF(frames)];
        struct buf changed = {0};
        struct buf again = {0};
        struct wire_frame got;
        struct error error = {0};
        size_t size;

        wire_put(&changed, frame);
        changed.data[random_next(&random) % changed.len] = (char)random_next(&random);
        enum wire_status status = wire_decode(buf_str(&changed), sender_of(frame), &got, &size, &error);

        if (status == WIRE_WHOLE) {
            wire_put(&again, &got);
            assert_true(str_eq(buf_str(&again), str_make(changed.data, size)));
        } else if (status == WIRE_BAD) {
            assert_true(error.code != ERROR_NONE && error.text[0] != '\0');
            refused++;
        }
        buf_free(&changed);
        buf_free(&again);
    }
    assert_true(refused > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_frame_survives_and_every_prefix_is_partial),
        cmocka_unit_test(a_changed_byte_is_refused_or_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
