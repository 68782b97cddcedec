/* Chooses the next entry for each consumer in turn. A consumer that cannot take an entry moves its own cursor
 * past it, so that selectors and groups read a deep backlog once. */
#include "broker/internal.h"

#define STEPS_A_TURN 2048
/* A consumer that settles nothing cannot pin more than this. */
#define HELD_BYTES_MAX (256 * MIB)
#define HELD_COUNT_MAX 1000000
/* Nor can many on one connection. Beyond it each gets one message at a time, so that none starves. */
#define CLIENT_HELD_BYTES_MAX (512 * MIB)

enum pick {
    PICK_FOUND,
    PICK_NONE,
    PICK_LATER, /* something will wake the queue */
    PICK_AGAIN,
};

void queue_wake(struct queue *queue)
{
    if (list_linked(&queue->busy_link) || queue->address == NULL)
        return;
    list_append(&queue->broker->busy_queues, &queue->busy_link);
    if (!list_empty(&queue->awake))
        prefetch_object(list_first(&queue->awake, struct consumer, turn_link), sizeof(struct consumer));
}

void queue_await_sync(struct queue *queue, uint64_t ticket)
{
    store_demand(queue->broker->store, ticket);
    if (!list_linked(&queue->syncing_link))
        list_append(&queue->broker->syncing_queues, &queue->syncing_link);
}

/* Such a consumer leaves entries where they are, and must not meet them twice. */
static bool only_reads(const struct consumer *consumer)
{
    return consumer->options.browse || consumer->queue->policy.non_destructive;
}

void cursors_rewind_from(struct queue *queue, uint64_t key)
{
    if (key == UINT64_MAX)
        return;
    list_each (consumer, &queue->consumers, struct consumer, queue_link) {
        for (unsigned level = key_level(key); level < PRIORITY_COUNT && !only_reads(consumer); level++) {
            struct cursor *cursor = &consumer->cursors[level];

            *cursor = (struct cursor){MIN(cursor->backlog, key), MIN(cursor->returned, key)};
        }
    }
    queue_wake(queue);
}

void cursors_rewind(struct queue *queue)
{
    cursors_rewind_from(queue, 0);
    queue->passed_over = false;
}

void cursors_rewind_to(struct queue *queue, uint64_t returned_key)
{
    if (!queue->passed_over || breaker_is_open(queue))
        return;
    list_each (consumer, &queue->consumers, struct consumer, queue_link) {
        struct cursor *cursor = &consumer->cursors[key_level(returned_key)];

        if (!only_reads(consumer))
            cursor->returned = MIN(cursor->returned, returned_key);
    }
}

static void cursor_pass(struct consumer *consumer, const struct entry *entry)
{
    struct cursor *cursor = &consumer->cursors[key_level(entry->node.key)];

    if (entry->place == PLACE_BACKLOG)
        cursor->backlog = entry->node.key + 1;
    if (entry->place == PLACE_RETURNED || consumer->options.browse)
        cursor->returned = entry->node.key + 1;
    consumer->queue->passed_over |= entry->place == PLACE_RETURNED;
}

/* A wildcard subscription is no way around the permissions of the addresses that it covers, and neither is
 * what it parks. */
static bool consumer_may_see(const struct consumer *consumer, const struct message *message)
{
    const struct queue *queue = consumer->queue;
    struct str address = queue->origin.guard.len > 0
                             ? props_text(message->overlay.properties, STR(PROPERTY_ORIG_ADDRESS))
                             : origin_address(queue, message);
    struct error ignored;

    return session_may(consumer->session, consumer->options.browse ? PERMISSION_BROWSE : PERMISSION_CONSUME,
                       address, STR(""), &ignored);
}

static bool consumer_wants(const struct consumer *consumer, const struct entry *entry)
{
    if (consumer->filter != NULL &&
        !filter_matches_counting(consumer->filter, entry->message, &consumer->queue->broker->filter_work))
        return false;
    if (consumer->queue->screened && !consumer_may_see(consumer, entry->message))
        return false;
    return only_reads(consumer) ||
           (group_admits(consumer, entry) && idmap_get(&consumer->refused, entry->node.key) == NULL);
}

/* An open breaker probes with a different message each time: untried ones first, then the others in a circle.
 */
static struct entry *probe_candidate(struct consumer *consumer, unsigned level)
{
    struct queue *queue = consumer->queue;
    struct cursor *cursor = &consumer->cursors[level];
    struct entry *fresh = backlog_from(&queue->backlog, MAX(cursor->backlog, level_start(level)));

    if (fresh != NULL && (fresh->message == NULL || fresh->message->headers.group.len == 0))
        return fresh;
    return queue_first_ready(queue, level, *cursor, true);
}

static struct entry *candidate(struct consumer *consumer)
{
    struct queue *queue = consumer->queue;

    if (queue->prime_suspect != 0 && !only_reads(consumer)) {
        struct entry *entry = entry_of(tree_find(&queue->returned, queue->prime_suspect));

        if (entry != NULL && (entry->message == NULL || consumer_wants(consumer, entry)))
            return entry;
    }
    for (unsigned levels = queue->used_levels; levels != 0; levels &= levels - 1) {
        unsigned level = (unsigned)__builtin_ctz(levels);
        struct cursor *cursor = &consumer->cursors[level];

        if (consumer->sieve != NULL)
            cursor->backlog = backlog_skip(&queue->backlog, MAX(cursor->backlog, level_start(level)),
                                           consumer->sieve, true);
        struct entry *entry = breaker_is_open(queue) && !only_reads(consumer)
                                  ? probe_candidate(consumer, level)
                                  : queue_first_ready(queue, level, *cursor, !only_reads(consumer));

        if (entry != NULL)
            return entry;
    }
    return NULL;
}

/* Removes an entry that nobody is to get any more. */
static bool drop_stale(struct queue *queue, struct entry *entry)
{
    if (expiry_of(queue, entry->message) <= queue->broker->runtime->wall_ms) {
        dead_letter(queue, entry, CAUSE_EXPIRED, NULL, true);
        return true;
    }
    if (queue->policy.last_value && last_value_outdated(queue, entry)) {
        entry_remove(queue, entry);
        return true;
    }
    return false;
}

static void pass_over(struct consumer *consumer, struct entry *entry)
{
    struct queue *queue = consumer->queue;

    /* In a private subscription, nobody else will come for it. */
    if (queue->spec.temporary && queue->screened && !consumer_may_see(consumer, entry->message)) {
        entry_remove(queue, entry);
        return;
    }
    cursor_pass(consumer, entry);
    cache_pass(queue, entry);
}

/* Passes the run of entries that were sifted out, as far as it lies in this one's block. */
static void pass_sifted(struct consumer *consumer, struct entry *entry)
{
    struct queue *queue = consumer->queue;

    for (struct entry *next; (next = backlog_next_in_block(&queue->backlog, entry->node.key)) != NULL;
         entry = next) {
        if (next->message != NULL || !entry_unwanted(next, consumer) || next->reads_ahead)
            break;
    }
    cursor_pass(consumer, entry);
    cache_pass(queue, entry);
}

static enum pick pick(struct consumer *consumer, struct entry **entry_r)
{
    struct queue *queue = consumer->queue;
    struct entry *entry = *entry_r = candidate(consumer);

    if (entry == NULL)
        return PICK_NONE;
    if (!load_entry_for(queue, entry, consumer))
        return PICK_LATER;
    if (entry->message == NULL) {
        pass_sifted(consumer, entry);
        return PICK_AGAIN;
    }
    if (drop_stale(queue, entry))
        return PICK_AGAIN;
    if (!consumer_wants(consumer, entry)) {
        pass_over(consumer, entry);
        return PICK_AGAIN;
    }
    if (only_reads(consumer))
        return PICK_FOUND;
    if (entry->place == PLACE_RETURNED && entry->ticket > store_synced(queue->broker->store)) {
        queue_await_sync(queue, entry->ticket);
        return PICK_LATER;
    }
    /* A consumer that has to empty first is told that there is nothing, so that it does not block on it. */
    if (!suspect_admits(consumer, entry))
        return PICK_NONE;
    return mark_covers(queue, entry) ? PICK_FOUND : PICK_LATER;
}

/* Whether the queue's state lets this consumer have anything at all. */
static bool queue_serves(struct queue *queue, const struct consumer *consumer)
{
    if (queue->damage != NULL || queue->broker->stopping)
        return false;
    if (consumer->options.browse)
        return true;
    if (queue->rebalancing && list_empty(&queue->held))
        queue->rebalancing = false;
    if (queue->paused || queue->rebalancing || (!queue->dispatching && !consumer->options.pull))
        return false;
    if (breaker_is_open(queue) && timer_running(&queue->breaker->probe_timer))
        return false;
    if (consumer->client->held_bytes >= CLIENT_HELD_BYTES_MAX && consumer->held.count > 0)
        return false;
    return (queue->active == NULL || queue->active == consumer) && !consumer->silent &&
           consumer->held.bytes < HELD_BYTES_MAX && consumer->held.count < HELD_COUNT_MAX;
}

/* To the end of the line of its priority. */
static void consumer_line_up(struct consumer *consumer)
{
    struct list *head = &consumer->queue->awake;
    struct list *next = head;

    list_remove(&consumer->turn_link);
    while (next->prev != head && CONTAINER_OF(next->prev, struct consumer, turn_link)->options.priority <
                                     consumer->options.priority)
        next = next->prev;
    list_append(next, &consumer->turn_link);
}

static bool queue_has_work(const struct queue *queue)
{
    return queue->draining > 0 || queue_ready(queue).count > 0;
}

void consumer_wake(struct consumer *consumer)
{
    if (!list_linked(&consumer->queue_link))
        return;
    if (!list_linked(&consumer->turn_link))
        consumer_line_up(consumer);
    if (queue_has_work(consumer->queue))
        queue_wake(consumer->queue);
}

void consumer_drain(struct consumer *consumer)
{
    if (!consumer->draining && list_linked(&consumer->queue_link)) {
        consumer->draining = true;
        consumer->queue->draining++;
    }
    consumer_wake(consumer);
}

/* Takes it out of this dispatch, into `list` if that is not NULL. */
static void consumer_set_aside(struct consumer *consumer, struct list *list, bool drained)
{
    list_remove(&consumer->turn_link);
    if (list != NULL)
        list_append(list, &consumer->turn_link);
    if (!drained || !consumer->draining)
        return;
    consumer->draining = false;
    consumer->queue->draining--;
    consumer->ops->drained(consumer->context);
}

static void hand_over(struct consumer *consumer, struct entry *entry)
{
    struct queue *queue = consumer->queue;

    if (only_reads(consumer)) {
        cursor_pass(consumer, entry);
    } else if (breaker_is_open(queue)) {
        if (entry->place == PLACE_RETURNED && entry->message->headers.group.len == 0)
            cursor_pass(consumer, entry);
        breaker_note_probe(queue);
    }
    consumer_line_up(consumer);
    consumer_deliver(consumer, entry);
}

static void serve(struct queue *queue, struct consumer *consumer)
{
    struct entry *entry = NULL;
    enum pick result = PICK_NONE;

    if (consumer->client->congested) {
        consumer_set_aside(consumer, &consumer->client->stalled_consumers, false);
        return;
    }
    if (!consumer->ops->ready(consumer->context)) {
        consumer_set_aside(consumer, NULL, true);
        return;
    }
    if (queue_serves(queue, consumer))
        result = queue->indexing != NULL ? PICK_LATER : pick(consumer, &entry);
    if (result == PICK_FOUND)
        hand_over(consumer, entry);
    else if (result != PICK_AGAIN)
        consumer_set_aside(consumer, &queue->unserved, result == PICK_NONE);
}

/* Consumers that got nothing keep their place at the front of their priority. */
static void restore_unserved(struct queue *queue)
{
    struct list *next = queue->awake.next;

    for (struct consumer *consumer;
         (consumer = list_pop(&queue->unserved, struct consumer, turn_link)) != NULL;) {
        while (next != &queue->awake &&
               CONTAINER_OF(next, struct consumer, turn_link)->options.priority > consumer->options.priority)
            next = next->next;
        list_append(next, &consumer->turn_link);
    }
}

void queue_dispatch(struct queue *queue)
{
    int steps = STEPS_A_TURN;

    queue->refs++;
    queue->broker->filter_work = 0;
    while (!list_empty(&queue->awake) && queue_has_work(queue)) {
        struct consumer *consumer = list_first(&queue->awake, struct consumer, turn_link);
        struct list *last_unserved = queue->unserved.prev;

        serve(queue, consumer);
        /* Setting a consumer aside is no step, or many of them could use up every turn. */
        if (queue->unserved.prev == last_unserved)
            steps = queue->broker->filter_work < FILTER_WORK_A_TURN ? steps - 1 : 0;
        if (steps == 0) {
            queue_wake(queue);
            break;
        }
    }
    restore_unserved(queue);
    if (queue->address != NULL && steps > 0)
        queue_trim(queue);
    if (queue->sweep != NULL)
        sweep_run(queue);
    queue->broker->room_may_be_free = true;
    queue_unref(queue);
}
