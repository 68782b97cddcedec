#include "protocol/connection_private.h"

#include "base/log.h"

struct client *connection_client(const struct connection *connection)
{
    return connection->client;
}

struct broker *connection_broker(const struct connection *connection)
{
    return connection->driver->broker;
}

struct runtime *connection_runtime(const struct connection *connection)
{
    return connection->driver->runtime;
}

struct props connection_parameters(const struct connection *connection)
{
    const struct acceptor_config *acceptor = client_acceptor(connection_client(connection));

    return acceptor != NULL ? acceptor->parameters : (struct props){0};
}

bool connection_has_certificate(const struct connection *connection)
{
    return connection->has_certificate;
}

static void connection_claim(struct connection *connection)
{
    uint64_t ticket = broker_claim(connection->driver->broker);

    connection->ticket = MAX(connection->ticket, ticket);
}

static size_t connection_unsent_replies(const struct connection *connection)
{
    size_t unsent = outbox_bytes(&connection->outbox);
    bool grown = connection->in_callback && unsent > connection->entry_bytes;

    return connection->reply_bytes + (grown ? unsent - connection->entry_bytes : 0);
}

void connection_enter(struct connection *connection)
{
    ASSERT(!connection->in_callback);
    broker_claim(connection->driver->broker);
    connection->in_callback = true;
    connection->entry_bytes = outbox_bytes(&connection->outbox);
}

void connection_leave(struct connection *connection)
{
    connection_claim(connection);
    connection->reply_bytes = connection_unsent_replies(connection);
    connection->in_callback = false;
    connection_update_congestion(connection);
}

void connection_call(struct connection *connection, void (*callback)(void *state))
{
    if (callback == NULL)
        return;
    connection_enter(connection);
    callback(connection->state);
    connection_leave(connection);
}

void connection_flush(struct connection *connection)
{
    if (!connection->flush_due)
        return;
    connection->flush_due = false;
    connection_call(connection, connection->protocol->flush);
}

static size_t connection_load(const struct connection *connection)
{
    return outbox_bytes(&connection->outbox) + connection->written_ahead;
}

bool connection_congested(const struct connection *connection)
{
    size_t limit = connection->congested ? CONNECTION_CONGESTED_BYTES / 2 : CONNECTION_CONGESTED_BYTES;

    return connection_load(connection) >= limit || outbox_streaming(&connection->outbox) ||
           connection->ending || connection->peer_gone;
}

void connection_update_congestion(struct connection *connection)
{
    if (connection->client == NULL || connection->congested == connection_congested(connection))
        return;
    connection->congested = !connection->congested;
    client_set_congested(connection->client, connection->congested);
    if (!connection->congested && connection->protocol->writable != NULL) {
        connection->writable_due = true;
        connection_mark_due(connection);
    }
}

struct buf *connection_output(struct connection *connection)
{
    struct outbox *outbox = &connection->outbox;

    /* The broker may deliver many messages in a row, and this is the one call that each of them makes. */
    if (connection_load(connection) >= CONNECTION_CONGESTED_BYTES)
        connection_update_congestion(connection);
    connection_mark_changed(connection);
    driver_lend(connection->driver, &outbox->front.buf);
    return &outbox->back->buf;
}

/* Returns what is left of the body. */
static struct str connection_write_ahead(struct connection *connection, struct str body)
{
    struct outbox *outbox = &connection->outbox;
    struct str unsent = connection_sendable(connection);

    /* With this much waiting, the socket is most likely full. */
    if (outbox->front.gate_count > 0 || unsent.len > body.len)
        return body;
    size_t count = connection->driver->write_ahead(connection->owner, unsent, body);
    size_t of_unsent = MIN(count, unsent.len);

    outbox_sent(outbox, of_unsent);
    connection->written_ahead += count;
    return str_skip(body, count - of_unsent);
}

void connection_put_body(struct connection *connection, struct buf *out, struct str body)
{
    if (body.len >= LONG_BODY_BYTES && out == &connection->outbox.front.buf &&
        connection->driver->write_ahead != NULL && !connection->output_lost)
        body = connection_write_ahead(connection, body);
    buf_put_str(out, body);
}

void connection_sync(struct connection *connection)
{
    struct driver *driver = connection->driver;

    connection_claim(connection);
    if (connection->ticket <= connection->gated_ticket || connection->ticket <= store_synced(driver->store))
        return;
    connection->gated_ticket = connection->ticket;
    outbox_add_gate(&connection->outbox, connection->ticket);
    connection_enlist(&driver->gated, &connection->gated_link);
    store_demand(driver->store, connection->ticket);
    driver->turn_wanted = true;
}

void connection_hasten(struct connection *connection, size_t start)
{
    outbox_hasten(&connection->outbox, start);
}

void connection_defer(struct connection *connection)
{
    /* In a callback from the broker, nothing else would put what was written down to this connection. */
    if (!connection->in_callback)
        connection_claim(connection);
    connection->flush_due = true;
    connection_mark_due(connection);
}

void connection_stream(struct connection *connection, struct message *message, stream_writer *write,
                       const void *state, size_t state_size)
{
    outbox_add_stream(&connection->outbox, connection->driver->broker, message, write, state, state_size);
    connection_update_congestion(connection);
    connection_mark_changed(connection);
}

static void connection_on_login(void *context, struct session *session, const struct error *error)
{
    struct connection *connection = context;

    if (session != NULL) {
        connection->logged_in = true;
        connection->login_due_ms = INT64_MAX;
        connection_arm_timer(connection);
    }
    connection_resume(connection);
    connection_enter(connection);
    connection->login_done(connection->login_context, session, error);
    connection_leave(connection);
}

void connection_login(struct connection *connection, struct str user, struct str password,
                      session_opened *done, void *context)
{
    connection->login_done = done;
    connection->login_context = context;
    connection_pause(connection);
    session_open(connection->client, user, password, connection_on_login, connection);
}

void connection_wait_for_room(struct connection *connection)
{
    connection->awaits_room = true;
}

void connection_pause(struct connection *connection)
{
    connection->pauses++;
}

void connection_resume(struct connection *connection)
{
    ASSERT(connection->pauses > 0);
    connection->pauses--;
    connection_mark_due(connection);
}

bool connection_reading(const struct connection *connection)
{
    if (connection->pauses > 0 || connection->ending || list_linked(&connection->held_link))
        return false;
    if (connection->awaits_room && !connection->peer_gone)
        return false;
    return connection_unsent_replies(connection) < CONNECTION_REPLY_BYTES;
}

void connection_end(struct connection *connection, const char *problem)
{
    if (connection->ending)
        return;
    if (problem != NULL)
        log_warning("%s connection from %s closed: %s", connection->protocol->name, connection->peer,
                    problem);
    connection->ending = true;
    connection->linger_due_ms = connection->driver->runtime->now_ms + CONNECTION_LINGER_MS;
    connection_update_congestion(connection);
    connection_arm_timer(connection);
    connection_mark_due(connection);
}

void connection_dismiss(struct connection *connection, const struct error *why)
{
    if (!connection->ending)
        connection_flush(connection);
    if (connection->ending)
        return;
    if (connection->protocol->farewell != NULL) {
        connection_enter(connection);
        connection->protocol->farewell(connection->state, why);
        connection_leave(connection);
    }
    connection_end(connection, NULL);
}

void connection_set_heartbeat(struct connection *connection, int64_t send_ms, int64_t timeout_ms)
{
    int64_t override_ms = broker_config(connection->driver->broker)->connection_ttl_override_ms;

    connection->heartbeat_ms = connection->protocol->heartbeat != NULL ? send_ms : 0;
    connection->timeout_ms = override_ms > 0 ? override_ms : timeout_ms;
    connection_arm_timer(connection);
}
