/* Selector text to a tree, by recursive descent. A function that fails returns NULL, and the functions that
 * build terms pass a NULL on. */
#include "base/utf.h"
#include "message/filter_tree.h"

struct parser {
    struct filter_lexer lexer;
    struct filter *filter;
    struct str text;
    unsigned nesting;
    bool failed;
    struct error *error;
};

struct operator_name {
    const char *symbol;
    enum term_kind kind;
};

typedef struct term *term_parser(struct parser *parser);

static struct term *parse_or(struct parser *parser);
static struct term *parse_not(struct parser *parser);

static struct term *fail(struct parser *parser, const char *problem)
{
    const struct filter_lexer *lexer = &parser->lexer;

    if (parser->failed)
        return NULL;
    parser->failed = true;
    if (lexer->kind == TOKEN_END) {
        error_set(parser->error, ERROR_FILTER, "invalid filter: %s, at its end", problem);
        return NULL;
    }
    size_t offset = (size_t)(lexer->source.ptr - parser->text.ptr);

    error_set(parser->error, ERROR_FILTER, "invalid filter: %s, at position %zu: %.*s",
              lexer->kind == TOKEN_BAD ? lexer->problem : problem, offset + 1,
              STR_ARG(str_shorten(str_skip(parser->text, offset), 40)));
    return NULL;
}

static bool looking_at(const struct parser *parser, const char *spelling)
{
    return (parser->lexer.kind == TOKEN_WORD || parser->lexer.kind == TOKEN_SYMBOL) &&
           str_is_nocase(parser->lexer.source, spelling);
}

static bool skip(struct parser *parser, const char *spelling)
{
    if (!looking_at(parser, spelling))
        return false;
    filter_lex(&parser->lexer);
    return true;
}

static bool take_text(struct parser *parser, struct str *text_r)
{
    if (parser->lexer.kind != TOKEN_LITERAL || parser->lexer.value.type != OPERAND_TEXT) {
        fail(parser, "expected text in single quotes");
        return false;
    }
    *text_r = text_of(parser->lexer.value);
    filter_lex(&parser->lexer);
    return true;
}

static struct term *make_leaf(struct parser *parser, enum term_kind kind)
{
    struct term *term = arena_alloc(&parser->filter->arena, sizeof(*term));

    term->kind = kind;
    return term;
}

/* Adds an operand after `previous`. The height is bounded because evaluation recurses too. */
static struct term *attach(struct parser *parser, struct term *term, struct term *previous,
                           struct term *operand)
{
    if (term == NULL || operand == NULL)
        return NULL;
    *(previous != NULL ? &previous->next : &term->first) = operand;
    term->height = MAX(term->height, operand->height + 1);
    return term->height <= FILTER_NESTING_MAX ? term : fail(parser, "it is nested too deeply");
}

static struct term *make_unary(struct parser *parser, enum term_kind kind, struct term *operand)
{
    return attach(parser, make_leaf(parser, kind), NULL, operand);
}

static struct term *make_binary(struct parser *parser, enum term_kind kind, struct term *left,
                                struct term *right)
{
    return attach(parser, make_unary(parser, kind, left), left, right);
}

static struct term *negate_if(struct parser *parser, bool negated, struct term *term)
{
    return negated ? make_unary(parser, TERM_NOT, term) : term;
}

static bool is_constant(const struct term *term, enum operand_type type)
{
    return term->kind == TERM_CONSTANT && term->constant.type == type;
}

static bool is_condition(const struct term *term)
{
    return term->kind >= TERM_OR || is_constant(term, OPERAND_BOOL) || is_constant(term, OPERAND_UNKNOWN);
}

static struct term *as_condition(struct parser *parser, struct term *term)
{
    if (term == NULL || term->kind == TERM_NAME || is_condition(term))
        return term;
    return fail(parser, "a value stands where a condition is needed");
}

static struct term *as_ordered(struct parser *parser, struct term *term)
{
    if (term != NULL && (is_condition(term) || is_constant(term, OPERAND_TEXT)))
        return fail(parser, "only numbers can be compared by size");
    return term;
}

static struct term *parse_nested(struct parser *parser, term_parser *parse)
{
    if (parser->nesting == FILTER_NESTING_MAX)
        return fail(parser, "it is nested too deeply");
    parser->nesting++;
    struct term *term = parse(parser);

    parser->nesting--;
    return term;
}

static bool at_keyword(const struct parser *parser)
{
    static const char *const keywords[] = {"AND", "OR", "BETWEEN", "LIKE", "ESCAPE", "IN", "IS"};

    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        if (looking_at(parser, keywords[i]))
            return true;
    }
    return false;
}

static struct term *parse_leaf(struct parser *parser)
{
    struct filter_lexer *lexer = &parser->lexer;
    struct term *term = make_leaf(parser, TERM_CONSTANT);

    if (looking_at(parser, "XPATH") || looking_at(parser, "XQUERY"))
        return fail(parser, "XPATH and XQUERY are not supported; put the value in a property");
    if (lexer->kind == TOKEN_LITERAL) {
        term->constant = lexer->value;
    } else if (looking_at(parser, "TRUE") || looking_at(parser, "FALSE")) {
        term->constant = (struct operand){.type = OPERAND_BOOL, .integer = looking_at(parser, "TRUE")};
    } else if (looking_at(parser, "NULL")) {
        term->constant.type = OPERAND_UNKNOWN;
    } else if (lexer->kind == TOKEN_QUOTED_NAME || (lexer->kind == TOKEN_WORD && !at_keyword(parser))) {
        term->kind = TERM_NAME;
        term->name =
            lexer->kind == TOKEN_WORD ? arena_str(lexer->arena, lexer->source) : text_of(lexer->value);
        term->header = filter_header_named(term->name);
    } else {
        return fail(parser, "expected a name or a value");
    }
    filter_lex(lexer);
    return term;
}

static struct term *parse_unary(struct parser *parser)
{
    if (skip(parser, "+"))
        return parse_nested(parser, parse_unary);
    if (skip(parser, "-"))
        return make_unary(parser, TERM_NEGATE, parse_nested(parser, parse_unary));
    if (skip(parser, "NOT"))
        return make_unary(parser, TERM_NOT, as_condition(parser, parse_nested(parser, parse_unary)));
    if (!skip(parser, "("))
        return parse_leaf(parser);
    struct term *term = parse_nested(parser, parse_or);

    return term == NULL || skip(parser, ")") ? term : fail(parser, "expected )");
}

/* `names` ends with a NULL symbol. */
static bool take_operator(struct parser *parser, const struct operator_name *names, enum term_kind *kind_r)
{
    for (; names->symbol != NULL; names++) {
        if (skip(parser, names->symbol)) {
            *kind_r = names->kind;
            return true;
        }
    }
    return false;
}

static struct term *parse_arithmetic(struct parser *parser, const struct operator_name *names,
                                     term_parser *parse)
{
    struct term *left = parse(parser);
    enum term_kind kind;

    while (left != NULL && take_operator(parser, names, &kind))
        left = make_binary(parser, kind, left, parse(parser));
    return left;
}

static struct term *parse_product(struct parser *parser)
{
    static const struct operator_name names[] = {
        {"*", TERM_MULTIPLY}, {"/", TERM_DIVIDE}, {"%", TERM_REMAINDER}, {0}};

    return parse_arithmetic(parser, names, parse_unary);
}

static struct term *parse_sum(struct parser *parser)
{
    static const struct operator_name names[] = {{"+", TERM_ADD}, {"-", TERM_SUBTRACT}, {0}};

    return parse_arithmetic(parser, names, parse_product);
}

static struct term *parse_like(struct parser *parser, struct term *left)
{
    struct str pattern;
    struct str escape = {0};

    if (!take_text(parser, &pattern))
        return NULL;
    if (pattern.len > FILTER_PATTERN_MAX)
        return fail(parser, "a LIKE pattern may have 1024 bytes at most");
    if (skip(parser, "ESCAPE")) {
        if (!take_text(parser, &escape))
            return NULL;
        if (utf8_count_units(escape) != 1)
            return fail(parser, "ESCAPE takes exactly one character");
    }
    struct term *term = make_unary(parser, TERM_LIKE, left);

    if (term != NULL)
        term->pattern = like_compile(pattern, escape, &parser->filter->arena);
    return term;
}

static struct term *parse_in(struct parser *parser, struct term *left)
{
    if (left->kind != TERM_NAME)
        return fail(parser, "IN needs a name on its left");
    if (!skip(parser, "("))
        return fail(parser, "expected (");
    struct term *term = make_unary(parser, TERM_IN, left);
    struct term_set *set = arena_alloc(&parser->filter->arena, sizeof(*set));

    set->next = parser->filter->sets;
    term->set = parser->filter->sets = set;
    do {
        struct str *member = arena_alloc(&parser->filter->arena, sizeof(*member));

        if (!take_text(parser, member))
            return NULL;
        map_put(&set->members, *member, member);
    } while (skip(parser, ","));
    return skip(parser, ")") ? term : fail(parser, "expected a comma or )");
}

static struct term *parse_between(struct parser *parser, enum term_kind kind, struct term *left)
{
    struct term *low = as_ordered(parser, parse_sum(parser));

    if (low == NULL || !skip(parser, "AND"))
        return fail(parser, "expected AND");
    struct term *high = as_ordered(parser, parse_sum(parser));

    return attach(parser, make_binary(parser, kind, as_ordered(parser, left), low), low, high);
}

static struct term *parse_comparison(struct parser *parser)
{
    static const struct operator_name names[] = {
        {"<", TERM_LESS}, {"<=", TERM_LESS_EQUAL}, {">", TERM_GREATER}, {">=", TERM_GREATER_EQUAL}, {0}};
    struct term *left = parse_sum(parser);
    enum term_kind kind;

    if (left == NULL)
        return NULL;
    if (take_operator(parser, names, &kind)) {
        left = as_ordered(parser, left);
        return make_binary(parser, kind, left, as_ordered(parser, parse_sum(parser)));
    }
    bool negated = skip(parser, "NOT");

    if (skip(parser, "LIKE"))
        return negate_if(parser, negated, parse_like(parser, left));
    if (skip(parser, "IN"))
        return negate_if(parser, negated, parse_in(parser, left));
    if (skip(parser, "BETWEEN"))
        return parse_between(parser, negated ? TERM_NOT_BETWEEN : TERM_BETWEEN, left);
    return negated ? fail(parser, "expected LIKE, IN or BETWEEN") : left;
}

static struct term *parse_equal(struct parser *parser, struct term *left)
{
    struct term *right = parse_comparison(parser);

    if (right != NULL && (is_constant(left, OPERAND_UNKNOWN) || is_constant(right, OPERAND_UNKNOWN)))
        return fail(parser, "nothing equals NULL; write IS NULL");
    return make_binary(parser, TERM_EQUAL, left, right);
}

static struct term *parse_is_null(struct parser *parser, struct term *left)
{
    bool negated = skip(parser, "NOT");

    if (!skip(parser, "NULL"))
        return fail(parser, "expected NULL");
    return negate_if(parser, negated, make_unary(parser, TERM_IS_NULL, left));
}

static struct term *parse_equality(struct parser *parser)
{
    struct term *left = parse_comparison(parser);

    while (left != NULL) {
        if (skip(parser, "="))
            left = parse_equal(parser, left);
        else if (skip(parser, "<>"))
            left = make_unary(parser, TERM_NOT, parse_equal(parser, left));
        else if (skip(parser, "IS"))
            left = parse_is_null(parser, left);
        else
            break;
    }
    return left;
}

/* NOT covers a whole comparison, as JMS has it. */
static struct term *parse_not(struct parser *parser)
{
    if (!skip(parser, "NOT"))
        return parse_equality(parser);
    return make_unary(parser, TERM_NOT, as_condition(parser, parse_nested(parser, parse_not)));
}

/* A chain of any length is one term, so that it needs no nesting. */
static struct term *parse_chain(struct parser *parser, const char *word, enum term_kind kind,
                                term_parser *parse)
{
    struct term *last = parse(parser);

    if (last == NULL || !looking_at(parser, word))
        return last;
    struct term *chain = make_unary(parser, kind, as_condition(parser, last));

    while (chain != NULL && skip(parser, word)) {
        struct term *next = as_condition(parser, parse(parser));

        chain = attach(parser, chain, last, next);
        last = next;
    }
    return chain;
}

static struct term *parse_and(struct parser *parser)
{
    return parse_chain(parser, "AND", TERM_AND, parse_not);
}

static struct term *parse_or(struct parser *parser)
{
    return parse_chain(parser, "OR", TERM_OR, parse_and);
}

static bool take_switch(struct str *text, struct str name, bool *on)
{
    bool off = str_starts(*text, STR("no_"));
    struct str rest = str_skip(*text, off ? 3 : 0);

    if (!str_starts(rest, name))
        return false;
    *on = !off;
    *text = str_skip(rest, name.len);
    return true;
}

static struct str skip_prefixes(struct str text, bool *convert_text, bool *hyphens)
{
    while (take_switch(&text, STR("convert_string_expressions:"), convert_text) ||
           take_switch(&text, STR("hyphenated_props:"), hyphens))
        continue;
    return text;
}

bool filter_compile(struct str text, struct filter **filter_r, struct error *error)
{
    *filter_r = NULL;
    if (text.len > FILTER_BYTES_MAX)
        return error_set(error, ERROR_FILTER, "invalid filter: it has %zu bytes, and the limit is %zu",
                         text.len, FILTER_BYTES_MAX);
    if (str_trim(text).len == 0)
        return true;
    if (!utf8_valid(text))
        return error_set(error, ERROR_FILTER, "invalid filter: it is not UTF-8");
    struct filter *filter = xcalloc(1, sizeof(*filter));
    struct parser parser = {.lexer.arena = &filter->arena, .filter = filter, .text = text, .error = error};

    parser.lexer.rest = skip_prefixes(str_trim(text), &filter->convert_text, &parser.lexer.hyphens);
    /* A closing line comment needs its line end, which trimming took. */
    if (parser.lexer.rest.len > 0)
        parser.lexer.rest.len = (size_t)(text.ptr + text.len - parser.lexer.rest.ptr);
    filter_lex(&parser.lexer);
    filter->root = parse_or(&parser);
    if (parser.lexer.kind != TOKEN_END)
        fail(&parser, "expected an operator");
    if (as_condition(&parser, filter->root) == NULL || parser.failed)
        filter_free(&filter);
    *filter_r = filter;
    return filter != NULL;
}

void filter_free(struct filter **filter)
{
    if (*filter == NULL)
        return;
    for (struct term_set *set = (*filter)->sets; set != NULL; set = set->next)
        map_free(&set->members);
    arena_free(&(*filter)->arena);
    free(*filter);
    *filter = NULL;
}

void filter_put_literal(struct buf *buf, struct str text)
{
    buf_put_u8(buf, '\'');
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '\'')
            buf_put_u8(buf, '\'');
        buf_put_u8(buf, (uint8_t)text.ptr[i]);
    }
    buf_put_u8(buf, '\'');
}

void filter_put_and(struct buf *buf, struct str selector, struct str condition)
{
    bool ignored;
    struct str whole = str_trim(selector);
    struct str body = skip_prefixes(whole, &ignored, &ignored);

    buf_put(buf, whole.ptr, whole.len - body.len);
    buf_put_u8(buf, '(');
    buf_put_str(buf, condition);
    if (body.len > 0) {
        buf_put_str(buf, STR(") AND ("));
        /* With the space after it, since only a line end makes a comment of two minus signs. */
        buf_put(buf, body.ptr, (size_t)(selector.ptr + selector.len - body.ptr));
    }
    buf_put_u8(buf, ')');
}

void filter_put_no_local(struct buf *buf, struct str selector, struct str sender)
{
    struct buf condition = {0};

    buf_put_str(&condition, STR("__AMQ_CID IS NULL OR __AMQ_CID <> "));
    filter_put_literal(&condition, sender);
    filter_put_and(buf, selector, buf_str(&condition));
    buf_free(&condition);
}
