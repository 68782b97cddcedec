#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}

void buf_grow(struct buf *buf, size_t extra)
{
    ASSERT(extra < SIZE_MAX / 2 - buf->len);
    buf->data = array_grow(buf->data, &buf->capacity, MAX(buf->len + extra, 64), 1);
}

void buf_consume(struct buf *buf, size_t count)
{
    ASSERT(count <= buf->len);
    buf->len -= count;
    if (count > 0 && buf->len > 0)
        memmove(buf->data, buf->data + count, buf->len);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    for (size_t room = 128;;) {
        va_list arguments;

        va_start(arguments, format);
        int length = vsnprintf(buf_reserve(buf, room), room, format, arguments);
        va_end(arguments);
        ASSERT(length >= 0);
        if ((size_t)length < room) {
            buf->len += (size_t)length;
            return;
        }
        room = (size_t)length + 1;
    }
}

void buf_put_decimal(struct buf *buf, int64_t value)
{
    char digits[20];
    size_t at = sizeof(digits);
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;

    do {
        digits[--at] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest > 0);
    if (value < 0)
        digits[--at] = '-';
    buf_put(buf, digits + at, sizeof(digits) - at);
}
