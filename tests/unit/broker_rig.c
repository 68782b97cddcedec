#include "broker_rig.h"

#include "base/log.h"

#include <stdio.h>

static void report(void *context, enum finding_level level, const char *text)
{
    (void)context;
    if (level == FINDING_ERROR)
        fail_msg("%s", text);
}

static struct config *parse(const char *core, const char *own)
{
    char *xml = xasprintf("<configuration xmlns='urn:activemq'><core xmlns='urn:activemq:core'>"
                          "<security-enabled>false</security-enabled>%s</core>"
                          "<reprise xmlns='urn:reprise'>%s</reprise></configuration>",
                          core, own);
    struct config *config =
        config_parse(str_from(xml), "/nowhere/broker.xml", &(struct config_options){.report = report});

    free(xml);
    return config;
}

static void turn(void *context)
{
    struct rig *rig = context;

    while (rig->broker != NULL && broker_turn(rig->broker))
        continue;
}

static void on_room(void *context)
{
    (void)context;
}

static void on_evict(void *context, const char *reason)
{
    (void)reason;
    *(bool *)context = true;
}

static void on_login(void *context, struct session *session, const struct error *error)
{
    (void)error;
    *(struct session **)context = session;
}

static struct client *connect_to(struct rig *rig, bool *evicted, struct session **session_r)
{
    static const struct client_ops ops = {on_room, on_evict};
    struct client *client = client_open(
        rig->broker, &(struct client_info){.protocol = "test", .peer_host = "here"}, &ops, evicted);

    *session_r = NULL;
    session_open(client, STR(""), STR(""), on_login, session_r);
    fake_runtime_settle(&rig->fake);
    assert_non_null(*session_r);
    return client;
}

static void start(struct rig *rig)
{
    struct broker_options options = {
        .config = rig->config,
        .store = {.directory = "data",
                  .disk = fake_disk_table(rig->disk),
                  .segment_bytes = 256 * KIB,
                  .checkpoint_bytes = 128 * KIB},
        .cache_bytes = rig->cache_bytes,
    };
    struct error error;

    rig->broker = broker_open(&rig->fake.runtime, &options, &error);
    if (rig->broker == NULL)
        fail_msg("%s", error.text);
    rig->client = connect_to(rig, &rig->evicted, &rig->session);
}

struct rig *rig_open(const char *core, const char *own, size_t cache_bytes)
{
    struct rig *rig = xcalloc(1, sizeof(*rig));

    log_set_level(LOG_LEVEL_OFF);
    fake_runtime_init(&rig->fake, 1);
    rig->fake.turn = turn;
    rig->fake.context = rig;
    rig->disk = fake_disk_new(1);
    rig->config = parse(core, own);
    rig->cache_bytes = cache_bytes;
    list_init(&rig->workers);
    start(rig);
    return rig;
}

static void close_clients(struct rig *rig)
{
    for (struct worker *worker; (worker = list_pop(&rig->workers, struct worker, link)) != NULL;) {
        client_close(&worker->client);
        free(worker);
    }
    client_close(&rig->client);
}

static void stop(struct rig *rig)
{
    broker_stop(rig->broker);
    close_clients(rig);
    while (!broker_stopped(rig->broker))
        fake_runtime_advance(&rig->fake, 1);
    broker_close(&rig->broker);
    assert_int_equal(rig->fake.runtime.timers.count, 0);
}

void rig_close(struct rig *rig)
{
    stop(rig);
    config_unref(&rig->config);
    fake_disk_free(&rig->disk);
    fake_runtime_free(&rig->fake);
    free(rig);
}

void rig_reload(struct rig *rig, const char *core, const char *own)
{
    struct error error;

    config_unref(&rig->config);
    rig->config = parse(core, own);
    assert_true(broker_reload(rig->broker, rig->config, &error));
    fake_runtime_settle(&rig->fake);
}

void rig_crash(struct rig *rig, int64_t down_ms)
{
    store_demand(broker_store(rig->broker), store_ticket(broker_store(rig->broker)));
    fake_runtime_settle(&rig->fake);
    close_clients(rig);
    fake_runtime_drop_jobs(&rig->fake);
    broker_close(&rig->broker);
    fake_disk_power_cut(rig->disk);
    fake_runtime_skip(&rig->fake, down_ms);
    start(rig);
}

void rig_restart(struct rig *rig)
{
    stop(rig);
    start(rig);
}

void rig_advance(struct rig *rig, int64_t ms)
{
    fake_runtime_advance(&rig->fake, ms);
}

int64_t rig_now(const struct rig *rig)
{
    return rig->fake.runtime.now_ms;
}

struct send rig_message(const char *address, int number)
{
    static char bytes[128];
    char text[16];
    struct buf encoded = {bytes, 0, sizeof(bytes)};
    struct property n = {STR("n"), value_integer(VALUE_INT, number)};

    snprintf(text, sizeof(text), "%d", number);
    content_encode(&encoded, &(struct content){.properties = {&n, 1},
                                               .body_kind = BODY_TEXT,
                                               .body = value_string(str_from(text))});
    return (struct send){
        .headers = {.address = str_from(address),
                    .routing = ROUTING_ANYCAST,
                    .priority = PRIORITY_DEFAULT,
                    .durable = true},
        .encoded = buf_str(&encoded),
    };
}

enum send_result rig_try_send(struct rig *rig, struct send send, bool *wait_r)
{
    struct error error;
    enum send_result result = session_send(rig->session, &send, wait_r, &error);

    fake_runtime_settle(&rig->fake);
    return result;
}

void rig_send(struct rig *rig, struct send send)
{
    bool wait;

    assert_int_equal(rig_try_send(rig, send, &wait), SEND_ROUTED);
}

void rig_send_range(struct rig *rig, const char *address, int first, int last)
{
    for (int number = first; number <= last; number++)
        rig_send(rig, rig_message(address, number));
}

struct queue *rig_declare(struct rig *rig, const char *name, const struct property *attributes, size_t count)
{
    struct queue_spec spec = {.name = str_from(name),
                              .routing = ROUTING_ANYCAST,
                              .durable = true,
                              .attributes = {attributes, count}};
    struct error error;
    struct queue *queue = queue_create(rig->session, &spec, &error);

    if (queue == NULL)
        fail_msg("%s", error.text);
    return queue;
}

struct queue_stats rig_stats(struct rig *rig, const char *name)
{
    struct queue *queue = queue_find(rig->broker, str_from(name));
    struct queue_stats stats = {0};

    if (queue != NULL)
        queue_stats(queue, &stats);
    return stats;
}

static bool worker_ready(void *context)
{
    const struct worker *worker = context;

    return worker->held < worker->prefetch;
}

static void worker_deliver(void *context, struct delivery *delivery)
{
    struct worker *worker = context;

    delivery->tag = ++worker->received;
    worker->held++;
    worker->last_ms = rig_now(worker->rig);
}

static void worker_cancelled(void *context, const struct error *why)
{
    (void)why;
    ((struct worker *)context)->cancelled = true;
}

struct worker *worker_open_with(struct rig *rig, const char *name, size_t prefetch,
                                struct consumer_options options)
{
    static const struct consumer_ops ops = {
        .ready = worker_ready, .deliver = worker_deliver, .cancelled = worker_cancelled};
    struct subscription subscription = {
        .destination = str_from(name), .routing = ROUTING_ANYCAST, .filter = options.filter};
    struct worker *worker = xcalloc(1, sizeof(*worker));
    struct error error;

    worker->rig = rig;
    worker->prefetch = prefetch;
    worker->client = connect_to(rig, &worker->evicted, &worker->session);
    list_append(&rig->workers, &worker->link);

    struct queue *queue = queue_for_subscription(worker->session, &subscription, &options.filter, &error);

    if (queue != NULL)
        worker->consumer = consumer_open(worker->session, queue, &options, &ops, worker, &error);
    if (worker->consumer == NULL)
        fail_msg("%s", error.text);
    fake_runtime_settle(&rig->fake);
    return worker;
}

struct worker *worker_open(struct rig *rig, const char *queue, size_t prefetch)
{
    return worker_open_with(rig, queue, prefetch, (struct consumer_options){0});
}

void worker_close(struct worker *worker, enum outcome outcome)
{
    struct rig *rig = worker->rig;

    if (outcome == OUTCOME_RELEASE)
        consumer_close(&worker->consumer, outcome);
    client_close(&worker->client);
    list_remove(&worker->link);
    free(worker);
    fake_runtime_settle(&rig->fake);
}

struct delivery *worker_oldest(const struct worker *worker)
{
    return consumer_oldest(worker->consumer);
}

void worker_answer(struct worker *worker, struct delivery *delivery, struct settlement settlement)
{
    delivery_settle(delivery, &settlement);
    worker->held--;
    consumer_wake(worker->consumer);
}

void worker_settle(struct worker *worker, int number, enum outcome outcome)
{
    assert_int_equal(delivery_number(worker_oldest(worker)), number);
    worker_answer(worker, worker_oldest(worker), (struct settlement){.outcome = outcome});
    fake_runtime_settle(&worker->rig->fake);
}

/* -1 for no delivery. */
int delivery_number(const struct delivery *delivery)
{
    int64_t number = -1;

    if (delivery != NULL)
        value_to_int(message_property(delivery->message, STR("n")), &number);
    return (int)number;
}

void assert_property(const struct delivery *delivery, const char *name, const char *text)
{
    const struct value *value = delivery != NULL ? message_property(delivery->message, str_from(name)) : NULL;
    struct buf actual = {0};

    if (value != NULL)
        value_format(&actual, value);
    buf_put_u8(&actual, 0);
    assert_string_equal(actual.data, text);
    buf_free(&actual);
}
