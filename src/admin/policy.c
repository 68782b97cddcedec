#include "admin/policy.h"

#include "config/explain.h"

#define SCHEDULE_STEPS_MAX 100

static json_t *set_setting(json_t *policy, const char *name, json_t *value, const char *source)
{
    json_t *setting = json_pack("{so ss}", "value", value, "source", source);

    json_object_set_new(policy, name, setting);
    return setting;
}

static void add_explanation(void *context, const struct explanation *explanation)
{
    json_t *setting = set_setting(context, explanation->rule->name, value_to_json(&explanation->value),
                                  explanation->file != NULL ? "file" : "default");

    if (explanation->file == NULL)
        return;
    row_optional(setting, "match", str_from(explanation->match));
    row_text(setting, "file", str_from(explanation->file));
    row_number(setting, "line", explanation->line);
}

/* What the queue's own x- arguments put in place of the address's settings. */
static void add_overrides(json_t *policy, const struct queue_policy *own)
{
    if (own->retry.enforce)
        return;
    if (own->delivery_limit >= 0)
        set_setting(policy, "max-delivery-attempts", json_integer(own->retry.max_attempts), "queue");
    if (own->dead_letter_exchange.ptr != NULL) {
        json_object_del(policy, "dead-letter-address");
        set_setting(policy, "x-dead-letter-exchange", str_to_json(own->dead_letter_exchange), "queue");
    }
    if (own->dead_letter_key.ptr != NULL)
        set_setting(policy, "x-dead-letter-routing-key", str_to_json(own->dead_letter_key), "queue");
}

void policy_describe(json_t *result, struct broker *broker, const struct queue *queue)
{
    const struct retry_settings *retry = &queue_policy(queue)->retry;
    int64_t steps =
        retry->max_attempts > 0 ? MIN(retry->max_attempts - 1, SCHEDULE_STEPS_MAX) : SCHEDULE_STEPS_MAX;
    json_t *policy = json_object();
    json_t *schedule = json_array();

    config_explain(broker_config(broker), queue_spec(queue)->address, add_explanation, policy);
    add_overrides(policy, queue_policy(queue));
    for (uint32_t failures = 1; failures <= steps; failures++)
        json_array_append_new(schedule, json_integer(retry_delay_ms(retry, failures, 0)));
    json_object_set_new(result, "policy", policy);
    row_number(result, "max_attempts", retry->max_attempts);
    json_object_set_new(result, "schedule_ms", schedule);
}
