#include "protocol/management.h"

bool management_is_address(const struct session *session, struct str address)
{
    return str_eq(address, broker_config(session_broker(session))->management_address);
}

struct management_request *management_open(struct str encoded, message_decoder *decode)
{
    struct management_request *request = xcalloc(1, sizeof(*request));

    request->encoded = str_dup(encoded);
    decode(request->encoded, &request->arena, &request->content);
    return request;
}

static void on_done(void *context, bool succeeded, struct str result)
{
    struct management_request *request = context;

    request->call = NULL;
    request->done(request->context, succeeded, result);
}

bool management_start(struct management_request *request, struct session *session, struct str arguments,
                      artemis_done *done, void *context, struct error *error)
{
    request->done = done;
    request->context = context;
    request->call = artemis_start(session, request->content.properties, arguments, on_done, request, error);
    return request->call != NULL;
}

void management_close(struct management_request **request)
{
    if (*request == NULL)
        return;
    if ((*request)->call != NULL)
        artemis_cancel(&(*request)->call);
    str_free(&(*request)->encoded);
    arena_free(&(*request)->arena);
    free(*request);
    *request = NULL;
}
