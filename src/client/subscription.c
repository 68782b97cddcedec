/* Subscriptions and their credit. */
#include "client/subscription.h"

#define DEFAULT_PREFETCH 100
#define WIRE_FLAGS 0xFFU

_Static_assert((int)RP_NO_LOCAL == (int)WIRE_SUBSCRIBE_NO_LOCAL, "the low flags are the protocol's");
_Static_assert((int)RP_RELEASE == (int)WIRE_OUTCOME_RELEASE, "so are the outcomes");

static void subscription_free(struct rp_subscription *subscription)
{
    list_splice(&subscription->arrived, &subscription->taken);
    list_each_safe (received, &subscription->arrived, struct received, link)
        received_free(received);
    str_free(&subscription->queue);
    free(subscription->ending);
    free(subscription);
}

void subscription_free_all(struct rp_connection *connection)
{
    struct rp_subscription *subscription;

    idmap_each (subscription, &connection->subscriptions)
        subscription_free(subscription);
    idmap_free(&connection->subscriptions);
    connection->subscriptions = (struct idmap){0};
}

void subscription_wake(struct rp_subscription *subscription)
{
    if (subscription != NULL && subscription->ready != NULL)
        subscription->ready(subscription->context, subscription);
}

void subscription_wake_all(struct rp_connection *connection)
{
    uint64_t *ids = xcalloc(connection->subscriptions.count, sizeof(*ids));
    const struct rp_subscription *subscription;
    size_t count = 0;

    idmap_each (subscription, &connection->subscriptions)
        ids[count++] = subscription->id;
    for (size_t i = 0; i < count; i++)
        subscription_wake(idmap_get(&connection->subscriptions, ids[i]));
    free(ids);
}

static void subscription_end(struct rp_subscription *subscription, const struct rp_error *why)
{
    if (subscription->ending == NULL)
        subscription->ending = memcpy(xmalloc(sizeof(*why)), why, sizeof(*why));
    subscription_wake(subscription);
}

uint64_t subscription_grant(struct rp_subscription *subscription, uint64_t wanted)
{
    uint64_t credit = MIN(wanted, subscription->ungranted);

    subscription->ungranted -= credit;
    subscription->expected += credit;
    return credit;
}

void subscription_put_gathered(struct rp_connection *connection)
{
    const struct gathered *gathered = &connection->gathered;

    if (gathered->subscription == 0)
        return;
    if (gathered->last_tag > 0)
        wire_put(&connection->output, &(struct wire_frame){
                                          .type = WIRE_SETTLE,
                                          .subscription = gathered->subscription,
                                          .flags = gathered->flags,
                                          .settle = {gathered->first_tag, gathered->last_tag, .delay_ms = -1},
                                      });
    if (gathered->credit > 0)
        wire_put(&connection->output, &(struct wire_frame){.type = WIRE_CREDIT,
                                                           .subscription = gathered->subscription,
                                                           .credit = gathered->credit});
    connection->gathered = (struct gathered){0};
}

static void drain(struct rp_subscription *subscription)
{
    struct buf *output = link_output(subscription->connection);
    struct wire_frame frame = {.type = WIRE_CREDIT, .subscription = subscription->id};

    frame.credit = subscription_grant(subscription, subscription->prefetch);
    wire_put(output, &frame);
    frame.type = WIRE_DRAIN;
    wire_put(output, &frame);
    subscription->draining = true;
}

static struct rp_subscription *subscription_create(struct rp_connection *connection,
                                                   const struct rp_source *source)
{
    struct rp_subscription *subscription = xmalloc(sizeof(*subscription));

    *subscription = (struct rp_subscription){
        .connection = connection,
        .id = ++connection->last_id,
        .flags = source->flags,
        .prefetch = source->prefetch > 0 ? source->prefetch : DEFAULT_PREFETCH,
        .ungranted = source->flags & RP_NO_CREDIT ? 0
                     : source->limit > 0          ? source->limit
                                                  : UINT64_MAX,
        .ready = source->ready,
        .context = source->context,
    };
    list_init(&subscription->arrived);
    list_init(&subscription->taken);
    idmap_put(&connection->subscriptions, subscription->id, subscription);
    return subscription;
}

enum rp_code rp_subscribe(struct rp_connection *connection, const struct rp_source *source,
                          const struct rp_async *async, struct rp_subscription **subscription_r)
{
    struct rp_subscription *subscription = subscription_create(connection, source);
    struct wire_frame frame = {
        .type = WIRE_SUBSCRIBE,
        .id = subscription->id,
        .flags = source->flags & WIRE_FLAGS,
        .subscribe =
            {
                .routing = source->routing,
                .credit = source->flags & RP_UNTIL_EMPTY
                              ? 0
                              : subscription_grant(subscription, subscription->prefetch),
                .priority = source->priority,
                .destination = str_from(source->destination),
                .filter = str_from(source->filter),
                .subscription_name = str_from(source->subscription_name),
                .consumer_name = str_from(source->consumer_name),
            },
    };

    *subscription_r = subscription;
    enum rp_code code = request_send(connection, &frame, &source->attributes, async);

    /* Its own callback may have ended it. */
    if (code != RP_OK && idmap_remove(&connection->subscriptions, frame.id) != NULL)
        subscription_free(subscription);
    if (code != RP_OK)
        *subscription_r = NULL;
    return code;
}

void subscription_on_answer(struct rp_connection *connection, uint64_t id, const struct rp_error *error,
                            struct str queue)
{
    struct rp_subscription *subscription = idmap_get(&connection->subscriptions, id);

    if (subscription == NULL)
        return;
    subscription->queue = str_dup(queue);
    if (error != NULL)
        subscription_end(subscription, error);
    else if ((subscription->flags & RP_UNTIL_EMPTY) && !subscription->draining)
        drain(subscription);
}

enum rp_code rp_unsubscribe(struct rp_subscription *subscription, const struct rp_async *async)
{
    struct rp_connection *connection = subscription->connection;
    struct wire_frame frame = {.type = WIRE_UNSUBSCRIBE, .subscription = subscription->id};

    if (async_blocks(async) && connection->in_callback)
        return link_check(connection, true);
    idmap_remove(&connection->subscriptions, subscription->id);
    subscription_free(subscription);
    return request_send(connection, &frame, NULL, async);
}

const char *rp_queue_name(const struct rp_subscription *subscription)
{
    return subscription->queue.len > 0 ? subscription->queue.ptr : "";
}

static void on_drained(struct rp_subscription *subscription, uint64_t unused)
{
    subscription->draining = false;
    if (unused > 0)
        subscription_end(subscription, &(struct rp_error){RP_END, "the queue has nothing more"});
    else if (list_empty(&subscription->arrived) && subscription->ungranted > 0)
        drain(subscription);
}

void subscription_on_frame(struct rp_connection *connection, const struct wire_frame *frame)
{
    struct rp_subscription *subscription;
    struct rp_error error;

    if (frame->type == WIRE_CHUNK) {
        received_on_chunk(connection, frame);
    } else if (connection->chunk_bytes_due > 0) {
        link_break(connection, RP_IO, "the broker broke off a large message");
    } else if (frame->type == WIRE_DELIVER) {
        received_on_deliver(connection, frame);
    } else if (frame->type == WIRE_DRAINED) {
        if ((subscription = idmap_get(&connection->subscriptions, frame->subscription)) != NULL)
            on_drained(subscription, frame->credit);
    } else if ((subscription = idmap_get(&connection->subscriptions, frame->id)) != NULL) {
        error_from_frame(&error, frame);
        subscription_end(subscription, &error);
    }
}

static enum rp_code why_nothing(struct rp_subscription *subscription)
{
    static const struct rp_error at_limit = {RP_END, "the subscription has had its limit"};
    static const char nothing[] = "no delivery has arrived";
    struct rp_connection *connection = subscription->connection;

    if (subscription->ending != NULL)
        return link_fail_with(connection, subscription->ending);
    if (subscription->ungranted == 0 && subscription->expected == 0)
        return link_fail_with(connection, &at_limit);
    if (rp_broken(connection))
        return link_check(connection, false);
    /* This is met once a message in an event loop, and so does without printf. */
    memcpy(connection->error.text, nothing, sizeof(nothing));
    return connection->error.code = RP_AGAIN;
}

enum rp_code rp_take(struct rp_subscription *subscription, struct rp_delivery **delivery_r)
{
    *delivery_r = NULL;
    /* The broker has taken back what a broken connection had not settled. */
    if (subscription_settles(subscription) && rp_broken(subscription->connection))
        return link_check(subscription->connection, false);
    struct received *received = list_pop(&subscription->arrived, struct received, link);

    if (received == NULL)
        return why_nothing(subscription);
    list_append(&subscription->taken, &received->link);
    if ((subscription->flags & RP_UNTIL_EMPTY) && list_empty(&subscription->arrived) &&
        !subscription->draining && subscription->ending == NULL && subscription->ungranted > 0)
        drain(subscription);
    *delivery_r = &received->delivery;
    return RP_OK;
}

enum rp_code rp_receive(struct rp_subscription *subscription, int timeout_ms, struct rp_delivery **delivery_r)
{
    struct rp_connection *connection = subscription->connection;
    enum rp_code code = rp_take(subscription, delivery_r);
    enum rp_code turned = RP_OK;

    if (code != RP_AGAIN || connection->in_callback)
        return code == RP_AGAIN ? link_check(connection, true) : code;
    int64_t deadline_ns = link_deadline(timeout_ms);

    connection->reads_past_streams = true;
    while (code == RP_AGAIN && turned == RP_OK) {
        turned = link_turn(connection, deadline_ns);
        code = rp_take(subscription, delivery_r);
    }
    connection->reads_past_streams = false;
    return code;
}

enum rp_code rp_working(struct rp_subscription *subscription)
{
    wire_put(link_output(subscription->connection),
             &(struct wire_frame){.type = WIRE_WORKING, .subscription = subscription->id});
    return rp_flush(subscription->connection);
}
