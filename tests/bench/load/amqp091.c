/* AMQP 0-9-1 on one channel, as guest. What it declares are RabbitMQ's quorum queues for durable messages,
 * and its classic queues for others. */
#include "load.h"

#define FRAME_END 0xCE
#define FRAME_OVERHEAD 8
#define FRAME_MAX 131072
#define CLASS_CONNECTION 10
#define CLASS_BASIC 60
#define HAS_DELIVERY_MODE 0x1000
#define DECLARE_DURABLE 0x02

enum frame_type {
    FRAME_METHOD = 1,
    FRAME_HEADER,
    FRAME_BODY,
};

/* The class, then the method. */
enum method {
    CONNECTION_START = 10 << 16 | 10,
    CONNECTION_START_OK,
    CONNECTION_TUNE = 10 << 16 | 30,
    CONNECTION_TUNE_OK,
    CONNECTION_OPEN = 10 << 16 | 40,
    CONNECTION_OPEN_OK,
    CONNECTION_CLOSE = 10 << 16 | 50,
    CHANNEL_OPEN = 20 << 16 | 10,
    CHANNEL_OPEN_OK,
    CHANNEL_CLOSE = 20 << 16 | 40,
    CHANNEL_CLOSE_OK,
    EXCHANGE_DECLARE = 40 << 16 | 10,
    QUEUE_DECLARE = 50 << 16 | 10,
    QUEUE_BIND = 50 << 16 | 20,
    QUEUE_DELETE = 50 << 16 | 40,
    BASIC_QOS = 60 << 16 | 10,
    BASIC_CONSUME = 60 << 16 | 20,
    BASIC_CONSUME_OK,
    BASIC_PUBLISH = 60 << 16 | 40,
    BASIC_DELIVER = 60 << 16 | 60,
    BASIC_ACK = 60 << 16 | 80,
    BASIC_REJECT = 60 << 16 | 90,
    BASIC_NACK = 60 << 16 | 120,
    CONFIRM_SELECT = 85 << 16 | 10,
    CONFIRM_SELECT_OK,
    TX_SELECT = 90 << 16 | 10,
    TX_SELECT_OK,
    TX_COMMIT = 90 << 16 | 20,
    TX_COMMIT_OK,
};

/* Frames and tables are both a size and what it counts. These return where that begins. */
static size_t begin_sized(struct buf *out)
{
    buf_put_u32(out, 0);
    return out->len;
}

static size_t begin_frame(struct buf *out, enum frame_type type, uint16_t channel)
{
    buf_put_u8(out, (uint8_t)type);
    buf_put_u16(out, channel);
    return begin_sized(out);
}

static size_t begin(struct buf *out, enum method method)
{
    size_t start = begin_frame(out, FRAME_METHOD, method >> 16 != CLASS_CONNECTION);

    buf_put_u32(out, method);
    return start;
}

static void end_sized(struct buf *out, size_t start)
{
    buf_set_u32(out, start - sizeof(uint32_t), (uint32_t)(out->len - start));
}

static void end(struct buf *out, size_t start)
{
    end_sized(out, start);
    buf_put_u8(out, FRAME_END);
}

static void put_method(struct buf *out, enum method method, struct str fields)
{
    size_t start = begin(out, method);

    buf_put_str(out, fields);
    end(out, start);
}

static void put_short(struct buf *out, struct str text)
{
    buf_put_u8(out, (uint8_t)text.len);
    buf_put_str(out, text);
}

static size_t begin_about(struct buf *out, enum method method, struct str name)
{
    size_t start = begin(out, method);

    buf_put_u16(out, 0);
    put_short(out, name);
    return start;
}

static void put_argument(struct buf *out, struct str name, struct str text)
{
    put_short(out, name);
    buf_put_u8(out, 'S');
    buf_put_u32(out, (uint32_t)text.len);
    buf_put_str(out, text);
}

static void open_link(struct link *link)
{
    buf_put_str(&link->out, STR("AMQP\0\0\x09\1"));
}

static void send_message(struct link *link, const struct outgoing *message)
{
    struct buf *out = &link->out;
    size_t start = begin_about(out, BASIC_PUBLISH, link->plan->fan_out ? message->address : STR(""));

    put_short(out, message->address);
    buf_put_u8(out, 0);
    end(out, start);

    start = begin_frame(out, FRAME_HEADER, 1);
    buf_put_u32(out, CLASS_BASIC << 16);
    buf_put_u64(out, message->body.len);
    buf_put_u16(out, HAS_DELIVERY_MODE);
    buf_put_u8(out, link->plan->durable ? 2 : 1);
    end(out, start);
    for (struct str rest = message->body; rest.len > 0; rest = str_skip(rest, FRAME_MAX - FRAME_OVERHEAD)) {
        start = begin_frame(out, FRAME_BODY, 1);
        buf_put(out, rest.ptr, MIN(rest.len, FRAME_MAX - FRAME_OVERHEAD));
        end(out, start);
    }
}

static void commit(struct link *link)
{
    put_method(&link->out, TX_COMMIT, STR(""));
}

static void close_link(struct link *link)
{
    put_method(&link->out, CHANNEL_CLOSE, STR("\0\xC8\0\0\0\0\0"));
}

static void declare_queue(struct link *link, int64_t index)
{
    const struct plan *plan = link->plan;
    struct buf *out = &link->out;
    size_t start = begin_about(out, QUEUE_DECLARE, link_queue(link, index));

    buf_put_u8(out, DECLARE_DURABLE);
    size_t table = begin_sized(out);

    put_argument(out, STR("x-queue-type"), plan->durable ? STR("quorum") : STR("classic"));
    if (plan->attempts > 0 && index < plan->queues) {
        put_argument(out, STR("x-dead-letter-exchange"), STR(""));
        put_argument(out, STR("x-dead-letter-routing-key"), link_queue(link, plan->queues));
        put_short(out, STR("x-delivery-limit"));
        buf_put_u8(out, 'I');
        buf_put_u32(out, (uint32_t)plan->attempts - 1);
    }
    end_sized(out, table);
    end(out, start);
    if (plan->fan_out) {
        start = begin_about(out, QUEUE_BIND, link_queue(link, index));
        put_short(out, str_from(plan->name));
        buf_put_str(out, STR("\0\0\0\0\0\0")); /* no key, flags or arguments */
        end(out, start);
    }
}

static void change_queues(struct link *link)
{
    const struct plan *plan = link->plan;
    struct buf *out = &link->out;

    if (plan->fan_out && link->role == ROLE_DECLARER) {
        size_t start = begin_about(out, EXCHANGE_DECLARE, str_from(plan->name));

        put_short(out, STR("fanout"));
        buf_put_u8(out, DECLARE_DURABLE);
        buf_put_u32(out, 0);
        end(out, start);
    }
    for (int64_t i = 0; i < plan->queues + plan_has_side(plan); i++) {
        if (link->role == ROLE_DECLARER) {
            declare_queue(link, i);
            continue;
        }
        size_t start = begin_about(out, QUEUE_DELETE, link_queue(link, i));

        buf_put_u8(out, 0);
        end(out, start);
    }
}

static void subscribe(struct link *link)
{
    struct buf *out = &link->out;
    size_t start = begin(out, BASIC_QOS);

    buf_put_u32(out, 0);
    buf_put_u16(out, (uint16_t)link->plan->prefetch);
    buf_put_u8(out, 0);
    end(out, start);
    start = begin_about(out, BASIC_CONSUME, link_queue(link, link->index));
    buf_put_str(out, STR("\1c\0\0\0\0\0")); /* the tag "c", and no flags or arguments */
    end(out, start);
}

static void on_channel(struct link *link)
{
    if (link->role == ROLE_CONSUMER) {
        subscribe(link);
        return;
    }
    if (link->role != ROLE_PRODUCER)
        change_queues(link);
    if (link->plan->transacted)
        put_method(&link->out, TX_SELECT, STR(""));
    else
        put_method(&link->out, CONFIRM_SELECT, STR("\0"));
}

static void on_tune(struct buf *out)
{
    size_t start = begin(out, CONNECTION_TUNE_OK);

    buf_put_u16(out, 1);
    buf_put_u32(out, FRAME_MAX);
    buf_put_u16(out, 0); /* no heartbeats */
    end(out, start);
    put_method(out, CONNECTION_OPEN, STR("\1/\0\0"));
}

static void on_method(struct link *link, struct reader *reader)
{
    switch (read_u32(reader)) {
    case BASIC_DELIVER:
        read_bytes(reader, read_u8(reader));
        link->tag = read_u64(reader);
        break;
    case BASIC_ACK:
        link->tag = read_u64(reader) - 1;
        link_confirmed(link, read_u8(reader) != 0 ? 0 : link->tag, link->tag);
        break;
    case TX_COMMIT_OK:
        link_confirmed(link, link->oldest, link->sent - 1);
        break;
    case CONNECTION_START:
        put_method(&link->out, CONNECTION_START_OK, STR("\0\0\0\0\5PLAIN\0\0\0\x0C\0guest\0guest\5en_US"));
        break;
    case CONNECTION_TUNE:
        on_tune(&link->out);
        break;
    case CONNECTION_OPEN_OK:
        put_method(&link->out, CHANNEL_OPEN, STR("\0"));
        break;
    case CHANNEL_OPEN_OK:
        on_channel(link);
        break;
    case BASIC_CONSUME_OK:
    case CONFIRM_SELECT_OK:
    case TX_SELECT_OK:
        link_ready(link);
        break;
    case CHANNEL_CLOSE_OK:
        link_closed(link);
        break;
    case BASIC_NACK:
        die("AMQP 0-9-1: a message was refused");
    case CHANNEL_CLOSE:
    case CONNECTION_CLOSE:
        read_u16(reader);
        die("AMQP 0-9-1: %s", str_dup(read_bytes(reader, read_u8(reader))).ptr);
    }
}

static void on_body(struct link *link, struct str body)
{
    if (body.len < link->expected) {
        buf_put_str(&link->parts, body);
        body = buf_str(&link->parts);
    }
    if (body.len < link->expected)
        return;
    bool failed = link_delivered(link, body).failed;
    size_t start = begin(&link->out, failed ? BASIC_REJECT : BASIC_ACK);

    buf_put_u64(&link->out, link->tag);
    buf_put_u8(&link->out, failed); /* requeue, or not multiple */
    end(&link->out, start);
    link->parts.len = 0;
}

static size_t input(struct link *link, struct str bytes)
{
    struct reader whole = reader_make(bytes);
    uint8_t type = read_u8(&whole);

    read_u16(&whole);
    struct reader frame = reader_make(read_bytes(&whole, read_u32(&whole)));

    read_u8(&whole);
    if (whole.failed)
        return 0;
    if (type == FRAME_METHOD) {
        on_method(link, &frame);
    } else if (type == FRAME_HEADER) {
        read_u32(&frame);
        link->expected = read_u64(&frame);
    } else if (type == FRAME_BODY) {
        on_body(link, read_rest(&frame));
    }
    return bytes.len - whole.left;
}

const struct dialect amqp091_dialect = {"amqp091", open_link, input, send_message, commit, close_link};
