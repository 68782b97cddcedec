#include "dialect.h"

#include "base/buf.h"
#include "base/reader.h"

#define PREAMBLE_BYTES 8

const struct dialect dialects[DIALECT_COUNT] = {
    {"native", "native", .preamble = STR_INIT("REPRISE"), .uncounted = 4},
    {"core", "Core", .uncounted = 4},
    {"amqp", "AMQP", .preamble = STR_INIT("AMQP")},
    {"amqp091", "AMQP 0-9-1", .preamble = STR_INIT("AMQP"), .length_at = 3, .uncounted = 8},
    {"stomp", "STOMP", .textual = true},
    {"openwire", "OpenWire", .uncounted = 4},
};

static bool is_preamble(const struct dialect *dialect, struct str bytes)
{
    return dialect->preamble.len > 0 && str_starts(bytes, dialect->preamble);
}

static size_t stated_size(const struct dialect *dialect, struct str bytes)
{
    if (dialect->textual)
        return strnlen(bytes.ptr, bytes.len) + 1;
    if (is_preamble(dialect, bytes))
        return PREAMBLE_BYTES;
    if (strcmp(dialect->name, "core") == 0 && str_starts(bytes, STR("ARTEMIS")))
        return strlen("ARTEMIS");
    struct reader reader = {bytes.ptr, bytes.len, false};

    read_bytes(&reader, dialect->length_at);
    size_t size = read_u32(&reader) + dialect->uncounted;

    return reader.failed || size == 0 ? SIZE_MAX : size;
}

size_t dialect_frame_size(const struct dialect *dialect, struct str bytes)
{
    return MIN(stated_size(dialect, bytes), bytes.len);
}

bool dialect_frames_whole(const struct dialect *dialect, struct str bytes)
{
    while (bytes.len > 0 && stated_size(dialect, bytes) <= bytes.len)
        bytes = str_skip(bytes, stated_size(dialect, bytes));
    return bytes.len == 0;
}

void dialect_mend(const struct dialect *dialect, char *frame, size_t size)
{
    if (!dialect->textual && !is_preamble(dialect, str_make(frame, size)) &&
        size >= MAX(dialect->length_at + 4, dialect->uncounted))
        buf_set_u32(&(struct buf){frame, size, size}, dialect->length_at,
                    (uint32_t)(size - dialect->uncounted));
}
