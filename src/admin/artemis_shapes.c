/* The results of operations in the forms that Artemis's methods give them. */
#include "admin/artemis_method.h"
#include "broker/router.h"
#include "message/json.h"

#include <ctype.h>

static json_t *take_text(struct buf *text)
{
    json_t *string = str_to_json(buf_str(text));

    buf_free(text);
    return string;
}

json_t *artemis_as_text(json_t *value)
{
    struct buf text = {0};

    buf_put_json(&text, value);
    json_decref(value);
    return take_text(&text);
}

json_t *artemis_in_capitals(struct str word)
{
    struct buf text = {0};

    for (size_t i = 0; i < word.len; i++)
        buf_put_u8(&text, (uint8_t)toupper((unsigned char)word.ptr[i]));
    return take_text(&text);
}

static json_t *or_null(json_t *value)
{
    return value != NULL ? json_incref(value) : json_null();
}

json_t *artemis_field(struct artemis_call *call)
{
    return or_null(json_object_get(call->result, call->method->field));
}

json_t *artemis_field_in_capitals(struct artemis_call *call)
{
    return artemis_in_capitals(artemis_text_at(call->result, call->method->field));
}

json_t *artemis_true(struct artemis_call *call)
{
    (void)call;
    return json_true();
}

json_t *artemis_false(struct artemis_call *call)
{
    (void)call;
    return json_false();
}

json_t *artemis_no_cluster(struct artemis_call *call)
{
    (void)call;
    return artemis_as_text(json_array());
}

/* A walk that had to stop must not pass for one that has finished. */
json_t *artemis_changed(struct artemis_call *call)
{
    json_t *changed = json_object_get(call->result, "changed");
    struct str stopped = artemis_text_at(call->result, "stopped");

    if (stopped.len == 0)
        return or_null(changed);
    error_set(&call->error, ERROR_STATE, "stopped after %lld message%s: %.*s", json_integer_value(changed),
              json_integer_value(changed) == 1 ? "" : "s", STR_ARG(stopped));
    return NULL;
}

json_t *artemis_changed_one(struct artemis_call *call)
{
    bool changed = json_integer_value(json_object_get(call->result, "changed")) > 0;

    return !changed && artemis_text_at(call->result, "stopped").len > 0 ? artemis_changed(call)
                                                                        : json_boolean(changed);
}

json_t *artemis_count(struct artemis_call *call)
{
    json_t *matched = json_object_get(call->result, "matched");

    return or_null(matched != NULL ? matched : json_object_get(call->result, "messages"));
}

json_t *artemis_cause(struct artemis_call *call)
{
    return or_null(json_object_get(json_object_get(call->result, "causes"), call->method->field));
}

json_t *artemis_target(struct artemis_call *call)
{
    const struct settings *settings =
        address_settings(session_broker(call->session), artemis_text_at(call->result, "address"));
    bool expiry = str_is(str_from(call->method->field), "expiry");
    const char *address = expiry ? settings->expiry.address : settings->dead_letter.address;

    return address != NULL ? str_to_json(str_from(address)) : json_null();
}

json_t *artemis_broker_figure(struct artemis_call *call)
{
    struct broker *broker = session_broker(call->session);
    const struct config *config = broker_config(broker);
    struct str figure = str_from(call->method->field);
    struct store_stats store;

    if (str_is(figure, "disk_limit"))
        return json_integer(config->max_disk_usage_percent);
    if (str_is(figure, "disk")) {
        store_stats(broker_store(broker), &store);
        return json_real(store.disk_used_fraction);
    }
    double bytes = json_number_value(json_object_get(call->result, "bytes"));
    double percent =
        config->global_max_size_bytes > 0 ? 100 * bytes / (double)config->global_max_size_bytes : 0;

    return json_integer((json_int_t)MIN(percent, 100));
}

/* Of the items whose `field` is `wanted`, or of all if that is NULL. */
static json_t *names_where(const json_t *items, const char *field, const json_t *wanted)
{
    json_t *names = json_array();

    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);

        if (wanted == NULL || json_equal(json_object_get(item, field), wanted))
            json_array_append(names, json_object_get(item, "name"));
    }
    return names;
}

/* Takes over `names`. */
static json_t *join(json_t *names, struct str separator)
{
    struct buf text = {0};

    for (size_t i = 0; i < json_array_size(names); i++) {
        if (i > 0)
            buf_put_str(&text, separator);
        buf_put_str(&text, artemis_text(json_array_get(names, i)));
    }
    json_decref(names);
    return take_text(&text);
}

json_t *artemis_names(struct artemis_call *call)
{
    json_t *routing = artemis_routing_argument(json_object_get(call->extras, "routing"));
    json_t *names = names_where(call->result, "routing", routing);

    json_decref(routing);
    return names;
}

json_t *artemis_joined_names(struct artemis_call *call)
{
    return join(names_where(call->result, NULL, NULL),
                str_shorten(artemis_text_at(call->extras, "separator"), 100));
}

json_t *artemis_queues_of_address(struct artemis_call *call)
{
    json_t *names = names_where(call->result, "address", call->name);

    return call->method->field != NULL ? join(names, str_from(call->method->field)) : names;
}

json_t *artemis_messages_of_address(struct artemis_call *call)
{
    json_int_t sum = 0;

    for (size_t i = 0; i < json_array_size(call->result); i++) {
        const json_t *queue = json_array_get(call->result, i);

        if (json_equal(json_object_get(queue, "address"), call->name))
            sum += json_integer_value(json_object_get(queue, "messages"));
    }
    return json_integer(sum);
}

static void copy_present(json_t *to, const char *name, const json_t *from, const char *field)
{
    json_t *value = json_object_get(from, field);

    if (value != NULL && !json_is_null(value))
        json_object_set(to, name, value);
}

/* Its properties, and its headers among them. */
static json_t *message_map(const json_t *message)
{
    json_t *map = json_object();

    json_object_update(map, json_object_get(message, "properties"));
    copy_present(map, "messageID", message, "id");
    copy_present(map, "userID", message, "message_id");
    copy_present(map, "address", message, "address");
    copy_present(map, "durable", message, "durable");
    copy_present(map, "priority", message, "priority");
    copy_present(map, "JMSCorrelationID", message, "correlation_id");
    copy_present(map, "JMSType", message, "type");
    copy_present(map, "_AMQ_GROUP_ID", message, "group");
    copy_present(map, "_AMQ_SCHED_DELIVERY", message, "due_ms");
    json_object_set_new(map, "expiration",
                        json_integer(json_integer_value(json_object_get(message, "expires_ms"))));
    json_object_set_new(map, "timestamp",
                        json_integer(json_integer_value(json_object_get(message, "timestamp_ms"))));
    return map;
}

json_t *artemis_messages(struct artemis_call *call)
{
    json_t *maps = json_array();

    for (size_t i = 0; i < json_array_size(call->result); i++)
        json_array_append_new(maps, message_map(json_array_get(call->result, i)));
    return maps;
}

json_t *artemis_messages_json(struct artemis_call *call)
{
    return artemis_as_text(artemis_messages(call));
}

json_t *artemis_consumers_json(struct artemis_call *call)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < json_array_size(call->result); i++) {
        const json_t *consumer = json_array_get(call->result, i);
        json_t *row = json_object();

        copy_present(row, "consumerID", consumer, "id");
        copy_present(row, "browseOnly", consumer, "browser");
        copy_present(row, "messagesInTransit", consumer, "held");
        json_object_set_new(
            row, "connectionID",
            json_sprintf("%lld", json_integer_value(json_object_get(consumer, "connection"))));
        json_array_append_new(rows, row);
    }
    return artemis_as_text(rows);
}

static const struct queue_spec *named_queue(struct artemis_call *call)
{
    const struct queue *queue =
        queue_find(session_broker(call->session), artemis_text_at(call->arguments, "name"));

    if (queue == NULL)
        error_set(&call->error, ERROR_NO_QUEUE, "the queue is gone again");
    return queue != NULL ? queue_spec(queue) : NULL;
}

static const char *routing_name(unsigned routing)
{
    return routing == ROUTING_ANYCAST     ? "ANYCAST"
           : routing == ROUTING_MULTICAST ? "MULTICAST"
                                          : "MULTICAST,ANYCAST";
}

json_t *artemis_queue_text(struct artemis_call *call)
{
    const struct queue_spec *spec = named_queue(call);
    struct buf text = {0};

    if (spec == NULL)
        return NULL;
    buf_printf(&text, "Queue [name=%.*s, address=%.*s, routingType=%s, durable=%s]", STR_ARG(spec->name),
               STR_ARG(spec->address), routing_name(spec->routing), spec->durable ? "true" : "false");
    return take_text(&text);
}

json_t *artemis_queue_json(struct artemis_call *call)
{
    const struct queue_spec *spec = named_queue(call);

    if (spec == NULL)
        return NULL;

    json_t *configuration = props_to_json(spec->attributes);

    json_object_set_new(configuration, "name", str_to_json(spec->name));
    json_object_set_new(configuration, "address", str_to_json(spec->address));
    json_object_set_new(configuration, "routing-type", json_string(routing_name(spec->routing)));
    json_object_set_new(configuration, "durable", json_boolean(spec->durable));
    if (spec->filter.len > 0)
        json_object_set_new(configuration, "filter-string", str_to_json(spec->filter));
    return artemis_as_text(configuration);
}

static const struct node_spec *named_address(struct artemis_call *call, struct str name)
{
    const struct node *address = address_find(session_broker(call->session), name);

    if (address == NULL)
        error_set(&call->error, ERROR_NO_ADDRESS, "the address is gone again");
    return address != NULL ? node_spec(address) : NULL;
}

static json_t *describe_address(const struct node_spec *spec)
{
    struct buf text = {0};

    if (spec == NULL)
        return NULL;
    buf_printf(&text, "Address [name=%.*s, routingTypes={%s}, autoCreated=%s]", STR_ARG(spec->name),
               routing_name(spec->routing), spec->auto_created ? "true" : "false");
    return take_text(&text);
}

json_t *artemis_address_text(struct artemis_call *call)
{
    return describe_address(named_address(call, artemis_text_at(call->arguments, "name")));
}

json_t *artemis_address_info(struct artemis_call *call)
{
    return describe_address(named_address(call, artemis_text(call->name)));
}

json_t *artemis_routing_types(struct artemis_call *call)
{
    const struct node_spec *spec = named_address(call, artemis_text(call->name));

    if (spec == NULL)
        return NULL;
    if (spec->routing == (ROUTING_ANYCAST | ROUTING_MULTICAST))
        return json_pack("[ss]", "MULTICAST", "ANYCAST");
    return json_pack("[s]", routing_name(spec->routing));
}
