#include "cli/messaging.h"

#include "base/clock.h"
#include "message/full_name.h"

#include <signal.h>

static volatile sig_atomic_t interrupted;

const char *messaging_destination(const struct cli_args *args, const char *otherwise,
                                  enum rp_routing *routing_r)
{
    static const struct {
        struct str scheme;
        enum rp_routing routing;
    } schemes[] = {
        {STR_INIT("queue://"), RP_ANYCAST},
        {STR_INIT("topic://"), RP_MULTICAST},
        {STR_INIT("fqqn://"), RP_ANY_ROUTING},
        {STR_INIT("address://"), RP_ANY_ROUTING},
    };
    const char *destination = cli_text(args, "destination", otherwise);

    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (str_starts(str_from(destination), schemes[i].scheme)) {
            *routing_r = schemes[i].routing;
            return destination + schemes[i].scheme.len;
        }
    }
    /* A full name picks its queue, of whichever type. */
    *routing_r = full_name_cut(str_from(destination)).qualified ? RP_ANY_ROUTING : RP_ANYCAST;
    return destination;
}

int64_t messaging_commit_interval(const struct cli_args *args)
{
    return cli_number(args, "commit-interval", cli_number(args, "txt-size", 0));
}

static bool parse_value(struct rp_value *value, struct str text, int64_t most)
{
    struct value as_text = value_string(text);
    bool truth;
    char *end;

    switch (value->type) {
    case RP_STRING:
        value->bytes = (struct rp_bytes){text.ptr, text.len};
        return true;
    case RP_BOOL:
        if (!value_to_bool(&as_text, &truth))
            return false;
        value->integer = truth;
        return true;
    case RP_FLOAT:
    case RP_DOUBLE:
        value->real = strtod(text.ptr, &end);
        return text.len > 0 && *end == '\0';
    default:
        return str_to_int(text, &value->integer) && value->integer <= most && value->integer >= -most - 1;
    }
}

static const struct type_name {
    const char *name;
    enum rp_type type;
    int64_t most;
} type_names[] = {
    {"string", RP_STRING, 0},       {"boolean", RP_BOOL, 0},    {"byte", RP_BYTE, INT8_MAX},
    {"short", RP_SHORT, INT16_MAX}, {"int", RP_INT, INT32_MAX}, {"long", RP_LONG, INT64_MAX},
    {"float", RP_FLOAT, 0},         {"double", RP_DOUBLE, 0},
};

static const struct type_name *find_type(struct str name)
{
    for (size_t i = 0; i < COUNT_OF(type_names); i++) {
        if (str_is_nocase(name, type_names[i].name))
            return &type_names[i];
    }
    return NULL;
}

bool pairs_add(struct pairs *pairs, const struct cli_args *args, struct str name, struct str type,
               struct str value)
{
    const struct type_name *found = find_type(type);

    if (found == NULL) {
        cli_usage(args,
                  "'%.*s' is not a type; there are string, boolean, byte, short, int, long, float and double",
                  STR_ARG(type));
        return false;
    }
    struct rp_property pair = {arena_str(&pairs->arena, name).ptr, {.type = found->type}};

    if (!parse_value(&pair.value, arena_str(&pairs->arena, value), found->most)) {
        cli_usage(args, "'%.*s' is not a value of type %s, for '%s'", STR_ARG(value), found->name, pair.name);
        return false;
    }
    pairs->items = array_grow(pairs->items, &pairs->capacity, pairs->count + 1, sizeof(pair));
    pairs->items[pairs->count++] = pair;
    return true;
}

bool pairs_add_option(struct pairs *pairs, const struct cli_args *args, const char *option)
{
    size_t position = 0;

    for (const char *text; (text = cli_each(args, option, &position)) != NULL;) {
        struct str name;
        struct str value;
        struct str type = STR("string");

        if (!str_cut(str_from(text), STR("="), &name, &value) || name.len == 0) {
            cli_usage(args, "--%s takes NAME=VALUE or NAME:TYPE=VALUE, not '%s'", option, text);
            return false;
        }
        const char *colon = memrchr(name.ptr, ':', name.len);

        if (colon != NULL) {
            type = str_skip(name, (size_t)(colon - name.ptr) + 1);
            name.len -= type.len + 1;
        }
        if (!pairs_add(pairs, args, name, type, value))
            return false;
    }
    return true;
}

void pairs_free(struct pairs *pairs)
{
    free(pairs->items);
    arena_free(&pairs->arena);
}

static void on_signal(int number)
{
    (void)number;
    interrupted = true;
}

void messaging_catch_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    /* Dying of a closed pipe would be a crash, and charge the message in hand. */
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}

bool messaging_interrupted(void)
{
    return interrupted;
}

int64_t messaging_now_ms(void)
{
    return clock_monotonic_ns() / 1000000;
}

enum rp_code messaging_pause(struct rp_connection *connection, int64_t duration_ms)
{
    int64_t end_ms = add_saturating(messaging_now_ms(), duration_ms);
    enum rp_code code = RP_OK;

    for (int64_t left_ms = duration_ms; code == RP_OK && left_ms > 0 && !interrupted;
         left_ms = end_ms - messaging_now_ms())
        code = rp_wait(connection, (int)MIN(left_ms, MESSAGING_SLICE_MS));
    return code;
}

int messaging_fail(const struct rp_connection *connection)
{
    return cli_fail("%s", rp_last_error(connection)->text);
}

int messaging_close(struct rp_connection *connection, int status)
{
    struct rp_error error;

    if (rp_close(connection, &error) != RP_OK && status == CLI_OK)
        return cli_fail("%s", error.text);
    return status;
}
