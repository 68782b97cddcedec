/* Checks and compares the arguments of queues and exchanges, in RabbitMQ's words. The broker applies them. */
#include "protocol/amqp091/state.h"

#include <inttypes.h>
#include <stdio.h>

#define TEN_YEARS_MS INT64_C(315360000000)
#define SHOWN_BYTES 160

struct argument {
    const char *name;
    enum value_type type; /* VALUE_LONG stands for every integer */
    int64_t least;
    int64_t most;
};

/* In the order in which RabbitMQ compares them. */
static const struct argument arguments[] = {
    {"x-expires", VALUE_LONG, 1, TEN_YEARS_MS},      {"x-message-ttl", VALUE_LONG, 0, TEN_YEARS_MS},
    {"x-dead-letter-exchange", VALUE_STRING, 0, 0},  {"x-dead-letter-routing-key", VALUE_STRING, 0, 0},
    {"x-max-length", VALUE_LONG, 0, INT64_MAX},      {"x-max-length-bytes", VALUE_LONG, 0, INT64_MAX},
    {"x-max-priority", VALUE_LONG, 0, 255},          {"x-overflow", VALUE_STRING, 0, 0},
    {"x-single-active-consumer", VALUE_BOOL, 0, 0},  {"x-queue-type", VALUE_STRING, 0, 0},
    {"x-delivery-limit", VALUE_LONG, -1, INT64_MAX},
};

const char *amqp091_type_name(const struct value *value)
{
    static const char *const names[VALUE_MAP + 1] = {
        [VALUE_NULL] = "void",          [VALUE_BOOL] = "bool",
        [VALUE_BYTE] = "byte",          [VALUE_SHORT] = "short",
        [VALUE_INT] = "signedint",      [VALUE_LONG] = "long",
        [VALUE_UBYTE] = "unsignedbyte", [VALUE_USHORT] = "unsignedshort",
        [VALUE_UINT] = "unsignedint",   [VALUE_TIMESTAMP] = "timestamp",
        [VALUE_FLOAT] = "float",        [VALUE_DOUBLE] = "double",
        [VALUE_BYTES] = "binary",       [VALUE_LIST] = "array",
        [VALUE_MAP] = "table",
    };

    return names[value->type] != NULL ? names[value->type] : "longstr";
}

static void put_range_problem(struct buf *problem, const struct argument *argument, int64_t value)
{
    if (value < argument->least)
        buf_printf(problem, "{%s,%" PRId64 "}", value < 0 ? "value_negative" : "value_zero", value);
    else if (value > argument->most)
        buf_printf(problem, "{%s,%" PRId64 "}",
                   argument->most == TEN_YEARS_MS ? "value_too_large" : "max_value_exceeded", value);
}

static bool is_overflow(struct str text)
{
    return str_is(text, "drop-head") || str_is(text, "reject-publish") || str_is(text, "reject-publish-dlx");
}

static void put_problem(struct buf *problem, const struct argument *argument, const struct value *value,
                        struct props all)
{
    if (argument->type == VALUE_LONG && value_is_integer(value))
        put_range_problem(problem, argument, value->integer);
    else if (argument->type == VALUE_LONG)
        buf_printf(problem, "\"expected integer, got %s\"", amqp091_type_name(value));
    else if (argument->type != value->type)
        buf_printf(problem, "{unacceptable_type,%s}", amqp091_type_name(value));
    else if (strcmp(argument->name, "x-dead-letter-routing-key") == 0 &&
             props_get(all, STR("x-dead-letter-exchange")) == NULL)
        buf_put_str(problem, STR("routing_key_but_no_dlx_defined"));
    else if (strcmp(argument->name, "x-overflow") == 0 && !is_overflow(value->bytes))
        buf_put_str(problem, STR("invalid_overflow"));
}

bool amqp091_queue_arguments_check(struct amqp091_call *call, struct str name)
{
    struct buf problem = {0};

    for (size_t i = 0; i < COUNT_OF(arguments); i++) {
        const struct value *value = props_get(call->table, str_from(arguments[i].name));

        if (value != NULL)
            put_problem(&problem, &arguments[i], value, call->table);
        if (problem.len > 0) {
            amqp091_fail(call, AMQP091_PRECONDITION_FAILED, "invalid arg '%s' for " AMQP091_A_QUEUE ": %.*s",
                         arguments[i].name, STR_ARG(name), STR_ARG(buf_str(&problem)));
            buf_free(&problem);
            return false;
        }
    }
    return true;
}

static const char *show(char shown[SHOWN_BYTES], const struct value *value, bool with_type)
{
    struct buf text = {0};

    if (value == NULL)
        return "none";
    value_format(&text, value);
    text.len = str_shorten(buf_str(&text), 100).len;
    if (with_type)
        (void)snprintf(shown, SHOWN_BYTES, "the value '%.*s' of type '%s'", STR_ARG(buf_str(&text)),
                       amqp091_type_name(value));
    else
        (void)snprintf(shown, SHOWN_BYTES, "'%.*s'", STR_ARG(buf_str(&text)));
    buf_free(&text);
    return shown;
}

static bool values_match(struct amqp091_call *call, const char *subject, const char *name,
                         const struct value *received, const struct value *current)
{
    bool both = received != NULL && current != NULL;
    char shown[2][SHOWN_BYTES];

    if (both ? value_equal(received, current) : received == current)
        return true;
    return amqp091_fail(call, AMQP091_PRECONDITION_FAILED,
                        "inequivalent arg '%s' for %s: received %s but current is %s", name, subject,
                        show(shown[0], received, !both), show(shown[1], current, !both));
}

bool amqp091_argument_matches(struct amqp091_call *call, const char *subject, const char *name,
                              struct props current)
{
    return values_match(call, subject, name, props_get(call->table, str_from(name)),
                        props_get(current, str_from(name)));
}

bool amqp091_flag_matches(struct amqp091_call *call, const char *subject, const char *name, bool received,
                          bool current)
{
    return values_match(call, subject, name, &(struct value){.type = VALUE_BOOL, .integer = received},
                        &(struct value){.type = VALUE_BOOL, .integer = current});
}

/* No priorities and the classic type are the same, whether they are stated or not. */
static const struct value *effective(struct props given, const char *name)
{
    static const struct value classic = {.type = VALUE_STRING, .bytes = STR_INIT("classic")};
    const struct value *value = props_get(given, str_from(name));

    if (value == NULL)
        return strcmp(name, "x-queue-type") == 0 ? &classic : NULL;
    return strcmp(name, "x-max-priority") == 0 && value_is_integer(value) && value->integer == 0 ? NULL
                                                                                                 : value;
}

/* A queue of broker.xml or of another protocol fits either type, and has priorities anyway. */
static bool fits_any(const struct queue_spec *spec, const char *name)
{
    return (strcmp(name, "x-queue-type") == 0 || strcmp(name, "x-max-priority") == 0) &&
           props_get(spec->attributes, str_from(name)) == NULL;
}

bool amqp091_queue_arguments_match(struct amqp091_call *call, const struct queue_spec *spec, bool own)
{
    char subject[AMQP091_SHORT_MAX + sizeof(AMQP091_A_QUEUE)];
    bool durable = amqp091_bit(call, 1) && !spec->temporary;

    (void)snprintf(subject, sizeof(subject), AMQP091_A_QUEUE, STR_ARG(spec->name));
    if (((own || durable) && !amqp091_flag_matches(call, subject, "durable", durable, spec->durable)) ||
        (own && !amqp091_flag_matches(call, subject, "auto_delete", amqp091_bit(call, 3), spec->transient)))
        return false;
    for (size_t i = 0; i < COUNT_OF(arguments); i++) {
        const char *name = arguments[i].name;

        if ((own || !fits_any(spec, name)) && !values_match(call, subject, name, effective(call->table, name),
                                                            effective(spec->attributes, name)))
            return false;
    }
    return true;
}
