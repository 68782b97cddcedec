/* Subscriptions, their credit, and deliveries. */
#include "client/client.h"

#include "base/utf.h"

#define DEFAULT_PREFETCH 100
/* Input waits while this much of a streamed body is unread. */
#define STREAM_AHEAD_BYTES (1 * MIB)
/* How much memory a body gets on the word of its first frame. */
#define RESERVED_BYTES_MAX (64 * MIB)
#define REASON_BYTES_MAX (64 * KIB)
#define WIRE_FLAGS 0xFFU

_Static_assert((int)RP_NO_LOCAL == (int)WIRE_SUBSCRIBE_NO_LOCAL, "the low flags are the protocol's");
_Static_assert((int)RP_RELEASE == (int)WIRE_OUTCOME_RELEASE, "so are the outcomes");

struct rp_subscription {
    struct rp_connection *connection;
    uint64_t id;
    unsigned flags;
    uint32_t prefetch;
    uint64_t ungranted; /* what is left of its limit */
    uint64_t expected;  /* granted, and not here yet */
    bool draining;
    struct str queue;
    struct rp_error *ending; /* RP_END or why it was cancelled; NULL while it lasts */
    struct list arrived;
    struct list taken; /* and one whose body is being put together */
    void (*ready)(void *context, struct rp_subscription *subscription);
    void *context;
};

struct received {
    struct rp_delivery delivery;
    struct list link;
    struct rp_subscription *subscription;
    uint64_t tag;
    struct arena arena;
    struct buf chunks;
    char bytes[]; /* the content and the address, each with a NUL */
};

static void received_free(struct received *received)
{
    struct rp_connection *connection = received->subscription->connection;

    if (connection->arriving == received)
        connection->arriving = NULL;
    list_remove(&received->link);
    arena_free(&received->arena);
    buf_free(&received->chunks);
    free(received);
}

static void subscription_free(struct rp_subscription *subscription)
{
    list_splice(&subscription->arrived, &subscription->taken);
    list_each_safe (received, &subscription->arrived, struct received, link)
        received_free(received);
    str_free(&subscription->queue);
    free(subscription->ending);
    free(subscription);
}

void subscription_free_all(struct rp_connection *connection)
{
    struct rp_subscription *subscription;

    idmap_each (subscription, &connection->subscriptions)
        subscription_free(subscription);
    idmap_free(&connection->subscriptions);
    connection->subscriptions = (struct idmap){0};
}

/* The callback may end the subscription. */
static void wake(struct rp_subscription *subscription)
{
    if (subscription != NULL && subscription->ready != NULL)
        subscription->ready(subscription->context, subscription);
}

void subscription_wake_all(struct rp_connection *connection)
{
    uint64_t *ids = xcalloc(connection->subscriptions.count, sizeof(*ids));
    const struct rp_subscription *subscription;
    size_t count = 0;

    idmap_each (subscription, &connection->subscriptions)
        ids[count++] = subscription->id;
    for (size_t i = 0; i < count; i++)
        wake(idmap_get(&connection->subscriptions, ids[i]));
    free(ids);
}

static void subscription_end(struct rp_subscription *subscription, const struct rp_error *why)
{
    if (subscription->ending == NULL)
        subscription->ending = memcpy(xmalloc(sizeof(*why)), why, sizeof(*why));
    wake(subscription);
}

/* As much of `wanted` as its limit allows. */
static uint64_t grant(struct rp_subscription *subscription, uint64_t wanted)
{
    uint64_t credit = MIN(wanted, subscription->ungranted);

    subscription->ungranted -= credit;
    subscription->expected += credit;
    return credit;
}

void subscription_put_gathered(struct rp_connection *connection)
{
    const struct gathered *gathered = &connection->gathered;

    if (gathered->subscription == 0)
        return;
    if (gathered->last_tag > 0)
        wire_put(&connection->output, &(struct wire_frame){
                                          .type = WIRE_SETTLE,
                                          .subscription = gathered->subscription,
                                          .flags = gathered->flags,
                                          .settle = {gathered->first_tag, gathered->last_tag, .delay_ms = -1},
                                      });
    if (gathered->credit > 0)
        wire_put(&connection->output, &(struct wire_frame){.type = WIRE_CREDIT,
                                                           .subscription = gathered->subscription,
                                                           .credit = gathered->credit});
    connection->gathered = (struct gathered){0};
}

static void drain(struct rp_subscription *subscription)
{
    struct buf *output = link_output(subscription->connection);
    struct wire_frame frame = {.type = WIRE_CREDIT, .subscription = subscription->id};

    frame.credit = grant(subscription, subscription->prefetch);
    wire_put(output, &frame);
    frame.type = WIRE_DRAIN;
    wire_put(output, &frame);
    subscription->draining = true;
}

static struct rp_subscription *subscription_create(struct rp_connection *connection,
                                                   const struct rp_source *source)
{
    struct rp_subscription *subscription = xmalloc(sizeof(*subscription));

    *subscription = (struct rp_subscription){
        .connection = connection,
        .id = ++connection->last_id,
        .flags = source->flags,
        .prefetch = source->prefetch > 0 ? source->prefetch : DEFAULT_PREFETCH,
        .ungranted = source->flags & RP_NO_CREDIT ? 0
                     : source->limit > 0          ? source->limit
                                                  : UINT64_MAX,
        .ready = source->ready,
        .context = source->context,
    };
    list_init(&subscription->arrived);
    list_init(&subscription->taken);
    idmap_put(&connection->subscriptions, subscription->id, subscription);
    return subscription;
}

enum rp_code rp_subscribe(struct rp_connection *connection, const struct rp_source *source,
                          const struct rp_async *async, struct rp_subscription **subscription_r)
{
    struct rp_subscription *subscription = subscription_create(connection, source);
    struct wire_frame frame = {
        .type = WIRE_SUBSCRIBE,
        .id = subscription->id,
        .flags = source->flags & WIRE_FLAGS,
        .subscribe =
            {
                .routing = source->routing,
                .credit = source->flags & RP_UNTIL_EMPTY ? 0 : grant(subscription, subscription->prefetch),
                .priority = source->priority,
                .destination = str_from(source->destination),
                .filter = str_from(source->filter),
                .subscription_name = str_from(source->subscription_name),
                .consumer_name = str_from(source->consumer_name),
            },
    };

    *subscription_r = subscription;
    enum rp_code code = request_send(connection, &frame, &source->attributes, async);

    /* Its own callback may have ended it. */
    if (code != RP_OK && idmap_remove(&connection->subscriptions, frame.id) != NULL)
        subscription_free(subscription);
    if (code != RP_OK)
        *subscription_r = NULL;
    return code;
}

void subscription_on_answer(struct rp_connection *connection, uint64_t id, const struct rp_error *error,
                            struct str queue)
{
    struct rp_subscription *subscription = idmap_get(&connection->subscriptions, id);

    if (subscription == NULL)
        return;
    subscription->queue = str_dup(queue);
    if (error != NULL)
        subscription_end(subscription, error);
    else if ((subscription->flags & RP_UNTIL_EMPTY) && !subscription->draining)
        drain(subscription);
}

enum rp_code rp_unsubscribe(struct rp_subscription *subscription, const struct rp_async *async)
{
    struct rp_connection *connection = subscription->connection;
    struct wire_frame frame = {.type = WIRE_UNSUBSCRIBE, .subscription = subscription->id};

    if (async_blocks(async) && connection->in_callback)
        return link_check(connection, true);
    idmap_remove(&connection->subscriptions, subscription->id);
    subscription_free(subscription);
    return request_send(connection, &frame, NULL, async);
}

const char *rp_queue_name(const struct rp_subscription *subscription)
{
    return subscription->queue.len > 0 ? subscription->queue.ptr : "";
}

static const char *copy_with_nul(char *to, struct str bytes)
{
    memcpy(to, bytes.ptr, bytes.len);
    to[bytes.len] = '\0';
    return to;
}

/* NULL if the content is malformed. */
static struct received *received_create(struct rp_subscription *subscription, const struct wire_frame *frame)
{
    struct received *received = xmalloc(sizeof(*received) + frame->rest.len + frame->deliver.address.len + 2);
    struct rp_message *message = &received->delivery.message;
    struct content content;

    *received = (struct received){
        .delivery =
            {
                .id = frame->deliver.message_id,
                .deliveries = (uint32_t)frame->deliver.deliveries,
                .arrived_ms = frame->deliver.arrived_ms,
                .first_of_group = frame->flags & WIRE_FIRST_OF_GROUP,
            },
        .subscription = subscription,
        .tag = frame->deliver.tag,
    };
    if (!content_decode(str_make(copy_with_nul(received->bytes, frame->rest), frame->rest.len),
                        &received->arena, &content)) {
        received_free(received);
        return NULL;
    }
    convert_content_out(&content, &received->arena, message);
    message->address = copy_with_nul(received->bytes + frame->rest.len + 1, frame->deliver.address);
    message->routing = (enum rp_routing)frame->deliver.routing;
    message->non_durable = !(frame->flags & WIRE_DURABLE);
    message->ends_group = frame->flags & WIRE_ENDS_GROUP;
    message->has_priority = true;
    message->priority = (int)frame->deliver.priority;
    message->expires_ms = frame->deliver.expires_ms;
    message->group = convert_text_out(frame->deliver.group, &received->arena);
    return received;
}

static void hand_over(struct received *received)
{
    struct rp_subscription *subscription = received->subscription;

    list_remove(&received->link);
    list_append(&subscription->arrived, &received->link);
    subscription->expected -= subscription->expected > 0;
    wake(subscription);
}

static void on_deliver(struct rp_connection *connection, const struct wire_frame *frame)
{
    struct rp_subscription *subscription = idmap_get(&connection->subscriptions, frame->subscription);

    connection->chunk_bytes_due = frame->deliver.large_size;
    if (subscription == NULL)
        return;
    struct received *received = received_create(subscription, frame);

    if (received == NULL) {
        link_break(connection, RP_IO, "the broker delivered a malformed message");
        return;
    }
    if (connection->chunk_bytes_due > 0)
        connection->arriving = received;
    if (subscription->flags & RP_STREAM)
        received->delivery.stream_size = frame->deliver.large_size;
    if (connection->chunk_bytes_due <= received->delivery.stream_size) {
        hand_over(received);
        return;
    }
    buf_reserve(&received->chunks, MIN(connection->chunk_bytes_due, RESERVED_BYTES_MAX) + 1);
    list_append(&subscription->taken, &received->link);
}

static void on_chunk(struct rp_connection *connection, const struct wire_frame *frame)
{
    struct received *received = connection->arriving;
    bool last = frame->flags & WIRE_CHUNK_LAST;

    if (frame->rest.len > connection->chunk_bytes_due ||
        (last && frame->rest.len < connection->chunk_bytes_due)) {
        link_break(connection, RP_IO, "the broker's chunks do not add up to the size of their message");
        return;
    }
    connection->chunk_bytes_due -= frame->rest.len;
    if (received == NULL)
        return;
    if (connection->chunk_bytes_due == 0)
        connection->arriving = NULL;
    buf_put_str(&received->chunks, frame->rest);
    *buf_reserve(&received->chunks, 1) = '\0';
    if (received->delivery.stream_size > 0) {
        wake(received->subscription);
    } else if (connection->arriving == NULL) {
        received->delivery.message.body = (struct rp_bytes){received->chunks.data, received->chunks.len};
        hand_over(received);
    }
}

static void on_drained(struct rp_subscription *subscription, uint64_t unused)
{
    subscription->draining = false;
    if (unused > 0)
        subscription_end(subscription, &(struct rp_error){RP_END, "the queue has nothing more"});
    else if (list_empty(&subscription->arrived) && subscription->ungranted > 0)
        drain(subscription);
}

void subscription_on_frame(struct rp_connection *connection, const struct wire_frame *frame)
{
    struct rp_subscription *subscription;
    struct rp_error error;

    if (frame->type == WIRE_CHUNK) {
        on_chunk(connection, frame);
    } else if (connection->chunk_bytes_due > 0) {
        link_break(connection, RP_IO, "the broker broke off a large message");
    } else if (frame->type == WIRE_DELIVER) {
        on_deliver(connection, frame);
    } else if (frame->type == WIRE_DRAINED) {
        if ((subscription = idmap_get(&connection->subscriptions, frame->subscription)) != NULL)
            on_drained(subscription, frame->credit);
    } else if ((subscription = idmap_get(&connection->subscriptions, frame->id)) != NULL) {
        error_from_frame(&error, frame);
        subscription_end(subscription, &error);
    }
}

bool subscription_stream_full(const struct rp_connection *connection)
{
    const struct received *received = connection->arriving;

    return received != NULL && received->delivery.stream_size > 0 &&
           received->chunks.len >= STREAM_AHEAD_BYTES;
}

static bool settles(const struct rp_subscription *subscription)
{
    return !(subscription->flags & (RP_BROWSE | RP_PRESETTLED));
}

static enum rp_code why_nothing(struct rp_subscription *subscription)
{
    static const struct rp_error at_limit = {RP_END, "the subscription has had its limit"};
    static const char nothing[] = "no delivery has arrived";
    struct rp_connection *connection = subscription->connection;

    if (subscription->ending != NULL)
        return link_fail_with(connection, subscription->ending);
    if (subscription->ungranted == 0 && subscription->expected == 0)
        return link_fail_with(connection, &at_limit);
    if (rp_broken(connection))
        return link_check(connection, false);
    /* This is met once a message in an event loop, and so does without printf. */
    memcpy(connection->error.text, nothing, sizeof(nothing));
    return connection->error.code = RP_AGAIN;
}

enum rp_code rp_take(struct rp_subscription *subscription, struct rp_delivery **delivery_r)
{
    *delivery_r = NULL;
    /* The broker has taken back what a broken connection had not settled. */
    if (settles(subscription) && rp_broken(subscription->connection))
        return link_check(subscription->connection, false);
    struct received *received = list_pop(&subscription->arrived, struct received, link);

    if (received == NULL)
        return why_nothing(subscription);
    list_append(&subscription->taken, &received->link);
    if ((subscription->flags & RP_UNTIL_EMPTY) && list_empty(&subscription->arrived) &&
        !subscription->draining && subscription->ending == NULL && subscription->ungranted > 0)
        drain(subscription);
    *delivery_r = &received->delivery;
    return RP_OK;
}

enum rp_code rp_receive(struct rp_subscription *subscription, int timeout_ms, struct rp_delivery **delivery_r)
{
    struct rp_connection *connection = subscription->connection;
    enum rp_code code = rp_take(subscription, delivery_r);
    enum rp_code turned = RP_OK;

    if (code != RP_AGAIN || connection->in_callback)
        return code == RP_AGAIN ? link_check(connection, true) : code;
    int64_t deadline_ns = link_deadline(timeout_ms);

    connection->reads_past_streams = true;
    while (code == RP_AGAIN && turned == RP_OK) {
        turned = link_turn(connection, deadline_ns);
        code = rp_take(subscription, delivery_r);
    }
    connection->reads_past_streams = false;
    return code;
}

bool rp_receiving(const struct rp_subscription *subscription)
{
    const struct received *arriving = subscription->connection->arriving;

    return arriving != NULL && arriving->subscription == subscription;
}

enum rp_code rp_read_body(struct rp_delivery *delivery, int timeout_ms, struct rp_bytes *piece_r)
{
    struct received *received = CONTAINER_OF(delivery, struct received, delivery);
    struct rp_connection *connection = received->subscription->connection;
    int64_t deadline_ns = link_deadline(timeout_ms);
    enum rp_code code = link_check(connection, false);

    while (code == RP_OK && received->chunks.len == 0 && connection->arriving == received)
        code = timeout_ms != 0 ? link_turn(connection, deadline_ns)
                               : link_fail(connection, RP_AGAIN, "no chunk has arrived");
    *piece_r = (struct rp_bytes){received->chunks.data, delivery->stream_size > 0 ? received->chunks.len : 0};
    if (piece_r->size > 0) {
        received->chunks.len = 0;
        return RP_OK;
    }
    return connection->arriving == received ? code : link_fail(connection, RP_END, "the body has been read");
}

static void gather_ack(struct rp_connection *connection, uint64_t subscription, uint64_t tag, uint64_t flags)
{
    struct gathered *gathered = &connection->gathered;

    if (gathered->subscription != subscription || gathered->last_tag == 0 || gathered->last_tag + 1 != tag ||
        gathered->flags != flags) {
        subscription_put_gathered(connection);
        *gathered = (struct gathered){.subscription = subscription, .first_tag = tag, .flags = flags};
    }
    gathered->last_tag = tag;
}

static void put_outcome(const struct received *received, const struct rp_settlement *settlement)
{
    struct rp_connection *connection = received->subscription->connection;
    struct wire_frame frame = {
        .type = WIRE_SETTLE,
        .subscription = received->subscription->id,
        .flags = settlement->transacted ? WIRE_TRANSACTED : 0,
        .settle = {received->tag, received->tag, settlement->outcome,
                   settlement->has_delay ? MAX(settlement->delay_ms, 0) : -1,
                   str_shorten(str_from(settlement->reason), REASON_BYTES_MAX)},
    };
    struct buf mended = {0};

    if (settlement->outcome == RP_ACK) {
        gather_ack(connection, frame.subscription, received->tag, frame.flags);
        return;
    }
    /* A reason often quotes the bad input, and must not cost the outcome. */
    if (!utf8_valid(frame.settle.reason)) {
        utf8_put_printable(&mended, frame.settle.reason);
        frame.settle.reason = buf_str(&mended);
    }
    wire_put(link_output(connection), &frame);
    buf_free(&mended);
}

enum rp_code rp_settle(struct rp_delivery *delivery, const struct rp_settlement *settlement)
{
    static const struct rp_settlement ack = {.outcome = RP_ACK};
    struct received *received = CONTAINER_OF(delivery, struct received, delivery);
    struct rp_subscription *subscription = received->subscription;
    struct rp_connection *connection = subscription->connection;

    settlement = settlement != NULL ? settlement : &ack;
    if (settles(subscription))
        put_outcome(received, settlement);
    received_free(received);
    if (!(subscription->flags & RP_UNTIL_EMPTY) && grant(subscription, 1) > 0) {
        if (connection->gathered.subscription != subscription->id)
            subscription_put_gathered(connection);
        connection->gathered.subscription = subscription->id;
        connection->gathered.credit++;
    }
    return settlement->batched ? link_check(connection, false) : rp_flush(connection);
}

enum rp_code rp_working(struct rp_subscription *subscription)
{
    wire_put(link_output(subscription->connection),
             &(struct wire_frame){.type = WIRE_WORKING, .subscription = subscription->id});
    return rp_flush(subscription->connection);
}
