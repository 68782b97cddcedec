/* Connections on a real broker, with a protocol whose frames are single letters. */
#include "../support/fake_disk.h"
#include "../support/fake_runtime.h"
#include "base/log.h"
#include "broker/consumer.h"
#include "broker/large.h"
#include "broker/send.h"
#include "protocol/driver.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define LARGE_BYTES (3 * MIB + 5)

struct rig {
    struct fake_runtime fake;
    struct fake_disk *disk;
    struct broker *broker;
    struct driver *driver;
    struct connection *connection;
    struct session *session;
    struct buf written;
    bool peer_reads;
    size_t socket_room; /* for writes ahead */
    size_t counted;
    size_t delivered;
    size_t writables;
    bool released;
};

static struct rig rig;

static void say(const char *text)
{
    buf_put_str(connection_output(rig.connection), str_from(text));
}

static void on_login(void *context, struct session *session, const struct error *error)
{
    (void)context, (void)error;
    rig.session = session;
    say("in;");
}

static void publish(size_t size, struct upload *upload)
{
    struct buf body = {0};
    struct error error;
    bool wait = false;

    memset(buf_reserve(&body, size), 'x', size);
    struct send send = {
        .headers = {.address = STR("q"), .durable = true},
        .encoded = str_make(body.data, size),
        .upload = upload,
    };

    assert_int_equal(session_send(rig.session, &send, &wait, &error), SEND_ROUTED);
    buf_free(&body);
}

static void publish_large(void)
{
    struct error error;
    struct upload *upload = upload_open(rig.session, STR("q"), false, &error);
    char *body = xcalloc(1, LARGE_BYTES);

    assert_true(upload_write(upload, str_make(body, LARGE_BYTES), &error));
    free(body);
    publish(1, upload);
}

static void write_chunk(void *state, struct buf *out, struct str chunk, bool last)
{
    (void)state;
    connection_put_body(rig.connection, out, chunk);
    if (last)
        buf_put_u8(out, ']');
}

static bool on_ready(void *context)
{
    (void)context;
    return true;
}

static void on_deliver(void *context, struct delivery *delivery)
{
    (void)context;
    rig.delivered++;
    if (delivery->message->large_bytes == 0) {
        connection_put_body(rig.connection, connection_output(rig.connection), delivery->message->encoded);
        return;
    }
    say("[");
    connection_stream(rig.connection, delivery->message, write_chunk, NULL, 0);
}

static void subscribe(void)
{
    static const struct consumer_ops ops = {.ready = on_ready, .deliver = on_deliver};
    struct consumer_options options = {0};
    struct error error;
    struct consumer *consumer =
        consumer_open(rig.session, queue_find(rig.broker, STR("q")), &options, &ops, NULL, &error);

    assert_non_null(consumer);
    consumer_wake(consumer);
}

static void obey(char letter)
{
    struct connection *connection = rig.connection;

    switch (letter) {
    case 'L':
        connection_login(connection, STR(""), STR(""), on_login, NULL);
        break;
    case 'P':
        publish(1, NULL);
        connection_sync(connection);
        say("confirm;");
        break;
    case 'D':
        publish(1, NULL);
        connection_defer(connection);
        break;
    case 'R':
        memset(buf_reserve(connection_output(connection), MIB), 'r', MIB);
        connection_output(connection)->len += MIB;
        break;
    case 'E':
        say("echo;");
        break;
    case 'Q':
        say("bye;");
        connection_end(connection, NULL);
        break;
    case 'H':
        say("credit;");
        connection_hasten(connection, connection_output(connection)->len - strlen("credit;"));
        break;
    case 'W':
        connection_wait_for_room(connection);
        break;
    case 'Z':
        connection_pause(connection);
        break;
    default:
        rig.counted++;
    }
}

/* A full stop begins a frame that never ends. */
static size_t letters_input(void *state, struct str bytes)
{
    size_t used = 0;

    (void)state;
    while (used < bytes.len && bytes.ptr[used] != '.' && connection_reading(rig.connection))
        obey(bytes.ptr[used++]);
    return used;
}

static void *letters_open(struct connection *connection)
{
    return connection;
}

static void letters_flush(void *state)
{
    connection_sync(state);
    say("flush;");
}

static void letters_writable(void *state)
{
    (void)state;
    rig.writables++;
}

static void letters_heartbeat(void *state)
{
    (void)state;
    say("beat;");
}

static void letters_farewell(void *state, const struct error *why)
{
    (void)state, (void)why;
    say("farewell;");
}

static void letters_close(void *state)
{
    (void)state;
    rig.released = true;
}

static const struct protocol letters = {
    .name = "letters",
    .open = letters_open,
    .input = letters_input,
    .flush = letters_flush,
    .writable = letters_writable,
    .heartbeat = letters_heartbeat,
    .farewell = letters_farewell,
    .close = letters_close,
};

static void turn(void *context)
{
    (void)context;
    do {
        driver_turn(rig.driver);
        for (struct connection *each; (each = driver_next_changed(rig.driver)) != NULL;) {
            struct str bytes = rig.peer_reads ? connection_sendable(each) : STR("");

            buf_put_str(&rig.written, bytes);
            connection_sent(each, bytes.len);
        }
    } while (driver_has_work(rig.driver));
}

static size_t write_ahead(void *owner, struct str unsent, struct str body)
{
    size_t count = MIN(unsent.len + body.len - 1, rig.socket_room);
    size_t of_unsent = MIN(count, unsent.len);

    (void)owner;
    buf_put(&rig.written, unsent.ptr, of_unsent);
    buf_put(&rig.written, body.ptr, count - of_unsent);
    rig.socket_room -= count;
    return count;
}

static void receive(const char *text)
{
    connection_receive(rig.connection, str_from(text));
    turn(NULL);
}

static void read_on(void)
{
    rig.peer_reads = true;
    say("");
    fake_runtime_settle(&rig.fake);
}

static void expect(const char *text)
{
    buf_put_u8(&rig.written, '\0');
    assert_string_equal(rig.written.data, text);
    rig.written.len = 0;
}

static int set_up(void **state)
{
    struct config_options options = {0};
    struct config *config =
        config_parse(STR("<configuration xmlns='urn:activemq'><core xmlns='urn:activemq:core'>"
                         "<security-enabled>false</security-enabled><addresses><address name='q'><anycast>"
                         "<queue name='q'/></anycast></address></addresses></core></configuration>"),
                     "/instance/etc/broker.xml", &options);
    struct client_info info = {.protocol = letters.name, .peer_host = "127.0.0.1"};
    struct error error;

    (void)state;
    rig = (struct rig){.disk = fake_disk_new(1), .peer_reads = true};
    fake_runtime_init(&rig.fake, 1);
    rig.fake.turn = turn;
    struct broker_options broker = {.config = config,
                                    .store = {.directory = "data", .disk = fake_disk_table(rig.disk)}};

    rig.broker = broker_open(&rig.fake.runtime, &broker, &error);
    assert_non_null(rig.broker);
    config_unref(&config);
    rig.driver = driver_open(rig.broker, write_ahead);
    rig.connection = connection_open(rig.driver, &letters, &info, rig.fake.runtime.now_ms + 5000, NULL);
    fake_runtime_settle(&rig.fake);
    return 0;
}

static int set_up_logged_in(void **state)
{
    set_up(state);
    receive("L");
    fake_runtime_settle(&rig.fake);
    expect("in;");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    broker_stop(rig.broker);
    connection_close(&rig.connection);
    fake_runtime_settle(&rig.fake);
    assert_true(broker_stopped(rig.broker));
    driver_close(&rig.driver);
    broker_close(&rig.broker);
    fake_runtime_free(&rig.fake);
    fake_disk_free(&rig.disk);
    buf_free(&rig.written);
    return 0;
}

static void finish_one_sync(void)
{
    uint64_t before = store_synced(broker_store(rig.broker));

    while (store_synced(broker_store(rig.broker)) == before) {
        assert_true(fake_runtime_run_lane(&rig.fake, LANE_JOURNAL) || fake_runtime_step(&rig.fake));
        turn(NULL);
    }
}

static void each_confirm_waits_for_its_own_sync(void **state)
{
    (void)state;
    receive("EPE");
    receive("P");
    expect("echo;");
    finish_one_sync();
    expect("confirm;echo;");
    finish_one_sync();
    expect("confirm;");
}

static const char *long_body(void)
{
    static char text[LONG_BODY_BYTES + 1];

    for (size_t i = 0; i < LONG_BODY_BYTES; i++)
        text[i] = (char)('a' + i % 23);
    return text;
}

static void put_long_body(void)
{
    connection_put_body(rig.connection, connection_output(rig.connection), str_from(long_body()));
}

static void a_long_body_keeps_its_place_however_much_of_it_leaves_at_once(void **state)
{
    const size_t whole = strlen("head;") + LONG_BODY_BYTES;
    const size_t rooms[] = {0, 2, strlen("head;"), 1000, whole - 1};
    char *expected = xasprintf("head;%stail;", long_body());

    (void)state;
    for (size_t i = 0; i < COUNT_OF(rooms); i++) {
        rig.socket_room = rooms[i];
        say("head;");
        put_long_body();
        assert_int_equal(rig.written.len, rooms[i]);
        say("tail;");
        turn(NULL);
        expect(expected);
    }
    free(expected);
}

static void a_long_body_takes_no_confirm_past_its_sync(void **state)
{
    char *expected = xasprintf("confirm;%s", long_body());

    (void)state;
    rig.socket_room = SIZE_MAX;
    receive("P");
    put_long_body();
    turn(NULL);
    expect("");
    finish_one_sync();
    expect(expected);
    free(expected);
}

static void a_long_body_does_not_overtake_a_stream(void **state)
{
    (void)state;
    publish_large();
    fake_runtime_settle(&rig.fake);
    rig.peer_reads = false;
    subscribe();
    fake_runtime_settle(&rig.fake);
    assert_int_equal(rig.delivered, 1);
    rig.socket_room = SIZE_MAX;
    put_long_body();
    assert_int_equal(rig.written.len, 0);
    read_on();
    assert_int_equal(rig.written.len, LARGE_BYTES + strlen("[]") + LONG_BODY_BYTES);
    assert_memory_equal(rig.written.data + LARGE_BYTES + strlen("[]"), long_body(), LONG_BODY_BYTES);
}

static void bodies_that_leave_at_once_still_end_the_turn(void **state)
{
    (void)state;
    rig.socket_room = SIZE_MAX;
    for (size_t bytes = 0; bytes < CONNECTION_CONGESTED_BYTES; bytes += LONG_BODY_BYTES) {
        assert_false(connection_congested(rig.connection));
        put_long_body();
    }
    assert_true(connection_congested(rig.connection));
    turn(NULL);
    assert_false(connection_congested(rig.connection));
    assert_int_equal(rig.writables, 1);
}

static void a_hastened_frame_overtakes_confirms_and_lets_none_through(void **state)
{
    (void)state;
    receive("HEPE");
    receive("PHH");
    expect("credit;echo;credit;credit;");
    finish_one_sync();
    expect("confirm;echo;");
    finish_one_sync();
    expect("confirm;");
}

static void a_deferred_confirm_waits_too_and_needs_no_timer(void **state)
{
    (void)state;
    receive("DDD");
    expect("");
    finish_one_sync();
    expect("flush;");
}

static void input_before_a_hang_up_counts_even_behind_a_login(void **state)
{
    (void)state;
    connection_receive(rig.connection, STR("LnPn"));
    connection_hang_up(rig.connection);
    fake_runtime_settle(&rig.fake);
    assert_int_equal(rig.counted, 2);
    expect("in;confirm;");
    assert_true(connection_finished(rig.connection));
}

static void a_peer_that_has_gone_no_longer_waits_for_room(void **state)
{
    (void)state;
    receive("Wnn");
    assert_int_equal(rig.counted, 0);
    connection_expect_hang_up(rig.connection);
    receive("E");
    assert_int_equal(rig.counted, 2);
    expect("echo;");
    connection_hang_up(rig.connection);
    turn(NULL);
    assert_true(connection_finished(rig.connection));
}

static void a_writer_waits_while_the_journal_is_behind(void **state)
{
    (void)state;
    receive("P");
    while (!store_busy(broker_store(rig.broker)))
        publish(MIB / 2, NULL);
    receive("P");
    receive("n");
    assert_int_equal(rig.counted, 0);
    fake_runtime_settle(&rig.fake);
    assert_int_equal(rig.counted, 1);
}

static void a_pause_that_never_ends_cannot_outlast_a_hang_up(void **state)
{
    (void)state;
    receive("Zn");
    connection_hang_up(rig.connection);
    fake_runtime_advance(&rig.fake, CONNECTION_LINGER_MS - 1);
    assert_false(rig.released);
    fake_runtime_advance(&rig.fake, 1);
    assert_true(connection_finished(rig.connection));
}

static void unread_replies_stop_input_until_they_are_read(void **state)
{
    (void)state;
    rig.peer_reads = false;
    receive("RRRRRRRRRRn");
    assert_int_equal(connection_sendable(rig.connection).len, CONNECTION_REPLY_BYTES);
    assert_in_range(connection_input_room(rig.connection), 1, CONNECTION_BACKLOG_BYTES);
    read_on();
    assert_int_equal(rig.written.len, 10 * MIB);
    assert_int_equal(rig.counted, 1);
}

static void unread_deliveries_stop_deliveries_but_not_input(void **state)
{
    (void)state;
    rig.peer_reads = false;
    for (int i = 0; i < 4; i++)
        publish(CONNECTION_REPLY_BYTES, NULL);
    subscribe();
    fake_runtime_settle(&rig.fake);
    assert_in_range(rig.delivered, 1, 2);
    receive("nnn");
    assert_int_equal(rig.counted, 3);
    read_on();
    assert_int_equal(rig.written.len, 4 * CONNECTION_REPLY_BYTES);
}

static void writable_follows_a_single_write_that_congests(void **state)
{
    (void)state;
    buf_printf(connection_output(rig.connection), "%*s", (int)CONNECTION_CONGESTED_BYTES, "");
    assert_true(connection_congested(rig.connection));
    turn(NULL);
    assert_int_equal(rig.writables, 1);
}

static void later_output_queues_behind_a_stream(void **state)
{
    (void)state;
    rig.peer_reads = false;
    publish_large();
    subscribe();
    fake_runtime_settle(&rig.fake);
    assert_true(connection_congested(rig.connection));
    assert_in_range(connection_sendable(rig.connection).len, 2, LARGE_BYTES / 2);
    receive("EPQ");
    assert_false(rig.released);
    read_on();
    assert_true(str_is(str_skip(buf_str(&rig.written), 1 + LARGE_BYTES), "]echo;confirm;bye;"));
    assert_true(connection_finished(rig.connection));
}

static void last_words_are_given_up_after_the_linger(void **state)
{
    (void)state;
    rig.peer_reads = false;
    receive("Qn");
    assert_true(rig.released);
    assert_int_equal(rig.counted, 0);
    fake_runtime_advance(&rig.fake, CONNECTION_LINGER_MS - 1);
    assert_false(connection_finished(rig.connection));
    fake_runtime_advance(&rig.fake, 1);
    assert_true(connection_finished(rig.connection));
}

static void a_login_is_due_in_time(void **state)
{
    (void)state;
    fake_runtime_advance(&rig.fake, 4999);
    expect("");
    fake_runtime_advance(&rig.fake, 1);
    expect("farewell;");
    assert_true(connection_finished(rig.connection));
}

static void a_frame_before_the_login_is_bounded(void **state)
{
    (void)state;
    for (size_t i = 1; i < CONNECTION_PRELOGIN_BYTES; i++)
        connection_receive(rig.connection, STR("."));
    assert_int_equal(connection_input_room(rig.connection), 1);
    receive(".");
    expect("farewell;");
}

static void heartbeats_fill_silence_and_a_silent_peer_is_dropped(void **state)
{
    (void)state;
    connection_set_heartbeat(rig.connection, 4000, 10000);
    fake_runtime_advance(&rig.fake, 3000);
    receive("E");
    fake_runtime_advance(&rig.fake, 10000);
    expect("echo;beat;beat;");
    fake_runtime_advance(&rig.fake, 1);
    expect("farewell;");
}

static void a_peer_that_we_keep_waiting_is_not_silent(void **state)
{
    (void)state;
    connection_set_heartbeat(rig.connection, 0, 1000);
    receive("W");
    fake_runtime_advance(&rig.fake, 60000);
    assert_false(rig.released);
}

#define FRESH(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
#define LOGGED_IN(test) cmocka_unit_test_setup_teardown(test, set_up_logged_in, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOGGED_IN(each_confirm_waits_for_its_own_sync),
        LOGGED_IN(a_long_body_keeps_its_place_however_much_of_it_leaves_at_once),
        LOGGED_IN(a_deferred_confirm_waits_too_and_needs_no_timer),
        LOGGED_IN(a_long_body_takes_no_confirm_past_its_sync),
        LOGGED_IN(a_deferred_confirm_waits_too_and_needs_no_timer),
        LOGGED_IN(a_long_body_does_not_overtake_a_stream),
        LOGGED_IN(a_deferred_confirm_waits_too_and_needs_no_timer),
        LOGGED_IN(bodies_that_leave_at_once_still_end_the_turn),
        LOGGED_IN(a_deferred_confirm_waits_too_and_needs_no_timer),
        LOGGED_IN(a_hastened_frame_overtakes_confirms_and_lets_none_through),
        LOGGED_IN(a_deferred_confirm_waits_too_and_needs_no_timer),
        FRESH(input_before_a_hang_up_counts_even_behind_a_login),
        LOGGED_IN(a_peer_that_has_gone_no_longer_waits_for_room),
        LOGGED_IN(a_writer_waits_while_the_journal_is_behind),
        LOGGED_IN(a_pause_that_never_ends_cannot_outlast_a_hang_up),
        LOGGED_IN(unread_replies_stop_input_until_they_are_read),
        LOGGED_IN(unread_deliveries_stop_deliveries_but_not_input),
        LOGGED_IN(writable_follows_a_single_write_that_congests),
        LOGGED_IN(later_output_queues_behind_a_stream),
        LOGGED_IN(last_words_are_given_up_after_the_linger),
        FRESH(a_login_is_due_in_time),
        FRESH(a_frame_before_the_login_is_bounded),
        LOGGED_IN(heartbeats_fill_silence_and_a_silent_peer_is_dropped),
        LOGGED_IN(a_peer_that_we_keep_waiting_is_not_silent),
    };

    log_set_level(LOG_LEVEL_OFF);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
