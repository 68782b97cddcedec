/* The client library, with a broker that says whatever the input says. No socket is opened. */
#include "target.h"

#include "client/client.h"
#include "script.h"

#define SUBSCRIPTIONS_MAX 4

/* What has yet to be read. At its end, a call that would wait finds the connection closed. */
static struct str arriving;
static bool waiting;

WRAP(bool, channel_connect, struct channel *channel, const char *host, int port, struct ssl_ctx_st *context,
     int timeout_ms, struct error *error)
{
    (void)port, (void)context, (void)timeout_ms, (void)error;
    touch(str_from(host));
    *channel = (struct channel){.fd = -1, .pending = true};
    return true;
}

WRAP(struct ssl_ctx_st *, tls_context_for_client, const struct tls_options *config, struct error *error)
{
    touch(str_from(config->trust_store_path));
    error_set(error, ERROR_UNSUPPORTED, "no TLS here");
    return NULL;
}

WRAP(enum channel_status, channel_read, struct channel *channel, void *buffer, size_t size, size_t *count_r)
{
    (void)channel;
    *count_r = MIN(size, arriving.len);
    if (*count_r == 0)
        return waiting ? CHANNEL_CLOSED : CHANNEL_WANT_READ;
    memcpy(buffer, arriving.ptr, *count_r);
    arriving = str_skip(arriving, *count_r);
    return CHANNEL_OK;
}

WRAP(enum channel_status, channel_write, struct channel *channel, struct str bytes, size_t *count_r)
{
    (void)channel;
    *count_r = bytes.len;
    return CHANNEL_OK;
}

struct application {
    struct rp_connection *connection;
    struct rp_subscription *subscriptions[SUBSCRIPTIONS_MAX];
    struct rp_delivery *streaming[SUBSCRIPTIONS_MAX];
    size_t count;
};

static void on_done(void *context, const struct rp_error *error, const char *result)
{
    (void)context;
    touch(str_from(error != NULL ? error->text : result));
}

static void on_progress(void *context, const char *json)
{
    (void)context;
    touch(str_from(json));
}

static const struct rp_async async = {on_done, on_progress, NULL};

static void take_deliveries(struct application *application, size_t index)
{
    struct rp_delivery **delivery = &application->streaming[index];
    struct rp_bytes piece;

    while (*delivery != NULL || rp_take(application->subscriptions[index], delivery) == RP_OK) {
        enum rp_code code = RP_END;

        while ((*delivery)->stream_size > 0 && (code = rp_read_body(*delivery, 0, &piece)) == RP_OK)
            touch(str_make(piece.data, piece.size));
        if (code == RP_AGAIN)
            return;
        /* Sending it on reads all of it. */
        waiting = true;
        rp_publish(application->connection, &(*delivery)->message, 0, &async);
        waiting = false;
        rp_settle(*delivery, &(struct rp_settlement){.outcome = (*delivery)->id % 4, .batched = true});
        *delivery = NULL;
    }
}

static void subscribe(struct application *application, unsigned flags)
{
    struct rp_source source = {.destination = "work", .flags = flags};

    if (application->count < SUBSCRIPTIONS_MAX)
        application->count += rp_subscribe(application->connection, &source, &async,
                                           &application->subscriptions[application->count]) == RP_OK;
}

static void call(struct application *application, unsigned step)
{
    static const unsigned flags[] = {
        0,      RP_STREAM, RP_UNTIL_EMPTY, RP_BROWSE, RP_PRESETTLED, RP_NO_CREDIT, RP_STREAM | RP_UNTIL_EMPTY,
        RP_PULL};
    struct rp_connection *connection = application->connection;
    struct rp_message message = {.address = "work", .body = rp_text("hello")};

    switch (step % 32) {
    case WIRE_PUBLISH:
        rp_publish(connection, &message, 0, &async);
        break;
    case WIRE_CHUNK:
        message.body.size = 0;
        if (rp_upload_begin(connection, &message, 0, &async) == RP_OK) {
            rp_upload_write(connection, "hello", 5);
            rp_upload_end(connection, step >= 32);
        }
        break;
    case WIRE_SUBSCRIBE:
        subscribe(application, flags[step / 32]);
        break;
    case WIRE_UNSUBSCRIBE:
        if (application->count > 0) {
            rp_unsubscribe(application->subscriptions[--application->count], &async);
            application->streaming[application->count] = NULL;
        }
        break;
    case WIRE_COMMIT:
        rp_commit(connection, &async);
        break;
    case WIRE_ROLLBACK:
        rp_rollback(connection, &async);
        break;
    case WIRE_DECLARE:
        rp_declare(connection, &(struct rp_queue){.name = "work"}, &async);
        break;
    case WIRE_DELETE:
        rp_delete(connection, "work", &async);
        break;
    case WIRE_MANAGE:
        rp_manage(connection, "queue.stat", "{}", &async);
        break;
    case WIRE_SYNC:
        rp_sync(connection, &async);
        break;
    default:
        break;
    }
}

static void run(struct application *application, struct str script)
{
    for (unsigned step; script_take_step(&script, &step);) {
        /* A publish may have to wait for its window. */
        waiting = true;
        call(application, step);
        waiting = false;
        arriving = script_take_bytes(&script);
        rp_process(application->connection);
        for (size_t i = 0; i < application->count; i++) {
            touch(str_from(rp_queue_name(application->subscriptions[i])));
            take_deliveries(application, i);
        }
    }
}

/* A URL, a newline, and a script. */
void fuzz_client(struct str input)
{
    struct str url;
    struct rp_error error;

    str_cut(input, STR("\n"), &url, &input);
    url = str_dup(url);
    arriving = script_take_bytes(&input);
    waiting = true;
    struct application application = {.connection = rp_connect(&(struct rp_options){.url = url.ptr}, &error)};

    if (application.connection != NULL)
        run(&application, input);
    waiting = true;
    rp_close(application.connection, &error);
    str_free(&url);
}
