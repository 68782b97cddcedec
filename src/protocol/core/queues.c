/* Queues and addresses: their names, creation and deletion. */
#include "broker/router.h"
#include "message/full_name.h"
#include "protocol/core/channel.h"

#define ROUTING_TYPES_MAX 16

/* The optional fields that end a request for a queue, in their order. */
static const struct {
    struct str name;
    enum core_tag tag;
} tail_fields[] = {
    {STR_INIT("exclusive"), CORE_TAG_BOOL},
    {STR_INIT("last-value"), CORE_TAG_BOOL},
    {STR_INIT("last-value-key"), CORE_TAG_STRING},
    {STR_INIT("non-destructive"), CORE_TAG_BOOL},
    {STR_INIT("consumers-before-dispatch"), CORE_TAG_INT},
    {STR_INIT("delay-before-dispatch"), CORE_TAG_LONG},
    {STR_INIT("group-rebalance"), CORE_TAG_BOOL},
    {STR_INIT("group-buckets"), CORE_TAG_INT},
    {STR_INIT("auto-delete"), CORE_TAG_BOOL},
    {STR_INIT("auto-delete-delay"), CORE_TAG_LONG},
    {STR_INIT("auto-delete-message-count"), CORE_TAG_LONG},
    {STR_INIT("group-first-key"), CORE_TAG_STRING},
    {STR_INIT("ring-size"), CORE_TAG_LONG},
    {STR_INIT("enabled"), CORE_TAG_BOOL},
    {STR_INIT("group-rebalance-pause-dispatch"), CORE_TAG_BOOL},
};

struct creation {
    struct queue_spec spec;
    struct property attributes[COUNT_OF(tail_fields) + 2];
};

struct str core_bare_name(struct core_channel *channel, struct str name, enum routing *routing)
{
    enum routing ignored = ROUTING_UNSET;

    return client_strip_prefix(session_client(channel->session), name, routing != NULL ? routing : &ignored);
}

struct str core_address_part(struct str name)
{
    return full_name_cut(name).address;
}

struct str core_queue_part(struct str name)
{
    struct full_name parts = full_name_cut(name);

    return parts.qualified ? parts.queue : name;
}

struct queue *core_find_queue(struct core_channel *channel, struct str name)
{
    struct queue *queue = queue_find(session_broker(channel->session), core_bare_name(channel, name, NULL));

    if (queue == NULL)
        error_set(&channel->link->error, ERROR_NO_QUEUE, "queue %.*s does not exist", STR_ARG(name));
    return queue;
}

enum core_result core_create_address(struct core_channel *channel, struct reader *reader)
{
    struct core_link *link = channel->link;
    enum routing by_prefix = ROUTING_UNSET;
    struct node_spec spec = {
        .name = core_address_part(core_bare_name(channel, core_read_name(reader, &link->arena), &by_prefix)),
    };
    uint32_t count = read_u32(reader);

    if (count > ROUTING_TYPES_MAX)
        return CORE_MALFORMED;
    for (uint32_t i = 0; i < count; i++)
        spec.routing |= core_routing_from(read_u8(reader));
    link->request.wanted = core_read_bool(reader);
    spec.auto_created = core_read_bool(reader);
    if (reader->failed)
        return CORE_MALFORMED;
    if (by_prefix != ROUTING_UNSET)
        spec.routing = by_prefix;
    /* Clients race to create an address, and do not expect to lose. */
    return core_result_of(node_create(channel->session, &spec, &link->error) != NULL ||
                          link->error.code == ERROR_EXISTS);
}

static void add_attribute(struct creation *creation, struct str name, struct value value)
{
    creation->attributes[creation->spec.attributes.count++] = (struct property){name, value};
    creation->spec.attributes.items = creation->attributes;
}

static void read_optional_attribute(struct creation *creation, struct str name, enum core_tag tag,
                                    struct reader *reader, struct arena *arena)
{
    struct value value;

    if (reader->left == 0 || !core_read_bool(reader))
        return;
    if (tag == CORE_TAG_STRING)
        value = value_string(core_read_name(reader, arena));
    else
        core_read_value(reader, tag, &value);
    add_attribute(creation, name, value);
}

static void read_tail(struct creation *creation, struct reader *reader, struct arena *arena)
{
    for (size_t i = 0; i < COUNT_OF(tail_fields); i++)
        read_optional_attribute(creation, tail_fields[i].name, tail_fields[i].tag, reader, arena);
}

/* The fields that both requests for a queue start with. A prefix sets the routing type. */
static void read_identity(struct core_channel *channel, struct reader *reader, struct queue_spec *spec)
{
    struct arena *arena = &channel->link->arena;

    spec->address = core_address_part(core_bare_name(channel, core_read_name(reader, arena), &spec->routing));
    spec->name = core_queue_part(core_bare_name(channel, core_read_name(reader, arena), NULL));
    spec->filter = core_read_optional_name(reader, arena);
    spec->durable = core_read_bool(reader);
}

static void read_routing(struct reader *reader, struct queue_spec *spec)
{
    enum routing routing = core_routing_from(read_u8(reader));

    if (spec->routing == ROUTING_UNSET)
        spec->routing = routing;
}

enum core_result core_create_queue(struct core_channel *channel, struct reader *reader)
{
    struct core_link *link = channel->link;
    struct creation creation = {0};
    struct queue_spec *spec = &creation.spec;

    read_identity(channel, reader, spec);
    spec->temporary = core_read_bool(reader);
    link->request.wanted = core_read_bool(reader);
    spec->auto_created = core_read_bool(reader);
    read_routing(reader, spec);
    int32_t max_consumers = (int32_t)read_u32(reader);
    bool purge = core_read_bool(reader);

    read_tail(&creation, reader, &link->arena);
    if (reader->failed)
        return CORE_MALFORMED;

    /* These two are never absent: a client without a wish repeats the address's defaults. */
    const struct settings *settings = address_settings(session_broker(channel->session), spec->address);

    if (max_consumers != settings->default_max_consumers)
        add_attribute(&creation, STR("max-consumers"), value_integer(VALUE_INT, max_consumers));
    if (purge != settings->default_purge_on_no_consumers)
        add_attribute(&creation, STR("purge-on-no-consumers"), value_integer(VALUE_BOOL, purge));
    /* After a reconnect, a shared subscription is asked for as if it were a temporary queue. */
    if (!link->request.wanted && spec->temporary && str_starts(spec->name, STR("nonDurable."))) {
        spec->temporary = false;
        spec->transient = true;
    }
    spec->durable &= !spec->temporary;
    return core_result_of(queue_create(channel->session, spec, &link->error) != NULL ||
                          (!link->request.wanted && link->error.code == ERROR_EXISTS));
}

enum core_result core_create_shared_queue(struct core_channel *channel, struct reader *reader)
{
    struct core_link *link = channel->link;
    struct creation creation = {0};
    struct queue_spec *spec = &creation.spec;

    read_identity(channel, reader, spec);
    read_routing(reader, spec);
    link->request.wanted = core_read_bool(reader);
    read_optional_attribute(&creation, STR("max-consumers"), CORE_TAG_INT, reader, &link->arena);
    read_optional_attribute(&creation, STR("purge-on-no-consumers"), CORE_TAG_BOOL, reader, &link->arena);
    read_tail(&creation, reader, &link->arena);
    if (reader->failed)
        return CORE_MALFORMED;
    spec->transient = !spec->durable;

    struct queue *queue = queue_find(session_broker(channel->session), spec->name);

    if (queue == NULL)
        return core_result_of(queue_create(channel->session, spec, &link->error) != NULL);
    if (str_eq(queue_spec(queue)->address, spec->address) && str_eq(queue_spec(queue)->filter, spec->filter))
        return core_result_of(queue_touch(channel->session, queue, &link->error));
    error_set(&link->error, ERROR_MISMATCH, "subscription %.*s exists with another address or filter",
              STR_ARG(spec->name));
    return CORE_FAILED;
}

enum core_result core_delete_queue(struct core_channel *channel, struct reader *reader)
{
    struct core_link *link = channel->link;
    struct str name = core_read_name(reader, &link->arena);
    struct queue_stats stats;

    if (reader->failed)
        return CORE_MALFORMED;
    link->request.wanted = true;

    struct queue *queue = core_find_queue(channel, name);

    if (queue == NULL)
        return CORE_FAILED;
    queue_stats(queue, &stats);
    if (stats.consumers > 0) {
        error_set(&link->error, ERROR_IN_USE, "queue %.*s still has consumers", STR_ARG(name));
        return CORE_FAILED;
    }
    return core_result_of(queue_delete(channel->session, queue, &link->error));
}
