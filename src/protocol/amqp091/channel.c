/* Channels come and go, and choose between confirms and transactions. */
#include "protocol/amqp091/state.h"

bool amqp091_channel_open(struct amqp091_call *call, uint16_t number)
{
    struct amqp091 *amqp = call->amqp;

    if (amqp->channels.count >= amqp->channel_max)
        return amqp091_fail(call, AMQP091_NOT_ALLOWED,
                            "number of channels opened (%u) has reached the negotiated channel_max (%u)",
                            amqp->channel_max, amqp->channel_max);

    struct amqp091_channel *channel = call->channel = xcalloc(1, sizeof(*channel));

    channel->amqp = amqp;
    channel->number = number;
    list_init(&channel->consumers);
    idmap_put(&amqp->channels, number, channel);

    struct amqp091_frame frame = amqp091_method_begin(amqp, number, AMQP091_CHANNEL_OPEN_OK);

    buf_put_counted(frame.out, STR(""));
    amqp091_frame_end(frame);
    return true;
}

void amqp091_channel_defer(struct amqp091_channel *channel)
{
    if (list_linked(&channel->due_link))
        return;
    list_append(&channel->amqp->due_channels, &channel->due_link);
    connection_defer(channel->amqp->connection);
}

void amqp091_channel_stop(struct amqp091_channel *channel, bool orderly)
{
    if (channel->closing)
        return;
    channel->closing = true;
    if (channel->amqp->phase != AMQP091_ENDED)
        amqp091_put_confirms(channel);
    list_remove(&channel->due_link);
    amqp091_publish_reset(channel);
    amqp091_consumers_stop(channel, orderly);
    transaction_close(&channel->transaction);
    str_free(&channel->last_queue);
}

void amqp091_channel_free(struct amqp091_channel *channel, bool orderly)
{
    amqp091_channel_stop(channel, orderly);
    idmap_remove(&channel->amqp->channels, channel->number);
    free(channel);
}

void amqp091_channels_free(struct amqp091 *amqp, bool orderly)
{
    struct amqp091_channel *channel;

    idmap_each (channel, &amqp->channels) {
        amqp091_channel_stop(channel, orderly);
        free(channel);
    }
    idmap_free(&amqp->channels);
}

/* pika and py-amqp say 0 for success. The Java client says 200 even when a consumer has thrown. */
bool amqp091_close_is_orderly(const struct amqp091_call *call)
{
    return (call->numbers[0] == AMQP091_SUCCESS || call->numbers[0] == 0) &&
           !str_starts(call->texts[0], STR("Closed due to exception"));
}

bool amqp091_channel_close(struct amqp091_call *call)
{
    amqp091_channel_stop(call->channel, amqp091_close_is_orderly(call));
    amqp091_reply(call, AMQP091_CHANNEL_CLOSE_OK, false);
    amqp091_channel_free(call->channel, false);
    return true;
}

bool amqp091_channel_flow(struct amqp091_call *call)
{
    if (!amqp091_bit(call, 0))
        return amqp091_fail(call, AMQP091_NOT_IMPLEMENTED, "active=false");

    struct amqp091_frame frame = amqp091_reply_begin(call, AMQP091_CHANNEL_FLOW_OK);

    buf_put_u8(frame.out, 1);
    amqp091_frame_end(frame);
    return true;
}

/* A relic of 0-8 that some clients still send. */
bool amqp091_access_request(struct amqp091_call *call)
{
    struct amqp091_frame frame = amqp091_reply_begin(call, AMQP091_ACCESS_REQUEST_OK);

    buf_put_u16(frame.out, 1);
    amqp091_frame_end(frame);
    return true;
}

bool amqp091_confirm_select(struct amqp091_call *call)
{
    if (call->channel->transaction != NULL)
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED, "cannot switch from tx to confirm mode");
    call->channel->confirming = true;
    return amqp091_reply(call, AMQP091_CONFIRM_SELECT_OK, amqp091_bit(call, 0));
}

bool amqp091_tx_select(struct amqp091_call *call)
{
    struct amqp091_channel *channel = call->channel;
    struct error error;

    if (channel->confirming)
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED, "cannot switch from confirm to tx mode");
    if (channel->transaction == NULL)
        channel->transaction = transaction_open(call->amqp->session, &error);
    return channel->transaction != NULL ? amqp091_reply(call, AMQP091_TX_SELECT_OK, false)
                                        : amqp091_fail_with(call, &error);
}

static bool check_transactional(struct amqp091_call *call)
{
    return call->channel->transaction != NULL ||
           amqp091_fail(call, AMQP091_PRECONDITION_FAILED, "channel is not transactional");
}

bool amqp091_tx_commit(struct amqp091_call *call)
{
    struct error error;

    if (!check_transactional(call))
        return false;
    if (call->channel->transaction_refused)
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED,
                            "a queue was at its maximum length, so the transaction is rolled back");
    amqp091_verdicts_apply(call->channel);
    return transaction_commit(call->channel->transaction, &error)
               ? amqp091_reply(call, AMQP091_TX_COMMIT_OK, false)
               : amqp091_fail_with(call, &error);
}

/* As in RabbitMQ, what was settled in the transaction is unsettled again, and stays with the client. */
bool amqp091_tx_rollback(struct amqp091_call *call)
{
    if (!check_transactional(call))
        return false;
    amqp091_verdicts_forget(call->channel);
    transaction_rollback(call->channel->transaction);
    call->channel->transaction_refused = false;
    return amqp091_reply(call, AMQP091_TX_ROLLBACK_OK, false);
}
