/* Transfers from producers: their credit, and their way into the broker. */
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
        amqp_refuse(link, NULL, &error);
    else
        amqp_accept(link);
}

static void manage(struct amqp_link *link, struct str message)
{
    const struct amqp_assembly *assembly = link->incoming.assembly;
    struct error error;

    if (assembly != NULL && assembly->upload != NULL) {
        error_set(&error, ERROR_LIMIT, "a management request must be below %zu MiB", MESSAGE_LARGE_MIN / MIB);
        amqp_refuse(link, NULL, &error);
    } else if (amqp_manage(link->channel->amqp, message, &error)) {
        amqp_accept(link);
    } else {
        amqp_refuse(link, NULL, &error);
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
        amqp_refuse(link, error.code == ERROR_INVALID ? CONDITION_DECODE : NULL, &error);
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
        amqp_refuse(link, NULL, &error);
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
            amqp_refuse(link, error.code == ERROR_INVALID ? CONDITION_DECODE : NULL, &error);
            return;
        }
        message = buf_str(&assembly->bytes);
    }
    if (link->incoming.format != 0) {
        error_set(&error, ERROR_UNSUPPORTED, "message-format %u is not supported", link->incoming.format);
        amqp_refuse(link, NULL, &error);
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
