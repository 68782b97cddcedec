/* What the command prints. Names, reasons and bodies come from other people, so all of it passes through
 * utf8_put_printable. */
#include "base/utf.h"
#include "cli/args.h"

#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>
#include <wchar.h>

struct column {
    size_t width;
    bool right;
};

struct cell {
    size_t end; /* in the table's text */
    size_t width;
};

struct table {
    struct column *columns;
    size_t column_count;
    struct cell *cells;
    size_t cell_count;
    size_t cell_capacity;
    struct buf text;
    locale_t unicode; /* for the width of characters; 0 if the system has no such locale */
};

static bool progress_shown;

PRINTF_LIKE(1, 0) static char *format_text(const char *format, va_list arguments)
{
    char *text;

    ASSERT(vasprintf(&text, format, arguments) >= 0);
    return text;
}

PRINTF_LIKE(4, 0)
static void print_line(FILE *file, const char *before, const char *after, const char *format,
                       va_list arguments)
{
    char *text = format_text(format, arguments);
    struct buf line = {0};

    utf8_put_printable(&line, str_from(text));
    fprintf(file, "%s%.*s%s", before, STR_ARG(buf_str(&line)), after);
    buf_free(&line);
    free(text);
}

void cli_progress(const char *format, ...)
{
    va_list arguments;

    if (!isatty(STDERR_FILENO))
        return;
    va_start(arguments, format);
    print_line(stderr, "\r", "\033[K", format, arguments);
    va_end(arguments);
    progress_shown = true;
}

void cli_progress_clear(void)
{
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}

int cli_fail(const char *format, ...)
{
    va_list arguments;

    cli_progress_clear();
    va_start(arguments, format);
    print_line(stderr, "reprise: ", "\n", format, arguments);
    va_end(arguments);
    return CLI_FAILED;
}

int cli_usage(const struct cli_args *args, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_line(stderr, "reprise: ", "\n", format, arguments);
    va_end(arguments);
    fprintf(stderr, "See 'reprise %s --help'.\n", args->command->name);
    return CLI_USAGE;
}

void cli_note(const char *format, ...)
{
    va_list arguments;

    cli_progress_clear();
    va_start(arguments, format);
    print_line(stderr, "reprise: ", "\n", format, arguments);
    va_end(arguments);
}

void cli_print(const char *format, ...)
{
    va_list arguments;

    cli_progress_clear();
    va_start(arguments, format);
    print_line(stdout, "", "\n", format, arguments);
    va_end(arguments);
}

void cli_print_json(const json_t *json)
{
    cli_progress_clear();
    /* Escaping all but ASCII keeps the C1 control characters off a terminal. */
    json_dumpf(json, stdout, JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    putchar('\n');
}

static size_t text_width(const struct table *table, struct str text)
{
    locale_t former = uselocale(table->unicode);
    size_t width = 0;

    while (text.len > 0) {
        int columns = wcwidth((wchar_t)utf8_take(&text));

        width += columns >= 0 ? (size_t)columns : 1;
    }
    uselocale(former);
    return width;
}

void table_text(struct table *table, struct str text)
{
    struct column *column = &table->columns[table->cell_count % table->column_count];
    size_t start = table->text.len;

    utf8_put_printable(&table->text, text);
    struct cell cell = {table->text.len, text_width(table, str_skip(buf_str(&table->text), start))};

    table->cells = array_grow(table->cells, &table->cell_capacity, table->cell_count + 1, sizeof(cell));
    table->cells[table->cell_count++] = cell;
    column->width = MAX(column->width, cell.width);
}

struct table *table_open(const char *headings)
{
    struct table *table = xcalloc(1, sizeof(*table));
    struct str rest = str_from(headings);

    table->unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    table->column_count = 1;
    for (size_t i = 0; i < rest.len; i++)
        table->column_count += rest.ptr[i] == '\t';
    table->columns = xcalloc(table->column_count, sizeof(*table->columns));
    for (size_t i = 0; i < table->column_count; i++) {
        struct str heading;

        str_cut(rest, STR("\t"), &heading, &rest);
        table->columns[i].right = str_starts(heading, STR(">"));
        table_text(table, str_skip(heading, table->columns[i].right));
    }
    return table;
}

void table_format(struct table *table, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = format_text(format, arguments);
    va_end(arguments);
    table_text(table, str_from(text));
    free(text);
}

void table_json(struct table *table, const json_t *value)
{
    struct buf text = {0};

    if (json_is_string(value))
        buf_put(&text, json_string_value(value), json_string_length(value));
    else if (value == NULL || json_is_null(value))
        buf_put_u8(&text, '-');
    else
        buf_put_json(&text, value);
    table_text(table, buf_str(&text));
    buf_free(&text);
}

static void print_cells(const struct table *table)
{
    size_t start = 0;
    size_t gap = 0; /* owed only if more text follows, so that no line ends in spaces */

    for (size_t i = 0; i < table->cell_count; start = table->cells[i++].end) {
        const struct column *column = &table->columns[i % table->column_count];
        size_t padding = column->width - table->cells[i].width;

        gap += column->right ? padding : 0;
        if (table->cells[i].end > start) {
            printf("%*s%.*s", (int)gap, "", (int)(table->cells[i].end - start), table->text.data + start);
            gap = 0;
        }
        gap += (column->right ? 0 : padding) + 2;
        if ((i + 1) % table->column_count == 0 || i + 1 == table->cell_count) {
            putchar('\n');
            gap = 0;
        }
    }
}

void table_print(struct table **table)
{
    cli_progress_clear();
    print_cells(*table);
    if ((*table)->unicode != (locale_t)0)
        freelocale((*table)->unicode);
    buf_free(&(*table)->text);
    free((*table)->cells);
    free((*table)->columns);
    free(*table);
    *table = NULL;
}
