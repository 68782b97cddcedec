/* AMQP messages: their sections, and the way to and from the neutral form. */
#ifndef PROTOCOL_AMQP_SECTIONS_H
#define PROTOCOL_AMQP_SECTIONS_H

#include "base/error.h"
#include "protocol/amqp/types.h"
#include "protocol/jms.h"

/* The most values that are decoded from a message's properties, or from its body. A body with more reaches
 * other protocols as bytes. */
#define AMQP_VALUES_MAX 1000000

#define ANNOTATION_DELIVERY_TIME "x-opt-delivery-time"
#define ANNOTATION_DELIVERY_DELAY "x-opt-delivery-delay"
#define ANNOTATION_JMS_TYPE "x-opt-jms-msg-type"
#define ANNOTATION_JMS_DESTINATION "x-opt-jms-dest"
#define ANNOTATION_JMS_REPLY_TO "x-opt-jms-reply-to"

enum {
    HEADER_DURABLE,
    HEADER_PRIORITY,
    HEADER_TTL,
    HEADER_FIRST_ACQUIRER,
    HEADER_DELIVERY_COUNT
};

enum {
    PROPERTIES_MESSAGE_ID,
    PROPERTIES_USER_ID,
    PROPERTIES_TO,
    PROPERTIES_SUBJECT,
    PROPERTIES_REPLY_TO,
    PROPERTIES_CORRELATION_ID,
    PROPERTIES_CONTENT_TYPE,
    PROPERTIES_CONTENT_ENCODING,
    PROPERTIES_EXPIRY_TIME,
    PROPERTIES_CREATION_TIME,
    PROPERTIES_GROUP_ID,
    PROPERTIES_GROUP_SEQUENCE,
    PROPERTIES_REPLY_TO_GROUP_ID,
    PROPERTIES_COUNT,
};

/* The values of ANNOTATION_JMS_TYPE. */
enum jms_type {
    JMS_PLAIN,
    JMS_OBJECT,
    JMS_MAP,
    JMS_BYTES,
    JMS_STREAM,
    JMS_TEXT
};

/* Those that are missing are nulls. */
struct amqp_sections {
    struct amqp_item header;
    struct amqp_item annotations;
    struct amqp_item properties;
    struct amqp_item application;
    struct amqp_item first_body;
    struct str body; /* every body section */
    struct str footer;
    uint64_t body_values;
};

/* Finds the sections, and checks their order and types. With `thorough`, checks all that is in them too. */
bool amqp_split(struct str encoded, bool thorough, struct amqp_sections *sections_r, struct error *error);

/* What the broker acts on. */
struct amqp_envelope {
    struct headers headers;            /* with `to` as the address, and x-opt-routing-type as the routing */
    enum destination_kind destination; /* as a JMS client states it */
    int64_t deliver_at_ms;
};

bool amqp_read_envelope(const struct amqp_sections *sections, int64_t wall_ms,
                        struct amqp_envelope *envelope_r, struct error *error);
/* Whether data of this content type is UTF-8 text. */
bool amqp_type_is_text(struct str content_type);
/* The message_decoder of FORMAT_AMQP. */
bool amqp_decode(struct str encoded, struct arena *arena, struct content *content_r);

struct amqp_occasion {
    uint32_t deliveries; /* this one included */
    int64_t wall_ms;
    struct str mark; /* if not empty, an application property to set to true */
};

/* Any message as AMQP: what is appended to `head`, then the chunks of a large body if it has one, then the
 * result, which points into the message. */
struct str amqp_encode(struct buf *head, struct message *message, const struct amqp_occasion *occasion);

#endif
