/* Messages in, and the transaction's end. While the broker is full these frames are set aside, so that the
 * others can still be read. */
#include "broker/large.h"
#include "broker/send.h"
#include "message/full_name.h"
#include "protocol/native/native.h"

/* A PUBLISH whose body begins later than this is taken whole. */
#define START_BYTES (64 * KIB)

void native_publish_confirm(struct native *native)
{
    if (!native->confirm_due)
        return;
    native->confirm_due = false;
    connection_sync(native->connection);
    native_put(native, &(struct wire_frame){.type = WIRE_CONFIRM, .id = native->confirm_id});
}

static void accept_publish(struct native *native, const struct wire_frame *publish)
{
    if (!native->confirm_due)
        connection_defer(native->connection);
    native->confirm_due = true;
    native->confirm_id = publish->id;
}

static void refuse(struct native *native, const struct wire_frame *publish, const struct error *error)
{
    native_publish_confirm(native);
    native_put_error(native, WIRE_REFUSED, publish->id, error);
    if ((publish->flags & WIRE_TRANSACTED) && native->transaction != NULL)
        transaction_doom(native->transaction, error);
}

static struct str destination_of(struct native *native, const struct wire_frame *publish,
                                 enum routing *routing_r)
{
    *routing_r = (enum routing)publish->publish.routing;
    return client_strip_prefix(connection_client(native->connection), publish->publish.address, routing_r);
}

static void set_blocked(struct native *native, bool blocked)
{
    native->blocked = blocked;
    native_put(native, &(struct wire_frame){.type = WIRE_BLOCKED, .flags = blocked});
}

static void send_message(struct native *native, const struct wire_frame *publish, struct str content,
                         struct upload *upload)
{
    struct send send = {
        .headers =
            {
                .group = publish->publish.group,
                .expires_ms = publish->publish.expires_ms,
                .priority = (uint8_t)publish->publish.priority,
                .durable = publish->flags & WIRE_DURABLE,
                .ends_group = publish->flags & WIRE_ENDS_GROUP,
            },
        .format = FORMAT_NEUTRAL,
        .encoded = content,
        .upload = upload,
        .transaction = publish->flags & WIRE_TRANSACTED ? native->transaction : NULL,
        .deliver_at_ms = publish->publish.deliver_at_ms,
        .duplicate_id = publish->publish.duplicate_id,
    };
    struct error error;
    bool wait = false;

    send.headers.address = destination_of(native, publish, &send.headers.routing);
    enum send_result result = session_send(native->session, &send, &wait, &error);
    bool unwanted = result == SEND_UNROUTED && (publish->flags & WIRE_MANDATORY);

    if (wait) {
        str_free(&native->full_address);
        native->full_address = str_dup(full_name_cut(send.headers.address).address);
        set_blocked(native, true);
    }
    if (unwanted)
        error_set(&error, ERROR_NO_QUEUE, "no queue of '%.*s' takes this message",
                  STR_ARG(send.headers.address));
    if (result == SEND_REFUSED || unwanted)
        refuse(native, publish, &error);
    else
        accept_publish(native, publish);
}

/* Refuses the message if it fails. */
static struct upload *open_upload(struct native *native, const struct wire_frame *publish,
                                  enum body_kind kind)
{
    enum routing routing;
    struct error error;
    struct upload *upload =
        upload_open(native->session, destination_of(native, publish, &routing), kind == BODY_TEXT, &error);

    if (upload == NULL)
        refuse(native, publish, &error);
    return upload;
}

/* A body that came in one frame, but is too large for the queues to hold in one piece. */
static void send_in_chunks(struct native *native, const struct wire_frame *publish, enum body_kind kind,
                           struct str body)
{
    struct upload *upload = open_upload(native, publish, kind);
    struct error error;

    if (upload == NULL)
        return;
    if (upload_write(upload, body, &error)) {
        send_message(native, publish, str_make(publish->rest.ptr, publish->rest.len - body.len), upload);
        return;
    }
    upload_abort(&upload);
    refuse(native, publish, &error);
}

static void fault_for_content(struct native *native)
{
    native_fault(native, ERROR_INVALID,
                 "malformed PUBLISH frame: its content is not well-formed, is nested too deeply, or has "
                 "text that is not UTF-8");
}

static void on_publish(struct native *native, const struct wire_frame *frame, struct str bytes)
{
    enum body_kind kind;
    struct str body;

    if (!content_check(frame->rest, &kind, &body)) {
        fault_for_content(native);
    } else if ((frame->flags & WIRE_TRANSACTED) && native_transaction(native) == NULL) {
        return;
    } else if (!(frame->flags & WIRE_LARGE) && (!body_is_plain(kind) || body.len < MESSAGE_LARGE_MIN)) {
        send_message(native, frame, frame->rest, NULL);
    } else if (!(frame->flags & WIRE_LARGE)) {
        send_in_chunks(native, frame, kind, body);
    } else if (!body_is_plain(kind) || body.len > 0) {
        native_fault(native, ERROR_INVALID,
                     "a large PUBLISH must have an empty body of bytes, text or an object");
    } else {
        native->incoming =
            (struct incoming){.upload = open_upload(native, frame, kind), .is_text = kind == BODY_TEXT};
        buf_put_str(&native->incoming.frame, bytes);
    }
}

/* Decodes a frame that was kept, and returns its size. */
static size_t decode_kept(struct str bytes, struct wire_frame *frame_r)
{
    struct error error;
    size_t size;

    ASSERT(wire_decode(bytes, WIRE_FROM_CLIENT, frame_r, &size, &error) == WIRE_WHOLE);
    return size;
}

/* Its remaining chunks are then passed over. */
static void refuse_incoming(struct native *native, const struct error *why)
{
    struct wire_frame publish;

    if (native->incoming.upload != NULL) {
        decode_kept(buf_str(&native->incoming.frame), &publish);
        upload_abort(&native->incoming.upload);
        refuse(native, &publish, why);
    }
}

static bool text_goes_on(struct incoming *incoming, struct str piece, bool last)
{
    return !incoming->is_text ||
           (text_check_add(&incoming->text, piece) && (!last || text_check_whole(&incoming->text)));
}

static void take_piece(struct native *native, struct str piece, bool last)
{
    struct incoming *incoming = &native->incoming;
    struct wire_frame publish;
    struct error error;

    if (incoming->upload != NULL && !upload_write(incoming->upload, piece, &error))
        refuse_incoming(native, &error);
    if (!last)
        return;
    if (incoming->upload != NULL) {
        decode_kept(buf_str(&incoming->frame), &publish);
        send_message(native, &publish, publish.rest, incoming->upload);
        incoming->upload = NULL;
    }
    buf_free(&incoming->frame);
}

static void on_chunk(struct native *native, const struct wire_frame *frame)
{
    bool last = frame->flags != 0;

    if (frame->flags == WIRE_CHUNK_ABORT)
        refuse_incoming(native, &(struct error){ERROR_STATE, "the client abandoned the message"});
    else if (!text_goes_on(&native->incoming, frame->rest, last))
        refuse_incoming(native, &(struct error){ERROR_INVALID, "the body of text is not UTF-8"});
    take_piece(native, frame->rest, last);
}

size_t native_publish_start(struct native *native, struct str bytes)
{
    struct wire_frame frame;
    enum body_kind kind;
    struct str body;
    size_t size;

    if (bytes.len < START_BYTES || native->awaits_whole_frame || native->blocked ||
        native->incoming.frame.len > 0)
        return 0;
    bytes.len = START_BYTES;
    native->awaits_whole_frame = !wire_decode_start(bytes, &frame, &size) ||
                                 size < MESSAGE_LARGE_MIN + START_BYTES || (frame.flags & WIRE_LARGE) ||
                                 !content_check_head(frame.rest, &kind, &body) || !body_is_plain(kind);
    if (native->awaits_whole_frame || ((frame.flags & WIRE_TRANSACTED) && native_transaction(native) == NULL))
        return 0;
    size_t used = bytes.len - body.len;

    native->incoming = (struct incoming){
        .upload = open_upload(native, &frame, kind), .is_text = kind == BODY_TEXT, .frame_left = size - used};
    frame.rest.len -= body.len;
    wire_put(&native->incoming.frame, &frame);
    return used;
}

size_t native_publish_continue(struct native *native, struct str bytes)
{
    struct incoming *incoming = &native->incoming;
    bool last = bytes.len >= incoming->frame_left;

    bytes.len = MIN(bytes.len, incoming->frame_left);
    incoming->frame_left -= bytes.len;
    if (!text_goes_on(incoming, bytes, last))
        fault_for_content(native);
    else
        take_piece(native, bytes, last);
    return bytes.len;
}

static void end_transaction(struct native *native, const struct wire_frame *frame)
{
    struct error error;
    bool failed = false;

    if (native->transaction != NULL && frame->type == WIRE_ROLLBACK)
        transaction_rollback(native->transaction);
    else if (native->transaction != NULL)
        failed = !transaction_commit(native->transaction, &error);
    native_answer(native, frame->id, STR(""), failed ? &error : NULL);
}

/* False after a fault. */
static bool handle(struct native *native, const struct wire_frame *frame, struct str bytes)
{
    bool chunk_due = native->incoming.frame.len > 0;

    if (chunk_due && frame->type != WIRE_CHUNK)
        native_fault(native, ERROR_STATE, "%s came before the last CHUNK of a large message",
                     wire_type_name(frame->type));
    else if (!chunk_due && frame->type == WIRE_CHUNK)
        native_fault(native, ERROR_STATE, "CHUNK came without a large PUBLISH");
    else if (frame->type == WIRE_PUBLISH)
        on_publish(native, frame, bytes);
    else if (frame->type == WIRE_CHUNK)
        on_chunk(native, frame);
    else
        end_transaction(native, frame);
    return !native->faulted;
}

static struct str set_aside(const struct native *native)
{
    return str_skip(buf_str(&native->aside), native->aside_used);
}

bool native_publish_input(struct native *native, const struct wire_frame *frame, struct str bytes)
{
    bool is_message = frame->type == WIRE_PUBLISH || frame->type == WIRE_CHUNK;

    native->awaits_whole_frame = false;
    if (!native->blocked || (!is_message && set_aside(native).len == 0)) {
        handle(native, frame, bytes);
    } else if (is_message && set_aside(native).len < NATIVE_WINDOW_BYTES) {
        buf_put_str(&native->aside, bytes);
    } else {
        connection_wait_for_room(native->connection);
        return false;
    }
    return true;
}

void native_publish_room(struct native *native)
{
    struct wire_frame frame;

    if (!native->blocked || native->faulted ||
        session_room(native->session, native->full_address) == ROOM_WAIT)
        return;
    set_blocked(native, false);
    while (!native->blocked && set_aside(native).len > 0) {
        struct str bytes = set_aside(native);

        bytes.len = decode_kept(bytes, &frame);
        native->aside_used += bytes.len;
        if (!handle(native, &frame, bytes))
            return;
    }
    /* Moving the rest only once it is the smaller half keeps the cost linear. */
    if (native->aside_used >= set_aside(native).len) {
        buf_consume(&native->aside, native->aside_used);
        native->aside_used = 0;
    }
    if (native->aside.len == 0)
        buf_free(&native->aside);
}

void native_publish_stop(struct native *native)
{
    struct wire_frame frame;

    refuse_incoming(native, &(struct error){ERROR_STATE, "the connection closed before the last chunk"});
    while (set_aside(native).len > 0) {
        native->aside_used += decode_kept(set_aside(native), &frame);
        if (frame.type == WIRE_PUBLISH)
            refuse(native, &frame,
                   &(struct error){ERROR_FULL, "the connection closed while the broker had no room"});
    }
    native->blocked = false;
}

void native_publish_free(struct native *native)
{
    buf_free(&native->incoming.frame);
    buf_free(&native->aside);
    str_free(&native->full_address);
}
