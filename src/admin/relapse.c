#include "admin/relapse.h"

#include <inttypes.h>

void relapse_init(struct relapse *relapse, struct admin_call *call)
{
    *relapse = (struct relapse){.call = call};
    list_init(&relapse->origins);
}

void relapse_free(struct relapse *relapse)
{
    map_free(&relapse->by_name);
}

struct relapse_origin *relapse_origin(struct relapse *relapse, struct str name)
{
    struct relapse_origin *origin = map_get(&relapse->by_name, name);

    if (origin != NULL)
        return origin;
    const struct queue *queue = queue_find(relapse->call->broker, name);
    struct queue_stats stats;

    origin = arena_alloc(&relapse->call->arena, sizeof(*origin));
    origin->name = arena_str(&relapse->call->arena, name);
    map_put(&relapse->by_name, origin->name, origin);
    list_append(&relapse->origins, &origin->link);
    if (queue != NULL) {
        queue_stats(queue, &stats);
        origin->existed = true;
        origin->queue_id = queue_id(queue);
        origin->dead_before = stats.replayed_dead;
        origin->acknowledged_before = stats.outcomes[OUTCOME_ACK];
    }
    return origin;
}

static void update(const struct relapse *relapse, struct relapse_origin *origin)
{
    const struct queue *queue = queue_find(relapse->call->broker, origin->name);
    struct queue_stats stats;

    if (queue == NULL)
        return;
    queue_stats(queue, &stats);
    origin->consumed = stats.consumers > 0 && !stats.paused;
    /* A queue that was made anew counts from 0. */
    if (queue_id(queue) != origin->queue_id) {
        origin->queue_id = queue_id(queue);
        origin->dead_before = origin->acknowledged_before = 0;
    }
    origin->dead += stats.replayed_dead - origin->dead_before;
    origin->acknowledged += stats.outcomes[OUTCOME_ACK] - origin->acknowledged_before;
    origin->dead_before = stats.replayed_dead;
    origin->acknowledged_before = stats.outcomes[OUTCOME_ACK];
}

bool relapse_check_origin(struct relapse *relapse, struct relapse_origin *origin, struct error *why)
{
    update(relapse, origin);
    /* Acknowledgements include other traffic, so they say only how many at most have succeeded. */
    uint64_t known = MIN(origin->dead + origin->acknowledged, origin->sent);

    if (origin->dead < RELAPSE_DEAD_MIN || origin->dead * RELAPSE_DEAD_SHARE < known)
        return true;
    return error_set(why, ERROR_STATE,
                     "%" PRIu64 " of the %" PRIu64 " messages sent back to '%.*s' were dead-lettered again",
                     MIN(origin->dead, origin->sent), origin->sent, STR_ARG(origin->name));
}

bool relapse_check(struct relapse *relapse, struct error *why)
{
    bool healthy = true;

    list_each (origin, &relapse->origins, struct relapse_origin, link)
        healthy = relapse_check_origin(relapse, origin, why) && healthy;
    return healthy;
}

bool relapse_pending(const struct relapse_origin *origin)
{
    return origin->consumed && origin->dead + origin->acknowledged < origin->sent;
}

uint64_t relapse_dead(const struct relapse *relapse)
{
    uint64_t dead = 0;

    list_each (origin, &relapse->origins, struct relapse_origin, link)
        dead += origin->dead;
    return dead;
}

json_t *relapse_describe(const struct relapse *relapse)
{
    json_t *rows = json_array();

    list_each (origin, &relapse->origins, struct relapse_origin, link) {
        if (origin->sent == 0 || json_array_size(rows) == PAGE_ITEMS_MAX)
            continue;
        json_t *row = row_add(rows);

        row_text(row, "queue", origin->name);
        row_count(row, "count", origin->sent);
        row_flag(row, "existed", origin->existed);
    }
    return rows;
}
