/* Turns the name that a producer or a consumer gives into an address or a queue, creating what the settings
 * and its permissions allow. */
#include "broker/internal.h"
#include "message/full_name.h"

static struct queue *queue_auto_create(struct session *session, struct queue_spec spec, struct error *error)
{
    if (!address_settings(session_broker(session), spec.address)->auto_create_queues) {
        error_set(error, ERROR_NO_QUEUE, "queue '%.*s' does not exist, and auto-create-queues is off",
                  STR_ARG(spec.name));
        return NULL;
    }
    spec.durable = spec.auto_created = true;
    return queue_create(session, &spec, error);
}

static struct queue *queue_on(struct session *session, const struct queue_spec *spec, struct error *error)
{
    struct queue *queue = map_get(&session_broker(session)->queues, spec->name);

    if (queue == NULL)
        return queue_auto_create(session, *spec, error);
    if (str_eq(queue->spec.address, spec->address))
        return queue;
    error_set(error, ERROR_NO_QUEUE, "queue '%.*s' is not on address '%.*s'", STR_ARG(spec->name),
              STR_ARG(spec->address));
    return NULL;
}

static enum routing sole_routing(const struct node *address)
{
    unsigned routing = address->spec.routing;

    return routing == ROUTING_ANYCAST || routing == ROUTING_MULTICAST ? (enum routing)routing : ROUTING_UNSET;
}

/* For a name that does not say what it is: what the address is, or else what a new one would be. */
static enum routing likely_routing(struct broker *broker, struct str name)
{
    const struct node *address = address_find(broker, name);

    if (address != NULL && address->spec.routing != 0)
        return sole_routing(address);
    return address_settings(broker, name)->default_address_routing;
}

static bool has_divert(const struct node *address)
{
    return address != NULL && !list_empty(&address->diverts);
}

static bool auto_create_for_send(struct session *session, struct destination *destination,
                                 enum routing routing, struct error *error)
{
    struct broker *broker = session_broker(session);
    struct node *address = destination->node;
    struct str name = destination->address;

    if (routing == ROUTING_UNSET)
        routing = likely_routing(broker, name);
    if (routing == ROUTING_ANYCAST && (address == NULL || address->anycast_queues == 0)) {
        struct queue_spec spec = {.name = name, .address = name, .routing = routing};

        /* An address that only diverts needs no queue. */
        if (queue_on(session, &spec, error) == NULL && !has_divert(address))
            return false;
    } else if (routing != ROUTING_UNSET && address_auto_create(session, name, routing, error) == NULL) {
        return has_divert(address);
    }
    destination->node = address_find(broker, name);
    return true;
}

static bool is_ready_for(const struct node *address, enum routing routing)
{
    if (address == NULL)
        return false;
    if (routing == ROUTING_MULTICAST)
        return address->spec.routing & ROUTING_MULTICAST;
    return address->anycast_queues > 0 ||
           (routing == ROUTING_UNSET && (address->spec.routing & ROUTING_MULTICAST));
}

static bool resolve_queue(struct session *session, struct destination *destination, struct str queue_name,
                          enum routing routing, bool auto_create, struct error *error)
{
    struct broker *broker = session_broker(session);
    struct queue_spec spec = {.name = queue_name, .address = destination->address, .routing = routing};

    if (routing == ROUTING_UNSET)
        spec.routing = likely_routing(broker, spec.address);
    if (!auto_create && map_get(&broker->queues, queue_name) == NULL)
        return error_set(error, ERROR_NO_QUEUE, "queue '%.*s' does not exist", STR_ARG(queue_name));
    destination->queue = queue_on(session, &spec, error);
    if (destination->queue == NULL)
        return false;
    destination->node = destination->queue->address;
    return true;
}

bool destination_resolve(struct session *session, struct str name, enum routing routing, bool auto_create,
                         struct destination *destination_r, struct error *error)
{
    struct broker *broker = session_broker(session);
    struct str queue_name = STR("");

    *destination_r = (struct destination){.address = name, .node = address_find(broker, name)};
    if (destination_r->node != NULL)
        prefetch_object(destination_r->node, sizeof(struct node));
    if (destination_r->node == NULL &&
        str_cut(name, FULL_NAME_SEPARATOR, &destination_r->address, &queue_name))
        destination_r->node = address_find(broker, destination_r->address);
    if (destination_r->node == NULL && !name_check(destination_r->address, "address", error))
        return false;
    if (!session_may(session, PERMISSION_SEND, destination_r->address, queue_name, error))
        return false;
    if (queue_name.len > 0)
        return resolve_queue(session, destination_r, queue_name, routing, auto_create, error);
    if (destination_r->node != NULL ? destination_r->node->wild
                                    : address_is_wild(broker, destination_r->address))
        return error_set(error, ERROR_INVALID, "'%.*s' is a wildcard, which cannot be sent to",
                         STR_ARG(name));
    return !auto_create || is_ready_for(destination_r->node, routing) ||
           auto_create_for_send(session, destination_r, routing, error);
}

bool address_prepare(struct session *session, struct str name, enum routing *routing, struct error *error)
{
    struct destination destination;

    if (!destination_resolve(session, name, *routing, true, &destination, error))
        return false;
    if (*routing == ROUTING_UNSET && destination.node != NULL)
        *routing =
            destination.queue != NULL ? destination.queue->spec.routing : sole_routing(destination.node);
    return true;
}

static void put_escaped(struct buf *buf, struct str text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '.' || text.ptr[i] == '\\')
            buf_put_u8(buf, '\\');
        buf_put_u8(buf, (uint8_t)text.ptr[i]);
    }
}

void subscription_put_name(struct buf *buf, struct str client_id, struct str name, bool durable)
{
    if (!durable)
        buf_put_str(buf, STR("nonDurable."));
    if (client_id.len > 0) {
        put_escaped(buf, client_id);
        buf_put_u8(buf, '.');
    }
    put_escaped(buf, name);
}

static struct queue *named_subscription(struct session *session, const struct subscription *subscription,
                                        struct queue_spec *spec, struct error *error)
{
    struct queue *queue = map_get(&session_broker(session)->queues, spec->name);
    bool same = queue != NULL && str_eq(queue->spec.address, spec->address) &&
                (queue->origin.configured || str_eq(queue->spec.filter, spec->filter));

    if (queue != NULL && queue->consumer_count > 0 && !(same && subscription->shared)) {
        error_set(error, ERROR_IN_USE, "subscription '%.*s' is in use", STR_ARG(spec->name));
        return NULL;
    }
    if (same)
        return queue;
    if (queue != NULL && (queue->spec.routing != ROUTING_MULTICAST || queue->origin.configured)) {
        error_set(error, ERROR_EXISTS, "queue '%.*s' exists, and is no subscription", STR_ARG(spec->name));
        return NULL;
    }
    spec->durable = subscription->durable;
    spec->transient = !subscription->durable;
    /* The old one goes only if the new one can come. */
    if (queue != NULL && !(queue_check(session, spec, error) && queue_delete(session, queue, error)))
        return NULL;
    return queue_create(session, spec, error);
}

static struct queue *topic_subscription(struct session *session, const struct subscription *subscription,
                                        struct error *error)
{
    struct queue_spec spec = {.name = subscription->queue_name,
                              .address = subscription->destination,
                              .routing = ROUTING_MULTICAST,
                              .filter = subscription->filter,
                              .attributes = subscription->attributes};
    char name[UUID_TEXT_SIZE];

    if (!session_may(session, PERMISSION_CONSUME, spec.address, spec.name, error))
        return NULL;
    if (spec.name.len > 0)
        return named_subscription(session, subscription, &spec, error);
    spec.name = uuid_generate(&session_broker(session)->runtime->random, name);
    spec.temporary = true;

    struct queue *queue = queue_create(session, &spec, error);

    if (queue != NULL)
        queue->made_for_consumer = true;
    return queue;
}

/* The queue of that name, or else the first anycast queue of that address. */
static struct queue *anycast_queue(struct broker *broker, struct str name)
{
    struct queue *queue = map_get(&broker->queues, name);
    const struct node *address = address_find(broker, name);

    if (address == NULL || (queue != NULL && queue->address == address))
        return queue;
    list_each (binding, &address->bindings, struct binding, source_link) {
        if (binding->spec.queue->spec.routing == ROUTING_ANYCAST)
            return binding->spec.queue;
    }
    return queue;
}

struct queue *queue_for_subscription(struct session *session, const struct subscription *subscription,
                                     struct str *filter_r, struct error *error)
{
    struct broker *broker = session_broker(session);
    struct queue_spec spec = {.routing = subscription->routing, .attributes = subscription->attributes};
    bool qualified = str_cut(subscription->destination, FULL_NAME_SEPARATOR, &spec.address, &spec.name);
    struct queue *queue = qualified ? NULL : anycast_queue(broker, spec.address);

    *filter_r = subscription->filter;
    if (!name_check(spec.address, "destination", error))
        return NULL;
    if (spec.routing == ROUTING_UNSET && queue != NULL &&
        (queue->spec.routing == ROUTING_ANYCAST || address_find(broker, spec.address) == NULL))
        return queue;
    if (spec.routing == ROUTING_UNSET)
        spec.routing = likely_routing(broker, spec.address);
    if (!qualified && spec.routing != ROUTING_ANYCAST) {
        *filter_r = STR("");
        return topic_subscription(session, subscription, error);
    }
    if (queue != NULL)
        return queue;
    if (!qualified)
        spec.name = spec.address;
    if (map_get(&broker->queues, spec.name) == NULL &&
        !session_may(session, PERMISSION_CONSUME, spec.address, spec.name, error) &&
        !session_may(session, PERMISSION_BROWSE, spec.address, spec.name, error))
        return NULL;
    return queue_on(session, &spec, error);
}
