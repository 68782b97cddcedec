#include "base/runtime.h"

void timer_start(struct runtime *runtime, struct timer *timer, int64_t due_ms, void (*fire)(struct timer *))
{
    timer->fire = fire;
    heap_set(&runtime->timers, &timer->node, due_ms);
}

void timer_stop(struct runtime *runtime, struct timer *timer)
{
    heap_remove(&runtime->timers, &timer->node);
}

void runtime_fire_timers(struct runtime *runtime)
{
    /* Bounded, so that a timer that restarts itself at once cannot starve the sockets. */
    for (size_t left = runtime->timers.count; left > 0 && runtime_next_due_ms(runtime) <= runtime->now_ms;
         left--) {
        struct timer *timer = CONTAINER_OF(heap_first(&runtime->timers), struct timer, node);

        timer_stop(runtime, timer);
        timer->fire(timer);
    }
}

int64_t runtime_next_due_ms(const struct runtime *runtime)
{
    const struct heap_node *first = heap_first(&runtime->timers);

    return first != NULL ? first->key : INT64_MAX;
}
