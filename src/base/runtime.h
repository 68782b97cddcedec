/* Everything that the broker takes from the outside world, but for sockets and files: time, randomness and
 * other threads. The server fills it from the system, and tests fill it with fakes. */
#ifndef BASE_RUNTIME_H
#define BASE_RUNTIME_H

#include "base/heap.h"
#include "base/list.h"
#include "base/random.h"

/* `work` runs on another thread and touches only the job's own data. `done` then runs on the loop. */
struct job {
    struct list link;
    void (*work)(struct job *job);
    void (*done)(struct job *job);
    bool brief; /* of LANE_JOURNAL: it is likely to take no longer than a few wake-ups */
};

enum lane {
    LANE_JOURNAL, /* one thread, in order: appends and syncs */
    LANE_DISK,    /* reads, checkpoints and compaction, in any order */
    LANE_COMPUTE, /* password hashing, kept apart so that logins never hold up reads */
    LANE_COUNT,
};

struct runtime {
    int64_t now_ms;         /* monotonic: for every wait */
    int64_t wall_ms;        /* since the epoch: for what clients and the journal see */
    int64_t hurry_until_ms; /* until then there is traffic that should not wait for even a brief job */
    struct random random;
    struct heap timers;
    /* Never calls `done` before it returns. */
    void (*submit)(struct runtime *runtime, enum lane lane, struct job *job);
};

/* A zeroed timer is stopped. */
struct timer {
    struct heap_node node;
    void (*fire)(struct timer *timer);
};

/* Fires once, when now_ms reaches `due_ms`. Starting a running timer moves it. */
void timer_start(struct runtime *runtime, struct timer *timer, int64_t due_ms, void (*fire)(struct timer *));
void timer_stop(struct runtime *runtime, struct timer *timer);

static inline bool timer_running(const struct timer *timer)
{
    return timer->node.place != 0;
}

/* Fires the timers that are due. */
void runtime_fire_timers(struct runtime *runtime);
/* When the next timer is due, or INT64_MAX. */
int64_t runtime_next_due_ms(const struct runtime *runtime);

#endif
