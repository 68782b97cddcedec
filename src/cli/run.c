/* reprise run */
#include "base/log.h"
#include "cli/load.h"
#include "server/server.h"

#include <stdio.h>

static void log_as_json(const char *time, const char *level, struct str text)
{
    json_t *entry = json_pack("{s:s, s:s, s:o}", "time", time, "level", level, "message", str_to_json(text));
    struct buf line = {0};

    buf_put_json(&line, entry);
    fprintf(stderr, "%.*s\n", STR_ARG(buf_str(&line)));
    buf_free(&line);
    json_decref(entry);
}

static int run_broker(const struct cli_args *args)
{
    struct server_options options = {
        .path = cli_operand_count(args) > 0 ? cli_operand(args, 0) : "etc/broker.xml",
        .config.allow_unsupported = cli_flag(args, "allow-unsupported"),
        .start_empty = cli_flag(args, "start-empty"),
    };
    const char **defines = load_read_options(args, &options.config);

    log_set_level((enum log_level)cli_number(args, "log-level", LOG_LEVEL_INFO));
    if (strcmp(cli_text(args, "log-format", "text"), "json") == 0)
        log_set_writer(log_as_json);
    bool ok = server_run(&options);

    free(defines);
    return ok ? CLI_OK : CLI_FAILED;
}

static const struct cli_option run_options[] = {
    {"allow-unsupported", OPTION_FLAG, NULL, "go on without the features that Reprise does not have"},
    {"start-empty", OPTION_FLAG, NULL, "start beside an Artemis journal, without its messages"},
    {"log-format", OPTION_CHOICE, "text|json", "how to write the log (default text)"},
    {"log-level", OPTION_CHOICE, "debug|info|warning|error", "the least that is logged (default info)"},
    {0},
};

const struct command command_run = {
    .name = "run",
    .operands = "[FILE]",
    .summary = "Run the broker in the foreground",
    .details = "FILE is a broker.xml, by default etc/broker.xml. The log goes to standard error.\n"
               "SIGHUP reloads the file, and SIGTERM or SIGINT stops the broker cleanly.",
    .options = run_options,
    .more_options = load_options,
    .run = run_broker,
};
