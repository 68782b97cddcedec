#include "config/pattern.h"

#include "base/utf.h"

#include <ctype.h>

/* The matcher copies whatever is repeated, so these bound the size of a compiled expression. */
#define REGEX_LENGTH_MAX 1024
#define REGEX_DEPTH_MAX 8
#define REGEX_SIZE_MAX 4096
#define OTHER_CHARACTER 0x80

struct translation {
    struct str rest;
    struct buf out;
    const struct wildcards *wildcards;
    size_t sizes[REGEX_DEPTH_MAX + 1]; /* of each open group so far, in atoms */
    size_t last_size;                  /* of what a quantifier here would repeat; 0 if there is nothing */
    int depth;
    size_t run_length;
    bool has_alternatives; /* outside any group */
};

static bool is_among(char c, const char *set)
{
    return c != '\0' && strchr(set, c) != NULL;
}

bool pattern_is_wild(struct str match, const struct wildcards *wildcards)
{
    for (size_t i = 0; i < match.len; i++) {
        if ((match.ptr[i] == wildcards->single_word || match.ptr[i] == wildcards->any_words) &&
            (i == 0 || match.ptr[i - 1] != '\\'))
            return true;
    }
    return false;
}

static bool has_regex_syntax(struct str body, const struct wildcards *wildcards)
{
    for (size_t i = 0; i < body.len; i++) {
        char c = body.ptr[i];

        if (c != wildcards->single_word && c != wildcards->delimiter && is_among(c, "\\^[(){|?+*"))
            return true;
    }
    return false;
}

static char take(struct translation *translation)
{
    char c = '\0';

    if (translation->rest.len > 0)
        c = translation->rest.ptr[0];
    translation->rest = str_skip(translation->rest, 1);
    return c;
}

static bool accept_text(struct translation *translation, struct str text)
{
    if (!str_starts(translation->rest, text))
        return false;
    translation->rest = str_skip(translation->rest, text.len);
    return true;
}

static void put_literal(struct buf *out, char c)
{
    if (is_among(c, "\\^$.[(){|?+*"))
        buf_put_u8(out, '\\');
    buf_put(out, &c, 1);
}

static const char *class_members(char letter)
{
    switch (tolower((unsigned char)letter)) {
    case 'd':
        return "0-9";
    case 'w':
        return "a-zA-Z0-9_";
    case 's':
        return " \t\n\v\f\r";
    default:
        return NULL;
    }
}

static bool translate_escape(struct translation *translation)
{
    char c = take(translation);

    if (class_members(c) != NULL)
        buf_printf(&translation->out, isupper((unsigned char)c) ? "[^%s]" : "[%s]", class_members(c));
    else if (c == '.') /* Artemis escapes the dot again, which leaves a backslash and any character. */
        buf_put_str(&translation->out, STR("\\\\."));
    else if (ispunct((unsigned char)c) && c != translation->wildcards->single_word && c != '$')
        put_literal(&translation->out, c);
    else
        return false;
    return true;
}

static bool translate_class(struct translation *translation)
{
    bool has_hyphen = false;

    buf_put_str(&translation->out, accept_text(translation, STR("^")) ? STR("[^") : STR("["));
    for (char c = take(translation); c != ']'; c = take(translation)) {
        if (!isprint((unsigned char)c) || c == '[' || c == translation->wildcards->single_word ||
            (c == '&' && accept_text(translation, STR("&"))))
            return false;
        if (c != '\\') {
            buf_put(&translation->out, &c, 1);
            continue;
        }
        c = take(translation);
        if (islower((unsigned char)c) && class_members(c) != NULL)
            buf_put_str(&translation->out, str_from(class_members(c)));
        else if (c == '-')
            has_hyphen = true;
        else
            return false;
    }
    buf_put_str(&translation->out, has_hyphen ? STR("-]") : STR("]"));
    return true;
}

static bool translate_quantifier(struct translation *translation, char c)
{
    int64_t copies = c == '+' ? 2 : 1;

    buf_put(&translation->out, &c, 1);
    if (c == '{') {
        struct str bounds;
        struct str least;
        struct str most;

        if (!str_cut(translation->rest, STR("}"), &bounds, &translation->rest))
            return false;
        str_cut(bounds, STR(","), &least, &most);
        if (!str_to_int(most.len > 0 ? most : least, &copies) || copies < 0 || copies > REGEX_SIZE_MAX)
            return false;
        copies++;
        buf_printf(&translation->out, "%.*s}", STR_ARG(bounds));
    }
    accept_text(translation, STR("?")); /* reluctance makes no difference to a whole match */
    bool repeatable = translation->last_size > 0;

    translation->sizes[translation->depth] += translation->last_size * (size_t)(copies - 1);
    translation->last_size = 0;
    return repeatable;
}

static bool translate_structure(struct translation *translation, char c)
{
    buf_put(&translation->out, &c, 1);
    translation->last_size = 0;
    if (c == '(') {
        accept_text(translation, STR("?:"));
        if (translation->depth == REGEX_DEPTH_MAX)
            return false;
        translation->sizes[++translation->depth] = 1;
    } else if (c == ')') {
        if (translation->depth == 0)
            return false;
        translation->last_size = translation->sizes[translation->depth--];
        translation->sizes[translation->depth] += translation->last_size;
    }
    return true;
}

static bool translate_next(struct translation *translation)
{
    const struct wildcards *wildcards = translation->wildcards;
    char c = take(translation);
    bool plain = c == wildcards->single_word || c == wildcards->delimiter;

    if (!plain && is_among(c, "?+*{"))
        return translate_quantifier(translation, c);
    if (!plain && is_among(c, "()|^"))
        return translate_structure(translation, c);
    translation->last_size = c != wildcards->single_word;
    translation->sizes[translation->depth]++;
    if (c == wildcards->single_word)
        buf_printf(&translation->out, "[^%c]+", wildcards->delimiter);
    else if (!plain && c == '\\')
        return translate_escape(translation);
    else if (!plain && c == '[')
        return translate_class(translation);
    else
        put_literal(&translation->out, c);
    return true;
}

/* The matcher works on bytes, so each character becomes one: those beyond ASCII are numbered by their place
 * in the expression, and all that it does not mention share a byte. So does NUL, which must not end a name
 * early. False if the expression has too many to number. */
static bool narrow(struct str text, struct str expression, struct buf *out)
{
    bool numbered = true;

    while (text.len > 0) {
        uint32_t point = utf8_take(&text);
        uint32_t byte = point > 0 && point < OTHER_CHARACTER ? point : OTHER_CHARACTER;
        uint32_t number = OTHER_CHARACTER;

        for (struct str rest = expression; byte == OTHER_CHARACTER && rest.len > 0;) {
            uint32_t mentioned = utf8_take(&rest);

            number += mentioned >= OTHER_CHARACTER;
            if (mentioned == point)
                byte = number;
        }
        numbered &= byte <= UINT8_MAX;
        buf_put_u8(out, (uint8_t)byte);
    }
    return numbered;
}

/* Takes the next step of the translation, and keeps the longest run of plain characters outside any group. */
static bool translate_with_clue(struct translation *translation, char clue[PATTERN_CLUE_SIZE])
{
    const char *at = translation->rest.ptr;
    char c = *at;
    bool good = translate_next(translation);
    bool repeated = translation->rest.len > 0 && is_among(translation->rest.ptr[0], "?+*{");
    bool plain =
        (isalnum((unsigned char)c) || is_among(c, "._-/:")) && c != translation->wildcards->single_word;

    translation->has_alternatives |= c == '|' && translation->depth == 0;
    translation->run_length = plain && !repeated && translation->depth == 0 ? translation->run_length + 1 : 0;
    if (translation->run_length > strlen(clue) && translation->run_length < PATTERN_CLUE_SIZE)
        memcpy(clue, at + 1 - translation->run_length, translation->run_length);
    return good && translation->sizes[translation->depth] <= REGEX_SIZE_MAX;
}

static bool compile_regex(struct pattern *pattern, const struct wildcards *wildcards, struct error *error)
{
    struct buf body = {0};
    bool good = pattern->body.len <= REGEX_LENGTH_MAX && narrow(pattern->body, pattern->body, &body);
    struct translation translation = {.rest = buf_str(&body), .wildcards = wildcards};
    int flags = REG_EXTENDED | REG_NOSUB | (accept_text(&translation, STR("(?i)")) ? REG_ICASE : 0);

    buf_put_str(&translation.out, STR("^("));
    while (good && translation.rest.len > 0)
        good = translate_with_clue(&translation, pattern->clue);
    if (translation.has_alternatives || (flags & REG_ICASE) != 0)
        pattern->clue[0] = '\0';
    if (pattern->any_words) {
        buf_put_u8(&translation.out, '(');
        put_literal(&translation.out, wildcards->delimiter);
        buf_put_str(&translation.out, STR(".+)?"));
    }
    buf_put(&translation.out, ")$", sizeof(")$"));
    pattern->regex = xmalloc(sizeof(*pattern->regex));
    good = good && translation.depth == 0 && regcomp(pattern->regex, translation.out.data, flags) == 0;
    buf_free(&translation.out);
    buf_free(&body);
    if (good)
        return true;
    free(pattern->regex);
    pattern->regex = NULL;
    return error_set(
        error, ERROR_INVALID,
        "a wildcard match is a regular expression, and this one is malformed, too large, or uses "
        "more than groups, alternatives, character classes and repeats");
}

bool pattern_compile(struct pattern *pattern_r, struct str match, const struct wildcards *wildcards,
                     struct error *error)
{
    struct str body = match;
    bool any_words = match.ptr[match.len - 1] == wildcards->any_words;
    struct str rest;

    if (any_words)
        body.len -= body.len > 1 && body.ptr[body.len - 2] == wildcards->delimiter ? 2 : 1;
    *pattern_r = (struct pattern){body, STR(""), any_words, .everything = any_words && match.len == 1};
    if (has_regex_syntax(body, wildcards))
        return compile_regex(pattern_r, wildcards, error);
    str_cut(body, str_make(&wildcards->single_word, 1), &pattern_r->prefix, &rest);
    return true;
}

/* A star stands for one or more characters. On a mismatch only the latest star takes more, since an earlier
 * one could gain nothing by it. */
static bool word_fits(struct str glob, struct str word, char star)
{
    struct str after_star = {0};
    struct str resume = {0};

    while (word.len > 0) {
        if (glob.len > 0 && glob.ptr[0] != star && glob.ptr[0] == word.ptr[0]) {
            glob = str_skip(glob, 1);
            word = str_skip(word, 1);
            continue;
        }
        if (glob.len > 0 && glob.ptr[0] == star) {
            after_star = str_skip(glob, 1);
            resume = word;
        }
        if (after_star.ptr == NULL || after_star.len == 0)
            return after_star.ptr != NULL;
        utf8_take(&resume);
        glob = after_star;
        word = resume;
    }
    return glob.len == 0;
}

/* Takes the next word, and tells whether a delimiter followed it. */
static bool take_word(struct str *text, char delimiter, struct str *word_r)
{
    size_t length = 0;

    while (length < text->len && text->ptr[length] != delimiter)
        length++;
    bool more = length < text->len;

    *word_r = str_make(text->ptr, length);
    *text = str_skip(*text, length + 1);
    return more;
}

static bool regex_fits(const struct pattern *pattern, struct str name)
{
    struct buf text = {0};

    if (pattern->clue[0] != '\0' &&
        (name.len == 0 || memmem(name.ptr, name.len, pattern->clue, strlen(pattern->clue)) == NULL))
        return false;
    narrow(name, pattern->body, &text);
    buf_put_u8(&text, '\0');
    bool fits = regexec(pattern->regex, text.data, 0, NULL, 0) == 0;

    buf_free(&text);
    return fits;
}

bool pattern_fits(const struct pattern *pattern, struct str name, const struct wildcards *wildcards)
{
    struct str body = pattern->body;

    if (pattern->everything)
        return true;
    if (pattern->regex != NULL)
        return regex_fits(pattern, name);
    for (;;) {
        struct str glob;
        struct str word;
        bool more_globs = take_word(&body, wildcards->delimiter, &glob);
        bool more_words = take_word(&name, wildcards->delimiter, &word);

        if (!word_fits(glob, word, wildcards->single_word))
            return false;
        if (!more_words)
            return !more_globs;
        if (!more_globs)
            return pattern->any_words && name.len > 0;
    }
}

void pattern_free(struct pattern *pattern)
{
    if (pattern->regex != NULL)
        regfree(pattern->regex);
    free(pattern->regex);
    pattern->regex = NULL;
}
