/* Subscriptions: credit, deliveries and their outcomes. */
#include "message/filter.h"
#include "protocol/native/native.h"

#include <inttypes.h>

struct held {
    uint64_t tag;
    struct delivery *delivery; /* NULL once settled */
};

struct subscriber {
    struct native *native;
    uint64_t id;
    struct consumer *consumer;
    uint64_t credit;
    uint64_t last_tag;
    bool holds; /* its deliveries await an outcome */
    bool draining;
    bool cancelled;
    /* By rising tag, from `first` to `end`. The settled ones are swept out when they are most of it. */
    struct held *held;
    size_t first;
    size_t end;
    size_t capacity;
    size_t unsettled;
};

static void hold(struct subscriber *subscriber, struct delivery *delivery)
{
    if (subscriber->end > 2 * subscriber->unsettled) {
        size_t kept = 0;

        for (size_t i = subscriber->first; i < subscriber->end; i++) {
            if (subscriber->held[i].delivery != NULL)
                subscriber->held[kept++] = subscriber->held[i];
        }
        subscriber->first = 0;
        subscriber->end = kept;
    }
    subscriber->held =
        array_grow(subscriber->held, &subscriber->capacity, subscriber->end + 1, sizeof(struct held));
    subscriber->held[subscriber->end++] = (struct held){subscriber->last_tag, delivery};
    subscriber->unsettled++;
}

/* The place of the first one with at least that tag. */
static size_t held_find(const struct subscriber *subscriber, uint64_t tag)
{
    size_t low = subscriber->first;
    size_t high = subscriber->end;

    while (low < high && subscriber->held[low].tag < tag) {
        size_t middle = low + (high - low) / 2;

        if (subscriber->held[middle].tag < tag)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool on_ready(void *context)
{
    const struct subscriber *subscriber = context;

    return subscriber->credit > 0;
}

/* Returns the content's end, which is still to be appended. */
static struct str put_content(struct buf *out, struct message *message)
{
    if (message->format == FORMAT_NEUTRAL && message->overlay.properties.count == 0)
        return message->encoded;
    struct content content = *message_content(message);
    struct str body = STR("");
    struct arena arena = {0};

    if (body_is_plain(content.body_kind)) {
        body = content.body.bytes;
        content.body.bytes = STR("");
    }
    content.properties = message_properties(message, &arena);
    content_encode(out, &content);
    arena_free(&arena);
    return body;
}

static void put_chunk(void *state, struct buf *out, struct str chunk, bool last)
{
    struct wire_frame frame = {.type = WIRE_CHUNK, .flags = last ? WIRE_CHUNK_LAST : 0};

    wire_end_before(out, wire_begin(out, &frame), chunk.len);
    connection_put_body(*(struct connection **)state, out, chunk);
}

static void on_deliver(void *context, struct delivery *delivery)
{
    struct subscriber *subscriber = context;
    struct connection *connection = subscriber->native->connection;
    struct message *message = delivery->message;
    const struct headers *headers = &message->headers;
    struct wire_frame frame = {
        .type = WIRE_DELIVER,
        .subscription = subscriber->id,
        .flags = (headers->durable ? WIRE_DURABLE : 0) | (message->large_bytes > 0 ? WIRE_LARGE : 0) |
                 (headers->ends_group ? WIRE_ENDS_GROUP : 0) |
                 (delivery->first_of_group ? WIRE_FIRST_OF_GROUP : 0),
        .deliver =
            {
                .tag = ++subscriber->last_tag,
                .message_id = message->id,
                .deliveries = delivery->count,
                .routing = headers->routing,
                .priority = headers->priority,
                .large_size = message->large_bytes,
                .expires_ms = headers->expires_ms,
                .arrived_ms = headers->arrived_ms,
                .address = headers->address,
                .group = headers->group,
            },
    };
    struct buf *out = connection_output(connection);
    size_t start = wire_begin(out, &frame);
    struct str rest = put_content(out, message);

    wire_end_before(out, start, rest.len);
    connection_put_body(connection, out, rest);
    if (message->large_bytes > 0)
        connection_stream(connection, message, put_chunk, &connection, sizeof(struct connection *));
    subscriber->credit--;
    if (subscriber->holds)
        hold(subscriber, delivery);
}

static void on_drained(void *context)
{
    struct subscriber *subscriber = context;

    native_put(subscriber->native, &(struct wire_frame){.type = WIRE_DRAINED,
                                                        .subscription = subscriber->id,
                                                        .credit = subscriber->credit});
    subscriber->credit = 0;
    subscriber->draining = false;
}

static void on_cancelled(void *context, const struct error *why)
{
    struct subscriber *subscriber = context;

    subscriber->cancelled = true;
    native_put_error(subscriber->native, WIRE_CANCELLED, subscriber->id, why);
}

/* The subscription's memory is in `names` and the arena. */
static struct subscription subscription_of(struct native *native, const struct wire_frame *frame,
                                           struct buf names[2], struct arena *arena)
{
    struct client *client = connection_client(native->connection);
    struct reader attributes = reader_make(frame->rest);
    struct subscription subscription = {
        .routing = (enum routing)frame->subscribe.routing,
        .filter = frame->subscribe.filter,
        .durable = frame->flags & WIRE_SUBSCRIBE_DURABLE,
        .shared = frame->flags & WIRE_SUBSCRIBE_SHARED,
        .attributes = props_decode(&attributes, arena),
    };

    subscription.destination =
        client_strip_prefix(client, frame->subscribe.destination, &subscription.routing);
    if (frame->subscribe.subscription_name.len > 0) {
        subscription_put_name(&names[0], native->client_id, frame->subscribe.subscription_name,
                              subscription.durable);
        subscription.queue_name = buf_str(&names[0]);
    }
    if (frame->flags & WIRE_SUBSCRIBE_NO_LOCAL) {
        filter_put_no_local(&names[1], subscription.filter, client_name(client));
        subscription.filter = buf_str(&names[1]);
    }
    return subscription;
}

static bool open_consumer(struct subscriber *subscriber, const struct wire_frame *frame, struct error *error)
{
    static const struct consumer_ops ops = {on_ready, on_deliver, on_drained, on_cancelled};
    struct native *native = subscriber->native;
    struct buf names[2] = {{0}};
    struct arena arena = {0};
    struct subscription subscription = subscription_of(native, frame, names, &arena);
    struct consumer_options options = {
        .name = frame->subscribe.consumer_name,
        .priority = (int)frame->subscribe.priority,
        .browse = frame->flags & WIRE_SUBSCRIBE_BROWSE,
        .presettled = frame->flags & WIRE_SUBSCRIBE_PRESETTLED,
        .sole = frame->flags & WIRE_SUBSCRIBE_SOLE,
        .exclusive = frame->flags & WIRE_SUBSCRIBE_EXCLUSIVE,
        .pull = frame->flags & WIRE_SUBSCRIBE_PULL,
    };
    struct queue *queue = queue_for_subscription(native->session, &subscription, &options.filter, error);

    if (queue != NULL)
        subscriber->consumer = consumer_open(native->session, queue, &options, &ops, subscriber, error);
    subscriber->holds = !options.browse && !options.presettled;
    buf_free(&names[0]);
    buf_free(&names[1]);
    arena_free(&arena);
    return subscriber->consumer != NULL;
}

static bool check_subscribe(const struct wire_frame *frame, struct error *error)
{
    if (frame->subscribe.subscription_name.len == 0 &&
        (frame->flags & (WIRE_SUBSCRIBE_DURABLE | WIRE_SUBSCRIBE_SHARED)))
        return error_set(error, ERROR_INVALID, "a durable or shared subscription needs a name");
    if (frame->subscribe.consumer_name.len > NAME_BYTES_MAX)
        return error_set(error, ERROR_LIMIT, "a consumer's name may have at most %d bytes", NAME_BYTES_MAX);
    return true;
}

void native_subscribe(struct native *native, const struct wire_frame *frame)
{
    struct error error;

    if (idmap_get(&native->subscribers, frame->id) != NULL) {
        native_fault(native, ERROR_STATE, "SUBSCRIBE has the id %" PRIu64 " of an open subscription",
                     frame->id);
        return;
    }
    struct subscriber *subscriber = xmalloc(sizeof(*subscriber));

    *subscriber = (struct subscriber){.native = native, .id = frame->id, .credit = frame->subscribe.credit};
    if (!check_subscribe(frame, &error) || !open_consumer(subscriber, frame, &error)) {
        free(subscriber);
        native_answer(native, frame->id, STR(""), &error);
        return;
    }
    idmap_put(&native->subscribers, frame->id, subscriber);
    native_answer(native, frame->id, queue_spec(consumer_queue(subscriber->consumer))->name, NULL);
    consumer_wake(subscriber->consumer);
}

static void subscriber_free(struct subscriber *subscriber, bool orderly)
{
    if (orderly)
        consumer_close(&subscriber->consumer, OUTCOME_RELEASE);
    free(subscriber->held);
    free(subscriber);
}

void native_unsubscribe(struct native *native, const struct wire_frame *frame)
{
    struct subscriber *subscriber = idmap_remove(&native->subscribers, frame->subscription);

    if (subscriber != NULL)
        subscriber_free(subscriber, true);
    native_answer(native, frame->id, STR(""), NULL);
}

void native_consume_close(struct native *native, bool orderly)
{
    struct subscriber *subscriber;

    idmap_each (subscriber, &native->subscribers)
        subscriber_free(subscriber, orderly);
    idmap_free(&native->subscribers);
    native->subscribers = (struct idmap){0};
}

static struct settlement settlement_of(const struct wire_frame *frame)
{
    static const enum outcome outcomes[] = {OUTCOME_ACK, OUTCOME_FAIL, OUTCOME_REJECT, OUTCOME_RELEASE};
    enum outcome outcome = outcomes[frame->settle.outcome];
    bool has_delay = outcome == OUTCOME_FAIL && frame->settle.delay_ms >= 0;

    return (struct settlement){
        .outcome = outcome,
        .reason = outcome == OUTCOME_FAIL || outcome == OUTCOME_REJECT ? frame->settle.reason : STR(""),
        .has_delay = has_delay,
        .delay_ms = has_delay ? frame->settle.delay_ms : 0,
    };
}

static void on_settle(struct subscriber *subscriber, const struct wire_frame *frame)
{
    struct settlement settlement = settlement_of(frame);
    struct transaction *transaction = NULL;

    if (frame->settle.first_tag > frame->settle.last_tag || frame->settle.last_tag > subscriber->last_tag) {
        native_fault(subscriber->native, ERROR_STATE,
                     "SETTLE names the tags %" PRIu64 " to %" PRIu64 ", but the subscription has had %" PRIu64
                     " deliveries",
                     frame->settle.first_tag, frame->settle.last_tag, subscriber->last_tag);
        return;
    }
    if ((frame->flags & WIRE_TRANSACTED) && (transaction = native_transaction(subscriber->native)) == NULL)
        return;
    for (size_t i = held_find(subscriber, frame->settle.first_tag);
         i < subscriber->end && subscriber->held[i].tag <= frame->settle.last_tag; i++) {
        struct delivery *delivery = subscriber->held[i].delivery;

        if (delivery == NULL)
            continue;
        subscriber->held[i].delivery = NULL;
        subscriber->unsettled--;
        transaction_settle(transaction, delivery, &settlement);
    }
    while (subscriber->first < subscriber->end && subscriber->held[subscriber->first].delivery == NULL)
        subscriber->first++;
}

/* The commit must not go through without an outcome that was meant to be part of it. */
static void doom_transaction(struct native *native)
{
    if (native_transaction(native) != NULL)
        transaction_doom(
            native->transaction,
            &(struct error){ERROR_STATE,
                            "an outcome in the transaction named a subscription that is not open"});
}

void native_consume_input(struct native *native, const struct wire_frame *frame)
{
    struct subscriber *subscriber = idmap_get(&native->subscribers, frame->subscription);

    if (subscriber == NULL) {
        if (frame->type == WIRE_SETTLE && (frame->flags & WIRE_TRANSACTED))
            doom_transaction(native);
    } else if (frame->type == WIRE_SETTLE) {
        on_settle(subscriber, frame);
    } else if (frame->type == WIRE_WORKING) {
        consumer_progress(subscriber->consumer);
    } else if (subscriber->cancelled) {
        return;
    } else if (subscriber->draining) {
        native_fault(native, ERROR_STATE, "%s came between DRAIN and its DRAINED",
                     wire_type_name(frame->type));
    } else if (frame->type == WIRE_DRAIN) {
        subscriber->draining = true;
        consumer_drain(subscriber->consumer);
    } else {
        subscriber->credit = MIN(subscriber->credit + frame->credit, UINT32_MAX);
        consumer_wake(subscriber->consumer);
    }
}
