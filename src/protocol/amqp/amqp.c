/* The connection: protocol headers, frames, open and close. */
#include "protocol/amqp/amqp.h"

#include "protocol/amqp/sections.h"
#include "protocol/detect.h"

#include <stdarg.h>
#include <stdio.h>

#define PLAIN_HEADER "AMQP\0\1\0\0"
#define SASL_HEADER "AMQP\3\1\0\0"
#define EARLY_FRAME_MAX (CONNECTION_PRELOGIN_BYTES / 2)
#define FRAME_MAX (16 * MIB)
#define HEARTBEAT_MIN_MS 25

enum {
    OPEN_CONTAINER,
    OPEN_MAX_FRAME = 2,
    OPEN_IDLE_TIMEOUT = 4,
    OPEN_DESIRED_CAPABILITIES = 8,
};

static uint32_t number_option(struct props parameters, const char *name, int64_t usual, int64_t least,
                              int64_t most)
{
    int64_t number;

    if (!value_to_int(props_get(parameters, str_from(name)), &number) || number < 0)
        number = usual;
    return (uint32_t)MIN(MAX(number, least), most);
}

static bool flag_option(struct props parameters, const char *name, bool usual)
{
    bool flag;

    return value_to_bool(props_get(parameters, str_from(name)), &flag) ? flag : usual;
}

static struct amqp_options read_options(const struct connection *connection)
{
    struct props given = connection_parameters(connection);
    int64_t override_ms = broker_config(connection_broker(connection))->connection_ttl_override_ms;
    struct amqp_options options = {
        .credits = number_option(given, "amqpCredits", 1000, 1, INT32_MAX),
        .max_frame_bytes = number_option(given, "maxFrameSize", 128 * KIB, AMQP_FRAME_MIN, FRAME_MAX),
        .idle_timeout_ms = number_option(given, "amqpIdleTimeout", 60000, 0, INT32_MAX),
        .detect_duplicates = flag_option(given, "amqpDuplicateDetection", true),
        .reject_is_failure = flag_option(given, "amqpTreatRejectAsUnmodifiedDeliveryFailed", false),
        .modified_when_full = flag_option(given, "amqpUseModifiedForTransientDeliveryErrors", false),
    };

    options.low_credits = number_option(given, "amqpLowCredits", 300, 0, options.credits - 1);
    if (override_ms > 0)
        options.idle_timeout_ms = (uint32_t)MIN(override_ms, INT32_MAX);
    return options;
}

static void send_open(struct amqp *amqp, bool refusing)
{
    static const struct str capabilities[] = {STR_INIT("sole-connection-for-container"),
                                              STR_INIT("DELAYED_DELIVERY"), STR_INIT("SHARED-SUBS"),
                                              STR_INIT("ANONYMOUS-RELAY")};
    struct amqp_frame frame = amqp_frame_begin(amqp, 0, AMQP_OPEN);

    amqp->open_sent = true;
    amqp_put_string(frame.out, broker_node_id(connection_broker(amqp->connection)));
    amqp_put_null(frame.out);
    amqp_put_uint(frame.out, amqp->options.max_frame_bytes);
    amqp_put_ushort(frame.out, AMQP_CHANNEL_MAX);
    /* Half the true limit, as the standard advises. */
    amqp_put_uint(frame.out, (amqp->options.idle_timeout_ms + 1) / 2);
    amqp_put_null(frame.out);
    amqp_put_null(frame.out);
    amqp_put_symbols(frame.out, capabilities, COUNT_OF(capabilities));
    amqp_put_null(frame.out);
    size_t place = amqp_begin_map(frame.out, AMQP_UNDESCRIBED);

    amqp_put_symbol(frame.out, STR("product"));
    amqp_put_string(frame.out, STR("Reprise"));
    if (refusing) {
        amqp_put_symbol(frame.out, STR("amqp:connection-establishment-failed"));
        amqp_put_bool(frame.out, true);
    }
    amqp_end_compound(frame.out, place, refusing ? 4 : 2);
    amqp_frame_end(&frame, 10);
}

static void flush(void *state)
{
    struct amqp *amqp = state;

    while (!list_empty(&amqp->confirming))
        amqp_confirm(list_first(&amqp->confirming, struct amqp_channel, confirming_link));
}

static void send_close(struct amqp *amqp, const struct amqp_fault *fault)
{
    bool speaks_frames = amqp->phase == PHASE_OPENING || amqp->phase == PHASE_OPEN;

    amqp->phase = PHASE_CLOSED;
    if (!speaks_frames)
        return;
    if (!amqp->open_sent)
        send_open(amqp, true);
    flush(amqp);
    connection_sync(amqp->connection);
    struct amqp_frame frame = amqp_frame_begin(amqp, 0, AMQP_CLOSE);

    amqp_put_fault(amqp, frame.out, fault);
    amqp_frame_end(&frame, 1);
}

void amqp_fail(struct amqp *amqp, const char *condition, const char *format, ...)
{
    struct error error;
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(error.text, sizeof(error.text), format, arguments);
    va_end(arguments);
    send_close(amqp, &(struct amqp_fault){condition, error.text});
    connection_end(amqp->connection, error.text);
}

bool amqp_malformed(struct amqp *amqp, const struct amqp_fields *fields, const char *what)
{
    if (fields->failed)
        amqp_fail(amqp, CONDITION_DECODE, "%s lacks a mandatory field, or has one of the wrong type", what);
    return fields->failed;
}

/* JMS clients look for this very info to report a client id that is taken. */
static void refuse_container(struct amqp *amqp, const struct error *error)
{
    send_open(amqp, true);
    struct amqp_frame frame = amqp_frame_begin(amqp, 0, AMQP_CLOSE);
    size_t fault = amqp_begin_list(frame.out, AMQP_ERROR);

    amqp_put_symbol(frame.out, STR(CONDITION_INVALID_FIELD));
    amqp_put_string(frame.out, str_shorten(str_from(error->text), AMQP_FRAME_MIN / 2));
    size_t info = amqp_begin_map(frame.out, AMQP_UNDESCRIBED);

    amqp_put_symbol(frame.out, STR("invalid-field"));
    amqp_put_symbol(frame.out, STR("container-id"));
    amqp_end_compound(frame.out, info, 2);
    amqp_end_compound(frame.out, fault, 3);
    amqp_frame_end(&frame, 1);
    amqp->phase = PHASE_CLOSED;
    connection_end(amqp->connection, error->text);
}

static void on_open(struct amqp *amqp, struct amqp_fields *fields)
{
    struct str container = field_bytes(fields, OPEN_CONTAINER);
    uint32_t max_frame_bytes = field_uint(fields, OPEN_MAX_FRAME, UINT32_MAX);
    uint32_t idle_ms = field_uint(fields, OPEN_IDLE_TIMEOUT, 0);
    bool sole =
        amqp_has_symbol(field_item(fields, OPEN_DESIRED_CAPABILITIES), STR("sole-connection-for-container"));
    struct error error;

    if (amqp_malformed(amqp, fields, "open"))
        return;
    if (max_frame_bytes < AMQP_FRAME_MIN) {
        amqp_fail(amqp, CONDITION_INVALID_FIELD, "max-frame-size must be at least %d", AMQP_FRAME_MIN);
        return;
    }
    if (container.len > 0 && !client_set_id(connection_client(amqp->connection), container, sole, &error)) {
        refuse_container(amqp, &error);
        return;
    }
    amqp->container = str_dup(container);
    amqp->peer_max_frame_bytes = MIN(max_frame_bytes, MIB);
    amqp->phase = PHASE_OPEN;
    send_open(amqp, false);
    connection_set_heartbeat(amqp->connection, idle_ms > 0 ? MAX(idle_ms / 2, HEARTBEAT_MIN_MS) : 0,
                             amqp->options.idle_timeout_ms);
}

static void on_close(struct amqp *amqp, const struct amqp_fields *fields)
{
    struct amqp_channel *channel;

    idmap_each (channel, &amqp->channels)
        amqp_channel_stop(channel, field_present(fields, 0) ? OUTCOME_LOST : OUTCOME_RELEASE);
    send_close(amqp, NULL);
    connection_end(amqp->connection, NULL);
}

static void on_performative(struct amqp *amqp, uint16_t number, enum amqp_descriptor performative,
                            struct amqp_fields *fields, struct str payload)
{
    struct amqp_channel *channel = idmap_get(&amqp->channels, number);

    if (performative < AMQP_OPEN || performative > AMQP_CLOSE)
        amqp_fail(amqp, CONDITION_DECODE, "a frame holds no known performative");
    else if ((performative == AMQP_OPEN) != (amqp->phase == PHASE_OPENING))
        amqp_fail(amqp, CONDITION_ILLEGAL_STATE, "open must be the first frame, and come only once");
    else if (performative == AMQP_OPEN)
        on_open(amqp, fields);
    else if (performative == AMQP_CLOSE)
        on_close(amqp, fields);
    else if (performative == AMQP_BEGIN)
        amqp_on_begin(amqp, number, fields);
    else if (channel == NULL)
        amqp_fail(amqp, CONDITION_ILLEGAL_STATE, "channel %u has no session", number);
    else
        amqp_channel_frame(channel, performative, fields, payload);
}

static bool in_sasl(const struct amqp *amqp)
{
    return amqp->phase == PHASE_SASL_INIT || amqp->phase == PHASE_SASL_RESPONSE;
}

static void on_frame_body(struct amqp *amqp, uint16_t channel, struct reader *body)
{
    struct amqp_item performative;
    struct amqp_fields fields;
    uint64_t values = 0;

    amqp_read(body, &performative);
    amqp_fields(&performative, &fields);
    /* The frequent three are checked field by field, as they are used. */
    bool frequent = performative.descriptor >= AMQP_FLOW && performative.descriptor <= AMQP_DISPOSITION;

    if (body->failed || fields.failed || (!frequent && !amqp_check(&performative, &values)))
        amqp_fail(amqp, CONDITION_DECODE, "a frame is malformed, or nests deeper than %d", VALUE_DEPTH_MAX);
    else if (in_sasl(amqp))
        amqp_sasl_frame(amqp, performative.descriptor, &fields);
    else
        on_performative(amqp, channel, performative.descriptor, &fields, read_rest(body));
}

/* Like take_header, gets at least eight bytes, and returns how many it used. */
static size_t take_frame(struct amqp *amqp, struct str bytes)
{
    struct reader header = reader_make(bytes);
    uint32_t size = read_u32(&header);
    uint32_t offset = read_u8(&header) * 4U;
    uint8_t type = read_u8(&header);
    uint16_t channel = read_u16(&header);
    size_t limit = amqp->phase == PHASE_OPEN ? amqp->options.max_frame_bytes : EARLY_FRAME_MAX;

    if (size > limit) {
        amqp_fail(amqp, CONDITION_FRAMING, "a frame of %u bytes exceeds the limit of %zu", size, limit);
    } else if (offset < AMQP_FRAME_HEADER_BYTES || offset > size) {
        amqp_fail(amqp, CONDITION_FRAMING, "a frame's data offset lies outside it");
    } else if (type != (in_sasl(amqp) ? FRAME_SASL : FRAME_AMQP)) {
        amqp_fail(amqp, CONDITION_FRAMING, "a frame of type %u is out of place", type);
    } else if (bytes.len >= size) {
        struct reader body = reader_make(str_make(bytes.ptr + offset, size - offset));

        if (body.left > 0)
            on_frame_body(amqp, channel, &body);
        return size;
    }
    return 0;
}

static void on_anonymous_login(void *context, struct session *session, const struct error *error)
{
    struct amqp *amqp = context;

    amqp->session = session;
    amqp->phase = PHASE_OPENING;
    if (session == NULL)
        amqp_fail(amqp, amqp_fault_of(error).condition, "%s", error->text);
    else
        connection_set_heartbeat(amqp->connection, 0, amqp->options.idle_timeout_ms);
}

static size_t take_header(struct amqp *amqp, struct str bytes)
{
    struct buf *out = connection_output(amqp->connection);
    bool first = amqp->phase == PHASE_FIRST_HEADER;

    if (first && str_starts(bytes, STR(SASL_HEADER))) {
        buf_put_str(out, STR(SASL_HEADER));
        amqp_sasl_start(amqp);
    } else if (!str_starts(bytes, STR(PLAIN_HEADER))) {
        buf_put_str(out, first ? STR(SASL_HEADER) : STR(PLAIN_HEADER));
        amqp_fail(amqp, CONDITION_FRAMING, "the protocol header is not that of AMQP 1.0");
    } else if (first) {
        buf_put_str(out, STR(PLAIN_HEADER));
        amqp->phase = PHASE_LOGIN;
        connection_login(amqp->connection, STR(""), STR(""), on_anonymous_login, amqp);
    } else {
        buf_put_str(out, STR(PLAIN_HEADER));
        amqp->phase = PHASE_OPENING;
    }
    return STR(PLAIN_HEADER).len;
}

static size_t input(void *state, struct str bytes)
{
    struct amqp *amqp = state;
    size_t used = 0;

    while (bytes.len - used >= AMQP_FRAME_HEADER_BYTES && connection_reading(amqp->connection)) {
        bool wants_header = amqp->phase == PHASE_FIRST_HEADER || amqp->phase == PHASE_SECOND_HEADER;
        size_t taken = (wants_header ? take_header : take_frame)(amqp, str_skip(bytes, used));

        if (taken == 0)
            break;
        used += taken;
    }
    amqp_apply_releases(amqp, false);
    return used;
}

static enum detection detect(struct str first_bytes)
{
    return detect_opening(first_bytes, STR("AMQP"));
}

static void *open_connection(struct connection *connection)
{
    struct amqp *amqp = xcalloc(1, sizeof(*amqp));

    amqp->connection = connection;
    amqp->options = read_options(connection);
    amqp->peer_max_frame_bytes = AMQP_FRAME_MIN;
    list_init(&amqp->confirming);
    list_init(&amqp->starved);
    return amqp;
}

static void writable(void *state)
{
    struct amqp *amqp = state;
    struct amqp_channel *channel;

    idmap_each (channel, &amqp->channels)
        amqp_resume_sending(channel);
}

static void room(void *state)
{
    struct amqp *amqp = state;
    struct amqp_link *link;
    struct list starved;

    list_init(&starved);
    if (amqp->phase == PHASE_OPEN)
        list_splice(&starved, &amqp->starved);
    while ((link = list_pop(&starved, struct amqp_link, waiting_link)) != NULL)
        amqp_grant_credit(link);
}

static void heartbeat(void *state)
{
    struct amqp *amqp = state;

    buf_put_str(connection_output(amqp->connection), STR("\0\0\0\10\2\0\0\0"));
}

static void farewell(void *state, const struct error *why)
{
    bool has_name = why->code == ERROR_DENIED || why->code == ERROR_LOGIN || why->code == ERROR_LIMIT;

    send_close(state, &(struct amqp_fault){has_name ? amqp_fault_of(why).condition : "amqp:connection:forced",
                                           why->text});
}

static void close_connection(void *state)
{
    struct amqp *amqp = state;
    struct amqp_channel *channel;

    idmap_each (channel, &amqp->channels)
        amqp_channel_free(channel);
    management_close(&amqp->management);
    idmap_free(&amqp->channels);
    idmap_free(&amqp->transactions);
    str_free(&amqp->container);
    buf_free(&amqp->scratch);
    free(amqp->releases);
    free(amqp);
}

const struct protocol amqp_protocol = {
    .name = "AMQP",
    .allowed_by = PROTOCOL_AMQP,
    .websocket_names = (const char *const[]){"amqp", "AMQPWSB10", NULL},
    .format = FORMAT_AMQP,
    .decode = amqp_decode,
    .detect = detect,
    .open = open_connection,
    .input = input,
    .flush = flush,
    .writable = writable,
    .room = room,
    .heartbeat = heartbeat,
    .farewell = farewell,
    .close = close_connection,
};
