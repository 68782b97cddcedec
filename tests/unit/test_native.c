/* The broker's end of the native protocol, on a fake disk and clock: what a socket cannot be made to show. */
#include "../support/fake_disk.h"
#include "../support/fake_runtime.h"
#include "protocol/driver.h"
#include "wire/wire.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define CONFIGURATION                                                      \
    "<configuration xmlns='urn:activemq'><core xmlns='urn:activemq:core'>" \
    "<security-enabled>false</security-enabled>"                           \
    "<acceptors><acceptor name='a'>tcp://127.0.0.1:61616</acceptor></acceptors></core></configuration>"
#define EMPTY_TEXT "\0\0\0\0\0\0\2"

extern const struct protocol native_protocol;

struct rig {
    struct fake_runtime fake;
    struct fake_disk *disk;
    struct broker *broker;
    struct driver *driver;
    struct connection *connection;
    struct buf output;
};

static void turn(void *context)
{
    struct rig *rig = context;

    do {
        driver_turn(rig->driver);
        for (struct connection *each; (each = driver_next_changed(rig->driver)) != NULL;) {
            struct str bytes = connection_sendable(each);

            buf_put_str(&rig->output, bytes);
            if (bytes.len > 0)
                connection_sent(each, bytes.len);
        }
    } while (driver_has_work(rig->driver));
}

static void rig_open(struct rig *rig)
{
    struct config *config = config_parse(STR(CONFIGURATION), "broker.xml", &(struct config_options){0});
    struct client_info info = {.protocol = native_protocol.name, .peer_host = "127.0.0.1"};
    struct error error;

    *rig = (struct rig){.disk = fake_disk_new(1)};
    fake_runtime_init(&rig->fake, 1);
    rig->fake.turn = turn;
    rig->fake.context = rig;
    struct broker_options options = {
        config,
        .store = {.directory = "data", .disk = fake_disk_table(rig->disk), .segment_bytes = 64 * KIB}};

    rig->broker = broker_open(&rig->fake.runtime, &options, &error);
    assert_non_null(rig->broker);
    config_unref(&config);
    rig->driver = driver_open(rig->broker, NULL);
    rig->connection = connection_open(rig->driver, &native_protocol, &info, INT64_MAX, NULL);
}

static void rig_close(struct rig *rig)
{
    broker_stop(rig->broker);
    connection_close(&rig->connection);
    fake_runtime_settle(&rig->fake);
    driver_close(&rig->driver);
    broker_close(&rig->broker);
    fake_runtime_free(&rig->fake);
    fake_disk_free(&rig->disk);
    buf_free(&rig->output);
}

static void feed(struct rig *rig, struct str bytes)
{
    connection_receive(rig->connection, bytes);
    fake_runtime_settle(&rig->fake);
}

/* Takes the output, and compares the names of its frames and the data of its chunks. */
static void expect(struct rig *rig, const char *expected)
{
    struct buf names = {0};
    struct wire_frame frame;
    struct error error;

    for (size_t at = 0, size = 0; at < rig->output.len; at += size) {
        assert_int_equal(
            wire_decode(str_skip(buf_str(&rig->output), at), WIRE_FROM_BROKER, &frame, &size, &error),
            WIRE_WHOLE);
        buf_printf(&names, "%s%.*s ", wire_type_name(frame.type),
                   frame.type == WIRE_CHUNK ? (int)frame.rest.len : 0,
                   frame.type == WIRE_CHUNK ? frame.rest.ptr : "");
    }
    buf_put_u8(&names, 0);
    assert_string_equal(names.data, expected);
    buf_free(&names);
    rig->output.len = 0;
}

static const struct wire_frame publish = {WIRE_PUBLISH, .id = 1, .flags = WIRE_DURABLE,
                                          .publish = {.routing = 1, .address = STR_INIT("q")},
                                          .rest = STR_INIT(EMPTY_TEXT "hi")};

static struct buf opening_with(const struct wire_frame *frames, size_t count)
{
    struct buf bytes = {0};

    buf_put_str(&bytes, STR(WIRE_MAGIC "\1"));
    wire_put(&bytes, &(struct wire_frame){WIRE_HELLO, .hello.client_id = STR("me")});
    for (size_t i = 0; i < count; i++)
        wire_put(&bytes, &frames[i]);
    return bytes;
}

static void input_may_be_cut_anywhere(void **state)
{
    const struct wire_frame frames[] = {
        publish,
        {WIRE_SYNC, .id = 2},
        {WIRE_PUBLISH, .id = 3, .flags = WIRE_LARGE | WIRE_TRANSACTED, .publish = publish.publish,
         .rest = STR(EMPTY_TEXT)},
        {WIRE_CHUNK, .rest = STR("-la")},
        {.type = WIRE_HEARTBEAT},
        {WIRE_CHUNK, .flags = WIRE_CHUNK_LAST, .rest = STR("rge")},
        {WIRE_COMMIT, .id = 4},
        {WIRE_SUBSCRIBE, .id = 5, .subscribe = {.routing = 1, .destination = STR("q")},
         .rest = STR("\0\0\0\0")},
        {WIRE_CREDIT, .subscription = 5, .credit = 9},
    };
    struct buf bytes = opening_with(frames, COUNT_OF(frames));

    (void)state;
    /* The last round gives it one byte at a time. */
    for (size_t cut = 0; cut <= bytes.len; cut++) {
        struct rig rig;

        rig_open(&rig);
        for (size_t at = 0; cut == bytes.len && at < cut; at++)
            feed(&rig, str_make(bytes.data + at, 1));
        if (cut < bytes.len)
            feed(&rig, str_make(bytes.data, cut));
        feed(&rig, str_skip(buf_str(&bytes), cut));
        expect(&rig, "WELCOME CONFIRM OK CONFIRM OK OK DELIVER DELIVER CHUNK-large ");
        rig_close(&rig);
    }
    buf_free(&bytes);
}

/* A PUBLISH of 2 MiB of text that ends in `ending`, then a small one and a SYNC. */
static struct buf long_frame(struct str ending)
{
    struct wire_frame frames[] = {publish, publish, {WIRE_SYNC, .id = 3}};
    struct buf content = {0};

    buf_put_str(&content, STR(EMPTY_TEXT));
    while (content.len < 2 * MIB)
        buf_put_str(&content, STR("\xE2\x82\xAC"));
    buf_put_str(&content, ending);
    frames[0].rest = buf_str(&content);
    frames[1].id = 2;
    struct buf bytes = opening_with(frames, COUNT_OF(frames));

    buf_free(&content);
    return bytes;
}

/* As the server does it: into the connection's own buffer where it offers one. */
static void feed_in_reads(struct rig *rig, struct str bytes, size_t read_bytes)
{
    for (; bytes.len > 0; bytes = str_skip(bytes, read_bytes)) {
        size_t count = MIN(bytes.len, read_bytes);
        char *place = connection_input_place(rig->connection, read_bytes);

        feed(rig, str_make(place != NULL ? memcpy(place, bytes.ptr, count) : bytes.ptr, count));
    }
}

static void expect_long_body(struct rig *rig, struct str ending)
{
    struct buf bytes = {0};
    struct wire_frame frame = {WIRE_SUBSCRIBE, .id = 4,
                               .subscribe = {.routing = 1, .credit = 1, .destination = STR("q")},
                               .rest = STR("\0\0\0\0")};
    struct error error;

    rig->output.len = 0;
    wire_put(&bytes, &frame);
    feed(rig, buf_str(&bytes));
    bytes.len = 0;
    for (size_t at = 0, size = 0; at < rig->output.len; at += size) {
        assert_int_equal(
            wire_decode(str_skip(buf_str(&rig->output), at), WIRE_FROM_BROKER, &frame, &size, &error),
            WIRE_WHOLE);
        buf_put_str(&bytes, frame.type == WIRE_CHUNK ? frame.rest : STR(""));
    }
    assert_int_equal(bytes.len, (2 * MIB - sizeof(EMPTY_TEXT) + 3) / 3 * 3 + ending.len);
    for (size_t at = 0; at < bytes.len - ending.len; at += 3)
        assert_memory_equal(bytes.data + at, "\xE2\x82\xAC", 3);
    assert_true(str_eq(str_skip(buf_str(&bytes), bytes.len - ending.len), ending));
    buf_free(&bytes);
}

static void a_long_frame_is_the_same_however_it_arrives(void **state)
{
    static const size_t read_sizes[] = {4001, 64 * KIB, 128 * KIB, 1500 * KIB};
    struct buf good = long_frame(STR("end"));
    struct buf bad = long_frame(STR("\xE2\x82"));
    struct rig rig;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(read_sizes); i++) {
        rig_open(&rig);
        feed_in_reads(&rig, buf_str(&good), read_sizes[i]);
        expect(&rig, "WELCOME CONFIRM OK ");
        expect_long_body(&rig, STR("end"));
        rig_close(&rig);

        rig_open(&rig);
        feed_in_reads(&rig, buf_str(&bad), read_sizes[i]);
        expect(&rig, "WELCOME FAULT ");
        rig_close(&rig);

        rig_open(&rig);
        feed_in_reads(&rig, str_make(good.data, good.len - KIB), read_sizes[i]);
        expect(&rig, "WELCOME ");
        rig_close(&rig);
    }
    buf_free(&good);
    buf_free(&bad);
}

static void one_confirm_follows_the_sync_of_many(void **state)
{
    struct buf bytes = opening_with(&publish, 1);
    struct rig rig;

    (void)state;
    rig_open(&rig);
    feed(&rig, buf_str(&bytes));
    expect(&rig, "WELCOME CONFIRM ");
    bytes.len = 0;
    for (int i = 0; i < 10; i++)
        wire_put(&bytes, &publish);
    connection_receive(rig.connection, buf_str(&bytes));
    turn(&rig);
    expect(&rig, "");
    fake_runtime_settle(&rig.fake);
    expect(&rig, "CONFIRM ");
    rig_close(&rig);
    buf_free(&bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(input_may_be_cut_anywhere),
        cmocka_unit_test(a_long_frame_is_the_same_however_it_arrives),
        cmocka_unit_test(one_confirm_follows_the_sync_of_many),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
