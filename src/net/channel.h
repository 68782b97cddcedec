/* A connected socket, plain or under TLS. Only channel_connect blocks, and nothing raises SIGPIPE. */
#ifndef NET_CHANNEL_H
#define NET_CHANNEL_H

#include "base/buf.h"
#include "net/socket.h"
#include "net/tls.h"

struct channel {
    int fd;
    struct ssl_st *tls;  /* NULL if plain */
    bool pending;        /* TLS holds input that the socket will not announce: read again before waiting */
    const char *failure; /* the cause of CHANNEL_FAILED, in static storage */
};

enum channel_status {
    CHANNEL_OK,
    CHANNEL_WANT_READ, /* repeat the call when the socket is readable */
    CHANNEL_WANT_WRITE,
    CHANNEL_CLOSED, /* the peer sends no more */
    CHANNEL_FAILED,
};

/* Connects and, given a context, shakes hands and verifies the server's chain, and that its certificate names
 * `host`. */
bool channel_connect(struct channel *channel, const char *host, int port, struct ssl_ctx_st *context,
                     int timeout_ms, struct error *error);
/* Takes over an accepted socket. `context` may be NULL. */
void channel_accept(struct channel *channel, int fd, struct ssl_ctx_st *context);
/* For an accepted channel: repeat until CHANNEL_OK. */
enum channel_status channel_handshake(struct channel *channel);

/* `*count_r` is above 0 exactly if the result is CHANNEL_OK. */
enum channel_status channel_read(struct channel *channel, void *buffer, size_t size, size_t *count_r);
/* CHANNEL_OK if all was written; else `*count_r` says how much. The next call must begin with the rest, which
 * may have moved and grown. */
enum channel_status channel_write(struct channel *channel, struct str bytes, size_t *count_r);
/* Spares a long `body` its copy into the buffer that `unsent` ends: writes what the socket takes of both, and
 * returns how much. The last byte is left to channel_write, which also pushes the rest out and reports any
 * failure. Under TLS it writes nothing. */
size_t channel_write_ahead(struct channel *channel, struct str unsent, struct str body);
/* Tells the peer that nothing more will be written. Reading goes on. */
void channel_shutdown(struct channel *channel);
/* Sets `fd` to -1, and does nothing if it is. */
void channel_close(struct channel *channel);

/* Appends the subject of the peer's verified certificate, in RFC 2253 form. False if it showed none. */
bool channel_peer_subject(const struct channel *channel, struct buf *subject);
/* Whether that certificate is for this name or address. */
bool channel_peer_is(const struct channel *channel, const char *host);

#endif
