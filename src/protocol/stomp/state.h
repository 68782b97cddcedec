/* One STOMP connection, shared by the files of this folder. A function that fails has set its error; the
 * caller then sends ERROR and ends the connection, as the specification demands. */
#ifndef PROTOCOL_STOMP_STATE_H
#define PROTOCOL_STOMP_STATE_H

#include "base/map.h"
#include "broker/large.h"
#include "broker/transaction.h"
#include "protocol/connection.h"
#include "protocol/stomp/frame.h"

/* How far the frame that is arriving has come. */
struct stomp_input {
    size_t scanned;        /* bytes of the head or the body that have been searched for its end */
    struct buf head;       /* a copy of the head, while the body is incomplete */
    int64_t remaining;     /* of the content-length; -1 if the first NUL ends the body */
    struct upload *upload; /* takes a large body */
    bool upload_is_text;
};

struct stomp {
    struct connection *connection;
    struct broker *broker;
    struct session *session; /* NULL until the login succeeds */
    enum stomp_version version;
    struct str client_id;
    struct buf greeting; /* the CONNECTED frame, while the login is checked */
    bool ended;

    struct stomp_input input;
    struct stomp_frame frame;
    bool unrouted; /* the frame was a SEND that no queue took */

    struct map subscriptions; /* by id */
    struct map transactions;  /* by id */
    struct idmap unsettled;   /* deliveries, by tag */
    uint64_t last_tag;
    struct buf scratch;
};

struct stomp_transaction {
    struct str id;
    struct transaction *transaction;
};

enum stomp_ack_mode {
    STOMP_ACK_AUTO,
    STOMP_ACK_CUMULATIVE,
    STOMP_ACK_INDIVIDUAL,
};

struct stomp_subscription {
    struct stomp *stomp;
    struct consumer *consumer;
    struct str id;
    struct str prefix; /* as the subscriber wrote it, for the destination of its messages */
    bool to_exchange;
    enum stomp_ack_mode ack_mode;
    uint64_t held;
    uint64_t held_max;
    uint64_t held_bytes;
    uint64_t held_bytes_max;
};

enum stomp_target {
    STOMP_TO_ADDRESS,
    STOMP_TO_QUEUE, /* by its own name, whatever its address */
    STOMP_TO_EXCHANGE,
};

/* What a destination header means. It points into the frame. */
struct stomp_destination {
    enum stomp_target target;
    struct str prefix;
    struct str name; /* for an exchange, the routing key */
    struct str exchange;
    enum routing routing;
    bool is_new; /* no address has that name yet */
};

/* stomp.c */
bool stomp_handle(struct stomp *stomp, struct str body, struct error *error);
void stomp_fail(struct stomp *stomp, const struct error *error);
/* The transaction that the frame names, or NULL if it names none. */
bool stomp_frame_transaction(struct stomp *stomp, struct transaction **transaction_r, struct error *error);
/* A parameter of the acceptor's URL, or NULL. */
const struct value *stomp_parameter(const struct stomp *stomp, const char *name);

static inline bool stomp_like_rabbitmq(const struct stomp *stomp)
{
    return broker_config(stomp->broker)->rabbitmq_destinations;
}

/* input.c */
size_t stomp_input(void *state, struct str bytes);

/* login.c */
bool stomp_connect(struct stomp *stomp, struct error *error);

/* destination.c. `type_header` names the header that may say ANYCAST or MULTICAST. */
bool stomp_destination_parse(struct stomp *stomp, struct str type_header,
                             struct stomp_destination *destination_r, struct error *error);
/* Applies the frame's x- headers: creates a missing queue with them, or compares them with the queue's. */
bool stomp_destination_declare(struct stomp *stomp, const struct stomp_destination *destination,
                               struct error *error);
/* The queue of a subscription to an exchange, bound to it. */
struct queue *stomp_exchange_queue(struct stomp *stomp, const struct stomp_destination *destination,
                                   struct str id, struct error *error);
/* Whether the frame asks for a subscription to an exchange that outlasts its connection. */
bool stomp_exchange_queue_lasts(const struct stomp_frame *frame);
void stomp_reply_to_parse(const struct stomp *stomp, struct str header, struct content *content);
struct str stomp_reply_to_prefix(const struct stomp *stomp, const struct content *content);

/* publish.c. With an upload under way, the body is that. */
bool stomp_send(struct stomp *stomp, struct str body, struct error *error);
bool stomp_upload_open(struct stomp *stomp, bool text, struct error *error);

/* subscribe.c */
bool stomp_subscribe(struct stomp *stomp, struct error *error);
bool stomp_unsubscribe(struct stomp *stomp, struct error *error);
bool stomp_ack(struct stomp *stomp, struct error *error);
bool stomp_nack(struct stomp *stomp, struct error *error);
/* Forgets every subscription, and with `lost` closes its consumer too. */
void stomp_subscriptions_free(struct stomp *stomp, bool lost);

/* deliver.c */
void stomp_put_message(const struct stomp_subscription *subscription, const struct delivery *delivery);

#endif
