/* Operations that show messages, and the grouped view of dead letters. */
#include "admin/describe.h"
#include "admin/operations.h"
#include "admin/selection.h"
#include "broker/large.h"

#include <inttypes.h>

#define BODY_BYTES_DEFAULT (64 * KIB)
#define BODY_BYTES_MAX MIB
/* A page of whole messages ends early once it has about this much. */
#define PAGE_BYTES_MAX (512 * KIB)

struct browse {
    struct admin_call *call;
    struct scan *scan;
    struct selection selection;
    size_t body_limit;

    struct page page;
    uint64_t position;
    size_t page_bytes;

    json_t *found; /* message.get, while it reads a large body */
    struct download *download;
    struct buf body;
    uint64_t body_size;
};

static void browse_stop(struct admin_call *call)
{
    struct browse *browse = call->state;

    if (browse->scan != NULL)
        scan_close(&browse->scan);
    download_close(&browse->download);
    selection_free(&browse->selection);
    json_decref(browse->page.items);
    json_decref(browse->found);
    buf_free(&browse->body);
}

static void browse_start(struct admin_call *call, const struct scan_ops *ops, bool only_waiting)
{
    struct queue *queue = call_queue(call, "queue");
    const struct scan_options options = {.filter = call_text(call, "filter"), .only_waiting = only_waiting};

    if (queue == NULL || !queue_may(call->session, PERMISSION_BROWSE, queue, &call->error)) {
        call_fail(call);
        return;
    }
    struct browse *browse = arena_alloc(&call->arena, sizeof(*browse));

    call->state = browse;
    call->stop = browse_stop;
    browse->call = call;
    browse->page = page_begin(call);
    browse->body_limit = call_has(call, "body_limit") ? MIN(call_number(call, "body_limit"), BODY_BYTES_MAX)
                                                      : BODY_BYTES_DEFAULT;
    selection_init(&browse->selection, call);
    browse->scan = scan_open(queue, &options, ops, browse, &call->error);
    if (browse->scan == NULL)
        call_fail(call);
}

static void fail_with(struct browse *browse, const struct error *error)
{
    browse->call->error = *error;
    call_fail(browse->call);
}

static enum scan_step list_visit(void *context, struct scan *scan, const struct scanned *scanned)
{
    struct browse *browse = context;

    (void)scan;
    if (selection_takes(&browse->selection, scanned->message) &&
        page_takes(&browse->page, ++browse->position)) {
        json_t *row = row_add(browse->page.items);

        describe_summary(row, scanned);
        if (call_flag(browse->call, "full")) {
            describe_details(row, scanned->message, browse->body_limit);
            browse->page_bytes += scanned->message->encoded.len + KIB;
        }
        if (browse->page_bytes > PAGE_BYTES_MAX)
            browse->page.limit = 0;
    }
    if (browse->page.more || selection_exhausted(&browse->selection))
        page_end(browse->call, &browse->page);
    return SCAN_CONTINUE;
}

static void list_done(void *context, const struct error *error)
{
    struct browse *browse = context;

    if (error != NULL)
        fail_with(browse, error);
    else
        page_end(browse->call, &browse->page);
}

static const struct scan_ops list_ops = {list_visit, list_done};

void admin_message_list(struct admin_call *call)
{
    browse_start(call, &list_ops, false);
}

void admin_waiting_list(struct admin_call *call)
{
    browse_start(call, &list_ops, true);
}

static void take_chunk(void *context, struct str chunk, bool last, const struct error *error)
{
    struct browse *browse = context;

    if (error != NULL) {
        fail_with(browse, error);
        return;
    }
    buf_put_str(&browse->body, chunk);
    if (!last && browse->body.len <= browse->body_limit) {
        download_next(browse->download);
        return;
    }
    describe_body(browse->found, buf_str(&browse->body), browse->body_size, browse->body_limit);
    call_succeed(browse->call, json_incref(browse->found));
}

static enum scan_step get_visit(void *context, struct scan *scan, const struct scanned *scanned)
{
    struct browse *browse = context;

    (void)scan;
    if (!selection_takes(&browse->selection, scanned->message))
        return SCAN_CONTINUE;
    browse->found = json_object();
    describe_summary(browse->found, scanned);
    describe_details(browse->found, scanned->message, browse->body_limit);
    browse->body_size = scanned->message->large_bytes;
    if (browse->body_size == 0) {
        call_succeed(browse->call, json_incref(browse->found));
        return SCAN_CONTINUE;
    }
    browse->download = download_open(browse->call->broker, scanned->message, take_chunk, browse);
    download_next(browse->download);
    scan_close(&browse->scan);
    return SCAN_CONTINUE;
}

static void get_done(void *context, const struct error *error)
{
    struct browse *browse = context;
    struct error missing;

    error_set(&missing, ERROR_NOT_FOUND,
              "the queue '%.*s' has no message %" PRIu64 ", or a consumer holds it",
              STR_ARG(call_text(browse->call, "queue")), call_number(browse->call, "id"));
    fail_with(browse, error != NULL ? error : &missing);
}

void admin_message_get(struct admin_call *call)
{
    static const struct scan_ops ops = {get_visit, get_done};

    browse_start(call, &ops, false);
}

static void list_groups(json_t *items, const struct queue *queue)
{
    size_t count;
    const struct tally *tallies = queue_tallies(queue, &count);

    for (const struct tally *tally = tallies; count > 0; tally++, count--) {
        if (tally->count == 0)
            continue;
        json_t *row = row_add(items);

        row_text(row, "queue", queue_spec(queue)->name);
        row_text(row, "origin", tally->origin);
        row_text(row, "cause", str_from(cause_name(tally->cause)));
        row_text(row, "reason", tally->reason);
        row_count(row, "count", tally->count);
        row_time(row, "first_ms", tally->first_ms);
        row_time(row, "last_ms", tally->last_ms);
    }
}

/* A page holds whole queues, so it may run over its limit. Reasons are part of the messages, so a queue that
 * the caller may not browse is left out. */
void admin_dlq_list(struct admin_call *call)
{
    bool one = call_has(call, "queue");
    const struct queue *queue =
        one ? call_queue(call, "queue") : queue_next(call->broker, call_number(call, "after"));

    if (one && (queue == NULL || !queue_may(call->session, PERMISSION_BROWSE, queue, &call->error))) {
        call_fail(call);
        return;
    }
    struct page page = page_begin(call);

    for (; queue != NULL && !page.more; queue = one ? NULL : queue_next(call->broker, queue_id(queue))) {
        size_t count;

        queue_tallies(queue, &count);
        if (count > 0 && queue_may(call->session, PERMISSION_BROWSE, queue, &call->error) &&
            page_takes(&page, queue_id(queue)))
            list_groups(page.items, queue);
    }
    page_end(call, &page);
}
