/* The selector language's tokens. */
#include "message/filter_tree.h"

#include <ctype.h>
#include <errno.h>

static int peek(struct str text, size_t at)
{
    return at < text.len ? (unsigned char)text.ptr[at] : 0;
}

static size_t skip_while(struct str text, size_t at, int (*wanted)(int))
{
    while (wanted(peek(text, at)))
        at++;
    return at;
}

static void take(struct filter_lexer *lexer, enum token_kind kind, size_t length)
{
    lexer->kind = kind;
    lexer->source = str_make(lexer->rest.ptr, length);
    lexer->rest = str_skip(lexer->rest, length);
}

static void refuse(struct filter_lexer *lexer, const char *problem)
{
    lexer->problem = problem;
    take(lexer, TOKEN_BAD, lexer->rest.len);
}

/* Returns false at a comment that never ends. */
static bool skip_blanks(struct filter_lexer *lexer)
{
    for (;;) {
        struct str rest = str_skip(lexer->rest, skip_while(lexer->rest, 0, isspace));
        struct str comment;

        lexer->rest = rest;
        if (str_starts(rest, STR("/*"))) {
            if (!str_cut(str_skip(rest, 2), STR("*/"), &comment, &rest))
                return false;
        } else if (!str_starts(rest, STR("--")) || !str_cut(rest, STR("\n"), &comment, &rest)) {
            return true;
        }
        lexer->rest = rest;
    }
}

static void lex_quoted(struct filter_lexer *lexer, char quote, enum token_kind kind)
{
    struct str rest = lexer->rest;
    size_t end = 1;

    while (end < rest.len && (rest.ptr[end] != quote || peek(rest, end + 1) == quote))
        end += rest.ptr[end] == quote ? 2 : 1;
    if (end >= rest.len) {
        refuse(lexer, "the closing quote is missing");
        return;
    }
    char *text = arena_alloc(lexer->arena, end);
    size_t length = 0;

    for (size_t at = 1; at < end; at += rest.ptr[at] == quote ? 2 : 1)
        text[length++] = rest.ptr[at];
    lexer->value = of_text(str_make(text, length));
    take(lexer, kind, end + 1);
}

static void lex_integer(struct filter_lexer *lexer, size_t length)
{
    const char *digits = arena_str(lexer->arena, str_make(lexer->rest.ptr, length)).ptr;
    char *end;

    errno = 0;
    uint64_t value = strtoull(digits, &end, 0);

    /* 2^63 passes, as the digits of the least long. */
    if (errno != 0 || value > (uint64_t)INT64_MAX + 1)
        refuse(lexer, "the number is too large");
    else if (*end != '\0')
        refuse(lexer, "not a number; a leading 0 means octal");
    else {
        lexer->value.type = value <= INT32_MAX ? OPERAND_INT : OPERAND_LONG;
        lexer->value.integer = (int64_t)value;
        take(lexer, TOKEN_LITERAL, length + (tolower(peek(lexer->rest, length)) == 'l'));
    }
}

static void lex_number(struct filter_lexer *lexer)
{
    struct str rest = lexer->rest;

    if (peek(rest, 0) == '0' && tolower(peek(rest, 1)) == 'x') {
        lex_integer(lexer, skip_while(rest, 2, isxdigit));
        return;
    }
    size_t whole = skip_while(rest, 0, isdigit);
    size_t end = peek(rest, whole) == '.' ? skip_while(rest, whole + 1, isdigit) : whole;
    size_t exponent = end + 1 + (peek(rest, end + 1) == '+' || peek(rest, end + 1) == '-');

    if (tolower(peek(rest, end)) == 'e' && isdigit(peek(rest, exponent)))
        end = skip_while(rest, exponent, isdigit);
    if (end == whole) {
        lex_integer(lexer, whole);
        return;
    }
    int suffix = tolower(peek(rest, end));
    double real = strtod(arena_str(lexer->arena, str_make(rest.ptr, end)).ptr, NULL);

    lexer->value = (struct operand){.type = OPERAND_REAL, .real = suffix == 'f' ? (float)real : real};
    take(lexer, TOKEN_LITERAL, end + (suffix == 'f' || suffix == 'd'));
}

static bool starts_name(int c)
{
    return isalpha(c) || c == '_' || c == '$' || c >= 0x80;
}

static void lex_word(struct filter_lexer *lexer)
{
    size_t end = 1;

    for (int c; starts_name(c = peek(lexer->rest, end)) || isdigit(c) || (lexer->hyphens && c == '-');)
        end++;
    take(lexer, TOKEN_WORD, end);
}

void filter_lex(struct filter_lexer *lexer)
{
    if (!skip_blanks(lexer)) {
        refuse(lexer, "the comment has no end");
        return;
    }
    int first = peek(lexer->rest, 0);
    int second = peek(lexer->rest, 1);

    if (lexer->rest.len == 0)
        take(lexer, TOKEN_END, 0);
    else if (first == '\'' || first == '"')
        lex_quoted(lexer, (char)first, first == '"' ? TOKEN_QUOTED_NAME : TOKEN_LITERAL);
    else if (isdigit(first) || (first == '.' && isdigit(second)))
        lex_number(lexer);
    else if (starts_name(first))
        lex_word(lexer);
    else if ((first == '<' && (second == '>' || second == '=')) || (first == '>' && second == '='))
        take(lexer, TOKEN_SYMBOL, 2);
    else if (first != 0 && strchr("=<>+-*/%(),", first) != NULL)
        take(lexer, TOKEN_SYMBOL, 1);
    else if (first == '!' && second == '=')
        refuse(lexer, "write <> for \"not equal\"");
    else
        refuse(lexer, "unexpected character; an unusual name needs double quotes");
}
