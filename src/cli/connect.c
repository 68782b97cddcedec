/* Commands reach the broker through the client library. */
#include "cli/cli.h"

#include <reprise/reprise.h>

/* An empty variable counts as unset. */
static const char *setting(const struct cli_args *args, const char *option, const char *variable)
{
    const char *value = getenv(variable);

    return cli_text(args, option, value != NULL && value[0] != '\0' ? value : NULL);
}

struct rp_connection *cli_connect_as(const struct cli_args *args, const char *client_id)
{
    struct rp_options options = {
        .url = setting(args, "url", "REPRISE_URL"),
        .user = setting(args, "user", "REPRISE_USER"),
        .password = setting(args, "password", "REPRISE_PASSWORD"),
        .ca_file = setting(args, "ca", "REPRISE_CA"),
        .cert_file = setting(args, "cert", "REPRISE_CERT"),
        .key_file = setting(args, "key", "REPRISE_KEY"),
        .client_id = client_id,
    };
    struct rp_error error;
    struct rp_connection *connection = rp_connect(&options, &error);

    if (connection == NULL)
        cli_fail("%s%s", error.text,
                 error.code == RP_LOGIN && options.user == NULL ? "; give --user and --password" : "");
    return connection;
}

struct rp_connection *cli_connect(const struct cli_args *args)
{
    return cli_connect_as(args, NULL);
}

void cli_disconnect(struct rp_connection *connection)
{
    rp_close(connection, NULL);
}

static void show_progress(void *context, const char *text)
{
    json_t *progress = json_loads(text, JSON_ALLOW_NUL, NULL);
    json_int_t total = json_integer_value(json_object_get(progress, "total"));
    json_int_t dead_again = json_integer_value(json_object_get(progress, "dead_again"));
    struct buf line = {0};

    (void)context;
    buf_put_decimal(&line, json_integer_value(json_object_get(progress, "matched")));
    if (total > 0)
        buf_printf(&line, " of %" JSON_INTEGER_FORMAT, total);
    if (dead_again > 0)
        buf_printf(&line, " (%" JSON_INTEGER_FORMAT " dead again)", dead_again);
    cli_progress("%.*s", STR_ARG(buf_str(&line)));
    buf_free(&line);
    json_decref(progress);
}

json_t *cli_request(struct rp_connection *connection, const char *operation, json_t *arguments)
{
    char *text = arguments != NULL ? json_dumps(arguments, JSON_COMPACT) : NULL;
    enum rp_code code = rp_manage(connection, operation, text, &(struct rp_async){.progress = show_progress});
    json_error_t error;

    free(text);
    json_decref(arguments);
    cli_progress_clear();
    if (code != RP_OK) {
        cli_fail("%s", rp_last_error(connection)->text);
        return NULL;
    }
    json_t *result = json_loads(rp_result(connection), JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);

    if (result == NULL)
        cli_fail("the broker's answer is not JSON: %s", error.text);
    return result;
}

json_t *cli_manage(const struct cli_args *args, const char *operation, json_t *arguments)
{
    struct rp_connection *connection = cli_connect(args);

    if (connection == NULL) {
        json_decref(arguments);
        return NULL;
    }
    json_t *result = cli_request(connection, operation, arguments);

    cli_disconnect(connection);
    return result;
}
