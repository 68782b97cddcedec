/* Limits of size, and the producers that wait for them. */
#include "broker/internal.h"
#include "message/full_name.h"

/* Where Artemis's paging, and so its page limits, would start with its stock heap. */
#define PAGING_BYTES_DEFAULT ((int64_t)1 << 30)
#define AMPLE_BYTES (1024 * MIB)

struct room_wait {
    struct list link;
    struct client *client;
    struct str address;
};

static bool reaches(uint64_t value, int64_t limit)
{
    return limit >= 0 && value >= (uint64_t)limit;
}

/* Multicast queues share their messages, so the fullest one counts; anycast queues add up. */
static struct amount address_amount(const struct node *address, const struct queue *for_queue)
{
    struct amount anycast = {0};
    struct amount multicast = {0};

    if (for_queue != NULL && (for_queue->spec.routing == ROUTING_MULTICAST || address->anycast_queues == 1))
        return queue_amount(for_queue);
    list_each (binding, &address->bindings, struct binding, source_link) {
        struct amount amount = queue_amount(binding->spec.queue);

        if (binding->spec.queue->spec.routing == ROUTING_ANYCAST)
            anycast = (struct amount){anycast.count + amount.count, anycast.bytes + amount.bytes};
        else
            multicast =
                (struct amount){MAX(multicast.count, amount.count), MAX(multicast.bytes, amount.bytes)};
    }
    return (struct amount){MAX(anycast.count, multicast.count), MAX(anycast.bytes, multicast.bytes)};
}

/* The part of an address that Artemis would have paged. */
static struct amount paged_amount(const struct node *address, struct amount amount)
{
    const struct settings *settings = &address->settings;
    int64_t global = address->broker->config->global_max_size_bytes;
    int64_t bytes = settings->max_size_bytes >= 0 ? settings->max_size_bytes
                    : global >= 0                 ? global
                                                  : PAGING_BYTES_DEFAULT;
    uint64_t each = amount.count > 0 ? MAX(amount.bytes / amount.count, 1) : 1;
    uint64_t unpaged = MIN(amount.count, ((uint64_t)bytes + each - 1) / each);

    if (settings->max_size_messages >= 0)
        unpaged = MIN(unpaged, (uint64_t)settings->max_size_messages);
    return (struct amount){amount.count - unpaged, (amount.count - unpaged) * each};
}

enum full_policy address_fullness(const struct node *address, const struct queue *for_queue)
{
    if (!address->limited)
        return FULL_PAGE;

    const struct settings *settings = &address->settings;
    const struct broker *broker = address->broker;
    struct amount amount = address_amount(address, for_queue);

    if (settings->address_full_policy == FULL_PAGE) {
        struct amount paged = paged_amount(address, amount);
        bool full = reaches(paged.bytes, settings->page_limit_bytes) ||
                    reaches(paged.count, settings->page_limit_messages);

        return full && paged.count > 0 ? settings->page_full_policy : FULL_PAGE;
    }
    if (settings->address_full_policy == FULL_BLOCK &&
        reaches(amount.bytes, settings->reject_threshold_bytes))
        return FULL_FAIL;
    if (reaches(amount.bytes, settings->max_size_bytes) ||
        reaches(amount.count, settings->max_size_messages) ||
        reaches(broker->total.bytes, broker->config->global_max_size_bytes) ||
        reaches(broker->total.count, broker->config->global_max_messages))
        return settings->address_full_policy;
    return FULL_PAGE;
}

enum full_policy disk_fullness(const struct broker *broker, const struct settings *settings)
{
    enum store_space space = store_space(broker->store);

    if (space == STORE_SPACE_OK)
        return FULL_PAGE;
    if (settings->disk_full_policy > FULL_BLOCK)
        return settings->disk_full_policy;
    /* A producer that has to wait still has its message taken, which the reserve cannot afford. */
    return space == STORE_SPACE_RESERVE ? FULL_FAIL : FULL_BLOCK;
}

bool queue_rejects_overflow(const struct queue *queue)
{
    return str_starts(queue->policy.overflow, STR("reject-publish"));
}

bool queue_refuses(const struct queue *queue, const struct message *message)
{
    if (!queue_rejects_overflow(queue))
        return false;

    struct amount ready = queue_ready(queue);
    const struct amount *pending = &queue->amounts[PLACE_PENDING];

    return reaches(ready.count + pending->count, queue->policy.max_length) ||
           (queue->policy.max_length_bytes >= 0 &&
            ready.bytes + pending->bytes + message_size(message) > (uint64_t)queue->policy.max_length_bytes);
}

static enum room room_at(struct broker *broker, struct str name)
{
    if (name.len == 0)
        return store_busy(broker->store) || store_space(broker->store) != STORE_SPACE_OK ? ROOM_WAIT
                                                                                         : ROOM_FREE;
    name = full_name_cut(name).address;

    const struct node *address = address_find(broker, name);
    enum full_policy policy = address != NULL ? address_fullness(address, NULL) : FULL_PAGE;

    if (policy == FULL_PAGE && store_space(broker->store) != STORE_SPACE_OK)
        policy = MAX(address_settings(broker, name)->disk_full_policy, FULL_BLOCK);
    return policy == FULL_BLOCK ? ROOM_WAIT : policy == FULL_FAIL ? ROOM_NONE : ROOM_FREE;
}

void room_wait(struct client *client, struct str address)
{
    if (map_get(&client->room_waits, address) != NULL)
        return;

    struct room_wait *wait = xmalloc(sizeof(*wait));

    *wait = (struct room_wait){.client = client, .address = str_dup(address)};
    map_put(&client->room_waits, wait->address, wait);
    list_append(&client->broker->room_waits, &wait->link);
    client->broker->room_may_be_free = true;
}

enum room session_room(struct session *session, struct str address)
{
    struct broker *broker = session_broker(session);
    enum room room = room_at(broker, address);

    /* While the disk is full any name would wait, so names that do not exist share one record. */
    if (room != ROOM_FREE)
        room_wait(session->client, address_find(broker, address) != NULL ||
                                           queue_find(broker, address) != NULL ||
                                           store_space(broker->store) == STORE_SPACE_OK
                                       ? address
                                       : STR(""));
    return room;
}

bool session_room_is_ample(struct session *session, struct str address)
{
    struct broker *broker = session_broker(session);
    const struct node *node = address_find(broker, address);

    return node != NULL && !node->limited && store_space(broker->store) == STORE_SPACE_OK &&
           store_fits(broker->store, AMPLE_BYTES);
}

static void room_wait_free(struct room_wait *wait)
{
    list_remove(&wait->link);
    str_free(&wait->address);
    free(wait);
}

void room_wake_clients(struct broker *broker)
{
    if (!broker->room_may_be_free)
        return;
    broker->room_may_be_free = false;
    list_each_safe (wait, &broker->room_waits, struct room_wait, link) {
        if (room_at(broker, wait->address) != ROOM_FREE)
            continue;
        wait->client->due_room = true;
        client_notice(wait->client);
        map_remove(&wait->client->room_waits, wait->address);
        room_wait_free(wait);
    }
}

void room_forget_client(struct client *client)
{
    struct room_wait *wait;

    map_each (wait, &client->room_waits)
        room_wait_free(wait);
    map_free(&client->room_waits);
}
