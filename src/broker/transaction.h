/* Transactions: sends and outcomes that take effect together. They stand apart from consumers, and XA
 * branches from connections too. */
#ifndef BROKER_TRANSACTION_H
#define BROKER_TRANSACTION_H

#include "broker/consumer.h"

#define TRANSACTION_STEPS_MAX 1000000

struct transaction;

/* A local transaction. After a commit or a rollback it is empty, and can be used again. */
struct transaction *transaction_open(struct session *session, struct error *error);
/* Takes the delivery over. The outcome takes effect at the commit, or at once if `transaction` is NULL. */
void transaction_settle(struct transaction *transaction, struct delivery *delivery,
                        const struct settlement *settlement);
/* Makes the commit fail with this error, for a failure that could not be reported when it happened. */
void transaction_doom(struct transaction *transaction, const struct error *why);
/* On failure it has been rolled back. An empty commit writes nothing. */
bool transaction_commit(struct transaction *transaction, struct error *error);
/* Drops the sends, and fails each enlisted delivery. Returns how many those were. */
size_t transaction_rollback(struct transaction *transaction);
/* Rolls back and frees. When a connection drops, leave its transactions to client_close instead. */
void transaction_close(struct transaction **transaction);

struct xid {
    int32_t format;
    struct str global;
    struct str branch;
};

/* As in the XA specification. */
enum xa_code {
    XA_OK = 0,
    XA_RBROLLBACK = 100,
    XA_RBTIMEOUT = 106,
    XAER_RMERR = -3,
    XAER_NOTA = -4,
    XAER_INVAL = -5,
    XAER_PROTO = -6,
    XAER_DUPID = -8,
};

/* A branch belongs to the user who started it; others see it only with the manage permission. Each call sets
 * the error unless it returns XA_OK. A `timeout_ms` of 0 is the configured one. */
enum xa_code xa_start(struct session *session, const struct xid *xid, int64_t timeout_ms,
                      struct error *error);
/* Joins or resumes. */
enum xa_code xa_join(struct session *session, const struct xid *xid, struct error *error);
/* Ends or suspends. `failed` dooms the branch. */
enum xa_code xa_end(struct session *session, const struct xid *xid, bool failed, struct error *error);
enum xa_code xa_prepare(struct session *session, const struct xid *xid, struct error *error);
enum xa_code xa_commit(struct session *session, const struct xid *xid, bool one_phase, struct error *error);
enum xa_code xa_rollback(struct session *session, const struct xid *xid, struct error *error);
/* Always fails, since no branch is ever completed heuristically. */
enum xa_code xa_forget(struct error *error);
/* The branch to send and settle in, or NULL if it is unknown or prepared. Another connection or a time-out
 * may end it, so look it up for each use. */
struct transaction *xa_find(struct session *session, const struct xid *xid);
/* Visits the prepared branches. */
void xa_recover(struct session *session, void (*visit)(void *context, const struct xid *xid), void *context);

#endif
