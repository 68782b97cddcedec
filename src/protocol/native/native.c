/* Framing, the login and the close. */
#include "protocol/native/native.h"

#include "protocol/detect.h"

#include <stdarg.h>
#include <stdio.h>

#define HEARTBEAT_MIN_MS 100

void native_put(struct native *native, const struct wire_frame *frame)
{
    wire_put(connection_output(native->connection), frame);
}

void native_put_error(struct native *native, enum wire_type type, uint64_t id, const struct error *error)
{
    native_put(native,
               &(struct wire_frame){.type = type, .id = id, .answer = {error->code, str_from(error->text)}});
}

static void native_farewell(void *state, const struct error *why)
{
    struct native *native = state;

    native_publish_confirm(native);
    native_put_error(native, WIRE_FAULT, 0, why);
    native->faulted = true;
}

static void fault_with(struct native *native, const struct error *error)
{
    native_farewell(native, error);
    connection_end(native->connection, error->text);
}

void native_fault(struct native *native, enum error_code code, const char *format, ...)
{
    struct error error = {.code = code};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error.text, sizeof(error.text), format, arguments);
    va_end(arguments);
    fault_with(native, &error);
}

void native_answer(struct native *native, uint64_t id, struct str result, const struct error *error)
{
    native_publish_confirm(native);
    connection_sync(native->connection);
    if (error != NULL)
        native_put_error(native, WIRE_FAILED, id, error);
    else
        native_put(native, &(struct wire_frame){.type = WIRE_OK, .id = id, .answer.text = result});
}

struct transaction *native_transaction(struct native *native)
{
    struct error error;

    if (native->transaction == NULL &&
        (native->transaction = transaction_open(native->session, &error)) == NULL)
        fault_with(native, &error);
    return native->transaction;
}

static int64_t heartbeat_in_force(const struct native *native)
{
    int64_t override_ms = broker_config(connection_broker(native->connection))->connection_ttl_override_ms;
    int64_t period_ms = native->heartbeat_ms > 0 ? MAX(native->heartbeat_ms, HEARTBEAT_MIN_MS) : 0;

    if (override_ms <= 0)
        return period_ms;
    return MAX(MIN(period_ms > 0 ? period_ms : UINT32_MAX, override_ms / WIRE_HEARTBEATS_MISSED), 1);
}

static void on_login(void *context, struct session *session, const struct error *refusal)
{
    struct native *native = context;
    struct client *client = connection_client(native->connection);
    struct error error;

    if (session == NULL ||
        (native->client_id.len > 0 && !client_set_id(client, native->client_id, true, &error))) {
        fault_with(native, session == NULL ? refusal : &error);
        return;
    }
    int64_t heartbeat_ms = heartbeat_in_force(native);

    native->session = session;
    connection_set_heartbeat(native->connection, heartbeat_ms, heartbeat_ms * WIRE_HEARTBEATS_MISSED);
    native_put(native, &(struct wire_frame){
                           .type = WIRE_WELCOME,
                           .welcome = {(uint64_t)heartbeat_ms, WIRE_FRAME_MAX, NATIVE_WINDOW_BYTES,
                                       STR("Reprise"), client_name(client)},
                       });
}

static void on_hello(struct native *native, const struct wire_frame *frame)
{
    native->heartbeat_ms = (int64_t)frame->hello.heartbeat_ms;
    native->client_id = str_dup(frame->hello.client_id);
    connection_login(native->connection, frame->hello.user, frame->hello.password, on_login, native);
}

static void on_close(struct native *native, const struct wire_frame *frame)
{
    native_publish_stop(native);
    native_manage_close(native);
    transaction_close(&native->transaction);
    native_consume_close(native, true);
    native_answer(native, frame->id, STR(""), NULL);
    connection_end(native->connection, NULL);
}

static void on_sync(struct native *native, const struct wire_frame *frame)
{
    native_answer(native, frame->id, STR(""), NULL);
}

/* False if the frame has to wait. */
static bool dispatch(struct native *native, const struct wire_frame *frame, struct str bytes)
{
    static void (*const handlers[WIRE_HEARTBEAT + 1])(struct native *, const struct wire_frame *) = {
        [WIRE_HELLO] = on_hello,
        [WIRE_SUBSCRIBE] = native_subscribe,
        [WIRE_CREDIT] = native_consume_input,
        [WIRE_DRAIN] = native_consume_input,
        [WIRE_SETTLE] = native_consume_input,
        [WIRE_WORKING] = native_consume_input,
        [WIRE_UNSUBSCRIBE] = native_unsubscribe,
        [WIRE_DECLARE] = native_declare,
        [WIRE_DELETE] = native_delete,
        [WIRE_MANAGE] = native_manage,
        [WIRE_CANCEL] = native_cancel,
        [WIRE_SYNC] = on_sync,
        [WIRE_CLOSE] = on_close,
    };

    if (handlers[frame->type] != NULL)
        handlers[frame->type](native, frame);
    else if (frame->type != WIRE_HEARTBEAT)
        return native_publish_input(native, frame, bytes);
    return true;
}

/* Each of these returns how many bytes it has used. */
static size_t take_frame(struct native *native, struct str bytes)
{
    struct wire_frame frame;
    struct error error;
    size_t size = 0;
    enum wire_status status = wire_decode(bytes, WIRE_FROM_CLIENT, &frame, &size, &error);
    /* A frame out of place is refused before its fields are judged, as it is when they have yet to arrive. */
    bool misplaced = size > 0 && (frame.type == WIRE_HELLO) == (native->session != NULL);

    if (status == WIRE_BAD && !misplaced)
        fault_with(native, &error);
    else if (frame.type != 0 && native->session == NULL && frame.type != WIRE_HELLO)
        native_fault(native, ERROR_STATE, "the first frame must be HELLO, not %s",
                     wire_type_name(frame.type));
    else if (native->session != NULL && frame.type == WIRE_HELLO)
        native_fault(native, ERROR_STATE, "HELLO may be sent only once");
    else if (status == WIRE_PARTIAL && frame.type == WIRE_PUBLISH)
        return native_publish_start(native, bytes);
    else if (status == WIRE_WHOLE && dispatch(native, &frame, str_make(bytes.ptr, size)))
        return size;
    return 0;
}

static size_t take_preamble(struct native *native, struct str bytes)
{
    if (bytes.len < WIRE_PREAMBLE_BYTES)
        return 0;
    uint8_t version = (uint8_t)bytes.ptr[WIRE_PREAMBLE_BYTES - 1];

    if (!str_starts(bytes, STR(WIRE_MAGIC)))
        native_fault(native, ERROR_INVALID, "the connection must open with " WIRE_MAGIC);
    else if (version != WIRE_VERSION)
        native_fault(native, ERROR_UNSUPPORTED,
                     "version %u of the protocol is unknown; this broker speaks version %d", version,
                     WIRE_VERSION);
    native->greeted = true;
    return WIRE_PREAMBLE_BYTES;
}

static size_t native_input(void *state, struct str bytes)
{
    struct native *native = state;

    if (native->incoming.frame_left > 0)
        return native_publish_continue(native, bytes);
    /* The caller comes again for each further frame. */
    return native->greeted ? take_frame(native, bytes) : take_preamble(native, bytes);
}

static enum detection native_detect(struct str first_bytes)
{
    return detect_opening(first_bytes, STR(WIRE_MAGIC));
}

static void *native_open(struct connection *connection)
{
    struct native *native = xcalloc(1, sizeof(*native));

    native->connection = connection;
    return native;
}

static void native_flush(void *state)
{
    native_publish_confirm(state);
}

static void native_room(void *state)
{
    native_publish_room(state);
}

static void native_heartbeat(void *state)
{
    native_put(state, &(struct wire_frame){.type = WIRE_HEARTBEAT});
}

static void native_close(void *state)
{
    struct native *native = state;

    native_manage_close(native);
    native_consume_close(native, false);
    native_publish_free(native);
    str_free(&native->client_id);
    free(native);
}

const struct protocol native_protocol = {
    .name = "native",
    .allowed_by = PROTOCOL_CORE,
    .format = FORMAT_NEUTRAL,
    .detect = native_detect,
    .open = native_open,
    .input = native_input,
    .flush = native_flush,
    .room = native_room,
    .heartbeat = native_heartbeat,
    .farewell = native_farewell,
    .close = native_close,
};
