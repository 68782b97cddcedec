#include "message/value.h"

#include "base/map.h"
#include "base/utf.h"
#include "base/uuid.h"

/* Up to this many names, searching costs less than building a table. */
#define PROPS_SEARCH_MAX 16

static bool is_real(const struct value *value)
{
    return value->type == VALUE_FLOAT || value->type == VALUE_DOUBLE;
}

static bool is_scalar(const struct value *value)
{
    return value->type < VALUE_STRING;
}

static bool has_bytes(const struct value *value)
{
    return value->type >= VALUE_STRING && value->type <= VALUE_UUID;
}

/* A ulong of 2^63 or more, which `integer` shows as negative. */
static bool is_huge(const struct value *value)
{
    return value->type == VALUE_ULONG && value->integer < 0;
}

static bool values_equal(struct values a, struct values b)
{
    for (size_t i = 0; a.count == b.count && i < a.count; i++) {
        if (!value_equal(&a.items[i], &b.items[i]))
            return false;
    }
    return a.count == b.count;
}

bool value_equal(const struct value *a, const struct value *b)
{
    if (value_is_integer(a) && value_is_integer(b))
        return a->integer == b->integer && is_huge(a) == is_huge(b);
    if (is_real(a) && is_real(b))
        return a->real == b->real;
    if (has_bytes(a) && has_bytes(b))
        return str_eq(a->bytes, b->bytes) && (a->type == VALUE_UUID) == (b->type == VALUE_UUID);
    if (a->type != b->type)
        return false;
    if (a->type == VALUE_LIST)
        return values_equal(a->list, b->list);
    if (a->type == VALUE_MAP)
        return props_equal(a->map, b->map);
    return a->type == VALUE_NULL || a->integer == b->integer;
}

/* Whether every name of `part` is in `whole`, and, if asked, with an equal value. */
static bool props_within(struct props part, struct props whole, bool compare)
{
    bool indexed = whole.count > PROPS_SEARCH_MAX;
    struct map index = {0};
    bool within = true;

    for (size_t i = whole.count; indexed && i-- > 0;)
        map_put(&index, whole.items[i].name, (void *)&whole.items[i].value);
    for (size_t i = 0; within && i < part.count; i++) {
        const struct property *item = &part.items[i];
        const struct value *other = indexed ? map_get(&index, item->name) : props_get(whole, item->name);

        within = other != NULL && (!compare || value_equal(&item->value, other));
    }
    map_free(&index);
    return within;
}

bool props_equal(struct props a, struct props b)
{
    return a.count == b.count && props_within(a, b, true) && props_within(b, a, false);
}

bool value_to_int(const struct value *value, int64_t *integer_r)
{
    if (value == NULL)
        return false;
    if (value_is_text(value))
        return str_to_int(str_trim(value->bytes), integer_r);
    if (!value_is_integer(value) || is_huge(value))
        return false;
    *integer_r = value->integer;
    return true;
}

bool value_to_bool(const struct value *value, bool *boolean_r)
{
    if (value != NULL && value->type == VALUE_BOOL) {
        *boolean_r = value->integer != 0;
        return true;
    }
    if (value == NULL || !value_is_text(value))
        return false;
    bool yes = str_is_nocase(value->bytes, "true");

    if (!yes && !str_is_nocase(value->bytes, "false"))
        return false;
    *boolean_r = yes;
    return true;
}

/* The bytes that follow the type, where their number is fixed. */
static const uint8_t widths[VALUE_MAP + 1] = {
    [VALUE_BOOL] = 1,   [VALUE_BYTE] = 1,         [VALUE_SHORT] = 2,  [VALUE_INT] = 4,
    [VALUE_LONG] = 8,   [VALUE_UBYTE] = 1,        [VALUE_USHORT] = 2, [VALUE_UINT] = 4,
    [VALUE_ULONG] = 8,  [VALUE_TIMESTAMP] = 8,    [VALUE_CHAR] = 4,   [VALUE_FLOAT] = 4,
    [VALUE_DOUBLE] = 8, [VALUE_UUID] = UUID_SIZE,
};

static void put_integer(struct buf *buf, int64_t integer, size_t width)
{
    if (width == 0)
        return;
    buf_put_u64(buf, (uint64_t)integer << (8 * (sizeof(integer) - width)));
    buf->len -= sizeof(integer) - width;
}

static void values_encode(struct buf *buf, struct values values);

static ALWAYS_INLINE void put_value(struct buf *buf, const struct value *value)
{
    buf_put_u8(buf, (uint8_t)value->type);
    switch (value->type) {
    case VALUE_BOOL:
        buf_put_u8(buf, value->integer != 0);
        break;
    case VALUE_FLOAT:
        buf_put_float(buf, (float)value->real);
        break;
    case VALUE_DOUBLE:
        buf_put_double(buf, value->real);
        break;
    case VALUE_STRING:
    case VALUE_SYMBOL:
    case VALUE_BYTES:
        buf_put_counted(buf, value->bytes);
        break;
    case VALUE_UUID:
        ASSERT(value->bytes.len == UUID_SIZE);
        buf_put_str(buf, value->bytes);
        break;
    case VALUE_LIST:
        values_encode(buf, value->list);
        break;
    case VALUE_MAP:
        props_encode(buf, value->map);
        break;
    default:
        put_integer(buf, value->integer, widths[value->type]);
    }
}

void value_encode(struct buf *buf, const struct value *value)
{
    put_value(buf, value);
}

static void values_encode(struct buf *buf, struct values values)
{
    buf_put_u32(buf, (uint32_t)values.count);
    for (size_t i = 0; i < values.count; i++)
        value_encode(buf, &values.items[i]);
}

void props_encode(struct buf *buf, struct props props)
{
    buf_put_u32(buf, (uint32_t)props.count);
    for (size_t i = 0; i < props.count; i++) {
        buf_put_counted(buf, props.items[i].name);
        put_value(buf, &props.items[i].value);
    }
}

static void skip_value(struct reader *reader, unsigned depth, bool strict);

static void skip_items(struct reader *reader, bool named, unsigned depth, bool strict)
{
    if (depth > VALUE_DEPTH_MAX)
        reader_fail(reader);
    for (uint32_t left = read_u32(reader); left > 0 && !reader->failed; left--) {
        if (named)
            read_counted_text(reader, strict);
        skip_value(reader, depth, strict);
    }
}

static void skip_value(struct reader *reader, unsigned depth, bool strict)
{
    uint8_t type = read_u8(reader);

    if (type >= VALUE_STRING && type <= VALUE_BYTES)
        read_counted_text(reader, strict && type != VALUE_BYTES);
    else if (type == VALUE_LIST || type == VALUE_MAP)
        skip_items(reader, type == VALUE_MAP, depth + 1, strict);
    else if (type > VALUE_MAP || (strict && type == VALUE_CHAR && read_u32(reader) > 0x10FFFF))
        reader_fail(reader);
    else if (!strict || type != VALUE_CHAR)
        read_bytes(reader, widths[type]);
}

void value_check(struct reader *reader)
{
    skip_value(reader, 0, true);
}

void props_check(struct reader *reader)
{
    skip_items(reader, true, 0, true);
}

static int64_t take_integer(struct reader *reader, enum value_type type)
{
    unsigned bits = 8U * widths[type];
    uint64_t number = 0;

    for (unsigned i = 0; i < widths[type]; i++)
        number = number << 8 | read_u8(reader);
    if (type >= VALUE_BYTE && type <= VALUE_INT && number >> (bits - 1) != 0)
        number |= UINT64_MAX << bits;
    return type == VALUE_BOOL ? number != 0 : (int64_t)number;
}

/* The take_ functions read only what the skip_ functions have passed, so that every count is backed by
 * bytes before memory is spent on it. */
static void take_value(struct reader *reader, struct arena *arena, struct value *value_r);

static struct values take_values(struct reader *reader, struct arena *arena)
{
    size_t count = read_u32(reader);
    struct value *items = count > 0 ? arena_alloc(arena, count * sizeof(*items)) : NULL;

    for (size_t i = 0; i < count; i++)
        take_value(reader, arena, &items[i]);
    return (struct values){items, count};
}

static struct props take_props(struct reader *reader, struct arena *arena)
{
    size_t count = read_u32(reader);
    struct property *items = count > 0 ? arena_alloc(arena, count * sizeof(*items)) : NULL;

    for (size_t i = 0; i < count; i++) {
        items[i].name = read_counted(reader);
        take_value(reader, arena, &items[i].value);
    }
    return (struct props){items, count};
}

static void take_value(struct reader *reader, struct arena *arena, struct value *value_r)
{
    value_r->type = read_u8(reader);
    if (value_r->type == VALUE_FLOAT)
        value_r->real = read_float(reader);
    else if (value_r->type == VALUE_DOUBLE)
        value_r->real = read_double(reader);
    else if (value_r->type == VALUE_UUID)
        value_r->bytes = read_bytes(reader, UUID_SIZE);
    else if (has_bytes(value_r))
        value_r->bytes = read_counted(reader);
    else if (value_r->type == VALUE_LIST)
        value_r->list = take_values(reader, arena);
    else if (value_r->type == VALUE_MAP)
        value_r->map = take_props(reader, arena);
    else
        value_r->integer = take_integer(reader, value_r->type);
}

struct value value_decode(struct reader *reader, struct arena *arena)
{
    struct reader start = *reader;
    struct value value = {0};

    skip_value(reader, 0, false);
    if (!reader->failed)
        take_value(&start, arena, &value);
    return value;
}

struct props props_decode(struct reader *reader, struct arena *arena)
{
    struct reader start = *reader;

    skip_items(reader, true, 0, false);
    return reader->failed ? (struct props){0} : take_props(&start, arena);
}

/* An array may need padding before it. */
static size_t array_bytes(size_t count, size_t item_size)
{
    return count > 0 ? count * item_size + _Alignof(struct value) - 1 : 0;
}

static ALWAYS_INLINE size_t value_copy_bytes(const struct value *value)
{
    if (is_scalar(value))
        return 0;
    if (has_bytes(value))
        return value->bytes.len + 1;
    return value->type == VALUE_MAP ? props_copy_bytes(value->map) : values_copy_bytes(value->list);
}

size_t values_copy_bytes(struct values values)
{
    size_t bytes = array_bytes(values.count, sizeof(*values.items));

    for (size_t i = 0; i < values.count; i++)
        bytes += value_copy_bytes(&values.items[i]);
    return bytes;
}

size_t props_copy_bytes(struct props props)
{
    size_t bytes = array_bytes(props.count, sizeof(*props.items));

    for (size_t i = 0; i < props.count; i++)
        bytes += props.items[i].name.len + 1 + value_copy_bytes(&props.items[i].value);
    return bytes;
}

static void *take_array(char **room, size_t count, size_t item_size)
{
    if (count == 0)
        return NULL;
    char *items = *room + -(uintptr_t)*room % _Alignof(struct value);

    *room = items + count * item_size;
    return items;
}

static ALWAYS_INLINE struct str copy_terminated(char **room, struct str text)
{
    struct str copy = str_copy_to(room, text);

    *(*room)++ = '\0';
    return copy;
}

static ALWAYS_INLINE void value_copy_to(char **room, const struct value *value, struct value *copy_r)
{
    copy_r->type = value->type;
    if (is_scalar(value))
        copy_r->integer = value->integer; /* or the bits of `real` */
    else if (has_bytes(value))
        copy_r->bytes = copy_terminated(room, value->bytes);
    else if (value->type == VALUE_MAP)
        copy_r->map = props_copy_to(room, value->map);
    else
        copy_r->list = values_copy_to(room, value->list);
}

struct values values_copy_to(char **room, struct values values)
{
    struct value *items = take_array(room, values.count, sizeof(*items));

    for (size_t i = 0; i < values.count; i++)
        value_copy_to(room, &values.items[i], &items[i]);
    return (struct values){items, values.count};
}

struct props props_copy_to(char **room, struct props props)
{
    struct property *items = take_array(room, props.count, sizeof(*items));

    for (size_t i = 0; i < props.count; i++) {
        items[i].name = copy_terminated(room, props.items[i].name);
        value_copy_to(room, &props.items[i].value, &items[i].value);
    }
    return (struct props){items, props.count};
}

struct props props_copy(struct props props, struct arena *arena)
{
    if (props.count == 0)
        return (struct props){0};
    char *room = arena_alloc(arena, props_copy_bytes(props));

    return props_copy_to(&room, props);
}
