/* What sources and targets have in common, by Artemis's conventions, and a producer's target. */
#include "protocol/amqp/terminus.h"

#include "base/uuid.h"
#include "broker/router.h"

bool amqp_read_terminus(const struct amqp_link *link, const struct amqp_item *item, enum amqp_descriptor kind,
                        struct terminus *terminus, struct error *error)
{
    amqp_fields(item, &terminus->fields);
    const struct amqp_item *capabilities =
        field_item(&terminus->fields, kind == AMQP_SOURCE ? SOURCE_CAPABILITIES : TARGET_CAPABILITIES);
    bool temporary_queue = amqp_has_symbol(capabilities, STR("temporary-queue"));
    bool temporary_topic = amqp_has_symbol(capabilities, STR("temporary-topic"));
    struct str address = field_bytes(&terminus->fields, TERMINUS_ADDRESS);

    terminus->capabilities = capabilities;
    terminus->dynamic = field_bool(&terminus->fields, TERMINUS_DYNAMIC);
    terminus->temporary = temporary_queue || temporary_topic;
    terminus->routing = ROUTING_UNSET;
    terminus->parameters = STR("");
    if (kind == AMQP_SOURCE)
        str_cut(address, STR("?"), &address, &terminus->parameters);
    terminus->address = client_strip_prefix(session_client(link_session(link)), address, &terminus->routing);
    if (temporary_topic || amqp_has_symbol(capabilities, STR("topic")))
        terminus->routing = ROUTING_MULTICAST;
    else if (temporary_queue || amqp_has_symbol(capabilities, STR("queue")))
        terminus->routing = ROUTING_ANYCAST;

    if (terminus->fields.failed || (item->type != VALUE_NULL && item->descriptor != kind))
        return error_set(error, ERROR_INVALID, "the link's source or target is malformed");
    if (terminus->temporary && terminus->address.len > 0 && !terminus->dynamic &&
        address_find(link_broker(link), terminus->address) == NULL)
        return error_set(error, ERROR_NO_ADDRESS, "temporary destination %.*s does not exist",
                         STR_ARG(terminus->address));
    return true;
}

bool amqp_create_node(struct amqp_link *link, struct terminus *terminus, struct error *error)
{
    char text[UUID_TEXT_SIZE];
    struct str name = uuid_generate(&broker_runtime(link_broker(link))->random, text);
    bool is_topic = terminus->routing == ROUTING_MULTICAST;

    terminus->routing = is_topic ? ROUTING_MULTICAST : ROUTING_ANYCAST;
    if (!temporary_create(link_session(link), name, terminus->routing, error))
        return false;
    link->owns = is_topic ? OWNS_TOPIC : OWNS_QUEUE;
    link->address = str_dup(name);
    terminus->address = link->address;
    terminus->temporary = true;
    return true;
}

/* What cannot be deleted here goes with the connection. */
void amqp_delete_node(struct amqp_link *link)
{
    struct error ignored;

    if (link->owns != OWNS_QUEUE && link->owns != OWNS_TOPIC)
        return;
    struct queue *queue = link->owns == OWNS_QUEUE ? queue_find(link_broker(link), link->address) : NULL;

    if (queue != NULL)
        queue_delete(link_session(link), queue, &ignored);
    struct node *node = address_find(link_broker(link), link->address);

    if (node != NULL && node_spec(node)->temporary)
        node_delete(link_session(link), node, true, &ignored);
    link->owns = OWNS_NOTHING;
}

size_t amqp_put_terminus(struct buf *reply, enum amqp_descriptor kind, const struct terminus *terminus,
                         unsigned end)
{
    size_t place = amqp_begin_list(reply, kind);

    if (terminus->dynamic)
        amqp_put_string(reply, terminus->address);
    for (unsigned i = terminus->dynamic; i < end; i++)
        amqp_put_item(reply, field_item(&terminus->fields, i));
    return place;
}

static void open_coordinator(struct amqp_link *link, struct buf *reply)
{
    static const struct str capabilities[] = {STR_INIT("amqp:local-transactions"),
                                              STR_INIT("amqp:multi-txns-per-ssn"),
                                              STR_INIT("amqp:multi-ssns-per-txn")};
    size_t place = amqp_begin_list(reply, AMQP_COORDINATOR);

    amqp_put_symbols(reply, capabilities, COUNT_OF(capabilities));
    amqp_end_compound(reply, place, 1);
    link->kind = LINK_COORDINATOR;
}

bool amqp_open_target(struct amqp_link *link, struct amqp_fields *attach, struct buf *reply,
                      struct error *error)
{
    const struct amqp_item *item = field_item(attach, ATTACH_TARGET);
    struct terminus target;
    struct amqp_fields source;

    if (item->descriptor == AMQP_COORDINATOR) {
        open_coordinator(link, reply);
        return true;
    }
    if (!amqp_read_terminus(link, item, AMQP_TARGET, &target, error))
        return false;
    if (target.dynamic && !amqp_create_node(link, &target, error))
        return false;
    link->stated_routing = link->implied_routing = target.routing;
    if (!target.dynamic && target.address.len > 0) {
        if (!management_is_address(link_session(link), target.address) &&
            !address_prepare(link_session(link), target.address, &link->implied_routing, error))
            return false;
        link->address = str_dup(target.address);
    }
    amqp_fields(field_item(attach, ATTACH_SOURCE), &source);
    link->takes_modified = amqp_has_symbol(field_item(&source, SOURCE_OUTCOMES), STR("amqp:modified:list")) ||
                           field_item(&source, SOURCE_DEFAULT_OUTCOME)->descriptor == AMQP_MODIFIED;
    link->to_temporary = target.temporary;
    link->kind = LINK_PRODUCER;
    amqp_end_compound(reply, amqp_put_terminus(reply, AMQP_TARGET, &target, TARGET_FIELDS), TARGET_FIELDS);
    return true;
}
