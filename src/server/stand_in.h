/* Waking a thread can take half as long as a sync, so the loop's thread may do a short job itself. Should the
 * disk then hang, the stand-in thread turns the loop until that job is back. Only one of the two ever has the
 * loop. */
#ifndef SERVER_STAND_IN_H
#define SERVER_STAND_IN_H

#include "base/runtime.h"

struct ev_loop;
struct stand_in;

/* `turn` polls `ev` once, and does all that follows from it. */
struct stand_in *stand_in_open(struct ev_loop *ev, void (*turn)(void *context), void *context);
/* Runs the job's `work` on this thread. Any number of turns may pass meanwhile, so call it between two. */
void stand_in_cover(struct stand_in *stand_in, struct job *job);
void stand_in_close(struct stand_in **stand_in);

#endif
