#include "server/loop.h"

#include "base/clock.h"
#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>

#define CLOCK_STEP_REPORTED_MS 2000

void loop_refresh_clocks(struct loop *loop)
{
    struct runtime *runtime = &loop->runtime;
    int64_t former_offset_ms = runtime->wall_ms - runtime->now_ms;

    runtime->now_ms = clock_monotonic_ns() / 1000000;
    runtime->wall_ms = clock_wall_ms();
    int64_t step_ms = runtime->wall_ms - runtime->now_ms - former_offset_ms;

    if (former_offset_ms != 0 && imaxabs(step_ms) >= CLOCK_STEP_REPORTED_MS)
        log_warning("the system clock has stepped by %+" PRId64
                    " ms; expiry follows it, while waits that have begun keep their length",
                    step_ms);
}

static void loop_on_awake(struct ev_loop *ev, ev_check *watcher, int events)
{
    (void)ev, (void)events;
    loop_refresh_clocks(CONTAINER_OF(watcher, struct loop, awake));
}

static void loop_on_alarm(struct ev_loop *ev, ev_timer *watcher, int events)
{
    (void)ev, (void)events;
    CONTAINER_OF(watcher, struct loop, alarm)->alarm_due_ms = INT64_MAX;
}

static void loop_submit(struct runtime *runtime, enum lane lane, struct job *job)
{
    struct loop *loop = CONTAINER_OF(runtime, struct loop, runtime);

    if (lane == LANE_JOURNAL && job->brief && loop->stand_in != NULL &&
        runtime->now_ms >= runtime->hurry_until_ms)
        loop->kept = job;
    else
        lanes_submit(loop->lanes, lane, job);
}

bool loop_open(struct loop *loop, struct error *error)
{
    *loop = (struct loop){.runtime.submit = loop_submit, .alarm_due_ms = INT64_MAX};
    if (getrandom(&loop->runtime.random, sizeof(loop->runtime.random), 0) < 0)
        return error_set(error, ERROR_IO, "cannot draw a random number: %s", strerror(errno));
    /* A signal that is read from a descriptor interrupts no sync, and reaches the stand-in too. */
    loop->ev = ev_loop_new(EVFLAG_NOENV | EVFLAG_SIGNALFD);
    if (loop->ev == NULL)
        return error_set(error, ERROR_IO, "cannot create the event loop: %s", strerror(errno));
    loop->lanes = lanes_open(loop->ev);
    ev_init(&loop->alarm, loop_on_alarm);
    ev_check_init(&loop->awake, loop_on_awake);
    ev_set_priority(&loop->awake, EV_MAXPRI);
    ev_check_start(loop->ev, &loop->awake);
    loop_refresh_clocks(loop);
    return true;
}

void loop_close(struct loop *loop)
{
    lanes_close(&loop->lanes);
    ev_loop_destroy(loop->ev);
    heap_free(&loop->runtime.timers);
}

static void loop_set_alarm(struct loop *loop, int64_t due_ms)
{
    if (due_ms == loop->alarm_due_ms)
        return;
    loop->alarm_due_ms = due_ms;
    ev_timer_stop(loop->ev, &loop->alarm);
    if (due_ms == INT64_MAX)
        return;
    double after_s = (double)due_ms / 1e3 - (double)clock_monotonic_ns() / 1e9;

    ev_now_update(loop->ev);
    ev_timer_set(&loop->alarm, after_s, 0);
    ev_timer_start(loop->ev, &loop->alarm);
}

/* Returns whether it has run the job, which it does if the loop has nothing else to do. */
static bool loop_dispose_of_kept(struct loop *loop, bool idle)
{
    struct job *job = loop->kept;

    loop->kept = NULL;
    if (!idle) {
        lanes_submit(loop->lanes, LANE_JOURNAL, job);
        return false;
    }

    vigil_note_work(&loop->vigil);
    stand_in_cover(loop->stand_in, job);
    vigil_note_idle(&loop->vigil);
    loop_refresh_clocks(loop);
    job->done(job);
    return true;
}

void loop_poll(struct loop *loop, bool may_sleep)
{
    /* Its confirms go first. Input is read while they travel. */
    if (loop->kept != NULL && loop_dispose_of_kept(loop, may_sleep))
        return;
    int64_t due_ms = runtime_next_due_ms(&loop->runtime);

    /* libev would run an event that was fed to it and then sleep all the same. */
    may_sleep = may_sleep && due_ms > loop->runtime.now_ms && ev_pending_count(loop->ev) == 0 &&
                !vigil_goes_on(&loop->vigil);
    if (may_sleep)
        loop_set_alarm(loop, due_ms);
    ev_run(loop->ev, may_sleep ? EVRUN_ONCE : EVRUN_NOWAIT);
    /* After the reads, so that a stall of ours is not taken for a peer's silence. */
    runtime_fire_timers(&loop->runtime);
}
