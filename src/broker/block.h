/* One block of a backlog, and its two forms. */
#ifndef BROKER_BLOCK_H
#define BROKER_BLOCK_H

#include "base/reader.h"
#include "broker/backlog.h"

#define BLOCK_MASK ((uint64_t)BLOCK_KEYS - 1)

struct prints {
    double origin;
    uint32_t of[BLOCK_KEYS]; /* each slot's message, or 0 */
};

struct block {
    struct tree_node node; /* keyed by the last key that it can hold */
    uint64_t present[2];
    struct opened *opened;
    char *packed;
    struct prints *prints; /* or NULL */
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

/* The first slot in use from `slot` on, or BLOCK_KEYS. */
static inline unsigned slot_from(const struct block *block, unsigned slot)
{
    for (; slot < BLOCK_KEYS; slot = (slot | 63) + 1) {
        uint64_t bits = block->present[slot / 64] >> (slot % 64);

        if (bits != 0)
            return slot + (unsigned)__builtin_ctzll(bits);
    }
    return BLOCK_KEYS;
}

static inline bool block_empty(const struct block *block)
{
    return (block->present[0] | block->present[1]) == 0;
}

struct block_reader block_read(const struct block *block);
/* NULL at the end. The entry lasts until the next call. */
const struct entry *block_next(struct block_reader *reader);
/* Appends the packed form, and gives the slots that it holds. */
void block_encode(const struct block *block, bool only_durable, struct buf *buf, uint64_t present_r[2]);
void block_set_packed(struct block *block, struct str bytes);

/* Returns its entries by slot. */
struct entry **block_open(struct backlog *backlog, struct block *block);
/* Frees the open form. The entries' references to the store are the caller's concern. */
void block_close(struct broker *broker, struct block *block);
void block_free(struct broker *broker, struct block *block);

#endif
