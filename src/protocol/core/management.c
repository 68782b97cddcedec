/* Sends to the management address. Input pauses while one runs, so that they take effect in order. */
#include "protocol/core/channel.h"

/* The request's own correlation id, or else its message id without JMS's prefix. */
static struct value correlation_of(const struct content *request)
{
    if (request->correlation_id.type != VALUE_NULL || request->message_id.type == VALUE_NULL)
        return request->correlation_id;
    return value_string(str_skip(request->message_id.bytes, strlen("ID:")));
}

static bool send_reply(struct core_channel *channel, const struct content *request, bool succeeded,
                       struct str result)
{
    struct property outcome = {STR(ARTEMIS_PROPERTY_SUCCEEDED), value_integer(VALUE_BOOL, succeeded)};
    struct content content = {
        .correlation_id = correlation_of(request),
        .properties = {&outcome, 1},
        .body_kind = BODY_TEXT,
        .body = result.len > 0 ? value_string(result) : (struct value){.type = VALUE_NULL},
    };
    struct send send = {.headers.priority = PRIORITY_DEFAULT, .format = FORMAT_CORE, .no_auto_create = true};
    struct buf encoded = {0};
    bool wait = false;

    if (!core_transaction(channel, channel->auto_commit_sends, &send.transaction))
        return false;
    send.headers.address = core_bare_name(channel, request->reply_to, &send.headers.routing);
    core_put_message(&encoded, &(struct message){.headers = send.headers, .content = &content}, STR(""));
    send.encoded = buf_str(&encoded);

    bool sent = session_send(channel->session, &send, &wait, &channel->link->error) != SEND_REFUSED;

    buf_free(&encoded);
    return sent;
}

static void on_done(void *context, bool succeeded, struct str result)
{
    struct core_channel *channel = context;
    struct core_link *link = channel->link;
    const struct content *request = &link->management->content;
    bool replied = request->reply_to.len == 0 || send_reply(channel, request, succeeded, result);

    management_close(&link->management);
    core_request_resume(link, core_result_of(replied));
}

enum core_result core_manage(struct core_channel *channel, struct str encoded)
{
    struct core_link *link = channel->link;

    link->management = management_open(encoded, core_decode);
    struct reader message = reader_make(link->management->encoded);
    struct reader body = reader_make(core_read_body(&message));
    /* The arguments are laid out as a text, whatever type the message has. */
    struct str arguments = core_read_optional_name(&body, &link->management->arena);

    if (management_start(link->management, channel->session, arguments, on_done, channel, &link->error))
        return CORE_PENDING;
    management_close(&link->management);
    return CORE_FAILED;
}
