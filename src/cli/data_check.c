/* reprise data check */
#include "base/log.h"
#include "broker/queue.h"
#include "cli/offline.h"
#include "store/check.h"

#include <inttypes.h>
#include <unistd.h>

/* The engine tells what a salvage drops through its log. One lost queue can make a line repeat many times. */
static struct {
    struct buf line;
    uint64_t repeats;
    uint64_t total;
} losses;

static void end_repeats(void)
{
    if (losses.repeats == 1)
        cli_print("%.*s", STR_ARG(buf_str(&losses.line)));
    else if (losses.repeats > 1)
        cli_print("%.*s (%" PRIu64 " times)", STR_ARG(buf_str(&losses.line)), losses.repeats);
    losses.repeats = 0;
    buf_free(&losses.line);
}

static void print_log_line(const char *time, const char *level, struct str text)
{
    (void)time;
    (void)level;
    if (!str_eq(text, buf_str(&losses.line))) {
        end_repeats();
        buf_put_str(&losses.line, text);
    }
    losses.repeats++;
    losses.total += str_starts(text, STR("salvage:"));
}

static void print_problem(void *context, const char *text)
{
    (void)context;
    cli_print("%s", text);
}

static void print_queues(struct broker *broker)
{
    struct table *table = table_open("QUEUE\t>MESSAGES\t>BYTES");

    for (struct queue *queue = queue_next(broker, 0); queue != NULL;
         queue = queue_next(broker, queue_id(queue))) {
        struct queue_stats stats;

        queue_stats(queue, &stats);
        table_text(table, queue_spec(queue)->name);
        table_format(table, "%" PRIu64, stats.messages);
        table_format(table, "%" PRIu64, stats.bytes);
    }
    table_print(&table);
}

static void print_verdict(const struct check_summary *summary)
{
    if (summary->problems == 0 && losses.total == 0) {
        cli_print("No damage: %" PRIu64 " file%s, with %" PRIu64 " stored record%s (%" PRIu64
                  " byte%s) and %" PRIu64 " event%s.",
                  summary->files, plural(summary->files), summary->blobs, plural(summary->blobs),
                  summary->blob_bytes, plural(summary->blob_bytes), summary->events, plural(summary->events));
    } else if (summary->events_lost) {
        cli_print("Salvaged. Events were lost at the places above: messages and queues that they added are "
                  "gone, and those that they removed are back.");
    } else if (losses.total > 0) {
        cli_print("Salvaged. The messages counted above are lost, and nothing else.");
    } else {
        cli_print("Salvaged. The damage touched nothing that was still needed, so nothing is lost.");
    }
}

static int check(struct offline *offline, bool salvage)
{
    struct check_options options = {offline->directory, disk_system(), salvage, print_problem, NULL};
    struct check_summary summary;
    struct error error;

    if (access(offline->directory, F_OK) != 0)
        return cli_fail("there is no data folder %s", offline->directory);
    if (!store_check(&options, &summary, &error))
        return cli_fail("%s", error.text);
    if (summary.problems > 0 && !salvage)
        return cli_fail("%s is damaged; `reprise data check --salvage %s` keeps what is intact",
                        offline->directory, offline->path);
    /* Intact bytes must also make sense together. */
    bool ok = offline_open(offline, salvage, &error);

    if (ok && (summary.problems > 0 || losses.total > 0))
        ok = offline_save(offline, &error);
    end_repeats();
    if (!ok && error.code == ERROR_DAMAGED)
        return cli_fail("%s; `reprise data check --salvage %s` keeps what is intact", error.text,
                        offline->path);
    if (!ok)
        return cli_fail("%s", error.text);
    print_queues(offline->broker);
    print_verdict(&summary);
    return CLI_OK;
}

static int run_data_check(const struct cli_args *args)
{
    struct offline offline;

    if (!offline_load(&offline, args, cli_operand(args, 0)))
        return CLI_FAILED;
    log_set_level(LOG_LEVEL_WARNING);
    log_set_writer(print_log_line);
    int status = check(&offline, cli_flag(args, "salvage"));

    offline_close(&offline);
    return status;
}

static const struct cli_option check_options[] = {
    {"salvage", OPTION_FLAG, NULL, "repair the journal, giving up what is damaged and listing it"},
    {0},
};

const struct command command_data_check = {
    .name = "data check",
    .operands = "[FILE]",
    .summary = "Verify a stopped broker's journal, or salvage a damaged one",
    .details =
        "FILE is the broker's broker.xml, by default etc/broker.xml. Every checksum is verified, and the\n"
        "exit status is 1 if anything is damaged. A salvage first copies the damaged files aside.",
    .options = check_options,
    .more_options = load_options,
    .run = run_data_check,
};
