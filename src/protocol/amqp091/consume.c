/* basic.qos, basic.consume, basic.cancel and basic.get. */
#include "protocol/amqp091/state.h"

#include <inttypes.h>
#include <limits.h>

static bool shares_prefetch(const struct amqp091_consumer *consumer)
{
    return !consumer->getter && !consumer->no_ack;
}

static bool is_ready(void *context)
{
    const struct amqp091_consumer *consumer = context;
    const struct amqp091_channel *channel = consumer->channel;

    if (consumer->getter)
        return consumer->getting && !consumer->answered;
    return consumer->no_ack ||
           ((consumer->prefetch == 0 || consumer->held < consumer->prefetch) &&
            (channel->shared_prefetch == 0 || channel->pushed < channel->shared_prefetch));
}

static void deliver(void *context, struct delivery *delivery)
{
    struct amqp091_consumer *consumer = context;
    struct amqp091_channel *channel = consumer->channel;
    struct amqp091_frame frame = amqp091_method_begin(
        channel->amqp, channel->number, consumer->getter ? AMQP091_BASIC_GET_OK : AMQP091_BASIC_DELIVER);

    delivery->tag = ++channel->last_tag;
    if (!consumer->getter)
        amqp091_put_short(frame.out, consumer->tag);
    buf_put_u64(frame.out, delivery->tag);
    buf_put_u8(frame.out, delivery->count > 1);
    amqp091_put_short(frame.out, delivery->message->headers.exchange);
    amqp091_put_short(frame.out, delivery->message->headers.address);
    if (consumer->getter)
        buf_put_u32(frame.out, amqp091_ready_count(consumer_queue(consumer->consumer)));
    amqp091_frame_end(frame);
    amqp091_put_content(channel, delivery);
    consumer->answered = true;
    if (consumer->no_ack)
        return;
    amqp091_ledger_add(&channel->ledger, delivery);
    consumer->held++;
    channel->pushed += shares_prefetch(consumer);
}

/* Nothing can name it any more. */
static void unregister(struct amqp091_consumer *consumer)
{
    struct amqp091_channel *channel = consumer->channel;

    if (consumer->cancelled)
        return;
    consumer->cancelled = true;
    if (!consumer->getter)
        map_remove(&channel->consumers_by_tag, consumer->tag);
    else if (!consumer->no_ack)
        idmap_remove(&channel->getters, consumer->queue_id);
    if (channel->reply_consumer == consumer)
        channel->reply_consumer = NULL;
}

void amqp091_consumer_free(struct amqp091_consumer *consumer)
{
    if (consumer->getting && consumer->channel->amqp->phase != AMQP091_ENDED)
        connection_resume(consumer->channel->amqp->connection);
    unregister(consumer);
    consumer_close(&consumer->consumer, OUTCOME_LOST);
    list_remove(&consumer->link);
    str_free(&consumer->tag);
    free(consumer);
}

static void free_if_done(struct amqp091_consumer *consumer)
{
    if (consumer->held == 0 && !consumer->getting && (consumer->cancelled || consumer->getter))
        amqp091_consumer_free(consumer);
}

static void wake_all(struct amqp091_channel *channel)
{
    list_each (consumer, &channel->consumers, struct amqp091_consumer, link) {
        if (shares_prefetch(consumer))
            consumer_wake(consumer->consumer);
    }
}

void amqp091_consumer_settled(struct amqp091_consumer *consumer)
{
    struct amqp091_channel *channel = consumer->channel;

    if (consumer->held-- == consumer->prefetch)
        consumer_wake(consumer->consumer);
    if (shares_prefetch(consumer) && channel->pushed-- == channel->shared_prefetch)
        wake_all(channel);
    free_if_done(consumer);
}

static void end_get(struct amqp091_consumer *consumer)
{
    struct amqp091_channel *channel = consumer->channel;

    if (!consumer->answered) {
        struct amqp091_frame frame =
            amqp091_method_begin(channel->amqp, channel->number, AMQP091_BASIC_GET_EMPTY);

        amqp091_put_short(frame.out, STR(""));
        amqp091_frame_end(frame);
    }
    consumer->getting = false;
    connection_resume(channel->amqp->connection);
}

static void drained(void *context)
{
    end_get(context);
    free_if_done(context);
}

static void cancelled(void *context, const struct error *why)
{
    struct amqp091_consumer *consumer = context;
    struct amqp091_channel *channel = consumer->channel;

    (void)why;
    if (consumer->getting) {
        end_get(consumer);
    } else if (!consumer->getter && channel->amqp->hears_cancels) {
        struct amqp091_frame frame =
            amqp091_method_begin(channel->amqp, channel->number, AMQP091_BASIC_CANCEL);

        amqp091_put_short(frame.out, consumer->tag);
        buf_put_u8(frame.out, 1);
        amqp091_frame_end(frame);
    }
    unregister(consumer);
    consumer_cancel(consumer->consumer);
    free_if_done(consumer);
}

static struct amqp091_consumer *open_consumer(struct amqp091_call *call, struct queue *queue,
                                              const struct consumer_options *options)
{
    static const struct consumer_ops ops = {is_ready, deliver, drained, cancelled};
    struct amqp091_consumer *consumer = xcalloc(1, sizeof(*consumer));
    struct error error;

    consumer->consumer = consumer_open(call->amqp->session, queue, options, &ops, consumer, &error);
    if (consumer->consumer == NULL) {
        if (error.code == ERROR_IN_USE)
            amqp091_fail(call, AMQP091_ACCESS_REFUSED, AMQP091_A_QUEUE " in exclusive use",
                         STR_ARG(queue_spec(queue)->name));
        else
            amqp091_fail_with(call, &error);
        free(consumer);
        return NULL;
    }
    consumer->channel = call->channel;
    consumer->queue_id = queue_id(queue);
    consumer->no_ack = options->presettled;
    consumer->getter = options->pull;
    list_append(&call->channel->consumers, &consumer->link);
    return consumer;
}

bool amqp091_basic_qos(struct amqp091_call *call)
{
    struct amqp091_channel *channel = call->channel;

    if (call->numbers[0] != 0)
        return amqp091_fail(call, AMQP091_NOT_IMPLEMENTED, "prefetch_size!=0 (%" PRIu64 ")",
                            call->numbers[0]);
    /* As in RabbitMQ, setting the consumers' limit lifts the channel's. */
    channel->shared_prefetch = amqp091_bit(call, 0) ? (uint16_t)call->numbers[1] : 0;
    if (!amqp091_bit(call, 0))
        channel->prefetch = (uint16_t)call->numbers[1];
    wake_all(channel);
    return amqp091_reply(call, AMQP091_BASIC_QOS_OK, false);
}

/* Direct reply-to is an exclusive queue with a generated name, so that any protocol can answer. */
static struct queue *create_reply_queue(struct amqp091_call *call)
{
    struct queue_spec spec = {.name = amqp091_generate_name(call, AMQP091_DIRECT_REPLY "."),
                              .routing = ROUTING_ANYCAST,
                              .temporary = true,
                              .transient = true};
    struct queue *queue = NULL;
    struct error error;

    if (!amqp091_bit(call, 1))
        amqp091_fail(call, AMQP091_PRECONDITION_FAILED, "reply consumer cannot acknowledge");
    else if (call->channel->reply_consumer != NULL)
        amqp091_fail(call, AMQP091_PRECONDITION_FAILED, "reply consumer already set");
    else if (!session_may(call->amqp->session, PERMISSION_CONSUME, spec.name, spec.name, &error) ||
             (queue = queue_create(call->amqp->session, &spec, &error)) == NULL)
        amqp091_fail_with(call, &error);
    return queue;
}

static bool read_priority(struct amqp091_call *call, const struct queue *queue, int *priority_r)
{
    const struct value *value = props_get(call->table, STR("x-priority"));

    if (value != NULL && !value_is_integer(value))
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED,
                            "invalid arg 'x-priority' for " AMQP091_A_QUEUE ": \"expected integer, got %s\"",
                            STR_ARG(queue_spec(queue)->name), amqp091_type_name(value));
    *priority_r = value != NULL ? (int)MAX(MIN(value->integer, INT_MAX), INT_MIN) : 0;
    return true;
}

static bool reply_with_tag(struct amqp091_call *call, enum amqp091_method method, struct str tag,
                           bool no_wait)
{
    if (no_wait)
        return true;

    struct amqp091_frame frame = amqp091_reply_begin(call, method);

    amqp091_put_short(frame.out, tag);
    amqp091_frame_end(frame);
    return true;
}

bool amqp091_basic_consume(struct amqp091_call *call)
{
    struct amqp091_channel *channel = call->channel;
    struct str tag = call->texts[1].len > 0 ? call->texts[1] : amqp091_generate_name(call, "amq.ctag-");
    bool for_replies = str_eq(call->texts[0], STR(AMQP091_DIRECT_REPLY));
    struct consumer_options options = {.name = amqp091_as_text(tag, &call->arena),
                                       .presettled = amqp091_bit(call, 1),
                                       .sole = amqp091_bit(call, 2)};

    if (map_get(&channel->consumers_by_tag, tag) != NULL)
        return amqp091_fail(call, AMQP091_NOT_ALLOWED, "attempt to reuse consumer tag '%.*s'", STR_ARG(tag));

    struct queue *queue = for_replies ? create_reply_queue(call) : amqp091_queue_named(call, call->texts[0]);

    if (queue == NULL || (!for_replies && !read_priority(call, queue, &options.priority)))
        return false;

    struct amqp091_consumer *consumer = open_consumer(call, queue, &options);

    if (consumer == NULL)
        return false;
    consumer->tag = str_dup(tag);
    consumer->prefetch = channel->prefetch;
    map_put(&channel->consumers_by_tag, consumer->tag, consumer);
    if (for_replies)
        channel->reply_consumer = consumer;
    return reply_with_tag(call, AMQP091_BASIC_CONSUME_OK, tag, amqp091_bit(call, 3));
}

bool amqp091_basic_cancel(struct amqp091_call *call)
{
    struct amqp091_consumer *consumer = map_get(&call->channel->consumers_by_tag, call->texts[0]);

    if (consumer != NULL) {
        unregister(consumer);
        consumer_cancel(consumer->consumer);
        free_if_done(consumer);
    }
    amqp091_requeues_apply(call->channel);
    return reply_with_tag(call, AMQP091_BASIC_CANCEL_OK, call->texts[0], amqp091_bit(call, 0));
}

/* The answer may have to come from the disk, and later methods wait for it. */
bool amqp091_basic_get(struct amqp091_call *call)
{
    struct consumer_options options = {.pull = true, .presettled = amqp091_bit(call, 0)};
    struct idmap *getters = &call->channel->getters;
    struct queue *queue = amqp091_queue_named(call, call->texts[0]);

    if (queue == NULL)
        return false;

    struct amqp091_consumer *getter = options.presettled ? NULL : idmap_get(getters, queue_id(queue));

    if (getter == NULL)
        getter = open_consumer(call, queue, &options);
    if (getter == NULL)
        return false;
    if (!options.presettled)
        idmap_put(getters, getter->queue_id, getter);
    getter->getting = true;
    getter->answered = false;
    connection_pause(call->amqp->connection);
    consumer_progress(getter->consumer);
    consumer_drain(getter->consumer);
    return true;
}
