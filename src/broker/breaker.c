/* The outage breaker. When nearly every distinct message fails, the fault is not theirs: failures stop
 * costing attempts, and single probes go out until one succeeds. After the grace period the probes cost
 * attempts again, so that a queue of nothing but poison drains slowly.
 *
 * With few attempts and no delay, a message can be exhausted before enough others have failed to tell. It
 * then waits on probation while others are tried: a success condemns it, and an outage forgives it. */
#include "broker/internal.h"

#define FAILURES_TO_OPEN (BREAKER_WINDOW - 1)
#define PROBE_GAP_MIN_MS 100
#define PROBE_GAP_MAX_MS 2000
#define PROBATION_CHECK_MS 50

static struct breaker *breaker_of(struct queue *queue)
{
    if (queue->breaker == NULL) {
        queue->breaker = xcalloc(1, sizeof(*queue->breaker));
        queue->breaker->queue = queue;
    }
    return queue->breaker;
}

/* Returns how many of the last distinct messages have failed. */
static size_t record(struct breaker *breaker, uint64_t key, bool failed)
{
    size_t at = breaker->next;
    size_t failures = 0;

    for (size_t i = 0; i < BREAKER_WINDOW; i++) {
        if (breaker->recent[i].key == key)
            at = i;
    }
    if (breaker->recent[at].key != key)
        breaker->next = (at + 1) % BREAKER_WINDOW;
    breaker->recent[at].key = key;
    breaker->recent[at].failed = failed;
    for (size_t i = 0; i < BREAKER_WINDOW; i++)
        failures += breaker->recent[i].failed;
    return failures;
}

static void end_probation(struct breaker *breaker, bool forgive)
{
    struct queue *queue = breaker->queue;

    timer_stop(queue->broker->runtime, &breaker->probation_timer);
    for (size_t i = 0; i < breaker->probation_count; i++) {
        struct entry *entry = entry_of(tree_find(&queue->waiting, breaker->probation[i]));

        if (entry == NULL || !entry->on_probation)
            continue;
        entry_hold(queue, entry);
        entry->on_probation = false;
        entry->failures -= forgive;
        if (forgive)
            retry_wait(queue, entry, 0);
        else
            dead_letter(queue, entry, CAUSE_ATTEMPTS, NULL, false);
    }
    breaker->probation_count = 0;
}

/* Whether other messages are about to show if there is an outage. */
static bool evidence_coming(const struct queue *queue, uint64_t own_held)
{
    return queue->consumer_count > 0 &&
           queue_ready(queue).count + queue->amounts[PLACE_HELD].count > own_held;
}

static void check_probation(struct timer *timer)
{
    struct breaker *breaker = CONTAINER_OF(timer, struct breaker, probation_timer);
    struct queue *queue = breaker->queue;
    struct runtime *runtime = queue->broker->runtime;

    if (evidence_coming(queue, 0) &&
        runtime->now_ms - breaker->probation_since_ms < queue->policy.retry.outage_grace_ms)
        timer_start(runtime, timer, runtime->now_ms + PROBATION_CHECK_MS, check_probation);
    else
        end_probation(breaker, false);
}

bool breaker_reprieves(struct queue *queue, struct entry *entry)
{
    struct breaker *breaker = breaker_of(queue);
    struct runtime *runtime = queue->broker->runtime;

    if (breaker->open || breaker->probation_count == BREAKER_WINDOW || !evidence_coming(queue, 1))
        return false;
    if (breaker->probation_count == 0) {
        breaker->probation_since_ms = runtime->now_ms;
        timer_start(runtime, &breaker->probation_timer, runtime->now_ms + PROBATION_CHECK_MS,
                    check_probation);
    }
    breaker->probation[breaker->probation_count++] = entry->node.key;
    entry->on_probation = true;
    /* Its own wait only matters after a restart, which gives it one more attempt. */
    retry_wait(queue, entry,
               add_saturating(queue->policy.retry.outage_grace_ms, 2 * (int64_t)PROBATION_CHECK_MS));
    return true;
}

static void allow_probe(struct timer *timer)
{
    struct queue *queue = CONTAINER_OF(timer, struct breaker, probe_timer)->queue;

    /* The circle through the returned entries starts again once a consumer has come to its end. */
    list_each (consumer, &queue->consumers, struct consumer, queue_link) {
        for (unsigned level = 0; level < PRIORITY_COUNT && !consumer->options.browse; level++) {
            struct tree_node *next = tree_ceiling(&queue->returned, consumer->cursors[level].returned);

            if (next == NULL || key_level(next->key) != level || consumer->filter != NULL)
                consumer->cursors[level].returned = 0;
        }
    }
    queue_wake(queue);
}

void breaker_note_probe(struct queue *queue)
{
    struct breaker *breaker = queue->breaker;
    struct runtime *runtime = queue->broker->runtime;

    timer_start(runtime, &breaker->probe_timer, runtime->now_ms + breaker->probe_gap_ms, allow_probe);
    breaker->probe_gap_ms = MIN(breaker->probe_gap_ms * 2, PROBE_GAP_MAX_MS);
}

bool breaker_note_failure(struct queue *queue, const struct entry *entry)
{
    if (!queue->policy.retry.outage_breaker)
        return true;

    struct breaker *breaker = breaker_of(queue);
    int64_t now_ms = queue->broker->runtime->now_ms;

    if (!breaker->open && record(breaker, entry->node.key, true) >= FAILURES_TO_OPEN) {
        log_warning("queue %.*s: nearly every message fails; the outage breaker is open",
                    STR_ARG(queue->spec.name));
        breaker->open = true;
        breaker->opened_ms = now_ms;
        breaker->probe_gap_ms = PROBE_GAP_MIN_MS;
        breaker_note_probe(queue);
        end_probation(breaker, true);
    }
    return !breaker->open || now_ms - breaker->opened_ms >= queue->policy.retry.outage_grace_ms;
}

void breaker_note_success(struct queue *queue, const struct entry *entry)
{
    struct breaker *breaker = breaker_of(queue);

    if (breaker->open) {
        log_info("queue %.*s: a message has succeeded; the outage breaker is closed",
                 STR_ARG(queue->spec.name));
        breaker_reset(queue);
        return;
    }
    record(breaker, entry->node.key, false);
    end_probation(breaker, false);
}

void breaker_reset(struct queue *queue)
{
    struct breaker *breaker = queue->breaker;

    if (breaker == NULL)
        return;
    end_probation(breaker, true);
    timer_stop(queue->broker->runtime, &breaker->probe_timer);
    free(breaker);
    queue->breaker = NULL;
    cursors_rewind(queue);
}
