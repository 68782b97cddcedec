/* The connection's life. */
#include "protocol/amqp091/amqp091.h"

#include "protocol/amqp091/state.h"
#include "protocol/detect.h"

static enum detection detect(struct str bytes)
{
    /* The second is the header of 0-9, which older clients send for 0-9-1 too. */
    static const struct str headers[] = {STR_INIT("AMQP\0\0\11\1"), STR_INIT("AMQP\1\1\0\11")};

    return detect_any_opening(bytes, headers, COUNT_OF(headers));
}

static void *open_connection(struct connection *connection)
{
    struct amqp091 *amqp = xcalloc(1, sizeof(*amqp));

    amqp->connection = connection;
    amqp->broker = connection_broker(connection);
    amqp->runtime = connection_runtime(connection);
    amqp->frame_max = AMQP091_FRAME_MAX;
    list_init(&amqp->due_channels);
    return amqp;
}

static void flush(void *state)
{
    struct amqp091 *amqp = state;
    struct amqp091_channel *channel;

    while ((channel = list_pop(&amqp->due_channels, struct amqp091_channel, due_link)) != NULL) {
        amqp091_put_confirms(channel);
        if (!timer_running(&channel->requeue_timer))
            amqp091_requeues_apply(channel);
    }
}

static void room(void *state)
{
    struct amqp091 *amqp = state;

    if (amqp->blocked)
        amqp091_frame_end(amqp091_method_begin(amqp, 0, AMQP091_CONNECTION_UNBLOCKED));
    amqp->blocked = false;
}

static void heartbeat(void *state)
{
    struct amqp091 *amqp = state;

    amqp091_frame_end(amqp091_frame_begin(connection_output(amqp->connection), AMQP091_FRAME_HEARTBEAT, 0));
}

static void farewell(void *state, const struct error *why)
{
    struct amqp091_call call = {.amqp = state};

    amqp091_fail(&call, AMQP091_CONNECTION_FORCED, "%s", why->text);
    amqp091_report(&call);
}

static void close_connection(void *state)
{
    struct amqp091 *amqp = state;

    amqp->phase = AMQP091_ENDED;
    amqp091_channels_free(amqp, false);
    buf_free(&amqp->spare);
    free(amqp);
}

const struct protocol amqp091_protocol = {
    .name = "AMQP 0-9-1",
    .allowed_by = PROTOCOL_AMQP,
    .format = FORMAT_AMQP091,
    .decode = amqp091_decode,
    .detect = detect,
    .open = open_connection,
    .input = amqp091_input,
    .flush = flush,
    .room = room,
    .heartbeat = heartbeat,
    .farewell = farewell,
    .close = close_connection,
};
