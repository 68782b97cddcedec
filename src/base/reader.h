/* Reads what buf.h writes. Reading past the end yields zeros and sets `failed`, so a parser reads all its
 * fields and checks once. */
#ifndef BASE_READER_H
#define BASE_READER_H

#include "base/str.h"

#include <endian.h>

struct reader {
    const char *at;
    size_t left;
    bool failed;
};

static inline struct reader reader_make(struct str bytes)
{
    return (struct reader){bytes.ptr != NULL ? bytes.ptr : "", bytes.len, false};
}

static inline void reader_fail(struct reader *reader)
{
    reader->left = 0;
    reader->failed = true;
}

static inline struct str read_bytes(struct reader *reader, uint64_t count)
{
    if (__builtin_expect(count > reader->left, 0)) {
        reader_fail(reader);
        return STR("");
    }
    struct str bytes = str_make(reader->at, count);

    reader->at += count;
    reader->left -= count;
    return bytes;
}

static inline struct str read_rest(struct reader *reader)
{
    return read_bytes(reader, reader->left);
}

static inline void read_into(struct reader *reader, void *value_r, size_t size)
{
    struct str bytes = read_bytes(reader, size);

    if (bytes.len == size)
        memcpy(value_r, bytes.ptr, size);
    else
        memset(value_r, 0, size);
}

static inline uint8_t read_u8(struct reader *reader)
{
    uint8_t value;

    read_into(reader, &value, sizeof(value));
    return value;
}

static inline uint16_t read_u16(struct reader *reader)
{
    uint16_t value;

    read_into(reader, &value, sizeof(value));
    return be16toh(value);
}

static inline uint32_t read_u32(struct reader *reader)
{
    uint32_t value;

    read_into(reader, &value, sizeof(value));
    return be32toh(value);
}

static inline uint64_t read_u64(struct reader *reader)
{
    uint64_t value;

    read_into(reader, &value, sizeof(value));
    return be64toh(value);
}

static inline float read_float(struct reader *reader)
{
    uint32_t bits = read_u32(reader);
    float value;

    memcpy(&value, &bits, sizeof(value));
    return value;
}

static inline double read_double(struct reader *reader)
{
    uint64_t bits = read_u64(reader);
    double value;

    memcpy(&value, &bits, sizeof(value));
    return value;
}

static inline uint64_t read_varint(struct reader *reader)
{
    const uint8_t *bytes = (const uint8_t *)reader->at;
    uint64_t value = 0;

    if (reader->left > 0 && bytes[0] < 0x80)
        return read_u8(reader);
    for (size_t i = 0; i < MIN(reader->left, 10); i++) {
        value |= (uint64_t)(bytes[i] & 0x7F) << 7 * i;
        if (bytes[i] < 0x80) {
            read_bytes(reader, i + 1);
            return value;
        }
    }
    reader_fail(reader);
    return 0;
}

static inline int64_t read_signed(struct reader *reader)
{
    uint64_t value = read_varint(reader);

    return (int64_t)((value >> 1) ^ -(value & 1));
}

static inline struct str read_sized(struct reader *reader)
{
    return read_bytes(reader, read_varint(reader));
}

#endif
