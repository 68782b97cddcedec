/* Messages to the management address. Input pauses while one runs, so that they take effect in order. */
#include "protocol/amqp/amqp.h"

#include "base/log.h"
#include "broker/send.h"
#include "protocol/amqp/sections.h"

static void send_reply(struct amqp *amqp, const struct content *request, bool succeeded, struct str result)
{
    struct property outcome = {STR(ARTEMIS_PROPERTY_SUCCEEDED), value_integer(VALUE_BOOL, succeeded)};
    bool correlated = request->correlation_id.type != VALUE_NULL;
    struct content reply = {
        .correlation_id = correlated ? request->correlation_id : request->message_id,
        .properties = {&outcome, 1},
        .body_kind = result.len > 0 ? BODY_TEXT : BODY_NONE,
        .body = result.len > 0 ? value_string(result) : (struct value){0},
    };
    struct send send = {
        .headers.priority = PRIORITY_DEFAULT, .format = FORMAT_NEUTRAL, .no_auto_create = true};
    struct buf encoded = {0};
    struct error error;
    bool wait = false;

    send.headers.address =
        client_strip_prefix(session_client(amqp->session), request->reply_to, &send.headers.routing);
    content_encode(&encoded, &reply);
    send.encoded = buf_str(&encoded);
    if (session_send(amqp->session, &send, &wait, &error) == SEND_REFUSED)
        log_warning("a management reply was refused: %s", error.text);
    buf_free(&encoded);
}

static void on_done(void *context, bool succeeded, struct str result)
{
    struct amqp *amqp = context;

    if (amqp->management->content.reply_to.len > 0)
        send_reply(amqp, &amqp->management->content, succeeded, result);
    management_close(&amqp->management);
    connection_resume(amqp->connection);
}

bool amqp_manage(struct amqp *amqp, struct str message, struct error *error)
{
    amqp->management = management_open(message, amqp_decode);
    const struct content *request = &amqp->management->content;
    bool has_arguments = request->body_kind == BODY_TEXT || request->body_kind == BODY_BYTES;

    if (!management_start(amqp->management, amqp->session, has_arguments ? request->body.bytes : STR(""),
                          on_done, amqp, error)) {
        management_close(&amqp->management);
        return false;
    }
    connection_pause(amqp->connection);
    return true;
}
