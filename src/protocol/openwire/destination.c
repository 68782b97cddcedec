/* The names that clients give destinations, and the commands that create and delete them. */
#include "broker/router.h"
#include "protocol/openwire/link.h"

#define OPERATION_ADD 0

static struct ow_destination member_of(struct ow_link *link, enum destination_kind kind, struct str name)
{
    enum routing routing = jms_routing_of(kind);

    name = client_strip_prefix(connection_client(link->connection), name, &routing);
    if (routing != jms_routing_of(kind))
        kind = routing == ROUTING_ANYCAST ? DESTINATION_QUEUE : DESTINATION_TOPIC;
    return (struct ow_destination){kind, name};
}

static bool is_listed(const struct ow_members *members, struct ow_destination member)
{
    for (size_t i = 0; i < members->count; i++) {
        if (members->items[i].kind == member.kind && str_eq(members->items[i].name, member.name))
            return true;
    }
    return false;
}

bool ow_split(struct ow_link *link, struct ow_destination destination, struct ow_members *members_r)
{
    struct str rest = ow_narrow_in(&link->arena, destination.name);
    size_t most = 1;

    for (size_t i = 0; i < rest.len; i++)
        most += rest.ptr[i] == ',';
    if (most > OW_COMPOSITE_MAX)
        return error_set(&link->error, ERROR_LIMIT, "a composite destination may have at most %d parts",
                         OW_COMPOSITE_MAX);
    members_r->count = 0;
    members_r->items =
        most > 1 ? arena_alloc(&link->arena, most * sizeof(*members_r->items)) : &members_r->only;
    for (size_t i = 0; i < most; i++) {
        enum destination_kind kind = destination.kind;
        struct str name = rest;

        if (most > 1) {
            str_cut(rest, STR(","), &name, &rest);
            name = jms_strip_prefix(str_trim(name), &kind);
        }

        struct ow_destination member = member_of(link, kind, name);

        if (member.name.len > 0 && !is_listed(members_r, member))
            members_r->items[members_r->count++] = member;
    }
    return members_r->count > 0 || error_set(&link->error, ERROR_NO_ADDRESS, "the destination has no name");
}

static bool fail_missing(struct ow_link *link, struct ow_destination member)
{
    return error_set(&link->error, ERROR_NO_ADDRESS, "%s '%.*s' does not exist",
                     jms_is_temporary(member.kind) ? "temporary destination" : "destination",
                     STR_ARG(member.name));
}

bool ow_check_exists(struct ow_link *link, struct ow_destination member)
{
    struct broker *broker = connection_broker(link->connection);

    return !jms_is_temporary(member.kind) || address_find(broker, member.name) != NULL ||
           fail_missing(link, member);
}

static bool add_destination(struct ow_link *link, struct ow_destination member)
{
    enum routing routing = jms_routing_of(member.kind);

    if (!jms_is_temporary(member.kind))
        return address_prepare(link->session, member.name, &routing, &link->error);
    /* The failover transport restores a command that was unanswered, and then sends it again. */
    if (link->reconnected && address_find(connection_broker(link->connection), member.name) != NULL)
        return true;
    return temporary_create(link->session, member.name, routing, &link->error);
}

static bool delete_unused(struct ow_link *link, struct queue *queue)
{
    struct queue_stats stats;

    queue_stats(queue, &stats);
    if (stats.consumers > 0)
        return error_set(&link->error, ERROR_IN_USE, "'%.*s' still has a consumer",
                         STR_ARG(queue_spec(queue)->name));
    return queue_delete(link->session, queue, &link->error);
}

static bool remove_destination(struct ow_link *link, struct ow_destination member)
{
    struct broker *broker = connection_broker(link->connection);
    bool anycast = jms_routing_of(member.kind) == ROUTING_ANYCAST;
    struct queue *queue = anycast ? queue_find(broker, member.name) : NULL;
    struct node *topic = anycast ? NULL : address_find(broker, member.name);

    if (queue != NULL)
        return delete_unused(link, queue);
    if (topic != NULL)
        return node_delete(link->session, topic, node_spec(topic)->temporary, &link->error);
    return jms_is_temporary(member.kind) || fail_missing(link, member);
}

enum ow_result ow_change_destination(struct ow_link *link, struct reader *reader)
{
    ow_read_id(reader, OW_CONNECTION_ID);

    struct ow_destination destination = ow_read_destination(reader);
    bool adds = read_u8(reader) == OPERATION_ADD;
    struct ow_members members;

    if (reader->failed || destination.kind == DESTINATION_UNKNOWN)
        return OW_MALFORMED;
    if (!ow_split(link, destination, &members))
        return OW_FAILED;
    for (size_t i = 0; i < members.count; i++) {
        if (!(adds ? add_destination : remove_destination)(link, members.items[i]))
            return OW_FAILED;
    }
    return OW_DONE;
}

/* The command names a client id too, but a client may only end its own subscriptions. */
enum ow_result ow_unsubscribe(struct ow_link *link, struct reader *reader)
{
    ow_read_id(reader, OW_CONNECTION_ID);

    struct str name = ow_narrow_in(&link->arena, ow_read_string(reader));

    if (reader->failed)
        return OW_MALFORMED;
    link->scratch.len = 0;
    subscription_put_name(&link->scratch, client_name(connection_client(link->connection)), name, true);

    struct queue *queue = queue_find(connection_broker(link->connection), buf_str(&link->scratch));

    if (queue == NULL || queue_spec(queue)->routing != ROUTING_MULTICAST) {
        error_set(&link->error, ERROR_NO_QUEUE, "there is no durable subscription '%.*s'", STR_ARG(name));
        return OW_FAILED;
    }
    return ow_result_of(delete_unused(link, queue));
}
