/* Where a queue's entries are, and their moves between those places. */
#include "broker/internal.h"

#define DUE_AT_ONCE_MAX 4096
#define TRIMMED_AT_ONCE_MAX 1024

void queue_account(struct queue *queue, const struct entry *entry, int sign)
{
    struct amount *amount = &queue->amounts[entry->place];
    uint64_t bytes = (uint64_t)(sign * (int64_t)entry->size);

    amount->count += (uint64_t)sign;
    amount->bytes += bytes;
    if (queue->in_total) {
        queue->broker->total.count += (uint64_t)sign;
        queue->broker->total.bytes += bytes;
    }
}

void queue_set_in_total(struct queue *queue, bool in_total)
{
    struct amount amount = queue_amount(queue);
    uint64_t sign = (uint64_t)(in_total - queue->in_total);

    queue->broker->total.count += sign * amount.count;
    queue->broker->total.bytes += sign * amount.bytes;
    queue->in_total = in_total;
}

struct amount queue_amount(const struct queue *queue)
{
    struct amount sum = {0};

    for (int place = 0; place < PLACE_COUNT; place++) {
        sum.count += queue->amounts[place].count;
        sum.bytes += queue->amounts[place].bytes;
    }
    return sum;
}

static void entry_leave(struct queue *queue, struct entry *entry)
{
    queue_account(queue, entry, -1);
    switch (entry->place) {
    case PLACE_BACKLOG:
        backlog_remove(&queue->backlog, entry);
        break;
    case PLACE_RETURNED:
        tree_remove(&queue->returned, &entry->node);
        break;
    case PLACE_WAITING:
        tree_remove(&queue->waiting, &entry->node);
        heap_remove(&queue->due, &entry->due);
        queue->retrying -= entry->deliveries > 0;
        if (entry->group != 0)
            group_unhold(queue, entry);
        entry->group = 0;
        break;
    case PLACE_HELD:
        list_remove(&entry->held_link);
        if (queue->rebalancing)
            queue_wake(queue);
        break;
    default:
        break;
    }
}

static void entry_move(struct queue *queue, struct entry *entry, enum place place)
{
    entry_leave(queue, entry);
    entry->place = (uint8_t)place;
    entry->due = (struct heap_node){0}; /* and all that shares its room */
    queue_account(queue, entry, 1);
}

void entry_hold(struct queue *queue, struct entry *entry)
{
    entry_move(queue, entry, PLACE_HELD);
    entry->overdue = false;
    list_append(&queue->held, &entry->held_link);
}

void entry_return(struct queue *queue, struct entry *entry, uint64_t ticket)
{
    entry_move(queue, entry, PLACE_RETURNED);
    entry->ticket = ticket;
    entry->group = 0;
    tree_insert(&queue->returned, &entry->node);
    if (entry->message != NULL)
        expiry_watch(queue, expiry_of(queue, entry->message));
    else if (queue->may_expire)
        expiry_watch(queue, 0);
    cursors_rewind_to(queue, entry->node.key);
    cache_place(queue, entry);
    queue_wake(queue);
}

/* Readers never look back, so for them an entry that falls due has to come after all others. */
static void entry_renumber(struct queue *queue, struct entry *entry)
{
    entry_hold(queue, entry);
    journal_remove(queue, entry);
    entry->node.key = ++queue->levels[key_level(entry->node.key)].last_key;
    journal_add(queue, entry, NEVER, 0);
    journal_state(queue, entry, 0);
}

void entry_end_wait(struct queue *queue, struct entry *entry)
{
    if (queue->policy.non_destructive && entry->deliveries == 0)
        entry_renumber(queue, entry);
    entry->overdue = true;
    entry->on_probation = false;
    entry_return(queue, entry, entry->durable ? queue->failure_ticket : 0);
}

static void release_due(struct timer *timer)
{
    struct queue *queue = CONTAINER_OF(timer, struct queue, due_timer);
    struct runtime *runtime = queue->broker->runtime;
    struct heap_node *first;

    for (int left = DUE_AT_ONCE_MAX; (first = heap_first(&queue->due)) != NULL; left--) {
        if (first->key > runtime->now_ms || left == 0) {
            timer_start(runtime, timer, first->key, release_due);
            return;
        }
        entry_end_wait(queue, CONTAINER_OF(first, struct entry, due));
    }
    heap_free(&queue->due);
}

void entry_defer(struct queue *queue, struct entry *entry, int64_t due_ms)
{
    entry_move(queue, entry, PLACE_WAITING);
    tree_insert(&queue->waiting, &entry->node);
    heap_set(&queue->due, &entry->due, due_ms);
    queue->retrying += entry->deliveries > 0;
    queue->may_expire |= entry->message != NULL && expiry_of(queue, entry->message) != NEVER;
    if (entry->group != 0)
        group_hold(queue, entry);
    if (heap_first(&queue->due) == &entry->due)
        timer_start(queue->broker->runtime, &queue->due_timer, due_ms, release_due);
    cache_place(queue, entry);
}

void entry_remove(struct queue *queue, struct entry *entry)
{
    journal_remove(queue, entry);
    if (queue->policy.last_value)
        last_value_forget(queue, entry);
    if (entry->refused) {
        list_each (consumer, &queue->consumers, struct consumer, queue_link)
            idmap_remove(&consumer->refused, entry->node.key);
    }
    entry_leave(queue, entry);
    tally_count(queue, entry->tally, -1);
    entry_free(queue->broker, entry);
    queue->broker->room_may_be_free = true;
}

struct entry *queue_find_entry(struct queue *queue, uint64_t key)
{
    struct entry *entry = entry_of(tree_find(&queue->returned, key));

    if (entry == NULL)
        entry = entry_of(tree_find(&queue->waiting, key));
    return entry != NULL ? entry : backlog_find(&queue->backlog, key);
}

struct arrival arrival_make(struct queue *queue, struct message *message, int64_t deliver_at_ms)
{
    struct entry *entry = entry_create(queue->broker);
    int64_t priority = message->headers.priority;
    struct str last_value = queue->policy.last_value ? last_value_of(queue, message) : (struct str){0};

    if (queue->policy.max_priority >= 0)
        priority = message->headers.priority_unstated ? 0 : MIN(priority, queue->policy.max_priority);
    if (last_value.ptr != NULL)
        last_value = str_dup(last_value);
    entry->size = (uint32_t)message_size(message);
    entry->durable = message->headers.durable && queue->spec.durable;
    entry_set_message(queue->broker, entry, message_ref(message));
    queue_account(queue, entry, 1);
    return (struct arrival){entry, (uint8_t)(PRIORITY_COUNT - 1 - priority), expiry_of(queue, message),
                            deliver_at_ms, last_value};
}

void arrival_drop(struct queue *queue, struct arrival *arrival)
{
    if (!queue->broker->offline)
        queue_account(queue, arrival->entry, -1);
    entry_free(queue->broker, arrival->entry);
    str_free(&arrival->last_value);
    queue->broker->room_may_be_free = true;
}

static void admit_to_backlog(struct queue *queue, struct entry *entry, const struct arrival *arrival)
{
    uint64_t key = entry->node.key;

    entry_move(queue, entry, PLACE_BACKLOG);
    backlog_add(&queue->backlog, entry, arrival->expires_ms, queue->broker->runtime->wall_ms);
    expiry_watch(queue, arrival->expires_ms);
    cache_place(queue, entry);
    if (key % BLOCK_KEYS == BLOCK_KEYS - 1 && entry->message == NULL)
        backlog_pack_evicted(&queue->backlog, key);
    if (arrival->last_value.ptr != NULL)
        last_value_note(queue, arrival->last_value, key);
    queue_wake(queue);
}

void queue_admit(struct queue *queue, struct arrival *arrival)
{
    const struct runtime *runtime = queue->broker->runtime;
    struct entry *entry = arrival->entry;
    struct level *level = &queue->levels[arrival->level];

    entry->node.key = ++level->last_key;
    queue->used_levels |= 1U << arrival->level;
    queue->counters.added++;
    queue->may_expire |= arrival->expires_ms != NEVER;
    if (entry->message != NULL && entry->message->overlay.properties.count > 0)
        entry->tally = tally_for(queue, entry->message);
    tally_count(queue, entry->tally, 1);
    if (entry->durable) {
        entry_store(queue->broker, entry);
        journal_add(queue, entry, arrival->expires_ms, runtime->wall_ms);
        mark_note_admitted(queue, entry);
    }
    if (arrival->deliver_at_ms > runtime->wall_ms) {
        int64_t wait_ms = arrival->deliver_at_ms - runtime->wall_ms;

        journal_state(queue, entry, wait_ms);
        entry_defer(queue, entry, add_saturating(runtime->now_ms + 1, wait_ms));
    } else {
        admit_to_backlog(queue, entry, arrival);
    }
    str_free(&arrival->last_value);
}

static void free_entry(struct tree_node *node, void *context)
{
    entry_free(context, entry_of(node));
}

static void recount_tallies(struct queue *queue)
{
    for (size_t i = 0; i < queue->tallies.count; i++)
        queue->tallies.items[i].count = 0;
    queue->tallies.in_use = 0;
    list_each (entry, &queue->held, struct entry, held_link)
        tally_count(queue, entry->tally, 1);
}

uint64_t queue_clear(struct queue *queue)
{
    struct broker *broker = queue->broker;
    bool in_total = queue->in_total;
    uint64_t count = 0;

    journal_purge(queue);
    queue_set_in_total(queue, false);
    backlog_clear(&queue->backlog);
    tree_walk(&queue->returned, free_entry, broker);
    tree_walk(&queue->waiting, free_entry, broker);
    queue->returned = queue->waiting = (struct tree){0};
    queue->retrying = 0;
    heap_free(&queue->due);
    timer_stop(broker->runtime, &queue->due_timer);
    for (int place = PLACE_BACKLOG; place <= PLACE_WAITING; place++) {
        count += queue->amounts[place].count;
        queue->amounts[place] = (struct amount){0};
    }
    queue_set_in_total(queue, in_total);
    broker->room_may_be_free = true;
    group_holds_free(queue);
    last_values_free(queue);
    recount_tallies(queue);
    return count;
}

static bool exceeds(uint64_t value, int64_t limit)
{
    return limit >= 0 && value > (uint64_t)limit;
}

struct entry *queue_first_ready(struct queue *queue, unsigned level, struct cursor from, bool overdue_first)
{
    struct entry *returned = entry_of(tree_ceiling(&queue->returned, MAX(from.returned, level_start(level))));

    if (returned != NULL && key_level(returned->node.key) != level)
        returned = NULL;
    if (returned != NULL && returned->overdue && overdue_first)
        return returned;

    struct entry *fresh = backlog_from(&queue->backlog, MAX(from.backlog, level_start(level)));

    return returned != NULL && (fresh == NULL || returned->node.key < fresh->node.key) ? returned : fresh;
}

static struct entry *queue_head(struct queue *queue)
{
    struct entry *head = NULL;

    for (unsigned level = 0; head == NULL; level++)
        head = queue_first_ready(queue, level, (struct cursor){0}, false);
    return head;
}

void queue_trim(struct queue *queue)
{
    const struct queue_policy *policy = &queue->policy;

    for (int left = TRIMMED_AT_ONCE_MAX; left > 0; left--) {
        struct amount ready = queue_ready(queue);
        bool ring = policy->ring_size > 0 && exceeds(ready.count, policy->ring_size);
        bool overflow =
            exceeds(ready.count, policy->max_length) || exceeds(ready.bytes, policy->max_length_bytes);

        if (!ring && !(overflow && !queue_rejects_overflow(queue)))
            return;

        struct entry *head = queue_head(queue);

        if (ring || !dead_letter_has_target(queue, CAUSE_OVERFLOW)) {
            queue->counters.discarded++;
            entry_remove(queue, head);
        } else if (load_entry(queue, head)) {
            dead_letter(queue, head, CAUSE_OVERFLOW, NULL, true);
        } else {
            return;
        }
    }
    queue_wake(queue);
}
