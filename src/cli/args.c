#include "cli/args.h"

#define GUESS_BYTES_MAX 63

const struct cli_option connection_options[] = {
    {"url", OPTION_TEXT, "URL",
     "tcp://HOST:PORT, with ?sslEnabled=true for TLS ($REPRISE_URL, or tcp://localhost:61616)"},
    {"user", OPTION_TEXT, "NAME", "the user to log in as ($REPRISE_USER)"},
    {"password", OPTION_TEXT, "TEXT", "that user's password ($REPRISE_PASSWORD, which others cannot see)"},
    {"ca", OPTION_FILE, "FILE", "PEM certificates to trust instead of the system's ($REPRISE_CA)"},
    {"cert", OPTION_FILE, "FILE", "a PEM client certificate ($REPRISE_CERT)"},
    {"key", OPTION_FILE, "FILE", "its PEM key, if that is in another file ($REPRISE_KEY)"},
    {0},
};

const struct cli_option *command_option(const struct command *command, size_t index)
{
    const struct cli_option *tables[] = {command->options, command->more_options,
                                         command->connects ? connection_options : NULL};

    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct cli_option *option = tables[i]; option != NULL && option->name != NULL; option++) {
            if (index-- == 0)
                return option;
        }
    }
    return NULL;
}

const struct cli_option *command_find_option(const struct command *command, struct str name)
{
    for (size_t i = 0;; i++) {
        const struct cli_option *option = command_option(command, i);

        if (option == NULL || str_is(name, option->name))
            return option;
    }
}

struct str command_group(const struct command *command, struct str *rest_r)
{
    struct str group;

    str_cut(str_from(command->name), STR(" "), &group, rest_r);
    return group;
}

const struct command *command_find(char *const *words, size_t count, size_t *used_r)
{
    const struct command *found = NULL;

    *used_r = 0;
    for (size_t i = 0; count > 0 && cli_commands[i] != NULL; i++) {
        struct str rest;
        struct str group = command_group(cli_commands[i], &rest);
        size_t used = rest.len > 0 ? 2 : 1;

        if (used > *used_r && count >= used && str_is(group, words[0]) &&
            (used == 1 || str_is(rest, words[1]))) {
            found = cli_commands[i];
            *used_r = used;
        }
    }
    return found;
}

static size_t edit_distance(struct str a, struct str b)
{
    size_t row[GUESS_BYTES_MAX + 1];

    for (size_t j = 0; j <= b.len; j++)
        row[j] = j;
    for (size_t i = 0; i < a.len; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 0; j < b.len; j++) {
            size_t replaced = diagonal + (a.ptr[i] != b.ptr[j]);

            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, MIN(row[j], diagonal) + 1);
        }
    }
    return row[b.len];
}

void guess_offer(struct guess *guess, struct str candidate)
{
    struct str typed = guess->typed;

    if (candidate.len > GUESS_BYTES_MAX || candidate.len == 0)
        return;
    size_t distance = edit_distance(typed, candidate);
    bool part = typed.len >= 3 && memmem(candidate.ptr, candidate.len, typed.ptr, typed.len) != NULL;

    if ((part || distance <= (candidate.len + 2) / 3) && (guess->best.len == 0 || distance < guess->distance))
        *guess = (struct guess){typed, candidate, distance};
}

static bool parse_size(struct str text, int64_t *bytes_r)
{
    static const char *const units[][3] = {
        {"", "B", "B"}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}};
    size_t digits = strspn(text.ptr, "0123456789");

    if (!str_to_int(str_make(text.ptr, digits), bytes_r))
        return false;
    for (size_t power = 0; power < COUNT_OF(units); power++) {
        for (size_t i = 0; i < COUNT_OF(units[0]); i++) {
            if (str_is_nocase(str_skip(text, digits), units[power][i]))
                return !__builtin_mul_overflow(*bytes_r, INT64_C(1) << (10 * power), bytes_r);
        }
    }
    return false;
}

static bool parse_choice(struct str choices, struct str text, int64_t *place_r)
{
    for (*place_r = 0;; ++*place_r) {
        struct str word;
        bool more = str_cut(choices, STR("|"), &word, &choices);

        if (str_eq(word, text) || !more)
            return str_eq(word, text);
    }
}

/* NULL if the value is good, else what it should have been. */
static const char *parse_value(struct given *given)
{
    struct str text = str_from(given->text);

    switch (given->option->kind) {
    case OPTION_NUMBER:
        return str_to_int(text, &given->number) && given->number >= 0 ? NULL : "a whole number, 0 or more";
    case OPTION_SIGNED:
        return str_to_int(text, &given->number) ? NULL : "a whole number";
    case OPTION_SIZE:
        return parse_size(text, &given->number) ? NULL : "a size such as 512, 64K or 256M";
    case OPTION_CHOICE:
        return parse_choice(str_from(given->option->value), text, &given->number) ? NULL
                                                                                  : given->option->value;
    default:
        return NULL;
    }
}

static int refuse_option(const struct cli_args *args, const char *word, struct str name)
{
    struct guess guess = {.typed = name};
    const struct cli_option *option;
    int length = (int)strcspn(word, "="); /* what follows may be a password */

    for (size_t i = 0; (option = command_option(args->command, i)) != NULL; i++)
        guess_offer(&guess, str_from(option->name));
    if (guess.best.len > 1)
        return cli_usage(args, "unknown option %.*s; did you mean --%.*s?", length, word,
                         STR_ARG(guess.best));
    return cli_usage(args, "unknown option %.*s", length, word);
}

/* Takes the option at `*at`, and its value. */
static int parse_option(struct cli_args *args, char *const *words, size_t count, size_t *at)
{
    const char *word = words[*at];
    bool letter = word[1] != '-';
    struct str name = letter ? str_make(word + 1, 1) : str_make(word + 2, strcspn(word + 2, "="));
    const char *after = name.ptr + name.len;
    struct given given = {.option = command_find_option(args->command, name)};

    if (given.option == NULL)
        return refuse_option(args, word, letter ? str_make(word + 1, strcspn(word + 1, "=")) : name);
    if (*after != '\0')
        given.text = letter ? after : after + 1;
    else if (given.option->kind != OPTION_FLAG && *at + 1 < count)
        given.text = words[++*at];
    if (given.option->kind == OPTION_FLAG && given.text != NULL)
        return cli_usage(args, "%.*s takes no value", (int)(after - word), word);
    if (given.option->kind != OPTION_FLAG && given.text == NULL)
        return cli_usage(args, "%s needs a value: %s", word, given.option->value);
    const char *expected = parse_value(&given);

    if (expected != NULL)
        return cli_usage(args, "%.*s takes %s, not '%s'", (int)(after - word), word, expected, given.text);
    args->given[args->given_count++] = given;
    return CLI_OK;
}

static int check_operands(const struct cli_args *args)
{
    struct str rest = str_from(args->command->operands);
    size_t most = 0;

    for (bool more = rest.len > 0; more; most++) {
        struct str word;

        more = str_cut(rest, STR(" "), &word, &rest);
        if (most >= args->operand_count && word.ptr[0] != '[')
            return cli_usage(args, "%.*s is missing", STR_ARG(word));
    }
    if (args->operand_count > most && (most == 0 || strstr(args->command->operands, "...") == NULL))
        return cli_usage(args, "unexpected argument '%s'", args->operands[most]);
    return CLI_OK;
}

int args_parse(struct cli_args *args_r, const struct command *command, char *const *words, size_t count)
{
    bool options_ended = command->hidden; /* `complete` is handed another command's options */

    *args_r = (struct cli_args){
        .command = command,
        .given = xcalloc(count, sizeof(struct given)),
        .operands = xcalloc(count, sizeof(const char *)),
    };
    for (size_t at = 0; at < count; at++) {
        if (options_ended || words[at][0] != '-' || words[at][1] == '\0')
            args_r->operands[args_r->operand_count++] = words[at];
        else if (strcmp(words[at], "--") == 0)
            options_ended = true;
        else if (parse_option(args_r, words, count, &at) != CLI_OK)
            return CLI_USAGE;
    }
    return check_operands(args_r);
}

void args_free(struct cli_args *args)
{
    free(args->given);
    free((void *)args->operands);
}

size_t cli_operand_count(const struct cli_args *args)
{
    return args->operand_count;
}

const char *cli_operand(const struct cli_args *args, size_t index)
{
    return index < args->operand_count ? args->operands[index] : NULL;
}

static const struct given *next_given(const struct cli_args *args, const char *name, size_t *position)
{
    const struct cli_option *option = command_find_option(args->command, str_from(name));

    ASSERT(option != NULL);
    while (*position < args->given_count) {
        const struct given *given = &args->given[(*position)++];

        if (given->option == option)
            return given;
    }
    return NULL;
}

static const struct given *last_given(const struct cli_args *args, const char *name)
{
    const struct given *last = NULL;
    size_t position = 0;

    for (const struct given *given; (given = next_given(args, name, &position)) != NULL;)
        last = given;
    return last;
}

bool cli_flag(const struct cli_args *args, const char *name)
{
    return last_given(args, name) != NULL;
}

const char *cli_text(const struct cli_args *args, const char *name, const char *otherwise)
{
    const struct given *given = last_given(args, name);

    return given != NULL ? given->text : otherwise;
}

int64_t cli_number(const struct cli_args *args, const char *name, int64_t otherwise)
{
    const struct given *given = last_given(args, name);

    return given != NULL ? given->number : otherwise;
}

const char *cli_each(const struct cli_args *args, const char *name, size_t *position)
{
    const struct given *given = next_given(args, name, position);

    return given != NULL ? given->text : NULL;
}
