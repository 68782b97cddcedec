/* A run: a number of lives of one broker on one disk, each ended by a fault, and then a last one that drains.
 */
#include "sim.h"

#include "base/map.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

const char *const queue_names[QUEUE_COUNT] = {"work", "jobs", "news.a", "news.b", "extra", "DLQ", "expired"};

void sim_fail(const struct sim *sim, const char *format, ...)
{
    va_list arguments;

    printf("FAILED: seed %" PRIu64 ", life %u: ", sim->seed, sim->model.now.life);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\nTo see it again, run with: --seed %" PRIu64 " --runs 1 --trace\n", sim->seed);
    fflush(stdout);
    _Exit(EXIT_FAILURE);
}

void sim_trace(const struct sim *sim, const char *format, ...)
{
    va_list arguments;

    if (!sim->campaign->trace)
        return;
    printf("life %u at %" PRId64 ": ", sim->model.now.life, sim->model.now.true_ms);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

bool sim_doomed(const struct sim *sim)
{
    return fake_disk_halted(sim->disk) || broker_failure(sim->broker) != NULL;
}

struct queue *sim_queue(const struct sim *sim, int queue)
{
    struct queue *found = queue_find(sim->broker, str_from(queue_names[queue]));

    if (found == NULL)
        sim_fail(sim, "the queue %s is gone", queue_names[queue]);
    return found;
}

void sim_claim(struct sim *sim)
{
    uint64_t ticket = broker_claim(sim->broker);

    if (!model_end_action(&sim->model, ticket))
        sim_fail(sim, "a durable change has no ticket to wait for");
    if (ticket != 0 && sim_one_in(sim, 2))
        store_demand(broker_store(sim->broker), ticket);
}

static void report_finding(void *context, enum finding_level level, const char *text)
{
    if (level == FINDING_ERROR)
        sim_fail(context, "%s", text);
}

static struct config *choose_config(struct sim *sim)
{
    static const int64_t delays_ms[] = {0, 10, 300, 2000};
    struct policy *policy = &sim->policy;
    struct buf xml = {0};

    policy->max_attempts = 1 + (int)sim_below(sim, 5);
    policy->delay_ms = delays_ms[sim_below(sim, COUNT_OF(delays_ms))];
    policy->multiplier = 1 + (int)sim_below(sim, 3);
    policy->max_delay_ms = 2000 + (int64_t)sim_below(sim, 5000);
    sim_trace(sim, "policy: %d attempts, %" PRId64 " ms times %d, up to %" PRId64, policy->max_attempts,
              policy->delay_ms, policy->multiplier, policy->max_delay_ms);
    buf_printf(
        &xml,
        "<configuration xmlns='urn:activemq'><core xmlns='urn:activemq:core'>"
        "<security-enabled>false</security-enabled><max-disk-usage>-1</max-disk-usage>"
        "<message-expiry-scan-period>500</message-expiry-scan-period>"
        "<address-settings><address-setting match='#'>"
        "<dead-letter-address>DLQ</dead-letter-address><expiry-address>expired</expiry-address>"
        "<max-delivery-attempts>%d</max-delivery-attempts>"
        "<redelivery-delay>%" PRId64 "</redelivery-delay>"
        "<redelivery-delay-multiplier>%d</redelivery-delay-multiplier>"
        "<max-redelivery-delay>%" PRId64 "</max-redelivery-delay></address-setting>"
        "<address-setting match='expired'><max-delivery-attempts>-1</max-delivery-attempts>"
        "</address-setting></address-settings><addresses>"
        "<address name='work'><anycast><queue name='work'/></anycast></address>"
        "<address name='jobs'><anycast><queue name='jobs'/></anycast></address>"
        "<address name='news'><multicast><queue name='news.a'/><queue name='news.b'/></multicast></address>"
        "<address name='DLQ'><anycast><queue name='DLQ'/></anycast></address>"
        "<address name='expired'><anycast><queue name='expired'/></anycast></address>"
        "</addresses></core></configuration>",
        policy->max_attempts, policy->delay_ms, policy->multiplier, policy->max_delay_ms);
    struct config *config = config_parse(buf_str(&xml), "/simulated/etc/broker.xml",
                                         &(struct config_options){.report = report_finding, .context = sim});

    buf_free(&xml);
    return config;
}

static void reload(struct sim *sim)
{
    struct error error;

    config_unref(&sim->options.config);
    sim->options.config = choose_config(sim);
    if (!broker_reload(sim->broker, sim->options.config, &error))
        sim_fail(sim, "the reload failed: %s", error.text);
    sim_claim(sim);
    sim_count(sim, COUNT_RELOADS);
}

static void one_turn(struct sim *sim, bool *more_r)
{
    *more_r = broker_turn(sim->broker);
    model_confirm(&sim->model, store_synced(broker_store(sim->broker)));
}

static void turn_until_idle(void *context)
{
    struct sim *sim = context;
    bool more = true;

    for (unsigned turns = 0; more && broker_failure(sim->broker) == NULL; turns++) {
        if (turns == 100000)
            sim_fail(sim, "the broker spins");
        one_turn(sim, &more);
    }
}

static void pass_time(struct sim *sim, int64_t ms)
{
    fake_runtime_skip(&sim->fake, ms);
    sim->model.now.true_ms += ms;
    sim->model.now.leaping_ms += ms;
}

static void settle_for(struct sim *sim, int64_t ms, int64_t stride_ms)
{
    for (; ms > 0; ms -= stride_ms) {
        pass_time(sim, stride_ms);
        fake_runtime_settle(&sim->fake);
    }
}

static void step_wall_clock(struct sim *sim)
{
    int64_t ms = (int64_t)sim_below(sim, sim_one_in(sim, 4) ? 3600000 : 5000);

    if (sim_one_in(sim, 2))
        ms = -ms;
    sim_trace(sim, "the wall clock steps by %" PRId64, ms);
    sim->fake.runtime.wall_ms += ms;
    sim->model.now.leaping_ms += MAX(ms, 0);
    sim_count(sim, COUNT_CLOCK_STEPS);
}

static void on_session(void *context, struct session *session, const struct error *error)
{
    struct sim *sim = context;

    if (session == NULL)
        sim_fail(sim, "no session: %s", error->text);
    sim->session = session;
}

static void on_room(void *context)
{
    (void)context;
}

static void on_evict(void *context, const char *reason)
{
    sim_fail(context, "the client was evicted: %s", reason);
}

/* False if a fault that was planned struck first. */
static bool start(struct sim *sim, bool may_fail)
{
    static const struct client_ops ops = {on_room, on_evict};
    struct error error;

    sim->model.now.life++;
    sim_trace(sim, "start");
    /* A monotonic clock means nothing from one boot to the next. */
    sim->fake.runtime.now_ms = 1000 + (int64_t)sim_below(sim, 10000000);
    sim->broker = broker_open(&sim->fake.runtime, &sim->options, &error);
    if (sim->broker == NULL) {
        if (!fake_disk_halted(sim->disk) && !(may_fail && error.code != ERROR_DAMAGED))
            sim_fail(sim, "the broker does not start: %s", error.text);
        return false;
    }
    sim->client = client_open(
        sim->broker, &(struct client_info){.protocol = "simulated", .peer_host = "localhost"}, &ops, sim);
    session_open(sim->client, STR(""), STR(""), on_session, sim);
    fake_runtime_settle(&sim->fake);
    return !sim_doomed(sim) && audit(sim);
}

static void close_client(struct sim *sim)
{
    stop_reading_large(sim);
    if (sim->scan != NULL)
        scan_close(&sim->scan);
    if (sim->client != NULL)
        client_close(&sim->client);
    sim->session = NULL;
    sim->local = NULL;
    sim->local_steps.count = 0;
    sim->branch_open = false;
    for (size_t i = 0; i < WORKERS; i++)
        sim->workers[i] = (struct worker){.sim = sim};
}

static void end_process(struct sim *sim)
{
    struct store_stats stats;

    if (sim->broker != NULL) {
        store_stats(broker_store(sim->broker), &stats);
        sim->campaign->counts[COUNT_CHECKPOINTS] += stats.checkpoints;
        sim->campaign->counts[COUNT_COMPACTIONS] += stats.compacted_bytes > 0;
        sim->campaign->digest += stats.written_bytes;
        fake_runtime_drop_jobs(&sim->fake);
        close_client(sim);
        fake_runtime_drop_jobs(&sim->fake);
        broker_close(&sim->broker);
    }
    fake_runtime_drop_jobs(&sim->fake);
    if (runtime_next_due_ms(&sim->fake.runtime) != INT64_MAX)
        sim_fail(sim, "a timer outlives the broker");
    fake_disk_restart(sim->disk);
    model_end_life(&sim->model);
}

static void stop_cleanly(struct sim *sim)
{
    sim_trace(sim, "stop");
    broker_stop(sim->broker);
    close_client(sim);
    fake_runtime_settle(&sim->fake);
    if (sim_doomed(sim))
        return;
    if (!broker_stopped(sim->broker))
        sim_fail(sim, "the broker does not stop");
    model_confirm(&sim->model, UINT64_MAX);
    sim_count(sim, COUNT_STOPS);
}

static void consume(struct sim *sim)
{
    struct worker *worker = &sim->workers[sim_below(sim, WORKERS)];

    if (worker->consumer == NULL) {
        int queue = (int)sim_below(sim, QUEUE_COUNT);

        enum manner manner = sim_one_in(sim, 4) ? (enum manner)(1 + sim_below(sim, 3)) : MANNER_PLAIN;

        worker_open(worker, queue, manner, 1 + sim_below(sim, sim_one_in(sim, 2) ? 2 : WINDOW_MAX));
    } else if (sim_one_in(sim, 12)) {
        worker_close(worker, sim_one_in(sim, 2) ? OUTCOME_LOST : OUTCOME_RELEASE);
    } else {
        for (size_t count = sim_below(sim, worker->held_count + 1); count > 0; count--) {
            size_t place = sim_one_in(sim, 3) ? sim_below(sim, worker->held_count) : 0;

            worker_settle(worker, place, choose_outcome(sim));
        }
    }
}

static void change_free_space(struct sim *sim)
{
    bool fill = sim_one_in(sim, 2);
    uint64_t filled = fake_disk_used_bytes(sim->disk) + sim_below(sim, 4) * 50 * KIB;

    sim_trace(sim, "the disk is %s", fill ? "filled" : "cleared");
    fake_disk_set_capacity(sim->disk, fill ? MIN(filled, sim->capacity) : sim->capacity);
    sim->campaign->counts[COUNT_FULL_DISKS] += fill;
}

static void act(struct sim *sim)
{
    size_t choice = sim_below(sim, 200 + sim->send_weight);

    if (choice < 140)
        consume(sim);
    else if (choice < 160)
        transact_locally(sim);
    else if (choice < 185)
        transact_with_xa(sim);
    else if (choice < 194)
        operate(sim);
    else if (choice < 197)
        produce_duplicate(sim);
    else if (choice < 198)
        reload(sim);
    else if (choice < 199)
        step_wall_clock(sim);
    else if (choice < 200)
        change_free_space(sim);
    else
        for (size_t count = sim_one_in(sim, 60) ? 40 : 1; count > 0; count--)
            produce(sim, NULL, NULL);
}

/* One turn of the loop, with other threads getting on as far as the seed lets them. */
static void tick(struct sim *sim)
{
    bool more;

    pass_time(sim, (int64_t)sim_below(sim, sim_one_in(sim, 12) ? 2500 : 6));
    runtime_fire_timers(&sim->fake.runtime);
    for (size_t count = sim_below(sim, 6); count > 0 && !sim_doomed(sim); count--)
        fake_runtime_step(&sim->fake);
    for (size_t count = sim_below(sim, 5); count > 0 && !sim_doomed(sim); count--)
        act(sim);
    if (!sim_doomed(sim))
        one_turn(sim, &more);
}

static void live(struct sim *sim)
{
    size_t fate = sim_below(sim, 20);
    size_t operations = sim_below(sim, sim_one_in(sim, 4) ? 12 : 150);
    bool failing = fate < 3;

    if (failing)
        fake_disk_fail_after(sim->disk, operations, fate == 0 ? ENOSPC : EIO);
    else if (fate < 14)
        fake_disk_halt_after(sim->disk, operations);
    bool recovered = start(sim, failing || sim->sent_count == 0);

    for (size_t ticks = sim_below(sim, 120); recovered && ticks > 0 && !sim_doomed(sim); ticks--)
        tick(sim);
    if (sim->broker != NULL && broker_failure(sim->broker) != NULL && !fake_disk_halted(sim->disk)) {
        if (!failing)
            sim_fail(sim, "the broker failed: %s", broker_failure(sim->broker)->text);
        sim_count(sim, COUNT_IO_FAILURES);
    }
    if (recovered && !sim_doomed(sim) && sim_one_in(sim, 6))
        stop_cleanly(sim);
    end_process(sim);
    bool cut = !sim_one_in(sim, failing ? 2 : 8);

    sim_trace(sim, "%s", cut ? "power cut" : "kill");
    sim_count(sim, cut ? COUNT_POWER_CUTS : COUNT_KILLS);
    sim->campaign->counts[COUNT_CUTS_IN_RECOVERY] += cut && !recovered;
    if (cut)
        fake_disk_power_cut(sim->disk);
    pass_time(sim, (int64_t)sim_below(sim, sim_one_in(sim, 4) ? 5000 : 50));
    if (sim_one_in(sim, 30))
        step_wall_clock(sim);
    if (sim_one_in(sim, 3))
        fake_disk_set_capacity(sim->disk, sim->capacity);
}

/* The first thing that a consumer could still get, or NULL. */
static const struct thing *first_left(const struct sim *sim)
{
    for (size_t i = 0; i < sim->model.thing_count; i++) {
        const struct thing *thing = sim_thing(sim, i);

        if (thing->message != 0 && thing->now.place != PLACE_UNBORN && thing->now.place != PLACE_GONE)
            return thing;
    }
    return NULL;
}

static void drain_queue(struct sim *sim, int queue)
{
    struct worker *worker = &sim->workers[0];

    worker_open(worker, queue, MANNER_PLAIN, WINDOW_MAX);
    if (worker->consumer == NULL)
        return;
    for (settle_for(sim, 1, 1); worker->held_count > 0; settle_for(sim, 1, 1)) {
        while (worker->held_count > 0)
            worker_settle(worker, 0, OUTCOME_ACK);
    }
    worker_close(worker, OUTCOME_RELEASE);
}

/* With the faults over, everything must come out, and the disk must be given back. */
static void last_life(struct sim *sim)
{
    struct store_stats stats;

    fake_disk_set_capacity(sim->disk, sim->capacity);
    if (!start(sim, false))
        sim_fail(sim, "the broker failed without a fault");
    for (unsigned ticks = 0; ticks < 50; ticks++)
        tick(sim);
    fake_disk_set_capacity(sim->disk, sim->capacity);
    if (sim->scan != NULL)
        scan_close(&sim->scan);
    finish_transactions(sim);
    for (size_t i = 0; i < WORKERS; i++) {
        if (sim->workers[i].consumer != NULL)
            worker_close(&sim->workers[i], OUTCOME_RELEASE);
    }
    /* Waits for a time of day have grown by whatever the wall clock stepped back. */
    for (int round = 0; round < 16 && first_left(sim) != NULL; round++) {
        settle_for(sim, 1000LL << round, 500LL << round);
        for (int queue = 0; queue < QUEUE_COUNT; queue++)
            drain_queue(sim, queue);
    }
    if (first_left(sim) != NULL)
        sim_fail(sim, "#%zu is %s, but is never delivered", (size_t)(first_left(sim) - sim->model.things),
                 place_name(first_left(sim)->now.place));
    settle_for(sim, 10000, 1000);
    store_stats(broker_store(sim->broker), &stats);
    if (stats.live_bytes > 0 || fake_disk_used_bytes(sim->disk) > 2 * MIB)
        sim_fail(sim, "an empty broker has %" PRIu64 " live bytes, and uses %" PRIu64, stats.live_bytes,
                 fake_disk_used_bytes(sim->disk));
    if (store_space(broker_store(sim->broker)) != STORE_SPACE_OK)
        sim_fail(sim, "an empty broker takes no messages");
    stop_cleanly(sim);
    end_process(sim);
}

void sim_run(struct campaign *campaign, uint64_t seed, unsigned lives)
{
    struct sim *sim = xcalloc(1, sizeof(*sim));

    sim->campaign = campaign;
    sim->seed = seed;
    sim->random.state = random_mix(seed);
    map_seed(seed);
    fake_runtime_init(&sim->fake, seed);
    sim->fake.turn = turn_until_idle;
    sim->fake.context = sim;
    sim->disk = fake_disk_new(seed);
    sim->options.store.directory = "data";
    sim->options.store.disk = fake_disk_table(sim->disk);
    sabotage_apply(sim->options.store.disk, campaign->sabotage);
    sim->options.store.segment_bytes = 16 * KIB << sim_below(sim, 4);
    /* The smaller caches spill almost everything. */
    sim->options.cache_bytes = 2 * KIB << 3 * sim_below(sim, 4);
    sim->options.config = choose_config(sim);
    /* Some runs fill their disk by themselves, and must get out of that unaided. */
    sim->capacity =
        sim_one_in(sim, 4) ? 256 * KIB + 12 * sim->options.store.segment_bytes : (uint64_t)1 << 40;
    fake_disk_set_capacity(sim->disk, sim->capacity);
    sim->send_weight = 20 + (unsigned)sim_below(sim, 120);
    sim->extra_queue = model_add(&sim->model, (struct thing){.durable = true});
    close_client(sim);
    for (unsigned life = 0; life < lives; life++)
        live(sim);
    last_life(sim);
    sim_count(sim, COUNT_RUNS);

    for (size_t i = 0; i < sim->branch_count; i++)
        free(sim->branches[i].steps.items);
    free(sim->branches);
    free(sim->local_steps.items);
    free(sim->sent);
    model_free(&sim->model);
    config_unref(&sim->options.config);
    fake_disk_free(&sim->disk);
    fake_runtime_free(&sim->fake);
    free(sim);
}
