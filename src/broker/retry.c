/* The one place where an outcome becomes a count, a wait or a dead letter. */
#include "broker/internal.h"

#define RELEASE_WAIT_MIN_MS 100

const char *outcome_name(enum outcome outcome)
{
    static const char *const names[OUTCOME_COUNT] = {"ack", "fail", "reject", "release", "lost", "expired"};

    return names[outcome];
}

static struct attempt attempt_of(const struct consumer *consumer, enum outcome outcome, struct str reason)
{
    struct attempt attempt = {.outcome = outcome_name(outcome), .protocol = "", .reason = reason};

    if (consumer != NULL) {
        attempt.protocol = consumer->protocol;
        attempt.consumer = consumer->label;
    }
    return attempt;
}

static bool exhausted(const struct queue *queue, const struct entry *entry)
{
    return queue->policy.retry.max_attempts > 0 && entry->failures >= queue->policy.retry.max_attempts;
}

static int64_t delay_for(struct queue *queue, const struct entry *entry, const struct settlement *settlement)
{
    const struct retry_settings *retry = &queue->policy.retry;

    if (settlement->has_delay && !retry->enforce)
        return retry->max_delay_stated ? MIN(settlement->delay_ms, retry->max_delay_ms)
                                       : settlement->delay_ms;

    /* Jitter is drawn here and journalled, so that a restart keeps the same due time. */
    double swing = random_fraction(&queue->broker->runtime->random) * 2 - 1;

    return retry_delay_ms(retry, MAX(entry->failures, 1), swing);
}

void retry_wait(struct queue *queue, struct entry *entry, int64_t delay_ms)
{
    struct broker *broker = queue->broker;

    /* The clock is read in whole milliseconds; one more keeps the retry from coming early. */
    int64_t wait_ms = delay_ms > 0 ? add_saturating(delay_ms, 1) : 0;

    if (wait_ms > 0 && queue->policy.retry.keep_group_order && entry->message != NULL)
        entry->group = group_hash(entry->message->headers.group);
    journal_state(queue, entry, wait_ms);
    if (entry->durable) {
        queue->failure_ticket = store_ticket(broker->store);
        store_demand(broker->store, queue->failure_ticket);
        broker->retry_awaits_sync |= wait_ms == 0;
    }
    if (wait_ms > 0)
        entry_defer(queue, entry, add_saturating(broker->runtime->now_ms, wait_ms));
    else
        entry_return(queue, entry, entry->durable ? queue->failure_ticket : 0);
}

/* Returns whether it has cost an attempt. */
static bool count_failure(struct queue *queue, struct entry *entry)
{
    bool charged = breaker_note_failure(queue, entry);

    entry->deliveries += entry->deliveries < UINT32_MAX - 1;
    entry->failures += charged && entry->failures < UINT32_MAX;
    return charged;
}

static void fail(struct queue *queue, struct entry *entry, const struct attempt *attempt,
                 const struct settlement *settlement)
{
    bool charged = settlement->counted || count_failure(queue, entry);

    if (!charged || !exhausted(queue, entry)) {
        if (!settlement->counted || attempt->reason.len > 0)
            entry_add_history(queue->broker, entry, attempt);
        retry_wait(queue, entry, delay_for(queue, entry, settlement));
    } else if (queue->policy.retry.outage_breaker) {
        entry_add_history(queue->broker, entry, attempt);
        if (!breaker_reprieves(queue, entry))
            dead_letter(queue, entry, CAUSE_ATTEMPTS, NULL, false);
    } else {
        dead_letter(queue, entry, CAUSE_ATTEMPTS,
                    settlement->counted && attempt->reason.len == 0 ? NULL : attempt, false);
    }
}

static void release(struct queue *queue, struct entry *entry, const struct settlement *settlement)
{
    bool spinning = entry->released && !settlement->accompanied;

    entry->released |= !settlement->accompanied;
    if (spinning)
        retry_wait(queue, entry, MAX(queue->policy.retry.delay_ms, RELEASE_WAIT_MIN_MS));
    else
        entry_return(queue, entry, entry->durable && entry->deliveries > 0 ? queue->failure_ticket : 0);
}

/* The settings may turn a release or a reject into a failure. */
static enum outcome effective_outcome(const struct queue *queue, const struct settlement *settlement)
{
    const struct retry_settings *retry = &queue->policy.retry;

    if ((settlement->outcome == OUTCOME_RELEASE && retry->count_release && !settlement->accompanied) ||
        (settlement->outcome == OUTCOME_REJECT && retry->retry_rejected))
        return OUTCOME_FAIL;
    return settlement->outcome;
}

/* A stop, the broker's or a worker's, is no failure of the message, but the application may have seen it. */
static void interrupt(struct queue *queue, struct entry *entry)
{
    entry->deliveries = MAX(entry->deliveries, 1);
    retry_wait(queue, entry, 0);
}

void retry_settle(struct queue *queue, struct entry *entry, struct consumer *consumer,
                  const struct settlement *settlement)
{
    enum outcome outcome = effective_outcome(queue, settlement);

    queue->counters.outcomes[settlement->outcome]++;
    if (outcome == OUTCOME_ACK || queue->address == NULL) {
        if (consumer != NULL)
            consumer->acknowledged++;
        if (queue->policy.retry.outage_breaker && queue->address != NULL)
            breaker_note_success(queue, entry);
        entry_remove(queue, entry);
        return;
    }
    if (entry->message == NULL || (outcome == OUTCOME_LOST && queue->broker->stopping) ||
        (outcome == OUTCOME_RELEASE && settlement->seen)) {
        interrupt(queue, entry);
        return;
    }

    struct attempt attempt = attempt_of(consumer, settlement->outcome, settlement->reason);

    if (settlement->not_here && consumer != NULL) {
        idmap_put(&consumer->refused, entry->node.key, consumer);
        entry->refused = true;
    }
    if (outcome == OUTCOME_RELEASE) {
        release(queue, entry, settlement);
    } else if (outcome == OUTCOME_EXPIRED) {
        dead_letter(queue, entry, CAUSE_EXPIRED, NULL, true);
    } else if (outcome == OUTCOME_REJECT) {
        entry->deliveries++;
        entry->failures++;
        dead_letter(queue, entry, CAUSE_REJECTED, &attempt, settlement->may_discard);
    } else {
        /* A message that has taken its consumer down stays a suspect, so that it does so alone again. */
        entry->losses = outcome == OUTCOME_LOST ? MAX(entry->losses, 1) : 0;
        entry->released = false;
        fail(queue, entry, &attempt, settlement);
    }
}

bool retry_count_in_place(struct entry *entry, const struct consumer *consumer, struct str reason)
{
    struct queue *queue = consumer->queue;
    struct attempt attempt = attempt_of(consumer, OUTCOME_FAIL, reason);

    count_failure(queue, entry);
    entry_add_history(queue->broker, entry, &attempt);
    journal_state(queue, entry, 0);
    return !exhausted(queue, entry);
}

void retry_suspect(struct queue *queue, struct entry *entry, const struct consumer *consumer,
                   struct str reason)
{
    struct attempt attempt = attempt_of(consumer, OUTCOME_LOST, reason);

    attempt.outcome = "suspect";
    queue->counters.outcomes[OUTCOME_LOST]++;
    entry->deliveries++;
    entry->losses += entry->losses < UINT8_MAX;
    /* Entries come in the order of delivery, so the last one sent ends up here. */
    if (entry->losses > 1)
        queue->prime_suspect = entry->node.key;
    entry_add_history(queue->broker, entry, &attempt);
    retry_wait(queue, entry, 0);
}
