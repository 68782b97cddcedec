/* The inside of the command frame. */
#ifndef CLI_ARGS_H
#define CLI_ARGS_H

#include "cli/cli.h"

struct given {
    const struct cli_option *option;
    const char *text;
    int64_t number;
};

struct cli_args {
    const struct command *command;
    struct given *given;
    size_t given_count;
    const char **operands;
    size_t operand_count;
};

extern const struct cli_option connection_options[];

/* The command's options from all its tables in turn, then NULL. */
const struct cli_option *command_option(const struct command *command, size_t index);
const struct cli_option *command_find_option(const struct command *command, struct str name);
/* The longest command that the words begin with, or NULL. */
const struct command *command_find(char *const *words, size_t count, size_t *used_r);
/* The first word of its name, and the second, which may be empty. */
struct str command_group(const struct command *command, struct str *rest_r);

/* Returns CLI_OK or, having said why, CLI_USAGE. Either way the result needs args_free. */
int args_parse(struct cli_args *args_r, const struct command *command, char *const *words, size_t count);
void args_free(struct cli_args *args);

/* The commands of one group, or all for an empty one. */
void help_list(struct str group);
void help_command(const struct command *command);

/* Keeps the candidate that is nearest to a mistyped word, if any is near. Zero all but `typed`. */
struct guess {
    struct str typed;
    struct str best;
    size_t distance;
};

void guess_offer(struct guess *guess, struct str candidate);

#endif
