/* Expiry is checked at dispatch, and by a sweep when a queue's earliest deadline has passed. A sweep reads
 * only the blocks that hold something expired. */
#include "broker/internal.h"

#define SWEEP_STEPS_A_TURN 1024
#define SWEEP_GAP_MIN_MS 2
/* The pause after a sweep grows with its cost: a millisecond for this many entries read, or held. */
#define VISITS_A_GAP_MS 20
#define ENTRIES_A_GAP_MS 10000

struct sweep {
    bool in_backlog; /* the returned entries come first */
    uint64_t key;
    uint64_t block_last_key; /* 0 between blocks */
    int64_t next_ms;
    uint64_t kept;
};

int64_t expiry_of(const struct queue *queue, const struct message *message)
{
    const struct headers *headers = &message->headers;
    int64_t expires_ms = headers->expires_ms;

    if (headers->exchange.len > 0)
        expires_ms = expiry_for_send(&queue->address->settings, expires_ms, headers->arrived_ms);
    if (expires_ms == 0 || queue->keeps_expired)
        expires_ms = NEVER;
    /* One more millisecond lets a time-to-live of 0 reach a consumer that is ready. */
    if (queue->policy.message_ttl_ms >= 0)
        expires_ms = MIN(expires_ms, add_saturating(headers->arrived_ms + 1, queue->policy.message_ttl_ms));
    return expires_ms;
}

static void sweep_start(struct timer *timer)
{
    struct queue *queue = CONTAINER_OF(timer, struct queue, expiry_timer);

    queue->sweep = xmalloc(sizeof(*queue->sweep));
    *queue->sweep = (struct sweep){.next_ms = NEVER};
    queue->expires_ms = NEVER;
    queue_wake(queue);
}

void sweep_schedule(struct queue *queue)
{
    struct runtime *runtime = queue->broker->runtime;
    int64_t period_ms = queue->broker->config->message_expiry_scan_period_ms;

    if (queue->sweep != NULL || queue->expires_ms == NEVER || period_ms <= 0)
        return;

    /* Never longer than the period, since the wall clock may be stepped meanwhile. */
    int64_t wait_ms = MIN(add_saturating(queue->expires_ms, -runtime->wall_ms), period_ms);

    timer_start(runtime, &queue->expiry_timer,
                MAX(add_saturating(runtime->now_ms, wait_ms), queue->next_sweep_ms), sweep_start);
}

void expiry_watch(struct queue *queue, int64_t expires_ms)
{
    if (expires_ms >= queue->expires_ms)
        return;
    queue->expires_ms = expires_ms;
    sweep_schedule(queue);
}

void expiry_stop(struct queue *queue)
{
    timer_stop(queue->broker->runtime, &queue->expiry_timer);
    free(queue->sweep);
    queue->sweep = NULL;
}

static void sweep_finish(struct queue *queue)
{
    const struct sweep *sweep = queue->sweep;
    int64_t gap_ms = (int64_t)(sweep->kept / VISITS_A_GAP_MS + queue_ready(queue).count / ENTRIES_A_GAP_MS);

    queue->next_sweep_ms =
        queue->broker->runtime->now_ms +
        MIN(gap_ms + SWEEP_GAP_MIN_MS, queue->broker->config->message_expiry_scan_period_ms);
    queue->expires_ms = MIN(queue->expires_ms, sweep->next_ms);
    expiry_stop(queue);
    sweep_schedule(queue);
}

static struct entry *sweep_next(struct queue *queue, struct sweep *sweep)
{
    struct entry *entry = sweep->in_backlog ? NULL : entry_of(tree_ceiling(&queue->returned, sweep->key));

    if (entry != NULL)
        return entry;
    if (!sweep->in_backlog)
        sweep->key = 0;
    sweep->in_backlog = true;
    for (;;) {
        if (sweep->block_last_key != 0) {
            entry = sweep->key <= sweep->block_last_key ? backlog_from(&queue->backlog, sweep->key) : NULL;
            if (entry != NULL && entry->node.key <= sweep->block_last_key)
                return entry;
            backlog_sweep_end(&queue->backlog, sweep->block_last_key);
            sweep->key = sweep->block_last_key + 1;
        }
        sweep->key = backlog_sweep_begin(&queue->backlog, sweep->key, queue->broker->runtime->wall_ms,
                                         &sweep->next_ms);
        if (sweep->key == UINT64_MAX)
            return NULL;
        sweep->block_last_key = sweep->key + BLOCK_KEYS - 1;
    }
}

static void sweep_visit(struct queue *queue, struct sweep *sweep, struct entry *entry)
{
    int64_t expires_ms = expiry_of(queue, entry->message);

    sweep->key = entry->node.key + 1;
    if (expires_ms <= queue->broker->runtime->wall_ms) {
        dead_letter(queue, entry, CAUSE_EXPIRED, NULL, true);
        return;
    }
    sweep->kept++;
    sweep->next_ms = MIN(sweep->next_ms, expires_ms);
    if (entry->place == PLACE_BACKLOG)
        backlog_sweep_keep(&queue->backlog, entry->node.key, expires_ms);
    cache_pass(queue, entry);
}

void sweep_run(struct queue *queue)
{
    if (store_busy(queue->broker->store)) {
        queue_await_sync(queue, store_ticket(queue->broker->store));
        return;
    }
    for (int left = SWEEP_STEPS_A_TURN; left > 0; left--) {
        struct entry *entry = sweep_next(queue, queue->sweep);

        if (entry == NULL) {
            sweep_finish(queue);
            return;
        }
        if (!load_entry(queue, entry))
            return;
        sweep_visit(queue, queue->sweep, entry);
    }
    queue_wake(queue);
}
