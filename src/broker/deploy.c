/* Brings addresses, queues and diverts in line with the configuration, at the start and on each reload. */
#include "broker/internal.h"

bool deploy_check(const struct config *config, struct error *error)
{
    struct queue_policy policy;

    for (size_t i = 0; i < config->address_count; i++) {
        for (size_t j = 0; j < config->addresses[i].queue_count; j++) {
            const struct queue_config *queue = &config->addresses[i].queues[j];

            if (!policy_read(queue->attributes, &policy, error) || !filter_check(queue->filter, error))
                return error_wrap(error, "%s: queue '%.*s'", config->path, STR_ARG(queue->name));
        }
    }
    for (size_t i = 0; i < config->divert_count; i++) {
        if (!filter_check(config->diverts[i].filter, error))
            return error_wrap(error, "%s: divert '%.*s'", config->path, STR_ARG(config->diverts[i].name));
    }
    return true;
}

static bool same_definition(const struct queue *queue, const struct queue_spec *spec, struct str user)
{
    return queue->origin.configured && str_eq(queue->origin.user, user) &&
           str_eq(queue->spec.filter, spec->filter) && props_equal(queue->spec.attributes, spec->attributes);
}

static struct queue *deploy_queue(struct node *address, const struct queue_config *declared)
{
    struct queue *queue = map_get(&address->broker->queues, declared->name);
    struct queue_origin origin = {.configured = true, .user = declared->user};
    struct queue_spec spec = {.name = declared->name,
                              .address = address->spec.name,
                              .routing = declared->routing,
                              .filter = declared->filter,
                              .durable = declared->durable,
                              .attributes = declared->attributes};
    struct error checked;

    if (queue != NULL && (queue->address != address || queue->spec.routing != spec.routing ||
                          queue->spec.durable != spec.durable)) {
        /* What it holds matters more than what the file says. */
        if (queue_amount(queue).count > 0 || queue->consumer_count > 0) {
            log_warning(
                "queue %.*s is in use with another address, routing type or durability than the file gives "
                "it; that changes at a reload or restart when it is empty",
                STR_ARG(spec.name));
            return queue;
        }
        queue_remove(queue);
        queue = NULL;
    }
    if (queue == NULL)
        return queue_establish(address->broker, &spec, &origin, &checked);
    if (!same_definition(queue, &spec, origin.user) && queue_redefine(queue, &spec, &origin, &checked))
        journal_queue(queue);
    return queue;
}

static void deploy_address(struct broker *broker, const struct address_config *declared,
                           struct idmap *deployed)
{
    struct node *address = address_find(broker, declared->name);

    if (address != NULL && address->spec.temporary)
        node_remove(address);
    address = address_ensure(broker, declared->name, declared->routing);
    if (address->spec.auto_created) {
        address->spec.auto_created = false;
        journal_node(address);
    }
    node_store(address);
    idmap_put(deployed, node_id(address), address);
    for (size_t i = 0; i < declared->queue_count; i++) {
        struct queue *queue = deploy_queue(address, &declared->queues[i]);

        if (queue != NULL)
            idmap_put(deployed, queue_id(queue), queue);
    }
}

void divert_remove(struct broker *broker, struct divert *divert)
{
    map_remove(&broker->diverts, divert->config.name);
    list_remove(&divert->link);
    filter_free(&divert->filter);
    config_unref(&divert->source);
    free(divert);
}

static void deploy_divert(struct broker *broker, const struct divert_config *declared)
{
    struct divert *divert = map_get(&broker->diverts, declared->name);
    struct error checked;

    if (divert != NULL)
        divert_remove(broker, divert);
    divert = xmalloc(sizeof(*divert));
    *divert = (struct divert){.config = *declared, .source = config_ref(broker->config)};
    filter_compile(declared->filter, &divert->filter, &checked);
    map_put(&broker->diverts, divert->config.name, divert);
    list_append(&address_ensure(broker, declared->address, 0)->diverts, &divert->link);
}

/* What the file no longer names stays, unless config-delete-* says FORCE. */
static void undeploy(struct broker *broker, const struct idmap *deployed)
{
    uint64_t id = 0;

    for (struct queue *queue; (queue = queue_next(broker, id)) != NULL;) {
        id = queue_id(queue);
        if (queue->origin.configured && idmap_get(deployed, id) == NULL &&
            queue->address->settings.config_delete_queues) {
            log_info("queue %.*s is no longer in the file, and config-delete-queues removes it",
                     STR_ARG(queue->spec.name));
            queue_remove(queue);
        }
    }
    id = 0;
    for (struct node *node; (node = node_next(broker, id)) != NULL;) {
        id = node_id(node);
        list_each_safe (divert, &node->diverts, struct divert, link) {
            if (divert->source != broker->config && node->settings.config_delete_diverts)
                divert_remove(broker, divert);
        }
        if (node->spec.kind == NODE_ADDRESS && !node->spec.auto_created && !node->spec.temporary &&
            idmap_get(deployed, id) == NULL && list_empty(&node->diverts) &&
            node->settings.config_delete_addresses) {
            log_info("address %.*s is not in the file, and config-delete-addresses removes it",
                     STR_ARG(node->spec.name));
            node_remove(node);
        }
    }
}

static void deploy_exchanges(struct broker *broker)
{
    static const struct node_spec built_in[] = {
        {.name = STR_INIT("amq.direct"), .kind = NODE_DIRECT, .durable = true},
        {.name = STR_INIT("amq.fanout"), .kind = NODE_FANOUT, .durable = true},
        {.name = STR_INIT("amq.topic"), .kind = NODE_TOPIC, .durable = true},
        {.name = STR_INIT("amq.headers"), .kind = NODE_HEADERS, .durable = true},
        {.name = STR_INIT("amq.match"), .kind = NODE_HEADERS, .durable = true},
    };

    for (size_t i = 0; i < COUNT_OF(built_in); i++) {
        if (exchange_find(broker, built_in[i].name) == NULL)
            node_store(node_insert(broker, &built_in[i], 0));
    }
}

void deploy(struct broker *broker)
{
    const struct config *config = broker->config;
    struct idmap deployed = {0};

    deploy_exchanges(broker);
    for (size_t i = 0; i < config->address_count; i++)
        deploy_address(broker, &config->addresses[i], &deployed);
    for (size_t i = 0; i < config->divert_count; i++)
        deploy_divert(broker, &config->diverts[i]);
    undeploy(broker, &deployed);
    idmap_free(&deployed);
}
