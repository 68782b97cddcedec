/* Operations on queues as a whole. */
#include "admin/operations.h"
#include "admin/policy.h"

static uint64_t dead_letters_in(const struct queue *queue)
{
    size_t count;
    const struct tally *tallies = queue_tallies(queue, &count);
    uint64_t sum = 0;

    for (size_t i = 0; i < count; i++)
        sum += tallies[i].count;
    return sum;
}

static void put_counts(json_t *row, const struct queue_stats *stats)
{
    uint64_t dead_lettered = 0;

    for (size_t cause = 0; cause < CAUSE_COUNT; cause++)
        dead_lettered += stats->dead_lettered[cause];
    row_count(row, "messages", stats->messages);
    row_count(row, "scheduled", stats->scheduled);
    row_count(row, "consumers", stats->consumers);
    row_count(row, "retrying", stats->retrying);
    row_count(row, "delivering", stats->delivering);
    row_count(row, "bytes", stats->bytes);
    row_time(row, "oldest_ms", stats->oldest_ms);
    row_count(row, "added", stats->added);
    row_count(row, "acknowledged", stats->outcomes[OUTCOME_ACK]);
    row_count(row, "failed", stats->outcomes[OUTCOME_FAIL]);
    row_count(row, "dead_lettered", dead_lettered);
    row_count(row, "discarded", stats->discarded);
}

static void describe_queue(json_t *row, const struct queue *queue)
{
    const struct queue_spec *spec = queue_spec(queue);
    struct queue_stats stats;

    queue_stats(queue, &stats);
    row_text(row, "name", spec->name);
    put_counts(row, &stats);
    row_count(row, "dead_letters", dead_letters_in(queue));
    row_count(row, "id", queue_id(queue));
    row_text(row, "address", spec->address);
    row_text(row, "routing", admin_routing_text(spec->routing));
    row_flag(row, "durable", spec->durable);
    row_flag(row, "temporary", spec->temporary);
    row_flag(row, "paused", stats.paused);
    row_flag(row, "breaker_open", stats.breaker_open);
    row_optional(row, "damage", str_from(stats.damage));
}

void admin_queue_list(struct admin_call *call)
{
    struct page page = page_begin(call);

    for (struct queue *queue = queue_next(call->broker, page.after); queue != NULL && !page.more;
         queue = queue_next(call->broker, queue_id(queue))) {
        if (call_wants_name(call, queue_spec(queue)->name) && page_takes(&page, queue_id(queue)))
            describe_queue(row_add(page.items), queue);
    }
    page_end(call, &page);
}

static void put_breakdown(json_t *result, const struct queue_stats *stats)
{
    json_t *outcomes = json_object();
    json_t *causes = json_object();

    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        row_count(outcomes, outcome_name(outcome), stats->outcomes[outcome]);
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        row_count(causes, cause_name(cause), stats->dead_lettered[cause]);
    json_object_set_new(result, "outcomes", outcomes);
    json_object_set_new(result, "causes", causes);
    row_count(result, "replayed_dead", stats->replayed_dead);
}

void admin_queue_get(struct admin_call *call)
{
    const struct queue *queue = call_queue(call, "queue");
    struct queue_stats stats;

    if (queue == NULL) {
        call_fail(call);
        return;
    }
    const struct queue_spec *spec = queue_spec(queue);
    json_t *result = json_object();

    queue_stats(queue, &stats);
    describe_queue(result, queue);
    put_breakdown(result, &stats);
    row_flag(result, "configured", stats.configured);
    row_flag(result, "auto_created", spec->auto_created);
    row_optional(result, "filter", spec->filter);
    json_object_set_new(result, "attributes", props_to_json(spec->attributes));
    policy_describe(result, call->broker, queue);
    call_succeed(call, result);
}

void admin_queue_create(struct admin_call *call)
{
    unsigned routing = admin_routing_bits(call_text(call, "routing"));
    const struct queue_spec spec = {
        .name = call_text(call, "name"),
        .address = call_text(call, "address"),
        .routing = routing != 0 ? (enum routing)routing : ROUTING_ANYCAST,
        .filter = call_text(call, "filter"),
        .durable = !call_has(call, "durable") || call_flag(call, "durable"),
        .attributes = call_props(call, json_object_get(call->arguments, "attributes"), (struct props){0}),
    };

    call_end(call, queue_create(call->session, &spec, &call->error) != NULL);
}

void admin_queue_update(struct admin_call *call)
{
    struct queue *queue = call_queue(call, "name");

    if (queue == NULL) {
        call_fail(call);
        return;
    }
    /* Copies, since the update releases what the queue has now. */
    const struct queue_spec *spec = queue_spec(queue);
    struct str filter =
        call_has(call, "filter") ? call_text(call, "filter") : arena_str(&call->arena, spec->filter);
    struct props attributes = call_props(call, json_object_get(call->arguments, "attributes"),
                                         props_copy(spec->attributes, &call->arena));

    call_end(call, queue_update(call->session, queue, filter, attributes, &call->error));
}

static bool check_unused(struct admin_call *call, const struct queue *queue)
{
    struct queue_stats stats;

    queue_stats(queue, &stats);
    return stats.consumers == 0 || call_flag(call, "force") ||
           error_set(&call->error, ERROR_IN_USE, "the queue '%.*s' has consumers; deleting it needs force",
                     STR_ARG(queue_spec(queue)->name));
}

void admin_queue_delete(struct admin_call *call)
{
    struct queue *queue = call_queue(call, "name");

    call_end(call,
             queue != NULL && check_unused(call, queue) && queue_delete(call->session, queue, &call->error));
}

void admin_queue_purge(struct admin_call *call)
{
    struct queue *queue = call_queue(call, "queue");
    uint64_t removed;

    if (queue != NULL && queue_purge(call->session, queue, &removed, &call->error))
        call_succeed(call, json_pack("{sI}", "removed", (json_int_t)removed));
    else
        call_fail(call);
}

static void set_paused(struct admin_call *call, bool paused)
{
    struct queue *queue = call_queue(call, "queue");

    if (queue != NULL)
        queue_set_paused(queue, paused);
    call_end(call, queue != NULL);
}

void admin_queue_pause(struct admin_call *call)
{
    set_paused(call, true);
}

void admin_queue_resume(struct admin_call *call)
{
    set_paused(call, false);
}
