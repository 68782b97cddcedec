#include "protocol/amqp/types.h"

#include "base/utf.h"

#define APACHE_NO_LOCAL 0x0000468C00000003
#define APACHE_SELECTOR 0x0000468C00000004

static const struct {
    const char *name;
    enum amqp_descriptor descriptor;
} descriptor_names[] = {
    {"amqp:open:list", AMQP_OPEN},
    {"amqp:begin:list", AMQP_BEGIN},
    {"amqp:attach:list", AMQP_ATTACH},
    {"amqp:flow:list", AMQP_FLOW},
    {"amqp:transfer:list", AMQP_TRANSFER},
    {"amqp:disposition:list", AMQP_DISPOSITION},
    {"amqp:detach:list", AMQP_DETACH},
    {"amqp:end:list", AMQP_END},
    {"amqp:close:list", AMQP_CLOSE},
    {"amqp:error:list", AMQP_ERROR},
    {"amqp:received:list", AMQP_RECEIVED},
    {"amqp:accepted:list", AMQP_ACCEPTED},
    {"amqp:rejected:list", AMQP_REJECTED},
    {"amqp:released:list", AMQP_RELEASED},
    {"amqp:modified:list", AMQP_MODIFIED},
    {"amqp:source:list", AMQP_SOURCE},
    {"amqp:target:list", AMQP_TARGET},
    {"amqp:coordinator:list", AMQP_COORDINATOR},
    {"amqp:declare:list", AMQP_DECLARE},
    {"amqp:discharge:list", AMQP_DISCHARGE},
    {"amqp:declared:list", AMQP_DECLARED},
    {"amqp:transactional-state:list", AMQP_TRANSACTIONAL_STATE},
    {"amqp:sasl-init:list", AMQP_SASL_INIT},
    {"amqp:sasl-response:list", AMQP_SASL_RESPONSE},
    {"amqp:header:list", AMQP_HEADER},
    {"amqp:delivery-annotations:map", AMQP_DELIVERY_ANNOTATIONS},
    {"amqp:message-annotations:map", AMQP_MESSAGE_ANNOTATIONS},
    {"amqp:properties:list", AMQP_PROPERTIES},
    {"amqp:application-properties:map", AMQP_APPLICATION_PROPERTIES},
    {"amqp:data:binary", AMQP_DATA},
    {"amqp:amqp-sequence:list", AMQP_SEQUENCE},
    {"amqp:amqp-value:*", AMQP_VALUE},
    {"amqp:footer:map", AMQP_FOOTER},
    {"apache.org:no-local-filter:list", AMQP_NO_LOCAL_FILTER},
    {"apache.org:selector-filter:string", AMQP_SELECTOR_FILTER},
};

static void set_integer(struct amqp_item *item, enum value_type type, int64_t integer)
{
    item->type = type;
    item->integer = integer;
}

static void set_bytes(struct amqp_item *item, enum value_type type, struct str bytes)
{
    item->type = type;
    item->bytes = bytes;
}

static ALWAYS_INLINE void read_compound(struct reader *reader, struct amqp_item *item, enum value_type type,
                                        bool wide)
{
    struct reader inner = reader_make(read_bytes(reader, wide ? read_u32(reader) : read_u8(reader)));

    item->count = wide ? read_u32(&inner) : read_u8(&inner);
    if (inner.failed || (type == VALUE_MAP && item->count % 2 != 0))
        reader_fail(reader);
    set_bytes(item, type, read_rest(&inner));
}

static int64_t read_signed_byte(struct reader *reader)
{
    return (int64_t)(read_u8(reader) ^ 0x80U) - 0x80;
}

/* What follows a format code. */
static ALWAYS_INLINE void read_payload(struct reader *reader, uint8_t code, struct amqp_item *item)
{
    item->code = code;
    /* clang-format off */
    switch (code) {
    case CODE_NULL: break;
    case CODE_TRUE: set_integer(item, VALUE_BOOL, 1); break;
    case CODE_FALSE: set_integer(item, VALUE_BOOL, 0); break;
    case CODE_BOOL: set_integer(item, VALUE_BOOL, read_u8(reader) != 0); break;
    case CODE_UBYTE: set_integer(item, VALUE_UBYTE, read_u8(reader)); break;
    case CODE_USHORT: set_integer(item, VALUE_USHORT, read_u16(reader)); break;
    case CODE_UINT0: set_integer(item, VALUE_UINT, 0); break;
    case CODE_UINT8: set_integer(item, VALUE_UINT, read_u8(reader)); break;
    case CODE_UINT: set_integer(item, VALUE_UINT, read_u32(reader)); break;
    case CODE_ULONG0: set_integer(item, VALUE_ULONG, 0); break;
    case CODE_ULONG8: set_integer(item, VALUE_ULONG, read_u8(reader)); break;
    case CODE_ULONG: set_integer(item, VALUE_ULONG, (int64_t)read_u64(reader)); break;
    case CODE_BYTE: set_integer(item, VALUE_BYTE, read_signed_byte(reader)); break;
    case CODE_SHORT: set_integer(item, VALUE_SHORT, (int16_t)read_u16(reader)); break;
    case CODE_INT8: set_integer(item, VALUE_INT, read_signed_byte(reader)); break;
    case CODE_INT: set_integer(item, VALUE_INT, (int32_t)read_u32(reader)); break;
    case CODE_LONG8: set_integer(item, VALUE_LONG, read_signed_byte(reader)); break;
    case CODE_LONG: set_integer(item, VALUE_LONG, (int64_t)read_u64(reader)); break;
    case CODE_CHAR: set_integer(item, VALUE_CHAR, read_u32(reader)); break;
    case CODE_TIMESTAMP: set_integer(item, VALUE_TIMESTAMP, (int64_t)read_u64(reader)); break;
    case CODE_FLOAT: set_integer(item, VALUE_FLOAT, read_u32(reader)); break;
    case CODE_DOUBLE: set_integer(item, VALUE_DOUBLE, (int64_t)read_u64(reader)); break;
    case CODE_DECIMAL32: set_bytes(item, VALUE_BYTES, read_bytes(reader, 4)); break;
    case CODE_DECIMAL64: set_bytes(item, VALUE_BYTES, read_bytes(reader, 8)); break;
    case CODE_DECIMAL128: set_bytes(item, VALUE_BYTES, read_bytes(reader, 16)); break;
    case CODE_UUID: set_bytes(item, VALUE_UUID, read_bytes(reader, 16)); break;
    case CODE_BINARY8: set_bytes(item, VALUE_BYTES, read_bytes(reader, read_u8(reader))); break;
    case CODE_BINARY32: set_bytes(item, VALUE_BYTES, read_bytes(reader, read_u32(reader))); break;
    case CODE_STRING8: set_bytes(item, VALUE_STRING, read_bytes(reader, read_u8(reader))); break;
    case CODE_STRING32: set_bytes(item, VALUE_STRING, read_bytes(reader, read_u32(reader))); break;
    case CODE_SYMBOL8: set_bytes(item, VALUE_SYMBOL, read_bytes(reader, read_u8(reader))); break;
    case CODE_SYMBOL32: set_bytes(item, VALUE_SYMBOL, read_bytes(reader, read_u32(reader))); break;
    case CODE_LIST0: item->type = VALUE_LIST; break;
    case CODE_LIST8: case CODE_ARRAY8: read_compound(reader, item, VALUE_LIST, false); break;
    case CODE_LIST32: case CODE_ARRAY32: read_compound(reader, item, VALUE_LIST, true); break;
    case CODE_MAP8: read_compound(reader, item, VALUE_MAP, false); break;
    case CODE_MAP32: read_compound(reader, item, VALUE_MAP, true); break;
    default: reader_fail(reader);
    }
    /* clang-format on */
}

static enum amqp_descriptor descriptor_of(const struct amqp_item *name)
{
    if (name->type == VALUE_ULONG) {
        if (name->integer >= AMQP_OPEN && name->integer <= AMQP_FOOTER)
            return (enum amqp_descriptor)name->integer;
        if (name->integer == APACHE_NO_LOCAL)
            return AMQP_NO_LOCAL_FILTER;
        if (name->integer == APACHE_SELECTOR)
            return AMQP_SELECTOR_FILTER;
    }
    for (size_t i = 0; name->type == VALUE_SYMBOL && i < COUNT_OF(descriptor_names); i++) {
        if (str_is(name->bytes, descriptor_names[i].name))
            return descriptor_names[i].descriptor;
    }
    return AMQP_FOREIGN;
}

static bool next_is_described(const struct reader *reader)
{
    return reader->left > 0 && reader->at[0] == CODE_DESCRIBED;
}

enum amqp_descriptor amqp_read_descriptor(struct reader *reader)
{
    if (!next_is_described(reader))
        return AMQP_UNDESCRIBED;
    struct amqp_item name = {0};

    read_u8(reader);
    read_payload(reader, read_u8(reader), &name);
    if (name.type == VALUE_LIST || name.type == VALUE_MAP)
        reader_fail(reader);
    return descriptor_of(&name);
}

/* A described value may be described again. */
static uint8_t read_code(struct reader *reader)
{
    for (unsigned depth = 0; depth < VALUE_DEPTH_MAX && next_is_described(reader); depth++)
        amqp_read_descriptor(reader);
    return read_u8(reader);
}

/* Takes all before the payload. Nearly every descriptor is a number of one byte. */
static ALWAYS_INLINE uint8_t read_constructor(struct reader *reader, enum amqp_descriptor *descriptor_r)
{
    const uint8_t *next = (const uint8_t *)reader->at;

    if (!next_is_described(reader))
        return read_u8(reader);
    if (reader->left > 3 && next[1] == CODE_ULONG8 && next[2] >= AMQP_OPEN && next[2] <= AMQP_FOOTER &&
        next[3] != CODE_DESCRIBED) {
        *descriptor_r = (enum amqp_descriptor)next[2];
        read_bytes(reader, 4);
        return next[3];
    }
    /* A copy, so that the caller's reader can stay in registers. */
    struct reader rest = *reader;

    *descriptor_r = amqp_read_descriptor(&rest);
    uint8_t code = read_code(&rest);

    *reader = rest;
    return code;
}

static ALWAYS_INLINE void read_item(struct reader *reader, struct amqp_item *item_r)
{
    const char *start = reader->at;

    *item_r = (struct amqp_item){0};
    read_payload(reader, read_constructor(reader, &item_r->descriptor), item_r);
    item_r->encoded = str_make(start, (size_t)(reader->at - start));
    if (reader->failed)
        *item_r = (struct amqp_item){0};
}

void amqp_read(struct reader *reader, struct amqp_item *item_r)
{
    read_item(reader, item_r);
}

void amqp_walk_array(struct amqp_walk *walk)
{
    walk->array_code = read_code(&walk->reader);
    if (walk->array_code < CODE_NULL)
        reader_fail(&walk->reader);
}

bool amqp_next(struct amqp_walk *walk, struct amqp_item *item_r)
{
    if (walk->left == 0)
        return false;
    walk->left--;
    if (walk->array_code == 0) {
        amqp_read(&walk->reader, item_r);
    } else {
        *item_r = (struct amqp_item){0};
        read_payload(&walk->reader, walk->array_code, item_r);
    }
    return !walk->reader.failed;
}

/* Elements without bytes of their own, of which a tiny array can claim billions. */
static bool walk_is_hollow(const struct amqp_walk *walk)
{
    return walk->array_code >= CODE_NULL && walk->array_code <= CODE_LIST0;
}

static bool check_at(const struct amqp_item *item, unsigned depth, uint64_t *count)
{
    ++*count;
    if (item->type == VALUE_STRING)
        return utf8_valid(item->bytes);
    if (item->type != VALUE_LIST && item->type != VALUE_MAP)
        return true;
    if (depth == VALUE_DEPTH_MAX)
        return false;
    if (item->count == 0 && item->bytes.len == 0)
        return true;
    struct amqp_walk walk = amqp_walk(item);
    struct amqp_item element;

    if (walk_is_hollow(&walk)) {
        *count += walk.left;
        walk.left = 0;
    }
    while (amqp_next(&walk, &element)) {
        if (!check_at(&element, depth + 1, count))
            return false;
    }
    return !walk.reader.failed && walk.reader.left == 0;
}

bool amqp_check(const struct amqp_item *item, uint64_t *count)
{
    return check_at(item, 0, count);
}

static struct str key_text(const struct amqp_item *key, struct arena *arena)
{
    if (amqp_is_text(key))
        return key->bytes;
    /* As text, keys within keys would be escaped once a level, and double in size each time. */
    bool compound = key->type == VALUE_LIST || key->type == VALUE_MAP;
    struct value value = {.type = VALUE_BYTES, .bytes = key->encoded};
    struct buf text = {0};

    if (!compound)
        value = amqp_to_value(key, arena);
    value_format(&text, &value);
    struct str copy = arena_str(arena, buf_str(&text));

    buf_free(&text);
    return copy;
}

static struct props map_to_props(const struct amqp_item *map, struct arena *arena)
{
    struct property *items = arena_alloc(arena, map->count / 2 * sizeof(*items));
    struct amqp_walk walk = amqp_walk(map);
    struct amqp_item key, value;
    size_t count = 0;

    while (amqp_next(&walk, &key) && amqp_next(&walk, &value))
        items[count++] = (struct property){key_text(&key, arena), amqp_to_value(&value, arena)};
    return (struct props){items, count};
}

static struct values list_to_values(const struct amqp_item *list, struct arena *arena)
{
    struct value *items = arena_alloc(arena, list->count * sizeof(*items));
    struct amqp_walk walk = amqp_walk(list);
    struct amqp_item element;
    size_t count = 0;

    while (amqp_next(&walk, &element))
        items[count++] = amqp_to_value(&element, arena);
    return (struct values){items, count};
}

struct value amqp_to_value(const struct amqp_item *item, struct arena *arena)
{
    struct value value = {.type = item->type};

    if (item->type == VALUE_MAP) {
        value.map = map_to_props(item, arena);
    } else if (item->type == VALUE_LIST) {
        value.list = list_to_values(item, arena);
    } else if (item->type >= VALUE_STRING) {
        value.bytes = item->bytes;
    } else if (item->type == VALUE_FLOAT) {
        uint32_t bits = (uint32_t)item->integer;
        float real;

        memcpy(&real, &bits, sizeof(real));
        value.real = real;
    } else if (item->type == VALUE_DOUBLE) {
        memcpy(&value.real, &item->integer, sizeof(value.real));
    } else {
        value.integer = item->integer;
    }
    return value;
}

bool amqp_map_get(const struct amqp_item *map, struct str key, struct amqp_item *value_r)
{
    if (map->type != VALUE_MAP)
        return false;
    struct amqp_walk walk = amqp_walk(map);
    struct amqp_item name;

    while (amqp_next(&walk, &name) && amqp_next(&walk, value_r)) {
        if (amqp_is_text(&name) && str_eq(name.bytes, key))
            return value_r->type != VALUE_NULL;
    }
    return false;
}

bool amqp_has_symbol(const struct amqp_item *symbols, struct str symbol)
{
    struct amqp_walk walk = amqp_walk(symbols);
    struct amqp_item element;

    if (amqp_is_text(symbols))
        return str_eq(symbols->bytes, symbol);
    while (amqp_next(&walk, &element) && amqp_is_text(&element)) {
        if (str_eq(element.bytes, symbol))
            return true;
    }
    return false;
}

void amqp_fields(const struct amqp_item *list, struct amqp_fields *fields_r)
{
    struct reader reader = reader_make(list->bytes);
    bool is_list = list->type == VALUE_LIST && list->code < CODE_ARRAY8;

    fields_r->count = is_list ? MIN(list->count, AMQP_FIELDS_MAX) : 0;
    for (unsigned i = 0; i < fields_r->count; i++)
        read_item(&reader, &fields_r->items[i]);
    fields_r->failed = reader.failed || (!is_list && list->type != VALUE_NULL);
}
