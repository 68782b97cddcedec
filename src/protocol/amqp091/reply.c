/* What the broker writes: replies, content and errors. */
#include "base/log.h"
#include "base/utf.h"
#include "protocol/amqp091/state.h"

#include <stdarg.h>
#include <stdio.h>

struct amqp091_frame amqp091_method_begin(struct amqp091 *amqp, uint16_t channel, enum amqp091_method method)
{
    struct amqp091_frame frame =
        amqp091_frame_begin(connection_output(amqp->connection), AMQP091_FRAME_METHOD, channel);

    buf_put_u32(frame.out, method);
    return frame;
}

struct amqp091_frame amqp091_reply_begin(struct amqp091_call *call, enum amqp091_method method)
{
    connection_sync(call->amqp->connection);
    return amqp091_method_begin(call->amqp, call->channel != NULL ? call->channel->number : 0, method);
}

bool amqp091_reply(struct amqp091_call *call, enum amqp091_method method, bool no_wait)
{
    if (!no_wait)
        amqp091_frame_end(amqp091_reply_begin(call, method));
    return true;
}

void amqp091_put_body(struct buf *out, uint16_t channel, uint32_t frame_max, struct str body)
{
    size_t most = frame_max - AMQP091_FRAME_OVERHEAD;

    for (; body.len > 0; body = str_skip(body, most)) {
        struct amqp091_frame frame = amqp091_frame_begin(out, AMQP091_FRAME_BODY, channel);

        buf_put(out, body.ptr, MIN(body.len, most));
        amqp091_frame_end(frame);
    }
}

struct body_stream {
    uint16_t channel;
    uint32_t frame_max;
};

static void put_chunk(void *state, struct buf *out, struct str chunk, bool last)
{
    const struct body_stream *stream = state;

    (void)last;
    amqp091_put_body(out, stream->channel, stream->frame_max, chunk);
}

void amqp091_put_content(struct amqp091_channel *channel, const struct delivery *delivery)
{
    struct amqp091 *amqp = channel->amqp;
    struct body_stream stream = {channel->number, amqp->frame_max};
    struct buf *out = connection_output(amqp->connection);
    struct buf scratch = {0};
    struct amqp091_frame frame = amqp091_frame_begin(out, AMQP091_FRAME_HEADER, channel->number);
    struct str body =
        amqp091_encode(out, delivery->message, delivery->count, amqp->frame_max - AMQP091_FRAME_OVERHEAD,
                       amqp->runtime->wall_ms, &scratch);

    amqp091_frame_end(frame);
    amqp091_put_body(out, channel->number, amqp->frame_max, body);
    buf_free(&scratch);
    if (delivery->message->large_bytes > 0)
        connection_stream(amqp->connection, delivery->message, put_chunk, &stream, sizeof(stream));
}

bool amqp091_fail(struct amqp091_call *call, enum amqp091_code code, const char *format, ...)
{
    va_list arguments;

    call->code = code;
    va_start(arguments, format);
    (void)vsnprintf(call->problem, sizeof(call->problem), format, arguments);
    va_end(arguments);
    return false;
}

static enum amqp091_code code_of(const struct error *error)
{
    switch (error->code) {
    case ERROR_LOGIN:
    case ERROR_DENIED:
        return AMQP091_ACCESS_REFUSED;
    case ERROR_NO_ADDRESS:
    case ERROR_NO_QUEUE:
    case ERROR_NOT_FOUND:
        return AMQP091_NOT_FOUND;
    case ERROR_LOCKED:
        return AMQP091_RESOURCE_LOCKED;
    default:
        return AMQP091_PRECONDITION_FAILED;
    }
}

bool amqp091_fail_with(struct amqp091_call *call, const struct error *error)
{
    return amqp091_fail(call, code_of(error), "%s", error->text);
}

static const char *code_name(enum amqp091_code code)
{
    static const struct {
        enum amqp091_code code;
        const char *name;
    } names[] = {
        {AMQP091_CONNECTION_FORCED, "CONNECTION_FORCED"},
        {AMQP091_ACCESS_REFUSED, "ACCESS_REFUSED"},
        {AMQP091_NOT_FOUND, "NOT_FOUND"},
        {AMQP091_RESOURCE_LOCKED, "RESOURCE_LOCKED"},
        {AMQP091_PRECONDITION_FAILED, "PRECONDITION_FAILED"},
        {AMQP091_FRAME_ERROR, "FRAME_ERROR"},
        {AMQP091_SYNTAX_ERROR, "SYNTAX_ERROR"},
        {AMQP091_COMMAND_INVALID, "COMMAND_INVALID"},
        {AMQP091_CHANNEL_ERROR, "CHANNEL_ERROR"},
        {AMQP091_UNEXPECTED_FRAME, "UNEXPECTED_FRAME"},
        {AMQP091_RESOURCE_ERROR, "RESOURCE_ERROR"},
        {AMQP091_NOT_ALLOWED, "NOT_ALLOWED"},
        {AMQP091_NOT_IMPLEMENTED, "NOT_IMPLEMENTED"},
    };
    size_t i = 0;

    while (i + 1 < COUNT_OF(names) && names[i].code != code)
        i++;
    return names[i].name;
}

static void put_close(struct amqp091_call *call, enum amqp091_method method)
{
    struct amqp091_frame frame = amqp091_reply_begin(call, method);
    struct buf text = {0};

    buf_printf(&text, "%s - ", code_name(call->code));
    utf8_put_printable(&text, str_from(call->problem));
    if (text.len > AMQP091_SHORT_MAX) {
        text.len = str_shorten(buf_str(&text), AMQP091_SHORT_MAX - 3).len;
        buf_put_str(&text, STR("..."));
    }
    buf_put_u16(frame.out, (uint16_t)call->code);
    amqp091_put_short(frame.out, buf_str(&text));
    buf_put_u32(frame.out, call->method);
    amqp091_frame_end(frame);
    buf_free(&text);
}

void amqp091_report(struct amqp091_call *call)
{
    struct amqp091 *amqp = call->amqp;
    bool of_channel = call->code >= AMQP091_ACCESS_REFUSED && call->code <= AMQP091_PRECONDITION_FAILED;

    if (amqp->phase == AMQP091_ENDED)
        return;
    if (of_channel && call->channel != NULL) {
        /* Applications probe with passive declares, so a missing queue is no news. */
        log_write(call->code == AMQP091_NOT_FOUND ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO,
                  "AMQP 0-9-1 channel of user '%.*s' closed: %s", STR_ARG(session_user(amqp->session)),
                  call->problem);
        amqp091_channel_stop(call->channel, false);
        put_close(call, AMQP091_CHANNEL_CLOSE);
        return;
    }
    call->channel = NULL;
    amqp091_channels_free(amqp, false);
    put_close(call, AMQP091_CONNECTION_CLOSE);
    amqp->phase = AMQP091_ENDED;
    /* Whoever forces the close has logged why. */
    connection_end(amqp->connection, call->code != AMQP091_CONNECTION_FORCED ? call->problem : NULL);
}
