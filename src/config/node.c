#include "config/node.h"

struct node *node_add(struct arena *arena, struct node *parent, const char *name)
{
    struct node *node = arena_alloc(arena, sizeof(*node));

    node->name = name;
    node->text = STR("");
    list_init(&node->children);
    if (parent != NULL) {
        node->file = parent->file;
        node->line = parent->line;
        node_move(node, parent);
    }
    return node;
}

void node_move(struct node *node, struct node *parent)
{
    list_remove(&node->link);
    list_append(&parent->children, &node->link);
    node->parent = parent;
}

struct node *node_first(const struct node *parent)
{
    return parent != NULL ? list_first(&parent->children, struct node, link) : NULL;
}

struct node *node_following(const struct node *node)
{
    return list_next(&node->parent->children, node, struct node, link);
}

struct node *node_child(const struct node *parent, const char *name)
{
    struct node *found = NULL;

    node_each (child, parent) {
        if (node_is(child, name))
            found = child;
    }
    return found;
}

struct str node_text(const struct node *parent, const char *name)
{
    const struct node *child = node_child(parent, name);

    return child != NULL ? child->text : STR("");
}

size_t node_count(const struct node *parent)
{
    size_t count = 0;

    node_each (child, parent)
        count++;
    return count;
}
