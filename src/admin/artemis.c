/* A management request from its text to its reply: the method, its steps, and the pages of a list. */
#include "admin/artemis_method.h"
#include "message/json.h"

/* Parsed JSON takes many times the room of its text. */
#define ARGUMENTS_BYTES_MAX MIB

static void call_free(struct artemis_call *call)
{
    if (call->running != NULL)
        admin_cancel(&call->running);
    timer_stop(broker_runtime(session_broker(call->session)), &call->timer);
    for (size_t i = 0; i < call->step_count; i++)
        json_decref(call->steps[i].arguments);
    json_decref(call->name);
    json_decref(call->extras);
    json_decref(call->result);
    free(call);
}

/* Takes over `value`, which is NULL for a failure. */
static void reply(struct artemis_call *call, json_t *value)
{
    json_t *array = json_array();
    struct buf text = {0};

    json_array_append_new(array, value != NULL ? value : str_to_json(str_from(call->error.text)));
    if (!json_is_null(value))
        buf_put_json(&text, array);
    json_decref(array);

    artemis_done *done = call->done;
    void *context = call->context;

    call_free(call);
    done(context, value != NULL, buf_str(&text));
    buf_free(&text);
}

static void refuse(struct timer *timer)
{
    reply(CONTAINER_OF(timer, struct artemis_call, timer), NULL);
}

/* Returns whether there is another page to fetch. */
static bool keep_result(struct artemis_call *call, json_t *result)
{
    json_t *items = json_object_get(result, "items");
    json_t *next = json_object_get(result, "next");

    if (items == NULL) {
        call->result = json_incref(result);
        return false;
    }
    if (call->result == NULL)
        call->result = json_array();
    for (size_t i = 0; i < json_array_size(items) && json_array_size(call->result) < call->items_max; i++)
        json_array_append(call->result, json_array_get(items, i));
    if (!json_is_integer(next) || json_array_size(call->result) == call->items_max)
        return false;
    json_object_set(call->arguments, "after", next);
    return true;
}

static void start_step(struct artemis_call *call);

static void step_done(void *context, json_t *result, const struct error *error)
{
    struct artemis_call *call = context;
    bool optional = call->steps[call->step].optional;

    call->running = NULL;
    if (result == NULL && !optional) {
        call->error = *error;
        reply(call, NULL);
        return;
    }
    if (optional || !keep_result(call, result))
        call->step++;
    if (call->step < call->step_count)
        start_step(call);
    else
        reply(call, call->method->shape != NULL ? call->method->shape(call) : json_null());
}

static void start_step(struct artemis_call *call)
{
    static const struct admin_reply callbacks = {.done = step_done};
    const struct artemis_step *step = &call->steps[call->step];

    call->running = admin_start(call->session, str_from(step->operation), step->arguments, &callbacks, call);
}

json_t *artemis_routing_argument(const json_t *routing)
{
    const char *text = json_string_value(routing);
    bool anycast = text != NULL && strcasestr(text, "ANYCAST") != NULL;
    bool multicast = text != NULL && strcasestr(text, "MULTICAST") != NULL;

    if (!anycast && !multicast)
        return json_copy((json_t *)routing);
    return json_string(!anycast ? "multicast" : multicast ? "both" : "anycast");
}

static void set_parameter(struct artemis_call *call, struct str word, json_t *value)
{
    json_t *object = call->arguments;

    if (json_is_null(value))
        return;
    if (word.ptr[0] == '@' && json_object_get(object, "attributes") == NULL)
        json_object_set_new(object, "attributes", json_object());
    if (word.ptr[0] == '@' || word.ptr[0] == '+') {
        object = word.ptr[0] == '+' ? call->extras : json_object_get(object, "attributes");
        json_object_setn(object, word.ptr + 1, word.len - 1, value);
    } else if (str_is(word, "ids")) {
        json_object_set_new(object, "ids", json_pack("[O]", value));
    } else if (str_is(word, "routing")) {
        json_object_set_new(object, "routing", artemis_routing_argument(value));
    } else if (!str_is(word, "limit") || json_integer_value(value) >= 0) {
        json_object_setn(object, word.ptr, word.len, value);
    }
}

static bool find_resource(struct artemis_call *call, struct str name, enum artemis_resource *resource_r)
{
    struct str kind, rest;

    str_cut(name, STR("."), &kind, &rest);
    call->name = str_to_json(rest);
    *resource_r = str_is(kind, "queue")     ? ARTEMIS_QUEUE
                  : str_is(kind, "address") ? ARTEMIS_ADDRESS
                                            : ARTEMIS_BROKER;
    return (*resource_r != ARTEMIS_BROKER && rest.len > 0) || str_is(name, "broker") ||
           error_set(&call->error, ERROR_NOT_FOUND,
                     "there is no resource '%.*s': use broker, queue.NAME or address.NAME",
                     STR_ARG(str_shorten(name, 200)));
}

/* An attribute is read through its getter. */
static const struct artemis_method *find_getter(enum artemis_resource resource, struct str attribute)
{
    static const char *const prefixes[] = {"get", "is"};
    const struct artemis_method *method = NULL;
    struct buf name = {0};

    for (size_t i = 0; i < COUNT_OF(prefixes) && method == NULL; i++) {
        name.len = 0;
        buf_put_str(&name, str_from(prefixes[i]));
        buf_put_str(&name, attribute);
        method = artemis_method_find(resource, buf_str(&name), NULL);
    }
    buf_free(&name);
    return method;
}

static bool translate(struct artemis_call *call, struct props properties, json_t *parameters)
{
    struct str operation = props_text(properties, STR("_AMQ_OperationName"));
    struct str attribute = props_text(properties, STR("_AMQ_Attribute"));
    enum artemis_resource resource;
    struct str word;

    if (!find_resource(call, props_text(properties, STR("_AMQ_ResourceName")), &resource))
        return false;
    call->method = operation.len > 0 ? artemis_method_find(resource, operation, parameters)
                                     : find_getter(resource, attribute);
    if (call->method == NULL && operation.len > 0) {
        return error_set(&call->error, ERROR_UNSUPPORTED,
                         "Reprise has no operation %.*s with %zu parameter%s",
                         STR_ARG(str_shorten(operation, 200)), json_array_size(parameters),
                         json_array_size(parameters) == 1 ? "" : "s");
    }
    if (call->method == NULL) {
        return error_set(&call->error, ERROR_UNSUPPORTED, "Reprise has no attribute '%.*s'",
                         STR_ARG(str_shorten(attribute, 200)));
    }
    call->arguments = json_object();
    call->steps[call->step_count++] = (struct artemis_step){call->method->operation, call->arguments, false};
    if (resource == ARTEMIS_QUEUE)
        json_object_set(call->arguments, "queue", call->name);

    struct str words = str_from(call->method->parameters);

    for (size_t i = 0; words.len > 0; i++) {
        str_cut(words, STR(" "), &word, &words);
        set_parameter(call, word, json_array_get(parameters, i));
    }
    return call->method->prepare == NULL || call->method->prepare(call);
}

static json_t *parse_parameters(struct str text, struct error *error)
{
    json_t *parameters = NULL;

    if (text.len <= ARGUMENTS_BYTES_MAX)
        parameters = text.len > 0 ? json_loadb(text.ptr, text.len, 0, NULL) : json_array();
    if (json_is_array(parameters))
        return parameters;
    json_decref(parameters);
    error_set(error, ERROR_INVALID, "the parameters must be a JSON array of at most 1 MiB");
    return NULL;
}

struct artemis_call *artemis_start(struct session *session, struct props properties, struct str arguments,
                                   artemis_done *done, void *context, struct error *error)
{
    struct broker *broker = session_broker(session);

    if (!session_may(session, PERMISSION_MANAGE, broker_config(broker)->management_address, STR(""), error))
        return NULL;

    struct artemis_call *call = xcalloc(1, sizeof(*call));
    json_t *parameters = parse_parameters(arguments, &call->error);

    call->session = session;
    call->extras = json_object();
    call->items_max = ARTEMIS_ITEMS_MAX;
    call->done = done;
    call->context = context;
    if (parameters != NULL && translate(call, properties, parameters))
        start_step(call);
    else
        timer_start(broker_runtime(broker), &call->timer, broker_runtime(broker)->now_ms, refuse);
    json_decref(parameters);
    return call;
}

void artemis_cancel(struct artemis_call **call)
{
    call_free(*call);
    *call = NULL;
}
