#include "server/websocket.h"

#include "base/utf.h"

#include <wslay/wslay.h>

struct websocket {
    websocket_payload *deliver;
    void *context;
    struct buf request;
    struct upgrade upgrade;
    wslay_event_context_ptr frames; /* once upgraded */
    struct str input;               /* during websocket_receive */
    bool in_data_frame;
    bool closed;
    struct buf output;
    bool in_stomp_body; /* the last message ended inside a frame */
    size_t stomp_body_left;
};

struct websocket *websocket_open(websocket_payload *deliver, void *context)
{
    struct websocket *websocket = xcalloc(1, sizeof(*websocket));

    websocket->deliver = deliver;
    websocket->context = context;
    return websocket;
}

void websocket_free(struct websocket **websocket)
{
    if (*websocket == NULL)
        return;
    if ((*websocket)->frames != NULL)
        wslay_event_context_free((*websocket)->frames);
    buf_free(&(*websocket)->request);
    buf_free(&(*websocket)->output);
    free(*websocket);
    *websocket = NULL;
}

const struct upgrade *websocket_upgrade(const struct websocket *websocket)
{
    return &websocket->upgrade;
}

bool websocket_closed(const struct websocket *websocket)
{
    return websocket->closed;
}

struct buf *websocket_output(struct websocket *websocket)
{
    return &websocket->output;
}

static ssize_t frames_pull(wslay_event_context_ptr frames, uint8_t *to, size_t size, int flags, void *context)
{
    struct websocket *websocket = context;
    size_t count = MIN(size, websocket->input.len);

    (void)flags;
    if (count == 0) {
        wslay_event_set_error(frames, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(to, websocket->input.ptr, count);
    websocket->input = str_skip(websocket->input, count);
    return (ssize_t)count;
}

static ssize_t frames_push(wslay_event_context_ptr frames, const uint8_t *bytes, size_t count, int flags,
                           void *context)
{
    (void)frames, (void)flags;
    buf_put(websocket_output(context), bytes, count);
    return (ssize_t)count;
}

static void frames_on_start(wslay_event_context_ptr frames,
                            const struct wslay_event_on_frame_recv_start_arg *frame, void *context)
{
    struct websocket *websocket = context;

    (void)frames;
    websocket->in_data_frame = !wslay_is_ctrl_frame(frame->opcode);
}

static void frames_on_chunk(wslay_event_context_ptr frames,
                            const struct wslay_event_on_frame_recv_chunk_arg *chunk, void *context)
{
    struct websocket *websocket = context;

    (void)frames;
    if (websocket->in_data_frame && chunk->data_length > 0 && !websocket->closed)
        websocket->deliver(websocket->context, str_make(chunk->data, chunk->data_length));
}

static void websocket_start_frames(struct websocket *websocket)
{
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = frames_pull,
        .send_callback = frames_push,
        .on_frame_recv_start_callback = frames_on_start,
        .on_frame_recv_chunk_callback = frames_on_chunk,
    };
    int result = wslay_event_context_server_init(&websocket->frames, &callbacks, websocket);

    ASSERT(result == 0);
    /* Nothing is buffered here, so the limits that count are the protocol's. */
    wslay_event_config_set_no_buffering(websocket->frames, 1);
}

static const char *websocket_read_request(struct websocket *websocket, unsigned allowed, struct names origins)
{
    struct buf *request = &websocket->request;
    size_t known = request->len;
    struct str head;
    struct str rest;

    buf_put(request, websocket->input.ptr, MIN(websocket->input.len, UPGRADE_BYTES_MAX + 1 - known));
    if (str_cut(str_skip(buf_str(request), known > 3 ? known - 3 : 0), STR("\r\n\r\n"), &head, &rest))
        request->len -= rest.len;
    else if (request->len <= UPGRADE_BYTES_MAX)
        return NULL;
    websocket->input = str_skip(websocket->input, request->len - known);
    const char *problem =
        upgrade_answer(buf_str(request), allowed, origins, &websocket->output, &websocket->upgrade);

    buf_free(request);
    websocket->closed = problem != NULL;
    if (problem == NULL)
        websocket_start_frames(websocket);
    return problem;
}

static const char *websocket_read_frames(struct websocket *websocket)
{
    wslay_event_context_ptr frames = websocket->frames;
    bool failed = wslay_event_recv(frames) != 0;

    /* Pongs, and the answer to a close or to a fault. */
    wslay_event_send(frames);
    if (websocket->closed || (!failed && wslay_event_get_read_enabled(frames)))
        return NULL;
    websocket->closed = true;
    if (wslay_event_get_close_received(frames))
        return NULL;
    return wslay_event_get_status_code_sent(frames) == WSLAY_CODE_INVALID_FRAME_PAYLOAD_DATA
               ? "a WebSocket text frame is not valid UTF-8"
               : "a WebSocket frame is malformed";
}

const char *websocket_receive(struct websocket *websocket, struct str bytes, unsigned allowed_protocols,
                              struct names allowed_origins)
{
    const char *problem = NULL;

    websocket->input = bytes;
    if (!websocket->closed && websocket->frames == NULL)
        problem = websocket_read_request(websocket, allowed_protocols, allowed_origins);
    if (!websocket->closed && websocket->frames != NULL)
        problem = websocket_read_frames(websocket);
    websocket->input = STR("");
    return problem;
}

/* Returns the length of a STOMP frame's head, and sets the stated length of its body, or 0. */
static size_t stomp_measure_head(struct str bytes, size_t *body_r)
{
    struct str head;
    struct str rest;
    struct str before;
    struct str value;
    int64_t length = 0;

    str_cut(bytes, STR("\n\n"), &head, &rest);
    if (str_cut(head, STR("\ncontent-length:"), &before, &rest)) {
        str_cut(rest, STR("\n"), &value, &rest);
        str_to_int(value, &length);
    }
    *body_r = (size_t)MAX(length, 0);
    return head.len + 2;
}

/* How much of our own STOMP output, at most `limit`, belongs to the frame that it starts or continues. */
static size_t stomp_measure(struct websocket *websocket, struct str bytes, size_t limit)
{
    if (!websocket->in_stomp_body) {
        if (bytes.ptr[0] == '\n')
            return 1;
        size_t head = stomp_measure_head(bytes, &websocket->stomp_body_left);

        websocket->stomp_body_left += head;
    }
    size_t counted = MIN(websocket->stomp_body_left, limit);
    const char *end = memchr(bytes.ptr + counted, '\0', limit - counted);

    websocket->stomp_body_left -= counted;
    websocket->in_stomp_body = end == NULL;
    if (end == NULL)
        return limit;
    size_t length = (size_t)(end - bytes.ptr) + 1;

    return length < limit && end[1] == '\n' ? length + 1 : length;
}

size_t websocket_send(struct websocket *websocket, const struct protocol *protocol, struct str bytes)
{
    bool stomp = protocol->allowed_by == PROTOCOL_STOMP;
    size_t length = MIN(bytes.len, WEBSOCKET_MESSAGE_BYTES);

    if (websocket->closed || length == 0)
        return bytes.len;
    if (stomp) {
        size_t whole_characters = str_shorten(bytes, length).len;

        length = stomp_measure(websocket, bytes, whole_characters > 0 ? whole_characters : length);
    }
    struct wslay_event_msg message = {
        .opcode = stomp && utf8_valid(str_make(bytes.ptr, length)) ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME,
        .msg = (const uint8_t *)bytes.ptr,
        .msg_length = length,
    };

    if (wslay_event_queue_msg(websocket->frames, &message) != 0 || wslay_event_send(websocket->frames) != 0)
        websocket->closed = true;
    return length;
}

void websocket_send_close(struct websocket *websocket)
{
    if (!websocket->closed && websocket->frames != NULL) {
        wslay_event_queue_close(websocket->frames, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0);
        wslay_event_send(websocket->frames);
    }
    websocket->closed = true;
}
