/* Which of Artemis's management methods there are, and how their parameters become arguments. */
#include "admin/artemis_method.h"
#include "broker/router.h"
#include "message/json.h"

#define LISTED_MESSAGES_MAX 10000

static struct broker *broker_of(const struct artemis_call *call)
{
    return session_broker(call->session);
}

static struct str argument_text(const struct artemis_call *call, const char *name)
{
    return artemis_text_at(call->arguments, name);
}

/* In Artemis, no filter means every message. */
static bool all_by_default(struct artemis_call *call)
{
    json_object_set_new(call->arguments, "all", json_true());
    return true;
}

/* Without a filter the count is the queue's own, which takes in what consumers hold. */
static bool count_or_ask(struct artemis_call *call)
{
    if (str_trim(argument_text(call, "filter")).len == 0) {
        json_object_del(call->arguments, "filter");
        call->steps[0].operation = "queue.get";
    }
    return true;
}

static bool no_duplicate_check(struct artemis_call *call)
{
    return !json_is_true(json_object_get(call->extras, "unique")) ||
           error_set(&call->error, ERROR_UNSUPPORTED, "a move cannot reject duplicates; pass false for that");
}

static bool list_one_page(struct artemis_call *call)
{
    const struct queue *queue = queue_find(broker_of(call), argument_text(call, "queue"));
    int64_t size =
        queue != NULL
            ? address_settings(broker_of(call), queue_spec(queue)->address)->management_browse_page_size
            : 0;

    call->items_max = size > 0 ? (size_t)MIN(size, LISTED_MESSAGES_MAX) : LISTED_MESSAGES_MAX;
    json_object_set_new(call->arguments, "limit", json_integer((json_int_t)call->items_max));
    json_object_set_new(call->arguments, "full", json_true());
    json_object_set_new(call->arguments, "body_limit", json_integer(0));
    return true;
}

static bool fail_missing(struct artemis_call *call, struct str address)
{
    return error_set(&call->error, ERROR_NO_ADDRESS, "there is no address '%.*s'", STR_ARG(address));
}

/* For a method that is about one address, which is either its resource or a parameter. */
static bool name_the_address(struct artemis_call *call)
{
    json_t *given = json_object_get(call->extras, "address");

    if (given != NULL) {
        json_decref(call->name);
        call->name = json_incref(given);
    }
    if (str_is(str_from(call->method->operation), "address.list"))
        json_object_set(call->arguments, "contains", call->name);
    return address_find(broker_of(call), artemis_text(call->name)) != NULL ||
           fail_missing(call, artemis_text(call->name));
}

/* An address can gain routing types but not lose them. */
static bool update_address(struct artemis_call *call)
{
    const struct node *address = address_find(broker_of(call), argument_text(call, "name"));
    struct str routing = argument_text(call, "routing");
    unsigned wanted = str_is(routing, "anycast")     ? ROUTING_ANYCAST
                      : str_is(routing, "multicast") ? ROUTING_MULTICAST
                                                     : ROUTING_ANYCAST | ROUTING_MULTICAST;

    if (address == NULL)
        return fail_missing(call, argument_text(call, "name"));
    if ((node_spec(address)->routing & ~wanted) != 0)
        return error_set(&call->error, ERROR_UNSUPPORTED, "an address cannot lose a routing type");
    if (routing.len == 0)
        return error_set(&call->error, ERROR_INVALID, "say which routing types the address is to have");
    /* With nothing to add, the operation fails because the address exists. */
    call->steps[0].optional = node_spec(address)->routing == wanted;
    return true;
}

static bool create_queue(struct artemis_call *call)
{
    json_t *arguments = call->arguments;
    struct str address =
        argument_text(call, json_object_get(arguments, "address") != NULL ? "address" : "name");
    bool anycast = address_settings(broker_of(call), address)->default_queue_routing == ROUTING_ANYCAST;

    if (json_object_get(arguments, "routing") == NULL)
        json_object_set_new(arguments, "routing", json_string(anycast ? "anycast" : "multicast"));
    if (json_is_true(json_object_get(call->extras, "ignore-existing")) &&
        queue_find(broker_of(call), argument_text(call, "name")) != NULL) {
        call->steps[0].optional = true;
        return true;
    }
    if (address_find(broker_of(call), address) != NULL)
        return true;
    if (json_is_false(json_object_get(call->extras, "auto-create-address")))
        return fail_missing(call, address);
    /* Asked for by an operator, it does not depend on auto-create-addresses. */
    call->steps[call->step_count++] = call->steps[0];
    call->steps[0] = (struct artemis_step){
        "address.create",
        json_pack("{so sO}", "name", str_to_json(address), "routing", json_object_get(arguments, "routing")),
        true,
    };
    return true;
}

static bool update_queue(struct artemis_call *call)
{
    const struct queue *queue = queue_find(broker_of(call), argument_text(call, "name"));
    struct str routing = argument_text(call, "routing");
    bool changes_routing = queue != NULL && routing.len > 0 &&
                           str_is(routing, "anycast") != (queue_spec(queue)->routing == ROUTING_ANYCAST);

    json_object_del(call->arguments, "routing");
    json_object_del(call->arguments, "address");
    json_object_del(call->arguments, "durable");
    return !changes_routing ||
           error_set(&call->error, ERROR_UNSUPPORTED, "a queue cannot change its routing type");
}

/* A QueueConfiguration has the names of broker.xml's attributes, besides these. */
static bool read_configuration(struct artemis_call *call)
{
    struct str text = artemis_text_at(call->extras, "configuration");
    json_t *configuration = text.len > 0 ? json_loadb(text.ptr, text.len, 0, NULL) : NULL;
    json_t *attributes = json_object();
    const char *key;
    json_t *value;

    json_object_foreach (configuration, key, value) {
        struct str name = str_from(key);

        if (str_is(name, "name") || str_is(name, "address") || str_is(name, "durable"))
            json_object_set(call->arguments, key, value);
        else if (str_is(name, "filter-string"))
            json_object_set(call->arguments, "filter", value);
        else if (str_is(name, "routing-type"))
            json_object_set_new(call->arguments, "routing", artemis_routing_argument(value));
        else
            json_object_set(str_is(name, "auto-create-address") ? call->extras : attributes, key, value);
    }
    json_object_set_new(call->arguments, "attributes", attributes);

    bool valid = json_is_object(configuration);

    json_decref(configuration);
    return valid ||
           error_set(&call->error, ERROR_INVALID, "a queue's configuration must be a JSON object, as text");
}

static bool create_configured(struct artemis_call *call)
{
    return read_configuration(call) && create_queue(call);
}

static bool update_configured(struct artemis_call *call)
{
    return read_configuration(call) && update_queue(call);
}

/* The address stays if it has other queues. */
static bool delete_queue(struct artemis_call *call)
{
    const struct queue *queue = queue_find(broker_of(call), argument_text(call, "name"));

    if (queue != NULL && json_is_true(json_object_get(call->extras, "with-address"))) {
        call->steps[call->step_count++] = (struct artemis_step){
            "address.delete", json_pack("{so}", "name", str_to_json(queue_spec(queue)->address)), true};
    }
    return true;
}

#define BROKER ARTEMIS_BROKER
#define QUEUE ARTEMIS_QUEUE
#define ADDRESS ARTEMIS_ADDRESS
#define NEW_QUEUE \
    "address routing name filter durable @max-consumers @purge-on-no-consumers +auto-create-address"
#define CHANGED_QUEUE "name routing @max-consumers @purge-on-no-consumers"

static const struct artemis_method methods[] = {
    {BROKER, "getName", "", "broker.info", artemis_field, "name", NULL},
    {BROKER, "getVersion", "", "broker.info", artemis_field, "version", NULL},
    {BROKER, "getNodeID", "", "broker.info", artemis_field, "node_id", NULL},
    {BROKER, "getCurrentTimeMillis", "", "broker.info", artemis_field, "now_ms", NULL},
    {BROKER, "getQueueCount", "", "broker.info", artemis_field, "queues", NULL},
    {BROKER, "getConnectionCount", "", "broker.info", artemis_field, "connections", NULL},
    {BROKER, "getTotalConsumerCount", "", "broker.info", artemis_field, "consumers", NULL},
    {BROKER, "getTotalMessageCount", "", "broker.info", artemis_field, "messages", NULL},
    {BROKER, "isSecurityEnabled", "", "broker.info", artemis_field, "security", NULL},
    {BROKER, "isPersistenceEnabled", "", "broker.info", artemis_field, "persistence", NULL},
    {BROKER, "isStarted", "", "broker.info", artemis_true, NULL, NULL},
    {BROKER, "isActive", "", "broker.info", artemis_true, NULL, NULL},
    {BROKER, "isBackup", "", "broker.info", artemis_false, NULL, NULL},
    {BROKER, "isClustered", "", "broker.info", artemis_false, NULL, NULL},
    {BROKER, "listNetworkTopology", "", "broker.info", artemis_no_cluster, NULL, NULL},
    {BROKER, "getMaxDiskUsage", "", "broker.info", artemis_broker_figure, "disk_limit", NULL},
    {BROKER, "getDiskStoreUsage", "", "broker.info", artemis_broker_figure, "disk", NULL},
    {BROKER, "getAddressMemoryUsagePercentage", "", "broker.info", artemis_broker_figure, "memory", NULL},

    {BROKER, "listQueues", "+options +page +size", "queue.list", artemis_queue_page, NULL, NULL},
    {BROKER, "getQueueNames", "", "queue.list", artemis_names, NULL, NULL},
    {BROKER, "getQueueNames", "+routing", "queue.list", artemis_names, NULL, NULL},
    {BROKER, "createQueue", "+configuration", "queue.create", artemis_queue_json, NULL, create_configured},
    {BROKER, "createQueue", "address name", "queue.create", NULL, NULL, create_queue},
    {BROKER, "createQueue", "+configuration +ignore-existing", "queue.create", artemis_queue_json, NULL,
     create_configured},
    {BROKER, "createQueue", "address name routing", "queue.create", NULL, NULL, create_queue},
    {BROKER, "createQueue", "address name durable", "queue.create", NULL, NULL, create_queue},
    {BROKER, "createQueue", "address name filter durable", "queue.create", NULL, NULL, create_queue},
    {BROKER, "createQueue", "address name durable routing", "queue.create", NULL, NULL, create_queue},
    {BROKER, "createQueue", "address name filter durable routing", "queue.create", NULL, NULL, create_queue},
    {BROKER, "createQueue", NEW_QUEUE, "queue.create", artemis_queue_text, NULL, create_queue},
    {BROKER, "updateQueue", "+configuration", "queue.update", artemis_queue_json, NULL, update_configured},
    {BROKER, "updateQueue", CHANGED_QUEUE, "queue.update", artemis_queue_text, NULL, update_queue},
    {BROKER, "destroyQueue", "name", "queue.delete", NULL, NULL, NULL},
    {BROKER, "destroyQueue", "name force", "queue.delete", NULL, NULL, NULL},
    {BROKER, "destroyQueue", "name force +with-address", "queue.delete", NULL, NULL, delete_queue},

    {BROKER, "getAddressNames", "", "address.list", artemis_names, NULL, NULL},
    {BROKER, "listAddresses", "+separator", "address.list", artemis_joined_names, NULL, NULL},
    {BROKER, "getAddressInfo", "+address", "address.list", artemis_address_info, NULL, name_the_address},
    {BROKER, "listBindingsForAddress", "+address", "queue.list", artemis_queues_of_address, ",",
     name_the_address},
    {BROKER, "createAddress", "name routing", "address.create", artemis_address_text, NULL, NULL},
    {BROKER, "updateAddress", "name routing", "address.create", artemis_address_text, NULL, update_address},
    {BROKER, "deleteAddress", "name", "address.delete", NULL, NULL, NULL},
    {BROKER, "deleteAddress", "name force", "address.delete", NULL, NULL, NULL},

    {ADDRESS, "getRoutingTypes", "", "address.list", artemis_routing_types, NULL, name_the_address},
    {ADDRESS, "getQueueNames", "", "queue.list", artemis_queues_of_address, NULL, name_the_address},
    {ADDRESS, "getMessageCount", "", "queue.list", artemis_messages_of_address, NULL, name_the_address},

    {QUEUE, "getName", "", "queue.get", artemis_field, "name", NULL},
    {QUEUE, "getID", "", "queue.get", artemis_field, "id", NULL},
    {QUEUE, "getAddress", "", "queue.get", artemis_field, "address", NULL},
    {QUEUE, "getRoutingType", "", "queue.get", artemis_field_in_capitals, "routing", NULL},
    {QUEUE, "getFilter", "", "queue.get", artemis_field, "filter", NULL},
    {QUEUE, "isDurable", "", "queue.get", artemis_field, "durable", NULL},
    {QUEUE, "isTemporary", "", "queue.get", artemis_field, "temporary", NULL},
    {QUEUE, "isPaused", "", "queue.get", artemis_field, "paused", NULL},
    {QUEUE, "isConfigurationManaged", "", "queue.get", artemis_field, "configured", NULL},
    {QUEUE, "getMessageCount", "", "queue.get", artemis_field, "messages", NULL},
    {QUEUE, "getPersistentSize", "", "queue.get", artemis_field, "bytes", NULL},
    {QUEUE, "getScheduledCount", "", "queue.get", artemis_field, "scheduled", NULL},
    {QUEUE, "getDeliveringCount", "", "queue.get", artemis_field, "delivering", NULL},
    {QUEUE, "getConsumerCount", "", "queue.get", artemis_field, "consumers", NULL},
    {QUEUE, "getMessagesAdded", "", "queue.get", artemis_field, "added", NULL},
    {QUEUE, "getMessagesAcknowledged", "", "queue.get", artemis_field, "acknowledged", NULL},
    {QUEUE, "getMessagesExpired", "", "queue.get", artemis_cause, "expired", NULL},
    {QUEUE, "getMessagesKilled", "", "queue.get", artemis_cause, "attempts", NULL},
    {QUEUE, "getDeadLetterAddress", "", "queue.get", artemis_target, "dead_letter", NULL},
    {QUEUE, "getExpiryAddress", "", "queue.get", artemis_target, "expiry", NULL},
    {QUEUE, "listConsumersAsJSON", "", "consumer.list", artemis_consumers_json, NULL, NULL},

    {QUEUE, "pause", "", "queue.pause", NULL, NULL, NULL},
    {QUEUE, "pause", "+persist", "queue.pause", NULL, NULL, NULL},
    {QUEUE, "resume", "", "queue.resume", NULL, NULL, NULL},
    {QUEUE, "countMessages", "", "queue.get", artemis_field, "messages", NULL},
    {QUEUE, "countMessages", "filter", "message.count", artemis_count, NULL, count_or_ask},
    {QUEUE, "listMessages", "filter", "message.list", artemis_messages, NULL, list_one_page},
    {QUEUE, "listMessagesAsJSON", "filter", "message.list", artemis_messages_json, NULL, list_one_page},
    {QUEUE, "listScheduledMessages", "", "waiting.list", artemis_messages, NULL, list_one_page},
    {QUEUE, "listScheduledMessagesAsJSON", "", "waiting.list", artemis_messages_json, NULL, list_one_page},
    {QUEUE, "deliverScheduledMessage", "ids", "waiting.release", NULL, NULL, NULL},
    {QUEUE, "deliverScheduledMessages", "filter", "waiting.release", NULL, NULL, NULL},
    {QUEUE, "retryMessage", "ids", "dlq.retry", artemis_changed_one, NULL, NULL},
    {QUEUE, "retryMessages", "", "dlq.retry", artemis_changed, NULL, NULL},
    {QUEUE, "retryMessages", "filter", "dlq.retry", artemis_changed, NULL, NULL},
    {QUEUE, "moveMessage", "ids to", "message.move", artemis_changed_one, NULL, NULL},
    {QUEUE, "moveMessage", "ids to +unique", "message.move", artemis_changed_one, NULL, no_duplicate_check},
    {QUEUE, "moveMessages", "filter to", "message.move", artemis_changed, NULL, NULL},
    {QUEUE, "moveMessages", "filter to +unique", "message.move", artemis_changed, NULL, no_duplicate_check},
    {QUEUE, "moveMessages", "+batch filter to +unique", "message.move", artemis_changed, NULL,
     no_duplicate_check},
    {QUEUE, "moveMessages", "+batch filter to +unique limit", "message.move", artemis_changed, NULL,
     no_duplicate_check},
    {QUEUE, "removeMessage", "ids", "message.remove", artemis_changed_one, NULL, NULL},
    {QUEUE, "removeMessages", "filter", "message.remove", artemis_changed, NULL, all_by_default},
    {QUEUE, "removeMessages", "+batch filter", "message.remove", artemis_changed, NULL, all_by_default},
    {QUEUE, "removeAllMessages", "", "queue.purge", artemis_field, "removed", NULL},
    {QUEUE, "expireMessage", "ids", "message.expire", artemis_changed_one, NULL, NULL},
    {QUEUE, "expireMessages", "filter", "message.expire", artemis_changed, NULL, all_by_default},
    {QUEUE, "sendMessageToDeadLetterAddress", "ids", "message.dead_letter", artemis_changed_one, NULL, NULL},
    {QUEUE, "sendMessagesToDeadLetterAddress", "filter", "message.dead_letter", artemis_changed, NULL,
     all_by_default},
};

/* What cannot be told by their number is told by where the booleans are. A null fits no id, since leaving
 * that out would mean every message. */
static bool takes(const struct artemis_method *method, const json_t *parameters)
{
    struct str words = str_from(method->parameters);
    struct str word;
    size_t count = 0;

    for (; words.len > 0; count++) {
        const json_t *value = json_array_get(parameters, count);

        str_cut(words, STR(" "), &word, &words);
        if ((str_is(word, "durable") || str_is(word, "+ignore-existing")) && !json_is_boolean(value))
            return false;
        if ((str_is(word, "name") || str_is(word, "routing") || str_is(word, "filter")) &&
            json_is_boolean(value))
            return false;
        if ((str_is(word, "ids") || str_is(word, "limit")) && !json_is_integer(value))
            return false;
    }
    return count == json_array_size(parameters);
}

const struct artemis_method *artemis_method_find(enum artemis_resource resource, struct str name,
                                                 const json_t *parameters)
{
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (methods[i].resource == resource && str_is_nocase(name, methods[i].name) &&
            takes(&methods[i], parameters))
            return &methods[i];
    }
    return NULL;
}
