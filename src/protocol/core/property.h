/* Core's typed properties, and the names among them that mean something to the broker. */
#ifndef PROTOCOL_CORE_PROPERTY_H
#define PROTOCOL_CORE_PROPERTY_H

#include "protocol/core/wire.h"

/* In a message as it is sent. A stored one may have one more, which marks it as large. */
#define CORE_PROPERTIES_MAX 65536

enum core_tag {
    CORE_TAG_NULL = 0,
    CORE_TAG_BOOL = 2,
    CORE_TAG_BYTE,
    CORE_TAG_BYTES,
    CORE_TAG_SHORT,
    CORE_TAG_INT,
    CORE_TAG_LONG,
    CORE_TAG_FLOAT,
    CORE_TAG_DOUBLE,
    CORE_TAG_STRING,
    CORE_TAG_CHAR,
};

enum core_key {
    CORE_KEY_OTHER,
    CORE_KEY_ROUTING,
    CORE_KEY_SENDER,
    CORE_KEY_CORRELATION_ID,
    CORE_KEY_REPLY_TO,
    CORE_KEY_TYPE,
    CORE_KEY_GROUP,
    CORE_KEY_GROUP_SEQUENCE,
    CORE_KEY_DELIVERY_TIME,
    CORE_KEY_DUPLICATE_ID,
    CORE_KEY_USER,
    CORE_KEY_APP,
    CORE_KEY_CONTENT_TYPE,
    CORE_KEY_CONTENT_ENCODING,
    CORE_KEY_FOREIGN_ID,
    CORE_KEY_LARGE_SIZE,
    CORE_KEY_COMPRESSED,
    CORE_KEY_MARKER,
    CORE_KEY_COUNT,
};

#define CORE_KEY_BIT(key) (1U << (key))
/* These tell the client how to read a delivery, so a sender's own must never reach it. */
#define CORE_KEYS_OF_TRANSPORT \
    (CORE_KEY_BIT(CORE_KEY_LARGE_SIZE) | CORE_KEY_BIT(CORE_KEY_COMPRESSED) | CORE_KEY_BIT(CORE_KEY_MARKER))

/* A property as it lies in a message: its name and a string's `bytes` are still UTF-16. */
struct core_property {
    struct str name;
    struct value value;
    struct str encoded;
};

struct str core_key_name(enum core_key key);
enum core_key core_key_find(struct str name);
enum core_key core_key_find_wide(struct str wide_name);

/* How many properties follow. */
uint32_t core_read_property_count(struct reader *reader);
void core_read_property(struct reader *reader, struct core_property *property_r);
/* The value behind a tag. Strings stay UTF-16. */
void core_read_value(struct reader *reader, uint8_t tag, struct value *value_r);

/* A tag and a value. Types that Core lacks become the nearest that it has, or text. */
void core_put_value(struct buf *out, const struct value *value);

/* Writes a list of properties whose number is not known ahead. */
struct core_property_list {
    struct buf *out;
    size_t start;
    uint32_t count;
};

struct core_property_list core_list_begin(struct buf *out);
void core_list_add(struct core_property_list *list, struct str name, struct value value);
void core_list_copy(struct core_property_list *list, const struct core_property *property);
void core_list_end(struct core_property_list *list);

#endif
