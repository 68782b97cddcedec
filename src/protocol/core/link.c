/* A Core connection: framing, pings, and the opening of sessions. */
#include "protocol/core/channel.h"
#include "protocol/core/core.h"
#include "protocol/detect.h"

#include <inttypes.h>

#define GREETING STR("ARTEMIS")
#define CHANNEL_PING 0
#define CHANNEL_LOGIN 1
#define CHANNEL_SESSION_MIN 10
#define TTL_DEFAULT_MS 60000
#define HEARTBEAT_MIN_MS 100
#define SCRATCH_KEPT_MAX (64 * KIB)

enum core_exception core_exception_of(enum error_code code)
{
    switch (code) {
    case ERROR_UNSUPPORTED:
        return CORE_E_UNSUPPORTED;
    case ERROR_LOGIN:
    case ERROR_DENIED:
        return CORE_E_SECURITY;
    case ERROR_NO_ADDRESS:
        return CORE_E_NO_ADDRESS;
    case ERROR_NO_QUEUE:
        return CORE_E_NO_QUEUE;
    case ERROR_EXISTS:
        return CORE_E_QUEUE_EXISTS;
    case ERROR_MISMATCH:
        return CORE_E_SUBSCRIPTION_MISMATCH;
    case ERROR_FILTER:
        return CORE_E_FILTER;
    case ERROR_FULL:
        return CORE_E_ADDRESS_FULL;
    case ERROR_DUPLICATE:
        return CORE_E_DUPLICATE_ID;
    case ERROR_ROLLED_BACK:
        return CORE_E_ROLLED_BACK;
    case ERROR_IO:
    case ERROR_DAMAGED:
        return CORE_E_IO;
    default:
        return CORE_E_STATE;
    }
}

void core_put_exception(struct core_link *link, uint64_t channel, enum core_exception exception,
                        int64_t correlation)
{
    struct buf *out = connection_output(link->connection);
    size_t start = core_frame_begin(out, CORE_EXCEPTION, channel);

    buf_put_u32(out, exception);
    buf_put_u8(out, 1);
    core_put_string(out, str_from(link->error.text));
    buf_put_u64(out, (uint64_t)correlation);
    core_frame_end(out, start);
}

void core_link_abort(struct core_link *link, uint64_t channel)
{
    core_put_exception(link, channel, core_exception_of(link->error.code), CORE_UNCORRELATED);
    connection_end(link->connection, link->error.text);
}

static void put_ping(struct core_link *link, int64_t ttl_ms)
{
    struct buf *out = connection_output(link->connection);
    size_t start = core_frame_begin(out, CORE_PING, CHANNEL_PING);

    buf_put_u64(out, (uint64_t)ttl_ms);
    core_frame_end(out, start);
}

/* The client also gives up after `ttl_ms` of silence, and while our input is paused its pings get no echo. */
static void set_ttl(struct core_link *link, int64_t ttl_ms)
{
    int64_t override_ms = broker_config(connection_broker(link->connection))->connection_ttl_override_ms;

    ttl_ms = MIN(MAX(ttl_ms, 0), INT32_MAX);
    connection_set_heartbeat(link->connection, ttl_ms > 0 ? MAX(ttl_ms / 2, HEARTBEAT_MIN_MS) : 0,
                             override_ms > 0 ? override_ms : ttl_ms);
}

static void handle_ping(struct core_link *link, struct reader *reader)
{
    int64_t ttl_ms = (int64_t)read_u64(reader);

    if (reader->failed)
        return;
    set_ttl(link, ttl_ms);
    put_ping(link, ttl_ms);
}

static bool accept_version(struct core_link *link, int32_t version)
{
    if (version < CORE_VERSION_OLDEST) {
        return error_set(
            &link->error, ERROR_UNSUPPORTED,
            "the client speaks version %d of Core, but Reprise needs %d, of Artemis 2.18, or later", version,
            CORE_VERSION_OLDEST);
    }
    link->version = MIN(version, CORE_VERSION_NEWEST);
    return true;
}

/* A lone broker: without connectors, the client takes it for the one that it has dialled. */
static void handle_subscribe(struct core_link *link, struct reader *reader)
{
    core_read_bool(reader);
    int32_t version = link->request.type == CORE_SUBSCRIBE ? (int32_t)read_u32(reader) : 0;

    if (reader->failed)
        return;
    if (!accept_version(link, version)) {
        core_put_exception(link, CHANNEL_LOGIN, CORE_E_VERSION, CORE_UNCORRELATED);
        connection_end(link->connection, link->error.text);
        return;
    }
    struct buf *out = connection_output(link->connection);
    size_t start = core_frame_begin(out, CORE_TOPOLOGY, CHANNEL_PING);

    buf_put_u8(out, false); /* the node has not left */
    core_put_string(out, broker_node_id(connection_broker(link->connection)));
    buf_put_u64(out, (uint64_t)connection_runtime(link->connection)->wall_ms);
    buf_put_u16(out, 0);   /* no primary and no backup connector */
    buf_put_u8(out, true); /* the last node */
    buf_put_u16(out, 0);   /* no backup group and no scale-down group */
    buf_put_u32(out, link->version);
    core_frame_end(out, start);
}

static void logged_in(void *context, struct session *session, const struct error *error)
{
    struct core_link *link = context;
    struct core_channel *channel = link->opening;

    link->opening = NULL;
    if (session == NULL)
        link->error = *error;
    else if (!channel->xa && !(channel->auto_commit_sends && channel->auto_commit_acks)) {
        channel->local = transaction_open(session, &link->error);
        if (channel->local == NULL)
            session_close(&session);
    }
    if (session == NULL) {
        core_put_exception(link, CHANNEL_LOGIN, core_exception_of(link->error.code), CORE_UNCORRELATED);
        core_channel_free(&channel);
        return;
    }
    channel->session = session;
    idmap_put(&link->channels, channel->id, channel);

    struct buf *out = connection_output(link->connection);
    size_t start = core_frame_begin(out, CORE_SESSION_CREATED, CHANNEL_LOGIN);

    buf_put_u32(out, link->version);
    core_frame_end(out, start);
}

static void handle_create_session(struct core_link *link, struct reader *reader)
{
    struct core_channel channel = {.link = link, .replaying = link->request.type == CORE_CREATE_SESSION};

    core_read_string(reader, &link->arena); /* its name */
    channel.id = read_u64(reader);
    int32_t version = (int32_t)read_u32(reader);
    struct str user = core_read_optional_string(reader, &link->arena);
    struct str password = core_read_optional_string(reader, &link->arena);

    read_u32(reader); /* the size from which it sends in chunks */
    channel.xa = core_read_bool(reader);
    channel.auto_commit_sends = core_read_bool(reader);
    channel.auto_commit_acks = core_read_bool(reader);
    channel.confirm_window = (int32_t)read_u32(reader);
    channel.presettled = core_read_bool(reader);
    struct str address = core_read_optional_string(reader, &link->arena);

    if (channel.id < CHANNEL_SESSION_MIN || idmap_get(&link->channels, channel.id) != NULL ||
        address.len > NAME_BYTES_MAX)
        reader_fail(reader);
    if (reader->failed)
        return;
    if (!accept_version(link, version)) {
        core_put_exception(link, CHANNEL_LOGIN, CORE_E_VERSION, CORE_UNCORRELATED);
        return;
    }
    if (address.len > 0)
        channel.default_address = str_dup(address);
    core_producer_init(&channel);
    link->opening = xmalloc(sizeof(channel));
    *link->opening = channel;
    connection_login(link->connection, user, password, logged_in, link);
}

static void handle_failover_check(struct core_link *link)
{
    struct buf *out = connection_output(link->connection);
    size_t start = core_frame_begin(out, CORE_FAILOVER_REPLY, CHANNEL_LOGIN);

    buf_put_u8(out, true);
    core_frame_end(out, start);
}

/* A session ends with its connection. Told so, the client builds it anew. */
static void handle_reattach(struct core_link *link)
{
    struct buf *out = connection_output(link->connection);
    size_t start = core_frame_begin(out, CORE_REATTACH_REPLY, CHANNEL_LOGIN);

    buf_put_u32(out, UINT32_MAX);
    buf_put_u8(out, false);
    core_frame_end(out, start);
}

static void handle_control(struct core_link *link, uint64_t channel, struct reader *reader)
{
    enum core_packet type = link->request.type;

    if (channel == CHANNEL_PING && type == CORE_PING) {
        handle_ping(link, reader);
    } else if (channel == CHANNEL_PING && (type == CORE_SUBSCRIBE || type == CORE_OLD_SUBSCRIBE)) {
        handle_subscribe(link, reader);
    } else if (channel == CHANNEL_LOGIN &&
               (type == CORE_CREATE_SESSION || type == CORE_CREATE_SESSION_WITH_ID)) {
        handle_create_session(link, reader);
    } else if (channel == CHANNEL_LOGIN && type == CORE_FAILOVER_CHECK) {
        handle_failover_check(link);
    } else if (channel == CHANNEL_LOGIN && type == CORE_REATTACH) {
        handle_reattach(link);
    } else {
        error_set(&link->error, ERROR_UNSUPPORTED,
                  "packet %d on channel %" PRIu64
                  " is not supported: Reprise serves clients, not other brokers",
                  type, channel);
        core_link_abort(link, channel);
    }
    if (reader->failed) {
        error_set(&link->error, ERROR_INVALID, "packet %d is malformed", type);
        core_link_abort(link, channel);
    }
}

static void handle_frame(struct core_link *link, struct str frame)
{
    struct reader reader = reader_make(str_skip(frame, sizeof(uint32_t)));
    /* NOLINTNEXTLINE(bugprone-signed-char-misuse,cert-str34-c): the newer types are negative. */
    enum core_packet type = (int8_t)read_u8(&reader);
    uint64_t id = read_u64(&reader);
    struct core_channel *channel = idmap_get(&link->channels, id);

    link->request = (struct core_request){channel, type, frame.len, .correlation = CORE_UNCORRELATED};
    /* Credit from another of the client's threads may trail a session's close, so strays are dropped. */
    if (channel != NULL)
        core_channel_handle(channel, type, &reader);
    else if (id < CHANNEL_SESSION_MIN)
        handle_control(link, id, &reader);
    arena_free(&link->arena);
    if (link->scratch.capacity > SCRATCH_KEPT_MAX)
        buf_free(&link->scratch);
}

static size_t link_input(void *state, struct str bytes)
{
    struct core_link *link = state;
    size_t used = link->greeted ? 0 : GREETING.len;

    link->greeted = true;
    while (bytes.len - used >= sizeof(uint32_t) && connection_reading(link->connection)) {
        struct reader reader = reader_make(str_skip(bytes, used));
        size_t size = sizeof(uint32_t) + read_u32(&reader);

        if (size < CORE_FRAME_HEADER || size > CORE_FRAME_MAX) {
            error_set(&link->error, ERROR_LIMIT, "a frame has %zu bytes, but must have from %d to %zu", size,
                      CORE_FRAME_HEADER, CORE_FRAME_MAX);
            core_link_abort(link, CHANNEL_LOGIN);
            break;
        }
        if (size > bytes.len - used)
            break;
        handle_frame(link, str_make(bytes.ptr + used, size));
        used += size;
    }
    return used;
}

static enum detection link_detect(struct str first_bytes)
{
    return detect_opening(first_bytes, GREETING);
}

static void *link_open(struct connection *connection)
{
    struct core_link *link = xcalloc(1, sizeof(*link));

    link->connection = connection;
    link->version = CORE_VERSION_NEWEST;
    list_init(&link->congested);
    set_ttl(link, TTL_DEFAULT_MS);
    return link;
}

static void link_writable(void *state)
{
    core_consumers_writable(state);
}

static void link_room(void *state)
{
    struct core_link *link = state;
    struct core_channel *channel;

    idmap_each (channel, &link->channels) {
        core_producer_room(channel);
        core_intake_room(channel);
    }
}

static void link_heartbeat(void *state)
{
    put_ping(state, TTL_DEFAULT_MS);
}

/* The packet has no room for a reason. */
static void link_farewell(void *state, const struct error *why)
{
    struct core_link *link = state;
    struct buf *out = connection_output(link->connection);
    size_t start = core_frame_begin(out, CORE_DISCONNECT, CHANNEL_PING);

    (void)why;
    core_put_optional_name(out, broker_node_id(connection_broker(link->connection)));
    core_frame_end(out, start);
}

static void link_close(void *state)
{
    struct core_link *link = state;
    struct core_channel *channel;

    management_close(&link->management);
    idmap_each (channel, &link->channels)
        core_channel_free(&channel);
    if (link->opening != NULL)
        core_channel_free(&link->opening);
    idmap_free(&link->channels);
    arena_free(&link->arena);
    buf_free(&link->scratch);
    free(link);
}

const struct protocol core_protocol = {
    .name = "Core",
    .allowed_by = PROTOCOL_CORE,
    .format = FORMAT_CORE,
    .decode = core_decode,
    .detect = link_detect,
    .open = link_open,
    .input = link_input,
    .writable = link_writable,
    .room = link_room,
    .heartbeat = link_heartbeat,
    .farewell = link_farewell,
    .close = link_close,
};
