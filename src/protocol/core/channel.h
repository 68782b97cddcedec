/* What the files of the Core protocol share. A link is a connection, and each session on it is a channel. */
#ifndef PROTOCOL_CORE_CHANNEL_H
#define PROTOCOL_CORE_CHANNEL_H

#include "base/map.h"
#include "broker/send.h"
#include "broker/transaction.h"
#include "protocol/connection.h"
#include "protocol/core/codec.h"
#include "protocol/management.h"

#define CORE_UNCORRELATED (-1)

/* ActiveMQExceptionType's numbers. */
enum core_exception {
    CORE_E_INTERNAL = 0,
    CORE_E_UNSUPPORTED = 1,
    CORE_E_IO = 6,
    CORE_E_NO_QUEUE = 100,
    CORE_E_QUEUE_EXISTS = 101,
    CORE_E_FILTER = 103,
    CORE_E_STATE = 104,
    CORE_E_SECURITY = 105,
    CORE_E_NO_ADDRESS = 106,
    CORE_E_VERSION = 108,
    CORE_E_ROLLED_BACK = 111,
    CORE_E_DUPLICATE_ID = 113,
    CORE_E_DUPLICATE_METADATA = 114,
    CORE_E_SUBSCRIPTION_MISMATCH = 118,
    CORE_E_ADDRESS_FULL = 210,
    CORE_E_CONSUMER_LIMIT = 214,
};

enum core_result {
    CORE_DONE,     /* answer OK, if an answer is wanted */
    CORE_ANSWERED, /* the handler has written the answer */
    CORE_FAILED,   /* with the link's error set */
    CORE_PENDING,  /* input is paused until core_request_resume */
    CORE_MALFORMED,
};

/* The session packet being handled. There is one at a time on a link, even while it is pending. */
struct core_request {
    struct core_channel *channel;
    enum core_packet type;
    size_t size;
    bool wanted; /* the client waits for an answer */
    int64_t correlation;
    enum core_exception exception; /* outranks the error's code, unless it is CORE_E_INTERNAL */
};

struct core_link {
    struct connection *connection;
    enum core_version version; /* the lower of the client's and ours */
    bool greeted;
    struct idmap channels;
    struct core_channel *opening; /* waits for its login */
    struct core_request request;
    struct error error;
    struct arena arena; /* lasts for one packet */
    struct buf scratch;
    size_t assembling_bytes;               /* of bodies that its channels are putting together in memory */
    struct list congested;                 /* consumers that wait for the output to drain */
    struct management_request *management; /* the one that is running, or NULL */
};

struct core_channel {
    struct core_link *link;
    uint64_t id;
    struct session *session;
    bool xa;
    bool auto_commit_sends;
    bool auto_commit_acks;
    bool presettled;
    bool jms;
    bool started;
    bool closed;
    struct str default_address;
    enum error_code unreported; /* the last failure that could only be logged */

    /* With a window, the client keeps each packet until we confirm it. */
    int32_t confirm_window;
    uint32_t finished_packets;
    uint64_t unconfirmed_bytes;
    bool replaying; /* the client is rebuilding the session, with packets that it does not count */

    struct transaction *local;
    struct xid *branch; /* the XA branch that it works in */
    int32_t xa_timeout_s;

    struct idmap consumers;
    struct map withheld; /* requests for producer credit, by address */
    int64_t producer_credit;
    int64_t asked_ms;   /* for credit, the last time */
    size_t spent_bytes; /* since then */
    struct core_intake *intake;
};

/* `reader` holds the packet's fields. A handler reads them all before it changes anything. */
typedef enum core_result core_handler(struct core_channel *channel, struct reader *reader);

/* channel.c */
void core_channel_handle(struct core_channel *channel, enum core_packet type, struct reader *reader);
/* Ends the request that was pending. */
void core_request_resume(struct core_link *link, enum core_result result);
/* Frees our state alone, and leaves the broker's to client_close. */
void core_channel_free(struct core_channel **channel);
/* Starts a frame of this channel, once what was done before it is durable. */
struct buf *core_answer_begin(struct core_channel *channel, enum core_packet type, size_t *start_r);
/* Where sends or acknowledgements go: NULL if they take effect at once. Fails if the XA branch is gone. */
bool core_transaction(struct core_channel *channel, bool auto_commit, struct transaction **transaction_r);

static inline enum core_result core_result_of(bool succeeded)
{
    return succeeded ? CORE_DONE : CORE_FAILED;
}

/* link.c */
enum core_exception core_exception_of(enum error_code code);
void core_put_exception(struct core_link *link, uint64_t channel, enum core_exception exception,
                        int64_t correlation);
/* Tells the client of the link's error, and ends the connection. */
void core_link_abort(struct core_link *link, uint64_t channel);

/* queues.c */
core_handler core_create_address, core_create_queue, core_create_shared_queue, core_delete_queue;
/* As client_strip_prefix, but `routing` may be NULL. */
struct str core_bare_name(struct core_channel *channel, struct str name, enum routing *routing);
/* Of address::queue. A plain name is both. */
struct str core_address_part(struct str name);
struct str core_queue_part(struct str name);
/* The queue that a client's name stands for. Fails with ERROR_NO_QUEUE. */
struct queue *core_find_queue(struct core_channel *channel, struct str name);

/* query.c */
core_handler core_query_queue, core_query_address;
void core_answer_queue_info(struct core_channel *channel, const struct queue *queue);

/* producer.c */
core_handler core_ask_credit, core_send, core_send_large, core_send_chunk;
void core_producer_init(struct core_channel *channel);
void core_producer_room(struct core_channel *channel);
void core_producer_free(struct core_channel *channel);
/* The address in a head, or the session's default, without its prefix. It lasts for the packet. */
struct str core_send_address(struct core_channel *channel, const struct core_head *head);
/* Sends a message that the intake has put together. The upload, which may be NULL, is used up. */
enum core_result core_send_assembled(struct core_channel *channel, struct str encoded, struct upload *upload);

/* intake.c: a message that has to be put together, inflated or stored in chunks. */
/* `head` is one that was checked. Replaces a message that the client left unfinished. */
void core_intake_begin(struct core_channel *channel, struct str head);
enum core_result core_intake_add(struct core_channel *channel, struct str bytes, bool last);
void core_intake_room(struct core_channel *channel);
void core_intake_free(struct core_channel *channel);

/* consumer.c */
core_handler core_create_consumer, core_close_consumer, core_consumer_credit, core_force_delivery,
    core_acknowledge, core_expired;
void core_consumers_wake(struct core_channel *channel);
/* The client has emptied its buffers. With `charge_oldest`, each consumer's oldest message has failed. */
void core_consumers_recall(struct core_channel *channel, bool charge_oldest);
/* Unless `orderly`, the broker's consumers are left to client_close. */
void core_consumers_close(struct core_channel *channel, bool orderly);
void core_consumers_writable(struct core_link *link);

/* xa.c */
core_handler core_xa_call, core_xa_recover, core_xa_set_timeout, core_xa_get_timeout;
/* The channel stops working in its branch, if it has one. */
void core_xa_leave(struct core_channel *channel);
/* A rollback of the session while it works in a branch, which can then only be rolled back. */
void core_xa_doom(struct core_channel *channel);

/* management.c */
enum core_result core_manage(struct core_channel *channel, struct str encoded);

#endif
