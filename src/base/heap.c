#include "base/heap.h"

static void put(struct heap *heap, size_t place, struct heap_node *node)
{
    heap->nodes[place] = node;
    node->place = place;
}

static void settle(struct heap *heap, size_t place, struct heap_node *node)
{
    for (; place > 1 && heap->nodes[place / 2]->key > node->key; place /= 2)
        put(heap, place, heap->nodes[place / 2]);
    for (size_t child; (child = place * 2) <= heap->count; place = child) {
        if (child < heap->count && heap->nodes[child + 1]->key < heap->nodes[child]->key)
            child++;
        if (heap->nodes[child]->key >= node->key)
            break;
        put(heap, place, heap->nodes[child]);
    }
    put(heap, place, node);
}

void heap_set(struct heap *heap, struct heap_node *node, int64_t key)
{
    node->key = key;
    if (node->place == 0) {
        heap->nodes = array_grow(heap->nodes, &heap->capacity, heap->count + 2, sizeof(void *));
        node->place = ++heap->count;
    }
    settle(heap, node->place, node);
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    if (node->place == 0)
        return;
    struct heap_node *last = heap->nodes[heap->count--];

    if (last != node)
        settle(heap, node->place, last);
    node->place = 0;
}

void heap_free(struct heap *heap)
{
    free(heap->nodes);
    *heap = (struct heap){0};
}
