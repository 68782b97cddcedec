/* The thread that turns the loop while its owner is held up in a job. */
#include "base/util.h"
#include "server/stand_in.h"

#include <ev.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

struct rig {
    struct ev_loop *ev;
    struct stand_in *stand_in;
    struct job job;
    sem_t turned;
    unsigned sleep_us;
    volatile int holders; /* of the loop */
    bool shared;
};

/* Nothing but the recall ends its poll. */
static void turn(void *context)
{
    struct rig *rig = context;

    rig->shared |= ++rig->holders != 1;
    sem_post(&rig->turned);
    ev_run(rig->ev, EVRUN_ONCE);
    rig->holders--;
}

static void hang_until_the_loop_turns(struct job *job)
{
    sem_wait(&CONTAINER_OF(job, struct rig, job)->turned);
}

static void take_a_while(struct job *job)
{
    usleep(CONTAINER_OF(job, struct rig, job)->sleep_us);
}

static void cover(struct rig *rig, void (*work)(struct job *job))
{
    while (sem_trywait(&rig->turned) == 0)
        continue;
    rig->job.work = work;
    rig->holders--;
    stand_in_cover(rig->stand_in, &rig->job);
    assert_int_equal(++rig->holders, 1);
    assert_false(rig->shared);
}

static void test_the_loop_turns_during_any_job_that_hangs_and_never_twice_at_once(void **state)
{
    struct rig rig = {.ev = ev_loop_new(EVFLAG_NOENV), .holders = 1};

    (void)state;
    sem_init(&rig.turned, 0, 0);
    rig.stand_in = stand_in_open(rig.ev, turn, &rig);
    /* Jobs and pauses of all lengths around the stand-in's own, so that its every step meets one. */
    for (unsigned round = 0; round < 300; round++) {
        rig.sleep_us = round * 37 % 2400;
        cover(&rig, take_a_while);
        usleep(round * 53 % 2400);
        cover(&rig, hang_until_the_loop_turns);
    }
    stand_in_close(&rig.stand_in);
    sem_destroy(&rig.turned);
    ev_loop_destroy(rig.ev);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_loop_turns_during_any_job_that_hangs_and_never_twice_at_once),
    };

    /* A stand-in that never comes is a failure, not a wait. */
    alarm(120);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
