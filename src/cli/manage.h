/* What the management commands share: options become an operation's arguments, and results become tables. */
#ifndef CLI_MANAGE_H
#define CLI_MANAGE_H

#include "cli/cli.h"

/* clang-format off */
#define OPTION_ROW_JSON {"json", OPTION_FLAG, NULL, "print JSON"}
#define OPTION_ROW_NAME {"name", OPTION_TEXT, "NAME", "the name, in place of the operand"}
#define OPTION_ROW_SILENT {"silent", OPTION_FLAG, NULL, "ask nothing; accepted for Artemis's scripts"}
/* clang-format on */

extern const struct cli_option manage_json_options[];
extern const struct cli_option manage_name_options[];

enum cell_kind {
    CELL_PLAIN,
    CELL_AGE,   /* a past time, as "3m 20s" */
    CELL_DUE,   /* a future time, likewise */
    CELL_BYTES, /* as "1.5 MiB" */
    CELL_BRIEF, /* long text is cut short */
};

/* A table of these ends with {0}. */
struct manage_column {
    const char *heading; /* as for table_open */
    const char *key;
    enum cell_kind kind;
};

#define DURATION_TEXT_SIZE 48

const char *manage_duration(int64_t ms, char text_r[DURATION_TEXT_SIZE]);
/* "-" if the member is missing or no text. */
const char *manage_text(const json_t *object, const char *key);
long long manage_number(const json_t *object, const char *key);

/* The options that were given and that the operation takes under the same name, with _ for -. The first
 * operand, if there is one, becomes the argument `operand`, which may be NULL. */
json_t *manage_arguments(const struct cli_args *args, const char *operation, const char *operand);
void manage_set_text(json_t *arguments, const char *key, const char *text);
/* Sets `key` from the operand or --name. False after a usage error. */
bool manage_set_name(const struct cli_args *args, json_t *arguments, const char *key);
/* Adds each NAME=VALUE of a repeated option to the object `key`. False after a usage error. */
bool manage_set_pairs(const struct cli_args *args, const char *option, json_t *arguments, const char *key);
/* The object `key` of the arguments, which is added if need be. */
json_t *manage_member(json_t *arguments, const char *key);

/* The functions below take over `arguments`. */

/* At most `limit` items of a list, over all its pages; NULL after a failure. */
json_t *manage_fetch(const struct cli_args *args, const char *operation, json_t *arguments, size_t limit);
/* Prints items, which it takes over and which may be NULL, as a table or as JSON. Returns the exit status. */
int manage_print(const struct cli_args *args, json_t *items, const struct manage_column *columns);
int manage_list(const struct cli_args *args, const char *operation, json_t *arguments,
                const struct manage_column *columns);
/* Runs an operation and, if it succeeds, prints `what` and the argument `key`: "Created the queue" 'orders'.
 */
int manage_do(const struct cli_args *args, const char *operation, json_t *arguments, const char *what,
              const char *key);
/* The same for a command with manage_name_options or OPTION_ROW_NAME. */
int manage_do_named(const struct cli_args *args, const char *operation, json_t *arguments, const char *what,
                    const char *key);
/* Gives the arguments up after a usage error. */
int manage_abandon(json_t *arguments);

/* Sorts an array of objects; `compare` is given two `json_t **`. */
void manage_sort(json_t *items, int (*compare)(const void *, const void *));
int manage_by_name(const void *a, const void *b);
/* The members that are not null, one a line. */
void manage_print_fields(const json_t *object, const struct manage_column *fields, const char *title);

#endif
