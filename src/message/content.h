/* What a message says, in the form that every protocol converts to and from. */
#ifndef MESSAGE_CONTENT_H
#define MESSAGE_CONTENT_H

#include "message/value.h"

/* These numbers are stored and sent. */
enum body_kind {
    BODY_NONE,
    BODY_BYTES,
    BODY_TEXT,   /* UTF-8 */
    BODY_OBJECT, /* a serialised Java object, never looked into */
    BODY_MAP,    /* JMS MapMessage */
    BODY_LIST,   /* JMS StreamMessage, AMQP sequence */
    BODY_VALUE,  /* any other AMQP value */
};

enum destination_kind {
    DESTINATION_UNKNOWN,
    DESTINATION_QUEUE,
    DESTINATION_TOPIC,
    DESTINATION_TEMPORARY_QUEUE,
    DESTINATION_TEMPORARY_TOPIC,
};

/* Empty text, VALUE_NULL and 0 mean absent. */
struct content {
    struct value message_id; /* string, UUID, ulong or bytes */
    struct value correlation_id;
    struct str reply_to; /* a bare address, without any protocol's prefix */
    enum destination_kind reply_kind;
    struct str type; /* JMSType, AMQP subject */
    struct str content_type;
    struct str content_encoding;
    struct str user_id;
    struct str app_id;
    int64_t timestamp_ms;
    int32_t group_sequence;
    struct props properties; /* the application's own: nothing that has a field here or in struct headers */
    enum body_kind body_kind;
    struct value body; /* `bytes` for bytes, text and objects; empty when the body is large */
};

/* The encoding of FORMAT_NEUTRAL. A body of bytes, text or an object comes last. */
void content_encode(struct buf *buf, const struct content *content);
bool content_decode(struct str encoded, struct arena *arena, struct content *content_r);
/* Whether a peer's bytes decode, with all their text in UTF-8. Allocates nothing. `*body_r` is the body's
 * encoding, which for bytes, text and objects is the body itself. */
bool content_check(struct str encoded, enum body_kind *kind_r, struct str *body_r);

static inline bool body_is_plain(enum body_kind kind)
{
    return kind >= BODY_BYTES && kind <= BODY_OBJECT;
}

/* The body for a protocol that carries only bytes. Maps, lists and values become JSON, in `scratch`. */
struct str content_body_bytes(const struct content *content, struct buf *scratch);
/* The same for the start of an encoding, and only as far as its body begins. */
bool content_check_head(struct str start, enum body_kind *kind_r, struct str *body_r);

#endif
