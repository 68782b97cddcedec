/* What a producer hears of its transfers: accepted in ranges, or refused one by one. */
#include "protocol/amqp/amqp.h"

struct amqp_frame amqp_begin_settlement(struct amqp_channel *channel, bool as_receiver, uint32_t first,
                                        uint32_t last)
{
    struct amqp_frame frame = amqp_frame_begin(channel->amqp, channel->number, AMQP_DISPOSITION);

    amqp_put_bool(frame.out, as_receiver);
    amqp_put_uint(frame.out, first);
    amqp_put_uint(frame.out, last);
    amqp_put_bool(frame.out, true);
    return frame;
}

/* The caller writes the outcome, and ends the list of two if there is a transaction. */
static size_t begin_transactional(struct buf *out, uint64_t transaction_id)
{
    if (transaction_id == 0)
        return 0;
    size_t place = amqp_begin_list(out, AMQP_TRANSACTIONAL_STATE);

    amqp_put_transaction_id(out, transaction_id);
    return place;
}

void amqp_confirm(struct amqp_channel *channel)
{
    if (!list_linked(&channel->confirming_link))
        return;
    list_remove(&channel->confirming_link);
    /* In a transaction, only the commit promises anything. */
    if (channel->confirm_transaction == 0)
        connection_sync(channel->amqp->connection);
    struct amqp_frame frame =
        amqp_begin_settlement(channel, true, channel->confirm_first, channel->confirm_last);
    size_t place = begin_transactional(frame.out, channel->confirm_transaction);

    amqp_put_descriptor(frame.out, AMQP_ACCEPTED);
    buf_put_u8(frame.out, CODE_LIST0);
    if (channel->confirm_transaction != 0)
        amqp_end_compound(frame.out, place, 2);
    amqp_frame_end(&frame, DISPOSITION_FIELDS);
}

void amqp_accept(struct amqp_link *link)
{
    struct amqp_channel *channel = link->channel;
    const struct amqp_incoming *incoming = &link->incoming;

    if (incoming->settled)
        return;
    if (incoming->id != channel->confirm_last + 1 || incoming->transaction_id != channel->confirm_transaction)
        amqp_confirm(channel);
    channel->confirm_last = incoming->id;
    if (list_linked(&channel->confirming_link))
        return;
    channel->confirm_first = incoming->id;
    channel->confirm_transaction = incoming->transaction_id;
    list_append(&channel->amqp->confirming, &channel->confirming_link);
    connection_defer(channel->amqp->connection);
}

/* Rejected, or without a fault modified as failed. */
static void send_refusal(struct amqp_link *link, const struct amqp_fault *fault)
{
    const struct amqp_incoming *incoming = &link->incoming;

    amqp_confirm(link->channel);
    struct amqp_frame frame = amqp_begin_settlement(link->channel, true, incoming->id, incoming->id);
    size_t transactional = begin_transactional(frame.out, incoming->transaction_id);
    size_t outcome = amqp_begin_list(frame.out, fault != NULL ? AMQP_REJECTED : AMQP_MODIFIED);

    if (fault != NULL)
        amqp_put_fault(link->channel->amqp, frame.out, fault);
    else
        amqp_put_bool(frame.out, true);
    amqp_end_compound(frame.out, outcome, 1);
    if (incoming->transaction_id != 0)
        amqp_end_compound(frame.out, transactional, 2);
    amqp_frame_end(&frame, DISPOSITION_FIELDS);
}

void amqp_reject(struct amqp_link *link, const struct amqp_fault *fault)
{
    /* A sender that wants no outcomes can be told in only one way. */
    if (link->incoming.settled)
        amqp_link_fail(link, fault);
    else
        send_refusal(link, fault);
}

void amqp_refuse(struct amqp_link *link, const char *condition, const struct error *error)
{
    struct amqp *amqp = link->channel->amqp;
    struct transaction *transaction = amqp_find_transaction(amqp, link->incoming.transaction_id);
    struct amqp_fault fault = amqp_fault_of(error);

    if (condition != NULL)
        fault.condition = condition;
    /* JMS clients do not wait for the outcome of a send in a transaction. */
    if (transaction != NULL)
        transaction_doom(transaction, error);
    if (error->code == ERROR_FULL && amqp->options.modified_when_full && link->takes_modified &&
        !link->incoming.settled)
        send_refusal(link, NULL);
    else
        amqp_reject(link, &fault);
}
