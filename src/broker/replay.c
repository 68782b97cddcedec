/* Applies stored events. Entries with a state gather in `returned`, and no blob is referenced, until
 * broker_recover() has run. Each function returns false if the event does not fit the state so far. */
#include "broker/internal.h"

/* Acknowledgements out of order open many blocks; this bounds their memory. */
#define REPLAY_OPEN_ENTRIES 65536
#define TALLIES_STORED_MAX 4096

struct replay {
    struct broker *broker;
    struct reader reader;
    struct arena arena;
};

static uint64_t read_key(struct reader *reader)
{
    unsigned level = read_u8(reader);
    uint64_t number = read_varint(reader);

    if (level >= PRIORITY_COUNT || key_level(number) != 0)
        reader_fail(reader);
    return reader->failed ? 0 : level_start(level) + number;
}

static struct queue *read_queue(struct replay *replay)
{
    return queue_by_id(replay->broker, read_varint(&replay->reader));
}

static struct entry *read_entry(struct replay *replay, int64_t *expires_ms_r)
{
    struct reader *reader = &replay->reader;
    struct entry *entry = entry_create(replay->broker);

    entry->durable = true;
    entry->blob = read_varint(reader);
    entry->note = read_varint(reader);
    entry->size = (uint32_t)read_varint(reader);

    uint64_t tally = read_varint(reader);
    int64_t expires_ms = read_signed(reader);

    entry->tally = (uint16_t)(tally >> 1);
    entry->replayed = tally & 1;
    *expires_ms_r = expires_ms == 0 ? NEVER : expires_ms;
    return entry;
}

static struct duplicate_id read_duplicate_id(struct reader *reader)
{
    struct duplicate_id id;

    id.low = read_u64(reader);
    id.high = read_u64(reader) | 1;
    return id;
}

/* Takes the entry out of wherever replay has it. */
static struct entry *take_entry(struct queue *queue, uint64_t key)
{
    struct entry *entry = queue != NULL ? queue_find_entry(queue, key) : NULL;

    if (entry != NULL && entry->place == PLACE_BACKLOG)
        backlog_remove(&queue->backlog, entry);
    else if (entry != NULL)
        tree_remove(&queue->returned, &entry->node);
    return entry;
}

static void put_returned(struct tree *tree, struct entry *entry)
{
    entry->place = PLACE_RETURNED;
    tree_insert(tree, &entry->node);
}

static bool replay_identity(struct replay *replay)
{
    struct str id = read_sized(&replay->reader);

    if (id.len != UUID_TEXT_SIZE - 1)
        return false;
    memcpy(replay->broker->node_id, id.ptr, id.len);
    replay->broker->reserved_message_id = read_varint(&replay->reader);
    return true;
}

static bool replay_import(struct replay *replay)
{
    struct import_progress *import = &replay->broker->import;

    import->digest = read_u64(&replay->reader);
    import->done = read_varint(&replay->reader);
    import->total = read_varint(&replay->reader);
    return true;
}

static bool replay_node(struct replay *replay)
{
    struct reader *reader = &replay->reader;
    uint64_t id = read_varint(reader);
    struct node_spec spec = {.kind = read_u8(reader), .durable = true};

    spec.routing = read_u8(reader);

    uint8_t flags = read_u8(reader);
    struct node *node = node_by_id(replay->broker, id);

    spec.auto_created = flags & NODE_FLAG_AUTO_CREATED;
    spec.internal = flags & NODE_FLAG_INTERNAL;
    spec.delayed = flags & NODE_FLAG_DELAYED;
    spec.name = read_sized(reader);
    spec.arguments = props_decode(reader, &replay->arena);
    if (reader->failed || id == 0 || spec.kind > NODE_HEADERS)
        return false;
    if (node != (spec.kind == NODE_ADDRESS ? address_find : exchange_find)(replay->broker, spec.name))
        return false;
    if (node == NULL)
        node = node_insert(replay->broker, &spec, id);
    node->spec.routing = spec.routing;
    node->spec.auto_created = spec.auto_created;
    node->stored = node->used = true;
    return true;
}

static bool replay_node_gone(struct replay *replay)
{
    struct node *node = node_by_id(replay->broker, read_varint(&replay->reader));

    if (node != NULL)
        node_remove(node);
    return node != NULL;
}

static bool replay_queue(struct replay *replay)
{
    struct reader *reader = &replay->reader;
    uint64_t id = read_varint(reader);
    struct node *address = node_by_id(replay->broker, read_varint(reader));
    struct queue_spec spec = {.routing = read_u8(reader), .durable = true};
    uint8_t flags = read_u8(reader);
    struct queue_origin origin = {.configured = flags & QUEUE_FLAG_CONFIGURED,
                                  .shelter = flags & QUEUE_FLAG_SHELTER};
    struct queue *queue = queue_by_id(replay->broker, id);
    struct error error;

    spec.transient = flags & QUEUE_FLAG_TRANSIENT;
    spec.auto_created = flags & QUEUE_FLAG_AUTO_CREATED;
    spec.name = read_sized(reader);
    spec.filter = read_sized(reader);
    origin.guard = read_sized(reader);
    origin.user = read_sized(reader);
    spec.attributes = props_decode(reader, &replay->arena);
    if (reader->failed || id == 0 || address == NULL || address->spec.kind != NODE_ADDRESS ||
        queue != map_get(&replay->broker->queues, spec.name))
        return false;
    if (queue == NULL)
        queue = queue_insert(address, &spec, &origin, id, &error);
    else if (!queue_redefine(queue, &spec, &origin, &error))
        return false;
    if (queue == NULL)
        return false;
    queue->paused = flags & QUEUE_FLAG_PAUSED;
    queue->used = true;
    return true;
}

static bool replay_queue_gone(struct replay *replay)
{
    struct queue *queue = read_queue(replay);

    if (queue != NULL)
        queue_remove(queue);
    return queue != NULL;
}

static bool replay_binding(struct replay *replay)
{
    struct reader *reader = &replay->reader;
    bool exists = read_u8(reader);
    struct binding_spec spec = {.source = node_by_id(replay->broker, read_varint(reader))};
    uint64_t target = read_varint(reader);

    spec.queue = queue_by_id(replay->broker, target);
    spec.exchange = spec.queue == NULL ? node_by_id(replay->broker, target) : NULL;
    spec.key = read_sized(reader);
    spec.arguments = props_decode(reader, &replay->arena);
    if (reader->failed || spec.source == NULL || spec.source->spec.kind == NODE_ADDRESS ||
        (spec.queue == NULL && (spec.exchange == NULL || spec.exchange->spec.kind == NODE_ADDRESS)))
        return false;

    struct binding *binding = binding_find(&spec);

    if (exists && binding == NULL)
        binding_insert(&spec);
    else if (!exists && binding != NULL)
        binding_erase(binding);
    return true;
}

static bool replay_add(struct replay *replay)
{
    struct queue *queue = read_queue(replay);
    uint64_t key = read_key(&replay->reader);
    int64_t expires_ms;
    struct entry *entry = read_entry(replay, &expires_ms);
    int64_t arrived_ms = read_signed(&replay->reader);

    if (replay->reader.failed || queue == NULL || entry->blob == 0 || queue_find_entry(queue, key) != NULL) {
        entry_forget(replay->broker, entry);
        return false;
    }
    if (entry->tally > 0 && entry->tally <= queue->tallies.count) {
        struct tally *tally = &queue->tallies.items[entry->tally - 1];

        tally->last_ms = MAX(tally->last_ms, arrived_ms);
    }
    entry->node.key = key;
    entry->place = PLACE_BACKLOG;
    backlog_add(&queue->backlog, entry, expires_ms, arrived_ms);
    if (key % BLOCK_KEYS == BLOCK_KEYS - 1)
        backlog_pack_evicted(&queue->backlog, key);
    return true;
}

static bool replay_state(struct replay *replay)
{
    struct reader *reader = &replay->reader;
    struct queue *queue = read_queue(replay);
    struct entry *entry = take_entry(queue, read_key(reader));

    if (entry == NULL)
        return false;
    entry->note = read_varint(reader);
    entry->deliveries = (uint32_t)read_varint(reader);
    entry->failures = (uint32_t)read_varint(reader);
    entry->losses = read_u8(reader);
    entry->group = (uint32_t)read_varint(reader);
    entry->wait_ms = read_signed(reader);
    entry->due_wall_ms = read_signed(reader);
    put_returned(&queue->returned, entry);
    return true;
}

static bool replay_remove(struct replay *replay)
{
    struct queue *queue = read_queue(replay);
    struct entry *entry = take_entry(queue, read_key(&replay->reader));

    if (entry != NULL)
        entry_forget(replay->broker, entry);
    return entry != NULL;
}

static bool replay_purge(struct replay *replay)
{
    struct queue *queue = read_queue(replay);
    struct tree kept = {0};
    bool whole = true;

    if (queue == NULL)
        return false;
    while (replay->reader.left > 0) {
        struct entry *entry = take_entry(queue, read_key(&replay->reader));

        if (entry != NULL)
            put_returned(&kept, entry);
        whole &= entry != NULL;
    }
    queue_clear(queue);
    queue->returned = kept;
    return whole;
}

static bool replay_mark(struct replay *replay)
{
    struct queue *queue = read_queue(replay);
    uint64_t mark = read_key(&replay->reader);

    if (queue != NULL)
        queue->levels[key_level(mark)].mark = mark;
    return queue != NULL;
}

static bool replay_tally(struct replay *replay)
{
    struct reader *reader = &replay->reader;
    struct queue *queue = read_queue(replay);
    uint64_t index = read_varint(reader);
    struct tally tally = {.cause = read_u8(reader)};

    tally.origin = read_sized(reader);
    tally.reason = read_sized(reader);
    tally.first_ms = read_signed(reader);
    tally.last_ms = read_signed(reader);
    if (queue == NULL || index > queue->tallies.count || index >= TALLIES_STORED_MAX ||
        tally.cause >= CAUSE_COUNT)
        return false;
    tally_define(queue, index, &tally);
    return true;
}

static bool replay_block(struct replay *replay)
{
    struct queue *queue = read_queue(replay);

    return queue != NULL && backlog_restore(&queue->backlog, read_rest(&replay->reader));
}

static bool replay_large(struct replay *replay)
{
    struct reader *reader = &replay->reader;
    uint64_t blob = read_varint(reader);
    uint64_t count = read_varint(reader);

    if (count == 0 || count > reader->left)
        return false;

    struct large_body *body = large_insert(replay->broker, blob, count);

    for (size_t i = 0; i < count; i++)
        body->chunks[i] = read_varint(reader);
    return true;
}

static bool replay_duplicate_id(struct replay *replay)
{
    struct node *address = node_by_id(replay->broker, read_varint(&replay->reader));

    if (address != NULL)
        duplicate_remember(address, read_duplicate_id(&replay->reader));
    return address != NULL;
}

static bool replay_prepared(struct replay *replay)
{
    struct str xid = read_sized(&replay->reader);

    if (map_get(&replay->broker->branches, xid) != NULL)
        return false;
    branch_insert(replay->broker, xid, read_sized(&replay->reader))->prepared = true;
    return true;
}

static void read_arrival(struct replay *replay, struct arrival *arrival)
{
    struct reader *reader = &replay->reader;

    arrival->entry = read_entry(replay, &arrival->expires_ms);
    arrival->level = read_u8(reader) % PRIORITY_COUNT;
    arrival->deliver_at_ms = read_signed(reader);

    bool has_last_value = read_u8(reader);
    struct str last_value = read_sized(reader);

    arrival->last_value = has_last_value ? str_dup(last_value) : (struct str){0};
}

static bool replay_step(struct replay *replay)
{
    struct reader *reader = &replay->reader;
    struct transaction *branch = map_get(&replay->broker->branches, read_sized(reader));
    struct step step;

    memset(&step, 0, sizeof(step));
    step.kind = read_u8(reader);
    if (branch == NULL || step.kind > STEP_DUPLICATE_ID)
        return false;
    if (step.kind == STEP_DUPLICATE_ID) {
        step.node_id = read_varint(reader);
        step.duplicate_id = read_duplicate_id(reader);
    } else {
        step.queue = read_queue(replay);
        if (step.queue == NULL)
            return false;
        if (step.kind == STEP_SEND)
            read_arrival(replay, &step.arrival);
        else
            step.key = read_key(reader);
    }
    transaction_add(branch, &step);
    return true;
}

static bool replay_resolved(struct replay *replay)
{
    struct transaction *branch = map_get(&replay->broker->branches, read_sized(&replay->reader));

    if (branch != NULL)
        transaction_free(branch);
    return branch != NULL;
}

bool replay_event(struct broker *broker, struct str event, struct error *error)
{
    static bool (*const handlers[EVENT_COUNT])(struct replay *) = {
        [EVENT_IDENTITY] = replay_identity,
        [EVENT_NODE] = replay_node,
        [EVENT_NODE_GONE] = replay_node_gone,
        [EVENT_QUEUE] = replay_queue,
        [EVENT_QUEUE_GONE] = replay_queue_gone,
        [EVENT_BINDING] = replay_binding,
        [EVENT_ADD] = replay_add,
        [EVENT_STATE] = replay_state,
        [EVENT_REMOVE] = replay_remove,
        [EVENT_PURGE] = replay_purge,
        [EVENT_MARK] = replay_mark,
        [EVENT_TALLY] = replay_tally,
        [EVENT_BLOCK] = replay_block,
        [EVENT_LARGE] = replay_large,
        [EVENT_DUPLICATE_ID] = replay_duplicate_id,
        [EVENT_PREPARED] = replay_prepared,
        [EVENT_STEP] = replay_step,
        [EVENT_RESOLVED] = replay_resolved,
        [EVENT_IMPORT] = replay_import,
    };
    struct replay replay = {.broker = broker, .reader = reader_make(event)};
    unsigned type = read_u8(&replay.reader);
    bool applied = type > 0 && type < EVENT_COUNT && handlers[type](&replay) && !replay.reader.failed;

    arena_free(&replay.arena);
    if (broker->entries > broker->replay_packed_entries + REPLAY_OPEN_ENTRIES) {
        blocks_pack_idle(broker);
        blocks_pack_idle(broker);
        broker->replay_packed_entries = broker->entries;
    }
    if (!applied && broker->salvaging)
        log_warning("salvage: skipped a record of type %u that refers to lost data", type);
    else if (!applied)
        return error_set(error, ERROR_DAMAGED, "a record of type %u does not fit the ones before it", type);
    return true;
}
