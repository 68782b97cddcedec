/* A connection's output: bytes in order, with gates that wait for the journal and streams of large bodies. */
#ifndef PROTOCOL_OUTBOX_H
#define PROTOCOL_OUTBOX_H

#include "protocol/connection.h"

/* Nothing from `offset` on is sent before `ticket` is durable. */
struct gate {
    size_t offset;
    uint64_t ticket;
};

struct gated_buf {
    struct buf buf;
    struct gate *gates;
    size_t gate_count;
    size_t gate_capacity;
};

struct outbox {
    struct gated_buf front;
    size_t sent;            /* of the front */
    struct gated_buf *back; /* where output is appended: the front, or what follows the last stream */
    size_t between;         /* the bytes behind the front that are not in `back` */
    struct list streams;
    /* A chunk has arrived, or cannot be read. */
    void (*streamed)(struct outbox *outbox, const struct error *error);
};

void outbox_init(struct outbox *outbox, void (*streamed)(struct outbox *, const struct error *));
/* Drops everything. The outbox stays usable, and holds no memory. */
void outbox_clear(struct outbox *outbox);

void outbox_add_gate(struct outbox *outbox, uint64_t ticket);
/* Moves what was appended from `start` on ahead of the gates, unless much lies between. */
void outbox_hasten(struct outbox *outbox, size_t start);
void outbox_add_stream(struct outbox *outbox, struct broker *broker, struct message *message,
                       stream_writer *write, const void *state, size_t state_size);
/* The bytes before the first stream and the first gate that `synced` leaves shut. */
struct str outbox_sendable(struct outbox *outbox, uint64_t synced);
void outbox_sent(struct outbox *outbox, size_t count);

static inline bool outbox_streaming(const struct outbox *outbox)
{
    return !list_empty(&outbox->streams);
}

/* Above 0 while anything is left to send. */
static inline size_t outbox_bytes(const struct outbox *outbox)
{
    size_t front = outbox->front.buf.len - outbox->sent;

    return outbox_streaming(outbox) ? front + outbox->between + outbox->back->buf.len : front;
}

#endif
