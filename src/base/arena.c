#include "base/arena.h"

/* The first page fits the allocator's per-thread cache; most decoded messages need no second. */
#define FIRST_PAGE_BYTES 768
#define LARGEST_PAGE_BYTES (64 * KIB)

struct arena_page {
    struct arena_page *previous;
    size_t used;
    size_t size;
    char bytes[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    struct arena_page *page = arena->page;

    ASSERT(size < SIZE_MAX / 2);
    size = (size + 7) & ~(size_t)7;
    if (page == NULL || page->size - page->used < size) {
        size_t usual = page != NULL ? MIN(page->size * 2, LARGEST_PAGE_BYTES) : FIRST_PAGE_BYTES;

        page = xmalloc(sizeof(*page) + MAX(size, usual));
        *page = (struct arena_page){.previous = arena->page, .size = MAX(size, usual)};
        arena->page = page;
    }
    page->used += size;
    return memset(page->bytes + page->used - size, 0, size);
}

struct str arena_str(struct arena *arena, struct str s)
{
    char *copy = arena_alloc(arena, s.len + 1);

    if (s.len > 0)
        memcpy(copy, s.ptr, s.len);
    return str_make(copy, s.len);
}

void arena_reset(struct arena *arena)
{
    if (arena->page == NULL)
        return;
    arena_free(&(struct arena){arena->page->previous});
    arena->page->previous = NULL;
    arena->page->used = 0;
}

void arena_free(struct arena *arena)
{
    while (arena->page != NULL) {
        struct arena_page *page = arena->page;

        arena->page = page->previous;
        free(page);
    }
}
