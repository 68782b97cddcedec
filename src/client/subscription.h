/* What subscription.c and received.c share. */
#ifndef CLIENT_SUBSCRIPTION_H
#define CLIENT_SUBSCRIPTION_H

#include "client/client.h"

struct rp_subscription {
    struct rp_connection *connection;
    uint64_t id;
    unsigned flags;
    uint32_t prefetch;
    uint64_t ungranted; /* what is left of its limit */
    uint64_t expected;  /* granted, and not here yet */
    bool draining;
    struct str queue;
    struct rp_error *ending; /* RP_END or why it was cancelled; NULL while it lasts */
    struct list arrived;
    struct list taken; /* and one whose body is being put together */
    void (*ready)(void *context, struct rp_subscription *subscription);
    void *context;
};

struct received {
    struct rp_delivery delivery;
    struct list link;
    struct rp_subscription *subscription;
    uint64_t tag;
    struct arena arena;
    struct buf chunks;
    char bytes[]; /* the content and the address, each with a NUL */
};

static inline bool subscription_settles(const struct rp_subscription *subscription)
{
    return !(subscription->flags & (RP_BROWSE | RP_PRESETTLED));
}

/* The callback may end the subscription. */
void subscription_wake(struct rp_subscription *subscription);
/* As much of `wanted` as its limit allows. */
uint64_t subscription_grant(struct rp_subscription *subscription, uint64_t wanted);

void received_on_deliver(struct rp_connection *connection, const struct wire_frame *frame);
void received_on_chunk(struct rp_connection *connection, const struct wire_frame *frame);
void received_free(struct received *received);

#endif
