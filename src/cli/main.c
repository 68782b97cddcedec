#include "config.h"

#include "cli/args.h"

#include <errno.h>
#include <stdio.h>

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool wants_help(const struct command *command, char *const *words, size_t count)
{
    for (size_t i = 0; !command->hidden && i < count && strcmp(words[i], "--") != 0; i++) {
        struct str word = str_from(words[i]);
        const struct cli_option *option =
            str_starts(word, STR("--")) ? command_find_option(command, str_skip(word, 2)) : NULL;

        if (is_help(words[i]))
            return true;
        if (option != NULL && option->kind != OPTION_FLAG)
            i++;
    }
    return false;
}

/* The words name no command: they may name a group of commands, or be mistyped. */
static int explain_commands(char *const *words, size_t count, bool help)
{
    struct guess first = {.typed = str_from(words[0])};
    struct guess second = {.typed = str_from(count > 1 ? words[1] : "")};
    bool is_group = false;

    for (size_t i = 0; cli_commands[i] != NULL; i++) {
        struct str rest;
        struct str group = command_group(cli_commands[i], &rest);

        if (!cli_commands[i]->hidden)
            guess_offer(&first, group);
        if (str_eq(group, first.typed)) {
            is_group = true;
            guess_offer(&second, rest);
        }
    }
    if (is_group && (count == 1 || is_help(words[1]))) {
        help_list(first.typed);
        return help || count > 1 ? CLI_OK : CLI_USAGE;
    }
    const struct guess *guess = is_group ? &second : &first;
    const char *group = is_group ? words[0] : "";
    const char *space = is_group ? " " : "";

    if (guess->best.len > 0)
        cli_fail("unknown command '%s%s%.*s'; did you mean '%s%s%.*s'?", group, space, STR_ARG(guess->typed),
                 group, space, STR_ARG(guess->best));
    else
        cli_fail("unknown command '%s%s%.*s'; see 'reprise %s%s--help'", group, space, STR_ARG(guess->typed),
                 group, space);
    return CLI_USAGE;
}

static int dispatch(char *const *words, size_t count)
{
    bool help = count > 0 && (strcmp(words[0], "help") == 0 || is_help(words[0]));
    struct cli_args args;
    size_t used;

    words += help;
    count -= help;
    if (count == 0) {
        help_list(STR(""));
        return help ? CLI_OK : CLI_USAGE;
    }
    if (strcmp(words[0], "--version") == 0 || strcmp(words[0], "version") == 0) {
        puts("reprise " PACKAGE_VERSION);
        return CLI_OK;
    }
    const struct command *command = command_find(words, count, &used);

    if (command == NULL)
        return explain_commands(words, count, help);
    if (help || wants_help(command, words + used, count - used)) {
        help_command(command);
        return CLI_OK;
    }
    int status = args_parse(&args, command, words + used, count - used);

    if (status == CLI_OK)
        status = command->run(&args);
    args_free(&args);
    return status;
}

int main(int argc, char **argv)
{
    int status = dispatch(argv + 1, argc > 0 ? (size_t)argc - 1 : 0);

    cli_progress_clear();
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == CLI_OK)
        return cli_fail("cannot write the output: %s", strerror(errno));
    return status;
}
