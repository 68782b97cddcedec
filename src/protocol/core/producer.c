/* Sends, and the credit that paces them. */
#include "base/uuid.h"
#include "broker/large.h"
#include "protocol/core/channel.h"

/* A client pays for a chunk only after sending it, so it may be in debt by about one. */
#define CREDIT_SLACK ((int64_t)(256 * KIB))
#define CREDIT_MAX ((int64_t)MESSAGE_WHOLE_MAX)
/* A producer that spends this much, this soon after it asked for credit, is held up by asking. */
#define FAST_BYTES (16 * KIB)
#define FAST_MS 5
#define FAST_CREDIT ((int64_t)(256 * KIB))
#define WITHHELD_MAX 4096

struct withheld {
    struct str address; /* as the client spelt it */
    int64_t bytes;
};

/* A message that was checked, and what the broker acts on in it. */
struct incoming {
    struct str encoded;
    struct str body;
    struct core_head head;
    unsigned keys;
    struct value values[CORE_KEY_COUNT];
};

void core_producer_init(struct core_channel *channel)
{
    channel->producer_credit = CREDIT_SLACK;
}

static void withheld_free(struct withheld *withheld)
{
    str_free(&withheld->address);
    free(withheld);
}

void core_producer_free(struct core_channel *channel)
{
    struct withheld *withheld;

    map_each (withheld, &channel->withheld)
        withheld_free(withheld);
    map_free(&channel->withheld);
}

static void put_credit(struct core_channel *channel, struct str address, int64_t bytes, bool granted)
{
    struct buf *out = connection_output(channel->link->connection);
    size_t start = core_frame_begin(out, granted ? CORE_GRANT_CREDIT : CORE_REFUSE_CREDIT, channel->id);

    bytes = MIN(bytes, INT32_MAX);
    buf_put_u32(out, (uint32_t)bytes);
    core_put_name(out, address);
    core_frame_end(out, start);
    if (!granted)
        return;
    channel->producer_credit = MIN(channel->producer_credit + bytes, CREDIT_MAX);
    /* Or the client could send only one grant for each sync. */
    connection_hasten(channel->link->connection, start);
}

/* Returns false if the answer has to wait. */
static bool answer_credit(struct core_channel *channel, struct str address, int64_t bytes)
{
    struct str bare = core_bare_name(channel, address, NULL);
    /* Management is how a full broker gets emptied. */
    enum room room =
        management_is_address(channel->session, bare) ? ROOM_FREE : session_room(channel->session, bare);

    if (room != ROOM_WAIT)
        put_credit(channel, address, bytes, room == ROOM_FREE);
    return room != ROOM_WAIT;
}

/* By default the client asks for 32 KiB at a time. Given more than it asked for, it asks for as much from
 * then on. */
static int64_t credit_deserved(struct core_channel *channel, struct str address, int64_t asked)
{
    int64_t now_ms = connection_runtime(channel->link->connection)->now_ms;
    bool fast = channel->spent_bytes >= FAST_BYTES && now_ms - channel->asked_ms <= FAST_MS;

    channel->spent_bytes = 0;
    channel->asked_ms = now_ms;
    if (asked < FAST_CREDIT && fast &&
        session_room_is_ample(channel->session, core_bare_name(channel, address, NULL)))
        return FAST_CREDIT;
    return asked;
}

enum core_result core_ask_credit(struct core_channel *channel, struct reader *reader)
{
    int32_t bytes = (int32_t)read_u32(reader);
    struct str address = core_read_name(reader, &channel->link->arena);

    if (reader->failed || bytes < 0)
        return CORE_MALFORMED;
    if (answer_credit(channel, address, credit_deserved(channel, address, bytes)))
        return CORE_DONE;

    struct withheld *withheld = map_get(&channel->withheld, address);

    if (withheld == NULL && (map_count(&channel->withheld) >= WITHHELD_MAX || address.len > 2 * KIB)) {
        put_credit(channel, address, bytes, false);
        return CORE_DONE;
    }
    if (withheld == NULL) {
        withheld = xcalloc(1, sizeof(*withheld));
        withheld->address = str_dup(address);
        map_put(&channel->withheld, withheld->address, withheld);
    }
    withheld->bytes = add_saturating(withheld->bytes, bytes);
    return CORE_DONE;
}

void core_producer_room(struct core_channel *channel)
{
    struct map waiting = channel->withheld;
    struct withheld *withheld;

    channel->withheld = (struct map){0};
    map_each (withheld, &waiting) {
        if (answer_credit(channel, withheld->address, withheld->bytes))
            withheld_free(withheld);
        else
            map_put(&channel->withheld, withheld->address, withheld);
    }
    map_free(&waiting);
}

static void spend_credit(struct core_channel *channel, size_t bytes)
{
    channel->spent_bytes += bytes;
    channel->producer_credit = MAX(channel->producer_credit - (int64_t)bytes, -1);
}

/* Pausing the connection also stops the acknowledgements that would make room, so it is only for a producer
 * that sends without credit. */
static void restrain(struct core_channel *channel)
{
    if (channel->producer_credit < 0)
        connection_wait_for_room(channel->link->connection);
}

static void read_head(struct reader *reader, struct incoming *incoming)
{
    core_read_head(reader, &incoming->head);
    incoming->keys = core_read_keys(reader, incoming->head.property_count, incoming->values);
}

static void read_message(struct reader *reader, struct incoming *incoming)
{
    const char *start = reader->at;

    incoming->body = core_read_body(reader);
    read_head(reader, incoming);
    incoming->encoded = str_make(start, (size_t)(reader->at - start));
}

static void read_wish(struct reader *reader, struct core_request *request)
{
    request->wanted = core_read_bool(reader);
    request->correlation = (int64_t)read_u64(reader);
}

/* The scratch buffer has room for it, so that earlier results stay in place. */
static struct str narrow(struct buf *scratch, struct str wide)
{
    size_t start = scratch->len;

    core_narrow(scratch, wide);
    return str_make(scratch->data + start, scratch->len - start);
}

static struct str wide_text(const struct value *value)
{
    return value->type == VALUE_STRING ? value->bytes : (struct str){0};
}

static int64_t integer_or(const struct value *value, int64_t otherwise)
{
    return value_is_integer(value) ? value->integer : otherwise;
}

struct str core_send_address(struct core_channel *channel, const struct core_head *head)
{
    struct str address = head->address.ptr != NULL ? core_narrow_in(&channel->link->arena, head->address)
                                                   : channel->default_address;

    return core_bare_name(channel, address, NULL);
}

static void fill_send(struct core_channel *channel, const struct incoming *incoming, struct send *send)
{
    const struct value *values = incoming->values;
    const struct value *duplicate_id = &values[CORE_KEY_DUPLICATE_ID];
    struct str group = wide_text(&values[CORE_KEY_GROUP]);
    struct str sender = wide_text(&values[CORE_KEY_SENDER]);
    struct buf *scratch = &channel->link->scratch;
    struct headers *headers = &send->headers;

    scratch->len = 0;
    buf_reserve(scratch,
                2 * (incoming->head.address.len + group.len + sender.len + wide_text(duplicate_id).len));
    headers->address = incoming->head.address.ptr != NULL ? narrow(scratch, incoming->head.address)
                                                          : channel->default_address;
    if (channel->default_address.len == 0 && headers->address.len > 0 &&
        headers->address.len <= NAME_BYTES_MAX)
        channel->default_address = str_dup(headers->address);
    headers->routing = core_routing_from(integer_or(&values[CORE_KEY_ROUTING], -1));
    headers->address = core_bare_name(channel, headers->address, &headers->routing);
    headers->group = narrow(scratch, group);
    headers->sender = narrow(scratch, sender);
    headers->expires_ms = incoming->head.expires_ms;
    headers->priority = incoming->head.priority;
    headers->durable = incoming->head.durable;
    headers->ends_group = integer_or(&values[CORE_KEY_GROUP_SEQUENCE], 0) == -1;
    send->deliver_at_ms = integer_or(&values[CORE_KEY_DELIVERY_TIME], 0);
    send->duplicate_id =
        duplicate_id->type == VALUE_BYTES ? duplicate_id->bytes : narrow(scratch, wide_text(duplicate_id));
}

/* The client creates its destinations, but only once: a JMS queue that was auto-deleted since then has to
 * come back. A temporary one, whose name is a UUID, stays gone. */
static bool may_create(const struct headers *headers)
{
    uint8_t uuid[UUID_SIZE];

    return headers->routing == ROUTING_ANYCAST && !uuid_parse(headers->address, uuid);
}

static enum core_result route(struct core_channel *channel, const struct incoming *incoming,
                              struct upload *upload)
{
    struct error *error = &channel->link->error;
    struct send send = {.format = FORMAT_CORE, .encoded = incoming->encoded, .upload = upload};
    bool wait = false;

    fill_send(channel, incoming, &send);
    if (upload == NULL && management_is_address(channel->session, send.headers.address))
        return core_manage(channel, incoming->encoded);
    if (!core_transaction(channel, channel->auto_commit_sends, &send.transaction)) {
        upload_abort(&upload);
        return CORE_FAILED;
    }
    send.no_auto_create = !may_create(&send.headers);

    enum send_result result = session_send(channel->session, &send, &wait, error);

    if (wait)
        restrain(channel);
    return core_result_of(result != SEND_REFUSED);
}

enum core_result core_send_assembled(struct core_channel *channel, struct str encoded, struct upload *upload)
{
    struct reader reader = reader_make(encoded);
    struct incoming incoming;

    read_message(&reader, &incoming);
    ASSERT(!reader.failed);
    return route(channel, &incoming, upload);
}

enum core_result core_send(struct core_channel *channel, struct reader *reader)
{
    struct incoming incoming;

    read_message(reader, &incoming);
    read_wish(reader, &channel->link->request);
    if (reader->failed || incoming.head.property_count > CORE_PROPERTIES_MAX)
        return CORE_MALFORMED;
    spend_credit(channel, incoming.encoded.len);
    if (incoming.body.len < MESSAGE_LARGE_MIN && (incoming.keys & CORE_KEYS_OF_TRANSPORT) == 0)
        return route(channel, &incoming, NULL);
    core_intake_begin(channel, str_skip(incoming.encoded, sizeof(uint32_t) + incoming.body.len));
    return core_intake_add(channel, incoming.body, true);
}

enum core_result core_send_large(struct core_channel *channel, struct reader *reader)
{
    const char *start = reader->at;
    struct incoming incoming;

    read_head(reader, &incoming);
    if (reader->failed || incoming.head.property_count > CORE_PROPERTIES_MAX)
        return CORE_MALFORMED;
    core_intake_begin(channel, str_make(start, (size_t)(reader->at - start)));
    return CORE_DONE;
}

enum core_result core_send_chunk(struct core_channel *channel, struct reader *reader)
{
    struct str bytes = read_counted(reader);
    bool last = !core_read_bool(reader);

    if (last)
        read_u64(reader); /* the body's size, which we count ourselves */
    read_wish(reader, &channel->link->request);
    if (reader->failed)
        return CORE_MALFORMED;
    spend_credit(channel, bytes.len);

    enum core_result result = core_intake_add(channel, bytes, last);

    if (!last && channel->producer_credit < 0 && session_room(channel->session, STR("")) == ROOM_WAIT)
        restrain(channel);
    return result;
}
