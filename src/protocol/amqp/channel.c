/* AMQP's sessions: begin, end, and the windows. */
#include "protocol/amqp/amqp.h"

enum {
    BEGIN_REMOTE_CHANNEL,
    BEGIN_NEXT_OUTGOING_ID,
    BEGIN_INCOMING_WINDOW
};

enum {
    FLOW_NEXT_INCOMING_ID,
    FLOW_INCOMING_WINDOW,
    FLOW_HANDLE = 4,
    FLOW_DELIVERY_COUNT,
    FLOW_CREDIT,
    FLOW_DRAIN = 8,
    FLOW_ECHO,
};

static void send_begin(struct amqp_channel *channel)
{
    struct amqp_frame frame = amqp_frame_begin(channel->amqp, channel->number, AMQP_BEGIN);

    amqp_put_ushort(frame.out, channel->number);
    amqp_put_uint(frame.out, channel->next_outgoing_id);
    amqp_put_uint(frame.out, AMQP_WINDOW);
    amqp_put_uint(frame.out, AMQP_WINDOW);
    amqp_put_uint(frame.out, AMQP_HANDLE_MAX);
    amqp_frame_end(&frame, 5);
}

void amqp_on_begin(struct amqp *amqp, uint16_t number, struct amqp_fields *fields)
{
    uint32_t next_id = field_uint(fields, BEGIN_NEXT_OUTGOING_ID, 0);
    uint32_t window = field_uint(fields, BEGIN_INCOMING_WINDOW, 0);

    field_require(fields, BEGIN_NEXT_OUTGOING_ID);
    field_require(fields, BEGIN_INCOMING_WINDOW);
    if (amqp_malformed(amqp, fields, "begin"))
        return;
    if (number > AMQP_CHANNEL_MAX) {
        amqp_fail(amqp, CONDITION_FRAMING, "channel %u is above channel-max, %d", number, AMQP_CHANNEL_MAX);
        return;
    }
    if (idmap_get(&amqp->channels, number) != NULL || field_present(fields, BEGIN_REMOTE_CHANNEL)) {
        amqp_fail(amqp, CONDITION_ILLEGAL_STATE, "begin on channel %u does not start a new session", number);
        return;
    }
    struct amqp_channel *channel = xmalloc(sizeof(*channel));

    *channel = (struct amqp_channel){.amqp = amqp,
                                     .number = number,
                                     .next_incoming_id = next_id,
                                     .announced_incoming_id = next_id,
                                     .peer_window = window};
    list_init(&channel->stalled);
    idmap_put(&amqp->channels, number, channel);
    send_begin(channel);
}

void amqp_channel_stop(struct amqp_channel *channel, enum outcome outcome)
{
    struct amqp_link *link;

    amqp_confirm(channel);
    idmap_each (link, &channel->links)
        amqp_link_stop(link, outcome);
}

void amqp_channel_free(struct amqp_channel *channel)
{
    struct amqp_link *link;

    amqp_drop_outgoing(channel);
    idmap_each (link, &channel->links)
        amqp_link_free(link);
    idmap_free(&channel->links);
    idmap_free(&channel->unsettled);
    list_remove(&channel->confirming_link);
    free(channel);
}

static void send_end(struct amqp_channel *channel, enum outcome outcome, const struct amqp_fault *fault)
{
    amqp_channel_stop(channel, outcome);
    connection_sync(channel->amqp->connection);
    struct amqp_frame frame = amqp_frame_begin(channel->amqp, channel->number, AMQP_END);

    amqp_put_fault(channel->amqp, frame.out, fault);
    amqp_frame_end(&frame, 1);
    channel->ending = true;
}

void amqp_channel_fail(struct amqp_channel *channel, const char *condition, const char *text)
{
    send_end(channel, OUTCOME_LOST, &(struct amqp_fault){condition, text});
}

static void on_end(struct amqp_channel *channel, const struct amqp_fields *fields)
{
    if (!channel->ending)
        send_end(channel, field_present(fields, 0) ? OUTCOME_LOST : OUTCOME_RELEASE, NULL);
    idmap_remove(&channel->amqp->channels, channel->number);
    amqp_channel_free(channel);
}

/* The link that the field names. Without one, the channel or the connection has been ended. */
static struct amqp_link *link_named(struct amqp_channel *channel, struct amqp_fields *fields, unsigned index)
{
    struct amqp_link *link = idmap_get(&channel->links, field_uint(fields, index, 0));

    field_require(fields, index);
    if (amqp_malformed(channel->amqp, fields, "a frame for a link"))
        return NULL;
    if (link == NULL)
        amqp_channel_fail(channel, "amqp:session:unattached-handle", "no link has that handle");
    return link;
}

/* A sender moves its count on when it gives credit up. */
static void on_sender_flow(struct amqp_link *link, uint32_t delivery_count)
{
    uint32_t given_up = delivery_count - link->delivery_count;

    /* It may count a message at its last frame, and so be one behind us. */
    if (given_up > link->credit)
        return;
    link->delivery_count = delivery_count;
    link->credit -= given_up;
    amqp_grant_credit(link);
}

static void on_flow(struct amqp_channel *channel, struct amqp_fields *fields)
{
    uint32_t in_flight = channel->next_outgoing_id - field_uint(fields, FLOW_NEXT_INCOMING_ID, 0);
    uint32_t window = field_uint(fields, FLOW_INCOMING_WINDOW, 0);
    uint32_t delivery_count = field_uint(fields, FLOW_DELIVERY_COUNT, 0);
    uint32_t credit = field_uint(fields, FLOW_CREDIT, 0);
    bool drain = field_bool(fields, FLOW_DRAIN);
    bool echo = field_bool(fields, FLOW_ECHO);
    struct amqp_link *link = NULL;

    field_require(fields, FLOW_INCOMING_WINDOW);
    if (amqp_malformed(channel->amqp, fields, "flow"))
        return;
    if (field_present(fields, FLOW_HANDLE) && (link = link_named(channel, fields, FLOW_HANDLE)) == NULL)
        return;
    channel->peer_window = window > in_flight ? window - in_flight : 0;
    if (link == NULL || link->kind == LINK_DETACHED)
        link = NULL;
    else if (link->kind == LINK_CONSUMER && field_present(fields, FLOW_CREDIT))
        amqp_take_credit(link, delivery_count, credit, drain);
    else if (link->kind != LINK_CONSUMER && field_present(fields, FLOW_DELIVERY_COUNT))
        on_sender_flow(link, delivery_count);
    amqp_resume_sending(channel);
    if (echo)
        amqp_send_flow(channel, link);
}

static void on_transfer(struct amqp_channel *channel, struct amqp_fields *fields, struct str payload)
{
    struct amqp_link *link = link_named(channel, fields, 0);

    if (link == NULL)
        return;
    if (++channel->next_incoming_id - channel->announced_incoming_id > AMQP_WINDOW / 2)
        amqp_send_flow(channel, NULL);
    if (link->kind == LINK_CONSUMER)
        amqp_channel_fail(channel, "amqp:session:errant-link", "the receiving end of a link sent a transfer");
    else if (link->kind != LINK_DETACHED)
        amqp_on_transfer(link, fields, payload);
}

void amqp_channel_frame(struct amqp_channel *channel, enum amqp_descriptor performative,
                        struct amqp_fields *fields, struct str payload)
{
    if (performative == AMQP_END) {
        on_end(channel, fields);
    } else if (channel->ending) {
        return;
    } else if (performative == AMQP_TRANSFER) {
        on_transfer(channel, fields, payload);
    } else if (performative == AMQP_DISPOSITION) {
        amqp_on_disposition(channel, fields);
    } else if (performative == AMQP_FLOW) {
        on_flow(channel, fields);
    } else if (performative == AMQP_ATTACH) {
        amqp_on_attach(channel, fields);
    } else {
        struct amqp_link *link = link_named(channel, fields, 0);

        if (link != NULL)
            amqp_on_detach(link, fields);
    }
}
