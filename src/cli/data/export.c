/* reprise data exp. The queues of an address are read side by side, so that a message which several of them
 * hold is written once, and each keeps its order. */
#include "base/map.h"
#include "broker/transfer.h"
#include "cli/data/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#define TRACKS_MAX 256

/* One queue, and the message at which its scan has paused. */
struct track {
    struct queue *queue;
    struct scan *scan;
    struct scanned head;
    bool ended;
    struct error failure;
};

struct exporter {
    struct offline offline;
    struct writer writer;
    struct map chosen; /* by --queue; empty for all */
    struct track tracks[TRACKS_MAX];
    size_t track_count;
    size_t address_queues;
};

static bool is_chosen(const struct exporter *exporter, const struct queue *queue)
{
    return queue_spec(queue)->durable &&
           (map_count(&exporter->chosen) == 0 || map_get(&exporter->chosen, queue_spec(queue)->name) != NULL);
}

static size_t count_chosen(const struct exporter *exporter, const struct node *address)
{
    size_t count = 0;

    for (const struct binding_spec *binding = NULL; (binding = binding_next(address, binding)) != NULL;)
        count += is_chosen(exporter, binding->queue);
    return count;
}

static enum scan_step on_visit(void *context, struct scan *scan, const struct scanned *scanned)
{
    struct track *track = context;

    (void)scan;
    track->head = *scanned;
    message_ref(track->head.message);
    return SCAN_PAUSE;
}

static void on_done(void *context, const struct error *error)
{
    struct track *track = context;

    track->ended = true;
    if (error != NULL)
        track->failure = *error;
}

static bool tracks_ready(void *context)
{
    const struct exporter *exporter = context;

    for (size_t i = 0; i < exporter->track_count; i++) {
        if (!exporter->tracks[i].ended && exporter->tracks[i].head.message == NULL)
            return false;
    }
    return true;
}

static bool comes_before(const struct message *a, const struct message *b)
{
    return a->headers.priority != b->headers.priority ? a->headers.priority > b->headers.priority
                                                      : a->id < b->id;
}

static bool same_state(const struct scanned *a, const struct scanned *b)
{
    /* Due times are converted between clocks, and so wobble. */
    return a->message->id == b->message->id && a->message->note == b->message->note &&
           a->failures == b->failures && llabs(a->due_ms - b->due_ms) <= 2;
}

static const struct track *first_track(const struct exporter *exporter)
{
    const struct track *first = NULL;

    for (size_t i = 0; i < exporter->track_count; i++) {
        const struct track *track = &exporter->tracks[i];

        if (!track->ended && (first == NULL || comes_before(track->head.message, first->head.message)))
            first = track;
    }
    return first;
}

static bool write_next(struct exporter *exporter, const struct track *first, struct error *error)
{
    struct queue *queues[TRACKS_MAX];
    struct copies copies = {.scanned = first->head, .queues = queues};

    message_ref(copies.scanned.message);
    for (size_t i = 0; i < exporter->track_count; i++) {
        struct track *track = &exporter->tracks[i];

        if (track->ended || !same_state(&track->head, &copies.scanned))
            continue;
        queues[copies.count++] = track->queue;
        message_unref(&track->head.message);
        scan_resume(track->scan);
    }
    copies.only_ones = copies.count == exporter->address_queues && !copies.scanned.message->readdressed;

    bool ok = writer_put_message(&exporter->writer, &copies, error);

    message_unref(&copies.scanned.message);
    if (exporter->writer.messages % 1000 == 0)
        cli_progress("Exported %" PRIu64 " message%s", exporter->writer.messages,
                     plural(exporter->writer.messages));
    return ok;
}

/* Writes all that the tracks hold, and closes them. */
static bool drain_tracks(struct exporter *exporter, struct error *error)
{
    const struct track *first;
    bool ok;

    do {
        ok = data_wait(&exporter->offline, tracks_ready, exporter, error);
    } while (ok && (first = first_track(exporter)) != NULL && (ok = write_next(exporter, first, error)));
    for (; exporter->track_count > 0; exporter->track_count--) {
        struct track *track = &exporter->tracks[exporter->track_count - 1];

        if (ok && track->failure.code != ERROR_NONE)
            ok = error_set(error, track->failure.code, "%s; see `reprise data check`", track->failure.text);
        message_unref(&track->head.message);
        scan_close(&track->scan);
    }
    return ok;
}

static bool write_messages(struct exporter *exporter, const struct node *address, struct error *error)
{
    static const struct scan_ops ops = {on_visit, on_done};

    exporter->address_queues = count_chosen(exporter, address);
    for (const struct binding_spec *binding = NULL; (binding = binding_next(address, binding)) != NULL;) {
        struct track *track = &exporter->tracks[exporter->track_count];

        if (!is_chosen(exporter, binding->queue))
            continue;
        *track = (struct track){.queue = binding->queue};
        track->scan = scan_open(track->queue, &(struct scan_options){0}, &ops, track, error);
        if (++exporter->track_count == TRACKS_MAX && !drain_tracks(exporter, error))
            return false;
    }
    return drain_tracks(exporter, error);
}

static struct node *next_node(const struct exporter *exporter, const struct node *previous)
{
    return node_next(exporter->offline.broker, previous != NULL ? node_id(previous) : 0);
}

static struct queue *next_queue(const struct exporter *exporter, const struct queue *previous)
{
    return queue_next(exporter->offline.broker, previous != NULL ? queue_id(previous) : 0);
}

static bool write_document(struct exporter *exporter, struct error *error)
{
    struct writer *writer = &exporter->writer;

    buf_put_str(&writer->out,
                STR("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<activemq-journal>\n   <bindings>\n"));
    for (const struct node *node = NULL; (node = next_node(exporter, node)) != NULL;) {
        if (node_spec(node)->kind == NODE_ADDRESS &&
            (map_count(&exporter->chosen) == 0 || count_chosen(exporter, node) > 0))
            writer_put_address(writer, node);
    }
    for (const struct queue *queue = NULL; (queue = next_queue(exporter, queue)) != NULL;) {
        if (is_chosen(exporter, queue))
            writer_put_queue(writer, queue);
    }
    buf_put_str(&writer->out, STR("   </bindings>\n   <messages>\n"));
    for (const struct node *node = NULL; (node = next_node(exporter, node)) != NULL;) {
        if (node_spec(node)->kind == NODE_ADDRESS && !write_messages(exporter, node, error))
            return false;
    }
    buf_put_str(&writer->out, STR("   </messages>\n</activemq-journal>\n"));
    return writer_flush(writer, error) &&
           (fflush(writer->file) == 0 ||
            error_set(error, ERROR_IO, "cannot write %s: %s", writer->path, strerror(errno)));
}

/* An earlier export is never overwritten, and one that fails is not left behind. */
static bool write_file(struct exporter *exporter, const char *path, struct error *error)
{
    int handle = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (handle < 0)
        return error_set(error, ERROR_IO, "cannot create %s: %s", path, strerror(errno));
    exporter->writer.path = path;
    exporter->writer.file = fdopen(handle, "w");
    ASSERT(exporter->writer.file != NULL);

    bool ok =
        write_document(exporter, error) &&
        (fsync(handle) == 0 || error_set(error, ERROR_IO, "cannot write %s: %s", path, strerror(errno)));

    (void)fclose(exporter->writer.file);
    if (!ok)
        unlink(path);
    return ok;
}

static void report_queue(const struct queue *queue)
{
    const struct queue_spec *spec = queue_spec(queue);
    struct queue_stats stats;
    struct buf names = {0};

    queue_stats(queue, &stats);
    for (size_t i = 0; !stats.configured && i < spec->attributes.count; i++)
        buf_printf(&names, "%s%.*s", i > 0 ? ", " : "", STR_ARG(spec->attributes.items[i].name));
    if (names.len > 0)
        cli_fail("not exported: the attributes of queue %.*s (%.*s)", STR_ARG(spec->name),
                 STR_ARG(buf_str(&names)));
    if (stats.paused)
        cli_fail("not exported: that queue %.*s is paused", STR_ARG(spec->name));
    if (stats.delivering > 0)
        cli_fail("not exported: %" PRIu64 " message%s of queue %.*s that prepared XA branches hold",
                 stats.delivering, plural(stats.delivering), STR_ARG(spec->name));
    buf_free(&names);
}

static void report_exchange(const struct node *node)
{
    const struct node_spec *spec = node_spec(node);
    size_t count = 0;

    for (const struct binding_spec *binding = NULL; (binding = binding_next(node, binding)) != NULL;)
        count++;
    if (count > 0 || !str_starts(spec->name, STR("amq.")))
        cli_fail("not exported: exchange %.*s and its %zu binding%s", STR_ARG(spec->name), count,
                 plural(count));
}

static void report_count(uint64_t count, const char *before, const char *one, const char *many)
{
    if (count > 0)
        cli_fail("%s %" PRIu64 " %s", before, count, count == 1 ? one : many);
}

/* On standard error, since the export may be on standard output. */
static void report_losses(const struct exporter *exporter, size_t branches)
{
    const struct writer *writer = &exporter->writer;

    for (const struct node *node = NULL; (node = next_node(exporter, node)) != NULL;) {
        if (node_spec(node)->kind != NODE_ADDRESS)
            report_exchange(node);
    }
    for (const struct queue *queue = NULL; (queue = next_queue(exporter, queue)) != NULL;) {
        if (is_chosen(exporter, queue))
            report_queue(queue);
    }
    report_count(branches, "not exported:", "prepared XA branch and what it sends; see `reprise xa list`",
                 "prepared XA branches and what they send; see `reprise xa list`");
    report_count(writer->with_counts, "not exported: the delivery counts and attempts of", "message",
                 "messages");
    report_count(writer->without_duplicate_id, "not exported: the duplicate ids of",
                 "message that was moved or that only some queues hold",
                 "messages that were moved or that only some queues hold");
    report_count(writer->retyped,
                 "changed:", "message has values of types that the format lacks, now signed numbers or text",
                 "messages have values of types that the format lacks, now signed numbers or text");
    report_count(writer->respelt, "changed:", "message has properties whose text the format cannot hold",
                 "messages have properties whose text the format cannot hold");
}

static bool choose_queues(struct exporter *exporter, const struct cli_args *args, struct error *error)
{
    size_t position = 0;

    for (const char *name; (name = cli_each(args, "queue", &position)) != NULL;) {
        struct queue *queue = queue_find(exporter->offline.broker, str_from(name));

        if (queue == NULL)
            return error_set(error, ERROR_NO_QUEUE, "there is no queue '%s'", name);
        map_put(&exporter->chosen, queue_spec(queue)->name, queue);
    }
    return true;
}

static int export_all(struct exporter *exporter, const struct cli_args *args)
{
    const char *path = cli_text(args, "output", NULL);
    struct error error;

    if (access(exporter->offline.directory, F_OK) != 0)
        return cli_fail("there is no data folder %s", exporter->offline.directory);
    if (!offline_open_intact(&exporter->offline, &error))
        return cli_fail("%s", error.text);

    struct transfer *transfer = transfer_open(exporter->offline.broker);
    bool ok = choose_queues(exporter, args, &error) &&
              (path != NULL ? write_file(exporter, path, &error) : write_document(exporter, &error));

    if (ok)
        report_losses(exporter, transfer_prepared_branches(transfer));
    else
        cli_fail("%s", error.text);
    transfer_close(&transfer);
    if (!offline_save(&exporter->offline, &error))
        return cli_fail("%s", error.text);
    if (ok && path != NULL)
        cli_print("Exported %" PRIu64 " message%s to %s.", exporter->writer.messages,
                  plural(exporter->writer.messages), path);
    return ok ? CLI_OK : CLI_FAILED;
}

static int run_export(const struct cli_args *args)
{
    struct exporter *exporter = xcalloc(1, sizeof(*exporter));
    int status = CLI_FAILED;

    exporter->writer =
        (struct writer){.offline = &exporter->offline, .file = stdout, .path = "standard output"};
    if (data_load(&exporter->offline, args)) {
        status = export_all(exporter, args);
        offline_close(&exporter->offline);
    }
    buf_free(&exporter->writer.out);
    buf_free(&exporter->writer.scratch);
    map_free(&exporter->chosen);
    free(exporter);
    return status;
}

static const struct cli_option export_options[] = {
    {"output", OPTION_FILE, "EXPORT", "a new file to write; by default standard output"},
    {"queue", OPTION_TEXT, "NAME", "export only this queue; may be repeated"},
    {"broker", OPTION_FILE, "FILE", "the same as the operand"},
    {0},
};

const struct command command_data_exp = {
    .name = "data exp",
    .operands = "[FILE]",
    .summary = "Export a stopped broker's queues and messages, in Artemis's format",
    .details =
        "FILE is the broker's broker.xml, by default etc/broker.xml. The messages stay where they are.\n"
        "Whatever the format cannot carry is listed on standard error.",
    .options = export_options,
    .more_options = load_options,
    .run = run_export,
};
