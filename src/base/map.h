/* Hash tables from names and from numbers to pointers. A zeroed one is empty, and NULL is not a value.
 * Clients choose many of the keys, so the hash is keyed at random. */
#ifndef BASE_MAP_H
#define BASE_MAP_H

#include "base/str.h"

struct map_slot {
    uint64_t hash;
    void *value;
};

struct idmap {
    struct map_slot *slots;
    size_t count;
    size_t capacity;
};

struct map {
    struct idmap table;
    struct str *keys;
};

/* Draws the hash key from the system unless this is called first. For repeatable simulations. */
void map_seed(uint64_t seed);

void *map_get(const struct map *map, struct str key);
/* The key's bytes are borrowed: keep them in the value. Replaces an equal key and its value. */
void map_put(struct map *map, struct str key, void *value);
/* Returns the value that was removed, or NULL. */
void *map_remove(struct map *map, struct str key);
void map_free(struct map *map);

void *idmap_get(const struct idmap *map, uint64_t key);
void idmap_put(struct idmap *map, uint64_t key, void *value);
void *idmap_remove(struct idmap *map, uint64_t key);
void idmap_free(struct idmap *map);

/* The next value from `*position` on, in no order, or NULL. The table must not change meanwhile. */
void *idmap_next(const struct idmap *map, size_t *position);

static inline size_t map_count(const struct map *map)
{
    return map->table.count;
}

/* `item` is a pointer variable that the caller declares. */
#define idmap_each(item, map) for (size_t item##_at = 0; ((item) = idmap_next(map, &item##_at)) != NULL;)
#define map_each(item, map) idmap_each (item, &(map)->table)

#endif
