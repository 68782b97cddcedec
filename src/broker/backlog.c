#include "base/pool.h"
#include "broker/block.h"
#include "broker/internal.h"

#include <math.h>

#define BLOCKS_COLLECTED_A_TURN 256
#define BLOCKS_SKIPPED_AT_ONCE 256
/* Beyond this many entries in memory, a block that a selector has left is packed whatever it holds. */
#define OPEN_ENTRIES_MAX 65536

static struct block *block_of(struct tree_node *node)
{
    return node != NULL ? CONTAINER_OF(node, struct block, node) : NULL;
}

/* The key's block, or else the next. */
static struct block *block_from(struct backlog *backlog, uint64_t key)
{
    if (backlog->recent == NULL || backlog->recent->node.key != (key | BLOCK_MASK))
        backlog->recent = block_of(tree_ceiling(&backlog->blocks, key));
    return backlog->recent;
}

static struct block *block_find(struct backlog *backlog, uint64_t key)
{
    struct block *block = block_from(backlog, key);

    return block != NULL && block->node.key == (key | BLOCK_MASK) ? block : NULL;
}

static void block_note_print(const struct backlog *backlog, struct block *block, unsigned slot,
                             struct message *message)
{
    if (backlog->key.name.ptr == NULL || message == NULL)
        return;
    if (block->prints == NULL) {
        block->prints = xcalloc(1, sizeof(*block->prints));
        block->prints->origin = NAN;
    }
    if (block->prints->of[slot] == 0)
        block->prints->of[slot] = sieve_print(&backlog->key, message, &block->prints->origin);
}

static void block_pack(struct backlog *backlog, struct block *block)
{
    struct broker *broker = backlog->broker;
    uint64_t present[2];

    if (block_empty(block)) {
        tree_remove(&backlog->blocks, &block->node);
        backlog->recent = NULL;
        block_free(broker, block);
        return;
    }
    for (unsigned slot = slot_from(block, 0); slot < BLOCK_KEYS; slot = slot_from(block, slot + 1)) {
        block_note_print(backlog, block, slot, block->opened->entries[slot]->message);
        entry_store(broker, block->opened->entries[slot]);
    }
    broker->packing.len = 0;
    block_encode(block, false, &broker->packing, present);
    block_close(broker, block);
    block_set_packed(block, buf_str(&broker->packing));
}

static struct block *block_create(struct backlog *backlog, uint64_t key)
{
    struct block *block = pool_alloc(sizeof(*block));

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
        struct block *block = block_from(backlog, key);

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

struct entry *backlog_next_in_block(struct backlog *backlog, uint64_t key)
{
    struct block *block = block_find(backlog, key);
    unsigned slot = slot_from(block, (key & BLOCK_MASK) + 1);

    return slot < BLOCK_KEYS ? block->opened->entries[slot] : NULL;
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

static void forget_prints(struct tree_node *node, void *context)
{
    (void)context;
    free(block_of(node)->prints);
    block_of(node)->prints = NULL;
}

struct sieve *backlog_join_key(struct backlog *backlog, const struct filter *filter)
{
    struct sieve_key key;

    if (filter == NULL)
        return NULL;
    if (backlog->key_users == 0 && sieve_choose_key(filter, &key) &&
        (backlog->key.name.ptr == NULL || !str_eq(key.name, backlog->key.name) ||
         key.header != backlog->key.header)) {
        tree_walk(&backlog->blocks, forget_prints, NULL);
        str_free(&backlog->key.name);
        backlog->key = (struct sieve_key){str_dup(key.name), key.header};
    }
    struct sieve *sieve = backlog->key.name.ptr != NULL ? sieve_create(filter, &backlog->key) : NULL;

    backlog->key_users += sieve != NULL;
    return sieve;
}

void backlog_leave_key(struct backlog *backlog, struct sieve **sieve)
{
    backlog->key_users -= *sieve != NULL;
    free(*sieve);
    *sieve = NULL;
}

void backlog_note_print(struct backlog *backlog, uint64_t key, struct message *message)
{
    if (backlog->key.name.ptr != NULL)
        block_note_print(backlog, block_find(backlog, key), key & BLOCK_MASK, message);
}

/* Moves `*key` past the block's entries that the sieve rules out. True if no entry is left after them. */
static bool block_skip(const struct block *block, uint64_t *key, const struct sieve *sieve)
{
    uint64_t first_key = block->node.key & ~BLOCK_MASK;
    const struct prints *prints = block->prints;
    struct sieve fitted;

    sieve_fit(sieve, prints != NULL ? prints->origin : NAN, &fitted);
    for (unsigned slot = slot_from(block, *key > first_key ? *key & BLOCK_MASK : 0); slot < BLOCK_KEYS;
         slot = slot_from(block, slot + 1)) {
        if (prints == NULL || prints->of[slot] == 0 || sieve_passes(&fitted, prints->of[slot]))
            return false;
        *key = first_key + slot + 1;
    }
    return true;
}

uint64_t backlog_skip(struct backlog *backlog, uint64_t key, const struct sieve *sieve, bool leaving)
{
    struct block *block = sieve != NULL ? block_from(backlog, key) : NULL;

    for (int left = BLOCKS_SKIPPED_AT_ONCE; left > 0 && block != NULL; left--) {
        uint64_t from = key;

        if (key_level(block->node.key) != key_level(key) || !block_skip(block, &key, sieve))
            break;
        struct block *next = block_from(backlog, block->node.key + 1);

        /* Only once for each cursor, or it would undo another reader's loads for ever. */
        if (leaving && key != from && next != NULL && block->opened != NULL && block->prints != NULL &&
            (backlog->broker->entries > OPEN_ENTRIES_MAX || block_allowance(backlog->broker, block) == 0))
            block_pack(backlog, block);
        block = next;
    }
    return key;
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
    backlog->recent = NULL;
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
