#include "broker/internal.h"

#define SCAN_STEPS_A_TURN 512

struct scan {
    struct queue *queue;
    struct list queue_link;
    struct list run_link;
    const struct scan_ops *ops;
    void *context;
    struct filter *filter;
    bool only_waiting;
    uint64_t key; /* the next to look at */
    uint64_t last_keys[PRIORITY_COUNT];
    bool paused; /* or done */
    bool visiting;
    bool closed;
};

static void scan_wake(struct scan *scan)
{
    if (!scan->paused && !list_linked(&scan->run_link))
        list_append(&scan->queue->broker->running_scans, &scan->run_link);
}

void scans_wake(struct queue *queue)
{
    list_each (scan, &queue->scans, struct scan, queue_link)
        scan_wake(scan);
}

struct scan *scan_open(struct queue *queue, const struct scan_options *options, const struct scan_ops *ops,
                       void *context, struct error *error)
{
    struct filter *filter;

    if (!filter_compile(options->filter, &filter, error))
        return NULL;

    struct scan *scan = xmalloc(sizeof(*scan));

    *scan = (struct scan){.queue = queue,
                          .ops = ops,
                          .context = context,
                          .filter = filter,
                          .only_waiting = options->only_waiting};
    for (unsigned level = 0; level < PRIORITY_COUNT; level++)
        scan->last_keys[level] = queue->levels[level].last_key;
    queue->refs++;
    list_append(&queue->scans, &scan->queue_link);
    scan_wake(scan);
    return scan;
}

void scan_resume(struct scan *scan)
{
    scan->paused = false;
    scan_wake(scan);
}

static void scan_free(struct scan *scan)
{
    list_remove(&scan->queue_link);
    list_remove(&scan->run_link);
    filter_free(&scan->filter);
    queue_unref(scan->queue);
    free(scan);
}

void scan_close(struct scan **scan_pointer)
{
    struct scan *scan = *scan_pointer;

    *scan_pointer = NULL;
    if (scan != NULL && scan->visiting)
        scan->closed = true;
    else if (scan != NULL)
        scan_free(scan);
}

static struct entry *scan_next(struct scan *scan)
{
    struct queue *queue = scan->queue;

    for (unsigned level; (level = key_level(scan->key)) < PRIORITY_COUNT;
         scan->key = level_start(level + 1)) {
        struct entry *entry = entry_of(tree_ceiling(&queue->waiting, scan->key));
        struct entry *ready =
            scan->only_waiting
                ? NULL
                : queue_first_ready(queue, level, (struct cursor){scan->key, scan->key}, false);

        if (ready != NULL && (entry == NULL || ready->node.key < entry->node.key))
            entry = ready;
        if (entry != NULL && entry->node.key <= scan->last_keys[level])
            return entry;
    }
    return NULL;
}

static void scan_visit(struct scan *scan, struct entry *entry)
{
    struct queue *queue = scan->queue;
    const struct runtime *runtime = queue->broker->runtime;
    struct scanned scanned = {message_ref(entry->message), entry->deliveries, entry->failures, 0};

    if (entry->place == PLACE_WAITING)
        scanned.due_ms = add_saturating(runtime->wall_ms, entry->due.key - runtime->now_ms);
    scan->key = entry->node.key + 1;
    if (scan->filter == NULL ||
        filter_matches_counting(scan->filter, scanned.message, &scan->queue->broker->filter_work)) {
        scan->visiting = true;
        scan->paused = scan->ops->visit(scan->context, scan, &scanned) == SCAN_PAUSE;
        scan->visiting = false;
        entry = queue_find_entry(queue, scan_key(scan));
    }
    message_unref(&scanned.message);
    if (entry != NULL && entry->message != NULL)
        cache_pass(queue, entry);
}

static void scan_finish(struct scan *scan)
{
    const struct queue *queue = scan->queue;
    struct error error;

    if (queue->address == NULL)
        error_set(&error, ERROR_NO_QUEUE, "queue '%.*s' was deleted", STR_ARG(queue->spec.name));
    else if (queue->damage != NULL)
        error_set(&error, ERROR_DAMAGED, "queue '%.*s': %s", STR_ARG(queue->spec.name), queue->damage);
    scan->paused = true;
    list_remove(&scan->run_link);
    scan->ops->done(scan->context, queue->address == NULL || queue->damage != NULL ? &error : NULL);
}

static void scan_run(struct scan *scan)
{
    struct queue *queue = scan->queue;

    queue->broker->filter_work = 0;
    for (int left = SCAN_STEPS_A_TURN;
         left > 0 && !scan->paused && queue->broker->filter_work < FILTER_WORK_A_TURN; left--) {
        struct entry *entry = queue->address != NULL && queue->damage == NULL ? scan_next(scan) : NULL;

        if (entry == NULL) {
            scan_finish(scan);
            return;
        }
        if (!load_entry(queue, entry))
            return;
        scan_visit(scan, entry);
        if (scan->closed) {
            scan_free(scan);
            return;
        }
    }
    if (store_busy(queue->broker->store) && queue->address != NULL)
        queue_await_sync(queue, store_ticket(queue->broker->store));
    else
        scan_wake(scan);
}

void scans_run(struct broker *broker)
{
    struct list running;

    list_init(&running);
    list_splice(&running, &broker->running_scans);
    for (struct scan *scan; (scan = list_pop(&running, struct scan, run_link)) != NULL;)
        scan_run(scan);
}

uint64_t scan_key(const struct scan *scan)
{
    return scan->key - 1;
}

static struct entry *scan_entry(const struct scan *scan)
{
    struct entry *entry = queue_find_entry(scan->queue, scan_key(scan));

    ASSERT(scan->visiting && entry != NULL && entry->message != NULL);
    return entry;
}

void scan_remove(struct scan *scan)
{
    entry_remove(scan->queue, scan_entry(scan));
}

void scan_release(struct scan *scan)
{
    struct entry *entry = scan_entry(scan);

    if (entry->place != PLACE_WAITING)
        return;
    journal_state(scan->queue, entry, 0);
    entry_end_wait(scan->queue, entry);
}

void scan_dead_letter(struct scan *scan, enum cause cause)
{
    dead_letter(scan->queue, scan_entry(scan), cause, NULL, cause == CAUSE_EXPIRED);
}

/* Takes over the reference to `message`, which is what the entry's message becomes. */
static bool transfer(struct scan *scan, struct queue *target, struct message *message, bool replayed,
                     struct error *error)
{
    bool moved = false;

    if (target == scan->queue) {
        error_set(error, ERROR_INVALID, "the message is in queue '%.*s' already", STR_ARG(target->spec.name));
    } else if (address_fullness(target->address, target) != FULL_PAGE || queue_refuses(target, message)) {
        error_set(error, ERROR_FULL, "queue '%.*s' is full", STR_ARG(target->spec.name));
    } else {
        struct arrival arrival = arrival_make(target, message, 0);

        arrival.entry->replayed = replayed;
        queue_admit(target, &arrival);
        scan_remove(scan);
        moved = true;
    }
    message_unref(&message);
    return moved;
}

bool scan_move(struct scan *scan, struct queue *target, struct error *error)
{
    struct message *message = scan_entry(scan)->message;
    struct headers headers = message->headers;

    headers.address = target->spec.address;
    headers.exchange = STR("");
    headers.routing = target->spec.routing;
    headers.arrived_ms = target->broker->runtime->wall_ms;
    return transfer(scan, target, message_derive(message, &headers, &message->overlay), false, error);
}

static struct str text_property(struct message *message, const char *name)
{
    const struct value *value = message_property(message, str_from(name));

    return value != NULL && value_is_text(value) ? value->bytes : STR("");
}

static struct queue *origin_queue(struct session *session, struct message *message, struct error *error)
{
    struct queue_spec spec = {.name = text_property(message, PROPERTY_ORIG_QUEUE),
                              .address = text_property(message, PROPERTY_ORIG_ADDRESS),
                              .durable = true,
                              .auto_created = true};
    int64_t anycast;

    /* What no queue took has only an address. */
    if (spec.name.len == 0 && str_is(text_property(message, PROPERTY_CAUSE), cause_name(CAUSE_UNROUTABLE)))
        spec.name = spec.address;
    if (spec.name.len == 0) {
        error_set(error, ERROR_NOT_FOUND,
                  "the message is no dead letter: it names no queue that it came from");
        return NULL;
    }

    struct queue *queue = map_get(&session_broker(session)->queues, spec.name);

    if (queue != NULL)
        return queue_may(session, PERMISSION_SEND, queue, error) ? queue : NULL;
    if (!value_to_int(message_property(message, STR(PROPERTY_ORIG_ROUTING_TYPE)), &anycast))
        anycast = str_eq(spec.name, spec.address);
    spec.routing = anycast ? ROUTING_ANYCAST : ROUTING_MULTICAST;
    return session_may(session, PERMISSION_SEND, spec.address, spec.name, error)
               ? queue_create(session, &spec, error)
               : NULL;
}

bool scan_retry(struct scan *scan, struct session *session, struct error *error)
{
    struct message *message = scan_entry(scan)->message;
    struct queue *target = origin_queue(session, message, error);

    return target != NULL &&
           transfer(scan, target, letter_for_replay(target->broker, message, target, session_user(session)),
                    true, error);
}
