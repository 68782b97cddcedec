/* Messages of any format as OpenWire consumers receive them. */
#include "base/utf.h"
#include "protocol/jms.h"
#include "protocol/openwire/codec.h"

/* A transacted client poisons on arrival what has had more deliveries than its own policy allows, unless the
 * message has this property, by which Classic's broker says that it does the counting. */
#define PROPERTY_BROKER_RETRIES "redeliveryDelay"

static void put_addressing(struct buf *out, const struct ow_dispatch *dispatch, enum ow_type type,
                           const struct ow_id *producer, struct str id_text)
{
    struct ow_message_id id = dispatch->id;

    id.text = id_text;
    ow_put_id(out, dispatch->consumer);
    ow_put_destination(out, dispatch->destination);
    buf_put_u8(out, true);
    ow_put_command(out, type);
    ow_put_id(out, producer);
    ow_put_destination(out, dispatch->destination);
    ow_put_zeros(out, 2); /* no transaction, no original destination */
    ow_put_message_id(out, &id);
    ow_put_zeros(out, 1); /* no original transaction */
}

static void put_fields(struct buf *out, const struct headers *headers, const struct ow_message *fields)
{
    ow_put_string(out, headers->group);
    buf_put_u32(out, (uint32_t)(headers->ends_group ? -1 : fields->group_sequence));
    buf_put_u8(out, fields->correlation_id.ptr != NULL);
    if (fields->correlation_id.ptr != NULL)
        ow_put_utf(out, fields->correlation_id);
    buf_put_u8(out, headers->durable);
    buf_put_u64(out, (uint64_t)headers->expires_ms);
    buf_put_u8(out, MIN(headers->priority, PRIORITY_COUNT - 1));
    ow_put_destination(out, ow_name_is_readable(fields->reply_to.name) ? fields->reply_to
                                                                       : (struct ow_destination){0});
    buf_put_u64(out, (uint64_t)fields->timestamp_ms);
    ow_put_string(out, fields->jms_type);
}

/* What follows a message's embedded command, to the end of the dispatch. */
static void put_ending(struct buf *out, const struct ow_dispatch *dispatch, int64_t arrived_ms,
                       struct str user)
{
    uint32_t redeliveries = MIN(dispatch->count - 1, INT32_MAX / 2);

    ow_put_zeros(out, 2); /* no target consumer, not compressed */
    buf_put_u32(out, redeliveries);
    ow_put_zeros(out, 1 + sizeof(uint64_t)); /* no broker path, and no time of arrival by it */
    ow_put_string(out, user);
    ow_put_zeros(out, 3); /* not from a bridge, not droppable, no cluster */
    buf_put_u64(out, (uint64_t)arrived_ms);
    buf_put_u64(out, (uint64_t)dispatch->wall_ms);
    buf_put_u8(out, dispatch->first_of_group);
    buf_put_u32(out, redeliveries);
}

static uint32_t put_text_entry(struct buf *out, const char *name, struct str text)
{
    struct value value = value_string(text);

    if (text.len > 0)
        ow_put_entry(out, str_from(name), &value);
    return text.len > 0;
}

/* The client keeps the last value of a name, so what the broker has to say comes last. */
static void put_merged_properties(struct buf *out, struct message *message, bool redelivered)
{
    const struct content *content = message_content(message);
    const struct props lists[] = {content->properties, message->overlay.properties};
    uint32_t count = redelivered;

    buf_put_u8(out, true);

    size_t start = out->len;

    buf_put_u64(out, 0); /* the length and the count */
    if (redelivered)
        ow_put_entry(out, STR(PROPERTY_BROKER_RETRIES), &(struct value){.type = VALUE_LONG});
    count += put_text_entry(out, JMS_PROPERTY_APP_ID, content->app_id);
    count += put_text_entry(out, JMS_PROPERTY_CONTENT_TYPE, content->content_type);
    count += put_text_entry(out, JMS_PROPERTY_CONTENT_ENCODING, content->content_encoding);
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t i = 0; i < lists[list].count; i++, count++)
            ow_put_entry(out, lists[list].items[i].name, &lists[list].items[i].value);
    }
    buf_set_u32(out, start + sizeof(uint32_t), count);
    buf_end_counted(out, start);
}

static bool properties_pass_unchanged(const struct message *message, struct str properties)
{
    return message->format == FORMAT_OPENWIRE && message->overlay.properties.count == 0 &&
           !ow_text_may_differ(properties) &&
           (properties.len == 0 || memmem(properties.ptr, properties.len, "AMQ_SCHED", 9) == NULL);
}

static void put_tail(struct buf *out, const struct ow_dispatch *dispatch, struct message *message,
                     const struct ow_message *fields)
{
    struct str validated_user = props_text(message->overlay.properties, STR(PROPERTY_VALIDATED_USER));

    if (dispatch->count == 1 && properties_pass_unchanged(message, fields->properties))
        ow_put_bytes(out, fields->properties.len > 0 ? fields->properties : (struct str){0});
    else
        put_merged_properties(out, message, dispatch->count > 1);
    ow_put_zeros(out, 1); /* no embedded command */
    put_ending(out, dispatch, message->headers.arrived_ms,
               validated_user.len > 0 ? validated_user : fields->user);
}

static enum ow_type type_of(enum body_kind kind)
{
    static const enum ow_type types[] = {
        [BODY_NONE] = OW_MESSAGE,          [BODY_BYTES] = OW_BYTES_MESSAGE, [BODY_TEXT] = OW_TEXT_MESSAGE,
        [BODY_OBJECT] = OW_OBJECT_MESSAGE, [BODY_MAP] = OW_MAP_MESSAGE,     [BODY_LIST] = OW_STREAM_MESSAGE,
        [BODY_VALUE] = OW_TEXT_MESSAGE,
    };

    return types[kind];
}

/* Bytes that are text stay as they are, since the client gives a correlation id as bytes that way. */
static void put_foreign_id(struct buf *out, const struct value *id)
{
    if (id->type == VALUE_BYTES && utf8_valid(id->bytes))
        buf_put_str(out, id->bytes);
    else
        value_format(out, id);
}

/* Leaves the id's text in `scratch`, and returns it. */
static struct str describe_foreign(struct message *message, struct buf *scratch, struct ow_message *fields_r)
{
    const struct content *content = message_content(message);
    enum destination_kind reply_kind = MAX(content->reply_kind, DESTINATION_QUEUE);

    *fields_r = (struct ow_message){.type = (uint8_t)type_of(content->body_kind),
                                    .group_sequence = content->group_sequence,
                                    .reply_to = {reply_kind, content->reply_to},
                                    .timestamp_ms = content->timestamp_ms,
                                    .jms_type = content->type,
                                    .user = content->user_id};
    put_foreign_id(scratch, &content->message_id);
    if (scratch->len == 0) {
        buf_put_str(scratch, STR("ID:reprise-"));
        buf_put_decimal(scratch, (int64_t)message->id);
    }

    size_t id_size = scratch->len;

    put_foreign_id(scratch, &content->correlation_id);
    if (content->correlation_id.type != VALUE_NULL)
        fields_r->correlation_id = str_skip(buf_str(scratch), id_size);
    return str_make(scratch->data, id_size);
}

static void put_text_body(struct buf *out, const struct content *content)
{
    struct buf scratch = {0};
    size_t start = buf_begin_counted(out);

    ow_widen(out, content_body_bytes(content, &scratch));
    buf_end_counted(out, start);
    buf_free(&scratch);
}

static void put_neutral_body(struct buf *out, const struct content *content)
{
    bool present = content->body.type != VALUE_NULL &&
                   (content->body_kind != BODY_OBJECT || content->body.bytes.len > 0);

    buf_put_u8(out, present);
    if (!present)
        return;

    size_t start = buf_begin_counted(out);

    if (content->body_kind == BODY_MAP)
        ow_put_map(out, content->body.map);
    else if (content->body_kind == BODY_LIST)
        ow_put_stream(out, content->body.list);
    else if (type_of(content->body_kind) == OW_TEXT_MESSAGE)
        put_text_body(out, content);
    else
        buf_put_str(out, content->body.bytes);
    buf_end_counted(out, start);
}

static void put_body(struct buf *out, struct message *message, const struct ow_message *fields)
{
    /* The client cannot read back all the strings that it writes into a map: see ow_put_entry. */
    if (message->format != FORMAT_OPENWIRE ||
        (fields->type == OW_MAP_MESSAGE && ow_text_may_differ(fields->body) &&
         message_content(message)->body_kind == BODY_MAP))
        put_neutral_body(out, message_content(message));
    else
        ow_put_bytes(out, fields->body);
}

static uint64_t large_text_size(const struct message *message)
{
    return message->large_bytes + 2 * message->large_pairs;
}

static void put_large_prefix(struct buf *out, const struct message *message, bool text,
                             struct ow_widener *widener)
{
    buf_put_u8(out, true);
    if (text) {
        widener->left = large_text_size(message);
        buf_put_u32(out, (uint32_t)(sizeof(uint32_t) + widener->left));
    }
    buf_put_u32(out, (uint32_t)(text ? widener->left : message->large_bytes));
}

void ow_put_dispatch(struct buf *out, const struct ow_dispatch *dispatch, struct message *message,
                     struct buf *scratch, struct ow_widener *widener_r)
{
    size_t start = ow_frame_begin(out, OW_DISPATCH);
    struct ow_message fields;
    struct str id_text;

    *widener_r = (struct ow_widener){0};
    scratch->len = 0;
    if (message->format == FORMAT_OPENWIRE) {
        ow_read_message(message->encoded, &fields);
        ow_put_id_text(scratch, &fields.id);
        id_text = buf_str(scratch);
    } else {
        id_text = describe_foreign(message, scratch, &fields);
    }
    /* A text too long for a frame arrives as its UTF-8. */
    if (fields.type == OW_TEXT_MESSAGE && large_text_size(message) > MESSAGE_LARGE_MAX)
        fields.type = OW_BYTES_MESSAGE;
    put_addressing(out, dispatch, fields.type, &fields.producer, id_text);
    put_fields(out, &message->headers, &fields);
    if (message->large_bytes == 0) {
        put_body(out, message, &fields);
        put_tail(out, dispatch, message, &fields);
        buf_end_counted(out, start);
        return;
    }
    put_large_prefix(out, message, fields.type == OW_TEXT_MESSAGE, widener_r);
    scratch->len = 0;
    put_tail(scratch, dispatch, message, &fields);
    buf_set_u32(out, start,
                (uint32_t)(out->len - start - sizeof(uint32_t) + MAX(widener_r->left, message->large_bytes) +
                           scratch->len));
}

void ow_put_nothing(struct buf *out, const struct ow_id *consumer)
{
    size_t start = ow_frame_begin(out, OW_DISPATCH);

    ow_put_id(out, consumer);
    ow_put_zeros(out, 2 + sizeof(uint32_t)); /* no destination, no message, no redeliveries */
    buf_end_counted(out, start);
}

void ow_put_advisory(struct buf *out, const struct ow_dispatch *dispatch, struct ow_destination subject,
                     bool exists)
{
    static const struct headers headers = {0};
    struct ow_message fields = {.timestamp_ms = dispatch->wall_ms, .jms_type = STR_INIT("Advisory")};
    size_t start = ow_frame_begin(out, OW_DISPATCH);

    put_addressing(out, dispatch, OW_MESSAGE, &dispatch->id.producer, STR(""));
    put_fields(out, &headers, &fields);
    ow_put_zeros(out, 2); /* no body, no properties */
    buf_put_u8(out, true);
    ow_put_command(out, OW_DESTINATION_INFO);
    ow_put_zeros(out, 1); /* of no connection */
    ow_put_destination(out, subject);
    buf_put_u8(out, !exists);
    ow_put_zeros(out, sizeof(uint64_t) + 1); /* no time-out, no broker path */
    put_ending(out, dispatch, dispatch->wall_ms, STR(""));
    buf_end_counted(out, start);
}
