/* Reads and verifies records, joining neighbours into one read. It runs on any thread. */
#ifndef STORE_FETCH_H
#define STORE_FETCH_H

#include "store/shelf.h"

struct fetch_item {
    struct shelf *shelf; /* for the name of the file; fetch_records skips an item without one */
    uint64_t id;
    uint32_t offset;
    uint32_t span;
    /* Results: where the blob is in the buffer. Its record's header lies just before it. */
    size_t blob_at;
    size_t blob_size;
    size_t place; /* for the caller */
};

static inline void fetch_item_init(struct fetch_item *item, struct shelf *shelf, uint32_t slot)
{
    item->shelf = shelf;
    item->id = shelf_id(shelf, slot);
    item->offset = shelf->offsets[slot];
    item->span = shelf_span(shelf, slot);
}

/* Appends to `into`. */
bool fetch_records(const struct folder *folder, struct fetch_item *items, size_t count, struct buf *into,
                   struct error *error);

#endif
