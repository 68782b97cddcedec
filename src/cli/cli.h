/* The frame of the `reprise` command: commands and options are rows of tables, which drive parsing, --help
 * and shell completion. To add a command, define a struct command and list it in commands.c. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include "base/error.h"
#include "message/json.h"

enum {
    CLI_OK = 0,
    CLI_FAILED = 1,
    CLI_USAGE = 2,
};

enum option_kind {
    OPTION_FLAG,   /* takes no value */
    OPTION_TEXT,   /* the last one given counts, but cli_each sees them all */
    OPTION_FILE,   /* text that the shell completes as a path */
    OPTION_NUMBER, /* a whole number, 0 or more */
    OPTION_SIGNED,
    OPTION_SIZE,   /* bytes, with an optional K, M or G (also as KB or KiB; all are powers of 1024) */
    OPTION_CHOICE, /* one of the words of `value`, which reads "ack|fail" */
};

/* A table of these ends with {0}. */
struct cli_option {
    const char *name; /* without its dashes. A single letter has one dash, and may run on: -Dname=value */
    enum option_kind kind;
    const char *value; /* its placeholder in the help; NULL for a flag */
    const char *help;
};

struct cli_args;

struct command {
    const char *name;     /* one word or two: "run", "queue stat" */
    const char *operands; /* "FILE ADDRESS", "[FILE]", "QUEUE ID..." or NULL; this sets how many are taken */
    const char *summary;  /* one line, for the list of commands */
    const char *details;  /* more for its own --help, such as examples; or NULL */
    const struct cli_option *options;      /* or NULL */
    const struct cli_option *more_options; /* a table shared with other commands; or NULL */
    bool connects;                         /* also takes --url, --user, --password and the TLS options */
    bool hidden;
    int (*run)(const struct cli_args *args); /* returns the exit status */
};

/* Ends with NULL. */
extern const struct command *const cli_commands[];

/* What was given. Values are checked before `run`, and asking for an option that the command lacks is a bug.
 */
size_t cli_operand_count(const struct cli_args *args);
/* NULL past the end. */
const char *cli_operand(const struct cli_args *args, size_t index);
/* Whether an option of any kind was given. */
bool cli_flag(const struct cli_args *args, const char *name);
const char *cli_text(const struct cli_args *args, const char *name, const char *otherwise);
/* A number, a size, or the place of a choice among its words. */
int64_t cli_number(const struct cli_args *args, const char *name, int64_t otherwise);
/* The values of a repeated option in turn, then NULL. Start `*position` at 0. */
const char *cli_each(const struct cli_args *args, const char *name, size_t *position);

/* Print "reprise: ..." on standard error, made harmless, and return CLI_FAILED or CLI_USAGE. */
int cli_fail(const char *format, ...) PRINTF_LIKE(1, 2);
int cli_usage(const struct cli_args *args, const char *format, ...) PRINTF_LIKE(2, 3);
/* The same line, for what is no failure. */
void cli_note(const char *format, ...) PRINTF_LIKE(1, 2);
/* One line on standard output, in which users' text cannot drive a terminal. */
void cli_print(const char *format, ...) PRINTF_LIKE(1, 2);
/* Indented, on standard output. */
void cli_print_json(const json_t *json);

/* The ending of a counted noun: "%d queue%s". */
static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* Rewrites a line on standard error if that is a terminal. Every cli_ function that prints clears it. */
void cli_progress(const char *format, ...) PRINTF_LIKE(1, 2);
void cli_progress_clear(void);

/* An aligned table. Add the cells row by row; users' text is made harmless. */
struct table;

/* `headings` are separated by tabs. One that starts with '>' is aligned to the right: "NAME\t>MESSAGES". */
struct table *table_open(const char *headings);
void table_text(struct table *table, struct str text);
void table_format(struct table *table, const char *format, ...) PRINTF_LIKE(2, 3);
/* A string as it is, null or NULL as "-", and anything else as JSON. */
void table_json(struct table *table, const json_t *value);
/* Prints it on standard output, and frees it. */
void table_print(struct table **table);

/* For commands that connect. Each prints its own failure, and then gives NULL. */
struct rp_connection;

struct rp_connection *cli_connect(const struct cli_args *args);
struct rp_connection *cli_connect_as(const struct cli_args *args, const char *client_id);
void cli_disconnect(struct rp_connection *connection);
/* Runs a management operation, shows its progress, and gives a new reference to its result. Takes over
 * `arguments`, an object or NULL. */
json_t *cli_request(struct rp_connection *connection, const char *operation, json_t *arguments);
/* Connects, runs one operation, and closes. */
json_t *cli_manage(const struct cli_args *args, const char *operation, json_t *arguments);

#endif
