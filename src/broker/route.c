/* Finds the queues for a message: through addresses, their wildcards and diverts, or through exchanges. */
#include "broker/internal.h"
#include "message/full_name.h"

/* Passes a message through the addresses that match one name. */
struct address_walk {
    struct route *route;
    struct message *message;
    bool exclusive_diverts; /* this pass runs only those */
    bool diverted;
    bool wild_matched;
};

/* Exchanges may be bound in circles, so each is visited once, from a list. */
struct exchange_walk {
    struct route *route;
    struct message *message;
    uint64_t stamp;
    struct node **waiting;
    size_t count;
    size_t capacity;
    bool matched;
};

void route_init(struct route *route, struct broker *broker)
{
    route->broker = broker;
    route->targets = route->few;
    route->count = 0;
    route->capacity = COUNT_OF(route->few);
    route->deliver_at_ms = 0;
}

void route_free(struct route *route)
{
    for (size_t i = 0; i < route->count; i++)
        message_unref(&route->targets[i].message);
    if (route->targets != route->few)
        free(route->targets);
}

void route_add(struct route *route, struct queue *queue, struct message *message)
{
    if (route->count == route->capacity) {
        bool was_few = route->targets == route->few;

        route->targets = array_grow(was_few ? NULL : route->targets, &route->capacity, route->count + 1,
                                    sizeof(*route->targets));
        if (was_few)
            memcpy(route->targets, route->few, sizeof(route->few));
    }
    route->targets[route->count++] = (struct route_target){queue, message_ref(message)};
}

static bool queue_takes(const struct queue *queue, struct message *message)
{
    return queue->policy.enabled && !(queue->policy.purge_on_no_consumers && queue->consumer_count == 0) &&
           (queue->filter == NULL || filter_matches(queue->filter, message));
}

void route_to_queue(struct route *route, struct queue *queue, struct message *message)
{
    if (queue_takes(queue, message))
        route_add(route, queue, message);
}

/* Lower is better: queues with consumers come first, and among equals the next in turn. */
static int anycast_rank(const struct queue *queue)
{
    return (queue->consumer_count == 0) * 2 + (queue->by_id.key <= queue->address->last_anycast_id);
}

/* Takes no look at the queue, which would wait for the first of its cache lines. */
static void queue_prefetch(struct broker *broker, const struct queue *queue, uint8_t priority)
{
    if ((uintptr_t)queue == broker->last_prefetched)
        return;
    broker->last_prefetched = (uintptr_t)queue;
    prefetch_object(queue, offsetof(struct queue, levels));
    prefetch_object(&queue->levels[PRIORITY_COUNT - 1 - MIN(priority, PRIORITY_COUNT - 1)],
                    sizeof(struct level));
}

void route_prefetch(const struct node *address, uint8_t priority)
{
    const struct binding *first = list_first(&address->bindings, struct binding, source_link);

    if (first != NULL)
        queue_prefetch(address->broker, CONTAINER_OF(first, struct queue, binding), priority);
}

static void route_to_queues(struct route *route, struct node *address, struct message *message)
{
    enum routing routing = message->headers.routing;
    struct queue *anycast = NULL;

    list_each (binding, &address->bindings, struct binding, source_link) {
        struct queue *queue = CONTAINER_OF(binding, struct queue, binding);

        queue_prefetch(route->broker, queue, message->headers.priority);
        if (routing != ROUTING_UNSET && routing != queue->spec.routing)
            continue;
        if (queue->spec.routing == ROUTING_MULTICAST)
            route_to_queue(route, queue, message);
        else if ((anycast == NULL || anycast_rank(queue) < anycast_rank(anycast)) &&
                 queue_takes(queue, message))
            anycast = queue;
    }
    if (anycast != NULL) {
        address->last_anycast_id = anycast->by_id.key;
        route_add(route, anycast, message);
    }
}

static void route_through_divert(struct route *route, struct divert *divert, struct message *message)
{
    divert->routing = true;
    for (size_t i = 0; i < divert->config.forwarding_addresses.count; i++) {
        struct full_name to = full_name_cut(divert->config.forwarding_addresses.items[i]);
        struct message *copy = letter_for_divert(route->broker, message, divert, to.address);
        struct queue *queue = to.qualified ? map_get(&route->broker->queues, to.queue) : NULL;

        if (queue != NULL)
            route_to_queue(route, queue, copy);
        else if (!to.qualified)
            route_to_address(route, address_find(route->broker, to.address), copy);
        message_unref(&copy);
    }
    divert->routing = false;
}

static void walk_address(struct address_walk *walk, struct node *address)
{
    if (!walk->exclusive_diverts)
        route_to_queues(walk->route, address, walk->message);
    list_each (divert, &address->diverts, struct divert, link) {
        if (divert->config.exclusive != walk->exclusive_diverts || divert->routing ||
            (divert->filter != NULL && !filter_matches(divert->filter, walk->message)))
            continue;
        walk->diverted = true;
        route_through_divert(walk->route, divert, walk->message);
    }
}

static void walk_wild_address(struct trie_item *item, void *context)
{
    struct address_walk *walk = context;

    walk->wild_matched = true;
    walk_address(walk, CONTAINER_OF(item, struct node, wild_item));
}

static void walk_addresses(struct address_walk *walk, struct node *address)
{
    struct broker *broker = walk->route->broker;
    struct str name = walk->message->headers.address;

    if (address != NULL && !address->wild)
        walk_address(walk, address);
    if (broker->wild_addresses.root == NULL)
        return;
    bool named = address != NULL && str_eq(name, address->spec.name);

    if (named && address->unmatched_at == broker->wild_additions)
        return;
    trie_match(&broker->wild_addresses, name, walk_wild_address, walk);
    if (named && !walk->wild_matched)
        address->unmatched_at = broker->wild_additions;
}

void route_to_address(struct route *route, struct node *address, struct message *message)
{
    struct address_walk walk = {.route = route, .message = message, .exclusive_diverts = true};

    if (map_count(&route->broker->diverts) > 0)
        walk_addresses(&walk, address);
    walk.exclusive_diverts = false;
    if (!walk.diverted)
        walk_addresses(&walk, address);
}

static void reach_queue(struct exchange_walk *walk, struct queue *queue)
{
    if (queue == NULL || queue->route_stamp == walk->stamp)
        return;
    queue->route_stamp = walk->stamp;
    route_to_queue(walk->route, queue, walk->message);
}

static void reach_exchange(struct exchange_walk *walk, struct node *exchange)
{
    if (exchange == NULL || exchange->route_stamp == walk->stamp)
        return;
    exchange->route_stamp = walk->stamp;
    walk->waiting = array_grow(walk->waiting, &walk->capacity, walk->count + 1, sizeof(void *));
    walk->waiting[walk->count++] = exchange;
}

static void follow_binding(struct trie_item *item, void *context)
{
    struct exchange_walk *walk = context;
    const struct binding *binding = CONTAINER_OF(item, struct binding, key_item);

    walk->matched = true;
    reach_queue(walk, binding->spec.queue);
    reach_exchange(walk, binding->spec.exchange);
}

/* RabbitMQ's rules: arguments that start with x- count only on request, and a void one asks for presence. */
static bool headers_match(struct props arguments, struct message *message)
{
    struct str mode = props_text(arguments, STR("x-match"));
    bool any = str_starts(mode, STR("any"));
    bool with_x = str_is(mode, "any-with-x") || str_is(mode, "all-with-x");

    for (size_t i = 0; i < arguments.count; i++) {
        const struct property *wanted = &arguments.items[i];

        if (str_is(wanted->name, "x-match") || (!with_x && str_starts(wanted->name, STR("x-"))))
            continue;

        const struct value *value = message_property(message, wanted->name);
        bool matches =
            value != NULL && (wanted->value.type == VALUE_NULL || value_equal(value, &wanted->value));

        if (matches == any)
            return any;
    }
    return !any;
}

static void walk_exchange(struct exchange_walk *walk, struct node *exchange, struct names more_keys)
{
    struct broker *broker = exchange->broker;
    enum node_kind kind = exchange->spec.kind;
    int64_t delay_ms;

    walk->matched = false;
    if (kind == NODE_DIRECT || kind == NODE_TOPIC) {
        trie_match(&exchange->keys, walk->message->headers.address, follow_binding, walk);
        for (size_t i = 0; i < more_keys.count; i++)
            trie_match(&exchange->keys, more_keys.items[i], follow_binding, walk);
    } else {
        list_each (binding, &exchange->bindings, struct binding, source_link) {
            if (kind == NODE_FANOUT || headers_match(binding->spec.arguments, walk->message))
                follow_binding(&binding->key_item, walk);
        }
    }
    if (!walk->matched)
        reach_exchange(
            walk, exchange_find(broker, props_text(exchange->spec.arguments, STR("alternate-exchange"))));
    if (exchange->spec.delayed && value_to_int(message_property(walk->message, STR("x-delay")), &delay_ms) &&
        delay_ms > 0)
        walk->route->deliver_at_ms = add_saturating(broker->runtime->wall_ms, delay_ms);
}

void route_to_exchange(struct route *route, struct node *exchange, struct message *message,
                       struct names more_keys)
{
    struct exchange_walk walk = {.route = route, .message = message, .stamp = ++route->broker->route_stamp};

    if (exchange == NULL) {
        reach_queue(&walk, map_get(&route->broker->queues, message->headers.address));
        for (size_t i = 0; i < more_keys.count; i++)
            reach_queue(&walk, map_get(&route->broker->queues, more_keys.items[i]));
        return;
    }
    exchange->route_stamp = walk.stamp;
    walk_exchange(&walk, exchange, more_keys);
    while (walk.count > 0)
        walk_exchange(&walk, walk.waiting[--walk.count], more_keys);
    free(walk.waiting);
}
