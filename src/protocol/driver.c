#include "protocol/connection_private.h"

#include "base/log.h"

#define SPARE_BYTES_MAX (1 * MIB)

void driver_take_back(struct driver *driver, struct buf *buf)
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

void connection_expel(struct connection *connection, const struct error *why)
{
    if (!connection->ending)
        log_warning("%s connection from %s closed: %s", connection->protocol->name, connection->peer,
                    why->text);
    connection_dismiss(connection, why);
}

void connection_drop(struct connection *connection, const char *problem)
{
    connection_end(connection, problem);
    connection_lose_output(connection);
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
    connection->written_ahead = 0;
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

struct driver *driver_open(struct broker *broker, driver_write_ahead *write_ahead)
{
    struct driver *driver = xcalloc(1, sizeof(*driver));

    driver->broker = broker;
    driver->write_ahead = write_ahead;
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
