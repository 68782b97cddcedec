/* Patterns of words, as wildcard addresses and topic bindings have them, arranged so that matching a name
 * costs about the same however many there are. */
#ifndef BROKER_TRIE_H
#define BROKER_TRIE_H

#include "base/list.h"
#include "base/map.h"
#include "config/config.h"

/* Zeroed but for the syntax, it is empty. With a delimiter of 0, a pattern is one plain word. */
struct trie {
    struct wildcards syntax;
    struct trie_node *root;
    uint64_t step;
};

struct trie_item {
    struct list link;
    struct trie_node *node;
};

void trie_add(struct trie *trie, struct str pattern, struct trie_item *item);
/* Does nothing to an item that is in no trie. */
void trie_remove(struct trie *trie, struct trie_item *item);
/* The items that were added with exactly this pattern, or NULL. */
const struct list *trie_find(const struct trie *trie, struct str pattern);
/* Visits each item whose pattern fits the name, once. The visitor may match again, but not add or remove. */
void trie_match(struct trie *trie, struct str name, void (*visit)(struct trie_item *item, void *context),
                void *context);
bool name_is_wild(const struct wildcards *syntax, struct str name);

#endif
