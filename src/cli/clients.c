/* reprise status, connection ..., consumer list and close, and xa ... */
#include "cli/manage.h"

static int run_status(const struct cli_args *args)
{
    static const struct manage_column fields[] = {
        {"name", "name", CELL_PLAIN},
        {"version", "version", CELL_PLAIN},
        {"node id", "node_id", CELL_PLAIN},
        {"security", "security", CELL_PLAIN},
        {"persistence", "persistence", CELL_PLAIN},
        {"queues", "queues", CELL_PLAIN},
        {"messages", "messages", CELL_PLAIN},
        {"size", "bytes", CELL_BYTES},
        {"connections", "connections", CELL_PLAIN},
        {"consumers", "consumers", CELL_PLAIN},
        {0},
    };
    json_t *info = cli_manage(args, "broker.info", NULL);

    if (info == NULL)
        return CLI_FAILED;
    if (cli_flag(args, "json"))
        cli_print_json(info);
    else
        manage_print_fields(info, fields, "BROKER");
    json_decref(info);
    return CLI_OK;
}

const struct command command_status = {
    .name = "status",
    .summary = "Show a running broker and its totals",
    .options = manage_json_options,
    .connects = true,
    .run = run_status,
};

static int close_by_id(const struct cli_args *args, const char *operation, const char *what)
{
    int64_t id;

    if (!str_to_int(str_from(cli_operand(args, 0)), &id) || id < 0)
        return cli_usage(args, "ID is a number from the list, not '%s'", cli_operand(args, 0));
    return manage_do(args, operation, json_pack("{sI}", "id", (json_int_t)id), what, "id");
}

static int run_connection_list(const struct cli_args *args)
{
    static const struct manage_column columns[] = {
        {">ID", "id", CELL_PLAIN},
        {"PROTOCOL", "protocol", CELL_PLAIN},
        {"FROM", "peer", CELL_PLAIN},
        {"USER", "user", CELL_BRIEF},
        {">AGE", "opened_ms", CELL_AGE},
        {">SESSIONS", "sessions", CELL_PLAIN},
        {">CONSUMERS", "consumers", CELL_PLAIN},
        {"NAME", "name", CELL_BRIEF},
        {0},
    };

    return manage_list(args, "connection.list", json_object(), columns);
}

const struct command command_connection_list = {
    .name = "connection list",
    .summary = "List the connections",
    .options = manage_json_options,
    .connects = true,
    .run = run_connection_list,
};

static int run_connection_close(const struct cli_args *args)
{
    return close_by_id(args, "connection.close", "Closed connection");
}

const struct command command_connection_close = {
    .name = "connection close",
    .operands = "ID",
    .summary = "End a connection; what its consumers hold returns",
    .connects = true,
    .run = run_connection_close,
};

static int run_consumer_list(const struct cli_args *args)
{
    static const struct manage_column columns[] = {
        {">ID", "id", CELL_PLAIN},
        {"QUEUE", "queue", CELL_PLAIN},
        {">CONNECTION", "connection", CELL_PLAIN},
        {"PROTOCOL", "protocol", CELL_PLAIN},
        {"FROM", "peer", CELL_PLAIN},
        {"USER", "user", CELL_BRIEF},
        {">HELD", "held", CELL_PLAIN},
        {">DELIVERED", "delivered", CELL_PLAIN},
        {">ACKED", "acknowledged", CELL_PLAIN},
        {"FILTER", "filter", CELL_BRIEF},
        {0},
    };

    return manage_list(args, "consumer.list", manage_arguments(args, "consumer.list", "queue"), columns);
}

const struct command command_consumer_list = {
    .name = "consumer list",
    .operands = "[QUEUE]",
    .summary = "List the consumers of all queues, or of one",
    .options = manage_json_options,
    .connects = true,
    .run = run_consumer_list,
};

static int run_consumer_close(const struct cli_args *args)
{
    return close_by_id(args, "consumer.close", "Cancelled consumer");
}

const struct command command_consumer_close = {
    .name = "consumer close",
    .operands = "ID",
    .summary = "Cancel a consumer",
    .connects = true,
    .run = run_consumer_close,
};

static int run_xa_list(const struct cli_args *args)
{
    static const struct manage_column columns[] = {
        {"XID", "xid", CELL_PLAIN}, {"GLOBAL ID AS TEXT", "global", CELL_BRIEF}, {0}};

    return manage_list(args, "xa.list", json_object(), columns);
}

const struct command command_xa_list = {
    .name = "xa list",
    .summary = "List the prepared XA branches",
    .options = manage_json_options,
    .connects = true,
    .run = run_xa_list,
};

#define XA_WARNING \
    "Only for a branch whose transaction manager is gone for good: it is not told of the decision."

static int run_xa_commit(const struct cli_args *args)
{
    return manage_do(args, "xa.commit", manage_arguments(args, "xa.commit", "xid"), "Committed", "xid");
}

const struct command command_xa_commit = {
    .name = "xa commit",
    .operands = "XID",
    .summary = "Commit a prepared XA branch",
    .details = XA_WARNING,
    .connects = true,
    .run = run_xa_commit,
};

static int run_xa_rollback(const struct cli_args *args)
{
    return manage_do(args, "xa.rollback", manage_arguments(args, "xa.rollback", "xid"), "Rolled back", "xid");
}

const struct command command_xa_rollback = {
    .name = "xa rollback",
    .operands = "XID",
    .summary = "Roll a prepared XA branch back",
    .details = XA_WARNING,
    .connects = true,
    .run = run_xa_rollback,
};
