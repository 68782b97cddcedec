#include "protocol/core/wire.h"

#include "base/utf.h"

/* A string's length in units picks one of three encodings. */
#define STRING_PACKED_MIN 9
#define STRING_WIDE_MIN 4095

size_t core_frame_begin(struct buf *out, enum core_packet type, uint64_t channel)
{
    size_t start = buf_begin_counted(out);

    buf_put_u8(out, (uint8_t)type);
    buf_put_u64(out, channel);
    return start;
}

size_t core_frame_end(struct buf *out, size_t start)
{
    buf_end_counted(out, start);
    return out->len - start;
}

struct str core_read_wide(struct reader *reader)
{
    struct str wide = read_counted(reader);

    if (wide.len % 2 != 0)
        reader_fail(reader);
    return wide;
}

struct str core_read_optional_wide(struct reader *reader)
{
    return core_read_bool(reader) ? core_read_wide(reader) : (struct str){0};
}

struct str core_read_name(struct reader *reader, struct arena *arena)
{
    return core_narrow_in(arena, core_read_wide(reader));
}

struct str core_read_optional_name(struct reader *reader, struct arena *arena)
{
    return core_read_bool(reader) ? core_read_name(reader, arena) : (struct str){0};
}

/* One to three bytes for each unit, surrogates included. */
static uint16_t read_packed_unit(struct reader *reader)
{
    unsigned first = read_u8(reader);

    if (first < 0x80)
        return (uint16_t)first;

    unsigned second = read_u8(reader) & 0x3F;

    if (first < 0xE0)
        return (uint16_t)((first & 0x1F) << 6 | second);
    return (uint16_t)((first & 0x0F) << 12 | second << 6 | (read_u8(reader) & 0x3F));
}

struct str core_read_string(struct reader *reader, struct arena *arena)
{
    uint16_t units[STRING_WIDE_MIN];
    size_t count = read_u32(reader);

    if (count >= STRING_WIDE_MIN)
        return core_read_name(reader, arena);

    bool packed = count >= STRING_PACKED_MIN;
    struct reader text = reader_make(read_bytes(reader, packed ? read_u16(reader) : 2 * count));

    for (size_t i = 0; i < count && !text.failed; i++)
        units[i] = htole16(packed ? read_packed_unit(&text) : read_u16(&text));
    if (text.failed)
        reader_fail(reader);
    if (text.failed || count == 0)
        return STR("");
    return core_narrow_in(arena, str_make(units, 2 * count));
}

struct str core_read_optional_string(struct reader *reader, struct arena *arena)
{
    return core_read_bool(reader) ? core_read_string(reader, arena) : (struct str){0};
}

void core_put_name(struct buf *out, struct str text)
{
    size_t start = buf_begin_counted(out);

    core_widen(out, text);
    buf_end_counted(out, start);
}

void core_put_optional_name(struct buf *out, struct str text)
{
    buf_put_u8(out, text.len > 0);
    if (text.len > 0)
        core_put_name(out, text);
}

static uint16_t unit_at(struct str wide, size_t index)
{
    return (uint16_t)((uint8_t)wide.ptr[2 * index] | (uint8_t)wide.ptr[2 * index + 1] << 8);
}

static void put_packed(struct buf *out, struct str wide)
{
    size_t start = out->len;

    buf_put_u16(out, 0);
    for (size_t i = 0; i < wide.len / 2; i++)
        utf8_put(out, unit_at(wide, i));

    uint16_t size = htobe16((uint16_t)(out->len - start - sizeof(size)));

    memcpy(out->data + start, &size, sizeof(size));
}

void core_put_string(struct buf *out, struct str text)
{
    struct buf wide = {0};

    core_widen(&wide, text);
    size_t count = wide.len / 2;

    buf_put_u32(out, (uint32_t)count);
    if (count >= STRING_WIDE_MIN) {
        buf_put_counted(out, buf_str(&wide));
    } else if (count >= STRING_PACKED_MIN) {
        put_packed(out, buf_str(&wide));
    } else {
        for (size_t i = 0; i < count; i++)
            buf_put_u16(out, unit_at(buf_str(&wide), i));
    }
    buf_free(&wide);
}

enum routing core_routing_from(int64_t number)
{
    return number == 0 ? ROUTING_MULTICAST : number == 1 ? ROUTING_ANYCAST : ROUTING_UNSET;
}

uint8_t core_routing_number(enum routing routing)
{
    return routing == ROUTING_MULTICAST ? 0 : routing == ROUTING_ANYCAST ? 1 : UINT8_MAX;
}
