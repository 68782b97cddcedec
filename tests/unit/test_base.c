/* The containers, each against a plain array under seeded random changes. */
#include "base/heap.h"
#include "base/map.h"
#include "base/random.h"
#include "base/tree.h"
#include "base/utf.h"
#include "broker/trie.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define ITEMS 200
#define CHANGES 20000

struct item {
    struct tree_node tree;
    struct heap_node heap;
    uint64_t name;
    bool present;
};

static void test_maps_tree_and_heap_agree_with_an_array(void **state)
{
    struct item items[ITEMS] = {0};
    struct random random = {1};
    struct map map = {0};
    struct idmap idmap = {0};
    struct tree tree = {0};
    struct heap heap = {0};

    (void)state;
    for (int change = 0; change < CHANGES; change++) {
        uint64_t index = random_next(&random) % ITEMS;
        struct item *item = &items[index];
        struct str name = str_make(&item->name, sizeof(item->name));
        const struct item *ceiling = NULL;
        int64_t least = INT64_MAX;

        item->name = item->tree.key = index;
        assert_ptr_equal(map_remove(&map, name), item->present ? item : NULL);
        assert_ptr_equal(idmap_remove(&idmap, index), item->present ? item : NULL);
        item->present = !item->present;
        if (item->present) {
            map_put(&map, name, item);
            idmap_put(&idmap, index, item);
            tree_insert(&tree, &item->tree);
            heap_set(&heap, &item->heap, (int64_t)(random_next(&random) % 1000));
        } else {
            tree_remove(&tree, &item->tree);
            heap_remove(&heap, &item->heap);
        }
        for (size_t i = ITEMS; i-- > 0;) {
            ceiling = items[i].present && i >= index ? &items[i] : ceiling;
            least = items[i].present ? MIN(least, items[i].heap.key) : least;
        }
        assert_ptr_equal(tree_ceiling(&tree, index), ceiling);
        assert_int_equal(heap.count > 0 ? heap_first(&heap)->key : INT64_MAX, least);
    }
    map_free(&map);
    idmap_free(&idmap);
    heap_free(&heap);
}

static void count_match(struct trie_item *item, void *context)
{
    (void)item;
    ++*(int *)context;
}

static void test_patterns_match_whole_words_once(void **state)
{
    static const struct {
        const char *pattern;
        const char *name;
        int matches;
    } cases[] = {
        {"#", "", 1},          {"#", "a.b", 1},       {"a.#", "a", 1},     {"a.#", "ab", 0},
        {"a.*", "a", 0},       {"a.*", "a.b", 1},     {"a.*", "a.b.c", 0}, {"a.#.b", "a.b", 1},
        {"#.b.#", "b.b.b", 1}, {"#.#.*", "a.b.c", 1}, {"a*", "ab", 0},     {"*", "", 0},
        {"", "", 1},           {"a.*.c", "a..c", 1},  {"#.x", "a.#", 0},   {"*.#", "*.#", 1},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trie trie = {.syntax = {'.', '#', '*', true}};
        struct trie_item item = {0};
        int matches = 0;

        trie_add(&trie, str_from(cases[i].pattern), &item);
        trie_match(&trie, str_from(cases[i].name), count_match, &matches);
        assert_int_equal(matches, cases[i].matches);
        trie_remove(&trie, &item);
        assert_null(trie.root);
    }
}

static void test_text_is_checked_and_made_printable(void **state)
{
    struct buf buf = {0};

    (void)state;
    assert_true(utf8_valid(STR("forty plain bytes come before it all .. \xC3\xA9\xF0\x9F\x98\x80")));
    assert_false(utf8_valid(STR("forty plain bytes come before it all .. \xC0\x80")));
    assert_false(utf8_valid(STR("\xED\xA0\x80")));
    assert_false(utf8_valid(STR("\xE2\x82")));
    assert_int_equal(utf8_count_units(STR("a\xC3\xA9\xF0\x9F\x98\x80")), 4);
    utf8_put_printable(&buf, STR("a\n\x1B\xFF\xC2\x9B\xC3\xA9"));
    assert_true(str_is(buf_str(&buf), "a  \xEF\xBF\xBD \xC3\xA9"));
    buf_free(&buf);
}

static void test_every_byte_is_noticed_wherever_it_lies(void **state)
{
    char text[48];
    struct buf buf = {0};

    (void)state;
    for (size_t length = 1; length <= sizeof(text); length++) {
        for (size_t choice = 0; choice < length * 256; choice++) {
            size_t at = choice / 256;
            uint8_t byte = (uint8_t)choice;

            memset(text, at % 2 ? ' ' : '~', length);
            text[at] = (char)byte;
            assert_int_equal(utf8_ascii_length(str_make(text, length)), byte < 0x80 ? length : at);
            assert_int_equal(utf8_valid(str_make(text, length)), byte < 0x80);
            buf.len = 0;
            utf8_put_printable(&buf, str_make(text, length));
            assert_int_equal(str_eq(buf_str(&buf), str_make(text, length)), byte >= ' ' && byte <= '~');
        }
    }
    buf_free(&buf);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_maps_tree_and_heap_agree_with_an_array),
        cmocka_unit_test(test_patterns_match_whole_words_once),
        cmocka_unit_test(test_text_is_checked_and_made_printable),
        cmocka_unit_test(test_every_byte_is_noticed_wherever_it_lies),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
