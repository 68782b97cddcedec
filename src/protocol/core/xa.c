/* XA packets. The branches are the broker's; a channel only remembers which one it works in. */
#include "protocol/core/channel.h"

static struct xid read_xid(struct reader *reader)
{
    struct xid xid = {.format = (int32_t)read_u32(reader)};

    xid.branch = read_counted(reader);
    xid.global = read_counted(reader);
    return xid;
}

static bool works_in(const struct core_channel *channel, const struct xid *xid)
{
    const struct xid *own = channel->branch;

    return own != NULL && own->format == xid->format && str_eq(own->global, xid->global) &&
           str_eq(own->branch, xid->branch);
}

static enum xa_code enter(struct core_channel *channel, const struct xid *xid, enum xa_code code)
{
    if (code != XA_OK)
        return code;

    struct xid *copy = xmalloc(sizeof(*copy) + xid->global.len + xid->branch.len);
    char *bytes = (char *)(copy + 1);

    memcpy(bytes, xid->global.ptr, xid->global.len);
    memcpy(bytes + xid->global.len, xid->branch.ptr, xid->branch.len);
    *copy = (struct xid){xid->format, str_make(bytes, xid->global.len),
                         str_make(bytes + xid->global.len, xid->branch.len)};
    channel->branch = copy;
    return XA_OK;
}

static enum xa_code leave(struct core_channel *channel, bool failed)
{
    enum xa_code code = xa_end(channel->session, channel->branch, failed, &channel->link->error);

    free(channel->branch);
    channel->branch = NULL;
    return code;
}

void core_xa_leave(struct core_channel *channel)
{
    if (channel->branch != NULL)
        leave(channel, false);
}

/* The client does this in place of xa_end when a reconnect has spoilt the branch. */
void core_xa_doom(struct core_channel *channel)
{
    leave(channel, true);
}

static enum xa_code out_of_turn(struct core_channel *channel, const char *why)
{
    error_set(&channel->link->error, ERROR_STATE, "%s", why);
    return XAER_PROTO;
}

static enum xa_code start(struct core_channel *channel, const struct xid *xid)
{
    struct error *error = &channel->link->error;

    /* As in Artemis, a branch that was never ended gives way. */
    if (channel->branch != NULL && !works_in(channel, xid))
        leave(channel, true);
    return enter(channel, xid, xa_start(channel->session, xid, (int64_t)channel->xa_timeout_s * 1000, error));
}

static enum xa_code join(struct core_channel *channel, const struct xid *xid)
{
    if (works_in(channel, xid))
        return XA_OK;
    if (channel->branch != NULL)
        return out_of_turn(channel, "the session is working in another XA transaction");
    return enter(channel, xid, xa_join(channel->session, xid, &channel->link->error));
}

static enum xa_code end(struct core_channel *channel, const struct xid *xid, bool failed)
{
    struct error *error = &channel->link->error;

    if (works_in(channel, xid))
        return leave(channel, failed);

    /* It was suspended, which for the broker has ended it already. */
    enum xa_code code = xa_join(channel->session, xid, error);

    return code == XA_OK ? xa_end(channel->session, xid, failed, error) : code;
}

/* After a reconnect, the client names the branch that it was in. What it did there is lost. */
static void rejoin_failed(struct core_channel *channel, const struct xid *xid)
{
    struct error why;

    if (join(channel, xid) == XAER_NOTA)
        start(channel, xid);
    if (!works_in(channel, xid))
        return;

    struct transaction *transaction = xa_find(channel->session, xid);

    error_set(&why, ERROR_ROLLED_BACK, "the connection was lost during the transaction");
    if (transaction != NULL)
        transaction_doom(transaction, &why);
}

static enum xa_code complete(struct core_channel *channel, enum core_packet type, const struct xid *xid,
                             bool one_phase)
{
    struct error *error = &channel->link->error;

    if (works_in(channel, xid))
        return out_of_turn(channel, "the session is still working in this XA transaction");
    if (type == CORE_XA_PREPARE)
        return xa_prepare(channel->session, xid, error);
    if (type == CORE_XA_COMMIT)
        return xa_commit(channel->session, xid, one_phase, error);
    return xa_rollback(channel->session, xid, error);
}

static enum xa_code run(struct core_channel *channel, enum core_packet type, const struct xid *xid, bool flag)
{
    switch (type) {
    case CORE_XA_START:
        return start(channel, xid);
    case CORE_XA_JOIN:
    case CORE_XA_RESUME:
        return join(channel, xid);
    case CORE_XA_END:
        return end(channel, xid, flag);
    case CORE_XA_SUSPEND:
        return channel->branch != NULL ? leave(channel, false)
                                       : out_of_turn(channel, "the session is in no XA transaction");
    case CORE_XA_FORGET:
        return xa_forget(&channel->link->error);
    default:
        return complete(channel, type, xid, flag);
    }
}

enum core_result core_xa_call(struct core_channel *channel, struct reader *reader)
{
    struct core_link *link = channel->link;
    enum core_packet type = link->request.type;
    struct xid xid = type != CORE_XA_SUSPEND ? read_xid(reader) : (struct xid){0};
    bool flag = (type == CORE_XA_END || type == CORE_XA_COMMIT) && core_read_bool(reader);

    if (reader->failed)
        return CORE_MALFORMED;
    if (type == CORE_XA_FAILED) {
        rejoin_failed(channel, &xid);
        return CORE_DONE;
    }
    enum xa_code code = run(channel, type, &xid, flag);
    bool failed = code != XA_OK;

    /* The client has emptied its buffers, whatever became of the branch. */
    if (type == CORE_XA_ROLLBACK)
        core_consumers_recall(channel, false);

    size_t frame;
    struct buf *out = core_answer_begin(channel, CORE_XA_REPLY, &frame);

    buf_put_u8(out, failed);
    buf_put_u32(out, (uint32_t)code);
    buf_put_u8(out, failed);
    if (failed)
        core_put_string(out, str_from(link->error.text));
    buf_put_u64(out, (uint64_t)CORE_UNCORRELATED);
    core_frame_end(out, frame);
    return CORE_ANSWERED;
}

struct listing {
    struct buf *out;
    uint32_t count;
};

static void list_xid(void *context, const struct xid *xid)
{
    struct listing *listing = context;

    buf_put_u32(listing->out, (uint32_t)xid->format);
    buf_put_counted(listing->out, xid->branch);
    buf_put_counted(listing->out, xid->global);
    listing->count++;
}

enum core_result core_xa_recover(struct core_channel *channel, struct reader *reader)
{
    size_t frame;
    struct listing listing = {.out = core_answer_begin(channel, CORE_XA_RECOVERED, &frame)};

    (void)reader;
    buf_put_u32(listing.out, 0);
    xa_recover(channel->session, list_xid, &listing);
    buf_set_u32(listing.out, frame + CORE_FRAME_HEADER, listing.count);
    core_frame_end(listing.out, frame);
    return CORE_ANSWERED;
}

enum core_result core_xa_set_timeout(struct core_channel *channel, struct reader *reader)
{
    int32_t seconds = (int32_t)read_u32(reader);

    if (reader->failed)
        return CORE_MALFORMED;
    if (seconds >= 0)
        channel->xa_timeout_s = seconds;

    size_t frame;
    struct buf *out = core_answer_begin(channel, CORE_XA_TIMEOUT_SET, &frame);

    buf_put_u8(out, seconds >= 0);
    core_frame_end(out, frame);
    return CORE_ANSWERED;
}

enum core_result core_xa_get_timeout(struct core_channel *channel, struct reader *reader)
{
    int64_t configured_s = broker_config(session_broker(channel->session))->transaction_timeout_ms / 1000;
    size_t frame;
    struct buf *out = core_answer_begin(channel, CORE_XA_TIMEOUT, &frame);

    (void)reader;
    buf_put_u32(out,
                (uint32_t)(channel->xa_timeout_s > 0 ? channel->xa_timeout_s : MIN(configured_s, INT32_MAX)));
    core_frame_end(out, frame);
    return CORE_ANSWERED;
}
