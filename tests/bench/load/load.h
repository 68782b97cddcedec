/* The benchmark's load client: one thread and one set of rules for every protocol and every broker. A dialect
 * only turns calls into frames, and frames into calls. Any fault ends the process with a message. */
#ifndef BENCH_LOAD_H
#define BENCH_LOAD_H

#include "base/reader.h"
#include "net/channel.h"

/* The queues are NAME.0, NAME.1 and so on. One more, NAME-side.0, takes dead letters or what is set aside. */
struct plan {
    const char *name;
    const char *sender; /* dialects */
    const char *receiver;
    const char *authority; /* a certificate to trust; turns TLS on */
    const char *filter;
    const char *task; /* "declare" or "remove" the queues, instead of a run */
    int64_t port;
    int64_t run; /* marks the messages, so that a later run can drain them */
    int64_t size;
    int64_t count;
    int64_t duration_ms;
    int64_t durable;
    int64_t queues;
    int64_t producers;
    int64_t consumers; /* 0 or 1, for each queue */
    int64_t window;
    int64_t prefetch;
    int64_t backlog;     /* the most deliveries that may be owed */
    int64_t rate;        /* sends a second, on a fixed schedule */
    int64_t transacted;  /* each window is one transaction */
    int64_t fan_out;     /* send to NAME, which feeds every queue */
    int64_t keys;        /* the property `k` is the message's number modulo this */
    int64_t key;         /* the only `k` that the filter lets through */
    int64_t aside_every; /* this share of the messages goes to the side queue, and stays there */
    int64_t attempts;    /* fail every message this often, and expect it in the side queue */
    int64_t retry_rate;  /* fail every message once, to come back at this rate... */
    int64_t retry_ms;    /* ...from this long after the start */
    int64_t retry_count; /* and stop when so many have */
};

enum role {
    ROLE_PRODUCER,
    ROLE_CONSUMER,
    ROLE_DECLARER,
    ROLE_REMOVER,
};

struct link {
    struct load *load;
    const struct plan *plan;
    const struct dialect *dialect;
    enum role role;
    int64_t index; /* among its role; a consumer's is that of its queue */
    struct channel channel;
    struct buf in;
    struct buf out;
    size_t written; /* of `out` */
    bool congested;
    bool ready;
    bool closed;

    /* Sends are numbered from 0 on each link. */
    uint64_t sent;
    uint64_t oldest;  /* the first that is unconfirmed */
    uint64_t allowed; /* sending stops here, for a dialect with credit */
    int64_t *sent_ns; /* a ring of one window; 0 once confirmed */

    /* For the dialect's own use. */
    struct buf parts; /* of a message that comes in several frames */
    uint64_t tag;
    uint64_t expected;
    uint64_t used;
    uint32_t frame_max;
    uint32_t frames_in;
    uint32_t deliveries;
};

struct outgoing {
    struct str address;
    struct str body;
    int64_t key; /* -1 for none */
};

struct verdict {
    bool failed;
    int64_t due_ms; /* the wished time of the retry, or 0 */
};

struct dialect {
    const char *name;
    void (*open)(struct link *link);
    /* Handles the frame that `bytes` begin with. Returns its size, or 0 if it is incomplete. */
    size_t (*input)(struct link *link, struct str bytes);
    /* Writes send number `link->sent`. */
    void (*send)(struct link *link, const struct outgoing *message);
    /* NULL without transactions. Its answer confirms all that was sent. */
    void (*commit)(struct link *link);
    /* Asks for an answer that shows that the broker has read everything. */
    void (*close)(struct link *link);
};

extern const struct dialect amqp_dialect, amqp091_dialect, bare_dialect, core_dialect, nats_dialect,
    stomp_dialect;

_Noreturn void die(const char *format, ...) PRINTF_LIKE(1, 2);

/* The side queue has the index `plan->queues`. */
struct str link_queue(const struct link *link, int64_t index);
void link_ready(struct link *link);
void link_closed(struct link *link);
void link_confirmed(struct link *link, uint64_t first, uint64_t last);
/* Verifies and counts a delivery, and says how to settle it. */
struct verdict link_delivered(struct link *link, struct str body);

static inline bool plan_has_side(const struct plan *plan)
{
    return plan->attempts > 0 || plan->aside_every > 0;
}

/* Prints "started" when the clock starts, "waiting" once all retries wait, and the result as a line of JSON.
 */
void load_run(const struct plan *plan, const struct dialect *sender, const struct dialect *receiver);

#endif
