/* The start of a connection: the wire format, the login and the client id. */
#include "protocol/openwire/link.h"

#define MAGIC STR("ActiveMQ")
#define OPTION_SILENCE "MaxInactivityDuration"
#define OPTION_FIRST_SILENCE "MaxInactivityDurationInitalDelay" /* so Classic spells it */
#define OPTIONS_MAX 256
#define HEARTBEAT_MIN_MS 50
/* A client that has reconnected may find its id with the connection that it lost, until that times out. */
#define CLAIM_PATIENCE_MS 60000
#define CLAIM_PERIOD_MS 100

struct ow_login {
    struct ow_link *link;
    struct str client_id;
    struct session *session;
    int64_t deadline_ms;
    struct timer timer;
};

/* An option that one side leaves out is off, which leaves the encoding without state. */
static void put_wire_format(struct buf *out, int64_t silence_ms)
{
    const struct property options[] = {
        {STR_INIT(OPTION_SILENCE), value_integer(VALUE_LONG, silence_ms)},
        {STR_INIT(OPTION_FIRST_SILENCE), value_integer(VALUE_LONG, silence_ms / 3)},
        {STR_INIT("TcpNoDelayEnabled"), value_integer(VALUE_BOOL, true)},
        {STR_INIT("ProviderName"), value_string(STR("Reprise"))},
    };
    size_t start = buf_begin_counted(out);

    buf_put_u8(out, OW_WIRE_FORMAT);
    buf_put_str(out, MAGIC);
    buf_put_u32(out, OW_VERSION_NEWEST);
    buf_put_u8(out, true);

    size_t options_start = buf_begin_counted(out);

    ow_put_map(out, (struct props){options, COUNT_OF(options)});
    buf_end_counted(out, options_start);
    buf_end_counted(out, start);
}

/* By the id, the client tells whether two XA resources are the same. */
static void put_broker_info(struct buf *out, const struct broker *broker)
{
    size_t start = ow_frame_begin(out, OW_BROKER_INFO);

    ow_put_id(out, &(struct ow_id){.type = OW_BROKER_ID, .connection = broker_node_id(broker)});
    ow_put_zeros(out, 2); /* no URL, no peers */
    ow_put_string(out, str_from(broker_config(broker)->name));
    ow_put_zeros(out, 5 + sizeof(uint64_t) + 2); /* no role in a network of brokers, and no upload URL */
    buf_end_counted(out, start);
}

void ow_negotiate(struct ow_link *link, struct reader *reader)
{
    const struct broker *broker = connection_broker(link->connection);
    int64_t override_ms = broker_config(broker)->connection_ttl_override_ms;
    int64_t silence_ms = 0;
    struct props options;

    read_bytes(reader, MAGIC.len);
    int32_t version = (int32_t)read_u32(reader);

    if (!ow_decode_map(ow_read_bytes(reader), OPTIONS_MAX, &link->arena, &options) || reader->failed) {
        connection_end(link->connection, "its WireFormatInfo is malformed");
        return;
    }
    value_to_int(props_get(options, STR(OPTION_SILENCE)), &silence_ms);
    silence_ms = MIN(MAX(silence_ms, 0), INT32_MAX);
    if (override_ms > 0 && silence_ms > 0)
        silence_ms = MIN(silence_ms, override_ms);
    put_wire_format(connection_output(link->connection), silence_ms);
    link->greeted = true;
    if (version < OW_VERSION_OLDEST) {
        error_set(&link->error, ERROR_UNSUPPORTED,
                  "the client speaks version %d of OpenWire, but Reprise needs %d, of ActiveMQ 5.9, or later",
                  version, OW_VERSION_OLDEST);
        ow_link_abort(link);
        return;
    }
    put_broker_info(connection_output(link->connection), broker);
    connection_set_heartbeat(link->connection, silence_ms > 0 ? MAX(silence_ms / 3, HEARTBEAT_MIN_MS) : 0,
                             override_ms > 0 ? override_ms : silence_ms);
}

void ow_login_free(struct ow_link *link)
{
    if (link->login == NULL)
        return;
    timer_stop(connection_runtime(link->connection), &link->login->timer);
    str_free(&link->login->client_id);
    free(link->login);
    link->login = NULL;
}

static void end_login(struct ow_link *link, enum ow_result result)
{
    ow_login_free(link);
    connection_resume(link->connection);
    ow_request_end(link, result);
}

static void claim_client_id(struct timer *timer)
{
    struct ow_login *login = CONTAINER_OF(timer, struct ow_login, timer);
    struct ow_link *link = login->link;
    struct runtime *runtime = connection_runtime(link->connection);

    if (client_set_id(connection_client(link->connection), login->client_id, true, &link->error)) {
        link->session = login->session;
        end_login(link, OW_DONE);
        return;
    }
    if (link->reconnected && link->error.code == ERROR_IN_USE && runtime->now_ms < login->deadline_ms) {
        timer_start(runtime, timer, runtime->now_ms + CLAIM_PERIOD_MS, claim_client_id);
        return;
    }
    session_close(&login->session);
    link->request.exception = "javax.jms.InvalidClientIDException";
    end_login(link, OW_FAILED);
}

static void logged_in(void *context, struct session *session, const struct error *error)
{
    struct ow_link *link = context;

    if (session == NULL) {
        link->error = *error;
        end_login(link, OW_FAILED);
        connection_end(link->connection, NULL);
        return;
    }
    link->login->session = session;
    link->login->deadline_ms = connection_runtime(link->connection)->now_ms + CLAIM_PATIENCE_MS;
    claim_client_id(&link->login->timer);
}

enum ow_result ow_connect(struct ow_link *link, struct reader *reader)
{
    struct ow_id id = ow_read_id(reader, OW_CONNECTION_ID);
    struct str client_id = ow_narrow_in(&link->arena, ow_read_string(reader));
    struct str password = ow_narrow_in(&link->arena, ow_read_string(reader));
    struct str user = ow_narrow_in(&link->arena, ow_read_string(reader));

    ow_skip_broker_path(reader);
    read_bytes(reader, 3); /* roles in a network of brokers */
    bool fails_over = ow_read_bool(reader);
    bool reconnected = ow_read_bool(reader);

    if (reader->failed || id.connection.len == 0 || id.connection.len > NAME_BYTES_MAX)
        return OW_MALFORMED;
    /* The failover transport restores a command that was unanswered, and then sends it again. */
    if (link->session != NULL) {
        return ow_result_of(str_eq(link->id, id.connection) ||
                            error_set(&link->error, ERROR_STATE, "the socket has a connection already"));
    }
    str_free(&link->id);
    link->id = str_dup(id.connection);
    link->fails_over = fails_over;
    link->reconnected = reconnected;
    link->login = xmalloc(sizeof(*link->login));
    *link->login = (struct ow_login){.link = link, .client_id = str_dup(client_id)};
    connection_pause(link->connection);
    connection_login(link->connection, user, password, logged_in, link);
    return OW_ANSWERED;
}
