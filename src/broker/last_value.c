/* Last-value queues: a message replaces the one before it with the same name. The index is not stored; a scan
 * builds it again after a restart, and dispatch waits for that. */
#include "broker/internal.h"

#define ARRIVED UINT64_MAX

struct last_value {
    struct str name;
    uint64_t key;
    uint64_t message_id; /* if the scan found it; else ARRIVED */
};

struct str last_value_of(const struct queue *queue, struct message *message)
{
    struct str key =
        queue->policy.last_value_key.len > 0 ? queue->policy.last_value_key : STR("_AMQ_LVQ_NAME");
    const struct value *value = message_property(message, key);

    if (value == NULL || value->type == VALUE_NULL || value->type > VALUE_UUID)
        return (struct str){0};
    if (value->type < VALUE_STRING)
        return str_make(&value->integer, sizeof(value->integer));
    return value->bytes.len > 0 ? value->bytes : STR("");
}

static void note(struct queue *queue, struct str name, uint64_t key, uint64_t message_id)
{
    struct last_value *latest = map_get(&queue->last_values, name);

    if (latest == NULL) {
        latest = xmalloc(sizeof(*latest));
        *latest = (struct last_value){str_dup(name), key, message_id};
        map_put(&queue->last_values, latest->name, latest);
        return;
    }

    uint64_t replaced = latest->key;

    /* While the index is rebuilt, newer messages may have got here first: by arriving, or by priority. */
    if (message_id < latest->message_id &&
        (latest->message_id == ARRIVED || key_level(key) != key_level(replaced)))
        replaced = key;
    else
        *latest = (struct last_value){latest->name, key, message_id};

    struct entry *entry = replaced != latest->key ? queue_find_entry(queue, replaced) : NULL;

    if (entry != NULL)
        entry_remove(queue, entry);
}

void last_value_note(struct queue *queue, struct str name, uint64_t key)
{
    note(queue, name, key, ARRIVED);
}

static struct last_value *latest_for(const struct queue *queue, const struct entry *entry)
{
    struct str name = entry->message != NULL ? last_value_of(queue, entry->message) : (struct str){0};

    return name.ptr != NULL ? map_get(&queue->last_values, name) : NULL;
}

/* It was replaced while a consumer held it. A scheduled message takes no part until it is due. */
bool last_value_outdated(const struct queue *queue, const struct entry *entry)
{
    if (entry->place != PLACE_RETURNED || (entry->overdue && entry->deliveries == 0))
        return false;

    const struct last_value *latest = latest_for(queue, entry);

    return latest != NULL && latest->key > entry->node.key;
}

static void last_value_free(struct last_value *latest)
{
    str_free(&latest->name);
    free(latest);
}

void last_value_forget(struct queue *queue, const struct entry *entry)
{
    struct last_value *latest = latest_for(queue, entry);

    if (latest != NULL && latest->key == entry->node.key)
        last_value_free(map_remove(&queue->last_values, latest->name));
}

static enum scan_step index_message(void *context, struct scan *scan, const struct scanned *scanned)
{
    struct queue *queue = context;
    struct str name = last_value_of(queue, scanned->message);

    if (name.ptr != NULL && (scanned->due_ms == 0 || scanned->deliveries > 0))
        note(queue, name, scan_key(scan), scanned->message->id);
    return SCAN_CONTINUE;
}

static void index_done(void *context, const struct error *error)
{
    struct queue *queue = context;

    (void)error;
    queue_wake(queue);
    scan_close(&queue->indexing);
}

void last_values_free(struct queue *queue)
{
    struct last_value *latest;

    scan_close(&queue->indexing);
    queue_wake(queue);
    map_each (latest, &queue->last_values)
        last_value_free(latest);
    map_free(&queue->last_values);
}

void last_values_rebuild(struct queue *queue)
{
    static const struct scan_ops ops = {index_message, index_done};
    struct error ignored;

    last_values_free(queue);
    if (queue->policy.last_value && queue_amount(queue).count > 0)
        queue->indexing = scan_open(queue, &(struct scan_options){0}, &ops, queue, &ignored);
}
