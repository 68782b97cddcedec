/* The life of a call: checks, the operation, the wait for the journal, the reply. */
#include "admin/call.h"

#include "base/log.h"

#define LOGGED_JSON_BYTES_MAX 600

/* The narrow permission: view or edit, for this one operation. */
static bool may_operate(struct session *session, const struct admin_operation *operation, struct str name,
                        struct error *error)
{
    const struct config *config = broker_config(session_broker(session));
    struct buf address = {0};

    buf_put_str(&address, config->management_rbac_prefix);
    buf_printf(&address, "%c%s%c", config->wildcards.delimiter, name.len > 0 ? "queue" : "broker",
               config->wildcards.delimiter);
    if (name.len > 0) {
        buf_put_str(&address, name);
        buf_put_u8(&address, (uint8_t)config->wildcards.delimiter);
    }
    buf_put_str(&address, str_from(operation->artemis_name));
    bool granted = session_may(session, operation->changes ? PERMISSION_EDIT : PERMISSION_VIEW,
                               buf_str(&address), STR(""), error);

    buf_free(&address);
    return granted;
}

static bool may_manage(struct session *session, const struct admin_operation *operation, struct str name,
                       struct error *error)
{
    const struct config *config = broker_config(session_broker(session));
    bool needs_both = config->management_message_rbac;
    bool manages = session_may(session, PERMISSION_MANAGE, config->management_address, STR(""), error);
    struct error narrow;

    if (manages && !needs_both)
        return true;
    if (may_operate(session, operation, name, &narrow))
        return manages || !needs_both;
    if (manages)
        return error_set(error, ERROR_DENIED, "%s", narrow.text);
    return error_set(error, ERROR_DENIED, "%s, %s manage on '%.*s'%s", narrow.text,
                     needs_both ? "and" : "or else", STR_ARG(config->management_address),
                     needs_both ? "" : ", which allows every operation");
}

bool admin_may(struct session *session, const struct admin_operation *operation, struct str queue,
               struct error *error)
{
    /* Judged by its own name, so that address::queue does not slip past a setting for it. */
    const struct queue *found = queue.len > 0 ? queue_find(session_broker(session), queue) : NULL;

    return may_manage(session, operation, found != NULL ? queue_spec(found)->name : queue, error);
}

bool call_permitted(struct admin_call *call)
{
    return admin_may(call->session, call->operation, call_text(call, "queue"), &call->error);
}

static void put_short_json(struct buf *line, const json_t *json)
{
    size_t start = line->len;

    if (json_object_size(json) == 0)
        return;
    buf_put_u8(line, ' ');
    buf_put_json(line, json);
    line->len = str_shorten(buf_str(line), start + LOGGED_JSON_BYTES_MAX).len;
}

void call_log(const struct admin_call *call, const char *outcome, const json_t *detail)
{
    struct client_stats client;
    struct str user = session_user(call->session);
    struct buf line = {0};

    if (call->operation == NULL || !call->operation->changes || call_flag(call, "dry_run"))
        return;
    client_stats(session_client(call->session), &client);
    buf_printf(&line, "%.*s (%s, %.*s): %s",
               STR_ARG(user.len > 0 ? str_shorten(user, 200) : STR("anonymous")), client.protocol,
               STR_ARG(client.peer), call->operation->name);
    put_short_json(&line, call->arguments);
    buf_printf(&line, ": %s", outcome);
    put_short_json(&line, detail);
    log_info("management: %.*s", STR_ARG(buf_str(&line)));
    buf_free(&line);
}

static void stop_work(struct admin_call *call)
{
    if (call->stop != NULL)
        call->stop(call);
    call->stop = NULL;
}

static void call_free(struct admin_call *call)
{
    timer_stop(broker_runtime(call->broker), &call->timer);
    json_decref(call->arguments);
    json_decref(call->result);
    arena_free(&call->arena);
    free(call);
}

static void reply_when_durable(struct timer *timer)
{
    struct admin_call *call = CONTAINER_OF(timer, struct admin_call, timer);
    struct runtime *runtime = broker_runtime(call->broker);

    if (call->ticket > 0 && store_synced(broker_store(call->broker)) < call->ticket) {
        store_demand(broker_store(call->broker), call->ticket);
        timer_start(runtime, timer, runtime->now_ms + 1, reply_when_durable);
        return;
    }
    call->reply.done(call->context, call->result, call->result != NULL ? NULL : &call->error);
    call_free(call);
}

void call_claim(struct admin_call *call)
{
    uint64_t ticket = broker_claim(call->broker);

    call->ticket = MAX(call->ticket, ticket);
}

static void finish(struct admin_call *call, json_t *result)
{
    struct runtime *runtime = broker_runtime(call->broker);

    ASSERT(!call->ended);
    call->ended = true;
    call->result = result;
    stop_work(call);
    timer_start(runtime, &call->timer, runtime->now_ms, reply_when_durable);
}

void call_succeed(struct admin_call *call, json_t *result)
{
    if (call->operation->changes)
        call_claim(call);
    call_log(call, "done", result);
    finish(call, result);
}

void call_fail(struct admin_call *call)
{
    call_log(call, call->error.text, NULL);
    finish(call, NULL);
}

void call_end(struct admin_call *call, bool succeeded)
{
    if (succeeded)
        call_succeed(call, json_object());
    else
        call_fail(call);
}

static void run(struct timer *timer)
{
    struct admin_call *call = CONTAINER_OF(timer, struct admin_call, timer);

    if (call->operation != NULL && arguments_check(call->operation, call->arguments, &call->error) &&
        call_permitted(call))
        call->operation->run(call);
    else
        call_fail(call);
}

struct admin_call *admin_start(struct session *session, struct str operation, json_t *arguments,
                               const struct admin_reply *reply, void *context)
{
    struct admin_call *call = xcalloc(1, sizeof(*call));
    struct runtime *runtime = broker_runtime(session_broker(session));

    call->session = session;
    call->broker = session_broker(session);
    call->operation = admin_operation_find(operation);
    call->arguments = arguments != NULL ? json_incref(arguments) : json_object();
    call->reply = *reply;
    call->context = context;
    if (call->operation == NULL)
        error_set(&call->error, ERROR_UNSUPPORTED, "there is no management operation '%.*s'",
                  STR_ARG(str_shorten(operation, 200)));
    timer_start(runtime, &call->timer, runtime->now_ms, run);
    return call;
}

void admin_cancel(struct admin_call **call)
{
    if (*call == NULL)
        return;
    if ((*call)->stop != NULL)
        call_log(*call, "cancelled", NULL);
    stop_work(*call);
    call_free(*call);
    *call = NULL;
}
