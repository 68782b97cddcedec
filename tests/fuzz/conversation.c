/* Whole conversations of several clients of one protocol with the broker. */
#include "broker/send.h"
#include "dialect.h"
#include "formats.h"
#include "target.h"
#include "world.h"

/* So that an input cannot buy seconds of work with a few bytes. */
#define COSTLY_STEPS_MAX 8

struct conversation {
    struct world world;
    const struct dialect *dialect;
    enum pace pace;
    struct random cuts;
    struct str last_bytes;
    bool echoed;
    struct peer *peer;
    size_t costly_steps;
};

WRAP(enum send_result, session_send, struct session *session, const struct send *send, bool *wait_r,
     struct error *error)
{
    /* Whatever a protocol lets in, a consumer of any other may ask for. */
    if (client_acceptor(session_client(session)) != NULL)
        formats_check(&send->headers, send->format, send->encoded);
    return REAL(session_send)(session, send, wait_r, error);
}

static void speak_piece(struct conversation *conversation, struct str piece)
{
    peer_speak(&conversation->world, conversation->peer, conversation->dialect->protocol, piece);
    if (conversation->pace != PACE_AS_WRITTEN)
        fake_runtime_settle(&conversation->world.fake);
}

static void speak(struct conversation *conversation, struct str bytes)
{
    size_t spoken = 0;

    for (size_t at = 0, size; conversation->pace != PACE_AS_WRITTEN && at < bytes.len; at += size) {
        size = conversation->pace == PACE_BYTES
                   ? 1
                   : dialect_frame_size(conversation->dialect, str_skip(bytes, at));
        size_t cut =
            at +
            (conversation->pace == PACE_STRADDLING ? random_next(&conversation->cuts) % MIN(size, 4) : size);

        speak_piece(conversation, str_make(bytes.ptr + spoken, cut - spoken));
        spoken = cut;
    }
    speak_piece(conversation, str_skip(bytes, spoken));
    conversation->last_bytes = bytes;
    /* From here on it is not known where frames begin. */
    if (conversation->pace != PACE_AS_WRITTEN && !dialect_frames_whole(conversation->dialect, bytes))
        conversation->pace = PACE_BYTES;
}

static void echo(struct conversation *conversation)
{
    if (conversation->echoed || conversation->last_bytes.len < KIB || conversation->last_bytes.len > KIB + 64)
        return;
    conversation->echoed = true;
    for (size_t i = 0; i < MESSAGE_LARGE_MIN / KIB; i++)
        speak_piece(conversation, conversation->last_bytes);
}

static void take_costly_step(struct world *world, enum conversation_step step)
{
    switch (step) {
    case STEP_STOCK:
        world_stock(world);
        break;
    case STEP_WITNESS:
        world_witness(world);
        break;
    case STEP_EVICT:
        if (client_next(world->broker, NULL) != NULL)
            client_evict(client_next(world->broker, NULL), "by order");
        break;
    case STEP_DELETE:
        world_delete_newest_queue(world);
        break;
    case STEP_RELOAD:
        world_reload(world);
        break;
    default:
        (step == STEP_RESTART ? world_stop : world_cut_power)(world);
        /* Nothing that a client says may leave data that stops the next start. */
        ASSERT(world_start(world, false));
    }
}

static void take_step(struct conversation *conversation, enum conversation_step step)
{
    struct world *world = &conversation->world;
    struct peer *peer = conversation->peer;

    if (step < PEER_COUNT) {
        conversation->peer = &world->peers[step];
    } else if (step == STEP_SECOND || step == STEP_MINUTES) {
        world_pass_time(world, step == STEP_SECOND ? 1000 : 400000);
    } else if (step == STEP_DROP) {
        peer_drop(peer);
    } else if (step == STEP_HANG_UP && peer->connection != NULL && !peer->ended) {
        connection_hang_up(peer->connection);
        peer->ended = true;
    } else if (step == STEP_STALL) {
        peer->stalled = !peer->stalled;
    } else if (step == STEP_ECHO) {
        echo(conversation);
    } else if (step >= STEP_STOCK && conversation->costly_steps++ < COSTLY_STEPS_MAX) {
        take_costly_step(world, step);
    }
    fake_runtime_settle(&world->fake);
}

void conversation_play(const struct dialect *dialect, struct str script, enum pace pace, struct buf *heard)
{
    struct conversation conversation = {.dialect = dialect, .pace = pace, .cuts = {script.len}};
    struct world *world = &conversation.world;

    world_init(world);
    world->heard = heard;
    conversation.peer = world->peers;
    ASSERT(world_start(world, false));
    speak(&conversation, script_take_bytes(&script));
    for (unsigned step; script_take_step(&script, &step);) {
        take_step(&conversation, step % STEP_COUNT);
        speak(&conversation, script_take_bytes(&script));
    }
    fake_runtime_settle(&world->fake);
    world_stop(world);
    world_free(world);
}
