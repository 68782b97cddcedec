/* Order, the kinds of queue, limits, and a backlog that lives on disk. */
#include "broker_rig.h"

#include <stdio.h>

#define FLAG(name) (&(struct property){STR(name), value_integer(VALUE_BOOL, 1)})
#define NUMBER(name, n) (&(struct property){STR(name), value_integer(VALUE_INT, n)})

static void take_range(struct worker *worker, int first, int last, int step)
{
    for (int number = first; number <= last; number += step)
        worker_settle(worker, number, OUTCOME_ACK);
}

static void test_a_backlog_on_disk_keeps_priority_and_order(void **state)
{
    struct rig *rig = rig_open("", "", 8 * KIB);

    (void)state;
    for (int number = 0; number < 3000; number++) {
        struct send send = rig_message("q", number);

        send.headers.priority = (uint8_t)(9 - number % 3);
        send.headers.durable = number % 3 != 1;
        rig_send(rig, send);
    }

    struct worker *worker = worker_open(rig, "q", 50);

    take_range(worker, 0, 2999, 3);
    take_range(worker, 1, 1499, 3);
    rig_crash(rig, 0);
    assert_int_equal(rig_stats(rig, "q").messages, 1000);
    take_range(worker_open(rig, "q", 50), 2, 2999, 3);
    rig_advance(rig, 5000);

    struct store_stats stats;

    store_stats(broker_store(rig->broker), &stats);
    assert_int_equal(stats.live_bytes, 0);
    rig_close(rig);
}

static void test_a_selector_reads_a_deep_backlog_once_and_leaves_its_order(void **state)
{
    struct rig *rig = rig_open("", "", 64 * KIB);

    (void)state;
    rig_send_range(rig, "q", 0, 4999);
    rig_advance(rig, 2000);

    uint64_t reads = fake_disk_reads(rig->disk);
    struct worker *picky = worker_open_with(
        rig, "q", 2, (struct consumer_options){.filter = STR("n = 10 OR n = 2000 OR n = 4000 OR n = 4999")});

    worker_settle(picky, 10, OUTCOME_ACK);
    worker_settle(picky, 2000, OUTCOME_ACK);
    assert_in_range(fake_disk_reads(rig->disk) - reads, 1, 100);
    worker_close(picky, OUTCOME_RELEASE);

    struct worker *plain = worker_open(rig, "q", 100);

    take_range(plain, 0, 9, 1);
    take_range(plain, 11, 1999, 1);
    take_range(plain, 2001, 4999, 1);
    rig_close(rig);
}

static struct worker *select_from(struct rig *rig, const char *filter, bool browse)
{
    return worker_open_with(rig, "q", 100,
                            (struct consumer_options){.filter = str_from(filter), .browse = browse});
}

/* Returns how often the disk was read for it. */
static uint64_t take_selected(struct rig *rig, const char *filter, int number)
{
    uint64_t reads = fake_disk_reads(rig->disk);
    struct worker *worker = select_from(rig, filter, false);

    worker_settle(worker, number, OUTCOME_ACK);
    assert_int_equal(worker->received, 1);
    worker_close(worker, OUTCOME_RELEASE);
    return fake_disk_reads(rig->disk) - reads;
}

static void test_later_selectors_on_the_same_key_read_only_what_may_match(void **state)
{
    struct rig *rig = rig_open("", "", 16 * KIB);

    (void)state;
    rig_send_range(rig, "q", 0, 19999);
    rig_advance(rig, 2000);
    assert_in_range(take_selected(rig, "n = 7", 7), 30, 1000);
    assert_in_range(take_selected(rig, "n = 15000", 15000), 1, 5);
    assert_in_range(take_selected(rig, "JMSPriority = JMSPriority AND 127.0 = n", 127), 1, 5);

    /* What arrives now needs no first reading. */
    rig_send_range(rig, "q", 20000, 39999);
    rig_advance(rig, 2000);
    assert_in_range(take_selected(rig, "n = 39999", 39999), 1, 5);

    /* Neither a selector without a key nor one with another is misled, and the key changes once it is free.
     */
    struct worker *browser = select_from(rig, "n = 128", true);
    struct worker *other = select_from(rig, "AMQAddress = 'q' AND n > 39997", false);

    worker_settle(other, 39998, OUTCOME_ACK);
    assert_int_equal(browser->received, 1);
    worker_close(browser, OUTCOME_RELEASE);
    take_selected(rig, "n + 1 = 30001", 30000);
    take_selected(rig, "AMQAddress = 'q' AND n = 9", 9);
    take_selected(rig, "n = 8", 8);

    struct worker *plain = worker_open(rig, "q", 100);

    take_range(plain, 0, 6, 1);
    take_range(plain, 10, 126, 1);
    take_range(plain, 128, 14999, 1);
    rig_close(rig);
}

static void test_waiting_selectors_get_their_messages_behind_a_backlog_of_others(void **state)
{
    struct rig *rig = rig_open("", "", 16 * KIB);
    struct worker *workers[] = {select_from(rig, "n = 0", false), select_from(rig, "n = 1", false)};

    (void)state;
    for (int i = 0; i < 9000; i++) {
        struct send send = rig_message("q", i % 150);

        send.headers.priority = (uint8_t)(i / 1000 % 3);
        send.headers.durable = i % 7 != 0;
        rig_send(rig, send);
    }
    for (int number = 0; number < 2; number++) {
        assert_int_equal(workers[number]->received, 60);
        worker_close(workers[number], OUTCOME_RELEASE);
    }
    for (int number = 0; number < 150; number++) {
        char filter[16];

        snprintf(filter, sizeof(filter), "n = %d", number);
        struct worker *worker = select_from(rig, filter, false);

        for (int i = 0; i < 60; i++)
            worker_settle(worker, number, OUTCOME_ACK);
        worker_close(worker, OUTCOME_RELEASE);
    }
    assert_int_equal(rig_stats(rig, "q").messages, 0);
    rig_close(rig);
}

static void test_consumers_take_turns_within_the_highest_priority_that_has_credit(void **state)
{
    struct rig *rig = rig_open("", "", 0);
    struct worker *low = worker_open(rig, "q", 100);
    struct worker *first = worker_open_with(rig, "q", 3, (struct consumer_options){.priority = 1});
    struct worker *second = worker_open_with(rig, "q", 3, (struct consumer_options){.priority = 1});

    (void)state;
    rig_send_range(rig, "q", 1, 8);
    take_range(low, 7, 8, 1);
    take_range(first, 1, 5, 2);
    take_range(second, 2, 6, 2);
    rig_close(rig);
}

static void test_an_exclusive_queue_fails_over(void **state)
{
    struct rig *rig = rig_open("", "", 0);

    (void)state;
    rig_declare(rig, "q", FLAG("exclusive"), 1);

    struct worker *first = worker_open(rig, "q", 1);
    struct worker *second = worker_open(rig, "q", 10);

    rig_send_range(rig, "q", 1, 3);
    assert_int_equal(second->received, 0);
    worker_close(first, OUTCOME_RELEASE);
    take_range(second, 1, 3, 1);
    rig_close(rig);
}

static void test_groups_stay_with_their_consumer_until_it_leaves(void **state)
{
    struct rig *rig = rig_open("", "", 0);
    struct worker *first = worker_open(rig, "q", 1);
    struct worker *second = worker_open(rig, "q", 10);

    (void)state;
    for (int number = 1; number <= 6; number++) {
        struct send send = rig_message("q", number);

        send.headers.group = number % 2 == 1 ? STR("odd") : STR("even");
        rig_send(rig, send);
    }
    take_range(second, 2, 6, 2);
    worker_settle(first, 1, OUTCOME_ACK);
    worker_close(first, OUTCOME_RELEASE);
    assert_true(worker_oldest(second)->first_of_group);
    take_range(second, 3, 5, 2);
    rig_close(rig);
}

static void test_a_last_value_queue_keeps_the_latest_across_a_crash(void **state)
{
    struct rig *rig = rig_open("", "", 1);

    (void)state;
    rig_declare(rig, "q", &(struct property){STR("last-value-key"), value_string(STR("n"))}, 1);
    rig_send_range(rig, "q", 1, 300);
    rig_send_range(rig, "q", 1, 100);
    rig_crash(rig, 0);
    rig_send_range(rig, "q", 101, 200);
    assert_int_equal(rig_stats(rig, "q").messages, 300);

    struct worker *worker = worker_open(rig, "q", 1);

    take_range(worker, 201, 300, 1);
    take_range(worker, 1, 200, 1);
    rig_close(rig);
}

static void test_a_restart_leaves_no_consumers_and_so_purges(void **state)
{
    struct rig *rig = rig_open("", "", 0);

    (void)state;
    rig_declare(rig, "q", FLAG("purge-on-no-consumers"), 1);
    worker_open(rig, "q", 1);
    rig_send_range(rig, "q", 1, 3);
    rig_crash(rig, 0);
    assert_int_equal(rig_stats(rig, "q").discarded, 3);
    rig_close(rig);
}

static void test_a_ring_drops_its_head(void **state)
{
    struct rig *rig = rig_open("", "", 0);

    (void)state;
    rig_declare(rig, "q", NUMBER("ring-size", 3), 1);
    rig_send_range(rig, "q", 1, 10);
    rig_crash(rig, 0);
    take_range(worker_open(rig, "q", 5), 8, 10, 1);
    rig_close(rig);
}

static void test_a_non_destructive_queue_shows_everything_to_everybody(void **state)
{
    struct rig *rig = rig_open("", "", 1);

    (void)state;
    rig_declare(rig, "q", FLAG("non-destructive"), 1);
    rig_send_range(rig, "q", 1, 200);
    take_range(worker_open(rig, "q", 5), 1, 200, 1);
    take_range(worker_open(rig, "q", 5), 1, 200, 1);
    assert_int_equal(rig_stats(rig, "q").messages, 200);
    rig_close(rig);
}

static void test_dispatch_waits_for_enough_consumers_or_for_its_delay(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", SET("default-consumers-before-dispatch", 2)
                                                         SET("default-delay-before-dispatch", 700))),
                               "", 0);
    struct worker *worker = worker_open(rig, "q", 5);

    (void)state;
    rig_send_range(rig, "q", 1, 1);
    rig_advance(rig, 699);
    assert_int_equal(worker->received, 0);
    rig_advance(rig, 1);
    worker_settle(worker, 1, OUTCOME_ACK);
    rig_close(rig);
}

static void test_a_scheduled_message_keeps_its_time_and_goes_first(void **state)
{
    struct rig *rig = rig_open("", "", 0);
    struct send send;

    (void)state;
    rig_send_range(rig, "q", 1, 2);
    send = rig_message("q", 9);
    send.deliver_at_ms = rig->fake.runtime.wall_ms + 5000;
    rig_send(rig, send);
    rig_crash(rig, 1000);
    rig_advance(rig, 3999);
    assert_int_equal(rig_stats(rig, "q").scheduled, 1);
    rig_advance(rig, 2);
    worker_settle(worker_open(rig, "q", 1), 9, OUTCOME_ACK);
    rig_close(rig);
}

static void test_duplicates_are_known_after_a_crash_until_they_age_out(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", SET("id-cache-size", 2))), "", 0);
    struct send send = rig_message("q", 1);
    bool wait;

    (void)state;
    for (int round = 0; round < 2; round++) {
        for (const char *id = "abc"; *id != '\0'; id++) {
            send.duplicate_id = str_make(id, 1);
            rig_send(rig, send);
            if (round == 0)
                rig_crash(rig, 0);
            else
                rig_restart(rig);
            assert_int_equal(rig_try_send(rig, send, &wait), SEND_DUPLICATE);
        }
    }
    assert_int_equal(rig_stats(rig, "q").messages, 6);
    rig_close(rig);
}

static void test_a_full_address_blocks_refuses_or_drops(void **state)
{
#define FULL(policy) SETTINGS(SETTING("#", SET("max-size-messages", 2) SET("address-full-policy", policy)))
    static const struct {
        const char *core;
        enum send_result result;
        enum room room;
        uint64_t messages;
    } cases[] = {
        {FULL(PAGE), SEND_ROUTED, ROOM_FREE, 3},
        {FULL(BLOCK), SEND_ROUTED, ROOM_WAIT, 3},
        {FULL(FAIL), SEND_REFUSED, ROOM_NONE, 2},
        {FULL(DROP), SEND_ROUTED, ROOM_FREE, 2},
        {"<global-max-messages>2</global-max-messages>" SETTINGS(
             SETTING("#", SET("address-full-policy", FAIL))),
         SEND_REFUSED, ROOM_NONE, 2},
        {SETTINGS(SETTING("#", SET("max-size-messages", 1) SET("page-limit-messages", 1)
                                   SET("page-full-policy", FAIL))),
         SEND_REFUSED, ROOM_NONE, 2},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig *rig = rig_open(cases[i].core, "", 0);
        bool wait;

        rig_send_range(rig, "q", 1, 2);
        assert_int_equal(rig_try_send(rig, rig_message("q", 3), &wait), cases[i].result);
        assert_int_equal(wait, cases[i].room == ROOM_WAIT);
        assert_int_equal(session_room(rig->session, STR("q")), cases[i].room);
        assert_int_equal(rig_stats(rig, "q").messages, cases[i].messages);
        take_range(worker_open(rig, "q", 5), 1, 2, 1);
        assert_int_equal(session_room(rig->session, STR("q")), ROOM_FREE);
        rig_close(rig);
    }
}

static void test_a_purge_spares_what_consumers_hold(void **state)
{
    struct rig *rig = rig_open("", "", 1);
    struct error error;
    uint64_t count;

    (void)state;
    rig_send_range(rig, "q", 1, 500);
    worker_open(rig, "q", 2);
    assert_true(queue_purge(rig->session, queue_find(rig->broker, STR("q")), &count, &error));
    assert_int_equal(count, 498);
    rig_send_range(rig, "q", 3, 3);
    rig_crash(rig, 0);
    take_range(worker_open(rig, "q", 5), 1, 3, 1);
    assert_int_equal(rig_stats(rig, "q").messages, 0);
    rig_close(rig);
}

static void test_deleting_a_queue_cancels_its_consumers(void **state)
{
    struct rig *rig = rig_open("", "", 0);
    struct worker *worker = worker_open(rig, "q", 2);
    struct error error;

    (void)state;
    rig_send_range(rig, "q", 1, 5);
    assert_true(queue_delete(rig->session, queue_find(rig->broker, STR("q")), &error));
    worker_settle(worker, 1, OUTCOME_FAIL);
    assert_true(worker->cancelled);
    rig_send_range(rig, "q", 6, 6);
    worker_close(worker, OUTCOME_LOST);
    rig_crash(rig, 0);
    assert_int_equal(rig_stats(rig, "q").messages, 1);
    rig_close(rig);
}

static void test_only_used_and_empty_queues_are_auto_deleted(void **state)
{
    struct rig *rig = rig_open("", "", 0);

    (void)state;
    rig_declare(rig, "declared", NULL, 0);
    worker_close(worker_open(rig, "declared", 1), OUTCOME_RELEASE);
    worker_close(worker_open(rig, "empty", 1), OUTCOME_RELEASE);
    worker_close(worker_open(rig, "full", 1), OUTCOME_RELEASE);
    rig_send_range(rig, "full", 1, 1);
    worker_open(rig, "busy", 1);
    worker_close(worker_open(rig, "bound", 1), OUTCOME_RELEASE);
    assert_true(binding_add(rig->session,
                            &(struct binding_spec){.source = exchange_find(rig->broker, STR("amq.fanout")),
                                                   .queue = queue_find(rig->broker, STR("bound"))},
                            &(struct error){0}));
    rig_advance(rig, 130000);
    rig_crash(rig, 0);
    assert_null(queue_find(rig->broker, STR("empty")));
    assert_null(address_find(rig->broker, STR("empty")));
    assert_non_null(queue_find(rig->broker, STR("declared")));
    assert_non_null(queue_find(rig->broker, STR("full")));
    assert_non_null(queue_find(rig->broker, STR("busy")));
    assert_non_null(queue_find(rig->broker, STR("bound")));
    rig_close(rig);
}

static void test_a_slow_consumer_is_evicted_and_an_idle_one_is_not(void **state)
{
    struct rig *rig = rig_open(
        SETTINGS(SETTING("#", SET("slow-consumer-threshold", 10) SET("slow-consumer-policy", KILL))), "", 0);
    struct worker *idle = worker_open(rig, "other", 5);
    struct worker *slow = worker_open(rig, "q", 5);

    (void)state;
    rig_send_range(rig, "q", 1, 100);
    rig_advance(rig, 11000);
    assert_true(slow->evicted);
    assert_false(idle->evicted);
    rig_close(rig);
}

static void test_a_prepared_branch_survives_and_ends_either_way(void **state)
{
    static const struct xid xid = {1, STR_INIT("global"), STR_INIT("branch")};

    (void)state;
    for (int commit = 0; commit <= 1; commit++) {
        struct rig *rig = rig_open("", "", 0);
        struct worker *worker = worker_open(rig, "in", 1);
        struct error error;

        rig_send_range(rig, "in", 1, 1);
        assert_int_equal(xa_start(worker->session, &xid, 0, &error), XA_OK);

        struct send send = rig_message("out", 2);

        send.transaction = xa_find(worker->session, &xid);
        rig_send(rig, send);
        transaction_settle(send.transaction, worker_oldest(worker),
                           &(struct settlement){.outcome = OUTCOME_ACK});
        assert_int_equal(xa_prepare(worker->session, &xid, &error), XA_OK);
        rig_crash(rig, 0);
        rig_restart(rig);
        assert_null(worker_oldest(worker_open(rig, "in", 1)));
        assert_int_equal(commit ? xa_commit(rig->session, &xid, false, &error)
                                : xa_rollback(rig->session, &xid, &error),
                         XA_OK);
        rig_crash(rig, 0);
        assert_int_equal(rig_stats(rig, "in").messages, !commit);
        assert_int_equal(rig_stats(rig, "out").messages, commit);
        assert_int_equal(xa_rollback(rig->session, &xid, &error), XAER_NOTA);
        rig_close(rig);
    }
}

static void send_once(struct rig *rig, struct transaction *transaction)
{
    struct send send = rig_message("q", 1);

    send.duplicate_id = STR("once");
    send.transaction = transaction;
    rig_send(rig, send);
}

static void fill_branch(struct rig *rig, const struct xid *xid)
{
    struct error error;

    assert_int_equal(xa_start(rig->session, xid, 0, &error), XA_OK);
    send_once(rig, xa_find(rig->session, xid));
    assert_int_equal(xa_end(rig->session, xid, false, &error), XA_OK);
}

static void assert_nobody_else_gets_the_id(struct rig *rig)
{
    static const struct xid rival = {1, STR_INIT("rival"), STR_INIT("")};
    struct error error;
    struct transaction *local = transaction_open(rig->session, &error);

    fill_branch(rig, &rival);
    assert_int_equal(xa_prepare(rig->session, &rival, &error), XA_RBROLLBACK);
    fill_branch(rig, &rival);
    assert_int_equal(xa_commit(rig->session, &rival, true, &error), XA_RBROLLBACK);
    send_once(rig, local);
    assert_false(transaction_commit(local, &error));
    assert_int_equal(error.code, ERROR_ROLLED_BACK);
    transaction_close(&local);

    struct send plain = rig_message("q", 1);
    bool wait;

    plain.duplicate_id = STR("once");
    assert_int_equal(session_send(rig->session, &plain, &wait, &error), SEND_REFUSED);
}

static void test_a_prepared_branch_keeps_its_duplicate_ids_until_it_ends(void **state)
{
    static const struct xid first = {1, STR_INIT("first"), STR_INIT("")};
    static const struct xid second = {1, STR_INIT("second"), STR_INIT("")};

    (void)state;
    for (int crash = 0; crash <= 1; crash++) {
        struct rig *rig = rig_open("", "", 0);
        struct error error;

        fill_branch(rig, &first);
        assert_int_equal(xa_prepare(rig->session, &first, &error), XA_OK);
        assert_nobody_else_gets_the_id(rig);
        rig_crash(rig, 0);
        assert_nobody_else_gets_the_id(rig);
        rig_restart(rig);
        assert_nobody_else_gets_the_id(rig);

        assert_int_equal(xa_rollback(rig->session, &first, &error), XA_OK);
        if (crash)
            rig_crash(rig, 0);
        fill_branch(rig, &second);
        assert_int_equal(xa_prepare(rig->session, &second, &error), XA_OK);
        assert_int_equal(xa_commit(rig->session, &second, false, &error), XA_OK);
        assert_int_equal(rig_stats(rig, "q").messages, 1);
        rig_close(rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_backlog_on_disk_keeps_priority_and_order),
        cmocka_unit_test(test_a_selector_reads_a_deep_backlog_once_and_leaves_its_order),
        cmocka_unit_test(test_later_selectors_on_the_same_key_read_only_what_may_match),
        cmocka_unit_test(test_waiting_selectors_get_their_messages_behind_a_backlog_of_others),
        cmocka_unit_test(test_consumers_take_turns_within_the_highest_priority_that_has_credit),
        cmocka_unit_test(test_an_exclusive_queue_fails_over),
        cmocka_unit_test(test_groups_stay_with_their_consumer_until_it_leaves),
        cmocka_unit_test(test_a_last_value_queue_keeps_the_latest_across_a_crash),
        cmocka_unit_test(test_a_restart_leaves_no_consumers_and_so_purges),
        cmocka_unit_test(test_a_ring_drops_its_head),
        cmocka_unit_test(test_a_non_destructive_queue_shows_everything_to_everybody),
        cmocka_unit_test(test_dispatch_waits_for_enough_consumers_or_for_its_delay),
        cmocka_unit_test(test_a_scheduled_message_keeps_its_time_and_goes_first),
        cmocka_unit_test(test_duplicates_are_known_after_a_crash_until_they_age_out),
        cmocka_unit_test(test_a_full_address_blocks_refuses_or_drops),
        cmocka_unit_test(test_a_purge_spares_what_consumers_hold),
        cmocka_unit_test(test_deleting_a_queue_cancels_its_consumers),
        cmocka_unit_test(test_only_used_and_empty_queues_are_auto_deleted),
        cmocka_unit_test(test_a_slow_consumer_is_evicted_and_an_idle_one_is_not),
        cmocka_unit_test(test_a_prepared_branch_survives_and_ends_either_way),
        cmocka_unit_test(test_a_prepared_branch_keeps_its_duplicate_ids_until_it_ends),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
