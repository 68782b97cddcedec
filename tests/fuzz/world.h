/* The real engine on a fake clock and a fake disk, with peers that have no sockets. */
#ifndef FUZZ_WORLD_H
#define FUZZ_WORLD_H

#include "../support/fake_disk.h"
#include "../support/fake_runtime.h"
#include "protocol/driver.h"
#include "script.h"

struct dialect;

struct peer {
    struct connection *connection;
    struct buf first_bytes;
    bool stalled;
    bool ended; /* it is not heard again until it is dropped */
};

struct world {
    struct fake_runtime fake;
    struct fake_disk *disk;
    size_t config;
    size_t stocked;
    struct broker *broker;
    struct driver *driver;
    struct peer peers[PEER_COUNT + 1]; /* the last is the witness */
    struct buf *heard;                 /* if set, gets all that the peers are sent */
};

/* With an empty disk, and no broker yet. */
void world_init(struct world *world);
void world_free(struct world *world);
struct store_options world_store_options(struct world *world);
bool world_start(struct world *world, bool salvage);
void world_stop(struct world *world);
void world_cut_power(struct world *world);
/* Moves on to the next of a few configurations: a lax one, one with small limits, and one with security. */
void world_reload(struct world *world);
void world_pass_time(struct world *world, int64_t ms);

/* Messages of every format and kind of body arrive in the newest queues. */
void world_stock(struct world *world);
/* A STOMP client takes what the queues hold. */
void world_witness(struct world *world);
void world_delete_newest_queue(struct world *world);

/* The peer is served if its first bytes belong to that protocol. */
void peer_speak(struct world *world, struct peer *peer, const char *protocol, struct str bytes);
void peer_drop(struct peer *peer);

/* How a conversation's bytes reach the broker. With all but the first, it runs after every piece. */
enum pace {
    PACE_AS_WRITTEN,
    PACE_FRAMES,
    PACE_BYTES,
    PACE_STRADDLING, /* the rest of a frame, with too little of the next to judge that one by */
};

void conversation_play(const struct dialect *dialect, struct str script, enum pace pace, struct buf *heard);

#endif
