/* What only a fake clock and a fake disk can show. tests/integration covers the commands. */
#include "admin/admin.h"
#include "base/log.h"
#include "broker_rig.h"

struct request {
    struct admin_call *call;
    json_t *result;
    struct error error;
    size_t reports;
};

static void progressed(void *context, json_t *progress)
{
    assert_true(json_is_integer(json_object_get(progress, "total")));
    ((struct request *)context)->reports++;
}

static void finished(void *context, json_t *result, const struct error *error)
{
    struct request *request = context;

    request->call = NULL;
    request->result = json_incref(result);
    if (error != NULL)
        request->error = *error;
}

static void begin(struct rig *rig, struct request *request, const char *operation, const char *arguments)
{
    static const struct admin_reply reply = {progressed, finished};
    json_t *parsed = json_loads(arguments, 0, NULL);

    assert_non_null(parsed);
    *request = (struct request){0};
    request->call = admin_start(rig->session, str_from(operation), parsed, &reply, request);
    json_decref(parsed);
}

static json_t *run(struct rig *rig, const char *operation, const char *arguments)
{
    struct request request;

    begin(rig, &request, operation, arguments);
    rig_advance(rig, 50);
    assert_null(request.call);
    if (request.result == NULL)
        fail_msg("%s: %s", operation, request.error.text);
    return request.result;
}

static struct rig *open_with_dead_letters(int count)
{
    struct rig *rig = rig_open(SETTINGS(SETTING("#", TO_DLQ)), "", 0);

    rig_declare(rig, "work", NULL, 0);
    rig_send_range(rig, "work", 1, count);
    json_decref(run(rig, "message.dead_letter", "{\"queue\": \"work\", \"all\": true}"));
    assert_int_equal(rig_stats(rig, "DLQ").messages, count);
    return rig;
}

static void test_the_table_is_consistent(void **state)
{
    const struct admin_operation *operation;

    (void)state;
    for (size_t i = 0; (operation = admin_operation_at(i)) != NULL; i++) {
        assert_ptr_equal(admin_operation_find(str_from(operation->name)), operation);
        assert_null(operation->arguments[ADMIN_ARGUMENTS_MAX]);
        for (size_t a = 0; operation->arguments[a] != NULL; a++) {
            for (size_t b = 0; b < a; b++)
                assert_string_not_equal(operation->arguments[a]->name, operation->arguments[b]->name);
        }
    }
}

static void test_a_result_waits_for_the_journal(void **state)
{
    static const char *const changes[][2] = {
        {"dlq.retry", "{\"queue\": \"DLQ\", \"limit\": 2}"},
        {"dlq.move", "{\"queue\": \"DLQ\", \"to\": \"work\", \"limit\": 2}"},
        {"dlq.drop", "{\"queue\": \"DLQ\", \"all\": true}"},
        {"queue.pause", "{\"queue\": \"work\"}"},
        {"queue.purge", "{\"queue\": \"work\"}"},
        {"queue.create", "{\"name\": \"new\"}"},
        {"queue.delete", "{\"name\": \"new\"}"},
        {"exchange.create", "{\"name\": \"x\"}"},
        {"binding.create", "{\"exchange\": \"x\", \"to_queue\": \"work\"}"},
    };
    struct rig *rig = open_with_dead_letters(10);
    struct request request;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        begin(rig, &request, changes[i][0], changes[i][1]);
        for (int turn = 0; turn < 50; turn++) {
            fake_runtime_skip(&rig->fake, 1);
            runtime_fire_timers(&rig->fake.runtime);
            broker_turn(rig->broker);
            (void)broker_claim(rig->broker); /* as another connection would */
            while (fake_runtime_run_lane(&rig->fake, LANE_DISK))
                continue;
        }
        if (request.call == NULL)
            fail_msg("%s answered before the sync: %s", changes[i][0], request.error.text);
        rig_advance(rig, 10);
        assert_non_null(request.result);
        json_decref(request.result);
    }
    rig_close(rig);
}

static void test_pacing_progress_and_cancelling(void **state)
{
    struct rig *rig = open_with_dead_letters(1000);
    struct request request;

    (void)state;
    begin(rig, &request, "dlq.retry", "{\"queue\": \"DLQ\", \"rate\": 100}");
    rig_advance(rig, 3005);
    assert_int_equal(rig_stats(rig, "work").messages, 301);
    assert_int_equal(request.reports, 15);

    /* A stall is not made up for with a flood. */
    fake_runtime_skip(&rig->fake, 2000);
    rig_advance(rig, 0);
    uint64_t moved = rig_stats(rig, "work").messages;

    assert_in_range(moved, 302, 305);
    admin_cancel(&request.call);
    rig_advance(rig, 10000);
    assert_int_equal(rig_stats(rig, "work").messages, moved);
    assert_null(request.result);
    rig_close(rig);
}

static void test_an_unpaced_retry_tries_a_few_first(void **state)
{
    struct rig *rig = open_with_dead_letters(1000);
    struct worker *worker = worker_open(rig, "work", 1);
    struct request request;

    (void)state;
    begin(rig, &request, "dlq.retry", "{\"queue\": \"DLQ\"}");
    rig_advance(rig, 10);
    for (int number = 1; number <= 5; number++)
        worker_settle(worker, number, OUTCOME_REJECT);
    rig_advance(rig, 10);
    assert_int_equal(json_integer_value(json_object_get(request.result, "changed")), 20);
    assert_true(json_is_string(json_object_get(request.result, "stopped")));
    json_decref(request.result);

    /* A consumer that settles nothing holds it up only briefly. */
    begin(rig, &request, "dlq.retry", "{\"queue\": \"DLQ\"}");
    rig_advance(rig, 300);
    assert_int_equal(json_integer_value(json_object_get(request.result, "changed")), 985);
    json_decref(request.result);
    rig_close(rig);
}

static void test_a_walk_outlives_its_queue(void **state)
{
    struct rig *rig = open_with_dead_letters(10);
    struct request request;

    (void)state;
    begin(rig, &request, "dlq.retry", "{\"queue\": \"DLQ\", \"rate\": 1}");
    rig_advance(rig, 1500);
    json_decref(run(rig, "queue.delete", "{\"name\": \"DLQ\"}"));
    rig_advance(rig, 1000);
    assert_int_equal(json_integer_value(json_object_get(request.result, "changed")), 2);
    assert_non_null(strstr(json_string_value(json_object_get(request.result, "stopped")), "DLQ"));
    json_decref(request.result);
    rig_close(rig);
}

static void prepare_send(struct rig *rig, const char *global, int number)
{
    const struct xid xid = {7, str_from(global), STR("\x01")};
    struct send send = rig_message("work", number);
    struct error error;

    assert_int_equal(xa_start(rig->session, &xid, 0, &error), XA_OK);
    send.transaction = xa_find(rig->session, &xid);
    rig_send(rig, send);
    assert_int_equal(xa_end(rig->session, &xid, false, &error), XA_OK);
    assert_int_equal(xa_prepare(rig->session, &xid, &error), XA_OK);
}

static void test_prepared_branches(void **state)
{
    struct rig *rig = rig_open("", "", 0);

    (void)state;
    rig_declare(rig, "work", NULL, 0);
    prepare_send(rig, "a", 1);
    prepare_send(rig, "b", 2);
    rig_crash(rig, 0);
    json_decref(run(rig, "xa.rollback", "{\"xid\": \"7:61:01\"}"));
    json_t *listed = run(rig, "xa.list", "{}");
    const json_t *items = json_object_get(listed, "items");

    assert_int_equal(json_array_size(items), 1);
    assert_string_equal(json_string_value(json_object_get(json_array_get(items, 0), "xid")), "7:62:01");
    json_decref(listed);
    json_decref(run(rig, "xa.commit", "{\"xid\": \"7:62:01\"}"));
    assert_int_equal(rig_stats(rig, "work").messages, 1);
    assert_int_equal(delivery_number(worker_oldest(worker_open(rig, "work", 1))), 2);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_table_is_consistent),
        cmocka_unit_test(test_a_result_waits_for_the_journal),
        cmocka_unit_test(test_pacing_progress_and_cancelling),
        cmocka_unit_test(test_an_unpaced_retry_tries_a_few_first),
        cmocka_unit_test(test_a_walk_outlives_its_queue),
        cmocka_unit_test(test_prepared_branches),
    };

    log_set_level(LOG_LEVEL_OFF);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
