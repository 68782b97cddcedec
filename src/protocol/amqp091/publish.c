/* basic.publish: three kinds of frame become one message, which is confirmed, refused or returned. */
#include "base/utf.h"
#include "broker/router.h"
#include "protocol/amqp091/state.h"

#include <inttypes.h>

/* What a connection's channels together may hold of messages that have not all arrived. */
#define UNFINISHED_BYTES_MAX (256 * MIB)
/* A mandatory message up to this size, RabbitMQ's limit for any message, is returned with its body. */
#define RETURNED_BYTES_MAX (16 * MIB)
#define SPARE_BYTES_MAX (64 * KIB)
#define EXPIRATION_MAX_MS INT64_C(315360000000)

static struct str exchange_of(const struct amqp091_publish *publish)
{
    ASSERT(publish->bytes.data != NULL);
    return str_make(publish->bytes.data, publish->exchange_length);
}

static struct str key_of(const struct amqp091_publish *publish)
{
    return str_make(publish->bytes.data + publish->exchange_length, publish->key_length);
}

/* The content header, and what there is of the body. */
static struct str content_of(const struct amqp091_publish *publish)
{
    return str_skip(buf_str(&publish->bytes), (size_t)publish->exchange_length + publish->key_length);
}

void amqp091_publish_reset(struct amqp091_channel *channel)
{
    struct amqp091_publish *publish = &channel->publish;
    struct amqp091 *amqp = channel->amqp;

    if (amqp->spare.data == NULL && publish->bytes.capacity <= SPARE_BYTES_MAX)
        amqp->spare = (struct buf){.data = publish->bytes.data, .capacity = publish->bytes.capacity};
    else
        buf_free(&publish->bytes);
    amqp->unfinished_bytes -= publish->reserved;
    upload_abort(&publish->upload);
    arena_free(&publish->arena);
    *publish = (struct amqp091_publish){0};
}

bool amqp091_basic_publish(struct amqp091_call *call)
{
    struct amqp091_publish *publish = &call->channel->publish;

    if (amqp091_bit(call, 1))
        return amqp091_fail(call, AMQP091_NOT_IMPLEMENTED, "immediate=true");
    /* Other protocols show it to their consumers as text. */
    if (!utf8_valid(call->texts[1]))
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED, "the routing key is not valid UTF-8");
    publish->stage = AMQP091_WANTS_HEADER;
    publish->mandatory = amqp091_bit(call, 0);
    publish->exchange_length = (uint8_t)call->texts[0].len;
    publish->key_length = (uint8_t)call->texts[1].len;
    publish->bytes = call->amqp->spare;
    call->amqp->spare = (struct buf){0};
    buf_put_str(&publish->bytes, call->texts[0]);
    buf_put_str(&publish->bytes, call->texts[1]);
    return true;
}

static void put_confirm(struct amqp091_channel *channel, enum amqp091_method method, uint64_t up_to)
{
    struct amqp091_frame frame = amqp091_method_begin(channel->amqp, channel->number, method);

    buf_put_u64(frame.out, up_to);
    buf_put_u8(frame.out, up_to > channel->confirmed + 1);
    amqp091_frame_end(frame);
    channel->confirmed = up_to;
}

void amqp091_put_confirms(struct amqp091_channel *channel)
{
    if (channel->confirmed == channel->published)
        return;
    connection_sync(channel->amqp->connection);
    put_confirm(channel, AMQP091_BASIC_ACK, channel->published);
}

static void put_return(struct amqp091_channel *channel)
{
    const struct amqp091_publish *publish = &channel->publish;
    struct amqp091_frame frame = amqp091_method_begin(channel->amqp, channel->number, AMQP091_BASIC_RETURN);
    struct reader content = reader_make(content_of(publish));
    struct amqp091_header header;

    buf_put_u16(frame.out, AMQP091_NO_ROUTE);
    amqp091_put_short(frame.out, STR("NO_ROUTE"));
    amqp091_put_short(frame.out, exchange_of(publish));
    amqp091_put_short(frame.out, key_of(publish));
    amqp091_frame_end(frame);
    amqp091_header_read(&content, &header);
    header.body_bytes = content.left;
    frame = amqp091_frame_begin(frame.out, AMQP091_FRAME_HEADER, channel->number);
    amqp091_header_put(frame.out, &header);
    amqp091_frame_end(frame);
    amqp091_put_body(frame.out, channel->number, channel->amqp->frame_max, read_rest(&content));
}

static void block(struct amqp091 *amqp)
{
    connection_wait_for_room(amqp->connection);
    if (!amqp->hears_blocked || amqp->blocked)
        return;

    struct amqp091_frame frame = amqp091_method_begin(amqp, 0, AMQP091_CONNECTION_BLOCKED);

    amqp091_put_short(frame.out, STR("an address or the disk is full"));
    amqp091_frame_end(frame);
    amqp->blocked = true;
}

static bool refuse(struct amqp091_call *call, const struct error *error, bool overflowed)
{
    struct amqp091_channel *channel = call->channel;
    struct str name = exchange_of(&channel->publish);
    const struct node *exchange = exchange_find(call->amqp->broker, name);

    if (error->code == ERROR_NO_ADDRESS)
        return amqp091_fail(call, AMQP091_NOT_FOUND, "no " AMQP091_AN_EXCHANGE, STR_ARG(name));
    if (error->code == ERROR_DENIED && exchange != NULL && node_spec(exchange)->internal)
        return amqp091_fail(call, AMQP091_ACCESS_REFUSED, "cannot publish to internal " AMQP091_AN_EXCHANGE,
                            STR_ARG(name));
    if (error->code == ERROR_FULL && channel->confirming) {
        amqp091_put_confirms(channel);
        put_confirm(channel, AMQP091_BASIC_NACK, ++channel->published);
        return true;
    }
    /* Whoever sets reject-publish and takes no confirms has chosen not to hear of it. */
    channel->transaction_refused |= overflowed && channel->transaction != NULL;
    return overflowed || amqp091_fail_with(call, error);
}

static bool send_message(struct amqp091_call *call)
{
    struct amqp091_channel *channel = call->channel;
    struct amqp091_publish *publish = &channel->publish;
    bool overflowed = false;
    struct send send = {
        .headers = publish->headers,
        .format = FORMAT_AMQP091,
        .encoded = content_of(publish),
        .framing_bytes = publish->header_length,
        .upload = publish->upload,
        .transaction = channel->transaction,
        .to_exchange = true,
        .more_keys = publish->more_keys,
        .overflowed_r = &overflowed,
    };
    struct error error;
    bool wait;

    send.headers.exchange = exchange_of(publish);
    send.headers.address = key_of(publish);
    if (publish->upload != NULL)
        send.encoded.len = publish->header_length;
    publish->upload = NULL;

    enum send_result result = session_send(call->amqp->session, &send, &wait, &error);

    if (result == SEND_REFUSED)
        return refuse(call, &error, overflowed);
    if (result == SEND_UNROUTED && publish->mandatory)
        put_return(channel);
    if (channel->confirming) {
        channel->published++;
        amqp091_channel_defer(channel);
    }
    if (wait)
        block(call->amqp);
    return true;
}

static bool finish_if_complete(struct amqp091_call *call)
{
    if (call->channel->publish.remaining > 0)
        return true;

    bool sent = send_message(call);

    amqp091_publish_reset(call->channel);
    return sent;
}

static bool read_expiration(struct amqp091_call *call, struct str text)
{
    int64_t ttl_ms;

    if (!str_to_int(text, &ttl_ms))
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED, "invalid expiration '%.*s': no_integer",
                            STR_ARG(text));
    if (ttl_ms < 0 || ttl_ms > EXPIRATION_MAX_MS)
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED, "invalid expiration '%.*s': {%s,%" PRId64 "}",
                            STR_ARG(text), ttl_ms < 0 ? "value_negative" : "value_too_large", ttl_ms);
    /* One more millisecond lets an expiration of 0 reach a consumer that is ready. */
    call->channel->publish.headers.expires_ms = call->amqp->runtime->wall_ms + ttl_ms + 1;
    return true;
}

static bool check_user(struct amqp091_call *call, struct str claimed)
{
    struct str user = session_user(call->amqp->session);

    return !broker_config(call->amqp->broker)->security_enabled || str_eq(claimed, user) ||
           amqp091_fail(call, AMQP091_PRECONDITION_FAILED,
                        "user_id property set to '%.*s' but authenticated user was '%.*s'", STR_ARG(claimed),
                        STR_ARG(user));
}

static bool read_properties(struct amqp091_call *call, const struct str *given)
{
    struct headers *headers = &call->channel->publish.headers;

    headers->durable = given[AMQP091_DELIVERY_MODE].len > 0 && given[AMQP091_DELIVERY_MODE].ptr[0] == 2;
    headers->priority_unstated = given[AMQP091_PRIORITY].len == 0;
    headers->priority = headers->priority_unstated
                            ? PRIORITY_DEFAULT
                            : MIN((uint8_t)given[AMQP091_PRIORITY].ptr[0], PRIORITY_COUNT - 1);
    return (given[AMQP091_USER_ID].ptr == NULL || check_user(call, given[AMQP091_USER_ID])) &&
           (given[AMQP091_EXPIRATION].ptr == NULL || read_expiration(call, given[AMQP091_EXPIRATION]));
}

/* Adds the routing keys of a CC or BCC header. */
static bool add_keys(struct amqp091_call *call, const struct amqp091_entry *entry)
{
    struct amqp091_publish *publish = &call->channel->publish;
    struct value value = amqp091_field_decode(entry->field, &call->arena);

    if (value.type != VALUE_LIST)
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED,
                            "invalid message: {unacceptable_type_in_header,\"%.*s\",%s}",
                            STR_ARG(entry->name), amqp091_type_name(&value));

    struct names former = publish->more_keys;
    struct str *keys = arena_alloc(&publish->arena, (former.count + value.list.count + 1) * sizeof(*keys));
    size_t count = 0;

    for (; count < former.count; count++)
        keys[count] = former.items[count];
    for (size_t i = 0; i < value.list.count; i++) {
        if (value_is_text(&value.list.items[i]))
            keys[count++] = arena_str(&publish->arena, value.list.items[i].bytes);
    }
    publish->more_keys = (struct names){keys, count};
    return true;
}

/* Of several headers with one name, the first counts. */
static bool read_table(struct amqp091_call *call, struct str table, bool *has_blind_copies_r)
{
    struct amqp091_publish *publish = &call->channel->publish;
    struct reader reader = reader_make(table);
    bool has_copies = false;

    for (struct amqp091_entry entry; amqp091_table_next(&reader, &entry);) {
        bool *seen = str_eq(entry.name, STR("CC"))    ? &has_copies
                     : str_eq(entry.name, STR("BCC")) ? has_blind_copies_r
                                                      : NULL;

        if (seen != NULL && !*seen) {
            *seen = true;
            if (!add_keys(call, &entry))
                return false;
        } else if (str_eq(entry.name, STR(AMQP091_GROUP_HEADER)) && publish->headers.group.ptr == NULL) {
            struct value group = amqp091_field_decode(entry.field, &call->arena);

            publish->headers.group =
                value_is_text(&group) ? arena_str(&publish->arena, group.bytes) : STR("");
        }
    }
    return true;
}

/* Replaces the header that has arrived with `header`, less any BCC. */
static void rewrite_header(struct amqp091_publish *publish, struct amqp091_header *header)
{
    struct reader reader = reader_make(header->properties[AMQP091_HEADERS]);
    struct buf table = {0};
    struct buf rewritten = {0};

    for (struct amqp091_entry entry; amqp091_table_next(&reader, &entry);) {
        if (!str_eq(entry.name, STR("BCC")))
            buf_put_str(&table, entry.encoded);
    }
    if (header->properties[AMQP091_HEADERS].ptr != NULL)
        header->properties[AMQP091_HEADERS] = table.len > 0 ? buf_str(&table) : STR("");
    amqp091_header_put(&rewritten, header);
    publish->bytes.len -= content_of(publish).len;
    buf_put_str(&publish->bytes, buf_str(&rewritten));
    buf_free(&table);
    buf_free(&rewritten);
}

static bool read_header(struct amqp091_call *call, struct amqp091_header *header_r)
{
    struct amqp091_channel *channel = call->channel;
    struct buf *bytes = &channel->publish.bytes;
    struct reader reader = reader_make(content_of(&channel->publish));
    struct str *given = header_r->properties;
    bool rewrite = false;

    if (!amqp091_header_read(&reader, header_r) || reader.left > 0)
        return amqp091_fail(call, AMQP091_FRAME_ERROR, "the content header is malformed");

    struct str table = given[AMQP091_HEADERS];

    if (table.len > 0 && !amqp091_table_normalise(bytes->data + (table.ptr - bytes->data), table.len))
        return amqp091_fail(call, AMQP091_FRAME_ERROR,
                            "the headers are malformed, or nested more than %d deep", AMQP091_DEPTH_MAX);
    if (!read_properties(call, given) || !read_table(call, table, &rewrite))
        return false;
    if (str_eq(given[AMQP091_REPLY_TO], STR(AMQP091_DIRECT_REPLY))) {
        const struct queue *replies =
            channel->reply_consumer != NULL ? consumer_queue(channel->reply_consumer->consumer) : NULL;

        if (replies == NULL)
            return amqp091_fail(call, AMQP091_PRECONDITION_FAILED, "fast reply consumer does not exist");
        given[AMQP091_REPLY_TO] = queue_spec(replies)->name;
        rewrite = true;
    }
    if (rewrite)
        rewrite_header(&channel->publish, header_r);
    return true;
}

static bool open_upload(struct amqp091_call *call)
{
    struct amqp091_publish *publish = &call->channel->publish;
    struct str guard = exchange_of(publish);
    struct error error;

    if (publish->remaining > MESSAGE_LARGE_MAX)
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED,
                            "message size %" PRIu64 " is larger than max size %zu", publish->remaining,
                            MESSAGE_LARGE_MAX);
    if (guard.len == 0) {
        const struct queue *queue = queue_find(call->amqp->broker, key_of(publish));

        guard = queue != NULL ? queue_spec(queue)->address : key_of(publish);
    }
    publish->upload = upload_open(call->amqp->session, guard, false, &error);
    return publish->upload != NULL || amqp091_fail_with(call, &error);
}

static bool reserve(struct amqp091_call *call, size_t bytes)
{
    if (bytes > UNFINISHED_BYTES_MAX - call->amqp->unfinished_bytes)
        return amqp091_fail(call, AMQP091_RESOURCE_ERROR,
                            "the unfinished messages of a connection may have at most %zu bytes",
                            UNFINISHED_BYTES_MAX);
    call->channel->publish.reserved = bytes;
    call->amqp->unfinished_bytes += bytes;
    return true;
}

bool amqp091_publish_header(struct amqp091_call *call, struct str payload)
{
    struct amqp091_publish *publish = &call->channel->publish;
    struct amqp091_header header;

    buf_put_str(&publish->bytes, payload);
    if (!read_header(call, &header))
        return false;

    bool large = header.body_bytes >= MESSAGE_LARGE_MIN;

    publish->stage = AMQP091_WANTS_BODY;
    publish->header_length = (uint32_t)content_of(publish).len;
    publish->remaining = header.body_bytes;
    publish->keeps_body = !large || (publish->mandatory && header.body_bytes <= RETURNED_BYTES_MAX);
    return (!large || open_upload(call)) &&
           reserve(call, payload.len + publish->more_keys.count * sizeof(struct str) +
                             (publish->keeps_body ? header.body_bytes : 0)) &&
           finish_if_complete(call);
}

bool amqp091_publish_body(struct amqp091_call *call, struct str payload)
{
    struct amqp091_publish *publish = &call->channel->publish;
    struct error error;

    if (payload.len > publish->remaining)
        return amqp091_fail(call, AMQP091_FRAME_ERROR, "the body is longer than its content header says");
    if (publish->upload != NULL && !upload_write(publish->upload, payload, &error))
        return amqp091_fail_with(call, &error);
    if (publish->keeps_body)
        buf_put_str(&publish->bytes, payload);
    publish->remaining -= payload.len;
    return finish_if_complete(call);
}
