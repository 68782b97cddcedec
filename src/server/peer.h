/* Accepted sockets: the TLS handshake, finding the protocol, and carrying a connection's bytes. */
#ifndef SERVER_PEER_H
#define SERVER_PEER_H

#include "net/socket.h"
#include "net/tls.h"
#include "protocol/driver.h"
#include "server/loop.h"

/* The most that is read from one peer in a turn, so that each gets its share. */
#define PEER_READ_BYTES (256 * KIB)

/* What all peers share. */
struct peers {
    struct loop *loop;
    struct broker *broker;
    struct driver *driver;
    struct list touched; /* to be looked at when the turn ends */
    struct list leaving; /* those whose acceptor has closed */
    struct timer leaving_timer;
    size_t count;
    char *buffer; /* for every read that begins a frame, so that idle peers hold none */
};

/* The peers of one acceptor. */
struct peer_group {
    const struct acceptor_config *config;
    struct ssl_ctx_st *tls; /* or NULL */
    struct list members;
    size_t count;
};

void peers_open(struct peers *peers, struct loop *loop, struct broker *broker);
/* No peer may be left. */
void peers_close(struct peers *peers);

/* Takes over the socket. */
void peer_accept(struct peers *peers, struct peer_group *group, int fd, const struct endpoint *endpoint);
/* Empties the group. Its peers are told why, and get a second to read it. */
void peers_dismiss(struct peers *peers, struct peer_group *group, const char *reason);
/* Ends a turn, with one write for each peer that has output. */
void peers_flush(struct peers *peers);

static inline bool peers_have_work(const struct peers *peers)
{
    return !list_empty(&peers->touched) || driver_has_work(peers->driver);
}

#endif
