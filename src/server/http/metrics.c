/* /metrics, in Prometheus's text format. That wants all samples of a family together, so a scrape goes
 * through the queues once for each family, a slice at a time. */
#include "base/utf.h"
#include "broker/queue.h"
#include "broker/router.h"
#include "server/http/internal.h"

#include <config.h>
#include <inttypes.h>

#define SLICE_BYTES (28 * KIB)
#define SLICE_QUEUES 1000

/* Every figure of a queue, as a number. */
struct figures {
    struct queue_stats stats;
    uint64_t oldest_age_s;
    uint64_t dead_letters;
    uint64_t paused;
    uint64_t damaged;
    uint64_t breaker_open;
};

struct family {
    const char *name; /* that of a counter ends in _total */
    size_t offset;    /* in struct figures */
    const char *help;
    /* Of an array: a further label, and its value for each element. */
    const char *label;
    const char *(*label_value)(size_t index);
    size_t count;
};

static const char *outcome_label(size_t index)
{
    return outcome_name((enum outcome)index);
}

static const char *cause_label(size_t index)
{
    return cause_name((enum cause)index);
}

#define FIGURE(text, member, ...)                                                                      \
    {                                                                                                  \
        .name = "reprise_queue_" text, .offset = offsetof(struct figures, member), .help = __VA_ARGS__ \
    }

static const struct family families[] = {
    FIGURE("messages", stats.messages, "All messages that the queue holds."),
    FIGURE("bytes", stats.bytes, "Their size."),
    FIGURE("oldest_age_seconds", oldest_age_s, "The age of the oldest message that is ready; 0 if none is."),
    FIGURE("scheduled", stats.scheduled, "Messages that wait for their time, retries included."),
    FIGURE("retrying", stats.retrying, "Messages that wait for a retry."),
    FIGURE("delivering", stats.delivering, "Messages that consumers hold."),
    FIGURE("dead_letters", dead_letters, "Dead letters that lie in this queue."),
    FIGURE("consumers", stats.consumers, "Consumers."),
    FIGURE("paused", paused, "1 while it is paused."),
    FIGURE("damaged", damaged, "1 while it is paused because a message could not be read."),
    FIGURE("breaker_open", breaker_open, "1 while its outage breaker is open."),
    FIGURE("added_total", stats.added, "Messages that have arrived."),
    FIGURE("outcomes_total", stats.outcomes, "Deliveries, by how they ended.", "outcome", outcome_label,
           OUTCOME_COUNT),
    FIGURE("dead_lettered_total", stats.dead_lettered, "Messages that have left as dead letters, by cause.",
           "cause", cause_label, CAUSE_COUNT),
    FIGURE("discarded_total", stats.discarded, "Messages that were dropped, with nowhere to go."),
    FIGURE("replayed_dead_total", stats.replayed_dead, "Retried dead letters that have died again."),
};

static void put_head(struct buf *out, const char *name, const char *help)
{
    buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
               strstr(name, "_total") != NULL ? "counter" : "gauge");
}

/* One name that is not UTF-8 would void the whole scrape, so such a name has its high bytes spelt out. */
static void put_label_value(struct buf *out, struct str text)
{
    bool valid = utf8_valid(text);

    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = (uint8_t)text.ptr[i];

        if (byte == '\n') {
            buf_put_str(out, STR("\\n"));
        } else if (byte < ' ' || (byte >= 0x80 && !valid)) {
            buf_printf(out, "\\\\x%02x", byte);
        } else {
            if (byte == '"' || byte == '\\')
                buf_put_u8(out, '\\');
            buf_put_u8(out, byte);
        }
    }
}

static void figures_read(struct figures *figures_r, const struct queue *queue, const struct family *family,
                         int64_t wall_ms)
{
    const struct queue_stats *stats = &figures_r->stats;
    size_t count;
    const struct tally *tallies = queue_tallies(queue, &count);

    queue_stats(queue, &figures_r->stats);
    figures_r->oldest_age_s = stats->oldest_ms > 0 ? (uint64_t)MAX(wall_ms - stats->oldest_ms, 0) / 1000 : 0;
    figures_r->paused = stats->paused;
    figures_r->damaged = stats->damage != NULL;
    figures_r->breaker_open = stats->breaker_open;
    figures_r->dead_letters = 0;
    for (size_t i = 0; family->offset == offsetof(struct figures, dead_letters) && i < count; i++)
        figures_r->dead_letters += tallies[i].count;
}

static void put_samples(struct buf *out, const struct family *family, const struct queue *queue,
                        int64_t wall_ms)
{
    struct figures figures;
    uint64_t value;

    figures_read(&figures, queue, family, wall_ms);
    for (size_t i = 0; i < MAX(family->count, 1); i++) {
        memcpy(&value, (const char *)&figures + family->offset + i * sizeof(value), sizeof(value));
        buf_put_str(out, str_from(family->name));
        buf_put_str(out, STR("{queue=\""));
        put_label_value(out, queue_spec(queue)->name);
        buf_put_str(out, STR("\",address=\""));
        put_label_value(out, queue_spec(queue)->address);
        if (family->label != NULL)
            buf_printf(out, "\",%s=\"%s", family->label, family->label_value(i));
        buf_put_str(out, STR("\"} "));
        buf_put_decimal(out, (int64_t)value);
        buf_put_u8(out, '\n');
    }
}

static void metrics_fill(struct request *request)
{
    struct broker *broker = request->http->broker;
    struct buf *out = &request->output;

    for (size_t i = 0; i < SLICE_QUEUES && out->len < SLICE_BYTES && request->streaming; i++) {
        const struct family *family = &families[request->scrape.family];
        const struct queue *queue = queue_next(broker, request->scrape.after);

        if (request->scrape.after == 0)
            put_head(out, family->name, family->help);
        request->scrape.after = queue != NULL ? queue_id(queue) : 0;
        if (queue == NULL)
            request->streaming = ++request->scrape.family < COUNT_OF(families);
        else if (address_settings(broker, queue_spec(queue)->address)->enable_metrics)
            put_samples(out, family, queue, broker_runtime(broker)->wall_ms);
    }
}

static void put_single(struct buf *out, const char *name, double value, const char *help)
{
    put_head(out, name, help);
    buf_printf(out, "%s %.16g\n", name, value);
}

static void put_sync_histogram(struct buf *out, const struct store_stats *stats)
{
    static const char name[] = "reprise_journal_sync_seconds";
    uint64_t count = 0;

    buf_printf(out, "# HELP %s How long it takes to make a batch durable.\n# TYPE %s histogram\n", name,
               name);
    for (unsigned i = 0; i < STORE_SYNC_BUCKETS - 1; i++) {
        count += stats->sync_buckets[i];
        buf_printf(out, "%s_bucket{le=\"%.6f\"} %" PRIu64 "\n", name, (32U << i) / 1e6, count);
    }
    buf_printf(out, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, stats->syncs);
    buf_printf(out, "%s_sum %.6f\n", name, (double)stats->sync_total_us / 1e6);
    buf_printf(out, "%s_count %" PRIu64 "\n", name, stats->syncs);
}

static void put_broker(struct buf *out, struct broker *broker)
{
    const struct store *store = broker_store(broker);
    struct store_stats stats;
    size_t connections = 0;

    store_stats(store, &stats);
    for (const struct client *client = NULL; (client = client_next(broker, client)) != NULL;)
        connections++;
    put_head(out, "reprise_build_info", "The version, as a label.");
    buf_put_str(out, STR("reprise_build_info{version=\"" PACKAGE_VERSION "\"} 1\n"));
    put_single(out, "reprise_connections", (double)(connections - 1), "Connections, without this scrape's.");
    put_single(out, "reprise_disk_used_ratio", stats.disk_used_fraction, "How full the journal's disk is.");
    put_single(out, "reprise_disk_full", store_space(store) != STORE_SPACE_OK,
               "1 while the disk is too full for new messages.");
    put_single(out, "reprise_journal_file_bytes", (double)stats.file_bytes,
               "The size of the journal's files.");
    put_single(out, "reprise_journal_live_bytes", (double)stats.live_bytes, "How much of that is in use.");
    put_single(out, "reprise_journal_written_bytes_total", (double)stats.written_bytes,
               "What has been written to the journal.");
    put_sync_histogram(out, &stats);
}

void metrics_serve(struct request *request)
{
    struct error error;

    if (!admin_may(request->session, admin_operation_find(STR("queue.list")), STR(""), &error)) {
        request_fail(request, &error);
        return;
    }
    put_broker(&request->output, request->http->broker);
    request->fill = metrics_fill;
    request->streaming = true;
    request_answer(request, MHD_HTTP_OK, MEDIA_METRICS);
}
