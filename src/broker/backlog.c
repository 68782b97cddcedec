#include "broker/internal.h"

#define BLOCK_MASK ((uint64_t)BLOCK_KEYS - 1)
#define BLOCKS_COLLECTED_A_TURN 256

/* The first byte of a packed entry. */
enum {
    PACKED_DURABLE = 1,
    PACKED_NEXT_BLOB = 2, /* else a signed difference follows */
    PACKED_SAME_SIZE = 4, /* else the size follows */
    PACKED_NOTE = 8,      /* a signed difference follows */
    PACKED_TALLY = 16,    /* the tally follows */
    PACKED_REPLAYED = 32,
};

struct block {
    struct tree_node node; /* keyed by the last key that it can hold */
    uint64_t present[2];
    struct opened *opened;
    char *packed;
    uint32_t packed_bytes;
    bool all_durable;
    int64_t expires_ms;
    int64_t arrived_ms;
    int64_t swept_expires_ms; /* what the sweep under way has found */
};

struct opened {
    struct list link;
    struct backlog *backlog;
    struct block *block;
    bool used;
    struct entry *entries[BLOCK_KEYS];
};

/* Reads a block of either form. */
struct block_reader {
    const struct block *block;
    struct reader bytes;
    unsigned slot;
    uint64_t last_note;
    struct entry entry;
};

static struct block *block_of(struct tree_node *node)
{
    return node != NULL ? CONTAINER_OF(node, struct block, node) : NULL;
}

static struct block *block_find(const struct backlog *backlog, uint64_t key)
{
    return block_of(tree_find(&backlog->blocks, key | BLOCK_MASK));
}

/* The first slot in use from `slot` on, or BLOCK_KEYS. */
static unsigned slot_from(const struct block *block, unsigned slot)
{
    for (; slot < BLOCK_KEYS; slot = (slot | 63) + 1) {
        uint64_t bits = block->present[slot / 64] >> (slot % 64);

        if (bits != 0)
            return slot + (unsigned)__builtin_ctzll(bits);
    }
    return BLOCK_KEYS;
}

static bool block_empty(const struct block *block)
{
    return (block->present[0] | block->present[1]) == 0;
}

static struct block_reader block_read(const struct block *block)
{
    return (struct block_reader){.block = block,
                                 .bytes = reader_make(str_make(block->packed, block->packed_bytes))};
}

static const struct entry *block_next(struct block_reader *reader)
{
    unsigned slot = slot_from(reader->block, reader->slot);
    struct entry *entry = &reader->entry;

    if (slot == BLOCK_KEYS)
        return NULL;
    reader->slot = slot + 1;
    if (reader->block->opened != NULL)
        return reader->block->opened->entries[slot];

    uint8_t flags = read_u8(&reader->bytes);

    entry->node.key = (reader->block->node.key & ~BLOCK_MASK) | slot;
    entry->durable = flags & PACKED_DURABLE;
    entry->replayed = flags & PACKED_REPLAYED;
    entry->blob += flags & PACKED_NEXT_BLOB ? 1 : (uint64_t)read_signed(&reader->bytes);
    if (!(flags & PACKED_SAME_SIZE))
        entry->size = (uint32_t)read_varint(&reader->bytes);
    if (flags & PACKED_NOTE)
        reader->last_note += (uint64_t)read_signed(&reader->bytes);
    entry->note = flags & PACKED_NOTE ? reader->last_note : 0;
    entry->tally = flags & PACKED_TALLY ? (uint16_t)read_varint(&reader->bytes) : 0;
    return entry;
}

static void block_encode(const struct block *block, bool only_durable, struct buf *buf, uint64_t present_r[2])
{
    struct block_reader reader = block_read(block);
    struct entry last = {0};

    present_r[0] = present_r[1] = 0;
    for (const struct entry *entry; (entry = block_next(&reader)) != NULL;) {
        unsigned slot = entry->node.key & BLOCK_MASK;
        uint8_t flags = (entry->durable ? PACKED_DURABLE : 0) | (entry->replayed ? PACKED_REPLAYED : 0) |
                        (entry->blob == last.blob + 1 ? PACKED_NEXT_BLOB : 0) |
                        (entry->size == last.size ? PACKED_SAME_SIZE : 0) |
                        (entry->note != 0 ? PACKED_NOTE : 0) | (entry->tally != 0 ? PACKED_TALLY : 0);

        if (only_durable && !entry->durable)
            continue;
        present_r[slot / 64] |= UINT64_C(1) << (slot % 64);
        buf_put_u8(buf, flags);
        if (!(flags & PACKED_NEXT_BLOB))
            buf_put_signed(buf, (int64_t)(entry->blob - last.blob));
        if (!(flags & PACKED_SAME_SIZE))
            buf_put_varint(buf, entry->size);
        if (flags & PACKED_NOTE) {
            buf_put_signed(buf, (int64_t)(entry->note - last.note));
            last.note = entry->note;
        }
        if (flags & PACKED_TALLY)
            buf_put_varint(buf, entry->tally);
        last.blob = entry->blob;
        last.size = entry->size;
    }
}

/* A queue that keeps up opens a block for nearly every message, and this size is slow to allocate. */
static struct opened *opened_take(struct broker *broker)
{
    struct opened *opened = list_pop(&broker->spare_blocks, struct opened, link);

    return opened != NULL ? opened : xmalloc(sizeof(*opened));
}

void blocks_free_spares(struct broker *broker)
{
    for (struct opened *opened; (opened = list_pop(&broker->spare_blocks, struct opened, link)) != NULL;)
        free(opened);
}

static void block_unpack(struct backlog *backlog, struct block *block)
{
    struct opened *opened = opened_take(backlog->broker);
    struct block_reader reader = block_read(block);

    for (const struct entry *packed; (packed = block_next(&reader)) != NULL;) {
        struct entry *entry = entry_create(backlog->broker);

        *entry = *packed;
        entry->place = PLACE_BACKLOG;
        opened->entries[entry->node.key & BLOCK_MASK] = entry;
    }
    opened->backlog = backlog;
    opened->block = block;
    list_append(&backlog->broker->open_blocks, &opened->link);
    free(block->packed);
    block->packed = NULL;
    block->packed_bytes = 0;
    block->opened = opened;
    upkeep_watch_blocks(backlog->broker);
}

static struct entry **block_open(struct backlog *backlog, struct block *block)
{
    if (block->opened == NULL)
        block_unpack(backlog, block);
    block->opened->used = true;
    return block->opened->entries;
}

/* Frees the open form. The entries' references to the store are the caller's concern. */
static void block_close(struct broker *broker, struct block *block)
{
    if (block->opened == NULL)
        return;
    for (unsigned slot = slot_from(block, 0); slot < BLOCK_KEYS; slot = slot_from(block, slot + 1))
        entry_forget(broker, block->opened->entries[slot]);
    list_remove(&block->opened->link);
    list_append(broker->spare_blocks.next, &block->opened->link);
    block->opened = NULL;
}

static void block_free(struct broker *broker, struct block *block)
{
    block_close(broker, block);
    free(block->packed);
    free(block);
}

static void block_set_packed(struct block *block, struct str bytes)
{
    block->packed = (char *)str_dup(bytes).ptr;
    block->packed_bytes = (uint32_t)bytes.len;
}

static void block_pack(struct backlog *backlog, struct block *block)
{
    struct broker *broker = backlog->broker;
    uint64_t present[2];

    if (block_empty(block)) {
        tree_remove(&backlog->blocks, &block->node);
        block_free(broker, block);
        return;
    }
    for (unsigned slot = slot_from(block, 0); slot < BLOCK_KEYS; slot = slot_from(block, slot + 1))
        entry_store(broker, block->opened->entries[slot]);
    broker->packing.len = 0;
    block_encode(block, false, &broker->packing, present);
    block_close(broker, block);
    block_set_packed(block, buf_str(&broker->packing));
}

static struct block *block_create(struct backlog *backlog, uint64_t key)
{
    struct block *block = xmalloc(sizeof(*block));

    *block = (struct block){.node.key = key | BLOCK_MASK, .all_durable = true, .swept_expires_ms = NEVER};
    tree_insert(&backlog->blocks, &block->node);
    return block;
}

void backlog_add(struct backlog *backlog, struct entry *entry, int64_t expires_ms, int64_t arrived_ms)
{
    struct block *block = block_find(backlog, entry->node.key);
    unsigned slot = entry->node.key & BLOCK_MASK;

    if (block == NULL)
        block = block_create(backlog, entry->node.key);
    if (block_empty(block)) {
        block->arrived_ms = arrived_ms;
        block->expires_ms = NEVER;
    }
    block_open(backlog, block)[slot] = entry;
    block->present[slot / 64] |= UINT64_C(1) << (slot % 64);
    block->all_durable &= entry->durable;
    block->expires_ms = MIN(block->expires_ms, expires_ms);
    block->swept_expires_ms = MIN(block->swept_expires_ms, expires_ms);
}

void backlog_remove(struct backlog *backlog, struct entry *entry)
{
    struct block *block = block_find(backlog, entry->node.key);
    unsigned slot = entry->node.key & BLOCK_MASK;

    block->present[slot / 64] &= ~(UINT64_C(1) << (slot % 64));
    if (block_empty(block))
        block_pack(backlog, block);
}

struct entry *backlog_from(struct backlog *backlog, uint64_t key)
{
    for (unsigned level = key_level(key);;) {
        struct block *block = block_of(tree_ceiling(&backlog->blocks, key));

        if (block == NULL || key_level(block->node.key) != level)
            return NULL;

        unsigned slot = slot_from(block, block->node.key == (key | BLOCK_MASK) ? key & BLOCK_MASK : 0);

        if (slot < BLOCK_KEYS)
            return block_open(backlog, block)[slot];
        key = block->node.key + 1;
    }
}

struct entry *backlog_find(struct backlog *backlog, uint64_t key)
{
    struct block *block = block_find(backlog, key);
    unsigned slot = key & BLOCK_MASK;

    return block != NULL && slot_from(block, slot) == slot ? block_open(backlog, block)[slot] : NULL;
}

void backlog_pack_behind(struct backlog *backlog, uint64_t key)
{
    struct block *block = block_find(backlog, key);

    if (block != NULL && block->opened != NULL && slot_from(block, (key & BLOCK_MASK) + 1) == BLOCK_KEYS)
        block_pack(backlog, block);
}

/* The memory that a block's messages have to stay under to be kept, or 0 if none is loaded. */
static size_t block_allowance(const struct broker *broker, const struct block *block)
{
    size_t allowance = 0;

    for (unsigned slot = slot_from(block, 0); slot < BLOCK_KEYS; slot = slot_from(block, slot + 1)) {
        const struct entry *entry = block->opened->entries[slot];

        if (entry->message != NULL)
            allowance = MAX(allowance, cache_idle_allowance(broker, entry));
    }
    return allowance;
}

void backlog_pack_evicted(struct backlog *backlog, uint64_t key)
{
    struct block *block = block_find(backlog, key);

    if (block != NULL && block->opened != NULL && block_allowance(backlog->broker, block) == 0)
        block_pack(backlog, block);
}

void blocks_pack_idle(struct broker *broker)
{
    list_each_safe (opened, &broker->open_blocks, struct opened, link) {
        if (opened->used)
            opened->used = false;
        else if (broker->memory >= block_allowance(broker, opened->block))
            block_pack(opened->backlog, opened->block);
    }
    blocks_free_spares(broker);
}

int64_t backlog_oldest_ms(const struct backlog *backlog)
{
    int64_t oldest_ms = NEVER;

    for (struct tree_node *node = tree_ceiling(&backlog->blocks, 0); node != NULL;
         node = tree_ceiling(&backlog->blocks, level_start(key_level(node->key) + 1)))
        oldest_ms = MIN(oldest_ms, block_of(node)->arrived_ms);
    return oldest_ms;
}

uint64_t backlog_sweep_begin(struct backlog *backlog, uint64_t key, int64_t now_ms, int64_t *next_ms)
{
    for (struct block *block; (block = block_of(tree_ceiling(&backlog->blocks, key))) != NULL;
         key = block->node.key + 1) {
        if (block->expires_ms <= now_ms) {
            block->swept_expires_ms = NEVER;
            return block->node.key & ~BLOCK_MASK;
        }
        *next_ms = MIN(*next_ms, block->expires_ms);
    }
    return UINT64_MAX;
}

void backlog_sweep_keep(struct backlog *backlog, uint64_t key, int64_t expires_ms)
{
    struct block *block = block_find(backlog, key);

    block->swept_expires_ms = MIN(block->swept_expires_ms, expires_ms);
}

void backlog_sweep_end(struct backlog *backlog, uint64_t key)
{
    struct block *block = block_find(backlog, key);

    if (block != NULL)
        block->expires_ms = block->swept_expires_ms;
}

static void mark_for_sweep(struct tree_node *node, void *context)
{
    (void)context;
    block_of(node)->expires_ms = block_of(node)->swept_expires_ms = 0;
}

void backlog_sweep_all(struct backlog *backlog)
{
    tree_walk(&backlog->blocks, mark_for_sweep, NULL);
}

struct visitor {
    void (*visit)(const struct entry *entry, void *context);
    void (*emit)(struct str saved, void *context);
    void *context;
    struct buf entries;
    struct buf saved;
};

static void visit_block(struct tree_node *node, void *context)
{
    struct visitor *visitor = context;
    struct block_reader reader = block_read(block_of(node));

    for (const struct entry *entry; (entry = block_next(&reader)) != NULL;)
        visitor->visit(entry, visitor->context);
}

void backlog_visit(const struct backlog *backlog, void (*visit)(const struct entry *entry, void *context),
                   void *context)
{
    tree_walk(&backlog->blocks, visit_block, &(struct visitor){.visit = visit, .context = context});
}

static void discard_block(struct tree_node *node, void *context)
{
    struct broker *broker = context;

    if (block_of(node)->opened != NULL)
        list_remove(&block_of(node)->opened->link);
    node->left = broker->discarded_blocks;
    broker->discarded_blocks = node;
}

void backlog_clear(struct backlog *backlog)
{
    tree_walk(&backlog->blocks, discard_block, backlog->broker);
    backlog->blocks = (struct tree){0};
    while (backlog->broker->offline && backlog->broker->discarded_blocks != NULL)
        blocks_collect(backlog->broker);
}

void blocks_collect(struct broker *broker)
{
    for (int left = BLOCKS_COLLECTED_A_TURN; left > 0 && broker->discarded_blocks != NULL; left--) {
        struct block *block = block_of(broker->discarded_blocks);
        struct block_reader reader = block_read(block);

        broker->discarded_blocks = block->node.left;
        for (const struct entry *entry; (entry = block_next(&reader)) != NULL;)
            entry_release_blobs(broker, entry);
        block_free(broker, block);
        blocks_free_spares(broker);
    }
}

static void save_block(struct tree_node *node, void *context)
{
    struct visitor *visitor = context;
    const struct block *block = block_of(node);
    uint64_t present[2] = {block->present[0], block->present[1]};
    struct str entries = str_make(block->packed, block->packed_bytes);

    if (block->opened != NULL || !block->all_durable) {
        visitor->entries.len = 0;
        block_encode(block, true, &visitor->entries, present);
        entries = buf_str(&visitor->entries);
    }
    if (entries.len == 0)
        return;
    visitor->saved.len = 0;
    buf_put_u64(&visitor->saved, node->key);
    buf_put_u64(&visitor->saved, present[0]);
    buf_put_u64(&visitor->saved, present[1]);
    buf_put_signed(&visitor->saved, block->expires_ms);
    buf_put_signed(&visitor->saved, block->arrived_ms);
    buf_put_str(&visitor->saved, entries);
    visitor->emit(buf_str(&visitor->saved), visitor->context);
}

void backlog_save(const struct backlog *backlog, void (*emit)(struct str saved, void *context), void *context)
{
    struct visitor visitor = {.emit = emit, .context = context};

    tree_walk(&backlog->blocks, save_block, &visitor);
    buf_free(&visitor.entries);
    buf_free(&visitor.saved);
}

bool backlog_restore(struct backlog *backlog, struct str saved)
{
    struct reader reader = reader_make(saved);
    uint64_t key = read_u64(&reader);

    if (key_level(key) >= PRIORITY_COUNT || block_find(backlog, key) != NULL)
        return false;

    struct block *block = block_create(backlog, key);

    block->present[0] = read_u64(&reader);
    block->present[1] = read_u64(&reader);
    block->expires_ms = read_signed(&reader);
    block->arrived_ms = read_signed(&reader);
    block_set_packed(block, read_rest(&reader));
    return !reader.failed && !block_empty(block);
}
