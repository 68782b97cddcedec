#include "security/subject.h"

#include "base/buf.h"

#include <ctype.h>

/* The matcher copies whatever is repeated, so these bound the size of a compiled pattern. */
#define PATTERN_DEPTH_MAX 8
#define PATTERN_SIZE_MAX 4096

struct extent {
    size_t sizes[PATTERN_DEPTH_MAX + 1]; /* of each open group so far, in atoms */
    size_t last_size;                    /* of what a repeat here would repeat; 0 if there is nothing */
    int depth;
};

static bool is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c) != NULL;
}

static char take_escaped(struct str *rest)
{
    char c = rest->ptr[0];

    if (rest->len >= 2 && isxdigit((unsigned char)c) && isxdigit((unsigned char)rest->ptr[1])) {
        const char digits[] = {c, rest->ptr[1], '\0'};

        c = (char)strtol(digits, NULL, 16);
        *rest = str_skip(*rest, 1);
    }
    *rest = str_skip(*rest, 1);
    return c;
}

/* Takes one value, without its quotes, escapes and outer blanks. Returns the separator after it, or 0. */
static char take_value(struct str *rest, struct buf *value)
{
    size_t kept = 0;
    bool quoted = false;
    char separator = '\0';

    while (rest->len > 0 && separator == '\0') {
        char c = rest->ptr[0];
        bool escaped = c == '\\' && rest->len > 1;

        *rest = str_skip(*rest, 1);
        if (c == '"') {
            quoted = !quoted;
        } else if (!quoted && (c == ',' || c == '+')) {
            separator = c;
        } else if (quoted || c != ' ') {
            buf_put_u8(value, (uint8_t)(escaped ? take_escaped(rest) : c));
            kept = value->len;
        } else if (value->len > 0) {
            buf_put_u8(value, ' ');
        }
    }
    value->len = kept;
    return separator;
}

static void put_value(struct buf *out, struct str value)
{
    bool quote = str_trim(value).len != value.len;

    for (size_t i = 0; i < value.len; i++)
        quote = quote || is_one_of(value.ptr[i], ",+=\n<>#;\\\"");
    if (quote)
        buf_put_u8(out, '"');
    for (size_t i = 0; i < value.len; i++) {
        if (is_one_of(value.ptr[i], "\\\""))
            buf_put_u8(out, '\\');
        buf_put_u8(out, (uint8_t)value.ptr[i]);
    }
    if (quote)
        buf_put_u8(out, '"');
}

static void put_type(struct buf *out, struct str type)
{
    static const char *const java_names[][2] = {{"SN", "SURNAME"}, {"GN", "GIVENNAME"}, {"title", "T"}};

    for (size_t i = 0; i < COUNT_OF(java_names); i++) {
        if (str_is_nocase(type, java_names[i][0]))
            type = str_from(java_names[i][1]);
    }
    for (size_t i = 0; i < type.len; i++)
        buf_put_u8(out, (uint8_t)toupper((unsigned char)type.ptr[i]));
}

struct str subject_normalise(struct str subject, struct arena *arena)
{
    struct buf out = {0};
    struct buf value = {0};
    struct str type;

    while (subject.len > 0) {
        str_cut(subject, STR("="), &type, &subject);
        put_type(&out, str_trim(type));
        buf_put_u8(&out, '=');
        value.len = 0;
        char separator = take_value(&subject, &value);

        put_value(&out, buf_str(&value));
        if (separator != '\0')
            buf_put_str(&out, separator == ',' ? STR(", ") : STR(" + "));
    }
    struct str normal = arena_str(arena, buf_str(&out));

    buf_free(&out);
    buf_free(&value);
    return normal;
}

/* Translates what follows a backslash. */
static bool put_escape(struct buf *out, char c, bool in_class)
{
    static const char letters[] = "dwsDWS";
    static const char *const classes[] = {"0-9", "[:alnum:]_", "[:space:]"};

    if (is_one_of(c, letters)) {
        size_t index = (size_t)(strchr(letters, c) - letters);

        if (in_class)
            buf_printf(out, "%s", classes[index % 3]);
        else
            buf_printf(out, "[%s%s]", index >= 3 ? "^" : "", classes[index % 3]);
        return !in_class || index < 3;
    }
    buf_printf(out, in_class ? "[.%c.]" : "[[.%c.]]", c);
    return c != '\0' && !isalnum((unsigned char)c);
}

/* How many copies the repeat that starts `rest` makes; 0 if it is malformed or too large. */
static size_t repeat_copies(struct str rest)
{
    struct str least;
    struct str most;
    int64_t count;

    if (rest.ptr[0] != '{')
        return rest.ptr[0] == '+' ? 2 : 1;
    str_cut(str_skip(rest, 1), STR("}"), &least, &most);
    str_cut(least, STR(","), &least, &most);
    if (!str_to_int(most.len > 0 ? most : least, &count) || count < 0 || count > PATTERN_SIZE_MAX)
        return 0;
    return (size_t)count + 1;
}

/* Counts what starts `rest`, outside a class and a repeat's braces. */
static bool extent_add(struct extent *extent, struct str rest)
{
    size_t repeated = extent->last_size;
    char c = rest.ptr[0];

    extent->last_size = 0;
    if (c == '(') {
        if (extent->depth == PATTERN_DEPTH_MAX)
            return false;
        extent->sizes[++extent->depth] = 1;
    } else if (is_one_of(c, "*+?{")) {
        if (repeated == 0 || repeat_copies(rest) == 0)
            return false;
        extent->sizes[extent->depth] += repeated * (repeat_copies(rest) - 1);
    } else {
        extent->last_size = c == ')' && extent->depth > 0 ? extent->sizes[extent->depth--] : 1;
        extent->sizes[extent->depth] += extent->last_size;
    }
    return extent->sizes[extent->depth] <= PATTERN_SIZE_MAX;
}

static bool translate(struct str pattern, struct buf *out)
{
    struct extent extent = {0};
    bool in_braces = false;
    bool in_class = false;

    for (size_t i = 0; i < pattern.len; i++) {
        struct str rest = str_skip(pattern, i);
        char c = pattern.ptr[i];

        if (!in_class && !in_braces && !extent_add(&extent, rest))
            return false;
        in_braces = in_braces ? c != '}' : !in_class && c == '{';
        if (c == '\\') {
            if (++i == pattern.len || !put_escape(out, pattern.ptr[i], in_class))
                return false;
            continue;
        }
        if (c == '\0' || (in_class && (c == '[' || str_starts(rest, STR("&&")))))
            return false;
        if (!in_class && str_starts(rest, STR("(?"))) {
            if (!str_starts(rest, STR("(?:")))
                return false;
            i += 2;
        }
        /* A lazy repeat accepts the same whole texts as a greedy one. */
        if (!in_class && is_one_of(c, "*+?}") && str_starts(str_skip(rest, 1), STR("?")))
            i++;
        in_class = in_class ? c != ']' : c == '[';
        buf_put_u8(out, (uint8_t)c);
    }
    return true;
}

bool subject_compile(struct str pattern, regex_t *regex_r, struct error *error)
{
    struct buf posix = {0};
    bool translated = translate(pattern, &posix);

    buf_put_u8(&posix, '\0');
    bool compiled = translated && regcomp(regex_r, posix.data, REG_EXTENDED) == 0;

    buf_free(&posix);
    return compiled ||
           error_set(error, ERROR_UNSUPPORTED,
                     "the pattern /%.*s/ is malformed, is too large, or needs more than groups, classes, "
                     "repeats and \\d, \\w, \\s",
                     STR_ARG(pattern));
}

bool subject_matches(const regex_t *regex, struct str subject)
{
    regmatch_t match;

    return regexec(regex, subject.ptr, 1, &match, 0) == 0 && match.rm_so == 0 &&
           (size_t)match.rm_eo == subject.len;
}
