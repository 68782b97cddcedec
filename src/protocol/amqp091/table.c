/* Field tables, with the types that RabbitMQ and its clients use. The specification's own differ. */
#include "base/utf.h"
#include "protocol/amqp091/wire.h"

/* For a type of fixed width; -1 for any other. */
static int field_width(uint8_t type)
{
    switch (type) {
    case 'V':
        return 0;
    case 't':
    case 'b':
    case 'B':
        return 1;
    case 's':
    case 'u':
        return 2;
    case 'I':
    case 'i':
    case 'f':
        return 4;
    case 'D':
        return 5;
    case 'l':
    case 'L':
    case 'd':
    case 'T':
        return 8;
    default:
        return -1;
    }
}

/* The bytes of a value, without any length. */
static struct str read_value_bytes(struct reader *reader, uint8_t type)
{
    int width = field_width(type);

    if (width >= 0)
        return read_bytes(reader, (uint64_t)width);
    if (type != 'S' && type != 'x' && type != 'A' && type != 'F')
        reader_fail(reader);
    return read_counted(reader);
}

static void check_fields(struct reader *reader, bool named, unsigned depth, char *writable);

/* `writable` is NULL, or the start of the memory that is being read. */
static void check_field(struct reader *reader, unsigned depth, char *writable)
{
    const char *start = reader->at;
    uint8_t type = read_u8(reader);
    struct reader inner = reader_make(read_value_bytes(reader, type));

    if (type == 'L' && writable != NULL)
        writable[start - writable] = 'l';
    if (type != 'A' && type != 'F')
        return;
    if (depth == AMQP091_DEPTH_MAX)
        reader_fail(&inner);
    check_fields(&inner, type == 'F', depth + 1, writable);
    if (inner.failed)
        reader_fail(reader);
}

static void check_fields(struct reader *reader, bool named, unsigned depth, char *writable)
{
    while (reader->left > 0) {
        ASSERT(reader->at != NULL);
        if (named)
            amqp091_read_short(reader);
        check_field(reader, depth, writable);
    }
}

bool amqp091_table_next(struct reader *table, struct amqp091_entry *entry_r)
{
    const char *start = table->at;

    if (table->left == 0)
        return false;
    entry_r->name = amqp091_read_short(table);

    const char *field = table->at;

    check_field(table, 0, NULL);
    entry_r->field = str_make(field, (size_t)(table->at - field));
    entry_r->encoded = str_make(start, (size_t)(table->at - start));
    return !table->failed;
}

bool amqp091_table_normalise(char *table, size_t length)
{
    struct reader reader = reader_make(str_make(table, length));

    check_fields(&reader, true, 0, table);
    return !reader.failed;
}

struct str amqp091_as_text(struct str bytes, struct arena *arena)
{
    struct buf text = {0};

    if (utf8_valid(bytes))
        return bytes;
    utf8_put_printable(&text, bytes);
    bytes = arena_str(arena, buf_str(&text));
    buf_free(&text);
    return bytes;
}

static struct value read_field(struct reader *reader, struct arena *arena);

static size_t count_fields(struct str bytes, bool named)
{
    size_t count = 0;

    for (struct reader reader = reader_make(bytes); reader.left > 0; count++) {
        if (named)
            amqp091_read_short(&reader);
        read_value_bytes(&reader, read_u8(&reader));
    }
    return count;
}

static struct props read_entries(struct str bytes, struct arena *arena)
{
    struct reader reader = reader_make(bytes);
    size_t count = count_fields(bytes, true);
    struct property *items = count > 0 ? arena_alloc(arena, count * sizeof(*items)) : NULL;

    for (size_t i = 0; i < count; i++) {
        items[i].name = amqp091_as_text(amqp091_read_short(&reader), arena);
        items[i].value = read_field(&reader, arena);
    }
    return (struct props){items, count};
}

static struct values read_array(struct str bytes, struct arena *arena)
{
    struct reader reader = reader_make(bytes);
    size_t count = count_fields(bytes, false);
    struct value *items = count > 0 ? arena_alloc(arena, count * sizeof(*items)) : NULL;

    for (size_t i = 0; i < count; i++)
        items[i] = read_field(&reader, arena);
    return (struct values){items, count};
}

/* The neutral form has no decimals. */
static struct value read_decimal(struct reader *reader)
{
    double divisor = 1;

    for (uint8_t places = read_u8(reader); places > 0; places--)
        divisor *= 10;
    return (struct value){.type = VALUE_DOUBLE, .real = (int32_t)read_u32(reader) / divisor};
}

static struct value read_timestamp(struct reader *reader)
{
    uint64_t seconds = read_u64(reader);

    return value_integer(VALUE_TIMESTAMP, (int64_t)MIN(seconds, (uint64_t)INT64_MAX / 1000) * 1000);
}

/* The bytes have been checked. */
static struct value read_field(struct reader *reader, struct arena *arena)
{
    uint8_t type = read_u8(reader);
    struct str bytes = read_value_bytes(reader, type);
    struct reader value = reader_make(bytes);

    switch (type) {
    case 't':
        return value_integer(VALUE_BOOL, read_u8(&value) != 0);
    case 'b':
        return value_integer(VALUE_BYTE, (int8_t)read_u8(&value));
    case 'B':
        return value_integer(VALUE_UBYTE, read_u8(&value));
    case 's':
        return value_integer(VALUE_SHORT, (int16_t)read_u16(&value));
    case 'u':
        return value_integer(VALUE_USHORT, read_u16(&value));
    case 'I':
        return value_integer(VALUE_INT, (int32_t)read_u32(&value));
    case 'i':
        return value_integer(VALUE_UINT, read_u32(&value));
    case 'l':
    case 'L':
        return value_integer(VALUE_LONG, (int64_t)read_u64(&value));
    case 'T':
        return read_timestamp(&value);
    case 'f':
        return (struct value){.type = VALUE_FLOAT, .real = read_float(&value)};
    case 'd':
        return (struct value){.type = VALUE_DOUBLE, .real = read_double(&value)};
    case 'D':
        return read_decimal(&value);
    case 'S':
    case 'x':
        return (struct value){.type = type == 'S' && utf8_valid(bytes) ? VALUE_STRING : VALUE_BYTES,
                              .bytes = bytes};
    case 'A':
        return (struct value){.type = VALUE_LIST, .list = read_array(bytes, arena)};
    case 'F':
        return (struct value){.type = VALUE_MAP, .map = read_entries(bytes, arena)};
    default:
        return (struct value){.type = VALUE_NULL};
    }
}

struct value amqp091_field_decode(struct str field, struct arena *arena)
{
    struct reader reader = reader_make(field);

    return read_field(&reader, arena);
}

bool amqp091_table_decode(struct str table, struct arena *arena, struct props *props_r)
{
    struct reader reader = reader_make(table);

    check_fields(&reader, true, 0, NULL);
    if (reader.failed)
        return false;
    *props_r = read_entries(table, arena);
    return true;
}

static void put_integer(struct buf *out, uint8_t type, int64_t integer)
{
    buf_put_u8(out, type);
    for (int i = field_width(type); i-- > 0;)
        buf_put_u8(out, (uint8_t)((uint64_t)integer >> (8 * i)));
}

static void put_as_text(struct buf *out, const struct value *value)
{
    buf_put_u8(out, 'S');

    size_t start = buf_begin_counted(out);

    value_format(out, value);
    buf_end_counted(out, start);
}

static void put_field(struct buf *out, const struct value *value);

static void put_array(struct buf *out, struct values list)
{
    size_t start = buf_begin_counted(out);

    for (size_t i = 0; i < list.count; i++)
        put_field(out, &list.items[i]);
    buf_end_counted(out, start);
}

static void put_field(struct buf *out, const struct value *value)
{
    static const uint8_t integer_types[] = {
        [VALUE_NULL] = 'V', [VALUE_BOOL] = 't',  [VALUE_BYTE] = 'b',   [VALUE_SHORT] = 's', [VALUE_INT] = 'I',
        [VALUE_LONG] = 'l', [VALUE_UBYTE] = 'B', [VALUE_USHORT] = 'u', [VALUE_UINT] = 'i',
    };

    if (value->type <= VALUE_UINT) {
        put_integer(out, integer_types[value->type], value->integer);
    } else if (value->type == VALUE_ULONG && value->integer >= 0) {
        put_integer(out, 'l', value->integer);
    } else if (value->type == VALUE_TIMESTAMP) {
        put_integer(out, 'T', MAX(value->integer, 0) / 1000);
    } else if (value->type == VALUE_FLOAT) {
        buf_put_u8(out, 'f');
        buf_put_float(out, (float)value->real);
    } else if (value->type == VALUE_DOUBLE) {
        buf_put_u8(out, 'd');
        buf_put_double(out, value->real);
    } else if (value->type == VALUE_BYTES) {
        buf_put_u8(out, 'x');
        buf_put_counted(out, value->bytes);
    } else if (value->type == VALUE_LIST) {
        buf_put_u8(out, 'A');
        put_array(out, value->list);
    } else if (value->type == VALUE_MAP) {
        buf_put_u8(out, 'F');
        amqp091_put_table(out, value->map);
    } else {
        put_as_text(out, value);
    }
}

void amqp091_put_entry(struct buf *out, struct str name, const struct value *value)
{
    amqp091_put_short(out, name);
    put_field(out, value);
}

void amqp091_put_table(struct buf *out, struct props props)
{
    size_t start = buf_begin_counted(out);

    for (size_t i = 0; i < props.count; i++)
        amqp091_put_entry(out, props.items[i].name, &props.items[i].value);
    buf_end_counted(out, start);
}
