/* tests/format-1 is a data folder as a killed broker left it, with every kind of record. Every later version
 * must open it whole, so it is never made again; `test_format_1 FOLDER` shows how it was made. */
#include "../support/fake_disk.h"
#include "../support/fake_runtime.h"
#include "base/log.h"
#include "broker/large.h"
#include "broker/router.h"
#include "broker/send.h"
#include "broker/transaction.h"
#include "store/check.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include <cmocka.h>

#define HOUR_MS 3600000
#define EVENT_KINDS_OF_FORMAT_1 18

static const char config_text[] =
    "<configuration xmlns='urn:activemq'><core xmlns='urn:activemq:core'>"
    "<security-enabled>false</security-enabled><address-settings><address-setting match='#'>"
    "<dead-letter-address>DLQ</dead-letter-address><redelivery-delay>3600000</redelivery-delay>"
    "</address-setting></address-settings></core></configuration>";
static const struct xid open_xid = {1, STR_INIT("in doubt"), STR_INIT("branch")};

struct world {
    struct fake_runtime fake;
    struct fake_disk *disk;
    struct broker *broker;
    struct client *client;
    struct session *session;
    struct consumer *consumer;
    struct buf text;
    struct error error;
};

static void turn(void *context)
{
    while (broker_turn(((struct world *)context)->broker))
        continue;
}

static void on_session(void *context, struct session *session, const struct error *error)
{
    assert_null(error);
    ((struct world *)context)->session = session;
}

static void ignore(void *context)
{
    (void)context;
}

static struct store_options store_options_of(struct fake_disk *disk)
{
    return (struct store_options){.directory = "data",
                                  .disk = fake_disk_table(disk),
                                  .segment_bytes = 16 * KIB,
                                  .checkpoint_bytes = MIB};
}

static void world_open(struct world *world, struct fake_disk *disk, int64_t later_ms)
{
    static const struct client_ops ops = {.room = ignore};
    struct broker_options options = {
        .config =
            config_parse(str_from(config_text), "/format-1/etc/broker.xml", &(struct config_options){0}),
        .store = store_options_of(disk),
    };

    *world = (struct world){.disk = disk};
    fake_runtime_init(&world->fake, 1);
    fake_runtime_skip(&world->fake, later_ms);
    world->fake.turn = turn;
    world->fake.context = world;
    world->broker = broker_open(&world->fake.runtime, &options, &world->error);
    config_unref(&options.config);
    if (world->broker == NULL)
        fail_msg("%s", world->error.text);
    world->client = client_open(
        world->broker, &(struct client_info){.protocol = "test", .peer_host = "localhost"}, &ops, world);
    session_open(world->client, STR(""), STR(""), on_session, world);
    fake_runtime_settle(&world->fake);
}

static void world_kill(struct world *world)
{
    client_close(&world->client);
    fake_runtime_drop_jobs(&world->fake);
    broker_close(&world->broker);
    fake_runtime_free(&world->fake);
    buf_free(&world->text);
}

static struct queue *queue_named(struct world *world, const char *name)
{
    struct queue *queue = queue_find(world->broker, str_from(name));

    assert_non_null(queue);
    return queue;
}

static enum send_result send_text(struct world *world, const char *address, const char *text,
                                  struct send send)
{
    struct property property = {STR("colour"), value_string(STR("green"))};
    struct content content = {
        .properties = {&property, 1}, .body_kind = BODY_TEXT, .body = value_string(str_from(text))};
    struct buf encoded = {0};
    bool wait;

    content_encode(&encoded, &content);
    send.encoded = buf_str(&encoded);
    send.headers.address = str_from(address);
    send.headers.durable = true;
    enum send_result result = session_send(world->session, &send, &wait, &world->error);

    buf_free(&encoded);
    return result;
}

static void send_plain(struct world *world, const char *address, const char *text, struct send send)
{
    assert_int_equal(send_text(world, address, text, send), SEND_ROUTED);
}

static bool always(void *context)
{
    (void)context;
    return true;
}

static void note_delivery(void *context, struct delivery *delivery)
{
    struct world *world = context;

    buf_printf(&world->text, "%.*s/%u ", STR_ARG(message_content(delivery->message)->body.bytes),
               delivery->count);
}

/* Takes all that the queue has ready, and returns "body/count " for each. */
static const char *take(struct world *world, const char *queue)
{
    static const struct consumer_ops ops = {.ready = always, .deliver = note_delivery};

    if (world->consumer != NULL)
        consumer_close(&world->consumer, OUTCOME_RELEASE);
    world->text.len = 0;
    world->consumer =
        consumer_open(world->session, queue_named(world, queue),
                      &(struct consumer_options){.name = STR("worker")}, &ops, world, &world->error);
    consumer_wake(world->consumer);
    fake_runtime_settle(&world->fake);
    buf_put_u8(&world->text, 0);
    return world->text.data;
}

static void settle(struct world *world, enum outcome outcome, const char *reason)
{
    delivery_settle(consumer_oldest(world->consumer),
                    &(struct settlement){.outcome = outcome, .reason = str_from(reason)});
}

/* Making the folder */

static struct queue *make_queue(struct world *world, const char *name, struct queue_spec spec)
{
    spec.name = str_from(name);
    spec.durable = true;
    spec.routing = ROUTING_ANYCAST;
    assert_non_null(queue_create(world->session, &spec, &world->error));
    return queue_named(world, name);
}

static void make_topology(struct world *world)
{
    static const char *const plain[] = {"orders", "retries", "large", "books", "purged", "doomed", "seen"};
    struct property ring = {STR("ring-size"), value_integer(VALUE_INT, 50)};
    struct binding_spec binding = {.key = STR("eu.*")};

    for (size_t i = 0; i < COUNT_OF(plain); i++)
        make_queue(world, plain[i], (struct queue_spec){0});
    binding.queue = make_queue(
        world, "bound", (struct queue_spec){.filter = STR("colour = 'green'"), .attributes = {&ring, 1}});
    binding.source = node_create(
        world->session, &(struct node_spec){.name = STR("regions"), .kind = NODE_TOPIC, .durable = true},
        &world->error);
    assert_true(binding_add(world->session, &binding, &world->error));
    queue_set_paused(make_queue(world, "paused", (struct queue_spec){0}), true);
}

static void make_branch(struct world *world, const struct xid *xid, const char *text)
{
    assert_int_equal(xa_start(world->session, xid, 0, &world->error), XA_OK);
    struct transaction *branch = xa_find(world->session, xid);

    send_plain(world, "books", text, (struct send){.transaction = branch, .duplicate_id = str_from(text)});
    transaction_settle(branch, consumer_oldest(world->consumer),
                       &(struct settlement){.outcome = OUTCOME_ACK});
    assert_int_equal(xa_end(world->session, xid, false, &world->error), XA_OK);
    assert_int_equal(xa_prepare(world->session, xid, &world->error), XA_OK);
}

static void make_checkpointed_part(struct world *world)
{
    struct upload *upload = upload_open(world->session, STR("large"), true, &world->error);

    assert_true(upload_write(upload, STR("a body in chunks"), &world->error));
    send_plain(world, "large", "", (struct send){.upload = upload});
    send_plain(world, "orders", "first", (struct send){.duplicate_id = STR("once")});
    send_plain(world, "orders", "urgent",
               (struct send){.headers.priority = 9, .headers.group = STR("group")});
    send_plain(world, "orders", "later", (struct send){.deliver_at_ms = FAKE_START_WALL_MS + HOUR_MS});
    send_plain(world, "orders", "brief", (struct send){.headers.expires_ms = FAKE_START_WALL_MS + HOUR_MS});
    send_plain(world, "retries", "failed", (struct send){0});
    send_plain(world, "retries", "rejected", (struct send){0});
    send_plain(world, "books", "debit one", (struct send){0});
    send_plain(world, "books", "debit two", (struct send){0});
    send_plain(world, "purged", "dust", (struct send){0});
    take(world, "retries");
    settle(world, OUTCOME_FAIL, "not yet");
    settle(world, OUTCOME_REJECT, "never");
    take(world, "books");
    make_branch(world, &open_xid, "credit one");
    /* Time for compaction and a checkpoint. */
    fake_runtime_advance(&world->fake, 10000);
}

static void make_tail(struct world *world)
{
    static const struct xid done_xid = {1, STR_INIT("done"), STR_INIT("branch")};
    uint64_t count;

    make_branch(world, &done_xid, "credit two");
    assert_int_equal(xa_commit(world->session, &done_xid, false, &world->error), XA_OK);
    assert_true(queue_purge(world->session, queue_named(world, "purged"), &count, &world->error));
    assert_true(node_delete(world->session, address_find(world->broker, STR("doomed")), true, &world->error));
    assert_true(
        queue_delete(world->session, make_queue(world, "passing", (struct queue_spec){0}), &world->error));
    fake_runtime_advance(&world->fake, 5);
    send_plain(world, "orders", "last", (struct send){0});
    fake_runtime_advance(&world->fake, 5);
    send_plain(world, "seen", "held", (struct send){0});
    take(world, "seen");
    fake_runtime_advance(&world->fake, 210);
}

static void make_folder(const char *path)
{
    struct world world;
    struct fake_disk *disk = fake_disk_new(1);
    struct buf content = {0};

    world_open(&world, disk, 0);
    make_topology(&world);
    make_checkpointed_part(&world);
    make_tail(&world);
    world_kill(&world);
    fake_disk_remove_file(disk, "reserve");
    for (size_t i = 0; i < fake_disk_file_count(disk); i++) {
        char *name = xasprintf("%s/%s", path, fake_disk_file_name(disk, i));
        FILE *file = fopen(name, "wb");

        content.len = 0;
        fake_disk_get_file(disk, fake_disk_file_name(disk, i), &content);
        ASSERT(file != NULL && fwrite(content.data, 1, content.len, file) == content.len &&
               fclose(file) == 0);
        free(name);
    }
    buf_free(&content);
    fake_disk_free(&disk);
}

/* Opening it, as a copy in memory */

static char *folder_path(const char *name)
{
    const char *source = getenv("srcdir"); /* make check sets it */

    return xasprintf("%s/tests/format-1/%s", source != NULL ? source : ".", name);
}

static void load_file(void *context, const char *name, uint64_t size)
{
    char *path = folder_path(name);
    char *bytes = xmalloc(size);
    FILE *file = fopen(path, "rb");

    ASSERT(file != NULL && fread(bytes, 1, size, file) == size && fclose(file) == 0);
    fake_disk_put_file(context, name, str_make(bytes, size));
    free(bytes);
    free(path);
}

static struct fake_disk *load_folder(void)
{
    struct fake_disk *disk = fake_disk_new(1);
    char *path = folder_path("");
    int folder = open(path, O_RDONLY | O_DIRECTORY);

    assert_true(folder >= 0);
    assert_int_equal(disk_system()->list(disk_system(), folder, load_file, disk), 0);
    close(folder);
    free(path);
    return disk;
}

static bool note_kind(void *context, struct str event, struct error *error)
{
    (void)error;
    *(uint32_t *)context |= 1U << event.ptr[0];
    return true;
}

static void no_problem(void *context, const char *text)
{
    (void)context;
    fail_msg("%s", text);
}

static void test_it_is_intact_and_has_every_kind_of_record(void **state)
{
    (void)state;
    struct fake_disk *disk = load_folder();
    struct store_options options = store_options_of(disk);
    struct check_summary summary;
    struct fake_runtime fake;
    struct error error;
    uint32_t kinds = 0;
    size_t packs = 0;
    size_t segments = 0;

    assert_true(store_check(&(struct check_options){"data", options.disk, false, no_problem, NULL}, &summary,
                            &error));
    for (size_t i = 0; i < fake_disk_file_count(disk); i++) {
        packs += strstr(fake_disk_file_name(disk, i), ".pack") != NULL;
        segments += strstr(fake_disk_file_name(disk, i), ".journal") != NULL;
    }
    assert_true(packs >= 1 && segments >= 2);
    fake_runtime_init(&fake, 1);
    struct store *store =
        store_open(&fake.runtime, &options, &(struct store_listener){.replay = note_kind}, &kinds, &error);

    assert_non_null(store);
    assert_int_equal(kinds, (2U << EVENT_KINDS_OF_FORMAT_1) - 2);
    store_close(&store);
    fake_runtime_free(&fake);
    fake_disk_free(&disk);
}

static void note_chunk(void *context, struct str chunk, bool last, const struct error *error)
{
    assert_null(error);
    assert_true(last && str_is(chunk, "a body in chunks"));
    *(bool *)context = true;
}

static void check_topology(struct world *world)
{
    struct queue *bound = queue_named(world, "bound");
    struct queue_stats stats;

    assert_true(str_is(broker_node_id(world->broker), "67ec8e65-a18d-4bbe-9e55-32fbeea293f8"));
    assert_true(str_is(queue_spec(bound)->filter, "colour = 'green'"));
    assert_int_equal(queue_policy(bound)->ring_size, 50);
    send_plain(world, "eu.north", "routed",
               (struct send){.to_exchange = true, .headers.exchange = STR("regions")});
    assert_string_equal(take(world, "bound"), "routed/1 ");
    queue_stats(queue_named(world, "paused"), &stats);
    assert_true(stats.paused);
    assert_null(address_find(world->broker, STR("doomed")));
    assert_null(queue_find(world->broker, STR("passing")));
}

static void check_dead_letter(struct world *world)
{
    size_t count;
    const struct tally *tally = queue_tallies(queue_named(world, "DLQ"), &count);

    assert_true(count == 1 && tally->count == 1 && tally->cause == CAUSE_REJECTED);
    assert_true(str_is(tally->origin, "retries") && str_is(tally->reason, "never"));
    assert_string_equal(take(world, "DLQ"), "rejected/1 ");
    struct message *letter = consumer_oldest(world->consumer)->message;

    assert_true(str_is(message_property(letter, STR(PROPERTY_ORIG_QUEUE))->bytes, "retries"));
    assert_true(str_is(message_property(letter, STR("colour"))->bytes, "green"));
}

static void check_large_body(struct world *world)
{
    bool read = false;

    assert_string_equal(take(world, "large"), "/1 ");
    struct download *download =
        download_open(world->broker, consumer_oldest(world->consumer)->message, note_chunk, &read);

    download_next(download);
    fake_runtime_settle(&world->fake);
    assert_true(read);
    download_close(&download);
}

static void test_it_opens_whole(void **state)
{
    (void)state;
    struct fake_disk *disk = load_folder();
    struct world world;

    world_open(&world, disk, 60000);
    check_topology(&world);
    check_dead_letter(&world);
    check_large_body(&world);
    assert_string_equal(take(&world, "orders"), "urgent/1 first/1 brief/1 last/1 ");
    assert_true(str_is(consumer_oldest(world.consumer)->message->headers.group, "group"));
    assert_string_equal(take(&world, "purged"), "");
    assert_string_equal(take(&world, "retries"), "");
    assert_string_equal(take(&world, "seen"), "held/2 ");
    assert_int_equal(send_text(&world, "orders", "again", (struct send){.duplicate_id = STR("once")}),
                     SEND_DUPLICATE);
    assert_int_equal(xa_commit(world.session, &open_xid, false, &world.error), XA_OK);
    assert_int_equal(send_text(&world, "books", "again", (struct send){.duplicate_id = STR("credit one")}),
                     SEND_DUPLICATE);
    assert_string_equal(take(&world, "books"), "credit two/2 credit one/1 ");

    fake_runtime_advance(&world.fake, HOUR_MS);
    assert_string_equal(take(&world, "orders"), "urgent/1 first/1 later/1 last/1 ");
    assert_string_equal(take(&world, "retries"), "failed/2 ");
    struct str history = consumer_oldest(world.consumer)->message->overlay.history;

    assert_non_null(memmem(history.ptr, history.len, "not yet", 7));
    world_kill(&world);
    fake_disk_free(&disk);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_it_is_intact_and_has_every_kind_of_record),
        cmocka_unit_test(test_it_opens_whole),
    };

    log_set_level(LOG_LEVEL_OFF);
    if (argc == 2) {
        make_folder(argv[1]);
        return EXIT_SUCCESS;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
