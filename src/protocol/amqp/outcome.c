/* Consumers' dispositions, as the outcomes of the delivery contract. */
#include "protocol/amqp/amqp.h"

#include "protocol/amqp/sections.h"

enum {
    FAULT_CONDITION,
    FAULT_DESCRIPTION,
    FAULT_INFO
};
enum {
    MODIFIED_FAILED,
    MODIFIED_UNDELIVERABLE_HERE,
    MODIFIED_ANNOTATIONS
};
enum {
    TRANSACTIONAL_ID,
    TRANSACTIONAL_OUTCOME
};

/* What one disposition says of each delivery in its range. */
struct verdict {
    struct settlement settlement;
    bool has_outcome;
    bool settled;
    struct transaction *transaction;
    uint64_t transaction_id;
};

static void read_wishes(const struct amqp *amqp, const struct amqp_item *map, struct settlement *settlement)
{
    struct amqp_item value;

    if (map->count == 0)
        return;
    if (amqp_map_get(map, STR("x-opt-reason"), &value) && amqp_is_text(&value))
        settlement->reason = value.bytes;
    if (amqp_map_get(map, STR(ANNOTATION_DELIVERY_TIME), &value) && amqp_is_number(&value))
        settlement->delay_ms = add_saturating(value.integer, -connection_runtime(amqp->connection)->wall_ms);
    else if (amqp_map_get(map, STR(ANNOTATION_DELIVERY_DELAY), &value) && amqp_is_number(&value))
        settlement->delay_ms = value.integer;
    else
        return;
    settlement->has_delay = true;
    settlement->delay_ms = MAX(settlement->delay_ms, 0);
}

static void read_rejected(const struct amqp *amqp, const struct amqp_fields *rejected,
                          struct settlement *settlement)
{
    struct amqp_fields fault;

    amqp_fields(field_item(rejected, 0), &fault);
    settlement->outcome = amqp->options.reject_is_failure ? OUTCOME_FAIL : OUTCOME_REJECT;
    settlement->reason = field_bytes(&fault, FAULT_DESCRIPTION);
    if (settlement->reason.len == 0)
        settlement->reason = field_bytes(&fault, FAULT_CONDITION);
    read_wishes(amqp, field_item(&fault, FAULT_INFO), settlement);
}

bool amqp_read_outcome(const struct amqp *amqp, const struct amqp_item *state,
                       struct settlement *settlement_r)
{
    struct amqp_fields fields;

    *settlement_r = (struct settlement){.outcome = OUTCOME_ACK};
    amqp_fields(state, &fields);
    if (state->descriptor == AMQP_REJECTED) {
        read_rejected(amqp, &fields, settlement_r);
    } else if (state->descriptor == AMQP_RELEASED) {
        settlement_r->outcome = OUTCOME_RELEASE;
    } else if (state->descriptor == AMQP_MODIFIED) {
        settlement_r->outcome = field_bool(&fields, MODIFIED_FAILED) ? OUTCOME_FAIL : OUTCOME_RELEASE;
        settlement_r->not_here = field_bool(&fields, MODIFIED_UNDELIVERABLE_HERE);
        read_wishes(amqp, field_item(&fields, MODIFIED_ANNOTATIONS), settlement_r);
    }
    return state->descriptor >= AMQP_ACCEPTED && state->descriptor <= AMQP_MODIFIED;
}

/* Qpid JMS hands its prefetch back one message at a time, with nothing to tell that from an application's
 * release but the circumstances. After a rollback, it returns what was sent before. When it closes a consumer
 * that has work outstanding, it stops the link and returns the rest, and the detach may come much later. */
static bool returns_prefetch(const struct delivery *delivery)
{
    const struct amqp_link *link = delivery->context;
    const struct amqp_channel *channel = link->channel;

    if (delivery->tag >> 32 != channel->rollbacks || link->stopped)
        return true;
    return link->credit == 0 && amqp_find_transaction(channel->amqp, link->transaction_id) != NULL;
}

void amqp_apply_releases(struct amqp *amqp, bool closing)
{
    struct settlement release = {.outcome = OUTCOME_RELEASE, .accompanied = closing};

    for (size_t i = 0; i < amqp->release_count; i++)
        delivery_settle(amqp->releases[i], &release);
    amqp->release_count = 0;
}

static void keep_release(struct amqp *amqp, struct delivery *delivery)
{
    amqp->releases = array_grow(amqp->releases, &amqp->release_capacity, amqp->release_count + 1,
                                sizeof(struct delivery *));
    amqp->releases[amqp->release_count++] = delivery;
}

static bool has_expired(const struct amqp *amqp, const struct message *message)
{
    return message->headers.expires_ms != 0 &&
           message->headers.expires_ms <= connection_runtime(amqp->connection)->wall_ms;
}

static void settle(struct amqp_channel *channel, struct delivery *delivery, const struct verdict *verdict)
{
    struct amqp *amqp = channel->amqp;
    struct amqp_link *link = delivery->context;
    struct settlement settlement = verdict->settlement;

    if (!verdict->has_outcome)
        settlement.outcome = link->default_outcome;
    /* This is how JMS clients return a message that expired in their prefetch. */
    if (settlement.outcome == OUTCOME_FAIL && settlement.not_here && has_expired(amqp, delivery->message))
        settlement = (struct settlement){.outcome = OUTCOME_EXPIRED};
    if (settlement.outcome == OUTCOME_RELEASE && verdict->transaction == NULL) {
        settlement.accompanied = returns_prefetch(delivery);
        if (!settlement.accompanied && !settlement.not_here && !settlement.has_delay) {
            keep_release(amqp, delivery);
            return;
        }
    }
    amqp_apply_releases(amqp, false);
    if (verdict->transaction != NULL)
        link->transaction_id = verdict->transaction_id;
    transaction_settle(verdict->transaction, delivery, &settlement);
}

static void apply(struct amqp_channel *channel, uint32_t id, const struct verdict *verdict)
{
    bool final = verdict->has_outcome || verdict->settled;
    struct delivery *delivery =
        final ? idmap_remove(&channel->unsettled, id) : idmap_get(&channel->unsettled, id);

    if (delivery != NULL && final)
        settle(channel, delivery, verdict);
    else if (delivery != NULL)
        consumer_progress(((struct amqp_link *)delivery->context)->consumer);
}

static int compare_offsets(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;

    return (left > right) - (left < right);
}

/* A range may span billions of ids, so a wide one is matched against what is unsettled instead. */
static void apply_range(struct amqp_channel *channel, uint32_t first, uint32_t span,
                        const struct verdict *verdict)
{
    if (span <= channel->unsettled.count) {
        for (uint64_t offset = 0; offset <= span; offset++)
            apply(channel, first + (uint32_t)offset, verdict);
        return;
    }
    uint32_t *offsets = xcalloc(channel->unsettled.count + 1, sizeof(*offsets));
    struct delivery *delivery;
    size_t count = 0;

    idmap_each (delivery, &channel->unsettled) {
        offsets[count] = (uint32_t)delivery->tag - first;
        count += offsets[count] <= span;
    }
    qsort(offsets, count, sizeof(*offsets), compare_offsets);
    for (size_t i = 0; i < count; i++)
        apply(channel, first + offsets[i], verdict);
    free(offsets);
}

/* False for a transaction that does not exist. */
static bool read_verdict(const struct amqp *amqp, const struct amqp_item *state, struct verdict *verdict)
{
    struct amqp_fields fields;

    if (state->descriptor != AMQP_TRANSACTIONAL_STATE) {
        verdict->has_outcome = amqp_read_outcome(amqp, state, &verdict->settlement);
        return true;
    }
    amqp_fields(state, &fields);
    verdict->transaction_id = amqp_transaction_id(field_bytes(&fields, TRANSACTIONAL_ID));
    verdict->transaction = amqp_find_transaction(amqp, verdict->transaction_id);
    verdict->has_outcome =
        amqp_read_outcome(amqp, field_item(&fields, TRANSACTIONAL_OUTCOME), &verdict->settlement);
    return verdict->transaction != NULL;
}

/* Some clients repeat the state of a delivery when they settle it, after its transaction has ended. */
static bool holds_any(const struct amqp_channel *channel, uint32_t first, uint32_t span)
{
    const struct delivery *delivery;

    if (span == 0)
        return idmap_get(&channel->unsettled, first) != NULL;
    idmap_each (delivery, &channel->unsettled) {
        if ((uint32_t)delivery->tag - first <= span)
            return true;
    }
    return false;
}

void amqp_on_disposition(struct amqp_channel *channel, struct amqp_fields *fields)
{
    struct amqp *amqp = channel->amqp;
    const struct amqp_item *state = field_item(fields, DISPOSITION_STATE);
    bool from_receiver = field_bool(fields, DISPOSITION_ROLE);
    uint32_t first = field_uint(fields, DISPOSITION_FIRST, 0);
    uint32_t last = field_uint(fields, DISPOSITION_LAST, first);
    struct verdict verdict = {.settled = field_bool(fields, DISPOSITION_SETTLED)};
    uint64_t values = 0;

    field_require(fields, DISPOSITION_ROLE);
    field_require(fields, DISPOSITION_FIRST);
    fields->failed |= last - first > INT32_MAX || !amqp_check(state, &values);
    /* We settle what producers send at once, so they have nothing to add. */
    if (amqp_malformed(amqp, fields, "disposition") || !from_receiver)
        return;
    if (!read_verdict(amqp, state, &verdict)) {
        if (holds_any(channel, first, last - first))
            amqp_channel_fail(channel, amqp_unknown_transaction.condition, amqp_unknown_transaction.text);
        return;
    }
    apply_range(channel, first, last - first, &verdict);
    if (verdict.settled || !verdict.has_outcome)
        return;
    if (verdict.transaction == NULL) {
        amqp_apply_releases(amqp, false);
        connection_sync(amqp->connection);
    }
    struct amqp_frame frame = amqp_begin_settlement(channel, false, first, last);

    amqp_put_item(frame.out, state);
    amqp_frame_end(&frame, DISPOSITION_FIELDS);
}
