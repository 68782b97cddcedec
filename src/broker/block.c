#include "broker/block.h"

#include "base/pool.h"
#include "broker/internal.h"

/* The first byte of a packed entry. */
enum {
    PACKED_DURABLE = 1,
    PACKED_NEXT_BLOB = 2, /* else a signed difference follows */
    PACKED_SAME_SIZE = 4, /* else the size follows */
    PACKED_NOTE = 8,      /* a signed difference follows */
    PACKED_TALLY = 16,    /* the tally follows */
    PACKED_REPLAYED = 32,
};

struct block_reader block_read(const struct block *block)
{
    return (struct block_reader){.block = block,
                                 .bytes = reader_make(str_make(block->packed, block->packed_bytes))};
}

const struct entry *block_next(struct block_reader *reader)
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

void block_encode(const struct block *block, bool only_durable, struct buf *buf, uint64_t present_r[2])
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

        /* Field by field, since a wide copy would have to wait for the reader's narrow writes. */
        entry->node.key = packed->node.key;
        entry->blob = packed->blob;
        entry->note = packed->note;
        entry->size = packed->size;
        entry->tally = packed->tally;
        entry->durable = packed->durable;
        entry->replayed = packed->replayed;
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

struct entry **block_open(struct backlog *backlog, struct block *block)
{
    if (block->opened == NULL)
        block_unpack(backlog, block);
    block->opened->used = true;
    return block->opened->entries;
}

void block_close(struct broker *broker, struct block *block)
{
    if (block->opened == NULL)
        return;
    for (unsigned slot = slot_from(block, 0); slot < BLOCK_KEYS; slot = slot_from(block, slot + 1))
        entry_forget(broker, block->opened->entries[slot]);
    list_remove(&block->opened->link);
    list_append(broker->spare_blocks.next, &block->opened->link);
    block->opened = NULL;
}

void block_free(struct broker *broker, struct block *block)
{
    block_close(broker, block);
    free(block->packed);
    free(block->prints);
    pool_free(block, sizeof(*block));
}

void block_set_packed(struct block *block, struct str bytes)
{
    block->packed = (char *)str_dup(bytes).ptr;
    block->packed_bytes = (uint32_t)bytes.len;
}
