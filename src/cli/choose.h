/* The options with which commands choose messages. */
#ifndef CLI_CHOOSE_H
#define CLI_CHOOSE_H

#include "cli/manage.h"

extern const struct cli_option choose_options[];

/* manage_arguments with the queue and every --id; NULL after a usage error. */
json_t *choose_arguments(const struct cli_args *args, const char *operation);
/* Adds one id to the arguments; false after a usage error. */
bool choose_id(const struct cli_args *args, json_t *arguments, const char *id);
/* Whether any option narrows the choice. */
bool choose_given(const struct cli_args *args);

#endif
