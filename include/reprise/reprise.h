/* libreprise: the C client of the Reprise message broker. docs/library.md is its guide.
 *
 * A connection, with its subscriptions and deliveries, is for one thread at a time. The library starts no
 * thread, touches no signal and writes no log. In every structure 0 and NULL mean absent or default. */
#ifndef REPRISE_REPRISE_H
#define REPRISE_REPRISE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Results. The positive ones are the protocol's error codes. */
enum rp_code {
    RP_END = -2,   /* the subscription or the body has nothing more to give */
    RP_AGAIN = -1, /* not yet: the time is up, or the call would have to wait */
    RP_OK = 0,
    RP_INVALID,
    RP_UNSUPPORTED,
    RP_LOGIN,
    RP_DENIED,
    RP_NO_ADDRESS,
    RP_NO_QUEUE,
    RP_NOT_FOUND,
    RP_EXISTS,
    RP_MISMATCH,
    RP_IN_USE,
    RP_LOCKED,
    RP_FILTER,
    RP_FULL,
    RP_LIMIT,
    RP_DUPLICATE,
    RP_STATE,
    RP_ROLLED_BACK,
    RP_IO,
    RP_DAMAGED,
};

struct rp_error {
    enum rp_code code;
    char text[1020];
};

/* Values */

enum rp_type {
    RP_NULL,
    RP_BOOL, /* `integer`, from here to RP_TIMESTAMP */
    RP_BYTE,
    RP_SHORT,
    RP_INT,
    RP_LONG,
    RP_UBYTE,
    RP_USHORT,
    RP_UINT,
    RP_ULONG,
    RP_CHAR,
    RP_TIMESTAMP,
    RP_FLOAT, /* `real` */
    RP_DOUBLE,
    RP_STRING, /* `bytes`, from here to RP_UUID, which has 16 */
    RP_SYMBOL,
    RP_BINARY,
    RP_UUID,
    RP_LIST,
    RP_MAP,
};

/* In a delivery a NUL follows the bytes, so that text can be used as a C string. */
struct rp_bytes {
    const char *data;
    size_t size;
};

struct rp_list {
    const struct rp_value *items;
    size_t count;
};

struct rp_map {
    const struct rp_property *items;
    size_t count;
};

struct rp_value {
    enum rp_type type;
    union {
        int64_t integer;
        double real;
        struct rp_bytes bytes;
        struct rp_list list;
        struct rp_map map;
    };
};

struct rp_property {
    const char *name;
    struct rp_value value;
};

/* These borrow their argument. */
struct rp_bytes rp_text(const char *text);
struct rp_value rp_string(const char *text);
struct rp_value rp_long(int64_t integer);
/* The value of that name, or NULL. */
const struct rp_value *rp_find(struct rp_map map, const char *name);

/* Messages */

enum rp_routing {
    RP_ANY_ROUTING, /* whatever the address is */
    RP_ANYCAST,     /* a queue */
    RP_MULTICAST,   /* a topic */
};

enum rp_body_kind {
    RP_BODY_BYTES,
    RP_BODY_TEXT,   /* UTF-8 */
    RP_BODY_OBJECT, /* a serialised Java object */
    RP_BODY_VALUE,  /* `value` instead of `body`: a map, a list or any other */
    RP_BODY_NONE,
};

enum rp_reply_kind {
    RP_REPLY_UNKNOWN,
    RP_REPLY_QUEUE,
    RP_REPLY_TOPIC,
    RP_REPLY_TEMPORARY_QUEUE,
    RP_REPLY_TEMPORARY_TOPIC,
};

/* Times are milliseconds since 1970. */
struct rp_message {
    const char *address; /* or address::queue */
    enum rp_routing routing;
    enum rp_body_kind body_kind;
    struct rp_bytes body;
    struct rp_value value;
    struct rp_map properties;

    bool non_durable;
    bool ends_group;
    bool has_priority; /* without it, 4 */
    int priority;      /* 0 to 9 */
    int64_t expires_ms;
    const char *group;
    int32_t group_sequence;
    int64_t deliver_at_ms;        /* only for sending */
    struct rp_bytes duplicate_id; /* only for sending */

    struct rp_value message_id; /* a string, UUID, ulong or binary */
    struct rp_value correlation_id;
    const char *reply_to;
    enum rp_reply_kind reply_kind;
    const char *type;
    const char *content_type;
    const char *content_encoding;
    const char *user_id;
    const char *app_id;
    int64_t timestamp_ms;
};

/* Connections */

struct rp_connection;

struct rp_options {
    /* tcp://HOST:PORT, by default tcp://localhost:61616. For TLS add ?sslEnabled=true. As for Artemis's
     * client, trustStorePath, trustStorePassword, keyStorePath and keyStorePassword may follow. */
    const char *url;
    const char *user;
    const char *password;
    const char *client_id;
    const char *ca_file;   /* the certificates to trust, instead of the system's */
    const char *cert_file; /* a client certificate */
    const char *key_file;  /* its key, if `cert_file` lacks it */
    int timeout_ms;        /* for connecting and for closing; by default 30 s */
    int heartbeat_ms;      /* if set, call the library at least this often */
};

/* Blocks until it has logged in. On failure it returns NULL and fills `error`, unless that is NULL. */
struct rp_connection *rp_connect(const struct rp_options *options, struct rp_error *error);
/* Has every publish answered, releases what is unsettled, rolls back, and frees the connection with
 * its subscriptions and deliveries. RP_OK means that every outcome is on the broker's disk. Not from a
 * callback. */
enum rp_code rp_close(struct rp_connection *connection, struct rp_error *error);

/* Why the latest call failed. */
const struct rp_error *rp_last_error(const struct rp_connection *connection);
/* Whether the connection has ended. Every call then fails, and only rp_close is left. */
bool rp_broken(const struct rp_connection *connection);
/* Whether the broker is holding up its publishes for lack of room. */
bool rp_blocked(const struct rp_connection *connection);

/* Calls that the broker answers take one of these, which they copy. Without one, or without `done`, the call
 * blocks until the answer. With `done` it only queues its frame, and if it returns RP_OK, `done` runs exactly
 * once, from a later call. A callback may make any call that does not wait. */
struct rp_async {
    /* `error` is NULL on success. */
    void (*done)(void *context, const struct rp_error *error, const char *result);
    void (*progress)(void *context, const char *json); /* for rp_manage */
    void *context;
};

/* The result of the latest blocking rp_declare or rp_manage, until the next blocking call. */
const char *rp_result(const struct rp_connection *connection);

/* For an event loop: wait until rp_fd has the poll(2) events of rp_events, or rp_timeout_ms (-1 for no limit)
 * has passed, and then call rp_process, which never blocks. Ask for both again after any other call. */
int rp_fd(const struct rp_connection *connection);
short rp_events(const struct rp_connection *connection);
int rp_timeout_ms(const struct rp_connection *connection);
enum rp_code rp_process(struct rp_connection *connection);
/* Writes what is queued, as far as that is possible without waiting. */
enum rp_code rp_flush(struct rp_connection *connection);
/* One turn of such a loop. A negative time is no limit. */
enum rp_code rp_wait(struct rp_connection *connection, int timeout_ms);
/* Is answered when all that was sent before, outcomes included, is on the broker's disk. */
enum rp_code rp_sync(struct rp_connection *connection, const struct rp_async *async);

/* Publishing */

enum {
    RP_TRANSACTED = 1 << 0, /* takes effect at rp_commit */
    RP_MANDATORY = 1 << 1,  /* fails with RP_NO_QUEUE if no queue takes it */
};

/* The answer is the broker's confirm. With `done`, RP_AGAIN says that earlier publishes must be answered
 * first. */
enum rp_code rp_publish(struct rp_connection *connection, const struct rp_message *message, unsigned flags,
                        const struct rp_async *async);

/* Publishes a message whose body is written in pieces; `message->body` is ignored. No other publish, commit
 * or rollback may come in between. Without `done`, these block as needed and rp_upload_end waits for the
 * confirm. With it, begin and write may return RP_AGAIN, having done nothing. Every upload that began must be
 * ended. */
enum rp_code rp_upload_begin(struct rp_connection *connection, const struct rp_message *message,
                             unsigned flags, const struct rp_async *async);
enum rp_code rp_upload_write(struct rp_connection *connection, const void *data, size_t size);
/* An upload that is abandoned is answered with an error. */
enum rp_code rp_upload_end(struct rp_connection *connection, bool abandon);

/* Consuming */

struct rp_subscription;

enum {
    RP_BROWSE = 1 << 0,     /* gives copies, and takes nothing */
    RP_PRESETTLED = 1 << 1, /* messages count as acknowledged when they are sent */
    RP_SOLE = 1 << 2,       /* tolerates no other consumer */
    RP_EXCLUSIVE = 1 << 3,  /* takes every message while it lasts */
    RP_DURABLE = 1 << 4,    /* of a named subscription to a topic */
    RP_SHARED = 1 << 5,
    RP_PULL = 1 << 6,        /* is not counted among the queue's consumers */
    RP_NO_LOCAL = 1 << 7,    /* passes over this client's own messages */
    RP_UNTIL_EMPTY = 1 << 8, /* ends when the queue has nothing more */
    RP_STREAM = 1 << 9,      /* large bodies are left to rp_read_body */
    RP_NO_CREDIT = 1 << 10,  /* is sent nothing */
};

struct rp_source {
    const char *destination; /* an address or address::queue */
    enum rp_routing routing;
    unsigned flags;
    const char *filter; /* a JMS selector */
    const char *subscription_name;
    const char *consumer_name;
    int32_t priority;
    uint32_t prefetch;        /* the most deliveries that are unsettled at a time; by default 100 */
    uint64_t limit;           /* the most deliveries in all */
    struct rp_map attributes; /* for a queue that has to be created */
    /* For an event loop: rp_take or rp_read_body has something new. */
    void (*ready)(void *context, struct rp_subscription *subscription);
    void *context;
};

struct rp_delivery {
    struct rp_message message;
    uint64_t id;         /* the broker's */
    uint32_t deliveries; /* 1 the first time */
    int64_t arrived_ms;
    bool first_of_group;
    uint64_t stream_size; /* above 0: the body is empty, and rp_read_body gives this many bytes */
};

enum rp_outcome {
    RP_ACK,     /* done */
    RP_FAIL,    /* tried and failed: the broker retries it, or dead-letters it at the limit */
    RP_REJECT,  /* hopeless: dead-lettered at once */
    RP_RELEASE, /* handed back untried */
};

struct rp_settlement {
    enum rp_outcome outcome;
    const char *reason;
    bool has_delay; /* a failure's wait, instead of the policy's */
    int64_t delay_ms;
    bool transacted;
    bool batched; /* may stay unwritten until a call waits, processes or flushes */
};

/* With `done`, the subscription exists at once, and needs rp_unsubscribe even if the broker refuses it. */
enum rp_code rp_subscribe(struct rp_connection *connection, const struct rp_source *source,
                          const struct rp_async *async, struct rp_subscription **subscription_r);
/* Releases and frees its unsettled deliveries, and frees it. */
enum rp_code rp_unsubscribe(struct rp_subscription *subscription, const struct rp_async *async);
/* The queue that it consumes from; empty until the broker has answered. */
const char *rp_queue_name(const struct rp_subscription *subscription);

/* The next delivery, RP_AGAIN when the time is up, or RP_END. A negative time is no limit. */
enum rp_code rp_receive(struct rp_subscription *subscription, int timeout_ms,
                        struct rp_delivery **delivery_r);
/* The same for what has already arrived, without any input or output. */
enum rp_code rp_take(struct rp_subscription *subscription, struct rp_delivery **delivery_r);
/* Whether a delivery has begun to arrive, and is not yet whole. */
bool rp_receiving(const struct rp_subscription *subscription);
/* The next piece of a streamed body, valid until the next call; RP_AGAIN; or RP_END. A time of 0 only looks
 * at what has arrived. */
enum rp_code rp_read_body(struct rp_delivery *delivery, int timeout_ms, struct rp_bytes *piece_r);
/* Gives the outcome, by default an ack, and frees the delivery whatever the result. A browsed or presettled
 * one is only freed. */
enum rp_code rp_settle(struct rp_delivery *delivery, const struct rp_settlement *settlement);
/* Tells the broker that the work is still going on, which restarts its ack-timeout. */
enum rp_code rp_working(struct rp_subscription *subscription);

/* Transactions. With `done`, these return RP_AGAIN while a publish is unanswered. */

enum rp_code rp_commit(struct rp_connection *connection, const struct rp_async *async);
/* Drops the publishes, and counts a failure for each delivery that was settled in the transaction. */
enum rp_code rp_rollback(struct rp_connection *connection, const struct rp_async *async);

/* Queues and management */

struct rp_queue {
    const char *name; /* a temporary one may leave it to the broker */
    const char *address;
    enum rp_routing routing;
    const char *filter;
    bool durable;
    bool temporary;    /* goes with this connection */
    bool address_only; /* creates the address `name`, and no queue */
    struct rp_map attributes;
};

/* The result is the name. */
enum rp_code rp_declare(struct rp_connection *connection, const struct rp_queue *queue,
                        const struct rp_async *async);
enum rp_code rp_delete(struct rp_connection *connection, const char *queue, const struct rp_async *async);
/* Runs an operation such as "queue.list". `arguments`, which may be NULL, and the result are JSON. */
enum rp_code rp_manage(struct rp_connection *connection, const char *operation, const char *arguments,
                       const struct rp_async *async);
/* Stops the connection's management operations. They are answered with an error. */
enum rp_code rp_cancel(struct rp_connection *connection);

#ifdef __cplusplus
}
#endif

#endif
