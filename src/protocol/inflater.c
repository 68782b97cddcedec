#include "protocol/inflater.h"

#include "broker/send.h"

#define ZLIB_CONST
#include <zlib.h>

#define STEP_SIZE MIB
#define PIECE_SIZE (64 * KIB)

struct inflater {
    struct session *session;
    struct runtime *runtime;
    const struct inflater_ops *ops;
    void *context;
    struct error *failure;
    z_stream zlib;
    struct buf input; /* what one step has left over */
    bool ended;
    bool waits_for_room;
    struct timer step;
};

struct inflater *inflater_open(struct session *session, const struct inflater_ops *ops, void *context,
                               struct error *failure)
{
    struct inflater *inflater = xmalloc(sizeof(*inflater));

    *inflater = (struct inflater){.session = session,
                                  .runtime = broker_runtime(session_broker(session)),
                                  .ops = ops,
                                  .context = context,
                                  .failure = failure};
    if (inflateInit(&inflater->zlib) != Z_OK)
        error_set(failure, ERROR_LIMIT, "there is no memory to inflate the message");
    return inflater;
}

/* Returns whether the input has more to give. */
static bool inflate_some(struct inflater *inflater)
{
    uint8_t piece[PIECE_SIZE];
    z_stream *zlib = &inflater->zlib;

    for (size_t done = 0; done < STEP_SIZE; done += sizeof(piece)) {
        zlib->next_out = piece;
        zlib->avail_out = sizeof(piece);

        int status = inflate(zlib, Z_NO_FLUSH);

        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return error_set(inflater->failure, ERROR_INVALID, "the compressed body is damaged");
        inflater->ended = status == Z_STREAM_END;
        if (!inflater->ops->take(inflater->context, str_make(piece, sizeof(piece) - zlib->avail_out)) ||
            inflater->ended || zlib->avail_out > 0)
            return false;
    }
    return true;
}

static void step_fired(struct timer *timer);

static void plan_step(struct inflater *inflater)
{
    inflater->waits_for_room = session_room(inflater->session, STR("")) == ROOM_WAIT;
    if (!inflater->waits_for_room)
        timer_start(inflater->runtime, &inflater->step, inflater->runtime->now_ms + 1, step_fired);
}

static void step_fired(struct timer *timer)
{
    struct inflater *inflater = CONTAINER_OF(timer, struct inflater, step);

    if (inflate_some(inflater))
        plan_step(inflater);
    else
        inflater->ops->caught_up(inflater->context);
}

bool inflater_add(struct inflater *inflater, struct str bytes)
{
    z_stream *zlib = &inflater->zlib;

    if (inflater->ended || inflater->failure->code != ERROR_NONE)
        return true;
    zlib->next_in = (const Bytef *)bytes.ptr;
    zlib->avail_in = (uInt)bytes.len;
    if (!inflate_some(inflater))
        return true;
    inflater->input.len = 0;
    buf_put(&inflater->input, zlib->next_in, zlib->avail_in);
    zlib->next_in = (const Bytef *)inflater->input.data;
    plan_step(inflater);
    return false;
}

void inflater_room(struct inflater *inflater)
{
    if (inflater->waits_for_room)
        plan_step(inflater);
}

void inflater_expect_end(struct inflater *inflater)
{
    if (!inflater->ended && inflater->failure->code == ERROR_NONE)
        error_set(inflater->failure, ERROR_INVALID, "the compressed body is cut short");
}

void inflater_close(struct inflater **inflater)
{
    if (*inflater == NULL)
        return;
    timer_stop((*inflater)->runtime, &(*inflater)->step);
    inflateEnd(&(*inflater)->zlib);
    buf_free(&(*inflater)->input);
    free(*inflater);
    *inflater = NULL;
}
