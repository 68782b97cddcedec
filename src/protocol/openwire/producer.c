/* Sends, and the answers that pace them. */
#include "broker/large.h"
#include "broker/router.h"
#include "protocol/openwire/link.h"

/* What the client adds to a message's body and properties when it charges its window. */
#define WINDOW_OVERHEAD 1024
#define PRODUCERS_MAX 65536
/* Past these, a client that sends on without its answers is no longer read. */
#define WITHHELD_COUNT_MAX 4096
#define WITHHELD_BYTES_MAX (4 * MIB)

struct ow_producer {
    struct ow_id id;
};

/* What a send is owed: a response, or room in its producer's window. */
struct receipt {
    struct list link;
    bool wanted;
    uint32_t number;
    uint64_t producer;
    size_t size;
    struct str address; /* that it waits for */
};

static bool prepare(struct ow_link *link, struct ow_destination destination)
{
    struct ow_members members;

    if (!ow_split(link, destination, &members))
        return false;
    for (size_t i = 0; i < members.count; i++) {
        enum routing routing = jms_routing_of(members.items[i].kind);

        if (!jms_is_temporary(members.items[i].kind) &&
            !address_prepare(link->session, members.items[i].name, &routing, &link->error))
            return false;
    }
    return true;
}

enum ow_result ow_add_producer(struct ow_link *link, struct reader *reader)
{
    struct ow_id id = ow_read_id(reader, OW_PRODUCER_ID);
    struct ow_destination destination = ow_read_destination(reader);

    ow_skip_broker_path(reader);
    ow_read_bool(reader);
    int32_t window = (int32_t)read_u32(reader);

    if (reader->failed || id.type == 0)
        return OW_MALFORMED;
    if (destination.kind != DESTINATION_UNKNOWN && !prepare(link, destination))
        return OW_FAILED;
    if (window <= 0 || idmap_get(&link->producers, ow_id_key(&id)) != NULL)
        return OW_DONE;
    if (link->producers.count >= PRODUCERS_MAX) {
        error_set(&link->error, ERROR_LIMIT, "a connection may have at most %d producers with a window",
                  PRODUCERS_MAX);
        return OW_FAILED;
    }

    struct ow_producer *producer = xmalloc(sizeof(*producer));

    producer->id = id;
    producer->id.connection = link->id;
    idmap_put(&link->producers, ow_id_key(&id), producer);
    return OW_DONE;
}

void ow_producers_remove(struct ow_link *link, const struct ow_id *owner)
{
    struct idmap kept = {0};
    struct ow_producer *producer;

    if (owner->type == OW_PRODUCER_ID) {
        free(idmap_remove(&link->producers, ow_id_key(owner)));
        return;
    }
    idmap_each (producer, &link->producers) {
        if (owner->type == OW_SESSION_ID && producer->id.session != owner->session)
            idmap_put(&kept, ow_id_key(&producer->id), producer);
        else
            free(producer);
    }
    idmap_free(&link->producers);
    link->producers = kept;
}

static void put_receipt(struct ow_link *link, const struct receipt *receipt)
{
    const struct ow_producer *producer = idmap_get(&link->producers, receipt->producer);

    if (receipt->wanted) {
        ow_answer(link, receipt->number);
    } else if (producer != NULL) {
        struct buf *out = connection_output(link->connection);
        size_t start = ow_frame_begin(out, OW_PRODUCER_ACK);

        ow_put_id(out, &producer->id);
        buf_put_u32(out, (uint32_t)MIN(WINDOW_OVERHEAD + receipt->size, INT32_MAX));
        buf_end_counted(out, start);
    }
}

static void withheld_free(struct ow_link *link, struct receipt *receipt)
{
    link->withheld_count--;
    link->withheld_bytes -= receipt->size;
    list_remove(&receipt->link);
    str_free(&receipt->address);
    free(receipt);
}

/* Pausing the connection also stops the acknowledgements that would make room, so it is only for a producer
 * that nothing else holds back. */
static void withhold(struct ow_link *link, const struct receipt *receipt)
{
    bool listens = receipt->wanted || idmap_get(&link->producers, receipt->producer) != NULL;

    if (!listens || link->withheld_count >= WITHHELD_COUNT_MAX || link->withheld_bytes >= WITHHELD_BYTES_MAX)
        connection_wait_for_room(link->connection);
    if (!listens)
        return;

    struct receipt *copy = xmalloc(sizeof(*copy));

    *copy = *receipt;
    copy->address = str_dup(receipt->address);
    list_append(&link->withheld, &copy->link);
    link->withheld_count++;
    link->withheld_bytes += copy->size;
}

void ow_producers_room(struct ow_link *link)
{
    list_each_safe (receipt, &link->withheld, struct receipt, link) {
        if (session_room(link->session, receipt->address) != ROOM_WAIT) {
            put_receipt(link, receipt);
            withheld_free(link, receipt);
        }
    }
}

void ow_producers_free(struct ow_link *link)
{
    ow_producers_remove(link, &(struct ow_id){.type = OW_CONNECTION_ID});
    for (struct receipt *receipt; (receipt = list_pop(&link->withheld, struct receipt, link)) != NULL;)
        withheld_free(link, receipt);
}

static struct receipt receipt_for(const struct ow_link *link, const struct ow_message *message, size_t size)
{
    return (struct receipt){.wanted = link->request.wanted,
                            .number = link->request.number,
                            .producer = ow_id_key(&message->producer),
                            .size = size};
}

enum ow_result ow_refuse(struct ow_link *link, const struct ow_message *message, size_t size)
{
    struct receipt receipt = receipt_for(link, message, size);
    struct error why = link->error;
    struct transaction *transaction;

    if (receipt.wanted)
        return OW_FAILED;
    put_receipt(link, &receipt);
    if (message->transaction.type == 0)
        return OW_FAILED;
    /* The commit tells, as it does of a transaction that is gone. */
    if (ow_transaction_find(link, &message->transaction, &transaction))
        transaction_doom(transaction, &why);
    return OW_ANSWERED;
}

static bool read_wishes(struct ow_link *link, const struct ow_message *message, struct send *send)
{
    struct props properties;
    int64_t number;

    if (!ow_decode_map(message->properties, OW_PROPERTIES_MAX, &link->arena, &properties))
        return error_set(&link->error, ERROR_INVALID,
                         "the properties are malformed, nested too deeply, or more than %d",
                         OW_PROPERTIES_MAX);
    if (props_text(properties, STR("AMQ_SCHEDULED_CRON")).len > 0 ||
        (value_to_int(props_get(properties, STR("AMQ_SCHEDULED_REPEAT")), &number) && number != 0))
        return error_set(&link->error, ERROR_UNSUPPORTED,
                         "AMQ_SCHEDULED_CRON and AMQ_SCHEDULED_REPEAT are not supported");
    if (value_to_int(props_get(properties, STR(OW_PROPERTY_DELAY)), &number) && number > 0)
        send->deliver_at_ms = add_saturating(connection_runtime(link->connection)->wall_ms + 1, number);
    else if (value_to_int(props_get(properties, STR(JMS_PROPERTY_DELIVERY_TIME)), &number))
        send->deliver_at_ms = number;

    const struct value *duplicate_id = props_get(properties, STR(JMS_PROPERTY_DUPLICATE_ID));

    if (duplicate_id != NULL && (duplicate_id->type == VALUE_STRING || duplicate_id->type == VALUE_BYTES))
        send->duplicate_id = duplicate_id->bytes;
    return true;
}

/* After a reconnect, the failover transport repeats a send that was unanswered, and the work of an XA branch.
 * A local transaction went with its connection, so that there a repeat is the only copy. */
static struct str repeat_id(struct ow_link *link, const struct ow_message *message,
                            struct ow_destination member)
{
    if (!link->fails_over || !message->id.present || message->transaction.type == OW_LOCAL_TRANSACTION_ID)
        return STR("");
    link->scratch.len = 0;
    ow_put_id_text(&link->scratch, &message->id);
    buf_put_u8(&link->scratch, (uint8_t)member.kind);
    buf_put_str(&link->scratch, member.name);
    return buf_str(&link->scratch);
}

/* Uses the upload up. Notes in the receipt which address is full. */
static bool send_to(struct ow_link *link, const struct ow_message *message, struct send send,
                    struct ow_destination member, struct receipt *receipt)
{
    bool wait = false;

    if (!ow_check_exists(link, member)) {
        upload_abort(&send.upload);
        return false;
    }
    send.headers.address = member.name;
    send.headers.routing = jms_routing_of(member.kind);
    send.no_auto_create = jms_is_temporary(member.kind);
    if (send.duplicate_id.len == 0)
        send.duplicate_id = repeat_id(link, message, member);

    enum send_result result = session_send(link->session, &send, &wait, &link->error);

    if (wait)
        receipt->address = member.name;
    return result != SEND_REFUSED;
}

/* All of them get it, or none. */
static bool send_to_several(struct ow_link *link, const struct ow_message *message, struct send send,
                            const struct ow_members *members, struct receipt *receipt)
{
    struct transaction *own = NULL;
    bool sent = true;

    if (send.transaction == NULL &&
        (send.transaction = own = transaction_open(link->session, &link->error)) == NULL)
        return false;
    for (size_t i = 0; sent && i < members->count; i++)
        sent = send_to(link, message, send, members->items[i], receipt);
    if (sent && own != NULL)
        sent = transaction_commit(own, &link->error) || link->error.code == ERROR_DUPLICATE;
    transaction_close(&own);
    return sent;
}

enum ow_result ow_route(struct ow_link *link, const struct ow_message *message, struct str encoded,
                        struct upload *upload, size_t size)
{
    struct receipt receipt = receipt_for(link, message, size);
    struct send send = {.headers = {.group = ow_narrow_in(&link->arena, message->group),
                                    .expires_ms = message->expires_ms,
                                    .priority = message->priority,
                                    .durable = message->persistent,
                                    .ends_group = message->group_sequence < 0},
                        .format = FORMAT_OPENWIRE,
                        .encoded = encoded,
                        .upload = upload};
    struct ow_members members;

    if (!read_wishes(link, message, &send) || !ow_split(link, message->destination, &members) ||
        !ow_transaction_find(link, &message->transaction, &send.transaction)) {
        upload_abort(&upload);
        return ow_refuse(link, message, size);
    }
    ASSERT(upload == NULL || members.count == 1);
    if (members.count == 1 ? !send_to(link, message, send, members.items[0], &receipt)
                           : !send_to_several(link, message, send, &members, &receipt))
        return ow_refuse(link, message, size);
    if (receipt.address.len > 0)
        withhold(link, &receipt);
    else
        put_receipt(link, &receipt);
    return OW_ANSWERED;
}

enum ow_result ow_send(struct ow_link *link, struct reader *reader)
{
    struct str encoded = link->request.encoded;
    struct ow_message message;

    (void)reader;
    if (!ow_read_message(encoded, &message))
        return OW_MALFORMED;
    if (*message.compressed == 0)
        return ow_route(link, &message, encoded, NULL, message.body.len + message.properties.len);

    size_t used = ow_intake_begin(link, encoded, encoded.len);

    ow_intake_input(link, str_skip(encoded, used));
    return OW_ANSWERED;
}
