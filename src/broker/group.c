/* Message groups: each belongs to one consumer, and waits while an earlier message of it waits for a retry.
 */
#include "broker/internal.h"

#include <xxhash.h>

struct group {
    struct str name;
    struct consumer *consumer;
    struct list link;
    uint64_t passed_key; /* the lowest that other consumers have passed for its sake, or UINT64_MAX */
};

/* The waiting entries of one group. Groups that share a hash wait for each other, which is safe. */
struct group_hold {
    struct tree keys;
    uint64_t passed_key;
};

/* The hash is stored, so it takes no random key. */
uint32_t group_hash(struct str group)
{
    return group.len > 0 ? (uint32_t)XXH3_64bits(group.ptr, group.len) | 1 : 0;
}

/* What the message is pinned by: its group, or its group's bucket. Empty if it is not pinned. */
static struct str pin_of(const struct queue *queue, const struct message *message, uint64_t *bucket)
{
    struct str group = message->headers.group;

    if (group.len == 0 || queue->policy.group_buckets < 0)
        return group;
    if (queue->policy.group_buckets == 0)
        return STR("");
    *bucket = XXH3_64bits(group.ptr, group.len) % (uint64_t)queue->policy.group_buckets;
    return str_make(bucket, sizeof(*bucket));
}

bool group_admits(const struct consumer *consumer, const struct entry *entry)
{
    const struct queue *queue = consumer->queue;
    uint64_t bucket;

    if (entry->message->headers.group.len == 0)
        return true;
    if (queue->group_holds.count > 0) {
        struct group_hold *hold = idmap_get(&queue->group_holds, group_hash(entry->message->headers.group));

        /* What has never been dispatched comes later, whatever its priority. */
        if (hold != NULL &&
            (entry->place == PLACE_BACKLOG || tree_ceiling(&hold->keys, 0)->key < entry->node.key)) {
            hold->passed_key = MIN(hold->passed_key, entry->node.key);
            return false;
        }
    }

    struct group *group = map_get(&queue->groups, pin_of(queue, entry->message, &bucket));

    if (group == NULL || group->consumer == consumer)
        return true;
    group->passed_key = MIN(group->passed_key, entry->node.key);
    return false;
}

static void group_free(struct queue *queue, struct group *group)
{
    map_remove(&queue->groups, group->name);
    list_remove(&group->link);
    str_free(&group->name);
    free(group);
}

bool group_assign(struct consumer *consumer, const struct message *message)
{
    struct queue *queue = consumer->queue;
    uint64_t bucket;
    struct str pin = pin_of(queue, message, &bucket);

    if (pin.len == 0)
        return false;

    struct group *group = map_get(&queue->groups, pin);
    bool first = group == NULL;

    if (first && !message->headers.ends_group && !(consumer->options.pull && consumer->options.presettled)) {
        group = xmalloc(sizeof(*group));
        *group = (struct group){.name = str_dup(pin), .consumer = consumer, .passed_key = UINT64_MAX};
        map_put(&queue->groups, group->name, group);
        list_append(&consumer->groups, &group->link);
    } else if (!first && message->headers.ends_group) {
        cursors_rewind_from(queue, group->passed_key);
        group_free(queue, group);
    }
    return first;
}

void groups_release(struct consumer *consumer)
{
    uint64_t passed_key = UINT64_MAX;

    for (struct group *group; (group = list_pop(&consumer->groups, struct group, link)) != NULL;) {
        passed_key = MIN(passed_key, group->passed_key);
        group_free(consumer->queue, group);
    }
    cursors_rewind_from(consumer->queue, passed_key);
}

void group_hold(struct queue *queue, const struct entry *entry)
{
    struct group_hold *hold = idmap_get(&queue->group_holds, entry->group);
    struct tree_node *key = xmalloc(sizeof(*key));

    if (hold == NULL) {
        hold = xcalloc(1, sizeof(*hold));
        hold->passed_key = UINT64_MAX;
        idmap_put(&queue->group_holds, entry->group, hold);
    }
    key->key = entry->node.key;
    tree_insert(&hold->keys, key);
}

void group_unhold(struct queue *queue, const struct entry *entry)
{
    struct group_hold *hold = idmap_get(&queue->group_holds, entry->group);
    struct tree_node *key = tree_find(&hold->keys, entry->node.key);

    tree_remove(&hold->keys, key);
    free(key);
    /* An open breaker's cursors may be beyond the entry itself, and the rest must not overtake it. */
    cursors_rewind_from(queue, breaker_is_open(queue) ? 0 : hold->passed_key);
    hold->passed_key = UINT64_MAX;
    if (hold->keys.root == NULL)
        free(idmap_remove(&queue->group_holds, entry->group));
}

static void free_key(struct tree_node *key, void *context)
{
    (void)context;
    free(key);
}

void group_holds_free(struct queue *queue)
{
    struct group_hold *hold;

    idmap_each (hold, &queue->group_holds) {
        tree_walk(&hold->keys, free_key, NULL);
        free(hold);
    }
    idmap_free(&queue->group_holds);
}
