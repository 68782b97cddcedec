/* Each address remembers its latest duplicate ids, as 127-bit hashes, in a ring. */
#include "broker/internal.h"

#include <xxhash.h>

struct duplicate_id duplicate_id_of(struct str text, bool stored)
{
    XXH128_hash_t hash = XXH3_128bits(text.ptr, text.len);

    return (struct duplicate_id){hash.low64, (hash.high64 & ~UINT64_C(1)) | stored};
}

void *duplicate_id_token(struct duplicate_id id)
{
    return (void *)(uintptr_t)(id.high | 1); /* NOLINT(performance-no-int-to-ptr): only ever compared */
}

bool duplicate_seen(const struct node *address, struct duplicate_id id)
{
    return idmap_get(&address->duplicates.seen, id.low) == duplicate_id_token(id);
}

static struct duplicate_id *ring_at(const struct duplicates *duplicates, size_t index)
{
    return &duplicates->ring[(duplicates->first + index) & (duplicates->capacity - 1)];
}

static void ring_grow(struct duplicates *duplicates)
{
    size_t capacity = MAX(duplicates->capacity * 2, 16);
    struct duplicate_id *ring = xcalloc(capacity, sizeof(*ring));

    for (size_t i = 0; i < duplicates->count; i++)
        ring[i] = *ring_at(duplicates, i);
    free(duplicates->ring);
    duplicates->ring = ring;
    duplicates->capacity = capacity;
    duplicates->first = 0;
}

void duplicate_remember(struct node *address, struct duplicate_id id)
{
    struct duplicates *duplicates = &address->duplicates;

    while (duplicates->count > 0 && (int64_t)duplicates->count >= address->settings.id_cache_size) {
        idmap_remove(&duplicates->seen, ring_at(duplicates, 0)->low);
        duplicates->first++;
        duplicates->count--;
    }
    if (duplicates->count == duplicates->capacity)
        ring_grow(duplicates);
    *ring_at(duplicates, duplicates->count++) = id;
    idmap_put(&duplicates->seen, id.low, duplicate_id_token(id));
    if (id.high & 1)
        node_store(address);
    journal_duplicate_id(address, id);
}

void duplicate_reserve(struct node *address, struct duplicate_id id)
{
    idmap_put(&address->duplicates.reserved, id.low, duplicate_id_token(id));
}

void duplicate_unreserve(struct node *address, struct duplicate_id id)
{
    idmap_remove(&address->duplicates.reserved, id.low);
}

bool duplicate_check_free(const struct node *address, struct duplicate_id id, struct error *error)
{
    return idmap_get(&address->duplicates.reserved, id.low) != duplicate_id_token(id) ||
           error_set(error, ERROR_ROLLED_BACK,
                     "a prepared XA branch has a message for '%.*s' with the same duplicate id",
                     STR_ARG(address->spec.name));
}

void duplicates_save(const struct node *address)
{
    for (size_t i = 0; i < address->duplicates.count; i++)
        journal_duplicate_id(address, *ring_at(&address->duplicates, i));
}

void duplicates_free(struct duplicates *duplicates)
{
    idmap_free(&duplicates->seen);
    idmap_free(&duplicates->reserved);
    free(duplicates->ring);
}
