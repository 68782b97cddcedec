/* SUBSCRIBE, UNSUBSCRIBE, ACK and NACK. */
#include "message/filter.h"
#include "protocol/stomp/state.h"

#define WINDOW_DEFAULT_BYTES 10240
/* About what the headers of a MESSAGE add, so that a window holds as many small messages as in Artemis. */
#define WINDOW_OVERHEAD_BYTES 150

static uint64_t window_cost(const struct delivery *delivery)
{
    return message_size(delivery->message) + WINDOW_OVERHEAD_BYTES;
}

static bool subscription_ready(void *context)
{
    const struct stomp_subscription *subscription = context;

    return !subscription->stomp->ended &&
           (subscription->held == 0 || (subscription->held < subscription->held_max &&
                                        subscription->held_bytes < subscription->held_bytes_max));
}

static void subscription_deliver(void *context, struct delivery *delivery)
{
    struct stomp_subscription *subscription = context;

    delivery->tag = ++subscription->stomp->last_tag;
    if (subscription->ack_mode != STOMP_ACK_AUTO) {
        idmap_put(&subscription->stomp->unsettled, delivery->tag, delivery);
        subscription->held++;
        subscription->held_bytes += window_cost(delivery);
    }
    stomp_put_message(subscription, delivery);
}

/* STOMP has no way to end one subscription from this side. */
static void subscription_cancelled(void *context, const struct error *why)
{
    const struct stomp_subscription *subscription = context;

    stomp_frame_clear(&subscription->stomp->frame);
    stomp_fail(subscription->stomp, why);
}

static const struct consumer_ops subscription_ops = {
    .ready = subscription_ready,
    .deliver = subscription_deliver,
    .cancelled = subscription_cancelled,
};

static void subscription_free(struct stomp_subscription *subscription)
{
    str_free(&subscription->id);
    str_free(&subscription->prefix);
    free(subscription);
}

void stomp_subscriptions_free(struct stomp *stomp, bool lost)
{
    struct stomp_subscription *subscription;

    map_each (subscription, &stomp->subscriptions) {
        if (lost)
            consumer_close(&subscription->consumer, OUTCOME_LOST);
        subscription_free(subscription);
    }
    map_free(&stomp->subscriptions);
    idmap_free(&stomp->unsettled);
}

static bool read_ack_mode(const struct stomp_frame *frame, enum stomp_ack_mode *mode_r, struct error *error)
{
    struct str text = stomp_header(frame, STR("ack"));

    if (text.ptr == NULL || str_is(text, "auto"))
        *mode_r = STOMP_ACK_AUTO;
    else if (str_is(text, "client"))
        *mode_r = STOMP_ACK_CUMULATIVE;
    else if (str_is(text, "client-individual"))
        *mode_r = STOMP_ACK_INDIVIDUAL;
    else
        return error_set(error, ERROR_INVALID, "ack must be auto, client or client-individual, not \"%.*s\"",
                         STR_ARG(str_shorten(text, 100)));
    return true;
}

static bool read_window(const struct stomp *stomp, struct stomp_subscription *subscription,
                        struct error *error)
{
    const struct stomp_frame *frame = &stomp->frame;
    int64_t count = -1;
    int64_t bytes = -1;

    if (!stomp_header_int(frame, STR("prefetch-count"), 0, &count, error))
        return false;
    if (count < 0 && !value_to_int(stomp_parameter(stomp, "stompConsumerWindowSize"), &bytes) &&
        !value_to_int(stomp_parameter(stomp, "stompConsumerCredits"), &bytes))
        bytes = stomp_like_rabbitmq(stomp) ? -1 : WINDOW_DEFAULT_BYTES;
    if (!stomp_header_int(frame, STR("activemq.prefetchSize"), -1, &bytes, error) ||
        !stomp_header_int(frame, STR("consumer-window-size"), -1, &bytes, error))
        return false;
    subscription->held_max = count > 0 ? (uint64_t)count : UINT64_MAX;
    subscription->held_bytes_max = bytes >= 0 ? (uint64_t)bytes : UINT64_MAX;
    return true;
}

/* Appends the name of the durable subscription's queue, if the frame names one. */
static bool put_durable_name(const struct stomp *stomp, struct buf *queue_name, struct error *error)
{
    static const struct str headers[] = {STR_INIT("durable-subscription-name"),
                                         STR_INIT("durable-subscriber-name"),
                                         STR_INIT("activemq.subscriptionName")};

    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        struct str name = stomp_header(&stomp->frame, headers[i]);

        if (name.ptr == NULL)
            continue;
        if (stomp->client_id.len == 0)
            return error_set(error, ERROR_STATE, "a durable subscription needs a client-id in CONNECT");
        buf_printf(queue_name, "%.*s.%.*s", STR_ARG(stomp->client_id), STR_ARG(name));
        break;
    }
    return true;
}

/* `*filter` becomes what is left for the consumer to apply. */
static struct queue *address_queue(struct stomp *stomp, const struct stomp_destination *destination,
                                   struct str *filter, struct error *error)
{
    struct subscription wanted = {
        .destination = destination->name, .routing = destination->routing, .filter = *filter};

    stomp->scratch.len = 0;
    if (destination->routing != ROUTING_ANYCAST && !put_durable_name(stomp, &stomp->scratch, error))
        return NULL;
    wanted.queue_name = buf_str(&stomp->scratch);
    wanted.durable = wanted.shared = wanted.queue_name.len > 0;

    struct queue *queue = wanted.durable ? queue_find(stomp->broker, wanted.queue_name) : NULL;

    if (queue == NULL)
        return queue_for_subscription(stomp->session, &wanted, filter, error);
    /* As in Artemis, it keeps its first selector; replacing it would delete what it holds. */
    *filter = STR("");
    return queue;
}

static struct queue *find_queue(struct stomp *stomp, const struct stomp_destination *destination,
                                struct str id, struct str *filter, struct error *error)
{
    /* A bad selector must not leave a new queue behind. */
    if (!filter_check(*filter, error) || !stomp_destination_declare(stomp, destination, error))
        return NULL;
    if (destination->target == STOMP_TO_EXCHANGE)
        return stomp_exchange_queue(stomp, destination, id, error);
    if (destination->target == STOMP_TO_QUEUE)
        return queue_find(stomp->broker, destination->name);
    return address_queue(stomp, destination, filter, error);
}

static bool open_consumer(struct stomp_subscription *subscription,
                          const struct stomp_destination *destination, struct error *error)
{
    struct stomp *stomp = subscription->stomp;
    const struct stomp_frame *frame = &stomp->frame;
    struct consumer_options options = {
        .name = subscription->id,
        .filter = stomp_header(frame, STR("selector")),
        .presettled = subscription->ack_mode == STOMP_ACK_AUTO,
    };
    struct buf selector = {0};

    if (stomp_header_bool(frame, STR("no-local"), stomp_header_bool(frame, STR("activemq.noLocal"), false))) {
        filter_put_no_local(&selector, options.filter, client_name(session_client(stomp->session)));
        options.filter = buf_str(&selector);
    }

    struct queue *queue = find_queue(stomp, destination, subscription->id, &options.filter, error);

    if (queue != NULL)
        subscription->consumer =
            consumer_open(stomp->session, queue, &options, &subscription_ops, subscription, error);
    buf_free(&selector);
    return subscription->consumer != NULL;
}

/* 1.0 lets the destination stand for the id, and Artemis lets every version. */
static struct str subscription_id(const struct stomp_frame *frame)
{
    struct str id = stomp_header(frame, STR("id"));

    return id.ptr != NULL ? id : stomp_header(frame, STR("destination"));
}

bool stomp_subscribe(struct stomp *stomp, struct error *error)
{
    struct str id = subscription_id(&stomp->frame);
    struct stomp_destination destination;

    if (!stomp_destination_parse(stomp, STR("subscription-type"), &destination, error))
        return false;
    if (id.len > NAME_BYTES_MAX)
        return error_set(error, ERROR_LIMIT, "a subscription's id may have at most %d bytes", NAME_BYTES_MAX);
    if (map_get(&stomp->subscriptions, id) != NULL)
        return error_set(error, ERROR_EXISTS, "there is a subscription \"%.*s\" already", STR_ARG(id));

    struct stomp_subscription *subscription = xcalloc(1, sizeof(*subscription));

    subscription->stomp = stomp;
    subscription->id = str_dup(id);
    subscription->prefix = str_dup(destination.prefix);
    subscription->to_exchange = destination.target == STOMP_TO_EXCHANGE;
    if (!read_ack_mode(&stomp->frame, &subscription->ack_mode, error) ||
        !read_window(stomp, subscription, error) || !open_consumer(subscription, &destination, error)) {
        subscription_free(subscription);
        return false;
    }
    map_put(&stomp->subscriptions, subscription->id, subscription);
    consumer_wake(subscription->consumer);
    return true;
}

static void close_subscription(struct stomp *stomp, struct stomp_subscription *subscription)
{
    for (struct delivery *held = consumer_oldest(subscription->consumer); held != NULL;
         held = delivery_next(held))
        idmap_remove(&stomp->unsettled, held->tag);
    consumer_close(&subscription->consumer, OUTCOME_RELEASE);
    subscription_free(subscription);
}

bool stomp_unsubscribe(struct stomp *stomp, struct error *error)
{
    struct str id = subscription_id(&stomp->frame);
    struct buf *doomed = &stomp->scratch;

    doomed->len = 0;
    if (!put_durable_name(stomp, doomed, error))
        return false;

    struct stomp_subscription *subscription = map_remove(&stomp->subscriptions, id);

    if (subscription == NULL && doomed->len == 0)
        return error_set(error, ERROR_NOT_FOUND, "there is no subscription \"%.*s\"",
                         STR_ARG(str_shorten(id, 100)));
    if (subscription != NULL) {
        const struct queue *consumed = consumer_queue(subscription->consumer);

        if (doomed->len == 0 && consumed != NULL && subscription->to_exchange &&
            stomp_exchange_queue_lasts(&stomp->frame))
            buf_put_str(doomed, queue_spec(consumed)->name);
        close_subscription(stomp, subscription);
    }

    struct queue *queue = doomed->len > 0 ? queue_find(stomp->broker, buf_str(doomed)) : NULL;

    if (queue != NULL && consumer_next(queue, NULL) != NULL)
        return error_set(error, ERROR_IN_USE, "the subscription %.*s still has consumers",
                         STR_ARG(buf_str(doomed)));
    return queue == NULL || queue_delete(stomp->session, queue, error);
}

/* `*delivery_r` is NULL for one that has been settled or handed back, as after an UNSUBSCRIBE. */
static bool find_delivery(const struct stomp *stomp, struct delivery **delivery_r, struct error *error)
{
    const struct stomp_frame *frame = &stomp->frame;
    struct str header = stomp->version == STOMP_1_2 ? STR("id") : STR("message-id");
    struct str text;
    struct str tag_text;
    struct str id_text;
    int64_t tag;
    int64_t id;

    if (!stomp_header_required(frame, header, &text, error))
        return false;
    if (str_cut(text, STR(","), &tag_text, &id_text) && str_to_int(tag_text, &tag) &&
        str_to_int(id_text, &id) && tag > 0 && (uint64_t)tag <= stomp->last_tag) {
        *delivery_r = idmap_get(&stomp->unsettled, (uint64_t)tag);
        /* A client that has reconnected may still answer an earlier connection's message. */
        if (*delivery_r == NULL || (*delivery_r)->message->id == (uint64_t)id)
            return true;
    }
    return error_set(error, ERROR_NOT_FOUND, "no message \"%.*s\" was delivered on this connection",
                     STR_ARG(str_shorten(text, 100)));
}

static bool settle(struct stomp *stomp, const struct settlement *settlement, struct error *error)
{
    struct transaction *transaction;
    struct delivery *named = NULL;

    if (!find_delivery(stomp, &named, error) || !stomp_frame_transaction(stomp, &transaction, error))
        return false;
    if (named == NULL)
        return true;

    struct stomp_subscription *subscription = named->context;

    for (bool done = false; !done;) {
        struct delivery *delivery =
            subscription->ack_mode == STOMP_ACK_CUMULATIVE ? consumer_oldest(subscription->consumer) : named;

        done = delivery == named;
        idmap_remove(&stomp->unsettled, delivery->tag);
        subscription->held--;
        subscription->held_bytes -= window_cost(delivery);
        transaction_settle(transaction, delivery, settlement);
    }
    consumer_wake(subscription->consumer);
    return true;
}

bool stomp_ack(struct stomp *stomp, struct error *error)
{
    return settle(stomp, &(struct settlement){.outcome = OUTCOME_ACK}, error);
}

bool stomp_nack(struct stomp *stomp, struct error *error)
{
    const struct stomp_frame *frame = &stomp->frame;
    struct settlement settlement = {
        .outcome =
            str_is_nocase(stomp_header(frame, STR("requeue")), "false") ? OUTCOME_REJECT : OUTCOME_FAIL,
        .reason = stomp_header(frame, STR("reason")),
        .has_delay = stomp_header(frame, STR("delay")).ptr != NULL,
    };

    return stomp_header_int(frame, STR("delay"), 0, &settlement.delay_ms, error) &&
           settle(stomp, &settlement, error);
}
