/* reprise address ..., exchange ... and binding ... */
#include "cli/manage.h"

static int list_by_name(const struct cli_args *args, const char *operation,
                        const struct manage_column *columns)
{
    json_t *items = manage_fetch(args, operation, manage_arguments(args, operation, "contains"), SIZE_MAX);

    manage_sort(items, manage_by_name);
    return manage_print(args, items, columns);
}

static int run_address_list(const struct cli_args *args)
{
    static const struct manage_column columns[] = {
        {"NAME", "name", CELL_PLAIN},           {"ROUTING", "routing", CELL_PLAIN},
        {">QUEUES", "queues", CELL_PLAIN},      {"AUTO-CREATED", "auto_created", CELL_PLAIN},
        {"TEMPORARY", "temporary", CELL_PLAIN}, {0},
    };

    return list_by_name(args, "address.list", columns);
}

const struct command command_address_list = {
    .name = "address list",
    .operands = "[TEXT]",
    .summary = "List the addresses, or those with TEXT in their name",
    .options = manage_json_options,
    .connects = true,
    .run = run_address_list,
};

static int run_address_create(const struct cli_args *args)
{
    json_t *arguments = json_object();

    if (cli_flag(args, "anycast"))
        manage_set_text(arguments, "routing", cli_flag(args, "multicast") ? "both" : "anycast");
    else if (cli_flag(args, "no-multicast"))
        manage_set_text(arguments, "routing", "anycast");
    return manage_do_named(args, "address.create", arguments, "Created the address", "name");
}

const struct command command_address_create = {
    .name = "address create",
    .operands = "[ADDRESS]",
    .summary = "Create an address",
    .options =
        (const struct cli_option[]){
            {"anycast", OPTION_FLAG, NULL, "for queues that share its messages"},
            {"multicast", OPTION_FLAG, NULL, "for queues that each take a copy (the default)"},
            {"no-anycast", OPTION_FLAG, NULL, "multicast only"},
            {"no-multicast", OPTION_FLAG, NULL, "anycast only"},
            {0}},
    .more_options = manage_name_options,
    .connects = true,
    .run = run_address_create,
};

static int run_address_delete(const struct cli_args *args)
{
    return manage_do_named(args, "address.delete", manage_arguments(args, "address.delete", NULL),
                           "Deleted the address", "name");
}

const struct command command_address_delete = {
    .name = "address delete",
    .operands = "[ADDRESS]",
    .summary = "Delete an address",
    .options =
        (const struct cli_option[]){{"force", OPTION_FLAG, NULL, "with its queues and their messages"}, {0}},
    .more_options = manage_name_options,
    .connects = true,
    .run = run_address_delete,
};

static int run_exchange_list(const struct cli_args *args)
{
    static const struct manage_column columns[] = {
        {"NAME", "name", CELL_PLAIN},
        {"TYPE", "type", CELL_PLAIN},
        {">BINDINGS", "bindings", CELL_PLAIN},
        {"DURABLE", "durable", CELL_PLAIN},
        {"INTERNAL", "internal", CELL_PLAIN},
        {"ARGUMENTS", "arguments", CELL_PLAIN},
        {0},
    };

    return list_by_name(args, "exchange.list", columns);
}

const struct command command_exchange_list = {
    .name = "exchange list",
    .operands = "[TEXT]",
    .summary = "List the exchanges, or those with TEXT in their name",
    .options = manage_json_options,
    .connects = true,
    .run = run_exchange_list,
};

static int run_exchange_create(const struct cli_args *args)
{
    json_t *arguments = manage_arguments(args, "exchange.create", NULL);

    if (!manage_set_pairs(args, "arg", arguments, "arguments"))
        return manage_abandon(arguments);
    json_object_set_new(arguments, "durable", json_boolean(!cli_flag(args, "no-durable")));
    return manage_do_named(args, "exchange.create", arguments, "Created the exchange", "name");
}

const struct command command_exchange_create = {
    .name = "exchange create",
    .operands = "[EXCHANGE]",
    .summary = "Create an exchange",
    .options =
        (const struct cli_option[]){
            {"type", OPTION_CHOICE, "direct|fanout|topic|headers", "how it routes; direct by default"},
            {"no-durable", OPTION_FLAG, NULL, "do not keep it over a restart"},
            {"auto-delete", OPTION_FLAG, NULL, "delete it with its last binding"},
            {"internal", OPTION_FLAG, NULL, "take messages only from other exchanges"},
            {"delayed", OPTION_FLAG, NULL, "honour the x-delay header"},
            {"arg", OPTION_TEXT, "NAME=VALUE", "such as alternate-exchange=unrouted; repeatable"},
            {0}},
    .more_options = manage_name_options,
    .connects = true,
    .run = run_exchange_create,
};

static int run_exchange_delete(const struct cli_args *args)
{
    return manage_do_named(args, "exchange.delete", manage_arguments(args, "exchange.delete", NULL),
                           "Deleted the exchange", "name");
}

const struct command command_exchange_delete = {
    .name = "exchange delete",
    .operands = "[EXCHANGE]",
    .summary = "Delete an exchange",
    .options = (const struct cli_option[]){{"force", OPTION_FLAG, NULL, "also if it has bindings"}, {0}},
    .more_options = manage_name_options,
    .connects = true,
    .run = run_exchange_delete,
};

static int run_binding_list(const struct cli_args *args)
{
    static const struct manage_column columns[] = {
        {"EXCHANGE", "exchange", CELL_PLAIN},   {"KEY", "key", CELL_PLAIN},
        {"TO QUEUE", "to_queue", CELL_PLAIN},   {"TO EXCHANGE", "to_exchange", CELL_PLAIN},
        {"ARGUMENTS", "arguments", CELL_PLAIN}, {0},
    };

    return manage_list(args, "binding.list", manage_arguments(args, "binding.list", "exchange"), columns);
}

const struct command command_binding_list = {
    .name = "binding list",
    .operands = "[EXCHANGE]",
    .summary = "List the bindings of all exchanges, or of one",
    .options = manage_json_options,
    .connects = true,
    .run = run_binding_list,
};

static const struct cli_option binding_options[] = {
    {"routing-key", OPTION_TEXT, "KEY", "the routing key or pattern"},
    {"exchange", OPTION_FLAG, NULL, "TARGET is an exchange, not a queue"},
    {"arg", OPTION_TEXT, "NAME=VALUE", "for a headers exchange: x-match and the headers; repeatable"},
    {0},
};

static int change_binding(const struct cli_args *args, const char *operation, const char *what)
{
    const char *target = cli_flag(args, "exchange") ? "to_exchange" : "to_queue";
    json_t *arguments = json_object();

    manage_set_text(arguments, "exchange", cli_operand(args, 0));
    manage_set_text(arguments, target, cli_operand(args, 1));
    manage_set_text(arguments, "key", cli_text(args, "routing-key", ""));
    if (!manage_set_pairs(args, "arg", arguments, "arguments"))
        return manage_abandon(arguments);
    return manage_do(args, operation, arguments, what, target);
}

static int run_binding_create(const struct cli_args *args)
{
    return change_binding(args, "binding.create", "Created the binding to");
}

const struct command command_binding_create = {
    .name = "binding create",
    .operands = "EXCHANGE TARGET",
    .summary = "Bind a queue, or another exchange, to an exchange",
    .options = binding_options,
    .connects = true,
    .run = run_binding_create,
};

static int run_binding_delete(const struct cli_args *args)
{
    return change_binding(args, "binding.delete", "Deleted the binding to");
}

const struct command command_binding_delete = {
    .name = "binding delete",
    .operands = "EXCHANGE TARGET",
    .summary = "Remove a binding",
    .options = binding_options,
    .connects = true,
    .run = run_binding_delete,
};
