/* libreprise as installed, against the broker at $REPRISE_URL. integration/test_library.py builds and runs
 * it. */
#include <reprise/reprise.h>

#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include <cmocka.h>

#define PATIENCE_MS 60000
#define MIB ((size_t)1024 * 1024)

static int connect_first(void **state)
{
    *state = rp_connect(&(struct rp_options){.url = getenv("REPRISE_URL")}, NULL);
    return *state == NULL;
}

static int close_last(void **state)
{
    rp_close(*state, NULL);
    return 0;
}

static struct rp_message text_for(const char *queue, const char *text)
{
    return (struct rp_message){
        .address = queue, .routing = RP_ANYCAST, .body_kind = RP_BODY_TEXT, .body = rp_text(text)};
}

static void send_text(struct rp_connection *connection, const char *queue, const char *text, unsigned flags)
{
    struct rp_message message = text_for(queue, text);

    assert_int_equal(rp_publish(connection, &message, flags, NULL), RP_OK);
}

static struct rp_subscription *subscribe(struct rp_connection *connection, const char *queue, unsigned flags)
{
    struct rp_source source = {.destination = queue, .routing = RP_ANYCAST, .flags = flags};
    struct rp_subscription *subscription;

    assert_int_equal(rp_subscribe(connection, &source, NULL, &subscription), RP_OK);
    return subscription;
}

static struct rp_delivery *receive(struct rp_subscription *subscription)
{
    struct rp_delivery *delivery;

    assert_int_equal(rp_receive(subscription, PATIENCE_MS, &delivery), RP_OK);
    return delivery;
}

static size_t depth(struct rp_connection *connection, const char *queue)
{
    struct rp_subscription *browser = subscribe(connection, queue, RP_BROWSE | RP_UNTIL_EMPTY);
    struct rp_delivery *delivery;
    enum rp_code code;
    size_t count = 0;

    for (; (code = rp_receive(browser, PATIENCE_MS, &delivery)) == RP_OK; count++)
        rp_settle(delivery, NULL);
    assert_int_equal(code, RP_END);
    assert_int_equal(rp_unsubscribe(browser, NULL), RP_OK);
    return count;
}

static void every_field_comes_back(void **state)
{
    struct rp_value items[] = {rp_string("x"), {.type = RP_DOUBLE, .real = 1.5}};
    struct rp_property pairs[] = {{"n", {.type = RP_SHORT, .integer = -7}},
                                  {"list", {.type = RP_LIST, .list = {items, 2}}}};
    struct rp_message sent = {
        .address = "fields",
        .routing = RP_ANYCAST,
        .body_kind = RP_BODY_VALUE,
        .value = {.type = RP_MAP, .map = {pairs, 2}},
        .properties = {pairs, 1},
        .non_durable = true,
        .has_priority = true,
        .expires_ms = INT64_MAX / 2,
        .group = "g",
        .group_sequence = 3,
        .message_id = rp_string("m"),
        .correlation_id = {.type = RP_ULONG, .integer = 9},
        .reply_to = "back",
        .reply_kind = RP_REPLY_TOPIC,
        .type = "t",
        .content_type = "ct",
        .content_encoding = "ce",
        .user_id = "u",
        .app_id = "a",
        .timestamp_ms = 5,
    };

    assert_int_equal(rp_publish(*state, &sent, 0, NULL), RP_OK);
    struct rp_delivery *delivery = receive(subscribe(*state, "fields", 0));
    const struct rp_message *got = &delivery->message;
    const char *texts[][2] = {
        {got->address, "fields"},      {got->group, "g"},   {got->message_id.bytes.data, "m"},
        {got->reply_to, "back"},       {got->type, "t"},    {got->content_type, "ct"},
        {got->content_encoding, "ce"}, {got->user_id, "u"}, {got->app_id, "a"}};

    for (size_t i = 0; i < sizeof(texts) / sizeof(texts[0]); i++)
        assert_string_equal(texts[i][0], texts[i][1]);
    assert_true(got->non_durable && got->priority == 0 && got->expires_ms == sent.expires_ms);
    assert_true(got->group_sequence == 3 && got->correlation_id.integer == 9 && got->timestamp_ms == 5);
    assert_true(got->reply_kind == RP_REPLY_TOPIC && delivery->deliveries == 1 && delivery->first_of_group);
    assert_int_equal(rp_find(got->properties, "n")->integer, -7);
    assert_true(rp_find(got->value.map, "list")->list.items[1].real == 1.5);
    assert_int_equal(rp_settle(delivery, NULL), RP_OK);
}

static void a_bad_call_fails_alone(void **state)
{
    struct rp_message bad[] = {text_for("bad", "\xFF"), text_for("\xFF", ""), text_for("bad", ""),
                               text_for("bad", ""), text_for("bad", "")};
    struct rp_value loop = {.type = RP_LIST, .list = {&loop, 1}};
    struct rp_subscription *subscription;

    bad[2].has_priority = true;
    bad[2].priority = 260;
    bad[3].message_id = rp_long(1);
    bad[4].body_kind = RP_BODY_VALUE;
    bad[4].value = loop;
    for (size_t i = 0; i < sizeof(bad) / sizeof(bad[0]); i++)
        assert_int_equal(rp_publish(*state, &bad[i], 0, NULL), RP_INVALID);
    assert_int_equal(
        rp_subscribe(*state, &(struct rp_source){.destination = "bad", .filter = "a ="}, NULL, &subscription),
        RP_FILTER);
    assert_null(subscription);
    assert_int_equal(rp_delete(*state, "absent", NULL), RP_NO_QUEUE);
    assert_non_null(strstr(rp_last_error(*state)->text, "absent"));
    assert_int_equal(rp_publish(*state, &(struct rp_message){.address = "nobody", .routing = RP_MULTICAST},
                                RP_MANDATORY, NULL),
                     RP_NO_QUEUE);
    assert_int_equal(rp_upload_write(*state, "x", 1), RP_STATE);
    send_text(*state, "bad", "good", 0);
    assert_int_equal(rp_settle(receive(subscribe(*state, "bad", 0)),
                               &(struct rp_settlement){.outcome = RP_REJECT, .reason = "\xFF"}),
                     RP_OK);
    assert_int_equal(rp_sync(*state, NULL), RP_OK);
}

static void a_transaction_takes_effect_at_its_commit(void **state)
{
    struct rp_subscription *subscription = subscribe(*state, "tx.in", 0);
    struct rp_settlement transacted = {.transacted = true};

    send_text(*state, "tx.in", "order", 0);
    assert_int_equal(rp_settle(receive(subscription), &transacted), RP_OK);
    send_text(*state, "tx.out", "dropped", RP_TRANSACTED);
    assert_int_equal(rp_rollback(*state, NULL), RP_OK);
    struct rp_delivery *again = receive(subscription);

    assert_int_equal(again->deliveries, 2);
    assert_int_equal(rp_settle(again, &transacted), RP_OK);
    send_text(*state, "tx.out", "kept", RP_TRANSACTED);
    assert_int_equal(depth(*state, "tx.out"), 0);
    assert_int_equal(rp_commit(*state, NULL), RP_OK);
    assert_int_equal(rp_unsubscribe(subscription, NULL), RP_OK);
    assert_int_equal(depth(*state, "tx.out"), 1);
    assert_int_equal(depth(*state, "tx.in"), 0);
}

static void temporary_queues_management_and_cancellation(void **state)
{
    struct rp_delivery *delivery;

    assert_int_equal(rp_declare(*state, &(struct rp_queue){.temporary = true, .routing = RP_ANYCAST}, NULL),
                     RP_OK);
    char *name = strdup(rp_result(*state));
    struct rp_subscription *subscription = subscribe(*state, name, 0);

    assert_string_equal(rp_queue_name(subscription), name);
    assert_int_equal(rp_receive(subscription, 10, &delivery), RP_AGAIN);
    assert_int_equal(rp_manage(*state, "queue.list", NULL, NULL), RP_OK);
    assert_non_null(strstr(rp_result(*state), name));
    assert_int_equal(rp_delete(*state, name, NULL), RP_OK);
    assert_true(rp_receive(subscription, PATIENCE_MS, &delivery) > RP_OK);
    assert_false(rp_broken(*state));
    free(name);
}

static void keep_code(void *context, const struct rp_error *error, const char *text)
{
    (void)text;
    *(enum rp_code *)context = error != NULL ? error->code : RP_END;
}

static void a_long_bad_text_is_refused_early(void **state)
{
    static char piece[MIB / 4] = "\xFF";
    struct rp_message message = text_for("long", "");
    enum rp_code answer = RP_OK;
    size_t written = 0;

    message.body = (struct rp_bytes){piece, sizeof(piece)};
    assert_int_equal(rp_publish(*state, &message, 0, NULL), RP_INVALID);
    assert_int_equal(
        rp_upload_begin(*state, &message, 0, &(struct rp_async){.done = keep_code, .context = &answer}),
        RP_OK);
    /* However fast the socket is, the upload has to stop and read. */
    while (written <= MIB && rp_upload_write(*state, piece, sizeof(piece)) == RP_OK)
        written += sizeof(piece);
    assert_int_equal(written, MIB);
    while (answer == RP_OK)
        assert_int_equal(rp_wait(*state, PATIENCE_MS), RP_OK);
    assert_int_equal(answer, RP_INVALID);
    assert_int_equal(rp_upload_end(*state, true), RP_OK);
    assert_int_equal(rp_sync(*state, NULL), RP_OK);
}

static void large_bodies_pass_whole_and_in_pieces(void **state)
{
    size_t size = 20 * MIB + 1;
    char *body = malloc(size);
    struct rp_message message = {.address = "large", .routing = RP_ANYCAST, .body = {body, size}};
    struct rp_bytes piece;
    size_t at = 0;

    for (size_t i = 0; i < size; i++)
        body[i] = (char)(i % 251);
    assert_int_equal(rp_upload_begin(*state, &message, 0, NULL), RP_OK);
    assert_int_equal(rp_upload_write(*state, body, MIB), RP_OK);
    assert_int_equal(rp_commit(*state, NULL), RP_STATE);
    assert_int_equal(rp_upload_end(*state, true), RP_STATE);
    assert_int_equal(rp_publish(*state, &message, 0, NULL), RP_OK);
    struct rp_subscription *whole = subscribe(*state, "large", RP_BROWSE);
    struct rp_delivery *delivery = receive(whole);

    assert_true(delivery->message.body.size == size && memcmp(delivery->message.body.data, body, size) == 0);
    assert_int_equal(rp_unsubscribe(whole, NULL), RP_OK);
    struct rp_subscription *streamed = subscribe(*state, "large", RP_STREAM);

    /* Settling passes over the body that is still arriving. */
    assert_int_equal(rp_settle(receive(streamed), &(struct rp_settlement){.outcome = RP_FAIL}), RP_OK);
    delivery = receive(streamed);
    assert_int_equal(delivery->stream_size, size);
    for (; rp_read_body(delivery, PATIENCE_MS, &piece) == RP_OK; at += piece.size)
        assert_true(piece.size <= 2 * MIB && at + piece.size <= size &&
                    memcmp(piece.data, body + at, piece.size) == 0);
    assert_int_equal(at, size);
    assert_int_equal(rp_settle(delivery, NULL), RP_OK);
    assert_int_equal(rp_unsubscribe(streamed, NULL), RP_OK);
    assert_int_equal(depth(*state, "large"), 0);
    free(body);
}

struct tally {
    struct rp_connection *connection;
    int confirmed;
    int refused;
    int received;
};

static void on_done(void *context, const struct rp_error *error, const char *result)
{
    struct tally *tally = context;

    (void)result;
    tally->confirmed += error == NULL;
    tally->refused += error != NULL;
}

static void on_ready(void *context, struct rp_subscription *subscription)
{
    struct tally *tally = context;
    struct rp_delivery *delivery;

    while (rp_take(subscription, &delivery) == RP_OK) {
        assert_int_equal(rp_find(delivery->message.properties, "n")->integer, tally->received++);
        assert_int_equal(rp_sync(tally->connection, NULL), RP_STATE);
        assert_int_equal(rp_settle(delivery, NULL), RP_OK);
    }
}

/* The address holds far less than the window, so this ends only if acknowledgements pass blocked publishes.
 */
static void an_event_loop_makes_room_for_its_own_publishes(void **state)
{
    enum {
        COUNT = 3000
    };
    static const char body[4096];
    struct tally tally = {.connection = *state};
    struct rp_async async = {.done = on_done, .context = &tally};
    struct rp_property number = {"n", rp_long(0)};
    struct rp_message message = {.address = "small",
                                 .routing = RP_ANYCAST,
                                 .body = {body, sizeof(body)},
                                 .properties = {&number, 1},
                                 .non_durable = true};
    struct rp_source source = {
        .destination = "small", .routing = RP_ANYCAST, .ready = on_ready, .context = &tally};
    struct rp_subscription *subscription = NULL;

    while (tally.received < COUNT || tally.confirmed < COUNT + 1) {
        while (number.value.integer < COUNT && rp_publish(*state, &message, 0, &async) == RP_OK)
            number.value.integer++;
        if (subscription == NULL && rp_blocked(*state))
            assert_int_equal(rp_subscribe(*state, &source, &async, &subscription), RP_OK);
        assert_int_equal(rp_timeout_ms(*state), -1);
        assert_int_equal(
            poll(&(struct pollfd){.fd = rp_fd(*state), .events = rp_events(*state)}, 1, PATIENCE_MS), 1);
        assert_int_equal(rp_process(*state), RP_OK);
    }
    assert_int_equal(tally.refused, 0);
    assert_int_equal(rp_unsubscribe(subscription, NULL), RP_OK);
}

static void a_broken_connection_answers_everything_without_a_signal(void **state)
{
    struct tally tally = {0};
    struct rp_async async = {.done = on_done, .context = &tally};
    struct rp_message message = text_for("broken", "x");
    struct rp_subscription *subscription = subscribe(*state, "broken", 0);
    struct rp_delivery *delivery;

    shutdown(rp_fd(*state), SHUT_WR);
    assert_int_equal(rp_publish(*state, &message, 0, &async), RP_OK);
    assert_int_equal(rp_manage(*state, "queue.list", NULL, &async), RP_OK);
    assert_int_equal(rp_receive(subscription, PATIENCE_MS, &delivery), RP_IO);
    assert_true(rp_broken(*state) && tally.refused == 2 && tally.confirmed == 0);
    assert_int_equal(rp_publish(*state, &message, 0, NULL), RP_IO);
}

static void a_cancelled_operation_is_answered_once(void **state)
{
    struct tally tally = {0};

    /* Both frames leave in one write, and an operation never ends before the broker's next turn. */
    assert_int_equal(
        rp_manage(*state, "queue.list", NULL, &(struct rp_async){.done = on_done, .context = &tally}), RP_OK);
    assert_int_equal(rp_cancel(*state), RP_OK);
    assert_int_equal(rp_sync(*state, NULL), RP_OK);
    assert_true(tally.refused == 1 && tally.confirmed == 0);
}

static void heartbeats_keep_an_idle_connection(void **state)
{
    struct rp_options options = {.url = getenv("REPRISE_URL"), .heartbeat_ms = 700};
    struct rp_connection *connection = rp_connect(&options, NULL);
    struct rp_delivery *delivery;

    (void)state;
    assert_in_range(rp_timeout_ms(connection), 0, 701);
    assert_int_equal(rp_receive(subscribe(connection, "idle", 0), 2500, &delivery), RP_AGAIN);
    assert_int_equal(rp_close(connection, NULL), RP_OK);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, connect_first, close_last)
    const struct CMUnitTest tests[] = {
        TEST(every_field_comes_back),
        TEST(a_bad_call_fails_alone),
        TEST(a_transaction_takes_effect_at_its_commit),
        TEST(temporary_queues_management_and_cancellation),
        TEST(a_long_bad_text_is_refused_early),
        TEST(large_bodies_pass_whole_and_in_pieces),
        TEST(an_event_loop_makes_room_for_its_own_publishes),
        TEST(a_broken_connection_answers_everything_without_a_signal),
        TEST(a_cancelled_operation_is_answered_once),
        cmocka_unit_test(heartbeats_keep_an_idle_connection),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
