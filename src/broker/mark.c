/* After a crash, whatever a consumer may have seen must come back flagged as redelivered. Writing that down
 * for each dispatch would cost a sync, so each level journals a mark some way ahead of what it dispatches,
 * and lowers it again when dispatching stops. */
#include "broker/internal.h"

#define STRIDE_MIN 16
#define STRIDE_MAX 16384
#define IDLE_MS 250

void mark_note_admitted(struct queue *queue, const struct entry *entry)
{
    struct level *level = &queue->levels[key_level(entry->node.key)];
    uint64_t ticket = store_ticket(queue->broker->store);

    if (level->batch_ticket != ticket) {
        level->batch_ticket = ticket;
        level->batch_first_key = entry->node.key;
    }
}

static void mark_set(struct queue *queue, unsigned index, uint64_t mark)
{
    struct level *level = &queue->levels[index];

    level->mark = mark;
    level->synced_mark = MIN(level->synced_mark, mark);
    journal_mark(queue, index);
    level->mark_ticket = store_ticket(queue->broker->store);
}

/* Once nothing is held, every delivery that counts is in its entry's own state. */
void marks_lower(struct queue *queue)
{
    for (unsigned i = 0; i < PRIORITY_COUNT; i++) {
        struct level *level = &queue->levels[i];

        if (list_empty(&queue->held))
            level->last_dispatched = 0;

        uint64_t mark = MAX(level_start(i), MAX(level->recovered_mark, level->last_dispatched));

        if (mark < level->mark)
            mark_set(queue, i, mark);
    }
    queue->mark_stride = 0;
}

static void lower_when_idle(struct timer *timer)
{
    struct queue *queue = CONTAINER_OF(timer, struct queue, mark_timer);
    struct runtime *runtime = queue->broker->runtime;

    if (queue->marks_used)
        timer_start(runtime, timer, runtime->now_ms + IDLE_MS, lower_when_idle);
    else
        marks_lower(queue);
    queue->marks_used = false;
}

bool mark_covers(struct queue *queue, const struct entry *entry)
{
    if (!entry->durable || entry->deliveries > 0)
        return true;

    struct broker *broker = queue->broker;
    uint64_t key = entry->node.key;
    struct level *level = &queue->levels[key_level(key)];

    if (level->synced_mark < level->mark && store_synced(broker->store) >= level->mark_ticket)
        level->synced_mark = level->mark;
    if (key > level->mark ||
        (key + queue->mark_stride / 2 > level->mark && level->synced_mark == level->mark)) {
        queue->mark_stride = MIN(MAX(queue->mark_stride * 2, STRIDE_MIN), STRIDE_MAX);
        mark_set(queue, key_level(key), key + queue->mark_stride);
        store_demand(broker->store, level->mark_ticket);
    }
    queue->marks_used = true;
    if (!timer_running(&queue->mark_timer))
        timer_start(broker->runtime, &queue->mark_timer, broker->runtime->now_ms + IDLE_MS, lower_when_idle);

    /* An entry that is not journalled before the mark cannot outlive a crash without it. */
    if (key <= level->synced_mark ||
        (key >= level->batch_first_key && level->batch_ticket >= level->mark_ticket)) {
        level->last_dispatched = MAX(level->last_dispatched, key);
        return true;
    }
    queue_await_sync(queue, level->mark_ticket);
    return false;
}
