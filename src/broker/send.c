/* A message's way in: its destination, its limits, and the queues that it joins. */
#include "broker/internal.h"

#define DUPLICATE_ID_BYTES_MAX (64 * KIB)
#define MORE_KEYS_MAX 1024

struct sending {
    struct session *session;
    struct broker *broker;
    const struct send *send;
    struct destination destination; /* for an exchange, `node` is that */
    const struct settings *settings;
    struct route route;
    bool wait;
};

int64_t expiry_for_send(const struct settings *settings, int64_t expires_ms, int64_t wall_ms)
{
    int64_t least = settings->min_expiry_delay_ms;
    int64_t most = settings->max_expiry_delay_ms;

    if (settings->no_expiry)
        return 0;
    if (settings->expiry_delay_ms >= 0)
        return expires_ms != 0 ? expires_ms : add_saturating(wall_ms, settings->expiry_delay_ms);
    if (most >= 0 && (expires_ms == 0 || expires_ms > add_saturating(wall_ms, most)))
        return add_saturating(wall_ms, most);
    if (least >= 0 && expires_ms < add_saturating(wall_ms, least))
        return add_saturating(wall_ms, least);
    return expires_ms;
}

static bool check_sizes(const struct send *send, struct error *error)
{
    if (send->encoded.len > MESSAGE_WHOLE_MAX)
        return error_set(error, ERROR_LIMIT, "the message has %zu bytes in one piece; the limit is %zu",
                         send->encoded.len, MESSAGE_WHOLE_MAX);
    if (send->headers.group.len > NAME_BYTES_MAX || send->headers.sender.len > NAME_BYTES_MAX)
        return error_set(error, ERROR_LIMIT, "a group or client id may have at most %d bytes",
                         NAME_BYTES_MAX);
    if (send->duplicate_id.len > DUPLICATE_ID_BYTES_MAX)
        return error_set(error, ERROR_LIMIT, "a duplicate id may have at most %zu bytes",
                         DUPLICATE_ID_BYTES_MAX);
    if (send->more_keys.count > MORE_KEYS_MAX)
        return error_set(error, ERROR_LIMIT, "CC and BCC may have at most %d keys together", MORE_KEYS_MAX);
    if (send->transaction != NULL && send->transaction->count >= TRANSACTION_STEPS_MAX)
        return error_set(error, ERROR_LIMIT, "a transaction may hold at most %d messages",
                         TRANSACTION_STEPS_MAX);
    return true;
}

/* The default exchange reaches any queue by name, so there each queue's own permission decides. */
static bool may_send_to_queue(struct sending *sending, struct str name, struct error *error)
{
    const struct queue *queue = map_get(&sending->broker->queues, name);

    if (queue == NULL)
        return session_may(sending->session, PERMISSION_SEND, name, STR(""), error);
    if (sending->settings == NULL)
        sending->settings = &queue->address->settings;
    return queue_may(sending->session, PERMISSION_SEND, queue, error);
}

static bool resolve_exchange(struct sending *sending, struct error *error)
{
    const struct send *send = sending->send;
    struct str name = send->headers.exchange;
    struct node *exchange = name.len > 0 ? exchange_find(sending->broker, name) : NULL;

    sending->destination = (struct destination){.address = send->headers.address, .node = exchange};
    if (name.len == 0) {
        for (size_t i = 0; i <= send->more_keys.count; i++) {
            if (!may_send_to_queue(sending, i == 0 ? send->headers.address : send->more_keys.items[i - 1],
                                   error))
                return false;
        }
        return true;
    }
    if (!session_may(sending->session, PERMISSION_SEND, name, STR(""), error))
        return false;
    if (exchange == NULL)
        return error_set(error, ERROR_NO_ADDRESS, "no exchange '%.*s'", STR_ARG(name));
    if (exchange->spec.internal)
        return error_set(error, ERROR_DENIED, "cannot publish to internal exchange '%.*s'", STR_ARG(name));
    return true;
}

static bool resolve(struct sending *sending, struct error *error)
{
    const struct send *send = sending->send;
    struct destination *destination = &sending->destination;

    if (sending->broker->config->reject_empty_validated_user && session_user(sending->session).len == 0) {
        error_set(error, ERROR_DENIED, "reject-empty-validated-user is on, and the sender has no user");
        return false;
    }
    if (send->to_exchange
            ? !resolve_exchange(sending, error)
            : !destination_resolve(sending->session, send->headers.address, send->headers.routing,
                                   !send->no_auto_create, destination, error))
        return false;
    if (destination->node != NULL) {
        destination->node->used = true;
        sending->settings = &destination->node->settings;
    } else if (sending->settings == NULL) {
        sending->settings = address_settings(sending->broker, destination->address);
    }
    return true;
}

static void stamp(struct message **message, const char *name, struct value value)
{
    struct message *stamped = message_with_property(*message, str_from(name), value);

    message_unref(message);
    *message = stamped;
}

static struct message *make_message(struct sending *sending, struct upload **upload)
{
    const struct send *send = sending->send;
    struct broker *broker = sending->broker;
    struct headers headers = send->headers;

    headers.address = sending->destination.address;
    headers.arrived_ms = broker->runtime->wall_ms;
    if (headers.sender.len == 0)
        headers.sender = sending->session->client->name;
    /* Behind an exchange each queue applies its own address's expiry: expiry_of. */
    if (headers.exchange.len == 0)
        headers.expires_ms = expiry_for_send(sending->settings, headers.expires_ms, headers.arrived_ms);

    struct message *message = message_create(&headers, send->format, send->encoded);

    message->id = broker_next_message_id(broker);
    message->framing_bytes = (uint32_t)MIN(send->framing_bytes, send->encoded.len);
    if (*upload != NULL)
        upload_finish(upload, message);
    if (broker->config->populate_validated_user && session_user(sending->session).len > 0)
        stamp(&message, PROPERTY_VALIDATED_USER, value_string(session_user(sending->session)));
    if (sending->settings->enable_ingress_timestamp)
        stamp(&message, PROPERTY_INGRESS_TIME, value_integer(VALUE_LONG, headers.arrived_ms));
    return message;
}

static void find_route(struct sending *sending, struct message *message)
{
    struct route *route = &sending->route;
    struct destination *destination = &sending->destination;

    if (sending->send->to_exchange)
        route_to_exchange(route, destination->node, message, sending->send->more_keys);
    else if (destination->queue != NULL)
        route_to_queue(route, destination->queue, message);
    else
        route_to_address(route, destination->node, message);
    if (route->count == 0 && sending->settings->send_to_dla_on_no_route) {
        struct settings settings = *sending->settings;

        dead_letter_unrouted(route, &settings, message);
    }
    if (route->deliver_at_ms == 0)
        route->deliver_at_ms = sending->send->deliver_at_ms;
}

static void warn_full(struct broker *broker, const struct queue *queue, bool disk, const char *effect,
                      struct error *error)
{
    if (disk)
        error_set(error, ERROR_FULL, "the disk is full, or past max-disk-usage: %s", effect);
    else
        error_set(error, ERROR_FULL, "address '%.*s' is full: %s", STR_ARG(queue->spec.address), effect);
    if (log_limit_allows(broker, &broker->full_log))
        log_warning("%s", error->text);
}

/* Applies the limits of the disk and of each target's address. A target that drops loses its message. */
static bool apply_limits(struct sending *sending, struct error *error)
{
    struct broker *broker = sending->broker;
    bool disk_short = store_space(broker->store) != STORE_SPACE_OK;

    if (sending->send->encoded.len >= MESSAGE_LARGE_MIN &&
        !store_fits(broker->store, sending->send->encoded.len))
        return error_set(error, ERROR_FULL, "the disk has no room for a message of %zu bytes",
                         sending->send->encoded.len);
    for (size_t i = 0; i < sending->route.count; i++) {
        struct route_target *target = &sending->route.targets[i];
        struct queue *queue = target->queue;
        enum full_policy policy = address_fullness(queue->address, queue);
        bool disk = disk_short && policy <= FULL_BLOCK;

        if (disk)
            policy = disk_fullness(broker, &queue->address->settings);
        if (policy == FULL_FAIL) {
            warn_full(broker, queue, disk, "messages are refused", error);
            return false;
        }
        if (policy == FULL_DROP) {
            warn_full(broker, queue, disk, "messages are dropped", error);
            queue->counters.discarded++;
            message_unref(&target->message);
        } else if (policy == FULL_BLOCK) {
            warn_full(broker, queue, disk, "producers wait", error);
            room_wait(sending->session->client, queue->spec.address);
            sending->wait = true;
        }
    }
    return true;
}

/* As in RabbitMQ, a queue that refuses does not keep the message from the others. */
static bool join_queues(struct sending *sending, struct error *error)
{
    struct transaction *transaction = sending->send->transaction;
    bool taken = true;

    for (size_t i = 0; i < sending->route.count; i++) {
        struct queue *queue = sending->route.targets[i].queue;
        struct message *message = sending->route.targets[i].message;

        if (message == NULL)
            continue;
        if (queue_refuses(queue, message)) {
            taken = error_set(error, ERROR_FULL, "queue '%.*s' is at its maximum length",
                              STR_ARG(queue->spec.name));
            if (sending->send->overflowed_r != NULL)
                *sending->send->overflowed_r = true;
            if (str_is(queue->policy.overflow, "reject-publish-dlx"))
                dead_letter_refused(queue, message);
            continue;
        }

        struct arrival arrival = arrival_make(queue, message, sending->route.deliver_at_ms);

        if (transaction != NULL) {
            /* Written now, so that a commit cannot ask for more of the disk than the limits have seen. */
            if (arrival.entry->durable)
                entry_store(sending->broker, arrival.entry);
            cache_place(queue, arrival.entry);
            transaction_add(transaction,
                            &(struct step){.kind = STEP_SEND, .queue = queue, .arrival = arrival});
            continue;
        }
        queue_admit(queue, &arrival);
        /* Consumers with credit get their chance first, at the next dispatch. */
        if (list_empty(&queue->awake))
            queue_trim(queue);
    }
    return taken;
}

static bool is_repeat(struct sending *sending, struct node *address, struct duplicate_id id)
{
    struct transaction *transaction = sending->send->transaction;

    if (!duplicate_seen(address, id) &&
        (transaction == NULL || !transaction_has_duplicate_id(transaction, address, id)))
        return false;
    /* The first copy may not be synced yet, and this confirm must not overtake it. */
    sending->broker->wrote = true;
    if (transaction != NULL)
        transaction_doom_repeat(transaction, address);
    return true;
}

static enum send_result deliver(struct sending *sending, struct message *message, struct error *error)
{
    const struct send *send = sending->send;
    struct node *address = sending->destination.node;
    bool detects = send->duplicate_id.len > 0 && !send->to_exchange && address != NULL &&
                   address->settings.id_cache_size > 0;
    struct duplicate_id id = {0};

    if (detects) {
        id = duplicate_id_of(send->duplicate_id,
                             send->headers.durable && sending->broker->config->persist_id_cache);
        if (is_repeat(sending, address, id))
            return SEND_DUPLICATE;
        /* Confirming and dropping it would lose the message if the branch rolled back. */
        if (send->transaction == NULL && !duplicate_check_free(address, id, error))
            return SEND_REFUSED;
    }
    find_route(sending, message);
    if (sending->route.count == 0)
        return SEND_UNROUTED;
    if (!apply_limits(sending, error) || !join_queues(sending, error))
        return SEND_REFUSED;
    if (detects && send->transaction != NULL)
        transaction_add_duplicate_id(send->transaction, address, id);
    else if (detects)
        duplicate_remember(address, id);
    return SEND_ROUTED;
}

enum send_result session_send(struct session *session, const struct send *send, bool *wait_r,
                              struct error *error)
{
    struct upload *upload = send->upload;
    enum send_result result = SEND_REFUSED;
    struct sending sending;

    sending.session = session;
    sending.broker = session->client->broker;
    sending.send = send;
    sending.settings = NULL;
    sending.wait = false;
    if (check_sizes(send, error) && resolve(&sending, error)) {
        if (sending.destination.node != NULL && !send->to_exchange)
            route_prefetch(sending.destination.node, send->headers.priority);
        struct message *message = make_message(&sending, &upload);

        route_init(&sending.route, sending.broker);
        result = deliver(&sending, message, error);
        route_free(&sending.route);
        message_unref(&message);
    }
    upload_abort(&upload);
    *wait_r = sending.wait && result != SEND_REFUSED;
    return result;
}
