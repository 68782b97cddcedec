#include "base/str.h"

#include <ctype.h>
#include <strings.h>

bool str_cut(struct str s, struct str separator, struct str *before_r, struct str *after_r)
{
    const char *at = s.len > 0 ? memmem(s.ptr, s.len, separator.ptr, separator.len) : NULL;
    size_t length = at != NULL ? (size_t)(at - s.ptr) : s.len;

    *before_r = str_make(s.ptr, length);
    *after_r = str_skip(s, length + separator.len);
    return at != NULL;
}

struct str str_trim(struct str s)
{
    while (s.len > 0 && isspace((unsigned char)s.ptr[0]))
        s = str_skip(s, 1);
    while (s.len > 0 && isspace((unsigned char)s.ptr[s.len - 1]))
        s.len--;
    return s;
}

bool str_is_nocase(struct str s, const char *text)
{
    return s.len == strlen(text) && (s.len == 0 || strncasecmp(s.ptr, text, s.len) == 0);
}

bool str_to_int(struct str s, int64_t *value_r)
{
    bool negative = str_starts(s, STR("-"));
    int64_t value = 0;

    if (negative || str_starts(s, STR("+")))
        s = str_skip(s, 1);
    for (size_t i = 0; i < s.len; i++) {
        int digit = s.ptr[i] - '0';

        if (digit < 0 || digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, negative ? -digit : digit, &value))
            return false;
    }
    *value_r = value;
    return s.len > 0;
}

struct str str_shorten(struct str s, size_t limit)
{
    if (s.len <= limit)
        return s;
    while (limit > 0 && (s.ptr[limit] & 0xC0) == 0x80)
        limit--;
    return str_make(s.ptr, limit);
}

struct str str_dup(struct str s)
{
    char *copy = xmalloc(s.len + 1);

    if (s.len > 0)
        memcpy(copy, s.ptr, s.len);
    copy[s.len] = '\0';
    return str_make(copy, s.len);
}

void str_free(struct str *s)
{
    free((void *)s->ptr);
    *s = (struct str){0};
}
