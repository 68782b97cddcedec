/* A Core session: the dispatch of its packets, their answers and confirmations, and local transactions. */
#include "protocol/core/channel.h"

#include "base/log.h"

struct buf *core_answer_begin(struct core_channel *channel, enum core_packet type, size_t *start_r)
{
    connection_sync(channel->link->connection);
    struct buf *out = connection_output(channel->link->connection);

    *start_r = core_frame_begin(out, type, channel->id);
    return out;
}

bool core_transaction(struct core_channel *channel, bool auto_commit, struct transaction **transaction_r)
{
    *transaction_r = auto_commit ? NULL : channel->local;
    if (auto_commit || channel->branch == NULL)
        return true;
    *transaction_r = xa_find(channel->session, channel->branch);
    return *transaction_r != NULL || error_set(&channel->link->error, ERROR_ROLLED_BACK,
                                               "the XA transaction has timed out or was ended");
}

static enum core_result handle_commit(struct core_channel *channel, struct reader *reader)
{
    struct core_link *link = channel->link;

    /* A commit without a correlation id does not block, and an answer could be taken for the next call's. */
    link->request.wanted = reader->left > 0 || link->version < CORE_VERSION_CORRELATED_COMMIT;
    if (reader->left > 0)
        link->request.correlation = (int64_t)read_u64(reader);
    if (reader->failed)
        return CORE_MALFORMED;
    return core_result_of(channel->local == NULL || transaction_commit(channel->local, &link->error));
}

/* The client has acknowledged what the application saw, so that the rest of its buffer was unseen. Where
 * acknowledgement follows the work, it says instead that each consumer's oldest message was seen. */
static enum core_result handle_rollback(struct core_channel *channel, struct reader *reader)
{
    bool oldest_seen = core_read_bool(reader);

    if (reader->failed)
        return CORE_MALFORMED;
    channel->link->request.wanted = true;

    size_t failed = channel->local != NULL ? transaction_rollback(channel->local) : 0;

    if (channel->branch != NULL)
        core_xa_doom(channel);
    /* JMS's recover() always says so, even in the modes that acknowledge first. */
    core_consumers_recall(channel, oldest_seen && !(channel->jms && failed > 0));
    return CORE_DONE;
}

static enum core_result handle_start(struct core_channel *channel, struct reader *reader)
{
    (void)reader;
    channel->started = true;
    core_consumers_wake(channel);
    return CORE_DONE;
}

static enum core_result handle_stop(struct core_channel *channel, struct reader *reader)
{
    (void)reader;
    channel->link->request.wanted = true;
    channel->started = false;
    return CORE_DONE;
}

static enum core_result handle_close(struct core_channel *channel, struct reader *reader)
{
    struct core_link *link = channel->link;

    (void)reader;
    link->request.wanted = true;
    transaction_close(&channel->local);
    core_xa_leave(channel);
    core_consumers_close(channel, true);
    core_intake_free(channel);
    session_close(&channel->session);
    channel->closed = true;
    idmap_remove(&link->channels, channel->id);
    /* The application may use its id again as soon as it has the answer, before we see the socket close. */
    if (link->channels.count == 0)
        client_set_id(connection_client(link->connection), STR(""), false, &link->error);
    return CORE_DONE;
}

static enum core_result handle_metadata(struct core_channel *channel, struct reader *reader)
{
    struct core_link *link = channel->link;
    bool unique = link->request.type == CORE_UNIQUE_METADATA;
    struct str key = core_read_string(reader, &link->arena);
    struct str value = core_read_string(reader, &link->arena);

    link->request.wanted = core_read_bool(reader);
    if (reader->failed)
        return CORE_MALFORMED;
    channel->jms |= str_is(key, "jms-session");
    if (!str_is(key, "jms-client-id")) {
        return core_result_of(
            !unique || error_set(&link->error, ERROR_UNSUPPORTED, "only a client id can be unique metadata"));
    }
    if (client_set_id(connection_client(link->connection), value, unique, &link->error))
        return CORE_DONE;
    if (link->error.code == ERROR_IN_USE)
        link->request.exception = CORE_E_DUPLICATE_METADATA;
    return CORE_FAILED;
}

/* Producers are announced only for Artemis's statistics, and we keep no packets for a client to confirm. */
static enum core_result handle_notice(struct core_channel *channel, struct reader *reader)
{
    (void)channel;
    (void)reader;
    return CORE_DONE;
}

static core_handler *const handlers[UINT8_MAX + 1] = {
    [(uint8_t)CORE_REMOVE_PRODUCER] = handle_notice,
    [(uint8_t) CORE_ADD_PRODUCER] = handle_notice,
    [(uint8_t) CORE_CREATE_SHARED_QUEUE] = core_create_shared_queue,
    [(uint8_t) CORE_CREATE_QUEUE] = core_create_queue,
    [(uint8_t) CORE_CREATE_ADDRESS] = core_create_address,
    [CORE_CONFIRMED] = handle_notice,
    [CORE_DELETE_QUEUE] = core_delete_queue,
    [CORE_XA_FAILED] = core_xa_call,
    [CORE_CREATE_CONSUMER] = core_create_consumer,
    [CORE_ACK_THROUGH] = core_acknowledge,
    [CORE_EXPIRED] = core_expired,
    [CORE_COMMIT] = handle_commit,
    [CORE_ROLLBACK] = handle_rollback,
    [CORE_QUERY_QUEUE] = core_query_queue,
    [CORE_QUERY_ADDRESS] = core_query_address,
    [CORE_XA_START] = core_xa_call,
    [CORE_XA_END] = core_xa_call,
    [CORE_XA_COMMIT] = core_xa_call,
    [CORE_XA_PREPARE] = core_xa_call,
    [CORE_XA_ROLLBACK] = core_xa_call,
    [CORE_XA_JOIN] = core_xa_call,
    [CORE_XA_SUSPEND] = core_xa_call,
    [CORE_XA_RESUME] = core_xa_call,
    [CORE_XA_FORGET] = core_xa_call,
    [CORE_XA_RECOVER] = core_xa_recover,
    [CORE_XA_SET_TIMEOUT] = core_xa_set_timeout,
    [CORE_XA_GET_TIMEOUT] = core_xa_get_timeout,
    [CORE_START] = handle_start,
    [CORE_STOP] = handle_stop,
    [CORE_CLOSE_SESSION] = handle_close,
    [CORE_CONSUMER_CREDIT] = core_consumer_credit,
    [CORE_SEND] = core_send,
    [CORE_SEND_LARGE] = core_send_large,
    [CORE_SEND_CHUNK] = core_send_chunk,
    [CORE_CLOSE_CONSUMER] = core_close_consumer,
    [CORE_FORCE_DELIVERY] = core_force_delivery,
    [CORE_ASK_CREDIT] = core_ask_credit,
    [CORE_ACK_ONE] = core_acknowledge,
    [CORE_METADATA] = handle_metadata,
    [CORE_UNIQUE_METADATA] = handle_metadata,
};

/* An exception would end whichever call is blocked, so a request that wants no answer gets none. The
 * transaction that it was part of must then not commit without it. */
static void note_unreported(struct core_channel *channel, enum core_packet type)
{
    const struct error *error = &channel->link->error;
    bool send = type == CORE_SEND || type == CORE_SEND_CHUNK;
    bool ack = type == CORE_ACK_THROUGH || type == CORE_ACK_ONE;
    struct transaction *transaction = channel->local;

    if (channel->branch != NULL)
        transaction = xa_find(channel->session, channel->branch);
    if (transaction != NULL && ((send && !channel->auto_commit_sends) || (ack && !channel->auto_commit_acks)))
        transaction_doom(transaction, error);
    if (channel->unreported != error->code) {
        log_warning("Core client %.*s does not wait for the answer to a %s, which failed: %s",
                    STR_ARG(client_name(session_client(channel->session))), send ? "send" : "request",
                    error->text);
    }
    channel->unreported = error->code;
}

static bool is_replayed(const struct core_request *request)
{
    return !request->wanted && (request->type == CORE_CREATE_QUEUE || request->type == CORE_CREATE_CONSUMER ||
                                request->type == CORE_CONSUMER_CREDIT || request->type == CORE_XA_FAILED ||
                                request->type == CORE_START);
}

/* A confirmation tells the client that its sends succeeded, so counting too many would be a false promise. */
static void confirm(struct core_channel *channel, const struct core_request *request)
{
    channel->replaying &= is_replayed(request);
    if (channel->replaying || request->type == CORE_CONFIRMED ||
        (request->type == CORE_METADATA && !request->wanted))
        return;
    channel->finished_packets++;
    channel->unconfirmed_bytes += request->size;
    if (channel->unconfirmed_bytes < (uint64_t)channel->confirm_window && !channel->closed)
        return;

    size_t start;
    struct buf *out = core_answer_begin(channel, CORE_CONFIRMED, &start);

    buf_put_u32(out, channel->finished_packets - 1);
    core_frame_end(out, start);
    channel->unconfirmed_bytes = 0;
}

static void answer(struct core_channel *channel, const struct core_request *request, enum core_result result)
{
    struct core_link *link = channel->link;

    if (result == CORE_DONE && request->wanted) {
        size_t start;
        struct buf *out = core_answer_begin(channel, CORE_OK, &start);

        buf_put_u64(out, (uint64_t)request->correlation);
        core_frame_end(out, start);
    } else if (result == CORE_FAILED && request->wanted) {
        core_put_exception(link, channel->id,
                           request->exception != CORE_E_INTERNAL ? request->exception
                                                                 : core_exception_of(link->error.code),
                           request->correlation);
    } else if (result == CORE_FAILED) {
        note_unreported(channel, request->type);
    }
}

static void finish(struct core_link *link, enum core_result result)
{
    const struct core_request *request = &link->request;
    struct core_channel *channel = request->channel;
    bool confirms = channel->confirm_window >= 0;

    if (result == CORE_MALFORMED) {
        error_set(&link->error, ERROR_INVALID, "packet %d is malformed", request->type);
        core_link_abort(link, channel->id);
        return;
    }
    /* The client drops the channel on the answer to its close. Otherwise the answer goes first, or a send
     * that failed would pass for confirmed. */
    if (confirms && channel->closed)
        confirm(channel, request);
    answer(channel, request, result);
    if (channel->closed)
        core_channel_free(&channel);
    else if (confirms)
        confirm(channel, request);
}

void core_channel_handle(struct core_channel *channel, enum core_packet type, struct reader *reader)
{
    struct core_link *link = channel->link;
    core_handler *handler = handlers[(uint8_t)type];

    if (handler == NULL) {
        error_set(&link->error, ERROR_UNSUPPORTED, "packet %d is not supported in a session", type);
        core_link_abort(link, channel->id);
        return;
    }
    enum core_result result = handler(channel, reader);

    if (result == CORE_PENDING)
        connection_pause(link->connection);
    else
        finish(link, result);
}

void core_request_resume(struct core_link *link, enum core_result result)
{
    finish(link, result);
    connection_resume(link->connection);
}

void core_channel_free(struct core_channel **channel)
{
    core_consumers_close(*channel, false);
    core_intake_free(*channel);
    core_producer_free(*channel);
    str_free(&(*channel)->default_address);
    free((*channel)->branch);
    free(*channel);
    *channel = NULL;
}
