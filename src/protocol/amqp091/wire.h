/* The bytes of AMQP 0-9-1: frames, field tables and the content header. */
#ifndef PROTOCOL_AMQP091_WIRE_H
#define PROTOCOL_AMQP091_WIRE_H

#include "message/message.h"

#define AMQP091_FRAME_HEAD_BYTES 7
#define AMQP091_FRAME_OVERHEAD 8
#define AMQP091_FRAME_END 0xCE
#define AMQP091_SHORT_MAX 255
/* A little below the neutral form's limit, which counts the places where a table may be put. */
#define AMQP091_DEPTH_MAX (VALUE_DEPTH_MAX - 4)
#define AMQP091_CLASS_BASIC 60
/* The header that holds a message's group, as in the other protocols. */
#define AMQP091_GROUP_HEADER "JMSXGroupID"

enum amqp091_frame_type {
    AMQP091_FRAME_METHOD = 1,
    AMQP091_FRAME_HEADER = 2,
    AMQP091_FRAME_BODY = 3,
    AMQP091_FRAME_HEARTBEAT = 8,
};

#define AMQP091_METHOD(class, method) ((class) << 16 | (method))

/* The reply to a request has the next number, except for exchange.unbind. */
enum amqp091_method {
    AMQP091_CONNECTION_START = AMQP091_METHOD(10, 10),
    AMQP091_CONNECTION_START_OK,
    AMQP091_CONNECTION_TUNE = AMQP091_METHOD(10, 30),
    AMQP091_CONNECTION_TUNE_OK,
    AMQP091_CONNECTION_OPEN = AMQP091_METHOD(10, 40),
    AMQP091_CONNECTION_OPEN_OK,
    AMQP091_CONNECTION_CLOSE = AMQP091_METHOD(10, 50),
    AMQP091_CONNECTION_CLOSE_OK,
    AMQP091_CONNECTION_BLOCKED = AMQP091_METHOD(10, 60),
    AMQP091_CONNECTION_UNBLOCKED,
    AMQP091_CONNECTION_UPDATE_SECRET = AMQP091_METHOD(10, 70),
    AMQP091_CONNECTION_UPDATE_SECRET_OK,
    AMQP091_CHANNEL_OPEN = AMQP091_METHOD(20, 10),
    AMQP091_CHANNEL_OPEN_OK,
    AMQP091_CHANNEL_FLOW = AMQP091_METHOD(20, 20),
    AMQP091_CHANNEL_FLOW_OK,
    AMQP091_CHANNEL_CLOSE = AMQP091_METHOD(20, 40),
    AMQP091_CHANNEL_CLOSE_OK,
    AMQP091_ACCESS_REQUEST = AMQP091_METHOD(30, 10),
    AMQP091_ACCESS_REQUEST_OK,
    AMQP091_EXCHANGE_DECLARE = AMQP091_METHOD(40, 10),
    AMQP091_EXCHANGE_DECLARE_OK,
    AMQP091_EXCHANGE_DELETE = AMQP091_METHOD(40, 20),
    AMQP091_EXCHANGE_DELETE_OK,
    AMQP091_EXCHANGE_BIND = AMQP091_METHOD(40, 30),
    AMQP091_EXCHANGE_BIND_OK,
    AMQP091_EXCHANGE_UNBIND = AMQP091_METHOD(40, 40),
    AMQP091_EXCHANGE_UNBIND_OK = AMQP091_METHOD(40, 51),
    AMQP091_QUEUE_DECLARE = AMQP091_METHOD(50, 10),
    AMQP091_QUEUE_DECLARE_OK,
    AMQP091_QUEUE_BIND = AMQP091_METHOD(50, 20),
    AMQP091_QUEUE_BIND_OK,
    AMQP091_QUEUE_PURGE = AMQP091_METHOD(50, 30),
    AMQP091_QUEUE_PURGE_OK,
    AMQP091_QUEUE_DELETE = AMQP091_METHOD(50, 40),
    AMQP091_QUEUE_DELETE_OK,
    AMQP091_QUEUE_UNBIND = AMQP091_METHOD(50, 50),
    AMQP091_QUEUE_UNBIND_OK,
    AMQP091_BASIC_QOS = AMQP091_METHOD(60, 10),
    AMQP091_BASIC_QOS_OK,
    AMQP091_BASIC_CONSUME = AMQP091_METHOD(60, 20),
    AMQP091_BASIC_CONSUME_OK,
    AMQP091_BASIC_CANCEL = AMQP091_METHOD(60, 30),
    AMQP091_BASIC_CANCEL_OK,
    AMQP091_BASIC_PUBLISH = AMQP091_METHOD(60, 40),
    AMQP091_BASIC_RETURN = AMQP091_METHOD(60, 50),
    AMQP091_BASIC_DELIVER = AMQP091_METHOD(60, 60),
    AMQP091_BASIC_GET = AMQP091_METHOD(60, 70),
    AMQP091_BASIC_GET_OK,
    AMQP091_BASIC_GET_EMPTY,
    AMQP091_BASIC_ACK = AMQP091_METHOD(60, 80),
    AMQP091_BASIC_REJECT = AMQP091_METHOD(60, 90),
    AMQP091_BASIC_RECOVER_ASYNC = AMQP091_METHOD(60, 100),
    AMQP091_BASIC_RECOVER = AMQP091_METHOD(60, 110),
    AMQP091_BASIC_RECOVER_OK,
    AMQP091_BASIC_NACK = AMQP091_METHOD(60, 120),
    AMQP091_CONFIRM_SELECT = AMQP091_METHOD(85, 10),
    AMQP091_CONFIRM_SELECT_OK,
    AMQP091_TX_SELECT = AMQP091_METHOD(90, 10),
    AMQP091_TX_SELECT_OK,
    AMQP091_TX_COMMIT = AMQP091_METHOD(90, 20),
    AMQP091_TX_COMMIT_OK,
    AMQP091_TX_ROLLBACK = AMQP091_METHOD(90, 30),
    AMQP091_TX_ROLLBACK_OK,
};

/* A frame that is being written. */
struct amqp091_frame {
    struct buf *out;
    size_t start;
};

static inline struct amqp091_frame amqp091_frame_begin(struct buf *out, enum amqp091_frame_type type,
                                                       uint16_t channel)
{
    struct amqp091_frame frame = {out, out->len};
    uint8_t head[AMQP091_FRAME_HEAD_BYTES] = {type, (uint8_t)(channel >> 8), (uint8_t)channel};

    buf_put(out, head, sizeof(head));
    return frame;
}

static inline void amqp091_frame_end(struct amqp091_frame frame)
{
    buf_set_u32(frame.out, frame.start + 3,
                (uint32_t)(frame.out->len - frame.start - AMQP091_FRAME_HEAD_BYTES));
    buf_put_u8(frame.out, AMQP091_FRAME_END);
}

static inline struct str amqp091_read_short(struct reader *reader)
{
    return read_bytes(reader, read_u8(reader));
}

/* Other protocols allow longer names, which are cut. */
static inline void amqp091_put_short(struct buf *out, struct str text)
{
    if (text.len > AMQP091_SHORT_MAX)
        text = str_shorten(text, AMQP091_SHORT_MAX);
    buf_put_u8(out, (uint8_t)text.len);
    buf_put_str(out, text);
}

/* table.c. A table here is its entries, without the length before them. */

struct amqp091_entry {
    struct str name;
    struct str field;   /* the type and the value */
    struct str encoded; /* all of it */
};

/* False at the end, and on bad input, which fails the reader. Nested values are checked too. */
bool amqp091_table_next(struct reader *table, struct amqp091_entry *entry_r);
/* Checks a table, and respells its 'L' integers, which only py-amqp can read, as 'l'. */
bool amqp091_table_normalise(char *table, size_t length);
/* Decoded values point into the bytes and the arena. Text that is not UTF-8 becomes bytes. */
bool amqp091_table_decode(struct str table, struct arena *arena, struct props *props_r);
/* For the field of an entry that amqp091_table_next has given. */
struct value amqp091_field_decode(struct str field, struct arena *arena);
/* The text itself if it is UTF-8, else a repaired copy. */
struct str amqp091_as_text(struct str bytes, struct arena *arena);
void amqp091_put_entry(struct buf *out, struct str name, const struct value *value);
/* With its length. */
void amqp091_put_table(struct buf *out, struct props props);

/* header.c. FORMAT_AMQP091 is the payload of the content header frame, followed by the body. */

/* In the order of the wire. */
enum amqp091_property {
    AMQP091_CONTENT_TYPE,
    AMQP091_CONTENT_ENCODING,
    AMQP091_HEADERS,
    AMQP091_DELIVERY_MODE,
    AMQP091_PRIORITY,
    AMQP091_CORRELATION_ID,
    AMQP091_REPLY_TO,
    AMQP091_EXPIRATION,
    AMQP091_MESSAGE_ID,
    AMQP091_TIMESTAMP,
    AMQP091_TYPE,
    AMQP091_USER_ID,
    AMQP091_APP_ID,
    AMQP091_CLUSTER_ID,
    AMQP091_PROPERTY_COUNT,
};

struct amqp091_header {
    uint64_t body_bytes;
    /* The bytes of each, without any length; a NULL `ptr` if it is absent. */
    struct str properties[AMQP091_PROPERTY_COUNT];
};

/* Leaves the reader at the body. It does not look into the table of headers. */
bool amqp091_header_read(struct reader *reader, struct amqp091_header *header_r);
void amqp091_header_put(struct buf *out, const struct amqp091_header *header);
/* The length of what amqp091_header_put writes. */
size_t amqp091_header_size(const struct amqp091_header *header);
bool amqp091_decode(struct str encoded, struct arena *arena, struct content *content_r);

/* encode.c */

/* Appends the content header, of at most `limit` bytes, for a message of any format on its `count`th
 * delivery. Returns the body, which may lie in `scratch`, and is empty if it is large. */
struct str amqp091_encode(struct buf *out, struct message *message, uint32_t count, size_t limit,
                          int64_t wall_ms, struct buf *scratch);

#endif
