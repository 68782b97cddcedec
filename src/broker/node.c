/* Addresses and exchanges come and go. */
#include "base/utf.h"
#include "broker/internal.h"

bool name_check(struct str name, const char *what, struct error *error)
{
    if (name.len == 0)
        return error_set(error, ERROR_INVALID, "the %s has no name", what);
    if (name.len > NAME_BYTES_MAX)
        return error_set(error, ERROR_LIMIT, "the %s's name has %zu bytes; the limit is %d", what, name.len,
                         NAME_BYTES_MAX);
    if (!utf8_valid(name) || memchr(name.ptr, '\0', name.len) != NULL)
        return error_set(error, ERROR_INVALID, "the %s's name is not valid UTF-8 text", what);
    return true;
}

static struct node *node_of(struct tree_node *by_id)
{
    return by_id != NULL ? CONTAINER_OF(by_id, struct node, by_id) : NULL;
}

struct node *address_find(struct broker *broker, struct str name)
{
    return map_get(&broker->addresses, name);
}

struct node *exchange_find(struct broker *broker, struct str name)
{
    return map_get(&broker->exchanges, name);
}

struct node *node_by_id(const struct broker *broker, uint64_t id)
{
    return node_of(tree_find(&broker->nodes_by_id, id));
}

struct node *node_next(struct broker *broker, uint64_t after)
{
    return node_of(tree_ceiling(&broker->nodes_by_id, after + 1));
}

uint64_t node_id(const struct node *node)
{
    return node->by_id.key;
}

const struct node_spec *node_spec(const struct node *node)
{
    return &node->spec;
}

const struct settings *address_settings(struct broker *broker, struct str name)
{
    const struct node *address = address_find(broker, name);

    if (address != NULL)
        return &address->settings;
    if (broker->absent_address.ptr == NULL || !str_eq(broker->absent_address, name)) {
        str_free(&broker->absent_address);
        broker->absent_address = str_dup(name);
        config_resolve(broker->config, name, &broker->absent_settings);
    }
    return &broker->absent_settings;
}

void node_apply_settings(struct node *node)
{
    struct settings *settings = &node->settings;

    config_resolve(node->broker->config, node->spec.name, settings);
    if (node->shelter)
        settings_shelter(node->broker->config, node->spec.name, settings);
    node->limited = settings->address_full_policy != FULL_PAGE || settings->page_full_policy != FULL_PAGE;
}

void temporary_announce(struct broker *broker, struct str name, enum routing routing, bool exists)
{
    list_each (watch, &broker->temporary_watches, struct temporary_watch, link)
        watch->changed(watch, name, routing, exists);
}

static bool is_temporary_topic(const struct node *node)
{
    return node->spec.temporary && (node->spec.routing & ROUTING_MULTICAST);
}

void temporary_watch_start(struct broker *broker, struct temporary_watch *watch)
{
    list_each (client, &broker->clients, struct client, link) {
        list_each (node, &client->temporary_nodes, struct node, owner_link) {
            if (is_temporary_topic(node))
                watch->changed(watch, node->spec.name, ROUTING_MULTICAST, true);
        }
        list_each (queue, &client->temporary_queues, struct queue, owner_link) {
            if (queue->spec.routing == ROUTING_ANYCAST)
                watch->changed(watch, queue->spec.name, ROUTING_ANYCAST, true);
        }
    }
    list_append(&broker->temporary_watches, &watch->link);
}

static struct map *names_of(struct broker *broker, enum node_kind kind)
{
    return kind == NODE_ADDRESS ? &broker->addresses : &broker->exchanges;
}

struct node *node_insert(struct broker *broker, const struct node_spec *spec, uint64_t id)
{
    struct node *node = xcalloc(1, sizeof(*node));

    node->by_id.key = id != 0 ? id : broker->last_object_id + 1;
    broker->last_object_id = MAX(broker->last_object_id, node->by_id.key);
    node->broker = broker;
    node->spec = *spec;
    node->spec.name = arena_str(&node->arena, spec->name);
    node->spec.arguments = props_copy(spec->arguments, &node->arena);
    list_init(&node->bindings);
    list_init(&node->inbound);
    list_init(&node->diverts);
    tree_insert(&broker->nodes_by_id, &node->by_id);
    map_put(names_of(broker, spec->kind), node->spec.name, node);
    node_apply_settings(node);
    if (spec->kind == NODE_TOPIC)
        node->keys.syntax = (struct wildcards){.delimiter = '.', .any_words = '#', .single_word = '*'};
    node->wild = spec->kind == NODE_ADDRESS && address_is_wild(broker, spec->name);
    if (node->wild) {
        trie_add(&broker->wild_addresses, node->spec.name, &node->wild_item);
        broker->wild_additions++;
    }
    return node;
}

bool address_is_wild(const struct broker *broker, struct str name)
{
    return broker->wild_addresses.syntax.routing_enabled &&
           name_is_wild(&broker->wild_addresses.syntax, name);
}

void node_store(struct node *node)
{
    if (node->stored || node->spec.temporary)
        return;
    node->stored = true;
    journal_node(node);
}

static void address_add_routing(struct node *address, unsigned routing)
{
    if ((address->spec.routing & routing) == routing)
        return;
    address->spec.routing |= routing;
    journal_node(address);
}

/* An auto-created address is stored only once something durable depends on it. */
struct node *address_ensure(struct broker *broker, struct str name, unsigned routing)
{
    struct node *address = address_find(broker, name);

    if (address == NULL)
        return node_insert(broker,
                           &(struct node_spec){.name = name, .routing = routing, .auto_created = true}, 0);
    address_add_routing(address, routing);
    return address;
}

struct node *address_auto_create(struct session *session, struct str name, enum routing routing,
                                 struct error *error)
{
    struct broker *broker = session_broker(session);
    struct node *address = address_find(broker, name);

    if (address != NULL && (address->spec.routing & routing) == routing)
        return address;
    if (address_settings(broker, name)->auto_create_addresses) {
        bool allowed = name_check(name, "address", error) &&
                       session_may(session, PERMISSION_CREATE_ADDRESS, name, STR(""), error);

        return allowed ? address_ensure(broker, name, routing) : NULL;
    }
    if (address == NULL)
        error_set(error, ERROR_NO_ADDRESS, "address '%.*s' does not exist, and auto-create-addresses is off",
                  STR_ARG(name));
    else
        error_set(error, ERROR_MISMATCH, "address '%.*s' is not %s, and auto-create-addresses is off",
                  STR_ARG(name), routing == ROUTING_ANYCAST ? "anycast" : "multicast");
    return NULL;
}

static const char *kind_name(enum node_kind kind)
{
    return kind == NODE_ADDRESS ? "address" : "exchange";
}

static bool node_check(struct session *session, const struct node_spec *spec, struct error *error)
{
    struct str alternate = props_text(spec->arguments, STR("alternate-exchange"));

    return name_check(spec->name, kind_name(spec->kind), error) &&
           session_may(session, PERMISSION_CREATE_ADDRESS, spec->name, STR(""), error) &&
           (alternate.len == 0 || session_may(session, PERMISSION_SEND, alternate, STR(""), error));
}

struct node *node_create(struct session *session, const struct node_spec *spec, struct error *error)
{
    struct broker *broker = session_broker(session);
    struct node *node = map_get(names_of(broker, spec->kind), spec->name);

    if (!node_check(session, spec, error))
        return NULL;
    if (node != NULL) {
        broker->wrote = true;
        if (spec->kind != NODE_ADDRESS || (node->spec.routing & spec->routing) == spec->routing) {
            error_set(error, ERROR_EXISTS, "%s '%.*s' exists already", kind_name(spec->kind),
                      STR_ARG(spec->name));
            return NULL;
        }
        address_add_routing(node, spec->routing);
        return node;
    }
    node = node_insert(broker, spec, 0);
    if (spec->kind == NODE_ADDRESS && spec->routing == 0)
        node->spec.routing = node->settings.default_address_routing;
    if (spec->temporary) {
        node->owner = session->client;
        list_append(&session->client->temporary_nodes, &node->owner_link);
    }
    if (spec->kind == NODE_ADDRESS ? !spec->auto_created : spec->durable)
        node_store(node);
    if (is_temporary_topic(node))
        temporary_announce(broker, node->spec.name, ROUTING_MULTICAST, true);
    return node;
}

bool temporary_create(struct session *session, struct str name, enum routing routing, struct error *error)
{
    struct queue_spec queue = {.name = name, .routing = routing, .temporary = true};
    struct node_spec topic = {.name = name, .routing = routing, .temporary = true};

    return routing == ROUTING_ANYCAST ? queue_create(session, &queue, error) != NULL
                                      : node_create(session, &topic, error) != NULL;
}

void node_remove(struct node *node)
{
    struct broker *broker = node->broker;

    if (node->going)
        return;
    node->going = true;
    for (struct binding *binding;
         (binding = list_first(&node->bindings, struct binding, source_link)) != NULL;) {
        if (node->spec.kind == NODE_ADDRESS)
            queue_remove(binding->spec.queue);
        else
            binding_erase(binding);
    }
    bindings_erase_inbound(&node->inbound);
    for (struct divert *divert; (divert = list_pop(&node->diverts, struct divert, link)) != NULL;)
        divert_remove(broker, divert);
    journal_node_gone(node);
    if (is_temporary_topic(node))
        temporary_announce(broker, node->spec.name, ROUTING_MULTICAST, false);
    trie_remove(&broker->wild_addresses, &node->wild_item);
    map_remove(names_of(broker, node->spec.kind), node->spec.name);
    tree_remove(&broker->nodes_by_id, &node->by_id);
    list_remove(&node->owner_link);
    duplicates_free(&node->duplicates);
    arena_free(&node->arena);
    free(node);
}

bool node_delete(struct session *session, struct node *node, bool force, struct error *error)
{
    const struct node_spec *spec = &node->spec;
    bool address = spec->kind == NODE_ADDRESS;

    if (node->owner != NULL && node->owner != session->client)
        return error_set(error, ERROR_LOCKED, "address '%.*s' belongs to another connection",
                         STR_ARG(spec->name));
    if (node->owner == NULL && !session_may(session, PERMISSION_DELETE_ADDRESS, spec->name, STR(""), error))
        return false;
    if (!address && str_starts(spec->name, STR("amq.")))
        return error_set(error, ERROR_DENIED, "exchange '%.*s' is built in", STR_ARG(spec->name));
    if (!list_empty(&node->diverts))
        return error_set(error, ERROR_IN_USE, "address '%.*s' has a divert", STR_ARG(spec->name));
    if (!force && !list_empty(&node->bindings))
        return error_set(error, ERROR_IN_USE, "%s '%.*s' still has %s", kind_name(spec->kind),
                         STR_ARG(spec->name), address ? "queues" : "bindings");
    list_each (binding, &node->bindings, struct binding, source_link) {
        if (address && node->owner == NULL && !queue_may_delete(session, binding->spec.queue, error))
            return false;
    }
    node_remove(node);
    return true;
}
