#include "protocol/outbox.h"

#include "broker/large.h"

/* The next chunk is read while this much is still unsent, so that the socket does not run dry. */
#define STREAM_AHEAD_BYTES (256 * KIB)
/* What a waiting stream counts as, so that a bound on bytes also bounds their number. */
#define STREAM_WEIGHT_BYTES (16 * KIB)
#define OVERTAKEN_BYTES_MAX (64 * KIB)

struct stream {
    struct list link;
    struct outbox *outbox;
    struct download *download;
    stream_writer *write;
    struct gated_buf after;
    max_align_t state[];
};

static void gated_add_gate(struct gated_buf *gated, size_t offset, uint64_t ticket)
{
    gated->gates =
        array_grow(gated->gates, &gated->gate_capacity, gated->gate_count + 1, sizeof(struct gate));
    gated->gates[gated->gate_count++] = (struct gate){offset, ticket};
}

static void gated_append(struct gated_buf *to, const struct gated_buf *from)
{
    for (size_t i = 0; i < from->gate_count; i++)
        gated_add_gate(to, to->buf.len + from->gates[i].offset, from->gates[i].ticket);
    buf_put_str(&to->buf, buf_str(&from->buf));
}

static void gated_free(struct gated_buf *gated)
{
    buf_free(&gated->buf);
    free(gated->gates);
    *gated = (struct gated_buf){0};
}

static void stream_free(struct stream *stream)
{
    list_remove(&stream->link);
    download_close(&stream->download);
    gated_free(&stream->after);
    free(stream);
}

void outbox_init(struct outbox *outbox, void (*streamed)(struct outbox *, const struct error *))
{
    *outbox = (struct outbox){.back = &outbox->front, .streamed = streamed};
    list_init(&outbox->streams);
}

void outbox_clear(struct outbox *outbox)
{
    list_each_safe (stream, &outbox->streams, struct stream, link)
        stream_free(stream);
    gated_free(&outbox->front);
    outbox_init(outbox, outbox->streamed);
}

void outbox_add_gate(struct outbox *outbox, uint64_t ticket)
{
    gated_add_gate(outbox->back, outbox->back->buf.len, ticket);
}

void outbox_hasten(struct outbox *outbox, size_t start)
{
    struct gated_buf *front = &outbox->front;

    if (outbox_streaming(outbox) || front->gate_count == 0 ||
        start - front->gates[0].offset > OVERTAKEN_BYTES_MAX)
        return;
    size_t gate = front->gates[0].offset;
    size_t size = front->buf.len - start;

    buf_reserve(&front->buf, size);
    memmove(front->buf.data + gate + size, front->buf.data + gate, front->buf.len - gate);
    memcpy(front->buf.data + gate, front->buf.data + front->buf.len, size);
    for (size_t i = 0; i < front->gate_count; i++)
        front->gates[i].offset += size;
}

static void outbox_pull(struct outbox *outbox)
{
    if (outbox_streaming(outbox) && outbox->front.buf.len - outbox->sent < STREAM_AHEAD_BYTES)
        download_next(list_first(&outbox->streams, struct stream, link)->download);
}

static void stream_finish(struct stream *stream)
{
    struct outbox *outbox = stream->outbox;

    gated_append(&outbox->front, &stream->after);
    outbox->between -= STREAM_WEIGHT_BYTES;
    if (outbox->back == &stream->after)
        outbox->back = &outbox->front;
    else
        outbox->between -= stream->after.buf.len;
    stream_free(stream);
}

static void stream_on_chunk(void *context, struct str chunk, bool last, const struct error *error)
{
    struct stream *stream = context;
    struct outbox *outbox = stream->outbox;

    if (error == NULL) {
        stream->write(stream->state, &outbox->front.buf, chunk, last);
        if (last)
            stream_finish(stream);
        outbox_pull(outbox);
    }
    outbox->streamed(outbox, error);
}

void outbox_add_stream(struct outbox *outbox, struct broker *broker, struct message *message,
                       stream_writer *write, const void *state, size_t state_size)
{
    struct stream *stream = xcalloc(1, sizeof(*stream) + state_size);

    stream->outbox = outbox;
    stream->write = write;
    if (state_size > 0)
        memcpy(stream->state, state, state_size);
    stream->download = download_open(broker, message, stream_on_chunk, stream);
    outbox->between += STREAM_WEIGHT_BYTES + (outbox_streaming(outbox) ? outbox->back->buf.len : 0);
    outbox->back = &stream->after;
    list_append(&outbox->streams, &stream->link);
    outbox_pull(outbox);
}

struct str outbox_sendable(struct outbox *outbox, uint64_t synced)
{
    struct gated_buf *front = &outbox->front;
    size_t open = 0;

    while (open < front->gate_count && front->gates[open].ticket <= synced)
        open++;
    if (open > 0) {
        front->gate_count -= open;
        memmove(front->gates, front->gates + open, front->gate_count * sizeof(struct gate));
    }
    size_t end = front->gate_count > 0 ? front->gates[0].offset : front->buf.len;

    return str_skip(str_make(front->buf.data, end), outbox->sent);
}

void outbox_sent(struct outbox *outbox, size_t count)
{
    struct gated_buf *front = &outbox->front;

    outbox->sent += count;
    /* Moving the rest only once it is the smaller half keeps the cost linear. */
    if (outbox->sent >= front->buf.len - outbox->sent) {
        buf_consume(&front->buf, outbox->sent);
        for (size_t i = 0; i < front->gate_count; i++)
            front->gates[i].offset -= outbox->sent;
        outbox->sent = 0;
    }
    outbox_pull(outbox);
}
