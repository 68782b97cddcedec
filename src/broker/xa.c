/* XA branches: transactions with a name, which any connection of their user may finish, and which survive a
 * restart once they are prepared. */
#include "broker/internal.h"

/* XA allows 64, but some transaction managers use more. */
#define XID_PART_BYTES_MAX 1024
#define BRANCHES_MAX 100000
#define TIMEOUT_DEFAULT_MS 300000
/* How long a branch that has timed out is remembered, to tell its owner so. */
#define TIMED_OUT_KEPT_MS 600000

static enum xa_code fail(struct error *error, enum xa_code code, const char *text)
{
    error_set(error,
              code == XAER_NOTA       ? ERROR_NOT_FOUND
              : code >= XA_RBROLLBACK ? ERROR_ROLLED_BACK
                                      : ERROR_STATE,
              "%s", text);
    return code;
}

static struct str put_xid(struct buf *buf, const struct xid *xid)
{
    buf_put_u32(buf, (uint32_t)xid->format);
    buf_put_sized(buf, xid->global);
    buf_put_sized(buf, xid->branch);
    return buf_str(buf);
}

static struct transaction *branch_find(const struct broker *broker, const struct xid *xid)
{
    struct buf key = {0};
    struct transaction *branch = map_get(&broker->branches, put_xid(&key, xid));

    buf_free(&key);
    return branch;
}

static bool branch_visible(struct session *session, const struct transaction *branch)
{
    struct error ignored;

    return str_eq(branch->user, session_user(session)) ||
           session_may(session, PERMISSION_MANAGE, branch->broker->config->management_address, STR(""),
                       &ignored);
}

/* A branch that has timed out is reported once, and then forgotten. */
static enum xa_code branch_get(struct session *session, const struct xid *xid, struct transaction **branch_r,
                               struct error *error)
{
    struct transaction *branch = *branch_r = branch_find(session_broker(session), xid);

    if (branch == NULL || !branch_visible(session, branch)) {
        /* It may have been resolved a moment ago, and that must be durable before anybody relies on it. */
        session_broker(session)->wrote = true;
        return fail(error, XAER_NOTA, "there is no such transaction branch");
    }
    if (!branch->timed_out)
        return XA_OK;
    transaction_close(branch_r);
    return fail(error, XA_RBTIMEOUT, "the transaction branch has timed out");
}

struct transaction *branch_insert(struct broker *broker, struct str xid, struct str user)
{
    struct transaction *branch = transaction_create(broker);

    branch->xid = str_dup(xid);
    branch->user = str_dup(user);
    map_put(&broker->branches, branch->xid, branch);
    return branch;
}

static void branch_times_out(struct timer *timer)
{
    struct transaction *branch = CONTAINER_OF(timer, struct transaction, timeout);
    struct runtime *runtime = branch->broker->runtime;

    if (branch->broker->stopping)
        return;
    if (branch->timed_out) {
        transaction_close(&branch);
        return;
    }
    log_warning("an XA branch of user '%.*s' has timed out, and is rolled back", STR_ARG(branch->user));
    transaction_rollback(branch);
    branch->timed_out = true;
    timer_start(runtime, timer, runtime->now_ms + TIMED_OUT_KEPT_MS, branch_times_out);
}

enum xa_code xa_start(struct session *session, const struct xid *xid, int64_t timeout_ms, struct error *error)
{
    struct broker *broker = session_broker(session);
    struct buf key = {0};

    if (xid->global.len > XID_PART_BYTES_MAX || xid->branch.len > XID_PART_BYTES_MAX)
        return fail(error, XAER_INVAL, "a part of the branch's id has more than 1024 bytes");
    if (branch_find(broker, xid) != NULL)
        return fail(error, XAER_DUPID, "the transaction branch exists already");
    if (map_count(&broker->branches) >= BRANCHES_MAX)
        return fail(error, XAER_RMERR, "the broker holds its limit of 100000 transaction branches");
    if (!transaction_check_count(session->client, error))
        return XAER_RMERR;

    struct transaction *branch = branch_insert(broker, put_xid(&key, xid), session_user(session));

    buf_free(&key);
    transaction_attach(branch, session->client);
    if (timeout_ms <= 0)
        timeout_ms = broker->config->transaction_timeout_ms > 0 ? broker->config->transaction_timeout_ms
                                                                : TIMEOUT_DEFAULT_MS;
    timer_start(broker->runtime, &branch->timeout, add_saturating(broker->runtime->now_ms, timeout_ms),
                branch_times_out);
    return XA_OK;
}

static enum xa_code branch_get_open(struct session *session, const struct xid *xid,
                                    struct transaction **branch_r, struct error *error)
{
    enum xa_code code = branch_get(session, xid, branch_r, error);

    return code == XA_OK && (*branch_r)->prepared
               ? fail(error, XAER_PROTO, "the transaction branch is prepared")
               : code;
}

enum xa_code xa_join(struct session *session, const struct xid *xid, struct error *error)
{
    struct transaction *branch;
    enum xa_code code = branch_get_open(session, xid, &branch, error);

    if (code == XA_OK)
        transaction_attach(branch, session->client);
    return code;
}

enum xa_code xa_end(struct session *session, const struct xid *xid, bool failed, struct error *error)
{
    struct transaction *branch;
    enum xa_code code = branch_get_open(session, xid, &branch, error);
    struct error why;

    if (code != XA_OK)
        return code;
    transaction_attach(branch, NULL);
    if (failed) {
        fail(&why, XA_RBROLLBACK, "the transaction branch was ended as failed");
        transaction_doom(branch, &why);
    }
    return XA_OK;
}

/* A branch that cannot commit is rolled back and forgotten. */
static enum xa_code branch_check(struct transaction *branch, struct error *error)
{
    if (transaction_check(branch, error))
        return XA_OK;
    transaction_free(branch);
    return XA_RBROLLBACK;
}

enum xa_code xa_prepare(struct session *session, const struct xid *xid, struct error *error)
{
    struct transaction *branch;
    enum xa_code code = branch_get_open(session, xid, &branch, error);

    if (code != XA_OK || (code = branch_check(branch, error)) != XA_OK)
        return code;
    transaction_prepare(branch);
    transaction_attach(branch, NULL);
    timer_stop(branch->broker->runtime, &branch->timeout);
    journal_prepared(branch);
    return XA_OK;
}

enum xa_code xa_commit(struct session *session, const struct xid *xid, bool one_phase, struct error *error)
{
    struct transaction *branch;
    enum xa_code code = branch_get(session, xid, &branch, error);

    if (code != XA_OK)
        return code;
    if (branch->prepared)
        journal_resolved(branch);
    else if (!one_phase)
        return fail(error, XAER_PROTO, "the transaction branch is not prepared");
    else if ((code = branch_check(branch, error)) != XA_OK)
        return code;
    transaction_apply(branch);
    transaction_free(branch);
    return XA_OK;
}

enum xa_code xa_rollback(struct session *session, const struct xid *xid, struct error *error)
{
    struct transaction *branch;
    enum xa_code code = branch_get(session, xid, &branch, error);

    if (code != XA_OK)
        return code == XA_RBTIMEOUT ? XA_OK : code;
    if (branch->prepared)
        journal_resolved(branch);
    transaction_close(&branch);
    return XA_OK;
}

enum xa_code xa_forget(struct error *error)
{
    return fail(error, XAER_NOTA, "no transaction is ever completed heuristically");
}

struct transaction *xa_find(struct session *session, const struct xid *xid)
{
    struct transaction *branch = branch_find(session_broker(session), xid);

    return branch != NULL && !branch->prepared && !branch->timed_out && branch_visible(session, branch)
               ? branch
               : NULL;
}

void xa_recover(struct session *session, void (*visit)(void *context, const struct xid *xid), void *context)
{
    struct broker *broker = session_broker(session);
    struct transaction *branch;

    broker->wrote = true;
    map_each (branch, &broker->branches) {
        struct reader reader = reader_make(branch->xid);
        struct xid xid = {.format = (int32_t)read_u32(&reader)};

        xid.global = read_sized(&reader);
        xid.branch = read_sized(&reader);
        if (branch->prepared && branch_visible(session, branch))
            visit(context, &xid);
    }
}
