/* Reads stored messages back into their entries, ahead of those who need them. */
#include "broker/internal.h"

#define READ_ENTRIES_MAX 1024
/* Opening a block for a few of its entries counts as this many. */
#define BLOCK_WEIGHT 16
#define READ_BYTES (512 * KIB)
#define READ_BYTES_WHEN_SHORT (32 * KIB)

struct load {
    struct list link;
    struct queue *queue;
    uint64_t consumer_id; /* who has asked, or 0 */
    size_t count;
    struct {
        uint64_t key;
        uint64_t note;
    } entries[READ_ENTRIES_MAX];
};

static void load_free(struct load *load)
{
    queue_unref(load->queue);
    list_remove(&load->link);
    free(load);
}

void queue_report_damage(struct queue *queue, const char *text)
{
    free(queue->damage);
    queue->damage = xstrdup(text);
    log_error("queue %.*s is paused: %s", STR_ARG(queue->spec.name), text);
}

static store_read_done load_done;

static struct entry *selected_from(struct queue *queue, uint64_t key, const struct sieve *sieve)
{
    return backlog_from(&queue->backlog, backlog_skip(&queue->backlog, key, sieve, false));
}

static struct entry *entry_after(struct queue *queue, const struct entry *entry, const struct sieve *sieve)
{
    if (entry->place == PLACE_BACKLOG)
        return selected_from(queue, entry->node.key + 1, sieve);
    return entry_of(tree_ceiling(entry->place == PLACE_RETURNED ? &queue->returned : &queue->waiting,
                                 entry->node.key + 1));
}

static bool needs_reading(const struct entry *entry, const struct consumer *consumer)
{
    return entry->message == NULL && !entry_unwanted(entry, consumer);
}

static void load_start(struct queue *queue, const struct entry *entry, const struct consumer *consumer)
{
    struct broker *broker = queue->broker;
    const struct sieve *sieve = consumer != NULL ? consumer->sieve : NULL;
    size_t limit = broker->memory > broker->cache_bytes * 4 ? READ_BYTES_WHEN_SHORT : READ_BYTES;
    uint64_t blobs[READ_ENTRIES_MAX * 2];
    size_t blob_count = 0;
    size_t bytes = 0;
    struct load *load = xmalloc(sizeof(*load));

    limit = MIN(limit, broker->cache_bytes / 4 + 1);
    load->count = 0;
    for (int seen = 0; entry != NULL && seen < READ_ENTRIES_MAX && bytes < limit;) {
        uint64_t key = entry->node.key;

        if (needs_reading(entry, consumer)) {
            load->entries[load->count].key = key;
            load->entries[load->count++].note = entry->note;
            blobs[blob_count++] = entry->blob;
            if (entry->note != 0)
                blobs[blob_count++] = entry->note;
            bytes += entry->size;
        }
        entry = entry_after(queue, entry, sieve);
        seen += sieve != NULL && entry != NULL && entry->node.key / BLOCK_KEYS != key / BLOCK_KEYS
                    ? BLOCK_WEIGHT
                    : 1;
    }
    load->queue = queue;
    load->consumer_id = consumer != NULL ? consumer->id : 0;
    queue->refs++;
    queue->loading = true;
    list_append(&broker->loads, &load->link);
    store_read(broker->store, blobs, blob_count, load_done, load);
}

static void load_ahead(struct queue *queue, const struct consumer *consumer)
{
    const struct entry *entry =
        selected_from(queue, queue->read_ahead_key, consumer != NULL ? consumer->sieve : NULL);

    if (entry != NULL && needs_reading(entry, consumer) && !queue->loading && queue->damage == NULL)
        load_start(queue, entry, consumer);
}

/* Reads follow each other only while the consumer keeps up with them. */
static bool is_next_for(const struct consumer *consumer, uint64_t key)
{
    uint64_t from = MAX(consumer->cursors[key_level(key)].backlog, level_start(key_level(key)));
    const struct entry *next = selected_from(consumer->queue, from, consumer->sieve);

    return next != NULL && next->node.key == key;
}

/* The entries are looked up again, since anything may have happened to them during the read. */
static void load_attach(struct load *load, const struct str *blobs)
{
    struct queue *queue = load->queue;
    struct sift sift = sift_begin(queue, load->consumer_id);

    queue->read_ahead_key = load->entries[load->count - 1].key + 1;
    /* Sifting is most of such a consumer's work, so the next read has to run beside it. */
    if (sift.consumer != NULL && is_next_for(sift.consumer, load->entries[0].key))
        load_ahead(queue, sift.consumer);
    for (size_t i = 0; i < load->count; i++) {
        struct entry *entry = queue_find_entry(queue, load->entries[i].key);
        struct str blob = *blobs++;
        struct str note = load->entries[i].note != 0 ? *blobs++ : STR("");

        if (entry == NULL || entry->message != NULL || entry->note != load->entries[i].note)
            continue;
        if (!sift_out(&sift, entry, blob) && !entry_load(queue->broker, entry, blob, note)) {
            queue_report_damage(queue, "a stored message cannot be decoded");
            break;
        }
        entry->reads_ahead = i == 0 && entry->place == PLACE_BACKLOG;
    }
    sift_end(&sift);
}

static void load_done(void *context, const struct str *blobs, const struct error *error)
{
    struct load *load = context;
    struct queue *queue = load->queue;

    queue->loading = false;
    if (queue->address != NULL && blobs == NULL)
        queue_report_damage(queue, error->text);
    else if (queue->address != NULL)
        load_attach(load, blobs);
    queue_wake(queue);
    scans_wake(queue);
    load_free(load);
}

bool load_entry_for(struct queue *queue, struct entry *entry, const struct consumer *consumer)
{
    bool known = !needs_reading(entry, consumer);
    bool reads_ahead = entry->reads_ahead;

    entry->reads_ahead = false;
    if (known && reads_ahead)
        load_ahead(queue, consumer);
    else if (!known && !queue->loading && queue->damage == NULL)
        load_start(queue, entry, consumer);
    return known;
}

bool load_entry(struct queue *queue, struct entry *entry)
{
    return load_entry_for(queue, entry, NULL);
}

void loads_free_all(struct broker *broker)
{
    for (struct load *load; (load = list_pop(&broker->loads, struct load, link)) != NULL;)
        load_free(load);
}
