/* Reading AMQP messages. Bodies, ids and reply addresses follow the AMQP JMS mapping, as in Artemis. */
#include "protocol/amqp/sections.h"

#include "base/utf.h"

static const char *const section_names[] = {
    "header", "delivery-annotations", "message-annotations", "properties", "application-properties",
    "data",   "amqp-sequence",        "amqp-value",          "footer",
};

static const char *section_name(enum amqp_descriptor descriptor)
{
    return section_names[descriptor - AMQP_HEADER];
}

static bool is_body(enum amqp_descriptor descriptor)
{
    return descriptor >= AMQP_DATA && descriptor <= AMQP_VALUE;
}

static bool section_may_follow(enum amqp_descriptor previous, enum amqp_descriptor next)
{
    if (is_body(previous) && is_body(next))
        return next == previous && next != AMQP_VALUE;
    return next > previous;
}

static bool section_has_its_type(const struct amqp_item *section)
{
    switch (section->descriptor) {
    case AMQP_VALUE:
        return true;
    case AMQP_DATA:
        return section->code == CODE_BINARY8 || section->code == CODE_BINARY32 || section->code == CODE_NULL;
    case AMQP_HEADER:
    case AMQP_PROPERTIES:
    case AMQP_SEQUENCE:
        return section->type == VALUE_LIST && section->code < CODE_ARRAY8;
    default:
        return section->type == VALUE_MAP || section->type == VALUE_NULL;
    }
}

static void keep_section(struct amqp_sections *sections, const struct amqp_item *section)
{
    if (section->descriptor == AMQP_HEADER) {
        sections->header = *section;
    } else if (section->descriptor == AMQP_MESSAGE_ANNOTATIONS) {
        sections->annotations = *section;
    } else if (section->descriptor == AMQP_PROPERTIES) {
        sections->properties = *section;
    } else if (section->descriptor == AMQP_APPLICATION_PROPERTIES) {
        sections->application = *section;
    } else if (section->descriptor == AMQP_FOOTER) {
        sections->footer = section->encoded;
    } else if (is_body(section->descriptor)) {
        if (sections->body.len == 0)
            sections->first_body = *section;
        sections->body =
            str_make(sections->first_body.encoded.ptr, sections->body.len + section->encoded.len);
    }
}

bool amqp_split(struct str encoded, bool thorough, struct amqp_sections *sections_r, struct error *error)
{
    struct reader reader = reader_make(encoded);
    enum amqp_descriptor previous = AMQP_UNDESCRIBED;
    uint64_t other_values = 0;

    *sections_r = (struct amqp_sections){0};
    while (reader.left > 0) {
        struct amqp_item section;

        amqp_read(&reader, &section);
        enum amqp_descriptor kind = section.descriptor;

        if (kind < AMQP_HEADER || kind > AMQP_FOOTER)
            return error_set(error, ERROR_INVALID, "the message holds something that is not a whole section");
        if (!section_may_follow(previous, kind))
            return error_set(error, ERROR_INVALID, "the message has %s after %s", section_name(kind),
                             section_name(previous));
        if (!section_has_its_type(&section))
            return error_set(error, ERROR_INVALID, "the %s section has the wrong type", section_name(kind));
        if (thorough && !amqp_check(&section, is_body(kind) ? &sections_r->body_values : &other_values))
            return error_set(
                error, ERROR_INVALID,
                "the %s section is malformed, has text that is not UTF-8, or nests deeper than %d",
                section_name(kind), VALUE_DEPTH_MAX);
        keep_section(sections_r, &section);
        previous = kind;
    }
    if (other_values > AMQP_VALUES_MAX)
        return error_set(error, ERROR_LIMIT, "the message has more than %d values outside its body",
                         AMQP_VALUES_MAX);
    return true;
}

static enum destination_kind destination_of_annotation(int64_t number)
{
    return number >= 0 && number <= 3 ? (enum destination_kind)(DESTINATION_QUEUE + number)
                                      : DESTINATION_UNKNOWN;
}

static void read_annotations(const struct amqp_item *annotations, int64_t wall_ms,
                             struct amqp_envelope *envelope)
{
    struct amqp_walk walk = amqp_walk(annotations);
    struct amqp_item key, value;
    bool has_time = false;

    while (amqp_next(&walk, &key) && amqp_next(&walk, &value)) {
        if (!amqp_is_number(&value))
            continue;
        if (str_eq(key.bytes, STR(ANNOTATION_JMS_DESTINATION))) {
            envelope->destination = destination_of_annotation(value.integer);
        } else if (str_eq(key.bytes, STR("x-opt-routing-type")) && (value.integer & ~1) == 0) {
            envelope->headers.routing = value.integer == 0 ? ROUTING_MULTICAST : ROUTING_ANYCAST;
        } else if (str_eq(key.bytes, STR(ANNOTATION_DELIVERY_TIME))) {
            envelope->deliver_at_ms = MAX(value.integer, 0);
            has_time = true;
        } else if (str_eq(key.bytes, STR(ANNOTATION_DELIVERY_DELAY)) && !has_time && value.integer > 0) {
            envelope->deliver_at_ms = add_saturating(wall_ms, value.integer);
        }
    }
}

/* Fills in what the neutral form takes from the properties section. */
static void read_properties(struct amqp_fields *fields, struct content *content)
{
    content->user_id = field_bytes(fields, PROPERTIES_USER_ID);
    content->type = field_bytes(fields, PROPERTIES_SUBJECT);
    content->reply_to = field_bytes(fields, PROPERTIES_REPLY_TO);
    content->content_type = field_bytes(fields, PROPERTIES_CONTENT_TYPE);
    content->content_encoding = field_bytes(fields, PROPERTIES_CONTENT_ENCODING);
    content->timestamp_ms = field_time(fields, PROPERTIES_CREATION_TIME);
    content->group_sequence = (int32_t)field_uint(fields, PROPERTIES_GROUP_SEQUENCE, 0);
}

bool amqp_read_envelope(const struct amqp_sections *sections, int64_t wall_ms,
                        struct amqp_envelope *envelope_r, struct error *error)
{
    struct headers *headers = &envelope_r->headers;
    struct amqp_fields fields;
    struct content content;

    *envelope_r = (struct amqp_envelope){0};
    amqp_fields(&sections->header, &fields);
    uint32_t priority = field_uint(&fields, HEADER_PRIORITY, PRIORITY_DEFAULT);
    uint32_t ttl_ms = field_uint(&fields, HEADER_TTL, 0);

    headers->durable = field_bool(&fields, HEADER_DURABLE);
    headers->priority = (uint8_t)MIN(priority, PRIORITY_COUNT - 1);
    if (fields.failed)
        return error_set(error, ERROR_INVALID, "a field of the header section has the wrong type");

    amqp_fields(&sections->properties, &fields);
    read_properties(&fields, &content);
    headers->address = field_bytes(&fields, PROPERTIES_TO);
    headers->group = field_bytes(&fields, PROPERTIES_GROUP_ID);
    headers->ends_group = content.group_sequence == -1;
    headers->expires_ms = field_time(&fields, PROPERTIES_EXPIRY_TIME);
    if (headers->expires_ms <= 0)
        headers->expires_ms = ttl_ms > 0 ? wall_ms + ttl_ms : 0;
    if (fields.failed)
        return error_set(error, ERROR_INVALID, "a field of the properties section has the wrong type");

    read_annotations(&sections->annotations, wall_ms, envelope_r);
    return true;
}

static bool names_utf8(struct str parameters)
{
    while (parameters.len > 0) {
        struct str parameter, name, charset;

        str_cut(parameters, STR(";"), &parameter, &parameters);
        if (str_cut(parameter, STR("="), &name, &charset) && str_is_nocase(str_trim(name), "charset"))
            return str_is_nocase(str_trim(charset), "utf-8") || str_is_nocase(str_trim(charset), "\"utf-8\"");
    }
    return true;
}

bool amqp_type_is_text(struct str content_type)
{
    static const char *const textual[] = {"xml", "json", "javascript", "ecmascript", "xml-dtd"};
    struct str media, parameters, type, subtype, suffix;

    if (str_cut(content_type, STR(";"), &media, &parameters) && !names_utf8(parameters))
        return false;
    if (!str_cut(str_trim(media), STR("/"), &type, &subtype))
        return false;
    if (!str_is_nocase(type, "application"))
        return str_is_nocase(type, "text");
    if (str_cut(subtype, STR("+"), &subtype, &suffix))
        subtype = suffix;
    for (size_t i = 0; i < COUNT_OF(textual); i++) {
        if (str_is_nocase(subtype, textual[i]))
            return true;
    }
    return false;
}

static bool has_one_body(const struct amqp_sections *sections)
{
    return sections->body.len == sections->first_body.encoded.len;
}

static struct str join_data(const struct amqp_sections *sections, struct arena *arena)
{
    if (has_one_body(sections))
        return sections->first_body.bytes;
    struct reader reader = reader_make(sections->body);
    char *joined = arena_alloc(arena, sections->body.len);
    size_t length = 0;

    while (reader.left > 0) {
        struct amqp_item section;

        amqp_read(&reader, &section);
        if (section.bytes.len > 0)
            memcpy(joined + length, section.bytes.ptr, section.bytes.len);
        length += section.bytes.len;
    }
    return str_make(joined, length);
}

static struct values join_sequences(const struct amqp_sections *sections, struct arena *arena)
{
    struct reader reader = reader_make(sections->body);
    struct value *items = arena_alloc(arena, sections->body_values * sizeof(*items));
    size_t count = 0;

    while (reader.left > 0) {
        struct amqp_item section, element;

        amqp_read(&reader, &section);
        for (struct amqp_walk walk = amqp_walk(&section); amqp_next(&walk, &element);)
            items[count++] = amqp_to_value(&element, arena);
    }
    return (struct values){items, count};
}

static void set_body_bytes(struct content *content, struct str bytes, bool may_be_text)
{
    content->body = (struct value){.type = VALUE_BYTES, .bytes = bytes};
    content->body_kind = BODY_BYTES;
    if (str_eq(content->content_type, STR(JMS_CONTENT_TYPE_OBJECT))) {
        content->body_kind = BODY_OBJECT;
    } else if (may_be_text && amqp_type_is_text(content->content_type) && utf8_valid(bytes)) {
        content->body_kind = BODY_TEXT;
        content->body.type = VALUE_STRING;
    }
}

/* Only a JMS client's annotation can tell what kind of body is missing. */
static void set_body_missing(struct content *content, const struct amqp_item *annotations)
{
    struct amqp_item type;

    if (!amqp_map_get(annotations, STR(ANNOTATION_JMS_TYPE), &type))
        return;
    if (type.integer == JMS_TEXT) {
        content->body_kind = BODY_TEXT;
    } else if (type.integer == JMS_MAP) {
        content->body_kind = BODY_MAP;
        content->body.type = VALUE_MAP;
    } else if (type.integer == JMS_STREAM) {
        content->body_kind = BODY_LIST;
        content->body.type = VALUE_LIST;
    } else if (type.integer == JMS_BYTES || type.integer == JMS_OBJECT) {
        set_body_bytes(content, STR(""), false);
    }
}

static void read_body(const struct amqp_sections *sections, struct arena *arena, struct content *content)
{
    const struct amqp_item *body = &sections->first_body;

    if (body->descriptor == AMQP_DATA) {
        set_body_bytes(content, join_data(sections, arena), has_one_body(sections));
    } else if (sections->body_values > AMQP_VALUES_MAX) {
        set_body_bytes(content, sections->body, false);
    } else if (body->descriptor == AMQP_SEQUENCE) {
        content->body_kind = BODY_LIST;
        content->body = (struct value){.type = VALUE_LIST, .list = join_sequences(sections, arena)};
    } else if (body->type == VALUE_NULL) {
        set_body_missing(content, &sections->annotations);
    } else if (body->type == VALUE_BYTES) {
        set_body_bytes(content, body->bytes, false);
    } else {
        content->body = amqp_to_value(body, arena);
        content->body_kind = body->type == VALUE_STRING ? BODY_TEXT
                             : body->type == VALUE_MAP  ? BODY_MAP
                             : body->type == VALUE_LIST ? BODY_LIST
                                                        : BODY_VALUE;
    }
}

static void read_reply_kind(const struct amqp_item *annotations, struct content *content)
{
    struct amqp_item kind;

    content->reply_to = jms_strip_prefix(content->reply_to, &content->reply_kind);
    if (amqp_map_get(annotations, STR(ANNOTATION_JMS_REPLY_TO), &kind) && amqp_is_number(&kind))
        content->reply_kind = destination_of_annotation(kind.integer);
}

/* The standard allows four types of id. Some clients send signed numbers and symbols too. */
static struct value read_id(const struct amqp_item *id)
{
    if (amqp_is_number(id))
        return value_integer(VALUE_ULONG, id->integer);
    if (amqp_is_text(id))
        return value_string(id->bytes);
    if (id->type == VALUE_BYTES || id->type == VALUE_UUID)
        return (struct value){.type = id->type, .bytes = id->bytes};
    return (struct value){0};
}

bool amqp_decode(struct str encoded, struct arena *arena, struct content *content_r)
{
    struct amqp_sections sections;
    struct amqp_fields fields;
    struct error error;

    *content_r = (struct content){0};
    if (!amqp_split(encoded, true, &sections, &error))
        return false;
    amqp_fields(&sections.properties, &fields);
    read_properties(&fields, content_r);
    content_r->message_id = read_id(field_item(&fields, PROPERTIES_MESSAGE_ID));
    content_r->correlation_id = read_id(field_item(&fields, PROPERTIES_CORRELATION_ID));
    if (content_r->reply_to.len > 0)
        read_reply_kind(&sections.annotations, content_r);
    if (sections.application.type == VALUE_MAP)
        content_r->properties = amqp_to_value(&sections.application, arena).map;
    read_body(&sections, arena, content_r);
    return !fields.failed;
}
