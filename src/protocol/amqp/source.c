/* A consumer's source: its filters, and the queue or the subscription that it means. */
#include "broker/router.h"
#include "message/filter.h"
#include "message/full_name.h"
#include "protocol/amqp/terminus.h"

#define DURABLE_UNSETTLED_STATE 2

/* A filter that we apply, as the peer wrote it. */
struct applied_filter {
    struct amqp_item key;
    struct amqp_item value;
};

static struct applied_filter find_filter(const struct terminus *source, enum amqp_descriptor kind)
{
    struct amqp_walk walk = amqp_walk(field_item(&source->fields, SOURCE_FILTER));
    struct applied_filter filter;

    while (amqp_next(&walk, &filter.key) && amqp_next(&walk, &filter.value) && filter.key.encoded.len > 0) {
        if (filter.value.descriptor == kind)
            return filter;
    }
    return (struct applied_filter){0};
}

static bool filter_found(const struct applied_filter *filter)
{
    return filter->value.descriptor != AMQP_UNDESCRIBED;
}

static bool source_is_topic(struct broker *broker, const struct terminus *source)
{
    struct str address = source->address;

    if (full_name_cut(address).qualified)
        return false;
    if (source->routing != ROUTING_UNSET)
        return source->routing == ROUTING_MULTICAST;
    const struct node *node = address_find(broker, address);

    if (node != NULL)
        return node_spec(node)->routing == ROUTING_MULTICAST;
    return queue_find(broker, address) == NULL &&
           address_settings(broker, address)->default_address_routing == ROUTING_MULTICAST;
}

/* Clients tell the links of one shared subscription apart by what follows a bar. */
static void put_subscription_name(struct buf *name, const struct amqp *amqp, struct str link_name,
                                  const struct subscription *subscription, bool global)
{
    struct str container = global ? STR("") : amqp->container;
    struct str bare, suffix;

    str_cut(link_name, STR("|"), &bare, &suffix);
    if (broker_config(connection_broker(amqp->connection))->amqp_core_subscription_naming) {
        subscription_put_name(name, container, bare, subscription->durable);
        return;
    }
    if (container.len > 0) {
        buf_put_str(name, container);
        buf_put_u8(name, '.');
    }
    buf_put_str(name, subscription->shared ? bare : link_name);
    if (subscription->shared && !subscription->durable)
        buf_put_str(name, STR(":shared-volatile"));
    if (subscription->shared && global)
        buf_put_str(name, STR(":global"));
}

static int consumer_priority(const struct amqp_fields *attach, struct str parameters)
{
    struct amqp_item stated;
    struct str parameter, name, text;
    int64_t priority = 0;

    while (parameters.len > 0) {
        str_cut(parameters, STR("&"), &parameter, &parameters);
        if (str_cut(parameter, STR("="), &name, &text) && str_is(name, "consumer-priority"))
            str_to_int(text, &priority);
    }
    if (amqp_map_get(field_item(attach, ATTACH_PROPERTIES), STR("priority"), &stated) &&
        amqp_is_number(&stated))
        priority = stated.integer;
    return (int)MAX(MIN(priority, INT32_MAX), INT32_MIN);
}

static bool open_consumer(struct amqp_link *link, struct amqp_fields *attach, struct queue *queue,
                          struct consumer_options *options, struct error *error)
{
    const struct amqp_item *max_size = field_item(attach, ATTACH_MAX_MESSAGE_SIZE);

    link->sends_settled = field_uint(attach, ATTACH_SENDER_MODE, SETTLE_MIXED) == SETTLE_SETTLED;
    link->max_message_bytes = amqp_is_number(max_size) ? (uint64_t)max_size->integer : 0;
    link->browses = options->browse;
    link->tracked = !link->sends_settled && !options->browse;
    options->name = str_shorten(field_bytes(attach, ATTACH_NAME), NAME_BYTES_MAX);
    options->presettled = link->sends_settled && !options->browse && !amqp_settles_after_measuring(link);
    link->consumer = consumer_open(link_session(link), queue, options, &amqp_consumer_ops, link, error);
    if (link->consumer != NULL)
        link->kind = LINK_CONSUMER;
    return link->consumer != NULL;
}

static void put_recovered_source(struct buf *reply, struct str address)
{
    size_t place = amqp_begin_list(reply, AMQP_SOURCE);

    amqp_put_string(reply, address);
    amqp_put_uint(reply, DURABLE_UNSETTLED_STATE);
    amqp_put_symbol(reply, STR("never"));
    for (unsigned i = TERMINUS_EXPIRY_POLICY + 1; i < SOURCE_CAPABILITIES; i++)
        amqp_put_null(reply);
    amqp_put_symbol(reply, STR("topic"));
    amqp_end_compound(reply, place, SOURCE_FIELDS);
}

/* A link without a source asks for the durable subscription of its name, mostly in order to delete it. */
static bool recover_subscription(struct amqp_link *link, struct amqp_fields *attach, struct buf *reply,
                                 struct error *error)
{
    struct str link_name = field_bytes(attach, ATTACH_NAME);
    bool global = amqp_has_symbol(field_item(attach, ATTACH_DESIRED_CAPABILITIES), STR("global"));
    struct buf name = {0};

    put_subscription_name(&name, link->channel->amqp, link_name,
                          &(struct subscription){.durable = true, .shared = true}, global);
    link->address = str_dup(buf_str(&name));
    buf_free(&name);
    struct queue *queue = queue_find(link_broker(link), link->address);

    if (queue == NULL || queue_spec(queue)->routing != ROUTING_MULTICAST)
        return error_set(error, ERROR_NOT_FOUND, "there is no subscription %.*s", STR_ARG(link_name));
    if (!open_consumer(link, attach, queue, &(struct consumer_options){0}, error))
        return false;
    link->owns = OWNS_SUBSCRIPTION;
    link->recovered = true;
    put_recovered_source(reply, queue_spec(queue)->address);
    return true;
}

static bool subscribe(struct amqp_link *link, struct amqp_fields *attach, struct terminus *source,
                      bool is_topic, struct str filter, struct error *error)
{
    struct subscription subscription = {
        .destination = source->address, .routing = source->routing, .filter = filter};
    struct consumer_options options = {.priority = consumer_priority(attach, source->parameters)};
    struct buf name = {0};

    if (is_topic && !source->dynamic) {
        subscription.durable = field_uint(&source->fields, TERMINUS_DURABLE, 0) != 0;
        subscription.shared = amqp_has_symbol(source->capabilities, STR("shared"));
    }
    if (subscription.durable || subscription.shared)
        put_subscription_name(&name, link->channel->amqp, field_bytes(attach, ATTACH_NAME), &subscription,
                              amqp_has_symbol(source->capabilities, STR("global")));
    subscription.queue_name = buf_str(&name);
    options.sole = subscription.durable && !subscription.shared;
    options.browse = !is_topic && str_is(field_bytes(&source->fields, SOURCE_DISTRIBUTION_MODE), "copy");
    struct queue *queue = queue_for_subscription(link_session(link), &subscription, &options.filter, error);
    bool opened = queue != NULL && open_consumer(link, attach, queue, &options, error);

    if (opened && subscription.durable) {
        link->owns = OWNS_SUBSCRIPTION;
        link->address = str_dup(buf_str(&name));
    }
    buf_free(&name);
    return opened;
}

static void put_source(struct buf *reply, const struct terminus *source, const struct applied_filter *filters,
                       size_t filter_count)
{
    size_t place = amqp_put_terminus(reply, AMQP_SOURCE, source, SOURCE_FILTER);
    size_t map = amqp_begin_map(reply, AMQP_UNDESCRIBED);
    size_t count = 0;

    for (size_t i = 0; i < filter_count; i++) {
        if (filter_found(&filters[i])) {
            amqp_put_item(reply, &filters[i].key);
            amqp_put_item(reply, &filters[i].value);
            count += 2;
        }
    }
    amqp_end_compound(reply, map, count);
    for (unsigned i = SOURCE_FILTER + 1; i < SOURCE_FIELDS; i++)
        amqp_put_item(reply, field_item(&source->fields, i));
    amqp_end_compound(reply, place, SOURCE_FIELDS);
}

static bool open_filtered(struct amqp_link *link, struct amqp_fields *attach, struct terminus *source,
                          struct buf *reply, struct error *error)
{
    bool is_topic = source_is_topic(link_broker(link), source);
    struct applied_filter filters[2] = {find_filter(source, AMQP_SELECTOR_FILTER)};
    struct str selector = filters[0].value.bytes;
    struct buf combined = {0};

    if (filter_found(&filters[0]) && !amqp_is_text(&filters[0].value))
        return error_set(error, ERROR_FILTER, "the selector is not a string");
    if (is_topic)
        filters[1] = find_filter(source, AMQP_NO_LOCAL_FILTER);
    if (filter_found(&filters[1])) {
        filter_put_no_local(&combined, selector, client_name(session_client(link_session(link))));
        selector = buf_str(&combined);
    }
    bool opened = subscribe(link, attach, source, is_topic, selector, error);

    buf_free(&combined);
    put_source(reply, source, filters, COUNT_OF(filters));
    return opened;
}

bool amqp_open_source(struct amqp_link *link, struct amqp_fields *attach, struct buf *reply,
                      struct error *error)
{
    const struct amqp_item *item = field_item(attach, ATTACH_SOURCE);
    struct terminus source;
    struct settlement usual;

    link->default_outcome = OUTCOME_RELEASE;
    if (item->type == VALUE_NULL)
        return recover_subscription(link, attach, reply, error);
    if (!amqp_read_terminus(link, item, AMQP_SOURCE, &source, error))
        return false;
    if (source.dynamic && !amqp_create_node(link, &source, error))
        return false;
    if (source.address.len == 0)
        return error_set(error, ERROR_INVALID, "the source has no address");
    if (amqp_read_outcome(link->channel->amqp, field_item(&source.fields, SOURCE_DEFAULT_OUTCOME), &usual))
        link->default_outcome = usual.outcome;
    return open_filtered(link, attach, &source, reply, error);
}

bool amqp_delete_subscription(struct amqp_link *link, struct error *error)
{
    struct queue *queue = queue_find(link_broker(link), link->address);
    struct queue_stats stats;

    if (queue == NULL)
        return true;
    queue_stats(queue, &stats);
    if (stats.consumers == 0 && !stats.configured)
        return queue_delete(link_session(link), queue, error);
    /* To leave a shared subscription is no fault; to come back just to delete it is. */
    return !link->recovered ||
           error_set(error, ERROR_IN_USE, "subscription %.*s is in use, or is declared in broker.xml",
                     STR_ARG(link->address));
}
