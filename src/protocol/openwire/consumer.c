/* Consumers: the prefetch window, pulls and browses, and deliveries. */
#include "protocol/openwire/consumer.h"

/* In a RemoveInfo: the client cannot tell what the application has seen. */
#define LAST_SEEN_UNKNOWN (-2)

static struct connection *connection_of(const struct ow_consumer *consumer)
{
    return consumer->link->connection;
}

static bool has_credit(const struct ow_consumer *consumer)
{
    if (consumer->stopped)
        return false;
    if (consumer->options.browse)
        return consumer->unseen < MAX(consumer->prefetch, 1);
    return consumer->unseen < consumer->prefetch || consumer->pull != OW_PULL_NONE;
}

static bool is_ready(void *context)
{
    struct ow_source *source = context;
    bool ready = has_credit(source->owner);

    if (!ready && !list_linked(&source->starved))
        list_append(&source->owner->starved, &source->starved);
    return ready;
}

static void end_pull(struct ow_consumer *consumer)
{
    consumer->pull = OW_PULL_NONE;
    timer_stop(connection_runtime(connection_of(consumer)), &consumer->pull_timer);
}

static void end_if_drained(struct ow_consumer *consumer)
{
    if (consumer->pull != OW_PULL_ENDING || consumer->draining > 0 || !list_empty(&consumer->starved))
        return;
    end_pull(consumer);
    consumer->stopped |= consumer->options.browse;
    ow_put_nothing(connection_output(connection_of(consumer)), &consumer->id);
}

static void drain(struct ow_source *source)
{
    list_remove(&source->starved);
    if (consumer_queue(source->consumer) == NULL)
        return;
    source->owner->draining += !source->draining;
    source->draining = true;
    consumer_drain(source->consumer);
}

static void drain_all(struct ow_consumer *consumer)
{
    ow_sources_discover(consumer);
    consumer->pull = OW_PULL_ENDING;
    list_each (source, &consumer->sources, struct ow_source, link)
        drain(source);
    end_if_drained(consumer);
}

void ow_consumer_proceed(struct ow_consumer *consumer)
{
    struct ow_source *source;

    while (has_credit(consumer) &&
           (source = list_pop(&consumer->starved, struct ow_source, starved)) != NULL) {
        if (consumer->pull == OW_PULL_ENDING)
            drain(source);
        else
            consumer_wake(source->consumer);
    }
}

static void on_drained(void *context)
{
    struct ow_source *source = context;

    source->owner->draining -= source->draining;
    source->draining = false;
    end_if_drained(source->owner);
}

/* Each delivery has an id of its own, and shows the message's as its text. A client on the failover transport
 * would otherwise poison, as a duplicate, any message that comes to it a second time. */
struct ow_dispatch ow_next_dispatch(struct ow_consumer *consumer, struct ow_destination destination)
{
    return (struct ow_dispatch){
        .consumer = &consumer->id,
        .destination = destination,
        .id = {.producer = {OW_PRODUCER_ID, STR_INIT("ID:reprise"), .value = consumer->epoch},
               .producer_sequence = ++consumer->sent,
               .broker_sequence = ++consumer->link->sequence},
        .count = 1,
        .wall_ms = connection_runtime(connection_of(consumer))->wall_ms,
    };
}

static void write_bytes(void *state, struct buf *out, struct str chunk, bool last)
{
    (void)state;
    (void)last;
    buf_put_str(out, chunk);
}

static void write_text(void *state, struct buf *out, struct str chunk, bool last)
{
    ow_widen_piece(state, out, chunk, last);
}

static void on_delivery(void *context, struct delivery *delivery)
{
    struct ow_source *source = context;
    struct ow_consumer *consumer = source->owner;
    struct ow_link *link = consumer->link;
    struct message *message = delivery->message;
    struct ow_dispatch dispatch = ow_next_dispatch(consumer, source->destination);
    struct ow_widener widener;

    if (source->wild && source->destination.kind == DESTINATION_TOPIC &&
        ow_name_is_readable(message->headers.address))
        dispatch.destination.name = message->headers.address;
    dispatch.count = delivery->count;
    dispatch.first_of_group = delivery->first_of_group;
    ow_put_dispatch(connection_output(link->connection), &dispatch, message, &link->scratch, &widener);
    if (message->large_bytes > 0) {
        connection_stream(link->connection, message, widener.left > 0 ? write_text : write_bytes, &widener,
                          sizeof(widener));
        buf_put_str(connection_output(link->connection), buf_str(&link->scratch));
    }
    consumer->unseen++;
    if (consumer->options.browse)
        return;
    delivery->tag = (uint64_t)dispatch.id.broker_sequence;
    ow_hold(consumer, delivery);
    if (consumer->pull != OW_PULL_NONE)
        end_pull(consumer);
}

static void put_close(struct ow_link *link, const struct ow_id *id)
{
    struct buf *out = connection_output(link->connection);
    size_t start = ow_frame_begin(out, OW_CONSUMER_CONTROL);

    ow_put_zeros(out, 1); /* no destination */
    buf_put_u8(out, true);
    ow_put_id(out, id);
    ow_put_zeros(out, sizeof(uint32_t) + 3); /* no prefetch; no flush, start or stop */
    buf_end_counted(out, start);
}

void ow_consumer_stop(struct ow_consumer *consumer, const struct error *why)
{
    if (consumer->stopped)
        return;
    consumer->stopped = true;
    if (consumer->pull != OW_PULL_NONE)
        ow_put_nothing(connection_output(connection_of(consumer)), &consumer->id);
    end_pull(consumer);
    put_close(consumer->link, &consumer->id);
    ow_report(consumer->link, why);
}

static void on_cancelled(void *context, const struct error *why)
{
    struct ow_source *source = context;

    list_remove(&source->starved);
    if (!source->wild || source->destination.kind != DESTINATION_QUEUE) {
        ow_consumer_stop(source->owner, why);
        return;
    }
    on_drained(source);
    if (consumer_oldest(source->consumer) == NULL)
        ow_source_close(source, OUTCOME_RELEASE);
}

const struct consumer_ops ow_consumer_ops = {is_ready, on_delivery, on_drained, on_cancelled};

static void consumer_free(struct ow_consumer *consumer)
{
    end_pull(consumer);
    list_remove(&consumer->watch.link);
    ow_sources_free(consumer);
    str_free(&consumer->options.filter);
    free(consumer);
}

static void close_consumer(struct ow_consumer *consumer, int64_t last_seen)
{
    idmap_remove(&consumer->link->consumers, ow_id_key(&consumer->id));
    ow_held_close(consumer, last_seen);
    list_each_safe (source, &consumer->sources, struct ow_source, link)
        ow_source_close(source, last_seen == LAST_SEEN_UNKNOWN ? OUTCOME_LOST : OUTCOME_RELEASE);
    consumer_free(consumer);
}

static enum ow_result open_consumer(struct ow_link *link, const struct ow_consumer *asked,
                                    const struct ow_wish *wish)
{
    struct ow_consumer *consumer = xmalloc(sizeof(*consumer));

    *consumer = *asked;
    consumer->link = link;
    consumer->id.connection = link->id;
    consumer->options.filter = str_dup(asked->options.filter);
    consumer->epoch = ++link->sequence;
    list_init(&consumer->sources);
    list_init(&consumer->starved);
    list_init(&consumer->held);
    if (!ow_sources_open(consumer, wish)) {
        /* A client that has reconnected ignores the answer, and would wait on this consumer for ever. */
        if (link->reconnected)
            put_close(link, &consumer->id);
        close_consumer(consumer, 0);
        return OW_FAILED;
    }
    idmap_put(&link->consumers, ow_id_key(&consumer->id), consumer);
    ow_advisories_start(consumer);
    if (consumer->options.browse)
        drain_all(consumer);
    return OW_DONE;
}

enum ow_result ow_add_consumer(struct ow_link *link, struct reader *reader)
{
    struct ow_consumer asked = {.id = ow_read_id(reader, OW_CONSUMER_ID), .options.retries_itself = true};
    struct ow_wish wish;

    asked.options.browse = ow_read_bool(reader);
    wish.destination = ow_read_destination(reader);
    asked.prefetch = (int32_t)read_u32(reader);
    read_bytes(reader, sizeof(uint32_t) + 1); /* tuning of Classic's own dispatch */
    asked.options.filter = ow_narrow_in(&link->arena, ow_read_string(reader));
    ow_read_string(reader); /* the client id, which the connection has given */
    wish.subscription = ow_narrow_in(&link->arena, ow_read_string(reader));
    wish.no_local = ow_read_bool(reader);
    asked.options.exclusive = ow_read_bool(reader);
    ow_read_bool(reader); /* retroactive */
    asked.options.priority = (int)(int8_t)read_u8(reader);
    if (reader->failed || asked.id.type == 0 || wish.destination.kind == DESTINATION_UNKNOWN)
        return OW_MALFORMED;
    /* The failover transport restores a command that was unanswered, and then sends it again. */
    if (idmap_get(&link->consumers, ow_id_key(&asked.id)) != NULL)
        return OW_DONE;
    if (link->consumers.count >= CLIENT_CONSUMERS_MAX) {
        error_set(&link->error, ERROR_LIMIT, "a connection may have at most %d consumers",
                  CLIENT_CONSUMERS_MAX);
        return OW_FAILED;
    }
    return open_consumer(link, &asked, &wish);
}

/* A client that reconnects restores its consumers without a prefetch, and sets that once it is ready. */
enum ow_result ow_control_consumer(struct ow_link *link, struct reader *reader)
{
    ow_read_destination(reader);
    ow_read_bool(reader);

    struct ow_id id = ow_read_id(reader, OW_CONSUMER_ID);
    int32_t prefetch = (int32_t)read_u32(reader);
    struct ow_consumer *consumer = idmap_get(&link->consumers, ow_id_key(&id));

    if (reader->failed)
        return OW_MALFORMED;
    if (consumer != NULL) {
        consumer->prefetch = prefetch;
        ow_consumer_proceed(consumer);
    }
    return OW_DONE;
}

static void pull_times_out(struct timer *timer)
{
    drain_all(CONTAINER_OF(timer, struct ow_consumer, pull_timer));
}

/* A time-out of 0 is none, and one below asks only for what is there. */
enum ow_result ow_pull(struct ow_link *link, struct reader *reader)
{
    struct runtime *runtime = connection_runtime(link->connection);
    struct ow_id id = ow_read_id(reader, OW_CONSUMER_ID);

    ow_read_destination(reader);

    int64_t timeout_ms = (int64_t)read_u64(reader);
    struct ow_consumer *consumer = idmap_get(&link->consumers, ow_id_key(&id));

    if (reader->failed)
        return OW_MALFORMED;
    if (consumer == NULL || consumer->options.browse || consumer->stopped)
        return OW_DONE;
    end_pull(consumer);
    list_each (source, &consumer->sources, struct ow_source, link)
        consumer_progress(source->consumer);
    if (timeout_ms < 0) {
        drain_all(consumer);
        return OW_DONE;
    }
    consumer->pull = OW_PULL_WAITING;
    if (timeout_ms > 0)
        timer_start(runtime, &consumer->pull_timer, add_saturating(runtime->now_ms + 1, timeout_ms),
                    pull_times_out);
    ow_consumer_proceed(consumer);
    return OW_DONE;
}

static bool holds(const struct ow_consumer *consumer, int64_t sequence)
{
    const struct ow_held *held = idmap_get(&consumer->link->held, (uint64_t)sequence);

    return held != NULL && ((const struct ow_source *)held->delivery->context)->owner == consumer;
}

/* A session or a connection reports only the highest sequence that any of its consumers has passed on. That
 * says nothing of the others, whose prefetch must not be charged. */
void ow_consumers_remove(struct ow_link *link, const struct ow_id *owner, int64_t last_seen)
{
    struct ow_consumer *consumer = idmap_get(&link->consumers, ow_id_key(owner));

    if (owner->type == OW_CONSUMER_ID) {
        if (consumer != NULL)
            close_consumer(consumer, last_seen);
        return;
    }

    struct ow_consumer **chosen = xcalloc(link->consumers.count + 1, sizeof(void *));
    size_t count = 0;

    idmap_each (consumer, &link->consumers) {
        if (owner->type == OW_CONNECTION_ID || consumer->id.session == owner->session)
            chosen[count++] = consumer;
    }
    for (size_t i = 0; i < count; i++)
        close_consumer(chosen[i], count == 1 || holds(chosen[i], last_seen) ? last_seen : MIN(last_seen, 0));
    free((void *)chosen);
}

void ow_consumers_free(struct ow_link *link)
{
    struct ow_consumer *consumer;

    idmap_each (consumer, &link->consumers) {
        ow_held_abandon(consumer);
        consumer_free(consumer);
    }
    idmap_free(&link->consumers);
    idmap_free(&link->held);
}
