/* Cuts the input into frames. A frame that arrives whole is handled where it lies; a large body passes to the
 * broker piece by piece. */
#include "base/utf.h"
#include "broker/send.h"
#include "protocol/stomp/state.h"

/* Each step below takes what it uses off the front of `rest`. */

static bool finish_frame(struct stomp *stomp, struct str body, struct str *rest, struct error *error)
{
    if (rest->ptr[body.len] != '\0')
        return error_set(error, ERROR_INVALID, "the body is longer than its content-length");
    *rest = str_skip(*rest, body.len + 1);
    if (!stomp_handle(stomp, body, error))
        return false;
    stomp_frame_clear(&stomp->frame);
    buf_free(&stomp->input.head);
    stomp->input = (struct stomp_input){0};
    return true;
}

/* The body's bytes within `rest`. Returns true if the byte that should end the frame is there too. */
static bool find_body(struct stomp_input *input, struct str rest, struct str *body_r)
{
    size_t length = (size_t)input->remaining;

    if (input->remaining < 0) {
        const char *end = memchr(rest.ptr + input->scanned, '\0', rest.len - input->scanned);

        length = input->scanned = end != NULL ? (size_t)(end - rest.ptr) : rest.len;
    }
    *body_r = str_make(rest.ptr, MIN(length, rest.len));
    return length < rest.len;
}

/* Leaves out the last character, which may be incomplete. */
static struct str whole_characters(struct str text)
{
    return text.len > 4 ? str_shorten(text, text.len - 1) : str_make(text.ptr, 0);
}

static bool upload_body(struct stomp *stomp, struct str *rest, struct error *error)
{
    struct stomp_input *input = &stomp->input;
    struct str piece;
    bool last = find_body(input, *rest, &piece);

    if (!last && input->remaining < 0)
        piece = whole_characters(piece);
    if (input->upload == NULL && !stomp_upload_open(stomp, input->remaining < 0 && utf8_valid(piece), error))
        return false;
    if (input->upload_is_text && !utf8_valid(piece))
        return error_set(error, ERROR_INVALID, "a large body that is not UTF-8 needs a content-length");
    if (!upload_write(input->upload, piece, error))
        return false;
    *rest = str_skip(*rest, piece.len);
    input->scanned = 0;
    if (input->remaining > 0)
        input->remaining -= (int64_t)piece.len;
    if (last)
        return finish_frame(stomp, str_make(rest->ptr, 0), rest, error);
    if (session_room(stomp->session, STR("")) == ROOM_WAIT)
        connection_wait_for_room(stomp->connection);
    return true;
}

static bool read_body(struct stomp *stomp, struct str *rest, struct error *error)
{
    struct stomp_input *input = &stomp->input;
    struct str body;
    bool whole = find_body(input, *rest, &body);

    if (input->upload != NULL || body.len >= MESSAGE_LARGE_MIN ||
        input->remaining >= (int64_t)MESSAGE_LARGE_MIN)
        return upload_body(stomp, rest, error);
    return !whole || finish_frame(stomp, body, rest, error);
}

static bool read_head(struct stomp *stomp, struct str *rest, struct error *error)
{
    struct stomp_input *input = &stomp->input;
    struct str body;
    size_t length;

    if (!stomp_head_find(*rest, &input->scanned, &length, error))
        return false;
    if (length == 0)
        return true;

    struct str head = str_make(rest->ptr, length);

    input->remaining = -1;
    if (!stomp_head_parse(&stomp->frame, head, stomp->version, error) ||
        !stomp_header_int(&stomp->frame, STR("content-length"), 0, &input->remaining, error))
        return false;
    if (input->remaining > (int64_t)MESSAGE_LARGE_MAX)
        return error_set(error, ERROR_LIMIT, "a body may have at most %zu bytes", MESSAGE_LARGE_MAX);
    *rest = str_skip(*rest, length);
    if (find_body(input, *rest, &body) && body.len < MESSAGE_LARGE_MIN)
        return finish_frame(stomp, body, rest, error);
    /* The input will have moved by the time the body is complete. */
    buf_put_str(&input->head, head);
    return stomp_head_parse(&stomp->frame, buf_str(&input->head), stomp->version, error);
}

static bool read_more(struct stomp *stomp, struct str *rest, struct error *error)
{
    if (stomp->input.head.len > 0)
        return read_body(stomp, rest, error);
    if (rest->ptr[0] != '\n' && rest->ptr[0] != '\r')
        return read_head(stomp, rest, error);
    /* A heart-beat. */
    *rest = str_skip(*rest, 1);
    return true;
}

size_t stomp_input(void *state, struct str bytes)
{
    struct stomp *stomp = state;
    struct str rest = bytes;
    struct error error;

    while (rest.len > 0 && connection_reading(stomp->connection)) {
        size_t before = rest.len;

        if (!read_more(stomp, &rest, &error))
            stomp_fail(stomp, &error);
        if (rest.len == before)
            break;
    }
    return bytes.len - rest.len;
}
