/* Transfers from producers: their credit, their way into the broker, and their confirms. */
#include "protocol/amqp/amqp.h"

#include "broker/router.h"
#include "broker/send.h"
#include "protocol/amqp/sections.h"

/* Credit counts messages, not bytes. Past this much on old credit, a broker without room stops reading. */
#define OVERRUN_MAX (8 * MIB)

enum {
    TRANSFER_DELIVERY_ID = 1,
    TRANSFER_FORMAT = 3,
    TRANSFER_SETTLED,
    TRANSFER_MORE,
    TRANSFER_STATE = 7,
    TRANSFER_ABORTED = 9,
};

static bool must_wait(const struct amqp_link *link)
{
    struct str address = link->address.len > 0 ? link->address : link->full_address;

    return link->kind == LINK_PRODUCER && session_room(link->channel->amqp->session, address) == ROOM_WAIT;
}

void amqp_grant_credit(struct amqp_link *link)
{
    struct amqp *amqp = link->channel->amqp;

    if (link->credit > amqp->options.low_credits || list_linked(&link->waiting_link))
        return;
    if (must_wait(link)) {
        list_append(&amqp->starved, &link->waiting_link);
        return;
    }
    str_free(&link->full_address);
    link->credit = amqp->options.credits;
    amqp_send_flow(link->channel, link);
}

static void limit_overrun(struct amqp_link *link, size_t bytes)
{
    struct amqp *amqp = link->channel->amqp;

    link->overrun_bytes += bytes;
    if (link->overrun_bytes < OVERRUN_MAX)
        return;
    link->overrun_bytes = 0;
    if (session_room(amqp->session, STR("")) == ROOM_WAIT &&
        session_room(amqp->session, link->address) != ROOM_NONE)
        connection_wait_for_room(amqp->connection);
}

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

/* `condition` may be NULL for the error's own. */
static void refuse(struct amqp_link *link, const char *condition, const struct error *error)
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

/* The routing type comes from the link if it states one, else from the message, else from the address. */
static bool aim(const struct amqp_link *link, enum destination_kind destination, struct send *send,
                struct error *error)
{
    struct headers *headers = &send->headers;
    enum routing implied = link->implied_routing;

    send->no_auto_create = link->to_temporary;
    if (link->address.len > 0) {
        headers->address = link->address;
    } else {
        const struct client *client = connection_client(link->channel->amqp->connection);

        headers->address = client_strip_prefix(client, headers->address, &implied);
        if (destination != DESTINATION_UNKNOWN)
            implied = jms_routing_of(destination);
        send->no_auto_create |= jms_is_temporary(destination);
    }
    if (link->stated_routing != ROUTING_UNSET || headers->routing == ROUTING_UNSET)
        headers->routing = link->stated_routing != ROUTING_UNSET ? link->stated_routing : implied;
    return headers->address.len > 0 ||
           error_set(error, ERROR_INVALID, "neither the link nor the message has an address");
}

static struct str duplicate_id(const struct amqp_sections *sections, struct buf *scratch)
{
    struct amqp_item id;

    if (!amqp_map_get(&sections->application, STR(JMS_PROPERTY_DUPLICATE_ID), &id))
        return STR("");
    if (!amqp_is_number(&id))
        return id.bytes;
    scratch->len = 0;
    buf_put_decimal(scratch, id.integer);
    return buf_str(scratch);
}

static void submit(struct amqp_link *link, struct send *send)
{
    struct amqp_assembly *assembly = link->incoming.assembly;
    struct error error;
    bool wait = false;

    if (assembly != NULL) {
        send->upload = assembly->upload;
        assembly->upload = NULL;
    }
    enum send_result result = session_send(link->channel->amqp->session, send, &wait, &error);

    if (wait && link->address.len == 0 && !str_eq(link->full_address, send->headers.address)) {
        str_free(&link->full_address);
        link->full_address = str_dup(send->headers.address);
    }
    if (result == SEND_REFUSED)
        refuse(link, NULL, &error);
    else
        amqp_accept(link);
}

static void manage(struct amqp_link *link, struct str message)
{
    const struct amqp_assembly *assembly = link->incoming.assembly;
    struct error error;

    if (assembly != NULL && assembly->upload != NULL) {
        error_set(&error, ERROR_LIMIT, "a management request must be below %zu MiB", MESSAGE_LARGE_MIN / MIB);
        refuse(link, NULL, &error);
    } else if (amqp_manage(link->channel->amqp, message, &error)) {
        amqp_accept(link);
    } else {
        refuse(link, NULL, &error);
    }
}

static void produce(struct amqp_link *link, struct str message)
{
    struct amqp *amqp = link->channel->amqp;
    struct amqp_sections sections;
    struct amqp_envelope envelope;
    struct error error;

    if (!amqp_split(message, true, &sections, &error) ||
        !amqp_read_envelope(&sections, connection_runtime(amqp->connection)->wall_ms, &envelope, &error)) {
        refuse(link, error.code == ERROR_INVALID ? CONDITION_DECODE : NULL, &error);
        return;
    }
    struct send send = {
        .headers = envelope.headers,
        .format = FORMAT_AMQP,
        .encoded = message,
        .transaction = amqp_find_transaction(amqp, link->incoming.transaction_id),
        .deliver_at_ms = envelope.deliver_at_ms,
        .duplicate_id = amqp->options.detect_duplicates ? duplicate_id(&sections, &amqp->scratch) : STR(""),
    };

    if (link->incoming.transactional && send.transaction == NULL)
        amqp_reject(link, &amqp_unknown_transaction);
    else if (!aim(link, envelope.destination, &send, &error))
        refuse(link, NULL, &error);
    else if (management_is_address(amqp->session, send.headers.address))
        manage(link, message);
    else
        submit(link, &send);
}

static void complete(struct amqp_link *link, struct str message)
{
    struct amqp_assembly *assembly = link->incoming.assembly;
    struct error error;

    if (assembly != NULL) {
        if (!amqp_assembly_finish(assembly, &error)) {
            refuse(link, error.code == ERROR_INVALID ? CONDITION_DECODE : NULL, &error);
            return;
        }
        message = buf_str(&assembly->bytes);
    }
    if (link->incoming.format != 0) {
        error_set(&error, ERROR_UNSUPPORTED, "message-format %u is not supported", link->incoming.format);
        refuse(link, NULL, &error);
    } else if (link->kind == LINK_COORDINATOR) {
        amqp_coordinate(link, message);
    } else {
        produce(link, message);
    }
}

void amqp_drop_incoming(struct amqp_link *link)
{
    if (link->incoming.assembly != NULL) {
        amqp_assembly_free(link->incoming.assembly);
        free(link->incoming.assembly);
    }
    link->incoming = (struct amqp_incoming){0};
}

static void gather(struct amqp_link *link, struct str payload)
{
    struct amqp *amqp = link->channel->amqp;

    if (link->incoming.assembly == NULL) {
        link->incoming.assembly = xmalloc(sizeof(struct amqp_assembly));
        *link->incoming.assembly = (struct amqp_assembly){
            .session = link->kind == LINK_PRODUCER ? amqp->session : NULL,
            .address = link->address,
            .unfinished = &amqp->unfinished_bytes,
        };
    }
    amqp_assembly_add(link->incoming.assembly, payload);
}

static void read_state(struct amqp_incoming *incoming, struct amqp_fields *transfer)
{
    const struct amqp_item *state = field_item(transfer, TRANSFER_STATE);
    struct amqp_fields fields;

    if (state->descriptor != AMQP_TRANSACTIONAL_STATE)
        return;
    amqp_fields(state, &fields);
    incoming->transactional = true;
    incoming->transaction_id = amqp_transaction_id(field_bytes(&fields, 0));
    transfer->failed |= fields.failed;
}

/* Starts a delivery or goes on with one. False if that ended the link or the connection. */
static bool admit(struct amqp_link *link, struct amqp_fields *fields)
{
    struct amqp_incoming *incoming = &link->incoming;
    uint32_t id = field_uint(fields, TRANSFER_DELIVERY_ID, incoming->id);

    if (!incoming->active) {
        field_require(fields, TRANSFER_DELIVERY_ID);
        incoming->id = id;
        incoming->format = field_uint(fields, TRANSFER_FORMAT, 0);
    }
    incoming->settled |= field_bool(fields, TRANSFER_SETTLED);
    read_state(incoming, fields);
    if (amqp_malformed(link->channel->amqp, fields, "transfer"))
        return false;
    if (id != incoming->id) {
        amqp_link_fail(link, &(struct amqp_fault){CONDITION_ILLEGAL_STATE,
                                                  "a delivery began before the last one was complete"});
        return false;
    }
    if (incoming->active)
        return true;
    if (link->credit == 0) {
        amqp_link_fail(link,
                       &(struct amqp_fault){"amqp:link:transfer-limit-exceeded", "the link has no credit"});
        return false;
    }
    incoming->active = true;
    link->credit--;
    link->delivery_count++;
    return true;
}

void amqp_on_transfer(struct amqp_link *link, struct amqp_fields *fields, struct str payload)
{
    bool more = field_bool(fields, TRANSFER_MORE);
    bool aborted = field_bool(fields, TRANSFER_ABORTED);

    if (!admit(link, fields))
        return;
    if (!aborted) {
        if (more || link->incoming.assembly != NULL || payload.len >= MESSAGE_LARGE_MIN)
            gather(link, payload);
        limit_overrun(link, payload.len);
        if (more)
            return;
        complete(link, payload);
    }
    amqp_drop_incoming(link);
    if (link->kind != LINK_DETACHED)
        amqp_grant_credit(link);
}
