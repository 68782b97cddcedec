#include "server/lanes.h"

#include "server/vigil.h"

#include <ev.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#define LANE_THREADS_MAX 4

struct pool {
    struct lanes *lanes;
    sem_t wake; /* a condition variable would cost one more system call for each job */
    pthread_mutex_t mutex;
    struct list waiting;
    struct list finished;
    /* Only the loop's thread uses the rest. */
    size_t unfinished;
    size_t thread_count;
    size_t thread_limit;
    pthread_t threads[LANE_THREADS_MAX];
};

struct lanes {
    struct ev_loop *ev;
    ev_async finished;
    struct pool pools[LANE_COUNT];
};

static void pool_await_wake(struct pool *pool, struct vigil *vigil)
{
    bool woken = false;

    vigil_note_idle(vigil);
    while (!woken && vigil_goes_on(vigil))
        woken = sem_trywait(&pool->wake) == 0;
    while (!woken)
        woken = sem_wait(&pool->wake) == 0;
    if (pool == &pool->lanes->pools[LANE_JOURNAL])
        vigil_note_work(vigil);
}

/* A wake-up without a job ends the thread. */
static struct job *pool_await_job(struct pool *pool, struct vigil *vigil)
{
    pool_await_wake(pool, vigil);
    pthread_mutex_lock(&pool->mutex);
    struct job *job = list_pop(&pool->waiting, struct job, link);

    pthread_mutex_unlock(&pool->mutex);
    return job;
}

static void *pool_run(void *context)
{
    struct pool *pool = context;
    struct vigil vigil = {0};

    for (struct job *job; (job = pool_await_job(pool, &vigil)) != NULL;) {
        job->work(job);
        pthread_mutex_lock(&pool->mutex);
        list_append(&pool->finished, &job->link);
        pthread_mutex_unlock(&pool->mutex);
        ev_async_send(pool->lanes->ev, &pool->lanes->finished);
    }
    return NULL;
}

bool thread_start(pthread_t *thread_r, void *(*run)(void *context), void *context)
{
    sigset_t all;
    sigset_t former;

    /* Signals are for the loop, and must not interrupt a write or a sync. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &former);
    bool started = pthread_create(thread_r, NULL, run, context) == 0;

    pthread_sigmask(SIG_SETMASK, &former, NULL);
    return started;
}

static void pool_add_thread(struct pool *pool)
{
    pool->thread_count += thread_start(&pool->threads[pool->thread_count], pool_run, pool);
    ASSERT(pool->thread_count > 0);
}

void lanes_submit(struct lanes *lanes, enum lane lane, struct job *job)
{
    struct pool *pool = &lanes->pools[lane];

    pthread_mutex_lock(&pool->mutex);
    list_append(&pool->waiting, &job->link);
    pthread_mutex_unlock(&pool->mutex);
    sem_post(&pool->wake);
    pool->unfinished++;
    if (pool->thread_count < MIN(pool->unfinished, pool->thread_limit))
        pool_add_thread(pool);
}

static void pool_collect(struct pool *pool)
{
    struct list finished;

    list_init(&finished);
    pthread_mutex_lock(&pool->mutex);
    list_splice(&finished, &pool->finished);
    pthread_mutex_unlock(&pool->mutex);
    for (struct job *job; (job = list_pop(&finished, struct job, link)) != NULL;) {
        pool->unfinished--;
        job->done(job);
    }
}

static void lanes_on_finished(struct ev_loop *ev, ev_async *watcher, int events)
{
    struct lanes *lanes = CONTAINER_OF(watcher, struct lanes, finished);

    (void)ev, (void)events;
    for (size_t i = 0; i < LANE_COUNT; i++) {
        if (lanes->pools[i].unfinished > 0)
            pool_collect(&lanes->pools[i]);
    }
}

struct lanes *lanes_open(struct ev_loop *ev)
{
    /* Hashing gets at most half of the cores, so that a storm of logins leaves the others to messages. */
    long half_of_cores = sysconf(_SC_NPROCESSORS_ONLN) / 2;
    const size_t limits[LANE_COUNT] = {
        [LANE_JOURNAL] = 1,
        [LANE_DISK] = LANE_THREADS_MAX,
        [LANE_COMPUTE] = (size_t)MIN(MAX(half_of_cores, 1), LANE_THREADS_MAX),
    };
    struct lanes *lanes = xcalloc(1, sizeof(*lanes));

    lanes->ev = ev;
    for (size_t i = 0; i < LANE_COUNT; i++) {
        struct pool *pool = &lanes->pools[i];

        pool->lanes = lanes;
        pool->thread_limit = limits[i];
        pthread_mutex_init(&pool->mutex, NULL);
        sem_init(&pool->wake, 0, 0);
        list_init(&pool->waiting);
        list_init(&pool->finished);
    }
    ev_async_init(&lanes->finished, lanes_on_finished);
    ev_async_start(ev, &lanes->finished);
    return lanes;
}

bool lanes_idle(const struct lanes *lanes)
{
    size_t unfinished = 0;

    for (size_t i = 0; i < LANE_COUNT; i++)
        unfinished += lanes->pools[i].unfinished;
    return unfinished == 0;
}

static void pool_close(struct pool *pool)
{
    for (size_t i = 0; i < pool->thread_count; i++)
        sem_post(&pool->wake);
    for (size_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    sem_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->mutex);
}

void lanes_close(struct lanes **lanes)
{
    ASSERT(lanes_idle(*lanes));
    for (size_t i = 0; i < LANE_COUNT; i++)
        pool_close(&(*lanes)->pools[i]);
    ev_async_stop((*lanes)->ev, &(*lanes)->finished);
    free(*lanes);
    *lanes = NULL;
}
