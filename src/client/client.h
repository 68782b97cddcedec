/* The inside of libreprise. */
#ifndef CLIENT_CLIENT_H
#define CLIENT_CLIENT_H

#include "base/list.h"
#include "base/map.h"
#include "client/convert.h"
#include "net/channel.h"
#include "wire/wire.h"

#define NS_PER_MS INT64_C(1000000)
#define NO_DEADLINE INT64_MAX

/* Stands in for the callback of a call that blocks. */
struct waiter {
    struct rp_connection *connection;
    struct rp_async given;
    bool answered;
    enum rp_code code;
    struct rp_error error; /* unless the code is RP_OK */
};

struct unconfirmed {
    uint64_t id;
    size_t bytes;
    struct rp_async async;
};

/* Acknowledgements in a row, and the credit that they free, gathered to go out as two frames. */
struct gathered {
    uint64_t subscription;
    uint64_t first_tag;
    uint64_t last_tag; /* 0 for none */
    uint64_t flags;
    uint64_t credit;
};

struct rp_connection {
    struct channel channel;
    struct buf input;
    struct buf output;
    size_t output_sent;
    size_t written_ahead; /* by link_put_body, since the last ordinary write */
    int timeout_ms;
    int64_t heartbeat_ns;
    int64_t sent_ns;
    int64_t received_ns;

    bool welcomed;
    bool in_callback;
    struct rp_error error;  /* of the latest call */
    struct rp_error ending; /* why it is broken, if its code is set */
    uint64_t last_id;
    struct idmap requests;
    struct str result;

    /* Publishing */
    size_t window;
    bool blocked;
    struct unconfirmed *unconfirmed; /* oldest first, from `unconfirmed_first` to `unconfirmed_end` */
    size_t unconfirmed_first;
    size_t unconfirmed_end;
    size_t unconfirmed_capacity;
    size_t unconfirmed_bytes;
    bool uploading;
    bool upload_blocks;
    struct waiter upload_waiter;

    /* Consuming */
    struct idmap subscriptions;
    struct gathered gathered;
    uint64_t chunk_bytes_due;  /* of the large body that is arriving */
    struct received *arriving; /* its delivery, unless that is no longer wanted */
    bool reads_past_streams;   /* a call is waiting for something behind that body */
};

/* link.c: the socket. */

/* Sets the error of the latest call, and returns its code. */
enum rp_code link_fail(struct rp_connection *connection, enum rp_code code, const char *format, ...)
    PRINTF_LIKE(3, 4);
enum rp_code link_fail_with(struct rp_connection *connection, const struct rp_error *error);
/* Ends the connection, and fails all that awaits an answer. The first cause is the one that stays. */
enum rp_code link_break(struct rp_connection *connection, enum rp_code code, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* RP_OK if a call may go ahead. */
enum rp_code link_check(struct rp_connection *connection, bool may_wait);
/* The buffer to append the next frame to. */
struct buf *link_output(struct rp_connection *connection);
/* Ends the frame that began at `start`, or takes it back if the broker would call it malformed. */
enum rp_code link_end_frame(struct rp_connection *connection, size_t start);
/* Appends the last bytes of a frame. Many may leave at once, with all before them. */
void link_put_body(struct rp_connection *connection, struct str body);
/* Writes, waits for the socket, and processes. RP_AGAIN once the deadline has passed. */
enum rp_code link_turn(struct rp_connection *connection, int64_t deadline_ns);
int64_t link_deadline(int timeout_ms);

static inline size_t link_unsent(const struct rp_connection *connection)
{
    return connection->output.len - connection->output_sent;
}

/* request.c: calls that have an answer. */

static inline bool async_blocks(const struct rp_async *async)
{
    return async == NULL || async->done == NULL;
}

/* `async` itself or, if that blocks, callbacks that fill the waiter. */
struct rp_async waiter_adopt(struct waiter *waiter, struct rp_connection *connection,
                             const struct rp_async *async);
enum rp_code waiter_wait(struct waiter *waiter);
/* Gives the frame an id unless it has one, appends the attributes if there are any, and blocks if `async`
 * says so. */
enum rp_code request_send(struct rp_connection *connection, struct wire_frame *frame,
                          const struct rp_map *attributes, const struct rp_async *async);
void request_on_answer(struct rp_connection *connection, const struct wire_frame *frame);
void request_fail_all(struct rp_connection *connection);
void error_from_frame(struct rp_error *error_r, const struct wire_frame *frame);

/* publish.c */

static inline bool publish_unanswered(const struct rp_connection *connection)
{
    return connection->unconfirmed_first < connection->unconfirmed_end;
}

void publish_on_answer(struct rp_connection *connection, const struct wire_frame *frame);
void publish_fail_all(struct rp_connection *connection);

/* subscription.c and received.c */

void subscription_on_frame(struct rp_connection *connection, const struct wire_frame *frame);
/* The answer to the request of that id, which need not be a subscription's. */
void subscription_on_answer(struct rp_connection *connection, uint64_t id, const struct rp_error *error,
                            struct str queue);
/* Writes what was gathered to the output. */
void subscription_put_gathered(struct rp_connection *connection);
/* Whether the application has yet to read so much of a streamed body that input should wait for it. */
bool subscription_stream_full(const struct rp_connection *connection);
void subscription_wake_all(struct rp_connection *connection);
void subscription_free_all(struct rp_connection *connection);

/* url.c */

/* Connects as the options say. */
bool url_connect(struct channel *channel, const struct rp_options *options, int timeout_ms,
                 struct error *error);

#endif
