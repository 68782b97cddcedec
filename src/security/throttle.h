/* Decides when each login may be checked. A host has one check under way at a time, so that none crowds out
 * the others. Names that have lately failed from a host are checked at a fixed pace, and its other names go
 * ahead of them. If very many names fail, only those that have lately succeeded go ahead. */
#ifndef SECURITY_THROTTLE_H
#define SECURITY_THROTTLE_H

#include "base/map.h"
#include "base/runtime.h"

#define THROTTLE_FREE_FAILURES 3
#define THROTTLE_NAMES_MAX 32 /* failed ones, and as many good ones, for each host */
#define THROTTLE_PACE_MS 10
#define THROTTLE_DELAY_MIN_MS 100
#define THROTTLE_DELAY_MAX_MS 2000
#define THROTTLE_FORGET_MS 60000
#define THROTTLE_PACED_MAX 1000 /* waiting, for each host */
#define THROTTLE_HOSTS_MAX 4096 /* remembered while they have no login under way */

/* A login's place in line. */
struct turn {
    struct list link;
    struct host *host;
    uint32_t name; /* a keyed hash of the user's name */
    bool paced;
};

struct throttle {
    struct runtime *runtime;
    /* Called from a timer. If `granted`, call throttle_leave when the check is over; if not, the line was
     * full and the turn has left it. */
    void (*call)(struct turn *turn, bool granted);
    struct map hosts;
    struct list idle; /* least recent first */
    size_t idle_count;
};

void throttle_init(struct throttle *throttle, struct runtime *runtime, void (*call)(struct turn *, bool));
void throttle_free(struct throttle *throttle);

void throttle_join(struct throttle *throttle, struct turn *turn, const char *host);
/* Records that the check of a granted turn has failed. Returns how long to hold the answer back. */
int64_t throttle_count_failure(struct turn *turn);
void throttle_count_success(struct turn *turn);
/* Ends a wait or a check. Does nothing to a turn that has left. */
void throttle_leave(struct turn *turn);

#endif
