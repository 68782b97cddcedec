/* The methods of the connection itself: the login, the limits, the virtual host and the close. */

#include "protocol/amqp091/state.h"
#include "protocol/sasl.h"

#include <config.h>
#include <inttypes.h>

/* Libraries choose their features by the product and the version, so those are RabbitMQ's. */
#define RABBITMQ_VERSION "4.2.0"
#define FRAME_MIN 4096
#define HEARTBEAT_SECONDS 60

/* In the order of the offer. AMQPLAIN is allowed wherever PLAIN is. */
static const char *const mechanisms[] = {"PLAIN", "AMQPLAIN", "ANONYMOUS", "EXTERNAL"};

static bool offers(const struct amqp091 *amqp, const char *mechanism)
{
    return sasl_offers(amqp->connection, str_from(strcmp(mechanism, "AMQPLAIN") == 0 ? "PLAIN" : mechanism));
}

static void put_server_properties(struct buf *out)
{
    static const char *const abilities[] = {
        "publisher_confirms",
        "exchange_exchange_bindings",
        "basic.nack",
        "consumer_cancel_notify",
        "connection.blocked",
        "consumer_priorities",
        "per_consumer_qos",
        "direct_reply_to",
        "authentication_failure_close",
    };
    struct property capabilities[COUNT_OF(abilities)];

    for (size_t i = 0; i < COUNT_OF(abilities); i++)
        capabilities[i] = (struct property){str_from(abilities[i]), value_integer(VALUE_BOOL, 1)};

    struct property properties[] = {
        {STR("capabilities"), {.type = VALUE_MAP, .map = {capabilities, COUNT_OF(capabilities)}}},
        {STR("cluster_name"), value_string(STR("reprise"))},
        {STR("information"), value_string(STR("This is Reprise, which speaks as RabbitMQ does"))},
        {STR("platform"), value_string(STR("Reprise " PACKAGE_VERSION))},
        {STR("product"), value_string(STR("RabbitMQ"))},
        {STR("version"), value_string(STR(RABBITMQ_VERSION))},
    };

    amqp091_put_table(out, (struct props){properties, COUNT_OF(properties)});
}

void amqp091_start(struct amqp091 *amqp)
{
    struct amqp091_frame frame = amqp091_method_begin(amqp, 0, AMQP091_CONNECTION_START);
    struct buf offered = {0};

    for (size_t i = 0; i < COUNT_OF(mechanisms); i++) {
        if (offers(amqp, mechanisms[i]))
            buf_printf(&offered, "%s%s", offered.len > 0 ? " " : "", mechanisms[i]);
    }
    buf_put_u8(frame.out, 0);
    buf_put_u8(frame.out, 9);
    put_server_properties(frame.out);
    buf_put_counted(frame.out, buf_str(&offered));
    buf_put_counted(frame.out, STR("en_US"));
    amqp091_frame_end(frame);
    buf_free(&offered);
    amqp->phase = AMQP091_AWAIT_START_OK;
}

static void refuse_login(struct amqp091 *amqp, const struct error *error)
{
    struct amqp091_call call = {.amqp = amqp};

    /* First, so that the log gets the cause and not the client's text. */
    connection_end(amqp->connection, error->text);
    if (error->code == ERROR_LOGIN)
        amqp091_fail(
            &call, AMQP091_ACCESS_REFUSED,
            "Login was refused using authentication mechanism %s. For details see the broker logfile.",
            amqp->mechanism);
    else
        amqp091_fail(&call, AMQP091_NOT_ALLOWED, "%s", error->text);
    amqp091_report(&call);
}

static void logged_in(void *context, struct session *session, const struct error *error)
{
    struct amqp091 *amqp = context;

    if (amqp->phase == AMQP091_ENDED)
        return;
    if (session == NULL) {
        refuse_login(amqp, error);
        return;
    }

    struct amqp091_frame frame = amqp091_method_begin(amqp, 0, AMQP091_CONNECTION_TUNE);

    buf_put_u16(frame.out, AMQP091_CHANNEL_MAX);
    buf_put_u32(frame.out, AMQP091_FRAME_MAX);
    buf_put_u16(frame.out, HEARTBEAT_SECONDS);
    amqp091_frame_end(frame);
    amqp->session = session;
    amqp->phase = AMQP091_AWAIT_TUNE_OK;
    connection_set_heartbeat(amqp->connection, 0, INT64_C(1000) * HEARTBEAT_SECONDS);
}

static void read_client_properties(struct amqp091 *amqp, struct props properties)
{
    const struct value *capabilities = props_get(properties, STR("capabilities"));

    amqp->is_pika = str_starts(props_text(properties, STR("product")), STR("Pika "));
    if (capabilities == NULL || capabilities->type != VALUE_MAP)
        return;
    value_to_bool(props_get(capabilities->map, STR("consumer_cancel_notify")), &amqp->hears_cancels);
    value_to_bool(props_get(capabilities->map, STR("connection.blocked")), &amqp->hears_blocked);
}

static bool read_credentials(struct amqp091_call *call, struct str *user_r, struct str *password_r)
{
    struct str response = call->texts[1];
    struct props table;

    if (strcmp(call->amqp->mechanism, "PLAIN") == 0)
        return sasl_read_plain(response, user_r, password_r);
    if (strcmp(call->amqp->mechanism, "AMQPLAIN") != 0)
        return true;
    if (!amqp091_table_decode(response, &call->arena, &table))
        return false;
    *user_r = props_text(table, STR("LOGIN"));
    *password_r = props_text(table, STR("PASSWORD"));
    return true;
}

bool amqp091_start_ok(struct amqp091_call *call)
{
    struct amqp091 *amqp = call->amqp;
    struct str user = STR("");
    struct str password = STR("");

    for (size_t i = 0; i < COUNT_OF(mechanisms); i++) {
        if (str_is(call->texts[0], mechanisms[i]) && offers(amqp, mechanisms[i]))
            amqp->mechanism = mechanisms[i];
    }
    if (amqp->mechanism == NULL)
        return amqp091_fail(call, AMQP091_COMMAND_INVALID, "unknown authentication mechanism '%.*s'",
                            STR_ARG(call->texts[0]));
    if (!read_credentials(call, &user, &password))
        return amqp091_fail(call, AMQP091_SYNTAX_ERROR, "the %s response is malformed", amqp->mechanism);
    read_client_properties(amqp, call->table);
    connection_login(amqp->connection, user, password, logged_in, amqp);
    return true;
}

static bool check_negotiated(struct amqp091_call *call, const char *name, uint64_t value, int least, int most)
{
    bool high = value == 0 || value > (uint64_t)most;

    if (!high && value >= (uint64_t)least)
        return true;
    call->method = AMQP091_CONNECTION_TUNE;
    return amqp091_fail(call, AMQP091_NOT_ALLOWED, "negotiated %s = %" PRIu64 "%s is %s allowed value (%d)",
                        name, value, value == 0 ? " (no limit)" : "",
                        high ? "higher than the maximum" : "lower than the minimum", high ? most : least);
}

bool amqp091_tune_ok(struct amqp091_call *call)
{
    struct amqp091 *amqp = call->amqp;
    int64_t heartbeat_ms = (int64_t)call->numbers[2] * 1000;

    if (!check_negotiated(call, "frame_max", call->numbers[1], FRAME_MIN, AMQP091_FRAME_MAX) ||
        !check_negotiated(call, "channel_max", call->numbers[0], 1, AMQP091_CHANNEL_MAX))
        return false;
    amqp->channel_max = (uint16_t)call->numbers[0];
    amqp->frame_max = (uint32_t)call->numbers[1];
    amqp->phase = AMQP091_AWAIT_OPEN;
    /* RabbitMQ drops a silent client after two to three intervals, and workers may count on all of that. */
    connection_set_heartbeat(amqp->connection, heartbeat_ms / 2, heartbeat_ms * 3);
    return true;
}

bool amqp091_connection_open(struct amqp091_call *call)
{
    if (!str_eq(call->texts[0], STR("/")))
        return amqp091_fail(call, AMQP091_NOT_ALLOWED, "vhost %.*s not found", STR_ARG(call->texts[0]));

    struct amqp091_frame frame = amqp091_reply_begin(call, AMQP091_CONNECTION_OPEN_OK);

    amqp091_put_short(frame.out, STR(""));
    amqp091_frame_end(frame);
    call->amqp->phase = AMQP091_RUNNING;
    return true;
}

bool amqp091_connection_close(struct amqp091_call *call)
{
    amqp091_channels_free(call->amqp, amqp091_close_is_orderly(call));
    amqp091_reply(call, AMQP091_CONNECTION_CLOSE_OK, false);
    call->amqp->phase = AMQP091_ENDED;
    connection_end(call->amqp->connection, NULL);
    return true;
}

/* It renews a token that expires. No login here does, so the connection keeps the one that it has. */
bool amqp091_update_secret(struct amqp091_call *call)
{
    return amqp091_reply(call, AMQP091_CONNECTION_UPDATE_SECRET_OK, false);
}
