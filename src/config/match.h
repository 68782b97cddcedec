/* The matches of one kind of setting, and the order in which Artemis ranks those that fit a name. */
#ifndef CONFIG_MATCH_H
#define CONFIG_MATCH_H

#include "base/map.h"
#include "config/node.h"
#include "config/pattern.h"

struct match {
    const struct node *node; /* the setting's element */
    struct str written;
    struct str key; /* what names are held against */
    bool literal;
    bool wild;
    struct pattern pattern;
    const void *value;

    const struct match *replaced_by; /* another one came to the same key */
    uint64_t tiebreak;
    size_t rank;               /* among those that fit one name, the lowest wins */
    struct match *same_prefix; /* the next wild one with this prefix */
};

/* A zeroed table is empty. */
struct match_table {
    struct wildcards wildcards;
    struct match *matches;
    size_t count;
    struct map exact;
    struct map literal;
    struct map by_prefix;
    size_t *prefix_lengths; /* of the keys of `by_prefix`, each once */
    size_t prefix_length_count;
};

struct match_list {
    const struct match **items;
    size_t count;
    size_t capacity;
};

/* Ranks and indexes `table->matches`, which are in the file's order and each written differently. */
void match_table_index(struct match_table *table, struct arena *arena);
/* Those that fit, the winner first. Free `items`. */
struct match_list match_table_find(const struct match_table *table, struct str name);
void match_table_free(struct match_table *table);

#endif
