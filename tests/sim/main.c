/* The simulator's command line. */
#include "sim.h"

#include "base/log.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>

#define LIVES_A_RUN 25

static const char usage[] = "usage: sim [--seed FIRST] [--runs COUNT | --power-cuts COUNT] [--trace]\n"
                            "           [--sabotage journal-sync|checkpoint-sync|folder-sync|split-move]\n";

struct plan {
    int64_t seed;
    int64_t runs;
    int64_t power_cuts;
};

static bool parse_sabotage(const char *word, enum sabotage *sabotage_r)
{
    static const char *const words[] = {"none", "journal-sync", "checkpoint-sync", "folder-sync",
                                        "split-move"};

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        *sabotage_r = (enum sabotage)i;
        if (strcmp(word, words[i]) == 0)
            return true;
    }
    return false;
}

static bool parse_option(int option, struct plan *plan, struct campaign *campaign)
{
    switch (option) {
    case 's':
        return str_to_int(str_from(optarg), &plan->seed);
    case 'r':
        return str_to_int(str_from(optarg), &plan->runs);
    case 'p':
        return str_to_int(str_from(optarg), &plan->power_cuts);
    case 'b':
        return parse_sabotage(optarg, &campaign->sabotage);
    case 't':
        campaign->trace = true;
        return true;
    default:
        return false;
    }
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"seed", required_argument, NULL, 's'},
        {"runs", required_argument, NULL, 'r'},
        {"power-cuts", required_argument, NULL, 'p'},
        {"sabotage", required_argument, NULL, 'b'},
        {"trace", no_argument, NULL, 't'},
        {0},
    };
#define COUNTER_TEXT(name, text) text,
    static const char *const counter_texts[] = {COUNTERS(COUNTER_TEXT)};
    struct plan plan = {.seed = 1, .runs = 1};
    struct campaign campaign = {0};

    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (!parse_option(option, &plan, &campaign)) {
            fputs(usage, stderr);
            return 2;
        }
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    log_set_level(campaign.trace ? LOG_LEVEL_DEBUG : LOG_LEVEL_OFF);
    while ((int64_t)campaign.counts[COUNT_RUNS] < plan.runs ||
           (int64_t)campaign.counts[COUNT_POWER_CUTS] < plan.power_cuts)
        sim_run(&campaign, (uint64_t)plan.seed++, LIVES_A_RUN);
    for (int i = 0; i < COUNTER_COUNT; i++)
        printf("%12" PRIu64 "  %s\n", campaign.counts[i], counter_texts[i]);
    printf("digest %016" PRIx64 "\n", campaign.digest);
    return EXIT_SUCCESS;
}
