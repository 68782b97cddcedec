/* A connection's deadlines. Traffic only notes the time: the timer finds out when it fires that it may sleep
 * on. */
#include "protocol/connection_private.h"

#include <inttypes.h>

static int64_t due_after(int64_t since_ms, int64_t period_ms)
{
    return period_ms > 0 ? add_saturating(since_ms, period_ms) : INT64_MAX;
}

/* One more, since the clock counts whole milliseconds and the peer is owed all of its time. */
static int64_t connection_silence_due_ms(const struct connection *connection)
{
    return due_after(connection->received_ms + 1, connection->timeout_ms);
}

static void connection_check_silence(struct connection *connection, int64_t now_ms)
{
    struct error why;

    if (now_ms < connection_silence_due_ms(connection))
        return;
    /* A peer that we keep waiting is excused, unless it is because it has long taken no output. */
    bool stuck = connection->reply_bytes >= CONNECTION_REPLY_BYTES &&
                 now_ms >= due_after(connection->sent_ms, connection->timeout_ms);

    if (!connection_reading(connection) && !stuck) {
        connection->received_ms = now_ms;
        return;
    }
    error_set(&why, ERROR_LIMIT, "%s for %" PRId64 " ms, the connection's time-out",
              stuck ? "no output was read" : "nothing was received", connection->timeout_ms);
    connection_expel(connection, &why);
}

static void connection_check_heartbeat(struct connection *connection, int64_t now_ms)
{
    if (connection->ending || now_ms < due_after(connection->sent_ms, connection->heartbeat_ms))
        return;
    /* Behind other output a heartbeat would only take up room. */
    if (outbox_bytes(&connection->outbox) == 0)
        connection_call(connection, connection->protocol->heartbeat);
    connection->sent_ms = now_ms;
}

static void connection_on_timer(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, timer);
    int64_t now_ms = connection->driver->runtime->now_ms;
    struct error why;

    if (now_ms >= connection->linger_due_ms) {
        connection_drop(connection, NULL);
        timer_stop(connection->driver->runtime, timer);
        return;
    }
    if (now_ms >= connection->login_due_ms) {
        error_set(&why, ERROR_LIMIT, "no login within the acceptor's handshake-timeout");
        connection_expel(connection, &why);
    }
    connection_check_silence(connection, now_ms);
    connection_check_heartbeat(connection, now_ms);
    connection_arm_timer(connection);
}

void connection_arm_timer(struct connection *connection)
{
    int64_t due_ms = connection->linger_due_ms;

    if (!connection->ending) {
        due_ms = MIN(due_ms, connection->login_due_ms);
        due_ms = MIN(due_ms, connection_silence_due_ms(connection));
        due_ms = MIN(due_ms, due_after(connection->sent_ms, connection->heartbeat_ms));
    }
    if (due_ms == INT64_MAX)
        timer_stop(connection->driver->runtime, &connection->timer);
    else
        timer_start(connection->driver->runtime, &connection->timer, due_ms, connection_on_timer);
}
