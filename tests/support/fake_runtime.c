#include "fake_runtime.h"

static void submit(struct runtime *runtime, enum lane lane, struct job *job)
{
    list_append(&CONTAINER_OF(runtime, struct fake_runtime, runtime)->queued[lane], &job->link);
}

void fake_runtime_init(struct fake_runtime *fake, uint64_t seed)
{
    *fake = (struct fake_runtime){
        .runtime = {.now_ms = 1000000, .wall_ms = FAKE_START_WALL_MS, .random = {seed}, .submit = submit},
        .order = {random_mix(seed + 1)},
    };
    fake_runtime_drop_jobs(fake);
}

void fake_runtime_drop_jobs(struct fake_runtime *fake)
{
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        list_init(&fake->queued[lane]);
        list_init(&fake->worked[lane]);
    }
}

void fake_runtime_free(struct fake_runtime *fake)
{
    fake_runtime_drop_jobs(fake);
    heap_free(&fake->runtime.timers);
}

bool fake_runtime_has_jobs(const struct fake_runtime *fake)
{
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        if (!list_empty(&fake->queued[lane]) || !list_empty(&fake->worked[lane]))
            return true;
    }
    return false;
}

bool fake_runtime_run_lane(struct fake_runtime *fake, enum lane lane)
{
    struct job *job = list_pop(&fake->worked[lane], struct job, link);

    if (job == NULL) {
        job = list_pop(&fake->queued[lane], struct job, link);
        if (job == NULL)
            return false;
        job->work(job);
    }
    job->done(job);
    return true;
}

static struct job *take(struct fake_runtime *fake, struct list *jobs, enum lane lane)
{
    struct list *link = jobs->next;

    while (lane != LANE_JOURNAL && link->next != jobs && random_next(&fake->order) % 2 == 0)
        link = link->next;
    list_remove(link);
    return CONTAINER_OF(link, struct job, link);
}

bool fake_runtime_step(struct fake_runtime *fake)
{
    if (!fake_runtime_has_jobs(fake))
        return false;
    for (;;) {
        uint64_t choice = random_next(&fake->order);
        enum lane lane = (enum lane)(choice / 2 % LANE_COUNT);

        if (choice % 2 == 0 && !list_empty(&fake->queued[lane])) {
            struct job *job = take(fake, &fake->queued[lane], lane);

            job->work(job);
            list_append(&fake->worked[lane], &job->link);
            return true;
        }
        if (choice % 2 == 1 && !list_empty(&fake->worked[lane])) {
            struct job *job = take(fake, &fake->worked[lane], lane);

            job->done(job);
            return true;
        }
    }
}

void fake_runtime_skip(struct fake_runtime *fake, int64_t ms)
{
    fake->runtime.now_ms += ms;
    fake->runtime.wall_ms += ms;
}

void fake_runtime_settle(struct fake_runtime *fake)
{
    struct runtime *runtime = &fake->runtime;

    do {
        runtime_fire_timers(runtime);
        if (fake->turn != NULL)
            fake->turn(fake->context);
    } while (fake_runtime_step(fake) || runtime_next_due_ms(runtime) <= runtime->now_ms);
}

void fake_runtime_advance(struct fake_runtime *fake, int64_t ms)
{
    struct runtime *runtime = &fake->runtime;
    int64_t end_ms = runtime->now_ms + ms;

    fake_runtime_settle(fake);
    while (runtime->now_ms < end_ms) {
        int64_t due_ms = runtime_next_due_ms(runtime);

        fake_runtime_skip(fake, MIN(due_ms, end_ms) - runtime->now_ms);
        fake_runtime_settle(fake);
    }
}
