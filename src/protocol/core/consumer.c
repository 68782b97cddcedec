/* Consumers: credit in bytes of whole frames, deliveries, and the acknowledgements that settle them. */
#include "broker/large.h"
#include "protocol/core/channel.h"

#include <inttypes.h>

#define CREDIT_UNLIMITED (-1)
#define CREDIT_RESET 0
/* How long the end of a forced delivery waits for credit that is probably on its way. */
#define MARKER_PATIENCE_MS 1000

struct core_consumer {
    struct core_channel *channel;
    uint64_t id;
    struct consumer *consumer;
    bool browse;
    bool settles; /* the client acknowledges what it gets */
    bool unlimited;
    int64_t credit;
    /* What it holds, by message id. A message that it holds again hangs on the `tag` of the one before. */
    struct idmap held;
    struct list congested; /* in the link's list, while a chunk or a marker waits for the output */

    bool forced; /* the client waits for a marker */
    uint64_t forced_sequence;
    struct timer patience;

    /* The large body that is on its way out. */
    struct download *download;
    struct buf prefix;
    bool widens;
    struct core_widener widener;
};

static struct connection *connection_of(const struct core_consumer *consumer)
{
    return consumer->channel->link->connection;
}

static bool has_credit(const struct core_consumer *consumer)
{
    return consumer->unlimited || consumer->credit > 0;
}

static bool is_running(const struct core_consumer *consumer)
{
    return consumer->channel->started || consumer->browse;
}

static bool is_ready(void *context)
{
    const struct core_consumer *consumer = context;

    return is_running(consumer) && has_credit(consumer) && consumer->download == NULL;
}

static bool waits_for_output(struct core_consumer *consumer)
{
    bool congested = connection_congested(connection_of(consumer));

    if (congested && !list_linked(&consumer->congested))
        list_append(&consumer->channel->link->congested, &consumer->congested);
    return congested;
}

static struct delivery *held_again(const struct delivery *delivery)
{
    return (struct delivery *)(uintptr_t)delivery->tag; /* NOLINT(performance-no-int-to-ptr) */
}

static void hold(struct core_consumer *consumer, struct delivery *delivery)
{
    struct delivery *earlier = idmap_get(&consumer->held, delivery->message->id);

    delivery->tag = 0;
    if (earlier == NULL) {
        idmap_put(&consumer->held, delivery->message->id, delivery);
        return;
    }
    while (held_again(earlier) != NULL)
        earlier = held_again(earlier);
    earlier->tag = (uintptr_t)delivery;
}

/* `delivery` is the earliest of its message. */
static void settle(struct core_consumer *consumer, struct delivery *delivery, enum outcome outcome,
                   struct transaction *transaction)
{
    struct settlement settlement = {.outcome = outcome};

    if (held_again(delivery) != NULL)
        idmap_put(&consumer->held, delivery->message->id, held_again(delivery));
    else
        idmap_remove(&consumer->held, delivery->message->id);
    transaction_settle(transaction, delivery, &settlement);
}

static void put_marker(struct core_consumer *consumer)
{
    struct buf *out = connection_output(connection_of(consumer));
    size_t start = core_frame_begin(out, CORE_DELIVER, consumer->channel->id);

    core_put_marker(out, consumer->forced_sequence);
    buf_put_u64(out, consumer->id);
    buf_put_u32(out, 0);
    core_frame_end(out, start);
    consumer->forced = false;
    timer_stop(connection_runtime(connection_of(consumer)), &consumer->patience);
}

static void patience_ended(struct timer *timer)
{
    put_marker(CONTAINER_OF(timer, struct core_consumer, patience));
}

/* The marker says that the queue is empty. The client returns credit from another thread, which its request
 * may overtake, so running out of credit must not end a browse. */
static void on_drained(void *context)
{
    struct core_consumer *consumer = context;
    struct runtime *runtime = connection_runtime(connection_of(consumer));

    if (!consumer->forced)
        return;
    if (!is_running(consumer) || (is_ready(consumer) && !waits_for_output(consumer)))
        put_marker(consumer);
    else if (!timer_running(&consumer->patience))
        timer_start(runtime, &consumer->patience, runtime->now_ms + MARKER_PATIENCE_MS, patience_ended);
}

static void end_download(struct core_consumer *consumer)
{
    download_close(&consumer->download);
    buf_free(&consumer->prefix);
}

/* Goes on with whatever credit, a start or free output now allow. */
static void proceed(struct core_consumer *consumer)
{
    if (consumer->download != NULL) {
        if (has_credit(consumer) && !waits_for_output(consumer))
            download_next(consumer->download);
    } else if (consumer->forced && consumer_queue(consumer->consumer) != NULL) {
        consumer_drain(consumer->consumer);
    } else if (is_ready(consumer)) {
        consumer_wake(consumer->consumer);
    }
}

static void on_chunk(void *context, struct str chunk, bool last, const struct error *error)
{
    struct core_consumer *consumer = context;

    if (error != NULL) {
        end_download(consumer);
        connection_end(connection_of(consumer), error->text);
        return;
    }
    struct buf *out = connection_output(connection_of(consumer));
    size_t start = core_frame_begin(out, CORE_DELIVER_CHUNK, consumer->channel->id);
    size_t length_at = buf_begin_counted(out);

    buf_put_str(out, buf_str(&consumer->prefix));
    consumer->prefix.len = 0;
    if (consumer->widens)
        core_widen_piece(&consumer->widener, out, chunk, last);
    else
        buf_put_str(out, chunk);
    buf_end_counted(out, length_at);
    buf_put_u8(out, !last);
    buf_put_u64(out, consumer->id);
    consumer->credit -= (int64_t)core_frame_end(out, start);
    if (last)
        end_download(consumer);
    proceed(consumer);
}

/* The body follows as credit allows, since the client buffers whatever it is sent. */
static void deliver_large(struct core_consumer *consumer, const struct delivery *delivery, struct str flag)
{
    struct core_link *link = consumer->channel->link;
    struct message *message = delivery->message;
    struct buf *out = connection_output(link->connection);
    size_t start = core_frame_begin(out, CORE_DELIVER_LARGE, consumer->channel->id);

    buf_put_u64(out, consumer->id);
    buf_put_u32(out, delivery->count);
    buf_put_u64(out, core_large_size(message));
    core_put_large_head(out, message, flag);
    consumer->credit -= (int64_t)core_frame_end(out, start);

    core_put_large_prefix(&consumer->prefix, message);
    consumer->widens = core_large_type(message) == CORE_TYPE_TEXT;
    consumer->widener = (struct core_widener){0};
    consumer->download = download_open(connection_broker(link->connection), message, on_chunk, consumer);
    proceed(consumer);
}

static void on_delivery(void *context, struct delivery *delivery)
{
    struct core_consumer *consumer = context;
    struct str flag = {0};

    if (delivery->first_of_group)
        flag = queue_policy(consumer_queue(consumer->consumer))->group_first_key;
    if (consumer->settles)
        hold(consumer, delivery);
    if (delivery->message->large_bytes > 0) {
        deliver_large(consumer, delivery, flag);
        return;
    }
    struct buf *out = connection_output(connection_of(consumer));
    size_t start = core_frame_begin(out, CORE_DELIVER, consumer->channel->id);

    core_put_message(out, delivery->message, flag);
    buf_put_u64(out, consumer->id);
    buf_put_u32(out, delivery->count);
    consumer->credit -= (int64_t)core_frame_end(out, start);
}

static void on_cancelled(void *context, const struct error *why)
{
    struct core_consumer *consumer = context;

    (void)why;
    if (consumer->forced)
        put_marker(consumer);

    struct buf *out = connection_output(connection_of(consumer));
    size_t start = core_frame_begin(out, CORE_DROP_CONSUMER, consumer->channel->id);

    buf_put_u64(out, consumer->id);
    core_frame_end(out, start);
}

static const struct consumer_ops consumer_ops = {is_ready, on_delivery, on_drained, on_cancelled};

static void close_consumer(struct core_consumer *consumer, bool orderly)
{
    end_download(consumer);
    list_remove(&consumer->congested);
    timer_stop(connection_runtime(connection_of(consumer)), &consumer->patience);
    if (orderly)
        consumer_close(&consumer->consumer, OUTCOME_RELEASE);
    idmap_free(&consumer->held);
    free(consumer);
}

static struct core_consumer *open_consumer(struct core_channel *channel, struct queue *queue,
                                           struct consumer_options *options)
{
    struct core_link *link = channel->link;
    struct core_consumer *consumer = xcalloc(1, sizeof(*consumer));

    /* A JMS subscriber gives its selector to both its queue and its consumer. */
    if (str_eq(options->filter, queue_spec(queue)->filter) && queue_spec(queue)->temporary)
        options->filter = STR("");
    options->presettled = channel->presettled && !options->browse;
    consumer->channel = channel;
    consumer->browse = options->browse;
    consumer->settles = !options->browse && !options->presettled;
    consumer->consumer =
        consumer_open(channel->session, queue, options, &consumer_ops, consumer, &link->error);
    if (consumer->consumer != NULL)
        return consumer;
    if (link->error.code == ERROR_LIMIT)
        link->request.exception = CORE_E_CONSUMER_LIMIT;
    free(consumer);
    return NULL;
}

enum core_result core_create_consumer(struct core_channel *channel, struct reader *reader)
{
    struct core_link *link = channel->link;
    uint64_t id = read_u64(reader);
    struct str name = core_read_name(reader, &link->arena);
    struct consumer_options options = {.filter = core_read_optional_name(reader, &link->arena)};

    options.browse = core_read_bool(reader);
    link->request.wanted = core_read_bool(reader);
    options.priority = (int32_t)read_u32(reader);
    if (reader->failed || idmap_get(&channel->consumers, id) != NULL)
        return CORE_MALFORMED;

    struct queue *queue = core_find_queue(channel, name);
    struct core_consumer *consumer = queue != NULL ? open_consumer(channel, queue, &options) : NULL;

    if (consumer == NULL && !link->request.wanted) {
        /* The client has reconnected, and would otherwise wait on this consumer for ever. */
        on_cancelled(&(struct core_consumer){.channel = channel, .id = id}, &link->error);
    }
    if (consumer == NULL)
        return CORE_FAILED;
    consumer->id = id;
    idmap_put(&channel->consumers, id, consumer);
    if (link->request.wanted)
        core_answer_queue_info(channel, queue);
    return CORE_ANSWERED;
}

enum core_result core_close_consumer(struct core_channel *channel, struct reader *reader)
{
    uint64_t id = read_u64(reader);

    if (reader->failed)
        return CORE_MALFORMED;

    struct core_consumer *consumer = idmap_remove(&channel->consumers, id);

    channel->link->request.wanted = true;
    if (consumer != NULL)
        close_consumer(consumer, true);
    return CORE_DONE;
}

enum core_result core_consumer_credit(struct core_channel *channel, struct reader *reader)
{
    struct core_consumer *consumer = idmap_get(&channel->consumers, read_u64(reader));
    int32_t bytes = (int32_t)read_u32(reader);

    if (reader->failed || bytes < CREDIT_UNLIMITED)
        return CORE_MALFORMED;
    if (consumer == NULL)
        return CORE_DONE;
    if (bytes == CREDIT_UNLIMITED)
        consumer->unlimited = true;
    else
        consumer->credit = bytes == CREDIT_RESET ? 0 : add_saturating(consumer->credit, bytes);
    /* Credit comes back as the application takes messages, long before batched acknowledgements do. */
    consumer_progress(consumer->consumer);
    proceed(consumer);
    return CORE_DONE;
}

enum core_result core_force_delivery(struct core_channel *channel, struct reader *reader)
{
    struct core_consumer unknown = {.channel = channel, .id = read_u64(reader)};
    struct core_consumer *consumer = idmap_get(&channel->consumers, unknown.id);
    uint64_t sequence = read_u64(reader);

    if (reader->failed)
        return CORE_MALFORMED;
    if (consumer == NULL)
        consumer = &unknown;
    consumer->forced = true;
    consumer->forced_sequence = sequence;
    /* The client waits without a time limit, so there is an answer in every case. */
    if (consumer == &unknown || consumer_queue(consumer->consumer) == NULL) {
        put_marker(consumer);
        return CORE_DONE;
    }
    timer_stop(connection_runtime(connection_of(consumer)), &consumer->patience);
    consumer_progress(consumer->consumer);
    consumer_drain(consumer->consumer);
    return CORE_DONE;
}

enum core_result core_acknowledge(struct core_channel *channel, struct reader *reader)
{
    struct core_link *link = channel->link;
    struct core_consumer *consumer = idmap_get(&channel->consumers, read_u64(reader));
    uint64_t id = read_u64(reader);
    struct transaction *transaction;

    link->request.wanted = core_read_bool(reader);
    if (reader->failed)
        return CORE_MALFORMED;
    if (consumer != NULL && !consumer->settles)
        return CORE_DONE;

    struct delivery *last = consumer != NULL ? idmap_get(&consumer->held, id) : NULL;

    if (last == NULL) {
        error_set(&link->error, ERROR_STATE,
                  "message %" PRIu64 " is acknowledged, but its consumer does not hold it", id);
        return CORE_FAILED;
    }
    /* Work in a branch that is gone was rolled back with it. */
    bool alive = core_transaction(channel, channel->auto_commit_acks, &transaction);
    enum outcome outcome = alive ? OUTCOME_ACK : OUTCOME_FAIL;

    while (link->request.type == CORE_ACK_THROUGH && consumer_oldest(consumer->consumer) != last)
        settle(consumer, consumer_oldest(consumer->consumer), outcome, transaction);
    settle(consumer, last, outcome, transaction);
    return core_result_of(alive);
}

enum core_result core_expired(struct core_channel *channel, struct reader *reader)
{
    struct core_consumer *consumer = idmap_get(&channel->consumers, read_u64(reader));
    uint64_t id = read_u64(reader);

    if (reader->failed)
        return CORE_MALFORMED;

    struct delivery *delivery = consumer != NULL ? idmap_get(&consumer->held, id) : NULL;

    if (delivery != NULL)
        settle(consumer, delivery, OUTCOME_EXPIRED, NULL);
    return CORE_DONE;
}

void core_consumers_wake(struct core_channel *channel)
{
    struct core_consumer *consumer;

    idmap_each (consumer, &channel->consumers)
        proceed(consumer);
}

/* Credit is left alone, since the client returns it for what it discards. */
void core_consumers_recall(struct core_channel *channel, bool charge_oldest)
{
    struct core_consumer *consumer;

    idmap_each (consumer, &channel->consumers) {
        struct delivery *oldest = consumer_oldest(consumer->consumer);

        end_download(consumer);
        if (charge_oldest && oldest != NULL)
            settle(consumer, oldest, OUTCOME_FAIL, NULL);
        consumer_return_all(consumer->consumer, OUTCOME_RELEASE);
        idmap_free(&consumer->held);
        proceed(consumer);
    }
}

void core_consumers_close(struct core_channel *channel, bool orderly)
{
    struct core_consumer *consumer;

    idmap_each (consumer, &channel->consumers)
        close_consumer(consumer, orderly);
    idmap_free(&channel->consumers);
}

void core_consumers_writable(struct core_link *link)
{
    struct core_consumer *consumer;
    struct list waiting;

    list_init(&waiting);
    list_splice(&waiting, &link->congested);
    while ((consumer = list_pop(&waiting, struct core_consumer, congested)) != NULL)
        proceed(consumer);
}
