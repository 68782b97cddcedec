/* Queues come and go. */
#include "broker/internal.h"
#include "message/full_name.h"

#include <inttypes.h>

static struct queue *queue_of(struct tree_node *by_id)
{
    return by_id != NULL ? CONTAINER_OF(by_id, struct queue, by_id) : NULL;
}

struct queue *queue_find(struct broker *broker, struct str name)
{
    struct queue *queue = map_get(&broker->queues, name);

    if (queue != NULL)
        return queue;
    struct full_name parts = full_name_cut(name);

    queue = parts.qualified ? map_get(&broker->queues, parts.queue) : NULL;
    return queue != NULL && str_eq(queue->spec.address, parts.address) ? queue : NULL;
}

struct queue *queue_by_id(const struct broker *broker, uint64_t id)
{
    return queue_of(tree_find(&broker->queues_by_id, id));
}

struct queue *queue_next(struct broker *broker, uint64_t after)
{
    return queue_of(tree_ceiling(&broker->queues_by_id, after + 1));
}

uint64_t queue_id(const struct queue *queue)
{
    return queue->by_id.key;
}

const struct queue_spec *queue_spec(const struct queue *queue)
{
    return &queue->spec;
}

const struct queue_policy *queue_policy(const struct queue *queue)
{
    return &queue->policy;
}

static void address_review_shelter(struct node *address)
{
    const struct binding *first = list_first(&address->bindings, struct binding, source_link);
    bool shelter = first != NULL && first->spec.queue->origin.shelter;

    if (shelter != address->shelter) {
        address->shelter = shelter;
        node_apply_settings(address);
    }
}

/* The arguments may point into the queue's present definition. */
static void queue_define(struct queue *queue, const struct queue_spec *spec,
                         const struct queue_origin *origin, struct filter *filter)
{
    struct arena former = queue->arena;

    holdings_add(queue->broker, queue->origin.user, 0, -1);
    holdings_add(queue->broker, origin->user, 0, 1);
    queue->arena = (struct arena){0};
    queue->spec.filter = arena_str(&queue->arena, spec->filter);
    queue->spec.attributes = props_copy(spec->attributes, &queue->arena);
    queue->spec.auto_created = spec->auto_created;
    queue->origin =
        (struct queue_origin){origin->configured, origin->shelter, arena_str(&queue->arena, origin->guard),
                              arena_str(&queue->arena, origin->user)};
    filter_free(&queue->filter);
    queue->filter = filter;
    queue->screened = queue->address->wild || address_is_wild(queue->broker, queue->origin.guard);
    address_review_shelter(queue->address);
    queue_apply_policy(queue);
    arena_free(&former);
}

static bool compile(const struct queue_spec *spec, struct filter **filter_r, struct error *error)
{
    struct queue_policy policy;

    return policy_read(spec->attributes, &policy, error) && filter_compile(spec->filter, filter_r, error);
}

bool queue_redefine(struct queue *queue, const struct queue_spec *spec, const struct queue_origin *origin,
                    struct error *error)
{
    struct filter *filter;

    if (!compile(spec, &filter, error))
        return false;
    queue_define(queue, spec, origin, filter);
    return true;
}

static struct queue *queue_allocate(struct broker *broker)
{
    struct queue *queue = xcalloc(1, sizeof(*queue));

    queue->broker = queue->backlog.broker = broker;
    queue->refs = 1;
    queue->expires_ms = NEVER;
    list_init(&queue->inbound);
    list_init(&queue->held);
    list_init(&queue->consumers);
    list_init(&queue->awake);
    list_init(&queue->unserved);
    list_init(&queue->scans);
    for (unsigned i = 0; i < PRIORITY_COUNT; i++)
        queue->levels[i].last_key = queue->levels[i].mark = level_start(i);
    return queue;
}

struct queue *queue_insert(struct node *address, const struct queue_spec *spec,
                           const struct queue_origin *origin, uint64_t id, struct error *error)
{
    struct broker *broker = address->broker;
    struct filter *filter;

    if (!compile(spec, &filter, error))
        return NULL;

    struct queue *queue = queue_allocate(broker);

    queue->by_id.key = id != 0 ? id : broker->last_object_id + 1;
    broker->last_object_id = MAX(broker->last_object_id, queue->by_id.key);
    queue->spec = *spec;
    queue->spec.name = str_dup(spec->name);
    queue->spec.address = str_dup(address->spec.name);
    queue->spec.durable = spec->durable && !spec->temporary && !address->spec.temporary;
    queue->address = address;
    queue->binding.spec = (struct binding_spec){.source = address, .queue = queue};
    list_append(&address->bindings, &queue->binding.source_link);
    address->anycast_queues += spec->routing == ROUTING_ANYCAST;
    address->used = true;
    map_put(&broker->queues, queue->spec.name, queue);
    tree_insert(&broker->queues_by_id, &queue->by_id);
    queue_define(queue, spec, origin, filter);
    return queue;
}

/* Fills in the address and the routing type where they are left open. */
static struct queue_spec complete_spec(struct broker *broker, const struct queue_spec *given)
{
    struct queue_spec spec = *given;

    if (spec.address.len == 0)
        spec.address = spec.name;
    if (spec.routing == ROUTING_UNSET)
        spec.routing = address_settings(broker, spec.address)->default_queue_routing;
    return spec;
}

struct queue *queue_establish(struct broker *broker, const struct queue_spec *given,
                              const struct queue_origin *origin, struct error *error)
{
    struct queue_spec spec = complete_spec(broker, given);
    struct queue *queue =
        queue_insert(address_ensure(broker, spec.address, spec.routing), &spec, origin, 0, error);

    if (queue != NULL && queue->spec.durable) {
        node_store(queue->address);
        journal_queue(queue);
    }
    if (queue != NULL)
        upkeep_note_use(queue);
    return queue;
}

/* Whoever sets a dead-letter exchange takes from the queue, and sends through it. With the default exchange
 * and no key of its own, that reaches whichever queue a message names; and on a wildcard address it would
 * forward messages that its owner may not read. */
static bool may_set_attributes(struct session *session, const struct queue_spec *spec, struct error *error)
{
    struct broker *broker = session_broker(session);
    struct queue_policy policy;

    if (!policy_read(spec->attributes, &policy, error))
        return false;
    if (policy.dead_letter_exchange.ptr == NULL)
        return true;
    if (!session_may(session, PERMISSION_CONSUME, spec->address, spec->name, error))
        return false;
    if (address_is_wild(broker, spec->address) ||
        (policy.dead_letter_exchange.len == 0 && policy.dead_letter_key.ptr == NULL))
        return session_may(session, PERMISSION_MANAGE, broker->config->management_address, STR(""), error);
    if (policy.dead_letter_exchange.len > 0)
        return session_may(session, PERMISSION_SEND, policy.dead_letter_exchange, STR(""), error);

    const struct queue *target = map_get(&broker->queues, policy.dead_letter_key);

    return target != NULL ? queue_may(session, PERMISSION_SEND, target, error)
                          : session_may(session, PERMISSION_SEND, policy.dead_letter_key, STR(""), error);
}

static bool check_queue_count(struct session *session, struct error *error)
{
    struct broker *broker = session_broker(session);
    const struct resource_limit *limit = resource_limit_of(broker, session_user(session));

    if (limit == NULL || limit->max_queues < 0)
        return true;
    return holdings_of(broker, limit->user).queues < limit->max_queues ||
           error_set(error, ERROR_LIMIT, "user '%.*s' has reached max-queues of %" PRId64,
                     STR_ARG(limit->user), limit->max_queues);
}

bool queue_check(struct session *session, const struct queue_spec *spec, struct error *error)
{
    const struct node *address = address_find(session_broker(session), spec->address);
    bool durable = spec->durable && !spec->temporary;

    if (!name_check(spec->name, "queue", error) || !name_check(spec->address, "address", error) ||
        !session_may(session, durable ? PERMISSION_CREATE_DURABLE_QUEUE : PERMISSION_CREATE_NON_DURABLE_QUEUE,
                     spec->address, spec->name, error))
        return false;
    if (address != NULL && address->owner != NULL && address->owner != session->client)
        return error_set(error, ERROR_LOCKED, "address '%.*s' belongs to another connection",
                         STR_ARG(spec->address));
    return may_set_attributes(session, spec, error) && filter_check(spec->filter, error);
}

/* A temporary queue that is its own destination brings its address, and takes it along again. */
static bool provide_address(struct session *session, const struct queue_spec *spec, struct error *error)
{
    struct node_spec own = {.name = spec->name, .routing = spec->routing, .temporary = true};

    if (spec->temporary && str_eq(spec->name, spec->address) &&
        address_find(session_broker(session), spec->name) == NULL)
        return node_create(session, &own, error) != NULL;
    if (spec->auto_created || !str_eq(spec->name, spec->address))
        return address_auto_create(session, spec->address, spec->routing, error) != NULL;

    /* Declaring a queue under its own name declares the address, as RabbitMQ's clients expect. */
    const struct node *address = address_find(session_broker(session), spec->address);

    return (address != NULL && (address->spec.routing & spec->routing)) ||
           session_may(session, PERMISSION_CREATE_ADDRESS, spec->address, STR(""), error);
}

struct queue *queue_create(struct session *session, const struct queue_spec *given, struct error *error)
{
    struct broker *broker = session_broker(session);
    struct queue_spec spec = complete_spec(broker, given);

    if (!queue_check(session, &spec, error))
        return NULL;
    if (map_get(&broker->queues, spec.name) != NULL) {
        broker->wrote = true;
        error_set(error, ERROR_EXISTS, "queue '%.*s' exists already", STR_ARG(spec.name));
        return NULL;
    }
    if (!check_queue_count(session, error) || !provide_address(session, &spec, error))
        return NULL;

    struct queue *queue =
        queue_establish(broker, &spec, &(struct queue_origin){.user = session_user(session)}, error);

    if (queue != NULL && spec.temporary) {
        queue->owner = session->client;
        list_append(&session->client->temporary_queues, &queue->owner_link);
        if (spec.routing == ROUTING_ANYCAST)
            temporary_announce(broker, queue->spec.name, ROUTING_ANYCAST, true);
    }
    return queue;
}

bool queue_may(struct session *session, enum permission permission, const struct queue *queue,
               struct error *error)
{
    if (queue->origin.guard.len > 0)
        return session_may(session, permission, queue->origin.guard, STR(""), error);
    return session_may(session, permission, queue->spec.address, queue->spec.name, error);
}

bool queue_check_owner(const struct session *session, const struct queue *queue, struct error *error)
{
    return queue->owner == NULL || queue->owner == session->client ||
           error_set(error, ERROR_LOCKED, "queue '%.*s' belongs to another connection",
                     STR_ARG(queue->spec.name));
}

bool queue_touch(struct session *session, struct queue *queue, struct error *error)
{
    if (!queue_check_owner(session, queue, error))
        return false;
    queue->broker->wrote |= queue->spec.durable;
    upkeep_note_use(queue);
    return true;
}

bool queue_update(struct session *session, struct queue *queue, struct str filter, struct props attributes,
                  struct error *error)
{
    struct queue_spec spec = queue->spec;

    spec.filter = filter;
    spec.attributes = attributes;
    if (!queue_check_owner(session, queue, error) || !queue_may_delete(session, queue, error) ||
        !queue_check(session, &spec, error) || !queue_redefine(queue, &spec, &queue->origin, error))
        return false;
    journal_queue(queue);
    upkeep_note_use(queue);
    return true;
}

void queue_set_paused(struct queue *queue, bool paused)
{
    queue->paused = paused;
    if (!paused) {
        free(queue->damage);
        queue->damage = NULL;
    }
    journal_queue(queue);
    queue_wake(queue);
}

bool queue_purge(struct session *session, struct queue *queue, uint64_t *count_r, struct error *error)
{
    if (!queue_may(session, PERMISSION_CONSUME, queue, error) || !queue_check_owner(session, queue, error))
        return false;
    *count_r = queue_clear(queue);
    return true;
}

void queue_unref(struct queue *queue)
{
    if (--queue->refs > 0)
        return;
    filter_free(&queue->filter);
    arena_free(&queue->arena);
    str_free(&queue->spec.name);
    str_free(&queue->spec.address);
    str_free(&queue->parking);
    str_free(&queue->backlog.key.name);
    map_free(&queue->groups);
    tallies_free(&queue->tallies);
    free(queue->damage);
    free(queue);
}

static void queue_stop_work(struct queue *queue)
{
    struct runtime *runtime = queue->broker->runtime;
    struct error why;

    error_set(&why, ERROR_NO_QUEUE, "queue '%.*s' was deleted", STR_ARG(queue->spec.name));
    for (struct consumer *consumer; (consumer = consumer_next(queue, NULL)) != NULL;)
        consumer_revoke(consumer, &why);
    queue_clear(queue);
    breaker_reset(queue);
    expiry_stop(queue);
    scans_wake(queue);
    timer_stop(runtime, &queue->unused_timer);
    timer_stop(runtime, &queue->mark_timer);
    timer_stop(runtime, &queue->dispatch_timer);
    list_remove(&queue->busy_link);
    list_remove(&queue->syncing_link);
}

/* An address that was made for this one queue does not outlive it. */
static bool address_goes_with(const struct node *address, const struct queue *queue)
{
    if (!str_eq(address->spec.name, queue->spec.name) || address->broker->offline)
        return false;
    if (address->spec.temporary)
        return queue->spec.temporary;
    return address->spec.auto_created && list_empty(&address->bindings) && list_empty(&address->diverts) &&
           (!queue->spec.auto_created || !queue->spec.durable);
}

void queue_remove(struct queue *queue)
{
    struct broker *broker = queue->broker;
    struct node *address = queue->address;
    struct queue *parking = queue->parking.len > 0 ? map_get(&broker->queues, queue->parking) : NULL;

    journal_queue_gone(queue);
    holdings_add(broker, queue->origin.user, 0, -1);
    map_remove(&broker->queues, queue->spec.name);
    tree_remove(&broker->queues_by_id, &queue->by_id);
    list_remove(&queue->binding.source_link);
    list_remove(&queue->owner_link);
    queue_set_in_total(queue, false);
    queue->address = NULL;
    queue_stop_work(queue);
    bindings_erase_inbound(&queue->inbound);
    if (queue->owner != NULL && queue->spec.routing == ROUTING_ANYCAST)
        temporary_announce(broker, queue->spec.name, ROUTING_ANYCAST, false);
    queue->owner = NULL;
    address->anycast_queues -= queue->spec.routing == ROUTING_ANYCAST;
    if (address_goes_with(address, queue))
        node_remove(address);
    else
        address_review_shelter(address);
    if (parking != NULL && parking->origin.shelter && !parking->spec.durable)
        queue_remove(parking);
    queue_unref(queue);
}

bool queue_may_delete(struct session *session, const struct queue *queue, struct error *error)
{
    return queue->owner == session->client ||
           queue_may(session,
                     queue->spec.durable ? PERMISSION_DELETE_DURABLE_QUEUE
                                         : PERMISSION_DELETE_NON_DURABLE_QUEUE,
                     queue, error);
}

bool queue_delete(struct session *session, struct queue *queue, struct error *error)
{
    if (!queue_check_owner(session, queue, error) || !queue_may_delete(session, queue, error))
        return false;
    queue_remove(queue);
    return true;
}

void queue_stats(const struct queue *queue, struct queue_stats *stats_r)
{
    struct amount all = queue_amount(queue);
    const struct entry *returned = entry_of(tree_ceiling(&queue->returned, 0));
    int64_t oldest_ms = backlog_oldest_ms(&queue->backlog);

    if (returned != NULL && returned->message != NULL)
        oldest_ms = MIN(oldest_ms, returned->message->headers.arrived_ms);
    *stats_r = queue->counters;
    stats_r->messages = all.count - queue->amounts[PLACE_PENDING].count;
    stats_r->bytes = all.bytes - queue->amounts[PLACE_PENDING].bytes;
    stats_r->scheduled = queue->amounts[PLACE_WAITING].count;
    stats_r->retrying = queue->retrying;
    stats_r->delivering = queue->amounts[PLACE_HELD].count;
    stats_r->consumers = queue->consumer_count;
    stats_r->oldest_ms = oldest_ms != NEVER ? oldest_ms : 0;
    stats_r->paused = queue->paused || queue->damage != NULL;
    stats_r->configured = queue->origin.configured;
    stats_r->breaker_open = breaker_is_open(queue);
    stats_r->damage = queue->damage;
}
