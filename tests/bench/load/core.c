/* Artemis's Core protocol, for messages below the size from which they travel in chunks. */
#include "base/clock.h"
#include "load.h"
#include "protocol/core/wire.h"

#include <inttypes.h>

#define CHANNEL_LOGIN 1
#define CHANNEL_SESSION 10
#define BODY_BIAS 13 /* is added to a body's length */
#define TYPE_BYTES 4
#define TAG_BYTE 3
#define TAG_INT 6
#define PRIORITY 4
#define LARGE_BYTES (100 * KIB)
#define DELIVERY_OVERHEAD 128
#define BLOCKING_CALL ((uint64_t)-2)

static size_t begin(struct link *link, enum core_packet type)
{
    return core_frame_begin(&link->out, type, CHANNEL_SESSION);
}

static void open_link(struct link *link)
{
    struct buf *out = &link->out;
    char *name = xasprintf("load-%" PRId64 "-%" PRId64, clock_monotonic_ns(), link->index);

    buf_put_str(out, STR("ARTEMIS"));
    size_t start = core_frame_begin(out, CORE_CREATE_SESSION_WITH_ID, CHANNEL_LOGIN);

    core_put_string(out, str_from(name));
    buf_put_u64(out, CHANNEL_SESSION);
    buf_put_u32(out, CORE_VERSION_NEWEST);
    buf_put_u16(out, 0); /* no user and no password */
    buf_put_u32(out, LARGE_BYTES);
    buf_put_u8(out, false); /* XA */
    buf_put_u8(out, !link->plan->transacted);
    buf_put_u8(out, true);        /* acknowledgements commit by themselves */
    buf_put_u32(out, UINT32_MAX); /* no confirmation window */
    buf_put(out, "\0\0\0", 3);    /* no early acknowledgement, default address or client id */
    core_frame_end(out, start);
    free(name);
}

static void put_head(struct link *link, const struct outgoing *message)
{
    struct buf *out = &link->out;

    buf_put_u64(out, 0); /* the broker's id */
    core_put_optional_name(out, message->address);
    buf_put_u8(out, false); /* no id of ours */
    buf_put_u8(out, TYPE_BYTES);
    buf_put_u8(out, link->plan->durable != 0);
    buf_put_u64(out, 0); /* expiry */
    buf_put_u64(out, 0); /* timestamp */
    buf_put_u8(out, PRIORITY);
    buf_put_u8(out, true);
    buf_put_u32(out, message->key >= 0 ? 2 : 1);
    core_put_name(out, STR("_AMQ_ROUTING_TYPE"));
    buf_put_u8(out, TAG_BYTE);
    buf_put_u8(out, core_routing_number(link->plan->fan_out ? ROUTING_MULTICAST : ROUTING_ANYCAST));
    if (message->key >= 0) {
        core_put_name(out, STR("k"));
        buf_put_u8(out, TAG_INT);
        buf_put_u32(out, (uint32_t)message->key);
    }
}

static void send_message(struct link *link, const struct outgoing *message)
{
    struct buf *out = &link->out;
    size_t start = begin(link, CORE_SEND);

    buf_put_u32(out, (uint32_t)message->body.len + BODY_BIAS);
    buf_put_str(out, message->body);
    put_head(link, message);
    buf_put_u8(out, !link->plan->transacted); /* an answer is wanted */
    buf_put_u64(out, link->sent + 1);
    buf_put_u32(out, 0); /* the producer */
    core_frame_end(out, start);
}

static void commit(struct link *link)
{
    size_t start = begin(link, CORE_COMMIT);

    buf_put_u64(&link->out, BLOCKING_CALL);
    core_frame_end(&link->out, start);
}

static void close_link(struct link *link)
{
    core_frame_end(&link->out, begin(link, CORE_CLOSE_SESSION));
}

static uint64_t window_bytes(const struct link *link)
{
    return (uint64_t)(link->plan->prefetch * (link->plan->size + DELIVERY_OVERHEAD));
}

static void grant(struct link *link, uint64_t bytes)
{
    size_t start = begin(link, CORE_CONSUMER_CREDIT);

    buf_put_u64(&link->out, 0);
    buf_put_u32(&link->out, (uint32_t)bytes);
    core_frame_end(&link->out, start);
}

static void on_session(struct link *link)
{
    struct buf *out = &link->out;
    size_t start = begin(link, link->role == ROLE_CONSUMER ? CORE_CREATE_CONSUMER : CORE_ADD_PRODUCER);

    if (link->role == ROLE_CONSUMER) {
        buf_put_u64(out, 0);
        core_put_name(out, link_queue(link, link->index));
        core_put_optional_name(out, str_from(link->plan->filter));
        buf_put_u8(out, false); /* browse */
        buf_put_u8(out, true);  /* an answer is wanted */
        buf_put_u32(out, 0);    /* priority */
    } else {
        buf_put_u32(out, 0);
        core_put_optional_name(out, STR(""));
        link_ready(link);
    }
    core_frame_end(out, start);
}

static void on_deliver(struct link *link, struct reader *reader, size_t size)
{
    struct buf *out = &link->out;

    if (link_delivered(link, read_bytes(reader, read_u32(reader) - BODY_BIAS)).failed)
        die("Core cannot fail a single message");
    size_t start = begin(link, CORE_ACK_THROUGH);

    buf_put_u64(out, 0);
    buf_put_u64(out, read_u64(reader));
    buf_put_u8(out, false);
    core_frame_end(out, start);
    link->used += size;
    if (link->used >= window_bytes(link) / 2) {
        grant(link, link->used);
        link->used = 0;
    }
}

static void on_ok(struct link *link, int64_t correlation)
{
    if (correlation > 0)
        link_confirmed(link, (uint64_t)correlation - 1, (uint64_t)correlation - 1);
    else if (link->oldest < link->sent)
        link_confirmed(link, link->oldest, link->sent - 1);
    else
        link_closed(link);
}

static void on_packet(struct link *link, enum core_packet type, struct reader *reader, size_t size)
{
    struct arena arena = {0};

    switch (type) {
    case CORE_DELIVER:
        on_deliver(link, reader, size);
        break;
    case CORE_OK:
        on_ok(link, (int64_t)read_u64(reader));
        break;
    case CORE_SESSION_CREATED:
        on_session(link);
        break;
    case CORE_QUEUE_INFO:
        grant(link, window_bytes(link));
        core_frame_end(&link->out, begin(link, CORE_START));
        link_ready(link);
        break;
    case CORE_PING:
        break;
    case CORE_EXCEPTION:
        read_u32(reader);
        die("Core: %s", str_dup(core_read_optional_string(reader, &arena)).ptr);
    default:
        die("Core: packet %d was not expected", type);
    }
}

static size_t input(struct link *link, struct str bytes)
{
    struct reader whole = reader_make(bytes);
    struct reader frame = reader_make(read_counted(&whole));

    if (whole.failed)
        return 0;
    int type = (int)(int8_t)read_u8(&frame);

    read_u64(&frame);
    on_packet(link, type, &frame, bytes.len - whole.left);
    return bytes.len - whole.left;
}

const struct dialect core_dialect = {"core", open_link, input, send_message, commit, close_link};
