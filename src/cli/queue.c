/* reprise queue ... */
#include "cli/manage.h"

#define SCHEDULE_SHOWN_MAX 12

static void add_state(json_t *queue)
{
    const char *state = "running";

    if (json_is_string(json_object_get(queue, "damage")))
        state = "DAMAGED";
    else if (json_is_true(json_object_get(queue, "paused")))
        state = "PAUSED";
    else if (json_is_true(json_object_get(queue, "breaker_open")))
        state = "BREAKER OPEN";
    manage_set_text(queue, "state", state);
}

static int run_stat(const struct cli_args *args)
{
    static const struct manage_column columns[] = {
        {"NAME", "name", CELL_PLAIN},          {"ADDRESS", "address", CELL_PLAIN},
        {">MESSAGES", "messages", CELL_PLAIN}, {">WAITING", "scheduled", CELL_PLAIN},
        {">HELD", "delivering", CELL_PLAIN},   {">CONSUMERS", "consumers", CELL_PLAIN},
        {">OLDEST", "oldest_ms", CELL_AGE},    {">ACKED", "acknowledged", CELL_PLAIN},
        {">FAILED", "failed", CELL_PLAIN},     {">DIED", "dead_lettered", CELL_PLAIN},
        {"STATE", "state", CELL_PLAIN},        {0},
    };
    json_t *arguments = manage_arguments(args, "queue.list", "contains");

    if (cli_flag(args, "queueName"))
        manage_set_text(arguments, "contains", cli_text(args, "queueName", ""));
    json_t *queues =
        manage_fetch(args, "queue.list", arguments, (size_t)cli_number(args, "maxRows", INT64_MAX));

    manage_sort(queues, manage_by_name);
    for (size_t i = 0; i < json_array_size(queues) && !cli_flag(args, "json"); i++)
        add_state(json_array_get(queues, i));
    return manage_print(args, queues, columns);
}

const struct command command_queue_stat = {
    .name = "queue stat",
    .operands = "[TEXT]",
    .summary = "List the queues, or those with TEXT in their name",
    .details = "MESSAGES is all that a queue holds. Of those, WAITING wait for a retry or a scheduled time, "
               "and HELD\n"
               "are with consumers. ACKED, FAILED and DIED (dead-lettered) count from the broker's start.",
    .options = (const struct cli_option[]){{"queueName", OPTION_TEXT, "TEXT", "the same as the operand"},
                                           {"maxRows", OPTION_NUMBER, "N", "at most this many queues"},
                                           OPTION_ROW_SILENT,
                                           OPTION_ROW_JSON,
                                           {0}},
    .connects = true,
    .run = run_stat,
};

static void print_policy(json_t *policy)
{
    struct table *table = table_open("SETTING\tVALUE\tFROM");
    const char *name;
    json_t *setting;

    json_object_foreach (policy, name, setting) {
        const char *source = manage_text(setting, "source");
        bool central = strstr(name, "deliver") != NULL || strcmp(name, "dead-letter-address") == 0;

        if (!central && strcmp(source, "default") == 0)
            continue;
        table_format(table, "%s", name);
        table_json(table, json_object_get(setting, "value"));
        if (json_is_string(json_object_get(setting, "match")))
            table_format(table, "match=\"%s\"", manage_text(setting, "match"));
        else
            table_format(table, "%s", source);
    }
    table_print(&table);
}

static void print_schedule(const json_t *queue)
{
    const json_t *waits = json_object_get(queue, "schedule_ms");
    long long attempts = manage_number(queue, "max_attempts");
    char duration[DURATION_TEXT_SIZE];
    struct buf line = {0};

    if (attempts > 0)
        buf_printf(&line, "Attempts: %lld.", attempts);
    else
        buf_printf(&line, "Attempts: no limit.");
    if (json_integer_value(json_array_get(waits, 0)) == 0) {
        buf_printf(&line, "%s", attempts == 1 ? "" : " There is no wait between them.");
        waits = NULL;
    }
    for (size_t i = 0; i < MIN(json_array_size(waits), SCHEDULE_SHOWN_MAX); i++)
        buf_printf(&line, "%s %s", i == 0 ? " Waits between them:" : ",",
                   manage_duration(json_integer_value(json_array_get(waits, i)), duration));
    cli_print("%.*s%s", STR_ARG(buf_str(&line)), json_array_size(waits) > SCHEDULE_SHOWN_MAX ? ", ..." : "");
    buf_free(&line);
}

static int run_show(const struct cli_args *args)
{
    static const struct manage_column fields[] = {
        {"name", "name", CELL_PLAIN},
        {"state", "state", CELL_PLAIN},
        {"damage", "damage", CELL_PLAIN},
        {"address", "address", CELL_PLAIN},
        {"routing", "routing", CELL_PLAIN},
        {"durable", "durable", CELL_PLAIN},
        {"filter", "filter", CELL_PLAIN},
        {"attributes", "attributes", CELL_PLAIN},
        {"messages", "messages", CELL_PLAIN},
        {"size", "bytes", CELL_BYTES},
        {"oldest", "oldest_ms", CELL_AGE},
        {"waiting for a retry", "retrying", CELL_PLAIN},
        {"held by consumers", "delivering", CELL_PLAIN},
        {"consumers", "consumers", CELL_PLAIN},
        {"acknowledged", "acknowledged", CELL_PLAIN},
        {"failed", "failed", CELL_PLAIN},
        {"dead-lettered", "dead_lettered", CELL_PLAIN},
        {"discarded", "discarded", CELL_PLAIN},
        {0},
    };
    json_t *queue = cli_manage(args, "queue.get", manage_arguments(args, "queue.get", "queue"));

    if (queue == NULL)
        return CLI_FAILED;
    if (cli_flag(args, "json")) {
        cli_print_json(queue);
    } else {
        add_state(queue);
        manage_print_fields(queue, fields, "QUEUE");
        cli_print("%s", "");
        print_policy(json_object_get(queue, "policy"));
        cli_print("%s", "");
        print_schedule(queue);
    }
    json_decref(queue);
    return CLI_OK;
}

const struct command command_queue_show = {
    .name = "queue show",
    .operands = "QUEUE",
    .summary = "Show a queue, its policy, where each value came from, and its retry schedule",
    .options = manage_json_options,
    .connects = true,
    .run = run_show,
};

static const struct cli_option definition_options[] = {
    OPTION_ROW_NAME,
    {"filter", OPTION_TEXT, "SELECTOR", "take only the messages that match"},
    {"arg", OPTION_TEXT, "NAME=VALUE",
     "an attribute, such as ring-size=100 or x-message-ttl=60000; repeatable"},
    {"max-consumers", OPTION_SIGNED, "N", "-1 for any number"},
    {"purge-on-no-consumers", OPTION_FLAG, NULL, "drop messages while it has no consumer"},
    {"preserve-on-no-consumers", OPTION_FLAG, NULL, "keep them"},
    OPTION_ROW_SILENT,
    {0},
};

static int define(const struct cli_args *args, const char *operation, json_t *arguments, const char *what)
{
    json_t *attributes = manage_member(arguments, "attributes");

    if (!manage_set_pairs(args, "arg", arguments, "attributes"))
        return manage_abandon(arguments);
    if (cli_flag(args, "max-consumers"))
        json_object_set_new(attributes, "max-consumers", json_integer(cli_number(args, "max-consumers", -1)));
    if (cli_flag(args, "preserve-on-no-consumers"))
        json_object_set_new(attributes, "purge-on-no-consumers", json_false());
    else if (cli_flag(args, "purge-on-no-consumers"))
        json_object_set_new(attributes, "purge-on-no-consumers", json_true());
    return manage_do_named(args, operation, arguments, what, "name");
}

static int run_create(const struct cli_args *args)
{
    if (cli_flag(args, "anycast") && cli_flag(args, "multicast"))
        return cli_usage(args, "a queue is either --anycast or --multicast");
    json_t *arguments = manage_arguments(args, "queue.create", NULL);

    manage_set_text(arguments, "routing", cli_flag(args, "multicast") ? "multicast" : "anycast");
    if (cli_flag(args, "no-durable"))
        json_object_set_new(arguments, "durable", json_false());
    return define(args, "queue.create", arguments, "Created the queue");
}

const struct command command_queue_create = {
    .name = "queue create",
    .operands = "[QUEUE]",
    .summary = "Create a queue",
    .options =
        (const struct cli_option[]){
            {"address", OPTION_TEXT, "NAME", "its address; by default, its own name"},
            {"anycast", OPTION_FLAG, NULL,
             "share the address's messages with its other queues (the default)"},
            {"multicast", OPTION_FLAG, NULL, "take a copy of each"},
            {"durable", OPTION_FLAG, NULL, "survive a restart (the default)"},
            {"no-durable", OPTION_FLAG, NULL, "do not"},
            {"auto-create-address", OPTION_FLAG, NULL, "create the address if it is missing (the default)"},
            {0}},
    .more_options = definition_options,
    .connects = true,
    .run = run_create,
};

static int run_update(const struct cli_args *args)
{
    return define(args, "queue.update", manage_arguments(args, "queue.update", NULL), "Updated the queue");
}

const struct command command_queue_update = {
    .name = "queue update",
    .operands = "[QUEUE]",
    .summary = "Change a queue's filter or attributes",
    .details = "What is not named stays. --filter '' removes the filter, and --arg NAME=null an attribute.",
    .options = definition_options,
    .connects = true,
    .run = run_update,
};

static int run_delete(const struct cli_args *args)
{
    json_t *arguments = manage_arguments(args, "queue.delete", NULL);

    if (cli_flag(args, "removeConsumers"))
        json_object_set_new(arguments, "force", json_true());
    return manage_do_named(args, "queue.delete", arguments, "Deleted the queue", "name");
}

const struct command command_queue_delete = {
    .name = "queue delete",
    .operands = "[QUEUE]",
    .summary = "Delete a queue and its messages",
    .options = (const struct cli_option[]){{"force", OPTION_FLAG, NULL, "also if it has consumers"},
                                           {"removeConsumers", OPTION_FLAG, NULL, "the same"},
                                           {0}},
    .more_options = manage_name_options,
    .connects = true,
    .run = run_delete,
};

static int run_purge(const struct cli_args *args)
{
    json_t *arguments = json_object();

    if (!manage_set_name(args, arguments, "queue"))
        return manage_abandon(arguments);
    json_t *result = cli_manage(args, "queue.purge", arguments);

    if (result == NULL)
        return CLI_FAILED;
    cli_print("Removed %lld message%s.", manage_number(result, "removed"),
              plural(manage_number(result, "removed")));
    json_decref(result);
    return CLI_OK;
}

const struct command command_queue_purge = {
    .name = "queue purge",
    .operands = "[QUEUE]",
    .summary = "Remove every message that no consumer holds",
    .options = manage_name_options,
    .connects = true,
    .run = run_purge,
};

static int run_pause(const struct cli_args *args)
{
    return manage_do_named(args, "queue.pause", json_object(), "Paused the queue", "queue");
}

const struct command command_queue_pause = {
    .name = "queue pause",
    .operands = "[QUEUE]",
    .summary = "Stop a queue's deliveries; it still takes messages",
    .options = manage_name_options,
    .connects = true,
    .run = run_pause,
};

static int run_resume(const struct cli_args *args)
{
    return manage_do_named(args, "queue.resume", json_object(), "Resumed the queue", "queue");
}

const struct command command_queue_resume = {
    .name = "queue resume",
    .operands = "[QUEUE]",
    .summary = "Start a queue's deliveries again",
    .options = manage_name_options,
    .connects = true,
    .run = run_resume,
};
