/* MESSAGE: a message of any protocol becomes a frame. */
#include "protocol/stomp/state.h"

/* Remembers the standard headers, so that no property of the same name can pose as one. */
struct writer {
    struct buf *out;
    struct buf *scratch;
    enum stomp_version version;
    struct str written[32];
    size_t count;
};

static void reserve_name(struct writer *writer, struct str name)
{
    ASSERT(writer->count < COUNT_OF(writer->written));
    writer->written[writer->count++] = name;
}

static void put_name(struct writer *writer, struct str name)
{
    reserve_name(writer, name);
    buf_put_str(writer->out, name);
    buf_put_u8(writer->out, ':');
}

/* Writes nothing for an empty text. */
static void put_prefixed(struct writer *writer, struct str name, struct str prefix, struct str text)
{
    if (text.len == 0)
        return;
    put_name(writer, name);
    stomp_put_text(writer->out, writer->version, prefix, false);
    stomp_put_text(writer->out, writer->version, text, false);
    buf_put_u8(writer->out, '\n');
}

static void put_text(struct writer *writer, struct str name, struct str text)
{
    put_prefixed(writer, name, STR(""), text);
}

static void put_number(struct writer *writer, struct str name, int64_t number)
{
    put_name(writer, name);
    buf_put_decimal(writer->out, number);
    buf_put_u8(writer->out, '\n');
}

/* Lasts until the next call. */
static struct str as_text(struct writer *writer, const struct value *value)
{
    if (value == NULL || value->type == VALUE_NULL)
        return STR("");
    if (value_is_text(value))
        return value->bytes;
    writer->scratch->len = 0;
    value_format(writer->scratch, value);
    return buf_str(writer->scratch);
}

/* Clients answer with either header, whatever their version, so both name the delivery. */
static void put_delivery_id(struct writer *writer, struct str name, const struct delivery *delivery)
{
    put_name(writer, name);
    buf_put_decimal(writer->out, (int64_t)delivery->tag);
    buf_put_u8(writer->out, ',');
    buf_put_decimal(writer->out, (int64_t)delivery->message->id);
    buf_put_u8(writer->out, '\n');
}

static void put_destination(struct writer *writer, const struct stomp_subscription *subscription,
                            const struct headers *headers)
{
    struct buf *text = writer->scratch;

    text->len = 0;
    if (headers->exchange.len == 0 || !stomp_like_rabbitmq(subscription->stomp)) {
        buf_put_str(text, subscription->to_exchange ? STR("/queue/") : subscription->prefix);
    } else if (str_eq(headers->exchange, STR("amq.topic"))) {
        buf_put_str(text, STR("/topic/"));
    } else {
        buf_put_str(text, STR("/exchange/"));
        buf_put_str(text, headers->exchange);
        buf_put_str(text, headers->address.len > 0 ? STR("/") : STR(""));
    }
    buf_put_str(text, headers->address);
    put_text(writer, STR("destination"), text->len > 0 ? buf_str(text) : headers->exchange);
    if (headers->routing != ROUTING_UNSET)
        put_text(writer, STR("destination-type"),
                 headers->routing == ROUTING_ANYCAST ? STR("ANYCAST") : STR("MULTICAST"));
}

static void put_delivery(struct writer *writer, const struct stomp_subscription *subscription,
                         const struct delivery *delivery)
{
    const struct headers *headers = &delivery->message->headers;

    put_name(writer, STR("subscription"));
    stomp_put_text(writer->out, writer->version, subscription->id, false);
    buf_put_u8(writer->out, '\n');
    put_delivery_id(writer, STR("message-id"), delivery);
    if (writer->version == STOMP_1_2 && subscription->ack_mode != STOMP_ACK_AUTO)
        put_delivery_id(writer, STR("ack"), delivery);
    else
        reserve_name(writer, STR("ack"));
    put_destination(writer, subscription, headers);
    put_number(writer, STR("expires"), headers->expires_ms);
    put_text(writer, STR("redelivered"), delivery->count > 1 ? STR("true") : STR("false"));
    put_number(writer, STR("delivery-count"), delivery->count);
    put_number(writer, STR("priority"), headers->priority);
    put_text(writer, STR("persistent"), headers->durable ? STR("true") : STR("false"));
    put_text(writer, STR("JMSXGroupID"), headers->group);
    put_text(writer, STR("_AMQ_GROUP_ID"), headers->group);
}

static void put_content(struct writer *writer, const struct stomp *stomp, struct message *message)
{
    const struct content *content = message_content(message);
    struct props added = message->overlay.properties;
    bool json = content->body_kind >= BODY_MAP && content->content_type.len == 0;

    /* A sender's own header of this name says more to its receivers than the time of arrival. */
    if (props_get(content->properties, STR("timestamp")) == NULL)
        put_number(writer, STR("timestamp"), content->timestamp_ms);
    put_text(writer, STR("amqp-message-id"), as_text(writer, &content->message_id));
    put_text(writer, STR("correlation-id"), as_text(writer, &content->correlation_id));
    if (content->reply_to.len > 0)
        put_prefixed(writer, STR("reply-to"), stomp_reply_to_prefix(stomp, content), content->reply_to);
    put_text(writer, STR("type"), content->type);
    put_text(writer, STR("content-type"), json ? STR("application/json") : content->content_type);
    put_text(writer, STR("content-encoding"), content->content_encoding);
    put_text(writer, STR("user-id"), content->user_id);
    put_text(writer, STR("app-id"), content->app_id);
    if (content->group_sequence != 0)
        put_number(writer, STR("JMSXGroupSeq"), content->group_sequence);
    put_text(writer, STR("JMSXUserID"), props_text(added, STR(PROPERTY_VALIDATED_USER)));
    put_text(writer, STR("ingress-timestamp"), as_text(writer, props_get(added, STR(PROPERTY_INGRESS_TIME))));
}

static bool is_written(const struct writer *writer, struct str name)
{
    for (size_t i = 0; i < writer->count; i++) {
        if (str_eq(writer->written[i], name))
            return true;
    }
    return str_eq(name, STR("content-length"));
}

static void put_properties(struct writer *writer, struct message *message)
{
    struct arena arena = {0};
    struct props properties = message_properties(message, &arena);

    for (size_t i = 0; i < properties.count; i++) {
        const struct property *property = &properties.items[i];

        if (property->name.len > 0 && !is_written(writer, property->name))
            stomp_put_header(writer->out, writer->version, property->name, as_text(writer, &property->value));
    }
    arena_free(&arena);
}

static void put_chunk(void *state, struct buf *out, struct str chunk, bool last)
{
    connection_put_body(*(struct connection **)state, out, chunk);
    if (last)
        buf_put_str(out, STOMP_FRAME_END);
}

static void put_body(struct writer *writer, struct connection *connection, struct message *message)
{
    const struct content *content = message_content(message);

    if (message->large_bytes > 0) {
        put_number(writer, STR("content-length"), (int64_t)message->large_bytes);
        buf_put_u8(writer->out, '\n');
        connection_stream(connection, message, put_chunk, &connection, sizeof(struct connection *));
        return;
    }
    writer->scratch->len = 0;

    struct str body = content_body_bytes(content, writer->scratch);

    /* As in Artemis. Clients of 1.0 tell text from bytes by this header. */
    if (writer->version > STOMP_1_0 || content->body_kind != BODY_TEXT ||
        (body.len > 0 && memchr(body.ptr, '\0', body.len) != NULL))
        put_number(writer, STR("content-length"), (int64_t)body.len);
    buf_put_u8(writer->out, '\n');
    put_chunk(&connection, writer->out, body, true);
}

void stomp_put_message(const struct stomp_subscription *subscription, const struct delivery *delivery)
{
    struct stomp *stomp = subscription->stomp;
    struct writer writer = {
        .out = connection_output(stomp->connection), .scratch = &stomp->scratch, .version = stomp->version};

    buf_put_str(writer.out, STR("MESSAGE\n"));
    put_delivery(&writer, subscription, delivery);
    put_content(&writer, stomp, delivery->message);
    put_properties(&writer, delivery->message);
    put_body(&writer, stomp->connection, delivery->message);
}
