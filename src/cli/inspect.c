/* The commands that look at messages: dlq list and show, message list, count and show, and waiting list. */
#include "cli/choose.h"

#include <stdio.h>

#define LISTED_DEFAULT 50

static const struct cli_option list_options[] = {
    {"limit", OPTION_NUMBER, "N", "list at most this many messages; 50 by default, 0 for all"},
    {"full", OPTION_FLAG, NULL, "with --json: add properties, history and body"},
    {0},
};

static const struct cli_option show_options[] = {
    {"body-limit", OPTION_SIZE, "BYTES", "show this much of the body; 64K by default, 1M at most"},
    {0},
};

static int list_messages(const struct cli_args *args, const char *operation,
                         const struct manage_column *columns)
{
    json_t *arguments = choose_arguments(args, operation);
    size_t limit = (size_t)cli_number(args, "limit", LISTED_DEFAULT);

    if (arguments == NULL)
        return CLI_USAGE;
    /* One more than is shown tells whether there are more. */
    json_t *items = manage_fetch(args, operation, arguments, limit > 0 ? limit + 1 : SIZE_MAX);
    bool more = limit > 0 && json_array_remove(items, limit) == 0;
    int status = manage_print(args, items, columns);

    if (more) {
        fflush(stdout);
        if (limit == 1)
            fputs("This is the first; --limit lists more.\n", stderr);
        else
            fprintf(stderr, "These are the first %zu; --limit lists more.\n", limit);
    }
    return status;
}

static int run_message_list(const struct cli_args *args)
{
    static const struct manage_column columns[] = {
        {">ID", "id", CELL_PLAIN},
        {">AGE", "arrived_ms", CELL_AGE},
        {">PRIORITY", "priority", CELL_PLAIN},
        {">SIZE", "size", CELL_BYTES},
        {">FAILURES", "failures", CELL_PLAIN},
        {">DUE IN", "due_ms", CELL_DUE},
        {"BODY", "preview", CELL_BRIEF},
        {0},
    };

    return list_messages(args, "message.list", columns);
}

const struct command command_message_list = {
    .name = "message list",
    .operands = "QUEUE",
    .summary = "List a queue's messages, but for those that consumers hold",
    .options = list_options,
    .more_options = choose_options,
    .connects = true,
    .run = run_message_list,
};

static int run_waiting_list(const struct cli_args *args)
{
    static const struct manage_column columns[] = {
        {">ID", "id", CELL_PLAIN},
        {">DUE IN", "due_ms", CELL_DUE},
        {">FAILURES", "failures", CELL_PLAIN},
        {">AGE", "arrived_ms", CELL_AGE},
        {"LAST REASON", "reason", CELL_BRIEF},
        {"BODY", "preview", CELL_BRIEF},
        {0},
    };

    return list_messages(args, "waiting.list", columns);
}

const struct command command_waiting_list = {
    .name = "waiting list",
    .operands = "QUEUE",
    .summary = "List the messages that wait for a retry or a scheduled time",
    .options = list_options,
    .more_options = choose_options,
    .connects = true,
    .run = run_waiting_list,
};

static int run_message_count(const struct cli_args *args)
{
    json_t *arguments = choose_arguments(args, "message.count");

    if (arguments == NULL)
        return CLI_USAGE;
    json_t *result = cli_manage(args, "message.count", arguments);
    int status = result != NULL ? CLI_OK : CLI_FAILED;

    if (json_is_string(json_object_get(result, "stopped")))
        status = cli_fail("%s", manage_text(result, "stopped"));
    else if (result != NULL)
        cli_print("%lld", manage_number(result, "matched"));
    json_decref(result);
    return status;
}

const struct command command_message_count = {
    .name = "message count",
    .operands = "QUEUE",
    .summary = "Count messages",
    .options = choose_options,
    .connects = true,
    .run = run_message_count,
};

static int by_count(const void *a, const void *b)
{
    long long left = manage_number(*(json_t *const *)a, "count");
    long long right = manage_number(*(json_t *const *)b, "count");

    return (left < right) - (left > right);
}

static int run_dlq_list(const struct cli_args *args)
{
    static const struct manage_column groups[] = {
        {">COUNT", "count", CELL_PLAIN},  {"QUEUE", "queue", CELL_PLAIN},
        {"ORIGIN", "origin", CELL_PLAIN}, {"CAUSE", "cause", CELL_PLAIN},
        {">FIRST", "first_ms", CELL_AGE}, {">LAST", "last_ms", CELL_AGE},
        {"REASON", "reason", CELL_PLAIN}, {0},
    };
    static const struct manage_column letters[] = {
        {">ID", "id", CELL_PLAIN},
        {">AGE", "arrived_ms", CELL_AGE},
        {"ORIGIN", "origin", CELL_PLAIN},
        {"CAUSE", "cause", CELL_PLAIN},
        {">FAILURES", "failures", CELL_PLAIN},
        {"REASON", "reason", CELL_BRIEF},
        {"BODY", "preview", CELL_BRIEF},
        {0},
    };

    if (cli_flag(args, "messages") || cli_flag(args, "limit") || cli_flag(args, "full") ||
        choose_given(args)) {
        if (cli_operand(args, 0) == NULL)
            return cli_usage(args, "name the QUEUE whose dead letters to list one by one");
        return list_messages(args, "message.list", letters);
    }
    json_t *items = manage_fetch(args, "dlq.list", manage_arguments(args, "dlq.list", "queue"), SIZE_MAX);

    manage_sort(items, by_count);
    return manage_print(args, items, groups);
}

const struct command command_dlq_list = {
    .name = "dlq list",
    .operands = "[QUEUE]",
    .summary = "Group dead letters by origin, cause and reason",
    .details =
        "FIRST and LAST say how long ago a group's first and latest message died. In a reason, # stands for\n"
        "an id or a long number. With --messages, or any option that chooses some, they are listed one by "
        "one.",
    .options =
        (const struct cli_option[]){
            {"messages", OPTION_FLAG, NULL, "list the dead letters themselves"},
            {"limit", OPTION_NUMBER, "N", "at most this many; 50 by default, 0 for all"},
            {"full", OPTION_FLAG, NULL, "with --json: add properties, history and body"},
            {0}},
    .more_options = choose_options,
    .connects = true,
    .run = run_dlq_list,
};

static void print_properties(json_t *properties)
{
    const char *name;
    json_t *value;

    if (json_object_size(properties) == 0)
        return;
    struct table *table = table_open("PROPERTY\tVALUE");

    json_object_foreach (properties, name, value) {
        table_format(table, "%s", name);
        table_json(table, value);
    }
    cli_print("%s", "");
    table_print(&table);
}

static void print_body(const json_t *message)
{
    const json_t *body = json_object_get(message, "body");
    struct str line;

    cli_print("%s", "");
    cli_print("BODY (%s, %lld byte%s%s%s)", manage_text(message, "body_kind"),
              manage_number(message, "body_size"), plural(manage_number(message, "body_size")),
              strcmp(manage_text(message, "body_encoding"), "base64") == 0 ? ", in Base64" : "",
              json_is_true(json_object_get(message, "body_truncated")) ? ", cut short" : "");
    for (struct str rest = str_make(json_string_value(body), json_string_length(body)); rest.len > 0;) {
        str_cut(rest, STR("\n"), &line, &rest);
        cli_print("%.*s", STR_ARG(line));
    }
}

static void print_message(const struct cli_args *args, const json_t *message)
{
    static const struct manage_column fields[] = {
        {"id", "id", CELL_PLAIN},
        {"failed on", "origin", CELL_PLAIN},
        {"cause", "cause", CELL_PLAIN},
        {"reason", "reason", CELL_PLAIN},
        {"failures", "failures", CELL_PLAIN},
        {"age", "arrived_ms", CELL_AGE},
        {"due in", "due_ms", CELL_DUE},
        {"expires in", "expires_ms", CELL_DUE},
        {"address", "address", CELL_PLAIN},
        {"exchange", "exchange", CELL_PLAIN},
        {"message id", "message_id", CELL_PLAIN},
        {"correlation id", "correlation_id", CELL_PLAIN},
        {"reply to", "reply_to", CELL_PLAIN},
        {"group", "group", CELL_PLAIN},
        {"type", "type", CELL_PLAIN},
        {"content type", "content_type", CELL_PLAIN},
        {"priority", "priority", CELL_PLAIN},
        {"durable", "durable", CELL_PLAIN},
        {0},
    };
    static const struct manage_column attempts[] = {
        {"WHEN", "time", CELL_PLAIN},         {"OUTCOME", "outcome", CELL_PLAIN},
        {"PROTOCOL", "protocol", CELL_PLAIN}, {"CONSUMER", "consumer", CELL_BRIEF},
        {"REASON", "reason", CELL_PLAIN},     {0},
    };
    json_t *history = json_object_get(message, "history");

    manage_print_fields(message, fields, "MESSAGE");
    if (json_array_size(history) > 0) {
        cli_print("%s", "");
        manage_print(args, json_incref(history), attempts);
    }
    print_properties(json_object_get(message, "properties"));
    print_body(message);
}

/* A new reference to the first chosen message, or NULL after a failure. */
static json_t *fetch_first(const struct cli_args *args, json_t *arguments)
{
    json_object_del(arguments, "body_limit");
    json_t *items = manage_fetch(args, "message.list", arguments, 1);
    json_t *message = NULL;

    if (json_array_size(items) > 0) {
        arguments = manage_arguments(args, "message.get", "queue");
        json_object_set(arguments, "id", json_object_get(json_array_get(items, 0), "id"));
        message = cli_manage(args, "message.get", arguments);
    } else if (items != NULL) {
        cli_fail("the queue '%s' has no such message, or a consumer holds it", cli_operand(args, 0));
    }
    json_decref(items);
    return message;
}

static int run_show(const struct cli_args *args)
{
    json_t *arguments = choose_arguments(args, "message.list");

    if (arguments == NULL ||
        (cli_operand(args, 1) != NULL && !choose_id(args, arguments, cli_operand(args, 1))))
        return manage_abandon(arguments);
    json_t *message = fetch_first(args, arguments);

    if (message == NULL)
        return CLI_FAILED;
    if (cli_flag(args, "json"))
        cli_print_json(message);
    else
        print_message(args, message);
    json_decref(message);
    return CLI_OK;
}

#define SHOW_DETAILS "Without an ID, the first message that the options choose."

const struct command command_dlq_show = {
    .name = "dlq show",
    .operands = "QUEUE [ID]",
    .summary = "Print a dead letter with its attempts, properties and body",
    .details = SHOW_DETAILS,
    .options = show_options,
    .more_options = choose_options,
    .connects = true,
    .run = run_show,
};

const struct command command_message_show = {
    .name = "message show",
    .operands = "QUEUE [ID]",
    .summary = "Print a message with its attempts, properties and body",
    .details = SHOW_DETAILS,
    .options = show_options,
    .more_options = choose_options,
    .connects = true,
    .run = run_show,
};
