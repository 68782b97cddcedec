/* What peer.c, which moves the bytes, shares with greeting.c, which finds out who they are for. */
#ifndef SERVER_PEER_PRIVATE_H
#define SERVER_PEER_PRIVATE_H

#include "net/channel.h"
#include "server/peer.h"
#include "server/websocket.h"

enum phase {
    PHASE_HANDSHAKE, /* of TLS */
    PHASE_LOOKUP,    /* of the peer's name, for verifyHost */
    PHASE_DETECT,
    PHASE_OPEN,   /* it has a connection */
    PHASE_DRAIN,  /* a WebSocket's last frames are leaving */
    PHASE_LINGER, /* all is written. Closing with input unread would reset the socket and lose that output */
    PHASE_DEAD,
};

struct peer {
    struct peers *peers;
    struct peer_group *group; /* NULL once dismissed */
    struct list group_link;
    struct list touched_link;
    struct endpoint endpoint;
    struct channel channel;
    ev_io reader;
    ev_io writer;
    struct timer timer;
    enum phase phase;
    int64_t login_due_ms;
    bool input_ended;
    bool output_failed;
    bool read_wants_write;

    struct name_lookup *lookup;
    struct buf first_bytes;
    struct websocket *websocket;
    const struct protocol *protocol;
    struct connection *connection;
};

static inline void peer_touch(struct peer *peer)
{
    if (!list_linked(&peer->touched_link))
        list_append(&peer->peers->touched, &peer->touched_link);
}

/* Logs why a peer that has no connection yet is turned away, and begins to close it. */
void peer_refuse(struct peer *peer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Goes on with the TLS handshake. */
void greeting_shake_hands(struct peer *peer);
/* Takes a peer's bytes, from inside any WebSocket, until it has a connection. Returns false if they begin an
 * HTTP request; `first_bytes` then holds all of them. */
bool greeting_receive(struct peer *peer, struct str bytes);
void greeting_cancel(struct peer *peer);

#endif
