/* The real struct runtime: libev, the system's clocks and the lanes' threads. */
#ifndef SERVER_LOOP_H
#define SERVER_LOOP_H

#include "base/error.h"
#include "server/lanes.h"
#include "server/stand_in.h"
#include "server/vigil.h"

#include <ev.h>

struct loop {
    struct runtime runtime;
    struct ev_loop *ev;
    struct lanes *lanes;
    ev_check awake;
    ev_timer alarm; /* for the runtime's earliest timer */
    int64_t alarm_due_ms;
    struct stand_in *stand_in; /* or NULL, and then every job goes to its lane */
    struct job *kept;          /* a brief one, for the next poll to run or pass on */
    struct vigil vigil;
};

bool loop_open(struct loop *loop, struct error *error);
/* The lanes must be idle. */
void loop_close(struct loop *loop);

/* Runs the callbacks of watchers and finished jobs, and then the timers that are due. With `may_sleep` it
 * first waits until there is one. */
void loop_poll(struct loop *loop, bool may_sleep);
/* Call it after reading from a peer. A wait that the input starts must not count from before its arrival. */
void loop_refresh_clocks(struct loop *loop);

#endif
