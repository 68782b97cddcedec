/* Core's frames and primitive types. A "name" is Artemis's SimpleString: a byte count and little-endian
 * UTF-16. A "string" is its other encoding, which depends on the length. */
#ifndef PROTOCOL_CORE_WIRE_H
#define PROTOCOL_CORE_WIRE_H

#include "message/message.h"
#include "protocol/core/text.h"

#define CORE_FRAME_HEADER 13 /* length, type and channel */
#define CORE_FRAME_MAX (MESSAGE_WHOLE_MAX + MIB)

enum core_version {
    CORE_VERSION_OLDEST = 131,            /* Artemis 2.18 */
    CORE_VERSION_CORRELATED_COMMIT = 132, /* 2.21 */
    CORE_VERSION_ADDRESS_ROUTING = 135,   /* 2.29 */
    CORE_VERSION_NEWEST = 136,            /* 2.37 to 2.57 */
};

enum core_packet {
    CORE_ADDRESS_INFO = -22,
    CORE_REMOVE_PRODUCER = -21,
    CORE_ADD_PRODUCER = -20,
    CORE_CREATE_SESSION_WITH_ID = -18,
    CORE_TOPOLOGY = -17,
    CORE_OLD_ADDRESS_INFO = -15,
    CORE_QUEUE_INFO = -14,
    CORE_CREATE_SHARED_QUEUE = -13,
    CORE_CREATE_QUEUE = -12,
    CORE_CREATE_ADDRESS = -11,
    CORE_FAILOVER_REPLY = -5,
    CORE_FAILOVER_CHECK = -4,
    CORE_PING = 10,
    CORE_DISCONNECT = 11,
    CORE_DROP_CONSUMER = 12,
    CORE_EXCEPTION = 20,
    CORE_OK = 21,
    CORE_CONFIRMED = 22,
    CORE_CREATE_SESSION = 30,
    CORE_SESSION_CREATED = 31,
    CORE_REATTACH = 32,
    CORE_REATTACH_REPLY = 33,
    CORE_DELETE_QUEUE = 35,
    CORE_XA_FAILED = 39,
    CORE_CREATE_CONSUMER = 40,
    CORE_ACK_THROUGH = 41,
    CORE_EXPIRED = 42,
    CORE_COMMIT = 43,
    CORE_ROLLBACK = 44,
    CORE_QUERY_QUEUE = 45,
    CORE_QUERY_ADDRESS = 49,
    CORE_XA_START = 51,
    CORE_XA_END = 52,
    CORE_XA_COMMIT = 53,
    CORE_XA_PREPARE = 54,
    CORE_XA_REPLY = 55,
    CORE_XA_ROLLBACK = 56,
    CORE_XA_JOIN = 57,
    CORE_XA_SUSPEND = 58,
    CORE_XA_RESUME = 59,
    CORE_XA_FORGET = 60,
    CORE_XA_RECOVER = 61,
    CORE_XA_RECOVERED = 62,
    CORE_XA_SET_TIMEOUT = 63,
    CORE_XA_TIMEOUT_SET = 64,
    CORE_XA_GET_TIMEOUT = 65,
    CORE_XA_TIMEOUT = 66,
    CORE_START = 67,
    CORE_STOP = 68,
    CORE_CLOSE_SESSION = 69,
    CORE_CONSUMER_CREDIT = 70,
    CORE_SEND = 71,
    CORE_SEND_LARGE = 72,
    CORE_SEND_CHUNK = 73,
    CORE_CLOSE_CONSUMER = 74,
    CORE_DELIVER = 75,
    CORE_DELIVER_LARGE = 76,
    CORE_DELIVER_CHUNK = 77,
    CORE_FORCE_DELIVERY = 78,
    CORE_ASK_CREDIT = 79,
    CORE_GRANT_CREDIT = 80,
    CORE_ACK_ONE = 81,
    CORE_REFUSE_CREDIT = 82,
    CORE_METADATA = 105,
    CORE_UNIQUE_METADATA = 106,
    CORE_OLD_SUBSCRIBE = 112,
    CORE_SUBSCRIBE = 113,
};

/* Returns where the frame starts, for core_frame_end, which returns its whole size. */
size_t core_frame_begin(struct buf *out, enum core_packet type, uint64_t channel);
size_t core_frame_end(struct buf *out, size_t start);

static inline bool core_read_bool(struct reader *reader)
{
    return read_u8(reader) != 0;
}

/* Still in UTF-16. An absent one has a NULL `ptr`, here and below. */
struct str core_read_wide(struct reader *reader);
struct str core_read_optional_wide(struct reader *reader);
struct str core_read_name(struct reader *reader, struct arena *arena);
struct str core_read_optional_name(struct reader *reader, struct arena *arena);
struct str core_read_string(struct reader *reader, struct arena *arena);
struct str core_read_optional_string(struct reader *reader, struct arena *arena);

void core_put_name(struct buf *out, struct str text);
/* Empty text is written as absent. */
void core_put_optional_name(struct buf *out, struct str text);
void core_put_string(struct buf *out, struct str text);

enum routing core_routing_from(int64_t number);
uint8_t core_routing_number(enum routing routing);

#endif
