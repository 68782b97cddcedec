/* From FORMAT_OPENWIRE to the neutral form. */
#include "protocol/jms.h"
#include "protocol/openwire/codec.h"

void ow_read_head(struct reader *reader, struct ow_message *message_r)
{
    *message_r = (struct ow_message){.type = read_u8(reader)};
    read_u32(reader); /* the command's number */
    ow_read_bool(reader);
    message_r->producer = ow_read_id(reader, OW_PRODUCER_ID);
    message_r->destination = ow_read_destination(reader);
    message_r->transaction = ow_read_transaction_id(reader);
    ow_read_destination(reader); /* the original one, on a dead letter of Classic's */
    message_r->id = ow_read_message_id(reader);
    ow_read_transaction_id(reader);
    message_r->group = ow_read_string(reader);
    message_r->group_sequence = (int32_t)read_u32(reader);
    message_r->correlation_id = ow_read_string(reader);
    message_r->persistent = ow_read_bool(reader);
    message_r->expires_ms = (int64_t)read_u64(reader);

    int8_t priority = (int8_t)read_u8(reader);

    message_r->priority = (uint8_t)MIN(MAX(priority, 0), PRIORITY_COUNT - 1);
    message_r->reply_to = ow_read_destination(reader);
    message_r->timestamp_ms = (int64_t)read_u64(reader);
    message_r->jms_type = ow_read_string(reader);
    if (!ow_is_message(message_r->type))
        reader_fail(reader);
}

void ow_read_tail(struct reader *reader, struct ow_message *message)
{
    message->properties = ow_read_bytes(reader);
    /* Only a broker's advisories carry a command. */
    if (ow_read_bool(reader))
        reader_fail(reader);
    ow_read_id(reader, OW_CONSUMER_ID);
    message->compressed = reader->at;
    ow_read_bool(reader);
    read_u32(reader); /* redeliveries */
    ow_skip_broker_path(reader);
    read_u64(reader); /* the time of arrival */
    message->user = ow_read_string(reader);
}

bool ow_read_message(struct str encoded, struct ow_message *message_r)
{
    struct reader reader = reader_make(encoded);

    ow_read_head(&reader, message_r);
    message_r->body = ow_read_bytes(&reader);
    ow_read_tail(&reader, message_r);
    return !reader.failed;
}

void ow_put_id_text(struct buf *out, const struct ow_message_id *id)
{
    const int64_t numbers[] = {id->producer.session, id->producer.value, id->producer_sequence};

    if (id->text.len > 0) {
        buf_put_str(out, id->text);
        return;
    }
    buf_put_str(out, id->producer.connection);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        buf_put_u8(out, ':');
        buf_put_decimal(out, numbers[i]);
    }
}

static struct value decode_id(const struct ow_message_id *id, struct arena *arena)
{
    struct buf text = {0};

    ow_put_id_text(&text, id);
    struct str copy = arena_str(arena, buf_str(&text));

    buf_free(&text);
    return value_string(ow_narrow_in(arena, copy));
}

static bool take_text(struct str *field, const struct property *property, const char *name)
{
    if (property->value.type != VALUE_STRING || !str_is(property->name, name))
        return false;
    *field = property->value.bytes;
    return true;
}

/* Returns false for a property that belongs to the application. A delay has been served by now, and would be
 * served again if the message were sent on. */
static bool take_field(struct content *content, const struct property *property)
{
    return str_is(property->name, OW_PROPERTY_DELAY) || str_is(property->name, JMS_PROPERTY_DELIVERY_TIME) ||
           take_text(&content->app_id, property, JMS_PROPERTY_APP_ID) ||
           take_text(&content->content_type, property, JMS_PROPERTY_CONTENT_TYPE) ||
           take_text(&content->content_encoding, property, JMS_PROPERTY_CONTENT_ENCODING);
}

static bool decode_properties(struct str bytes, struct arena *arena, struct content *content)
{
    struct props all;

    if (!ow_decode_map(bytes, OW_PROPERTIES_MAX, arena, &all))
        return false;

    struct property *kept = (struct property *)all.items;

    content->properties.items = kept;
    for (size_t i = 0; i < all.count; i++) {
        if (!take_field(content, &all.items[i]))
            kept[content->properties.count++] = all.items[i];
    }
    return true;
}

static bool decode_text(struct str body, struct arena *arena, struct value *text_r)
{
    struct reader reader = reader_make(body);
    int32_t length = body.len > 0 ? (int32_t)read_u32(&reader) : 0;

    *text_r = value_string(ow_narrow_in(arena, read_bytes(&reader, (uint32_t)MAX(length, 0))));
    return !reader.failed && reader.left == 0;
}

/* Returns false for bytes, and for a body that is not laid out as its type says. */
static bool decode_body(const struct ow_message *message, struct arena *arena, struct content *content)
{
    switch (message->type) {
    case OW_TEXT_MESSAGE:
        content->body_kind = BODY_TEXT;
        return decode_text(message->body, arena, &content->body);
    case OW_MAP_MESSAGE:
        content->body_kind = BODY_MAP;
        content->body.type = VALUE_MAP;
        return ow_decode_map(message->body, OW_BODY_VALUES_MAX, arena, &content->body.map);
    case OW_STREAM_MESSAGE:
        content->body_kind = BODY_LIST;
        content->body.type = VALUE_LIST;
        return ow_decode_stream(message->body, OW_BODY_VALUES_MAX, arena, &content->body.list);
    default:
        return message->type == OW_MESSAGE && message->body.len == 0;
    }
}

bool ow_decode(struct str encoded, struct arena *arena, struct content *content_r)
{
    struct ow_message message;

    if (!ow_read_message(encoded, &message))
        return false;
    *content_r = (struct content){.reply_to = ow_narrow_in(arena, message.reply_to.name),
                                  .reply_kind = message.reply_to.kind,
                                  .type = ow_narrow_in(arena, message.jms_type),
                                  .user_id = ow_narrow_in(arena, message.user),
                                  .timestamp_ms = message.timestamp_ms,
                                  .group_sequence = message.group_sequence};
    if (message.id.present)
        content_r->message_id = decode_id(&message.id, arena);
    if (message.correlation_id.ptr != NULL)
        content_r->correlation_id = value_string(ow_narrow_in(arena, message.correlation_id));
    if (!decode_body(&message, arena, content_r)) {
        content_r->body_kind = message.type == OW_OBJECT_MESSAGE ? BODY_OBJECT : BODY_BYTES;
        content_r->body = (struct value){.type = VALUE_BYTES, .bytes = str_skip(message.body, 0)};
    }
    return decode_properties(message.properties, arena, content_r);
}
