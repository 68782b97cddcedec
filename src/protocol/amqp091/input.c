/* Cuts the input into frames, reads the fields of methods, and calls their handlers. */
#include "protocol/amqp091/state.h"

#include <inttypes.h>

#define PROTOCOL_HEADER_BYTES 8

/* A field is one of: 2, 4, 8 for a number of that many bytes; s, S for a short and a long string; b for the
 * bits; t for a table; - for a ticket, which nobody uses. */
struct method {
    enum amqp091_method id;
    enum amqp091_phase phase;
    const char *fields;
    amqp091_handler *handle;
};

static bool ignore(struct amqp091_call *call)
{
    (void)call;
    return true;
}

static bool open_again(struct amqp091_call *call)
{
    return amqp091_fail(call, AMQP091_CHANNEL_ERROR, "second 'channel.open' seen");
}

/* The most frequent come first. */
static const struct method methods[] = {
    {AMQP091_BASIC_PUBLISH, AMQP091_RUNNING, "-ssb", amqp091_basic_publish},
    {AMQP091_BASIC_ACK, AMQP091_RUNNING, "8b", amqp091_basic_ack},
    {AMQP091_BASIC_NACK, AMQP091_RUNNING, "8b", amqp091_basic_nack},
    {AMQP091_BASIC_REJECT, AMQP091_RUNNING, "8b", amqp091_basic_reject},
    {AMQP091_BASIC_GET, AMQP091_RUNNING, "-sb", amqp091_basic_get},
    {AMQP091_TX_COMMIT, AMQP091_RUNNING, "", amqp091_tx_commit},
    {AMQP091_TX_ROLLBACK, AMQP091_RUNNING, "", amqp091_tx_rollback},
    {AMQP091_TX_SELECT, AMQP091_RUNNING, "", amqp091_tx_select},
    {AMQP091_CONFIRM_SELECT, AMQP091_RUNNING, "b", amqp091_confirm_select},
    {AMQP091_BASIC_QOS, AMQP091_RUNNING, "42b", amqp091_basic_qos},
    {AMQP091_BASIC_CONSUME, AMQP091_RUNNING, "-ssbt", amqp091_basic_consume},
    {AMQP091_BASIC_CANCEL, AMQP091_RUNNING, "sb", amqp091_basic_cancel},
    {AMQP091_BASIC_CANCEL_OK, AMQP091_RUNNING, "s", ignore},
    {AMQP091_BASIC_RECOVER, AMQP091_RUNNING, "b", amqp091_basic_recover},
    {AMQP091_BASIC_RECOVER_ASYNC, AMQP091_RUNNING, "b", amqp091_basic_recover},
    {AMQP091_QUEUE_DECLARE, AMQP091_RUNNING, "-sbt", amqp091_queue_declare},
    {AMQP091_QUEUE_BIND, AMQP091_RUNNING, "-sssbt", amqp091_queue_bind},
    {AMQP091_QUEUE_UNBIND, AMQP091_RUNNING, "-ssst", amqp091_queue_bind},
    {AMQP091_QUEUE_PURGE, AMQP091_RUNNING, "-sb", amqp091_queue_purge},
    {AMQP091_QUEUE_DELETE, AMQP091_RUNNING, "-sb", amqp091_queue_delete},
    {AMQP091_EXCHANGE_DECLARE, AMQP091_RUNNING, "-ssbt", amqp091_exchange_declare},
    {AMQP091_EXCHANGE_DELETE, AMQP091_RUNNING, "-sb", amqp091_exchange_delete},
    {AMQP091_EXCHANGE_BIND, AMQP091_RUNNING, "-sssbt", amqp091_exchange_bind},
    {AMQP091_EXCHANGE_UNBIND, AMQP091_RUNNING, "-sssbt", amqp091_exchange_bind},
    {AMQP091_CHANNEL_OPEN, AMQP091_RUNNING, "s", open_again},
    {AMQP091_CHANNEL_FLOW, AMQP091_RUNNING, "b", amqp091_channel_flow},
    {AMQP091_CHANNEL_CLOSE, AMQP091_RUNNING, "2s4", amqp091_channel_close},
    {AMQP091_CHANNEL_CLOSE_OK, AMQP091_RUNNING, "", ignore},
    {AMQP091_ACCESS_REQUEST, AMQP091_RUNNING, "sb", amqp091_access_request},
    {AMQP091_CONNECTION_START_OK, AMQP091_AWAIT_START_OK, "tsSs", amqp091_start_ok},
    {AMQP091_CONNECTION_TUNE_OK, AMQP091_AWAIT_TUNE_OK, "242", amqp091_tune_ok},
    {AMQP091_CONNECTION_OPEN, AMQP091_AWAIT_OPEN, "ssb", amqp091_connection_open},
    {AMQP091_CONNECTION_CLOSE, AMQP091_RUNNING, "2s4", amqp091_connection_close},
    {AMQP091_CONNECTION_UPDATE_SECRET, AMQP091_RUNNING, "Ss", amqp091_update_secret},
    {AMQP091_CONNECTION_BLOCKED, AMQP091_RUNNING, "s", ignore},
    {AMQP091_CONNECTION_UNBLOCKED, AMQP091_RUNNING, "", ignore},
};

static bool read_fields(struct amqp091_call *call, const char *fields, struct reader *reader)
{
    struct str *text = call->texts;
    uint64_t *number = call->numbers;

    for (; *fields != '\0'; fields++) {
        switch (*fields) {
        case '2':
            *number++ = read_u16(reader);
            break;
        case '4':
            *number++ = read_u32(reader);
            break;
        case '8':
            *number++ = read_u64(reader);
            break;
        case 's':
            *text++ = amqp091_read_short(reader);
            break;
        case 'S':
            *text++ = read_counted(reader);
            break;
        case 'b':
            call->bits = read_u8(reader);
            break;
        case 't':
            if (!amqp091_table_decode(read_counted(reader), &call->arena, &call->table))
                return amqp091_fail(call, AMQP091_FRAME_ERROR,
                                    "a table is malformed, or nested more than %d deep", AMQP091_DEPTH_MAX);
            break;
        default:
            read_u16(reader);
        }
    }
    return (!reader->failed && reader->left == 0) ||
           amqp091_fail(call, AMQP091_FRAME_ERROR,
                        "the fields of method %" PRIu32 ".%" PRIu32 " are malformed", call->method >> 16,
                        call->method & UINT16_MAX);
}

/* Reads the fields of a method that clients may send. */
static const struct method *read_method(struct amqp091_call *call, struct str payload)
{
    struct reader reader = reader_make(payload);

    call->method = read_u32(&reader);
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (methods[i].id == call->method)
            return read_fields(call, methods[i].fields, &reader) ? &methods[i] : NULL;
    }
    amqp091_fail(call, reader.failed ? AMQP091_FRAME_ERROR : AMQP091_COMMAND_INVALID,
                 reader.failed ? "a method frame names no method" : "unimplemented method");
    return NULL;
}

static bool is_connection_method(uint32_t method)
{
    return method >> 16 == AMQP091_CONNECTION_START >> 16;
}

static bool handle_connection_frame(struct amqp091_call *call, uint8_t type, struct str payload)
{
    if (type == AMQP091_FRAME_HEARTBEAT)
        return true;
    if (type != AMQP091_FRAME_METHOD)
        return amqp091_fail(call, AMQP091_UNEXPECTED_FRAME, "channel 0 carries no content");

    const struct method *method = read_method(call, payload);

    if (method == NULL)
        return false;
    if (!is_connection_method(method->id) ||
        (method->phase != call->amqp->phase && method->id != AMQP091_CONNECTION_CLOSE))
        return amqp091_fail(call, AMQP091_CHANNEL_ERROR, "unexpected method in connection state %s",
                            call->amqp->phase == AMQP091_RUNNING ? "running" : "starting");
    return method->handle(call);
}

/* All that was on its way when we closed the channel is dropped. */
static bool handle_closing_frame(struct amqp091_call *call, uint8_t type, struct str payload)
{
    struct reader reader = reader_make(payload);
    uint32_t method = type == AMQP091_FRAME_METHOD ? read_u32(&reader) : 0;

    if (method == AMQP091_CHANNEL_CLOSE)
        return amqp091_reply(call, AMQP091_CHANNEL_CLOSE_OK, false);
    if (method == AMQP091_CHANNEL_CLOSE_OK)
        amqp091_channel_free(call->channel, false);
    return true;
}

static bool handle_content_frame(struct amqp091_call *call, uint8_t type, struct str payload)
{
    bool wants_header = call->channel->publish.stage == AMQP091_WANTS_HEADER;

    call->method = AMQP091_BASIC_PUBLISH;
    if (type == (wants_header ? AMQP091_FRAME_HEADER : AMQP091_FRAME_BODY))
        return wants_header ? amqp091_publish_header(call, payload) : amqp091_publish_body(call, payload);
    return amqp091_fail(call, AMQP091_UNEXPECTED_FRAME,
                        wants_header
                            ? "expected content header for class 60, got non content header frame instead"
                            : "expected content body, got non content body frame instead");
}

static bool handle_channel_frame(struct amqp091_call *call, uint8_t type, uint16_t number, struct str payload)
{
    struct amqp091_channel *channel = call->channel = idmap_get(&call->amqp->channels, number);

    if (channel != NULL && channel->closing)
        return handle_closing_frame(call, type, payload);
    if (channel != NULL && channel->publish.stage != AMQP091_WANTS_METHOD)
        return handle_content_frame(call, type, payload);
    if (type != AMQP091_FRAME_METHOD)
        return amqp091_fail(call, AMQP091_UNEXPECTED_FRAME,
                            "expected method frame, got non method frame instead");

    const struct method *method = read_method(call, payload);

    if (method == NULL)
        return false;
    if (channel == NULL && method->id == AMQP091_CHANNEL_OPEN)
        return amqp091_channel_open(call, number);
    if (channel == NULL)
        return method->id == AMQP091_CHANNEL_CLOSE_OK ||
               amqp091_fail(call, AMQP091_CHANNEL_ERROR, "expected 'channel.open'");
    if (is_connection_method(method->id))
        return amqp091_fail(call, AMQP091_COMMAND_INVALID, "unimplemented method");
    if (channel->ledger.waiting_count > 0 && method->id != AMQP091_BASIC_REJECT &&
        method->id != AMQP091_BASIC_CANCEL)
        amqp091_requeues_apply(channel);
    return method->handle(call);
}

static bool handle_frame(struct amqp091_call *call, uint8_t type, uint16_t channel, struct str payload)
{
    if (type != AMQP091_FRAME_HEARTBEAT && (type < AMQP091_FRAME_METHOD || type > AMQP091_FRAME_BODY))
        return amqp091_fail(call, AMQP091_FRAME_ERROR, "type %u: unknown_frame", type);
    if (channel == 0)
        return handle_connection_frame(call, type, payload);
    if (call->amqp->phase != AMQP091_RUNNING)
        return amqp091_fail(call, AMQP091_UNEXPECTED_FRAME, "a channel was used before 'connection.open'");
    return handle_channel_frame(call, type, channel, payload);
}

/* Returns false if the frame has not all arrived. */
static bool take_frame(struct amqp091_call *call, struct reader *reader)
{
    uint8_t type = read_u8(reader);
    uint16_t channel = read_u16(reader);
    uint32_t size = read_u32(reader);
    struct str payload = read_bytes(reader, size);
    uint8_t end = read_u8(reader);

    /* Like RabbitMQ, this forgives clients that leave the frame's own eight bytes out of the count. */
    if (size > call->amqp->frame_max)
        amqp091_fail(call, AMQP091_FRAME_ERROR, "type %u: {frame_too_large,%" PRIu32 ",%" PRIu32 "}", type,
                     size, call->amqp->frame_max - AMQP091_FRAME_OVERHEAD);
    else if (reader->failed)
        return false;
    else if (end != AMQP091_FRAME_END)
        amqp091_fail(call, AMQP091_FRAME_ERROR, "type %u: {invalid_frame_end_marker,%u}", type, end);
    else if (handle_frame(call, type, channel, payload))
        return true;
    amqp091_report(call);
    return true;
}

size_t amqp091_input(void *state, struct str bytes)
{
    struct amqp091 *amqp = state;
    struct amqp091_call call = {.amqp = amqp};
    struct reader reader = reader_make(bytes);
    size_t used = 0;

    if (amqp->phase == AMQP091_AWAIT_HEADER) {
        amqp091_start(amqp);
        return PROTOCOL_HEADER_BYTES;
    }
    while (reader.left > 0 && connection_reading(amqp->connection) && take_frame(&call, &reader)) {
        used = bytes.len - reader.left;
        if (call.arena.page != NULL)
            arena_free(&call.arena);
        call.channel = NULL;
        call.method = 0;
        call.bits = 0;
        call.table = (struct props){0};
    }
    return used;
}
