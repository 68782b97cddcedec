/* The native protocol's frames, for both ends. docs/protocol.md is the specification. */
#ifndef WIRE_WIRE_H
#define WIRE_WIRE_H

#include "base/error.h"
#include "message/content.h"

#define WIRE_MAGIC "REPRISE"
#define WIRE_VERSION 1
#define WIRE_PREAMBLE_BYTES 8

/* Limits on a client's frames, as their length field counts. */
#define WIRE_HELLO_MAX (16 * KIB)
#define WIRE_CONTROL_MAX (1 * MIB)
#define WIRE_FRAME_MAX (64 * MIB)
#define WIRE_PRIORITY_MAX 9
/* A peer that is silent for this many heartbeats is dropped. */
#define WIRE_HEARTBEATS_MISSED 3

enum wire_type {
    WIRE_HELLO = 0x01,
    WIRE_PUBLISH,
    WIRE_CHUNK, /* either way */
    WIRE_SUBSCRIBE,
    WIRE_CREDIT,
    WIRE_DRAIN,
    WIRE_SETTLE,
    WIRE_WORKING,
    WIRE_UNSUBSCRIBE,
    WIRE_COMMIT,
    WIRE_ROLLBACK,
    WIRE_DECLARE,
    WIRE_DELETE,
    WIRE_MANAGE,
    WIRE_CANCEL,
    WIRE_SYNC,
    WIRE_CLOSE,
    WIRE_HEARTBEAT, /* either way */

    WIRE_WELCOME = 0x81,
    WIRE_CONFIRM,
    WIRE_REFUSED,
    WIRE_BLOCKED,
    WIRE_DELIVER,
    WIRE_DRAINED,
    WIRE_CANCELLED,
    WIRE_OK,
    WIRE_FAILED,
    WIRE_PROGRESS,
    WIRE_FAULT,
};

/* Of PUBLISH, DELIVER and SETTLE. */
enum {
    WIRE_DURABLE = 0x01,
    WIRE_LARGE = 0x02,
    WIRE_TRANSACTED = 0x04,
    WIRE_MANDATORY = 0x08,
    WIRE_ENDS_GROUP = 0x10,
    WIRE_FIRST_OF_GROUP = 0x20,
};

enum {
    WIRE_CHUNK_LAST = 0x01,
    WIRE_CHUNK_ABORT = 0x02,
};

enum {
    WIRE_SUBSCRIBE_BROWSE = 0x01,
    WIRE_SUBSCRIBE_PRESETTLED = 0x02,
    WIRE_SUBSCRIBE_SOLE = 0x04,
    WIRE_SUBSCRIBE_EXCLUSIVE = 0x08,
    WIRE_SUBSCRIBE_DURABLE = 0x10,
    WIRE_SUBSCRIBE_SHARED = 0x20,
    WIRE_SUBSCRIBE_PULL = 0x40,
    WIRE_SUBSCRIBE_NO_LOCAL = 0x80,
};

enum {
    WIRE_DECLARE_DURABLE = 0x01,
    WIRE_DECLARE_TEMPORARY = 0x02,
    WIRE_DECLARE_ADDRESS = 0x04,
};

enum wire_outcome {
    WIRE_OUTCOME_ACK,
    WIRE_OUTCOME_FAIL,
    WIRE_OUTCOME_REJECT,
    WIRE_OUTCOME_RELEASE,
};

/* A frame of any type. Fields have the names of the specification, and borrow their memory. Numbers are
 * all 64 bits wide here, so that one table can describe every layout. */
struct wire_frame {
    enum wire_type type;
    uint64_t id; /* or the subscription that CANCELLED concerns */
    uint64_t subscription;
    uint64_t flags; /* or `blocked` */
    union {
        struct {
            uint64_t heartbeat_ms;
            struct str user, password, client_id;
        } hello;
        struct {
            uint64_t heartbeat_ms, frame_max, window;
            struct str product, client_name;
        } welcome;
        struct {
            uint64_t routing, priority;
            int64_t expires_ms, deliver_at_ms;
            struct str address, group, duplicate_id;
        } publish;
        struct {
            uint64_t tag, message_id, deliveries, routing, priority, large_size;
            int64_t expires_ms, arrived_ms;
            struct str address, group;
        } deliver;
        struct {
            uint64_t routing, credit;
            int64_t priority;
            struct str destination, filter, subscription_name, consumer_name;
        } subscribe;
        struct {
            uint64_t first_tag, last_tag, outcome;
            int64_t delay_ms;
            struct str reason;
        } settle;
        struct {
            uint64_t routing;
            struct str name, address, filter;
        } declare;
        struct {
            struct str operation, arguments;
        } manage;
        struct {
            uint64_t code;
            struct str text; /* the reason, the result or the progress */
        } answer;
        uint64_t credit; /* more, or unused */
    };
    struct str rest; /* the content, a chunk's data, or the encoded attributes */
};

enum wire_sender {
    WIRE_FROM_CLIENT,
    WIRE_FROM_BROKER,
};

enum wire_status {
    WIRE_WHOLE,
    WIRE_PARTIAL,
    WIRE_BAD,
};

/* Decodes the frame that `bytes` begin with, and gives its size. A wrong type or length is found as soon as
 * five bytes are there, and from then on `type` is set even for WIRE_PARTIAL; before that it is 0. */
enum wire_status wire_decode(struct str bytes, enum wire_sender sender, struct wire_frame *frame_r,
                             size_t *size_r, struct error *error);

/* For a frame that wire_decode calls partial. True if all its fields but the rest are there, and well-formed.
 */
bool wire_decode_start(struct str bytes, struct wire_frame *frame_r, size_t *size_r);

void wire_put(struct buf *buf, const struct wire_frame *frame);
/* The same in two steps, so that the caller can write the rest in place. wire_begin's result is `start`. */
size_t wire_begin(struct buf *buf, const struct wire_frame *frame);
void wire_end(struct buf *buf, size_t start);
/* Ends a frame whose last bytes are still to be appended. */
void wire_end_before(struct buf *buf, size_t start, size_t following);

const char *wire_type_name(enum wire_type type);

#endif
