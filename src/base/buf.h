/* A growing byte buffer. A zeroed one is valid and empty. Fixed-width numbers are big-endian. */
#ifndef BASE_BUF_H
#define BASE_BUF_H

#include "base/str.h"

#include <endian.h>

/* From this size on, a body costs less to send by itself than to copy into an output buffer. */
#define LONG_BODY_BYTES (128 * KIB)

struct buf {
    char *data;
    size_t len;
    size_t capacity;
};

void buf_free(struct buf *buf);
void buf_grow(struct buf *buf, size_t extra) __attribute__((cold));
/* Drops the first `count` bytes by moving the rest down. */
void buf_consume(struct buf *buf, size_t count);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);
/* Decimal digits, without the cost of printf. */
void buf_put_decimal(struct buf *buf, int64_t value);

static inline struct str buf_str(const struct buf *buf)
{
    return str_make(buf->data, buf->len);
}

/* Returns room for `count` more bytes. The caller adds what it used to `len`. */
static inline char *buf_reserve(struct buf *buf, size_t count)
{
    if (buf->capacity - buf->len < count || (count == 0 && buf->data == NULL))
        buf_grow(buf, count);
    return buf->data + buf->len;
}

static inline void buf_put(struct buf *buf, const void *bytes, size_t count)
{
    if (count == 0)
        return;
    if (buf->capacity - buf->len < count)
        buf_grow(buf, count);
    char *at = buf->data + buf->len;

    /* In this order the compiler need not read `len` again, in case the copy has changed it. */
    buf->len += count;
    memcpy(at, bytes, count);
}

static inline void buf_put_str(struct buf *buf, struct str s)
{
    buf_put(buf, s.ptr, s.len);
}

static inline void buf_put_u8(struct buf *buf, uint8_t value)
{
    buf_put(buf, &value, sizeof(value));
}

static inline void buf_put_u16(struct buf *buf, uint16_t value)
{
    value = htobe16(value);
    buf_put(buf, &value, sizeof(value));
}

static inline void buf_put_u32(struct buf *buf, uint32_t value)
{
    value = htobe32(value);
    buf_put(buf, &value, sizeof(value));
}

static inline void buf_put_u64(struct buf *buf, uint64_t value)
{
    value = htobe64(value);
    buf_put(buf, &value, sizeof(value));
}

static inline void buf_put_float(struct buf *buf, float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof(bits));
    buf_put_u32(buf, bits);
}

static inline void buf_put_double(struct buf *buf, double value)
{
    uint64_t bits;

    memcpy(&bits, &value, sizeof(bits));
    buf_put_u64(buf, bits);
}

/* Fills in a length that was not known when its place was written. */
static inline void buf_set_u32(struct buf *buf, size_t offset, uint32_t value)
{
    value = htobe32(value);
    memcpy(buf->data + offset, &value, sizeof(value));
}

/* LEB128: seven bits a byte, lowest first. Several at once need only one check for room. */
static ALWAYS_INLINE void buf_put_varints(struct buf *buf, const uint64_t *values, size_t count)
{
    uint8_t *start = (uint8_t *)buf_reserve(buf, 10 * count);
    uint8_t *at = start;

#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        uint64_t value = values[i];

        for (; value >= 0x80; value >>= 7)
            *at++ = (uint8_t)(value | 0x80);
        *at++ = (uint8_t)value;
    }
    buf->len += (size_t)(at - start);
}

static inline void buf_put_varint(struct buf *buf, uint64_t value)
{
    buf_put_varints(buf, &value, 1);
}

/* How a signed number is held in a varint. */
static inline uint64_t zigzag(int64_t value)
{
    return ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0);
}

static inline void buf_put_signed(struct buf *buf, int64_t value)
{
    buf_put_varint(buf, zigzag(value));
}

/* A varint length, then the bytes. */
static inline void buf_put_sized(struct buf *buf, struct str s)
{
    buf_put_varint(buf, s.len);
    buf_put_str(buf, s);
}

#endif
