/* What the broker does by the clock: auto-deletion, the slow-consumer policy, and giving memory back. */
#include "broker/internal.h"

#include <inttypes.h>

#define PACK_PERIOD_MS 500

static void pack_blocks(struct timer *timer)
{
    struct broker *broker = CONTAINER_OF(timer, struct broker, blocks_timer);

    blocks_pack_idle(broker);
    downloads_drop_idle(broker);
    if (!list_empty(&broker->open_blocks) || !list_empty(&broker->downloads))
        upkeep_watch_blocks(broker);
}

void upkeep_watch_blocks(struct broker *broker)
{
    if (!timer_running(&broker->blocks_timer))
        timer_start(broker->runtime, &broker->blocks_timer, broker->runtime->now_ms + PACK_PERIOD_MS,
                    pack_blocks);
}

static bool queue_may_be_reaped(const struct queue *queue)
{
    uint64_t count = queue_amount(queue).count;
    int64_t most = queue->policy.auto_delete_message_count;
    bool has_dead_letters = queue->origin.shelter || queue->tallies.in_use > 0;

    if (!queue->policy.auto_delete || queue->origin.configured || queue->spec.temporary || queue->refs > 1 ||
        !list_empty(&queue->inbound) ||
        !(queue->used || queue->address->settings.auto_delete_queues_skip_usage_check))
        return false;
    return count == 0 || (!has_dead_letters && (most < 0 || count <= (uint64_t)most));
}

static bool address_may_be_reaped(const struct node *node)
{
    return node->spec.kind == NODE_ADDRESS && node->spec.auto_created &&
           node->settings.auto_delete_addresses && list_empty(&node->bindings) &&
           list_empty(&node->diverts) &&
           (node->used || node->settings.auto_delete_addresses_skip_usage_check);
}

/* As in Artemis, it takes two scans in a row. */
static bool idle_long_enough(int64_t *idle_since_ms, bool idle, int64_t delay_ms, int64_t now_ms)
{
    bool was_idle = *idle_since_ms != 0;

    if (!idle || !was_idle)
        *idle_since_ms = idle ? MAX(now_ms, 1) : 0;
    return idle && was_idle && now_ms - *idle_since_ms >= delay_ms;
}

static void reap(struct timer *timer)
{
    struct broker *broker = CONTAINER_OF(timer, struct broker, reap_timer);
    int64_t now_ms = broker->runtime->now_ms;
    uint64_t id = 0;

    for (struct queue *queue; (queue = queue_next(broker, id)) != NULL;) {
        id = queue_id(queue);
        if (idle_long_enough(&queue->idle_since_ms, queue_may_be_reaped(queue),
                             queue->policy.auto_delete_delay_ms, now_ms))
            queue_remove(queue);
    }
    id = 0;
    for (struct node *node; (node = node_next(broker, id)) != NULL;) {
        id = node_id(node);
        if (idle_long_enough(&node->idle_since_ms, address_may_be_reaped(node),
                             node->settings.auto_delete_addresses_delay_ms, now_ms))
            node_remove(node);
    }
    timer_start(broker->runtime, timer, add_saturating(now_ms, broker->config->address_queue_scan_period_ms),
                reap);
}

static void refresh_users(struct timer *timer)
{
    struct broker *broker = CONTAINER_OF(timer, struct broker, refresh_timer);

    sessions_refresh(broker);
    timer_start(broker->runtime, timer,
                add_saturating(broker->runtime->now_ms, broker->config->refresh_period_ms), refresh_users);
}

void upkeep_stop(struct broker *broker)
{
    timer_stop(broker->runtime, &broker->reap_timer);
    timer_stop(broker->runtime, &broker->refresh_timer);
    timer_stop(broker->runtime, &broker->blocks_timer);
}

void upkeep_start(struct broker *broker)
{
    const struct config *config = broker->config;
    struct runtime *runtime = broker->runtime;

    upkeep_stop(broker);
    upkeep_watch_blocks(broker);
    if (config->address_queue_scan_period_ms > 0)
        timer_start(runtime, &broker->reap_timer,
                    add_saturating(runtime->now_ms, config->address_queue_scan_period_ms), reap);
    if (config->security_enabled && config->refresh_period_ms > 0)
        timer_start(runtime, &broker->refresh_timer,
                    add_saturating(runtime->now_ms, config->refresh_period_ms), refresh_users);
}

static void expire_queue(struct timer *timer)
{
    struct queue *queue = CONTAINER_OF(timer, struct queue, unused_timer);

    if (!queue->broker->stopping)
        queue_remove(queue);
}

void upkeep_note_use(struct queue *queue)
{
    struct runtime *runtime = queue->broker->runtime;

    queue->idle_since_ms = 0;
    if (queue->policy.unused_expiry_ms > 0 && queue->consumer_count == 0 && queue->address != NULL)
        timer_start(runtime, &queue->unused_timer,
                    add_saturating(runtime->now_ms + 1, queue->policy.unused_expiry_ms), expire_queue);
    else
        timer_stop(runtime, &queue->unused_timer);
}

/* Only a consumer that had messages waiting all along can be called slow. */
static void check_consumer(struct timer *timer)
{
    struct consumer *consumer = CONTAINER_OF(timer, struct consumer, slow_timer);
    struct queue *queue = consumer->queue;
    const struct settings *settings = &queue->address->settings;
    double expected = (double)settings->slow_consumer_threshold *
                      (double)settings->slow_consumer_check_period_s / (double)settings->slow_consumer_unit_s;
    uint64_t acknowledged = consumer->acknowledged - consumer->acknowledged_at_check;
    bool has_work =
        consumer->held.count > 0 && (double)(consumer->held.count + queue_ready(queue).count) >= expected;

    if (has_work && consumer->had_work_at_check && (double)acknowledged < expected) {
        log_warning("queue %.*s: consumer %.*s is slow: %" PRIu64 " message%s in %" PRId64 " s",
                    STR_ARG(queue->spec.name), STR_ARG(consumer->label), acknowledged,
                    acknowledged == 1 ? "" : "s", settings->slow_consumer_check_period_s);
        if (settings->slow_consumer_kill)
            client_evict(consumer->client, "its consumer is below the slow-consumer-threshold");
    }
    consumer->had_work_at_check = has_work;
    upkeep_watch_consumer(consumer);
}

void upkeep_watch_consumer(struct consumer *consumer)
{
    const struct settings *settings = &consumer->queue->address->settings;
    struct runtime *runtime = consumer->queue->broker->runtime;
    int64_t period_s = MIN(MAX(settings->slow_consumer_check_period_s, 1), INT32_MAX);

    consumer->acknowledged_at_check = consumer->acknowledged;
    if (settings->slow_consumer_threshold > 0)
        timer_start(runtime, &consumer->slow_timer, runtime->now_ms + period_s * 1000, check_consumer);
    else
        timer_stop(runtime, &consumer->slow_timer);
}
