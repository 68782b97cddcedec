/* Publishing, within the rules that keep acknowledgements flowing while the broker is full. */
#include "client/client.h"

#define DEFAULT_PRIORITY 4
#define CHUNK_BYTES (256 * KIB)
/* A plain body above this goes in chunks, so that it need not fit a frame. */
#define WHOLE_BODY_MAX (16 * MIB)
/* After this much output, an upload waits for the socket and reads, so that it notices a refusal. */
#define UPLOAD_AHEAD_BYTES (1 * MIB)

static bool has_window(const struct rp_connection *connection)
{
    return connection->unconfirmed_bytes < connection->window;
}

static bool all_answered(const struct rp_connection *connection)
{
    return !publish_unanswered(connection);
}

static bool may_upload(const struct rp_connection *connection)
{
    return all_answered(connection) && !connection->blocked;
}

static bool has_upload_room(const struct rp_connection *connection)
{
    return link_unsent(connection) + connection->written_ahead < UPLOAD_AHEAD_BYTES;
}

/* Waits for a condition, or gives RP_AGAIN to a call that must not block. */
static enum rp_code await(struct rp_connection *connection, bool (*holds)(const struct rp_connection *),
                          bool blocks)
{
    enum rp_code code = link_check(connection, blocks);

    while (code == RP_OK && !holds(connection)) {
        if (!blocks)
            return link_fail(connection, RP_AGAIN, "earlier publishes must get further first");
        code = link_turn(connection, NO_DEADLINE);
    }
    return code;
}

static enum rp_code await_turn(struct rp_connection *connection, bool (*holds)(const struct rp_connection *),
                               const struct rp_async *async)
{
    enum rp_code code = connection->uploading ? RP_OK : await(connection, holds, async_blocks(async));

    /* A callback may have begun one meanwhile. */
    if (code == RP_OK && connection->uploading)
        return link_fail(connection, RP_STATE, "an upload has to be ended first");
    return code;
}

static void remember(struct rp_connection *connection, const struct unconfirmed *publish)
{
    size_t count = connection->unconfirmed_end - connection->unconfirmed_first;

    if (connection->unconfirmed_first > count) {
        memmove(connection->unconfirmed, connection->unconfirmed + connection->unconfirmed_first,
                count * sizeof(*publish));
        connection->unconfirmed_first = 0;
        connection->unconfirmed_end = count;
    }
    connection->unconfirmed = array_grow(connection->unconfirmed, &connection->unconfirmed_capacity,
                                         connection->unconfirmed_end + 1, sizeof(*publish));
    connection->unconfirmed[connection->unconfirmed_end++] = *publish;
    connection->unconfirmed_bytes += publish->bytes;
}

static struct wire_frame publish_frame(const struct rp_message *message, unsigned flags, bool large)
{
    return (struct wire_frame){
        .type = WIRE_PUBLISH,
        .flags = (message->non_durable ? 0 : WIRE_DURABLE) | (message->ends_group ? WIRE_ENDS_GROUP : 0) |
                 (flags & RP_TRANSACTED ? WIRE_TRANSACTED : 0) | (flags & RP_MANDATORY ? WIRE_MANDATORY : 0) |
                 (large ? WIRE_LARGE : 0),
        .publish =
            {
                .routing = message->routing,
                .priority = message->has_priority ? (uint64_t)message->priority : DEFAULT_PRIORITY,
                .expires_ms = message->expires_ms,
                .deliver_at_ms = message->deliver_at_ms,
                .address = str_from(message->address),
                .group = str_from(message->group),
                .duplicate_id = str_of_bytes(message->duplicate_id),
            },
    };
}

/* A long body is checked where it is, and so need not be copied. */
static struct str take_long_body(struct content *content)
{
    struct str body = content->body.bytes;

    if (!body_is_plain(content->body_kind) || body.len < LONG_BODY_BYTES ||
        (content->body_kind == BODY_TEXT && !utf8_valid(body)))
        return STR("");
    content->body.bytes = STR("");
    return body;
}

static enum rp_code put_frame(struct rp_connection *connection, const struct wire_frame *frame,
                              struct content *content, struct rp_async async)
{
    struct buf *output = link_output(connection);
    size_t start = wire_begin(output, frame);
    struct str body = take_long_body(content);

    content_encode(output, content);
    /* With its body in place, a frame that is too long is refused below. */
    if (output->len - start + body.len > WIRE_FRAME_MAX) {
        buf_put_str(output, body);
        body = STR("");
    }
    enum rp_code code = link_end_frame(connection, start);

    if (code != RP_OK)
        return code;
    remember(connection, &(struct unconfirmed){frame->id, output->len - start + body.len, async});
    wire_end_before(output, start, body.len);
    link_put_body(connection, body);
    return RP_OK;
}

static enum rp_code put_publish(struct rp_connection *connection, const struct rp_message *message,
                                unsigned flags, bool large, struct rp_async async)
{
    struct wire_frame frame = publish_frame(message, flags, large);
    struct arena arena = {0};
    struct content content;
    enum rp_code code;

    if (frame.publish.priority > WIRE_PRIORITY_MAX)
        return link_fail(connection, RP_INVALID, "the priority must be from 0 to %d", WIRE_PRIORITY_MAX);
    if (convert_content_in(message, &arena, &content)) {
        frame.id = ++connection->last_id;
        if (large)
            content.body.bytes = STR("");
        code = put_frame(connection, &frame, &content, async);
    } else {
        code = link_fail(connection, RP_INVALID,
                         "the message has a value of an unknown type, or one nested too deeply");
    }
    arena_free(&arena);
    return code;
}

enum rp_code rp_upload_begin(struct rp_connection *connection, const struct rp_message *message,
                             unsigned flags, const struct rp_async *async)
{
    if (message->body_kind > RP_BODY_OBJECT)
        return link_fail(connection, RP_INVALID, "only bytes, text and objects can be uploaded in pieces");
    enum rp_code code = await_turn(connection, may_upload, async);

    if (code != RP_OK)
        return code;
    code = put_publish(connection, message, flags, true,
                       waiter_adopt(&connection->upload_waiter, connection, async));
    connection->uploading = code == RP_OK;
    connection->upload_blocks = async_blocks(async);
    return code;
}

static void put_chunk(struct rp_connection *connection, struct str data, uint64_t flags)
{
    struct buf *output = link_output(connection);

    wire_end_before(output, wire_begin(output, &(struct wire_frame){.type = WIRE_CHUNK, .flags = flags}),
                    data.len);
    link_put_body(connection, data);
}

static enum rp_code put_chunks(struct rp_connection *connection, struct str data)
{
    for (; data.len > 0; data = str_skip(data, CHUNK_BYTES)) {
        enum rp_code code = connection->upload_blocks ? await(connection, has_upload_room, true) : RP_OK;

        if (code != RP_OK)
            return code;
        /* An answer before the end is a refusal. */
        if (connection->upload_blocks && connection->upload_waiter.answered)
            return waiter_wait(&connection->upload_waiter);
        put_chunk(connection, str_make(data.ptr, MIN(data.len, CHUNK_BYTES)), 0);
    }
    return RP_OK;
}

enum rp_code rp_upload_write(struct rp_connection *connection, const void *data, size_t size)
{
    if (!connection->uploading)
        return link_fail(connection, RP_STATE, "no upload has begun");
    enum rp_code code = await(connection, has_upload_room, connection->upload_blocks);

    return code != RP_OK ? code : put_chunks(connection, str_make(data, size));
}

enum rp_code rp_upload_end(struct rp_connection *connection, bool abandon)
{
    if (!connection->uploading)
        return link_fail(connection, RP_STATE, "no upload has begun");
    if (connection->upload_blocks && connection->in_callback)
        return link_check(connection, true);
    connection->uploading = false;
    put_chunk(connection, STR(""), abandon ? WIRE_CHUNK_ABORT : WIRE_CHUNK_LAST);
    return connection->upload_blocks ? waiter_wait(&connection->upload_waiter)
                                     : link_check(connection, false);
}

enum rp_code rp_publish(struct rp_connection *connection, const struct rp_message *message, unsigned flags,
                        const struct rp_async *async)
{
    bool large = message->body_kind <= RP_BODY_OBJECT && message->body.size > WHOLE_BODY_MAX;
    enum rp_code code = large ? rp_upload_begin(connection, message, flags, async)
                              : await_turn(connection, has_window, async);
    struct waiter waiter;

    if (code != RP_OK)
        return code;
    if (large)
        return rp_upload_end(connection, put_chunks(connection, str_of_bytes(message->body)) != RP_OK);
    code = put_publish(connection, message, flags, false, waiter_adopt(&waiter, connection, async));
    return code == RP_OK && async_blocks(async) ? waiter_wait(&waiter) : code;
}

static void answer_oldest(struct rp_connection *connection, const struct rp_error *error)
{
    struct unconfirmed oldest = connection->unconfirmed[connection->unconfirmed_first++];

    connection->unconfirmed_bytes -= oldest.bytes;
    oldest.async.done(oldest.async.context, error, "");
}

void publish_on_answer(struct rp_connection *connection, const struct wire_frame *frame)
{
    struct rp_error error;

    if (frame->type == WIRE_CONFIRM) {
        while (publish_unanswered(connection) &&
               connection->unconfirmed[connection->unconfirmed_first].id <= frame->id)
            answer_oldest(connection, NULL);
    } else if (publish_unanswered(connection) &&
               connection->unconfirmed[connection->unconfirmed_first].id == frame->id) {
        error_from_frame(&error, frame);
        answer_oldest(connection, &error);
    } else {
        link_break(connection, RP_IO, "the broker refused a publish out of turn");
    }
}

void publish_fail_all(struct rp_connection *connection)
{
    while (publish_unanswered(connection))
        answer_oldest(connection, &connection->ending);
}

static enum rp_code end_transaction(struct rp_connection *connection, enum wire_type type,
                                    const struct rp_async *async)
{
    enum rp_code code = await_turn(connection, all_answered, async);

    return code != RP_OK ? code : request_send(connection, &(struct wire_frame){.type = type}, NULL, async);
}

enum rp_code rp_commit(struct rp_connection *connection, const struct rp_async *async)
{
    return end_transaction(connection, WIRE_COMMIT, async);
}

enum rp_code rp_rollback(struct rp_connection *connection, const struct rp_async *async)
{
    return end_transaction(connection, WIRE_ROLLBACK, async);
}
