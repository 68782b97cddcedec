/* Local transactions and XA branches. A branch's xid is its number. */
#include "sim.h"

#define NO_TIMEOUT_MS INT32_MAX

void steps_add(struct steps *steps, struct step step)
{
    steps->items = array_grow(steps->items, &steps->capacity, steps->count + 1, sizeof(step));
    steps->items[steps->count++] = step;
}

struct xid branch_xid(const size_t *number)
{
    return (struct xid){7, str_make(number, sizeof(*number)), STR("branch")};
}

static void add_step(struct sim *sim, struct transaction *transaction, struct steps *steps)
{
    struct worker *worker = &sim->workers[sim_below(sim, WORKERS)];

    if (worker->held_count == 0 || worker->queue >= QUEUE_EXTRA) {
        produce(sim, transaction, steps);
        return;
    }
    struct delivery *delivery = worker_take(worker, sim_below(sim, worker->held_count));
    /* A prepared branch stores no outcome but the ack, which is all that XA clients enlist. */
    bool ack = transaction != sim->local || sim_one_in(sim, 2);
    struct settlement settlement = {.outcome = ack ? OUTCOME_ACK : choose_outcome(sim)};

    sim_trace(sim, "enlist #%zu: %s", (size_t)delivery->tag, outcome_name(settlement.outcome));
    steps_add(steps, (struct step){.thing = delivery->tag, .outcome = settlement.outcome});
    sim_thing(sim, delivery->tag)->enlisted_by = worker->serial;
    sim_thing(sim, delivery->tag)->exposed &= settlement.outcome != OUTCOME_RELEASE;
    transaction_settle(transaction, delivery, &settlement);
    sim_claim(sim);
}

static void expect_rolled_back(struct sim *sim, const struct step *step)
{
    struct state state = sim_thing(sim, step->thing)->now;

    if (sim_thing(sim, step->thing)->enlisted_by != 0) {
        expect_outcome(sim, step->thing, step->outcome == OUTCOME_RELEASE ? OUTCOME_RELEASE : OUTCOME_FAIL,
                       -1);
        return;
    }
    /* The broker's own crash left the branch in doubt, and that is no failure of the message. */
    state.place = PLACE_HOME;
    model_change(&sim->model, step->thing, state);
}

static void expect_end(struct sim *sim, const struct steps *steps, bool committed)
{
    sim->campaign->counts[COUNT_COMMITS] += committed;
    for (size_t i = 0; i < steps->count; i++) {
        const struct step *step = &steps->items[i];

        /* It was not durable, and went with an earlier process. */
        if (sim_thing(sim, step->thing)->now.place == PLACE_GONE)
            continue;
        if (!step->send && committed)
            expect_outcome(sim, step->thing, step->outcome, -1);
        else if (!step->send)
            expect_rolled_back(sim, step);
        else if (committed)
            model_change(&sim->model, step->thing, (struct state){.place = PLACE_HOME, .due = step->due});
    }
    sim_claim(sim);
}

static void end_locally(struct sim *sim, bool commit)
{
    struct error error;

    sim_trace(sim, "%s", commit ? "commit" : "roll back");
    if (!commit)
        transaction_rollback(sim->local);
    else if (!transaction_commit(sim->local, &error))
        commit = false;
    expect_end(sim, &sim->local_steps, commit);
    sim->local_steps.count = 0;
}

void transact_locally(struct sim *sim)
{
    struct error error;

    if (sim->local == NULL && (sim->local = transaction_open(sim->session, &error)) == NULL)
        sim_fail(sim, "no transaction: %s", error.text);
    for (size_t count = sim_below(sim, 4); count > 0; count--)
        add_step(sim, sim->local, &sim->local_steps);
    if (sim_one_in(sim, 2))
        end_locally(sim, !sim_one_in(sim, 4));
}

static void expect_ok(struct sim *sim, enum xa_code code, const struct error *error)
{
    if (code != XA_OK)
        sim_fail(sim, "XA code %d: %s", code, error->text);
}

static void start_branch(struct sim *sim)
{
    size_t number = sim->branch_count++;
    struct xid xid = branch_xid(&number);
    struct error error;

    sim->branches =
        array_grow(sim->branches, &sim->branch_capacity, sim->branch_count, sizeof(struct branch));
    sim->branches[number] = (struct branch){.thing = model_add(&sim->model, (struct thing){.durable = true})};
    sim_trace(sim, "start branch #%zu", sim->branches[number].thing);
    expect_ok(sim, xa_start(sim->session, &xid, NO_TIMEOUT_MS, &error), &error);
    sim->branch_open = true;
}

static bool has_durable_step(const struct sim *sim, const struct steps *steps)
{
    for (size_t i = 0; i < steps->count; i++) {
        if (sim_thing(sim, steps->items[i].thing)->durable)
            return true;
    }
    return false;
}

static void expect_prepared(struct sim *sim, const struct branch *branch)
{
    model_change(&sim->model, branch->thing, (struct state){.place = PLACE_HOME});
    for (size_t i = 0; i < branch->steps.count; i++) {
        const struct step *step = &branch->steps.items[i];
        struct state state = sim_thing(sim, step->thing)->now;

        state.place = PLACE_LOCKED;
        if (!step->send)
            model_change(&sim->model, step->thing, state);
    }
    sim_claim(sim);
}

static void end_open_branch(struct sim *sim)
{
    size_t number = sim->branch_count - 1;
    const struct branch *branch = &sim->branches[number];
    struct xid xid = branch_xid(&number);
    struct error error;
    bool two_phases = has_durable_step(sim, &branch->steps) && !sim_one_in(sim, 5);
    bool commit = two_phases || !sim_one_in(sim, 3);

    sim->branch_open = false;
    sim_trace(sim, "end branch #%zu: two phases %d, commit %d", branch->thing, two_phases, commit);
    expect_ok(sim, xa_end(sim->session, &xid, false, &error), &error);
    if (!commit) {
        expect_ok(sim, xa_rollback(sim->session, &xid, &error), &error);
        expect_end(sim, &branch->steps, false);
        return;
    }
    enum xa_code code =
        two_phases ? xa_prepare(sim->session, &xid, &error) : xa_commit(sim->session, &xid, true, &error);

    /* A send that a full disk refused may have doomed it. */
    if (code != XA_RBROLLBACK)
        expect_ok(sim, code, &error);
    if (two_phases && code == XA_OK)
        expect_prepared(sim, branch);
    else
        expect_end(sim, &branch->steps, code == XA_OK);
}

static void decide(struct sim *sim, size_t number)
{
    const struct branch *branch = &sim->branches[number];
    struct xid xid = branch_xid(&number);
    struct error error;
    bool commit = !sim_one_in(sim, 3);

    if (sim_thing(sim, branch->thing)->now.place != PLACE_HOME)
        return;
    sim_trace(sim, "%s branch #%zu", commit ? "commit" : "roll back", branch->thing);
    expect_ok(sim,
              commit ? xa_commit(sim->session, &xid, false, &error) : xa_rollback(sim->session, &xid, &error),
              &error);
    model_change(&sim->model, branch->thing, (struct state){.place = PLACE_GONE});
    expect_end(sim, &branch->steps, commit);
}

void transact_with_xa(struct sim *sim)
{
    if (sim->branch_count > 0 && sim_one_in(sim, 2)) {
        size_t reach = sim_one_in(sim, 4) ? 30 : 3;

        decide(sim, sim->branch_count - 1 - sim_below(sim, MIN(sim->branch_count, reach)));
        return;
    }
    if (!sim->branch_open)
        start_branch(sim);
    size_t number = sim->branch_count - 1;
    struct xid xid = branch_xid(&number);

    for (size_t count = sim_below(sim, 4); count > 0; count--) {
        struct transaction *transaction = xa_find(sim->session, &xid);

        if (transaction == NULL)
            sim_fail(sim, "branch #%zu has vanished", sim->branches[number].thing);
        add_step(sim, transaction, &sim->branches[number].steps);
    }
    if (sim_one_in(sim, 2))
        end_open_branch(sim);
}

void finish_transactions(struct sim *sim)
{
    if (sim->local != NULL)
        end_locally(sim, true);
    if (sim->branch_open)
        end_open_branch(sim);
    for (size_t number = 0; number < sim->branch_count; number++)
        decide(sim, number);
}
