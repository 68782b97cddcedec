/* Core's messages: a body and then a head. FORMAT_CORE is the two as the client sent them, except that a
 * body is never compressed, and that CORE_KEY_LARGE_SIZE marks a message whose body is in chunks. */
#ifndef PROTOCOL_CORE_CODEC_H
#define PROTOCOL_CORE_CODEC_H

#include "base/error.h"
#include "protocol/core/property.h"

/* A body's length is written with this added. */
#define CORE_BODY_BIAS 13
/* A map or a stream with more entries reaches other protocols as bytes. */
#define CORE_BODY_ENTRIES_MAX (1024 * 1024)

enum core_type {
    CORE_TYPE_PLAIN = 0,
    CORE_TYPE_OBJECT = 2,
    CORE_TYPE_TEXT = 3,
    CORE_TYPE_BYTES = 4,
    CORE_TYPE_MAP = 5,
    CORE_TYPE_STREAM = 6,
};

struct core_head {
    struct str fields;  /* all that precedes the properties, as it is encoded */
    struct str address; /* UTF-16; a NULL `ptr` if there is none */
    struct str uuid;    /* empty if there is none */
    uint8_t type;
    bool durable;
    int64_t expires_ms;
    int64_t timestamp_ms;
    uint8_t priority;
    uint32_t property_count;
};

struct str core_read_body(struct reader *reader);
/* Leaves the reader at the first property. */
void core_read_head(struct reader *reader, struct core_head *head_r);
/* Reads the properties, and keeps the last value of each known name. Strings stay UTF-16. Returns the bits
 * of the keys that it met. */
unsigned core_read_keys(struct reader *reader, uint32_t count, struct value values_r[CORE_KEY_COUNT]);
bool core_decode(struct str encoded, struct arena *arena, struct content *content_r);

/* All of a head that precedes its properties. `head` gives what `headers` lack. */
void core_put_fields(struct buf *out, uint64_t id, const struct headers *headers,
                     const struct core_head *head);
/* A message of any format as the client is to see it. `flag`, unless empty, names one more property, which
 * is true. */
void core_put_message(struct buf *out, struct message *message, struct str flag);
/* The head alone, for a body that follows in chunks. */
void core_put_large_head(struct buf *out, struct message *message, struct str flag);
/* What tells a consumer that the forced delivery of this number is over. */
void core_put_marker(struct buf *out, uint64_t sequence);

/* Turns a large body into neutral bytes, piece by piece. A zeroed one has nothing missing. */
struct core_unwrapper {
    uint8_t type;
    uint64_t missing_bytes; /* of the length that a text or an object has declared */
    struct core_narrower narrower;
};

/* Reads what goes before the bytes. False if the body is not laid out as its type says. */
bool core_unwrap_begin(struct core_unwrapper *unwrapper, uint8_t type, struct reader *body);
/* Replaces the piece with its neutral bytes, which may be in `scratch`. */
bool core_unwrap(struct core_unwrapper *unwrapper, struct str *piece, struct buf *scratch,
                 struct error *error);
bool core_unwrap_end(const struct core_unwrapper *unwrapper, struct error *error);

/* The type under which a large body is delivered, its size then, and what goes before its neutral bytes. */
enum core_type core_large_type(struct message *message);
uint64_t core_large_size(struct message *message);
void core_put_large_prefix(struct buf *out, struct message *message);

#endif
