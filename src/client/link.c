/* The connection's life, and its bytes in and out. */
#include "base/clock.h"
#include "client/client.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

#define DEFAULT_TIMEOUT_MS 30000
#define READ_BYTES (256 * KIB)
/* A buffer that one large frame has grown beyond this is given back. */
#define KEPT_BUFFER_BYTES (16 * MIB)

enum rp_code link_fail(struct rp_connection *connection, enum rp_code code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(connection->error.text, sizeof(connection->error.text), format, arguments);
    va_end(arguments);
    return connection->error.code = code;
}

enum rp_code link_fail_with(struct rp_connection *connection, const struct rp_error *error)
{
    connection->error = *error;
    return error->code;
}

enum rp_code link_break(struct rp_connection *connection, enum rp_code code, const char *format, ...)
{
    bool in_callback = connection->in_callback;
    va_list arguments;

    if (!rp_broken(connection)) {
        va_start(arguments, format);
        vsnprintf(connection->ending.text, sizeof(connection->ending.text), format, arguments);
        va_end(arguments);
        connection->ending.code = code;
        connection->in_callback = true;
        publish_fail_all(connection);
        request_fail_all(connection);
        subscription_wake_all(connection);
        connection->in_callback = in_callback;
    }
    return link_fail_with(connection, &connection->ending);
}

enum rp_code link_check(struct rp_connection *connection, bool may_wait)
{
    if (rp_broken(connection))
        return link_fail_with(connection, &connection->ending);
    if (may_wait && connection->in_callback)
        return link_fail(connection, RP_STATE, "a callback may not make a call that waits or reads");
    return RP_OK;
}

const struct rp_error *rp_last_error(const struct rp_connection *connection)
{
    return &connection->error;
}

bool rp_broken(const struct rp_connection *connection)
{
    return connection->ending.code != RP_OK;
}

bool rp_blocked(const struct rp_connection *connection)
{
    return connection->blocked;
}

struct buf *link_output(struct rp_connection *connection)
{
    subscription_put_gathered(connection);
    return &connection->output;
}

enum rp_code link_end_frame(struct rp_connection *connection, size_t start)
{
    struct buf *output = &connection->output;
    struct wire_frame frame;
    struct error error;
    enum body_kind kind;
    struct str body;
    size_t size;

    wire_end(output, start);
    if (wire_decode(str_skip(buf_str(output), start), WIRE_FROM_CLIENT, &frame, &size, &error) != WIRE_BAD) {
        if (frame.type != WIRE_PUBLISH || content_check(frame.rest, &kind, &body))
            return RP_OK;
        error_set(&error, ERROR_INVALID,
                  "the message has text that is not UTF-8, or an id of a type that ids cannot have");
    }
    output->len = start;
    return link_fail(connection, (enum rp_code)error.code, "%s", error.text);
}

static void trim(struct buf *buf)
{
    if (buf->len == 0 && buf->capacity > KEPT_BUFFER_BYTES)
        buf_free(buf);
}

static void note_sent(struct rp_connection *connection, size_t count)
{
    if (count > 0 && connection->heartbeat_ns > 0)
        connection->sent_ns = clock_monotonic_ns();
    connection->output_sent += count;
    /* Moving a long rest would cost more than its room is worth. */
    if (connection->output_sent / 4 >= link_unsent(connection)) {
        buf_consume(&connection->output, connection->output_sent);
        connection->output_sent = 0;
        trim(&connection->output);
    }
}

void link_put_body(struct rp_connection *connection, struct str body)
{
    struct str unsent = str_skip(buf_str(&connection->output), connection->output_sent);

    /* With more waiting, the socket is most likely full. */
    if (body.len >= LONG_BODY_BYTES && unsent.len <= body.len && !rp_broken(connection)) {
        size_t count = channel_write_ahead(&connection->channel, unsent, body);
        size_t of_unsent = MIN(count, unsent.len);

        note_sent(connection, of_unsent);
        connection->written_ahead += count;
        body = str_skip(body, count - of_unsent);
    }
    buf_put_str(&connection->output, body);
}

static void on_welcome(struct rp_connection *connection, const struct wire_frame *frame)
{
    connection->welcomed = true;
    connection->window = frame->welcome.window;
    connection->heartbeat_ns = (int64_t)frame->welcome.heartbeat_ms * NS_PER_MS;
    connection->sent_ns = connection->received_ns = clock_monotonic_ns();
}

static void dispatch(struct rp_connection *connection, const struct wire_frame *frame)
{
    struct rp_error error;

    switch (frame->type) {
    case WIRE_WELCOME:
        on_welcome(connection, frame);
        break;
    case WIRE_BLOCKED:
        connection->blocked = frame->flags != 0;
        break;
    case WIRE_CONFIRM:
    case WIRE_REFUSED:
        publish_on_answer(connection, frame);
        break;
    case WIRE_OK:
    case WIRE_FAILED:
    case WIRE_PROGRESS:
        request_on_answer(connection, frame);
        break;
    case WIRE_FAULT:
        error_from_frame(&error, frame);
        link_break(connection, error.code, "%s", error.text);
        break;
    case WIRE_HEARTBEAT:
        break;
    default:
        subscription_on_frame(connection, frame);
    }
}

static void dispatch_input(struct rp_connection *connection)
{
    struct wire_frame frame;
    struct error error;
    size_t used = 0;

    connection->in_callback = true;
    for (size_t size = 0; !rp_broken(connection); used += size) {
        enum wire_status status =
            wire_decode(str_skip(buf_str(&connection->input), used), WIRE_FROM_BROKER, &frame, &size, &error);

        if (status == WIRE_BAD)
            link_break(connection, RP_IO, "the peer does not speak Reprise's protocol: %s", error.text);
        if (status != WIRE_WHOLE)
            break;
        dispatch(connection, &frame);
    }
    connection->in_callback = false;
    buf_consume(&connection->input, used);
    trim(&connection->input);
}

static void report_end(struct rp_connection *connection, enum channel_status status)
{
    const char *hint =
        connection->welcomed
            ? ""
            : " before the login; does that port allow CORE, and is its TLS setting the URL's?";

    if (status == CHANNEL_CLOSED)
        link_break(connection, RP_IO, "the broker closed the connection%s", hint);
    else if (status == CHANNEL_FAILED)
        link_break(connection, RP_IO, "the connection was lost (%s)%s", connection->channel.failure, hint);
}

static enum channel_status read_input(struct rp_connection *connection)
{
    size_t count;
    enum channel_status status =
        channel_read(&connection->channel, buf_reserve(&connection->input, READ_BYTES), READ_BYTES, &count);

    connection->input.len += count;
    if (count > 0 && connection->heartbeat_ns > 0)
        connection->received_ns = clock_monotonic_ns();
    if (count > 0)
        dispatch_input(connection);
    return status;
}

static void write_output(struct rp_connection *connection)
{
    struct buf *output = link_output(connection);
    size_t count;
    enum channel_status status =
        channel_write(&connection->channel, str_skip(buf_str(output), connection->output_sent), &count);

    note_sent(connection, count);
    connection->written_ahead = 0;
    if (status != CHANNEL_CLOSED && status != CHANNEL_FAILED)
        return;
    /* The broker's last words may explain it. */
    while (!rp_broken(connection) && read_input(connection) == CHANNEL_OK)
        continue;
    report_end(connection, status);
}

static bool wants_input(const struct rp_connection *connection)
{
    return !subscription_stream_full(connection) || connection->reads_past_streams ||
           publish_unanswered(connection) || connection->requests.count > 0;
}

static int64_t silence_due_ns(const struct rp_connection *connection)
{
    return connection->received_ns + WIRE_HEARTBEATS_MISSED * connection->heartbeat_ns;
}

static void keep_alive(struct rp_connection *connection)
{
    int64_t now_ns = clock_monotonic_ns();

    if (!wants_input(connection))
        connection->received_ns = now_ns;
    if (now_ns > silence_due_ns(connection))
        link_break(connection, RP_IO, "the broker has missed %d heartbeats", WIRE_HEARTBEATS_MISSED);
    if (now_ns < connection->sent_ns + connection->heartbeat_ns)
        return;
    if (link_unsent(connection) == 0)
        wire_put(link_output(connection), &(struct wire_frame){.type = WIRE_HEARTBEAT});
    connection->sent_ns = now_ns;
}

int rp_fd(const struct rp_connection *connection)
{
    return connection->channel.fd;
}

short rp_events(const struct rp_connection *connection)
{
    bool unsent = link_unsent(connection) > 0 || connection->gathered.subscription != 0;

    return (short)((wants_input(connection) ? POLLIN : 0) | (unsent ? POLLOUT : 0));
}

static int ms_until(int64_t due_ns)
{
    if (due_ns == NO_DEADLINE)
        return -1;
    int64_t left_ns = due_ns - clock_monotonic_ns();

    return left_ns <= 0 ? 0 : (int)MIN(left_ns / NS_PER_MS + 1, INT_MAX);
}

static int64_t next_due_ns(const struct rp_connection *connection)
{
    if (rp_broken(connection) || (connection->channel.pending && wants_input(connection)))
        return 0;
    if (connection->heartbeat_ns == 0)
        return NO_DEADLINE;
    return MIN(connection->sent_ns + connection->heartbeat_ns, silence_due_ns(connection));
}

int rp_timeout_ms(const struct rp_connection *connection)
{
    return ms_until(next_due_ns(connection));
}

enum rp_code rp_flush(struct rp_connection *connection)
{
    /* What a callback queues is flushed when the call that ran it ends. */
    if (!rp_broken(connection) && !connection->in_callback)
        write_output(connection);
    return link_check(connection, false);
}

enum rp_code rp_process(struct rp_connection *connection)
{
    enum rp_code code = link_check(connection, true);

    if (code != RP_OK)
        return code;
    if (wants_input(connection))
        report_end(connection, read_input(connection));
    if (connection->heartbeat_ns > 0)
        keep_alive(connection);
    return rp_flush(connection);
}

int64_t link_deadline(int timeout_ms)
{
    return timeout_ms < 0 ? NO_DEADLINE : clock_monotonic_ns() + timeout_ms * NS_PER_MS;
}

enum rp_code link_turn(struct rp_connection *connection, int64_t deadline_ns)
{
    size_t unsent = link_unsent(connection) + connection->written_ahead;
    enum rp_code code = link_check(connection, true);

    if (code != RP_OK || (code = rp_flush(connection)) != RP_OK)
        return code;
    struct pollfd watched = {.fd = rp_fd(connection), .events = rp_events(connection)};
    /* An upload waits for nothing but this write. */
    bool made_room = connection->uploading && link_unsent(connection) < unsent;

    poll(&watched, 1, made_room ? 0 : ms_until(MIN(deadline_ns, next_due_ns(connection))));
    code = rp_process(connection);
    if (code == RP_OK && ms_until(deadline_ns) == 0)
        return link_fail(connection, RP_AGAIN, "the time is up");
    return code;
}

enum rp_code rp_wait(struct rp_connection *connection, int timeout_ms)
{
    enum rp_code code = link_turn(connection, link_deadline(timeout_ms));

    return code == RP_AGAIN ? RP_OK : code;
}

static void connection_free(struct rp_connection *connection)
{
    link_break(connection, RP_STATE, "the connection was closed");
    subscription_free_all(connection);
    channel_close(&connection->channel);
    buf_free(&connection->input);
    buf_free(&connection->output);
    idmap_free(&connection->requests);
    str_free(&connection->result);
    free(connection->unconfirmed);
    free(connection);
}

static enum rp_code log_in(struct rp_connection *connection, const struct rp_options *options)
{
    struct wire_frame hello = {
        .type = WIRE_HELLO,
        .hello = {(uint64_t)MAX(options->heartbeat_ms, 0), str_from(options->user),
                  str_from(options->password), str_from(options->client_id)},
    };
    int64_t deadline_ns = link_deadline(connection->timeout_ms);
    struct error error;

    buf_put_str(&connection->output, STR(WIRE_MAGIC));
    buf_put_u8(&connection->output, WIRE_VERSION);
    enum rp_code code = link_end_frame(connection, wire_begin(&connection->output, &hello));

    if (code == RP_OK && !url_connect(&connection->channel, options, connection->timeout_ms, &error))
        return link_fail(connection, (enum rp_code)error.code, "%s", error.text);
    while (code == RP_OK && !connection->welcomed)
        code = link_turn(connection, deadline_ns);
    if (connection->welcomed)
        return RP_OK;
    if (code == RP_AGAIN)
        return link_fail(connection, RP_IO, "the broker did not answer the login within %d ms",
                         connection->timeout_ms);
    return code;
}

struct rp_connection *rp_connect(const struct rp_options *options, struct rp_error *error)
{
    static const struct rp_options defaults;
    struct rp_connection *connection = xcalloc(1, sizeof(*connection));

    options = options != NULL ? options : &defaults;
    connection->channel.fd = -1;
    connection->timeout_ms = options->timeout_ms > 0 ? options->timeout_ms : DEFAULT_TIMEOUT_MS;
    if (log_in(connection, options) == RP_OK)
        return connection;
    if (error != NULL)
        *error = connection->error;
    connection_free(connection);
    return NULL;
}

static enum rp_code say_goodbye(struct rp_connection *connection)
{
    int64_t deadline_ns = link_deadline(connection->timeout_ms);
    struct waiter waiter;
    struct rp_async async = waiter_adopt(&waiter, connection, NULL);

    subscription_free_all(connection);
    /* Every publish is answered before this is, if need be by a refusal. */
    enum rp_code code = request_send(connection, &(struct wire_frame){.type = WIRE_CLOSE}, NULL, &async);

    while (code == RP_OK && !waiter.answered)
        code = link_turn(connection, deadline_ns);
    if (!waiter.answered)
        return link_break(connection, RP_IO, "the broker did not answer the close within %d ms",
                          connection->timeout_ms);
    return waiter.code;
}

enum rp_code rp_close(struct rp_connection *connection, struct rp_error *error)
{
    if (connection == NULL)
        return RP_OK;
    ASSERT(!connection->in_callback);
    enum rp_code code = say_goodbye(connection);

    if (code != RP_OK && error != NULL)
        *error = connection->error;
    connection_free(connection);
    return code;
}
