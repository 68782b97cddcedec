/* For every command that reads a broker.xml. */
#ifndef CLI_LOAD_H
#define CLI_LOAD_H

#include "cli/cli.h"
#include "config/config.h"

/* -D and --properties, for a command's `more_options`. */
extern const struct cli_option load_options[];

/* Puts them into `options`. Free the result once `options` has been used. */
const char **load_read_options(const struct cli_args *args, struct config_options *options);

#endif
