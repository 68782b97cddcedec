/* Operations that go through a queue and do one thing to each chosen message. All give the same result:
 * `matched` messages, of which `changed` were acted on and `skipped` could not be (the first `problem` says
 * why), and `stopped` if it ended early. */
#include "admin/operations.h"
#include "admin/relapse.h"
#include "admin/selection.h"
#include "broker/scan.h"

#define TICK_MS 200
/* How far a paced walk catches up after a delay. */
#define BURST_MS 20
/* An unpaced retry looks at the fate of its messages once in this many. */
#define CHECK_INTERVAL 64
/* After this many messages to a queue with consumers, a retry waits briefly to see how they fare. The waits
 * of one retry add up to PROBE_WAIT_MS at most. */
#define PROBE_MESSAGES 20
#define PROBE_WAIT_MS 250
#define PROBE_POLL_MS 2

enum action {
    ACTION_COUNT,
    ACTION_MOVE,
    ACTION_REMOVE,
    ACTION_EXPIRE,
    ACTION_DEAD_LETTER,
    ACTION_RELEASE,
    ACTION_RETRY,
};

struct change {
    struct admin_call *call;
    enum action action;
    struct scan *scan;
    struct selection selection;
    struct relapse relapse;
    struct str target;
    bool dry_run;
    bool keep_going;
    uint64_t limit;

    double interval_ms; /* 0 when it is not paced */
    double next_ms;
    struct timer pace;
    struct timer tick;
    struct relapse_origin *probed;
    int64_t probe_left_ms;

    uint64_t total;
    uint64_t matched;
    uint64_t changed;
    uint64_t skipped;
    struct error problem;
};

static void change_stop(struct admin_call *call)
{
    struct change *change = call->state;

    timer_stop(broker_runtime(call->broker), &change->pace);
    timer_stop(broker_runtime(call->broker), &change->tick);
    if (change->scan != NULL)
        scan_close(&change->scan);
    selection_free(&change->selection);
    relapse_free(&change->relapse);
}

static json_t *describe_progress(const struct change *change)
{
    json_t *progress = json_object();

    row_count(progress, "matched", change->matched);
    row_count(progress, "changed", change->changed);
    row_count(progress, "skipped", change->skipped);
    row_count(progress, "total", change->total);
    if (change->action == ACTION_RETRY)
        row_count(progress, "dead_again", relapse_dead(&change->relapse));
    return progress;
}

/* An early end is a result too, since the caller needs to know how far it got. */
static void change_end(struct change *change, const struct error *stopped)
{
    struct error ignored;

    relapse_check(&change->relapse, &ignored);
    json_t *result = describe_progress(change);

    row_flag(result, "dry_run", change->dry_run);
    row_optional(result, "problem", str_from(change->problem.text));
    row_optional(result, "stopped", str_from(stopped != NULL ? stopped->text : NULL));
    if (change->action == ACTION_RETRY)
        json_object_set_new(result, "origins", relapse_describe(&change->relapse));
    call_succeed(change->call, result);
}

/* What a dry run can tell of a retry. */
static bool could_retry(const struct change *change, struct str origin, struct error *error)
{
    if (origin.len == 0)
        return error_set(error, ERROR_NOT_FOUND,
                         "the message is no dead letter: it names no queue that it came from");
    const struct queue *queue = queue_find(change->call->broker, origin);

    return queue == NULL || queue_may(change->call->session, PERMISSION_SEND, queue, error);
}

static bool retry(struct change *change, struct message *message, struct relapse_origin **origin_r,
                  struct error *error)
{
    struct str name = selection_origin(message);
    struct relapse_origin *origin = name.len > 0 ? relapse_origin(&change->relapse, name) : NULL;

    if (change->dry_run ? !could_retry(change, name, error)
                        : !scan_retry(change->scan, change->call->session, error))
        return false;
    if (origin != NULL)
        origin->sent++;
    *origin_r = origin;
    return true;
}

static bool move(struct change *change, struct error *error)
{
    struct queue *target = queue_find(change->call->broker, change->target);

    if (target == NULL)
        return error_set(error, ERROR_NO_QUEUE, "the queue '%.*s' is gone", STR_ARG(change->target));
    return scan_move(change->scan, target, error);
}

static bool act(struct change *change, struct message *message, struct relapse_origin **origin_r,
                struct error *error)
{
    if (change->action == ACTION_RETRY)
        return retry(change, message, origin_r, error);
    if (change->dry_run)
        return true;
    if (change->action == ACTION_MOVE)
        return move(change, error);
    if (change->action == ACTION_REMOVE)
        scan_remove(change->scan);
    else if (change->action == ACTION_RELEASE)
        scan_release(change->scan);
    else
        scan_dead_letter(change->scan, change->action == ACTION_EXPIRE ? CAUSE_EXPIRED : CAUSE_REJECTED);
    return true;
}

static void resume(struct timer *timer)
{
    struct change *change = CONTAINER_OF(timer, struct change, pace);
    struct runtime *runtime = broker_runtime(change->call->broker);
    struct error why;

    if (change->probed != NULL && !relapse_check_origin(&change->relapse, change->probed, &why)) {
        change_end(change, &why);
    } else if (change->probed != NULL && relapse_pending(change->probed) && change->probe_left_ms > 0) {
        change->probe_left_ms -= PROBE_POLL_MS;
        timer_start(runtime, timer, runtime->now_ms + PROBE_POLL_MS, resume);
    } else {
        change->probed = NULL;
        scan_resume(change->scan);
    }
}

static enum scan_step keep_pace(struct change *change)
{
    struct runtime *runtime = broker_runtime(change->call->broker);

    if (change->interval_ms == 0 && change->probed == NULL)
        return SCAN_CONTINUE;
    change->next_ms = MAX(change->next_ms, (double)(runtime->now_ms - BURST_MS)) + change->interval_ms;
    if (change->next_ms <= (double)runtime->now_ms && change->probed == NULL)
        return SCAN_CONTINUE;
    timer_start(runtime, &change->pace, (int64_t)change->next_ms + 1, resume);
    return SCAN_PAUSE;
}

/* Counts what came of one message. False, with `error` saying why, if the walk must stop. */
static bool process(struct change *change, struct message *message, bool *acted_r, struct error *error)
{
    struct relapse_origin *origin = NULL;

    change->matched++;
    *acted_r = act(change, message, &origin, error);
    if (!*acted_r) {
        if (change->skipped++ == 0)
            change->problem = *error;
        /* A move has one target, so the rest would fare the same. */
        return change->action != ACTION_MOVE;
    }
    if (change->dry_run)
        return true;
    change->changed++;
    call_claim(change->call);
    if (origin == NULL || change->keep_going)
        return true;
    if (origin->sent == PROBE_MESSAGES && change->probe_left_ms > 0)
        change->probed = origin;
    return (change->interval_ms == 0 && origin->sent % CHECK_INTERVAL != 0) ||
           relapse_check_origin(&change->relapse, origin, error);
}

static enum scan_step visit(void *context, struct scan *scan, const struct scanned *scanned)
{
    struct change *change = context;
    struct error error;
    bool acted = false;

    (void)scan;
    if (selection_takes(&change->selection, scanned->message) &&
        !process(change, scanned->message, &acted, &error))
        change_end(change, &error);
    else if (change->matched - change->skipped == change->limit || selection_exhausted(&change->selection))
        change_end(change, NULL);
    else if (acted)
        return keep_pace(change);
    return SCAN_CONTINUE;
}

static void done(void *context, const struct error *error)
{
    struct change *change = context;

    if (error != NULL && change->changed == 0) {
        change->call->error = *error;
        call_fail(change->call);
        return;
    }
    change_end(change, error);
}

static bool check_target(struct admin_call *call, const struct queue *source)
{
    const struct queue *target = call_queue(call, "to");

    if (target == source)
        return error_set(&call->error, ERROR_INVALID,
                         "messages cannot be moved to the queue that they are in");
    return target != NULL && queue_may(call->session, PERMISSION_SEND, target, &call->error);
}

/* The queue, if the caller may do this to it. */
static struct queue *permitted_queue(struct admin_call *call, enum action action)
{
    struct queue *queue = call_queue(call, "queue");
    enum permission needed = action == ACTION_COUNT ? PERMISSION_BROWSE : PERMISSION_CONSUME;

    if (queue == NULL || !queue_may(call->session, needed, queue, &call->error) ||
        (action == ACTION_MOVE && !check_target(call, queue)))
        return NULL;
    return queue;
}

/* Permissions are checked again, since a paced walk may outlast them. */
static void tick(struct timer *timer)
{
    struct change *change = CONTAINER_OF(timer, struct change, tick);
    struct admin_call *call = change->call;
    struct runtime *runtime = broker_runtime(call->broker);

    if (!call_permitted(call) || permitted_queue(call, change->action) == NULL ||
        (!relapse_check(&change->relapse, &call->error) && !change->keep_going)) {
        change_end(change, &call->error);
        return;
    }
    timer_start(runtime, timer, runtime->now_ms + TICK_MS, tick);
    if (call->reply.progress == NULL)
        return;
    json_t *progress = describe_progress(change);

    call->reply.progress(call->context, progress);
    json_decref(progress);
}

static struct change *change_create(struct admin_call *call, enum action action, const struct queue *queue)
{
    struct change *change = arena_alloc(&call->arena, sizeof(*change));
    struct queue_stats stats;

    queue_stats(queue, &stats);
    change->call = call;
    change->action = action;
    change->target = call_text(call, "to");
    change->dry_run = action == ACTION_COUNT || call_flag(call, "dry_run");
    change->keep_going = change->dry_run || call_flag(call, "keep_going");
    change->limit = call_has(call, "limit") ? call_number(call, "limit") : UINT64_MAX;
    change->total = action == ACTION_RELEASE ? stats.scheduled : stats.messages;
    if (call_number(call, "rate") > 0 && !change->dry_run)
        change->interval_ms = 1000.0 / (double)call_number(call, "rate");
    change->next_ms = (double)broker_runtime(call->broker)->now_ms;
    change->probe_left_ms = PROBE_WAIT_MS;
    selection_init(&change->selection, call);
    relapse_init(&change->relapse, call);
    call->state = change;
    call->stop = change_stop;
    return change;
}

static void change_start(struct admin_call *call, enum action action)
{
    static const struct scan_ops ops = {visit, done};
    const struct scan_options options = {.filter = call_text(call, "filter"),
                                         .only_waiting = action == ACTION_RELEASE};
    struct runtime *runtime = broker_runtime(call->broker);
    struct queue *queue = permitted_queue(call, action);

    if (queue == NULL) {
        call_fail(call);
        return;
    }
    struct change *change = change_create(call, action, queue);

    change->scan = scan_open(queue, &options, &ops, change, &call->error);
    if (change->scan == NULL) {
        call_fail(call);
    } else if (change->limit == 0) {
        change_end(change, NULL);
    } else {
        call_log(call, "started", NULL);
        timer_start(runtime, &change->tick, runtime->now_ms + TICK_MS, tick);
    }
}

/* For what may lose messages: a forgotten filter must not mean all of them. */
static void change_start_guarded(struct admin_call *call, enum action action)
{
    if (selection_given(call) || call_flag(call, "all") || call_flag(call, "dry_run")) {
        change_start(call, action);
        return;
    }
    error_set(&call->error, ERROR_INVALID, "say which messages, by id, filter or group; or ask for all");
    call_fail(call);
}

void admin_message_count(struct admin_call *call)
{
    change_start(call, ACTION_COUNT);
}

void admin_message_move(struct admin_call *call)
{
    change_start(call, ACTION_MOVE);
}

void admin_message_remove(struct admin_call *call)
{
    change_start_guarded(call, ACTION_REMOVE);
}

void admin_message_expire(struct admin_call *call)
{
    change_start_guarded(call, ACTION_EXPIRE);
}

void admin_message_dead_letter(struct admin_call *call)
{
    change_start_guarded(call, ACTION_DEAD_LETTER);
}

void admin_waiting_release(struct admin_call *call)
{
    change_start(call, ACTION_RELEASE);
}

void admin_dlq_retry(struct admin_call *call)
{
    change_start(call, ACTION_RETRY);
}
