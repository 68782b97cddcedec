/* Memory for things that die together. A zeroed arena is empty. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include "base/str.h"

struct arena {
    struct arena_page *page;
};

/* Zeroed, and aligned for any of our types. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
/* A NUL-terminated copy. */
struct str arena_str(struct arena *arena, struct str s);
/* Empties it, and keeps its latest page for reuse. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);

#endif
