/* Calls that the broker answers with OK or FAILED. */
#include "client/client.h"

#include <stdio.h>

struct request {
    uint64_t id;
    enum wire_type type;
    struct rp_async async;
};

void error_from_frame(struct rp_error *error_r, const struct wire_frame *frame)
{
    bool known = frame->answer.code >= RP_INVALID && frame->answer.code <= RP_DAMAGED;

    error_r->code = known ? (enum rp_code)frame->answer.code : RP_UNSUPPORTED;
    snprintf(error_r->text, sizeof(error_r->text), "%.*s",
             STR_ARG(str_shorten(frame->answer.text, sizeof(error_r->text) - 1)));
}

static void waiter_done(void *context, const struct rp_error *error, const char *result)
{
    struct waiter *waiter = context;

    waiter->answered = true;
    waiter->code = RP_OK;
    if (error != NULL) {
        waiter->error = *error;
        waiter->code = link_fail_with(waiter->connection, error);
    }
    str_free(&waiter->connection->result);
    if (result[0] != '\0')
        waiter->connection->result = str_dup(str_from(result));
}

static void waiter_progress(void *context, const char *json)
{
    struct waiter *waiter = context;

    if (waiter->given.progress != NULL)
        waiter->given.progress(waiter->given.context, json);
}

struct rp_async waiter_adopt(struct waiter *waiter, struct rp_connection *connection,
                             const struct rp_async *async)
{
    if (!async_blocks(async))
        return *async;
    waiter->connection = connection;
    waiter->given = async != NULL ? *async : (struct rp_async){0};
    waiter->answered = false;
    return (struct rp_async){waiter_done, waiter_progress, waiter};
}

/* A broken connection answers everything, so this ends. */
enum rp_code waiter_wait(struct waiter *waiter)
{
    while (!waiter->answered)
        link_turn(waiter->connection, NO_DEADLINE);
    return waiter->code == RP_OK ? RP_OK : link_fail_with(waiter->connection, &waiter->error);
}

const char *rp_result(const struct rp_connection *connection)
{
    return connection->result.len > 0 ? connection->result.ptr : "";
}

static enum rp_code put_request(struct rp_connection *connection, const struct wire_frame *frame,
                                const struct rp_map *attributes)
{
    struct arena arena = {0};
    struct props props;
    enum rp_code code;

    if (attributes != NULL && !convert_map_in(*attributes, &arena, &props)) {
        code = link_fail(connection, RP_INVALID, "an attribute has an unknown type or is nested too deeply");
    } else {
        size_t start = wire_begin(link_output(connection), frame);

        if (attributes != NULL)
            props_encode(&connection->output, props);
        code = link_end_frame(connection, start);
    }
    arena_free(&arena);
    return code;
}

enum rp_code request_send(struct rp_connection *connection, struct wire_frame *frame,
                          const struct rp_map *attributes, const struct rp_async *async)
{
    enum rp_code code = link_check(connection, async_blocks(async));
    struct waiter waiter;

    if (frame->id == 0)
        frame->id = ++connection->last_id;
    if (code != RP_OK || (code = put_request(connection, frame, attributes)) != RP_OK)
        return code;
    struct request *request = xmalloc(sizeof(*request));

    *request = (struct request){frame->id, frame->type, waiter_adopt(&waiter, connection, async)};
    idmap_put(&connection->requests, frame->id, request);
    return async_blocks(async) ? waiter_wait(&waiter) : RP_OK;
}

void request_on_answer(struct rp_connection *connection, const struct wire_frame *frame)
{
    struct request *request = idmap_get(&connection->requests, frame->id);
    bool failed = frame->type == WIRE_FAILED;
    struct rp_error error;

    if (request == NULL) {
        link_break(connection, RP_IO, "the broker answered a request that was not made");
        return;
    }
    struct str text = str_dup(failed ? STR("") : frame->answer.text);

    if (frame->type != WIRE_PROGRESS) {
        idmap_remove(&connection->requests, frame->id);
        if (failed)
            error_from_frame(&error, frame);
        subscription_on_answer(connection, frame->id, failed ? &error : NULL, text);
        request->async.done(request->async.context, failed ? &error : NULL, text.ptr);
        free(request);
    } else if (request->async.progress != NULL) {
        request->async.progress(request->async.context, text.ptr);
    }
    str_free(&text);
}

void request_fail_all(struct rp_connection *connection)
{
    struct request *request;

    idmap_each (request, &connection->requests) {
        request->async.done(request->async.context, &connection->ending, "");
        free(request);
    }
    idmap_free(&connection->requests);
    connection->requests = (struct idmap){0};
}

enum rp_code rp_sync(struct rp_connection *connection, const struct rp_async *async)
{
    return request_send(connection, &(struct wire_frame){.type = WIRE_SYNC}, NULL, async);
}

enum rp_code rp_declare(struct rp_connection *connection, const struct rp_queue *queue,
                        const struct rp_async *async)
{
    struct wire_frame frame = {
        .type = WIRE_DECLARE,
        .flags = (queue->durable ? WIRE_DECLARE_DURABLE : 0) |
                 (queue->temporary ? WIRE_DECLARE_TEMPORARY : 0) |
                 (queue->address_only ? WIRE_DECLARE_ADDRESS : 0),
        .declare = {queue->routing, str_from(queue->name), str_from(queue->address), str_from(queue->filter)},
    };

    return request_send(connection, &frame, &queue->attributes, async);
}

enum rp_code rp_delete(struct rp_connection *connection, const char *queue, const struct rp_async *async)
{
    struct wire_frame frame = {.type = WIRE_DELETE, .declare.name = str_from(queue)};

    return request_send(connection, &frame, NULL, async);
}

enum rp_code rp_manage(struct rp_connection *connection, const char *operation, const char *arguments,
                       const struct rp_async *async)
{
    struct wire_frame frame = {.type = WIRE_MANAGE, .manage = {str_from(operation), str_from(arguments)}};

    return request_send(connection, &frame, NULL, async);
}

enum rp_code rp_cancel(struct rp_connection *connection)
{
    const struct request *request;

    if (rp_broken(connection))
        return link_check(connection, false);
    idmap_each (request, &connection->requests) {
        if (request->type == WIRE_MANAGE)
            wire_put(link_output(connection), &(struct wire_frame){.type = WIRE_CANCEL, .id = request->id});
    }
    return rp_flush(connection);
}
