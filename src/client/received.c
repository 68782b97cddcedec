/* A delivery, from its frames to its outcome. */
#include "base/utf.h"
#include "client/subscription.h"

/* Input waits while this much of a streamed body is unread. */
#define STREAM_AHEAD_BYTES (1 * MIB)
/* How much memory a body gets on the word of its first frame. */
#define RESERVED_BYTES_MAX (64 * MIB)
#define REASON_BYTES_MAX (64 * KIB)

void received_free(struct received *received)
{
    struct rp_connection *connection = received->subscription->connection;

    if (connection->arriving == received)
        connection->arriving = NULL;
    list_remove(&received->link);
    arena_free(&received->arena);
    buf_free(&received->chunks);
    free(received);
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
    subscription_wake(subscription);
}

void received_on_deliver(struct rp_connection *connection, const struct wire_frame *frame)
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

void received_on_chunk(struct rp_connection *connection, const struct wire_frame *frame)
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
        subscription_wake(received->subscription);
    } else if (connection->arriving == NULL) {
        received->delivery.message.body = (struct rp_bytes){received->chunks.data, received->chunks.len};
        hand_over(received);
    }
}

bool subscription_stream_full(const struct rp_connection *connection)
{
    const struct received *received = connection->arriving;

    return received != NULL && received->delivery.stream_size > 0 &&
           received->chunks.len >= STREAM_AHEAD_BYTES;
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
    if (subscription_settles(subscription))
        put_outcome(received, settlement);
    received_free(received);
    if (!(subscription->flags & RP_UNTIL_EMPTY) && subscription_grant(subscription, 1) > 0) {
        if (connection->gathered.subscription != subscription->id)
            subscription_put_gathered(connection);
        connection->gathered.subscription = subscription->id;
        connection->gathered.credit++;
    }
    return settlement->batched ? link_check(connection, false) : rp_flush(connection);
}
