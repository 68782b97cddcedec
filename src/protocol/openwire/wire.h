/* OpenWire's frames and the objects in them, in the loose encoding without a cache, which has no state. Text
 * that is read stays in Java's modified UTF-8, and has a NULL `ptr` where it is absent. */
#ifndef PROTOCOL_OPENWIRE_WIRE_H
#define PROTOCOL_OPENWIRE_WIRE_H

#include "broker/transaction.h"
#include "protocol/openwire/text.h"

/* What clients send is laid out alike in these. */
#define OW_VERSION_OLDEST 10
#define OW_VERSION_NEWEST 12

enum ow_type {
    OW_WIRE_FORMAT = 1,
    OW_BROKER_INFO = 2,
    OW_CONNECTION_INFO = 3,
    OW_SESSION_INFO = 4,
    OW_CONSUMER_INFO = 5,
    OW_PRODUCER_INFO = 6,
    OW_TRANSACTION_INFO = 7,
    OW_DESTINATION_INFO = 8,
    OW_UNSUBSCRIBE = 9,
    OW_KEEP_ALIVE = 10,
    OW_SHUTDOWN = 11,
    OW_REMOVE = 12,
    OW_CONNECTION_ERROR = 16,
    OW_CONSUMER_CONTROL = 17,
    OW_CONNECTION_CONTROL = 18,
    OW_PRODUCER_ACK = 19,
    OW_PULL = 20,
    OW_DISPATCH = 21,
    OW_ACK = 22,
    OW_MESSAGE = 23,
    OW_BYTES_MESSAGE = 24,
    OW_MAP_MESSAGE = 25,
    OW_OBJECT_MESSAGE = 26,
    OW_STREAM_MESSAGE = 27,
    OW_TEXT_MESSAGE = 28,
    OW_BLOB_MESSAGE = 29,
    OW_RESPONSE = 30,
    OW_EXCEPTION_RESPONSE = 31,
    OW_ARRAY_RESPONSE = 33,
    OW_INTEGER_RESPONSE = 34,
    OW_QUEUE = 100, /* and the other three, in the order of enum destination_kind */
    OW_MESSAGE_ID = 110,
    OW_LOCAL_TRANSACTION_ID = 111,
    OW_XA_TRANSACTION_ID = 112,
    OW_CONNECTION_ID = 120,
    OW_SESSION_ID = 121,
    OW_CONSUMER_ID = 122,
    OW_PRODUCER_ID = 123,
    OW_BROKER_ID = 124,
};

/* The id of a connection, or of a session, consumer or producer on it. */
struct ow_id {
    uint8_t type; /* 0 if it is absent */
    struct str connection;
    int64_t session;
    int64_t value;
};

struct ow_message_id {
    bool present;
    struct str text; /* what JMSMessageID shows, in place of the producer and its sequence */
    struct ow_id producer;
    int64_t producer_sequence;
    int64_t broker_sequence;
};

struct ow_transaction_id {
    uint8_t type; /* 0 if it is absent */
    int64_t value;
    struct xid xid;
};

struct ow_destination {
    enum destination_kind kind; /* DESTINATION_UNKNOWN if it is absent */
    struct str name;
};

static inline bool ow_read_bool(struct reader *reader)
{
    return read_u8(reader) != 0;
}

struct str ow_read_string(struct reader *reader);
struct str ow_read_bytes(struct reader *reader);
struct ow_id ow_read_any_id(struct reader *reader);
/* Absent, or of this type. */
struct ow_id ow_read_id(struct reader *reader, enum ow_type type);
struct ow_message_id ow_read_message_id(struct reader *reader);
struct ow_transaction_id ow_read_transaction_id(struct reader *reader);
struct ow_destination ow_read_destination(struct reader *reader);
void ow_skip_broker_path(struct reader *reader);

/* Tells a connection's consumers, or its producers, apart. */
static inline uint64_t ow_id_key(const struct ow_id *id)
{
    return (uint64_t)id->session << 32 | (uint32_t)id->value;
}

/* The type and the fields that every command starts with. */
void ow_put_command(struct buf *out, enum ow_type type);
/* buf_end_counted ends it. */
size_t ow_frame_begin(struct buf *out, enum ow_type type);
/* `count` fields that are absent, false or zero, of a byte each. */
void ow_put_zeros(struct buf *out, size_t count);
/* A 16-bit length and the text, which may be in either form and is cut to fit. */
void ow_put_utf(struct buf *out, struct str text);
/* Empty text is absent. */
void ow_put_string(struct buf *out, struct str text);
void ow_put_bytes(struct buf *out, struct str bytes);
void ow_put_id(struct buf *out, const struct ow_id *id);
void ow_put_message_id(struct buf *out, const struct ow_message_id *id);
void ow_put_destination(struct buf *out, struct ow_destination destination);
/* The client drops its connection over a destination whose name it cannot parse. */
bool ow_name_is_readable(struct str name);

#endif
