#include "cli/choose.h"

const struct cli_option choose_options[] = {
    {"id", OPTION_TEXT, "ID", "only this message; repeatable, or several with commas"},
    {"filter", OPTION_TEXT, "SELECTOR", "only messages that match"},
    {"search", OPTION_TEXT, "TEXT", "only messages with this in their body, ids or properties"},
    {"origin", OPTION_TEXT, "QUEUE", "only dead letters from this queue"},
    {"cause", OPTION_CHOICE, "attempts|rejected|expired|overflow|unroutable",
     "only dead letters with this cause"},
    {"reason", OPTION_TEXT, "TEXT", "only dead letters with this reason, whole or as 'dlq list' shows it"},
    OPTION_ROW_JSON,
    {0},
};

bool choose_given(const struct cli_args *args)
{
    for (const struct cli_option *option = choose_options; option->name != NULL; option++) {
        if (option->kind != OPTION_FLAG && cli_flag(args, option->name))
            return true;
    }
    return false;
}

bool choose_id(const struct cli_args *args, json_t *arguments, const char *id)
{
    struct str rest = str_from(id);
    bool more = true;

    if (json_object_get(arguments, "ids") == NULL)
        json_object_set_new(arguments, "ids", json_array());
    while (more) {
        struct str one;
        int64_t number;

        more = str_cut(rest, STR(","), &one, &rest);
        if (!str_to_int(str_trim(one), &number) || number < 0) {
            cli_usage(args, "a message's id is a number from the list, not '%.*s'", STR_ARG(one));
            return false;
        }
        json_array_append_new(json_object_get(arguments, "ids"), json_integer(number));
    }
    return true;
}

json_t *choose_arguments(const struct cli_args *args, const char *operation)
{
    json_t *arguments = manage_arguments(args, operation, "queue");
    size_t position = 0;

    for (const char *id; (id = cli_each(args, "id", &position)) != NULL;) {
        if (!choose_id(args, arguments, id)) {
            json_decref(arguments);
            return NULL;
        }
    }
    return arguments;
}
