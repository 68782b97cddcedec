#include "base/util.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void assertion_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "reprise: internal error at %s:%d: %s\n", file, line, condition);
    abort();
}

static void *checked(void *memory)
{
    if (memory == NULL) {
        fputs("reprise: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *xmalloc(size_t size)
{
    return checked(malloc(MAX(size, 1)));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xrealloc(void *memory, size_t size)
{
    return checked(realloc(memory, MAX(size, 1)));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xasprintf(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

void *array_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (needed <= *capacity)
        return items;
    *capacity = MAX(needed, MAX(*capacity * 2, 4));
    return checked(reallocarray(items, *capacity, item_size));
}
