/* Writing a message for an AMQP consumer. One that came by AMQP keeps its bytes, but for the header and what
 * the broker has changed. Any other is built from its neutral form. */
#include "protocol/amqp/sections.h"

#include "base/utf.h"

/* The broker's properties that Artemis delivers as message annotations. */
static const struct {
    struct str property;
    struct str annotation;
} annotated[] = {
    {STR_INIT(PROPERTY_ORIG_ADDRESS), STR_INIT("x-opt-ORIG-ADDRESS")},
    {STR_INIT(PROPERTY_ORIG_QUEUE), STR_INIT("x-opt-ORIG-QUEUE")},
    {STR_INIT(PROPERTY_ORIG_MESSAGE_ID), STR_INIT("x-opt-ORIG-MESSAGE-ID")},
    {STR_INIT(PROPERTY_ORIG_ROUTING_TYPE), STR_INIT("x-opt-ORIG-ROUTING-TYPE")},
    {STR_INIT(PROPERTY_ACTUAL_EXPIRY), STR_INIT("x-opt-ACTUAL-EXPIRY")},
    {STR_INIT(PROPERTY_INGRESS_TIME), STR_INIT("x-opt-ingress-time")},
};

/* Nearly every delivery has a header, so it is written without the general encoders. */
#define HEADER_BYTES_MAX 20
#define HEADER_SIZE_AT 4
static const uint8_t header_opening[] = {CODE_DESCRIBED, CODE_ULONG8, AMQP_HEADER,
                                         CODE_LIST8,     0,           HEADER_DELIVERY_COUNT + 1};

static uint8_t *write_uint(uint8_t *at, uint32_t value)
{
    at[0] = CODE_UINT;
    memcpy(at + 1, &(uint32_t){htobe32(value)}, sizeof(value));
    return at + 1 + sizeof(value);
}

static void put_header(struct buf *buf, const struct headers *headers, uint8_t priority,
                       const struct amqp_occasion *occasion)
{
    if (!headers->durable && priority == PRIORITY_DEFAULT && headers->expires_ms == 0 &&
        occasion->deliveries <= 1)
        return;
    int64_t ttl_ms = add_saturating(headers->expires_ms, -occasion->wall_ms);
    uint8_t *start = (uint8_t *)buf_reserve(buf, HEADER_BYTES_MAX);
    uint8_t *at = start + sizeof(header_opening);

    memcpy(start, header_opening, sizeof(header_opening));
    *at++ = headers->durable ? CODE_TRUE : CODE_FALSE;
    *at++ = CODE_UBYTE;
    *at++ = priority;
    if (headers->expires_ms != 0 && ttl_ms <= UINT32_MAX)
        at = write_uint(at, (uint32_t)MAX(ttl_ms, 1));
    else
        *at++ = CODE_NULL;
    *at++ = CODE_NULL;
    at = write_uint(at, MAX(occasion->deliveries, 1) - 1);
    start[HEADER_SIZE_AT] = (uint8_t)(at - start - HEADER_SIZE_AT - 1);
    buf->len += (size_t)(at - start);
}

/* These three return the number of elements that they wrote. */
static size_t put_broker_annotations(struct buf *buf, struct props overlay)
{
    size_t count = 0;

    for (size_t i = 0; overlay.count > 0 && i < COUNT_OF(annotated); i++) {
        const struct value *value = props_get(overlay, annotated[i].property);

        if (value != NULL) {
            amqp_put_symbol(buf, annotated[i].annotation);
            amqp_put_value(buf, value);
            count += 2;
        }
    }
    return count;
}

static size_t put_broker_properties(struct buf *buf, struct props overlay, struct str mark)
{
    for (size_t i = 0; i < overlay.count; i++) {
        amqp_put_string(buf, overlay.items[i].name);
        amqp_put_value(buf, &overlay.items[i].value);
    }
    if (mark.len == 0)
        return 2 * overlay.count;
    amqp_put_string(buf, mark);
    amqp_put_bool(buf, true);
    return 2 * overlay.count + 2;
}

static size_t put_byte_annotation(struct buf *buf, struct str name, int number)
{
    struct value value = value_integer(VALUE_BYTE, number);

    amqp_put_symbol(buf, name);
    amqp_put_value(buf, &value);
    return 2;
}

static bool annotation_replaced(struct props overlay, struct str name)
{
    for (size_t i = 0; i < COUNT_OF(annotated); i++) {
        if (str_eq(name, annotated[i].annotation))
            return props_get(overlay, annotated[i].property) != NULL;
    }
    return false;
}

static bool property_replaced(struct props overlay, struct str mark, struct str name)
{
    return props_get(overlay, name) != NULL || (mark.len > 0 && str_eq(name, mark));
}

static void put_merged_annotations(struct buf *buf, const struct amqp_item *own, struct props overlay)
{
    size_t place = amqp_begin_map(buf, AMQP_MESSAGE_ANNOTATIONS);
    size_t count = put_broker_annotations(buf, overlay);
    struct amqp_item key, value;

    for (struct amqp_walk walk = amqp_walk(own); amqp_next(&walk, &key) && amqp_next(&walk, &value);) {
        if (annotation_replaced(overlay, key.bytes))
            continue;
        amqp_put_item(buf, &key);
        amqp_put_item(buf, &value);
        count += 2;
    }
    amqp_end_compound(buf, place, count);
}

static void put_merged_application(struct buf *buf, const struct amqp_item *own, struct props overlay,
                                   struct str mark)
{
    size_t place = amqp_begin_map(buf, AMQP_APPLICATION_PROPERTIES);
    size_t count = 0;
    struct amqp_item key, value;

    for (struct amqp_walk walk = amqp_walk(own); amqp_next(&walk, &key) && amqp_next(&walk, &value);) {
        if (property_replaced(overlay, mark, key.bytes))
            continue;
        amqp_put_item(buf, &key);
        amqp_put_item(buf, &value);
        count += 2;
    }
    count += put_broker_properties(buf, overlay, mark);
    amqp_end_compound(buf, place, count);
}

static void put_time_or_null(struct buf *buf, int64_t wall_ms)
{
    if (wall_ms != 0)
        amqp_put_timestamp(buf, wall_ms);
    else
        amqp_put_null(buf);
}

/* A stale expiry time would make clients drop a dead letter unseen. */
static void put_current_properties(struct buf *buf, const struct amqp_item *own,
                                   const struct message *message)
{
    struct amqp_fields fields;

    amqp_fields(own, &fields);
    int64_t stated_expiry_ms = field_time(&fields, PROPERTIES_EXPIRY_TIME);

    if (!message->readdressed && (stated_expiry_ms == 0 || stated_expiry_ms == message->headers.expires_ms)) {
        buf_put_str(buf, own->encoded);
        return;
    }
    size_t place = amqp_begin_list(buf, AMQP_PROPERTIES);

    for (unsigned i = 0; i < PROPERTIES_COUNT; i++) {
        if (i == PROPERTIES_TO && message->readdressed)
            amqp_put_string(buf, message->headers.address);
        else if (i == PROPERTIES_EXPIRY_TIME)
            put_time_or_null(buf, message->headers.expires_ms);
        else
            amqp_put_item(buf, field_item(&fields, i));
    }
    amqp_end_compound(buf, place, PROPERTIES_COUNT);
}

/* AMQP has 256 priorities, and the broker ten. */
static uint8_t stated_priority(const struct amqp_item *header, uint8_t priority)
{
    struct amqp_fields fields;

    if (priority < PRIORITY_COUNT - 1)
        return priority;
    amqp_fields(header, &fields);
    uint32_t stated = field_uint(&fields, HEADER_PRIORITY, priority);

    return stated > priority && stated <= UINT8_MAX ? (uint8_t)stated : priority;
}

static struct str encode_own(struct buf *buf, const struct message *message,
                             const struct amqp_sections *sections, const struct amqp_occasion *occasion)
{
    struct props overlay = message->overlay.properties;

    put_header(buf, &message->headers, stated_priority(&sections->header, message->headers.priority),
               occasion);
    if (overlay.count > 0)
        put_merged_annotations(buf, &sections->annotations, overlay);
    else
        buf_put_str(buf, sections->annotations.encoded);
    put_current_properties(buf, &sections->properties, message);
    if (overlay.count > 0 || occasion->mark.len > 0)
        put_merged_application(buf, &sections->application, overlay, occasion->mark);
    else
        buf_put_str(buf, sections->application.encoded);

    if (message->large_bytes == 0)
        return str_skip(message->encoded, message->encoded.len - sections->body.len - sections->footer.len);
    amqp_put_descriptor(buf, sections->first_body.descriptor);
    amqp_put_size(buf, sections->first_body.type == VALUE_STRING ? CODE_STRING8 : CODE_BINARY8,
                  message->large_bytes);
    return sections->footer;
}

static void put_annotations(struct buf *buf, const struct message *message, const struct content *content)
{
    static const enum jms_type jms_types[] = {
        [BODY_NONE] = JMS_PLAIN,    [BODY_BYTES] = JMS_BYTES, [BODY_TEXT] = JMS_TEXT,
        [BODY_OBJECT] = JMS_OBJECT, [BODY_MAP] = JMS_MAP,     [BODY_LIST] = JMS_STREAM,
        [BODY_VALUE] = JMS_OBJECT,
    };
    size_t place = amqp_begin_map(buf, AMQP_MESSAGE_ANNOTATIONS);
    size_t count = put_byte_annotation(buf, STR(ANNOTATION_JMS_TYPE), (int)jms_types[content->body_kind]);

    if (message->headers.routing != ROUTING_UNSET)
        count += put_byte_annotation(buf, STR(ANNOTATION_JMS_DESTINATION),
                                     message->headers.routing == ROUTING_MULTICAST);
    if (content->reply_to.len > 0 && content->reply_kind != DESTINATION_UNKNOWN)
        count += put_byte_annotation(buf, STR(ANNOTATION_JMS_REPLY_TO),
                                     (int)content->reply_kind - DESTINATION_QUEUE);
    count += put_broker_annotations(buf, message->overlay.properties);
    amqp_end_compound(buf, place, count);
}

static void put_unless_empty(struct buf *buf, void (*put)(struct buf *, struct str), struct str text)
{
    if (text.len > 0)
        put(buf, text);
    else
        amqp_put_null(buf);
}

static void put_properties(struct buf *buf, const struct message *message, const struct content *content)
{
    size_t place = amqp_begin_list(buf, AMQP_PROPERTIES);
    int32_t sequence = message->headers.ends_group ? -1 : content->group_sequence;

    amqp_put_value(buf, &content->message_id);
    put_unless_empty(buf, amqp_put_binary, content->user_id);
    put_unless_empty(buf, amqp_put_string, message->headers.address);
    put_unless_empty(buf, amqp_put_string, content->type);
    put_unless_empty(buf, amqp_put_string, content->reply_to);
    amqp_put_value(buf, &content->correlation_id);
    put_unless_empty(buf, amqp_put_symbol,
                     content->body_kind == BODY_OBJECT ? STR(JMS_CONTENT_TYPE_OBJECT)
                                                       : content->content_type);
    put_unless_empty(buf, amqp_put_symbol, content->content_encoding);
    put_time_or_null(buf, message->headers.expires_ms);
    put_time_or_null(buf, content->timestamp_ms);
    put_unless_empty(buf, amqp_put_string, message->headers.group);
    if (sequence != 0)
        amqp_put_uint(buf, (uint32_t)sequence);
    else
        amqp_put_null(buf);
    amqp_end_compound(buf, place, PROPERTIES_GROUP_SEQUENCE + 1);
}

static void put_application(struct buf *buf, struct props own, struct props overlay, struct str mark)
{
    if (own.count == 0 && overlay.count == 0 && mark.len == 0)
        return;
    size_t place = amqp_begin_map(buf, AMQP_APPLICATION_PROPERTIES);
    size_t count = 0;

    for (size_t i = 0; i < own.count; i++) {
        if (property_replaced(overlay, mark, own.items[i].name))
            continue;
        amqp_put_string(buf, own.items[i].name);
        amqp_put_value(buf, &own.items[i].value);
        count += 2;
    }
    count += put_broker_properties(buf, overlay, mark);
    amqp_end_compound(buf, place, count);
}

static struct str put_body(struct buf *buf, const struct message *message, const struct content *content)
{
    enum body_kind kind = content->body_kind;
    bool is_data = kind == BODY_BYTES || kind == BODY_OBJECT;
    bool is_text = kind == BODY_TEXT && (content->body.type != VALUE_NULL || message->large_bytes > 0);

    if (!is_data && !is_text) {
        bool is_sequence = kind == BODY_LIST && content->body.type == VALUE_LIST;

        amqp_put_descriptor(buf, is_sequence ? AMQP_SEQUENCE : AMQP_VALUE);
        amqp_put_value(buf, &content->body);
        return STR("");
    }
    amqp_put_descriptor(buf, is_data ? AMQP_DATA : AMQP_VALUE);
    amqp_put_size(buf, is_data ? CODE_BINARY8 : CODE_STRING8, content->body.bytes.len + message->large_bytes);
    if (is_data || utf8_valid(content->body.bytes))
        return content->body.bytes;
    amqp_put_utf8(buf, content->body.bytes);
    return STR("");
}

struct str amqp_encode(struct buf *head, struct message *message, const struct amqp_occasion *occasion)
{
    struct amqp_sections sections;
    struct error error;

    if (message->format == FORMAT_AMQP && amqp_split(message->encoded, false, &sections, &error))
        return encode_own(head, message, &sections, occasion);
    const struct content *content = message_content(message);

    put_header(head, &message->headers, message->headers.priority, occasion);
    put_annotations(head, message, content);
    put_properties(head, message, content);
    put_application(head, content->properties, message->overlay.properties, occasion->mark);
    return put_body(head, message, content);
}
