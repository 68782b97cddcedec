/* Where dead and expired messages go. */
#include "broker_rig.h"

#include "broker/scan.h"

#define ONE_TRY SET("max-delivery-attempts", 1)
#define QUEUE_ON(address, queue) \
    "<addresses><address name='" address "'><anycast>" queue "</anycast></address></addresses>"

static void fail_one(struct rig *rig, const char *queue, const char *reason)
{
    struct worker *worker = worker_open(rig, queue, 1);

    rig_send_range(rig, queue, 1, 1);
    worker_answer(worker, worker_oldest(worker),
                  (struct settlement){.outcome = OUTCOME_FAIL, .reason = str_from(reason)});
    worker_close(worker, OUTCOME_RELEASE);
}

static void test_an_exhausted_message_is_kept_unless_somebody_asked(void **state)
{
    static const struct {
        const char *core;
        const char *kept_in;
    } cases[] = {
        {SETTINGS(SETTING("#", ONE_TRY)), "DLQ.q"},
        {SETTINGS(SETTING("#", ONE_TRY TO_DLQ)), "DLQ"},
        {SETTINGS(SETTING("#", ONE_TRY TO_DLQ SET("auto-create-queues", false))
                      SETTING("q", SET("auto-create-queues", true))),
         "DLQ"},
        {SETTINGS(SETTING("#", ONE_TRY TO_DLQ))
             QUEUE_ON("DLQ", "<queue name='some'><filter string='n = 2'/></queue>"),
         "DLQ.q"},
        {SETTINGS(SETTING("#", ONE_TRY TO_DLQ))
             QUEUE_ON("DLQ", "<queue name='DLQ'><durable>false</durable></queue>"),
         "DLQ.q"},
        {SETTINGS(SETTING("#", ONE_TRY TO_DLQ)
                      SETTING("DLQ", SET("max-size-messages", 0) SET("address-full-policy", DROP))),
         "DLQ.q"},
        {SETTINGS(SETTING("#", ONE_TRY TO_DLQ SET("auto-create-dead-letter-resources", true) SET(
                                   "dead-letter-queue-prefix", x.) SET("dead-letter-queue-suffix", .dead))),
         "x.q.dead"},
        {SETTINGS(SETTING("#", ONE_TRY "<dead-letter-address/>")), NULL},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig *rig = rig_open(cases[i].core, "", 0);

        fail_one(rig, "q", "");
        assert_int_equal(rig_stats(rig, "q").discarded, cases[i].kept_in == NULL);
        rig_crash(rig, 0);
        assert_int_equal(rig_stats(rig, "q").messages, 0);
        if (cases[i].kept_in != NULL)
            assert_int_equal(rig_stats(rig, cases[i].kept_in).messages, 1);
        rig_close(rig);
    }
}

static void test_a_made_dead_letter_queue_ignores_what_a_wildcard_would_lose(void **state)
{
    struct rig *rig =
        rig_open(SETTINGS(SETTING("#", ONE_TRY TO_DLQ SET("expiry-delay", 5000) SET("default-ring-size", 1)
                                           SET("max-size-messages", 1) SET("address-full-policy", DROP)
                                               SET("auto-delete-queues-message-count", -1))),
                 "", 0);

    (void)state;
    worker_close(worker_open(rig, "DLQ", 1), OUTCOME_RELEASE);
    for (int i = 0; i < 3; i++)
        fail_one(rig, "q", "");
    rig_restart(rig);
    rig_advance(rig, 200000);
    assert_int_equal(rig_stats(rig, "DLQ").messages, 3);
    assert_null(queue_find(rig->broker, STR("q")));
    rig_close(rig);
}

static void test_a_dead_letter_stays_and_keeps_its_origin(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", ONE_TRY TO_DLQ)), "", 0);

    (void)state;
    fail_one(rig, "q", "first");

    struct worker *worker = worker_open(rig, "DLQ", 1);

    worker_settle(worker, 1, OUTCOME_FAIL);
    rig_advance(rig, 1000);
    assert_null(worker_oldest(worker));
    rig_advance(rig, 2);
    assert_property(worker_oldest(worker), PROPERTY_ORIG_QUEUE, "q");
    assert_property(worker_oldest(worker), PROPERTY_REASON, "first");
    assert_int_equal(rig_stats(rig, "DLQ").messages, 1);
    rig_close(rig);
}

static uint64_t tally_of(struct rig *rig, const char *origin, const char *reason)
{
    size_t count;
    const struct tally *tallies = queue_tallies(queue_find(rig->broker, STR("DLQ")), &count);

    for (size_t i = 0; i < count; i++) {
        if (str_is(tallies[i].origin, origin) && str_is(tallies[i].reason, reason))
            return tallies[i].count;
    }
    return 0;
}

static enum scan_step retry_visited(void *context, struct scan *scan, const struct scanned *scanned)
{
    struct error error;

    (void)scanned;
    assert_true(scan_retry(scan, context, &error));
    return SCAN_CONTINUE;
}

static void scan_ended(void *context, const struct error *error)
{
    (void)context;
    assert_null(error);
}

static void retry_all(struct rig *rig, const char *filter)
{
    static const struct scan_ops ops = {retry_visited, scan_ended};
    struct error error;
    struct scan *scan =
        scan_open(queue_find(rig->broker, STR("DLQ")), &(struct scan_options){.filter = str_from(filter)},
                  &ops, rig->session, &error);

    rig_advance(rig, 0);
    scan_close(&scan);
}

static void test_tallies_follow_the_queue_through_restarts_and_retries(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", ONE_TRY TO_DLQ)), "", 1);

    (void)state;
    fail_one(rig, "a", "order 12345 gave 503");
    fail_one(rig, "a", "order 99887 gave 503");
    rig_restart(rig);
    fail_one(rig, "b", "order 12345 gave 404");
    rig_crash(rig, 0);
    assert_int_equal(tally_of(rig, "a", "order # gave 503"), 2);
    assert_int_equal(tally_of(rig, "b", "order # gave 404"), 1);
    retry_all(rig, "_AMQ_ORIG_QUEUE = 'a'");
    rig_crash(rig, 0);
    assert_int_equal(tally_of(rig, "a", "order # gave 503"), 0);
    assert_int_equal(rig_stats(rig, "a").messages, 2);

    struct worker *worker = worker_open(rig, "a", 1);

    assert_property(worker_oldest(worker), PROPERTY_CAUSE, "");
    worker_settle(worker, 1, OUTCOME_FAIL);
    assert_int_equal(rig_stats(rig, "a").replayed_dead, 1);
    assert_int_equal(tally_of(rig, "a", ""), 1);
    rig_close(rig);
}

static void test_reasons_past_a_thousand_share_one_tally(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", ONE_TRY TO_DLQ)), "", 0);

    (void)state;
    for (int i = 0; i < 1010; i++)
        fail_one(rig, "q",
                 (char[]){(char)('a' + i % 26), (char)('a' + i / 26 % 26), (char)('a' + i / 676), 0});
    rig_crash(rig, 0);
    assert_int_equal(tally_of(rig, "", "other"), 10);
    rig_close(rig);
}

static void test_expiry_finds_messages_deep_in_a_backlog_on_disk(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", SET("expiry-address", Stale))), "", 1);

    (void)state;
    for (int number = 0; number < 3000; number++) {
        struct send send = rig_message("q", number);

        send.headers.expires_ms = number % 1000 == 500 ? rig->fake.runtime.wall_ms + 10LL * number : 0;
        rig_send(rig, send);
    }
    rig_crash(rig, 0);
    for (uint64_t expired = 0; expired <= 3; expired++) {
        assert_int_equal(rig_stats(rig, "Stale").messages, expired);
        rig_advance(rig, 10000);
    }
    assert_int_equal(rig_stats(rig, "q").messages, 2997);
    assert_property(worker_oldest(worker_open(rig, "Stale", 1)), PROPERTY_CAUSE, "expired");
    rig_close(rig);
}

static void test_expiry_settings_bound_what_a_message_asks_for(void **state)
{
    static const struct {
        const char *core;
        int64_t asked_ms;
        int64_t lives_ms;
    } cases[] = {
        {SETTINGS(SETTING("#", SET("expiry-delay", 500))), 0, 500},
        {SETTINGS(SETTING("#", SET("expiry-delay", 500))), 900, 900},
        {SETTINGS(SETTING("#", SET("min-expiry-delay", 500))), 100, 500},
        {SETTINGS(SETTING("#", SET("max-expiry-delay", 500))), 900, 500},
        {SETTINGS(SETTING("#", SET("max-expiry-delay", 500) SET("min-expiry-delay", 100))), 0, 500},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig *rig = rig_open(cases[i].core, "", 0);
        struct send send = rig_message("q", 1);

        send.headers.expires_ms = cases[i].asked_ms > 0 ? rig->fake.runtime.wall_ms + cases[i].asked_ms : 0;
        rig_send(rig, send);
        rig_advance(rig, cases[i].lives_ms - 1);
        assert_int_equal(rig_stats(rig, "q").messages, 1);
        rig_advance(rig, 1);
        assert_int_equal(rig_stats(rig, "q").discarded, 1);
        rig_close(rig);
    }
}

static void test_a_circle_of_expiry_ends_in_parking(void **state)
{
    struct rig *rig = rig_open("", "", 0);
    struct property attributes[] = {
        {STR("x-message-ttl"), value_integer(VALUE_INT, 10)},
        {STR("x-dead-letter-exchange"), value_string(STR(""))},
        {STR("x-dead-letter-routing-key"), value_string(STR("b"))},
    };

    (void)state;
    rig_declare(rig, "a", attributes, 3);
    attributes[2].value = value_string(STR("a"));
    rig_declare(rig, "b", attributes, 3);
    rig_send_range(rig, "a", 1, 1);
    rig_advance(rig, 1000);
    assert_int_equal(rig_stats(rig, "a").added, 1);
    assert_int_equal(rig_stats(rig, "DLQ.b").messages, 1);
    rig_close(rig);
}

static void test_what_no_queue_takes_can_be_dead_lettered(void **state)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", TO_DLQ SET("send-to-dla-on-no-route", true))), "", 0);
    struct send send = rig_message("topic", 1);

    (void)state;
    send.headers.routing = ROUTING_MULTICAST;
    rig_send(rig, send);

    const struct delivery *letter = worker_oldest(worker_open(rig, "DLQ", 1));

    assert_property(letter, PROPERTY_CAUSE, "unroutable");
    assert_property(letter, PROPERTY_ORIG_ADDRESS, "topic");
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_exhausted_message_is_kept_unless_somebody_asked),
        cmocka_unit_test(test_a_made_dead_letter_queue_ignores_what_a_wildcard_would_lose),
        cmocka_unit_test(test_a_dead_letter_stays_and_keeps_its_origin),
        cmocka_unit_test(test_tallies_follow_the_queue_through_restarts_and_retries),
        cmocka_unit_test(test_reasons_past_a_thousand_share_one_tally),
        cmocka_unit_test(test_expiry_finds_messages_deep_in_a_backlog_on_disk),
        cmocka_unit_test(test_expiry_settings_bound_what_a_message_asks_for),
        cmocka_unit_test(test_a_circle_of_expiry_ends_in_parking),
        cmocka_unit_test(test_what_no_queue_takes_can_be_dead_lettered),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
