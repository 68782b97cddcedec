/* Acknowledgements, and what they say of failures.
 *
 * The client retries from its own buffer. After each failure it sends a redelivered ack if it will try again,
 * or a poison ack if its own policy has run out. Both are one failure to the broker, which alone decides what
 * follows. A message leaves its consumer only once the client has let go of it, so that no copy can succeed
 * after it was dead-lettered. */
#include "base/log.h"
#include "protocol/openwire/consumer.h"

enum ack_kind {
    ACK_DELIVERED,
    ACK_POISON,
    ACK_STANDARD,
    ACK_REDELIVERED,
    ACK_INDIVIDUAL,
    ACK_UNMATCHED,
    ACK_EXPIRED,
};

struct ack {
    struct ow_consumer *consumer;
    enum ack_kind kind;
    struct ow_transaction_id transaction_id;
    struct transaction *transaction; /* NULL also if it is gone */
    int64_t first;
    int64_t last;
    int64_t count;
    struct str reason;
};

static int64_t sequence_of(const struct ow_held *held)
{
    return (int64_t)held->delivery->tag;
}

static struct ow_source *source_of(const struct ow_held *held)
{
    return held->delivery->context;
}

static struct ow_held *hold_before(struct ow_consumer *consumer, struct list *next, struct delivery *delivery)
{
    struct ow_held *held = xmalloc(sizeof(*held));

    *held = (struct ow_held){.delivery = delivery};
    list_append(next, &held->link);
    idmap_put(&consumer->link->held, delivery->tag, held);
    return held;
}

void ow_hold(struct ow_consumer *consumer, struct delivery *delivery)
{
    hold_before(consumer, &consumer->held, delivery);
}

static void note_seen(struct ow_consumer *consumer, struct ow_held *held)
{
    consumer->unseen -= !held->seen;
    held->seen = true;
}

static struct delivery *forget(struct ow_consumer *consumer, struct ow_held *held)
{
    struct delivery *delivery = held->delivery;

    note_seen(consumer, held);
    idmap_remove(&consumer->link->held, delivery->tag);
    list_remove(&held->link);
    free(held);
    return delivery;
}

static struct ow_held *find(const struct ow_consumer *consumer, int64_t sequence)
{
    struct ow_held *held = idmap_get(&consumer->link->held, (uint64_t)sequence);

    return held != NULL && source_of(held)->owner == consumer ? held : NULL;
}

/* Takes up again what rollbacks have given back. */
static void reclaim(struct ow_consumer *consumer)
{
    list_each (source, &consumer->sources, struct ow_source, link) {
        struct list *next = consumer->held.next;
        uint64_t previous = 0;

        for (struct delivery *each = consumer_oldest(source->consumer); each != NULL && each->rolled_back;
             each = delivery_next(each)) {
            if (each->tag < previous)
                next = consumer->held.next;
            while (next != &consumer->held &&
                   CONTAINER_OF(next, struct ow_held, link)->delivery->tag < each->tag)
                next = next->next;

            struct ow_held *held = hold_before(consumer, next, each);

            held->seen = held->transacted = held->rolled_back = true;
            each->rolled_back = false;
            previous = each->tag;
        }
    }
}

static void count_failure(struct ow_consumer *consumer, struct ow_held *held)
{
    struct error why;

    held->rolled_back = false;
    held->counted = true;
    if (delivery_count_failure(held->delivery, STR("")) || consumer->stopped)
        return;
    error_set(
        &why, ERROR_STATE,
        "a consumer of '%.*s' is closed, as its RedeliveryPolicy would retry a message beyond the broker's "
        "max-delivery-attempts. To avoid this, set jms.redeliveryPolicy.maximumRedeliveries=0",
        STR_ARG(source_of(held)->destination.name));
    log_warning("OpenWire client '%.*s': %s",
                STR_ARG(client_name(connection_client(consumer->link->connection))), why.text);
    ow_consumer_stop(consumer, &why);
}

/* In a transaction only a rollback is a failure. Anything else speaks of one that was counted. */
static bool has_failed_anew(const struct ow_held *held)
{
    return held->rolled_back || !held->transacted;
}

static void fail(struct ow_consumer *consumer, struct ow_held *held, struct str reason, bool counted)
{
    delivery_settle(forget(consumer, held),
                    &(struct settlement){.outcome = OUTCOME_FAIL, .reason = reason, .counted = counted});
}

static void consume(const struct ack *ack, struct ow_held *held)
{
    static const struct settlement done = {.outcome = OUTCOME_ACK};

    /* Older clients send no redelivered ack for the first retry. */
    if (held->rolled_back)
        count_failure(ack->consumer, held);
    if (ack->transaction != NULL || ack->transaction_id.type == 0)
        transaction_settle(ack->transaction, forget(ack->consumer, held), &done);
    else
        held->transacted = held->rolled_back = true;
}

static void apply(const struct ack *ack, struct ow_held *held)
{
    struct ow_consumer *consumer = ack->consumer;

    note_seen(consumer, held);
    switch (ack->kind) {
    case ACK_DELIVERED:
        consumer_progress(source_of(held)->consumer);
        break;
    case ACK_REDELIVERED:
        if (has_failed_anew(held))
            count_failure(consumer, held);
        break;
    case ACK_POISON:
        fail(consumer, held, ack->reason, !has_failed_anew(held));
        break;
    case ACK_EXPIRED:
        delivery_settle(forget(consumer, held), &(struct settlement){.outcome = OUTCOME_EXPIRED});
        break;
    default:
        consume(ack, held);
    }
}

static struct ow_held *next_in_range(const struct ack *ack, const struct ow_held *held)
{
    struct ow_held *next = list_next(&ack->consumer->held, held, struct ow_held, link);

    return next != NULL && sequence_of(next) <= ack->last ? next : NULL;
}

static struct ow_held *first_in_range(const struct ack *ack)
{
    struct ow_held *first = find(ack->consumer, ack->first);

    if (first != NULL || ack->first == ack->last)
        return first;
    list_each (held, &ack->consumer->held, struct ow_held, link) {
        if (sequence_of(held) >= ack->first)
            return sequence_of(held) <= ack->last ? held : NULL;
    }
    return NULL;
}

/* A client that sorts its buffer by priority may name two ends with messages between that nobody has seen. */
static bool range_is_doubtful(const struct ack *ack, const struct ow_held *first)
{
    int64_t count = 0;
    bool mixed = false;

    for (const struct ow_held *held = first; held != NULL; held = next_in_range(ack, held)) {
        mixed |= held->delivery->message->headers.priority != first->delivery->message->headers.priority;
        count++;
    }
    return mixed && count > ack->count;
}

static void apply_to_range(const struct ack *ack)
{
    struct ow_held *first = first_in_range(ack);
    bool doubtful = ack->kind != ACK_DELIVERED && range_is_doubtful(ack, first);

    for (struct ow_held *held = first, *next; held != NULL; held = next) {
        next = next_in_range(ack, held);
        if (!doubtful || sequence_of(held) == ack->first || sequence_of(held) == ack->last)
            apply(ack, held);
    }
}

/* A rollback tells exactly which messages have failed, whatever order the client has put them in. */
static bool apply_to_rollback(const struct ack *ack)
{
    const struct ow_held *last = find(ack->consumer, ack->last);

    if (ack->count <= 1 || last == NULL || !last->rolled_back)
        return false;
    list_each_safe (held, &ack->consumer->held, struct ow_held, link) {
        if (held->rolled_back)
            apply(ack, held);
    }
    return true;
}

/* What the client took before it reconnected, or as its consumer closed, has gone back to its queue. */
static bool is_stale(const struct ow_link *link, const struct ack *ack)
{
    return ack->consumer == NULL || ack->last <= link->first_sequence || ack->last > link->sequence ||
           (ack->first != 0 && ack->first <= link->first_sequence);
}

static void find_transaction(struct ow_link *link, struct ack *ack)
{
    struct error why;

    ow_transaction_find(link, &ack->transaction_id, &ack->transaction);
    if (ack->transaction != NULL && is_stale(link, ack)) {
        error_set(&why, ERROR_ROLLED_BACK,
                  "the transaction has taken a message that has since gone back to its queue");
        transaction_doom(ack->transaction, &why);
    }
}

/* The client's text is "Delivery[n] exceeds redelivery policy limit:", its whole policy, and ", cause:" with
 * what the listener threw, if anything. */
static struct str read_reason(struct reader *reader, struct arena *arena)
{
    if (!ow_read_bool(reader))
        return STR("");

    struct str class_name = ow_read_string(reader);
    struct str text = ow_read_string(reader);
    struct str verdict;
    struct str policy;
    struct str cause;

    if (!str_cut(text, STR(":RedeliveryPolicy {"), &verdict, &policy))
        return ow_narrow_in(arena, text.len > 0 ? text : class_name);
    if (!str_cut(policy, STR(", cause:"), &policy, &cause) || str_is(cause, "null"))
        return ow_narrow_in(arena, verdict);
    return ow_narrow_in(arena, cause);
}

static void settle(const struct ack *ack)
{
    bool reports_failure = ack->kind == ACK_POISON || ack->kind == ACK_REDELIVERED;

    if (reports_failure || find(ack->consumer, ack->first) == NULL || find(ack->consumer, ack->last) == NULL)
        reclaim(ack->consumer);
    if (!reports_failure || !apply_to_rollback(ack))
        apply_to_range(ack);
}

enum ow_result ow_acknowledge(struct ow_link *link, struct reader *reader)
{
    ow_read_destination(reader);

    struct ack ack = {.transaction_id = ow_read_transaction_id(reader)};
    struct ow_id id = ow_read_id(reader, OW_CONSUMER_ID);

    ack.kind = read_u8(reader);

    struct ow_message_id first = ow_read_message_id(reader);
    struct ow_message_id last = ow_read_message_id(reader);

    ack.count = (int32_t)read_u32(reader);
    ack.reason = read_reason(reader, &link->arena);
    ack.consumer = idmap_get(&link->consumers, ow_id_key(&id));
    if (reader->failed || !last.present || ack.kind > ACK_EXPIRED || ack.kind == ACK_UNMATCHED)
        return OW_MALFORMED;
    if (ack.kind == ACK_INDIVIDUAL || (!first.present && ack.count <= 1))
        first = last;
    ack.first = MIN(first.broker_sequence, last.broker_sequence);
    ack.last = MAX(first.broker_sequence, last.broker_sequence);
    if (ack.kind == ACK_STANDARD || ack.kind == ACK_INDIVIDUAL)
        find_transaction(link, &ack);
    if (ack.consumer == NULL)
        return OW_DONE;
    if (!ack.consumer->options.browse)
        settle(&ack);
    else if (last.producer.value == ack.consumer->epoch && last.producer_sequence > 0)
        ack.consumer->unseen = MIN(ack.consumer->unseen, MAX(ack.consumer->sent - last.producer_sequence, 0));
    ow_consumer_proceed(ack.consumer);
    return OW_DONE;
}

void ow_held_close(struct ow_consumer *consumer, int64_t last_seen)
{
    bool credible = last_seen <= consumer->link->sequence;

    reclaim(consumer);
    list_each_safe (held, &consumer->held, struct ow_held, link) {
        if (held->seen || (credible && sequence_of(held) <= last_seen))
            fail(consumer, held, STR(""), held->counted && !held->rolled_back);
        else
            forget(consumer, held);
    }
}

void ow_held_abandon(struct ow_consumer *consumer)
{
    reclaim(consumer);
    list_each_safe (held, &consumer->held, struct ow_held, link) {
        if (held->rolled_back || (held->counted && consumer->stopped))
            fail(consumer, held, STR(""), !held->rolled_back);
        else
            forget(consumer, held);
    }
}
