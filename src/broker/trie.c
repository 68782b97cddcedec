#include "broker/trie.h"

struct trie_node {
    struct trie_node *parent;
    struct str word;
    struct map children;
    struct trie_node *single_word; /* both also among the children */
    struct trie_node *any_words;
    struct list items;
    uint64_t step; /* the last step of a match that reached it */
};

struct words {
    struct str rest;
    char delimiter;
    bool ended;
};

/* The nodes that the words so far lead to. */
struct reach {
    struct trie_node **nodes;
    size_t count;
    size_t capacity;
};

/* The empty name has no words. */
static struct words words_of(const struct wildcards *syntax, struct str name)
{
    return (struct words){name, syntax->delimiter, name.len == 0};
}

static bool words_next(struct words *words, struct str *word_r)
{
    if (words->ended)
        return false;

    const char *end =
        words->delimiter != 0 ? memchr(words->rest.ptr, words->delimiter, words->rest.len) : NULL;

    *word_r = end != NULL ? str_make(words->rest.ptr, (size_t)(end - words->rest.ptr)) : words->rest;
    words->rest = str_skip(words->rest, word_r->len + 1);
    words->ended = end == NULL;
    return true;
}

static bool word_is(struct str word, char wildcard)
{
    return wildcard != 0 && word.len == 1 && word.ptr[0] == wildcard;
}

bool name_is_wild(const struct wildcards *syntax, struct str name)
{
    struct words words = words_of(syntax, name);

    for (struct str word; words_next(&words, &word);) {
        if (word_is(word, syntax->any_words) || word_is(word, syntax->single_word))
            return true;
    }
    return false;
}

static struct trie_node *node_add(const struct trie *trie, struct trie_node *parent, struct str word)
{
    struct trie_node *node = xcalloc(1, sizeof(*node));

    node->parent = parent;
    node->word = str_dup(word);
    list_init(&node->items);
    if (parent == NULL)
        return node;
    map_put(&parent->children, node->word, node);
    if (word_is(word, trie->syntax.single_word))
        parent->single_word = node;
    if (word_is(word, trie->syntax.any_words))
        parent->any_words = node;
    return node;
}

void trie_add(struct trie *trie, struct str pattern, struct trie_item *item)
{
    struct words words = words_of(&trie->syntax, pattern);

    if (trie->root == NULL)
        trie->root = node_add(trie, NULL, STR(""));

    struct trie_node *node = trie->root;

    for (struct str word; words_next(&words, &word);) {
        struct trie_node *child = map_get(&node->children, word);

        node = child != NULL ? child : node_add(trie, node, word);
    }
    item->node = node;
    list_append(&node->items, &item->link);
}

void trie_remove(struct trie *trie, struct trie_item *item)
{
    struct trie_node *node = item->node;

    list_remove(&item->link);
    item->node = NULL;
    while (node != NULL && list_empty(&node->items) && map_count(&node->children) == 0) {
        struct trie_node *parent = node->parent;

        if (parent == NULL) {
            trie->root = NULL;
        } else {
            map_remove(&parent->children, node->word);
            if (parent->single_word == node)
                parent->single_word = NULL;
            if (parent->any_words == node)
                parent->any_words = NULL;
        }
        map_free(&node->children);
        str_free(&node->word);
        free(node);
        node = parent;
    }
}

const struct list *trie_find(const struct trie *trie, struct str pattern)
{
    struct words words = words_of(&trie->syntax, pattern);
    const struct trie_node *node = trie->root;

    for (struct str word; node != NULL && words_next(&words, &word);)
        node = map_get(&node->children, word);
    return node != NULL ? &node->items : NULL;
}

/* A node also reaches the any-words below it, which may stand for no word at all. */
static void reach_add(const struct trie *trie, struct reach *reach, struct trie_node *node)
{
    for (; node != NULL && node->step != trie->step; node = node->any_words) {
        node->step = trie->step;
        reach->nodes = array_grow(reach->nodes, &reach->capacity, MAX(reach->count + 1, 32), sizeof(void *));
        reach->nodes[reach->count++] = node;
    }
}

/* All candidates advance together, word by word, so that no pattern can cause backtracking. */
void trie_match(struct trie *trie, struct str name, void (*visit)(struct trie_item *item, void *context),
                void *context)
{
    struct words words = words_of(&trie->syntax, name);
    struct reach reach = {0};

    trie->step++;
    reach_add(trie, &reach, trie->root);
    for (struct str word; reach.count > 0 && words_next(&words, &word);) {
        size_t former = reach.count;

        trie->step++;
        for (size_t i = 0; i < former; i++) {
            struct trie_node *node = reach.nodes[i];

            reach_add(trie, &reach, map_get(&node->children, word));
            reach_add(trie, &reach, node->single_word);
            if (node->parent != NULL && node->parent->any_words == node)
                reach_add(trie, &reach, node);
        }
        reach.count -= former;
        memmove(reach.nodes, reach.nodes + former, reach.count * sizeof(void *));
    }
    for (size_t i = 0; i < reach.count; i++) {
        list_each (item, &reach.nodes[i]->items, struct trie_item, link)
            visit(item, context);
    }
    free(reach.nodes);
}
