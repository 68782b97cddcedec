#include "base/log.h"

#include "base/clock.h"
#include "base/utf.h"

#include <stdarg.h>
#include <stdio.h>

static void write_plain(const char *time, const char *level, struct str text)
{
    fprintf(stderr, "%s %s: %.*s\n", time, level, STR_ARG(text));
}

static enum log_level least_level = LOG_LEVEL_INFO;
static log_writer *current_writer = write_plain;

void log_set_level(enum log_level least)
{
    least_level = least;
}

void log_set_writer(log_writer *writer)
{
    current_writer = writer;
}

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const names[] = {"debug", "info", "warning", "error"};
    char text[2048];
    char time[TIME_TEXT_SIZE];
    struct buf line = {0};
    va_list arguments;

    if (level < least_level)
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    utf8_put_printable(&line, str_from(text));
    current_writer(time_format(clock_wall_ms(), time).ptr, names[level], buf_str(&line));
    buf_free(&line);
}
