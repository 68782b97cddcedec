#include "world.h"

#include "broker/large.h"
#include "broker/queue.h"
#include "broker/send.h"
#include "formats.h"
#include "server/protocols.h"
#include "target.h"

#define STOCKED_QUEUES_MAX 3
#define WITNESSED_QUEUES_MAX 8

#define SET(name, value) "<" name ">" #value "</" name ">"
#define SETTING(match, body) "<address-setting match='" match "'>" body "</address-setting>"
#define RETRIES SET("dead-letter-address", DLQ) SET("expiry-address", DLQ) SET("max-delivery-attempts", 3)
#define QUEUE(name) "<address name='" name "'><anycast><queue name='" name "'/></anycast></address>"
#define GRANT(type) "<permission type='" type "' roles='guests'/>"

/* clang-format off */
static const char *const cores[] = {
    SET("security-enabled", false) "<address-settings>" SETTING("#", RETRIES) "</address-settings>",

    SET("security-enabled", false) "<address-settings>"
    SETTING("#", RETRIES SET("redelivery-delay", 500) SET("max-size-messages", 3)
                 SET("address-full-policy", FAIL) SET("auto-delete-queues", true))
    SETTING("work", SET("max-size-bytes", 2000) SET("address-full-policy", BLOCK))
    "</address-settings>",

    SET("populate-validated-user", true) "<security-settings>"
    "<security-setting match='#'>" GRANT("createAddress") GRANT("createNonDurableQueue") "</security-setting>"
    "<security-setting match='work'>" GRANT("send") GRANT("consume") "</security-setting>"
    "</security-settings>",
};
/* clang-format on */

static const struct offered_file security_files[] = {
    {"/nowhere/login.config",
     STR_INIT("activemq { org.apache.activemq.artemis.spi.core.security.jaas.GuestLoginModule sufficient "
              "credentialsInvalidate=true org.apache.activemq.jaas.guest.role=guests; };")},
    {0},
};

/* Each is parsed once for all inputs. */
static struct config *config_at(size_t index)
{
    static struct config *configs[COUNT_OF(cores)];

    if (configs[index] == NULL) {
        char *xml = xasprintf(
            "<configuration xmlns='urn:activemq'><core xmlns='urn:activemq:core'>%s<acceptors><acceptor>"
            "tcp://localhost:0?anycastPrefix=/queue/;multicastPrefix=/topic/</acceptor></acceptors>"
            "<addresses>" QUEUE("DLQ") QUEUE("work") "</addresses></core>"
                                                     "<reprise "
                                                     "xmlns='urn:reprise'><rabbitmq-destinations>%s</"
                                                     "rabbitmq-destinations></reprise></configuration>",
            cores[index], index == 1 ? "true" : "false");

        configs[index] = config_parse(str_from(xml), "/nowhere/broker.xml", &(struct config_options){0});
        free(xml);
    }
    ASSERT(configs[index] != NULL);
    files_offer(security_files);
    return configs[index];
}

void peer_drop(struct peer *peer)
{
    if (peer->connection != NULL)
        connection_close(&peer->connection);
    buf_free(&peer->first_bytes);
    *peer = (struct peer){0};
}

static void peer_listen(struct world *world, struct peer *peer)
{
    for (struct str output; !peer->stalled && (output = connection_sendable(peer->connection)).len > 0;) {
        touch(output);
        if (world->heard != NULL)
            buf_put_str(world->heard, output);
        connection_sent(peer->connection, output.len);
    }
    if (connection_finished(peer->connection)) {
        peer_drop(peer);
        peer->ended = true;
    }
}

static void turn(void *context)
{
    struct world *world = context;

    while (world->driver != NULL) {
        driver_turn(world->driver);
        while (driver_next_changed(world->driver) != NULL)
            continue;
        for (size_t i = 0; i < COUNT_OF(world->peers); i++) {
            if (world->peers[i].connection != NULL)
                peer_listen(world, &world->peers[i]);
        }
        if (!driver_has_work(world->driver))
            return;
    }
}

static void peer_greet(struct world *world, struct peer *peer, const char *name)
{
    const struct protocol *protocol;
    enum detection verdict = protocols_detect(buf_str(&peer->first_bytes), &protocol);

    peer->ended = verdict == DETECT_NO || (verdict == DETECT_YES && strcmp(protocol->name, name) != 0);
    if (peer->ended || verdict == DETECT_MORE)
        return;
    struct client_info info = {
        .protocol = name, .peer_host = "peer", .acceptor = broker_config(world->broker)->acceptors};

    peer->connection =
        connection_open(world->driver, protocol, &info, world->fake.runtime.now_ms + 10000, peer);
    connection_receive(peer->connection, buf_str(&peer->first_bytes));
}

void peer_speak(struct world *world, struct peer *peer, const char *protocol, struct str bytes)
{
    if (peer->ended || bytes.len == 0)
        return;
    struct str exact = exact_copy(bytes);

    if (peer->connection != NULL) {
        connection_receive(peer->connection, exact);
    } else {
        buf_put_str(&peer->first_bytes, exact);
        peer_greet(world, peer, protocol);
    }
    str_free(&exact);
}

void world_init(struct world *world)
{
    *world = (struct world){.disk = fake_disk_new(1)};
    fake_runtime_init(&world->fake, 1);
    world->fake.turn = turn;
    world->fake.context = world;
}

void world_free(struct world *world)
{
    ASSERT(world->fake.runtime.timers.count == 0);
    fake_disk_free(&world->disk);
    fake_runtime_free(&world->fake);
}

struct store_options world_store_options(struct world *world)
{
    return (struct store_options){.directory = "data",
                                  .disk = fake_disk_table(world->disk),
                                  .segment_bytes = 64 * KIB,
                                  .checkpoint_bytes = 128 * KIB};
}

bool world_start(struct world *world, bool salvage)
{
    struct broker_options options = {config_at(world->config), world_store_options(world), 32 * KIB, salvage};
    struct error error;

    world->broker = broker_open(&world->fake.runtime, &options, &error);
    if (world->broker == NULL)
        return false;
    world->driver = driver_open(world->broker, NULL);
    fake_runtime_settle(&world->fake);
    return true;
}

static void drop_peers(struct world *world)
{
    for (size_t i = 0; i < COUNT_OF(world->peers); i++)
        peer_drop(&world->peers[i]);
}

void world_stop(struct world *world)
{
    broker_stop(world->broker);
    drop_peers(world);
    fake_runtime_settle(&world->fake);
    while (!broker_stopped(world->broker) && broker_failure(world->broker) == NULL)
        fake_runtime_advance(&world->fake, 1);
    driver_close(&world->driver);
    broker_close(&world->broker);
}

void world_cut_power(struct world *world)
{
    drop_peers(world);
    fake_runtime_drop_jobs(&world->fake);
    driver_close(&world->driver);
    broker_close(&world->broker);
    fake_disk_power_cut(world->disk);
}

void world_reload(struct world *world)
{
    struct error error;

    world->config = (world->config + 1) % COUNT_OF(cores);
    ASSERT(broker_reload(world->broker, config_at(world->config), &error));
}

void world_pass_time(struct world *world, int64_t ms)
{
    /* In one leap, since a peer may have asked for a heartbeat every millisecond. */
    fake_runtime_skip(&world->fake, ms);
    fake_runtime_settle(&world->fake);
}

static void on_room(void *context)
{
    (void)context;
}

static void on_evict(void *context, const char *reason)
{
    (void)context, (void)reason;
}

static void on_login(void *context, struct session *session, const struct error *error)
{
    (void)error;
    *(struct session **)context = session;
}

static struct client *log_in(struct world *world, struct session **session_r)
{
    static const struct client_ops ops = {on_room, on_evict};
    struct client *client = client_open(
        world->broker, &(struct client_info){.protocol = "test", .peer_host = "here"}, &ops, NULL);

    *session_r = NULL;
    session_open(client, STR(""), STR(""), on_login, session_r);
    fake_runtime_settle(&world->fake);
    while (*session_r == NULL) /* after a peer's failed logins */
        world_pass_time(world, 1000);
    return client;
}

/* The newest queue whose id is below `before`, or NULL. */
static struct queue *queue_before(struct world *world, uint64_t before)
{
    struct queue *found = NULL;

    for (struct queue *queue = queue_next(world->broker, 0); queue != NULL && queue_id(queue) < before;
         queue = queue_next(world->broker, queue_id(queue)))
        found = queue;
    return found;
}

static void send_specimen(struct session *session, struct str address, enum format format, size_t index,
                          struct upload *upload)
{
    struct send send = {
        .headers = {.address = address, .priority = PRIORITY_DEFAULT, .durable = index % 2 == 0},
        .format = format,
        .upload = upload,
    };
    struct content content = specimen_content(index);
    struct buf neutral = {0};
    struct buf encoded = {0};
    struct error error;
    bool wait;

    if (upload != NULL)
        content.body.bytes = STR("");
    content_encode(&neutral, &content);
    struct message *message = message_create(&send.headers, FORMAT_NEUTRAL, buf_str(&neutral));

    format_encode(&encoded, format, message);
    send.encoded = buf_str(&encoded);
    session_send(session, &send, &wait, &error);
    message_unref(&message);
    buf_free(&encoded);
    buf_free(&neutral);
}

static void stock_queue(struct session *session, const struct queue *queue, size_t round)
{
    struct buf address = {0};
    struct error error;
    enum body_kind large_kind = BODY_BYTES + round % 3;

    buf_printf(&address, "%.*s::%.*s", STR_ARG(queue_spec(queue)->address), STR_ARG(queue_spec(queue)->name));
    for (size_t i = 0; i < SPECIMEN_COUNT; i++)
        send_specimen(session, buf_str(&address), (i + round) % FORMAT_COUNT, i, NULL);
    struct upload *upload = upload_open(session, STR(""), large_kind == BODY_TEXT, &error);

    if (upload != NULL && upload_write(upload, STR("a body in chunks, \xE2\x82\xAC"), &error))
        send_specimen(session, buf_str(&address), FORMAT_NEUTRAL, large_kind, upload);
    buf_free(&address);
}

void world_stock(struct world *world)
{
    struct session *session;
    struct client *client = log_in(world, &session);
    uint64_t before = UINT64_MAX;

    for (size_t i = 0; i < STOCKED_QUEUES_MAX; i++) {
        struct queue *queue = queue_before(world, before);

        if (queue == NULL || str_is(queue_spec(queue)->name, "DLQ"))
            break;
        before = queue_id(queue);
        stock_queue(session, queue, world->stocked++);
    }
    client_close(&client);
}

void world_witness(struct world *world)
{
    struct peer *peer = &world->peers[PEER_COUNT];
    struct queue *queue = queue_next(world->broker, 0);
    struct buf frames = {0};

    buf_put_str(&frames, STR("CONNECT\naccept-version:1.2\n\n\0"));
    for (int i = 0; queue != NULL && i < WITNESSED_QUEUES_MAX; i++) {
        buf_printf(&frames, "SUBSCRIBE\nid:%d\ndestination:%.*s::%.*s\n\n%c", i,
                   STR_ARG(queue_spec(queue)->address), STR_ARG(queue_spec(queue)->name), 0);
        queue = queue_next(world->broker, queue_id(queue));
    }
    peer_speak(world, peer, "STOMP", buf_str(&frames));
    fake_runtime_settle(&world->fake);
    peer_drop(peer);
    buf_free(&frames);
}

void world_delete_newest_queue(struct world *world)
{
    struct session *session;
    struct client *client = log_in(world, &session);
    struct queue *queue = queue_before(world, UINT64_MAX);
    struct error error;

    if (queue != NULL)
        queue_delete(session, queue, &error);
    client_close(&client);
}
