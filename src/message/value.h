/* Typed values and lists of named ones, wide enough for every protocol. They borrow their memory. */
#ifndef MESSAGE_VALUE_H
#define MESSAGE_VALUE_H

#include "base/arena.h"
#include "base/buf.h"
#include "base/reader.h"
#include "base/utf.h"

#define VALUE_DEPTH_MAX 32

/* These numbers are stored and sent. */
enum value_type {
    VALUE_NULL,
    VALUE_BOOL, /* `integer`, from here to VALUE_TIMESTAMP */
    VALUE_BYTE,
    VALUE_SHORT,
    VALUE_INT,
    VALUE_LONG,
    VALUE_UBYTE,
    VALUE_USHORT,
    VALUE_UINT,
    VALUE_ULONG,
    VALUE_CHAR,      /* a code point */
    VALUE_TIMESTAMP, /* milliseconds since the epoch */
    VALUE_FLOAT,     /* `real` */
    VALUE_DOUBLE,
    VALUE_STRING, /* `bytes`, from here to VALUE_UUID; text is UTF-8 */
    VALUE_SYMBOL,
    VALUE_BYTES,
    VALUE_UUID,
    VALUE_LIST,
    VALUE_MAP,
};

struct props {
    const struct property *items;
    size_t count;
};

struct values {
    const struct value *items;
    size_t count;
};

struct value {
    enum value_type type;
    union {
        int64_t integer;
        double real;
        struct str bytes;
        struct values list;
        struct props map;
    };
};

struct property {
    struct str name;
    struct value value;
};

static inline struct value value_integer(enum value_type type, int64_t integer)
{
    return (struct value){.type = type, .integer = integer};
}

static inline struct value value_string(struct str text)
{
    return (struct value){.type = VALUE_STRING, .bytes = text};
}

static inline bool value_is_integer(const struct value *value)
{
    return value->type >= VALUE_BYTE && value->type <= VALUE_ULONG;
}

static inline bool value_is_text(const struct value *value)
{
    return value->type == VALUE_STRING || value->type == VALUE_SYMBOL;
}

/* The first value of that name, or NULL. Inline, so that a literal name is compared without a call. */
static ALWAYS_INLINE const struct value *props_get(struct props props, struct str name)
{
    for (size_t i = 0; i < props.count; i++) {
        if (str_eq(name, props.items[i].name))
            return &props.items[i].value;
    }
    return NULL;
}

/* The text of that name; empty if it is missing or no text. */
static ALWAYS_INLINE struct str props_text(struct props props, struct str name)
{
    const struct value *value = props_get(props, name);

    return value != NULL && value_is_text(value) ? value->bytes : STR("");
}

/* Equal by value: widths of numbers, and string against symbol or bytes, do not matter. */
bool value_equal(const struct value *a, const struct value *b);
/* The same names with equal values, in any order. */
bool props_equal(struct props a, struct props b);
/* An integer of any width, or text that spells one. `value` may be NULL. */
bool value_to_int(const struct value *value, int64_t *integer_r);
/* A boolean, or the text "true" or "false". `value` may be NULL. */
bool value_to_bool(const struct value *value, bool *boolean_r);
/* As text, for protocols and places that have only strings. Bytes become Base64, lists and maps JSON, and
 * null nothing. */
void value_format(struct buf *buf, const struct value *value);

/* The encoding of the native protocol and of the journal. Decoded values point into the reader's bytes and
 * the arena. Bad input fails the reader. */
void value_encode(struct buf *buf, const struct value *value);
void props_encode(struct buf *buf, struct props props);
struct value value_decode(struct reader *reader, struct arena *arena);
struct props props_decode(struct reader *reader, struct arena *arena);
/* Pass over an encoding without decoding it. They also fail the reader on text that is not UTF-8. */
void value_check(struct reader *reader);
void props_check(struct reader *reader);
/* A deep copy. */
struct props props_copy(struct props props, struct arena *arena);
/* The same in memory of the caller's: the room that a copy needs, and the copy, which moves `*room` on. */
size_t props_copy_bytes(struct props props);
size_t values_copy_bytes(struct values values);
struct props props_copy_to(char **room, struct props props);
struct values values_copy_to(char **room, struct values values);

/* That encoding's strings: a 32-bit length, then the bytes. */
static inline void buf_put_counted(struct buf *buf, struct str s)
{
    buf_put_u32(buf, (uint32_t)s.len);
    buf_put_str(buf, s);
}

/* For bytes whose length is not known ahead. The first returns what the second needs. */
static inline size_t buf_begin_counted(struct buf *buf)
{
    buf_put_u32(buf, 0);
    return buf->len - sizeof(uint32_t);
}

static inline void buf_end_counted(struct buf *buf, size_t start)
{
    buf_set_u32(buf, start, (uint32_t)(buf->len - start - sizeof(uint32_t)));
}

static inline struct str read_counted(struct reader *reader)
{
    return read_bytes(reader, read_u32(reader));
}

/* With `strict`, text that is not UTF-8 fails the reader. */
static inline struct str read_counted_text(struct reader *reader, bool strict)
{
    struct str text = read_counted(reader);

    if (strict && !utf8_valid(text))
        reader_fail(reader);
    return text;
}

#endif
