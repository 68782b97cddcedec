/* reprise producer */
#include "base/clock.h"
#include "cli/messaging.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define PIECE_BYTES (256 * KIB)
#define PROGRESS_EVERY_MS 200

struct producer {
    const struct cli_args *args;
    struct rp_connection *connection;
    struct rp_message message;
    struct pairs properties;
    unsigned flags;
    int64_t count;
    int64_t interval; /* of commits */
    int64_t ttl_ms;
    int64_t delay_ms;
    int64_t sleep_ms;

    /* The body is `piece`, and then more from the file or of the same filler. */
    struct buf piece;
    bool numbered;
    FILE *file;
    int64_t filler_bytes;

    int64_t sent;
    int64_t answered;
    int64_t confirmed;
    int64_t committed;
    struct rp_error refusal; /* the first */
    bool said_blocked;
    int64_t progress_due_ms;
};

static void on_answer(void *context, const struct rp_error *error, const char *result)
{
    struct producer *producer = context;

    (void)result;
    producer->answered++;
    if (error == NULL)
        producer->confirmed++;
    else if (producer->refusal.code == RP_OK)
        producer->refusal = *error;
}

static bool going(const struct producer *producer)
{
    return producer->refusal.code == RP_OK && !messaging_interrupted();
}

/* Notes the first failure, and returns whether there was none now. */
static bool check(struct producer *producer, enum rp_code code)
{
    if (code > RP_OK && producer->refusal.code == RP_OK)
        producer->refusal = *rp_last_error(producer->connection);
    return code == RP_OK;
}

static bool wait_a_little(struct producer *producer)
{
    bool served = check(producer, rp_wait(producer->connection, MESSAGING_SLICE_MS));

    if (rp_blocked(producer->connection) && !producer->said_blocked) {
        cli_fail("the broker has no room for more; waiting");
        producer->said_blocked = true;
    }
    if (messaging_now_ms() >= producer->progress_due_ms) {
        cli_progress("%" PRId64 " of %" PRId64, producer->confirmed, producer->count);
        producer->progress_due_ms = messaging_now_ms() + PROGRESS_EVERY_MS;
    }
    return served && !messaging_interrupted();
}

/* Whether to repeat a call that gave this result. */
static bool again(struct producer *producer, enum rp_code code)
{
    return !check(producer, code) && code == RP_AGAIN && wait_a_little(producer) && going(producer);
}

static void read_piece(struct producer *producer)
{
    producer->piece.len = 0;
    producer->piece.len = fread(buf_reserve(&producer->piece, PIECE_BYTES), 1, PIECE_BYTES, producer->file);
    if (ferror(producer->file) && producer->refusal.code == RP_OK) {
        producer->refusal.code = RP_IO;
        snprintf(producer->refusal.text, sizeof(producer->refusal.text), "cannot read %s: %s",
                 cli_text(producer->args, "file", ""), strerror(errno));
    }
}

static enum rp_code upload(struct producer *producer, const struct rp_async *async)
{
    enum rp_code code = rp_upload_begin(producer->connection, &producer->message, producer->flags, async);
    size_t size = producer->piece.len;

    if (code != RP_OK)
        return code;
    for (int64_t written = 0; size > 0 && going(producer);) {
        while (again(producer, rp_upload_write(producer->connection, producer->piece.data, size)))
            continue;
        written += (int64_t)size;
        if (producer->file != NULL)
            read_piece(producer);
        size = producer->file != NULL ? producer->piece.len
                                      : (size_t)MIN(producer->filler_bytes - written, (int64_t)PIECE_BYTES);
    }
    rp_upload_end(producer->connection, !going(producer));
    return RP_OK;
}

static enum rp_code publish(struct producer *producer)
{
    struct rp_async async = {.done = on_answer, .context = producer};
    struct rp_message *message = &producer->message;
    bool large =
        producer->file != NULL ? !feof(producer->file) : producer->filler_bytes > (int64_t)PIECE_BYTES;

    message->timestamp_ms = clock_wall_ms();
    message->expires_ms = producer->ttl_ms > 0 ? add_saturating(message->timestamp_ms, producer->ttl_ms) : 0;
    message->deliver_at_ms =
        producer->delay_ms > 0 ? add_saturating(message->timestamp_ms, producer->delay_ms) : 0;
    message->body = (struct rp_bytes){producer->piece.data, producer->piece.len};
    enum rp_code code =
        large ? upload(producer, &async) : rp_publish(producer->connection, message, producer->flags, &async);

    producer->sent += code == RP_OK;
    return code;
}

static void next_body(struct producer *producer)
{
    if (producer->numbered) {
        producer->piece.len = 0;
        buf_put_str(&producer->piece, STR("test message: "));
        buf_put_decimal(&producer->piece, producer->sent);
    } else if (producer->file != NULL) {
        if (producer->sent > 0)
            fseek(producer->file, 0, SEEK_SET);
        read_piece(producer);
    }
}

static void await_answers(struct producer *producer)
{
    /* After a refusal, what the broker holds up is left for the close to refuse. */
    while (producer->answered < producer->sent && (going(producer) || !rp_blocked(producer->connection)) &&
           wait_a_little(producer))
        continue;
}

static void end_batch(struct producer *producer)
{
    await_answers(producer);
    if (!going(producer))
        return;
    if (cli_flag(producer->args, "rollback"))
        check(producer, rp_rollback(producer->connection, NULL));
    else if (check(producer, rp_commit(producer->connection, NULL)))
        producer->committed = producer->sent;
}

static void produce(struct producer *producer)
{
    while (producer->sent < producer->count && going(producer)) {
        next_body(producer);
        producer->message.ends_group =
            producer->sent + 1 == producer->count && cli_flag(producer->args, "end-group");
        while (going(producer) && again(producer, publish(producer)))
            continue;
        if (producer->interval > 0 &&
            (producer->sent % producer->interval == 0 || producer->sent == producer->count))
            end_batch(producer);
        if (producer->sent < producer->count && producer->sleep_ms > 0)
            check(producer, messaging_pause(producer->connection, producer->sleep_ms));
    }
    await_answers(producer);
}

static int report(const struct producer *producer, int64_t elapsed_ms)
{
    int64_t sent = producer->interval > 0 ? producer->committed : producer->confirmed;

    if (cli_flag(producer->args, "json"))
        cli_print("{\"sent\":%" PRId64 ",\"elapsed_ms\":%" PRId64 "}", sent, elapsed_ms);
    else
        cli_print("Sent %" PRId64 " message%s to %s in %" PRId64 " ms.", sent, plural(sent),
                  producer->message.address, elapsed_ms);
    if (messaging_interrupted() && sent < producer->count)
        return cli_fail("interrupted");
    return producer->refusal.code != RP_OK ? cli_fail("%s", producer->refusal.text) : CLI_OK;
}

/* Artemis's form: [{"type": "int", "key": "n", "value": "7"}, ...] */
static bool add_json_properties(struct producer *producer, const char *text)
{
    json_t *list = json_loads(text, 0, NULL);
    bool good = json_is_array(list);
    bool added = true;

    for (size_t i = 0; good && added && i < json_array_size(list); i++) {
        const char *type;
        const char *key;
        const char *value;

        good = json_unpack(json_array_get(list, i), "{s:s,s:s,s:s}", "type", &type, "key", &key, "value",
                           &value) == 0;
        added = good && pairs_add(&producer->properties, producer->args, str_from(key), str_from(type),
                                  str_from(value));
    }
    if (!good)
        cli_usage(producer->args,
                  "--properties takes JSON like [{\"type\":\"int\",\"key\":\"n\",\"value\":\"7\"}]");
    json_decref(list);
    return good && added;
}

static int prepare_file(struct producer *producer, const char *path)
{
    producer->file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    if (producer->file == NULL)
        return cli_fail("cannot open %s: %s", path, strerror(errno));
    if (producer->count > 1 && (producer->file == stdin || fseek(producer->file, 0, SEEK_SET) != 0))
        return cli_usage(producer->args, "standard input or a pipe can be sent only once");
    return CLI_OK;
}

static int prepare_body(struct producer *producer)
{
    const struct cli_args *args = producer->args;
    const char *path = cli_text(args, "file", NULL);
    const char *text = cli_text(args, "message", NULL);
    bool bytes = cli_flag(args, "message-size");
    int sources = (path != NULL) + (text != NULL) + bytes + cli_flag(args, "text-size");

    if (sources > 1)
        return cli_usage(args, "give only one of --message, --message-size, --text-size and --file");
    producer->count =
        cli_number(args, "message-count", path != NULL || text != NULL ? 1 : DEFAULT_MESSAGE_COUNT);
    producer->message.body_kind =
        bytes || (path != NULL && !cli_flag(args, "text")) ? RP_BODY_BYTES : RP_BODY_TEXT;
    producer->numbered = sources == 0;
    producer->filler_bytes = cli_number(args, "message-size", cli_number(args, "text-size", 0));
    for (int64_t i = 0; i < MIN(producer->filler_bytes, (int64_t)PIECE_BYTES); i++)
        buf_put_u8(&producer->piece, (uint8_t)('a' + i % 16));
    buf_put_str(&producer->piece, str_from(text));
    return path != NULL ? prepare_file(producer, path) : CLI_OK;
}

static int prepare(struct producer *producer)
{
    const struct cli_args *args = producer->args;
    struct rp_message *message = &producer->message;

    if (cli_number(args, "priority", 0) > 9)
        return cli_usage(args, "--priority takes a number from 0 to 9");
    if (!pairs_add_option(&producer->properties, args, "property") ||
        !add_json_properties(producer, cli_text(args, "properties", "[]")))
        return CLI_USAGE;
    *message = (struct rp_message){
        .properties = {producer->properties.items, producer->properties.count},
        .non_durable = cli_flag(args, "non-persistent"),
        .has_priority = cli_flag(args, "priority"),
        .priority = (int)cli_number(args, "priority", 0),
        .group = cli_text(args, "group", NULL),
        .duplicate_id = rp_text(cli_text(args, "duplicate-id", NULL)),
        .reply_to = cli_text(args, "reply-to", NULL),
        .type = cli_text(args, "type", NULL),
        .content_type = cli_text(args, "content-type", NULL),
    };
    message->address = messaging_destination(args, "TEST", &message->routing);
    if (cli_flag(args, "correlation-id"))
        message->correlation_id = rp_string(cli_text(args, "correlation-id", NULL));
    producer->ttl_ms = cli_number(args, "ttl", cli_number(args, "msgttl", 0));
    producer->delay_ms = cli_number(args, "delay", 0);
    producer->sleep_ms = cli_number(args, "sleep", 0);
    producer->interval = messaging_commit_interval(args);
    if (producer->interval == 0 && cli_flag(args, "rollback"))
        return cli_usage(args, "--rollback needs --commit-interval");
    producer->flags =
        (producer->interval > 0 ? RP_TRANSACTED : 0) | (cli_flag(args, "mandatory") ? RP_MANDATORY : 0);
    return prepare_body(producer);
}

static int connect_and_produce(struct producer *producer)
{
    producer->connection = cli_connect_as(producer->args, cli_text(producer->args, "clientID", NULL));
    if (producer->connection == NULL)
        return CLI_FAILED;
    int64_t start_ms = messaging_now_ms();

    messaging_catch_signals();
    produce(producer);
    /* The close answers whatever is left, so the count is exact only after it. */
    rp_close(producer->connection, NULL);
    return report(producer, messaging_now_ms() - start_ms);
}

static int run_producer(const struct cli_args *args)
{
    struct producer producer = {.args = args};
    int status = prepare(&producer);

    if (status == CLI_OK)
        status = connect_and_produce(&producer);
    if (producer.file != NULL)
        fclose(producer.file);
    buf_free(&producer.piece);
    pairs_free(&producer.properties);
    return status;
}

static const struct cli_option options[] = {
    {"destination", OPTION_TEXT, "NAME",
     "NAME or queue://NAME, topic://NAME, ADDRESS::QUEUE, or address://NAME for whichever type it has "
     "(default TEST)"},
    {"message-count", OPTION_NUMBER, "N", "how many to send (default 1000, or 1 with --message or --file)"},
    {"message", OPTION_TEXT, "TEXT", "the body (default 'test message: N')"},
    {"message-size", OPTION_SIZE, "SIZE", "a body of this many bytes"},
    {"text-size", OPTION_SIZE, "SIZE", "a text body of this many letters"},
    {"file", OPTION_FILE, "FILE", "a body of bytes from a file of any size, or from standard input for -"},
    {"text", OPTION_FLAG, NULL, "send the file as text"},
    {"non-persistent", OPTION_FLAG, NULL, "the messages need not survive a restart"},
    {"property", OPTION_TEXT, "NAME[:TYPE]=VALUE",
     "a property; may be repeated. TYPE is string (the default), boolean, byte, short, int, long, float or "
     "double"},
    {"properties", OPTION_TEXT, "JSON",
     "properties in Artemis's form: [{\"type\":\"int\",\"key\":\"n\",\"value\":\"7\"}]"},
    {"priority", OPTION_NUMBER, "N", "0 to 9 (default 4)"},
    {"ttl", OPTION_NUMBER, "MS", "expire this long after sending"},
    {"msgttl", OPTION_NUMBER, "MS", "the same as --ttl"},
    {"delay", OPTION_NUMBER, "MS", "deliver no sooner than this long after sending"},
    {"group", OPTION_TEXT, "NAME", "the message group"},
    {"end-group", OPTION_FLAG, NULL, "the last message closes the group"},
    {"duplicate-id", OPTION_TEXT, "ID", "the broker drops a message whose id it has already seen"},
    {"correlation-id", OPTION_TEXT, "ID", "the correlation id"},
    {"reply-to", OPTION_TEXT, "ADDRESS", "where replies should go"},
    {"type", OPTION_TEXT, "TEXT", "the JMSType or AMQP subject"},
    {"content-type", OPTION_TEXT, "TYPE", "the body's media type"},
    {"mandatory", OPTION_FLAG, NULL, "fail if no queue takes a message"},
    {"commit-interval", OPTION_NUMBER, "N", "send in transactions of N messages"},
    {"txt-size", OPTION_NUMBER, "N", "the same as --commit-interval"},
    {"rollback", OPTION_FLAG, NULL, "roll each transaction back instead of committing it"},
    {"sleep", OPTION_NUMBER, "MS", "wait between messages"},
    {"clientID", OPTION_TEXT, "ID", "the connection's client id"},
    {"json", OPTION_FLAG, NULL, "print the result as JSON"},
    {0},
};

const struct command command_producer = {
    .name = "producer",
    .summary = "Send messages",
    .details = "It succeeds only when the broker has confirmed every message. For example:\n"
               "  reprise producer --destination orders --message '{\"id\": 7}' --property region=eu\n"
               "  reprise producer --destination topic://news --file report.pdf",
    .options = options,
    .connects = true,
    .run = run_producer,
};
