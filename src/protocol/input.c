/* A connection's input: feeding it to the protocol, and keeping what has to wait. */
#include "protocol/connection_private.h"

/* Input of this size may be on its way to the disk without an event: a large body, or a spilling queue. */
#define BULK_INPUT_BYTES (16 * KIB)

static struct str connection_waiting_input(const struct connection *connection)
{
    return str_skip(buf_str(&connection->input), connection->input_used);
}

static size_t connection_input_limit(const struct connection *connection)
{
    return connection->logged_in ? CONNECTION_INPUT_MAX : CONNECTION_PRELOGIN_BYTES;
}

size_t connection_input_room(const struct connection *connection)
{
    size_t waiting = connection->input.len - connection->input_used;
    bool flowing = connection_reading(connection) && !connection->stalled;
    size_t limit = flowing ? connection_input_limit(connection) : CONNECTION_BACKLOG_BYTES;

    if (connection->hung_up)
        return 0;
    /* Discarded, so that a peer that is still writing gets to read the last words. */
    if (connection->ending)
        return CONNECTION_BACKLOG_BYTES;
    return waiting < limit ? limit - waiting : 0;
}

/* Returns how many bytes the protocol has used. */
static size_t connection_feed(struct connection *connection, struct str bytes)
{
    struct driver *driver = connection->driver;
    size_t used = 0;
    bool starved = false;
    struct error why;

    connection_enter(connection);
    while (used < bytes.len && !starved && connection_reading(connection)) {
        size_t count = connection->protocol->input(connection->state, str_skip(bytes, used));

        ASSERT(count <= bytes.len - used);
        used += count;
        starved = count == 0 && connection_reading(connection);
    }
    connection_leave(connection);
    connection->stalled = used < bytes.len && !starved;
    driver->turn_wanted |= used > 0;

    if (starved && bytes.len - used >= connection_input_limit(connection)) {
        error_set(&why, ERROR_LIMIT, "a frame is larger than %zu bytes, the limit%s",
                  connection_input_limit(connection), connection->logged_in ? "" : " before a login");
        connection_expel(connection, &why);
    }
    if (used > 0 && store_busy(driver->store) && !connection->peer_gone &&
        (connection->ticket > store_synced(driver->store) || used >= BULK_INPUT_BYTES))
        connection_enlist(&driver->held, &connection->held_link);
    return used;
}

/* A small rest moves to a buffer of its own size, so that a connection never holds much more than it needs.
 */
void connection_feed_waiting(struct connection *connection)
{
    struct buf *input = &connection->input;
    struct buf rest = {0};
    size_t used = connection_feed(connection, connection_waiting_input(connection));

    connection->input_used += used;
    if (input->len - connection->input_used > input->capacity / 8)
        return;
    buf_put_str(&rest, connection_waiting_input(connection));
    driver_take_back(connection->driver, input);
    *input = rest;
    connection->input_used = 0;
}

/* What waits is moved only if it is little, or less than what has been used. That keeps the cost linear. */
static char *connection_reserve_input(struct connection *connection, size_t extra)
{
    struct buf *input = &connection->input;
    struct str waiting = connection_waiting_input(connection);
    struct buf spare = {0};

    if (input->capacity - input->len >= extra || waiting.len > MAX(extra, connection->input_used))
        return buf_reserve(input, extra);
    if (input->capacity - waiting.len >= extra) {
        buf_consume(input, connection->input_used);
    } else {
        driver_lend(connection->driver, &spare);
        buf_reserve(&spare, waiting.len + extra);
        buf_put_str(&spare, waiting);
        buf_free(input);
        *input = spare;
    }
    connection->input_used = 0;
    return input->data + input->len;
}

char *connection_input_place(struct connection *connection, size_t size)
{
    return connection->input.len > 0 && !connection->ending ? connection_reserve_input(connection, size)
                                                            : NULL;
}

void connection_receive(struct connection *connection, struct str bytes)
{
    struct buf *input = &connection->input;

    if (bytes.len > 0)
        connection->received_ms = connection->driver->runtime->now_ms;
    if (connection->ending || (bytes.len == 0 && input->len == 0))
        return;
    if (input->len == 0) {
        buf_put_str(input, str_skip(bytes, connection_feed(connection, bytes)));
    } else {
        if (bytes.len > 0 && bytes.ptr != input->data + input->len)
            memcpy(connection_reserve_input(connection, bytes.len), bytes.ptr, bytes.len);
        input->len += bytes.len;
        connection_feed_waiting(connection);
    }
    connection_mark_changed(connection);
}

void connection_expect_hang_up(struct connection *connection)
{
    connection->peer_gone = true;
    if (connection->linger_due_ms == INT64_MAX) {
        connection->linger_due_ms = connection->driver->runtime->now_ms + CONNECTION_LINGER_MS;
        connection_arm_timer(connection);
    }
    list_remove(&connection->held_link);
    connection_update_congestion(connection);
    connection_mark_due(connection);
}

void connection_hang_up(struct connection *connection)
{
    connection->hung_up = true;
    connection_expect_hang_up(connection);
}
