/* Every command, in the order of `reprise --help`. */
#include "cli/cli.h"

/* A row ROW(NAME) stands for `const struct command command_NAME`, defined in the command's own file. The
 * comments keep each group's rows apart. */
/* clang-format off */
#define COMMANDS(ROW) \
    /* the broker */ \
    ROW(run) \
    /* instances and users */ \
    /* configuration */ \
    ROW(config_check) \
    ROW(config_explain) \
    ROW(config_elements) \
    /* messages */ \
    ROW(producer) \
    ROW(consumer) \
    ROW(browser) \
    ROW(perf) \
    /* queues and dead letters */ \
    /* stored data */ \
    /* hidden */ \
    ROW(complete)
/* clang-format on */

#define DECLARE(name) extern const struct command command_##name;
#define LIST(name) &command_##name,

COMMANDS(DECLARE)

const struct command *const cli_commands[] = {COMMANDS(LIST) NULL};
