/* LIKE. The pieces between % signs are each matched at their first place, which needs no backtracking. */
#include "message/filter_tree.h"

/* The wildcards of a compiled pattern are bytes that UTF-8 never uses. */
#define ANY_TEXT "\xFF"
#define ANY_CHARACTER '\xFE'
#define NO_MATCH SIZE_MAX

struct str like_compile(struct str pattern, struct str escape, struct arena *arena)
{
    char *compiled = arena_alloc(arena, pattern.len + 1);
    size_t length = 0;

    while (pattern.len > 0) {
        struct str after = str_skip(pattern, escape.len);
        size_t literal = 0;

        /* Before anything else, the escape character stands for itself. */
        if (escape.len > 0 && str_starts(pattern, escape))
            literal = str_starts(after, escape) ? escape.len
                                                : str_starts(after, STR("%")) || str_starts(after, STR("_"));
        if (literal > 0) {
            memcpy(compiled + length, after.ptr, literal);
            length += literal;
            pattern = str_skip(after, literal);
            continue;
        }
        compiled[length] = pattern.ptr[0];
        if (pattern.ptr[0] == '%')
            compiled[length] = ANY_TEXT[0];
        if (pattern.ptr[0] == '_')
            compiled[length] = ANY_CHARACTER;
        length++;
        pattern = str_skip(pattern, 1);
    }
    return str_make(compiled, length);
}

static bool continues(char byte)
{
    return (byte & 0xC0) == 0x80;
}

/* Where the piece ends if it starts at `at`. */
static size_t match_at(struct str piece, struct str text, size_t at, size_t *work)
{
    for (size_t i = 0; i < piece.len; i++) {
        ++*work;
        if (at == text.len || (piece.ptr[i] != ANY_CHARACTER && piece.ptr[i] != text.ptr[at]))
            return NO_MATCH;
        at++;
        while (piece.ptr[i] == ANY_CHARACTER && at < text.len && continues(text.ptr[at]))
            at++, ++*work;
    }
    return at;
}

/* Where the first occurrence of the piece ends. */
static size_t find(struct str piece, struct str text, size_t *work)
{
    if (piece.len == 0)
        return 0;
    if (text.len > 0 && memchr(piece.ptr, ANY_CHARACTER, piece.len) == NULL) {
        const char *found = memmem(text.ptr, text.len, piece.ptr, piece.len);

        return found != NULL ? (size_t)(found - text.ptr) + piece.len : NO_MATCH;
    }
    for (size_t at = 0; at < text.len && *work <= FILTER_WORK_MAX; at++) {
        size_t end = continues(text.ptr[at]) ? NO_MATCH : match_at(piece, text, at, work);

        if (end != NO_MATCH)
            return end;
    }
    return NO_MATCH;
}

static bool ends_with(struct str piece, struct str text)
{
    size_t at = text.len;

    for (size_t i = piece.len; i-- > 0;) {
        if (at == 0 || (piece.ptr[i] != ANY_CHARACTER && piece.ptr[i] != text.ptr[at - 1]))
            return false;
        at--;
        while (piece.ptr[i] == ANY_CHARACTER && at > 0 && continues(text.ptr[at]))
            at--;
    }
    return true;
}

bool like_matches(struct str compiled, struct str text, size_t *work)
{
    struct str piece;
    bool open = str_cut(compiled, STR(ANY_TEXT), &piece, &compiled);
    size_t end = match_at(piece, text, 0, work);

    if (!open)
        return end == text.len;
    while (end != NO_MATCH) {
        text = str_skip(text, end);
        if (!str_cut(compiled, STR(ANY_TEXT), &piece, &compiled))
            return ends_with(piece, text);
        end = find(piece, text, work);
    }
    return false;
}
