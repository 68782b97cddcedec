#include "broker/internal.h"

#include <inttypes.h>

/* Unique across restarts too, since no-local subscriptions compare it with that of stored messages. */
static struct str generated_name(struct client *client)
{
    return str_from(xasprintf("%016" PRIx64, random_next(&client->broker->runtime->random)));
}

struct client *client_open(struct broker *broker, const struct client_info *info,
                           const struct client_ops *ops, void *context)
{
    struct client *client = xcalloc(1, sizeof(*client));
    const char *host = info->peer_host != NULL ? info->peer_host : "";

    client->broker = broker;
    client->id = ++broker->last_peer_id;
    client->config = config_ref(broker->config);
    client->info = *info;
    client->info.peer_host = xstrdup(host);
    client->info.certificate_subject = str_dup(info->certificate_subject);
    client->peer =
        str_from(xasprintf(strchr(host, ':') != NULL ? "[%s]:%d" : "%s:%d", host, info->peer_port));
    client->name = generated_name(client);
    client->opened_ms = broker->runtime->wall_ms;
    client->ops = ops;
    client->context = context;
    list_init(&client->sessions);
    list_init(&client->consumers);
    list_init(&client->stalled_consumers);
    list_init(&client->transactions);
    list_init(&client->uploads);
    list_init(&client->temporary_queues);
    list_init(&client->temporary_nodes);
    list_append(&broker->clients, &client->link);
    return client;
}

static void client_give_up_id(struct client *client)
{
    if (client->has_id && map_get(&client->broker->client_ids, client->name) == client)
        map_remove(&client->broker->client_ids, client->name);
    str_free(&client->name);
}

bool client_set_id(struct client *client, struct str id, bool unique, struct error *error)
{
    const struct client *holder = map_get(&client->broker->client_ids, id);

    if (id.len > NAME_BYTES_MAX)
        return error_set(error, ERROR_LIMIT, "a client id may have at most %d bytes", NAME_BYTES_MAX);
    if (holder == client)
        return true;
    if (unique && holder != NULL)
        return error_set(error, ERROR_IN_USE, "client id '%.*s' is in use by another connection",
                         STR_ARG(id));

    struct str name = id.len > 0 ? str_dup(id) : generated_name(client);

    client_give_up_id(client);
    client->name = name;
    client->has_id = id.len > 0;
    if (client->has_id && holder == NULL)
        map_put(&client->broker->client_ids, client->name, client);
    return true;
}

void client_close(struct client **client_pointer)
{
    struct client *client = *client_pointer;
    struct consumer *consumer;
    struct queue *queue;
    struct node *node;

    if (client == NULL)
        return;
    *client_pointer = NULL;
    transactions_abandon(client);
    while ((consumer = list_pop(&client->consumers, struct consumer, client_link)) != NULL)
        consumer_close(&consumer, OUTCOME_LOST);
    uploads_abort_all(client);
    while ((queue = list_pop(&client->temporary_queues, struct queue, owner_link)) != NULL)
        queue_remove(queue);
    while ((node = list_pop(&client->temporary_nodes, struct node, owner_link)) != NULL)
        node_remove(node);
    sessions_close_all(client);
    room_forget_client(client);
    client_give_up_id(client);
    list_remove(&client->notice_link);
    list_remove(&client->link);
    config_unref(&client->config);
    str_free(&client->info.certificate_subject);
    str_free(&client->peer);
    free((void *)client->info.peer_host);
    free(client->due_eviction);
    free(client);
}

void client_set_congested(struct client *client, bool congested)
{
    struct consumer *consumer;

    client->congested = congested;
    while (!congested &&
           (consumer = list_pop(&client->stalled_consumers, struct consumer, turn_link)) != NULL)
        consumer_wake(consumer);
}

struct str client_name(const struct client *client)
{
    return client->name;
}

const struct acceptor_config *client_acceptor(const struct client *client)
{
    return client->info.acceptor;
}

static bool strip_any(struct str *name, struct names prefixes)
{
    for (size_t i = 0; i < prefixes.count; i++) {
        if (prefixes.items[i].len > 0 && str_starts(*name, prefixes.items[i])) {
            *name = str_skip(*name, prefixes.items[i].len);
            return true;
        }
    }
    return false;
}

struct str client_strip_prefix(const struct client *client, struct str name, enum routing *routing)
{
    const struct acceptor_config *acceptor = client->info.acceptor;

    if (acceptor != NULL && strip_any(&name, acceptor->anycast_prefixes))
        *routing = ROUTING_ANYCAST;
    else if (acceptor != NULL && strip_any(&name, acceptor->multicast_prefixes))
        *routing = ROUTING_MULTICAST;
    return name;
}

void client_notice(struct client *client)
{
    if (!list_linked(&client->notice_link))
        list_append(&client->broker->noticed_clients, &client->notice_link);
}

void client_evict(struct client *client, const char *reason)
{
    if (client->due_eviction == NULL)
        client->due_eviction = xstrdup(reason);
    client_notice(client);
}

/* One callback at a time, since any of them may close the client. */
static void run_notice(struct client *client)
{
    if (client->due_session + client->due_room + (client->due_eviction != NULL) > 1)
        client_notice(client);
    if (client->due_session) {
        client->due_session = false;
        session_finish_login(client);
    } else if (client->due_room) {
        client->due_room = false;
        client->ops->room(client->context);
    } else if (client->due_eviction != NULL) {
        char *reason = client->due_eviction;

        client->due_eviction = NULL;
        client->ops->evict(client->context, reason);
        free(reason);
    }
}

void clients_run_notices(struct broker *broker)
{
    struct list noticed;

    list_init(&noticed);
    list_splice(&noticed, &broker->noticed_clients);
    for (struct client *client; (client = list_pop(&noticed, struct client, notice_link)) != NULL;)
        run_notice(client);
}

struct client *client_next(struct broker *broker, const struct client *previous)
{
    if (previous == NULL)
        return list_first(&broker->clients, struct client, link);
    return list_next(&broker->clients, previous, struct client, link);
}

void client_stats(const struct client *client, struct client_stats *stats_r)
{
    const struct session *session = list_last(&client->sessions, struct session, link);

    *stats_r = (struct client_stats){
        .id = client->id,
        .protocol = client->info.protocol,
        .name = client->name,
        .peer = client->peer,
        .user = session != NULL ? session_user(session) : STR(""),
        .opened_ms = client->opened_ms,
        .sessions = client->session_count,
        .consumers = client->consumer_count,
    };
}
