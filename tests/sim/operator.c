/* What an operator does: replaying dead letters, making and removing queues, and looking at everything. */
#include "sim.h"

#include <inttypes.h>

static void on_scan_done(void *context, const struct error *error)
{
    struct sim *sim = context;

    if (error != NULL && !sim_doomed(sim))
        sim_fail(sim, "%s cannot be read: %s", queue_names[sim->scanned_queue], error->text);
    sim->scan_over = true;
}

static void start_scan(struct sim *sim, int queue, const struct scan_ops *ops)
{
    struct error error;

    sim->scanned_queue = queue;
    sim->scan_over = false;
    sim->scan = scan_open(sim_queue(sim, queue), &(struct scan_options){0}, ops, sim, &error);
    if (sim->scan == NULL)
        sim_fail(sim, "%s cannot be scanned: %s", queue_names[queue], error.text);
}

static void replay(struct sim *sim, struct scan *scan, size_t thing)
{
    struct error error;

    sim_trace(sim, "replay #%zu", thing);
    if (scan_retry(scan, sim->session, &error)) {
        model_change(&sim->model, thing, (struct state){.place = PLACE_HOME});
        sim_count(sim, COUNT_REPLAYS);
    } else if (error.code != ERROR_FULL) {
        sim_fail(sim, "#%zu cannot be replayed: %s", thing, error.text);
    }
}

static enum scan_step meddle(void *context, struct scan *scan, const struct scanned *scanned)
{
    struct sim *sim = context;
    size_t index = identify(sim, scanned->message, sim->scanned_queue);
    const struct thing *thing = sim_thing(sim, index);
    struct state state = thing->now;

    if (state.place != place_of_queue(sim->scanned_queue) || thing->held)
        sim_fail(sim, "#%zu was listed in %s, but it is %s", index, queue_names[sim->scanned_queue],
                 thing->held ? "held" : place_name(state.place));
    if (state.place == PLACE_HOME && scanned->failures != state.failures)
        sim_fail(sim, "#%zu was listed with %" PRIu32 " failures, not %" PRIu32, index, scanned->failures,
                 state.failures);
    if (state.place == PLACE_DEAD && thing->queue != QUEUE_EXTRA && sim_one_in(sim, 2)) {
        replay(sim, scan, index);
    } else if (sim_one_in(sim, 30)) {
        scan_remove(scan);
        expect_outcome(sim, index, OUTCOME_ACK, -1);
    } else if (state.place == PLACE_HOME && sim_one_in(sim, 30)) {
        scan_dead_letter(scan, CAUSE_REJECTED);
        expect_outcome(sim, index, OUTCOME_REJECT, -1);
    } else if (state.place == PLACE_HOME && scanned->due_ms != 0 && sim_one_in(sim, 4)) {
        sim_trace(sim, "end the wait of #%zu", index);
        scan_release(scan);
        state.due = (struct moment){0};
        model_change(&sim->model, index, state);
    }
    sim_claim(sim);
    return SCAN_CONTINUE;
}

static void expect_extra_emptied(struct sim *sim)
{
    for (size_t i = 0; i < sim->model.thing_count; i++) {
        const struct thing *thing = sim_thing(sim, i);

        if (thing->queue == QUEUE_EXTRA && thing->now.place == PLACE_HOME && !thing->held)
            model_change(&sim->model, i, (struct state){.place = PLACE_GONE});
    }
}

static bool change_extra_queue(struct sim *sim, struct error *error)
{
    const struct queue_spec spec = {.name = STR_INIT("extra"), .routing = ROUTING_ANYCAST, .durable = true};
    uint64_t count;

    if (sim_thing(sim, sim->extra_queue)->now.place != PLACE_HOME) {
        sim_trace(sim, "create extra");
        if (queue_create(sim->session, &spec, error) == NULL)
            return error->code == ERROR_FULL;
        model_change(&sim->model, sim->extra_queue, (struct state){.place = PLACE_HOME});
        return true;
    }
    if (sim_one_in(sim, 2)) {
        sim_trace(sim, "purge extra");
        expect_extra_emptied(sim);
        return queue_purge(sim->session, sim_queue(sim, QUEUE_EXTRA), &count, error);
    }
    for (size_t i = 0; i < WORKERS; i++) {
        if (sim->workers[i].consumer != NULL && sim->workers[i].queue == QUEUE_EXTRA)
            worker_close(&sim->workers[i], OUTCOME_RELEASE);
    }
    sim_trace(sim, "delete extra");
    expect_extra_emptied(sim);
    model_change(&sim->model, sim->extra_queue, (struct state){.place = PLACE_GONE});
    return queue_delete(sim->session, sim_queue(sim, QUEUE_EXTRA), error);
}

void operate(struct sim *sim)
{
    static const struct scan_ops ops = {meddle, on_scan_done};
    struct error error;

    if (sim->scan != NULL && (sim->scan_over || sim_one_in(sim, 3)))
        scan_close(&sim->scan);
    if (sim_one_in(sim, 4)) {
        if (!change_extra_queue(sim, &error))
            sim_fail(sim, "extra cannot be changed: %s", error.text);
        sim_claim(sim);
    } else if (sim->scan == NULL) {
        start_scan(sim, sim_one_in(sim, 2) ? QUEUE_DEAD : (int)sim_below(sim, QUEUE_EXTRA), &ops);
    }
}

static enum scan_step note_seen(void *context, struct scan *scan, const struct scanned *scanned)
{
    struct sim *sim = context;
    size_t index = identify(sim, scanned->message, sim->scanned_queue);
    struct thing *thing = sim_thing(sim, index);

    (void)scan;
    if (thing->seen_place != PLACE_GONE)
        sim_fail(sim, "#%zu is %s, and in %s too", index, place_name(thing->seen_place),
                 queue_names[sim->scanned_queue]);
    thing->seen_place = place_of_queue(sim->scanned_queue);
    thing->seen_failures = scanned->failures;
    sim->campaign->digest = random_mix(sim->campaign->digest + index) + scanned->deliveries;
    return SCAN_CONTINUE;
}

static void note_prepared(void *context, const struct xid *xid)
{
    struct sim *sim = context;
    size_t number = SIZE_MAX;

    if (xid->global.len == sizeof(number))
        memcpy(&number, xid->global.ptr, sizeof(number));
    if (number >= sim->branch_count)
        sim_fail(sim, "a branch is prepared that was never started");
    sim_thing(sim, sim->branches[number].thing)->seen_place = PLACE_HOME;
    sim_count(sim, COUNT_RECOVERED_BRANCHES);
}

static bool look_at_queue(struct sim *sim, int queue)
{
    static const struct scan_ops ops = {note_seen, on_scan_done};

    start_scan(sim, queue, &ops);
    /* The clock stands still, so that nothing expires between the look at one queue and the next. */
    fake_runtime_settle(&sim->fake);
    if (!sim->scan_over && !sim_doomed(sim))
        sim_fail(sim, "the scan of %s has stalled", queue_names[queue]);
    scan_close(&sim->scan);
    return !sim_doomed(sim);
}

static void check_counts(struct sim *sim)
{
    uint64_t counts[QUEUE_COUNT] = {0};

    for (size_t i = 0; i < sim->model.thing_count; i++) {
        const struct thing *thing = sim_thing(sim, i);

        if (thing->message != 0 && (thing->seen_place == PLACE_HOME || thing->now.place == PLACE_LOCKED))
            counts[thing->queue]++;
        counts[QUEUE_DEAD] += thing->seen_place == PLACE_DEAD;
        counts[QUEUE_EXPIRED] += thing->seen_place == PLACE_EXPIRED;
    }
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        struct queue_stats stats = {0};

        if (queue != QUEUE_EXTRA || sim_thing(sim, sim->extra_queue)->now.place == PLACE_HOME)
            queue_stats(sim_queue(sim, queue), &stats);
        if (stats.messages != counts[queue])
            sim_fail(sim, "%s counts %" PRIu64 " messages, but holds %" PRIu64, queue_names[queue],
                     stats.messages, counts[queue]);
    }
}

bool audit(struct sim *sim)
{
    bool has_extra = queue_find(sim->broker, STR("extra")) != NULL;
    size_t culprit = 0;

    for (size_t i = 0; i < sim->model.thing_count; i++)
        sim_thing(sim, i)->seen_place = PLACE_GONE;
    if (has_extra)
        sim_thing(sim, sim->extra_queue)->seen_place = PLACE_HOME;
    xa_recover(sim->session, note_prepared, sim);
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        if ((queue != QUEUE_EXTRA || has_extra) && !look_at_queue(sim, queue))
            return false;
    }
    if (!model_reconcile(&sim->model, &culprit)) {
        const struct thing *thing = sim_thing(sim, culprit);

        sim_fail(sim,
                 "after the restart #%zu is %s with %" PRIu32 " failures, but should be %s with %" PRIu32,
                 culprit, place_name(thing->seen_place), thing->seen_failures, place_name(thing->now.place),
                 thing->now.failures);
    }
    check_counts(sim);
    return true;
}
