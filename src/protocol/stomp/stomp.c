/* The connection's life, its commands, receipts, errors and transactions. */
#include "protocol/stomp/stomp.h"

#include "base/utf.h"
#include "protocol/detect.h"
#include "protocol/stomp/state.h"

const struct value *stomp_parameter(const struct stomp *stomp, const char *name)
{
    return props_get(connection_parameters(stomp->connection), str_from(name));
}

static void put_error(struct stomp *stomp, const struct error *error, struct str receipt)
{
    struct buf *out = connection_output(stomp->connection);
    struct buf text = {0};

    if (stomp->ended)
        return;
    stomp->ended = true;
    utf8_put_printable(&text, str_from(error->text));
    buf_put_str(out, STR("ERROR\n"));
    stomp_put_header(out, stomp->version, STR("message"), buf_str(&text));
    if (receipt.ptr != NULL)
        stomp_put_header(out, stomp->version, STR("receipt-id"), receipt);
    if (stomp->session == NULL)
        buf_put_str(out, STR("version:1.0,1.1,1.2\n"));
    buf_printf(out, "content-type:text/plain\ncontent-length:%zu\n\n", text.len);
    buf_put_str(out, buf_str(&text));
    buf_put_str(out, STOMP_FRAME_END);
    buf_free(&text);
}

void stomp_fail(struct stomp *stomp, const struct error *error)
{
    put_error(stomp, error, stomp_header(&stomp->frame, STR("receipt")));
    connection_end(stomp->connection, error->text);
}

static void put_receipt(struct stomp *stomp)
{
    struct str receipt = stomp_header(&stomp->frame, STR("receipt"));

    if (receipt.ptr == NULL)
        return;
    connection_sync(stomp->connection);

    struct buf *out = connection_output(stomp->connection);

    buf_put_str(out, STR("RECEIPT\n"));
    stomp_put_header(out, stomp->version, STR("receipt-id"), receipt);
    buf_put_str(out, stomp->unrouted ? STR("routed:false\n\n") : STR("\n"));
    buf_put_str(out, STOMP_FRAME_END);
}

static struct stomp_transaction *find_transaction(struct stomp *stomp, struct error *error)
{
    struct stomp_transaction *found;
    struct str id;

    if (!stomp_header_required(&stomp->frame, STR("transaction"), &id, error))
        return NULL;
    found = map_get(&stomp->transactions, id);
    if (found == NULL)
        error_set(error, ERROR_NOT_FOUND, "no transaction \"%.*s\" has begun", STR_ARG(str_shorten(id, 100)));
    return found;
}

bool stomp_frame_transaction(struct stomp *stomp, struct transaction **transaction_r, struct error *error)
{
    *transaction_r = NULL;
    if (stomp_header(&stomp->frame, STR("transaction")).ptr == NULL)
        return true;

    struct stomp_transaction *found = find_transaction(stomp, error);

    if (found != NULL)
        *transaction_r = found->transaction;
    return found != NULL;
}

static bool begin_transaction(struct stomp *stomp, struct error *error)
{
    struct str id;

    if (!stomp_header_required(&stomp->frame, STR("transaction"), &id, error))
        return false;
    if (id.len > NAME_BYTES_MAX)
        return error_set(error, ERROR_LIMIT, "a transaction's id may have at most %d bytes", NAME_BYTES_MAX);
    if (map_get(&stomp->transactions, id) != NULL)
        return error_set(error, ERROR_EXISTS, "the transaction \"%.*s\" has begun already", STR_ARG(id));

    struct transaction *transaction = transaction_open(stomp->session, error);

    if (transaction == NULL)
        return false;

    struct stomp_transaction *named = xmalloc(sizeof(*named));

    *named = (struct stomp_transaction){str_dup(id), transaction};
    map_put(&stomp->transactions, named->id, named);
    return true;
}

static bool end_transaction(struct stomp *stomp, bool commit, struct error *error)
{
    struct stomp_transaction *named = find_transaction(stomp, error);

    if (named == NULL)
        return false;

    bool ok = !commit || transaction_commit(named->transaction, error);

    transaction_close(&named->transaction);
    map_remove(&stomp->transactions, named->id);
    str_free(&named->id);
    free(named);
    return ok;
}

static bool commit_transaction(struct stomp *stomp, struct error *error)
{
    return end_transaction(stomp, true, error);
}

static bool abort_transaction(struct stomp *stomp, struct error *error)
{
    return end_transaction(stomp, false, error);
}

static void free_transactions(struct stomp *stomp, bool roll_back)
{
    struct stomp_transaction *named;

    map_each (named, &stomp->transactions) {
        if (roll_back)
            transaction_close(&named->transaction);
        str_free(&named->id);
        free(named);
    }
    map_free(&stomp->transactions);
}

/* Frameworks disconnect when a handler throws, so what is still held counts as lost, not as released. */
static bool disconnect(struct stomp *stomp, struct error *error)
{
    (void)error;
    free_transactions(stomp, true);
    stomp_subscriptions_free(stomp, true);
    stomp->ended = true;
    return true;
}

static bool run_command(struct stomp *stomp, struct str body, struct error *error)
{
    static const struct {
        struct str name;
        bool (*run)(struct stomp *stomp, struct error *error);
    } commands[] = {
        {STR_INIT("ACK"), stomp_ack},
        {STR_INIT("NACK"), stomp_nack},
        {STR_INIT("BEGIN"), begin_transaction},
        {STR_INIT("COMMIT"), commit_transaction},
        {STR_INIT("ABORT"), abort_transaction},
        {STR_INIT("SUBSCRIBE"), stomp_subscribe},
        {STR_INIT("UNSUBSCRIBE"), stomp_unsubscribe},
        {STR_INIT("DISCONNECT"), disconnect},
    };
    struct str command = stomp->frame.command;

    if (str_eq(command, STR("SEND")))
        return stomp_send(stomp, body, error);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (str_eq(command, commands[i].name))
            return commands[i].run(stomp, error);
    }
    return error_set(error, ERROR_INVALID, "\"%.*s\" is no command of a connected STOMP client",
                     STR_ARG(str_shorten(command, 40)));
}

bool stomp_handle(struct stomp *stomp, struct str body, struct error *error)
{
    if (stomp->session == NULL)
        return stomp_connect(stomp, error);
    stomp->unrouted = false;
    if (!run_command(stomp, body, error))
        return false;
    put_receipt(stomp);
    if (stomp->ended)
        connection_end(stomp->connection, NULL);
    if (stomp->scratch.capacity > 64 * KIB)
        buf_free(&stomp->scratch);
    return true;
}

static enum detection stomp_detect(struct str bytes)
{
    static const struct str openings[] = {STR_INIT("CONNECT\n"), STR_INIT("CONNECT\r"), STR_INIT("STOMP\n"),
                                          STR_INIT("STOMP\r")};

    return detect_any_opening(bytes, openings, COUNT_OF(openings));
}

static void *stomp_open(struct connection *connection)
{
    struct stomp *stomp = xcalloc(1, sizeof(*stomp));

    stomp->connection = connection;
    stomp->broker = connection_broker(connection);
    return stomp;
}

static void stomp_heartbeat(void *state)
{
    struct stomp *stomp = state;

    if (stomp->session != NULL && !stomp->ended)
        buf_put_u8(connection_output(stomp->connection), '\n');
}

static void stomp_farewell(void *state, const struct error *why)
{
    put_error(state, why, (struct str){0});
}

static void stomp_close(void *state)
{
    struct stomp *stomp = state;

    free_transactions(stomp, false);
    stomp_subscriptions_free(stomp, false);
    stomp_frame_free(&stomp->frame);
    buf_free(&stomp->input.head);
    buf_free(&stomp->greeting);
    buf_free(&stomp->scratch);
    str_free(&stomp->client_id);
    free(stomp);
}

static const char *const websocket_names[] = {"v12.stomp", "v11.stomp", "v10.stomp", "stomp", NULL};

const struct protocol stomp_protocol = {
    .name = "STOMP",
    .allowed_by = PROTOCOL_STOMP,
    .websocket_names = websocket_names,
    .detect = stomp_detect,
    .open = stomp_open,
    .input = stomp_input,
    .heartbeat = stomp_heartbeat,
    .farewell = stomp_farewell,
    .close = stomp_close,
};
