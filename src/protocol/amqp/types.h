/* The AMQP 1.0 type system (part 1 of the standard). Reading is shallow and allocates nothing: an item points
 * into its input, and the elements of a compound are read only when somebody walks it. */
#ifndef PROTOCOL_AMQP_TYPES_H
#define PROTOCOL_AMQP_TYPES_H

#include "message/value.h"

#define AMQP_FIELDS_MAX 14 /* attach has the most */

enum amqp_code {
    CODE_DESCRIBED = 0x00,
    CODE_NULL = 0x40,
    CODE_TRUE = 0x41,
    CODE_FALSE = 0x42,
    CODE_UINT0 = 0x43,
    CODE_ULONG0 = 0x44,
    CODE_LIST0 = 0x45,
    CODE_UBYTE = 0x50,
    CODE_BYTE = 0x51,
    CODE_UINT8 = 0x52,
    CODE_ULONG8 = 0x53,
    CODE_INT8 = 0x54,
    CODE_LONG8 = 0x55,
    CODE_BOOL = 0x56,
    CODE_USHORT = 0x60,
    CODE_SHORT = 0x61,
    CODE_UINT = 0x70,
    CODE_INT = 0x71,
    CODE_FLOAT = 0x72,
    CODE_CHAR = 0x73,
    CODE_DECIMAL32 = 0x74,
    CODE_ULONG = 0x80,
    CODE_LONG = 0x81,
    CODE_DOUBLE = 0x82,
    CODE_TIMESTAMP = 0x83,
    CODE_DECIMAL64 = 0x84,
    CODE_DECIMAL128 = 0x94,
    CODE_UUID = 0x98,
    CODE_BINARY8 = 0xA0,
    CODE_STRING8 = 0xA1,
    CODE_SYMBOL8 = 0xA3,
    CODE_BINARY32 = 0xB0,
    CODE_STRING32 = 0xB1,
    CODE_SYMBOL32 = 0xB3,
    CODE_LIST8 = 0xC0,
    CODE_MAP8 = 0xC1,
    CODE_LIST32 = 0xD0,
    CODE_MAP32 = 0xD1,
    CODE_ARRAY8 = 0xE0,
    CODE_ARRAY32 = 0xF0,
};

/* The standard's own have their numbers on the wire. */
enum amqp_descriptor {
    AMQP_UNDESCRIBED = 0,
    AMQP_OPEN = 0x10,
    AMQP_BEGIN,
    AMQP_ATTACH,
    AMQP_FLOW,
    AMQP_TRANSFER,
    AMQP_DISPOSITION,
    AMQP_DETACH,
    AMQP_END,
    AMQP_CLOSE,
    AMQP_ERROR = 0x1D,
    AMQP_RECEIVED = 0x23,
    AMQP_ACCEPTED,
    AMQP_REJECTED,
    AMQP_RELEASED,
    AMQP_MODIFIED,
    AMQP_SOURCE,
    AMQP_TARGET,
    AMQP_COORDINATOR = 0x30,
    AMQP_DECLARE,
    AMQP_DISCHARGE,
    AMQP_DECLARED,
    AMQP_TRANSACTIONAL_STATE,
    AMQP_SASL_MECHANISMS = 0x40,
    AMQP_SASL_INIT,
    AMQP_SASL_CHALLENGE,
    AMQP_SASL_RESPONSE,
    AMQP_SASL_OUTCOME,
    AMQP_HEADER = 0x70,
    AMQP_DELIVERY_ANNOTATIONS,
    AMQP_MESSAGE_ANNOTATIONS,
    AMQP_PROPERTIES,
    AMQP_APPLICATION_PROPERTIES,
    AMQP_DATA,
    AMQP_SEQUENCE,
    AMQP_VALUE,
    AMQP_FOOTER,
    AMQP_NO_LOCAL_FILTER = 0x100,
    AMQP_SELECTOR_FILTER,
    AMQP_FOREIGN, /* any other */
};

/* A zeroed item is a null that was left out. Arrays are VALUE_LIST, and decimals are VALUE_BYTES. */
struct amqp_item {
    enum value_type type;
    enum amqp_descriptor descriptor;
    uint8_t code;
    uint32_t count;     /* of elements; a map has two an entry */
    int64_t integer;    /* or the bits of a real */
    struct str bytes;   /* or the encoded elements */
    struct str encoded; /* all of it, with the descriptor */
};

/* Bad input fails the reader and gives a null. */
void amqp_read(struct reader *reader, struct amqp_item *item_r);
/* Takes the descriptor of the next item, if it has one, and leaves the rest. */
enum amqp_descriptor amqp_read_descriptor(struct reader *reader);

struct amqp_walk {
    struct reader reader;
    uint32_t left;
    uint8_t array_code; /* 0 unless the elements share a constructor */
};

/* Part of amqp_walk. */
void amqp_walk_array(struct amqp_walk *walk);

/* The elements of a list, a map or an array. Anything else has none. */
static inline struct amqp_walk amqp_walk(const struct amqp_item *compound)
{
    struct amqp_walk walk = {.reader = reader_make(compound->bytes), .left = compound->count};

    /* Some encoders leave the constructor out of an empty array. */
    if (compound->code >= CODE_ARRAY8 && compound->bytes.len > 0)
        amqp_walk_array(&walk);
    return walk;
}

bool amqp_next(struct amqp_walk *walk, struct amqp_item *item_r);

/* Whether it is well-formed throughout, with UTF-8 in its strings and no more than VALUE_DEPTH_MAX levels.
 * Adds the number of values in it to `*count`. */
bool amqp_check(const struct amqp_item *item, uint64_t *count);
/* For a checked item. Descriptors are dropped, and keys become text. */
struct value amqp_to_value(const struct amqp_item *item, struct arena *arena);
/* The value under a string or symbol key. False if there is none, or it is null. */
bool amqp_map_get(const struct amqp_item *map, struct str key, struct amqp_item *value_r);
/* For a field that holds one symbol or several. */
bool amqp_has_symbol(const struct amqp_item *symbols, struct str symbol);

static inline bool amqp_is_text(const struct amqp_item *item)
{
    return item->type == VALUE_STRING || item->type == VALUE_SYMBOL;
}

/* Timestamps count. */
static inline bool amqp_is_number(const struct amqp_item *item)
{
    return (item->type >= VALUE_BYTE && item->type <= VALUE_ULONG) || item->type == VALUE_TIMESTAMP;
}

/* The fields of a described list. As with a reader, take them all and look at `failed` once. */
struct amqp_fields {
    struct amqp_item items[AMQP_FIELDS_MAX];
    unsigned count;
    bool failed;
};

/* A null has no fields. Fields past AMQP_FIELDS_MAX are ignored. */
void amqp_fields(const struct amqp_item *list, struct amqp_fields *fields_r);

static inline const struct amqp_item *field_item(const struct amqp_fields *fields, unsigned index)
{
    static const struct amqp_item absent;

    return index < fields->count ? &fields->items[index] : &absent;
}

static inline bool field_present(const struct amqp_fields *fields, unsigned index)
{
    return field_item(fields, index)->type != VALUE_NULL;
}

/* Fails the fields if this one is null. */
static inline void field_require(struct amqp_fields *fields, unsigned index)
{
    fields->failed |= !field_present(fields, index);
}

/* The field if its type is in the range, else NULL. Any other type but null fails the fields. */
static inline const struct amqp_item *field_typed(struct amqp_fields *fields, unsigned index,
                                                  enum value_type first, enum value_type last)
{
    const struct amqp_item *item = field_item(fields, index);

    if (item->type >= first && item->type <= last)
        return item;
    fields->failed |= item->type != VALUE_NULL;
    return NULL;
}

/* A null gives `absent`, false, 0 or nothing. */
static inline uint32_t field_uint(struct amqp_fields *fields, unsigned index, uint32_t absent)
{
    const struct amqp_item *item = field_typed(fields, index, VALUE_UBYTE, VALUE_UINT);

    return item != NULL ? (uint32_t)item->integer : absent;
}

static inline bool field_bool(struct amqp_fields *fields, unsigned index)
{
    const struct amqp_item *item = field_typed(fields, index, VALUE_BOOL, VALUE_BOOL);

    return item != NULL && item->integer != 0;
}

static inline int64_t field_time(struct amqp_fields *fields, unsigned index)
{
    const struct amqp_item *item = field_typed(fields, index, VALUE_TIMESTAMP, VALUE_TIMESTAMP);

    return item != NULL ? item->integer : 0;
}

static inline struct str field_bytes(struct amqp_fields *fields, unsigned index)
{
    const struct amqp_item *item = field_typed(fields, index, VALUE_STRING, VALUE_BYTES);

    return item != NULL ? item->bytes : STR("");
}

void amqp_put_null(struct buf *buf);
void amqp_put_bool(struct buf *buf, bool value);
void amqp_put_ubyte(struct buf *buf, uint8_t value);
void amqp_put_ushort(struct buf *buf, uint16_t value);
void amqp_put_uint(struct buf *buf, uint32_t value);
void amqp_put_ulong(struct buf *buf, uint64_t value);
void amqp_put_timestamp(struct buf *buf, int64_t wall_ms);
/* Clients cannot decode a message with text that is not UTF-8, but other protocols let such text in. Half of
 * a surrogate pair becomes U+FFFD and a stray byte '?', so that the length stays the same. */
void amqp_put_utf8(struct buf *buf, struct str text);
void amqp_put_string(struct buf *buf, struct str text);
void amqp_put_symbol(struct buf *buf, struct str text);
void amqp_put_binary(struct buf *buf, struct str bytes);
/* The start of a binary, string or symbol, by its short code. The caller appends the bytes. */
void amqp_put_size(struct buf *buf, enum amqp_code short_code, size_t size);
/* An array of symbols, each shorter than 256 bytes. */
void amqp_put_symbols(struct buf *buf, const struct str *symbols, size_t count);
void amqp_put_descriptor(struct buf *buf, enum amqp_descriptor descriptor);
void amqp_put_value(struct buf *buf, const struct value *value);
/* As it was read. */
void amqp_put_item(struct buf *buf, const struct amqp_item *item);

/* These return the place to hand to amqp_end_compound, with the number of elements written. */
size_t amqp_begin_list(struct buf *buf, enum amqp_descriptor descriptor);
size_t amqp_begin_map(struct buf *buf, enum amqp_descriptor descriptor);
void amqp_end_compound(struct buf *buf, size_t place, size_t count);

#endif
