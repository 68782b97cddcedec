/* Exchanges and bindings. */
#include "broker/router.h"
#include "protocol/amqp091/state.h"

#include <stdio.h>

#define DELAYED_TYPE "x-delayed-message"

static const char *const kind_names[] = {
    [NODE_DIRECT] = "direct",
    [NODE_FANOUT] = "fanout",
    [NODE_TOPIC] = "topic",
    [NODE_HEADERS] = "headers",
};

static bool read_type(struct amqp091_call *call, struct node_spec *spec)
{
    struct str type = call->texts[1];

    spec->delayed = str_is(type, DELAYED_TYPE);
    if (spec->delayed)
        type = props_text(call->table, STR("x-delayed-type"));
    for (spec->kind = NODE_DIRECT; spec->kind < COUNT_OF(kind_names); spec->kind++) {
        if (str_is(type, kind_names[spec->kind]))
            return true;
    }
    if (spec->delayed)
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED,
                            "Invalid argument, 'x-delayed-type' must be an existing exchange type");
    return amqp091_fail(call, AMQP091_PRECONDITION_FAILED, "unknown exchange type '%.*s'", STR_ARG(type));
}

static const char *type_of(const struct node_spec *spec)
{
    return spec->delayed ? DELAYED_TYPE : kind_names[spec->kind];
}

static bool check_not_default(struct amqp091_call *call, struct str name)
{
    return name.len > 0 ||
           amqp091_fail(call, AMQP091_ACCESS_REFUSED, "operation not permitted on the default exchange");
}

static bool refuse_missing(struct amqp091_call *call, struct str name)
{
    return amqp091_fail(call, AMQP091_NOT_FOUND, "no " AMQP091_AN_EXCHANGE, STR_ARG(name));
}

static bool matches(struct amqp091_call *call, const struct node_spec *wished,
                    const struct node_spec *current)
{
    char subject[AMQP091_SHORT_MAX + sizeof(AMQP091_AN_EXCHANGE)];

    (void)snprintf(subject, sizeof(subject), AMQP091_AN_EXCHANGE, STR_ARG(current->name));
    if (strcmp(type_of(wished), type_of(current)) != 0)
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED,
                            "inequivalent arg 'type' for %s: received '%s' but current is '%s'", subject,
                            type_of(wished), type_of(current));
    return amqp091_flag_matches(call, subject, "durable", wished->durable, current->durable) &&
           amqp091_flag_matches(call, subject, "auto_delete", wished->auto_created, current->auto_created) &&
           amqp091_flag_matches(call, subject, "internal", wished->internal, current->internal) &&
           amqp091_argument_matches(call, subject, "alternate-exchange", current->arguments) &&
           (!current->delayed ||
            amqp091_argument_matches(call, subject, "x-delayed-type", current->arguments));
}

static bool create(struct amqp091_call *call, const struct node_spec *spec)
{
    const struct value *alternate = props_get(spec->arguments, STR("alternate-exchange"));
    struct error error;

    if (str_starts(spec->name, STR("amq.")))
        return amqp091_fail(call, AMQP091_ACCESS_REFUSED,
                            "exchange name '%.*s' contains reserved prefix 'amq.*'", STR_ARG(spec->name));
    if (alternate != NULL && !value_is_text(alternate))
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED,
                            "invalid type '%s' for arg 'alternate-exchange' in " AMQP091_AN_EXCHANGE,
                            amqp091_type_name(alternate), STR_ARG(spec->name));
    return node_create(call->amqp->session, spec, &error) != NULL || amqp091_fail_with(call, &error);
}

static bool declare(struct amqp091_call *call, struct str name, const struct node *existing)
{
    struct node_spec spec = {
        .name = name,
        .durable = amqp091_bit(call, 1),
        .auto_created = amqp091_bit(call, 2),
        .internal = amqp091_bit(call, 3),
        .arguments = call->table,
    };
    struct error ignored;

    if (!read_type(call, &spec))
        return false;
    if (existing == NULL)
        return create(call, &spec);
    /* It fails, but makes the reply wait until another connection's declaration is durable. */
    node_create(call->amqp->session, &spec, &ignored);
    return matches(call, &spec, node_spec(existing));
}

bool amqp091_exchange_declare(struct amqp091_call *call)
{
    struct str name = amqp091_name(call, call->texts[0]);
    const struct node *existing = exchange_find(call->amqp->broker, name);

    return check_not_default(call, name) &&
           (amqp091_bit(call, 0) ? existing != NULL || refuse_missing(call, name)
                                 : declare(call, name, existing)) &&
           amqp091_reply(call, AMQP091_EXCHANGE_DECLARE_OK, amqp091_bit(call, 4));
}

bool amqp091_exchange_delete(struct amqp091_call *call)
{
    struct str name = amqp091_name(call, call->texts[0]);
    struct node *exchange = exchange_find(call->amqp->broker, name);
    struct error error;

    if (!check_not_default(call, name))
        return false;
    if (str_starts(name, STR("amq.")))
        return amqp091_fail(call, AMQP091_ACCESS_REFUSED,
                            "deletion of system " AMQP091_AN_EXCHANGE " not allowed", STR_ARG(name));
    if (exchange == NULL || node_delete(call->amqp->session, exchange, !amqp091_bit(call, 0), &error))
        return amqp091_reply(call, AMQP091_EXCHANGE_DELETE_OK, amqp091_bit(call, 1));
    if (error.code == ERROR_IN_USE)
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED, AMQP091_AN_EXCHANGE " in use", STR_ARG(name));
    return amqp091_fail_with(call, &error);
}

static bool check_match_mode(struct amqp091_call *call, const struct node *source)
{
    const struct value *mode = props_get(call->table, STR("x-match"));
    struct str text = props_text(call->table, STR("x-match"));

    if (node_spec(source)->kind != NODE_HEADERS || mode == NULL || str_is(text, "all") ||
        str_is(text, "any") || str_is(text, "all-with-x") || str_is(text, "any-with-x"))
        return true;
    return amqp091_fail(
        call, AMQP091_PRECONDITION_FAILED,
        "Invalid x-match field value <<\"%.*s\">>; expected all, any, all-with-x, or any-with-x",
        STR_ARG(str_shorten(text, 100)));
}

/* Removing a binding from an exchange that does not exist is no error. */
static bool change_binding(struct amqp091_call *call, struct binding_spec *spec, bool add)
{
    struct str source = amqp091_name(call, call->texts[1]);
    struct error error;

    spec->source = exchange_find(call->amqp->broker, source);
    spec->arguments = call->table;
    if (spec->source == NULL)
        return !add || refuse_missing(call, source);
    if (add && !check_match_mode(call, spec->source))
        return false;
    return (add ? binding_add : binding_remove)(call->amqp->session, spec, &error) ||
           amqp091_fail_with(call, &error);
}

bool amqp091_exchange_bind(struct amqp091_call *call)
{
    bool add = call->method == AMQP091_EXCHANGE_BIND;
    struct str name = amqp091_name(call, call->texts[0]);
    struct binding_spec spec = {.exchange = exchange_find(call->amqp->broker, name), .key = call->texts[2]};

    return check_not_default(call, name) && check_not_default(call, call->texts[1]) &&
           (spec.exchange != NULL ? change_binding(call, &spec, add) : !add || refuse_missing(call, name)) &&
           amqp091_reply(call, add ? AMQP091_EXCHANGE_BIND_OK : AMQP091_EXCHANGE_UNBIND_OK,
                         amqp091_bit(call, 0));
}

bool amqp091_queue_bind(struct amqp091_call *call)
{
    bool add = call->method == AMQP091_QUEUE_BIND;
    struct binding_spec spec = {.key = call->texts[2]};

    if (!check_not_default(call, call->texts[1]))
        return false;
    if (call->texts[0].len == 0 && spec.key.len == 0)
        spec.key = call->channel->last_queue;
    spec.queue = amqp091_queue_named(call, call->texts[0]);
    return (spec.queue != NULL ? change_binding(call, &spec, add)
                               : !add && call->code == AMQP091_NOT_FOUND) &&
           amqp091_reply(call, add ? AMQP091_QUEUE_BIND_OK : AMQP091_QUEUE_UNBIND_OK, amqp091_bit(call, 0));
}
