/* The delivery contract, to the millisecond. */
#include "broker_rig.h"

#define BACKOFF                                                                                \
    SETTINGS(SETTING("#", TO_DLQ SET("max-delivery-attempts", 5) SET("redelivery-delay", 2000) \
                              SET("redelivery-delay-multiplier", 2)))
#define THREE_TRIES SETTINGS(SETTING("#", TO_DLQ SET("max-delivery-attempts", 3)))
#define KILLER 37

/* Nothing comes before `ms` have passed, and it has come a millisecond or two later. */
static void assert_arrives_after(struct worker *worker, int64_t ms)
{
    rig_advance(worker->rig, ms);
    assert_null(worker_oldest(worker));
    rig_advance(worker->rig, 2);
    assert_non_null(worker_oldest(worker));
}

static void test_the_schedule_survives_a_crash_in_every_wait(void **state)
{
    struct rig *rig = rig_open(BACKOFF, "", 0);
    struct worker *worker = worker_open(rig, "q", 1);

    (void)state;
    rig_send_range(rig, "q", 1, 1);
    for (uint32_t attempt = 1; attempt <= 5; attempt++) {
        assert_int_equal(worker_oldest(worker)->count, attempt);
        worker_answer(worker, worker_oldest(worker),
                      (struct settlement){.outcome = OUTCOME_FAIL, .reason = STR("no\tluck")});
        rig_crash(rig, 500);
        worker = worker_open(rig, "q", 1);
        if (attempt < 5)
            assert_arrives_after(worker, (1000 << attempt) - 500);
    }
    assert_int_equal(rig_stats(rig, "q").messages, 0);

    const struct delivery *letter = worker_oldest(worker_open(rig, "DLQ", 1));

    assert_property(letter, PROPERTY_ORIG_QUEUE, "q");
    assert_property(letter, PROPERTY_CAUSE, "attempts");
    assert_property(letter, PROPERTY_FAILURES, "5");
    assert_property(letter, PROPERTY_REASON, "no luck");
    rig_close(rig);
}

static void test_a_clock_set_back_does_not_lengthen_a_wait(void **state)
{
    struct rig *rig = rig_open(BACKOFF, "", 0);

    (void)state;
    rig_send_range(rig, "q", 1, 1);
    worker_settle(worker_open(rig, "q", 1), 1, OUTCOME_FAIL);
    rig->fake.runtime.wall_ms -= 3600000;
    rig_crash(rig, 0);
    assert_arrives_after(worker_open(rig, "q", 1), 2000);
    rig_close(rig);
}

static void test_a_retry_waits_for_its_failure_to_be_synced(void **state)
{
    struct rig *rig = rig_open(THREE_TRIES, "", 0);
    struct worker *worker = worker_open(rig, "q", 1);

    (void)state;
    rig_send_range(rig, "q", 1, 1);
    worker_answer(worker, worker_oldest(worker), (struct settlement){.outcome = OUTCOME_FAIL});
    for (int turn = 0; turn < 3; turn++)
        broker_turn(rig->broker);
    assert_null(worker_oldest(worker));
    rig_advance(rig, 0);
    assert_int_equal(worker_oldest(worker)->count, 2);
    rig_close(rig);
}

static void test_what_was_in_flight_comes_back_flagged_and_uncharged(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", TO_DLQ SET("max-delivery-attempts", 1))), "", 0);

    (void)state;
    rig_send_range(rig, "q", 1, 2);
    worker_open(rig, "q", 1);
    rig_restart(rig);

    struct worker *worker = worker_open(rig, "q", 2);

    assert_int_equal(worker_oldest(worker)->count, 2);
    assert_int_equal(delivery_next(worker_oldest(worker))->count, 1);
    rig_crash(rig, 0);
    worker = worker_open(rig, "q", 2);
    assert_int_equal(delivery_next(worker_oldest(worker))->count, 2);
    assert_int_equal(rig_stats(rig, "DLQ").messages, 0);
    rig_close(rig);
}

static void test_a_wished_delay_is_capped_only_by_a_stated_maximum(void **state)
{
    static const struct {
        const char *core;
        const char *own;
        int64_t wait_ms;
    } cases[] = {
        {BACKOFF, "", 50000},
        {SETTINGS(SETTING("#", SET("max-redelivery-delay", 700))), "", 700},
        {BACKOFF, RETRY(SET("enforce", true)), 2000},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig *rig = rig_open(cases[i].core, cases[i].own, 0);
        struct worker *worker = worker_open(rig, "q", 1);

        rig_send_range(rig, "q", 1, 1);
        worker_answer(worker, worker_oldest(worker),
                      (struct settlement){.outcome = OUTCOME_FAIL, .has_delay = true, .delay_ms = 50000});
        assert_arrives_after(worker, cases[i].wait_ms);
        rig_close(rig);
    }
}

static void test_a_release_is_free_but_does_not_spin(void **state)
{
    struct rig *rig = rig_open(THREE_TRIES, "", 0);

    (void)state;
    rig_send_range(rig, "q", 1, 1);
    for (int i = 0; i < 20; i++)
        worker_close(worker_open(rig, "q", 10), OUTCOME_RELEASE);

    struct worker *worker = worker_open(rig, "q", 1);

    worker_settle(worker, 1, OUTCOME_RELEASE);
    for (int i = 0; i < 5; i++) {
        worker_settle(worker, 1, OUTCOME_RELEASE);
        assert_arrives_after(worker, 100);
    }
    assert_int_equal(worker_oldest(worker)->count, 1);
    rig_close(rig);
}

static void test_releases_and_rejects_can_be_made_failures(void **state)
{
    struct rig *rig = rig_open(THREE_TRIES, RETRY(SET("count-release", true) SET("retry-rejected", true)), 0);

    (void)state;
    rig_send_range(rig, "q", 1, 1);
    worker_close(worker_open(rig, "q", 1), OUTCOME_RELEASE);

    struct worker *worker = worker_open(rig, "q", 1);

    worker_settle(worker, 1, OUTCOME_RELEASE);
    worker_settle(worker, 1, OUTCOME_REJECT);
    assert_int_equal(worker_oldest(worker)->count, 3);
    worker_settle(worker, 1, OUTCOME_REJECT);
    assert_int_equal(rig_stats(rig, "DLQ").messages, 1);
    rig_close(rig);
}

/* How an application works through its prefetch. */
struct habit {
    size_t ack_every;  /* it acknowledges only once it has processed this many */
    bool backwards;    /* as when threads finish out of order */
    int64_t killer_ms; /* how long the killer takes to bring it down */
};

static void acknowledge_processed(struct worker *worker, size_t count)
{
    while (count-- > 0)
        worker_answer(worker, worker_oldest(worker), (struct settlement){.outcome = OUTCOME_ACK});
}

/* Returns true if it has met the killer. */
static bool work(struct worker *worker, const struct habit *habit)
{
    size_t processed = 0;

    for (struct delivery *each = worker_oldest(worker); each != NULL;
         each = delivery_next(each), processed++) {
        if (delivery_number(each) != KILLER)
            continue;
        if (!habit->backwards)
            acknowledge_processed(worker, processed - processed % habit->ack_every);
        rig_advance(worker->rig, habit->killer_ms);
        return true;
    }
    /* Once nothing more can come, even a batching application acknowledges. */
    if (rig_stats(worker->rig, "q").messages > processed)
        processed -= processed % habit->ack_every;
    acknowledge_processed(worker, processed);
    return false;
}

static int count_crashes(const char *core, struct habit habit)
{
    struct rig *rig = rig_open(core, "", 0);
    int64_t deadline_ms = rig_now(rig) + 3600000;
    int crashes = 0;

    rig_send_range(rig, "q", 1, 100);
    for (struct worker *worker = worker_open(rig, "q", 100); rig_stats(rig, "q").messages > 0;) {
        assert_true(rig_now(rig) < deadline_ms);
        if (work(worker, &habit)) {
            crashes++;
            worker_close(worker, OUTCOME_LOST);
            worker = worker_open(rig, "q", 100);
        }
        rig_advance(rig, 10);
    }
    assert_int_equal(rig_stats(rig, "q").outcomes[OUTCOME_ACK], 99);
    assert_int_equal(rig_stats(rig, "DLQ").messages, 1);
    assert_int_equal(delivery_number(worker_oldest(worker_open(rig, "DLQ", 1))), KILLER);
    rig_close(rig);
    return crashes;
}

static void test_only_the_killer_is_dead_lettered(void **state)
{
    static const struct {
        const char *core;
        int attempts;
    } policies[] = {
        {THREE_TRIES, 3},
        {BACKOFF, 5},
        {SETTINGS(SETTING("#", TO_DLQ SET("max-delivery-attempts", 1))), 1},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        const char *core = policies[i].core;
        int most = policies[i].attempts + 1;

        assert_in_range(count_crashes(core, (struct habit){.ack_every = 1}), 1, most);
        assert_in_range(count_crashes(core, (struct habit){.ack_every = 1, .backwards = true}), 1, most);
        assert_in_range(count_crashes(core, (struct habit){.ack_every = 10}), 1, most * 3);
        assert_in_range(count_crashes(core, (struct habit){.ack_every = 100}), 1, most * 3);
        assert_in_range(count_crashes(core, (struct habit){.ack_every = 1, .killer_ms = 5000}), 1, most + 6);
    }
}

static void test_an_ordinary_crash_costs_a_batching_consumer_little(void **state)
{
    struct rig *rig = rig_open(THREE_TRIES, "", 0);

    (void)state;
    rig_send_range(rig, "q", 1, 1000);
    worker_close(worker_open(rig, "q", 1000), OUTCOME_LOST);

    struct worker *worker = worker_open(rig, "q", 1000);

    assert_int_equal(worker->held, 1);
    rig_advance(rig, 2500);
    assert_int_equal(worker->held, 1000);
    rig_close(rig);
}

static void test_ack_timeout_counts_from_the_last_sign_of_life(void **state)
{
    struct rig *rig = rig_open(THREE_TRIES, RETRY(SET("ack-timeout", 1000)), 0);
    struct worker *slow = worker_open(rig, "q", 100);

    (void)state;
    rig_send_range(rig, "q", 1, 31);
    for (int number = 1; number <= 30; number++) {
        rig_advance(rig, 900);
        consumer_progress(slow->consumer);
        rig_advance(rig, 900);
        worker_settle(slow, number, OUTCOME_ACK);
    }

    struct worker *other = worker_open(rig, "q", 100);

    assert_arrives_after(other, 1000);
    assert_int_equal(worker_oldest(other)->count, 2);
    worker_settle(slow, 31, OUTCOME_ACK);
    assert_int_equal(rig_stats(rig, "q").messages, 1);
    worker_close(other, OUTCOME_RELEASE);
    worker_settle(slow, 31, OUTCOME_ACK);
    assert_int_equal(rig_stats(rig, "q").messages, 0);
    rig_close(rig);
}

static void test_a_hung_transaction_loses_its_message_and_may_then_crash(void **state)
{
    struct rig *rig = rig_open(THREE_TRIES, RETRY(SET("ack-timeout", 1000)), 0);
    struct worker *hung = worker_open(rig, "q", 1);
    struct transaction *transaction = transaction_open(hung->session, &(struct error){0});

    (void)state;
    rig_send_range(rig, "q", 1, 1);
    transaction_settle(transaction, worker_oldest(hung), &(struct settlement){.outcome = OUTCOME_ACK});

    struct worker *other = worker_open(rig, "q", 1);

    assert_arrives_after(other, 1000);
    worker_close(hung, OUTCOME_LOST);
    worker_settle(other, 1, OUTCOME_ACK);
    assert_int_equal(rig_stats(rig, "q").messages, 0);
    rig_close(rig);
}

static void send_in_group(struct rig *rig, int number, const char *group)
{
    struct send send = rig_message("q", number);

    send.headers.group = str_from(group);
    rig_send(rig, send);
}

static void test_a_waiting_retry_holds_back_only_its_own_group(void **state)
{
    struct rig *rig = rig_open(BACKOFF, "", 1);

    (void)state;
    send_in_group(rig, 1, "a");
    send_in_group(rig, 2, "a");
    send_in_group(rig, 3, "b");
    send_in_group(rig, 4, "a");

    struct worker *worker = worker_open(rig, "q", 1);

    worker_settle(worker, 1, OUTCOME_FAIL);
    worker_settle(worker, 3, OUTCOME_ACK);
    rig_crash(rig, 0);
    worker = worker_open(rig, "q", 1);
    assert_arrives_after(worker, 2000);
    worker_settle(worker, 1, OUTCOME_ACK);
    worker_settle(worker, 2, OUTCOME_ACK);
    worker_settle(worker, 4, OUTCOME_ACK);
    rig_close(rig);
}

static void test_a_higher_priority_does_not_get_past_its_groups_retry(void **state)
{
    struct rig *rig = rig_open(BACKOFF, "", 0);
    struct worker *worker = worker_open(rig, "q", 1);

    (void)state;
    send_in_group(rig, 1, "a");
    worker_settle(worker, 1, OUTCOME_FAIL);

    struct send urgent = rig_message("q", 2);

    urgent.headers.group = STR("a");
    urgent.headers.priority = 9;
    rig_send(rig, urgent);
    assert_arrives_after(worker, 2000);
    rig_close(rig);
}

/* Answers everything for `ms`. Messages up to `poison` fail. */
static void work_for(struct worker *worker, int64_t ms, int poison)
{
    for (int64_t end_ms = rig_now(worker->rig) + ms; rig_now(worker->rig) < end_ms;
         rig_advance(worker->rig, 5)) {
        for (struct delivery *next; (next = worker_oldest(worker)) != NULL; rig_advance(worker->rig, 0))
            worker_answer(
                worker, next,
                (struct settlement){.outcome = delivery_number(next) <= poison ? OUTCOME_FAIL : OUTCOME_ACK});
    }
}

static void test_the_breaker_rides_out_an_outage(void **state)
{
    static const char *const policies[] = {THREE_TRIES, BACKOFF,
                                           SETTINGS(SETTING("#", TO_DLQ SET("max-delivery-attempts", 1)))};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(policies) * 2; i++) {
        struct rig *rig = rig_open(policies[i / 2], RETRY(SET("outage-breaker", true)), 0);

        rig_send_range(rig, "q", 1, 1000);

        struct worker *worker = worker_open(rig, "q", i % 2 == 0 ? 1 : 1000);

        work_for(worker, 10000, 1000);
        assert_true(rig_stats(rig, "q").breaker_open);
        assert_in_range(worker->received, 9, worker->prefetch + 50);
        work_for(worker, 5000, 0);
        assert_int_equal(rig_stats(rig, "q").outcomes[OUTCOME_ACK], 1000);
        assert_int_equal(rig_stats(rig, "DLQ").messages, 0);
        rig_close(rig);
    }
}

static void test_the_breaker_does_not_shield_poison(void **state)
{
    struct rig *rig = rig_open(THREE_TRIES, RETRY(SET("outage-breaker", true)), 0);

    (void)state;
    rig_send_range(rig, "q", 1, 50);

    struct worker *worker = worker_open(rig, "q", 1);

    work_for(worker, 5, 1);
    assert_int_equal(worker->received, 52);
    assert_int_equal(rig_stats(rig, "DLQ").messages, 1);
    rig_send_range(rig, "q", 1, 1);
    work_for(worker, 5, 1);
    assert_int_equal(rig_stats(rig, "DLQ").messages, 2);
    rig_send_range(rig, "q", 1, 20);
    work_for(worker, 59000, 20);
    assert_int_equal(rig_stats(rig, "DLQ").messages, 2);
    work_for(worker, 150000, 20);
    assert_int_equal(rig_stats(rig, "DLQ").messages, 22);
    rig_close(rig);
}

static void test_a_rollback_fails_and_a_crash_in_a_transaction_blames_nobody(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", TO_DLQ SET("max-delivery-attempts", 1))), "", 0);
    struct worker *worker = worker_open(rig, "q", 3);
    struct error error;
    struct transaction *transaction = transaction_open(worker->session, &error);

    (void)state;
    rig_send_range(rig, "q", 1, 3);
    transaction_settle(transaction, worker_oldest(worker), &(struct settlement){.outcome = OUTCOME_ACK});
    assert_int_equal(transaction_rollback(transaction), 1);
    transaction_settle(transaction, worker_oldest(worker), &(struct settlement){.outcome = OUTCOME_ACK});
    worker_close(worker, OUTCOME_LOST);
    assert_int_equal(rig_stats(rig, "q").messages, 2);
    assert_int_equal(rig_stats(rig, "DLQ").messages, 1);
    rig_close(rig);
}

static void test_a_reload_reaches_messages_under_way(void **state)
{
    struct rig *rig = rig_open(THREE_TRIES, "", 0);
    struct worker *worker = worker_open(rig, "q", 1);

    (void)state;
    rig_send_range(rig, "q", 1, 1);
    rig_reload(rig, BACKOFF, RETRY(SET("ack-timeout", 300)));
    rig_advance(rig, 302);
    assert_int_equal(rig_stats(rig, "q").retrying, 1);
    worker_settle(worker, 1, OUTCOME_ACK);
    assert_arrives_after(worker, 1999);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_schedule_survives_a_crash_in_every_wait),
        cmocka_unit_test(test_a_clock_set_back_does_not_lengthen_a_wait),
        cmocka_unit_test(test_a_retry_waits_for_its_failure_to_be_synced),
        cmocka_unit_test(test_what_was_in_flight_comes_back_flagged_and_uncharged),
        cmocka_unit_test(test_a_wished_delay_is_capped_only_by_a_stated_maximum),
        cmocka_unit_test(test_a_release_is_free_but_does_not_spin),
        cmocka_unit_test(test_releases_and_rejects_can_be_made_failures),
        cmocka_unit_test(test_only_the_killer_is_dead_lettered),
        cmocka_unit_test(test_an_ordinary_crash_costs_a_batching_consumer_little),
        cmocka_unit_test(test_ack_timeout_counts_from_the_last_sign_of_life),
        cmocka_unit_test(test_a_hung_transaction_loses_its_message_and_may_then_crash),
        cmocka_unit_test(test_a_waiting_retry_holds_back_only_its_own_group),
        cmocka_unit_test(test_a_higher_priority_does_not_get_past_its_groups_retry),
        cmocka_unit_test(test_the_breaker_rides_out_an_outage),
        cmocka_unit_test(test_the_breaker_does_not_shield_poison),
        cmocka_unit_test(test_a_rollback_fails_and_a_crash_in_a_transaction_blames_nobody),
        cmocka_unit_test(test_a_reload_reaches_messages_under_way),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
