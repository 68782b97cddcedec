/* What connection.c, which serves the protocols, shares with the files that serve the loop. */
#ifndef PROTOCOL_CONNECTION_PRIVATE_H
#define PROTOCOL_CONNECTION_PRIVATE_H

#include "protocol/driver.h"
#include "protocol/outbox.h"

#define DRIVER_SPARES_MAX 8

struct driver {
    struct broker *broker;
    struct runtime *runtime;
    struct store *store;
    driver_write_ahead *write_ahead;
    struct list due;      /* connections with work for the next turn */
    struct list changed;  /* for driver_next_changed */
    struct list gated;    /* their output waits for a sync */
    struct list held;     /* their input waits for the journal to catch up */
    uint64_t synced_seen; /* when `gated` was last looked at */
    bool turn_wanted;
    /* Connections borrow their buffers, so that idle ones hold none and busy ones allocate none. */
    struct buf spares[DRIVER_SPARES_MAX];
    size_t spare_count;
};

struct connection {
    struct driver *driver;
    const struct protocol *protocol;
    void *state;
    struct client *client; /* NULL once it and the state are released; output may still drain */
    void *owner;
    char *peer; /* for the log */
    struct list due_link;
    struct list changed_link;
    struct list gated_link;
    struct list held_link;

    struct buf input;
    size_t input_used;
    unsigned pauses;
    bool awaits_room;
    bool stalled; /* the protocol has not seen the end of `input`, because it was not reading */

    struct outbox outbox;
    uint64_t ticket;       /* covers all that this connection has made the broker write */
    uint64_t gated_ticket; /* of the latest gate */
    size_t reply_bytes;    /* at most this much of the unsent output answers the peer's requests */
    size_t entry_bytes;    /* the unsent output when the running callback began */
    size_t written_ahead;  /* in this turn; it counts as unsent, so that others get theirs */
    bool in_callback;
    bool congested;
    bool flush_due;
    bool writable_due;

    session_opened *login_done;
    void *login_context;
    bool logged_in;
    bool has_certificate;

    struct timer timer;
    int64_t login_due_ms;
    int64_t linger_due_ms;
    int64_t heartbeat_ms;
    int64_t timeout_ms;
    int64_t received_ms;
    int64_t sent_ms;

    bool peer_gone; /* what it has sent is bounded by now, so that holding it back would gain nothing */
    bool hung_up;
    bool output_lost;
    bool ending;
};

static inline void connection_enlist(struct list *list, struct list *link)
{
    if (!list_linked(link))
        list_append(list, link);
}

static inline void connection_mark_changed(struct connection *connection)
{
    connection_enlist(&connection->driver->changed, &connection->changed_link);
}

static inline void connection_mark_due(struct connection *connection)
{
    connection_enlist(&connection->driver->due, &connection->due_link);
}

/* Gives an empty buffer the memory of a spare one, if there is any. */
static inline void driver_lend(struct driver *driver, struct buf *buf)
{
    if (buf->data == NULL && driver->spare_count > 0)
        *buf = driver->spares[--driver->spare_count];
}

void driver_take_back(struct driver *driver, struct buf *buf);

/* These enclose each call into the protocol, so that what the broker writes and what the protocol answers
 * meanwhile are put down to this connection. */
void connection_enter(struct connection *connection);
void connection_leave(struct connection *connection);
void connection_call(struct connection *connection, void (*callback)(void *state));
void connection_flush(struct connection *connection);

void connection_update_congestion(struct connection *connection);
void connection_feed_waiting(struct connection *connection);
/* Dismisses a connection for a fault of the peer's, or by the broker's order. */
void connection_expel(struct connection *connection, const struct error *why);
/* Ends it without its unsent output. */
void connection_drop(struct connection *connection, const char *problem);
/* Call it when any of the connection's deadlines may have moved nearer. */
void connection_arm_timer(struct connection *connection);

#endif
