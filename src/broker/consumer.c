/* Consumers come to a queue and leave it. */
#include "broker/internal.h"

#include <inttypes.h>

static bool consumer_counts(const struct consumer *consumer)
{
    return !consumer->options.browse && !consumer->options.pull;
}

static void start_dispatching(struct timer *timer)
{
    struct queue *queue = CONTAINER_OF(timer, struct queue, dispatch_timer);

    queue->dispatching = true;
    queue_wake(queue);
}

/* The consumer that has the queue to itself keeps it for as long as it stays, and shows life. */
static struct consumer *choose_active(const struct queue *queue)
{
    bool any = queue->policy.exclusive || queue->policy.single_active_consumer;
    struct consumer *best = NULL;

    if (queue->active != NULL && !queue->active->silent && (any || queue->active->options.exclusive))
        return queue->active;
    if (!any && queue->exclusive_consumers == 0)
        return NULL;
    list_each (consumer, &queue->consumers, struct consumer, queue_link) {
        if (consumer_counts(consumer) && !consumer->silent && (any || consumer->options.exclusive) &&
            (best == NULL || consumer->options.priority > best->options.priority))
            best = consumer;
    }
    return best;
}

void queue_review_consumers(struct queue *queue)
{
    struct runtime *runtime = queue->broker->runtime;
    const struct queue_policy *policy = &queue->policy;
    struct consumer *active = choose_active(queue);

    /* A group that is pinned to a consumer which is no longer served would wait for ever. */
    if (active != queue->active && active != NULL) {
        list_each (consumer, &queue->consumers, struct consumer, queue_link)
            groups_release(consumer);
    }
    queue->active = active;
    if (queue->consumer_count == 0) {
        queue->dispatching = false;
        timer_stop(runtime, &queue->dispatch_timer);
    } else if ((int64_t)queue->consumer_count >= policy->consumers_before_dispatch) {
        queue->dispatching = true;
    } else if (policy->delay_before_dispatch_ms >= 0 && !timer_running(&queue->dispatch_timer)) {
        timer_start(runtime, &queue->dispatch_timer,
                    add_saturating(runtime->now_ms, policy->delay_before_dispatch_ms), start_dispatching);
    }
    queue_wake(queue);
}

bool consumer_permitted(struct session *session, const struct queue *queue, bool browse, struct error *error)
{
    return queue_may(session, browse ? PERMISSION_BROWSE : PERMISSION_CONSUME, queue, error);
}

static bool consumer_check(struct session *session, struct queue *queue,
                           const struct consumer_options *options, struct error *error)
{
    bool counts = !options->browse && !options->pull;

    if (!consumer_permitted(session, queue, options->browse, error) ||
        !queue_check_owner(session, queue, error))
        return false;
    if (session->client->consumer_count >= CLIENT_CONSUMERS_MAX)
        return error_set(error, ERROR_LIMIT, "a connection may have at most %d consumers",
                         CLIENT_CONSUMERS_MAX);
    if (options->filter.len > CLIENT_SELECTOR_BYTES_MAX - session->client->selector_bytes)
        return error_set(error, ERROR_LIMIT, "a connection's selectors may have at most %zu MiB together",
                         CLIENT_SELECTOR_BYTES_MAX / MIB);
    if (options->name.len > NAME_BYTES_MAX)
        return error_set(error, ERROR_LIMIT, "a consumer's name may have at most %d bytes", NAME_BYTES_MAX);
    if (counts && (queue->has_sole_consumer || (options->sole && queue->consumer_count > 0)))
        return error_set(error, ERROR_IN_USE, "queue '%.*s' is in exclusive use", STR_ARG(queue->spec.name));
    if (counts && queue->policy.max_consumers >= 0 &&
        (int64_t)queue->consumer_count >= queue->policy.max_consumers)
        return error_set(error, ERROR_LIMIT, "queue '%.*s' has reached its max-consumers of %" PRId64,
                         STR_ARG(queue->spec.name), queue->policy.max_consumers);
    return true;
}

static void consumer_attach(struct consumer *consumer)
{
    struct queue *queue = consumer->queue;

    list_append(&queue->consumers, &consumer->queue_link);
    /* Where each message needs a permission, passing one over has consequences. */
    consumer->sieve = queue->screened ? NULL : backlog_join_key(&queue->backlog, consumer->filter);
    if (consumer_counts(consumer)) {
        queue->consumer_count++;
        queue->exclusive_consumers += consumer->options.exclusive;
        queue->has_sole_consumer = consumer->options.sole;
        if (queue->policy.group_rebalance && map_count(&queue->groups) > 0) {
            list_each (other, &queue->consumers, struct consumer, queue_link)
                groups_release(other);
            queue->rebalancing = queue->policy.group_rebalance_pause_dispatch;
        }
        queue_review_consumers(queue);
        upkeep_watch_consumer(consumer);
    }
    queue->used |= !consumer->options.browse;
    upkeep_note_use(queue);
    consumer_wake(consumer);
}

static struct str consumer_label(const struct consumer *consumer)
{
    const struct client *client = consumer->client;
    struct str name = consumer->options.name.len > 0 ? consumer->options.name
                      : client->has_id               ? client->name
                                                     : session_user(consumer->session);

    return str_from(xasprintf("%.*s%s%.*s", STR_ARG(str_shorten(name, 100)), name.len > 0 ? "@" : "",
                              STR_ARG(client->peer)));
}

struct consumer *consumer_open(struct session *session, struct queue *queue,
                               const struct consumer_options *options, const struct consumer_ops *ops,
                               void *context, struct error *error)
{
    struct client *client = session->client;
    struct filter *filter = NULL;

    if (!consumer_check(session, queue, options, error) || !filter_compile(options->filter, &filter, error)) {
        if (queue->made_for_consumer && !queue->used && queue->owner == client)
            queue_remove(queue);
        return NULL;
    }

    struct consumer *consumer = xcalloc(1, sizeof(*consumer));

    consumer->id = ++client->broker->last_peer_id;
    consumer->refs = 1;
    consumer->queue = queue;
    queue->refs++;
    consumer->session = session;
    consumer->client = client;
    consumer->protocol = client->info.protocol;
    consumer->options = *options;
    consumer->options.name = str_dup(options->name);
    consumer->options.filter = str_dup(options->filter);
    consumer->label = consumer_label(consumer);
    consumer->filter = filter;
    consumer->ops = ops;
    consumer->context = context;
    list_init(&consumer->groups);
    list_init(&consumer->deliveries);
    list_append(&client->consumers, &consumer->client_link);
    client->consumer_count++;
    client->selector_bytes += options->filter.len;
    consumer_attach(consumer);
    return consumer;
}

static void consumer_detach(struct consumer *consumer)
{
    struct queue *queue = consumer->queue;

    list_remove(&consumer->queue_link);
    list_remove(&consumer->turn_link);
    backlog_leave_key(&queue->backlog, &consumer->sieve);
    queue->draining -= consumer->draining;
    consumer->draining = false;
    timer_stop(queue->broker->runtime, &consumer->slow_timer);
    groups_release(consumer);
    if (queue->active == consumer)
        queue->active = NULL;
    if (consumer_counts(consumer)) {
        queue->consumer_count--;
        queue->exclusive_consumers -= consumer->options.exclusive;
        queue->has_sole_consumer = false;
        queue_review_consumers(queue);
    }
    upkeep_note_use(queue);
}

/* What happens to a queue when its last consumer has gone. */
static void queue_left(struct queue *queue, const struct consumer *consumer)
{
    if (queue->address == NULL || queue->consumer_count > 0 || queue->broker->stopping)
        return;
    if (queue->made_for_consumer || (queue->spec.transient && consumer_counts(consumer))) {
        queue_remove(queue);
    } else if (consumer_counts(consumer)) {
        if (queue->policy.purge_on_no_consumers)
            queue->counters.discarded += queue_clear(queue);
        marks_lower(queue);
    }
}

void consumer_cancel(struct consumer *consumer)
{
    list_remove(&consumer->turn_link);
    if (list_linked(&consumer->queue_link))
        consumer_detach(consumer);
    if (!consumer->left)
        queue_left(consumer->queue, consumer);
    consumer->left = true;
}

void consumer_revoke(struct consumer *consumer, const struct error *why)
{
    consumer_detach(consumer);
    consumer->cancellation = xmalloc(sizeof(*why));
    *consumer->cancellation = *why;
    list_append(&consumer->queue->broker->cancelled_consumers, &consumer->turn_link);
}

void consumer_evict(struct consumer *consumer, const char *reason)
{
    struct error why;

    error_set(&why, ERROR_STATE, "%s", reason);
    if (list_linked(&consumer->queue_link))
        consumer_revoke(consumer, &why);
}

void consumers_run_cancellations(struct broker *broker)
{
    struct consumer *consumer;

    while ((consumer = list_pop(&broker->cancelled_consumers, struct consumer, turn_link)) != NULL) {
        struct error why = *consumer->cancellation;

        if (consumer->ops->cancelled != NULL)
            consumer->ops->cancelled(consumer->context, &why);
    }
}

void consumer_unref(struct consumer *consumer)
{
    if (--consumer->refs > 0)
        return;
    queue_unref(consumer->queue);
    filter_free(&consumer->filter);
    idmap_free(&consumer->refused);
    str_free(&consumer->options.name);
    str_free(&consumer->options.filter);
    str_free(&consumer->label);
    free(consumer->cancellation);
    free(consumer);
}

void consumer_close(struct consumer **consumer_pointer, enum outcome outcome)
{
    struct consumer *consumer = *consumer_pointer;

    if (consumer == NULL)
        return;
    *consumer_pointer = NULL;

    struct runtime *runtime = consumer->queue->broker->runtime;

    consumer_return_all(consumer, outcome);
    consumer_cancel(consumer);
    timer_stop(runtime, &consumer->ack_timer);
    timer_stop(runtime, &consumer->patience_timer);
    list_remove(&consumer->client_link);
    consumer->client->consumer_count--;
    consumer->client->selector_bytes -= consumer->options.filter.len;
    consumer->client->held_bytes -= consumer->held.bytes;
    consumer->session = NULL;
    consumer->client = NULL;
    consumer_unref(consumer);
}

struct queue *consumer_queue(const struct consumer *consumer)
{
    return list_linked(&consumer->queue_link) ? consumer->queue : NULL;
}

struct consumer *consumer_next(const struct queue *queue, const struct consumer *previous)
{
    if (previous == NULL)
        return list_first(&queue->consumers, struct consumer, queue_link);
    return list_next(&queue->consumers, previous, struct consumer, queue_link);
}

void consumer_stats(const struct consumer *consumer, struct consumer_stats *stats_r)
{
    *stats_r = (struct consumer_stats){
        .id = consumer->id,
        .name = consumer->options.name,
        .filter = consumer->options.filter,
        .client = consumer->client,
        .browse = consumer->options.browse,
        .held = consumer->held.count,
        .delivered = consumer->delivered,
        .acknowledged = consumer->acknowledged,
    };
}
