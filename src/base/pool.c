#include "base/pool.h"

#include "base/util.h"

#include <stdlib.h>

/* The classes are the sizes that malloc itself gives, 16n + 8, so that none wastes a byte more. */
#define CLASS_STEP 16
#define CLASS_BASE 8
#define CLASS_COUNT 300
#define KEPT_BYTES_MAX (2 * MIB)

/* Reuse would hide a use after free from AddressSanitizer, and rounding up an overrun. */
#ifndef __has_feature
#define __has_feature(name) 0 /* NOLINT(bugprone-reserved-identifier) */
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define POOLED_BYTES_MAX 0
#else
#define POOLED_BYTES_MAX ((CLASS_COUNT - 1) * CLASS_STEP + CLASS_BASE)
#endif

struct spare {
    struct spare *next;
};

static struct spare *spares[CLASS_COUNT];
static size_t kept_bytes;

static size_t class_of(size_t size)
{
    return (size + CLASS_STEP - CLASS_BASE - 1) / CLASS_STEP;
}

static size_t class_bytes(size_t index)
{
    return index * CLASS_STEP + CLASS_BASE;
}

void *pool_alloc(size_t size)
{
    if (size > POOLED_BYTES_MAX)
        return xmalloc(size);
    size_t index = class_of(size);
    struct spare *spare = spares[index];

    if (spare == NULL)
        return xmalloc(class_bytes(index));
    spares[index] = spare->next;
    kept_bytes -= class_bytes(index);
    __builtin_prefetch(spare->next, 1);
    return spare;
}

void pool_free(void *memory, size_t size)
{
    size_t index = class_of(size);
    struct spare *spare = memory;

    if (size > POOLED_BYTES_MAX || kept_bytes + class_bytes(index) > KEPT_BYTES_MAX) {
        free(memory);
        return;
    }
    spare->next = spares[index];
    spares[index] = spare;
    kept_bytes += class_bytes(index);
}

void pool_trim(void)
{
    for (size_t index = 0; index < CLASS_COUNT; index++) {
        while (spares[index] != NULL)
            free(pool_alloc(class_bytes(index)));
    }
}
