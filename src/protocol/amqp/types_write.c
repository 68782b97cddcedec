#include "protocol/amqp/types.h"

#include "base/utf.h"

#define WIDE_CODE_OFFSET (CODE_BINARY32 - CODE_BINARY8)

static void put_coded_u8(struct buf *buf, enum amqp_code code, uint8_t value)
{
    buf_put_u16(buf, (uint16_t)(code << 8 | value));
}

static void put_coded_u32(struct buf *buf, enum amqp_code code, uint32_t value)
{
    buf_put_u8(buf, code);
    buf_put_u32(buf, value);
}

static void put_coded_u64(struct buf *buf, enum amqp_code code, uint64_t value)
{
    buf_put_u8(buf, code);
    buf_put_u64(buf, value);
}

void amqp_put_null(struct buf *buf)
{
    buf_put_u8(buf, CODE_NULL);
}

void amqp_put_bool(struct buf *buf, bool value)
{
    buf_put_u8(buf, value ? CODE_TRUE : CODE_FALSE);
}

void amqp_put_ubyte(struct buf *buf, uint8_t value)
{
    put_coded_u8(buf, CODE_UBYTE, value);
}

void amqp_put_ushort(struct buf *buf, uint16_t value)
{
    buf_put_u8(buf, CODE_USHORT);
    buf_put_u16(buf, value);
}

void amqp_put_uint(struct buf *buf, uint32_t value)
{
    if (value == 0)
        buf_put_u8(buf, CODE_UINT0);
    else if (value <= UINT8_MAX)
        put_coded_u8(buf, CODE_UINT8, (uint8_t)value);
    else
        put_coded_u32(buf, CODE_UINT, value);
}

void amqp_put_ulong(struct buf *buf, uint64_t value)
{
    if (value <= UINT8_MAX)
        put_coded_u8(buf, CODE_ULONG8, (uint8_t)value);
    else
        put_coded_u64(buf, CODE_ULONG, value);
}

void amqp_put_timestamp(struct buf *buf, int64_t wall_ms)
{
    put_coded_u64(buf, CODE_TIMESTAMP, (uint64_t)wall_ms);
}

void amqp_put_size(struct buf *buf, enum amqp_code short_code, size_t size)
{
    if (size <= UINT8_MAX)
        put_coded_u8(buf, short_code, (uint8_t)size);
    else
        put_coded_u32(buf, short_code + WIDE_CODE_OFFSET, (uint32_t)size);
}

void amqp_put_utf8(struct buf *buf, struct str text)
{
    if (utf8_valid(text)) {
        buf_put_str(buf, text);
        return;
    }
    while (text.len > 0) {
        struct str before = text;

        utf8_take(&text);
        struct str character = str_make(before.ptr, before.len - text.len);

        if (utf8_valid(character))
            buf_put_str(buf, character);
        else
            buf_put_str(buf, character.len == 1 ? STR("?") : STR("\xEF\xBF\xBD"));
    }
}

void amqp_put_string(struct buf *buf, struct str text)
{
    amqp_put_size(buf, CODE_STRING8, text.len);
    amqp_put_utf8(buf, text);
}

void amqp_put_symbol(struct buf *buf, struct str text)
{
    amqp_put_size(buf, CODE_SYMBOL8, text.len);
    amqp_put_utf8(buf, text);
}

void amqp_put_binary(struct buf *buf, struct str bytes)
{
    amqp_put_size(buf, CODE_BINARY8, bytes.len);
    buf_put_str(buf, bytes);
}

void amqp_put_descriptor(struct buf *buf, enum amqp_descriptor descriptor)
{
    if (descriptor == AMQP_UNDESCRIBED)
        return;
    ASSERT(descriptor <= AMQP_FOOTER);
    buf_put(buf, (uint8_t[]){CODE_DESCRIBED, CODE_ULONG8, (uint8_t)descriptor}, 3);
}

static size_t begin_compound(struct buf *buf, enum amqp_code code)
{
    put_coded_u64(buf, code, 0);
    return buf->len;
}

size_t amqp_begin_list(struct buf *buf, enum amqp_descriptor descriptor)
{
    amqp_put_descriptor(buf, descriptor);
    return begin_compound(buf, CODE_LIST32);
}

size_t amqp_begin_map(struct buf *buf, enum amqp_descriptor descriptor)
{
    amqp_put_descriptor(buf, descriptor);
    return begin_compound(buf, CODE_MAP32);
}

void amqp_end_compound(struct buf *buf, size_t place, size_t count)
{
    buf_set_u32(buf, place - 8, (uint32_t)(buf->len - place + 4));
    buf_set_u32(buf, place - 4, (uint32_t)count);
}

void amqp_put_symbols(struct buf *buf, const struct str *symbols, size_t count)
{
    size_t place = begin_compound(buf, CODE_ARRAY32);

    buf_put_u8(buf, CODE_SYMBOL8);
    for (size_t i = 0; i < count; i++) {
        buf_put_u8(buf, (uint8_t)symbols[i].len);
        buf_put_str(buf, symbols[i]);
    }
    amqp_end_compound(buf, place, count);
}

void amqp_put_item(struct buf *buf, const struct amqp_item *item)
{
    if (item->encoded.len > 0)
        buf_put_str(buf, item->encoded);
    else
        amqp_put_null(buf);
}

static void put_list(struct buf *buf, struct values list)
{
    size_t place = amqp_begin_list(buf, AMQP_UNDESCRIBED);

    for (size_t i = 0; i < list.count; i++)
        amqp_put_value(buf, &list.items[i]);
    amqp_end_compound(buf, place, list.count);
}

static void put_map(struct buf *buf, struct props map)
{
    size_t place = amqp_begin_map(buf, AMQP_UNDESCRIBED);

    for (size_t i = 0; i < map.count; i++) {
        amqp_put_string(buf, map.items[i].name);
        amqp_put_value(buf, &map.items[i].value);
    }
    amqp_end_compound(buf, place, 2 * map.count);
}

void amqp_put_value(struct buf *buf, const struct value *value)
{
    /* clang-format off */
    switch (value->type) {
    case VALUE_NULL: amqp_put_null(buf); break;
    case VALUE_BOOL: amqp_put_bool(buf, value->integer != 0); break;
    case VALUE_BYTE: put_coded_u8(buf, CODE_BYTE, (uint8_t)value->integer); break;
    case VALUE_SHORT: buf_put_u8(buf, CODE_SHORT); buf_put_u16(buf, (uint16_t)value->integer); break;
    case VALUE_INT: put_coded_u32(buf, CODE_INT, (uint32_t)value->integer); break;
    case VALUE_LONG: put_coded_u64(buf, CODE_LONG, (uint64_t)value->integer); break;
    case VALUE_UBYTE: amqp_put_ubyte(buf, (uint8_t)value->integer); break;
    case VALUE_USHORT: amqp_put_ushort(buf, (uint16_t)value->integer); break;
    case VALUE_UINT: amqp_put_uint(buf, (uint32_t)value->integer); break;
    case VALUE_ULONG: amqp_put_ulong(buf, (uint64_t)value->integer); break;
    case VALUE_CHAR: put_coded_u32(buf, CODE_CHAR, (uint32_t)value->integer); break;
    case VALUE_TIMESTAMP: amqp_put_timestamp(buf, value->integer); break;
    case VALUE_FLOAT: buf_put_u8(buf, CODE_FLOAT); buf_put_float(buf, (float)value->real); break;
    case VALUE_DOUBLE: buf_put_u8(buf, CODE_DOUBLE); buf_put_double(buf, value->real); break;
    case VALUE_STRING: amqp_put_string(buf, value->bytes); break;
    case VALUE_SYMBOL: amqp_put_symbol(buf, value->bytes); break;
    case VALUE_BYTES: amqp_put_binary(buf, value->bytes); break;
    case VALUE_UUID: buf_put_u8(buf, CODE_UUID); buf_put_str(buf, value->bytes); break;
    case VALUE_LIST: put_list(buf, value->list); break;
    case VALUE_MAP: put_map(buf, value->map); break;
    }
    /* clang-format on */
}
