#include "protocol/jms.h"

struct str jms_prefix(enum destination_kind kind)
{
    switch (kind) {
    case DESTINATION_TOPIC:
        return STR("topic://");
    case DESTINATION_TEMPORARY_QUEUE:
        return STR("temp-queue://");
    case DESTINATION_TEMPORARY_TOPIC:
        return STR("temp-topic://");
    default:
        return STR("queue://");
    }
}

struct str jms_strip_prefix(struct str name, enum destination_kind *kind)
{
    for (enum destination_kind each = DESTINATION_QUEUE; each <= DESTINATION_TEMPORARY_TOPIC; each++) {
        if (str_starts(name, jms_prefix(each))) {
            *kind = each;
            return str_skip(name, jms_prefix(each).len);
        }
    }
    return name;
}

enum value_type jms_type_of(const struct value *value)
{
    switch (value->type) {
    case VALUE_UBYTE:
        return VALUE_SHORT;
    case VALUE_USHORT:
        return VALUE_INT;
    case VALUE_UINT:
    case VALUE_ULONG:
    case VALUE_TIMESTAMP:
        return VALUE_LONG;
    case VALUE_CHAR:
        return value->integer > UINT16_MAX ? VALUE_STRING : VALUE_CHAR;
    case VALUE_SYMBOL:
    case VALUE_UUID:
    case VALUE_LIST:
    case VALUE_MAP:
        return VALUE_STRING;
    default:
        return value->type;
    }
}

static int64_t read_integer(struct reader *reader, enum value_type type)
{
    switch (type) {
    case VALUE_BOOL:
        return read_u8(reader) != 0;
    case VALUE_BYTE:
        return (int64_t)(read_u8(reader) ^ 0x80U) - 0x80;
    case VALUE_SHORT:
        return (int16_t)read_u16(reader);
    case VALUE_CHAR:
        return read_u16(reader);
    case VALUE_INT:
        return (int32_t)read_u32(reader);
    default:
        ASSERT(type == VALUE_LONG);
        return (int64_t)read_u64(reader);
    }
}

void jms_read_primitive(struct reader *reader, const struct jms_tag tags[JMS_PRIMITIVE_COUNT], uint8_t tag,
                        struct value *value_r)
{
    size_t i = 0;

    while (i < JMS_PRIMITIVE_COUNT && tags[i].tag != tag)
        i++;
    *value_r = (struct value){.type = i < JMS_PRIMITIVE_COUNT ? tags[i].type : VALUE_NULL};
    if (i == JMS_PRIMITIVE_COUNT)
        reader_fail(reader);
    else if (value_r->type == VALUE_BYTES)
        value_r->bytes = read_counted(reader);
    else if (value_r->type == VALUE_FLOAT)
        value_r->real = read_float(reader);
    else if (value_r->type == VALUE_DOUBLE)
        value_r->real = read_double(reader);
    else if (value_r->type != VALUE_NULL)
        value_r->integer = read_integer(reader, value_r->type);
}

static void put_untagged(struct buf *out, enum value_type type, const struct value *value)
{
    switch (type) {
    case VALUE_BOOL:
        buf_put_u8(out, value->integer != 0);
        break;
    case VALUE_BYTE:
        buf_put_u8(out, (uint8_t)value->integer);
        break;
    case VALUE_SHORT:
    case VALUE_CHAR:
        buf_put_u16(out, (uint16_t)value->integer);
        break;
    case VALUE_INT:
        buf_put_u32(out, (uint32_t)value->integer);
        break;
    case VALUE_LONG:
        buf_put_u64(out, (uint64_t)value->integer);
        break;
    case VALUE_FLOAT:
        buf_put_float(out, (float)value->real);
        break;
    case VALUE_DOUBLE:
        buf_put_double(out, value->real);
        break;
    case VALUE_BYTES:
        buf_put_counted(out, value->bytes);
        break;
    default:
        ASSERT(type == VALUE_NULL);
    }
}

bool jms_put_primitive(struct buf *out, const struct jms_tag tags[JMS_PRIMITIVE_COUNT],
                       const struct value *value)
{
    enum value_type type = jms_type_of(value);

    for (size_t i = 0; i < JMS_PRIMITIVE_COUNT; i++) {
        if (tags[i].type == type) {
            buf_put_u8(out, tags[i].tag);
            put_untagged(out, type, value);
            return true;
        }
    }
    return false;
}

struct str jms_text_of(const struct value *value, struct buf *scratch)
{
    if (value_is_text(value))
        return value->bytes;
    value_format(scratch, value);
    return buf_str(scratch);
}
