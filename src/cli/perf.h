/* The load client of `reprise perf`: one thread that drives any number of connections. */
#ifndef CLI_PERF_H
#define CLI_PERF_H

#include "cli/messaging.h"

/* Each body opens with its run, its number, the time of sending and a check word. */
#define PERF_HEADER_BYTES 32
#define PERF_MESSAGES_MAX (INT64_C(1) << 32)

/* Durations in nanoseconds, each kept to within 1%. A zeroed one is empty. */
#define HISTOGRAM_STEP_BITS 7

struct histogram {
    uint64_t buckets[(64 - HISTOGRAM_STEP_BITS) << HISTOGRAM_STEP_BITS];
    uint64_t count;
    int64_t max_ns;
};

void histogram_add(struct histogram *histogram, int64_t duration_ns);

struct perf_plan {
    const char *destination;
    enum rp_routing routing;
    size_t queues;
    size_t producers;
    size_t consumers;
    size_t size;
    int64_t count; /* 0 for no limit */
    int64_t duration_ms;
    int64_t warmup_ms;
    int64_t timeout_ms;
    int64_t rate;
    size_t window;
    uint32_t prefetch;
    int64_t max_backlog;
    uint32_t fail_times;
    int64_t groups;
    bool durable;
    bool duplicate_ids;
    const char *filter;
    struct rp_map properties;
};

/* What happened after the warm-up. */
struct perf_result {
    int64_t sent; /* and confirmed */
    int64_t acknowledged;
    int64_t failed;
    int64_t send_ns; /* from the start to the last confirm */
    int64_t total_ns;
    struct histogram confirms;
    struct histogram deliveries; /* from sending to the delivery that was acknowledged */

    /* Of the whole run. */
    int64_t duplicates;
    int64_t missing;
    int64_t leftovers; /* of other runs; acknowledged, and not counted */
};

/* Returns the exit status, having explained any failure. The result is zeroed beforehand. */
int perf_run(const struct cli_args *args, const struct perf_plan *plan, struct perf_result *result);

#endif
