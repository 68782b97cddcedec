/* What the parts of the filter share: tokens, the compiled tree, and the values that it computes with. */
#ifndef MESSAGE_FILTER_TREE_H
#define MESSAGE_FILTER_TREE_H

#include "base/map.h"
#include "message/filter.h"

enum operand_type {
    OPERAND_UNKNOWN, /* SQL's NULL */
    OPERAND_BOOL,
    OPERAND_INT, /* wraps at 32 bits, as in Java */
    OPERAND_LONG,
    OPERAND_REAL,
    OPERAND_TEXT,
    OPERAND_OTHER, /* present, but comparable with nothing */
};

/* Sixteen bytes, so that it is passed in registers. */
struct operand {
    enum operand_type type;
    uint32_t length; /* of a text */
    union {
        int64_t integer;
        double real;
        const char *start;
    };
};

static inline struct operand of_text(struct str text)
{
    return (struct operand){.type = OPERAND_TEXT, .length = (uint32_t)text.len, .start = text.ptr};
}

static inline struct str text_of(struct operand text)
{
    return str_make(text.start, text.length);
}

enum token_kind {
    TOKEN_END,
    TOKEN_WORD, /* a name or a keyword */
    TOKEN_QUOTED_NAME,
    TOKEN_LITERAL,
    TOKEN_SYMBOL,
    TOKEN_BAD,
};

struct filter_lexer {
    struct str rest;
    struct arena *arena;
    bool hyphens; /* may be part of a name */

    enum token_kind kind;
    struct str source;    /* the token as written */
    struct operand value; /* of a literal or a quoted name */
    const char *problem;  /* of TOKEN_BAD */
};

void filter_lex(struct filter_lexer *lexer);

enum term_kind {
    TERM_CONSTANT,
    TERM_NAME,
    TERM_NEGATE,
    TERM_ADD,
    TERM_SUBTRACT,
    TERM_MULTIPLY,
    TERM_DIVIDE,
    TERM_REMAINDER,
    TERM_OR, /* conditions, from here on */
    TERM_AND,
    TERM_NOT,
    TERM_EQUAL,
    TERM_LESS,
    TERM_LESS_EQUAL,
    TERM_GREATER,
    TERM_GREATER_EQUAL,
    TERM_BETWEEN,
    TERM_NOT_BETWEEN,
    TERM_IS_NULL,
    TERM_IN,
    TERM_LIKE,
};

enum filter_header {
    HEADER_NONE, /* a property */
    HEADER_PRIORITY,
    HEADER_EXPIRATION,
    HEADER_TIMESTAMP,
    HEADER_SIZE,
    HEADER_ADDRESS,
    HEADER_GROUP,
    HEADER_GROUP_SEQUENCE,
    HEADER_MESSAGE_ID,
    HEADER_CORRELATION_ID,
    HEADER_TYPE,
    HEADER_REPLY_TO,
    HEADER_USER,
    HEADER_DELIVERY_MODE,
    HEADER_DURABLE,
    HEADER_SENDER,
    HEADER_ANNOTATION,
};

struct term_set {
    struct map members; /* each to itself, as a struct str */
    struct term_set *next;
};

struct term {
    enum term_kind kind;
    unsigned height;
    struct term *first; /* the operands */
    struct term *next;
    union {
        struct operand constant;
        struct {
            struct str name;
            enum filter_header header;
        };
        struct term_set *set;
        struct str pattern;
    };
};

struct filter {
    struct arena arena;
    struct term *root;
    struct term_set *sets;
    bool convert_text; /* convert_string_expressions: */
};

enum filter_header filter_header_named(struct str name);
/* The value of a TERM_NAME. Text may live in `scratch`. */
struct operand filter_read_name(const struct term *term, struct message *message, struct arena *scratch);

/* `escape` is one character, or empty. */
struct str like_compile(struct str pattern, struct str escape, struct arena *arena);
/* Adds to `*work` what it does beyond reading the text once, and gives up at FILTER_WORK_MAX. */
bool like_matches(struct str compiled, struct str text, size_t *work);

#endif
