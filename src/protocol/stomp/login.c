/* CONNECT: the version, heart-beats and the login. */
#include "protocol/stomp/state.h"

#define HEARTBEAT_SEND_MIN_MS 500
#define HEARTBEAT_MAX_MS INT64_C(1000000000000)

static const char *const version_names[] = {"1.0", "1.1", "1.2"};

static bool agree_version(struct stomp *stomp, struct error *error)
{
    struct str offered = stomp_header(&stomp->frame, STR("accept-version"));
    bool found = offered.ptr == NULL;

    for (struct str rest = offered, item; rest.len > 0;) {
        str_cut(rest, STR(","), &item, &rest);
        for (enum stomp_version version = stomp->version; version <= STOMP_1_2; version++) {
            if (str_is(str_trim(item), version_names[version])) {
                stomp->version = version;
                found = true;
            }
        }
    }
    return found ||
           error_set(error, ERROR_UNSUPPORTED, "the STOMP versions here are 1.0, 1.1 and 1.2, not %.*s",
                     STR_ARG(str_shorten(offered, 100)));
}

static int64_t parameter_or(const struct stomp *stomp, const char *name, int64_t fallback)
{
    int64_t value;

    return value_to_int(stomp_parameter(stomp, name), &value) ? MIN(value, HEARTBEAT_MAX_MS) : fallback;
}

/* How many of the client's heart-beats may pass in silence. */
static double ttl_modifier(const struct stomp *stomp)
{
    const struct value *value = stomp_parameter(stomp, "heartBeatToConnectionTtlModifier");
    struct str text = str_dup(value != NULL ? value->bytes : STR(""));
    double modifier = strtod(text.ptr, NULL);

    str_free(&text);
    return modifier >= 1 && modifier <= 1000 ? modifier : 2;
}

/* How long the client may be silent, or 0 for ever. `beat_ms` is the interval that it promised, or 0. */
static int64_t silence_limit_ms(const struct stomp *stomp, int64_t beat_ms)
{
    int64_t override_ms = broker_config(stomp->broker)->connection_ttl_override_ms;

    if (beat_ms > 0) {
        int64_t limit_ms = (int64_t)((double)MIN(beat_ms, HEARTBEAT_MAX_MS) * ttl_modifier(stomp));
        int64_t least_ms = parameter_or(stomp, "connectionTtlMin", 1000);
        int64_t most_ms = parameter_or(stomp, "connectionTtlMax", HEARTBEAT_MAX_MS);

        return MAX(MIN(limit_ms, most_ms), MAX(least_ms, 1));
    }
    if (override_ms > 0)
        return override_ms;

    /* Artemis drops a silent client after a minute. RabbitMQ's clients expect to be left alone. */
    int64_t limit_ms = parameter_or(stomp, "connectionTtl", stomp_like_rabbitmq(stomp) ? 0 : 60000);

    return MAX(limit_ms, 0);
}

static bool agree_heartbeats(struct stomp *stomp, struct error *error)
{
    struct str header =
        stomp->version > STOMP_1_0 ? stomp_header(&stomp->frame, STR("heart-beat")) : STR("0,0");
    struct str theirs;
    struct str ours;
    int64_t theirs_ms;
    int64_t ours_ms;

    if (!str_cut(header.ptr != NULL ? header : STR("0,0"), STR(","), &theirs, &ours) ||
        !str_to_int(str_trim(theirs), &theirs_ms) || !str_to_int(str_trim(ours), &ours_ms) || theirs_ms < 0 ||
        ours_ms < 0)
        return error_set(error, ERROR_INVALID, "heart-beat must be two numbers of milliseconds, not \"%.*s\"",
                         STR_ARG(str_shorten(header, 100)));

    int64_t limit_ms = silence_limit_ms(stomp, theirs_ms);

    if (ours_ms > 0)
        ours_ms = MIN(MAX(ours_ms, HEARTBEAT_SEND_MIN_MS), HEARTBEAT_MAX_MS);
    if (stomp->version > STOMP_1_0)
        buf_printf(&stomp->greeting, "heart-beat:%lld,%lld\n", (long long)ours_ms,
                   (long long)((double)limit_ms / ttl_modifier(stomp)));
    /* A little early, since some clients allow no lateness. */
    connection_set_heartbeat(stomp->connection, ours_ms - ours_ms / 5, limit_ms);
    return true;
}

static void put_greeting_headers(struct stomp *stomp)
{
    struct str request_id = stomp_header(&stomp->frame, STR("request-id"));
    struct str receipt = stomp_header(&stomp->frame, STR("receipt"));
    struct buf *out = &stomp->greeting;
    bool anonymous = false;

    buf_printf(out, "CONNECTED\nversion:%s\n", version_names[stomp->version]);
    /* Like CONNECT, this frame is not escaped. */
    stomp_put_header(out, STOMP_1_0, STR("session"), client_name(connection_client(stomp->connection)));
    if (!value_to_bool(stomp_parameter(stomp, "disableStompServerHeader"), &anonymous) || !anonymous)
        buf_put_str(out, STR("server:Reprise\n"));
    if (request_id.ptr != NULL)
        stomp_put_header(out, STOMP_1_0, STR("response-id"), request_id);
    if (receipt.ptr != NULL)
        stomp_put_header(out, STOMP_1_0, STR("receipt-id"), receipt);
}

static void logged_in(void *context, struct session *session, const struct error *refusal)
{
    struct stomp *stomp = context;
    struct error error;

    if (session == NULL) {
        stomp_fail(stomp, refusal);
        return;
    }
    /* Not unique: several connections share a durable subscription by sharing its client-id. */
    if (stomp->client_id.len > 0 &&
        !client_set_id(session_client(session), stomp->client_id, false, &error)) {
        stomp_fail(stomp, &error);
        return;
    }

    struct buf *out = connection_output(stomp->connection);

    stomp->session = session;
    buf_put_str(out, buf_str(&stomp->greeting));
    buf_put_u8(out, '\n');
    buf_put_str(out, STOMP_FRAME_END);
    buf_free(&stomp->greeting);
}

bool stomp_connect(struct stomp *stomp, struct error *error)
{
    const struct stomp_frame *frame = &stomp->frame;

    if (!str_eq(frame->command, STR("CONNECT")) && !str_eq(frame->command, STR("STOMP")))
        return error_set(error, ERROR_STATE, "the first frame must be CONNECT or STOMP");
    if (!agree_version(stomp, error))
        return false;
    put_greeting_headers(stomp);
    if (!agree_heartbeats(stomp, error))
        return false;
    stomp->client_id = str_dup(stomp_header(frame, STR("client-id")));
    connection_login(stomp->connection, stomp_header(frame, STR("login")),
                     stomp_header(frame, STR("passcode")), logged_in, stomp);
    return true;
}
