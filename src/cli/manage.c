#include "cli/manage.h"

#include "admin/admin.h"
#include "base/clock.h"
#include "cli/args.h"

#include <stdio.h>

#define BRIEF_BYTES 60

const struct cli_option manage_json_options[] = {OPTION_ROW_JSON, {0}};
const struct cli_option manage_name_options[] = {OPTION_ROW_NAME, OPTION_ROW_SILENT, {0}};

const char *manage_duration(int64_t ms, char text_r[DURATION_TEXT_SIZE])
{
    static const struct {
        const char *name;
        long long ms;
    } units[] = {{"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}};
    long long left = MAX(ms, 0);
    size_t i = 0;

    while (i + 1 < COUNT_OF(units) && left < units[i].ms)
        i++;
    long long part = i + 1 < COUNT_OF(units) ? left % units[i].ms / units[i + 1].ms : 0;

    if (part == 0)
        snprintf(text_r, DURATION_TEXT_SIZE, "%lld%s", left / units[i].ms, units[i].name);
    else if (units[i].ms == 1000)
        snprintf(text_r, DURATION_TEXT_SIZE, "%gs", (double)left / 1000);
    else
        snprintf(text_r, DURATION_TEXT_SIZE, "%lld%s %lld%s", left / units[i].ms, units[i].name, part,
                 units[i + 1].name);
    return text_r;
}

const char *manage_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text != NULL ? text : "-";
}

long long manage_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

void manage_set_text(json_t *arguments, const char *key, const char *text)
{
    json_object_set_new(arguments, key, str_to_json(str_from(text)));
}

static bool names_argument(const char *option, const char *argument)
{
    while (*option != '\0' && (*option == '-' ? '_' : *option) == *argument) {
        option++;
        argument++;
    }
    return *option == '\0' && *argument == '\0';
}

static void copy_options(const struct cli_args *args, const struct cli_option *option,
                         const struct admin_argument *argument, json_t *arguments)
{
    for (; option != NULL && option->name != NULL; option++) {
        if (!names_argument(option->name, argument->name) || !cli_flag(args, option->name))
            continue;
        if (argument->type == ARGUMENT_BOOL)
            json_object_set_new(arguments, argument->name, json_true());
        else if (argument->type == ARGUMENT_NUMBER)
            json_object_set_new(arguments, argument->name, json_integer(cli_number(args, option->name, 0)));
        else
            manage_set_text(arguments, argument->name, cli_text(args, option->name, ""));
    }
}

json_t *manage_arguments(const struct cli_args *args, const char *operation, const char *operand)
{
    const struct admin_operation *found = admin_operation_find(str_from(operation));
    json_t *arguments = json_object();

    ASSERT(found != NULL);
    for (const struct admin_argument *const *argument = found->arguments; *argument != NULL; argument++) {
        copy_options(args, args->command->options, *argument, arguments);
        copy_options(args, args->command->more_options, *argument, arguments);
    }
    if (operand != NULL && cli_operand(args, 0) != NULL)
        manage_set_text(arguments, operand, cli_operand(args, 0));
    return arguments;
}

bool manage_set_name(const struct cli_args *args, json_t *arguments, const char *key)
{
    if ((cli_operand(args, 0) != NULL) == cli_flag(args, "name")) {
        cli_usage(args, "give the name once, as the operand or with --name");
        return false;
    }
    manage_set_text(arguments, key, cli_text(args, "name", cli_operand(args, 0)));
    return true;
}

json_t *manage_member(json_t *arguments, const char *key)
{
    if (json_object_get(arguments, key) == NULL)
        json_object_set_new(arguments, key, json_object());
    return json_object_get(arguments, key);
}

/* Typed as a client library would send it, so that a client which declares the same thing agrees. */
static json_t *typed_value(const char *text)
{
    json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);

    if (value != NULL && !json_is_array(value) && !json_is_object(value))
        return value;
    json_decref(value);
    return str_to_json(str_from(text));
}

bool manage_set_pairs(const struct cli_args *args, const char *option, json_t *arguments, const char *key)
{
    size_t position = 0;

    for (const char *pair; (pair = cli_each(args, option, &position)) != NULL;) {
        const char *equals = strchr(pair, '=');

        if (equals == NULL || equals == pair ||
            json_object_setn_new(manage_member(arguments, key), pair, (size_t)(equals - pair),
                                 typed_value(equals + 1)) != 0) {
            cli_usage(args, "--%s takes NAME=VALUE, not '%s'", option, pair);
            return false;
        }
    }
    return true;
}

int manage_abandon(json_t *arguments)
{
    json_decref(arguments);
    return CLI_USAGE;
}

/* False after a failure. */
static bool fetch_pages(struct rp_connection *connection, const char *operation, json_t *arguments,
                        json_t *items, size_t limit)
{
    bool more = true;

    while (more && json_array_size(items) < limit) {
        size_t wanted = MIN(limit - json_array_size(items), (size_t)INT32_MAX);

        json_object_set_new(arguments, "limit", json_integer((json_int_t)wanted));
        json_t *page = cli_request(connection, operation, json_incref(arguments));

        if (page == NULL)
            return false;
        json_array_extend(items, json_object_get(page, "items"));
        more = json_is_integer(json_object_get(page, "next"));
        json_object_set(arguments, "after", json_object_get(page, "next"));
        json_decref(page);
    }
    return true;
}

json_t *manage_fetch(const struct cli_args *args, const char *operation, json_t *arguments, size_t limit)
{
    struct rp_connection *connection = cli_connect(args);
    json_t *items = json_array();
    bool fetched = connection != NULL && fetch_pages(connection, operation, arguments, items, limit);

    if (connection != NULL)
        cli_disconnect(connection);
    json_decref(arguments);
    if (fetched)
        return items;
    json_decref(items);
    return NULL;
}

static void add_bytes(struct table *table, long long bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double size = (double)bytes / 1024;
    size_t unit = 0;

    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    if (bytes < 1024)
        table_format(table, "%lld B", bytes);
    else
        table_format(table, "%.1f %s", size, units[unit]);
}

static void add_cell(struct table *table, const json_t *value, enum cell_kind kind)
{
    struct str text = str_make(json_string_value(value), json_string_length(value));
    char duration[DURATION_TEXT_SIZE];

    if ((kind == CELL_AGE || kind == CELL_DUE) && json_is_integer(value)) {
        int64_t ahead_ms = add_saturating(json_integer_value(value), -clock_wall_ms());
        int64_t seconds = kind == CELL_DUE ? ahead_ms / 1000 : -(ahead_ms / 1000);

        table_format(table, "%s", seconds > 0 ? manage_duration(seconds * 1000, duration) : "<1s");
    } else if (kind == CELL_BYTES) {
        add_bytes(table, json_integer_value(value));
    } else if (kind == CELL_BRIEF && text.len > BRIEF_BYTES) {
        table_format(table, "%.*s...", STR_ARG(str_shorten(text, BRIEF_BYTES - 3)));
    } else if (json_is_boolean(value)) {
        table_format(table, "%s", json_is_true(value) ? "yes" : "no");
    } else {
        bool empty = (json_is_string(value) && text.len == 0) ||
                     (json_is_object(value) && json_object_size(value) == 0);

        table_json(table, empty ? NULL : value);
    }
}

static void print_table(const json_t *items, const struct manage_column *columns)
{
    struct buf headings = {0};

    for (const struct manage_column *column = columns; column->key != NULL; column++)
        buf_printf(&headings, "%s%c", column->heading, column[1].key != NULL ? '\t' : '\0');
    struct table *table = table_open(headings.data);

    for (size_t i = 0; i < json_array_size(items); i++) {
        for (const struct manage_column *column = columns; column->key != NULL; column++)
            add_cell(table, json_object_get(json_array_get(items, i), column->key), column->kind);
    }
    table_print(&table);
    buf_free(&headings);
}

int manage_print(const struct cli_args *args, json_t *items, const struct manage_column *columns)
{
    if (items == NULL)
        return CLI_FAILED;
    if (cli_flag(args, "json"))
        cli_print_json(items);
    else if (json_array_size(items) == 0)
        cli_print("None.");
    else
        print_table(items, columns);
    json_decref(items);
    return CLI_OK;
}

int manage_list(const struct cli_args *args, const char *operation, json_t *arguments,
                const struct manage_column *columns)
{
    return manage_print(args, manage_fetch(args, operation, arguments, SIZE_MAX), columns);
}

void manage_print_fields(const json_t *object, const struct manage_column *fields, const char *title)
{
    char *headings = xasprintf("%s\t", title);
    struct table *table = table_open(headings);

    for (; fields->key != NULL; fields++) {
        const json_t *value = json_object_get(object, fields->key);

        if (value == NULL || json_is_null(value))
            continue;
        table_format(table, "  %s", fields->heading);
        add_cell(table, value, fields->kind);
    }
    table_print(&table);
    free(headings);
}

int manage_do(const struct cli_args *args, const char *operation, json_t *arguments, const char *what,
              const char *key)
{
    json_t *result = cli_manage(args, operation, json_incref(arguments));
    int status = result != NULL ? CLI_OK : CLI_FAILED;

    if (result != NULL && json_is_integer(json_object_get(arguments, key)))
        cli_print("%s %lld.", what, manage_number(arguments, key));
    else if (result != NULL)
        cli_print("%s '%s'.", what, manage_text(arguments, key));
    json_decref(arguments);
    json_decref(result);
    return status;
}

int manage_do_named(const struct cli_args *args, const char *operation, json_t *arguments, const char *what,
                    const char *key)
{
    if (!manage_set_name(args, arguments, key))
        return manage_abandon(arguments);
    return manage_do(args, operation, arguments, what, key);
}

void manage_sort(json_t *items, int (*compare)(const void *, const void *))
{
    size_t count = json_array_size(items);
    json_t **sorted = xcalloc(count + 1, sizeof(json_t *));

    for (size_t i = 0; i < count; i++)
        sorted[i] = json_incref(json_array_get(items, i));
    qsort(sorted, count, sizeof(json_t *), compare);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(items, i, sorted[i]);
    free(sorted);
}

int manage_by_name(const void *a, const void *b)
{
    return strcmp(manage_text(*(json_t *const *)a, "name"), manage_text(*(json_t *const *)b, "name"));
}
