/* Judges stored messages for a selector where they were read, so that only those it wants are built. */
#include "broker/internal.h"

/* A message that is wanted gets judged again, so sifting ends once this many more were wanted than not. */
#define WANTED_LEAD_MAX 8

/* With other readers, one read of each message serves them all. */
static const struct consumer *sole_selector(const struct queue *queue, uint64_t id)
{
    const struct consumer *consumer = list_first(&queue->consumers, struct consumer, queue_link);

    if (consumer == NULL || consumer->id != id || consumer->queue_link.next != &queue->consumers)
        return NULL;
    return consumer->filter != NULL && !queue->screened && !queue->policy.last_value ? consumer : NULL;
}

struct sift sift_begin(struct queue *queue, uint64_t consumer_id)
{
    return (struct sift){.queue = queue, .consumer = sole_selector(queue, consumer_id)};
}

bool sift_out(struct sift *sift, struct entry *entry, struct str blob)
{
    struct message view;

    if (sift->consumer == NULL || sift->work >= FILTER_WORK_A_TURN || sift->wanted_lead >= WANTED_LEAD_MAX ||
        entry->place != PLACE_BACKLOG || entry->note != 0 || !message_view(blob, &view))
        return false;
    /* Dispatch removes what has expired, wanted or not. */
    if (expiry_of(sift->queue, &view) <= sift->queue->broker->runtime->wall_ms)
        return false;
    view.arena = sift->arena;

    bool wanted = filter_matches_counting(sift->consumer->filter, &view, &sift->work);

    if (!wanted) {
        entry->unwanted_by = sift->consumer->id;
        backlog_note_print(&sift->queue->backlog, entry->node.key, &view);
    }
    sift->wanted_lead += wanted ? 1 : -1;
    sift->arena = view.arena;
    arena_reset(&sift->arena);
    return !wanted;
}

void sift_end(struct sift *sift)
{
    arena_free(&sift->arena);
}
