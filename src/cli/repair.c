/* The commands that act on chosen messages: dlq retry, move and drop, and their kin. */
#include "cli/choose.h"

/* clang-format off */
#define PACING_OPTIONS \
    {"dry-run", OPTION_FLAG, NULL, "say what would happen, and change nothing"}, \
    {"rate", OPTION_NUMBER, "N", "at most this many messages a second"}, \
    {"limit", OPTION_NUMBER, "N", "stop after this many messages"}
/* clang-format on */

static const struct cli_option pacing_options[] = {PACING_OPTIONS, {0}};
static const struct cli_option losing_options[] = {
    {"all", OPTION_FLAG, NULL, "every message; needed if no other option chooses some"}, PACING_OPTIONS, {0}};

struct repair {
    const char *operation;
    const char *verb;
    const char *past;
};

static void print_result(const struct repair *repair, const json_t *result)
{
    bool dry_run = json_is_true(json_object_get(result, "dry_run"));
    long long count = manage_number(result, "matched") - manage_number(result, "skipped");
    const json_t *origins = json_object_get(result, "origins");

    cli_print("%s%s %lld message%s.", dry_run ? "Would " : "", dry_run ? repair->verb : repair->past, count,
              plural(count));
    for (size_t i = 0; i < json_array_size(origins); i++) {
        const json_t *origin = json_array_get(origins, i);

        cli_print("  %lld to %s%s", manage_number(origin, "count"), manage_text(origin, "queue"),
                  json_is_true(json_object_get(origin, "existed")) ? "" : " (it was gone)");
    }
}

static int judge_result(const json_t *result, long long ids)
{
    long long skipped = manage_number(result, "skipped");

    if (json_is_string(json_object_get(result, "stopped")))
        return cli_fail("stopped early: %s. The rest are where they were.", manage_text(result, "stopped"));
    if (skipped > 0)
        return cli_fail("left %lld message%s in place: %s", skipped, plural(skipped),
                        manage_text(result, "problem"));
    if (manage_number(result, "matched") < ids)
        return cli_fail("%lld of the ids matched nothing; a consumer may hold them",
                        ids - manage_number(result, "matched"));
    return CLI_OK;
}

static int run_repair(const struct cli_args *args, const struct repair *repair)
{
    json_t *arguments = choose_arguments(args, repair->operation);

    if (arguments == NULL)
        return CLI_USAGE;
    if (cli_operand(args, 1) != NULL)
        manage_set_text(arguments, "to", cli_operand(args, 1));
    size_t ids = cli_flag(args, "limit") ? 0 : json_array_size(json_object_get(arguments, "ids"));
    json_t *result = cli_manage(args, repair->operation, arguments);

    if (result == NULL)
        return CLI_FAILED;
    if (cli_flag(args, "json"))
        cli_print_json(result);
    else
        print_result(repair, result);
    int status = judge_result(result, (long long)ids);

    json_decref(result);
    return status;
}

static int run_losing(const struct cli_args *args, const struct repair *repair)
{
    if (!choose_given(args) && !cli_flag(args, "all") && !cli_flag(args, "dry-run"))
        return cli_usage(args, "say which messages to %s, or give --all", repair->verb);
    return run_repair(args, repair);
}

static int run_retry(const struct cli_args *args)
{
    return run_repair(args, &(struct repair){"dlq.retry", "retry", "Retried"});
}

const struct command command_dlq_retry = {
    .name = "dlq retry",
    .operands = "QUEUE",
    .summary = "Send dead letters back to the queues that they failed on",
    .details = "Each gets a fresh count of attempts and keeps its history. The retry stops by itself, with "
               "status 1,\n"
               "when the messages die again; give it time to notice with --rate. It is safe to interrupt.\n"
               "\n"
               "  reprise dlq retry DLQ --origin orders --cause attempts --dry-run\n"
               "  reprise dlq retry DLQ --origin orders --rate 100",
    .options = (const struct cli_option[]){PACING_OPTIONS,
                                           {"keep-going", OPTION_FLAG, NULL, "go on even if they die again"},
                                           {0}},
    .more_options = choose_options,
    .connects = true,
    .run = run_retry,
};

static int run_move(const struct cli_args *args)
{
    return run_repair(args, &(struct repair){"message.move", "move", "Moved"});
}

static int run_drop(const struct cli_args *args)
{
    return run_losing(args, &(struct repair){"message.remove", "remove", "Removed"});
}

static int run_expire(const struct cli_args *args)
{
    return run_losing(args, &(struct repair){"message.expire", "expire", "Expired"});
}

static int run_reject(const struct cli_args *args)
{
    return run_losing(args, &(struct repair){"message.dead_letter", "dead-letter", "Dead-lettered"});
}

static int run_release(const struct cli_args *args)
{
    return run_repair(args, &(struct repair){"waiting.release", "release", "Released"});
}

const struct command command_dlq_move = {
    .name = "dlq move",
    .operands = "QUEUE TARGET",
    .summary = "Move dead letters to another queue",
    .options = pacing_options,
    .more_options = choose_options,
    .connects = true,
    .run = run_move,
};

const struct command command_dlq_drop = {
    .name = "dlq drop",
    .operands = "QUEUE",
    .summary = "Remove dead letters for good",
    .options = losing_options,
    .more_options = choose_options,
    .connects = true,
    .run = run_drop,
};

const struct command command_message_move = {
    .name = "message move",
    .operands = "QUEUE TARGET",
    .summary = "Move messages to another queue",
    .options = pacing_options,
    .more_options = choose_options,
    .connects = true,
    .run = run_move,
};

const struct command command_message_remove = {
    .name = "message remove",
    .operands = "QUEUE",
    .summary = "Remove messages for good",
    .options = losing_options,
    .more_options = choose_options,
    .connects = true,
    .run = run_drop,
};

const struct command command_message_expire = {
    .name = "message expire",
    .operands = "QUEUE",
    .summary = "Treat messages as expired",
    .options = losing_options,
    .more_options = choose_options,
    .connects = true,
    .run = run_expire,
};

const struct command command_message_reject = {
    .name = "message reject",
    .operands = "QUEUE",
    .summary = "Dead-letter messages",
    .options = losing_options,
    .more_options = choose_options,
    .connects = true,
    .run = run_reject,
};

const struct command command_waiting_release = {
    .name = "waiting release",
    .operands = "QUEUE",
    .summary = "End the wait of retries and scheduled messages now",
    .options = pacing_options,
    .more_options = choose_options,
    .connects = true,
    .run = run_release,
};
