/* SEND: a frame becomes a message in the neutral format. */
#include "base/log.h"
#include "base/utf.h"
#include "broker/send.h"
#include "protocol/jms.h"
#include "protocol/stomp/state.h"

/* Headers that have a meaning of their own. All others become properties. */
static bool is_standard(struct str name)
{
    static const struct str names[] = {
        STR_INIT("destination"),
        STR_INIT("content-length"),
        STR_INIT("persistent"),
        STR_INIT("receipt"),
        STR_INIT("transaction"),
        STR_INIT("destination-type"),
        STR_INIT("priority"),
        STR_INIT("expires"),
        STR_INIT("correlation-id"),
        STR_INIT("reply-to"),
        STR_INIT("message-id"),
        STR_INIT("amqp-message-id"),
        STR_INIT("content-type"),
        STR_INIT("content-encoding"),
        STR_INIT("JMSXGroupID"),
        STR_INIT("_AMQ_GROUP_ID"),
        STR_INIT("JMSXGroupSeq"),
        STR_INIT("AMQ_SCHEDULED_DELAY"),
        STR_INIT("AMQ_SCHEDULED_TIME"),
        STR_INIT(JMS_PROPERTY_DELIVERY_TIME),
        STR_INIT("type"),
    };

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (str_eq(name, names[i]))
            return true;
    }
    return false;
}

/* Moves the application's own headers to the front of the frame's, keeping their order. */
static struct props gather_properties(struct stomp_frame *frame)
{
    size_t count = 0;

    for (size_t i = 0; i < frame->count; i++) {
        struct property header = frame->headers[i];

        if (is_standard(header.name))
            continue;
        frame->headers[i] = frame->headers[count];
        frame->headers[count++] = header;
    }
    return (struct props){frame->headers, count};
}

static struct str either_header(const struct stomp_frame *frame, struct str first, struct str second)
{
    struct str text = stomp_header(frame, first);

    return text.ptr != NULL ? text : stomp_header(frame, second);
}

static struct value text_or_null(struct str text)
{
    return text.ptr != NULL ? value_string(text) : (struct value){.type = VALUE_NULL};
}

static bool read_times(const struct stomp *stomp, int64_t now_ms, struct send *send, struct error *error)
{
    const struct stomp_frame *frame = &stomp->frame;
    int64_t delay_ms = 0;
    int64_t ttl_ms = -1;

    if (!stomp_header_int(frame, STR("expires"), 0, &send->headers.expires_ms, error) ||
        !stomp_header_int(frame, STR("AMQ_SCHEDULED_DELAY"), 0, &delay_ms, error) ||
        !stomp_header_int(frame, STR(JMS_PROPERTY_DELIVERY_TIME), 0, &send->deliver_at_ms, error) ||
        !stomp_header_int(frame, STR("AMQ_SCHEDULED_TIME"), 0, &send->deliver_at_ms, error) ||
        (stomp_like_rabbitmq(stomp) && !stomp_header_int(frame, STR("expiration"), 0, &ttl_ms, error)))
        return false;
    if (send->deliver_at_ms == 0 && delay_ms > 0)
        send->deliver_at_ms = add_saturating(now_ms, delay_ms);
    if (send->headers.expires_ms == 0 && ttl_ms >= 0)
        send->headers.expires_ms = add_saturating(now_ms, ttl_ms);
    return true;
}

static bool read_headers(struct stomp *stomp, struct send *send, struct content *content, struct error *error)
{
    struct stomp_frame *frame = &stomp->frame;
    struct str reply_to = stomp_header(frame, STR("reply-to"));
    int64_t priority = PRIORITY_DEFAULT;
    int64_t sequence = 0;

    content->timestamp_ms = connection_runtime(stomp->connection)->wall_ms;
    if (!stomp_header_int(frame, STR("priority"), 0, &priority, error) ||
        !stomp_header_int(frame, STR("JMSXGroupSeq"), -1, &sequence, error) ||
        !read_times(stomp, content->timestamp_ms, send, error) ||
        !stomp_frame_transaction(stomp, &send->transaction, error))
        return false;
    send->headers.priority = (uint8_t)MIN(priority, PRIORITY_COUNT - 1);
    send->headers.durable = stomp_header_bool(frame, STR("persistent"), false);
    send->headers.group = either_header(frame, STR("JMSXGroupID"), STR("_AMQ_GROUP_ID"));
    send->headers.ends_group = sequence < 0;
    send->duplicate_id = stomp_header(frame, STR(JMS_PROPERTY_DUPLICATE_ID));

    content->message_id = text_or_null(either_header(frame, STR("amqp-message-id"), STR("message-id")));
    content->correlation_id = text_or_null(stomp_header(frame, STR("correlation-id")));
    content->type = stomp_header(frame, STR("type"));
    content->content_type = stomp_header(frame, STR("content-type"));
    content->content_encoding = stomp_header(frame, STR("content-encoding"));
    content->group_sequence = (int32_t)MIN(sequence, INT32_MAX);
    if (reply_to.len > 0)
        stomp_reply_to_parse(stomp, reply_to, content);
    content->properties = gather_properties(frame);
    return true;
}

/* As in Artemis, a content-length marks bytes. */
static void set_body(const struct stomp *stomp, struct str body, struct content *content)
{
    const struct stomp_input *input = &stomp->input;
    bool text = input->upload != NULL ? input->upload_is_text : input->remaining < 0 && utf8_valid(body);

    content->body_kind = text ? BODY_TEXT : BODY_BYTES;
    content->body = (struct value){.type = text ? VALUE_STRING : VALUE_BYTES, .bytes = body};
}

bool stomp_send(struct stomp *stomp, struct str body, struct error *error)
{
    struct send send = {.format = FORMAT_NEUTRAL};
    struct stomp_destination destination;
    struct content content = {0};
    bool wait = false;

    /* In an Artemis file, a SEND's x- headers are only properties. */
    if (!stomp_destination_parse(stomp, STR("destination-type"), &destination, error) ||
        !read_headers(stomp, &send, &content, error) ||
        (stomp_like_rabbitmq(stomp) && !stomp_destination_declare(stomp, &destination, error)))
        return false;
    set_body(stomp, body, &content);
    stomp->scratch.len = 0;
    content_encode(&stomp->scratch, &content);
    send.encoded = buf_str(&stomp->scratch);
    send.headers.address = destination.name;
    send.headers.exchange = destination.exchange;
    send.to_exchange = destination.target != STOMP_TO_ADDRESS;
    send.headers.routing = send.to_exchange ? ROUTING_UNSET : destination.routing;
    send.upload = stomp->input.upload;
    stomp->input.upload = NULL;

    enum send_result result = session_send(stomp->session, &send, &wait, error);

    stomp->unrouted = result == SEND_UNROUTED;
    if (stomp->unrouted && destination.is_new && destination.routing == ROUTING_UNSET)
        log_warning(
            "a STOMP message to the new address %.*s reached no queue and is gone: without a type, the "
            "address became multicast, as in Artemis. For a queue, send destination-type:ANYCAST, declare "
            "it, or set default-address-routing-type to ANYCAST",
            STR_ARG(destination.name));
    if (wait)
        connection_wait_for_room(stomp->connection);
    return result != SEND_REFUSED;
}

bool stomp_upload_open(struct stomp *stomp, bool text, struct error *error)
{
    struct stomp_destination destination;

    if (stomp->session == NULL || !str_eq(stomp->frame.command, STR("SEND")))
        return error_set(error, ERROR_LIMIT, "only a SEND after the login may have a large body");
    if (!stomp_destination_parse(stomp, STR("destination-type"), &destination, error))
        return false;

    struct str guard = destination.exchange.len > 0 ? destination.exchange : destination.name;

    stomp->input.upload = upload_open(stomp->session, guard, text, error);
    stomp->input.upload_is_text = text;
    return stomp->input.upload != NULL;
}
