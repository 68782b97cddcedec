/* Transfers to consumers, within their link's credit and their channel's window. */
#include "protocol/amqp/amqp.h"

#include "base/log.h"
#include "protocol/amqp/sections.h"

#include <inttypes.h>

#define SCRATCH_KEPT_BYTES (16 * KIB)

/* The frame header and the performative. Numbers at their full width give every transfer this layout. */
struct __attribute__((packed)) transfer_start {
    uint32_t size;
    uint8_t offset, type;
    uint16_t channel;
    uint8_t list_start[4], list_size, list_count;
    uint8_t handle_code;
    uint32_t handle;
    uint8_t id_code;
    uint32_t id;
    uint8_t tag_code, tag_size;
    uint32_t tag;
    uint8_t format, settled, more;
};

static const struct transfer_start usual_start = {
    .offset = AMQP_FRAME_HEADER_BYTES / 4,
    .type = FRAME_AMQP,
    .list_start = {CODE_DESCRIBED, CODE_ULONG8, AMQP_TRANSFER, CODE_LIST8},
    .list_size = sizeof(struct transfer_start) - offsetof(struct transfer_start, list_count),
    .list_count = 6,
    .handle_code = CODE_UINT,
    .id_code = CODE_UINT,
    .tag_code = CODE_BINARY8,
    .tag_size = sizeof(uint32_t),
    .format = CODE_UINT0,
};

/* Asking for the output first makes sure that `writable` follows a yes. */
static bool output_is_congested(struct connection *connection)
{
    connection_output(connection);
    return connection_congested(connection);
}

static bool channel_can_send(const struct amqp_channel *channel)
{
    return channel->peer_window > 0 && channel->outgoing.link == NULL;
}

static void stall(struct amqp_link *link)
{
    if (!list_linked(&link->waiting_link))
        list_append(&link->channel->stalled, &link->waiting_link);
}

static void send_transfer(struct amqp_channel *channel, struct str first, struct str second, bool more)
{
    struct amqp_outgoing *outgoing = &channel->outgoing;
    struct connection *connection = channel->amqp->connection;
    struct buf *out = connection_output(connection);
    struct transfer_start *start = (void *)buf_reserve(out, sizeof(*start));

    *start = usual_start;
    start->size = htobe32((uint32_t)(sizeof(*start) + first.len + second.len));
    start->channel = htobe16(channel->number);
    start->handle = htobe32(outgoing->link->handle);
    start->id = start->tag = htobe32(outgoing->id);
    start->settled = outgoing->link->sends_settled ? CODE_TRUE : CODE_FALSE;
    start->more = more ? CODE_TRUE : CODE_FALSE;
    out->len += sizeof(*start);
    connection_put_body(connection, out, first);
    connection_put_body(connection, out, second);
    channel->next_outgoing_id++;
    channel->peer_window--;
}

static struct str take_front(struct str *bytes, size_t limit)
{
    struct str front = str_make(bytes->ptr, MIN(bytes->len, limit));

    *bytes = str_skip(*bytes, front.len);
    return front;
}

/* Sends from the two pieces while the window lasts, and shortens them. True if all went. */
static bool send_pieces(struct amqp_channel *channel, struct str *first, struct str *second, bool last)
{
    size_t room = channel->amqp->peer_max_frame_bytes - sizeof(struct transfer_start);

    while (channel->peer_window > 0) {
        struct str of_first = take_front(first, room);
        struct str of_second = take_front(second, room - of_first.len);
        bool done = first->len + second->len == 0;

        send_transfer(channel, of_first, of_second, !done || !last);
        if (done)
            return true;
    }
    return false;
}

void amqp_drop_outgoing(struct amqp_channel *channel)
{
    struct amqp_outgoing *outgoing = &channel->outgoing;

    download_close(&outgoing->download);
    buf_free(&outgoing->unchecked);
    channel->amqp->unsent_bytes -= outgoing->bytes.len + outgoing->tail.len;
    buf_free(&outgoing->bytes);
    buf_free(&outgoing->tail);
    *outgoing = (struct amqp_outgoing){0};
}

static void keep(struct amqp *amqp, struct buf *buf, struct str bytes)
{
    if (amqp->unsent_bytes + bytes.len > AMQP_UNSENT_MAX) {
        amqp_fail(amqp, CONDITION_LIMIT, "more than %zu MiB are waiting for session windows to open",
                  AMQP_UNSENT_MAX / MIB);
        return;
    }
    amqp->unsent_bytes += bytes.len;
    buf_put_str(buf, bytes);
}

/* Keeps what the window holds back. True if that is the end of the message, and nothing is. */
static bool send_or_keep(struct amqp_channel *channel, struct str first, struct str second, bool last)
{
    if (send_pieces(channel, &first, &second, last))
        return last;
    keep(channel->amqp, &channel->outgoing.bytes, first);
    keep(channel->amqp, &channel->outgoing.bytes, second);
    return false;
}

static void continue_outgoing(struct amqp_channel *channel)
{
    struct amqp_outgoing *outgoing = &channel->outgoing;
    struct str rest = str_skip(buf_str(&outgoing->bytes), outgoing->sent);
    struct str nothing = STR("");

    if (rest.len > 0 && !send_pieces(channel, &rest, &nothing, outgoing->download == NULL)) {
        outgoing->sent = outgoing->bytes.len - rest.len;
        return;
    }
    channel->amqp->unsent_bytes -= outgoing->bytes.len;
    buf_free(&outgoing->bytes);
    outgoing->sent = 0;
    if (outgoing->download == NULL)
        amqp_drop_outgoing(channel);
    else if (!output_is_congested(channel->amqp->connection))
        download_next(outgoing->download);
}

void amqp_resume_sending(struct amqp_channel *channel)
{
    struct amqp_link *link;

    if (channel->amqp->phase != PHASE_OPEN)
        return;
    if (channel->outgoing.link != NULL)
        continue_outgoing(channel);
    while (channel_can_send(channel) &&
           (link = list_pop(&channel->stalled, struct amqp_link, waiting_link)) != NULL) {
        consumer_wake(link->consumer);
        if (link->draining)
            consumer_drain(link->consumer);
    }
}

static struct str mend_chunk(struct amqp_outgoing *outgoing, struct str chunk, bool last, struct buf *mended)
{
    struct buf *text = &outgoing->unchecked;

    buf_put_str(text, chunk);
    amqp_put_utf8(mended, last ? buf_str(text) : str_shorten(buf_str(text), text->len - 1));
    buf_consume(text, mended->len);
    if (last)
        buf_free(text);
    return buf_str(mended);
}

static void on_chunk(void *context, struct str chunk, bool last, const struct error *error)
{
    struct amqp_channel *channel = context;
    struct amqp_outgoing *outgoing = &channel->outgoing;

    if (channel->amqp->phase != PHASE_OPEN)
        return;
    if (error != NULL) {
        amqp_fail(channel->amqp, "amqp:internal-error", "%s", error->text);
        return;
    }
    struct buf mended = {0};

    if (outgoing->foreign_text)
        chunk = mend_chunk(outgoing, chunk, last, &mended);
    send_or_keep(channel, chunk, last ? buf_str(&outgoing->tail) : STR(""), last);
    buf_free(&mended);
    if (last)
        download_close(&outgoing->download);
    amqp_resume_sending(channel);
}

static void send_large(struct amqp_channel *channel, struct message *message, struct str head,
                       struct str tail)
{
    struct amqp_outgoing *outgoing = &channel->outgoing;

    outgoing->foreign_text =
        message->format != FORMAT_AMQP && message_content(message)->body_kind == BODY_TEXT;
    outgoing->download =
        download_open(connection_broker(channel->amqp->connection), message, on_chunk, channel);
    send_or_keep(channel, head, STR(""), false);
    keep(channel->amqp, &outgoing->tail, tail);
    amqp_resume_sending(channel);
}

static bool ready(void *context)
{
    struct amqp_link *link = context;

    if (link->credit == 0 || link->channel->amqp->phase != PHASE_OPEN)
        return false;
    if (!channel_can_send(link->channel))
        stall(link);
    return channel_can_send(link->channel);
}

bool amqp_settles_after_measuring(const struct amqp_link *link)
{
    return link->sends_settled && !link->browses && link->max_message_bytes > 0;
}

static void send_message(struct amqp_link *link, struct delivery *delivery, struct str head, struct str rest)
{
    struct amqp_channel *channel = link->channel;

    link->credit--;
    link->delivery_count++;
    channel->outgoing.link = link;
    channel->outgoing.id = channel->next_delivery_id++;
    delivery->tag = (uint64_t)channel->rollbacks << 32 | channel->outgoing.id;
    if (link->tracked)
        idmap_put(&channel->unsettled, channel->outgoing.id, delivery);
    if (delivery->message->large_bytes > 0)
        send_large(channel, delivery->message, head, rest);
    else if (send_or_keep(channel, head, rest, true))
        channel->outgoing.link = NULL;
    if (amqp_settles_after_measuring(link))
        delivery_settle(delivery, &(struct settlement){.outcome = OUTCOME_ACK});
}

/* Ending the link instead would keep its consumer from all that lies behind this message. */
static void leave_for_others(struct amqp_link *link, struct delivery *delivery, uint64_t bytes)
{
    if (!link->oversize_logged) {
        log_warning("a message of %" PRIu64
                    " bytes stays in %.*s: the max-message-size of AMQP client %.*s is %" PRIu64,
                    bytes, STR_ARG(queue_spec(consumer_queue(link->consumer))->name),
                    STR_ARG(client_name(connection_client(link->channel->amqp->connection))),
                    link->max_message_bytes);
    }
    link->oversize_logged = true;
    if (!link->browses)
        delivery_settle(delivery, &(struct settlement){
                                      .outcome = OUTCOME_RELEASE, .accompanied = true, .not_here = true});
}

static void deliver(void *context, struct delivery *delivery)
{
    struct amqp_link *link = context;
    struct amqp *amqp = link->channel->amqp;
    struct buf *head = &amqp->scratch;
    struct amqp_occasion occasion = {delivery->count, connection_runtime(amqp->connection)->wall_ms, {0}};

    if (delivery->first_of_group)
        occasion.mark = queue_policy(consumer_queue(link->consumer))->group_first_key;
    head->len = 0;
    struct str rest = amqp_encode(head, delivery->message, &occasion);
    uint64_t bytes = head->len + delivery->message->large_bytes + rest.len;

    if (link->max_message_bytes > 0 && bytes > link->max_message_bytes)
        leave_for_others(link, delivery, bytes);
    else
        send_message(link, delivery, buf_str(head), rest);
    if (head->capacity > SCRATCH_KEPT_BYTES)
        buf_free(head);
}

static void drained(void *context)
{
    struct amqp_link *link = context;
    struct amqp_channel *channel = link->channel;

    if (!link->draining || channel->amqp->phase != PHASE_OPEN)
        return;
    /* The peer takes the answer to mean that the queue is empty, so it must not come of our own pauses. */
    bool held_up = !channel_can_send(channel) || output_is_congested(channel->amqp->connection);

    if (link->credit > 0 && held_up) {
        stall(link);
        return;
    }
    link->delivery_count += link->credit;
    link->credit = 0;
    amqp_send_flow(channel, link);
    link->draining = false;
}

static void cancelled(void *context, const struct error *why)
{
    struct amqp_link *link = context;
    struct amqp_fault fault = amqp_fault_of(why);

    if (why->code == ERROR_NO_QUEUE || why->code == ERROR_NO_ADDRESS)
        fault.condition = "amqp:resource-deleted";
    if (link->channel->amqp->phase == PHASE_OPEN)
        amqp_link_fail(link, &fault);
}

const struct consumer_ops amqp_consumer_ops = {
    .ready = ready, .deliver = deliver, .drained = drained, .cancelled = cancelled};

void amqp_take_credit(struct amqp_link *link, uint32_t delivery_count, uint32_t credit, bool drain)
{
    uint32_t in_flight = link->delivery_count - delivery_count;
    uint32_t left = credit > in_flight ? credit - in_flight : 0;

    if (left > link->credit)
        link->stopped = false;
    else if (drain && credit > 0)
        link->stopped = true;
    link->credit = left;
    link->draining = drain;
    if (left > 0)
        consumer_wake(link->consumer);
    if (drain)
        consumer_drain(link->consumer);
}
