/* A queue's attributes, described once, over the defaults of its address. */
#include "broker/internal.h"

enum attribute_type {
    TYPE_BOOL,
    TYPE_NUMBER,  /* -1 or more */
    TYPE_NATURAL, /* 0 or more */
    TYPE_TEXT,
};

struct attribute {
    const char *name;
    enum attribute_type type;
    size_t offset;
    const char *const *choices; /* ending in NULL */
};

#define FIELD(name) offsetof(struct queue_policy, name)
#define NO_FIELD SIZE_MAX

static const char *const overflows[] = {"drop-head", "reject-publish", "reject-publish-dlx", NULL};
/* Both are served by the same kind of queue. */
static const char *const queue_types[] = {"classic", "quorum", NULL};

static const struct attribute attributes[] = {
    {"max-consumers", TYPE_NUMBER, FIELD(max_consumers), NULL},
    {"purge-on-no-consumers", TYPE_BOOL, FIELD(purge_on_no_consumers), NULL},
    {"exclusive", TYPE_BOOL, FIELD(exclusive), NULL},
    {"last-value", TYPE_BOOL, FIELD(last_value), NULL},
    {"last-value-key", TYPE_TEXT, FIELD(last_value_key), NULL},
    {"non-destructive", TYPE_BOOL, FIELD(non_destructive), NULL},
    {"consumers-before-dispatch", TYPE_NUMBER, FIELD(consumers_before_dispatch), NULL},
    {"delay-before-dispatch", TYPE_NUMBER, FIELD(delay_before_dispatch_ms), NULL},
    {"group-rebalance", TYPE_BOOL, FIELD(group_rebalance), NULL},
    {"group-rebalance-pause-dispatch", TYPE_BOOL, FIELD(group_rebalance_pause_dispatch), NULL},
    {"group-buckets", TYPE_NUMBER, FIELD(group_buckets), NULL},
    {"group-first-key", TYPE_TEXT, FIELD(group_first_key), NULL},
    {"ring-size", TYPE_NUMBER, FIELD(ring_size), NULL},
    {"enabled", TYPE_BOOL, FIELD(enabled), NULL},
    {"auto-delete", TYPE_BOOL, FIELD(auto_delete), NULL},
    {"auto-delete-delay", TYPE_NUMBER, FIELD(auto_delete_delay_ms), NULL},
    {"auto-delete-message-count", TYPE_NUMBER, FIELD(auto_delete_message_count), NULL},
    {"x-message-ttl", TYPE_NATURAL, FIELD(message_ttl_ms), NULL},
    {"x-expires", TYPE_NATURAL, FIELD(unused_expiry_ms), NULL},
    {"x-max-length", TYPE_NATURAL, FIELD(max_length), NULL},
    {"x-max-length-bytes", TYPE_NATURAL, FIELD(max_length_bytes), NULL},
    {"x-overflow", TYPE_TEXT, FIELD(overflow), overflows},
    {"x-max-priority", TYPE_NATURAL, FIELD(max_priority), NULL},
    {"x-single-active-consumer", TYPE_BOOL, FIELD(single_active_consumer), NULL},
    {"x-queue-type", TYPE_TEXT, NO_FIELD, queue_types},
    {"x-delivery-limit", TYPE_NUMBER, FIELD(delivery_limit), NULL},
    {"x-dead-letter-exchange", TYPE_TEXT, FIELD(dead_letter_exchange), NULL},
    {"x-dead-letter-routing-key", TYPE_TEXT, FIELD(dead_letter_key), NULL},
};

static bool read_text(const struct attribute *attribute, const struct value *value, struct str *text_r)
{
    if ((!value_is_text(value) && value->type != VALUE_BYTES) || value->bytes.len > NAME_BYTES_MAX)
        return false;
    *text_r = value->bytes.len > 0 ? value->bytes : STR("");
    for (const char *const *choice = attribute->choices; choice != NULL && *choice != NULL; choice++) {
        if (str_is(*text_r, *choice))
            return true;
    }
    return attribute->choices == NULL;
}

static bool read_attribute(const struct attribute *attribute, const struct value *value, void *field)
{
    switch (attribute->type) {
    case TYPE_BOOL:
        return value_to_bool(value, field);
    case TYPE_TEXT:
        return read_text(attribute, value, field);
    default:
        return value_to_int(value, field) && *(int64_t *)field >= (attribute->type == TYPE_NUMBER ? -1 : 0);
    }
}

static bool refuse(const struct attribute *attribute, const struct value *value, struct error *error)
{
    static const char *const wanted[] = {"true or false", "a number from -1 up", "a number from 0 up",
                                         "a name"};
    struct buf text = {0};

    value_format(&text, value);
    text.len = str_shorten(buf_str(&text), 100).len;
    buf_put_str(&text, STR("', but must be "));
    for (const char *const *choice = attribute->choices; choice != NULL && *choice != NULL; choice++)
        buf_printf(&text, "%s%s", choice == attribute->choices ? "" : " or ", *choice);
    error_set(error, ERROR_INVALID, "%s is '%.*s%s", attribute->name, STR_ARG(buf_str(&text)),
              attribute->choices != NULL ? "" : wanted[attribute->type]);
    buf_free(&text);
    return false;
}

static bool read_attributes(struct props given, struct queue_policy *policy, struct error *error)
{
    for (size_t i = 0; given.count > 0 && i < COUNT_OF(attributes); i++) {
        const struct attribute *attribute = &attributes[i];
        const struct value *value = props_get(given, str_from(attribute->name));
        struct str unused;
        void *field = attribute->offset != NO_FIELD ? (char *)policy + attribute->offset : (void *)&unused;

        if (value != NULL && value->type != VALUE_NULL && !read_attribute(attribute, value, field))
            return refuse(attribute, value, error);
    }
    if (policy->unused_expiry_ms == 0)
        return error_set(error, ERROR_INVALID, "x-expires is '0', but must be a number from 1 up");
    return true;
}

bool policy_read(struct props given, struct queue_policy *policy_r, struct error *error)
{
    *policy_r = (struct queue_policy){.unused_expiry_ms = -1};
    return read_attributes(given, policy_r, error);
}

void settings_shelter(const struct config *config, struct str address, struct settings *settings)
{
    struct settings own;

    config_resolve_exact(config, address, &own);
    settings->expiry_delay_ms = own.expiry_delay_ms;
    settings->min_expiry_delay_ms = own.min_expiry_delay_ms;
    settings->max_expiry_delay_ms = own.max_expiry_delay_ms;
    settings->default_ring_size = own.default_ring_size;
    settings->default_last_value = own.default_last_value;
    settings->default_last_value_key = own.default_last_value_key;
    settings->default_purge_on_no_consumers = own.default_purge_on_no_consumers;
    if (settings->address_full_policy == FULL_DROP)
        settings->address_full_policy = own.address_full_policy;
    if (settings->page_full_policy == FULL_DROP)
        settings->page_full_policy = own.page_full_policy;
}

struct queue_policy queue_default_policy(const struct settings *settings)
{
    return (struct queue_policy){
        .max_consumers = settings->default_max_consumers,
        .purge_on_no_consumers = settings->default_purge_on_no_consumers,
        .exclusive = settings->default_exclusive,
        .last_value = settings->default_last_value,
        .last_value_key = str_from(settings->default_last_value_key),
        .non_destructive = settings->default_non_destructive,
        .consumers_before_dispatch = settings->default_consumers_before_dispatch,
        .delay_before_dispatch_ms = settings->default_delay_before_dispatch_ms,
        .group_rebalance = settings->default_group_rebalance,
        .group_rebalance_pause_dispatch = settings->default_group_rebalance_pause_dispatch,
        .group_buckets = settings->default_group_buckets,
        .group_first_key = str_from(settings->default_group_first_key),
        .ring_size = settings->default_ring_size,
        .enabled = true,
        .auto_delete = settings->auto_delete_queues,
        .auto_delete_delay_ms = settings->auto_delete_queues_delay_ms,
        .auto_delete_message_count = settings->auto_delete_queues_message_count,
        .message_ttl_ms = -1,
        .unused_expiry_ms = -1,
        .max_length = -1,
        .max_length_bytes = -1,
        .max_priority = -1,
        .delivery_limit = INT64_MIN,
        .retry = settings->retry,
    };
}

static struct queue_policy effective_policy(const struct queue *queue)
{
    struct settings settings = queue->address->settings;
    struct error ignored;

    if (queue->origin.shelter)
        settings_shelter(queue->broker->config, queue->spec.address, &settings);

    struct queue_policy policy = queue_default_policy(&settings);

    if (!queue->spec.auto_created)
        policy.auto_delete = settings.auto_delete_created_queues;
    /* As in Artemis, a declared queue inherits neither a ring size nor purging, and is never auto-deleted. */
    if (queue->origin.configured) {
        policy.ring_size = -1;
        policy.purge_on_no_consumers = policy.auto_delete = false;
    }
    read_attributes(queue->spec.attributes, &policy, &ignored);
    policy.last_value |= policy.last_value_key.len > 0;
    if (policy.group_first_key.len == 0)
        policy.group_first_key.ptr = NULL;
    /* RabbitMQ counts returns, so that its limit of 2 allows 3 deliveries, and -1 any number. */
    if (policy.delivery_limit != INT64_MIN && !policy.retry.enforce)
        policy.retry.max_attempts = add_saturating(policy.delivery_limit, 1);
    policy.delivery_limit = MAX(policy.delivery_limit, -1);
    return policy;
}

void queue_apply_policy(struct queue *queue)
{
    const struct settings *settings = &queue->address->settings;
    struct queue_policy former = queue->policy;
    bool kept_expired = queue->keeps_expired;

    queue->policy = effective_policy(queue);
    queue->keeps_expired =
        (settings->expiry.address != NULL && str_is(queue->spec.address, settings->expiry.address)) ||
        (queue->origin.shelter && !queue->address->shelter);
    queue_set_in_total(queue, settings->address_full_policy != FULL_PAGE);
    if (queue->broker->offline)
        return;
    if (!queue->policy.retry.outage_breaker)
        breaker_reset(queue);
    if ((queue->policy.message_ttl_ms != former.message_ttl_ms || (kept_expired && !queue->keeps_expired)) &&
        queue_amount(queue).count > 0) {
        queue->may_expire = true;
        backlog_sweep_all(&queue->backlog);
        expiry_watch(queue, 0);
    }
    sweep_schedule(queue);
    if (queue->policy.last_value != former.last_value ||
        !str_eq(queue->policy.last_value_key, former.last_value_key))
        last_values_rebuild(queue);
    if (queue->policy.non_destructive != former.non_destructive ||
        queue->policy.group_buckets != former.group_buckets)
        cursors_rewind(queue);
    list_each (consumer, &queue->consumers, struct consumer, queue_link) {
        consumer_watch_acks(consumer);
        upkeep_watch_consumer(consumer);
    }
    queue_review_consumers(queue);
}
