/* Memory for the small objects that come and go with each message. They do so in bursts of hundreds, which
 * overflow malloc's quick caches. Only the thread that has the loop may call these. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include <stddef.h>

void *pool_alloc(size_t size) __attribute__((returns_nonnull));
/* `size` is the one that it was allocated with. */
void pool_free(void *memory, size_t size);
/* Frees what is being kept for reuse. */
void pool_trim(void);

#endif
