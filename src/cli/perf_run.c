#include "base/clock.h"
#include "base/map.h"
#include "base/random.h"
#include "cli/perf.h"

#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S (1000 * NS_PER_MS)
/* A send that is later than this was held up, and its latency counts from when it was due. */
#define PUNCTUAL_NS NS_PER_MS
/* A producer writes after this much, so that the broker works while the rest is made. */
#define BURST_BYTES (256 * KIB)
#define BURST_COUNT 128
/* Without a count, a drain ends after this long without a message. */
#define DRAINED_AFTER_MS 1000

struct stamp {
    uint64_t run;
    uint64_t number;
    int64_t sent_ns;
    uint64_t check;
};

_Static_assert(sizeof(struct stamp) == PERF_HEADER_BYTES, "the stamp is the header");

/* Which numbers of one run have been acknowledged. */
struct seen {
    uint64_t *words;
    size_t capacity;
};

struct link {
    struct load *load;
    struct rp_connection *connection;
    int64_t *sent_ns; /* a producer's ring of `window` times */
    uint64_t sent;
    uint64_t confirmed;
    bool stalled;      /* the library takes no more until something happens */
    struct idmap seen; /* on a topic, where each consumer gets every message */
};

struct load {
    const struct perf_plan *plan;
    struct perf_result *result;
    struct link *links; /* the producers, then the consumers */
    size_t link_count;
    struct pollfd *watched;
    char **names;
    char *body;
    uint64_t run;
    struct idmap seen;
    size_t next_producer;

    int64_t start_ns;
    int64_t measure_ns; /* the end of the warm-up */
    int64_t stop_ns;    /* of sending */
    int64_t now_ns;
    int64_t active_ns; /* the latest confirm or delivery */
    bool clock_read;   /* since the latest read */
    int64_t sent;
    int64_t confirmed;
    int64_t expected; /* acknowledgements, for what has been sent */
    int64_t acknowledged;
    int status;
};

PRINTF_LIKE(2, 3) static void give_up(struct load *load, const char *format, ...)
{
    char text[sizeof(struct rp_error)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (load->status == CLI_OK)
        load->status = cli_fail("%s", text);
}

static void check(struct link *link, enum rp_code code)
{
    if (code > RP_OK)
        give_up(link->load, "%s", rp_last_error(link->connection)->text);
}

static uint64_t check_word(const struct stamp *stamp, size_t size)
{
    return random_mix(stamp->run ^ random_mix(stamp->number ^ random_mix((uint64_t)stamp->sent_ns ^ size)));
}

/* All that one read has brought has arrived at the same time. */
static void note_activity(struct load *load)
{
    if (!load->clock_read)
        load->active_ns = clock_monotonic_ns();
    load->clock_read = true;
}

/* Producing */

static void on_confirm(void *context, const struct rp_error *error, const char *text)
{
    struct link *link = context;
    struct load *load = link->load;
    int64_t sent_ns = link->sent_ns[link->confirmed++ % load->plan->window];

    (void)text;
    if (error != NULL) {
        give_up(load, "%s", error->text);
        return;
    }
    load->confirmed++;
    note_activity(load);
    if (sent_ns < load->measure_ns)
        return;
    load->result->sent++;
    load->result->send_ns = load->active_ns - load->measure_ns;
    histogram_add(&load->result->confirms, load->active_ns - sent_ns);
}

static bool sending(const struct load *load)
{
    int64_t most = load->plan->count > 0 ? load->plan->count : PERF_MESSAGES_MAX;

    return load->plan->producers > 0 && load->sent < most && load->now_ns < load->stop_ns &&
           load->status == CLI_OK;
}

static int64_t next_due_ns(const struct load *load)
{
    int64_t rate = load->plan->rate;

    return rate > 0 ? load->start_ns + (int64_t)((double)load->sent * (double)NS_PER_S / (double)rate) : 0;
}

static bool has_room(const struct link *link)
{
    const struct load *load = link->load;

    return sending(load) && !link->stalled && link->sent - link->confirmed < load->plan->window &&
           (load->plan->max_backlog == 0 || load->expected - load->acknowledged < load->plan->max_backlog);
}

/* How many consumers acknowledge a message of that queue. */
static int64_t copies(const struct perf_plan *plan, size_t queue)
{
    if (plan->routing != RP_MULTICAST || plan->consumers <= plan->queues)
        return plan->consumers > 0;
    return (int64_t)((plan->consumers - queue + plan->queues - 1) / plan->queues);
}

static void send_one(struct link *link)
{
    struct load *load = link->load;
    const struct perf_plan *plan = load->plan;
    size_t queue = (size_t)load->sent % plan->queues;
    bool held_up = plan->rate > 0 && load->now_ns - next_due_ns(load) > PUNCTUAL_NS;
    struct stamp stamp = {load->run, (uint64_t)load->sent, held_up ? next_due_ns(load) : load->now_ns, 0};
    char group[sizeof("group-") + 20];
    struct rp_message message = {
        .address = load->names[queue],
        .routing = plan->routing,
        .body = {load->body, plan->size},
        .properties = plan->properties,
        .non_durable = !plan->durable,
        .group = plan->groups > 0 ? group : NULL,
        .duplicate_id = {load->body, plan->duplicate_ids ? offsetof(struct stamp, sent_ns) : 0},
    };

    if (plan->groups > 0)
        snprintf(group, sizeof(group), "group-%" PRId64, load->sent % plan->groups);
    stamp.check = check_word(&stamp, plan->size);
    memcpy(load->body, &stamp, sizeof(stamp));
    enum rp_code code =
        rp_publish(link->connection, &message, 0, &(struct rp_async){.done = on_confirm, .context = link});

    check(link, code);
    link->stalled = code != RP_OK;
    if (code != RP_OK)
        return;
    link->sent_ns[link->sent++ % plan->window] = stamp.sent_ns;
    load->sent++;
    load->expected += copies(plan, queue);
}

static void produce(struct load *load)
{
    const struct perf_plan *plan = load->plan;

    for (size_t i = 0; i < plan->producers; i++) {
        struct link *link = &load->links[(load->next_producer + i) % plan->producers];
        size_t bytes = 0;

        load->now_ns = clock_monotonic_ns();
        for (; bytes < MIN(BURST_BYTES, BURST_COUNT * plan->size) && has_room(link) &&
               load->now_ns >= next_due_ns(load);
             bytes += plan->size)
            send_one(link);
        if (bytes > 0)
            check(link, rp_flush(link->connection));
    }
    load->next_producer++;
}

/* Consuming */

static bool intact(const struct load *load, struct rp_bytes body, struct stamp *stamp_r)
{
    if (body.size < sizeof(*stamp_r))
        return false;
    memcpy(stamp_r, body.data, sizeof(*stamp_r));
    if (stamp_r->check != check_word(stamp_r, body.size) || stamp_r->number >= PERF_MESSAGES_MAX)
        return false;
    /* The filler repeats, so a body of another run's size is compared with itself. */
    size_t shared = MIN(body.size - sizeof(*stamp_r), UINT8_MAX);
    const char *filler = body.data + sizeof(*stamp_r);

    return memcmp(filler, load->body + sizeof(*stamp_r), shared) == 0 &&
           memcmp(filler, filler + shared, body.size - sizeof(*stamp_r) - shared) == 0;
}

/* False if it had been seen before. */
static bool mark_seen(struct idmap *runs, const struct stamp *stamp)
{
    struct seen *seen = idmap_get(runs, stamp->run);
    size_t word = stamp->number / 64;
    uint64_t bit = UINT64_C(1) << stamp->number % 64;

    if (seen == NULL)
        idmap_put(runs, stamp->run, seen = xcalloc(1, sizeof(*seen)));
    size_t known = seen->capacity;

    seen->words = array_grow(seen->words, &seen->capacity, word + 1, sizeof(*seen->words));
    memset(seen->words + known, 0, (seen->capacity - known) * sizeof(*seen->words));
    bool fresh = (seen->words[word] & bit) == 0;

    seen->words[word] |= bit;
    return fresh;
}

static void count_acknowledged(struct link *link, const struct stamp *stamp)
{
    struct load *load = link->load;
    struct perf_result *result = load->result;
    bool own = stamp->run == load->run;

    if (!mark_seen(load->plan->routing == RP_MULTICAST ? &link->seen : &load->seen, stamp)) {
        result->duplicates++;
        return;
    }
    load->acknowledged++;
    if ((own ? stamp->sent_ns : load->active_ns) < load->measure_ns)
        return;
    result->acknowledged++;
    result->total_ns = load->active_ns - load->measure_ns;
    if (own)
        histogram_add(&result->deliveries, load->active_ns - stamp->sent_ns);
}

static enum rp_outcome judge(struct link *link, const struct rp_delivery *delivery)
{
    struct load *load = link->load;
    const struct perf_plan *plan = load->plan;
    struct stamp stamp;

    if (!intact(load, delivery->message.body, &stamp)) {
        give_up(load, "message #%" PRIu64 " of %s is damaged, or was not sent by perf; it stays in its queue",
                delivery->id, delivery->message.address);
        return RP_RELEASE;
    }
    note_activity(load);
    if (stamp.run != load->run && plan->producers > 0) {
        load->result->leftovers++;
        return RP_ACK;
    }
    if (plan->producers == 0 && plan->count > 0 && load->acknowledged >= plan->count)
        return RP_RELEASE;
    if (delivery->deliveries <= plan->fail_times) {
        load->result->failed += load->active_ns >= load->measure_ns;
        return RP_FAIL;
    }
    count_acknowledged(link, &stamp);
    return RP_ACK;
}

static void on_ready(void *context, struct rp_subscription *subscription)
{
    struct link *link = context;
    struct rp_delivery *delivery;
    enum rp_code code = rp_take(subscription, &delivery);

    check(link, code);
    if (code != RP_OK || link->load->status != CLI_OK)
        return;
    struct rp_settlement settlement = {.outcome = judge(link, delivery), .batched = true};

    /* The close releases it without a second delivery. */
    if (settlement.outcome != RP_RELEASE)
        rp_settle(delivery, &settlement);
}

static void on_subscribed(void *context, const struct rp_error *error, const char *queue)
{
    struct link *link = context;

    (void)queue;
    if (error != NULL)
        give_up(link->load, "%s", error->text);
}

static void subscribe(struct link *link, size_t consumer)
{
    const struct perf_plan *plan = link->load->plan;
    struct rp_source source = {
        .routing = plan->routing,
        .filter = plan->filter,
        .prefetch = plan->prefetch,
        .ready = on_ready,
        .context = link,
    };
    struct rp_async async = {.done = on_subscribed, .context = link};
    struct rp_subscription *subscription;

    for (size_t queue = consumer % plan->queues; queue < plan->queues; queue += plan->consumers) {
        source.destination = link->load->names[queue];
        check(link, rp_subscribe(link->connection, &source, &async, &subscription));
    }
    check(link, rp_sync(link->connection, NULL));
}

/* The loop */

static bool finished(const struct load *load)
{
    const struct perf_plan *plan = load->plan;

    if (plan->producers > 0)
        return !sending(load) && load->confirmed == load->sent && load->acknowledged >= load->expected;
    if (plan->count > 0 && load->acknowledged >= plan->count)
        return true;
    return load->now_ns >= load->stop_ns || (plan->count == 0 && plan->duration_ms == 0 &&
                                             load->now_ns - load->active_ns > DRAINED_AFTER_MS * NS_PER_MS);
}

static void check_progress(struct load *load)
{
    const struct perf_plan *plan = load->plan;
    bool owed = plan->producers > 0 ? load->confirmed < load->sent || load->acknowledged < load->expected
                                    : plan->count > 0;

    if (!owed && plan->producers > 0)
        load->active_ns = load->now_ns;
    if (owed && (load->now_ns - load->active_ns) / NS_PER_MS > plan->timeout_ms)
        give_up(load,
                "nothing has happened for %" PRId64 " ms: %" PRId64 " sent, %" PRId64 " confirmed, %" PRId64
                " acknowledged",
                plan->timeout_ms, load->sent, load->confirmed, load->acknowledged);
    if (messaging_interrupted())
        load->stop_ns = MIN(load->stop_ns, load->now_ns);
}

static void wait_and_process(struct load *load)
{
    int64_t wait_ns = MESSAGING_SLICE_MS * NS_PER_MS;

    load->now_ns = clock_monotonic_ns();
    for (size_t i = 0; i < load->link_count; i++) {
        const struct link *link = &load->links[i];
        int timeout_ms = rp_timeout_ms(link->connection);

        load->watched[i] =
            (struct pollfd){.fd = rp_fd(link->connection), .events = rp_events(link->connection)};
        if (timeout_ms >= 0)
            wait_ns = MIN(wait_ns, timeout_ms * NS_PER_MS);
        if (i < load->plan->producers && has_room(link))
            wait_ns = MIN(wait_ns, MAX(next_due_ns(load) - load->now_ns, 0));
    }
    ppoll(load->watched, load->link_count, &(struct timespec){.tv_nsec = wait_ns}, NULL);
    for (size_t i = 0; i < load->link_count; i++) {
        struct link *link = &load->links[i];

        if (load->watched[i].revents == 0 && rp_timeout_ms(link->connection) != 0)
            continue;
        link->stalled = load->clock_read = false;
        check(link, rp_process(link->connection));
    }
    load->now_ns = clock_monotonic_ns();
}

static void drive(struct load *load)
{
    for (int64_t progress_ns = load->now_ns + NS_PER_S; load->status == CLI_OK && !finished(load);) {
        produce(load);
        wait_and_process(load);
        check_progress(load);
        if (load->now_ns >= progress_ns) {
            cli_progress("%" PRId64 " confirmed, %" PRId64 " acknowledged", load->confirmed,
                         load->acknowledged);
            progress_ns = load->now_ns + NS_PER_S;
        }
    }
    load->result->missing =
        MAX((load->plan->producers > 0 ? load->expected : load->plan->count) - load->acknowledged, 0);
    load->result->total_ns = MAX(load->result->total_ns, load->result->send_ns);
}

static void start_clock(struct load *load)
{
    const struct perf_plan *plan = load->plan;

    load->start_ns = load->now_ns = load->active_ns = clock_monotonic_ns();
    load->measure_ns = load->start_ns + plan->warmup_ms * NS_PER_MS;
    load->stop_ns = plan->duration_ms > 0 ? load->measure_ns + plan->duration_ms * NS_PER_MS : INT64_MAX;
}

static void load_init(struct load *load)
{
    const struct perf_plan *plan = load->plan;
    size_t body_size = MAX(plan->size, PERF_HEADER_BYTES + UINT8_MAX);

    load->run = random_mix((uint64_t)clock_monotonic_ns() ^ random_mix((uint64_t)getpid()));
    load->links = xcalloc(plan->producers + plan->consumers, sizeof(*load->links));
    load->watched = xcalloc(plan->producers + plan->consumers, sizeof(*load->watched));
    load->names = xcalloc(plan->queues, sizeof(*load->names));
    for (size_t i = 0; i < plan->queues; i++)
        load->names[i] =
            plan->queues > 1 ? xasprintf("%s.%zu", plan->destination, i) : xstrdup(plan->destination);
    load->body = xmalloc(body_size);
    for (size_t i = 0; i < body_size; i++)
        load->body[i] = (char)random_mix(i % UINT8_MAX);
}

static void free_seen(struct idmap *runs)
{
    struct seen *seen;

    idmap_each (seen, runs) {
        free(seen->words);
        free(seen);
    }
    idmap_free(runs);
}

static void load_free(struct load *load)
{
    for (size_t i = 0; i < load->link_count; i++) {
        free(load->links[i].sent_ns);
        free_seen(&load->links[i].seen);
    }
    for (size_t i = 0; i < load->plan->queues; i++)
        free(load->names[i]);
    free_seen(&load->seen);
    free((void *)load->names);
    free(load->links);
    free(load->watched);
    free(load->body);
}

static void connect_all(struct load *load, const struct cli_args *args)
{
    const struct perf_plan *plan = load->plan;

    while (load->status == CLI_OK && load->link_count < plan->producers + plan->consumers) {
        struct link link = {.load = load, .connection = cli_connect(args)};

        if (link.connection == NULL) {
            load->status = CLI_FAILED;
            return;
        }
        if (load->link_count < plan->producers)
            link.sent_ns = xcalloc(plan->window, sizeof(*link.sent_ns));
        load->links[load->link_count++] = link;
    }
}

int perf_run(const struct cli_args *args, const struct perf_plan *plan, struct perf_result *result)
{
    struct load load = {.plan = plan, .result = result};

    load_init(&load);
    connect_all(&load, args);
    messaging_catch_signals();
    /* Linux would otherwise add 50 microseconds to each wait for the next send. */
    prctl(PR_SET_TIMERSLACK, 1);
    /* A drain is under way as soon as it subscribes, whereas producers wait for their consumers. */
    start_clock(&load);
    for (size_t i = plan->producers; load.status == CLI_OK && i < load.link_count; i++)
        subscribe(&load.links[i], i - plan->producers);
    if (plan->producers > 0)
        start_clock(&load);
    drive(&load);
    int status = load.status;

    /* Closing fails whatever is unanswered, which is no news. */
    load.status = CLI_FAILED;
    for (size_t i = 0; i < load.link_count; i++)
        status = messaging_close(load.links[i].connection, status);
    load_free(&load);
    return status;
}
