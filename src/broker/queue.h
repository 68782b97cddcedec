/* Queues. A pointer to one is good until the next broker call that may delete it, or while a consumer of
 * yours is open on it: keep names, not pointers. */
#ifndef BROKER_QUEUE_H
#define BROKER_QUEUE_H

#include "broker/client.h"

struct queue;

struct queue_spec {
    struct str name;
    struct str address;   /* empty for the queue's name; created if settings and permissions allow */
    enum routing routing; /* unset for default-queue-routing-type */
    struct str filter;
    bool durable;
    bool temporary;    /* goes with its client, and is locked against the consumers of others */
    bool transient;    /* goes with its last consumer */
    bool auto_created; /* falls under auto-delete-queues */
    /* Typed or as text. Unknown names are kept, and do nothing.
     * Artemis's: max-consumers, purge-on-no-consumers, exclusive, last-value, last-value-key,
     * non-destructive, consumers-before-dispatch, delay-before-dispatch, group-rebalance,
     * group-rebalance-pause-dispatch, group-buckets, group-first-key, ring-size, enabled, auto-delete,
     * auto-delete-delay, auto-delete-message-count. RabbitMQ's: x-message-ttl, x-expires, x-max-length,
     * x-max-length-bytes, x-overflow, x-max-priority (0 for no priorities), x-single-active-consumer,
     * x-queue-type, x-delivery-limit, x-dead-letter-exchange, x-dead-letter-routing-key. */
    struct props attributes;
};

/* The attributes in effect: the queue's own over its address's defaults. -1 and a NULL `ptr` mean unset. */
struct queue_policy {
    int64_t max_consumers;
    bool purge_on_no_consumers;
    bool exclusive;
    bool last_value;
    struct str last_value_key;
    bool non_destructive;
    int64_t consumers_before_dispatch;
    int64_t delay_before_dispatch_ms;
    bool group_rebalance;
    bool group_rebalance_pause_dispatch;
    int64_t group_buckets;
    struct str group_first_key;
    int64_t ring_size;
    bool enabled;
    bool auto_delete;
    int64_t auto_delete_delay_ms;
    int64_t auto_delete_message_count;

    int64_t message_ttl_ms;
    int64_t unused_expiry_ms;
    int64_t max_length;
    int64_t max_length_bytes;
    struct str overflow;
    int64_t max_priority;
    bool single_active_consumer;
    int64_t delivery_limit;
    struct str dead_letter_exchange;
    struct str dead_letter_key;

    struct retry_settings retry; /* with x-delivery-limit applied, unless `enforce` is set */
};

enum outcome {
    OUTCOME_ACK,
    OUTCOME_FAIL,
    OUTCOME_REJECT,
    OUTCOME_RELEASE,
    OUTCOME_LOST,    /* only the broker gives this one: see consumer_close */
    OUTCOME_EXPIRED, /* the client found it past its time */
    OUTCOME_COUNT,
};

/* These numbers are stored. */
enum cause {
    CAUSE_ATTEMPTS,
    CAUSE_REJECTED,
    CAUSE_EXPIRED,
    CAUSE_OVERFLOW,
    CAUSE_UNROUTABLE,
    CAUSE_COUNT,
};

const char *outcome_name(enum outcome outcome);
const char *cause_name(enum cause cause);

struct queue_stats {
    uint64_t messages; /* all that it holds */
    uint64_t bytes;
    uint64_t scheduled; /* waiting for their time, retries included */
    uint64_t retrying;  /* waiting for a retry */
    uint64_t delivering;
    uint64_t consumers;
    int64_t oldest_ms; /* about when the oldest ready message arrived; 0 if there is none */
    bool paused;
    bool configured; /* declared in broker.xml */
    bool breaker_open;
    const char *damage; /* why the broker paused it, or NULL */

    /* Since the broker started. */
    uint64_t added;
    uint64_t outcomes[OUTCOME_COUNT];
    uint64_t dead_lettered[CAUSE_COUNT];
    uint64_t discarded;
    uint64_t replayed_dead; /* replayed into this queue, and dead-lettered again */
};

/* Dead letters of one origin, cause and shortened reason. Those that fit no other of 1,000 share one
 * with an empty origin and the reason "other". */
struct tally {
    struct str origin; /* the queue */
    struct str reason;
    enum cause cause;
    uint64_t count;
    int64_t first_ms;
    int64_t last_ms;
};

/* `name` may be address::queue. */
struct queue *queue_find(struct broker *broker, struct str name);
/* In the order of creation: the first queue whose id is above `after`, so that a listing can pause. */
struct queue *queue_next(struct broker *broker, uint64_t after);
uint64_t queue_id(const struct queue *queue);

/* Fails with ERROR_EXISTS for a name that is taken, and ERROR_INVALID for a bad attribute. */
struct queue *queue_create(struct session *session, const struct queue_spec *spec, struct error *error);
/* Replaces the filter and the attributes. */
bool queue_update(struct session *session, struct queue *queue, struct str filter, struct props attributes,
                  struct error *error);
/* Its consumers are cancelled. */
bool queue_delete(struct session *session, struct queue *queue, struct error *error);
/* Removes all but what consumers hold. */
bool queue_purge(struct session *session, struct queue *queue, uint64_t *count_r, struct error *error);
/* For a client that declares a queue which exists: it counts as a use, and its reply waits for the journal.
 * Fails with ERROR_LOCKED for another client's temporary queue. */
bool queue_touch(struct session *session, struct queue *queue, struct error *error);
/* session_may for a queue. A queue of parked messages is guarded by the address that they came from. */
bool queue_may(struct session *session, enum permission permission, const struct queue *queue,
               struct error *error);
/* Survives a restart. Resuming also retries a read that found damage. */
void queue_set_paused(struct queue *queue, bool paused);

const struct queue_spec *queue_spec(const struct queue *queue);
const struct queue_policy *queue_policy(const struct queue *queue);
/* What an auto-created queue without attributes gets. Its text belongs to the settings. */
struct queue_policy queue_default_policy(const struct settings *settings);
void queue_stats(const struct queue *queue, struct queue_stats *stats_r);
/* Some may have a count of 0. */
const struct tally *queue_tallies(const struct queue *queue, size_t *count_r);
/* The reason under which a dead letter with this one is counted. */
struct str tally_reason(struct str reason, struct buf *scratch);

/* What a consumer asks for, in the terms that AMQP 1.0, STOMP, OpenWire and the native protocol share. */
struct subscription {
    struct str destination; /* an address or address::queue, without any prefix */
    enum routing routing;   /* unset: the address decides, or for a new one its default routing type */
    struct str filter;
    struct str queue_name; /* of a named subscription to a topic; empty for a private one */
    bool durable;
    bool shared;
    struct props attributes; /* for a queue that has to be created */
};

/* Finds the queue to consume from, creating what the settings allow. A named subscription whose address or
 * filter has changed is replaced, unless it is in use. `*filter_r` is what is left for the consumer to apply.
 */
struct queue *queue_for_subscription(struct session *session, const struct subscription *subscription,
                                     struct str *filter_r, struct error *error);
/* Appends the name that JMS clients of Artemis give a subscription's queue. `client_id` may be empty. */
void subscription_put_name(struct buf *buf, struct str client_id, struct str name, bool durable);

/* Tells of temporary queues and addresses of any client as they come and go. Unlike other callbacks this one
 * runs at once, so it must not call the broker. Unlink it with list_remove. */
struct temporary_watch {
    struct list link;
    void (*changed)(struct temporary_watch *watch, struct str name, enum routing routing, bool exists);
};
/* Reports the existing ones first. */
void temporary_watch_start(struct broker *broker, struct temporary_watch *watch);

#endif
