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

static struct value read_untagged(struct reader *reader, enum value_type type)
{
    switch (type) {
    case VALUE_NULL:
        return (struct value){.type = type};
    case VALUE_BOOL:
        return value_integer(type, read_u8(reader) != 0);
    case VALUE_BYTE:
        return value_integer(type, (int8_t)read_u8(reader));
    case VALUE_SHORT:
        return value_integer(type, (int16_t)read_u16(reader));
    case VALUE_CHAR:
        return value_integer(type, read_u16(reader));
    case VALUE_INT:
        return value_integer(type, (int32_t)read_u32(reader));
    case VALUE_LONG:
        return value_integer(type, (int64_t)read_u64(reader));
    case VALUE_FLOAT:
        return (struct value){.type = type, .real = read_float(reader)};
    case VALUE_DOUBLE:
        return (struct value){.type = type, .real = read_double(reader)};
    default:
        ASSERT(type == VALUE_BYTES);
        return (struct value){.type = type, .bytes = read_counted(reader)};
    }
}

struct value jms_read_primitive(struct reader *reader, const struct jms_tag tags[JMS_PRIMITIVE_COUNT],
                                uint8_t tag)
{
    for (size_t i = 0; i < JMS_PRIMITIVE_COUNT; i++) {
        if (tags[i].tag == tag)
            return read_untagged(reader, tags[i].type);
    }
    reader_fail(reader);
    return (struct value){.type = VALUE_NULL};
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
