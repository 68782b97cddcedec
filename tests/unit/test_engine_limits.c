/* The limits that take too long to reach through a socket, at the limit and one beyond. */
#include "broker_rig.h"

#include "broker/internal.h"
#include "broker/large.h"

static void test_a_connection_has_at_most_256_uploads(void **state)
{
    struct rig *rig = rig_open("", "", 0);
    struct upload *last = NULL;
    struct error error;

    (void)state;
    for (int i = 0; i < 256; i++) {
        last = upload_open(rig->session, STR("q"), false, &error);
        assert_true(upload_write(last, STR("begun"), &error));
    }
    assert_null(upload_open(rig->session, STR("q"), false, &error));
    assert_int_equal(error.code, ERROR_LIMIT);
    upload_abort(&last);
    assert_non_null(upload_open(rig->session, STR("q"), false, &error));
    rig_close(rig);
}

static void test_the_broker_holds_at_most_100000_branches(void **state)
{
    struct rig *rig = rig_open("", "", 0);
    uint32_t number = 0;
    struct xid xid = {.global = str_make(&number, sizeof(number))};
    struct error error;

    (void)state;
    for (; number < 100000; number++) {
        assert_int_equal(xa_start(rig->session, &xid, 0, &error), XA_OK);
        assert_int_equal(xa_end(rig->session, &xid, false, &error), XA_OK);
    }
    assert_int_equal(xa_start(rig->session, &xid, 0, &error), XAER_RMERR);
    assert_non_null(strstr(error.text, "100000"));
    rig_close(rig);
}

static void send_mebibytes(struct rig *rig, const char *queue, int count)
{
    char *body = xcalloc(1, MIB);
    struct send send = rig_message(queue, 0);

    send.headers.durable = false;
    send.encoded = str_make(body, MIB);
    while (count-- > 0)
        rig_send(rig, send);
    free(body);
}

static void test_a_consumer_holds_at_most_256_mib(void **state)
{
    struct rig *rig = rig_open("", "", 0);
    struct worker *worker = worker_open(rig, "q", SIZE_MAX);

    (void)state;
    send_mebibytes(rig, "q", 258);
    assert_int_equal(worker->received, 256);
    worker_answer(worker, worker_oldest(worker), (struct settlement){.outcome = OUTCOME_ACK});
    rig_advance(rig, 0);
    assert_int_equal(worker->received, 257);
    rig_close(rig);
}

static void test_a_consumer_holds_at_most_a_million_messages(void **state)
{
    struct rig *rig = rig_open("", "", 0);
    struct worker *worker = worker_open(rig, "q", SIZE_MAX);
    struct send send = rig_message("q", 0);
    struct error error;
    bool wait;

    (void)state;
    send.headers.durable = false;
    for (int sent = 0; sent <= 1000000; sent++) {
        session_send(rig->session, &send, &wait, &error);
        if (sent % 1000 == 0)
            rig_advance(rig, 0);
    }
    assert_int_equal(rig_stats(rig, "q").messages, 1000001);
    assert_int_equal(worker->received, 1000000);
    rig_close(rig);
}

static void count_chunk(void *bytes, struct str chunk, bool last, const struct error *error)
{
    (void)last;
    assert_null(error);
    *(size_t *)bytes += chunk.len;
}

static void test_a_durable_large_body_stays_in_memory_only_while_its_reader_moves(void **state)
{
    static const char piece[CHUNK_BYTES];
    struct rig *rig = rig_open("", "", 0);
    struct worker *worker = worker_open(rig, "q", 1);
    struct send send = rig_message("q", 1);
    uint64_t reads = fake_disk_reads(rig->disk);
    struct error error;
    size_t bytes = 0;

    (void)state;
    send.upload = upload_open(rig->session, STR("q"), false, &error);
    for (int i = 0; i < 8; i++)
        assert_true(upload_write(send.upload, str_make(piece, sizeof(piece)), &error));
    rig_send(rig, send);
    struct download *download =
        download_open(rig->broker, worker_oldest(worker)->message, count_chunk, &bytes);

    for (int i = 0; i < 8; i++) {
        download_next(download);
        rig_advance(rig, i == 3 ? 2000 : 300);
        assert_int_equal(fake_disk_reads(rig->disk) > reads, i > 3);
        assert_int_equal(rig->broker->memory < CHUNK_BYTES, i >= 3);
    }
    assert_int_equal(bytes, 8 * CHUNK_BYTES);
    download_close(&download);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_connection_has_at_most_256_uploads),
        cmocka_unit_test(test_the_broker_holds_at_most_100000_branches),
        cmocka_unit_test(test_a_consumer_holds_at_most_256_mib),
        cmocka_unit_test(test_a_consumer_holds_at_most_a_million_messages),
        cmocka_unit_test(test_a_durable_large_body_stays_in_memory_only_while_its_reader_moves),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
