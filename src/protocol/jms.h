/* What the protocols that serve JMS clients agree on. */
#ifndef PROTOCOL_JMS_H
#define PROTOCOL_JMS_H

#include "message/message.h"

/* Properties that stand for fields which JMS lacks, or which ask something of the broker. */
#define JMS_PROPERTY_APP_ID "JMSXAppID"
#define JMS_PROPERTY_CONTENT_TYPE "_AMQ_CONTENT_TYPE"
#define JMS_PROPERTY_CONTENT_ENCODING "JMS_AMQP_ContentEncoding"
#define JMS_PROPERTY_DELIVERY_TIME "_AMQ_SCHED_DELIVERY"
#define JMS_PROPERTY_DUPLICATE_ID "_AMQ_DUPL_ID"

#define JMS_CONTENT_TYPE_OBJECT "application/x-java-serialized-object"

static inline bool jms_is_temporary(enum destination_kind kind)
{
    return kind >= DESTINATION_TEMPORARY_QUEUE;
}

/* An unknown kind is a queue. */
static inline enum routing jms_routing_of(enum destination_kind kind)
{
    return kind == DESTINATION_TOPIC || kind == DESTINATION_TEMPORARY_TOPIC ? ROUTING_MULTICAST
                                                                            : ROUTING_ANYCAST;
}

/* "queue://" and its like. An unknown kind is a queue. */
struct str jms_prefix(enum destination_kind kind);
/* Takes such a prefix off, if there is one, and then sets `*kind`. */
struct str jms_strip_prefix(struct str name, enum destination_kind *kind);
/* The type under which Java holds a value without loss. VALUE_STRING stands for value_format's text. */
enum value_type jms_type_of(const struct value *value);

/* A null, Java's primitives and an array of bytes are laid out alike in Core and OpenWire. Only the tag
 * before them differs, so each gives a table of its own. */
#define JMS_PRIMITIVE_COUNT 10

struct jms_tag {
    uint8_t tag;
    enum value_type type;
};

/* What follows `tag`. One that is not in the table fails the reader. */
void jms_read_primitive(struct reader *reader, const struct jms_tag tags[JMS_PRIMITIVE_COUNT], uint8_t tag,
                        struct value *value_r);
/* With its tag. Returns false, and writes nothing, for a value that Java holds as a string. */
bool jms_put_primitive(struct buf *out, const struct jms_tag tags[JMS_PRIMITIVE_COUNT],
                       const struct value *value);
/* The value's own text, or else value_format's in `scratch`, which must be empty. */
struct str jms_text_of(const struct value *value, struct buf *scratch);

#endif
