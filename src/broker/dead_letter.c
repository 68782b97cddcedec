/* Where a message goes that its queue gives up on. It is discarded only where somebody asked for that; when
 * its target cannot take it, it is parked. The copy and the removal share one batch of the journal. */
#include "broker/internal.h"

#include <inttypes.h>

#define STAY_WAIT_MIN_MS 1000

static const struct target_settings *target_of(const struct settings *settings, enum cause cause)
{
    return cause == CAUSE_EXPIRED ? &settings->expiry : &settings->dead_letter;
}

static bool goes_by_exchange(const struct queue *queue, enum cause cause)
{
    return queue->policy.dead_letter_exchange.ptr != NULL &&
           !(queue->policy.retry.enforce && target_of(&queue->address->settings, cause)->address != NULL);
}

bool dead_letter_has_target(const struct queue *queue, enum cause cause)
{
    const char *address = target_of(&queue->address->settings, cause)->address;

    return goes_by_exchange(queue, cause) ||
           (address != NULL && address[0] != '\0' && !str_is(queue->spec.address, address));
}

static struct queue *shelter_create(struct broker *broker, struct queue_spec spec, struct str guard)
{
    struct error error;

    spec.auto_created = true;

    struct queue *queue =
        queue_establish(broker, &spec, &(struct queue_origin){.shelter = true, .guard = guard}, &error);

    if (queue == NULL)
        log_error("cannot create the dead-letter queue %.*s: %s", STR_ARG(spec.name), error.text);
    return queue;
}

/* A client's queue gets the source's permissions, so it must hold nobody else's messages, and its own
 * attributes must not drop or forward any. */
static bool fit_for_adoption(const struct queue *queue)
{
    const struct queue_policy *policy = &queue->policy;
    struct queue_policy given;
    struct error ignored;

    policy_read(queue->spec.attributes, &given, &ignored);
    return queue_amount(queue).count == 0 && list_empty(&queue->inbound) &&
           str_eq(queue->spec.name, queue->spec.address) && policy->message_ttl_ms < 0 &&
           policy->unused_expiry_ms < 0 && policy->max_length < 0 && policy->max_length_bytes < 0 &&
           policy->dead_letter_exchange.ptr == NULL && given.ring_size <= 0 && !given.last_value &&
           given.last_value_key.len == 0;
}

static bool guarded_against(const struct queue *queue, const struct queue *source)
{
    return queue->origin.guard.len > 0 && !str_eq(queue->origin.guard, source->spec.address);
}

static bool fit_for_parking(const struct queue *queue, const struct queue *source)
{
    return queue != source && !queue->policy.purge_on_no_consumers && !queue->spec.transient &&
           !guarded_against(queue, source) &&
           (queue->origin.configured || queue->origin.shelter || fit_for_adoption(queue)) &&
           (source->spec.temporary ? str_eq(queue->spec.name, source->parking) : queue->spec.durable);
}

/* A consumer that came early may have made the queue. It needs the same protection. */
static void shelter_adopt(struct queue *queue, struct str guard)
{
    struct queue_origin origin = {.shelter = true, .guard = guard, .user = queue->origin.user};
    struct error error;

    if (queue->origin.configured || queue->origin.shelter ||
        !queue_redefine(queue, &queue->spec, &origin, &error))
        return;
    journal_queue(queue);
    sessions_recheck(queue->broker);
}

/* DLQ.<queue>, with a number added while that name belongs to a queue that would not keep the message. */
static struct queue *parking_for(struct queue *source)
{
    struct buf name = {0};
    struct queue *queue;

    for (unsigned number = 1;; number++) {
        name.len = 0;
        buf_put_str(&name, STR("DLQ."));
        buf_put_str(&name, source->spec.name);
        if (number > 1)
            buf_printf(&name, ".%u", number);
        queue = map_get(&source->broker->queues, buf_str(&name));

        const struct node *address = address_find(source->broker, buf_str(&name));

        if (queue != NULL ? fit_for_parking(queue, source) : address == NULL || !address->spec.temporary)
            break;
    }
    if (queue != NULL) {
        shelter_adopt(queue, source->spec.address);
    } else {
        struct queue_spec spec = {
            .name = buf_str(&name), .routing = ROUTING_ANYCAST, .durable = !source->spec.temporary};

        queue = shelter_create(source->broker, spec, source->spec.address);
        if (source->spec.temporary) {
            str_free(&source->parking);
            source->parking = str_dup(spec.name);
        }
    }
    ASSERT(queue != NULL);
    buf_free(&name);
    return queue;
}

/* auto-create-dead-letter-resources and auto-create-expiry-resources. */
static void create_resources(struct broker *broker, const struct target_settings *target, struct str origin)
{
    struct buf name = {0};
    struct buf filter = {0};

    buf_put_str(&name, str_from(target->queue_prefix));
    buf_put_str(&name, origin);
    buf_put_str(&name, str_from(target->queue_suffix));
    if (map_get(&broker->queues, buf_str(&name)) == NULL) {
        struct queue_spec spec = {
            .name = buf_str(&name), .address = str_from(target->address), .durable = true};

        buf_put_str(&filter, STR(PROPERTY_ORIG_ADDRESS " = "));
        filter_put_literal(&filter, origin);
        spec.filter = buf_str(&filter);
        shelter_create(broker, spec, STR(""));
    }
    buf_free(&name);
    buf_free(&filter);
}

static bool has_lasting_route(const struct node *address)
{
    list_each (binding, &address->bindings, struct binding, source_link) {
        if (binding->spec.queue->spec.durable)
            return true;
    }
    list_each (divert, &address->diverts, struct divert, link) {
        if (divert->config.exclusive)
            return true;
    }
    return false;
}

/* Makes sure that the address has a queue, and returns the expiry that its settings give what comes there. */
static int64_t prepare_address(struct broker *broker, const struct target_settings *target, struct str origin)
{
    struct str name = str_from(target->address);

    if (target->auto_create && origin.len > 0)
        create_resources(broker, target, origin);

    struct node *address = address_find(broker, name);
    struct queue *namesake = map_get(&broker->queues, name);

    if (namesake != NULL && namesake->address == address && namesake->spec.auto_created) {
        shelter_adopt(namesake, STR(""));
    } else if (namesake == NULL && (address == NULL || !has_lasting_route(address))) {
        shelter_create(broker, (struct queue_spec){.name = name, .routing = ROUTING_ANYCAST, .durable = true},
                       STR(""));
        address = address_find(broker, name);
    }

    return address != NULL ? expiry_for_send(&address->settings, 0, broker->runtime->wall_ms) : 0;
}

/* Leaves out the queues that are full, that another address guards, or that the message would circle through
 * for ever. Returns whether one of the rest keeps it as well as its source did. */
static bool route_prune(struct route *route, const struct queue *source, bool by_exchange)
{
    size_t kept = 0;
    bool safe = false;

    for (size_t i = 0; i < route->count; i++) {
        struct route_target target = route->targets[i];
        bool unattended;

        if (address_fullness(target.queue->address, target.queue) != FULL_PAGE ||
            queue_refuses(target.queue, target.message) ||
            (!by_exchange && guarded_against(target.queue, source)) ||
            (letter_died_in(target.message, target.queue->spec.name, &unattended) &&
             (unattended || (!by_exchange && target.queue->address->wild)))) {
            message_unref(&target.message);
            continue;
        }
        /* An exchange's queues are the application's own choice, durable or not. */
        safe |= by_exchange || target.queue->spec.durable || !source->spec.durable;
        route->targets[kept++] = target;
    }
    route->count = kept;
    return safe;
}

static struct message *route_letter(struct route *route, struct queue *queue, struct message *message,
                                    const struct entry *entry, struct letter *letter,
                                    const struct target_settings *target)
{
    struct broker *broker = queue->broker;

    if (letter->by_exchange) {
        const struct queue_policy *policy = &queue->policy;
        struct node *exchange = exchange_find(broker, policy->dead_letter_exchange);

        letter->exchange = policy->dead_letter_exchange;
        letter->address =
            policy->dead_letter_key.ptr != NULL ? policy->dead_letter_key : message->headers.address;
        message = letter_make(broker, message, queue, entry, letter);
        if (exchange != NULL || letter->exchange.len == 0)
            route_to_exchange(route, exchange, message, (struct names){0});
        /* Its x-delay has been served. */
        route->deliver_at_ms = 0;
        return message;
    }
    if (target->address == NULL)
        return NULL;
    letter->address = str_from(target->address);
    letter->expires_ms =
        prepare_address(broker, target, queue->spec.temporary ? STR("") : origin_address(queue, message));
    message = letter_make(broker, message, queue, entry, letter);
    route_to_address(route, address_find(broker, letter->address), message);
    return message;
}

static void log_dead_letter(struct queue *queue, enum cause cause, const struct queue *target)
{
    struct log_limit *limit = &queue->broker->dead_letter_log;

    if (!log_limit_allows(queue->broker, limit))
        return;
    log_warning("dead letter from %.*s to %.*s, cause: %s (%" PRIu64 " more since the last such line)",
                STR_ARG(queue->spec.name), STR_ARG(target->spec.name), cause_name(cause), limit->skipped);
    limit->skipped = 0;
}

static void send_letter(struct queue *queue, struct message *message, const struct entry *entry,
                        struct letter letter, const struct target_settings *target)
{
    struct route route;

    route_init(&route, queue->broker);

    struct message *routed = route_letter(&route, queue, message, entry, &letter, target);

    message_unref(&routed);
    if (!route_prune(&route, queue, letter.by_exchange)) {
        struct queue *parking = parking_for(queue);

        letter = (struct letter){
            .cause = letter.cause, .address = parking->spec.address, .attempt = letter.attempt};
        routed = letter_make(queue->broker, message, queue, entry, &letter);
        route_add(&route, parking, routed);
        message_unref(&routed);
    }
    for (size_t i = 0; i < route.count; i++) {
        struct arrival arrival = arrival_make(route.targets[i].queue, route.targets[i].message, 0);

        queue_admit(route.targets[i].queue, &arrival);
    }
    queue->counters.dead_lettered[letter.cause]++;
    if (letter.cause != CAUSE_EXPIRED)
        log_dead_letter(queue, letter.cause, route.targets[0].queue);
    route_free(&route);
}

/* There is nowhere further to go from a dead-letter queue. */
static void stay(struct queue *queue, struct entry *entry, const struct attempt *attempt)
{
    int64_t delay_ms = retry_delay_ms(&queue->policy.retry, MAX(entry->failures, 1), 0);

    if (attempt != NULL)
        entry_add_history(queue->broker, entry, attempt);
    retry_wait(queue, entry, MAX(delay_ms, STAY_WAIT_MIN_MS));
}

void dead_letter(struct queue *queue, struct entry *entry, enum cause cause, const struct attempt *attempt,
                 bool may_discard)
{
    /* As in Artemis, expiry goes by the message's address, which differs for a wildcard subscription. */
    const struct settings *settings =
        cause == CAUSE_EXPIRED ? address_settings(queue->broker, origin_address(queue, entry->message))
                               : &queue->address->settings;
    struct target_settings target = *target_of(settings, cause);
    struct letter letter = {
        .cause = cause, .attempt = attempt, .by_exchange = goes_by_exchange(queue, cause)};
    bool nowhere = target.address != NULL ? target.address[0] == '\0' : may_discard;
    bool at_target = target.address != NULL && str_is(queue->spec.address, target.address);

    /* Its letter may come back to this queue, and must not replace it as a last value. */
    if (entry->place != PLACE_HELD)
        entry_hold(queue, entry);
    /* Past an expiry queue's own time-to-live, it could stay but never be delivered. */
    nowhere |= at_target && cause == CAUSE_EXPIRED &&
               expiry_of(queue, entry->message) <= queue->broker->runtime->wall_ms;
    if (!letter.by_exchange && nowhere) {
        queue->counters.discarded++;
    } else if (!letter.by_exchange &&
               (at_target || (queue->origin.guard.len > 0 && cause != CAUSE_EXPIRED))) {
        stay(queue, entry, attempt);
        return;
    } else {
        send_letter(queue, entry->message, entry, letter, &target);
    }
    queue->counters.replayed_dead += entry->replayed && cause <= CAUSE_REJECTED;
    entry_remove(queue, entry);
}

void dead_letter_refused(struct queue *queue, struct message *message)
{
    struct letter letter = {.cause = CAUSE_OVERFLOW, .by_exchange = goes_by_exchange(queue, CAUSE_OVERFLOW)};

    if (dead_letter_has_target(queue, CAUSE_OVERFLOW))
        send_letter(queue, message, NULL, letter, &queue->address->settings.dead_letter);
}

void dead_letter_unrouted(struct route *route, const struct settings *settings, struct message *message)
{
    struct target_settings target = settings->dead_letter;
    struct letter letter = {.cause = CAUSE_UNROUTABLE, .address = str_from(target.address)};

    if (letter.address.len == 0)
        return;
    letter.expires_ms = prepare_address(route->broker, &target, message->headers.address);
    message = letter_make(route->broker, message, NULL, NULL, &letter);
    route_to_address(route, address_find(route->broker, letter.address), message);
    message_unref(&message);
}
