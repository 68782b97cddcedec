/* What a protocol sees of a connection: bytes in, bytes out, and no socket. */
#ifndef PROTOCOL_CONNECTION_H
#define PROTOCOL_CONNECTION_H

#include "broker/client.h"

/* The most input that may wait unconsumed before a login succeeds. */
#define CONNECTION_PRELOGIN_BYTES (64 * KIB)

struct connection;

enum detection {
    DETECT_NO,
    DETECT_MORE, /* too few bytes to tell */
    DETECT_YES,
};

/* One of these for each protocol, listed in src/server/protocols.c. All but `open` get what `open` returned.
 */
struct protocol {
    const char *name;
    enum protocol_bit allowed_by;
    const char *const *websocket_names; /* subprotocols, ending in NULL; or NULL */
    enum format format;                 /* with `decode`, unless it stores FORMAT_NEUTRAL */
    message_decoder *decode;
    enum detection (*detect)(struct str first_bytes);

    void *(*open)(struct connection *connection);
    /* Handles whole frames, starting with the bytes that were detected, and returns how many bytes it used.
     * The rest is offered again with more. Stop early once connection_reading is false. */
    size_t (*input)(void *state, struct str bytes);
    /* Optional. Called before the output is sent, after connection_defer: write what was gathered. */
    void (*flush)(void *state);
    /* Optional. The output is no longer congested. Consumers wake by themselves. */
    void (*writable)(void *state);
    /* Optional: client_ops.room. A pause by connection_wait_for_room has already ended. */
    void (*room)(void *state);
    /* Optional. Nothing was sent for the time given to connection_set_heartbeat: write a heartbeat. */
    void (*heartbeat)(void *state);
    /* The broker ends the connection, for the reason given: write the protocol's last words, if it has any.
     */
    void (*farewell)(void *state, const struct error *why);
    /* Frees the state, and is never called from within another of these. client_close follows it, and treats
     * the consumers, transactions, uploads and sessions that are left as a crash does. */
    void (*close)(void *state);
};

struct client *connection_client(const struct connection *connection);
struct broker *connection_broker(const struct connection *connection);
struct runtime *connection_runtime(const struct connection *connection);
bool connection_has_certificate(const struct connection *connection);
/* Those in the URL of its acceptor. */
struct props connection_parameters(const struct connection *connection);

/* The buffer to append output to. Ask again in each callback, and after connection_stream. */
struct buf *connection_output(struct connection *connection);
/* Appends a body to `out`, which is that buffer or a stream_writer's. A long one may leave at once, with all
 * before it: that must be final, and offsets into `out` are void afterwards. */
void connection_put_body(struct connection *connection, struct buf *out, struct str body);
/* Output appended from now on is held until everything that this connection has made the broker write is
 * durable. Call it before writing a confirm. It is cheap, and free when nothing was written. */
void connection_sync(struct connection *connection);
/* The frame just appended, from `start` on, promises nothing, and may overtake what connection_sync holds. */
void connection_hasten(struct connection *connection, size_t start);
/* Asks for one call of `flush`. */
void connection_defer(struct connection *connection);
bool connection_congested(const struct connection *connection);

/* Frames one chunk of a large body into `out`. `state` is a copy of what connection_stream was given. */
typedef void stream_writer(void *state, struct buf *out, struct str chunk, bool last);
/* Sends a large message's body at this point of the output, as fast as the peer takes it. Later output queues
 * behind it, and the connection is congested until it ends. */
void connection_stream(struct connection *connection, struct message *message, stream_writer *write,
                       const void *state, size_t state_size);

/* session_open, with input paused until `done` has run. Success ends the handshake's limits of time and size.
 */
void connection_login(struct connection *connection, struct str user, struct str password,
                      session_opened *done, void *context);
/* Pauses input until the broker has room, for a producer that cannot be stopped by credit. */
void connection_wait_for_room(struct connection *connection);
/* Pause input for a reason of the protocol's own, such as a reply that must come first. They nest. */
void connection_pause(struct connection *connection);
void connection_resume(struct connection *connection);
/* False while paused or ending, and while the peer leaves too much output unread. */
bool connection_reading(const struct connection *connection);

/* 0 turns either off. A peer that is silent for `timeout_ms`, while we are reading, is dropped. */
void connection_set_heartbeat(struct connection *connection, int64_t send_ms, int64_t timeout_ms);
/* Reads and delivers no more, sends what is queued, and closes. A `problem` is logged; NULL is an orderly
 * end. */
void connection_end(struct connection *connection, const char *problem);

#endif
