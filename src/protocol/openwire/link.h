/* What the files of the OpenWire protocol share. A link is a connection. It has one login, and its JMS
 * sessions are no more than a number in the ids of their consumers and producers. */
#ifndef PROTOCOL_OPENWIRE_LINK_H
#define PROTOCOL_OPENWIRE_LINK_H

#include "base/map.h"
#include "broker/send.h"
#include "protocol/connection.h"
#include "protocol/jms.h"
#include "protocol/openwire/codec.h"

#define OW_COMPOSITE_MAX 1024

enum ow_result {
    OW_DONE,     /* answer with a plain response, if one is wanted */
    OW_ANSWERED, /* the handler sees to the answer, now or later */
    OW_FAILED,   /* with the link's error set */
    OW_MALFORMED,
};

/* The command being handled. Input is paused while one is pending. */
struct ow_request {
    uint8_t type;
    uint32_t number;
    bool wanted;           /* the client waits for an answer */
    struct str encoded;    /* from its type on; only during the handler */
    const char *exception; /* a Java class that outranks the error's code */
};

struct ow_link {
    struct connection *connection;
    bool greeted;
    struct ow_request request;
    struct error error;
    struct arena arena; /* lasts for one command */
    struct buf scratch;

    struct session *session; /* NULL until it has its login and its client id */
    struct str id;           /* the client's ConnectionId */
    bool fails_over;         /* it repeats unanswered sends after a reconnect */
    bool reconnected;
    struct ow_login *login; /* while that is pending */

    struct idmap transactions; /* the local ones */
    struct idmap producers;    /* those that have a window */
    struct list withheld;      /* answers to sends that wait for room */
    size_t withheld_count;
    size_t withheld_bytes;
    struct ow_intake *intake;

    struct idmap consumers;
    struct idmap held; /* by sequence */
    /* Deliveries are numbered from after `first_sequence`, up to `sequence` so far. */
    int64_t first_sequence;
    int64_t sequence;
    size_t unread_advisory_bytes;
};

/* `reader` stands behind the fields that every command has. A handler reads before it changes anything. */
typedef enum ow_result ow_handler(struct ow_link *link, struct reader *reader);

static inline enum ow_result ow_result_of(bool succeeded)
{
    return succeeded ? OW_DONE : OW_FAILED;
}

/* link.c */
void ow_request_begin(struct ow_link *link, struct reader *reader);
void ow_request_end(struct ow_link *link, enum ow_result result);
/* Starts the answer to a command, once what was done before it is durable. */
struct buf *ow_answer_begin(struct ow_link *link, enum ow_type type, uint32_t number, size_t *start_r);
void ow_answer(struct ow_link *link, uint32_t number);
/* For the connection's ExceptionListener. */
void ow_report(struct ow_link *link, const struct error *error);
/* Reports the link's error, and ends the connection. */
void ow_link_abort(struct ow_link *link);

/* handshake.c */
/* `reader` stands behind the frame's type. */
void ow_negotiate(struct ow_link *link, struct reader *reader);
ow_handler ow_connect;
void ow_login_free(struct ow_link *link);

/* destination.c */
struct ow_members {
    struct ow_destination *items; /* in UTF-8, and without the acceptor's prefixes */
    size_t count;
    struct ow_destination only; /* saves a plain name an allocation */
};

/* The destinations that one name stands for. They last for the command. */
bool ow_split(struct ow_link *link, struct ow_destination destination, struct ow_members *members_r);
/* Fails for a temporary destination that is gone. */
bool ow_check_exists(struct ow_link *link, struct ow_destination member);
ow_handler ow_change_destination, ow_unsubscribe;

/* producer.c */
ow_handler ow_add_producer, ow_send;
/* Sends a message that was read from `encoded`. The upload, which may be NULL, is used up. `size` is that of
 * the body and the properties as the client sent them. */
enum ow_result ow_route(struct ow_link *link, const struct ow_message *message, struct str encoded,
                        struct upload *upload, size_t size);
/* Ends a send that has failed with the link's error. */
enum ow_result ow_refuse(struct ow_link *link, const struct ow_message *message, size_t size);
void ow_producers_room(struct ow_link *link);
/* Those that are `owner`, or belong to it. */
void ow_producers_remove(struct ow_link *link, const struct ow_id *owner);
void ow_producers_free(struct ow_link *link);

/* intake.c: a message that is large or compressed. Both return how many bytes they have used. */
/* `bytes` start at the type of a command of `size` bytes. Uses nothing until the message's head is whole. */
size_t ow_intake_begin(struct ow_link *link, struct str bytes, size_t size);
size_t ow_intake_input(struct ow_link *link, struct str bytes);
void ow_intake_room(struct ow_link *link);
void ow_intake_free(struct ow_link *link);

/* consumer.c and ack.c */
ow_handler ow_add_consumer, ow_control_consumer, ow_pull, ow_acknowledge;
/* Closes those that are `owner`, or belong to it. The client has passed on nothing after `last_seen`. */
void ow_consumers_remove(struct ow_link *link, const struct ow_id *owner, int64_t last_seen);
/* Leaves the broker's consumers to client_close. */
void ow_consumers_free(struct ow_link *link);

/* transaction.c */
ow_handler ow_transact;
/* NULL for an absent id. Fails if the transaction is gone. */
bool ow_transaction_find(struct ow_link *link, const struct ow_transaction_id *id,
                         struct transaction **transaction_r);
void ow_transactions_close(struct ow_link *link);

#endif
