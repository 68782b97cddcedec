#include "server/lanes.h"

#include "base/clock.h"

#include <ev.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#define LANE_THREADS_MAX 4
/* About a confirm's trip to a client on this machine, and the next message's trip back. */
#define LINGER_NS 150000
#define QUICK_SYNC_NS 200000
#define CROWDED_NS 1000000
#define LINGER_BAN_NS 100000000

struct linger {
    bool pays; /* the last job came soon after the one before */
    int64_t banned_until_ns;
};

struct pool {
    struct lanes *lanes;
    sem_t wake; /* a condition variable would cost one more system call for each job */
    pthread_mutex_t mutex;
    struct list waiting;
    struct list finished;
    /* Only the loop's thread uses the rest. */
    size_t unfinished;
    int64_t submitted_ns;
    int64_t last_job_ns; /* from its submission until it was collected */
    size_t thread_count;
    size_t thread_limit;
    pthread_t threads[LANE_THREADS_MAX];
};

struct lanes {
    struct ev_loop *ev;
    ev_async finished;
    struct pool pools[LANE_COUNT];
};

/* Waking a sleeping core can take half as long as a sync. So while batches follow each other closely, as they
 * do for a producer that waits for each confirm, the journal's thread stays awake for the next. */
static void pool_await_wake(struct pool *pool, struct linger *linger)
{
    int64_t start_ns = clock_monotonic_ns();
    bool woken = false;

    if (linger->pays && start_ns >= linger->banned_until_ns) {
        while (!(woken = sem_trywait(&pool->wake) == 0) && clock_monotonic_ns() - start_ns < LINGER_NS)
            sched_yield();
        /* Another program took the core. Where cores are short, a sleeper gets one back sooner. */
        if (clock_monotonic_ns() - start_ns > CROWDED_NS)
            linger->banned_until_ns = start_ns + LINGER_BAN_NS;
    }
    while (!woken)
        woken = sem_wait(&pool->wake) == 0;
    linger->pays = pool == &pool->lanes->pools[LANE_JOURNAL] && clock_monotonic_ns() - start_ns < LINGER_NS;
}

/* A wake-up without a job ends the thread. */
static struct job *pool_await_job(struct pool *pool, struct linger *linger)
{
    pool_await_wake(pool, linger);
    pthread_mutex_lock(&pool->mutex);
    struct job *job = list_pop(&pool->waiting, struct job, link);

    pthread_mutex_unlock(&pool->mutex);
    return job;
}

static void *pool_run(void *context)
{
    struct pool *pool = context;
    struct linger linger = {0};

    for (struct job *job; (job = pool_await_job(pool, &linger)) != NULL;) {
        job->work(job);
        pthread_mutex_lock(&pool->mutex);
        list_append(&pool->finished, &job->link);
        pthread_mutex_unlock(&pool->mutex);
        ev_async_send(pool->lanes->ev, &pool->lanes->finished);
    }
    return NULL;
}

static void pool_add_thread(struct pool *pool)
{
    sigset_t all;
    sigset_t former;

    /* Signals are for the loop, and must not interrupt a write or a sync. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &former);
    if (pthread_create(&pool->threads[pool->thread_count], NULL, pool_run, pool) == 0)
        pool->thread_count++;
    pthread_sigmask(SIG_SETMASK, &former, NULL);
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
    pool->submitted_ns = clock_monotonic_ns();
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
        pool->last_job_ns = clock_monotonic_ns() - pool->submitted_ns;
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

bool lanes_sync_imminent(const struct lanes *lanes)
{
    const struct pool *pool = &lanes->pools[LANE_JOURNAL];

    return pool->unfinished > 0 && pool->last_job_ns < QUICK_SYNC_NS &&
           clock_monotonic_ns() - pool->submitted_ns < QUICK_SYNC_NS;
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
