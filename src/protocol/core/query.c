/* Answers about queues and addresses. A JMS client auto-creates from them. */
#include "broker/router.h"
#include "protocol/core/channel.h"

static void put_i32(struct buf *out, int64_t number)
{
    buf_put_u32(out, (uint32_t)MIN(MAX(number, INT32_MIN), INT32_MAX));
}

static void put_present_bool(struct buf *out, bool value)
{
    buf_put_u8(out, true);
    buf_put_u8(out, value);
}

static void put_present_i32(struct buf *out, int64_t number)
{
    buf_put_u8(out, true);
    put_i32(out, number);
}

static void put_present_i64(struct buf *out, int64_t number)
{
    buf_put_u8(out, true);
    buf_put_u64(out, (uint64_t)number);
}

/* The stretch that the answers about queues and about addresses have in common. */
static void put_dispatch_policy(struct buf *out, const struct queue_policy *policy)
{
    core_put_optional_name(out, policy->last_value_key);
    put_present_bool(out, policy->non_destructive);
    put_present_i32(out, policy->consumers_before_dispatch);
    put_present_i64(out, policy->delay_before_dispatch_ms);
}

static void put_policy(struct buf *out, const struct queue_policy *policy, int64_t window_bytes)
{
    put_i32(out, policy->max_consumers);
    put_present_bool(out, policy->exclusive);
    put_present_bool(out, policy->last_value);
    put_present_i32(out, window_bytes);
    put_dispatch_policy(out, policy);
    put_present_bool(out, policy->group_rebalance);
    put_present_i32(out, policy->group_buckets);
    put_present_bool(out, policy->auto_delete);
    put_present_i64(out, policy->auto_delete_delay_ms);
    put_present_i64(out, policy->auto_delete_message_count);
    core_put_optional_name(out, policy->group_first_key);
    put_present_i64(out, policy->ring_size);
    put_present_bool(out, policy->enabled);
    put_present_bool(out, policy->group_rebalance_pause_dispatch);
}

static void put_queue_info(struct core_channel *channel, bool exists, const struct queue_spec *spec,
                           const struct queue_policy *policy, const struct queue_stats *stats)
{
    size_t start;
    struct buf *out = core_answer_begin(channel, CORE_QUEUE_INFO, &start);
    const struct settings *settings = address_settings(session_broker(channel->session), spec->address);

    buf_put_u8(out, exists);
    buf_put_u8(out, spec->durable);
    buf_put_u8(out, spec->temporary || spec->transient);
    put_i32(out, (int64_t)stats->consumers);
    buf_put_u64(out, stats->messages);
    /* The client deletes a durable subscription whose filter is not exactly the text that it would give. */
    core_put_optional_name(out, spec->filter);
    core_put_optional_name(out, spec->address);
    core_put_optional_name(out, spec->name);
    buf_put_u8(out, settings->auto_create_queues);
    buf_put_u8(out, spec->auto_created);
    buf_put_u8(out, policy->purge_on_no_consumers);
    buf_put_u8(out, core_routing_number(spec->routing));
    put_policy(out, policy, settings->default_consumer_window_bytes);
    put_present_bool(out, stats->configured);
    core_frame_end(out, start);
}

void core_answer_queue_info(struct core_channel *channel, const struct queue *queue)
{
    struct queue_stats stats;

    queue_stats(queue, &stats);
    put_queue_info(channel, true, queue_spec(queue), queue_policy(queue), &stats);
}

enum core_result core_query_queue(struct core_channel *channel, struct reader *reader)
{
    struct broker *broker = session_broker(channel->session);
    struct str name = core_bare_name(channel, core_read_name(reader, &channel->link->arena), NULL);

    if (reader->failed)
        return CORE_MALFORMED;

    const struct queue *queue = queue_find(broker, core_queue_part(name));

    if (queue != NULL) {
        core_answer_queue_info(channel, queue);
        return CORE_ANSWERED;
    }
    const struct settings *settings = address_settings(broker, core_address_part(name));
    struct queue_policy policy = queue_default_policy(settings);
    struct queue_spec spec = {
        .name = core_queue_part(name),
        .address = core_address_part(name),
        .routing = settings->default_queue_routing,
        .durable = true,
    };

    put_queue_info(channel, management_is_address(channel->session, name), &spec, &policy,
                   &(struct queue_stats){0});
    return CORE_ANSWERED;
}

static void put_queue_names(struct buf *out, const struct node *address)
{
    size_t start = out->len;
    uint32_t count = 0;

    buf_put_u32(out, 0);
    for (const struct binding_spec *binding = address != NULL ? binding_next(address, NULL) : NULL;
         binding != NULL; binding = binding_next(address, binding)) {
        if (binding->queue != NULL) {
            core_put_name(out, queue_spec(binding->queue)->name);
            count++;
        }
    }
    buf_set_u32(out, start, count);
}

enum core_result core_query_address(struct core_channel *channel, struct reader *reader)
{
    struct broker *broker = session_broker(channel->session);
    struct str name =
        core_address_part(core_bare_name(channel, core_read_name(reader, &channel->link->arena), NULL));

    if (reader->failed)
        return CORE_MALFORMED;

    bool with_routing = channel->link->version >= CORE_VERSION_ADDRESS_ROUTING;
    bool management = management_is_address(channel->session, name);
    const struct node *address = address_find(broker, name);
    unsigned routing = address != NULL ? node_spec(address)->routing : 0;
    size_t start;
    struct buf *out =
        core_answer_begin(channel, with_routing ? CORE_ADDRESS_INFO : CORE_OLD_ADDRESS_INFO, &start);

    buf_put_u8(out, address != NULL || management);
    put_queue_names(out, address);

    const struct settings *settings = address_settings(broker, name);
    struct queue_policy policy = queue_default_policy(settings);

    buf_put_u8(out, settings->auto_create_queues);
    buf_put_u8(out, settings->auto_create_addresses);
    buf_put_u8(out, policy.purge_on_no_consumers);
    put_i32(out, policy.max_consumers);
    put_present_bool(out, policy.exclusive);
    put_present_bool(out, policy.last_value);
    put_dispatch_policy(out, &policy);
    if (with_routing) {
        buf_put_u8(out, management || (routing & ROUTING_MULTICAST) != 0);
        buf_put_u8(out, management || (routing & ROUTING_ANYCAST) != 0);
    }
    core_frame_end(out, start);
    return CORE_ANSWERED;
}
