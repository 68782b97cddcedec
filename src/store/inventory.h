/* The files that a data folder holds. */
#ifndef STORE_INVENTORY_H
#define STORE_INVENTORY_H

#include "store/folder.h"

struct inventory_item {
    uint64_t number;
    bool packed;
    uint64_t bytes;
    /* For the caller to set. */
    bool needed;
    bool damaged;
};

struct inventory {
    struct inventory_item *items; /* segments, then packs, each by number */
    size_t count;
    size_t capacity;
    bool has_checkpoint;
    uint64_t checkpoint_bytes;
    uint64_t reserve_bytes;
};

bool inventory_take(struct inventory *inventory_r, const struct folder *folder, struct error *error);
struct inventory_item *inventory_find(const struct inventory *inventory, uint64_t number, bool packed);
void inventory_free(struct inventory *inventory);

#endif
