/* From ack, nack, reject, recover and the end of a channel to the outcomes of docs/redelivery.md. */
#include "protocol/amqp091/state.h"

#include <inttypes.h>

/* pika returns its buffer with one write for each basic.reject, and then cancels. So its requeues wait this
 * long for the next frame, and at most that long in all. Other clients' wait for the end of the read. */
#define PIKA_GAP_MS 100
#define PIKA_WAIT_MAX_MS 2000
#define SLOTS_KEPT 65536

void amqp091_ledger_add(struct amqp091_ledger *ledger, struct delivery *delivery)
{
    /* Closing the gaps only once they are half of it keeps the cost linear. */
    if (ledger->count == ledger->capacity && ledger->live <= ledger->count / 2) {
        size_t kept = 0;

        for (size_t i = 0; i < ledger->count; i++) {
            if (ledger->slots[i].delivery != NULL)
                ledger->slots[kept++] = ledger->slots[i];
        }
        ledger->count = kept;
    }
    ledger->slots = array_grow(ledger->slots, &ledger->capacity, ledger->count + 1, sizeof(*ledger->slots));
    ledger->slots[ledger->count++] = (struct amqp091_slot){delivery->tag, delivery, AMQP091_UNDECIDED};
    ledger->live++;
}

/* The place of the first slot whose tag is not below `tag`. */
static size_t ledger_search(const struct amqp091_ledger *ledger, uint64_t tag)
{
    size_t low = 0;
    size_t high = ledger->count;

    /* Tags usually follow each other without a gap. */
    if (high > 0 && tag - ledger->slots[0].tag < high && ledger->slots[tag - ledger->slots[0].tag].tag == tag)
        return tag - ledger->slots[0].tag;
    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (ledger->slots[middle].tag < tag)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void ledger_clear(struct amqp091_ledger *ledger)
{
    free(ledger->slots);
    free(ledger->waiting);
    *ledger = (struct amqp091_ledger){0};
}

static bool is_undecided(const struct amqp091_slot *slot)
{
    return slot->delivery != NULL && slot->verdict == AMQP091_UNDECIDED;
}

static struct settlement settlement_for(enum amqp091_verdict verdict, const struct amqp091_consumer *consumer)
{
    if (verdict == AMQP091_ACK)
        return (struct settlement){.outcome = OUTCOME_ACK};
    if (verdict == AMQP091_DISCARD)
        return (struct settlement){.outcome = OUTCOME_REJECT, .may_discard = true};
    if (consumer->cancelled)
        return (struct settlement){.outcome = OUTCOME_RELEASE, .accompanied = true};
    return (struct settlement){.outcome = OUTCOME_FAIL};
}

static void apply(struct amqp091_channel *channel, struct amqp091_slot *slot)
{
    ASSERT(slot->delivery != NULL);

    struct amqp091_consumer *consumer = slot->delivery->context;
    struct settlement settlement = settlement_for(slot->verdict, consumer);

    transaction_settle(channel->transaction, slot->delivery, &settlement);
    slot->delivery = NULL;
    channel->ledger.live--;
    amqp091_consumer_settled(consumer);
}

void amqp091_verdicts_apply(struct amqp091_channel *channel)
{
    struct amqp091_ledger *ledger = &channel->ledger;

    for (size_t i = 0; i < ledger->waiting_count; i++)
        apply(channel, &ledger->slots[ledger_search(ledger, ledger->waiting[i])]);
    ledger->waiting_count = 0;
}

void amqp091_verdicts_forget(struct amqp091_channel *channel)
{
    struct amqp091_ledger *ledger = &channel->ledger;

    for (size_t i = 0; i < ledger->waiting_count; i++) {
        ledger->slots[ledger_search(ledger, ledger->waiting[i])].verdict = AMQP091_UNDECIDED;
        ledger->decided_to = MIN(ledger->decided_to, ledger->waiting[i] - 1);
    }
    ledger->waiting_count = 0;
}

void amqp091_requeues_apply(struct amqp091_channel *channel)
{
    timer_stop(channel->amqp->runtime, &channel->requeue_timer);
    if (channel->transaction == NULL)
        amqp091_verdicts_apply(channel);
}

static void no_cancel_came(struct timer *timer)
{
    amqp091_requeues_apply(CONTAINER_OF(timer, struct amqp091_channel, requeue_timer));
}

static void await_cancel(struct amqp091_channel *channel)
{
    struct runtime *runtime = channel->amqp->runtime;

    if (!channel->amqp->is_pika) {
        amqp091_channel_defer(channel);
        return;
    }
    if (channel->ledger.waiting_count == 0)
        channel->ledger.waiting_since_ms = runtime->now_ms;
    timer_start(runtime, &channel->requeue_timer,
                MIN(runtime->now_ms + PIKA_GAP_MS, channel->ledger.waiting_since_ms + PIKA_WAIT_MAX_MS),
                no_cancel_came);
}

static void decide(struct amqp091_call *call, struct amqp091_slot *slot, enum amqp091_verdict verdict)
{
    struct amqp091_channel *channel = call->channel;
    struct amqp091_ledger *ledger = &channel->ledger;
    const struct amqp091_consumer *consumer = slot->delivery->context;

    slot->verdict = verdict;
    if (channel->transaction != NULL) {
        consumer_progress(consumer->consumer);
    } else if (call->method == AMQP091_BASIC_REJECT && verdict == AMQP091_REQUEUE && !consumer->getter &&
               !consumer->cancelled) {
        await_cancel(channel);
    } else {
        apply(channel, slot);
        return;
    }
    ledger->waiting = array_grow(ledger->waiting, &ledger->waiting_capacity, ledger->waiting_count + 1,
                                 sizeof(*ledger->waiting));
    ledger->waiting[ledger->waiting_count++] = slot->tag;
}

static bool settle(struct amqp091_call *call, bool multiple, enum amqp091_verdict verdict)
{
    struct amqp091_ledger *ledger = &call->channel->ledger;
    uint64_t tag = call->numbers[0];
    size_t last = ledger_search(ledger, tag);

    if (multiple && tag == 0)
        tag = call->channel->last_tag;
    else if (last == ledger->count || ledger->slots[last].tag != tag || !is_undecided(&ledger->slots[last]))
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED, "unknown delivery tag %" PRIu64, tag);
    for (size_t i = multiple ? ledger_search(ledger, ledger->decided_to + 1) : last;
         i < ledger->count && ledger->slots[i].tag <= tag; i++) {
        if (is_undecided(&ledger->slots[i]))
            decide(call, &ledger->slots[i], verdict);
    }
    if (multiple)
        ledger->decided_to = tag;
    if (ledger->live == 0 && ledger->capacity > SLOTS_KEPT)
        ledger_clear(ledger);
    else if (ledger->live == 0)
        ledger->count = 0;
    return true;
}

bool amqp091_basic_ack(struct amqp091_call *call)
{
    return settle(call, amqp091_bit(call, 0), AMQP091_ACK);
}

bool amqp091_basic_nack(struct amqp091_call *call)
{
    return settle(call, amqp091_bit(call, 0), amqp091_bit(call, 1) ? AMQP091_REQUEUE : AMQP091_DISCARD);
}

bool amqp091_basic_reject(struct amqp091_call *call)
{
    return settle(call, false, amqp091_bit(call, 0) ? AMQP091_REQUEUE : AMQP091_DISCARD);
}

/* Whether a client that leaves in good order has merely stopped working, and was not brought down by what it
 * holds. docs/migrating-from-rabbitmq.md lists what each library sends. */
static bool has_stopped_cleanly(const struct amqp091_consumer *consumer)
{
    /* These hold nothing unseen, and a handler that throws leaves exactly one message. */
    if (consumer->getter || consumer->channel->amqp->is_pika)
        return consumer->held > 1 && (consumer->getter || consumer->cancelled);
    if (consumer->cancelled)
        return true;
    /* Without a cancel the two look alike, so a message gets the benefit of the doubt once. */
    return consumer->held == 1 && consumer_oldest(consumer->consumer)->count == 1;
}

/* The client has not said which of them it tried, so they come back flagged as redelivered. */
static void hand_back(struct amqp091_consumer *consumer)
{
    static const struct settlement release = {.outcome = OUTCOME_RELEASE, .accompanied = true, .seen = true};

    for (struct delivery *delivery; (delivery = consumer_oldest(consumer->consumer)) != NULL;)
        delivery_settle(delivery, &release);
}

bool amqp091_basic_recover(struct amqp091_call *call)
{
    struct amqp091_channel *channel = call->channel;

    if (!amqp091_bit(call, 0))
        return amqp091_fail(call, AMQP091_NOT_IMPLEMENTED, "requeue=false");
    if (channel->ledger.waiting_count > 0)
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED,
                            "cannot recover while the transaction holds acknowledgements");
    ledger_clear(&channel->ledger);
    list_each_safe (consumer, &channel->consumers, struct amqp091_consumer, link) {
        if ((consumer->cancelled || consumer->getter) && has_stopped_cleanly(consumer))
            hand_back(consumer);
        consumer_return_all(consumer->consumer, OUTCOME_LOST);
        for (uint64_t held = consumer->held; held > 0; held--)
            amqp091_consumer_settled(consumer);
    }
    return amqp091_reply(call, AMQP091_BASIC_RECOVER_OK, call->method == AMQP091_BASIC_RECOVER_ASYNC);
}

void amqp091_consumers_stop(struct amqp091_channel *channel, bool orderly)
{
    amqp091_requeues_apply(channel);
    ledger_clear(&channel->ledger);
    list_each_safe (consumer, &channel->consumers, struct amqp091_consumer, link) {
        if (orderly && has_stopped_cleanly(consumer))
            hand_back(consumer);
        amqp091_consumer_free(consumer);
    }
    map_free(&channel->consumers_by_tag);
    idmap_free(&channel->getters);
}
