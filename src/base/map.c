/* Open addressing with linear probing. A number's hash is a bijection, so it stands for the key. */
#include "base/map.h"

#include "base/random.h"

#include <sys/random.h>
#include <xxhash.h>

static uint64_t secret[XXH3_SECRET_SIZE_MIN / sizeof(uint64_t)];

void map_seed(uint64_t seed)
{
    struct random random = {seed};

    for (size_t i = 0; i < COUNT_OF(secret); i++)
        secret[i] = random_next(&random);
}

__attribute__((constructor)) static void seed_from_system(void)
{
    ssize_t drawn = getrandom(secret, sizeof(secret), 0);

    ASSERT(drawn == sizeof(secret));
}

static uint64_t hash_name(struct str key)
{
    return XXH3_64bits_withSecret(key.ptr, key.len, secret, sizeof(secret));
}

static uint64_t hash_number(uint64_t key)
{
    return random_mix(key ^ secret[0]);
}

/* The key's slot, or the free one where it belongs. `keys` is NULL for numbers. */
static size_t probe(const struct idmap *table, const struct str *keys, uint64_t hash, struct str key)
{
    size_t mask = table->capacity - 1;
    size_t at = hash & mask;

    while (table->slots[at].value != NULL &&
           (table->slots[at].hash != hash || (keys != NULL && !str_eq(keys[at], key))))
        at = (at + 1) & mask;
    return at;
}

static void resize(struct idmap *table, struct str **keys, size_t capacity)
{
    struct map_slot *slots = xcalloc(capacity, sizeof(*slots));
    struct str *new_keys = keys != NULL ? xcalloc(capacity, sizeof(*new_keys)) : NULL;

    for (size_t i = 0; i < table->capacity; i++) {
        if (table->slots[i].value == NULL)
            continue;
        size_t at = table->slots[i].hash & (capacity - 1);

        while (slots[at].value != NULL)
            at = (at + 1) & (capacity - 1);
        slots[at] = table->slots[i];
        if (keys != NULL)
            new_keys[at] = (*keys)[i];
    }
    free(table->slots);
    table->slots = slots;
    table->capacity = capacity;
    if (keys != NULL) {
        free(*keys);
        *keys = new_keys;
    }
}

static void put(struct idmap *table, struct str **keys, uint64_t hash, struct str key, void *value)
{
    ASSERT(value != NULL);
    if ((table->count + 1) * 2 > table->capacity)
        resize(table, keys, MAX(table->capacity * 2, 4));
    size_t at = probe(table, keys != NULL ? *keys : NULL, hash, key);

    table->count += table->slots[at].value == NULL;
    table->slots[at] = (struct map_slot){hash, value};
    if (keys != NULL)
        (*keys)[at] = key;
}

static void *take(struct idmap *table, struct str *keys, uint64_t hash, struct str key)
{
    if (table->count == 0)
        return NULL;
    size_t mask = table->capacity - 1;
    size_t hole = probe(table, keys, hash, key);
    void *value = table->slots[hole].value;

    if (value == NULL)
        return NULL;
    /* Later slots of the run move back where they may, so that no tombstone is needed. */
    for (size_t at = (hole + 1) & mask; table->slots[at].value != NULL; at = (at + 1) & mask) {
        if (((at - table->slots[at].hash) & mask) < ((at - hole) & mask))
            continue;
        table->slots[hole] = table->slots[at];
        if (keys != NULL)
            keys[hole] = keys[at];
        hole = at;
    }
    table->slots[hole].value = NULL;
    table->count--;
    return value;
}

void *map_get(const struct map *map, struct str key)
{
    if (map->table.count == 0)
        return NULL;
    uint64_t hash = hash_name(key);
    size_t first = hash & (map->table.capacity - 1);

    /* In a large map the slot, its key, the key's text and the value are four cache misses. This overlaps
     * them. */
    __builtin_prefetch(map->keys[first].ptr);
    __builtin_prefetch(map->table.slots[first].value);
    return map->table.slots[probe(&map->table, map->keys, hash, key)].value;
}

void map_put(struct map *map, struct str key, void *value)
{
    put(&map->table, &map->keys, hash_name(key), key, value);
}

void *map_remove(struct map *map, struct str key)
{
    return take(&map->table, map->keys, hash_name(key), key);
}

void map_free(struct map *map)
{
    idmap_free(&map->table);
    free(map->keys);
    map->keys = NULL;
}

void *idmap_get(const struct idmap *map, uint64_t key)
{
    return map->count > 0 ? map->slots[probe(map, NULL, hash_number(key), STR(""))].value : NULL;
}

void idmap_put(struct idmap *map, uint64_t key, void *value)
{
    put(map, NULL, hash_number(key), STR(""), value);
}

void *idmap_remove(struct idmap *map, uint64_t key)
{
    return take(map, NULL, hash_number(key), STR(""));
}

void idmap_free(struct idmap *map)
{
    free(map->slots);
    *map = (struct idmap){0};
}

void *idmap_next(const struct idmap *map, size_t *position)
{
    while (*position < map->capacity) {
        void *value = map->slots[(*position)++].value;

        if (value != NULL)
            return value;
    }
    return NULL;
}
