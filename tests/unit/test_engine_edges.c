/* Where two features of the engine meet. */
#include "broker/scan.h"
#include "broker/state.h"
#include "broker_rig.h"

#define FLAG(name) (&(struct property){STR(name), value_integer(VALUE_BOOL, 1)})
#define NUMBER(name, n) (&(struct property){STR(name), value_integer(VALUE_INT, n)})

static void send_in_group(struct rig *rig, int number, const char *group)
{
    struct send send = rig_message("q", number);

    send.headers.group = str_from(group);
    rig_send(rig, send);
}

static void test_a_consumer_that_times_out_loses_its_groups_and_its_exclusive_use(void **state)
{
    (void)state;
    for (size_t exclusive = 0; exclusive <= 1; exclusive++) {
        struct rig *rig = rig_open("", RETRY(SET("ack-timeout", 1000)), 0);

        rig_declare(rig, "q", FLAG("exclusive"), exclusive);

        struct worker *hung = worker_open(rig, "q", 1);
        struct worker *spare = worker_open(rig, "q", 1);

        send_in_group(rig, 1, exclusive ? "" : "g");
        rig_advance(rig, 1100);
        worker_settle(spare, 1, OUTCOME_ACK);
        worker_settle(hung, 1, OUTCOME_ACK);
        send_in_group(rig, 2, exclusive ? "" : "g");
        assert_int_equal(delivery_number(worker_oldest(spare)), 2);

        /* When all have timed out, the first to show life has the queue to itself again. */
        worker_close(hung, OUTCOME_RELEASE);
        rig_advance(rig, 1100);
        worker_settle(spare, 2, OUTCOME_ACK);
        spare->prefetch = 2;
        hung = worker_open(rig, "q", 1);
        send_in_group(rig, 3, exclusive ? "" : "g");
        assert_int_equal(hung->received, 0);
        rig_close(rig);
    }
}

static void test_a_poll_keeps_a_group_only_while_it_holds_a_message(void **state)
{
    struct rig *rig = rig_open("", "", 0);
    struct worker *poll = worker_open_with(rig, "q", 1, (struct consumer_options){.pull = true});

    (void)state;
    send_in_group(rig, 1, "g");
    send_in_group(rig, 2, "g");
    poll->prefetch = 0;

    struct worker *worker = worker_open(rig, "q", 1);

    assert_int_equal(worker->received, 0);
    worker_settle(poll, 1, OUTCOME_ACK);
    worker_settle(worker, 2, OUTCOME_ACK);
    poll = worker_open_with(rig, "q", 1, (struct consumer_options){.pull = true, .presettled = true});
    worker->prefetch = 0;
    send_in_group(rig, 3, "h");
    send_in_group(rig, 4, "h");
    assert_int_equal(poll->received, 1);
    worker_settle(worker_open(rig, "q", 1), 4, OUTCOME_ACK);
    rig_close(rig);
}

static void reject_one(struct rig *rig, const char *queue)
{
    rig_send_range(rig, queue, 1, 1);
    worker_settle(worker_open(rig, queue, 1), 1, OUTCOME_REJECT);
    rig_advance(rig, 100);
}

static void test_parking_takes_over_no_queue_that_is_in_other_use(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("other", SET("dead-letter-address", DLQ.early))), "", 0);

    (void)state;
    rig_send_range(rig, "DLQ.full", 7, 7);
    reject_one(rig, "full");
    assert_int_equal(rig_stats(rig, "DLQ.full").messages, 1);
    assert_int_equal(rig_stats(rig, "DLQ.full.2").messages, 1);

    rig_declare(rig, "DLQ.lossy", NUMBER("x-message-ttl", 0), 1);
    reject_one(rig, "lossy");
    assert_int_equal(rig_stats(rig, "DLQ.lossy.2").messages, 1);

    struct worker *early = worker_open(rig, "DLQ.early", 5);

    reject_one(rig, "early");
    assert_int_equal(early->received, 1);
    reject_one(rig, "other");
    assert_int_equal(early->received, 1);
    assert_int_equal(rig_stats(rig, "DLQ.other").messages, 1);
    rig_close(rig);
}

static void test_a_wildcard_queue_does_not_get_its_own_dead_letters(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", TO_DLQ)), "", 0);
    struct worker *worker = worker_open(rig, "#", 1);

    (void)state;
    rig_send_range(rig, "q", 1, 1);
    worker_settle(worker, 1, OUTCOME_REJECT);
    assert_int_equal(rig_stats(rig, "DLQ").messages, 1);
    assert_int_equal(rig_stats(rig, "#").messages, 0);
    rig_close(rig);
}

static void test_the_time_to_live_of_an_expiry_queue_discards(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", SET("expiry-address", old))), "", 0);

    (void)state;
    rig_declare(rig, "old", NUMBER("x-message-ttl", 1000), 1);
    rig_send_range(rig, "old", 1, 1);
    rig_advance(rig, 5000);
    assert_int_equal(rig_stats(rig, "old").messages, 0);
    assert_int_equal(rig_stats(rig, "old").discarded, 1);
    rig_close(rig);
}

static void test_a_restart_keeps_the_last_value_whatever_its_priority(void **state)
{
    (void)state;
    for (uint8_t priority = 0; priority <= 9; priority += 9) {
        struct rig *rig = rig_open("", "", 0);
        struct send newer;

        rig_declare(rig, "q", &(struct property){STR("last-value-key"), value_string(STR("n"))}, 1);
        worker_open(rig, "q", 1);
        rig_send_range(rig, "q", 1, 1);
        newer = rig_message("q", 1);
        newer.headers.priority = priority;
        rig_send(rig, newer);
        rig_crash(rig, 0);

        struct worker *worker = worker_open(rig, "q", 5);

        assert_int_equal(worker->received, 1);
        assert_int_equal(worker_oldest(worker)->message->headers.priority, priority);
        rig_close(rig);
    }
}

static void send_expiring(struct rig *rig)
{
    struct send send = rig_message("q", 1);

    send.headers.expires_ms = rig->fake.runtime.wall_ms + 5000;
    rig_send(rig, send);
}

static void test_a_retry_that_expired_on_disk_is_swept(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", SET("redelivery-delay", 10000))), "", 2);

    (void)state;
    send_expiring(rig);
    rig_restart(rig);

    struct worker *worker = worker_open(rig, "q", 1);

    worker_settle(worker, 1, OUTCOME_FAIL);
    worker->prefetch = 0;
    consumer_cancel(worker->consumer);
    rig_advance(rig, 45000);
    assert_int_equal(rig_stats(rig, "q").discarded, 1);
    rig_close(rig);
}

static void test_a_reload_that_lets_messages_expire_starts_the_sweep(void **state)
{
    static const char *const before[] = {SET("message-expiry-scan-period", -1),
                                         SETTINGS(SETTING("#", SET("expiry-address", q)))};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(before); i++) {
        struct rig *rig = rig_open(before[i], "", 0);

        send_expiring(rig);
        rig_reload(rig, "", "");
        rig_advance(rig, 6000);
        assert_int_equal(rig_stats(rig, "q").discarded, 1);
        rig_close(rig);
    }
}

static void test_what_a_reader_has_passed_is_consumed_once_the_queue_is_destructive(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", SET("default-non-destructive", true))), "", 0);
    struct worker *worker = worker_open(rig, "q", 1);

    (void)state;
    rig_send_range(rig, "q", 1, 1);
    worker_settle(worker, 1, OUTCOME_ACK);
    rig_reload(rig, "", "");
    worker_settle(worker, 1, OUTCOME_ACK);
    assert_int_equal(rig_stats(rig, "q").messages, 0);
    rig_close(rig);
}

static void test_a_refusal_goes_with_its_message(void **state)
{
    struct rig *rig = rig_open("", "", 0);
    struct worker *picky = worker_open(rig, "q", 1);

    (void)state;
    rig_send_range(rig, "q", 1, 1);
    worker_answer(picky, worker_oldest(picky),
                  (struct settlement){.outcome = OUTCOME_FAIL, .not_here = true});
    worker_settle(worker_open(rig, "q", 1), 1, OUTCOME_ACK);
    assert_int_equal(picky->consumer->refused.count, 0);
    rig_close(rig);
}

static enum scan_step reject_scanned(void *context, struct scan *scan, const struct scanned *scanned)
{
    (void)context;
    (void)scanned;
    scan_dead_letter(scan, CAUSE_REJECTED);
    return SCAN_PAUSE;
}

static void test_a_dead_letter_may_return_to_its_last_value_queue(void **state)
{
    static const struct scan_ops ops = {.visit = reject_scanned};
    struct property attributes[] = {{STR("last-value-key"), value_string(STR("n"))},
                                    {STR("x-dead-letter-exchange"), value_string(STR(""))}};
    struct rig *rig = rig_open("", "", 0);
    struct queue *queue = rig_declare(rig, "q", attributes, COUNT_OF(attributes));
    struct error error;

    (void)state;
    rig_send_range(rig, "q", 1, 1);

    struct scan *scan = scan_open(queue, &(struct scan_options){0}, &ops, NULL, &error);

    rig_advance(rig, 10);
    scan_close(&scan);
    rig_crash(rig, 0);
    assert_int_equal(rig_stats(rig, "q").messages, 1);
    rig_close(rig);
}

static void test_the_end_of_a_group_or_of_its_wait_rereads_no_other_backlog(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", SET("redelivery-delay", 10))), "", 16 * KIB);

    (void)state;
    worker_open(rig, "q", 1);
    for (int number = 0; number < 1000; number++)
        send_in_group(rig, number, "slow");
    rig_advance(rig, 2000);

    struct worker *fast = worker_open(rig, "q", 1);
    uint64_t reads = fake_disk_reads(rig->disk);

    for (int round = 0; round < 10; round++) {
        send_in_group(rig, 1, "fast");

        struct send last = rig_message("q", 2);

        last.headers.group = STR("fast");
        last.headers.ends_group = true;
        rig_send(rig, last);
        worker_settle(fast, 1, OUTCOME_FAIL);
        rig_advance(rig, 20);
        worker_settle(fast, 1, OUTCOME_ACK);
        worker_settle(fast, 2, OUTCOME_ACK);
    }
    assert_in_range(fake_disk_reads(rig->disk) - reads, 0, 40);
    rig_close(rig);
}

static void test_a_reader_gets_scheduled_messages_that_fall_due_out_of_order(void **state)
{
    struct rig *rig = rig_open("", "", 0);

    (void)state;
    rig_declare(rig, "q", FLAG("non-destructive"), 1);

    struct worker *worker = worker_open(rig, "q", 5);

    for (int64_t number = 2; number >= 1; number--) {
        struct send send = rig_message("q", (int)number);

        send.deliver_at_ms = rig->fake.runtime.wall_ms + number * 1000;
        rig_send(rig, send);
    }
    rig_advance(rig, 3000);
    assert_int_equal(worker->received, 2);
    rig_crash(rig, 0);
    worker = worker_open(rig, "q", 5);
    worker_settle(worker, 1, OUTCOME_ACK);
    worker_settle(worker, 2, OUTCOME_ACK);
    assert_int_equal(worker->received, 2);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_consumer_that_times_out_loses_its_groups_and_its_exclusive_use),
        cmocka_unit_test(test_a_poll_keeps_a_group_only_while_it_holds_a_message),
        cmocka_unit_test(test_parking_takes_over_no_queue_that_is_in_other_use),
        cmocka_unit_test(test_a_wildcard_queue_does_not_get_its_own_dead_letters),
        cmocka_unit_test(test_the_time_to_live_of_an_expiry_queue_discards),
        cmocka_unit_test(test_a_restart_keeps_the_last_value_whatever_its_priority),
        cmocka_unit_test(test_a_retry_that_expired_on_disk_is_swept),
        cmocka_unit_test(test_a_reload_that_lets_messages_expire_starts_the_sweep),
        cmocka_unit_test(test_what_a_reader_has_passed_is_consumed_once_the_queue_is_destructive),
        cmocka_unit_test(test_a_refusal_goes_with_its_message),
        cmocka_unit_test(test_a_dead_letter_may_return_to_its_last_value_queue),
        cmocka_unit_test(test_the_end_of_a_group_or_of_its_wait_rereads_no_other_backlog),
        cmocka_unit_test(test_a_reader_gets_scheduled_messages_that_fall_due_out_of_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
