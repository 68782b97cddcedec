/* Writing frames, and the broker's errors in AMQP's terms. */
#include "protocol/amqp/amqp.h"

#include "base/utf.h"

/* All of a frame with an error in it, but for the description. */
#define FAULT_FRAME_BYTES 160

struct amqp_frame amqp_frame_begin(struct amqp *amqp, uint16_t channel, enum amqp_descriptor performative)
{
    struct amqp_frame frame = {.out = connection_output(amqp->connection)};
    uint32_t type = performative >= AMQP_SASL_MECHANISMS ? FRAME_SASL : FRAME_AMQP;

    frame.start = frame.out->len;
    buf_put_u64(frame.out, AMQP_FRAME_HEADER_BYTES / 4 << 24 | type << 16 | channel);
    frame.list = amqp_begin_list(frame.out, performative);
    return frame;
}

void amqp_frame_end(const struct amqp_frame *frame, size_t field_count)
{
    amqp_end_compound(frame->out, frame->list, field_count);
    buf_set_u32(frame->out, frame->start, (uint32_t)(frame->out->len - frame->start));
}

void amqp_put_fault(const struct amqp *amqp, struct buf *out, const struct amqp_fault *fault)
{
    if (fault == NULL) {
        amqp_put_null(out);
        return;
    }
    size_t place = amqp_begin_list(out, AMQP_ERROR);
    struct buf text = {0};

    utf8_put_printable(&text, str_from(fault->text));
    amqp_put_symbol(out, str_from(fault->condition));
    amqp_put_string(out, str_shorten(buf_str(&text), amqp->peer_max_frame_bytes - FAULT_FRAME_BYTES));
    amqp_end_compound(out, place, 2);
    buf_free(&text);
}

static const char *condition_of(enum error_code code)
{
    switch (code) {
    case ERROR_INVALID:
    case ERROR_FILTER:
        return CONDITION_INVALID_FIELD;
    case ERROR_UNSUPPORTED:
        return "amqp:not-implemented";
    case ERROR_LOGIN:
    case ERROR_DENIED:
        return "amqp:unauthorized-access";
    case ERROR_NO_ADDRESS:
    case ERROR_NO_QUEUE:
    case ERROR_NOT_FOUND:
        return "amqp:not-found";
    case ERROR_IN_USE:
    case ERROR_LOCKED:
        return "amqp:resource-locked";
    case ERROR_FULL:
    case ERROR_LIMIT:
        return CONDITION_LIMIT;
    case ERROR_EXISTS:
    case ERROR_MISMATCH:
    case ERROR_STATE:
        return CONDITION_ILLEGAL_STATE;
    case ERROR_DUPLICATE:
    case ERROR_ROLLED_BACK:
        return "amqp:transaction:rollback";
    default:
        return "amqp:internal-error";
    }
}

struct amqp_fault amqp_fault_of(const struct error *error)
{
    return (struct amqp_fault){condition_of(error->code), error->text};
}

void amqp_send_flow(struct amqp_channel *channel, const struct amqp_link *link)
{
    struct amqp_frame frame = amqp_frame_begin(channel->amqp, channel->number, AMQP_FLOW);

    channel->announced_incoming_id = channel->next_incoming_id;
    amqp_put_uint(frame.out, channel->next_incoming_id);
    amqp_put_uint(frame.out, AMQP_WINDOW);
    amqp_put_uint(frame.out, channel->next_outgoing_id);
    amqp_put_uint(frame.out, AMQP_WINDOW);
    if (link == NULL) {
        amqp_frame_end(&frame, 4);
        return;
    }
    amqp_put_uint(frame.out, link->handle);
    amqp_put_uint(frame.out, link->delivery_count);
    amqp_put_uint(frame.out, link->credit);
    amqp_put_null(frame.out);
    amqp_put_bool(frame.out, link->draining);
    amqp_frame_end(&frame, 9);
}
