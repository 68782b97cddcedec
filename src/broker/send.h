/* Taking messages in. */
#ifndef BROKER_SEND_H
#define BROKER_SEND_H

#include "broker/client.h"

struct transaction;
struct upload;

struct send {
    struct headers headers; /* the address may be address::queue, and must have lost its prefix */
    enum format format;
    struct str encoded;
    uint32_t framing_bytes; /* of `encoded`, where limits count only the body, as RabbitMQ's do; else 0 */
    struct upload *upload;  /* a large body, used up whatever the result; or NULL */
    struct transaction *transaction; /* or NULL */
    int64_t deliver_at_ms;           /* wall time; 0 for now */
    struct str duplicate_id;
    /* Route through headers.exchange with the address as the key. The empty exchange finds the queue of that
     * name. Nothing is auto-created. */
    bool to_exchange;
    struct names more_keys; /* RabbitMQ's CC and BCC */
    bool *overflowed_r;     /* or NULL; set if a refusal is by a queue's x-overflow */
    bool no_auto_create;    /* the client creates what it needs, so that a missing address routes nowhere */
};

enum send_result {
    SEND_REFUSED,   /* with the error set */
    SEND_ROUTED,    /* also when a DROP policy discarded it */
    SEND_UNROUTED,  /* no queue wanted it */
    SEND_DUPLICATE, /* dropped as a repeat; in a transaction, the commit will fail */
};

/* Confirm only after the journal has caught up: connection_sync. `*wait_r` is set if the message was taken
 * but its producer must now wait for client_ops.room. */
enum send_result session_send(struct session *session, const struct send *send, bool *wait_r,
                              struct error *error);

enum room {
    ROOM_FREE,
    ROOM_WAIT, /* withhold credit until client_ops.room */
    ROOM_NONE, /* sends will be refused; client_ops.room follows here too */
};

/* For protocols that give producers credit. An empty address asks about the disk, and about how far the
 * journal is behind. */
enum room session_room(struct session *session, struct str address);
/* No limit of size applies to the address, and the disk is far from full: a producer may have credit to
 * spare. */
bool session_room_is_ample(struct session *session, struct str address);

#endif
