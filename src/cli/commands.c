/* Every command, in the order of `reprise --help`. */
#include "cli/cli.h"

/* A row ROW(NAME) stands for `const struct command command_NAME`, defined in the command's own file. The
 * comments keep each group's rows apart. */
/* clang-format off */
#define COMMANDS(ROW) \
    /* the broker */ \
    ROW(run) \
    /* instances and users */ \
    ROW(create) \
    ROW(user_add) \
    ROW(user_reset) \
    ROW(user_rm) \
    ROW(user_list) \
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
    ROW(status) \
    ROW(queue_stat) \
    ROW(queue_show) \
    ROW(queue_create) \
    ROW(queue_update) \
    ROW(queue_delete) \
    ROW(queue_purge) \
    ROW(queue_pause) \
    ROW(queue_resume) \
    ROW(dlq_list) \
    ROW(dlq_show) \
    ROW(dlq_retry) \
    ROW(dlq_move) \
    ROW(dlq_drop) \
    ROW(waiting_list) \
    ROW(waiting_release) \
    ROW(message_list) \
    ROW(message_count) \
    ROW(message_show) \
    ROW(message_move) \
    ROW(message_remove) \
    ROW(message_expire) \
    ROW(message_reject) \
    ROW(address_list) \
    ROW(address_create) \
    ROW(address_delete) \
    ROW(exchange_list) \
    ROW(exchange_create) \
    ROW(exchange_delete) \
    ROW(binding_list) \
    ROW(binding_create) \
    ROW(binding_delete) \
    ROW(connection_list) \
    ROW(connection_close) \
    ROW(consumer_list) \
    ROW(consumer_close) \
    ROW(xa_list) \
    ROW(xa_commit) \
    ROW(xa_rollback) \
    /* stored data */ \
    ROW(data_check) \
    ROW(data_imp) \
    ROW(data_exp) \
    /* hidden */ \
    ROW(manual) \
    ROW(complete)
/* clang-format on */

#define DECLARE(name) extern const struct command command_##name;
#define LIST(name) &command_##name,

COMMANDS(DECLARE)

const struct command *const cli_commands[] = {COMMANDS(LIST) NULL};
