/* A client's consumer. It draws on one queue, or on several if its destination is composite or a wildcard. */
#ifndef PROTOCOL_OPENWIRE_CONSUMER_H
#define PROTOCOL_OPENWIRE_CONSUMER_H

#include "broker/trie.h"
#include "protocol/openwire/link.h"

/* One of the broker's consumers. */
struct ow_source {
    struct list link;
    struct list starved; /* in its owner's list, while it waits for credit */
    struct ow_consumer *owner;
    struct consumer *consumer;
    struct ow_destination destination;
    bool wild; /* a topic's messages keep their own address; a queue was found by a pattern */
    bool draining;
};

/* A delivery that is neither settled nor enlisted. */
struct ow_held {
    struct list link;
    struct delivery *delivery; /* its tag is its sequence */
    bool seen;                 /* the application has had it, so that it has left the prefetch window */
    bool transacted;           /* it was in a transaction, whose rollbacks are its failures */
    bool rolled_back;          /* a failure that waits for the client to say whether it will retry */
    bool counted;              /* a failure of it was counted while the client kept it */
};

enum ow_pull {
    OW_PULL_NONE,
    OW_PULL_WAITING,
    OW_PULL_ENDING, /* it ends empty once every source is drained; so does a browse */
};

struct ow_consumer {
    struct ow_link *link;
    struct ow_id id;
    struct consumer_options options; /* owns its filter */
    struct list sources;
    struct list starved;
    size_t draining; /* sources */
    bool stopped;    /* the client was told to close it, or its browse has ended */

    int64_t epoch; /* with the count of its deliveries, it makes their ids */
    int64_t sent;
    int64_t prefetch;
    int64_t unseen;
    struct list held; /* by sequence */
    enum ow_pull pull;
    struct timer pull_timer;

    struct ow_discovery *discovery; /* of the queues that fit its wildcards */
    struct temporary_watch watch;
    unsigned advisories; /* bits of enum routing */
};

/* What a ConsumerInfo asks for, beyond the consumer's options. */
struct ow_wish {
    struct ow_destination destination;
    struct str subscription;
    bool no_local;
};

/* consumer.c */
extern const struct consumer_ops ow_consumer_ops;
/* The next delivery's, with its sequence. */
struct ow_dispatch ow_next_dispatch(struct ow_consumer *consumer, struct ow_destination destination);
/* Goes on with whatever credit now allows. */
void ow_consumer_proceed(struct ow_consumer *consumer);
/* Has the client close it, and tells the application why. */
void ow_consumer_stop(struct ow_consumer *consumer, const struct error *why);

/* source.c */
bool ow_sources_open(struct ow_consumer *consumer, const struct ow_wish *wish);
/* Opens sources on the queues that have appeared since the last call. */
void ow_sources_discover(struct ow_consumer *consumer);
void ow_source_close(struct ow_source *source, enum outcome outcome);
/* Frees our state alone. */
void ow_sources_free(struct ow_consumer *consumer);

/* ack.c */
void ow_hold(struct ow_consumer *consumer, struct delivery *delivery);
/* Fails what the application has seen, which includes all up to `last_seen`, and forgets the rest. */
void ow_held_close(struct ow_consumer *consumer, int64_t last_seen);
/* For a lost connection: fails only what was rolled back. */
void ow_held_abandon(struct ow_consumer *consumer);

/* advisory.c */
/* Returns false for a destination that is no advisory topic. */
bool ow_advisory_note(struct ow_consumer *consumer, struct ow_destination member);
void ow_advisories_start(struct ow_consumer *consumer);

#endif
