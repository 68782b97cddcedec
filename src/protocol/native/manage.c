/* Declaring and deleting queues, and management operations. */
#include "admin/admin.h"
#include "base/uuid.h"
#include "broker/router.h"
#include "message/json.h"
#include "protocol/native/native.h"

#include <inttypes.h>

#define CALLS_MAX 64

struct call {
    struct native *native;
    uint64_t id;
    struct admin_call *admin;
};

static bool declare_address(struct native *native, const struct queue_spec *queue, struct error *error)
{
    struct node_spec spec = {
        .name = queue->name,
        .kind = NODE_ADDRESS,
        .routing = queue->routing != ROUTING_UNSET ? queue->routing : ROUTING_MULTICAST,
        .temporary = queue->temporary,
    };

    return node_create(native->session, &spec, error) != NULL;
}

static bool declare(struct native *native, const struct queue_spec *spec, bool address_only,
                    struct error *error)
{
    if (spec->durable && spec->temporary)
        return error_set(error, ERROR_INVALID, "a temporary queue cannot be durable");
    if (spec->name.len == 0)
        return error_set(error, ERROR_INVALID, "only a temporary queue or address may go without a name");
    return address_only ? declare_address(native, spec, error)
                        : queue_create(native->session, spec, error) != NULL;
}

void native_declare(struct native *native, const struct wire_frame *frame)
{
    struct reader attributes = reader_make(frame->rest);
    struct arena arena = {0};
    struct queue_spec spec = {
        .name = frame->declare.name,
        .address = frame->declare.address,
        .routing = (enum routing)frame->declare.routing,
        .filter = frame->declare.filter,
        .durable = frame->flags & WIRE_DECLARE_DURABLE,
        .temporary = frame->flags & WIRE_DECLARE_TEMPORARY,
        .attributes = props_decode(&attributes, &arena),
    };
    char generated[UUID_TEXT_SIZE];
    struct error error;

    if (spec.name.len == 0 && spec.temporary)
        spec.name = uuid_generate(&connection_runtime(native->connection)->random, generated);
    bool declared = declare(native, &spec, frame->flags & WIRE_DECLARE_ADDRESS, &error);

    native_answer(native, frame->id, spec.name, declared ? NULL : &error);
    arena_free(&arena);
}

void native_delete(struct native *native, const struct wire_frame *frame)
{
    struct queue *queue = queue_find(connection_broker(native->connection), frame->declare.name);
    struct error error;
    bool deleted = queue != NULL ? queue_delete(native->session, queue, &error)
                                 : error_set(&error, ERROR_NO_QUEUE, "there is no queue '%.*s'",
                                             STR_ARG(frame->declare.name));

    native_answer(native, frame->id, STR(""), deleted ? NULL : &error);
}

static void on_progress(void *context, json_t *progress)
{
    const struct call *call = context;

    /* A later one will say more. */
    if (connection_congested(call->native->connection))
        return;
    struct buf text = {0};

    buf_put_json(&text, progress);
    native_put(call->native,
               &(struct wire_frame){.type = WIRE_PROGRESS, .id = call->id, .answer.text = buf_str(&text)});
    buf_free(&text);
}

static void on_done(void *context, json_t *result, const struct error *error)
{
    struct call *call = context;
    struct buf text = {0};

    if (result != NULL)
        buf_put_json(&text, result);
    native_answer(call->native, call->id, buf_str(&text), result != NULL ? NULL : error);
    buf_free(&text);
    idmap_remove(&call->native->calls, call->id);
    free(call);
}

/* Leaves NULL for no arguments. */
static bool parse_arguments(struct str text, json_t **arguments_r, struct error *error)
{
    json_error_t problem;

    if (text.len == 0)
        return true;
    *arguments_r = json_loadb(text.ptr, text.len, JSON_DECODE_ANY, &problem);
    if (*arguments_r == NULL)
        return error_set(error, ERROR_INVALID, "the arguments are not JSON: %s", problem.text);
    return json_is_object(*arguments_r) ||
           error_set(error, ERROR_INVALID, "the arguments must be a JSON object");
}

void native_manage(struct native *native, const struct wire_frame *frame)
{
    static const struct admin_reply reply = {on_progress, on_done};
    json_t *arguments = NULL;
    struct error error;

    if (idmap_get(&native->calls, frame->id) != NULL) {
        native_fault(native, ERROR_STATE, "MANAGE has the id %" PRIu64 " of a running operation", frame->id);
    } else if (native->calls.count >= CALLS_MAX) {
        error_set(&error, ERROR_LIMIT, "a connection may run at most %d management operations at a time",
                  CALLS_MAX);
        native_answer(native, frame->id, STR(""), &error);
    } else if (!parse_arguments(frame->manage.arguments, &arguments, &error)) {
        native_answer(native, frame->id, STR(""), &error);
    } else {
        struct call *call = xmalloc(sizeof(*call));

        *call = (struct call){native, frame->id,
                              admin_start(native->session, frame->manage.operation, arguments, &reply, call)};
        idmap_put(&native->calls, frame->id, call);
    }
    json_decref(arguments);
}

static void call_free(struct call *call)
{
    admin_cancel(&call->admin);
    free(call);
}

static void call_cancel(struct call *call)
{
    struct native *native = call->native;
    uint64_t id = call->id;

    call_free(call);
    native_answer(native, id, STR(""), &(struct error){ERROR_STATE, "the operation was cancelled"});
}

void native_cancel(struct native *native, const struct wire_frame *frame)
{
    struct call *call = idmap_remove(&native->calls, frame->id);

    if (call != NULL)
        call_cancel(call);
}

void native_manage_close(struct native *native)
{
    struct call *call;

    idmap_each (call, &native->calls)
        call_free(call);
    idmap_free(&native->calls);
    native->calls = (struct idmap){0};
}
