/* Attaching and detaching links. */
#include "protocol/amqp/amqp.h"

enum {
    DETACH_HANDLE,
    DETACH_CLOSED,
    DETACH_ERROR
};

/* `ours` is the terminus at the broker; empty refuses the link. */
static void send_attach(struct amqp_link *link, struct amqp_fields *attach, struct str ours)
{
    static const struct str offered[] = {STR_INIT("DELAYED_DELIVERY"), STR_INIT("SHARED-SUBS")};
    bool we_send = field_bool(attach, ATTACH_ROLE);
    struct amqp_item terminus = {.encoded = ours};
    struct amqp_frame frame = amqp_frame_begin(link->channel->amqp, link->channel->number, AMQP_ATTACH);

    amqp_put_item(frame.out, field_item(attach, ATTACH_NAME));
    amqp_put_uint(frame.out, link->handle);
    amqp_put_bool(frame.out, !we_send);
    amqp_put_ubyte(frame.out, (uint8_t)field_uint(attach, ATTACH_SENDER_MODE, SETTLE_MIXED));
    /* We settle first as a receiver. As a sender we settle whatever has an outcome, which suits either mode.
     */
    amqp_put_ubyte(frame.out, we_send && field_uint(attach, ATTACH_RECEIVER_MODE, 0) != 0);
    amqp_put_item(frame.out, we_send ? &terminus : field_item(attach, ATTACH_SOURCE));
    amqp_put_item(frame.out, we_send ? field_item(attach, ATTACH_TARGET) : &terminus);
    amqp_put_null(frame.out);
    amqp_put_null(frame.out);
    if (we_send) {
        amqp_put_uint(frame.out, 0);
        amqp_put_null(frame.out);
    } else {
        amqp_put_null(frame.out);
        amqp_put_ulong(frame.out, MESSAGE_LARGE_MAX);
    }
    amqp_put_symbols(frame.out, &offered[we_send], 1);
    amqp_frame_end(&frame, ATTACH_DESIRED_CAPABILITIES);
}

static void send_detach(struct amqp_link *link, bool closed, const struct amqp_fault *fault)
{
    struct amqp *amqp = link->channel->amqp;

    amqp_confirm(link->channel);
    connection_sync(amqp->connection);
    struct amqp_frame frame = amqp_frame_begin(amqp, link->channel->number, AMQP_DETACH);

    amqp_put_uint(frame.out, link->handle);
    amqp_put_bool(frame.out, closed);
    amqp_put_fault(amqp, frame.out, fault);
    amqp_frame_end(&frame, 3);
}

static void open_link(struct amqp_link *link, struct amqp_fields *attach)
{
    struct buf terminus = {0};
    struct error error;
    bool opened = field_bool(attach, ATTACH_ROLE) ? amqp_open_source(link, attach, &terminus, &error)
                                                  : amqp_open_target(link, attach, &terminus, &error);

    connection_sync(link->channel->amqp->connection);
    send_attach(link, attach, opened ? buf_str(&terminus) : STR(""));
    buf_free(&terminus);
    if (!opened) {
        struct amqp_fault fault = amqp_fault_of(&error);

        amqp_link_fail(link, &fault);
    } else if (link->kind != LINK_CONSUMER) {
        link->delivery_count = field_uint(attach, ATTACH_DELIVERY_COUNT, 0);
        amqp_grant_credit(link);
    }
}

void amqp_on_attach(struct amqp_channel *channel, struct amqp_fields *fields)
{
    struct amqp *amqp = channel->amqp;
    uint32_t handle = field_uint(fields, ATTACH_HANDLE, 0);

    field_bytes(fields, ATTACH_NAME);
    field_bool(fields, ATTACH_ROLE);
    field_uint(fields, ATTACH_DELIVERY_COUNT, 0);
    for (unsigned i = ATTACH_NAME; i <= ATTACH_ROLE; i++)
        field_require(fields, i);
    if (field_uint(fields, ATTACH_SENDER_MODE, 0) > SETTLE_MIXED ||
        field_uint(fields, ATTACH_RECEIVER_MODE, 0) > 1)
        fields->failed = true;
    if (amqp_malformed(amqp, fields, "attach"))
        return;
    if (handle > AMQP_HANDLE_MAX) {
        amqp_fail(amqp, CONDITION_FRAMING, "handle %u is above handle-max, %d", handle, AMQP_HANDLE_MAX);
    } else if (amqp->link_count == AMQP_LINKS_MAX) {
        /* A refused link would take memory too, until the peer chose to answer. */
        amqp_fail(amqp, CONDITION_LIMIT, "a connection may have %d links", AMQP_LINKS_MAX);
    } else if (idmap_get(&channel->links, handle) != NULL) {
        amqp_channel_fail(channel, "amqp:session:handle-in-use", "another link has that handle");
    } else {
        struct amqp_link *link = xcalloc(1, sizeof(*link));

        link->channel = channel;
        link->handle = handle;
        list_init(&link->transactions);
        idmap_put(&channel->links, handle, link);
        amqp->link_count++;
        open_link(link, fields);
    }
}

static void close_consumer(struct amqp_link *link, enum outcome outcome)
{
    struct amqp_channel *channel = link->channel;

    amqp_apply_releases(channel->amqp, true);
    if (channel->outgoing.link == link)
        amqp_drop_outgoing(channel);
    for (struct delivery *held = consumer_oldest(link->consumer); held != NULL; held = delivery_next(held))
        idmap_remove(&channel->unsettled, (uint32_t)held->tag);
    consumer_close(&link->consumer, outcome);
}

void amqp_link_stop(struct amqp_link *link, enum outcome outcome)
{
    if (link->consumer != NULL)
        close_consumer(link, outcome);
    amqp_drop_incoming(link);
    amqp_end_transactions(link, true);
    amqp_delete_node(link);
    list_remove(&link->waiting_link);
    link->kind = LINK_DETACHED;
}

void amqp_link_fail(struct amqp_link *link, const struct amqp_fault *fault)
{
    amqp_link_stop(link, OUTCOME_RELEASE);
    send_detach(link, true, fault);
    amqp_resume_sending(link->channel);
}

void amqp_link_free(struct amqp_link *link)
{
    amqp_drop_incoming(link);
    amqp_end_transactions(link, false);
    list_remove(&link->waiting_link);
    link->channel->amqp->link_count--;
    str_free(&link->address);
    str_free(&link->full_address);
    free(link);
}

void amqp_on_detach(struct amqp_link *link, struct amqp_fields *fields)
{
    struct amqp_channel *channel = link->channel;
    bool closed = field_bool(fields, DETACH_CLOSED);
    bool orderly = !field_present(fields, DETACH_ERROR);
    struct error error;

    if (amqp_malformed(channel->amqp, fields, "detach"))
        return;
    if (link->kind != LINK_DETACHED) {
        amqp_link_stop(link, orderly ? OUTCOME_RELEASE : OUTCOME_LOST);
        if (closed && link->owns == OWNS_SUBSCRIPTION && !amqp_delete_subscription(link, &error)) {
            struct amqp_fault fault = amqp_fault_of(&error);

            send_detach(link, closed, &fault);
        } else {
            send_detach(link, closed, NULL);
        }
    }
    idmap_remove(&channel->links, link->handle);
    amqp_link_free(link);
    amqp_resume_sending(channel);
}
