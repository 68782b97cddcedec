/* A treap. A node's rank is a hash of its key, so nodes need no room for balance. */
#include "base/tree.h"

#include "base/random.h"

static uint64_t rank(const struct tree_node *node)
{
    return random_mix(node->key);
}

void tree_insert(struct tree *tree, struct tree_node *node)
{
    struct tree_node **link = &tree->root;
    struct tree_node **left = &node->left;
    struct tree_node **right = &node->right;
    uint64_t own_rank = rank(node);

    while (*link != NULL && rank(*link) > own_rank)
        link = node->key < (*link)->key ? &(*link)->left : &(*link)->right;

    /* The subtree that the node displaces is split around its key. */
    for (struct tree_node *rest = *link; rest != NULL;) {
        if (rest->key < node->key) {
            *left = rest;
            left = &rest->right;
            rest = rest->right;
        } else {
            *right = rest;
            right = &rest->left;
            rest = rest->left;
        }
    }
    *left = *right = NULL;
    *link = node;
}

void tree_remove(struct tree *tree, struct tree_node *node)
{
    struct tree_node **link = &tree->root;
    struct tree_node *left = node->left;
    struct tree_node *right = node->right;

    while (*link != node) {
        ASSERT(*link != NULL);
        link = node->key < (*link)->key ? &(*link)->left : &(*link)->right;
    }
    while (left != NULL && right != NULL) {
        if (rank(left) > rank(right)) {
            *link = left;
            link = &left->right;
            left = left->right;
        } else {
            *link = right;
            link = &right->left;
            right = right->left;
        }
    }
    *link = left != NULL ? left : right;
}

struct tree_node *tree_ceiling(const struct tree *tree, uint64_t key)
{
    struct tree_node *best = NULL;

    for (struct tree_node *node = tree->root; node != NULL;) {
        if (node->key >= key)
            best = node;
        node = node->key >= key ? node->left : node->right;
    }
    return best;
}

struct tree_node *tree_find(const struct tree *tree, uint64_t key)
{
    struct tree_node *node = tree_ceiling(tree, key);

    return node != NULL && node->key == key ? node : NULL;
}

void tree_walk(const struct tree *tree, void (*visit)(struct tree_node *node, void *context), void *context)
{
    for (struct tree_node *node = tree->root; node != NULL;) {
        struct tree_node *right = node->right;

        __builtin_prefetch(right);
        tree_walk(&(struct tree){node->left}, visit, context);
        visit(node, context);
        node = right;
    }
}
