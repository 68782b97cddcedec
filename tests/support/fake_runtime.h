/* A runtime on one thread, whose clock moves and whose jobs run only when a test says so. */
#ifndef SUPPORT_FAKE_RUNTIME_H
#define SUPPORT_FAKE_RUNTIME_H

#include "base/runtime.h"

#define FAKE_START_WALL_MS INT64_C(1800000000000)

struct fake_runtime {
    struct runtime runtime;
    struct random order;
    struct list queued[LANE_COUNT];
    struct list worked[LANE_COUNT]; /* their `done` is still to run */
    /* Optional: ends a turn of the loop, as the server would. The last two functions below call it. */
    void (*turn)(void *context);
    void *context;
};

void fake_runtime_init(struct fake_runtime *fake, uint64_t seed);
/* Forgets all jobs without touching them, as the end of a process does. */
void fake_runtime_drop_jobs(struct fake_runtime *fake);
void fake_runtime_free(struct fake_runtime *fake);

bool fake_runtime_has_jobs(const struct fake_runtime *fake);
/* Runs the oldest job of a lane, both halves. False if there is none. */
bool fake_runtime_run_lane(struct fake_runtime *fake, enum lane lane);
/* Runs one half of one job, chosen by the seed; LANE_JOURNAL keeps its order. False if there is none. */
bool fake_runtime_step(struct fake_runtime *fake);
/* Moves both clocks and does nothing else. */
void fake_runtime_skip(struct fake_runtime *fake, int64_t ms);

/* Runs turns, due timers and jobs, in a seeded order, until nothing is left to do at this instant. */
void fake_runtime_settle(struct fake_runtime *fake);
/* Moves the clocks forward, stopping to settle at every timer on the way, and at the end. */
void fake_runtime_advance(struct fake_runtime *fake, int64_t ms);

#endif
