/* Which messages stay in memory. The limits are multiples of one size: what is needed soon, or would have to
 * be written first, may use more of it. */
#include "broker/internal.h"

#define SHORT_QUEUE_ENTRIES 8

size_t cache_idle_allowance(const struct broker *broker, const struct entry *entry)
{
    return entry->blob != 0 ? broker->cache_bytes / 2 : broker->cache_bytes * 4;
}

size_t cache_large_allowance(const struct broker *broker)
{
    return broker->cache_bytes * 10;
}

static size_t allowance(const struct queue *queue, const struct entry *entry)
{
    size_t cache_bytes = queue->broker->cache_bytes;

    if (entry->place == PLACE_WAITING || entry->place == PLACE_PENDING || queue->consumer_count == 0)
        return cache_idle_allowance(queue->broker, entry);
    if (queue_ready(queue).count == 1)
        return SIZE_MAX;
    /* A few large messages fill any ordinary allowance, though their consumer is not behind. */
    if (entry->message->large_bytes > 0 && queue_ready(queue).count <= SHORT_QUEUE_ENTRIES)
        return cache_large_allowance(queue->broker);
    if (entry->place == PLACE_RETURNED || queue->amounts[PLACE_BACKLOG].bytes < cache_bytes / 8)
        return cache_bytes * 8;
    return entry->blob != 0 ? cache_bytes : cache_bytes * 4;
}

static void evict(struct queue *queue, struct entry *entry)
{
    if (entry->place == PLACE_BACKLOG)
        backlog_note_print(&queue->backlog, entry->node.key, entry->message);
    entry_evict(queue->broker, entry);
}

void cache_place(struct queue *queue, struct entry *entry)
{
    if (entry->message != NULL && queue->broker->memory > allowance(queue, entry))
        evict(queue, entry);
}

void cache_pass(struct queue *queue, struct entry *entry)
{
    struct broker *broker = queue->broker;

    if (entry->message != NULL) {
        if (broker->memory <= (entry->blob != 0 ? broker->cache_bytes : broker->cache_bytes * 4))
            return;
        evict(queue, entry);
    }
    if (entry->place == PLACE_BACKLOG)
        backlog_pack_behind(&queue->backlog, entry->node.key);
}
