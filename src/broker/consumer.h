/* Handing messages out, and taking their outcomes. Credit is the protocol's; counts, waits and dead letters
 * are the broker's. */
#ifndef BROKER_CONSUMER_H
#define BROKER_CONSUMER_H

#include "broker/queue.h"

struct consumer;

/* Belongs to the protocol from `deliver` until it is settled or enlisted, or its consumer closes. It stays
 * valid even if the broker takes the message back, as on ack-timeout; settling it then does no harm. */
struct delivery {
    struct message *message;
    uint32_t count; /* 1 for the first delivery */
    bool first_of_group;
    bool rolled_back; /* see `retries_itself`; the protocol clears it */
    uint64_t tag;     /* for the protocol's own use */
    void *context;    /* its consumer's */
};

struct consumer_ops {
    /* Whether it has credit for one more. After a no, call consumer_wake when that changes. */
    bool (*ready)(void *context);
    /* For a browser or a presettled consumer, the delivery lasts only for the call. Any other may be settled
     * at once. */
    void (*deliver)(void *context, struct delivery *delivery);
    /* Answers consumer_drain: credit, or the queue, has run out. */
    void (*drained)(void *context);
    /* The queue is gone or the permission withdrawn. Nothing more comes; it still has to be closed. */
    void (*cancelled)(void *context, const struct error *why);
};

struct consumer_options {
    struct str name; /* for histories and listings; may be empty */
    struct str filter;
    int priority;
    bool browse;
    bool presettled; /* acknowledged as it is sent */
    bool sole;       /* refuses other consumers, and is refused if there are any: ERROR_IN_USE */
    bool exclusive;  /* takes every message while it lasts, as OpenWire's consumer.exclusive */
    bool pull;       /* only polls, as basic.get: it is not counted as one of the queue's consumers */
    /* Its client keeps what was rolled back, to retry it. While it is open, a rollback therefore fails
     * nothing that it had enlisted: those become its oldest deliveries again, with their tags and
     * `rolled_back`. */
    bool retries_itself;
};

/* Past max-consumers it fails with ERROR_LIMIT. A queue made for this consumer alone goes if it fails. */
struct consumer *consumer_open(struct session *session, struct queue *queue,
                               const struct consumer_options *options, const struct consumer_ops *ops,
                               void *context, struct error *error);
void consumer_wake(struct consumer *consumer);
/* Dispatches what it can, reading from disk if need be, and then calls `drained` once. */
void consumer_drain(struct consumer *consumer);
/* The application is still working: restarts the ack-timeout. */
void consumer_progress(struct consumer *consumer);
/* Leaves the queue, but keeps what it holds until that is settled or it is closed. */
void consumer_cancel(struct consumer *consumer);
/* Hands back all that it holds and stays open. `outcome` is OUTCOME_RELEASE, which is free, or OUTCOME_LOST,
 * which follows the rule for crashes. */
void consumer_return_all(struct consumer *consumer, enum outcome outcome);
/* The same, and ends it. What it has enlisted stays in its transaction. */
void consumer_close(struct consumer **consumer, enum outcome outcome);

/* What it holds and has not enlisted, in the order of delivery. */
struct delivery *consumer_oldest(const struct consumer *consumer);
struct delivery *delivery_next(const struct delivery *delivery);
/* NULL once it is cancelled. */
struct queue *consumer_queue(const struct consumer *consumer);

struct settlement {
    enum outcome outcome;
    struct str reason;
    bool has_delay; /* the consumer wishes for a wait of its own */
    int64_t delay_ms;
    bool accompanied; /* a release that comes with a close, a cancel or a rollback: always free */
    bool seen;        /* a release of what the application may have seen: free, but flagged as redelivered */
    bool counted;     /* a failure that delivery_count_failure has already counted */
    bool not_here;    /* do not offer it to this consumer again */
    bool may_discard; /* AMQP 0-9-1's reject: with no target configured, the message is dropped */
};

void delivery_settle(struct delivery *delivery, const struct settlement *settlement);
/* Counts a failure while the client keeps the message to retry it itself, as OpenWire's does. Returns false
 * if that was the last attempt: then stop the client's retries, and settle with `counted` set. */
bool delivery_count_failure(struct delivery *delivery, struct str reason);

struct consumer_stats {
    uint64_t id;
    struct str name;
    struct str filter;
    const struct client *client;
    bool browse;
    uint64_t held;
    uint64_t delivered;
    uint64_t acknowledged;
};

/* By an operator's order. Its `cancelled` callback follows. */
void consumer_evict(struct consumer *consumer, const char *reason);
/* The queue's consumer after `previous`, or its first for NULL. */
struct consumer *consumer_next(const struct queue *queue, const struct consumer *previous);
void consumer_stats(const struct consumer *consumer, struct consumer_stats *stats_r);

#endif
