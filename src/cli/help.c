/* --help and shell completion, both read from the tables. */
#include "cli/args.h"

#include <stdio.h>

#define HELP_WIDTH 100
#define HELP_INDENT 30

/* A term, and its explanation wrapped in a column beside it. */
static void print_entry(struct str term, const char *text)
{
    size_t column = term.len + 2;

    printf("  %.*s", STR_ARG(term));
    for (bool first = true; *text != '\0'; first = false) {
        size_t length = strcspn(text, " ");

        if (first ? column >= HELP_INDENT - 1 : column + 1 + length > HELP_WIDTH) {
            putchar('\n');
            column = 0;
        }
        size_t gap = column < HELP_INDENT ? HELP_INDENT - column : 1;

        printf("%*s%.*s", (int)gap, "", (int)length, text);
        column += gap + length;
        text += length + strspn(text + length, " ");
    }
    putchar('\n');
}

void help_list(struct str group)
{
    printf("Usage: reprise %.*s%sCOMMAND [OPTION]...\n\nCommands:\n", STR_ARG(group),
           group.len > 0 ? " " : "");
    for (size_t i = 0; cli_commands[i] != NULL; i++) {
        const struct command *command = cli_commands[i];
        struct str rest;

        if (!command->hidden && (group.len == 0 || str_eq(command_group(command, &rest), group)))
            print_entry(str_from(command->name), command->summary);
    }
    printf("\nAdd --help to a command for its options. reprise --version prints the version.\n");
}

static const char *dashes(const struct cli_option *option)
{
    return option->name[1] != '\0' ? "--" : "-";
}

void help_command(const struct command *command)
{
    const struct cli_option *option;
    struct buf term = {0};

    printf("Usage: reprise %s%s%s%s\n\n%s\n", command->name,
           command_option(command, 0) != NULL ? " [OPTION]..." : "", command->operands != NULL ? " " : "",
           command->operands != NULL ? command->operands : "", command->summary);
    for (size_t i = 0; (option = command_option(command, i)) != NULL; i++) {
        if (i == 0 || option == connection_options)
            printf("\n%s:\n", option == connection_options ? "Connection" : "Options");
        term.len = 0;
        buf_printf(&term, "%s%s", dashes(option), option->name);
        if (option->kind != OPTION_FLAG)
            buf_printf(&term, " %s", option->value);
        print_entry(buf_str(&term), option->help);
    }
    if (command->details != NULL)
        printf("\n%.*s\n", STR_ARG(str_trim(str_from(command->details))));
    buf_free(&term);
}

static void offer(const char *typed, const char *prefix, struct str word)
{
    char *candidate = xasprintf("%s%.*s", prefix, STR_ARG(word));

    if (word.len > 0 && str_starts(str_from(candidate), str_from(typed)))
        puts(candidate);
    free(candidate);
}

static void complete_command(const char *group, const char *typed)
{
    for (size_t i = 0; cli_commands[i] != NULL; i++) {
        struct str rest;
        struct str first = command_group(cli_commands[i], &rest);

        if (!cli_commands[i]->hidden && (group == NULL || str_is(first, group)))
            offer(typed, "", group == NULL ? first : rest);
    }
}

static void complete_argument(const struct command *command, struct str previous, const char *typed)
{
    const struct cli_option *option =
        str_starts(previous, STR("--")) ? command_find_option(command, str_skip(previous, 2)) : NULL;

    if (option != NULL && option->kind != OPTION_FLAG) {
        struct str choices = str_from(option->value);

        for (bool more = option->kind == OPTION_CHOICE; more;) {
            struct str word;

            more = str_cut(choices, STR("|"), &word, &choices);
            offer(typed, "", word);
        }
    } else if (typed[0] == '-') {
        for (size_t i = 0; (option = command_option(command, i)) != NULL; i++)
            offer(typed, dashes(option), str_from(option->name));
        offer(typed, "--", STR("help"));
    }
}

/* The last operand is the word being typed. Where nothing is printed, the shell offers files. */
static int run_complete(const struct cli_args *args)
{
    size_t before = args->operand_count - 1;
    const char *typed = args->operands[before];
    size_t used;
    const struct command *command = command_find((char *const *)args->operands, before, &used);

    if (command != NULL)
        complete_argument(command, str_from(args->operands[before - 1]), typed);
    if (before < 2)
        complete_command(before == 1 ? args->operands[0] : NULL, typed);
    return CLI_OK;
}

const struct command command_complete = {
    .name = "complete",
    .operands = "WORD...",
    .summary = "List the completions of a command line's last word",
    .hidden = true,
    .run = run_complete,
};
