/* reprise perf: its options and its report. */
#include "cli/perf.h"

#include <inttypes.h>
#include <math.h>
#include <sys/resource.h>

#define STEPS (1U << HISTOGRAM_STEP_BITS)
#define SECONDS_MAX 1000000

/* Each power of two is split into STEPS buckets. */
void histogram_add(struct histogram *histogram, int64_t duration_ns)
{
    uint64_t value = (uint64_t)MAX(duration_ns, 0);
    unsigned shift = 63U - HISTOGRAM_STEP_BITS - (unsigned)__builtin_clzll(value | STEPS);

    histogram->buckets[(size_t)shift * STEPS + (value >> shift)]++;
    histogram->count++;
    histogram->max_ns = MAX(histogram->max_ns, duration_ns);
}

/* The duration that this fraction of them do not exceed. */
static int64_t histogram_at(const struct histogram *histogram, double fraction)
{
    uint64_t wanted = (uint64_t)ceil(fraction * (double)histogram->count);
    uint64_t passed = 0;
    size_t bucket = 0;

    while ((passed += histogram->buckets[bucket]) < wanted)
        bucket++;
    size_t shift = bucket < STEPS ? 0 : bucket / STEPS - 1;

    return MIN((int64_t)(((bucket - shift * STEPS + 1) << shift) - 1), histogram->max_ns);
}

static const struct {
    const char *name;
    double fraction;
} percentiles[] = {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p999", 0.999}, {"max", 1}};

static double microseconds_at(const struct histogram *histogram, double fraction)
{
    return round((double)histogram_at(histogram, fraction) / 100) / 10;
}

static double per_second(int64_t count, int64_t duration_ns)
{
    return duration_ns > 0 ? round((double)count * 1e9 / (double)duration_ns) : 0;
}

static double cpu_seconds(void)
{
    struct rusage usage;

    getrusage(RUSAGE_SELF, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static json_t *latency_json(const struct histogram *histogram)
{
    json_t *object = histogram->count > 0 ? json_object() : json_null();

    for (size_t i = 0; histogram->count > 0 && i < COUNT_OF(percentiles); i++)
        json_object_set_new(object, percentiles[i].name,
                            json_real(microseconds_at(histogram, percentiles[i].fraction)));
    return object;
}

static void report_json(const struct perf_plan *plan, const struct perf_result *result)
{
    const struct {
        const char *name;
        json_t *value;
    } members[] = {
        {"size", json_integer((json_int_t)plan->size)},
        {"durable", json_boolean(plan->durable)},
        {"sent", json_integer(result->sent)},
        {"acknowledged", json_integer(result->acknowledged)},
        {"failed", json_integer(result->failed)},
        {"duplicates", json_integer(result->duplicates)},
        {"missing", json_integer(result->missing)},
        {"leftovers", json_integer(result->leftovers)},
        {"seconds", json_real((double)result->total_ns / 1e9)},
        {"send_rate", json_real(per_second(result->sent, result->send_ns))},
        {"receive_rate", json_real(per_second(result->acknowledged, result->total_ns))},
        {"confirm_us", latency_json(&result->confirms)},
        {"delivery_us", latency_json(&result->deliveries)},
        {"client_cpu_seconds", json_real(cpu_seconds())},
    };
    json_t *object = json_object();

    for (size_t i = 0; i < COUNT_OF(members); i++)
        json_object_set_new(object, members[i].name, members[i].value);
    cli_print_json(object);
    json_decref(object);
}

static void report_row(struct table *table, const char *name, int64_t count, double rate, size_t size,
                       const struct histogram *histogram)
{
    table_format(table, "%s", name);
    table_format(table, "%" PRId64, count);
    table_format(table, "%.0f", rate);
    if (size > 0)
        table_format(table, "%.1f", rate * (double)size / (double)MIB);
    else
        table_json(table, NULL);
    for (size_t i = 0; i < COUNT_OF(percentiles); i++) {
        if (histogram->count > 0)
            table_format(table, "%.0f", microseconds_at(histogram, percentiles[i].fraction));
        else
            table_json(table, NULL);
    }
}

static void report_table(const struct perf_plan *plan, const struct perf_result *result)
{
    struct table *table =
        table_open("\t>MESSAGES\t>PER SECOND\t>MiB/s\t>p50 us\t>p90 us\t>p99 us\t>p99.9 us\t>MAX us");

    if (plan->producers > 0)
        report_row(table, "confirmed", result->sent, per_second(result->sent, result->send_ns), plan->size,
                   &result->confirms);
    if (plan->consumers > 0)
        report_row(table, "acknowledged", result->acknowledged,
                   per_second(result->acknowledged, result->total_ns), plan->producers > 0 ? plan->size : 0,
                   &result->deliveries);
    table_print(&table);
    cli_print("%.2f s, with %.2f s of this client's CPU; %" PRId64 " failed on purpose, %" PRId64
              " duplicated, %" PRId64 " missing, %" PRId64 " left over from other runs.",
              (double)result->total_ns / 1e9, cpu_seconds(), result->failed, result->duplicates,
              result->missing, result->leftovers);
}

static int check_ranges(const struct cli_args *args)
{
    static const struct {
        const char *option;
        int64_t least;
        int64_t most;
    } ranges[] = {
        {"message-size", PERF_HEADER_BYTES, INT32_MAX},
        {"message-count", 1, PERF_MESSAGES_MAX},
        {"duration", 1, SECONDS_MAX},
        {"warmup", 0, SECONDS_MAX},
        {"window", 1, 1000000},
        {"prefetch", 1, UINT32_MAX},
        {"queues", 1, 1000000},
        {"producers", 0, 10000},
        {"consumers", 0, 10000},
        {"fail-times", 0, INT32_MAX},
    };

    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        int64_t value = cli_number(args, ranges[i].option, ranges[i].least);

        if (value < ranges[i].least || value > ranges[i].most)
            return cli_usage(args, "--%s takes a number from %" PRId64 " to %" PRId64, ranges[i].option,
                             ranges[i].least, ranges[i].most);
    }
    if (cli_number(args, "producers", 1) == 0 && cli_number(args, "consumers", 1) == 0)
        return cli_usage(args, "there must be a producer or a consumer");
    return CLI_OK;
}

static struct perf_plan plan_of(const struct cli_args *args)
{
    struct perf_plan plan = {
        .queues = (size_t)cli_number(args, "queues", 1),
        .producers = (size_t)cli_number(args, "producers", 1),
        .consumers = (size_t)cli_number(args, "consumers", 1),
        .size = (size_t)cli_number(args, "message-size", KIB),
        .duration_ms = cli_number(args, "duration", 0) * 1000,
        .warmup_ms = cli_number(args, "warmup", 0) * 1000,
        .timeout_ms = cli_number(args, "receive-timeout", 10000),
        .rate = cli_number(args, "rate", 0),
        .window = (size_t)cli_number(args, "window", 256),
        .prefetch = (uint32_t)cli_number(args, "prefetch", 1000),
        .max_backlog = cli_number(args, "max-backlog", 0),
        .fail_times = (uint32_t)cli_number(args, "fail-times", 0),
        .groups = cli_number(args, "groups", 0),
        .durable = !cli_flag(args, "non-persistent"),
        .duplicate_ids = cli_flag(args, "duplicate-ids"),
        .filter = cli_text(args, "filter", NULL),
    };

    plan.destination = messaging_destination(args, "perf", &plan.routing);
    plan.count = cli_number(args, "message-count", plan.duration_ms > 0 || plan.producers == 0 ? 0 : 100000);
    return plan;
}

static int run_perf(const struct cli_args *args)
{
    struct pairs properties = {0};

    if (check_ranges(args) != CLI_OK || !pairs_add_option(&properties, args, "property")) {
        pairs_free(&properties);
        return CLI_USAGE;
    }
    struct perf_plan plan = plan_of(args);
    struct perf_result *result = xcalloc(1, sizeof(*result));

    plan.properties = (struct rp_map){properties.items, properties.count};
    int status = perf_run(args, &plan, result);

    if (status == CLI_OK || result->sent + result->acknowledged > 0)
        (cli_flag(args, "json") ? report_json : report_table)(&plan, result);
    if (status == CLI_OK && result->duplicates + result->missing > 0)
        status = cli_fail("%" PRId64 " message%s came twice, and %" PRId64 " never came", result->duplicates,
                          plural((uint64_t)result->duplicates), result->missing);
    free(result);
    pairs_free(&properties);
    return status;
}

static const struct cli_option options[] = {
    {"destination", OPTION_TEXT, "NAME", "NAME, queue://NAME or topic://NAME (default perf)"},
    {"queues", OPTION_NUMBER, "N", "spread the load over NAME.0, NAME.1 and so on"},
    {"producers", OPTION_NUMBER, "N", "connections that send; 0 drains what an earlier run left (default 1)"},
    {"consumers", OPTION_NUMBER, "N", "connections that consume; 0 builds a backlog (default 1)"},
    {"message-size", OPTION_SIZE, "SIZE", "of each body, at least 32 (default 1K)"},
    {"message-count", OPTION_NUMBER, "N",
     "in all (default 100000; no limit with --duration, or for a drain)"},
    {"duration", OPTION_NUMBER, "SECONDS", "send for this long"},
    {"warmup", OPTION_NUMBER, "SECONDS", "leave what is sent in this first stretch out of the figures"},
    {"non-persistent", OPTION_FLAG, NULL, "the messages need not survive a restart"},
    {"window", OPTION_NUMBER, "N", "unconfirmed messages for each producer (default 256)"},
    {"rate", OPTION_NUMBER, "N",
     "messages a second, in all; one that is held up counts its latency from when it was due"},
    {"max-backlog", OPTION_NUMBER, "N", "send only while fewer than N messages await their acknowledgement"},
    {"prefetch", OPTION_NUMBER, "N", "for each consumer and queue (default 1000)"},
    {"fail-times", OPTION_NUMBER, "N", "fail each message this often before acknowledging it"},
    {"groups", OPTION_NUMBER, "N", "spread the messages over N groups"},
    {"duplicate-ids", OPTION_FLAG, NULL, "give each message a duplicate id of its own"},
    {"property", OPTION_TEXT, "NAME[:TYPE]=VALUE", "a property for every message; may be repeated"},
    {"filter", OPTION_TEXT, "SELECTOR", "the consumers' selector, which every message must match"},
    {"receive-timeout", OPTION_NUMBER, "MS",
     "give up after this long without a confirm or a delivery (default 10000)"},
    {"json", OPTION_FLAG, NULL, "print the figures as JSON"},
    {0},
};

const struct command command_perf = {
    .name = "perf",
    .summary = "Measure throughput and latency",
    .details = "Every delivery is verified, and the run fails if a message is damaged, duplicated or "
               "missing. A message\n"
               "that perf did not send is never acknowledged. For example:\n"
               "  reprise perf --non-persistent --duration 10\n"
               "  reprise perf --window 1 --rate 500 --duration 10\n"
               "  reprise perf --consumers 0 --message-count 1000000 && reprise perf --producers 0",
    .options = options,
    .connects = true,
    .run = run_perf,
};
