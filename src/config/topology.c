/* The addresses, queues and diverts that the file declares. */
#include "config/loader.h"
#include "message/filter.h"

/* An address while its queues, which may be declared in several places, are being gathered. */
struct gathered {
    struct address_config config;
    struct queue_config *queues;
    size_t capacity;
    struct list link;
};

struct topology {
    struct loader *loader;
    struct list addresses;
    struct map by_name;
    struct map names; /* of queues and diverts, which share them */
};

static struct gathered *declare_address(struct topology *topology, struct str name, enum routing routing)
{
    struct gathered *address = map_get(&topology->by_name, name);

    if (address == NULL) {
        address = xcalloc(1, sizeof(*address));
        address->config.name = name;
        map_put(&topology->by_name, name, address);
        list_append(&topology->addresses, &address->link);
    }
    address->config.routing |= routing;
    return address;
}

static bool claim_name(struct topology *topology, struct node *node)
{
    struct str name = node_text(node, "@name");
    const struct node *earlier = map_get(&topology->names, name);

    if (earlier != NULL)
        loader_report(topology->loader, FINDING_WARNING, node,
                      "ignored: the <%s> at %s:%d has this name already", earlier->name, earlier->file,
                      earlier->line);
    else
        map_put(&topology->names, name, node);
    return earlier == NULL;
}

static struct str load_filter(struct loader *loader, const struct node *node)
{
    struct str text = node_text(node, "@string");
    struct error error;

    if (!filter_check(text, &error))
        loader_report(loader, FINDING_ERROR, node, "%s", error.text);
    return text;
}

static struct props load_attributes(struct loader *loader, const struct node *queue)
{
    enum {
        WITH_FALLBACK = 2,
    };
    struct property *items = arena_alloc(loader->arena, (node_count(queue) + WITH_FALLBACK) * sizeof(*items));
    size_t count = 0;

    for (const struct rule *rule = rules_queue; rule->name != NULL; rule++) {
        const struct node *node = node_child(queue, rule->name);
        struct str text = node != NULL ? node->text : str_from(rule->fallback);

        if (rule->name[0] != '@' || rule->size > 0 || text.ptr == NULL)
            continue;
        if (node != NULL && rule->kind == KIND_BOOL)
            text = node->integer ? STR("true") : STR("false");
        items[count++] = (struct property){str_from(rule->name + 1), value_string(text)};
    }
    return (struct props){items, count};
}

static void declare_queue(struct topology *topology, struct node *node, struct str address_name,
                          enum routing routing)
{
    struct loader *loader = topology->loader;
    const struct node *filter = node_child(node, "filter");

    if (node->rule == NULL || !claim_name(topology, node))
        return;
    struct gathered *address = declare_address(topology, address_name, routing);
    struct queue_config queue = {
        .routing = routing,
        .filter = load_filter(loader, filter != NULL ? filter : node_child(node, "selector")),
        .attributes = load_attributes(loader, node),
    };

    rules_fill(rules_queue, node, &queue, loader->arena);
    address->queues =
        array_grow(address->queues, &address->capacity, address->config.queue_count + 1, sizeof(queue));
    address->queues[address->config.queue_count++] = queue;
}

static void load_address(struct topology *topology, const struct node *node)
{
    struct str name = node_text(node, "@name");

    declare_address(topology, name, ROUTING_UNSET);
    node_each (group, node) {
        enum routing routing = node_is(group, "anycast") ? ROUTING_ANYCAST : ROUTING_MULTICAST;

        if (group->rule == NULL || group->rule->kind != KIND_GROUP)
            continue;
        declare_address(topology, name, routing);
        node_each (queue, group) {
            const struct node *stated = node_child(queue, "address");

            if (stated != NULL && !str_eq(stated->text, name))
                loader_report(topology->loader, FINDING_ERROR, stated, "the queue lies in the address \"%s\"",
                              name.ptr);
            declare_queue(topology, queue, name, routing);
        }
    }
}

/* <queues> and <jms>, from before Artemis had <addresses>. */
static void load_old_sections(struct topology *topology)
{
    node_each (node, node_child(topology->loader->core, "queues")) {
        struct str address = node_text(node, "address");

        declare_queue(topology, node, address.len > 0 ? address : node_text(node, "@name"),
                      ROUTING_MULTICAST);
    }
    node_each (node, node_child(topology->loader->root, "jms")) {
        if (node_is(node, "queue"))
            declare_queue(topology, node, node_text(node, "@name"), ROUTING_ANYCAST);
        else if (node_is(node, "topic"))
            declare_address(topology, node_text(node, "@name"), ROUTING_MULTICAST);
    }
}

static void load_diverts(struct topology *topology)
{
    struct loader *loader = topology->loader;
    const struct node *parent = node_child(loader->core, "diverts");
    struct divert_config *diverts = arena_alloc(loader->arena, node_count(parent) * sizeof(*diverts));

    loader->config->diverts = diverts;
    node_each (node, parent) {
        if (node->rule == NULL || !claim_name(topology, node))
            continue;
        struct divert_config *divert = &diverts[loader->config->divert_count++];
        const struct node *forwarding = node_child(node, "forwarding-address");

        rules_fill(rules_divert, node, divert, loader->arena);
        divert->pass_routing = str_is(node_text(node, "routing-type"), "PASS");
        divert->filter = load_filter(loader, node_child(node, "filter"));
        if (forwarding != NULL && divert->forwarding_addresses.count == 0)
            loader_report(loader, FINDING_ERROR, forwarding, "must not be empty");
    }
}

static void publish_addresses(struct topology *topology)
{
    struct loader *loader = topology->loader;
    struct address_config *addresses =
        arena_alloc(loader->arena, map_count(&topology->by_name) * sizeof(*addresses));
    struct gathered *address;

    loader->config->addresses = addresses;
    while ((address = list_pop(&topology->addresses, struct gathered, link)) != NULL) {
        struct queue_config *queues =
            arena_alloc(loader->arena, address->config.queue_count * sizeof(*queues));

        for (size_t i = 0; i < address->config.queue_count; i++)
            queues[i] = address->queues[i];
        address->config.queues = queues;
        addresses[loader->config->address_count++] = address->config;
        free(address->queues);
        free(address);
    }
}

void topology_load(struct loader *loader)
{
    struct topology topology = {.loader = loader};

    list_init(&topology.addresses);
    node_each (node, node_child(loader->core, "addresses")) {
        if (node->rule != NULL)
            load_address(&topology, node);
    }
    load_old_sections(&topology);
    load_diverts(&topology);
    publish_addresses(&topology);
    map_free(&topology.by_name);
    map_free(&topology.names);
}
