/* An intrusive ordered set with unique 64-bit keys. A zeroed tree is empty. */
#ifndef BASE_TREE_H
#define BASE_TREE_H

#include "base/util.h"

struct tree_node {
    struct tree_node *left;
    struct tree_node *right;
    uint64_t key;
};

struct tree {
    struct tree_node *root;
};

void tree_insert(struct tree *tree, struct tree_node *node);
void tree_remove(struct tree *tree, struct tree_node *node);
/* The node with the least key at or above `key`, or NULL. */
struct tree_node *tree_ceiling(const struct tree *tree, uint64_t key);
struct tree_node *tree_find(const struct tree *tree, uint64_t key);
/* Visits every node in order. The visitor may free its node if the tree is not used again. */
void tree_walk(const struct tree *tree, void (*visit)(struct tree_node *node, void *context), void *context);

#endif
