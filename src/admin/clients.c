/* Operations on the broker itself, and on its clients' connections, consumers and XA branches. */
#include "admin/operations.h"
#include "broker/transaction.h"

#include <config.h>
#include <inttypes.h>

#define EVICTION_REASON "closed by an operator"

static void put_totals(json_t *result, struct broker *broker)
{
    uint64_t queues = 0;
    uint64_t connections = 0;
    struct queue_stats sum = {0};
    struct queue_stats stats;

    for (struct queue *queue = queue_next(broker, 0); queue != NULL;
         queue = queue_next(broker, queue_id(queue))) {
        queue_stats(queue, &stats);
        queues++;
        sum.messages += stats.messages;
        sum.bytes += stats.bytes;
        sum.consumers += stats.consumers;
    }
    for (const struct client *client = NULL; (client = client_next(broker, client)) != NULL;)
        connections++;
    row_count(result, "queues", queues);
    row_count(result, "messages", sum.messages);
    row_count(result, "bytes", sum.bytes);
    row_count(result, "connections", connections);
    row_count(result, "consumers", sum.consumers);
}

void admin_broker_info(struct admin_call *call)
{
    const struct config *config = broker_config(call->broker);
    json_t *result = json_object();
    json_t *acceptors = json_array();

    row_text(result, "name", str_from(config->name));
    row_text(result, "version", STR(PACKAGE_VERSION));
    row_text(result, "node_id", broker_node_id(call->broker));
    row_time(result, "now_ms", broker_runtime(call->broker)->wall_ms);
    row_optional(result, "user", session_user(call->session));
    row_flag(result, "security", config->security_enabled);
    row_flag(result, "persistence", config->persistence_enabled);
    put_totals(result, call->broker);
    for (size_t i = 0; i < config->acceptor_count; i++) {
        json_t *row = row_add(acceptors);

        row_text(row, "name", str_from(config->acceptors[i].name));
        row_text(row, "host", str_from(config->acceptors[i].host));
        row_number(row, "port", config->acceptors[i].port);
        row_flag(row, "tls", config->acceptors[i].tls.enabled);
    }
    json_object_set_new(result, "acceptors", acceptors);
    call_succeed(call, result);
}

static void describe_client(json_t *row, const struct client_stats *stats)
{
    row_text(row, "protocol", str_from(stats->protocol));
    row_text(row, "peer", stats->peer);
    row_optional(row, "user", stats->user);
}

void admin_connection_list(struct admin_call *call)
{
    struct page page = page_begin(call);
    struct client_stats stats;

    for (const struct client *client = NULL;
         !page.more && (client = client_next(call->broker, client)) != NULL;) {
        client_stats(client, &stats);
        if (!page_takes(&page, stats.id))
            continue;
        json_t *row = row_add(page.items);

        row_count(row, "id", stats.id);
        row_text(row, "name", stats.name);
        describe_client(row, &stats);
        row_time(row, "opened_ms", stats.opened_ms);
        row_count(row, "sessions", stats.sessions);
        row_count(row, "consumers", stats.consumers);
    }
    page_end(call, &page);
}

static void fail_unknown(struct admin_call *call, const char *what)
{
    error_set(&call->error, ERROR_NOT_FOUND, "there is no %s with the id %" PRIu64, what,
              call_number(call, "id"));
    call_fail(call);
}

void admin_connection_close(struct admin_call *call)
{
    struct client_stats stats;

    for (struct client *client = NULL; (client = client_next(call->broker, client)) != NULL;) {
        client_stats(client, &stats);
        if (stats.id == call_number(call, "id")) {
            client_evict(client, EVICTION_REASON);
            call_end(call, true);
            return;
        }
    }
    fail_unknown(call, "connection");
}

static void describe_consumer(json_t *row, const struct queue *queue, const struct consumer *consumer)
{
    struct consumer_stats stats;
    struct client_stats client;

    consumer_stats(consumer, &stats);
    client_stats(stats.client, &client);
    row_count(row, "id", stats.id);
    row_text(row, "queue", queue_spec(queue)->name);
    row_optional(row, "name", stats.name);
    row_count(row, "connection", client.id);
    describe_client(row, &client);
    row_optional(row, "filter", str_shorten(stats.filter, KIB));
    row_flag(row, "browser", stats.browse);
    row_count(row, "held", stats.held);
    row_count(row, "delivered", stats.delivered);
    row_count(row, "acknowledged", stats.acknowledged);
}

void admin_consumer_list(struct admin_call *call)
{
    bool one = call_has(call, "queue");
    const struct queue *queue = one ? call_queue(call, "queue") : queue_next(call->broker, 0);
    uint64_t position = 0;

    if (one && queue == NULL) {
        call_fail(call);
        return;
    }
    struct page page = page_begin(call);

    for (; queue != NULL && !page.more; queue = one ? NULL : queue_next(call->broker, queue_id(queue))) {
        for (const struct consumer *consumer = NULL;
             !page.more && (consumer = consumer_next(queue, consumer)) != NULL;) {
            if (page_takes(&page, ++position))
                describe_consumer(row_add(page.items), queue, consumer);
        }
    }
    page_end(call, &page);
}

void admin_consumer_close(struct admin_call *call)
{
    uint64_t id = call_number(call, "id");
    struct consumer_stats stats;

    for (struct queue *queue = queue_next(call->broker, 0); queue != NULL;
         queue = queue_next(call->broker, queue_id(queue))) {
        for (struct consumer *consumer = NULL; (consumer = consumer_next(queue, consumer)) != NULL;) {
            consumer_stats(consumer, &stats);
            if (stats.id == id) {
                consumer_evict(consumer, EVICTION_REASON);
                call_end(call, true);
                return;
            }
        }
    }
    fail_unknown(call, "consumer");
}

static void put_hex(struct buf *text, struct str bytes)
{
    buf_put_u8(text, ':');
    for (size_t i = 0; i < bytes.len; i++)
        buf_printf(text, "%02x", (uint8_t)bytes.ptr[i]);
}

/* format:global:branch */
static void put_xid(struct buf *text, const struct xid *xid)
{
    buf_put_decimal(text, xid->format);
    put_hex(text, xid->global);
    put_hex(text, xid->branch);
}

struct branch_listing {
    struct page page;
    uint64_t position;
};

static void list_branch(void *context, const struct xid *xid)
{
    struct branch_listing *listing = context;
    struct buf text = {0};

    if (!page_takes(&listing->page, ++listing->position))
        return;
    json_t *row = row_add(listing->page.items);

    put_xid(&text, xid);
    row_text(row, "xid", buf_str(&text));
    row_text(row, "global", xid->global);
    row_text(row, "branch", xid->branch);
    buf_free(&text);
}

void admin_xa_list(struct admin_call *call)
{
    struct branch_listing listing = {.page = page_begin(call)};

    xa_recover(call->session, list_branch, &listing);
    page_end(call, &listing.page);
}

struct branch_search {
    struct admin_call *call;
    struct buf text;
    struct xid xid;
    bool found;
};

static void match_branch(void *context, const struct xid *xid)
{
    struct branch_search *search = context;
    struct arena *arena = &search->call->arena;

    if (search->found)
        return;
    search->text.len = 0;
    put_xid(&search->text, xid);
    search->found = str_eq(buf_str(&search->text), call_text(search->call, "xid"));
    if (search->found)
        search->xid = (struct xid){xid->format, arena_str(arena, xid->global), arena_str(arena, xid->branch)};
}

/* Only prepared branches: the others still belong to their clients. */
static bool find_branch(struct admin_call *call, struct xid *xid_r)
{
    struct branch_search search = {.call = call};

    xa_recover(call->session, match_branch, &search);
    buf_free(&search.text);
    *xid_r = search.xid;
    return search.found || error_set(&call->error, ERROR_NOT_FOUND, "there is no prepared branch '%.*s'",
                                     STR_ARG(call_text(call, "xid")));
}

void admin_xa_commit(struct admin_call *call)
{
    struct xid xid;

    call_end(call, find_branch(call, &xid) && xa_commit(call->session, &xid, false, &call->error) == XA_OK);
}

void admin_xa_rollback(struct admin_call *call)
{
    struct xid xid;

    call_end(call, find_branch(call, &xid) && xa_rollback(call->session, &xid, &call->error) == XA_OK);
}
