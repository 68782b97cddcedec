/* A borrowed run of bytes. It is not NUL-terminated, and a zeroed one is empty. */
#ifndef BASE_STR_H
#define BASE_STR_H

#include "base/util.h"

#include <string.h>

struct str {
    const char *ptr;
    size_t len;
};

#define STR(literal) ((struct str){"" literal, sizeof(literal) - 1})
#define STR_INIT(literal)               \
    {                                   \
        "" literal, sizeof(literal) - 1 \
    }
/* printf("%.*s", STR_ARG(name)) */
#define STR_ARG(s) (int)(s).len, (s).ptr != NULL ? (s).ptr : ""

static inline struct str str_make(const void *ptr, size_t len)
{
    return (struct str){ptr, len};
}

/* NULL gives the empty string. */
static inline struct str str_from(const char *text)
{
    return (struct str){text, text != NULL ? strlen(text) : 0};
}

static inline bool str_eq(struct str a, struct str b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline bool str_is(struct str a, const char *text)
{
    return str_eq(a, str_from(text));
}

static inline bool str_starts(struct str s, struct str prefix)
{
    return s.len >= prefix.len && str_eq(str_make(s.ptr, prefix.len), prefix);
}

static inline struct str str_skip(struct str s, size_t count)
{
    return count < s.len ? str_make(s.ptr + count, s.len - count) : STR("");
}

/* Copies it to `*room`, and moves that on. */
static inline struct str str_copy_to(char **room, struct str s)
{
    char *start = *room;

    *room += s.len;
    if (s.len > 0)
        memcpy(start, s.ptr, s.len);
    return str_make(start, s.len);
}

/* Splits at the first `separator`. Without one, returns false and leaves all of `s` in `before_r`. */
bool str_cut(struct str s, struct str separator, struct str *before_r, struct str *after_r);
struct str str_trim(struct str s);
bool str_is_nocase(struct str s, const char *text);
/* Accepts an optional sign and decimal digits, and nothing else. */
bool str_to_int(struct str s, int64_t *value_r);
/* At most `limit` bytes, not ending inside a UTF-8 sequence. */
struct str str_shorten(struct str s, size_t limit);

/* An owned, NUL-terminated copy, to be released with str_free. */
struct str str_dup(struct str s);
void str_free(struct str *s);

#endif
