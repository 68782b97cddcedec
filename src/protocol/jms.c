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
