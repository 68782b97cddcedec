/* The file as a tree. XML, included files, properties and acceptor URLs all end up here, so that one set of
 * rules judges them and every finding has a place. */
#ifndef CONFIG_NODE_H
#define CONFIG_NODE_H

#include "base/arena.h"
#include "base/list.h"

struct node {
    const char *name; /* "@name" for an attribute, "?name" for a parameter of a URL */
    struct str text;  /* trimmed and NUL-terminated */
    const char *file;
    int line;
    struct node *parent;
    struct list children;
    struct list link;

    /* Set once the node has been judged and found good. */
    const struct rule *rule;
    int64_t integer;
    double real;
};

/* `parent` may be NULL. */
#define node_each(child, parent) \
    for (struct node * (child) = node_first(parent); (child) != NULL; (child) = node_following(child))

/* Appends an empty child that has its parent's place. `name` is borrowed, and `parent` may be NULL. */
struct node *node_add(struct arena *arena, struct node *parent, const char *name);
/* Makes `node` the last child of `parent`, wherever it was. */
void node_move(struct node *node, struct node *parent);
struct node *node_first(const struct node *parent);
struct node *node_following(const struct node *node);
/* The last child of that name, or NULL. `parent` may be NULL, here and below. */
struct node *node_child(const struct node *parent, const char *name);
/* That child's text; empty without one. */
struct str node_text(const struct node *parent, const char *name);
size_t node_count(const struct node *parent);

static inline bool node_is(const struct node *node, const char *name)
{
    return strcmp(node->name, name) == 0;
}

#endif
