#include "cli/data/writer.h"

#include "base/uuid.h"
#include "broker/large.h"
#include "cli/data/xml.h"
#include "protocol/core/codec.h"

#include <errno.h>
#include <inttypes.h>

/* Artemis decodes each CDATA section by itself, and holds it whole. */
#define SECTION_BYTES (48 * KIB)

struct large_read {
    struct writer *writer;
    bool text;
    struct core_widener widener;
    bool arrived;
    bool last;
    bool ok;
    struct error *error;
};

bool writer_flush(struct writer *writer, struct error *error)
{
    size_t count = writer->out.len;

    writer->out.len = 0;
    return count == 0 || fwrite(writer->out.data, 1, count, writer->file) == count ||
           error_set(error, ERROR_IO, "cannot write %s: %s", writer->path, strerror(errno));
}

static struct str routing_names(unsigned routing)
{
    if (routing == (ROUTING_ANYCAST | ROUTING_MULTICAST))
        return STR("MULTICAST,ANYCAST");
    return routing == ROUTING_ANYCAST ? STR("ANYCAST") : STR("MULTICAST");
}

void writer_put_address(struct writer *writer, const struct node *address)
{
    buf_put_str(&writer->out, STR("      <address-binding"));
    xml_put_attribute(&writer->out, "routing-types", routing_names(node_spec(address)->routing));
    xml_put_attribute(&writer->out, "name", node_spec(address)->name);
    buf_printf(&writer->out, " id=\"%" PRIu64 "\"/>\n", node_id(address));
}

void writer_put_queue(struct writer *writer, const struct queue *queue)
{
    const struct queue_spec *spec = queue_spec(queue);

    buf_put_str(&writer->out, STR("      <queue-binding"));
    xml_put_attribute(&writer->out, "address", spec->address);
    xml_put_attribute(&writer->out, "filter-string", spec->filter);
    xml_put_attribute(&writer->out, "name", spec->name);
    xml_put_attribute(&writer->out, "routing-type", routing_names(spec->routing));
    buf_printf(&writer->out, " id=\"%" PRIu64 "\"/>\n", queue_id(queue));
}

/* Returns false if Artemis will read another text. */
static bool put_property(struct writer *writer, struct str name, struct value value)
{
    writer->scratch.len = 0;

    const char *type = xml_format_value(&writer->scratch, &value);

    buf_put_str(&writer->out, STR("            <property"));

    bool exact = xml_put_attribute(&writer->out, "name", name);

    exact &= xml_put_attribute(&writer->out, "value", buf_str(&writer->scratch));
    xml_put_attribute(&writer->out, "type", str_from(type));
    buf_put_str(&writer->out, STR("/>\n"));
    return exact && !(value.type == VALUE_STRING && str_is(value.bytes, XML_NULL));
}

/* An AMQP id that is a number or a UUID, as the JMS mapping spells it. Returns whether it is one. */
static bool put_typed_id(struct writer *writer, enum core_key key, const struct value *id)
{
    struct buf text = {0};

    if (id->type != VALUE_ULONG && id->type != VALUE_UUID)
        return false;
    buf_put_str(&text, id->type == VALUE_UUID ? STR("ID:AMQP_UUID:") : STR("ID:AMQP_ULONG:"));
    value_format(&text, id);
    put_property(writer, core_key_name(key), value_string(buf_str(&text)));
    buf_free(&text);
    return true;
}

/* What the queue knows better than the message. Returns the keys that must not follow. */
static unsigned put_state(struct writer *writer, const struct copies *copies)
{
    struct message *message = copies->scanned.message;
    const struct content *content = message_content(message);
    unsigned keys =
        CORE_KEYS_OF_TRANSPORT | CORE_KEY_BIT(CORE_KEY_ROUTING) | CORE_KEY_BIT(CORE_KEY_DELIVERY_TIME);
    uint8_t routing = core_routing_number(queue_spec(copies->queues[0])->routing);

    if (message->headers.routing != ROUTING_UNSET)
        put_property(writer, core_key_name(CORE_KEY_ROUTING), value_integer(VALUE_BYTE, routing));
    if (copies->scanned.due_ms != 0)
        put_property(writer, core_key_name(CORE_KEY_DELIVERY_TIME),
                     value_integer(VALUE_LONG, copies->scanned.due_ms));
    if (put_typed_id(writer, CORE_KEY_FOREIGN_ID, &content->message_id))
        keys |= CORE_KEY_BIT(CORE_KEY_FOREIGN_ID);
    if (put_typed_id(writer, CORE_KEY_CORRELATION_ID, &content->correlation_id))
        keys |= CORE_KEY_BIT(CORE_KEY_CORRELATION_ID);
    /* Artemis would refuse a second copy, and with it the whole batch. */
    if (!copies->only_ones && message_property(message, core_key_name(CORE_KEY_DUPLICATE_ID)) != NULL) {
        keys |= CORE_KEY_BIT(CORE_KEY_DUPLICATE_ID);
        writer->without_duplicate_id++;
    }
    return keys;
}

static void put_properties(struct writer *writer, const struct copies *copies, struct reader *reader,
                           uint32_t count)
{
    struct arena arena = {0};
    bool exact = true;

    buf_put_str(&writer->out, STR("         <properties>\n"));

    unsigned taken = put_state(writer, copies);

    for (uint32_t i = 0; i < count; i++) {
        struct core_property property;

        core_read_property(reader, &property);
        if (property.value.type == VALUE_STRING)
            property.value.bytes = core_narrow_in(&arena, property.value.bytes);
        if ((taken & CORE_KEY_BIT(core_key_find_wide(property.name))) == 0)
            exact &= put_property(writer, core_narrow_in(&arena, property.name), property.value);
    }
    buf_put_str(&writer->out, STR("         </properties>\n"));
    writer->respelt += !exact;
    arena_free(&arena);
}

static bool core_lacks(const struct value *value)
{
    return (value->type >= VALUE_UBYTE && value->type <= VALUE_TIMESTAMP) || value->type == VALUE_SYMBOL ||
           value->type >= VALUE_UUID;
}

static bool loses_types(const struct content *content)
{
    const struct value *body = &content->body;
    bool found = content->body_kind == BODY_VALUE && body->type != VALUE_NULL;

    for (size_t i = 0; i < content->properties.count; i++)
        found |= core_lacks(&content->properties.items[i].value);
    for (size_t i = 0; content->body_kind == BODY_MAP && i < body->map.count; i++)
        found |= body->map.items[i].value.type != VALUE_CHAR && core_lacks(&body->map.items[i].value);
    for (size_t i = 0; content->body_kind == BODY_LIST && i < body->list.count; i++)
        found |= body->list.items[i].type != VALUE_CHAR && core_lacks(&body->list.items[i]);
    return found;
}

static void put_head(struct writer *writer, const struct copies *copies, struct reader *reader)
{
    struct core_head head;

    core_read_head(reader, &head);
    struct buf *out = &writer->out;
    char uuid[UUID_TEXT_SIZE];

    buf_printf(out,
               "      <message id=\"%" PRIu64 "\" priority=\"%u\" expiration=\"%" PRId64
               "\" timestamp=\"%" PRId64 "\" type=\"%s\"",
               ++writer->messages, head.priority, head.expires_ms, head.timestamp_ms,
               xml_type_name(head.type));
    if (head.uuid.len > 0)
        xml_put_attribute(out, "user-id", uuid_format(head.uuid.ptr, uuid));
    buf_put_str(out, STR(">\n"));
    put_properties(writer, copies, reader, head.property_count);
    buf_put_str(out, STR("         <queues>\n"));
    for (size_t i = 0; i < copies->count; i++) {
        buf_put_str(out, STR("            <queue"));
        xml_put_attribute(out, "name", queue_spec(copies->queues[i])->name);
        buf_put_str(out, STR("/>\n"));
    }
    buf_put_str(out, STR("         </queues>\n"));
}

static bool put_sections(struct writer *writer, struct str bytes, struct error *error)
{
    for (; bytes.len > 0; bytes = str_skip(bytes, SECTION_BYTES)) {
        buf_put_str(&writer->out, STR("            <![CDATA["));
        base64_encode(&writer->out, str_make(bytes.ptr, MIN(bytes.len, SECTION_BYTES)));
        buf_put_str(&writer->out, STR("]]>\n"));
        if (!writer_flush(writer, error))
            return false;
    }
    return true;
}

static void put_chunk(void *context, struct str chunk, bool last, const struct error *error)
{
    struct large_read *read = context;
    struct buf *wide = &read->writer->scratch;

    read->arrived = true;
    read->last = last;
    if (error != NULL) {
        *read->error = *error;
        read->ok = false;
        return;
    }
    wide->len = 0;
    if (read->text)
        core_widen_piece(&read->widener, wide, chunk, last);
    read->ok = put_sections(read->writer, read->text ? buf_str(wide) : chunk, read->error);
}

static bool chunk_arrived(void *context)
{
    return ((const struct large_read *)context)->arrived;
}

static bool put_large_body(struct writer *writer, struct message *message, struct error *error)
{
    struct large_read read = {
        .writer = writer, .text = core_large_type(message) == CORE_TYPE_TEXT, .error = error};
    struct download *download = download_open(writer->offline->broker, message, put_chunk, &read);

    writer->scratch.len = 0;
    core_put_large_prefix(&writer->scratch, message);
    read.ok = put_sections(writer, buf_str(&writer->scratch), error);
    while (read.ok && !read.last) {
        read.arrived = false;
        download_next(download);
        if (!data_wait(writer->offline, chunk_arrived, &read, error))
            read.ok = false;
    }
    download_close(&download);
    return read.ok;
}

bool writer_put_message(struct writer *writer, const struct copies *copies, struct error *error)
{
    struct message *message = copies->scanned.message;
    bool large = message->large_bytes > 0;
    struct buf encoded = {0};

    if (large)
        core_put_large_head(&encoded, message, STR(""));
    else
        core_put_message(&encoded, message, STR(""));

    struct reader reader = reader_make(buf_str(&encoded));
    struct str body = large ? STR("") : core_read_body(&reader);

    writer->with_counts += copies->scanned.deliveries > 0 || copies->scanned.failures > 0;
    writer->retyped += loses_types(message_content(message));
    put_head(writer, copies, &reader);
    buf_put_str(&writer->out, large ? STR("         <body isLarge=\"true\">\n") : STR("         <body>\n"));

    bool ok = large ? put_large_body(writer, message, error) : put_sections(writer, body, error);

    buf_put_str(&writer->out, STR("         </body>\n      </message>\n"));
    buf_free(&encoded);
    return ok && writer_flush(writer, error);
}
