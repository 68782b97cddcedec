/* After replay: takes the references to the store, counts what each queue holds, and puts every entry in its
 * place. */
#include "broker/internal.h"

struct recovery {
    struct queue *queue;
    struct idmap broken_bodies;
    uint64_t *lost_keys;
    size_t lost_count;
    size_t lost_capacity;
};

static bool retain_entry(struct broker *broker, const struct entry *entry)
{
    if (!store_retain(broker->store, entry->blob))
        return false;
    if (entry->note == 0 || store_retain(broker->store, entry->note))
        return true;
    store_release(broker->store, entry->blob);
    return false;
}

static bool recover_blobs(struct recovery *recovery, struct broker *broker, const struct entry *entry)
{
    return idmap_get(&recovery->broken_bodies, entry->blob) == NULL && retain_entry(broker, entry);
}

static void recover_entry(const struct entry *entry, void *context)
{
    struct recovery *recovery = context;
    struct queue *queue = recovery->queue;
    struct level *level = &queue->levels[key_level(entry->node.key)];

    level->last_key = MAX(level->last_key, entry->node.key);
    queue->used_levels |= 1U << key_level(entry->node.key);
    queue_account(queue, entry, 1);
    tally_count(queue, entry->tally, 1);
    if (recover_blobs(recovery, queue->broker, entry))
        return;
    recovery->lost_keys = array_grow(recovery->lost_keys, &recovery->lost_capacity, recovery->lost_count + 1,
                                     sizeof(*recovery->lost_keys));
    recovery->lost_keys[recovery->lost_count++] = entry->node.key;
}

static void recover_returned(struct tree_node *node, void *context)
{
    struct recovery *recovery = context;
    struct queue *queue = recovery->queue;
    struct entry *entry = entry_of(node);
    const struct runtime *runtime = queue->broker->runtime;
    int64_t wait_ms = MIN(entry->wait_ms, add_saturating(entry->due_wall_ms, -runtime->wall_ms));

    entry->place = PLACE_PENDING;
    entry->overdue = entry->wait_ms > 0;
    recover_entry(entry, recovery);
    if (wait_ms > 0)
        entry_defer(queue, entry, add_saturating(runtime->now_ms + 1, wait_ms));
    else
        entry_return(queue, entry, 0);
}

static bool report_lost(struct broker *broker, const struct queue *queue, size_t count, struct error *error)
{
    error_set(error, ERROR_DAMAGED, "queue %.*s: the journal lacks the %s of %zu message%s",
              STR_ARG(queue->spec.name), count == 1 ? "body" : "bodies", count, count == 1 ? "" : "s");
    if (broker->salvaging)
        log_warning("salvage: %s; %s lost", error->text, count == 1 ? "it is" : "they are");
    return broker->salvaging;
}

static bool recover_queue(struct recovery *recovery, struct queue *queue, struct error *error)
{
    struct tree replayed = queue->returned;

    for (unsigned i = 0; i < PRIORITY_COUNT; i++) {
        struct level *level = &queue->levels[i];

        level->last_key = level->recovered_mark = level->synced_mark = level->mark;
    }
    recovery->queue = queue;
    recovery->lost_count = 0;
    queue->returned = (struct tree){0};
    backlog_visit(&queue->backlog, recover_entry, recovery);
    tree_walk(&replayed, recover_returned, recovery);
    for (size_t i = 0; i < recovery->lost_count; i++) {
        struct entry *entry = queue_find_entry(queue, recovery->lost_keys[i]);

        entry->blob = entry->note = 0;
        entry->durable = queue->broker->salvaging;
        entry_remove(queue, entry);
    }
    return recovery->lost_count == 0 || report_lost(queue->broker, queue, recovery->lost_count, error);
}

/* Returns false for a step that is to be left out. */
static bool recover_step(struct recovery *recovery, struct step *step, size_t *lost)
{
    if (step->kind == STEP_DUPLICATE_ID)
        return true;

    struct broker *broker = step->queue->broker;
    bool exists = step->queue->address != NULL;

    if (step->kind == STEP_SETTLE) {
        step->entry = exists ? queue_find_entry(step->queue, step->key) : NULL;
        if (step->entry != NULL)
            entry_hold(step->queue, step->entry);
        return step->entry != NULL;
    }
    if (exists && recover_blobs(recovery, broker, step->arrival.entry)) {
        queue_account(step->queue, step->arrival.entry, 1);
        return true;
    }
    *lost += exists;
    entry_forget(broker, step->arrival.entry);
    str_free(&step->arrival.last_value);
    return false;
}

static bool recover_branch(struct recovery *recovery, struct transaction *branch, struct error *error)
{
    size_t kept = 0;
    bool whole = true;

    for (size_t i = 0; i < branch->count; i++) {
        struct step *step = &branch->steps[i];
        size_t lost = 0;

        if (recover_step(recovery, step, &lost)) {
            branch->steps[kept++] = *step;
            continue;
        }
        if (lost > 0 && !report_lost(branch->broker, step->queue, lost, error))
            whole = false;
        queue_unref(step->queue);
    }
    branch->count = kept;
    return whole;
}

/* Chunks are retained before it is known which bodies are still needed, and given back afterwards. */
static void retain_chunks(struct recovery *recovery, struct broker *broker, struct large_body *body)
{
    for (size_t i = 0; i < body->count; i++) {
        if (store_retain(broker->store, body->chunks[i]))
            continue;
        body->chunks[i] = 0;
        idmap_put(&recovery->broken_bodies, body->blob, body);
    }
}

static void forget_unused_bodies(struct broker *broker)
{
    uint64_t *unused = xcalloc(broker->large_bodies.count, sizeof(*unused));
    size_t count = 0;
    struct large_body *body;

    idmap_each (body, &broker->large_bodies) {
        if (!store_referenced(broker->store, body->blob))
            unused[count++] = body->blob;
    }
    while (count > 0)
        large_forget(broker, unused[--count]);
    free(unused);
}

bool broker_recover(struct broker *broker, struct error *error)
{
    struct recovery recovery = {0};
    struct large_body *body;
    struct transaction *branch;
    bool whole = true;

    broker->offline = false;
    idmap_each (body, &broker->large_bodies)
        retain_chunks(&recovery, broker, body);
    for (struct queue *queue = queue_next(broker, 0); queue != NULL;
         queue = queue_next(broker, queue_id(queue)))
        whole &= recover_queue(&recovery, queue, error);
    map_each (branch, &broker->branches)
        whole &= recover_branch(&recovery, branch, error);
    forget_unused_bodies(broker);
    idmap_free(&recovery.broken_bodies);
    free(recovery.lost_keys);
    return whole || error_wrap(error, "%s", broker->config->journal_directory);
}
