/* /api/OPERATION: the operations of src/admin, with their arguments from the query or the body. */
#include "base/utf.h"
#include "message/json.h"
#include "server/http/internal.h"

/* A client that has this much unread misses reports of progress, but not the result. */
#define UNREAD_BYTES_MAX (16 * KIB)

struct query {
    const struct admin_operation *operation;
    json_t *arguments;
    struct error error;
};

static json_t *number_or_text(struct str text)
{
    int64_t number;

    return str_to_int(text, &number) ? json_integer(number) : str_to_json(text);
}

/* What does not fit its type stays text, so that the operation's own check names the fault. */
static json_t *query_value(enum argument_type type, struct str text)
{
    if (type == ARGUMENT_NUMBER)
        return number_or_text(text);
    if (type == ARGUMENT_BOOL && (str_is(text, "true") || str_is(text, "false")))
        return json_boolean(str_is(text, "true"));
    if (type != ARGUMENT_IDS)
        return str_to_json(text);
    json_t *ids = json_array();

    for (struct str id; text.len > 0;) {
        str_cut(text, STR(","), &id, &text);
        json_array_append_new(ids, number_or_text(id));
    }
    return ids;
}

static enum MHD_Result query_take(void *context, enum MHD_ValueKind kind, const char *key, size_t key_size,
                                  const char *value, size_t value_size)
{
    struct query *query = context;
    struct str name = str_make(key, key_size);
    struct str text = str_make(value, value_size);
    const struct admin_argument *const *argument = query->operation->arguments;

    (void)kind;
    while (*argument != NULL && !str_is(name, (*argument)->name))
        argument++;
    if (*argument == NULL)
        error_set(&query->error, ERROR_INVALID, "%s has no argument '%.*s'", query->operation->name,
                  STR_ARG(name));
    else if (json_object_get(query->arguments, (*argument)->name) != NULL)
        error_set(&query->error, ERROR_INVALID, "'%.*s' is given twice", STR_ARG(name));
    else if (!utf8_valid(text))
        error_set(&query->error, ERROR_INVALID, "'%.*s' is not UTF-8", STR_ARG(name));
    else
        json_object_set_new(query->arguments, (*argument)->name, query_value((*argument)->type, text));
    return query->error.code == ERROR_NONE ? MHD_YES : MHD_NO;
}

static json_t *arguments_from_query(const struct request *request, struct error *error)
{
    struct query query = {.operation = request->operation, .arguments = json_object()};

    MHD_get_connection_values_n(request->connection, MHD_GET_ARGUMENT_KIND, query_take, &query);
    if (query.error.code == ERROR_NONE)
        return query.arguments;
    *error = query.error;
    json_decref(query.arguments);
    return NULL;
}

static json_t *arguments_from_body(const struct request *request, struct error *error)
{
    json_error_t fault;

    /* To pass over a ?dry_run=true would do harm. */
    if (MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, NULL, NULL) > 0) {
        error_set(error, ERROR_INVALID, "a POST takes its arguments in the body, not in the query");
        return NULL;
    }
    if (request->body.len == 0)
        return json_object();
    json_t *arguments = json_loadb(request->body.data, request->body.len, JSON_REJECT_DUPLICATES, &fault);

    if (arguments == NULL)
        error_set(error, ERROR_INVALID, "the body is not JSON: %s, at byte %d", fault.text, fault.position);
    return arguments;
}

static bool wants_progress(const struct request *request)
{
    struct str accept = request_header(request, "Accept");

    return accept.len > 0 && strstr(accept.ptr, MEDIA_JSON_LINES) != NULL;
}

static void api_send_line(struct request *request, const char *name, const json_t *value)
{
    buf_printf(&request->output, "{\"%s\":", name);
    buf_put_json(&request->output, value);
    buf_put_str(&request->output, STR("}\n"));
    request_answer(request, MHD_HTTP_OK, MEDIA_JSON_LINES);
}

static void api_on_progress(void *context, json_t *progress)
{
    struct request *request = context;

    if (!wants_progress(request) || request->output.len > UNREAD_BYTES_MAX)
        return;
    request->streaming = true;
    api_send_line(request, "progress", progress);
}

static void api_on_done(void *context, json_t *result, const struct error *error)
{
    struct request *request = context;

    request->call = NULL;
    if (result == NULL) {
        request_fail(request, error);
    } else if (wants_progress(request)) {
        request->streaming = false;
        api_send_line(request, "result", result);
    } else {
        request_answer_json(request, result);
    }
}

void api_serve(struct request *request)
{
    static const struct admin_reply reply = {api_on_progress, api_on_done};
    struct error error;
    json_t *arguments =
        request->posted ? arguments_from_body(request, &error) : arguments_from_query(request, &error);

    if (arguments == NULL) {
        request_fail(request, &error);
        return;
    }
    request->call =
        admin_start(request->session, str_from(request->operation->name), arguments, &reply, request);
    json_decref(arguments);
}
