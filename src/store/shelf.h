/* The index of blobs. A shelf lists the blobs of one segment, pack or unwritten batch, in five bytes each:
 * an offset and a count of references. Only where ids have gaps does it spend four more on the id.
 * Shelves cover rising, disjoint ranges of ids. */
#ifndef STORE_SHELF_H
#define STORE_SHELF_H

#include "base/list.h"
#include "store/format.h"

struct shelf {
    uint64_t number; /* of the file; 0 for a batch */
    bool packed;
    uint32_t file_bytes;
    uint32_t record_bytes; /* of all its blobs, live or not */

    uint64_t first_id;
    uint32_t count;
    uint32_t capacity;
    uint32_t *ids;     /* less first_id; NULL while there is no gap */
    uint32_t *offsets; /* count + 1 of them: the last is the end of the last record */

    /* A job may read the fields above while the shelf is sealed. Those below belong to the loop. */
    uint8_t *references;
    uint64_t live_span; /* the sum of shelf_span over referenced blobs */
    uint32_t last_slot; /* where the latest search ended */
    unsigned readers;
    bool damaged;
    bool filled; /* a segment whose blocks were nearly all written, which makes it quick to sync again */
    uint64_t reviewed_span; /* live_span at the latest review, and since when it has been that */
    int64_t steady_since_ms;
    struct list link; /* once it has left the index */
};

/* Shelves in the order of their ids. */
struct shelves {
    struct shelf **items;
    size_t count;
    size_t capacity;
};

struct shelf *shelf_new(uint64_t number, bool packed, uint64_t first_id, uint32_t file_bytes);
void shelf_free(struct shelf *shelf);
/* Gives up the index of blobs, but keeps the description of the file. */
void shelf_clear(struct shelf *shelf);
/* Ids and offsets must rise. `size` includes the record's header. */
void shelf_add(struct shelf *shelf, uint64_t id, uint32_t offset, uint32_t size, uint8_t references);
/* Nothing more will be added. */
void shelf_seal(struct shelf *shelf);
struct shelf *shelf_copy(const struct shelf *shelf);
bool shelf_search(struct shelf *shelf, uint64_t id, uint32_t *slot_r);
/* An estimate of the bytes in referenced records. */
uint64_t shelf_live_bytes(const struct shelf *shelf);
struct file_name shelf_name(const struct shelf *shelf);

void shelf_encode(const struct shelf *shelf, struct buf *buf);
/* NULL if the bytes make no sense. No blob is referenced. */
struct shelf *shelf_decode(struct str bytes);

void shelves_append(struct shelves *shelves, struct shelf *shelf);
/* The only shelf that can hold this id, or NULL. */
struct shelf *shelves_search(const struct shelves *shelves, uint64_t id);
/* Frees the shelves too. */
void shelves_free(struct shelves *shelves);

static inline uint64_t shelf_id(const struct shelf *shelf, uint32_t slot)
{
    return shelf->first_id + (shelf->ids != NULL ? shelf->ids[slot] : slot);
}

/* One above the highest id. */
static inline uint64_t shelf_end_id(const struct shelf *shelf)
{
    return shelf->count > 0 ? shelf_id(shelf, shelf->count - 1) + 1 : shelf->first_id;
}

/* The distance to the next record. For the last blob of a batch, that includes events and padding. */
static inline uint32_t shelf_span(const struct shelf *shelf, uint32_t slot)
{
    return shelf->offsets[slot + 1] - shelf->offsets[slot];
}

static inline bool shelf_find(struct shelf *shelf, uint64_t id, uint32_t *slot_r)
{
    if (shelf->ids != NULL)
        return shelf_search(shelf, id, slot_r);
    *slot_r = (uint32_t)(id - shelf->first_id);
    return id - shelf->first_id < shelf->count;
}

#endif
