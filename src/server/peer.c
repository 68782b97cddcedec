#include "server/peer_private.h"

#include "base/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

#define LEAVING_MS 1000
#define PROBE_PERIOD_MS 1000
/* Room for one whole message besides, so that only unread pongs can fill it. */
#define WEBSOCKET_UNSENT_MAX (2 * WEBSOCKET_MESSAGE_BYTES)

static struct runtime *peer_runtime(const struct peer *peer)
{
    return &peer->peers->loop->runtime;
}

static void peer_on_linger_over(struct timer *timer)
{
    struct peer *peer = CONTAINER_OF(timer, struct peer, timer);

    peer->phase = PHASE_DEAD;
    peer_touch(peer);
}

static void peer_leave_group(struct peer *peer)
{
    if (peer->group != NULL)
        peer->group->count--;
    peer->group = NULL;
    list_remove(&peer->group_link);
}

static void peer_begin_closing(struct peer *peer)
{
    greeting_cancel(peer);
    connection_close(&peer->connection);
    if (peer->websocket != NULL)
        websocket_send_close(peer->websocket);
    peer->phase = PHASE_DRAIN;
    timer_start(peer_runtime(peer), &peer->timer, peer_runtime(peer)->now_ms + CONNECTION_LINGER_MS,
                peer_on_linger_over);
    peer_touch(peer);
}

static void peer_log(const struct peer *peer, const char *problem)
{
    log_warning("connection from %s:%d closed: %s", peer->endpoint.host, peer->endpoint.port, problem);
}

void peer_refuse(struct peer *peer, const char *format, ...)
{
    char problem[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(problem, sizeof(problem), format, arguments);
    va_end(arguments);
    peer_log(peer, problem);
    peer_begin_closing(peer);
}

static void peer_free(struct peer *peer)
{
    struct peers *peers = peer->peers;

    greeting_cancel(peer);
    connection_close(&peer->connection);
    websocket_free(&peer->websocket);
    ev_io_stop(peers->loop->ev, &peer->reader);
    ev_io_stop(peers->loop->ev, &peer->writer);
    channel_close(&peer->channel);
    timer_stop(peer_runtime(peer), &peer->timer);
    peer_leave_group(peer);
    list_remove(&peer->touched_link);
    peers->count--;
    free(peer);
}

/* Input */

static void peer_on_payload(void *context, struct str bytes)
{
    struct peer *peer = context;

    if (peer->phase == PHASE_OPEN)
        connection_receive(peer->connection, bytes);
    else if (peer->phase == PHASE_DETECT)
        greeting_receive(peer, bytes);
}

static void peer_unwrap(struct peer *peer, struct str bytes)
{
    const char *problem = websocket_receive(peer->websocket, bytes, peer->group->config->protocols,
                                            broker_config(peer->peers->broker)->allowed_origins);

    if (problem != NULL)
        peer_log(peer, problem);
    if (!websocket_closed(peer->websocket))
        return;
    if (peer->phase == PHASE_OPEN) {
        connection_lose_output(peer->connection);
        connection_hang_up(peer->connection);
    } else if (peer->phase == PHASE_DETECT) {
        peer_begin_closing(peer);
    }
}

static void peer_receive(struct peer *peer, struct str bytes)
{
    if (peer->group == NULL || peer->phase > PHASE_OPEN)
        return;
    if (peer->websocket != NULL) {
        peer_unwrap(peer, bytes);
    } else if (peer->phase == PHASE_OPEN) {
        connection_receive(peer->connection, bytes);
    } else if (!greeting_receive(peer, bytes)) {
        struct buf request = peer->first_bytes;

        peer->first_bytes = (struct buf){0};
        peer->websocket = websocket_open(peer_on_payload, peer);
        peer_unwrap(peer, buf_str(&request));
        buf_free(&request);
    }
}

static size_t peer_input_room(struct peer *peer)
{
    if (peer->input_ended || peer->phase == PHASE_LOOKUP || peer->phase == PHASE_DEAD)
        return 0;
    if (peer->websocket != NULL && websocket_output(peer->websocket)->len >= WEBSOCKET_UNSENT_MAX)
        return 0;
    if (peer->phase == PHASE_OPEN)
        return MIN(connection_input_room(peer->connection), PEER_READ_BYTES);
    return CONNECTION_PRELOGIN_BYTES - peer->first_bytes.len;
}

static void peer_lose_output(struct peer *peer)
{
    peer->output_failed = true;
    if (peer->connection != NULL)
        connection_lose_output(peer->connection);
}

static void peer_end_input(struct peer *peer, bool failed)
{
    peer->input_ended = true;
    if (failed) {
        log_debug("connection from %s:%d lost: %s", peer->endpoint.host, peer->endpoint.port,
                  peer->channel.failure);
        peer_lose_output(peer);
    }
    if (peer->phase == PHASE_OPEN)
        connection_hang_up(peer->connection);
    else if (peer->phase == PHASE_DETECT)
        peer_begin_closing(peer);
}

static void peer_read(struct peer *peer)
{
    struct peers *peers = peer->peers;
    size_t room = peer_input_room(peer);
    size_t count = 0;

    if (room == 0)
        return;
    /* What comes now is only thrown away, and after a failed handshake it is no TLS at all. */
    struct channel bare = {.fd = peer->channel.fd};
    struct channel *channel = peer->phase > PHASE_OPEN ? &bare : &peer->channel;
    char *place = peer->phase == PHASE_OPEN && peer->websocket == NULL
                      ? connection_input_place(peer->connection, room)
                      : NULL;
    char *buffer = place != NULL ? place : peers->buffer;
    enum channel_status status = channel_read(channel, buffer, room, &count);

    peer->read_wants_write = status == CHANNEL_WANT_WRITE;
    if (status == CHANNEL_OK || place != NULL) {
        loop_refresh_clocks(peers->loop);
        peer_receive(peer, str_make(buffer, count));
    }
    if (status == CHANNEL_CLOSED || status == CHANNEL_FAILED) {
        peer->channel.failure = channel->failure != NULL ? channel->failure : peer->channel.failure;
        peer_end_input(peer, status == CHANNEL_FAILED);
    }
}

static void peer_on_io(struct ev_loop *ev, ev_io *watcher, int events)
{
    struct peer *peer = watcher->data;

    (void)ev;
    peer_touch(peer);
    if ((events & EV_READ) == 0 && !peer->read_wants_write)
        return;
    if (peer->phase == PHASE_HANDSHAKE)
        greeting_shake_hands(peer);
    else
        peer_read(peer);
}

/* libev cannot watch for a hang-up alone, and a peer that dies while it is not being read must not keep what
 * its consumers hold. */
static void peer_on_probe(struct timer *timer)
{
    struct peer *peer = CONTAINER_OF(timer, struct peer, timer);
    struct pollfd probe = {.fd = peer->channel.fd, .events = POLLRDHUP};

    poll(&probe, 1, 0);
    if ((probe.revents & (POLLHUP | POLLERR)) != 0)
        peer_lose_output(peer);
    else if (probe.revents != 0)
        connection_expect_hang_up(peer->connection);
    peer_touch(peer);
}

/* Output. These return whether the socket has refused some of it. */

static bool peer_write(struct peer *peer, struct str bytes, size_t *count_r)
{
    enum channel_status status = channel_write(&peer->channel, bytes, count_r);

    if (status == CHANNEL_FAILED || status == CHANNEL_CLOSED) {
        *count_r = 0;
        peer_lose_output(peer);
    }
    return status == CHANNEL_WANT_WRITE;
}

static bool peer_write_plain(struct peer *peer)
{
    size_t count = 0;
    bool blocked = peer_write(peer, connection_sendable(peer->connection), &count);

    connection_sent(peer->connection, count);
    return blocked;
}

static size_t peer_write_ahead(void *owner, struct str unsent, struct str body)
{
    struct peer *peer = owner;

    return peer->websocket == NULL ? channel_write_ahead(&peer->channel, unsent, body) : 0;
}

static bool peer_write_websocket(struct peer *peer)
{
    struct buf *output = websocket_output(peer->websocket);
    struct str left = peer->connection != NULL ? connection_sendable(peer->connection) : STR("");
    size_t taken = 0;
    size_t count = 0;

    while (taken < left.len && output->len < CONNECTION_CONGESTED_BYTES)
        taken += websocket_send(peer->websocket, peer->protocol, str_skip(left, taken));
    if (peer->connection != NULL)
        connection_sent(peer->connection, taken);
    bool blocked = !peer->output_failed && peer_write(peer, buf_str(output), &count);

    if (count == output->len || peer->output_failed)
        buf_free(output);
    else
        buf_consume(output, count);
    return blocked || taken < left.len;
}

static bool peer_write_output(struct peer *peer)
{
    if (peer->websocket != NULL)
        return peer_write_websocket(peer);
    return peer->connection != NULL && peer_write_plain(peer);
}

static void peer_watch(struct peer *peer, bool blocked)
{
    struct ev_loop *ev = peer->peers->loop->ev;
    bool reading = peer_input_room(peer) > 0;

    if (reading)
        ev_io_start(ev, &peer->reader);
    else
        ev_io_stop(ev, &peer->reader);
    if (blocked || (reading && peer->read_wants_write))
        ev_io_start(ev, &peer->writer);
    else
        ev_io_stop(ev, &peer->writer);
    if (reading && peer->channel.pending && peer->phase <= PHASE_OPEN)
        ev_feed_event(ev, &peer->reader, EV_READ);
    if (!reading && peer->phase == PHASE_OPEN && !peer->input_ended && !peer->output_failed &&
        !timer_running(&peer->timer))
        timer_start(peer_runtime(peer), &peer->timer, peer_runtime(peer)->now_ms + PROBE_PERIOD_MS,
                    peer_on_probe);
}

static void peer_update(struct peer *peer)
{
    bool blocked = peer->phase < PHASE_LINGER && peer_write_output(peer);

    if (peer->phase == PHASE_OPEN && connection_finished(peer->connection)) {
        peer_begin_closing(peer);
        return;
    }
    if (peer->phase == PHASE_DRAIN && !blocked) {
        channel_shutdown(&peer->channel);
        peer->phase = PHASE_LINGER;
    }
    /* A stop does not wait for idle peers: one last read spares them the reset. */
    if (peer->phase == PHASE_LINGER && peer->group == NULL)
        peer_read(peer);
    if (peer->phase == PHASE_DEAD ||
        (peer->phase == PHASE_LINGER && (peer->input_ended || peer->output_failed || peer->group == NULL)))
        peer_free(peer);
    else
        peer_watch(peer, blocked);
}

void peers_flush(struct peers *peers)
{
    for (struct connection *each; (each = driver_next_changed(peers->driver)) != NULL;)
        peer_touch(connection_owner(each));
    for (struct peer *peer; (peer = list_pop(&peers->touched, struct peer, touched_link)) != NULL;)
        peer_update(peer);
}

/* Life cycle */

static void peer_on_handshake_timeout(struct timer *timer)
{
    peer_refuse(CONTAINER_OF(timer, struct peer, timer),
                "no handshake within the acceptor's handshake-timeout");
}

void peer_accept(struct peers *peers, struct peer_group *group, int fd, const struct endpoint *endpoint)
{
    struct runtime *runtime = &peers->loop->runtime;
    int64_t timeout_ms = group->config->handshake_timeout_ms;
    struct peer *peer = xcalloc(1, sizeof(*peer));

    peer->peers = peers;
    peer->group = group;
    peer->endpoint = *endpoint;
    peer->phase = group->tls != NULL ? PHASE_HANDSHAKE : PHASE_DETECT;
    peer->login_due_ms = timeout_ms > 0 ? add_saturating(runtime->now_ms + 1, timeout_ms) : INT64_MAX;
    channel_accept(&peer->channel, fd, group->tls);
    ev_io_init(&peer->reader, peer_on_io, fd, EV_READ);
    ev_io_init(&peer->writer, peer_on_io, fd, EV_WRITE);
    peer->reader.data = peer->writer.data = peer;
    ev_io_start(peers->loop->ev, &peer->reader);
    timer_start(runtime, &peer->timer, peer->login_due_ms, peer_on_handshake_timeout);
    list_append(&group->members, &peer->group_link);
    group->count++;
    peers->count++;
}

static void peers_on_leaving_over(struct timer *timer)
{
    struct peers *peers = CONTAINER_OF(timer, struct peers, leaving_timer);

    list_each_safe (peer, &peers->leaving, struct peer, group_link)
        peer_free(peer);
}

void peers_dismiss(struct peers *peers, struct peer_group *group, const char *reason)
{
    struct runtime *runtime = &peers->loop->runtime;
    struct error why;

    error_set(&why, ERROR_STATE, "%s", reason);
    list_each_safe (peer, &group->members, struct peer, group_link) {
        peer_leave_group(peer);
        list_append(&peers->leaving, &peer->group_link);
        if (peer->phase == PHASE_OPEN)
            connection_dismiss(peer->connection, &why);
        else if (peer->phase < PHASE_OPEN)
            peer_begin_closing(peer);
        peer_touch(peer);
    }
    timer_start(runtime, &peers->leaving_timer, runtime->now_ms + LEAVING_MS, peers_on_leaving_over);
}

void peers_open(struct peers *peers, struct loop *loop, struct broker *broker)
{
    *peers = (struct peers){
        .loop = loop,
        .broker = broker,
        .driver = driver_open(broker, peer_write_ahead),
        .buffer = xmalloc(PEER_READ_BYTES),
    };
    list_init(&peers->touched);
    list_init(&peers->leaving);
}

void peers_close(struct peers *peers)
{
    ASSERT(peers->count == 0);
    timer_stop(&peers->loop->runtime, &peers->leaving_timer);
    driver_close(&peers->driver);
    free(peers->buffer);
}
