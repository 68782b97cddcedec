/* The life of a request. Its connection is suspended whenever the broker has yet to say more. */
#include "base/log.h"
#include "message/json.h"
#include "server/http/internal.h"

#include <poll.h>
#include <stdio.h>

#define BODY_BYTES_MAX (256 * KIB)
#define HANGUP_CHECK_MS 100
#define STREAM_BLOCK_BYTES (32 * KIB)

static const char *const common_headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
     "trusted-types 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

static const struct failure_kind {
    unsigned status;
    const char *code;
} failure_kinds[] = {
    [ERROR_INVALID] = {MHD_HTTP_BAD_REQUEST, "invalid"},
    [ERROR_UNSUPPORTED] = {MHD_HTTP_BAD_REQUEST, "unsupported"},
    [ERROR_LOGIN] = {MHD_HTTP_UNAUTHORIZED, "login"},
    [ERROR_DENIED] = {MHD_HTTP_FORBIDDEN, "denied"},
    [ERROR_NO_ADDRESS] = {MHD_HTTP_NOT_FOUND, "no_address"},
    [ERROR_NO_QUEUE] = {MHD_HTTP_NOT_FOUND, "no_queue"},
    [ERROR_NOT_FOUND] = {MHD_HTTP_NOT_FOUND, "not_found"},
    [ERROR_EXISTS] = {MHD_HTTP_CONFLICT, "exists"},
    [ERROR_MISMATCH] = {MHD_HTTP_CONFLICT, "mismatch"},
    [ERROR_IN_USE] = {MHD_HTTP_CONFLICT, "in_use"},
    [ERROR_LOCKED] = {MHD_HTTP_CONFLICT, "locked"},
    [ERROR_FILTER] = {MHD_HTTP_BAD_REQUEST, "filter"},
    [ERROR_FULL] = {MHD_HTTP_INSUFFICIENT_STORAGE, "full"},
    [ERROR_LIMIT] = {MHD_HTTP_BAD_REQUEST, "limit"},
    [ERROR_DUPLICATE] = {MHD_HTTP_CONFLICT, "duplicate"},
    [ERROR_STATE] = {MHD_HTTP_CONFLICT, "state"},
    [ERROR_ROLLED_BACK] = {MHD_HTTP_CONFLICT, "rolled_back"},
    [ERROR_IO] = {MHD_HTTP_INTERNAL_SERVER_ERROR, "io"},
    [ERROR_DAMAGED] = {MHD_HTTP_INTERNAL_SERVER_ERROR, "damaged"},
};

struct str request_header(const struct request *request, const char *name)
{
    return str_from(MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name));
}

/* libmicrohttpd does not watch a suspended socket, and closing it is how a client cancels. */
static void request_check_hangup(struct timer *timer)
{
    struct request *request = CONTAINER_OF(timer, struct request, hangup_timer);
    struct runtime *runtime = http_runtime(request->http);
    struct pollfd socket = {.fd = request->visitor->fd, .events = POLLRDHUP};

    if (poll(&socket, 1, 0) > 0)
        request_abort(request, "the client has closed its connection");
    else
        timer_start(runtime, timer, runtime->now_ms + HANGUP_CHECK_MS, request_check_hangup);
}

static void request_suspend(struct request *request)
{
    struct runtime *runtime = http_runtime(request->http);

    request->suspended = true;
    MHD_suspend_connection(request->connection);
    timer_start(runtime, &request->hangup_timer, runtime->now_ms + HANGUP_CHECK_MS, request_check_hangup);
}

void request_answer(struct request *request, unsigned status, const char *media_type)
{
    request->status = status;
    request->media_type = media_type;
    if (!request->suspended)
        return;
    request->suspended = false;
    timer_stop(http_runtime(request->http), &request->hangup_timer);
    MHD_resume_connection(request->connection);
    daemon_wake(request->visitor->daemon);
}

static void request_put_line(struct request *request, const json_t *value)
{
    buf_put_json(&request->output, value);
    buf_put_u8(&request->output, '\n');
}

void request_answer_json(struct request *request, const json_t *value)
{
    request_put_line(request, value);
    request_answer(request, MHD_HTTP_OK, MEDIA_JSON);
}

bool request_refuse(struct request *request, unsigned status, const char *code, const char *format, ...)
{
    char text[sizeof(struct error)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    json_t *answer = json_pack("{s{ss so}}", "error", "code", code, "message", str_to_json(str_from(text)));
    bool begun = request->streaming;

    log_debug("a request from %s has failed: %s", request->visitor->endpoint.host, text);
    request_put_line(request, answer);
    json_decref(answer);
    request->streaming = false;
    request_answer(request, begun ? request->status : status, begun ? request->media_type : MEDIA_JSON);
    return false;
}

bool request_fail(struct request *request, const struct error *error)
{
    ASSERT(error->code < COUNT_OF(failure_kinds) && failure_kinds[error->code].code != NULL);
    const struct failure_kind *kind = &failure_kinds[error->code];

    return request_refuse(request, kind->status, kind->code, "%s", error->text);
}

static void request_leave_broker(struct request *request)
{
    admin_cancel(&request->call);
    request->session = NULL;
    client_close(&request->client);
}

void request_abort(struct request *request, const char *reason)
{
    request_leave_broker(request);
    if (request->fill != NULL)
        request->broken = true;
    else if (request->started && (request->status == 0 || request->streaming))
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "stopped", "%s", reason);
}

static ssize_t request_on_read(void *context, uint64_t position, char *bytes, size_t room)
{
    struct request *request = context;
    struct buf *output = &request->output;

    (void)position;
    if (request->broken)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (request->output_sent == output->len) {
        output->len = request->output_sent = 0;
        if (!request->streaming)
            return MHD_CONTENT_READER_END_OF_STREAM;
        if (request->fill != NULL)
            request->fill(request);
        else
            request_suspend(request);
    }
    size_t count = MIN(room, output->len - request->output_sent);

    if (count > 0)
        memcpy(bytes, output->data + request->output_sent, count);
    request->output_sent += count;
    return (ssize_t)count;
}

static enum MHD_Result request_respond(struct request *request)
{
    struct MHD_Response *response =
        request->streaming ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES,
                                                               request_on_read, request, NULL)
                           : MHD_create_response_from_buffer(request->output.len, request->output.data,
                                                             MHD_RESPMEM_MUST_COPY);

    if (response == NULL)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", request->media_type);
    for (size_t i = 0; i < COUNT_OF(common_headers); i++)
        MHD_add_response_header(response, common_headers[i][0], common_headers[i][1]);
    if (request->status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", login_challenge(request));
    if (request->allow != NULL)
        MHD_add_response_header(response, "Allow", request->allow);
    enum MHD_Result result = MHD_queue_response(request->connection, request->status, response);

    MHD_destroy_response(response);
    return result;
}

static struct request *request_create(struct MHD_Connection *connection)
{
    struct request *request = xcalloc(1, sizeof(*request));

    request->connection = connection;
    request->visitor =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    request->http = request->visitor->daemon->http;
    list_append(&request->visitor->daemon->requests, &request->link);
    visitor_set_stranger(request->visitor, true);
    return request;
}

/* No answer can be given in the middle of a body, so what is too much is read and dropped. */
static void request_take_body(struct request *request, struct str bytes)
{
    request->body_too_large |= request->body.len + bytes.len > BODY_BYTES_MAX;
    if (!request->body_too_large && request->status == 0)
        buf_put_str(&request->body, bytes);
}

static void request_start(struct request *request)
{
    request->started = true;
    if (request->body_too_large)
        request_refuse(request, MHD_HTTP_CONTENT_TOO_LARGE, "limit", "a request may have %zu bytes at most",
                       BODY_BYTES_MAX);
    else if (request->visitor->daemon->closing)
        request_abort(request, "the management port is closing");
    else
        route_start(request);
}

/* Called for the head, for each piece of the body, at the body's end, and whenever it is resumed. */
enum MHD_Result request_on_data(void *context, struct MHD_Connection *connection, const char *path,
                                const char *method, const char *version, const char *data, size_t *size,
                                void **state)
{
    struct request *request = *state;

    (void)context, (void)version;
    if (request == NULL) {
        *state = request = request_create(connection);
        route_find(request, str_from(method), str_from(path));
        return MHD_YES;
    }
    if (*size > 0) {
        request_take_body(request, str_make(data, *size));
        *size = 0;
        return MHD_YES;
    }
    if (!request->started && request->status == 0)
        request_start(request);
    if (request->status != 0)
        return request_respond(request);
    request_suspend(request);
    return MHD_YES;
}

void request_on_end(void *context, struct MHD_Connection *connection, void **state,
                    enum MHD_RequestTerminationCode code)
{
    struct request *request = *state;

    (void)context, (void)connection, (void)code;
    if (request == NULL)
        return;
    *state = NULL;
    request_leave_broker(request);
    visitor_set_stranger(request->visitor, true);
    timer_stop(http_runtime(request->http), &request->hangup_timer);
    list_remove(&request->link);
    buf_free(&request->body);
    buf_free(&request->output);
    free(request);
}
