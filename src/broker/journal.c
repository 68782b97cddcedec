#include "broker/internal.h"

static struct buf *begin(struct broker *broker, enum event event)
{
    broker->event.len = 0;
    buf_put_u8(&broker->event, (uint8_t)event);
    return &broker->event;
}

static void emit(struct broker *broker)
{
    if (broker->checkpointing) {
        store_checkpoint_add(broker->store, buf_str(&broker->event));
    } else if (!broker->offline && !broker->store_stopping) {
        store_log(broker->store, buf_str(&broker->event));
        broker->wrote = true;
    }
}

static struct buf *begin_queue(const struct queue *queue, enum event event)
{
    struct buf *buf = begin(queue->broker, event);

    buf_put_varint(buf, queue->by_id.key);
    return buf;
}

static void emit_queue(const struct queue *queue)
{
    if (queue->spec.durable && queue->address != NULL)
        emit(queue->broker);
}

static void put_key(struct buf *buf, uint64_t key)
{
    buf_put_u8(buf, (uint8_t)key_level(key));
    buf_put_varint(buf, key - level_start(key_level(key)));
}

static void put_entry(struct buf *buf, const struct entry *entry, int64_t expires_ms)
{
    uint64_t fields[] = {entry->blob, entry->note, entry->size, (uint64_t)entry->tally << 1 | entry->replayed,
                         zigzag(expires_ms == NEVER ? 0 : expires_ms)};

    buf_put_varints(buf, fields, COUNT_OF(fields));
}

void journal_identity(struct broker *broker)
{
    struct buf *buf = begin(broker, EVENT_IDENTITY);

    buf_put_sized(buf, str_from(broker->node_id));
    buf_put_varint(buf, broker->reserved_message_id);
    emit(broker);
}

void journal_import(struct broker *broker)
{
    struct buf *buf = begin(broker, EVENT_IMPORT);

    buf_put_u64(buf, broker->import.digest);
    buf_put_varint(buf, broker->import.done);
    buf_put_varint(buf, broker->import.total);
    emit(broker);
}

void journal_node(const struct node *node)
{
    const struct node_spec *spec = &node->spec;
    struct buf *buf = begin(node->broker, EVENT_NODE);

    buf_put_varint(buf, node->by_id.key);
    buf_put_u8(buf, (uint8_t)spec->kind);
    buf_put_u8(buf, (uint8_t)spec->routing);
    buf_put_u8(buf, (spec->auto_created ? NODE_FLAG_AUTO_CREATED : 0) |
                        (spec->internal ? NODE_FLAG_INTERNAL : 0) | (spec->delayed ? NODE_FLAG_DELAYED : 0));
    buf_put_sized(buf, spec->name);
    props_encode(buf, spec->arguments);
    if (node->stored)
        emit(node->broker);
}

void journal_node_gone(const struct node *node)
{
    buf_put_varint(begin(node->broker, EVENT_NODE_GONE), node->by_id.key);
    if (node->stored)
        emit(node->broker);
}

void journal_queue(const struct queue *queue)
{
    const struct queue_spec *spec = &queue->spec;
    struct buf *buf = begin_queue(queue, EVENT_QUEUE);

    buf_put_varint(buf, queue->address->by_id.key);
    buf_put_u8(buf, (uint8_t)spec->routing);
    buf_put_u8(buf, (spec->transient ? QUEUE_FLAG_TRANSIENT : 0) |
                        (spec->auto_created ? QUEUE_FLAG_AUTO_CREATED : 0) |
                        (queue->origin.configured ? QUEUE_FLAG_CONFIGURED : 0) |
                        (queue->origin.shelter ? QUEUE_FLAG_SHELTER : 0) |
                        (queue->paused ? QUEUE_FLAG_PAUSED : 0));
    buf_put_sized(buf, spec->name);
    buf_put_sized(buf, spec->filter);
    buf_put_sized(buf, queue->origin.guard);
    buf_put_sized(buf, queue->origin.user);
    props_encode(buf, spec->attributes);
    emit_queue(queue);
}

void journal_queue_gone(const struct queue *queue)
{
    begin_queue(queue, EVENT_QUEUE_GONE);
    emit_queue(queue);
}

void journal_binding(const struct binding_spec *spec, bool exists)
{
    struct buf *buf = begin(spec->source->broker, EVENT_BINDING);

    buf_put_u8(buf, exists);
    buf_put_varint(buf, spec->source->by_id.key);
    buf_put_varint(buf, spec->queue != NULL ? spec->queue->by_id.key : spec->exchange->by_id.key);
    buf_put_sized(buf, spec->key);
    props_encode(buf, spec->arguments);
    if (binding_durable(spec))
        emit(spec->source->broker);
}

void journal_add(const struct queue *queue, const struct entry *entry, int64_t expires_ms, int64_t arrived_ms)
{
    if (!entry->durable)
        return;

    struct buf *buf = begin_queue(queue, EVENT_ADD);

    put_key(buf, entry->node.key);
    put_entry(buf, entry, expires_ms);
    buf_put_signed(buf, arrived_ms);
    emit_queue(queue);
}

/* The wait is stored beside the due time, so that a clock set back cannot lengthen it. */
void journal_state(const struct queue *queue, const struct entry *entry, int64_t wait_ms)
{
    if (!entry->durable)
        return;

    struct buf *buf = begin_queue(queue, EVENT_STATE);
    int64_t due_ms = wait_ms > 0 ? add_saturating(queue->broker->runtime->wall_ms, wait_ms) : 0;

    put_key(buf, entry->node.key);
    buf_put_varints(buf, (uint64_t[]){entry->note, entry->deliveries, entry->failures}, 3);
    buf_put_u8(buf, entry->losses);
    buf_put_varints(buf, (uint64_t[]){entry->group, zigzag(MAX(wait_ms, 0)), zigzag(due_ms)}, 3);
    emit_queue(queue);
}

void journal_remove(const struct queue *queue, const struct entry *entry)
{
    if (!entry->durable)
        return;
    put_key(begin_queue(queue, EVENT_REMOVE), entry->node.key);
    emit_queue(queue);
}

void journal_purge(const struct queue *queue)
{
    struct buf *buf = begin_queue(queue, EVENT_PURGE);

    list_each (entry, &queue->held, struct entry, held_link) {
        if (entry->durable)
            put_key(buf, entry->node.key);
    }
    emit_queue(queue);
}

void journal_mark(const struct queue *queue, unsigned level)
{
    put_key(begin_queue(queue, EVENT_MARK), queue->levels[level].mark);
    emit_queue(queue);
}

void journal_tally(const struct queue *queue, size_t index)
{
    const struct tally *tally = &queue->tallies.items[index];
    struct buf *buf = begin_queue(queue, EVENT_TALLY);

    buf_put_varint(buf, index);
    buf_put_u8(buf, (uint8_t)tally->cause);
    buf_put_sized(buf, tally->origin);
    buf_put_sized(buf, tally->reason);
    buf_put_signed(buf, tally->first_ms);
    buf_put_signed(buf, tally->last_ms);
    emit_queue(queue);
}

void journal_large(struct broker *broker, const struct large_body *body)
{
    struct buf *buf = begin(broker, EVENT_LARGE);

    buf_put_varint(buf, body->blob);
    buf_put_varint(buf, body->count);
    for (size_t i = 0; i < body->count; i++)
        buf_put_varint(buf, body->chunks[i]);
    emit(broker);
}

static void put_duplicate_id(struct buf *buf, uint64_t node_id, struct duplicate_id id)
{
    buf_put_varint(buf, node_id);
    buf_put_u64(buf, id.low);
    buf_put_u64(buf, id.high);
}

void journal_duplicate_id(const struct node *address, struct duplicate_id id)
{
    if (!address->stored || !(id.high & 1))
        return;
    put_duplicate_id(begin(address->broker, EVENT_DUPLICATE_ID), address->by_id.key, id);
    emit(address->broker);
}

/* Outcomes other than an ack are left out: after a restart their entries are simply back. */
static bool put_step(struct buf *buf, const struct broker *broker, const struct step *step)
{
    buf_put_u8(buf, (uint8_t)step->kind);
    if (step->kind == STEP_DUPLICATE_ID) {
        const struct node *address = node_by_id(broker, step->node_id);

        put_duplicate_id(buf, step->node_id, step->duplicate_id);
        return address != NULL && address->stored && (step->duplicate_id.high & 1);
    }
    if (step->queue->address == NULL)
        return false;
    buf_put_varint(buf, step->queue->by_id.key);
    if (step->kind == STEP_SETTLE) {
        put_key(buf, step->entry->node.key);
        return step->entry->durable && step->settlement.outcome == OUTCOME_ACK;
    }
    put_entry(buf, step->arrival.entry, step->arrival.expires_ms);
    buf_put_u8(buf, step->arrival.level);
    buf_put_signed(buf, step->arrival.deliver_at_ms);
    buf_put_u8(buf, step->arrival.last_value.ptr != NULL);
    buf_put_sized(buf, step->arrival.last_value.ptr != NULL ? step->arrival.last_value : STR(""));
    return step->arrival.entry->durable;
}

void journal_prepared(const struct transaction *transaction)
{
    struct broker *broker = transaction->broker;
    struct buf *buf = begin(broker, EVENT_PREPARED);

    buf_put_sized(buf, transaction->xid);
    buf_put_sized(buf, transaction->user);
    emit(broker);
    for (size_t i = 0; i < transaction->count; i++) {
        buf_put_sized(begin(broker, EVENT_STEP), transaction->xid);
        if (put_step(buf, broker, &transaction->steps[i]))
            emit(broker);
    }
}

void journal_resolved(const struct transaction *transaction)
{
    buf_put_sized(begin(transaction->broker, EVENT_RESOLVED), transaction->xid);
    emit(transaction->broker);
}

static void save_block(struct str saved, void *context)
{
    buf_put_str(begin_queue(context, EVENT_BLOCK), saved);
    emit_queue(context);
}

static void save_entry(struct tree_node *node, void *context)
{
    const struct queue *queue = context;
    const struct entry *entry = entry_of(node);
    const struct runtime *runtime = queue->broker->runtime;

    journal_add(queue, entry, NEVER, 0);
    journal_state(queue, entry, entry->place == PLACE_WAITING ? entry->due.key - runtime->now_ms : 0);
}

static void save_queue(struct queue *queue)
{
    journal_queue(queue);
    for (unsigned level = 0; level < PRIORITY_COUNT; level++) {
        if (queue->levels[level].mark > level_start(level))
            journal_mark(queue, level);
    }
    for (size_t i = 0; i < queue->tallies.count; i++)
        journal_tally(queue, i);
    backlog_save(&queue->backlog, save_block, queue);
    tree_walk(&queue->returned, save_entry, queue);
    tree_walk(&queue->waiting, save_entry, queue);
    list_each (entry, &queue->held, struct entry, held_link)
        save_entry(&entry->node, queue);
}

void journal_checkpoint(struct broker *broker)
{
    struct large_body *body;
    struct transaction *branch;

    broker->checkpointing = true;
    journal_identity(broker);
    if (broker->import.total > 0)
        journal_import(broker);
    for (struct node *node = node_next(broker, 0); node != NULL; node = node_next(broker, node_id(node))) {
        journal_node(node);
        duplicates_save(node);
    }
    for (struct queue *queue = queue_next(broker, 0); queue != NULL;
         queue = queue_next(broker, queue_id(queue))) {
        if (queue->spec.durable)
            save_queue(queue);
    }
    for (struct node *node = node_next(broker, 0); node != NULL; node = node_next(broker, node_id(node))) {
        if (node->spec.kind == NODE_ADDRESS)
            continue;
        list_each (binding, &node->bindings, struct binding, source_link)
            journal_binding(&binding->spec, true);
    }
    idmap_each (body, &broker->large_bodies)
        journal_large(broker, body);
    map_each (branch, &broker->branches) {
        if (branch->prepared)
            journal_prepared(branch);
    }
    broker->checkpointing = false;
}
