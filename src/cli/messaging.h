/* What producer, consumer, browser and perf share. */
#ifndef CLI_MESSAGING_H
#define CLI_MESSAGING_H

#include "cli/cli.h"

#include <reprise/reprise.h>

/* As many as the artemis command sends or takes by default. */
#define DEFAULT_MESSAGE_COUNT 1000

/* --destination without its scheme. */
const char *messaging_destination(const struct cli_args *args, const char *otherwise,
                                  enum rp_routing *routing_r);
/* --txt-size or --commit-interval; 0 for no transactions. */
int64_t messaging_commit_interval(const struct cli_args *args);

/* Typed pairs from the command line. A zeroed one is empty. */
struct pairs {
    struct rp_property *items;
    size_t count;
    size_t capacity;
    struct arena arena;
};

/* Each of these has said why if it returns false. */
bool pairs_add(struct pairs *pairs, const struct cli_args *args, struct str name, struct str type,
               struct str value);
/* Every NAME=VALUE or NAME:TYPE=VALUE that was given for the option. */
bool pairs_add_option(struct pairs *pairs, const struct cli_args *args, const char *option);
void pairs_free(struct pairs *pairs);

/* From now on the first SIGINT or SIGTERM only sets messaging_interrupted, so that the close is orderly. */
void messaging_catch_signals(void);
bool messaging_interrupted(void);
/* The longest that a command waits before it looks at messaging_interrupted again. */
#define MESSAGING_SLICE_MS 200
/* Serves the connection for that long, or until an interruption. */
enum rp_code messaging_pause(struct rp_connection *connection, int64_t duration_ms);
int64_t messaging_now_ms(void);

/* Prints the connection's last error, and returns CLI_FAILED. */
int messaging_fail(const struct rp_connection *connection);
/* Closes, and returns `status` unless that was CLI_OK and the close failed. */
int messaging_close(struct rp_connection *connection, int status);

#endif
