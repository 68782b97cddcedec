#include "protocol/openwire/primitive.h"

#include "protocol/jms.h"

/* Shorter text fits a 16-bit length in either form. */
#define BIG_STRING_MIN 8191
/* The neutral form needs levels of its own around a value. */
#define DEPTH_MAX (VALUE_DEPTH_MAX - 2)

enum tag {
    TAG_NULL,
    TAG_BOOL,
    TAG_BYTE,
    TAG_CHAR,
    TAG_SHORT,
    TAG_INT,
    TAG_LONG,
    TAG_DOUBLE,
    TAG_FLOAT,
    TAG_STRING,
    TAG_BYTES,
    TAG_MAP,
    TAG_LIST,
    TAG_BIG_STRING,
};

static const struct jms_tag primitives[JMS_PRIMITIVE_COUNT] = {
    {TAG_BYTE, VALUE_BYTE},   {TAG_INT, VALUE_INT},       {TAG_LONG, VALUE_LONG},   {TAG_BOOL, VALUE_BOOL},
    {TAG_BYTES, VALUE_BYTES}, {TAG_DOUBLE, VALUE_DOUBLE}, {TAG_FLOAT, VALUE_FLOAT}, {TAG_SHORT, VALUE_SHORT},
    {TAG_CHAR, VALUE_CHAR},   {TAG_NULL, VALUE_NULL},
};

struct decoder {
    struct reader reader;
    struct arena *arena;
    size_t values_left;
    unsigned depth;
};

static struct value read_value(struct decoder *decoder);

/* A negative count stands for null. */
static size_t read_count(struct decoder *decoder)
{
    int32_t count = (int32_t)read_u32(&decoder->reader);

    if (count <= 0)
        return 0;
    if ((size_t)count > MIN(decoder->values_left, decoder->reader.left) || decoder->depth >= DEPTH_MAX) {
        reader_fail(&decoder->reader);
        return 0;
    }
    decoder->values_left -= (size_t)count;
    return (size_t)count;
}

static struct props read_map(struct decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    size_t count = read_count(decoder);
    struct property *items = arena_alloc(decoder->arena, count * sizeof(*items));

    decoder->depth++;
    for (size_t i = 0; i < count && !reader->failed; i++) {
        items[i].name = ow_narrow_in(decoder->arena, read_bytes(reader, read_u16(reader)));
        items[i].value = read_value(decoder);
    }
    decoder->depth--;
    return (struct props){items, count};
}

static struct values read_list(struct decoder *decoder)
{
    size_t count = read_count(decoder);
    struct value *items = arena_alloc(decoder->arena, count * sizeof(*items));

    decoder->depth++;
    for (size_t i = 0; i < count && !decoder->reader.failed; i++)
        items[i] = read_value(decoder);
    decoder->depth--;
    return (struct values){items, count};
}

static struct value read_value(struct decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    uint8_t tag = read_u8(reader);
    struct value value;

    switch (tag) {
    case TAG_STRING:
        return value_string(ow_narrow_in(decoder->arena, read_bytes(reader, read_u16(reader))));
    case TAG_BIG_STRING:
        return value_string(ow_narrow_in(decoder->arena, read_counted(reader)));
    case TAG_MAP:
        return (struct value){.type = VALUE_MAP, .map = read_map(decoder)};
    case TAG_LIST:
        return (struct value){.type = VALUE_LIST, .list = read_list(decoder)};
    default:
        jms_read_primitive(reader, primitives, tag, &value);
        return value;
    }
}

bool ow_decode_map(struct str bytes, size_t limit, struct arena *arena, struct props *map_r)
{
    struct decoder decoder = {reader_make(bytes), arena, .values_left = limit};

    *map_r = bytes.len > 0 ? read_map(&decoder) : (struct props){0};
    return !decoder.reader.failed && decoder.reader.left == 0;
}

bool ow_decode_stream(struct str bytes, size_t limit, struct arena *arena, struct values *items_r)
{
    struct decoder decoder = {reader_make(bytes), arena, .values_left = limit, .depth = 1};
    struct buf items = {0};

    while (decoder.reader.left > 0 && decoder.values_left > 0) {
        decoder.values_left--;

        struct value item = read_value(&decoder);

        buf_put(&items, &item, sizeof(item));
    }

    struct value *copy = arena_alloc(arena, items.len);

    if (items.len > 0)
        memcpy(copy, items.data, items.len);
    *items_r = (struct values){copy, items.len / sizeof(*copy)};
    buf_free(&items);
    return !decoder.reader.failed && decoder.reader.left == 0;
}

static void put_text(struct buf *out, struct str text, bool modified)
{
    bool big = text.len >= BIG_STRING_MIN;

    buf_put_u8(out, big ? TAG_BIG_STRING : TAG_STRING);
    if (big && modified) {
        size_t start = buf_begin_counted(out);

        ow_widen(out, text);
        buf_end_counted(out, start);
    } else if (big) {
        buf_put_counted(out, text);
    } else if (modified) {
        ow_put_utf(out, text);
    } else {
        buf_put_u16(out, (uint16_t)text.len);
        buf_put_str(out, text);
    }
}

static void put_scalar(struct buf *out, const struct value *value, bool modified)
{
    struct buf text = {0};

    if (jms_put_primitive(out, primitives, value))
        return;
    put_text(out, jms_text_of(value, &text), modified);
    buf_free(&text);
}

static void put_value(struct buf *out, const struct value *value, bool modified)
{
    if (value->type == VALUE_MAP) {
        buf_put_u8(out, TAG_MAP);
        buf_put_u32(out, (uint32_t)value->map.count);
        for (size_t i = 0; i < value->map.count; i++) {
            ow_put_utf(out, value->map.items[i].name);
            put_value(out, &value->map.items[i].value, true);
        }
    } else if (value->type == VALUE_LIST) {
        buf_put_u8(out, TAG_LIST);
        buf_put_u32(out, (uint32_t)value->list.count);
        for (size_t i = 0; i < value->list.count; i++)
            put_value(out, &value->list.items[i], true);
    } else {
        put_scalar(out, value, modified);
    }
}

/* The client writes an outermost map's strings in the modified form, but reads them as plain UTF-8. */
void ow_put_entry(struct buf *out, struct str name, const struct value *value)
{
    ow_put_utf(out, name);
    put_value(out, value, false);
}

void ow_put_map(struct buf *out, struct props map)
{
    buf_put_u32(out, (uint32_t)map.count);
    for (size_t i = 0; i < map.count; i++)
        ow_put_entry(out, map.items[i].name, &map.items[i].value);
}

void ow_put_stream(struct buf *out, struct values items)
{
    for (size_t i = 0; i < items.count; i++)
        put_scalar(out, &items.items[i], true);
}
