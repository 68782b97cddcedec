/* AMQP 1.0 without SASL: one session and one link, to one queue. */
#include "load.h"
#include "protocol/amqp/types.h"

#define PREAMBLE STR("AMQP\0\1\0\0")
#define FRAME_HEADER 8
#define FRAME_MAX MIB
#define TRANSFER_OVERHEAD 256 /* at least the performative and the sections before the body */
#define SESSION_WINDOW INT32_MAX

struct frame {
    size_t start;
    size_t list;
};

static struct frame begin(struct buf *out, enum amqp_descriptor performative)
{
    size_t start = out->len;

    buf_put(out, "\0\0\0\0\2\0\0\0", FRAME_HEADER);
    return (struct frame){start, amqp_begin_list(out, performative)};
}

static void seal(struct buf *out, struct frame frame)
{
    buf_set_u32(out, frame.start, (uint32_t)(out->len - frame.start));
}

static void end(struct buf *out, struct frame frame, size_t fields)
{
    amqp_end_compound(out, frame.list, fields);
    seal(out, frame);
}

static void put_nulls(struct buf *out, int count)
{
    for (int i = 0; i < count; i++)
        amqp_put_null(out);
}

static void put_terminus(struct link *link, enum amqp_descriptor kind)
{
    struct buf *out = &link->out;
    size_t list = amqp_begin_list(out, kind);
    int between = kind == AMQP_SOURCE ? 9 : 5;

    amqp_put_string(out, link_queue(link, link->role == ROLE_CONSUMER ? link->index : 0));
    put_nulls(out, between);
    amqp_put_symbols(out, &STR("queue"), 1);
    amqp_end_compound(out, list, (size_t)between + 2);
}

static void open_link(struct link *link)
{
    struct buf *out = &link->out;

    buf_put_str(out, PREAMBLE);
    struct frame frame = begin(out, AMQP_OPEN);

    amqp_put_string(out, STR("load"));
    amqp_put_null(out);
    amqp_put_uint(out, FRAME_MAX);
    end(out, frame, 3);

    frame = begin(out, AMQP_BEGIN);
    amqp_put_null(out);
    amqp_put_uint(out, 0);
    amqp_put_uint(out, SESSION_WINDOW);
    amqp_put_uint(out, SESSION_WINDOW);
    end(out, frame, 4);

    frame = begin(out, AMQP_ATTACH);
    amqp_put_string(out, STR("load"));
    amqp_put_uint(out, 0);
    amqp_put_bool(out, link->role == ROLE_CONSUMER);
    amqp_put_ubyte(out, 0); /* deliveries are sent unsettled */
    amqp_put_ubyte(out, 0); /* and the receiver settles first */
    put_terminus(link, AMQP_SOURCE);
    put_terminus(link, AMQP_TARGET);
    put_nulls(out, 2);
    amqp_put_uint(out, 0); /* the initial delivery count */
    end(out, frame, 10);
    link->allowed = 0;
}

static void put_sections(struct link *link, size_t body_size)
{
    struct buf *out = &link->out;
    size_t list = amqp_begin_list(out, AMQP_HEADER);

    amqp_put_bool(out, link->plan->durable != 0);
    amqp_end_compound(out, list, 1);
    amqp_put_descriptor(out, AMQP_DATA);
    amqp_put_size(out, CODE_BINARY8, body_size);
}

static void send_message(struct link *link, const struct outgoing *message)
{
    struct buf *out = &link->out;

    for (struct str rest = message->body; rest.len > 0;) {
        size_t part = MIN(rest.len, link->frame_max - TRANSFER_OVERHEAD);
        struct frame frame = begin(out, AMQP_TRANSFER);

        amqp_put_uint(out, 0);
        amqp_put_uint(out, (uint32_t)link->sent);
        amqp_put_binary(out, str_make(&link->sent, sizeof(link->sent)));
        amqp_put_uint(out, 0);     /* the message format */
        amqp_put_bool(out, false); /* settled */
        amqp_put_bool(out, part < rest.len);
        amqp_end_compound(out, frame.list, 6);
        if (rest.len == message->body.len)
            put_sections(link, rest.len);
        buf_put(out, rest.ptr, part);
        seal(out, frame);
        rest = str_skip(rest, part);
    }
}

static void close_link(struct link *link)
{
    end(&link->out, begin(&link->out, AMQP_CLOSE), 0);
}

static void grant(struct link *link)
{
    struct buf *out = &link->out;
    struct frame frame = begin(out, AMQP_FLOW);

    amqp_put_uint(out, link->frames_in);
    amqp_put_uint(out, SESSION_WINDOW);
    amqp_put_uint(out, 0);
    amqp_put_uint(out, SESSION_WINDOW);
    amqp_put_uint(out, 0);
    amqp_put_uint(out, link->deliveries);
    amqp_put_uint(out, (uint32_t)link->plan->prefetch);
    end(out, frame, 7);
    link->used = 0;
}

static void put_failure(struct buf *out, int64_t due_ms)
{
    size_t list = amqp_begin_list(out, AMQP_MODIFIED);

    amqp_put_bool(out, true);
    if (due_ms > 0) {
        amqp_put_bool(out, false);
        size_t map = amqp_begin_map(out, AMQP_UNDESCRIBED);

        amqp_put_symbol(out, STR("x-opt-delivery-time"));
        amqp_put_timestamp(out, due_ms);
        amqp_end_compound(out, map, 2);
    }
    amqp_end_compound(out, list, due_ms > 0 ? 3 : 1);
}

static void settle(struct link *link, struct verdict verdict)
{
    struct buf *out = &link->out;
    struct frame frame = begin(out, AMQP_DISPOSITION);

    amqp_put_bool(out, true); /* as the receiver */
    amqp_put_uint(out, (uint32_t)link->tag);
    amqp_put_null(out);
    amqp_put_bool(out, true);
    if (verdict.failed) {
        put_failure(out, verdict.due_ms);
    } else {
        amqp_put_descriptor(out, AMQP_ACCEPTED);
        buf_put_u8(out, CODE_LIST0);
    }
    end(out, frame, 5);
}

static struct str body_of(struct str sections)
{
    struct reader reader = reader_make(sections);
    struct amqp_item item = {0};

    while (reader.left > 0 && item.descriptor != AMQP_DATA && item.descriptor != AMQP_VALUE)
        amqp_read(&reader, &item);
    return item.bytes;
}

static void on_transfer(struct link *link, struct amqp_fields *fields, struct str payload)
{
    bool more = field_bool(fields, 5);

    link->frames_in++;
    link->tag = field_uint(fields, 1, (uint32_t)link->tag);
    if (more || link->parts.len > 0) {
        buf_put_str(&link->parts, payload);
        payload = buf_str(&link->parts);
    }
    if (more)
        return;
    settle(link, link_delivered(link, body_of(payload)));
    link->parts.len = 0;
    link->deliveries++;
    if (++link->used >= (uint64_t)link->plan->prefetch / 2)
        grant(link);
}

static void on_disposition(struct link *link, struct amqp_fields *fields)
{
    uint32_t first = field_uint(fields, 1, 0);

    if (link->role != ROLE_PRODUCER)
        return;
    if (field_item(fields, 4)->descriptor != AMQP_ACCEPTED)
        die("AMQP: a message was not accepted");
    link_confirmed(link, first, field_uint(fields, 2, first));
}

static void check_error(const struct amqp_item *error)
{
    struct amqp_fields fields;

    amqp_fields(error, &fields);
    if (fields.count > 0)
        die("AMQP: %.*s %.*s", STR_ARG(field_item(&fields, 0)->bytes),
            STR_ARG(field_item(&fields, 1)->bytes));
}

static void on_frame(struct link *link, struct reader *reader)
{
    struct amqp_item performative;
    struct amqp_fields fields;

    amqp_read(reader, &performative);
    amqp_fields(&performative, &fields);
    switch (performative.descriptor) {
    case AMQP_TRANSFER:
        on_transfer(link, &fields, read_rest(reader));
        break;
    case AMQP_DISPOSITION:
        on_disposition(link, &fields);
        break;
    case AMQP_FLOW:
        if (field_present(&fields, 4))
            link->allowed = (uint64_t)field_uint(&fields, 5, 0) + field_uint(&fields, 6, 0);
        break;
    case AMQP_OPEN:
        link->frame_max = (uint32_t)MIN(field_uint(&fields, 2, FRAME_MAX), FRAME_MAX);
        break;
    case AMQP_BEGIN:
        link->frames_in = field_uint(&fields, 1, 0);
        break;
    case AMQP_ATTACH:
        link->deliveries = field_uint(&fields, 9, 0);
        if (link->role == ROLE_CONSUMER)
            grant(link);
        link_ready(link);
        break;
    default:
        check_error(field_item(&fields, performative.descriptor == AMQP_DETACH ? 2 : 0));
        link_closed(link);
    }
}

static size_t input(struct link *link, struct str bytes)
{
    if (str_starts(bytes, PREAMBLE))
        return PREAMBLE.len;
    struct reader header = reader_make(bytes);
    size_t size = read_u32(&header);

    if (header.failed || bytes.len < size)
        return 0;
    struct reader reader = reader_make(str_skip(str_make(bytes.ptr, size), FRAME_HEADER));

    if (reader.left > 0)
        on_frame(link, &reader);
    return size;
}

const struct dialect amqp_dialect = {"amqp", open_link, input, send_message, NULL, close_link};
