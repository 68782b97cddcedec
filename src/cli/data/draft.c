/* An export holds every message in Core's form. It is stored so, unless it first came over another protocol:
 * then it goes back to the neutral form, where its ids and content type are fields again. */
#include "cli/data/draft.h"

#include "base/uuid.h"
#include "broker/large.h"
#include "broker/router.h"

#include <openssl/crypto.h>

#define ADDED_MAX 16
#define PROPERTY_BYTES_MAX (16 * MIB)

/* What a broker wrote on a message that it moved. A replay takes these off again. */
struct added {
    struct property items[ADDED_MAX];
    size_t count;
};

bool draft_add_property(struct draft *draft, struct property property, struct error *error)
{
    bool has_bytes = property.value.type >= VALUE_STRING;

    draft->property_bytes += property.name.len + (has_bytes ? property.value.bytes.len : 0);
    if (draft->count == CORE_PROPERTIES_MAX || draft->property_bytes > PROPERTY_BYTES_MAX)
        return error_set(error, ERROR_LIMIT, "a message may have at most %d properties, of %zu MiB together",
                         CORE_PROPERTIES_MAX, PROPERTY_BYTES_MAX / MIB);
    draft->properties = array_grow(draft->properties, &draft->capacity, draft->count + 1, sizeof(property));
    draft->properties[draft->count++] = property;
    return true;
}

static const struct value *known(const struct draft *draft, enum core_key key)
{
    return props_get((struct props){draft->properties, draft->count}, core_key_name(key));
}

static struct str known_bytes(const struct draft *draft, enum core_key key)
{
    const struct value *value = known(draft, key);

    return value != NULL && value->type >= VALUE_STRING ? value->bytes : STR("");
}

static int64_t known_integer(const struct draft *draft, enum core_key key, int64_t otherwise)
{
    const struct value *value = known(draft, key);

    return value != NULL && value_is_integer(value) ? value->integer : otherwise;
}

static bool is_added(struct str name)
{
    return str_starts(name, STR("_AMQ_ORIG_")) || str_starts(name, STR("_RP_")) ||
           str_is(name, PROPERTY_ACTUAL_EXPIRY);
}

/* Artemis's notes on how the message travelled, and second copies of other properties. */
static bool is_bookkeeping(struct str name)
{
    static const char *const prefixes[] = {
        "_AMQ_ROUTE_TO",
        "JMS_AMQP_HEADER",
        "JMS_AMQP_ORIGINAL_ENCODING",
        "JMS_AMQP_FIRST_ACQUIRER",
        "JMS_AMQP_MA_x-opt-ORIG-",
        "JMS_AMQP_MA_x-opt-ACTUAL-EXPIRY",
        "JMS_AMQP_MA_x-opt-jms-",
        "JMS_AMQP_MA_x-opt-delivery-",
        "JMSXDeliveryCount",
    };

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (str_starts(name, str_from(prefixes[i])))
            return true;
    }
    return (CORE_KEY_BIT(core_key_find(name)) & CORE_KEYS_OF_TRANSPORT) != 0;
}

static void put_head(struct draft *draft, const struct headers *headers, struct added *added)
{
    core_put_fields(&draft->body, 0, headers, &draft->head);

    struct core_property_list list = core_list_begin(&draft->body);

    for (size_t i = 0; i < draft->count; i++) {
        const struct property *property = &draft->properties[i];

        if (is_added(property->name) && added->count < ADDED_MAX - 2)
            added->items[added->count++] = *property;
        else if (!is_bookkeeping(property->name))
            core_list_add(&list, property->name, property->value);
    }
    if (draft->large)
        core_list_add(&list, core_key_name(CORE_KEY_LARGE_SIZE), (struct value){.type = VALUE_NULL});
    core_list_end(&list);
}

/* Artemis gives diverted and moved messages an origin too, and never says why one died. So a dead letter is
 * one that has expired, or that lies on the dead-letter address of its origin. */
static void add_cause(struct added *added, struct broker *broker, struct str address)
{
    struct props props = {added->items, added->count};
    struct str origin = props_text(props, STR(PROPERTY_ORIG_ADDRESS));
    enum cause cause = CAUSE_EXPIRED;

    if (origin.len == 0 || props_get(props, STR(PROPERTY_CAUSE)) != NULL)
        return;
    if (str_is(address, address_settings(broker, origin)->dead_letter.address) &&
        (props_get(props, STR(PROPERTY_ACTUAL_EXPIRY)) == NULL))
        cause = props_text(props, STR(PROPERTY_ORIG_QUEUE)).len > 0 ? CAUSE_ATTEMPTS : CAUSE_UNROUTABLE;
    else if (props_get(props, STR(PROPERTY_ACTUAL_EXPIRY)) == NULL)
        return;
    added->items[added->count++] =
        (struct property){STR(PROPERTY_CAUSE), value_string(str_from(cause_name(cause)))};
    added->items[added->count++] =
        (struct property){STR(PROPERTY_REASON), value_string(STR("imported from Artemis"))};
}

static bool cut_prefix(struct str *text, const char *prefix)
{
    bool found = str_starts(*text, str_from(prefix));

    if (found)
        *text = str_skip(*text, strlen(prefix));
    return found;
}

/* AMQP's ids of other types than text, as its JMS mapping spells them. */
static struct value typed_id(struct value id, struct arena *arena)
{
    if (id.type != VALUE_STRING)
        return id;

    struct str text = arena_str(arena, id.bytes);
    uint8_t *bytes = arena_alloc(arena, text.len + UUID_SIZE);
    size_t length;
    char *end;

    if (cut_prefix(&text, "ID:AMQP_NO_PREFIX:") || cut_prefix(&text, "ID:AMQP_STRING:"))
        return value_string(text);
    if (cut_prefix(&text, "ID:AMQP_UUID:"))
        return uuid_parse(text, bytes) ? (struct value){VALUE_UUID, .bytes = str_make(bytes, UUID_SIZE)} : id;
    if (cut_prefix(&text, "ID:AMQP_BINARY:"))
        return OPENSSL_hexstr2buf_ex(bytes, text.len, &length, text.ptr, '\0') == 1
                   ? (struct value){VALUE_BYTES, .bytes = str_make(bytes, length)}
                   : id;
    if (!cut_prefix(&text, "ID:AMQP_ULONG:") || text.len == 0)
        return id;

    uint64_t number = strtoull(text.ptr, &end, 10);

    return *end == '\0' ? value_integer(VALUE_ULONG, (int64_t)number) : id;
}

static bool came_from_elsewhere(const struct draft *draft)
{
    struct props properties = {draft->properties, draft->count};

    return known(draft, CORE_KEY_FOREIGN_ID) != NULL ||
           props_get(properties, STR("JMS_AMQP_HEADER")) != NULL ||
           props_get(properties, STR("JMS_AMQP_ORIGINAL_ENCODING")) != NULL;
}

static void make_neutral(struct draft *draft)
{
    struct content content;
    struct buf encoded = {0};

    ASSERT(core_decode(buf_str(&draft->body), &draft->arena, &content));

    struct props all = content.properties;
    struct property *kept = arena_alloc(&draft->arena, all.count * sizeof(*kept));

    content.properties = (struct props){kept, 0};
    for (size_t i = 0; i < all.count; i++) {
        const struct property *property = &all.items[i];
        bool is_id = property->value.type >= VALUE_STRING;

        if (is_id && core_key_find(property->name) == CORE_KEY_FOREIGN_ID)
            content.message_id = typed_id(property->value, &draft->arena);
        else if (property->value.type == VALUE_STRING && str_is(property->name, "JMS_AMQP_ContentType"))
            content.content_type = property->value.bytes;
        else
            kept[content.properties.count++] = *property;
    }
    content.correlation_id = typed_id(content.correlation_id, &draft->arena);
    content_encode(&encoded, &content);
    buf_free(&draft->body);
    draft->body = encoded;
}

static bool check_sizes(const struct draft *draft, const struct headers *headers, struct error *error)
{
    if (draft->body.len > MESSAGE_WHOLE_MAX)
        return error_set(error, ERROR_LIMIT, "the message has more than %zu MiB in one piece",
                         MESSAGE_WHOLE_MAX / MIB);
    if (headers->group.len > NAME_BYTES_MAX || headers->sender.len > NAME_BYTES_MAX)
        return error_set(error, ERROR_LIMIT, "a group or client id may have at most %d bytes",
                         NAME_BYTES_MAX);
    return true;
}

bool draft_finish(struct draft *draft, struct queue *const *queues, size_t count, struct error *error)
{
    struct added added = {.count = 0};
    struct send send = {
        .headers = {.address = draft->transfer != NULL ? queue_spec(queues[0])->address : STR(""),
                    .group = known_bytes(draft, CORE_KEY_GROUP),
                    .sender = known_bytes(draft, CORE_KEY_SENDER),
                    .expires_ms = draft->head.expires_ms,
                    .routing = core_routing_from(known_integer(draft, CORE_KEY_ROUTING, -1)),
                    .priority = draft->head.priority,
                    .durable = true,
                    .ends_group = known_integer(draft, CORE_KEY_GROUP_SEQUENCE, 0) == -1},
        .format = came_from_elsewhere(draft) ? FORMAT_NEUTRAL : FORMAT_CORE,
        .deliver_at_ms = known_integer(draft, CORE_KEY_DELIVERY_TIME, 0),
        .duplicate_id = known_bytes(draft, CORE_KEY_DUPLICATE_ID),
    };

    if (!draft_end_body(draft, error))
        return false;
    put_head(draft, &send.headers, &added);
    if (send.format == FORMAT_NEUTRAL)
        make_neutral(draft);
    if (!check_sizes(draft, &send.headers, error))
        return false;
    if (draft->transfer == NULL)
        return true;
    if (!store_fits(broker_store(draft->broker), draft->body.len))
        return error_set(error, ERROR_FULL, "the disk is full");
    add_cause(&added, draft->broker, send.headers.address);
    send.encoded = buf_str(&draft->body);
    send.upload = draft->upload;
    draft->upload = NULL;
    transfer_add(draft->transfer, &send, (struct props){added.items, added.count}, queues, count);
    return true;
}

void draft_clear(struct draft *draft)
{
    if (draft->compressed)
        inflateEnd(&draft->zlib);
    upload_abort(&draft->upload);
    arena_free(&draft->arena);
    buf_free(&draft->body);
    free(draft->properties);
    *draft = (struct draft){0};
}
