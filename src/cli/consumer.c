/* reprise consumer and reprise browser */
#include "base/clock.h"
#include "cli/messaging.h"
#include "cli/show.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define DEFAULT_RECEIVE_TIMEOUT_MS 3000

struct taker {
    const struct cli_args *args;
    struct rp_connection *connection;
    struct rp_source source;
    struct pairs attributes;
    struct rp_subscription *subscription;
    struct rp_settlement settlement;
    int64_t patience_ms; /* how long without a message ends it */
    int64_t notice_ms;   /* a time-out that does not end it, until the user has been told; else 0 */
    int64_t interval;    /* of commits */
    int64_t sleep_ms;
    int64_t working_ms;
    bool json;
    bool quiet;
    const char *path;
    FILE *file;

    int64_t taken;
    struct buf body;
    struct buf line;
};

static int write_piece(struct taker *taker, struct str piece)
{
    if (taker->file != NULL &&
        (fwrite(piece.ptr, 1, piece.len, taker->file) != piece.len || fflush(taker->file) != 0))
        return cli_fail("cannot write to %s: %s", taker->path, strerror(errno));
    return CLI_OK;
}

/* Keeps only as much as the line will show. */
static int read_stream(struct taker *taker, struct rp_delivery *delivery)
{
    struct rp_bytes piece;
    enum rp_code code;

    while ((code = rp_read_body(delivery, -1, &piece)) == RP_OK) {
        if (write_piece(taker, str_make(piece.data, piece.size)) != CLI_OK)
            return CLI_FAILED;
        if (taker->body.len <= SHOW_BODY_BYTES)
            buf_put(&taker->body, piece.data, piece.size);
    }
    return code == RP_END ? CLI_OK : messaging_fail(taker->connection);
}

/* Everything is out of this process before the message is settled. */
static int show(struct taker *taker, struct rp_delivery *delivery)
{
    struct shown shown = {
        .delivery = delivery, .in_file = taker->file != NULL, .received_ms = clock_wall_ms()};
    int status;

    taker->body.len = taker->line.len = 0;
    if (delivery->stream_size > 0) {
        status = read_stream(taker, delivery);
        shown.body = buf_str(&taker->body);
        shown.size = delivery->stream_size;
    } else {
        shown.body = show_body_bytes(&delivery->message, &taker->body);
        shown.size = shown.body.len;
        status = write_piece(taker, shown.body);
    }
    if (status != CLI_OK || taker->quiet)
        return status;
    (taker->json ? show_json : show_text)(&taker->line, &shown);
    if (fwrite(taker->line.data, 1, taker->line.len, stdout) != taker->line.len || fflush(stdout) != 0)
        return cli_fail("cannot write the output: %s", strerror(errno));
    return CLI_OK;
}

static enum rp_code work(struct taker *taker)
{
    int64_t step_ms = taker->working_ms > 0 ? taker->working_ms : taker->sleep_ms;
    enum rp_code code = RP_OK;

    for (int64_t left_ms = taker->sleep_ms; code == RP_OK && left_ms > 0 && !messaging_interrupted();
         left_ms -= step_ms) {
        code = messaging_pause(taker->connection, MIN(left_ms, step_ms));
        if (code == RP_OK && taker->working_ms > 0)
            code = rp_working(taker->subscription);
    }
    return code;
}

static enum rp_code end_batch(struct taker *taker)
{
    return cli_flag(taker->args, "rollback") ? rp_rollback(taker->connection, NULL)
                                             : rp_commit(taker->connection, NULL);
}

static enum rp_code settle(struct taker *taker, struct rp_delivery *delivery)
{
    enum rp_code code = work(taker);

    if (code != RP_OK || (code = rp_settle(delivery, &taker->settlement)) != RP_OK)
        return code;
    taker->taken++;
    return taker->interval > 0 && taker->taken % taker->interval == 0 ? end_batch(taker) : RP_OK;
}

static void note_long_wait(struct taker *taker, int64_t waited_ms)
{
    if (taker->notice_ms == 0 || waited_ms < taker->notice_ms || rp_receiving(taker->subscription))
        return;
    cli_note("nothing has come for the receive time-out; still waiting (--break-on-null would stop here)");
    taker->notice_ms = 0;
}

/* RP_END also when it is interrupted or out of patience. */
static enum rp_code receive(struct taker *taker, struct rp_delivery **delivery_r)
{
    int64_t start_ms = messaging_now_ms();
    int64_t end_ms = add_saturating(start_ms, taker->patience_ms);

    while (!messaging_interrupted()) {
        int64_t left_ms =
            rp_receiving(taker->subscription) ? MESSAGING_SLICE_MS : MAX(end_ms - messaging_now_ms(), 0);
        enum rp_code code =
            rp_receive(taker->subscription, (int)MIN(left_ms, MESSAGING_SLICE_MS), delivery_r);

        if (code != RP_AGAIN)
            return code;
        if (left_ms == 0 && !rp_receiving(taker->subscription))
            break;
        note_long_wait(taker, messaging_now_ms() - start_ms);
    }
    return RP_END;
}

static int take_all(struct taker *taker)
{
    struct rp_delivery *delivery;
    enum rp_code code = rp_subscribe(taker->connection, &taker->source, NULL, &taker->subscription);
    int status = CLI_OK;

    while (code == RP_OK && status == CLI_OK && (code = receive(taker, &delivery)) == RP_OK) {
        status = show(taker, delivery);
        if (status == CLI_OK)
            code = settle(taker, delivery);
    }
    if (code > RP_OK)
        status = messaging_fail(taker->connection);
    /* What was printed has been taken, so the last batch ends even after a failure. */
    if (taker->interval > 0 && taker->taken % taker->interval != 0 && end_batch(taker) != RP_OK &&
        status == CLI_OK)
        status = messaging_fail(taker->connection);
    return status;
}

static int connect_and_take(struct taker *taker, bool temporary)
{
    struct rp_queue queue = {
        .name = taker->source.destination,
        .routing = taker->source.routing,
        .temporary = true,
        .address_only = taker->source.routing == RP_MULTICAST,
        .attributes = taker->source.attributes,
    };

    taker->connection = cli_connect_as(taker->args, cli_text(taker->args, "clientID", NULL));
    if (taker->connection == NULL)
        return CLI_FAILED;
    messaging_catch_signals();
    if (temporary && rp_declare(taker->connection, &queue, NULL) != RP_OK)
        return messaging_close(taker->connection, messaging_fail(taker->connection));
    return messaging_close(taker->connection, take_all(taker));
}

/* The options that both commands have. `count` is the default, and negative for no limit. */
static int run_taker(struct taker *taker, int64_t count, bool temporary)
{
    const struct cli_args *args = taker->args;
    struct rp_source *source = &taker->source;

    count = cli_number(args, "message-count", count);
    taker->json = cli_flag(args, "json");
    taker->quiet = cli_flag(args, "quiet");
    taker->sleep_ms = cli_number(args, "sleep", 0);
    taker->path = cli_text(args, "file", NULL);
    source->destination = messaging_destination(args, "TEST", &source->routing);
    source->filter = cli_text(args, "filter", NULL);
    source->prefetch = (uint32_t)MIN(cli_number(args, "prefetch", 0), UINT32_MAX);
    source->limit = (uint64_t)MAX(count, 0);
    source->flags |= (count == 0 ? RP_NO_CREDIT : 0) |
                     (taker->json && !taker->quiet && taker->path == NULL ? 0 : RP_STREAM);
    if (cli_number(args, "prefetch", 1) == 0)
        return cli_usage(args, "--prefetch must be at least 1");
    if (taker->path != NULL && (taker->file = fopen(taker->path, "wbe")) == NULL)
        return cli_fail("cannot create %s: %s", taker->path, strerror(errno));
    int status = connect_and_take(taker, temporary);

    if (status == CLI_OK && !taker->json)
        cli_print("%s %" PRId64 " message%s.", source->flags & RP_BROWSE ? "Browsed" : "Received",
                  taker->taken, plural(taker->taken));
    if (taker->file != NULL)
        fclose(taker->file);
    buf_free(&taker->body);
    buf_free(&taker->line);
    return status;
}

static int prepare_source(struct taker *taker)
{
    static const struct {
        const char *option;
        unsigned flag;
    } flags[] = {
        {"durable", RP_DURABLE}, {"shared", RP_SHARED},     {"exclusive", RP_EXCLUSIVE},
        {"sole", RP_SOLE},       {"no-local", RP_NO_LOCAL}, {"presettled", RP_PRESETTLED},
    };
    const struct cli_args *args = taker->args;
    struct rp_source *source = &taker->source;
    int64_t priority = cli_number(args, "consumer-priority", 0);

    for (size_t i = 0; i < COUNT_OF(flags); i++)
        source->flags |= cli_flag(args, flags[i].option) ? flags[i].flag : 0;
    source->subscription_name = cli_text(args, "subscriptionName", NULL);
    source->consumer_name = cli_text(args, "name", NULL);
    source->priority = (int32_t)MAX(MIN(priority, INT32_MAX), INT32_MIN);
    if (source->subscription_name == NULL && (source->flags & (RP_DURABLE | RP_SHARED)))
        return cli_usage(args, "--durable and --shared need --subscriptionName");
    if (!pairs_add_option(&taker->attributes, args, "attribute"))
        return CLI_USAGE;
    source->attributes = (struct rp_map){taker->attributes.items, taker->attributes.count};
    return CLI_OK;
}

static int check_outcome(const struct taker *taker)
{
    const struct cli_args *args = taker->args;

    if (taker->interval == 0 && cli_flag(args, "rollback"))
        return cli_usage(args, "--rollback needs --commit-interval");
    if (taker->settlement.has_delay && taker->settlement.outcome != RP_FAIL)
        return cli_usage(args, "--delay needs --outcome fail");
    if (cli_flag(args, "presettled") && (taker->settlement.outcome != RP_ACK || taker->interval > 0))
        return cli_usage(args, "--presettled acknowledges each message as it is sent, and allows no other "
                               "outcome or transaction");
    return CLI_OK;
}

static int run_consumer(const struct cli_args *args)
{
    bool breaks = cli_flag(args, "break-on-null");
    struct taker taker = {
        .args = args,
        .settlement =
            {
                .outcome = (enum rp_outcome)cli_number(args, "outcome", RP_ACK),
                .reason = cli_text(args, "reason", NULL),
                .has_delay = cli_flag(args, "delay"),
                .delay_ms = cli_number(args, "delay", 0),
                .transacted = messaging_commit_interval(args) > 0,
            },
        .patience_ms = breaks ? cli_number(args, "receive-timeout", DEFAULT_RECEIVE_TIMEOUT_MS) : INT64_MAX,
        .interval = messaging_commit_interval(args),
        .working_ms = cli_number(args, "progress-interval", 0),
    };
    int status = check_outcome(&taker);

    if (!breaks && cli_flag(args, "receive-timeout"))
        taker.notice_ms = MAX(cli_number(args, "receive-timeout", 0), 1);
    /* Without any patience, only the broker can tell that the queue is empty. */
    if (taker.patience_ms == 0) {
        taker.source.flags |= RP_UNTIL_EMPTY;
        taker.patience_ms = INT64_MAX;
    }
    if (status == CLI_OK && (status = prepare_source(&taker)) == CLI_OK)
        status = run_taker(&taker, breaks ? -1 : DEFAULT_MESSAGE_COUNT, cli_flag(args, "temporary"));
    pairs_free(&taker.attributes);
    return status;
}

static int run_browser(const struct cli_args *args)
{
    struct taker taker = {
        .args = args,
        .source.flags = RP_BROWSE | RP_UNTIL_EMPTY,
        .settlement.batched = true,
        .patience_ms = INT64_MAX,
    };

    return run_taker(&taker, -1, false);
}

static const struct cli_option shared_options[] = {
    {"destination", OPTION_TEXT, "NAME",
     "NAME or queue://NAME, topic://NAME, or ADDRESS::QUEUE (default TEST)"},
    {"filter", OPTION_TEXT, "SELECTOR", "only messages that match this JMS selector"},
    {"json", OPTION_FLAG, NULL, "print one JSON object a line, with the whole body"},
    {"quiet", OPTION_FLAG, NULL, "print no line for a message"},
    {"file", OPTION_FILE, "FILE", "write the bodies, of any size, to this file, one after another"},
    {"prefetch", OPTION_NUMBER, "N", "how many messages to hold at a time (default 100)"},
    {"sleep", OPTION_NUMBER, "MS", "spend this long on each message"},
    {"clientID", OPTION_TEXT, "ID", "the connection's client id"},
    {0},
};

static const struct cli_option consumer_options[] = {
    {"message-count", OPTION_SIGNED, "N",
     "stop after N deliveries, and never take more; -1 for no limit (default 1000, or no limit with "
     "--break-on-null)"},
    {"break-on-null", OPTION_FLAG, NULL, "stop when nothing has come for the receive time-out"},
    {"receive-timeout", OPTION_NUMBER, "MS",
     "that time-out, which stops nothing without --break-on-null; 0 stops as soon as the queue is empty "
     "(default 3000)"},
    {"outcome", OPTION_CHOICE, "ack|fail|reject|release", "what to do with each message (default ack)"},
    {"reason", OPTION_TEXT, "TEXT", "why it failed or was rejected, for its history"},
    {"delay", OPTION_NUMBER, "MS", "the wait after a failure, instead of the policy's"},
    {"commit-interval", OPTION_NUMBER, "N", "settle in transactions of N messages"},
    {"txt-size", OPTION_NUMBER, "N", "the same as --commit-interval"},
    {"rollback", OPTION_FLAG, NULL, "roll each transaction back, which fails its messages"},
    {"presettled", OPTION_FLAG, NULL, "have the broker acknowledge each message as it sends it"},
    {"progress-interval", OPTION_NUMBER, "MS", "during --sleep, restart the broker's ack-timeout this often"},
    {"subscriptionName", OPTION_TEXT, "NAME", "the name of a subscription to a topic"},
    {"durable", OPTION_FLAG, NULL, "that subscription collects messages while nobody consumes"},
    {"shared", OPTION_FLAG, NULL, "several consumers may share that subscription"},
    {"no-local", OPTION_FLAG, NULL, "pass over messages that were sent under the same client id"},
    {"consumer-priority", OPTION_SIGNED, "N", "consumers with a higher one are served first (default 0)"},
    {"exclusive", OPTION_FLAG, NULL, "take every message of the queue while this runs"},
    {"sole", OPTION_FLAG, NULL, "tolerate no other consumer on the queue"},
    {"temporary", OPTION_FLAG, NULL, "create the destination, for as long as this runs"},
    {"attribute", OPTION_TEXT, "NAME=VALUE",
     "for a queue that has to be created, such as ring-size=100; may be repeated"},
    {"name", OPTION_TEXT, "NAME", "the consumer's name in listings and histories"},
    {0},
};

static const struct cli_option browser_options[] = {
    {"message-count", OPTION_SIGNED, "N", "stop after N messages (default all)"},
    {"break-on-null", OPTION_FLAG, NULL, "as for consumer; a browser always stops at the end of the queue"},
    {"receive-timeout", OPTION_NUMBER, "MS",
     "as for consumer; a browser is told of the end, and so never waits for it"},
    {0},
};

const struct command command_consumer = {
    .name = "consumer",
    .summary = "Receive messages, and acknowledge or fail them",
    .details =
        "Each message is printed before it is settled. Ctrl-C hands back the rest, free of charge. For "
        "example:\n"
        "  reprise consumer --destination orders --break-on-null --json\n"
        "  reprise consumer --destination orders --message-count 5 --outcome fail --reason 'no stock'\n"
        "  reprise consumer --destination topic://news --durable --clientID me --subscriptionName all",
    .options = shared_options,
    .more_options = consumer_options,
    .connects = true,
    .run = run_consumer,
};

const struct command command_browser = {
    .name = "browser",
    .summary = "Show a queue's messages without taking them",
    .details = "For example:\n  reprise browser --destination DLQ --filter \"_RP_CAUSE = 'rejected'\" --json",
    .options = shared_options,
    .more_options = browser_options,
    .connects = true,
    .run = run_browser,
};
