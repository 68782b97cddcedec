/* The small languages: selectors and wildcards. */
#include "target.h"

#include "broker/trie.h"
#include "config/pattern.h"
#include "message/sieve.h"

#define PATTERNS_MAX 8
#define WORDS_MAX 64

static struct message *message_with_text(struct str text)
{
    const struct property properties[] = {
        {STR("s"), value_string(text)},
        {STR("b"), value_integer(VALUE_BOOL, 1)},
        {STR("i"), value_integer(VALUE_INT, INT32_MIN)},
        {STR("l"), value_integer(VALUE_LONG, INT64_MIN)},
        {STR("m"), value_integer(VALUE_LONG, INT64_MAX)},
        {STR("u"), value_integer(VALUE_ULONG, -1)},
        {STR("z"), value_integer(VALUE_BYTE, 0)},
        {STR("c"), value_integer(VALUE_CHAR, 0x20AC)},
        {STR("d"), {.type = VALUE_DOUBLE, .real = 1e300}},
        {STR("f"), {.type = VALUE_FLOAT, .real = -0.5}},
        {STR("x"), {.type = VALUE_BYTES, .bytes = text}},
        {STR("n"), {.type = VALUE_NULL}},
        {STR("e"), {.type = VALUE_LIST}},
    };
    struct buf encoded = {0};

    content_encode(&encoded, &(struct content){.message_id = value_string(text),
                                               .correlation_id = {.type = VALUE_BYTES, .bytes = text},
                                               .type = text,
                                               .properties = {properties, COUNT_OF(properties)}});
    struct message *message = message_create(
        &(struct headers){.address = text, .group = text, .sender = text}, FORMAT_NEUTRAL, buf_str(&encoded));

    buf_free(&encoded);
    return message;
}

/* Frees the selector's buffer. */
static void expect_verdict(struct buf *selector, struct message *message, bool verdict)
{
    struct filter *filter;
    struct error error;

    /* It may have grown past a limit. */
    if (filter_compile(buf_str(selector), &filter, &error)) {
        ASSERT(filter_matches(filter, message) == verdict);
        filter_free(&filter);
    }
    buf_free(selector);
}

/* A selector, a NUL, and the text of a message's properties. */
static void check_sieve_passes(const struct filter *filter, struct message *message)
{
    struct sieve_key key;

    if (filter == NULL || !sieve_choose_key(filter, &key))
        return;
    struct sieve *sieve = sieve_create(filter, &key);
    struct sieve fitted;
    double origin = 1;

    ASSERT(sieve != NULL);
    sieve_fit(sieve, origin, &fitted);
    ASSERT(sieve_passes(&fitted, sieve_print(&key, message, &origin)));
    free(sieve);
}

void fuzz_filter(struct str input)
{
    struct str selector = take_part(&input, '\0');
    struct message *message = message_with_text(input);
    struct buf built = {0};
    struct filter *filter;
    struct error error;

    if (filter_compile(selector, &filter, &error)) {
        bool verdict = filter_matches(filter, message);

        if (verdict)
            check_sieve_passes(filter, message);
        filter_free(&filter);
        /* No selector escapes a condition that the broker adds. */
        filter_put_and(&built, selector, STR("FALSE"));
        expect_verdict(&built, message, false);
        filter_put_and(&built, selector, STR("TRUE"));
        expect_verdict(&built, message, verdict);
    }
    buf_put_str(&built, STR("s = "));
    filter_put_literal(&built, input);
    expect_verdict(&built, message, true);
    message_unref(&message);
    str_free(&selector);
}

struct candidate {
    struct trie_item item;
    struct str text;
    int visits;
};

/* WORDS_MAX if there are too many. */
static size_t split_words(struct str text, char delimiter, struct str words_r[WORDS_MAX])
{
    size_t count = 0;

    for (bool more = text.len > 0; more && count < WORDS_MAX;)
        more = str_cut(text, str_make(&delimiter, 1), &words_r[count++], &text);
    return count;
}

/* The trie's job, done another way: bit n says that the pattern so far can cover n words. */
static void check_visits(const struct candidate *candidate, struct str name, const struct wildcards *syntax)
{
    struct str wanted[WORDS_MAX];
    struct str words[WORDS_MAX];
    size_t wanted_count = split_words(candidate->text, syntax->delimiter, wanted);
    size_t count = split_words(name, syntax->delimiter, words);
    uint64_t covered = 1;

    if (wanted_count == WORDS_MAX || count == WORDS_MAX)
        return;
    for (size_t w = 0; w < wanted_count; w++) {
        bool any_word = str_eq(wanted[w], str_make(&syntax->single_word, 1));
        uint64_t fitting = 0;

        for (size_t i = 0; i < count; i++)
            fitting |= (uint64_t)(any_word || str_eq(wanted[w], words[i])) << i;
        covered = str_eq(wanted[w], str_make(&syntax->any_words, 1)) ? covered | -covered
                                                                     : (covered & fitting) << 1;
    }
    ASSERT(candidate->visits == (int)(covered >> count & 1));
}

static void visit(struct trie_item *item, void *context)
{
    (void)context;
    CONTAINER_OF(item, struct candidate, item)->visits++;
}

static void try_as_setting(struct str match, struct str name, const struct wildcards *syntax)
{
    struct pattern pattern;
    struct error error;

    if (!pattern_is_wild(match, syntax) || memchr(match.ptr, syntax->any_words, match.len - 1) != NULL ||
        !pattern_compile(&pattern, match, syntax, &error))
        return;
    /* The table of matches looks only at those whose prefix the name has. */
    ASSERT(!pattern_fits(&pattern, name, syntax) || str_starts(name, pattern.prefix));
    pattern_free(&pattern);
}

/* A byte that picks the syntax, a name, and a pattern on each further line. */
void fuzz_wildcard(struct str input)
{
    static const struct wildcards syntaxes[] = {{'.', '#', '*', true}, {'/', '#', '+', true}};
    struct reader reader = reader_make(input);
    struct trie trie = {.syntax = syntaxes[read_u8(&reader) % COUNT_OF(syntaxes)]};
    struct str lines = read_rest(&reader);
    struct str name = take_part(&lines, '\n');
    struct candidate candidates[PATTERNS_MAX] = {0};
    size_t count = 0;

    for (; lines.len > 0 && count < PATTERNS_MAX; count++) {
        candidates[count].text = take_part(&lines, '\n');
        trie_add(&trie, candidates[count].text, &candidates[count].item);
        try_as_setting(candidates[count].text, name, &trie.syntax);
    }
    for (size_t first = 0; first < count; first++) {
        trie_match(&trie, name, visit, NULL);
        for (size_t i = first; i < count; i++) {
            check_visits(&candidates[i], name, &trie.syntax);
            candidates[i].visits = 0;
        }
        ASSERT(trie_find(&trie, candidates[first].text) != NULL);
        trie_remove(&trie, &candidates[first].item);
        str_free(&candidates[first].text);
    }
    ASSERT(trie.root == NULL);
    str_free(&name);
}
