/* The ends of a link, for terminus.c and source.c. */
#ifndef PROTOCOL_AMQP_TERMINUS_H
#define PROTOCOL_AMQP_TERMINUS_H

#include "protocol/amqp/amqp.h"

enum {
    TERMINUS_ADDRESS,
    TERMINUS_DURABLE,
    TERMINUS_EXPIRY_POLICY,
    TERMINUS_DYNAMIC = 4,
    TARGET_CAPABILITIES = 6,
    TARGET_FIELDS,
    SOURCE_DISTRIBUTION_MODE = 6,
    SOURCE_FILTER,
    SOURCE_DEFAULT_OUTCOME,
    SOURCE_OUTCOMES,
    SOURCE_CAPABILITIES,
    SOURCE_FIELDS,
};

/* What the peer's source or target asks for. */
struct terminus {
    struct amqp_fields fields;
    const struct amqp_item *capabilities;
    struct str address;    /* without its prefix and parameters */
    struct str parameters; /* after a question mark */
    enum routing routing;
    bool temporary;
    bool dynamic;
};

static inline struct session *link_session(const struct amqp_link *link)
{
    return link->channel->amqp->session;
}

static inline struct broker *link_broker(const struct amqp_link *link)
{
    return session_broker(link_session(link));
}

/* `kind` is AMQP_SOURCE or AMQP_TARGET. */
bool amqp_read_terminus(const struct amqp_link *link, const struct amqp_item *item, enum amqp_descriptor kind,
                        struct terminus *terminus, struct error *error);
/* Makes the temporary destination that a dynamic terminus asks for. The link owns it. */
bool amqp_create_node(struct amqp_link *link, struct terminus *terminus, struct error *error);
/* Starts our copy of a terminus with its fields before `end`. */
size_t amqp_put_terminus(struct buf *reply, enum amqp_descriptor kind, const struct terminus *terminus,
                         unsigned end);

#endif
