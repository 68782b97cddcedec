/* The simulator: the real broker and store, on a fake clock and a fake disk, against a model. One seed
 * decides everything. */
#ifndef SIM_SIM_H
#define SIM_SIM_H

#include "../support/fake_disk.h"
#include "../support/fake_runtime.h"
#include "broker/large.h"
#include "broker/scan.h"
#include "broker/transaction.h"
#include "model.h"
#include "sabotage.h"

enum {
    QUEUE_WORK,
    QUEUE_JOBS,
    QUEUE_NEWS_A, /* two subscriptions of one topic */
    QUEUE_NEWS_B,
    QUEUE_EXTRA, /* comes and goes at run time */
    QUEUE_DEAD,
    QUEUE_EXPIRED,
    QUEUE_COUNT,
};

extern const char *const queue_names[QUEUE_COUNT];

#define WORKERS 5
#define WINDOW_MAX 24
#define DOWNLOADS 2

/* Each is a row of the summary. */
#define COUNTERS(ROW)                                             \
    ROW(RUNS, "runs")                                             \
    ROW(POWER_CUTS, "power cuts")                                 \
    ROW(CUTS_IN_RECOVERY, "  of them before a recovery was over") \
    ROW(KILLS, "kills that spare the cache")                      \
    ROW(STOPS, "clean stops")                                     \
    ROW(IO_FAILURES, "failed writes and syncs")                   \
    ROW(FULL_DISKS, "full disks")                                 \
    ROW(BLOCKED_SENDS, "sends held back for lack of room")        \
    ROW(CLOCK_STEPS, "clock steps")                               \
    ROW(RELOADS, "reloads")                                       \
    ROW(CHECKPOINTS, "checkpoints")                               \
    ROW(COMPACTIONS, "lives with compaction")                     \
    ROW(SENDS, "messages sent")                                   \
    ROW(LARGE, "  of them large")                                 \
    ROW(DUPLICATES, "duplicates refused")                         \
    ROW(DELIVERIES, "deliveries")                                 \
    ROW(FAILURES, "failures")                                     \
    ROW(DEAD_LETTERS, "dead letters")                             \
    ROW(EXPIRIES, "expired messages consumed")                    \
    ROW(REPLAYS, "dead letters replayed")                         \
    ROW(COMMITS, "transactions committed")                        \
    ROW(RECOVERED_BRANCHES, "prepared branches recovered")

#define COUNTER_NAME(name, text) COUNT_##name,
enum counter {
    COUNTERS(COUNTER_NAME) COUNTER_COUNT
};

/* What holds for all runs, and what they add up to. */
struct campaign {
    enum sabotage sabotage;
    bool trace;
    uint64_t counts[COUNTER_COUNT];
    uint64_t digest; /* of everything that the broker did */
};

struct policy {
    int max_attempts;
    int64_t delay_ms;
    int multiplier;
    int64_t max_delay_ms;
};

struct sent {
    size_t first_thing; /* one for each of its queues */
    int first_queue;
    int queue_count;
    size_t size;
    bool large;
    bool has_duplicate_id;
};

enum manner {
    MANNER_PLAIN,
    MANNER_SELECTIVE,
    MANNER_BROWSING,
    MANNER_PRESETTLED,
};

struct worker {
    struct sim *sim;
    struct consumer *consumer;
    uint64_t serial;
    int queue;
    enum manner manner;
    size_t window;
    size_t held_count;
    struct delivery *held[WINDOW_MAX]; /* each one's tag is its thing */
};

/* A send or an outcome that waits for a commit. */
struct step {
    size_t thing;
    bool send;
    enum outcome outcome;
    struct moment due;
};

struct steps {
    struct step *items;
    size_t count;
    size_t capacity;
};

struct branch {
    size_t thing; /* at home while it is prepared */
    struct steps steps;
};

struct reader_of_large {
    struct sim *sim;
    struct download *download;
    size_t message;
    struct buf bytes;
};

struct sim {
    struct campaign *campaign;
    uint64_t seed;
    struct random random;
    struct fake_runtime fake;
    struct fake_disk *disk;
    struct broker_options options;
    struct policy policy;
    uint64_t capacity;    /* of the disk, while nobody else fills it */
    unsigned send_weight; /* against the others': some runs build a backlog, and some keep up */

    struct model model;
    struct sent *sent; /* by message number, from 1 */
    size_t sent_count;
    size_t sent_capacity;
    size_t extra_queue; /* its thing */
    struct branch *branches;
    size_t branch_count;
    size_t branch_capacity;

    /* These end with the process. */
    struct broker *broker;
    struct client *client;
    struct session *session;
    struct worker workers[WORKERS];
    uint64_t last_serial;
    struct reader_of_large readers[DOWNLOADS];
    struct transaction *local;
    struct steps local_steps;
    bool branch_open; /* the last one */
    struct scan *scan;
    int scanned_queue;
    bool scan_over;
};

/* world.c */
void sim_run(struct campaign *campaign, uint64_t seed, unsigned lives);
_Noreturn void sim_fail(const struct sim *sim, const char *format, ...) PRINTF_LIKE(2, 3);
void sim_trace(const struct sim *sim, const char *format, ...) PRINTF_LIKE(2, 3);
/* Ends an action in the model with the broker's ticket for it. */
void sim_claim(struct sim *sim);
/* Whether the process is as good as dead. */
bool sim_doomed(const struct sim *sim);
struct queue *sim_queue(const struct sim *sim, int queue);

static inline size_t sim_below(struct sim *sim, size_t limit)
{
    return random_next(&sim->random) % limit;
}

static inline bool sim_one_in(struct sim *sim, size_t odds)
{
    return sim_below(sim, odds) == 0;
}

static inline void sim_count(const struct sim *sim, enum counter counter)
{
    sim->campaign->counts[counter]++;
}

static inline struct thing *sim_thing(const struct sim *sim, size_t thing)
{
    return &sim->model.things[thing];
}

/* producer.c */
/* `steps` belongs to the transaction, if there is one. */
void produce(struct sim *sim, struct transaction *transaction, struct steps *steps);
void produce_duplicate(struct sim *sim);
/* The thing that a message in this queue is, having checked that it was sent just so. */
size_t identify(struct sim *sim, struct message *message, int queue);
void read_large(struct sim *sim, struct message *message, size_t number);
void stop_reading_large(struct sim *sim);

/* consumer.c */
void worker_open(struct worker *worker, int queue, enum manner manner, size_t window);
void worker_close(struct worker *worker, enum outcome outcome);
/* Takes one delivery off the worker's hands. */
struct delivery *worker_take(struct worker *worker, size_t place);
void worker_settle(struct worker *worker, size_t place, enum outcome outcome);
enum outcome choose_outcome(struct sim *sim);
/* Applies the contract. A negative delay stands for the policy's. */
void expect_outcome(struct sim *sim, size_t thing, enum outcome outcome, int64_t wished_delay_ms);
enum place place_of_queue(int queue);

/* transactions.c */
void steps_add(struct steps *steps, struct step step);
void transact_locally(struct sim *sim);
void transact_with_xa(struct sim *sim);
/* Ends every transaction and branch, one way or the other. */
void finish_transactions(struct sim *sim);
struct xid branch_xid(const size_t *number);

/* operator.c */
void operate(struct sim *sim);
/* Looks at everything that a restarted broker holds. False if it died meanwhile. */
bool audit(struct sim *sim);

#endif
