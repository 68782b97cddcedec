/* queue.declare, queue.purge and queue.delete. */
#include "protocol/amqp091/state.h"

#define RANDOM_NAME_CHARACTERS 22

struct str amqp091_name(struct amqp091_call *call, struct str given)
{
    if (given.len == 0 ||
        (memchr(given.ptr, '\n', given.len) == NULL && memchr(given.ptr, '\r', given.len) == NULL))
        return given;

    char *name = arena_alloc(&call->arena, given.len);
    size_t length = 0;

    for (size_t i = 0; i < given.len; i++) {
        if (given.ptr[i] != '\n' && given.ptr[i] != '\r')
            name[length++] = given.ptr[i];
    }
    return str_make(name, length);
}

struct str amqp091_generate_name(struct amqp091_call *call, const char *prefix)
{
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    struct str start = str_from(prefix);
    char *name = arena_alloc(&call->arena, start.len + RANDOM_NAME_CHARACTERS);

    memcpy(name, start.ptr, start.len);
    for (size_t i = 0; i < RANDOM_NAME_CHARACTERS; i++)
        name[start.len + i] = alphabet[random_next(&call->amqp->runtime->random) % (sizeof(alphabet) - 1)];
    return str_make(name, start.len + RANDOM_NAME_CHARACTERS);
}

static bool refuse_locked(struct amqp091_call *call, const struct queue *queue)
{
    return amqp091_fail(call, AMQP091_RESOURCE_LOCKED,
                        "cannot obtain exclusive access to locked " AMQP091_A_QUEUE
                        ". It could be originally declared on another connection or the exclusive property "
                        "value does not match that of the original declaration.",
                        STR_ARG(queue_spec(queue)->name));
}

static bool use_queue(struct amqp091_call *call, struct queue *queue)
{
    struct error error;

    return queue_touch(call->amqp->session, queue, &error) || refuse_locked(call, queue);
}

static bool resolve_name(struct amqp091_call *call, struct str *name)
{
    *name = name->len > 0 ? amqp091_name(call, *name) : call->channel->last_queue;
    return name->ptr != NULL || amqp091_fail(call, AMQP091_NOT_FOUND, "no previously declared queue");
}

struct queue *amqp091_queue_named(struct amqp091_call *call, struct str name)
{
    if (!resolve_name(call, &name))
        return NULL;

    struct queue *queue = queue_find(call->amqp->broker, name);

    if (queue == NULL)
        amqp091_fail(call, AMQP091_NOT_FOUND, "no " AMQP091_A_QUEUE, STR_ARG(name));
    return queue != NULL && use_queue(call, queue) ? queue : NULL;
}

static uint32_t as_count(uint64_t count)
{
    return (uint32_t)MIN(count, UINT32_MAX);
}

uint32_t amqp091_ready_count(const struct queue *queue)
{
    struct queue_stats stats;

    queue_stats(queue, &stats);
    return as_count(stats.messages - stats.delivering - stats.scheduled);
}

static bool reply_declared(struct amqp091_call *call, struct str name, uint32_t messages, uint64_t consumers)
{
    struct str former = call->channel->last_queue;

    call->channel->last_queue = str_dup(name);
    str_free(&former);
    if (amqp091_bit(call, 4))
        return true;

    struct amqp091_frame frame = amqp091_reply_begin(call, AMQP091_QUEUE_DECLARE_OK);

    amqp091_put_short(frame.out, call->channel->last_queue);
    buf_put_u32(frame.out, messages);
    buf_put_u32(frame.out, as_count(consumers));
    amqp091_frame_end(frame);
    return true;
}

static bool reply_with_counts(struct amqp091_call *call, struct str name, const struct queue *queue)
{
    struct queue_stats stats;

    queue_stats(queue, &stats);
    return reply_declared(call, name, amqp091_ready_count(queue), stats.consumers);
}

/* Applications declare whatever they use, so any right to the queue is enough to declare it again. */
static bool may_inspect(struct amqp091_call *call, const struct queue *queue)
{
    enum permission create =
        queue_spec(queue)->durable ? PERMISSION_CREATE_DURABLE_QUEUE : PERMISSION_CREATE_NON_DURABLE_QUEUE;
    enum permission enough[] = {PERMISSION_SEND, PERMISSION_BROWSE, create, PERMISSION_CONSUME};
    struct error error;

    for (size_t i = 0; i < COUNT_OF(enough); i++) {
        if (queue_may(call->amqp->session, enough[i], queue, &error))
            return true;
    }
    return amqp091_fail_with(call, &error);
}

/* One that is given already stays. */
static struct props with_argument(struct amqp091_call *call, struct props given, const char *name,
                                  struct value value)
{
    if (props_get(given, str_from(name)) != NULL)
        return given;

    struct property *items = arena_alloc(&call->arena, (given.count + 1) * sizeof(*items));

    for (size_t i = 0; i < given.count; i++)
        items[i] = given.items[i];
    items[given.count] = (struct property){str_from(name), value};
    return (struct props){items, given.count + 1};
}

/* Publishing creates no queue here, so one that another protocol auto-created must not go again by itself. */
static bool keep(struct amqp091_call *call, struct queue *queue)
{
    const struct queue_spec *spec = queue_spec(queue);
    struct error error;

    if (!spec->auto_created || !queue_policy(queue)->auto_delete ||
        props_get(spec->attributes, STR("auto-delete")) != NULL)
        return true;

    struct props attributes =
        with_argument(call, spec->attributes, "auto-delete", value_integer(VALUE_BOOL, 0));

    return queue_update(call->amqp->session, queue, spec->filter, attributes, &error) ||
           error.code == ERROR_DENIED || amqp091_fail_with(call, &error);
}

static bool redeclare(struct amqp091_call *call, struct str name, struct queue *queue)
{
    const struct queue_spec *spec = queue_spec(queue);
    bool own = props_get(spec->attributes, STR("x-queue-type")) != NULL;

    if (!may_inspect(call, queue) || !use_queue(call, queue))
        return false;
    if (spec->temporary != amqp091_bit(call, 2))
        return refuse_locked(call, queue);
    return amqp091_queue_arguments_match(call, spec, own) && keep(call, queue) &&
           reply_with_counts(call, name, queue);
}

static bool check_quorum(struct amqp091_call *call, const struct queue_spec *spec)
{
    const char *property = spec->transient   ? "auto-delete"
                           : spec->temporary ? "exclusive-owner"
                           : !spec->durable  ? "non-durable"
                                             : NULL;

    if (call->texts[0].len == 0)
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED,
                            "Cannot declare a server-named queue for type rabbit_quorum_queue");
    return property == NULL ||
           amqp091_fail(call, AMQP091_PRECONDITION_FAILED, "invalid property '%s' for " AMQP091_A_QUEUE,
                        property, STR_ARG(spec->name));
}

/* The type is always stated, which also marks the queue as one that a client of this protocol made. */
static struct props complete_arguments(struct amqp091_call *call, bool quorum)
{
    struct props typed = with_argument(call, call->table, "x-queue-type", value_string(STR("classic")));

    return quorum ? typed : with_argument(call, typed, "x-max-priority", value_integer(VALUE_INT, 0));
}

static bool create(struct amqp091_call *call, struct str name)
{
    bool quorum = str_is(props_text(call->table, STR("x-queue-type")), "quorum");
    struct queue_spec spec = {
        .name = name,
        .routing = ROUTING_ANYCAST,
        .durable = amqp091_bit(call, 1),
        .temporary = amqp091_bit(call, 2),
        .transient = amqp091_bit(call, 3),
        .attributes = complete_arguments(call, quorum),
    };
    struct error error;

    if (!amqp091_queue_arguments_check(call, name) || (quorum && !check_quorum(call, &spec)))
        return false;
    return queue_create(call->amqp->session, &spec, &error) != NULL ? reply_declared(call, name, 0, 0)
                                                                    : amqp091_fail_with(call, &error);
}

/* Spring AMQP asks for the bare name to learn of the feature, and servers for a full one to see whether their
 * client still waits. */
static bool declare_direct_reply(struct amqp091_call *call, struct str name)
{
    if (!str_eq(name, STR(AMQP091_DIRECT_REPLY)) && queue_find(call->amqp->broker, name) == NULL)
        return amqp091_fail(call, AMQP091_NOT_FOUND, "no " AMQP091_A_QUEUE, STR_ARG(name));
    return reply_declared(call, name, 0, 1);
}

bool amqp091_queue_declare(struct amqp091_call *call)
{
    struct str name = amqp091_name(call, call->texts[0]);
    struct queue *queue;

    if (str_starts(name, STR(AMQP091_DIRECT_REPLY)))
        return declare_direct_reply(call, name);
    if (amqp091_bit(call, 0)) {
        queue = amqp091_queue_named(call, name);
        return queue != NULL && may_inspect(call, queue) &&
               reply_with_counts(call, name.len > 0 ? name : queue_spec(queue)->name, queue);
    }
    if (name.len == 0)
        return create(call, amqp091_generate_name(call, "amq.gen-"));
    if (str_starts(name, STR("amq.")))
        return amqp091_fail(call, AMQP091_ACCESS_REFUSED,
                            "queue name '%.*s' contains reserved prefix 'amq.*'", STR_ARG(name));
    queue = queue_find(call->amqp->broker, name);
    return queue != NULL ? redeclare(call, name, queue) : create(call, name);
}

static bool reply_removed(struct amqp091_call *call, enum amqp091_method method, uint64_t count, bool no_wait)
{
    if (no_wait)
        return true;

    struct amqp091_frame frame = amqp091_reply_begin(call, method);

    buf_put_u32(frame.out, as_count(count));
    amqp091_frame_end(frame);
    return true;
}

bool amqp091_queue_purge(struct amqp091_call *call)
{
    struct queue *queue = amqp091_queue_named(call, call->texts[0]);
    struct error error;
    uint64_t count;

    if (queue == NULL)
        return false;
    if (!queue_purge(call->amqp->session, queue, &count, &error))
        return amqp091_fail_with(call, &error);
    return reply_removed(call, AMQP091_QUEUE_PURGE_OK, count, amqp091_bit(call, 0));
}

static bool delete_queue(struct amqp091_call *call, struct queue *queue, uint64_t *count_r)
{
    struct str name = queue_spec(queue)->name;
    struct queue_stats stats;
    struct error error;

    queue_stats(queue, &stats);
    *count_r = stats.messages - stats.delivering;
    if (amqp091_bit(call, 1) && *count_r > 0)
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED, AMQP091_A_QUEUE " not empty", STR_ARG(name));
    if (amqp091_bit(call, 0) && stats.consumers > 0)
        return amqp091_fail(call, AMQP091_PRECONDITION_FAILED, AMQP091_A_QUEUE " in use", STR_ARG(name));
    return queue_delete(call->amqp->session, queue, &error) || amqp091_fail_with(call, &error);
}

bool amqp091_queue_delete(struct amqp091_call *call)
{
    struct str name = call->texts[0];
    uint64_t count = 0;

    if (!resolve_name(call, &name))
        return false;

    struct queue *queue = queue_find(call->amqp->broker, name);

    return (queue == NULL || (use_queue(call, queue) && delete_queue(call, queue, &count))) &&
           reply_removed(call, AMQP091_QUEUE_DELETE_OK, count, amqp091_bit(call, 2));
}
