/* An OpenWire connection: framing, and the answers to commands. */
#include "protocol/openwire/link.h"

#include "base/log.h"
#include "protocol/detect.h"

#define MAGIC STR("\1ActiveMQ")
#define LENGTH_SIZE sizeof(uint32_t)
#define SCRATCH_KEPT_MAX (64 * KIB)
/* Of any command but a message. */
#define COMMAND_SIZE_MAX MESSAGE_LARGE_MIN

/* Clients for Jakarta translate these names. */
static const char *exception_of(enum error_code code)
{
    switch (code) {
    case ERROR_LOGIN:
    case ERROR_DENIED:
        return "java.lang.SecurityException";
    case ERROR_NO_ADDRESS:
    case ERROR_NO_QUEUE:
    case ERROR_LOCKED:
        return "javax.jms.InvalidDestinationException";
    case ERROR_FILTER:
        return "javax.jms.InvalidSelectorException";
    case ERROR_FULL:
    case ERROR_LIMIT:
        return "javax.jms.ResourceAllocationException";
    case ERROR_STATE:
        return "javax.jms.IllegalStateException";
    case ERROR_ROLLED_BACK:
        return "javax.jms.TransactionRolledBackException";
    default:
        return "javax.jms.JMSException";
    }
}

static void put_exception(struct buf *out, const char *class_name, const struct error *error)
{
    buf_put_u8(out, true);
    ow_put_string(out, str_from(class_name != NULL ? class_name : exception_of(error->code)));
    ow_put_string(out, str_from(error->text));
}

struct buf *ow_answer_begin(struct ow_link *link, enum ow_type type, uint32_t number, size_t *start_r)
{
    connection_sync(link->connection);

    struct buf *out = connection_output(link->connection);

    *start_r = ow_frame_begin(out, type);
    buf_put_u32(out, number);
    return out;
}

void ow_answer(struct ow_link *link, uint32_t number)
{
    size_t start;
    struct buf *out = ow_answer_begin(link, OW_RESPONSE, number, &start);

    buf_end_counted(out, start);
}

static void answer_failure(struct ow_link *link)
{
    size_t start;
    struct buf *out = ow_answer_begin(link, OW_EXCEPTION_RESPONSE, link->request.number, &start);

    put_exception(out, link->request.exception, &link->error);
    buf_end_counted(out, start);
}

void ow_report(struct ow_link *link, const struct error *error)
{
    struct buf *out = connection_output(link->connection);
    size_t start = ow_frame_begin(out, OW_CONNECTION_ERROR);

    put_exception(out, NULL, error);
    ow_put_zeros(out, 1); /* no connection id */
    buf_end_counted(out, start);
}

void ow_link_abort(struct ow_link *link)
{
    if (link->greeted)
        ow_report(link, &link->error);
    connection_end(link->connection, link->error.text);
}

void ow_request_begin(struct ow_link *link, struct reader *reader)
{
    link->request = (struct ow_request){.encoded = str_make(reader->at, reader->left)};
    link->request.type = read_u8(reader);
    link->request.number = read_u32(reader);
    link->request.wanted = ow_read_bool(reader);
}

void ow_request_end(struct ow_link *link, enum ow_result result)
{
    if (result == OW_MALFORMED) {
        error_set(&link->error, ERROR_INVALID, "a command of type %d is malformed", link->request.type);
        ow_link_abort(link);
    } else if (result == OW_FAILED && link->request.wanted) {
        answer_failure(link);
    } else if (result == OW_FAILED) {
        log_debug("an OpenWire command of type %d has failed: %s", link->request.type, link->error.text);
        ow_report(link, &link->error);
    } else if (result == OW_DONE && link->request.wanted) {
        ow_answer(link, link->request.number);
    }
    arena_free(&link->arena);
    if (link->scratch.capacity > SCRATCH_KEPT_MAX)
        buf_free(&link->scratch);
}

static void link_heartbeat(void *state)
{
    struct ow_link *link = state;
    struct buf *out = connection_output(link->connection);

    buf_end_counted(out, ow_frame_begin(out, OW_KEEP_ALIVE));
}

static enum ow_result keep_alive(struct ow_link *link, struct reader *reader)
{
    (void)reader;
    if (link->request.wanted)
        link_heartbeat(link);
    return OW_ANSWERED;
}

static enum ow_result shut_down(struct ow_link *link, struct reader *reader)
{
    (void)reader;
    connection_end(link->connection, NULL);
    return OW_ANSWERED;
}

static enum ow_result add_session(struct ow_link *link, struct reader *reader)
{
    (void)link;
    return ow_read_id(reader, OW_SESSION_ID).type == 0 || reader->failed ? OW_MALFORMED : OW_DONE;
}

/* A client that has reconnected asks for the other brokers of the cluster, and there are none. */
static enum ow_result control_connection(struct ow_link *link, struct reader *reader)
{
    (void)link;
    (void)reader;
    return OW_DONE;
}

static enum ow_result refuse_blob(struct ow_link *link, struct reader *reader)
{
    (void)reader;
    return ow_result_of(
        error_set(&link->error, ERROR_UNSUPPORTED, "a BlobMessage is not supported: send a BytesMessage"));
}

/* A pool may log in again on the same socket. */
static void log_out(struct ow_link *link)
{
    ow_transactions_close(link);
    ow_producers_free(link);
    client_set_id(connection_client(link->connection), STR(""), false, &link->error);
    session_close(&link->session);
    str_free(&link->id);
}

static enum ow_result remove_object(struct ow_link *link, struct reader *reader)
{
    struct ow_id id = ow_read_any_id(reader);
    int64_t last_seen = (int64_t)read_u64(reader);

    if (reader->failed || id.type == 0)
        return OW_MALFORMED;
    if (id.type != OW_PRODUCER_ID)
        ow_consumers_remove(link, &id, last_seen);
    if (id.type != OW_CONSUMER_ID)
        ow_producers_remove(link, &id);
    if (id.type == OW_CONNECTION_ID && link->session != NULL)
        log_out(link);
    return OW_DONE;
}

static const struct command {
    ow_handler *handle;
    bool before_login;
} commands[] = {
    [OW_CONNECTION_INFO] = {ow_connect, true},
    [OW_CONNECTION_CONTROL] = {control_connection, true},
    [OW_KEEP_ALIVE] = {keep_alive, true},
    [OW_SHUTDOWN] = {shut_down, true},
    [OW_REMOVE] = {remove_object, true},
    [OW_SESSION_INFO] = {add_session, false},
    [OW_CONSUMER_INFO] = {ow_add_consumer, false},
    [OW_PRODUCER_INFO] = {ow_add_producer, false},
    [OW_TRANSACTION_INFO] = {ow_transact, false},
    [OW_DESTINATION_INFO] = {ow_change_destination, false},
    [OW_UNSUBSCRIBE] = {ow_unsubscribe, false},
    [OW_CONSUMER_CONTROL] = {ow_control_consumer, false},
    [OW_PULL] = {ow_pull, false},
    [OW_ACK] = {ow_acknowledge, false},
    [OW_MESSAGE] = {ow_send, false},
    [OW_BYTES_MESSAGE] = {ow_send, false},
    [OW_MAP_MESSAGE] = {ow_send, false},
    [OW_OBJECT_MESSAGE] = {ow_send, false},
    [OW_STREAM_MESSAGE] = {ow_send, false},
    [OW_TEXT_MESSAGE] = {ow_send, false},
    [OW_BLOB_MESSAGE] = {refuse_blob, false},
};

static void handle_frame(struct ow_link *link, struct str encoded)
{
    struct reader reader = reader_make(encoded);

    if (!link->greeted) {
        read_u8(&reader);
        ow_negotiate(link, &reader);
        arena_free(&link->arena);
        return;
    }
    ow_request_begin(link, &reader);

    uint8_t type = link->request.type;

    if (reader.failed) {
        ow_request_end(link, OW_MALFORMED);
    } else if (type >= COUNT_OF(commands) || commands[type].handle == NULL) {
        error_set(&link->error, ERROR_UNSUPPORTED,
                  "a command of type %d is not supported: Reprise serves clients, not other brokers", type);
        ow_link_abort(link);
    } else if (link->session == NULL && !commands[type].before_login) {
        error_set(&link->error, ERROR_STATE, "a command of type %d came before a login", type);
        ow_link_abort(link);
    } else {
        ow_request_end(link, commands[type].handle(link, &reader));
    }
}

/* Returns how many bytes it has used. */
static size_t take_frame(struct ow_link *link, struct str bytes)
{
    struct reader reader = reader_make(bytes);
    size_t size = read_u32(&reader);

    if (reader.left == 0)
        return 0;
    if (size > COMMAND_SIZE_MAX && link->session != NULL && ow_is_message((uint8_t)reader.at[0])) {
        size_t used = ow_intake_begin(link, str_make(reader.at, MIN(reader.left, size)), size);

        return used > 0 ? LENGTH_SIZE + used : 0;
    }
    if (size > COMMAND_SIZE_MAX) {
        error_set(&link->error, ERROR_LIMIT, "a command has %zu bytes; the limit is %zu", size,
                  COMMAND_SIZE_MAX);
        ow_link_abort(link);
        return 0;
    }
    if (size > reader.left)
        return 0;
    handle_frame(link, str_make(reader.at, size));
    return LENGTH_SIZE + size;
}

static size_t link_input(void *state, struct str bytes)
{
    struct ow_link *link = state;
    size_t used = 0;

    while (used < bytes.len && connection_reading(link->connection)) {
        struct str rest = str_skip(bytes, used);
        size_t count = link->intake != NULL ? ow_intake_input(link, rest) : take_frame(link, rest);

        if (count == 0)
            break;
        used += count;
    }
    return used;
}

/* The first frame is short, so that its length starts with two zeros. */
static enum detection link_detect(struct str first_bytes)
{
    if (!str_starts(STR("\0\0"), str_make(first_bytes.ptr, MIN(first_bytes.len, 2))))
        return DETECT_NO;
    return detect_opening(str_skip(first_bytes, LENGTH_SIZE), MAGIC);
}

static void *link_open(struct connection *connection)
{
    struct ow_link *link = xcalloc(1, sizeof(*link));

    link->connection = connection;
    list_init(&link->withheld);
    /* After a reconnect the client still names deliveries of before, which must not pass for new ones. */
    link->sequence = link->first_sequence =
        (int64_t)((uint64_t)connection_runtime(connection)->wall_ms << 21 >> 1);
    return link;
}

static void link_writable(void *state)
{
    struct ow_link *link = state;

    link->unread_advisory_bytes = 0;
}

static void link_room(void *state)
{
    ow_producers_room(state);
    ow_intake_room(state);
}

/* The failover transport hides a lost connection from the application, and a report would give it away. */
static void link_farewell(void *state, const struct error *why)
{
    struct ow_link *link = state;

    if (link->greeted && !link->fails_over)
        ow_report(link, why);
}

static void link_close(void *state)
{
    struct ow_link *link = state;

    ow_login_free(link);
    ow_intake_free(link);
    ow_consumers_free(link);
    ow_producers_free(link);
    idmap_free(&link->transactions);
    str_free(&link->id);
    arena_free(&link->arena);
    buf_free(&link->scratch);
    free(link);
}

extern const struct protocol openwire_protocol;
const struct protocol openwire_protocol = {
    .name = "OpenWire",
    .allowed_by = PROTOCOL_OPENWIRE,
    .format = FORMAT_OPENWIRE,
    .decode = ow_decode,
    .detect = link_detect,
    .open = link_open,
    .input = link_input,
    .writable = link_writable,
    .room = link_room,
    .heartbeat = link_heartbeat,
    .farewell = link_farewell,
    .close = link_close,
};
