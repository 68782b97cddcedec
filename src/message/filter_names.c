/* What the names in a filter stand for. Those that the headers answer leave the message undecoded. */
#include "message/filter_tree.h"

static const struct operand unknown = {.type = OPERAND_UNKNOWN};

static struct operand of_long(int64_t integer)
{
    return (struct operand){.type = OPERAND_LONG, .integer = integer};
}

static struct operand of_value(const struct value *value)
{
    switch (value != NULL ? value->type : VALUE_NULL) {
    case VALUE_NULL:
        return unknown;
    case VALUE_BOOL:
        return (struct operand){.type = OPERAND_BOOL, .integer = value->integer != 0};
    case VALUE_BYTE:
    case VALUE_SHORT:
    case VALUE_INT:
    case VALUE_UBYTE:
    case VALUE_USHORT:
        return (struct operand){.type = OPERAND_INT, .integer = value->integer};
    case VALUE_ULONG:
        if (value->integer < 0)
            return (struct operand){.type = OPERAND_REAL, .real = (double)(uint64_t)value->integer};
        return of_long(value->integer);
    case VALUE_LONG:
    case VALUE_UINT:
    case VALUE_TIMESTAMP:
        return of_long(value->integer);
    case VALUE_FLOAT:
    case VALUE_DOUBLE:
        return (struct operand){.type = OPERAND_REAL, .real = value->real};
    case VALUE_STRING:
    case VALUE_SYMBOL:
        return of_text(value->bytes);
    default:
        return (struct operand){.type = OPERAND_OTHER};
    }
}

static struct operand read_property(struct message *message, struct str name)
{
    return of_value(message_property(message, name));
}

/* An empty header leaves the name to a property, as a STOMP client may send one called JMSType. */
static struct operand text_or_property(struct message *message, struct str name, struct str text)
{
    return text.len > 0 ? of_text(text) : read_property(message, name);
}

/* An id as JMS shows it. */
static struct operand read_id(const struct value *id, bool prefixed, struct arena *scratch)
{
    bool is_text = value_is_text(id) || (id->type == VALUE_BYTES && !prefixed);
    struct buf text = {0};

    if (id->type == VALUE_NULL)
        return unknown;
    if (is_text && (!prefixed || str_starts(id->bytes, STR("ID:"))))
        return of_text(id->bytes);
    buf_put_str(&text, STR("ID:"));
    value_format(&text, id);
    struct str copy = arena_str(scratch, buf_str(&text));

    buf_free(&text);
    return of_text(copy);
}

static struct operand read_text_header(struct message *message, const struct term *term)
{
    switch (term->header) {
    case HEADER_ADDRESS:
        return of_text(message->headers.address);
    case HEADER_GROUP:
        return text_or_property(message, term->name, message->headers.group);
    case HEADER_TYPE:
        return text_or_property(message, term->name, message_content(message)->type);
    case HEADER_REPLY_TO:
        return text_or_property(message, term->name, message_content(message)->reply_to);
    case HEADER_DELIVERY_MODE:
        return of_text(message->headers.durable ? STR("PERSISTENT") : STR("NON_PERSISTENT"));
    default:
        return of_text(message->headers.durable ? STR("DURABLE") : STR("NON_DURABLE"));
    }
}

static struct operand property_or_text(struct message *message, struct str name, struct str text)
{
    struct operand found = read_property(message, name);

    return found.type == OPERAND_UNKNOWN && text.len > 0 ? of_text(text) : found;
}

static struct operand read_user(struct message *message, struct str name)
{
    struct operand user =
        property_or_text(message, STR(PROPERTY_VALIDATED_USER), message_content(message)->user_id);

    return user.type != OPERAND_UNKNOWN ? user : read_property(message, name);
}

static struct operand read_correlation(struct message *message, struct str name, struct arena *scratch)
{
    struct operand id = read_id(&message_content(message)->correlation_id, false, scratch);

    return id.type != OPERAND_UNKNOWN ? id : read_property(message, name);
}

static struct operand read_annotation(struct message *message, struct str name)
{
    struct operand found = read_property(message, name);

    return found.type != OPERAND_UNKNOWN ? found : read_property(message, str_skip(name, 2));
}

struct operand filter_read_name(const struct term *term, struct message *message, struct arena *scratch)
{
    switch (term->header) {
    case HEADER_NONE:
        return read_property(message, term->name);
    case HEADER_PRIORITY:
        return (struct operand){.type = OPERAND_INT, .integer = message->headers.priority};
    case HEADER_EXPIRATION:
        return of_long(message->headers.expires_ms);
    case HEADER_SIZE:
        return of_long((int64_t)message_size(message));
    case HEADER_TIMESTAMP:
        return of_long(message_content(message)->timestamp_ms);
    case HEADER_GROUP_SEQUENCE:
        return (struct operand){.type = OPERAND_INT, .integer = message_content(message)->group_sequence};
    case HEADER_MESSAGE_ID:
        return read_id(&message_content(message)->message_id, true, scratch);
    case HEADER_CORRELATION_ID:
        return read_correlation(message, term->name, scratch);
    case HEADER_SENDER:
        return property_or_text(message, term->name, message->headers.sender);
    case HEADER_USER:
        return read_user(message, term->name);
    case HEADER_ANNOTATION:
        return read_annotation(message, term->name);
    default:
        return read_text_header(message, term);
    }
}

enum filter_header filter_header_named(struct str name)
{
    static const struct {
        const char *name;
        enum filter_header header;
    } names[] = {
        {"JMSPriority", HEADER_PRIORITY},
        {"AMQPriority", HEADER_PRIORITY},
        {"JMSExpiration", HEADER_EXPIRATION},
        {"AMQExpiration", HEADER_EXPIRATION},
        {"JMSTimestamp", HEADER_TIMESTAMP},
        {"AMQTimestamp", HEADER_TIMESTAMP},
        {"JMSMessageID", HEADER_MESSAGE_ID},
        {"AMQUserID", HEADER_MESSAGE_ID},
        {"JMSXGroupID", HEADER_GROUP},
        {"AMQGroupID", HEADER_GROUP},
        {"_AMQ_GROUP_ID", HEADER_GROUP},
        {"JMSXGroupSeq", HEADER_GROUP_SEQUENCE},
        {"_AMQ_GROUP_SEQUENCE", HEADER_GROUP_SEQUENCE},
        {"JMSDeliveryMode", HEADER_DELIVERY_MODE},
        {"AMQDurable", HEADER_DURABLE},
        {"JMSCorrelationID", HEADER_CORRELATION_ID},
        {"AMQCorrelationID", HEADER_CORRELATION_ID},
        {"JMSType", HEADER_TYPE},
        {"JMSReplyTo", HEADER_REPLY_TO},
        {"JMSXUserID", HEADER_USER},
        {"AMQSize", HEADER_SIZE},
        {"AMQAddress", HEADER_ADDRESS},
        {"__AMQ_CID", HEADER_SENDER},
    };

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (str_is(name, names[i].name))
            return names[i].header;
    }
    return str_starts(name, STR("m.")) ? HEADER_ANNOTATION : HEADER_NONE;
}
