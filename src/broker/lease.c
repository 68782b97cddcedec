/* What a consumer holds: handing an entry over, and getting it back by an outcome, a crash or a time-out. */
#include "base/pool.h"
#include "broker/internal.h"

/* A non-durable delivery is taken as a sign of more to come for this long. */
#define HURRY_MS 10

static struct lease *lease_of(const struct delivery *delivery)
{
    return CONTAINER_OF(delivery, struct lease, delivery);
}

static struct lease *lease_create(struct consumer *consumer, const struct delivery *delivery,
                                  struct entry *entry)
{
    struct lease *lease = pool_alloc(sizeof(*lease));

    *lease = (struct lease){.delivery = *delivery, .consumer = consumer, .entry = entry};
    return lease;
}

static void lease_free(struct lease *lease)
{
    list_remove(&lease->link);
    message_unref(&lease->delivery.message);
    pool_free(lease, sizeof(*lease));
}

void consumer_uncount(struct consumer *consumer, const struct entry *entry)
{
    consumer->held.count--;
    consumer->held.bytes -= entry->message->encoded.len;
    if (consumer->client != NULL)
        consumer->client->held_bytes -= entry->message->encoded.len;
    consumer->suspects -= entry->losses > 0;
    /* It may never poll again. */
    if (consumer->options.pull && consumer->held.count == 0)
        groups_release(consumer);
    /* What it holds may have been the reason why it got nothing. */
    if (list_linked(&consumer->turn_link) && queue_ready(consumer->queue).count > 0)
        queue_wake(consumer->queue);
}

/* The rule for crashes. */
static void lose_entry(struct consumer *consumer, struct entry *entry, bool alone, struct str reason)
{
    struct queue *queue = consumer->queue;

    consumer_uncount(consumer, entry);
    if (alone || queue->address == NULL || queue->broker->stopping)
        retry_settle(queue, entry, consumer, &(struct settlement){.outcome = OUTCOME_LOST, .reason = reason});
    else
        retry_suspect(queue, entry, consumer, reason);
}

/* The leases stay, empty. */
static void lose_entries(struct consumer *consumer, bool alone, struct str reason)
{
    list_each (lease, &consumer->deliveries, struct lease, link) {
        struct entry *entry = lease->entry;

        if (entry == NULL)
            continue;
        lease->entry = NULL;
        lose_entry(consumer, entry, alone, reason);
    }
}

/* Some clients enlist a message as they hand it over. Its transaction can then no longer commit. */
static void lose_enlisted(struct consumer *consumer, bool alone, struct str reason)
{
    struct error why;

    error_set(&why, ERROR_ROLLED_BACK, "the transaction lost a message to ack-timeout");
    list_each (transaction, &consumer->client->transactions, struct transaction, client_link) {
        for (size_t i = 0; !transaction->prepared && i < transaction->count; i++) {
            struct step *step = &transaction->steps[i];

            if (step->kind != STEP_SETTLE || step->consumer != consumer || step->entry == NULL)
                continue;
            lose_entry(consumer, step->entry, alone, reason);
            step->entry = NULL;
            transaction_doom(transaction, &why);
        }
    }
}

static void check_ack_timeout(struct timer *timer)
{
    struct consumer *consumer = CONTAINER_OF(timer, struct consumer, ack_timer);
    struct runtime *runtime = consumer->queue->broker->runtime;
    int64_t timeout_ms = consumer->queue->policy.retry.ack_timeout_ms;
    int64_t due_ms = add_saturating(consumer->alive_ms + 1, timeout_ms);
    uint64_t held = consumer->held.count;

    if (timeout_ms <= 0 || held == 0 || consumer->client == NULL)
        return;
    if (runtime->now_ms < due_ms) {
        timer_start(runtime, timer, due_ms, check_ack_timeout);
        return;
    }
    lose_enlisted(consumer, held == 1, STR("ack-timeout"));
    lose_entries(consumer, held == 1, STR("ack-timeout"));
    if (consumer->held.count == held)
        return;
    consumer->silent = true;
    groups_release(consumer);
    queue_review_consumers(consumer->queue);
}

void consumer_watch_acks(struct consumer *consumer)
{
    int64_t timeout_ms = consumer->queue->policy.retry.ack_timeout_ms;

    if (timeout_ms > 0)
        timer_start(consumer->queue->broker->runtime, &consumer->ack_timer,
                    add_saturating(consumer->alive_ms + 1, timeout_ms), check_ack_timeout);
}

void consumer_progress(struct consumer *consumer)
{
    consumer->alive_ms = consumer->queue->broker->runtime->now_ms;
    if (consumer->silent) {
        consumer->silent = false;
        queue_review_consumers(consumer->queue);
        consumer_wake(consumer);
    }
}

static void consumer_take(struct consumer *consumer, struct entry *entry, struct delivery *delivery)
{
    struct queue *queue = consumer->queue;

    if (entry->durable && entry->node.key <= queue->levels[key_level(entry->node.key)].recovered_mark)
        entry->deliveries = MAX(entry->deliveries, 1);
    delivery->count = entry->deliveries + 1;
    delivery->first_of_group = group_assign(consumer, entry->message);
    if (delivery->first_of_group && queue->policy.group_first_key.ptr != NULL) {
        message_unref(&delivery->message);
        delivery->message = message_with_property(entry->message, queue->policy.group_first_key,
                                                  value_integer(VALUE_BOOL, 1));
    }
    entry_hold(queue, entry);
    if (consumer->options.presettled) {
        retry_settle(queue, entry, consumer, &(struct settlement){.outcome = OUTCOME_ACK});
        return;
    }
    suspect_note_delivery(consumer, entry);
    if (list_empty(&consumer->deliveries) || consumer->held.count == 0)
        consumer->alive_ms = queue->broker->runtime->now_ms;
    consumer->held.count++;
    consumer->held.bytes += entry->message->encoded.len;
    consumer->client->held_bytes += entry->message->encoded.len;
    if (!timer_running(&consumer->ack_timer))
        consumer_watch_acks(consumer);
}

void consumer_deliver(struct consumer *consumer, struct entry *entry)
{
    struct delivery delivery = {
        .message = message_ref(entry->message), .count = entry->deliveries + 1, .context = consumer->context};
    struct runtime *runtime = consumer->queue->broker->runtime;

    consumer->delivered++;
    if (!entry->durable)
        runtime->hurry_until_ms = runtime->now_ms + HURRY_MS;
    if (consumer->options.browse || consumer->queue->policy.non_destructive) {
        cache_pass(consumer->queue, entry);
        entry = NULL;
    } else {
        consumer_take(consumer, entry, &delivery);
    }
    if (consumer->options.browse || consumer->options.presettled) {
        consumer->ops->deliver(consumer->context, &delivery);
        message_unref(&delivery.message);
        return;
    }

    struct lease *lease = lease_create(consumer, &delivery, entry);

    list_append(&consumer->deliveries, &lease->link);
    consumer->ops->deliver(consumer->context, &lease->delivery);
}

struct entry *lease_end(struct delivery *delivery, struct settlement *settlement)
{
    struct lease *lease = lease_of(delivery);
    struct consumer *consumer = lease->consumer;
    struct entry *entry = lease->entry;

    /* Only its oldest message can have been tried, so releasing another is free. */
    settlement->accompanied |= consumer->deliveries.next != &lease->link;
    settlement->counted &= lease->counted;
    consumer->acknowledged += entry == NULL && settlement->outcome == OUTCOME_ACK;
    consumer_progress(consumer);
    lease_free(lease);
    return entry;
}

void lease_restore(struct consumer *consumer, struct entry *entry, uint64_t tag)
{
    struct delivery delivery = {.message = message_ref(entry->message),
                                .count = entry->deliveries + 1,
                                .rolled_back = true,
                                .tag = tag,
                                .context = consumer->context};

    list_append(consumer->deliveries.next, &lease_create(consumer, &delivery, entry)->link);
    consumer_progress(consumer);
    consumer_watch_acks(consumer);
}

void delivery_settle(struct delivery *delivery, const struct settlement *settlement)
{
    struct consumer *consumer = lease_of(delivery)->consumer;
    struct settlement effective = *settlement;
    struct entry *entry = lease_end(delivery, &effective);

    if (entry == NULL)
        return;
    consumer_uncount(consumer, entry);
    retry_settle(consumer->queue, entry, consumer, &effective);
}

bool delivery_count_failure(struct delivery *delivery, struct str reason)
{
    struct lease *lease = lease_of(delivery);

    consumer_progress(lease->consumer);
    if (lease->entry == NULL || lease->consumer->queue->address == NULL)
        return true;
    lease->counted = true;
    return retry_count_in_place(lease->entry, lease->consumer, reason);
}

void consumer_return_all(struct consumer *consumer, enum outcome outcome)
{
    if (outcome == OUTCOME_LOST)
        lose_entries(consumer, consumer->held.count == 1, STR(""));
    list_each_safe (lease, &consumer->deliveries, struct lease, link)
        delivery_settle(&lease->delivery,
                        &(struct settlement){.outcome = OUTCOME_RELEASE, .accompanied = true});
}

struct delivery *consumer_oldest(const struct consumer *consumer)
{
    struct lease *lease = list_first(&consumer->deliveries, struct lease, link);

    return lease != NULL ? &lease->delivery : NULL;
}

struct delivery *delivery_next(const struct delivery *delivery)
{
    const struct lease *lease = lease_of(delivery);
    struct lease *next = list_next(&lease->consumer->deliveries, lease, struct lease, link);

    return next != NULL ? &next->delivery : NULL;
}
