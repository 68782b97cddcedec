#include "protocol/openwire/wire.h"

struct str ow_read_string(struct reader *reader)
{
    return ow_read_bool(reader) ? read_bytes(reader, read_u16(reader)) : (struct str){0};
}

struct str ow_read_bytes(struct reader *reader)
{
    return ow_read_bool(reader) ? read_counted(reader) : (struct str){0};
}

/* The type of an object, which must lie in this range; or 0 if there is none. */
static uint8_t read_type(struct reader *reader, unsigned first, unsigned last)
{
    if (!ow_read_bool(reader))
        return 0;

    uint8_t type = read_u8(reader);

    if (type >= first && type <= last)
        return type;
    reader_fail(reader);
    return 0;
}

static struct ow_id read_id_fields(struct reader *reader, uint8_t type)
{
    struct ow_id id = {.type = type};

    if (type != 0)
        id.connection = ow_read_string(reader);
    if (type == OW_PRODUCER_ID)
        id.value = (int64_t)read_u64(reader);
    if (type >= OW_SESSION_ID && type <= OW_PRODUCER_ID)
        id.session = (int64_t)read_u64(reader);
    if (type == OW_CONSUMER_ID)
        id.value = (int64_t)read_u64(reader);
    return id;
}

struct ow_id ow_read_any_id(struct reader *reader)
{
    return read_id_fields(reader, read_type(reader, OW_CONNECTION_ID, OW_PRODUCER_ID));
}

struct ow_id ow_read_id(struct reader *reader, enum ow_type type)
{
    return read_id_fields(reader, read_type(reader, type, type));
}

struct ow_message_id ow_read_message_id(struct reader *reader)
{
    struct ow_message_id id = {.present = read_type(reader, OW_MESSAGE_ID, OW_MESSAGE_ID) != 0};

    if (id.present) {
        id.text = ow_read_string(reader);
        id.producer = ow_read_id(reader, OW_PRODUCER_ID);
        id.producer_sequence = (int64_t)read_u64(reader);
        id.broker_sequence = (int64_t)read_u64(reader);
    }
    return id;
}

struct ow_transaction_id ow_read_transaction_id(struct reader *reader)
{
    struct ow_transaction_id id = {.type = read_type(reader, OW_LOCAL_TRANSACTION_ID, OW_XA_TRANSACTION_ID)};

    if (id.type == OW_LOCAL_TRANSACTION_ID) {
        id.value = (int64_t)read_u64(reader);
        ow_read_id(reader, OW_CONNECTION_ID);
    } else if (id.type == OW_XA_TRANSACTION_ID) {
        id.xid.format = (int32_t)read_u32(reader);
        id.xid.global = ow_read_bytes(reader);
        id.xid.branch = ow_read_bytes(reader);
    }
    return id;
}

struct ow_destination ow_read_destination(struct reader *reader)
{
    uint8_t type = read_type(reader, OW_QUEUE, OW_QUEUE + DESTINATION_TEMPORARY_TOPIC - DESTINATION_QUEUE);

    if (type == 0)
        return (struct ow_destination){0};
    return (struct ow_destination){DESTINATION_QUEUE + type - OW_QUEUE, ow_read_string(reader)};
}

void ow_skip_broker_path(struct reader *reader)
{
    for (unsigned count = ow_read_bool(reader) ? read_u16(reader) : 0; count > 0 && !reader->failed; count--)
        ow_read_id(reader, OW_BROKER_ID);
}

void ow_put_command(struct buf *out, enum ow_type type)
{
    buf_put_u8(out, (uint8_t)type);
    buf_put_u32(out, 0); /* its number matters only where a response is wanted */
    buf_put_u8(out, false);
}

size_t ow_frame_begin(struct buf *out, enum ow_type type)
{
    size_t start = buf_begin_counted(out);

    ow_put_command(out, type);
    return start;
}

void ow_put_zeros(struct buf *out, size_t count)
{
    memset(buf_reserve(out, count), 0, count);
    out->len += count;
}

void ow_put_utf(struct buf *out, struct str text)
{
    buf_put_u16(out, 0);

    size_t start = out->len;

    ow_widen(out, text);
    if (out->len - start > UINT16_MAX)
        out->len = start + str_shorten(str_skip(buf_str(out), start), UINT16_MAX).len;

    uint16_t size = htobe16((uint16_t)(out->len - start));

    memcpy(out->data + start - sizeof(size), &size, sizeof(size));
}

void ow_put_string(struct buf *out, struct str text)
{
    buf_put_u8(out, text.len > 0);
    if (text.len > 0)
        ow_put_utf(out, text);
}

void ow_put_bytes(struct buf *out, struct str bytes)
{
    buf_put_u8(out, bytes.ptr != NULL);
    if (bytes.ptr != NULL)
        buf_put_counted(out, bytes);
}

static bool put_type(struct buf *out, uint8_t type)
{
    buf_put_u8(out, type != 0);
    if (type != 0)
        buf_put_u8(out, type);
    return type != 0;
}

void ow_put_id(struct buf *out, const struct ow_id *id)
{
    if (!put_type(out, id->type))
        return;
    ow_put_string(out, id->connection);
    if (id->type == OW_PRODUCER_ID)
        buf_put_u64(out, (uint64_t)id->value);
    if (id->type >= OW_SESSION_ID && id->type <= OW_PRODUCER_ID)
        buf_put_u64(out, (uint64_t)id->session);
    if (id->type == OW_CONSUMER_ID)
        buf_put_u64(out, (uint64_t)id->value);
}

void ow_put_message_id(struct buf *out, const struct ow_message_id *id)
{
    put_type(out, OW_MESSAGE_ID);
    ow_put_string(out, id->text);
    ow_put_id(out, &id->producer);
    buf_put_u64(out, (uint64_t)id->producer_sequence);
    buf_put_u64(out, (uint64_t)id->broker_sequence);
}

void ow_put_destination(struct buf *out, struct ow_destination destination)
{
    bool present = destination.kind != DESTINATION_UNKNOWN;

    if (put_type(out, present ? (uint8_t)(OW_QUEUE + destination.kind - DESTINATION_QUEUE) : 0))
        ow_put_string(out, destination.name);
}

/* It trims a name, splits it at commas into further names, and URL-decodes what follows a question mark. */
bool ow_name_is_readable(struct str name)
{
    bool blank = true;
    bool query = false;
    bool composite = false;

    for (size_t i = 0; i < name.len; i++) {
        blank &= (uint8_t)name.ptr[i] <= ' ';
        query |= name.ptr[i] == '?';
        composite |= name.ptr[i] == ',';
        if (query && name.ptr[i] == '%')
            return false;
    }
    return !blank && name.len <= NAME_BYTES_MAX &&
           !(composite && memmem(name.ptr, name.len, "://", 3) != NULL);
}
