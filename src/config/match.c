#include "config/match.h"

#include "base/utf.h"

enum {
    RANK_EXACT,
    RANK_LITERAL,
    RANK_WILD,
};

/* Artemis leaves ties to the order in which a Java HashMap of `count` strings yields them. The same file must
 * give the same permissions and limits here, so that order is worked out: by bucket, then by arrival. */
static uint64_t java_order(struct str key, size_t count, size_t arrival)
{
    uint32_t hash = 0;
    uint32_t buckets = 16;

    while (key.len > 0) {
        uint32_t point = utf8_take(&key);

        if (point > 0xFFFF) {
            hash = hash * 31 + 0xD7C0 + (point >> 10);
            point = 0xDC00 + (point & 0x3FF);
        }
        hash = hash * 31 + point;
    }
    while (count > (size_t)buckets / 4 * 3)
        buckets *= 2;
    return (uint64_t)((hash ^ (hash >> 16)) & (buckets - 1)) << 32 | arrival;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_tiebreaks(const void *left, const void *right)
{
    const struct match *a = *(struct match *const *)left;
    const struct match *b = *(struct match *const *)right;

    return COMPARE(a->tiebreak, b->tiebreak);
}

/* At the first word where only one of them has a bare single-word wildcard, the other wins. */
static int compare_words(struct str a, struct str b, const struct wildcards *wildcards)
{
    struct str delimiter = str_make(&wildcards->delimiter, 1);
    struct str star = str_make(&wildcards->single_word, 1);

    while (a.len > 0 || b.len > 0) {
        struct str a_word;
        struct str b_word;

        str_cut(a, delimiter, &a_word, &a);
        str_cut(b, delimiter, &b_word, &b);
        if (str_eq(a_word, star) != str_eq(b_word, star))
            return str_eq(a_word, star) ? 1 : -1;
    }
    return 0;
}

static int compare_wild(const void *left, const void *right, void *wildcards)
{
    const struct match *a = *(struct match *const *)left;
    const struct match *b = *(struct match *const *)right;
    int shorter = COMPARE(utf8_count_units(a->key), utf8_count_units(b->key));
    int order = COMPARE(a->pattern.any_words, b->pattern.any_words);

    if (order == 0)
        order = a->pattern.any_words ? -shorter : compare_words(a->key, b->key, wildcards);
    if (order == 0)
        order = shorter;
    return order != 0 ? order : compare_tiebreaks(left, right);
}

static int compare_ranks(const void *left, const void *right)
{
    const struct match *a = *(const struct match *const *)left;
    const struct match *b = *(const struct match *const *)right;

    return COMPARE(a->rank, b->rank);
}

/* Files the exact and literal matches. Leaves the wild ones at the start of `order`, and returns their
 * number. */
static size_t file_by_key(struct match_table *table, struct match **order)
{
    struct map wild = {0};
    size_t count = 0;

    for (size_t i = 0; i < table->count; i++) {
        struct match *match = order[i];
        struct map *map = match->literal ? &table->literal : match->wild ? &wild : &table->exact;
        struct match *earlier = map_get(map, match->key);

        map_put(map, match->key, match);
        match->rank = match->literal ? RANK_LITERAL : RANK_EXACT;
        if (earlier != NULL)
            earlier->replaced_by = match;
        if (match->wild) {
            match->tiebreak = earlier != NULL ? earlier->tiebreak : count++;
            order[match->tiebreak] = match;
        }
    }
    map_free(&wild);
    return count;
}

static void file_by_prefix(struct match_table *table, struct match *match)
{
    struct str prefix = match->pattern.prefix;

    match->same_prefix = map_get(&table->by_prefix, prefix);
    map_put(&table->by_prefix, prefix, match);
    for (size_t i = 0; i < table->prefix_length_count; i++) {
        if (table->prefix_lengths[i] == prefix.len)
            return;
    }
    table->prefix_lengths[table->prefix_length_count++] = prefix.len;
}

void match_table_index(struct match_table *table, struct arena *arena)
{
    struct match **order = xcalloc(table->count + 1, sizeof(struct match *));

    for (size_t i = 0; i < table->count; i++) {
        order[i] = &table->matches[i];
        order[i]->tiebreak = java_order(order[i]->written, table->count, i);
    }
    qsort(order, table->count, sizeof(struct match *), compare_tiebreaks);
    size_t wild_count = file_by_key(table, order);

    for (size_t i = 0; i < wild_count; i++)
        order[i]->tiebreak = java_order(order[i]->key, wild_count, i);
    qsort_r(order, wild_count, sizeof(struct match *), compare_wild, &table->wildcards);
    table->prefix_lengths = arena_alloc(arena, wild_count * sizeof(size_t));
    for (size_t i = 0; i < wild_count; i++) {
        order[i]->rank = RANK_WILD + i;
        file_by_prefix(table, order[i]);
    }
    free(order);
}

static void list_add(struct match_list *list, const struct match *match)
{
    if (match == NULL)
        return;
    list->items = array_grow(list->items, &list->capacity, list->count + 1, sizeof(struct match *));
    list->items[list->count++] = match;
}

struct match_list match_table_find(const struct match_table *table, struct str name)
{
    struct match_list list = {0};

    list_add(&list, map_get(&table->exact, name));
    list_add(&list, map_get(&table->literal, name));
    for (size_t i = 0; i < table->prefix_length_count; i++) {
        if (table->prefix_lengths[i] > name.len)
            continue;
        const struct match *match = map_get(&table->by_prefix, str_make(name.ptr, table->prefix_lengths[i]));

        for (; match != NULL; match = match->same_prefix) {
            if (pattern_fits(&match->pattern, name, &table->wildcards))
                list_add(&list, match);
        }
    }
    if (list.count > 1)
        qsort(list.items, list.count, sizeof(struct match *), compare_ranks);
    return list;
}

void match_table_free(struct match_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        pattern_free(&table->matches[i].pattern);
    map_free(&table->exact);
    map_free(&table->literal);
    map_free(&table->by_prefix);
}
