/* Finds the queues that a consumer draws on. As in Classic, a wildcard on queues takes from each queue that
 * fits it, where one on topics is a single subscription. */
#include "message/filter.h"
#include "protocol/openwire/consumer.h"

#define DISCOVERY_PERIOD_MS 100

struct ow_discovery {
    struct ow_consumer *consumer;
    struct trie patterns;
    struct trie_item *items;
    size_t count;
    struct idmap named; /* queues that the destination also names outright */
    uint64_t last_queue;
    struct timer timer;
};

static const struct wildcards *syntax_of(const struct ow_consumer *consumer)
{
    return &broker_config(connection_broker(consumer->link->connection))->wildcards;
}

/* Puts the broker's wildcards for Classic's, where they are whole words. Returns whether there were any. */
static bool translate_wildcards(struct ow_consumer *consumer, struct str *name)
{
    const struct wildcards *syntax = syntax_of(consumer);
    struct str copy = arena_str(&consumer->link->arena, *name);
    char *text = (char *)copy.ptr;
    bool wild = false;

    for (size_t i = 0; i < copy.len; i++) {
        bool whole = (i == 0 || text[i - 1] == syntax->delimiter) &&
                     (i + 1 == copy.len || text[i + 1] == syntax->delimiter);

        if (whole && (text[i] == '>' || text[i] == '*')) {
            text[i] = (char)(text[i] == '>' ? syntax->any_words : syntax->single_word);
            wild = true;
        }
    }
    *name = copy;
    return wild;
}

static bool source_open(struct ow_consumer *consumer, struct queue *queue, struct ow_destination destination,
                        struct str filter, bool wild)
{
    struct ow_link *link = consumer->link;
    struct ow_source *source = xcalloc(1, sizeof(*source));
    struct consumer_options options = consumer->options;

    options.filter = filter;
    source->consumer = consumer_open(link->session, queue, &options, &ow_consumer_ops, source, &link->error);
    if (source->consumer == NULL) {
        free(source);
        return false;
    }
    source->owner = consumer;
    source->destination = (struct ow_destination){destination.kind, str_dup(destination.name)};
    source->wild = wild;
    list_append(&consumer->sources, &source->link);
    return true;
}

static void source_free(struct ow_source *source)
{
    source->owner->draining -= source->draining;
    list_remove(&source->link);
    list_remove(&source->starved);
    str_free(&source->destination.name);
    free(source);
}

void ow_source_close(struct ow_source *source, enum outcome outcome)
{
    consumer_close(&source->consumer, outcome);
    source_free(source);
}

static void note_match(struct trie_item *item, void *context)
{
    (void)item;
    *(bool *)context = true;
}

static bool is_wanted(struct ow_discovery *discovery, const struct queue *queue)
{
    const struct queue_spec *spec = queue_spec(queue);
    bool fits = false;

    if (spec->routing != ROUTING_ANYCAST || spec->temporary || !ow_name_is_readable(spec->name) ||
        name_is_wild(&discovery->patterns.syntax, spec->name) ||
        idmap_get(&discovery->named, queue_id(queue)) != NULL)
        return false;
    trie_match(&discovery->patterns, spec->name, note_match, &fits);
    return fits;
}

/* A queue that refuses the consumer, as for want of a permission, is left out. */
void ow_sources_discover(struct ow_consumer *consumer)
{
    struct ow_discovery *discovery = consumer->discovery;
    struct broker *broker = connection_broker(consumer->link->connection);
    struct queue *queue;

    while (discovery != NULL && (queue = queue_next(broker, discovery->last_queue)) != NULL) {
        struct ow_destination destination = {DESTINATION_QUEUE, queue_spec(queue)->name};

        discovery->last_queue = queue_id(queue);
        if (is_wanted(discovery, queue))
            source_open(consumer, queue, destination, consumer->options.filter, true);
    }
}

static void discover_regularly(struct timer *timer)
{
    struct ow_consumer *consumer = CONTAINER_OF(timer, struct ow_discovery, timer)->consumer;
    struct runtime *runtime = connection_runtime(consumer->link->connection);

    ow_sources_discover(consumer);
    if (!consumer->options.browse)
        timer_start(runtime, timer, runtime->now_ms + DISCOVERY_PERIOD_MS, discover_regularly);
}

static bool add_pattern(struct ow_consumer *consumer, struct str pattern, size_t most)
{
    struct ow_discovery *discovery = consumer->discovery;

    if (pattern.len > NAME_BYTES_MAX)
        return error_set(&consumer->link->error, ERROR_LIMIT, "a wildcard may have at most %d bytes",
                         NAME_BYTES_MAX);
    if (discovery == NULL) {
        discovery = consumer->discovery = xcalloc(1, sizeof(*discovery));
        discovery->consumer = consumer;
        discovery->patterns.syntax = *syntax_of(consumer);
        discovery->items = xcalloc(most, sizeof(*discovery->items));
    }
    trie_add(&discovery->patterns, pattern, &discovery->items[discovery->count++]);
    return true;
}

/* The selector is checked here, since no queue may fit for a long time. */
static bool start_discovery(struct ow_consumer *consumer)
{
    if (!filter_check(consumer->options.filter, &consumer->link->error))
        return false;
    list_each (source, &consumer->sources, struct ow_source, link)
        idmap_put(&consumer->discovery->named, queue_id(consumer_queue(source->consumer)), source);
    discover_regularly(&consumer->discovery->timer);
    return true;
}

static bool subscribe(struct ow_consumer *consumer, const struct ow_wish *wish, struct ow_destination member,
                      bool wild)
{
    struct ow_link *link = consumer->link;
    struct str client_id = client_name(connection_client(link->connection));
    struct subscription subscription = {.destination = member.name,
                                        .routing = jms_routing_of(member.kind),
                                        .filter = consumer->options.filter};
    struct buf queue_name = {0};
    struct buf selector = {0};
    struct str filter;

    if (subscription.routing == ROUTING_MULTICAST && wish->no_local) {
        filter_put_no_local(&selector, subscription.filter, client_id);
        subscription.filter = buf_str(&selector);
    }
    if (subscription.routing == ROUTING_MULTICAST && wish->subscription.len > 0) {
        subscription_put_name(&queue_name, client_id, wish->subscription, true);
        subscription.queue_name = buf_str(&queue_name);
        subscription.durable = true;
    }

    struct queue *queue = queue_for_subscription(link->session, &subscription, &filter, &link->error);
    bool opened = queue != NULL && source_open(consumer, queue, member, filter, wild);

    buf_free(&queue_name);
    buf_free(&selector);
    return opened;
}

static bool open_member(struct ow_consumer *consumer, const struct ow_wish *wish,
                        struct ow_destination member, size_t member_count)
{
    if (jms_is_temporary(member.kind))
        return ow_check_exists(consumer->link, member) && subscribe(consumer, wish, member, false);
    if (translate_wildcards(consumer, &member.name) && member.kind == DESTINATION_QUEUE)
        return add_pattern(consumer, member.name, member_count);
    return subscribe(consumer, wish, member,
                     member.kind == DESTINATION_TOPIC && name_is_wild(syntax_of(consumer), member.name));
}

bool ow_sources_open(struct ow_consumer *consumer, const struct ow_wish *wish)
{
    struct ow_link *link = consumer->link;
    struct ow_members members;

    if (!ow_split(link, wish->destination, &members))
        return false;
    if (members.count > 1 && wish->subscription.len > 0)
        return error_set(&link->error, ERROR_UNSUPPORTED, "a durable subscription can have only one topic");
    for (size_t i = 0; i < members.count; i++) {
        if (!ow_advisory_note(consumer, members.items[i]) &&
            !open_member(consumer, wish, members.items[i], members.count))
            return false;
    }
    return consumer->discovery == NULL || start_discovery(consumer);
}

void ow_sources_free(struct ow_consumer *consumer)
{
    struct ow_discovery *discovery = consumer->discovery;

    for (struct ow_source *source; (source = list_pop(&consumer->sources, struct ow_source, link)) != NULL;)
        source_free(source);
    if (discovery == NULL)
        return;
    timer_stop(connection_runtime(consumer->link->connection), &discovery->timer);
    for (size_t i = 0; i < discovery->count; i++)
        trie_remove(&discovery->patterns, &discovery->items[i]);
    idmap_free(&discovery->named);
    free(discovery->items);
    free(discovery);
    consumer->discovery = NULL;
}
