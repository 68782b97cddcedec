/* What a destination means: as in Artemis, and with rabbitmq-destinations as in RabbitMQ too. */
#include "base/uuid.h"
#include "broker/router.h"
#include "message/full_name.h"
#include "protocol/jms.h"
#include "protocol/stomp/state.h"

#include <ctype.h>

/* The headers that describe a queue, as RabbitMQ's arguments of the same names do. */
static const struct {
    struct str name;
    enum value_type type;
} queue_headers[] = {
    {STR_INIT("x-queue-type"), VALUE_STRING},
    {STR_INIT("x-message-ttl"), VALUE_LONG},
    {STR_INIT("x-expires"), VALUE_LONG},
    {STR_INIT("x-max-length"), VALUE_LONG},
    {STR_INIT("x-max-length-bytes"), VALUE_LONG},
    {STR_INIT("x-overflow"), VALUE_STRING},
    {STR_INIT("x-max-priority"), VALUE_LONG},
    {STR_INIT("x-single-active-consumer"), VALUE_BOOL},
    {STR_INIT("x-delivery-limit"), VALUE_LONG},
    {STR_INIT("x-dead-letter-exchange"), VALUE_STRING},
    {STR_INIT("x-dead-letter-routing-key"), VALUE_STRING},
};

struct arguments {
    struct property items[COUNT_OF(queue_headers)];
    struct props props;
};

static bool take_prefix(struct stomp_destination *destination, struct str prefix)
{
    if (!str_starts(destination->name, prefix))
        return false;
    destination->prefix = prefix;
    destination->name = str_skip(destination->name, prefix.len);
    return true;
}

static void parse_rabbitmq(struct stomp_destination *destination)
{
    if (take_prefix(destination, STR("/queue/"))) {
        destination->routing = ROUTING_ANYCAST;
    } else if (take_prefix(destination, STR("/amq/queue/"))) {
        destination->target = STOMP_TO_QUEUE;
    } else if (take_prefix(destination, STR("/topic/"))) {
        destination->target = STOMP_TO_EXCHANGE;
        destination->exchange = STR("amq.topic");
    } else if (take_prefix(destination, STR("/exchange/"))) {
        destination->target = STOMP_TO_EXCHANGE;
        str_cut(destination->name, STR("/"), &destination->exchange, &destination->name);
    }
}

/* The acceptor's own prefixes come first. */
static struct stomp_destination parse_prefix(const struct stomp *stomp, struct str text)
{
    struct stomp_destination destination = {0};

    destination.name = client_strip_prefix(connection_client(stomp->connection), text, &destination.routing);
    destination.prefix = str_make(text.ptr, text.len - destination.name.len);
    if (destination.prefix.len == 0 && stomp_like_rabbitmq(stomp))
        parse_rabbitmq(&destination);
    return destination;
}

/* For a name that is no address, Artemis creates a multicast address, where an untyped message finds no queue
 * and is gone. That stays, since subscribers rely on it, unless the name is a queue's or the file has asked
 * for RabbitMQ's ways. */
static void resolve_name(const struct stomp *stomp, struct stomp_destination *destination)
{
    if (destination->target != STOMP_TO_ADDRESS || destination->routing == ROUTING_MULTICAST ||
        address_find(stomp->broker, destination->name) != NULL || full_name_cut(destination->name).qualified)
        return;
    if (queue_find(stomp->broker, destination->name) != NULL) {
        destination->target = STOMP_TO_QUEUE;
        return;
    }
    destination->is_new = true;
    if (stomp_like_rabbitmq(stomp))
        destination->routing = ROUTING_ANYCAST;
}

bool stomp_destination_parse(struct stomp *stomp, struct str type_header,
                             struct stomp_destination *destination_r, struct error *error)
{
    struct str type = stomp_header(&stomp->frame, type_header);
    struct str text;

    if (!stomp_header_required(&stomp->frame, STR("destination"), &text, error))
        return false;
    *destination_r = parse_prefix(stomp, text);
    if (destination_r->name.len == 0 && destination_r->target != STOMP_TO_EXCHANGE)
        return error_set(error, ERROR_INVALID, "the destination %.*s has no name after its prefix",
                         STR_ARG(text));
    if (type.ptr != NULL) {
        if (!str_is_nocase(type, "ANYCAST") && !str_is_nocase(type, "MULTICAST"))
            return error_set(error, ERROR_INVALID, "%.*s must be ANYCAST or MULTICAST, not \"%.*s\"",
                             STR_ARG(type_header), STR_ARG(str_shorten(type, 100)));
        destination_r->routing = str_is_nocase(type, "ANYCAST") ? ROUTING_ANYCAST : ROUTING_MULTICAST;
    }
    resolve_name(stomp, destination_r);
    if (destination_r->target == STOMP_TO_QUEUE && queue_find(stomp->broker, destination_r->name) == NULL)
        return error_set(error, ERROR_NO_QUEUE, "there is no queue %.*s", STR_ARG(destination_r->name));
    return true;
}

/* Typed, so that an AMQP 0-9-1 client finds its own arguments equal to them. */
static bool read_arguments(const struct stomp_frame *frame, struct arguments *arguments, struct error *error)
{
    arguments->props = (struct props){arguments->items, 0};
    for (size_t i = 0; i < COUNT_OF(queue_headers); i++) {
        struct str name = queue_headers[i].name;
        struct value value = value_string(stomp_header(frame, name));

        if (value.bytes.ptr == NULL)
            continue;
        if (queue_headers[i].type == VALUE_BOOL) {
            value = value_integer(VALUE_BOOL, stomp_header_bool(frame, name, false));
        } else if (queue_headers[i].type == VALUE_LONG) {
            value = value_integer(VALUE_LONG, 0);
            if (!stomp_header_int(frame, name, -1, &value.integer, error))
                return false;
        }
        arguments->items[arguments->props.count++] = (struct property){name, value};
    }
    return true;
}

static bool same_by_value(const struct value *wished, const struct value *actual)
{
    int64_t integer;
    bool boolean;

    if (wished->type == VALUE_LONG)
        return value_to_int(actual, &integer) && integer == wished->integer;
    if (wished->type == VALUE_BOOL)
        return value_to_bool(actual, &boolean) && boolean == (wished->integer != 0);
    return value_equal(wished, actual);
}

static bool refuse_argument(const struct queue *queue, const struct property *wished,
                            const struct value *actual, struct error *error)
{
    struct buf text = {0};

    value_format(&text, &wished->value);
    buf_put_str(&text, actual != NULL ? STR(", but it has ") : STR(", but it has none"));
    if (actual != NULL)
        value_format(&text, actual);
    error_set(error, ERROR_MISMATCH, "the queue %.*s was asked for with %.*s %.*s",
              STR_ARG(queue_spec(queue)->name), STR_ARG(wished->name), STR_ARG(buf_str(&text)));
    buf_free(&text);
    return false;
}

/* Only what the frame states is compared. A queue without a type fits either, since both are the same here.
 */
static bool compare_arguments(struct stomp *stomp, const struct queue *queue, struct props wished,
                              struct error *error)
{
    bool sending = str_eq(stomp->frame.command, STR("SEND"));

    for (size_t i = 0; i < wished.count; i++) {
        const struct property *item = &wished.items[i];
        const struct value *actual = props_get(queue_spec(queue)->attributes, item->name);

        if (actual != NULL ? same_by_value(&item->value, actual)
                           : !stomp_like_rabbitmq(stomp) || str_eq(item->name, STR("x-queue-type")))
            continue;
        /* The refusal tells what the queue has, which is not for everyone to learn. */
        return queue_may(stomp->session, sending ? PERMISSION_SEND : PERMISSION_CONSUME, queue, error) &&
               refuse_argument(queue, item, actual, error);
    }
    return true;
}

/* RabbitMQ's defaults differ: a queue lasts, and a subscription to an exchange does not. */
static struct queue *create_queue(struct stomp *stomp, struct str name, struct props arguments, bool lasting,
                                  struct error *error)
{
    const struct stomp_frame *frame = &stomp->frame;
    struct queue_spec spec = {
        .name = name,
        .routing = ROUTING_ANYCAST,
        .temporary = stomp_header_bool(frame, STR("exclusive"), false),
        .transient = stomp_header_bool(frame, STR("auto-delete"), !lasting),
        .attributes = arguments,
    };

    spec.durable = !spec.temporary && stomp_header_bool(frame, STR("durable"), lasting);
    return queue_create(stomp->session, &spec, error);
}

bool stomp_destination_declare(struct stomp *stomp, const struct stomp_destination *destination,
                               struct error *error)
{
    struct arguments arguments;

    if (destination->target == STOMP_TO_EXCHANGE || destination->routing == ROUTING_MULTICAST)
        return true;
    if (!read_arguments(&stomp->frame, &arguments, error))
        return false;
    if (destination->is_new && stomp_like_rabbitmq(stomp) &&
        address_settings(stomp->broker, destination->name)->auto_create_queues)
        return create_queue(stomp, destination->name, arguments.props, true, error) != NULL;

    struct queue *queue = arguments.props.count > 0 ? queue_find(stomp->broker, destination->name) : NULL;

    return queue == NULL || compare_arguments(stomp, queue, arguments.props, error);
}

bool stomp_exchange_queue_lasts(const struct stomp_frame *frame)
{
    return stomp_header_bool(frame, STR("durable"), stomp_header_bool(frame, STR("persistent"), false));
}

/* A queue's address has the same name, which must not read as a pattern or as address::queue. */
static void put_escaped(struct buf *name, struct str text)
{
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.ptr[i];

        if (isalnum(c) || c == '_' || c >= 0x80)
            buf_put_u8(name, c);
        else
            buf_printf(name, "%%%02X", c);
    }
}

static void put_queue_name(struct stomp *stomp, const struct stomp_destination *destination, struct str id,
                           struct buf *name)
{
    struct str chosen = stomp_header(&stomp->frame, STR("x-queue-name"));
    const struct str parts[] = {id, destination->exchange, destination->name};
    char uuid[UUID_TEXT_SIZE];

    if (chosen.len > 0) {
        buf_put_str(name, chosen);
        return;
    }
    buf_put_str(name, STR("stomp-subscription"));
    if (!stomp_exchange_queue_lasts(&stomp->frame)) {
        buf_printf(name, "-%s", uuid_generate(&connection_runtime(stomp->connection)->random, uuid).ptr);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        buf_put_u8(name, '-');
        put_escaped(name, parts[i]);
    }
}

struct queue *stomp_exchange_queue(struct stomp *stomp, const struct stomp_destination *destination,
                                   struct str id, struct error *error)
{
    struct binding_spec binding = {.key = destination->name};
    struct arguments arguments;
    struct error ignored;

    if (exchange_find(stomp->broker, destination->exchange) == NULL) {
        error_set(error, ERROR_NOT_FOUND, "there is no exchange \"%.*s\"", STR_ARG(destination->exchange));
        return NULL;
    }
    if (!read_arguments(&stomp->frame, &arguments, error))
        return NULL;
    stomp->scratch.len = 0;
    put_queue_name(stomp, destination, id, &stomp->scratch);

    struct queue *existing = queue_find(stomp->broker, buf_str(&stomp->scratch));

    if (existing != NULL && !compare_arguments(stomp, existing, arguments.props, error))
        return NULL;
    binding.queue = existing != NULL ? existing
                                     : create_queue(stomp, buf_str(&stomp->scratch), arguments.props,
                                                    stomp_exchange_queue_lasts(&stomp->frame), error);
    binding.source = exchange_find(stomp->broker, destination->exchange);
    if (binding.queue == NULL || binding_add(stomp->session, &binding, error))
        return binding.queue;
    if (existing == NULL)
        queue_delete(stomp->session, binding.queue, &ignored);
    return NULL;
}

void stomp_reply_to_parse(const struct stomp *stomp, struct str header, struct content *content)
{
    struct stomp_destination destination = parse_prefix(stomp, header);

    /* No other protocol can name an exchange here, so that stays as it was written. */
    if (destination.target == STOMP_TO_EXCHANGE) {
        content->reply_to = header;
        return;
    }
    if (destination.prefix.len == 0 && take_prefix(&destination, STR("topic://")))
        destination.routing = ROUTING_MULTICAST;
    else if (destination.prefix.len == 0)
        take_prefix(&destination, STR("queue://"));
    content->reply_to = destination.name;
    if (destination.prefix.len > 0)
        content->reply_kind =
            destination.routing == ROUTING_MULTICAST ? DESTINATION_TOPIC : DESTINATION_QUEUE;
}

struct str stomp_reply_to_prefix(const struct stomp *stomp, const struct content *content)
{
    const struct acceptor_config *acceptor = client_acceptor(connection_client(stomp->connection));
    bool topic = jms_routing_of(content->reply_kind) == ROUTING_MULTICAST;

    if (content->reply_kind == DESTINATION_UNKNOWN || acceptor == NULL)
        return STR("");

    struct names prefixes = topic ? acceptor->multicast_prefixes : acceptor->anycast_prefixes;

    if (prefixes.count > 0)
        return prefixes.items[0];
    return !topic && stomp_like_rabbitmq(stomp) ? STR("/queue/") : STR("");
}
