/* An intrusive min-heap. A zeroed heap is empty, and a zeroed node is in no heap. */
#ifndef BASE_HEAP_H
#define BASE_HEAP_H

#include "base/util.h"

struct heap_node {
    int64_t key;
    size_t place; /* counted from 1 */
};

struct heap {
    struct heap_node **nodes;
    size_t count;
    size_t capacity;
};

/* Inserts the node, or moves it if it is already in this heap. */
void heap_set(struct heap *heap, struct heap_node *node, int64_t key);
/* Does nothing to a node that is in no heap. */
void heap_remove(struct heap *heap, struct heap_node *node);
void heap_free(struct heap *heap);

static inline struct heap_node *heap_first(const struct heap *heap)
{
    return heap->count > 0 ? heap->nodes[1] : NULL;
}

#endif
