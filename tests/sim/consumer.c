/* Consuming: every delivery is checked against the model, and every outcome applied to it. */
#include "sim.h"

#include <inttypes.h>

enum place place_of_queue(int queue)
{
    if (queue == QUEUE_DEAD)
        return PLACE_DEAD;
    return queue == QUEUE_EXPIRED ? PLACE_EXPIRED : PLACE_HOME;
}

static int64_t policy_delay_ms(const struct policy *policy, uint32_t failures)
{
    int64_t delay_ms = policy->delay_ms;

    for (uint32_t i = 1; i < failures && delay_ms < policy->max_delay_ms; i++)
        delay_ms *= policy->multiplier;
    return delay_ms;
}

void expect_outcome(struct sim *sim, size_t index, enum outcome outcome, int64_t wished_delay_ms)
{
    struct thing *thing = sim_thing(sim, index);
    struct state state = thing->now;

    sim_trace(sim, "%s #%zu", outcome_name(outcome), index);
    thing->held = false;
    thing->enlisted_by = 0;
    if (outcome == OUTCOME_RELEASE) {
        thing->exposed = false;
        return;
    }
    if (outcome == OUTCOME_ACK) {
        state.place = PLACE_GONE;
    } else if (outcome == OUTCOME_EXPIRED) {
        state.place = PLACE_EXPIRED;
    } else if (outcome == OUTCOME_REJECT || (int)++state.failures >= sim->policy.max_attempts) {
        state.place = PLACE_DEAD;
        sim_count(sim, COUNT_DEAD_LETTERS);
    } else {
        int64_t delay_ms =
            wished_delay_ms >= 0 ? wished_delay_ms : policy_delay_ms(&sim->policy, state.failures);

        state.place = PLACE_HOME;
        state.due = model_after(&sim->model, MIN(delay_ms, sim->policy.max_delay_ms));
        sim_count(sim, COUNT_FAILURES);
    }
    model_change(&sim->model, index, state);
}

static void check_delivery_at_home(struct sim *sim, size_t index, const struct delivery *delivery)
{
    const struct thing *thing = sim_thing(sim, index);
    int64_t early_ms = model_early_ms(&sim->model, thing->now.due);

    if (early_ms > 0)
        sim_fail(sim, "#%zu came %" PRId64 " ms early", index, early_ms);
    if (delivery->count <= thing->now.failures)
        sim_fail(sim, "#%zu has count %" PRIu32 " after %" PRIu32 " failures", index, delivery->count,
                 thing->now.failures);
    if (thing->durable && thing->now.failures > 0 && thing->confirmed.failures != thing->now.failures)
        sim_fail(sim, "#%zu was retried before its failure was synced", index);
    if (thing->exposed && delivery->count == 1)
        sim_fail(sim, "#%zu came again without being flagged as redelivered", index);
}

static void on_deliver(void *context, struct delivery *delivery)
{
    struct worker *worker = context;
    struct sim *sim = worker->sim;
    size_t index = identify(sim, delivery->message, worker->queue);
    struct thing *thing = sim_thing(sim, index);
    enum place place = place_of_queue(worker->queue);

    sim_trace(sim, "deliver #%zu from %s, count %" PRIu32, index, queue_names[worker->queue],
              delivery->count);
    sim->campaign->digest = random_mix(sim->campaign->digest + index) + delivery->count;
    sim_count(sim, COUNT_DELIVERIES);
    model_confirm(&sim->model, store_synced(broker_store(sim->broker)));
    if (place == PLACE_EXPIRED && thing->now.place == PLACE_HOME &&
        model_may_have_expired(&sim->model, thing)) {
        /* The broker moved it unseen, so the move is no action of ours: it may or may not be durable. */
        thing->now.place = PLACE_EXPIRED;
        sim_count(sim, COUNT_EXPIRIES);
    }
    if (thing->now.place != place || (thing->held && worker->manner != MANNER_BROWSING))
        sim_fail(sim, "#%zu was delivered from %s, but it is %s", index, queue_names[worker->queue],
                 thing->held ? "held" : place_name(thing->now.place));
    if (worker->held_count == worker->window)
        sim_fail(sim, "#%zu was delivered without credit", index);
    if (worker->manner == MANNER_SELECTIVE && delivery->message->headers.priority == PRIORITY_DEFAULT)
        sim_fail(sim, "#%zu does not match its consumer's selector", index);
    if (delivery->message->large_bytes > 0)
        read_large(sim, delivery->message, thing->message);
    if (worker->manner == MANNER_BROWSING)
        return;
    if (place == PLACE_HOME)
        check_delivery_at_home(sim, index, delivery);
    if (worker->manner == MANNER_PRESETTLED) {
        /* The broker acknowledges it after this call. Nobody waits for that, so only a later action confirms
         * it. */
        expect_outcome(sim, index, OUTCOME_ACK, -1);
        model_end_action(&sim->model, UINT64_MAX);
        worker->window--;
        return;
    }
    thing->exposed = place == PLACE_HOME;
    thing->held = true;
    delivery->tag = index;
    worker->held[worker->held_count++] = delivery;
}

static bool on_ready(void *context)
{
    const struct worker *worker = context;

    return worker->held_count < worker->window;
}

static void on_drained(void *context)
{
    (void)context;
}

static void on_cancelled(void *context, const struct error *why)
{
    sim_fail(((struct worker *)context)->sim, "a consumer was cancelled: %s", why->text);
}

void worker_open(struct worker *worker, int queue, enum manner manner, size_t window)
{
    static const struct consumer_ops ops = {on_ready, on_deliver, on_drained, on_cancelled};
    struct sim *sim = worker->sim;
    struct error error;
    struct consumer_options options = {.browse = manner == MANNER_BROWSING,
                                       .presettled = manner == MANNER_PRESETTLED};

    if (manner == MANNER_SELECTIVE)
        options.filter = STR("AMQPriority <> 4");
    if (queue == QUEUE_EXTRA && sim_thing(sim, sim->extra_queue)->now.place != PLACE_HOME)
        return;
    sim_trace(sim, "consume from %s, manner %d, window %zu", queue_names[queue], manner, window);
    *worker = (struct worker){
        .sim = sim, .serial = ++sim->last_serial, .queue = queue, .manner = manner, .window = window};
    worker->consumer = consumer_open(sim->session, sim_queue(sim, queue), &options, &ops, worker, &error);
    if (worker->consumer == NULL)
        sim_fail(sim, "no consumer on %s: %s", queue_names[queue], error.text);
    consumer_wake(worker->consumer);
    sim_claim(sim);
}

static bool holds_exactly_one(const struct worker *worker)
{
    for (size_t i = 0; worker->held_count == 1 && i < worker->sim->model.thing_count; i++) {
        if (sim_thing(worker->sim, i)->enlisted_by == worker->serial)
            return false;
    }
    return worker->held_count == 1;
}

void worker_close(struct worker *worker, enum outcome outcome)
{
    struct sim *sim = worker->sim;
    bool charged = holds_exactly_one(worker) && worker->queue < QUEUE_DEAD;

    sim_trace(sim, "close a consumer of %s that holds %zu: %s", queue_names[worker->queue],
              worker->held_count, outcome_name(outcome));
    for (size_t i = 0; i < worker->held_count; i++) {
        size_t thing = worker->held[i]->tag;

        if (outcome == OUTCOME_RELEASE || charged)
            expect_outcome(sim, thing, outcome, -1);
        sim_thing(sim, thing)->held = false;
    }
    worker->held_count = 0;
    consumer_close(&worker->consumer, outcome);
    sim_claim(sim);
}

struct delivery *worker_take(struct worker *worker, size_t place)
{
    struct delivery *delivery = worker->held[place];

    worker->held_count--;
    memmove((void *)(worker->held + place), (void *)(worker->held + place + 1),
            (worker->held_count - place) * sizeof(struct delivery *));
    consumer_wake(worker->consumer);
    return delivery;
}

enum outcome choose_outcome(struct sim *sim)
{
    static const enum outcome outcomes[] = {OUTCOME_ACK,  OUTCOME_ACK,    OUTCOME_ACK,
                                            OUTCOME_ACK,  OUTCOME_FAIL,   OUTCOME_FAIL,
                                            OUTCOME_FAIL, OUTCOME_REJECT, OUTCOME_RELEASE};

    return outcomes[sim_below(sim, COUNT_OF(outcomes))];
}

void worker_settle(struct worker *worker, size_t place, enum outcome outcome)
{
    struct sim *sim = worker->sim;
    struct delivery *delivery = worker_take(worker, place);
    struct settlement settlement = {.outcome = outcome};

    if (worker->queue >= QUEUE_DEAD && outcome != OUTCOME_RELEASE)
        settlement.outcome = OUTCOME_ACK;
    else if (outcome == OUTCOME_REJECT && model_may_have_expired(&sim->model, sim_thing(sim, delivery->tag)))
        settlement.outcome = OUTCOME_EXPIRED;
    if (outcome != OUTCOME_ACK && sim_one_in(sim, 2))
        settlement.reason = sim_one_in(sim, 2) ? STR("the database is down") : STR("no such customer");
    if (settlement.outcome == OUTCOME_FAIL && sim_one_in(sim, 6)) {
        settlement.has_delay = true;
        settlement.delay_ms = (int64_t)sim_below(sim, 4000);
    }
    expect_outcome(sim, delivery->tag, settlement.outcome, settlement.has_delay ? settlement.delay_ms : -1);
    delivery_settle(delivery, &settlement);
    sim_claim(sim);
}
