/* The threads behind runtime.submit. Each starts when there is first a job for it. */
#ifndef SERVER_LANES_H
#define SERVER_LANES_H

#include "base/runtime.h"

#include <pthread.h>

struct ev_loop;
struct lanes;

/* The jobs' `done` runs from this loop. */
struct lanes *lanes_open(struct ev_loop *ev);
void lanes_submit(struct lanes *lanes, enum lane lane, struct job *job);
/* Whether every job's `done` has run. */
bool lanes_idle(const struct lanes *lanes);
/* They must be idle. */
void lanes_close(struct lanes **lanes);

/* Starts a thread that takes no signals. */
bool thread_start(pthread_t *thread_r, void *(*run)(void *context), void *context);

#endif
