/* The man page, written from the table of commands when the program is built. */
#include "config.h"

#include "cli/args.h"

#include <stdio.h>

static const char opening[] =
    ".TH REPRISE 1 \"\" \"Reprise " PACKAGE_VERSION "\"\n"
    ".nh\n"
    ".ad l\n"
    ".SH NAME\n"
    "reprise \\- a message broker with one retry and dead-letter policy for every client\n"
    ".SH SYNOPSIS\n"
    ".B reprise\n"
    ".IR COMMAND \" [\" OPTION ]...\n"
    ".SH DESCRIPTION\n"
    "Reprise runs an Apache Artemis broker.xml unchanged.\n"
    "The one program is the broker, a client, and the tool that manages both.\n"
    "Every command takes\n"
    ".BR \\-\\-help .\n";

static const char closing[] =
    ".SH SIGNALS\n"
    ".TP\n"
    ".B SIGHUP\n"
    "The broker reads its configuration again.\n"
    ".TP\n"
    ".BR SIGTERM \", \" SIGINT\n"
    "It stops cleanly.\n"
    ".SH EXIT STATUS\n"
    "0 for success, 1 for a failure, and 2 for a mistake in the command line.\n"
    ".SH SEE ALSO\n"
    "The console, by default at http://localhost:8161/.\n"
    "The folder docs of the source holds the whole manual; start at operations.md.\n";

/* One line, in which nothing is taken for troff, and which can be copied into a shell. */
static void put_line(struct str text)
{
    if (str_starts(text, STR(".")))
        fputs("\\&", stdout);
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '\\')
            fputs("\\e", stdout);
        else if (text.ptr[i] == '-')
            fputs("\\-", stdout);
        else if (text.ptr[i] == '\'')
            fputs("\\(aq", stdout);
        else
            putchar(text.ptr[i]);
    }
    putchar('\n');
}

static void put_option(const struct cli_option *option)
{
    printf(".TP\n.B %s", option->name[1] != '\0' ? "\\-\\-" : "\\-");
    char *term =
        option->kind == OPTION_FLAG ? xstrdup(option->name) : xasprintf("%s %s", option->name, option->value);

    put_line(str_from(term));
    put_line(str_from(option->help));
    free(term);
}

/* As in --help, indented lines are examples and keep their shape. */
static void put_details(struct str details)
{
    puts(".PP");
    for (struct str line; details.len > 0;) {
        str_cut(details, STR("\n"), &line, &details);
        bool example = str_starts(line, STR(" "));

        fputs(example ? ".EX\n" : "", stdout);
        put_line(line);
        fputs(example ? ".EE\n" : "", stdout);
    }
}

static void put_command(const struct command *command)
{
    const struct cli_option *option;
    char *title =
        xasprintf("reprise %s %s", command->name, command->operands != NULL ? command->operands : "");

    fputs(".SS ", stdout);
    put_line(str_trim(str_from(title)));
    free(title);
    char *summary = xasprintf("%s.%s", command->summary, command->connects ? " See also CONNECTING." : "");

    put_line(str_from(summary));
    free(summary);
    for (size_t i = 0; (option = command_option(command, i)) != NULL && option != connection_options; i++)
        put_option(option);
    if (command->details != NULL)
        put_details(str_from(command->details));
}

static int run_manual(const struct cli_args *args)
{
    (void)args;
    fputs(opening, stdout);
    puts(".SH COMMANDS");
    for (size_t i = 0; cli_commands[i] != NULL; i++) {
        if (!cli_commands[i]->hidden)
            put_command(cli_commands[i]);
    }
    puts(".SH CONNECTING\nEvery command that talks to a running broker takes these options.");
    for (const struct cli_option *option = connection_options; option->name != NULL; option++)
        put_option(option);
    fputs(closing, stdout);
    return CLI_OK;
}

const struct command command_manual = {
    .name = "manual",
    .summary = "Print the man page as troff",
    .hidden = true,
    .run = run_manual,
};
