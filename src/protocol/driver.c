#include "protocol/connection_private.h"

#include "base/log.h"

#include <inttypes.h>

#define SPARE_BYTES_MAX (1 * MIB)
/* Input of this size may be on its way to the disk without an event: a large body, or a spilling queue. */
#define BULK_INPUT_BYTES (16 * KIB)

static void driver_take_back(struct driver *driver, struct buf *buf)
{
    if (buf->data == NULL)
        return;
    if (driver->spare_count == DRIVER_SPARES_MAX || buf->capacity > SPARE_BYTES_MAX) {
        buf_free(buf);
        return;
    }
    buf->len = 0;
    driver->spares[driver->spare_count++] = *buf;
    *buf = (struct buf){0};
}

/* Dismisses a connection for a fault of the peer's, or by the broker's order. */
static void connection_expel(struct connection *connection, const struct error *why)
{
    if (!connection->ending)
        log_warning("%s connection from %s closed: %s", connection->protocol->name, connection->peer,
                    why->text);
    connection_dismiss(connection, why);
}

static void connection_drop(struct connection *connection, const char *problem)
{
    connection_end(connection, problem);
    connection_lose_output(connection);
}

/* Deadlines. Traffic only notes the time: the timer finds out when it fires that it may sleep on. */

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

/* Input */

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
static void connection_feed_waiting(struct connection *connection)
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

/* Output */

static void connection_discard_output(struct connection *connection)
{
    driver_take_back(connection->driver, &connection->outbox.front.buf);
    outbox_clear(&connection->outbox);
    if (connection->reply_bytes > 0)
        connection_mark_due(connection);
    connection->reply_bytes = 0;
}

void connection_lose_output(struct connection *connection)
{
    connection->output_lost = true;
    connection_discard_output(connection);
    connection_expect_hang_up(connection);
}

static void connection_on_streamed(struct outbox *outbox, const struct error *error)
{
    struct connection *connection = CONTAINER_OF(outbox, struct connection, outbox);

    if (error != NULL)
        connection_drop(connection, error->text);
    connection_update_congestion(connection);
    connection_mark_due(connection);
}

struct str connection_sendable(struct connection *connection)
{
    if (connection->output_lost)
        connection_discard_output(connection);
    return outbox_sendable(&connection->outbox, store_synced(connection->driver->store));
}

void connection_sent(struct connection *connection, size_t count)
{
    struct outbox *outbox = &connection->outbox;

    /* The protocol may have seen its last write congest the output, and now waits for `writable`. */
    connection_update_congestion(connection);
    outbox_sent(outbox, count);
    if (count > 0)
        connection->sent_ms = connection->driver->runtime->now_ms;
    if (outbox_bytes(outbox) == 0)
        driver_take_back(connection->driver, &outbox->front.buf);
    connection->reply_bytes = MIN(connection->reply_bytes, outbox_bytes(outbox));
    connection_update_congestion(connection);
    if (connection->stalled && connection_reading(connection))
        connection_mark_due(connection);
}

/* Life cycle */

static void connection_on_room(void *context)
{
    struct connection *connection = context;

    connection->awaits_room = false;
    connection_mark_due(connection);
    if (!connection->ending)
        connection_call(connection, connection->protocol->room);
}

static void connection_on_evict(void *context, const char *reason)
{
    struct error why;

    error_set(&why, ERROR_STATE, "%s", reason);
    connection_expel(context, &why);
}

struct connection *connection_open(struct driver *driver, const struct protocol *protocol,
                                   const struct client_info *info, int64_t login_due_ms, void *owner)
{
    static const struct client_ops ops = {connection_on_room, connection_on_evict};
    struct connection *connection = xcalloc(1, sizeof(*connection));

    connection->driver = driver;
    connection->protocol = protocol;
    connection->owner = owner;
    connection->peer = xasprintf("%.*s:%d", STR_ARG(str_from(info->peer_host)), info->peer_port);
    connection->has_certificate = info->certificate_subject.len > 0;
    connection->login_due_ms = login_due_ms;
    connection->linger_due_ms = INT64_MAX;
    connection->received_ms = connection->sent_ms = driver->runtime->now_ms;
    outbox_init(&connection->outbox, connection_on_streamed);
    connection->client = client_open(driver->broker, info, &ops, connection);
    connection_set_heartbeat(connection, 0, 0);
    connection->state = protocol->open(connection);
    log_debug("%s connection from %s opened", protocol->name, connection->peer);
    return connection;
}

void *connection_owner(const struct connection *connection)
{
    return connection->owner;
}

/* Comes before the last output is sent, so that a peer that has read it finds its consumers and its client id
 * free. */
static void connection_release(struct connection *connection)
{
    if (connection->client == NULL)
        return;
    connection->ending = true;
    connection->protocol->close(connection->state);
    client_close(&connection->client);
    buf_free(&connection->input);
    connection->input_used = 0;
    connection->driver->turn_wanted = true;
}

bool connection_finished(const struct connection *connection)
{
    return connection->client == NULL && outbox_bytes(&connection->outbox) == 0;
}

void connection_close(struct connection **connection_p)
{
    struct connection *connection = *connection_p;

    if (connection == NULL)
        return;
    *connection_p = NULL;
    connection_release(connection);
    log_debug("%s connection from %s closed", connection->protocol->name, connection->peer);
    connection_discard_output(connection);
    timer_stop(connection->driver->runtime, &connection->timer);
    list_remove(&connection->due_link);
    list_remove(&connection->changed_link);
    list_remove(&connection->gated_link);
    list_remove(&connection->held_link);
    free(connection->peer);
    free(connection);
}

/* Turns */

static void connection_serve(struct connection *connection)
{
    connection_mark_changed(connection);
    if (connection->client == NULL)
        return;
    if (connection->writable_due && !connection->ending) {
        connection->writable_due = false;
        connection_call(connection, connection->protocol->writable);
    }
    if (connection->stalled && connection_reading(connection))
        connection_feed_waiting(connection);
    connection_flush(connection);
    if (connection->hung_up && !connection->stalled && connection->pauses == 0)
        connection_end(connection, NULL);
    if (connection->output_lost)
        connection_discard_output(connection);
    /* A stream's writer may point into the protocol's state. */
    if (connection->ending && !outbox_streaming(&connection->outbox))
        connection_release(connection);
}

static void driver_serve(struct driver *driver)
{
    struct list due;

    list_init(&due);
    list_splice(&due, &driver->due);
    for (struct connection *each; (each = list_pop(&due, struct connection, due_link)) != NULL;)
        connection_serve(each);
}

static void driver_follow_journal(struct driver *driver)
{
    uint64_t synced = store_synced(driver->store);

    if (!list_empty(&driver->held) && !store_busy(driver->store)) {
        for (struct connection *each; (each = list_pop(&driver->held, struct connection, held_link)) != NULL;)
            connection_mark_due(each);
    }
    if (synced == driver->synced_seen)
        return;
    driver->synced_seen = synced;
    list_each_safe (connection, &driver->gated, struct connection, gated_link) {
        connection_mark_changed(connection);
        if (connection->gated_ticket <= synced)
            list_remove(&connection->gated_link);
    }
}

void driver_turn(struct driver *driver)
{
    /* First, so that the syncs which these ask for go out with this turn's batch. */
    driver_serve(driver);
    driver->turn_wanted = false;
    if (broker_turn(driver->broker))
        driver->turn_wanted = true;
    driver_follow_journal(driver);
    driver_serve(driver);
}

bool driver_has_work(const struct driver *driver)
{
    return driver->turn_wanted || !list_empty(&driver->due) || !list_empty(&driver->changed) ||
           broker_has_work(driver->broker);
}

struct connection *driver_next_changed(struct driver *driver)
{
    return list_pop(&driver->changed, struct connection, changed_link);
}

struct driver *driver_open(struct broker *broker)
{
    struct driver *driver = xcalloc(1, sizeof(*driver));

    driver->broker = broker;
    driver->runtime = broker_runtime(broker);
    driver->store = broker_store(broker);
    list_init(&driver->due);
    list_init(&driver->changed);
    list_init(&driver->gated);
    list_init(&driver->held);
    return driver;
}

void driver_close(struct driver **driver)
{
    if (*driver == NULL)
        return;
    for (size_t i = 0; i < (*driver)->spare_count; i++)
        buf_free(&(*driver)->spares[i]);
    free(*driver);
    *driver = NULL;
}
