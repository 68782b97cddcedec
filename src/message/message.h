/* The one message: immutable and counted by reference. It holds the headers that the broker acts on, the
 * sender's own bytes, and whatever the broker has added since. */
#ifndef MESSAGE_MESSAGE_H
#define MESSAGE_MESSAGE_H

#include "message/content.h"

#define PRIORITY_DEFAULT 4
#define PRIORITY_COUNT 10
/* The most that is held in one piece. A larger body of bytes or text travels in chunks: broker/large.h. */
#define MESSAGE_WHOLE_MAX (64 * MIB)
/* From this size on, a protocol should use chunks where the kind of body allows it. */
#define MESSAGE_LARGE_MIN (1 * MIB)
/* What every protocol can deliver: OpenWire's lengths are signed 32-bit numbers. */
#define MESSAGE_LARGE_MAX (2000 * MIB)

/* The broker's own properties. The first five are Artemis's. */
#define PROPERTY_ORIG_ADDRESS "_AMQ_ORIG_ADDRESS"
#define PROPERTY_ORIG_QUEUE "_AMQ_ORIG_QUEUE"
#define PROPERTY_ORIG_MESSAGE_ID "_AMQ_ORIG_MESSAGE_ID"
#define PROPERTY_ORIG_ROUTING_TYPE "_AMQ_ORIG_ROUTING_TYPE"
#define PROPERTY_ACTUAL_EXPIRY "_AMQ_ACTUAL_EXPIRY"
#define PROPERTY_VALIDATED_USER "_AMQ_VALIDATED_USER"
#define PROPERTY_INGRESS_TIME "_AMQ_INGRESS_TIMESTAMP"
#define PROPERTY_CAUSE "_RP_CAUSE"       /* "attempts", "rejected", "expired", "overflow" or "unroutable" */
#define PROPERTY_FAILURES "_RP_FAILURES" /* int */
#define PROPERTY_REASON "_RP_REASON"
#define PROPERTY_HISTORY \
    "_RP_HISTORY" /* a line an attempt: time, outcome, protocol, consumer, reason, by tabs */

/* These numbers are stored. */
enum format {
    FORMAT_NEUTRAL, /* content_encode */
    FORMAT_CORE,
    FORMAT_AMQP,
    FORMAT_AMQP091,
    FORMAT_OPENWIRE,
    FORMAT_COUNT,
};

/* Bits, since an address may have both. These numbers are stored and sent. */
enum routing {
    ROUTING_UNSET = 0,
    ROUTING_ANYCAST = 1,
    ROUTING_MULTICAST = 2,
};

/* These outrank whatever the encoded bytes say: the broker changes address, routing and expiry. */
struct headers {
    struct str address;  /* or the routing key, when it came through an exchange */
    struct str exchange; /* empty for addresses and for the default exchange */
    struct str group;
    struct str sender;  /* set by the broker if empty: the client id or connection name, which filters see as
                           __AMQ_CID */
    int64_t expires_ms; /* wall time; 0 for never */
    int64_t arrived_ms; /* set by the broker */
    enum routing routing;
    uint8_t priority;
    bool priority_unstated; /* counts as 0 in a queue with x-max-priority, as in RabbitMQ */
    bool durable;
    bool ends_group;
};

/* What the broker has added. */
struct overlay {
    struct props properties; /* to be delivered too; they replace the sender's of the same name */
    struct str history;      /* attempts so far; it becomes PROPERTY_HISTORY on a dead letter */
    /* Latest first, a map for each queue and cause, as RabbitMQ's x-death has them: "queue", "reason",
     * "count", "time", "exchange", "routing-keys", and "first" on the earliest. */
    struct values deaths;
};

struct message;

/* Lets the broker account for a message, and let go of its stored copy, when the last reference goes. */
struct message_owner {
    void (*release)(struct message_owner *owner, struct message *message);
};

struct message {
    uint32_t refs;
    enum format format;
    uint64_t id;
    struct headers headers;
    struct overlay overlay;
    bool readdressed; /* the broker has moved it, so that the address in `encoded` is out of date */
    struct str encoded;
    uint32_t framing_bytes; /* the part of `encoded` that limits of size do not count */
    uint64_t large_bytes;   /* above 0: the body is in chunks, and `encoded` has an empty one */
    uint64_t large_units;   /* a large text's length in UTF-16 units */
    uint64_t large_pairs;   /* how many of its characters take two units */

    struct message_owner *owner;
    struct chunks *chunks; /* of a large original that has not been read back from the store */
    uint64_t blob;         /* where the store has the original, or 0 */
    uint64_t note;         /* where it has the headers and overlay of a derived message, or 0 */

    struct message *original; /* of a derived message; it owns `encoded` and the content */
    struct content *content;
    struct arena arena;
    size_t memory;
};

/* Decoded values may point into `encoded` and the arena. */
typedef bool message_decoder(struct str encoded, struct arena *arena, struct content *content_r);
void message_register_format(enum format format, message_decoder *decode);

/* Copies its arguments. */
struct message *message_create(const struct headers *headers, enum format format, struct str encoded);
/* The same bytes under other headers and another overlay, which are copied. */
struct message *message_derive(struct message *message, const struct headers *headers,
                               const struct overlay *overlay);
void message_unref(struct message **message);

static inline struct message *message_ref(struct message *message)
{
    message->refs++;
    return message;
}

static inline uint64_t message_size(const struct message *message)
{
    return message->encoded.len - message->framing_bytes + message->large_bytes;
}

/* Decoded at first use. Bytes that do not decode appear whole as a body of bytes, so that nothing is lost. */
const struct content *message_content(struct message *message);
/* From the overlay, else from the content. NULL if there is none. */
const struct value *message_property(struct message *message, struct str name);
/* The content's properties and the overlay's, merged. May point into the message and the arena. */
struct props message_properties(struct message *message, struct arena *arena);

/* The stored forms. An original is its head followed by `encoded`. Bad bytes give NULL. */
void message_encode_head(struct buf *buf, const struct message *message);
struct message *message_decode(struct str stored);
/* An original that only borrows the stored bytes, for reading at once. Nothing may keep a reference to it.
 * The caller frees its arena. */
bool message_view(struct str stored, struct message *view_r);
void message_encode_note(struct buf *buf, const struct message *message);
struct message *message_decode_note(struct message *original, struct str note);

#endif
