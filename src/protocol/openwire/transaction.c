/* Local transactions and XA branches. Each send and acknowledgement names its own. */
#include "protocol/openwire/link.h"

enum operation {
    BEGIN,
    PREPARE,
    COMMIT_ONE_PHASE,
    COMMIT_TWO_PHASE,
    ROLLBACK,
    RECOVER,
    FORGET,
    END,
};

bool ow_transaction_find(struct ow_link *link, const struct ow_transaction_id *id,
                         struct transaction **transaction_r)
{
    *transaction_r = NULL;
    if (id->type == OW_LOCAL_TRANSACTION_ID)
        *transaction_r = idmap_get(&link->transactions, (uint64_t)id->value);
    else if (id->type == OW_XA_TRANSACTION_ID)
        *transaction_r = xa_find(link->session, &id->xid);
    return id->type == 0 || *transaction_r != NULL ||
           error_set(&link->error, ERROR_ROLLED_BACK, "the transaction has not begun, or has ended");
}

void ow_transactions_close(struct ow_link *link)
{
    struct transaction *transaction;

    idmap_each (transaction, &link->transactions)
        transaction_close(&transaction);
    idmap_free(&link->transactions);
}

static bool begin_local(struct ow_link *link, uint64_t key)
{
    struct transaction *transaction = idmap_get(&link->transactions, key);

    if (transaction == NULL && (transaction = transaction_open(link->session, &link->error)) != NULL)
        idmap_put(&link->transactions, key, transaction);
    return transaction != NULL;
}

static enum ow_result run_local(struct ow_link *link, const struct ow_transaction_id *id, uint8_t operation)
{
    struct transaction *transaction = NULL;

    if (operation == BEGIN)
        return ow_result_of(begin_local(link, (uint64_t)id->value));
    if (operation != COMMIT_ONE_PHASE && operation != ROLLBACK)
        return OW_MALFORMED;

    bool found = ow_transaction_find(link, id, &transaction);
    bool done = operation == ROLLBACK || (found && transaction_commit(transaction, &link->error));

    idmap_remove(&link->transactions, (uint64_t)id->value);
    transaction_close(&transaction);
    if (!done)
        link->error.code = ERROR_ROLLED_BACK;
    return ow_result_of(done);
}

/* The client does not pass on whether it starts, joins or resumes, nor whether it ends in failure. */
static enum xa_code run_xa(struct ow_link *link, const struct xid *xid, uint8_t operation)
{
    struct session *session = link->session;
    enum xa_code code;

    switch (operation) {
    case BEGIN:
        code = xa_start(session, xid, 0, &link->error);
        return code == XAER_DUPID ? xa_join(session, xid, &link->error) : code;
    case END:
        return xa_end(session, xid, false, &link->error);
    case PREPARE:
        return xa_prepare(session, xid, &link->error);
    case COMMIT_ONE_PHASE:
    case COMMIT_TWO_PHASE:
        return xa_commit(session, xid, operation == COMMIT_ONE_PHASE, &link->error);
    case ROLLBACK:
        return xa_rollback(session, xid, &link->error);
    default:
        return xa_forget(&link->error);
    }
}

static enum ow_result answer_xa(struct ow_link *link, uint8_t operation, enum xa_code code)
{
    size_t start;

    /* A failure to begin shows at the end of the branch. */
    if (!link->request.wanted)
        return OW_ANSWERED;
    if (code != XA_OK) {
        struct error why = link->error;

        /* An exception travels as a class and a text, in which the client looks for this. */
        error_set(&link->error, why.code, "%.900s. xaErrorCode:%d", why.text, code);
        link->request.exception = "javax.transaction.xa.XAException";
        return OW_FAILED;
    }
    if (operation != PREPARE)
        return OW_DONE;

    struct buf *out = ow_answer_begin(link, OW_INTEGER_RESPONSE, link->request.number, &start);

    buf_put_u32(out, (uint32_t)code);
    buf_end_counted(out, start);
    return OW_ANSWERED;
}

struct listing {
    struct buf xids;
    uint16_t count;
};

/* An array's count has 15 bits. The next scan finds what does not fit. */
static void list_xid(void *context, const struct xid *xid)
{
    struct listing *listing = context;

    if (listing->count == INT16_MAX)
        return;
    buf_put_u8(&listing->xids, true);
    buf_put_u8(&listing->xids, OW_XA_TRANSACTION_ID);
    buf_put_u32(&listing->xids, (uint32_t)xid->format);
    ow_put_bytes(&listing->xids, xid->global);
    ow_put_bytes(&listing->xids, xid->branch);
    listing->count++;
}

static enum ow_result recover(struct ow_link *link)
{
    struct listing listing = {0};
    size_t start;

    xa_recover(link->session, list_xid, &listing);

    struct buf *out = ow_answer_begin(link, OW_ARRAY_RESPONSE, link->request.number, &start);

    buf_put_u8(out, true);
    buf_put_u16(out, listing.count);
    buf_put_str(out, buf_str(&listing.xids));
    buf_end_counted(out, start);
    buf_free(&listing.xids);
    return OW_ANSWERED;
}

enum ow_result ow_transact(struct ow_link *link, struct reader *reader)
{
    ow_read_id(reader, OW_CONNECTION_ID);

    struct ow_transaction_id id = ow_read_transaction_id(reader);
    uint8_t operation = read_u8(reader);

    if (reader->failed || operation > END || (id.type == 0 && operation != RECOVER))
        return OW_MALFORMED;
    if (operation == RECOVER)
        return recover(link);
    if (id.type == OW_LOCAL_TRANSACTION_ID)
        return run_local(link, &id, operation);
    return answer_xa(link, operation, run_xa(link, &id.xid, operation));
}
