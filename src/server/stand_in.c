#include "server/stand_in.h"

#include "server/lanes.h"

#include <ev.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* The loop goes without a thread for at most twice this long. A timer for each job would cost a tenth of it.
 */
#define WATCH_US 1000

struct stand_in {
    struct ev_loop *ev;
    void (*turn)(void *context);
    void *context;
    pthread_t thread;
    pthread_mutex_t loop; /* held by the thread that has it */
    ev_async recall;
    sem_t wake;
    atomic_bool watching;
    atomic_uint jobs;
    atomic_bool away;
    atomic_bool closing;
};

/* Returns once no job has begun for a while, with the number of the last. */
static unsigned stand_in_watch(struct stand_in *stand_in)
{
    unsigned seen;

    do {
        seen = stand_in->jobs;
        usleep(WATCH_US);
    } while (stand_in->jobs != seen);
    if (pthread_mutex_trylock(&stand_in->loop) == 0) {
        while (stand_in->away)
            stand_in->turn(stand_in->context);
        pthread_mutex_unlock(&stand_in->loop);
    }
    return seen;
}

static void *stand_in_run(void *context)
{
    struct stand_in *stand_in = context;

    for (unsigned seen = 0; !stand_in->closing; seen = stand_in_watch(stand_in)) {
        stand_in->watching = false;
        /* A job that began just now may have found it still watching, and so not wake it. */
        if (stand_in->jobs == seen || atomic_exchange(&stand_in->watching, true))
            sem_wait(&stand_in->wake);
    }
    return NULL;
}

/* Ending the poll is the point. */
static void stand_in_on_recall(struct ev_loop *ev, ev_async *watcher, int events)
{
    (void)ev, (void)watcher, (void)events;
}

struct stand_in *stand_in_open(struct ev_loop *ev, void (*turn)(void *context), void *context)
{
    struct stand_in *stand_in = xcalloc(1, sizeof(*stand_in));

    stand_in->ev = ev;
    stand_in->turn = turn;
    stand_in->context = context;
    sem_init(&stand_in->wake, 0, 0);
    pthread_mutex_init(&stand_in->loop, NULL);
    pthread_mutex_lock(&stand_in->loop);
    ev_async_init(&stand_in->recall, stand_in_on_recall);
    ev_async_start(ev, &stand_in->recall);
    ASSERT(thread_start(&stand_in->thread, stand_in_run, stand_in));
    return stand_in;
}

void stand_in_cover(struct stand_in *stand_in, struct job *job)
{
    stand_in->away = true;
    pthread_mutex_unlock(&stand_in->loop);
    stand_in->jobs++;
    if (!atomic_exchange(&stand_in->watching, true))
        sem_post(&stand_in->wake);
    job->work(job);
    stand_in->away = false;
    if (pthread_mutex_trylock(&stand_in->loop) == 0)
        return;
    ev_async_send(stand_in->ev, &stand_in->recall);
    pthread_mutex_lock(&stand_in->loop);
}

void stand_in_close(struct stand_in **stand_in_p)
{
    struct stand_in *stand_in = *stand_in_p;

    if (stand_in == NULL)
        return;
    *stand_in_p = NULL;
    stand_in->closing = true;
    sem_post(&stand_in->wake);
    pthread_join(stand_in->thread, NULL);
    ev_async_stop(stand_in->ev, &stand_in->recall);
    pthread_mutex_unlock(&stand_in->loop);
    pthread_mutex_destroy(&stand_in->loop);
    sem_destroy(&stand_in->wake);
    free(stand_in);
}
