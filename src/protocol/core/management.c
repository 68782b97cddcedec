/* Sends to the management address. Input pauses while one runs, so that they take effect in order. */
#include "admin/artemis.h"
#include "protocol/core/channel.h"

struct core_management {
    struct core_channel *channel;
    struct artemis_call *call;
    struct str request; /* which the content points into */
    struct arena arena;
    struct content content;
};

bool core_is_management(const struct core_channel *channel, struct str address)
{
    return str_eq(address, broker_config(session_broker(channel->session))->management_address);
}

void core_management_free(struct core_link *link)
{
    struct core_management *management = link->management;

    if (management == NULL)
        return;
    if (management->call != NULL)
        artemis_cancel(&management->call);
    str_free(&management->request);
    arena_free(&management->arena);
    free(management);
    link->management = NULL;
}

/* The request's own correlation id, or else its message id without JMS's prefix. */
static struct value correlation_of(const struct content *request)
{
    if (request->correlation_id.type != VALUE_NULL || request->message_id.type == VALUE_NULL)
        return request->correlation_id;
    return value_string(str_skip(request->message_id.bytes, strlen("ID:")));
}

static bool send_reply(struct core_management *management, bool succeeded, struct str result)
{
    struct core_channel *channel = management->channel;
    struct property outcome = {STR(ARTEMIS_PROPERTY_SUCCEEDED), value_integer(VALUE_BOOL, succeeded)};
    struct content content = {
        .correlation_id = correlation_of(&management->content),
        .properties = {&outcome, 1},
        .body_kind = BODY_TEXT,
        .body = result.len > 0 ? value_string(result) : (struct value){.type = VALUE_NULL},
    };
    struct send send = {.headers.priority = PRIORITY_DEFAULT, .format = FORMAT_CORE, .no_auto_create = true};
    struct buf encoded = {0};
    bool wait = false;

    if (!core_transaction(channel, channel->auto_commit_sends, &send.transaction))
        return false;
    send.headers.address = client_strip_prefix(session_client(channel->session), management->content.reply_to,
                                               &send.headers.routing);
    core_put_message(&encoded, &(struct message){.headers = send.headers, .content = &content}, STR(""));
    send.encoded = buf_str(&encoded);

    bool sent = session_send(channel->session, &send, &wait, &channel->link->error) != SEND_REFUSED;

    buf_free(&encoded);
    return sent;
}

static void on_done(void *context, bool succeeded, struct str result)
{
    struct core_management *management = context;
    struct core_link *link = management->channel->link;

    management->call = NULL;
    bool replied = management->content.reply_to.len == 0 || send_reply(management, succeeded, result);

    core_management_free(link);
    core_request_resume(link, core_result_of(replied));
}

enum core_result core_manage(struct core_channel *channel, struct str encoded)
{
    struct core_link *link = channel->link;
    struct core_management *management = xcalloc(1, sizeof(*management));
    struct reader message = reader_make(encoded);
    struct reader body = reader_make(core_read_body(&message));
    /* The arguments are laid out as a text, whatever type the message has. */
    struct str arguments = core_read_optional_name(&body, &management->arena);

    link->management = management;
    management->channel = channel;
    management->request = str_dup(encoded);
    core_decode(management->request, &management->arena, &management->content);
    management->call = artemis_start(channel->session, management->content.properties, arguments, on_done,
                                     management, &link->error);
    if (management->call != NULL)
        return CORE_PENDING;
    core_management_free(link);
    return CORE_FAILED;
}
