/* References to blobs, and reading them back. */
#include "store/fetch.h"
#include "store/internal.h"

/* A count at this value goes on in store->crowds. */
#define CROWDED UINT8_MAX

struct read {
    struct job job;
    struct list link;
    struct timer retry;
    struct store *store;
    store_read_done *done;
    void *context;
    struct buf bytes;
    size_t copied_bytes; /* the start of `bytes` holds the blobs that were still in memory */
    struct error error;
    size_t count;
    struct fetch_item items[];
};

/* The cache is no part of the store's meaning, so constant stores use it too. */
static struct shelf *find(const struct store *constant, uint64_t blob, uint32_t *slot_r)
{
    struct store *store = (struct store *)constant;
    struct shelf *shelf = store->last_found;

    if (blob >= store->journal.open.shelf.first_id)
        shelf = &store->journal.open.shelf;
    else if (blob >= store->journal.sealed.shelf.first_id)
        shelf = &store->journal.sealed.shelf;
    else if (shelf == NULL || blob < shelf->first_id || blob >= shelf_end_id(shelf))
        shelf = store->last_found = shelves_search(&store->shelves, blob);
    return shelf != NULL && shelf_find(shelf, blob, slot_r) ? shelf : NULL;
}

static void join_crowd(struct store *store, uint64_t blob)
{
    uint64_t *more = idmap_get(&store->crowds, blob);

    if (more == NULL) {
        more = xcalloc(1, sizeof(*more));
        idmap_put(&store->crowds, blob, more);
    }
    ++*more;
}

static bool leave_crowd(struct store *store, uint64_t blob)
{
    uint64_t *more = idmap_get(&store->crowds, blob);

    if (more == NULL)
        return false;
    if (--*more == 0)
        free(idmap_remove(&store->crowds, blob));
    return true;
}

bool store_retain(struct store *store, uint64_t blob)
{
    uint32_t slot;
    struct shelf *shelf = find(store, blob, &slot);

    if (shelf == NULL)
        return false;
    uint8_t *count = &shelf->references[slot];

    if (*count == 0) {
        /* Compaction may already be leaving it behind. */
        if (store->started)
            return false;
        shelf->live_span += shelf_span(shelf, slot);
    }
    if (*count == CROWDED)
        join_crowd(store, blob);
    else
        ++*count;
    return true;
}

bool store_release(struct store *store, uint64_t blob)
{
    uint32_t slot;
    struct shelf *shelf = find(store, blob, &slot);

    ASSERT(shelf != NULL && shelf->references[slot] > 0);
    uint8_t *count = &shelf->references[slot];

    if ((*count == CROWDED && leave_crowd(store, blob)) || --*count > 0)
        return false;
    shelf->live_span -= shelf_span(shelf, slot);
    return true;
}

bool store_referenced(const struct store *store, uint64_t blob)
{
    uint32_t slot;
    const struct shelf *shelf = find(store, blob, &slot);

    return shelf != NULL && shelf->references[slot] > 0;
}

static void read_free(struct read *read)
{
    timer_stop(read->store->runtime, &read->retry);
    list_remove(&read->link);
    buf_free(&read->bytes);
    free(read);
}

static int compare_ids(const void *left, const void *right)
{
    const struct fetch_item *a = left;
    const struct fetch_item *b = right;

    return (a->id > b->id) - (a->id < b->id);
}

/* A caller may alternate between files, as with bodies and their notes. In the order of ids, neighbours meet.
 */
static void sort_items(struct read *read)
{
    for (size_t i = 1; i < read->count; i++) {
        if (read->items[i].id < read->items[i - 1].id) {
            qsort(read->items, read->count, sizeof(*read->items), compare_ids);
            return;
        }
    }
}

static void read_work(struct job *job)
{
    struct read *read = CONTAINER_OF(job, struct read, job);

    read->error.code = ERROR_NONE;
    read->bytes.len = read->copied_bytes;
    sort_items(read);
    fetch_records(&read->store->folder, read->items, read->count, &read->bytes, &read->error);
}

static void read_again(struct timer *timer)
{
    struct read *read = CONTAINER_OF(timer, struct read, retry);

    read->store->runtime->submit(read->store->runtime, LANE_DISK, &read->job);
}

static void read_done(struct job *job)
{
    struct read *read = CONTAINER_OF(job, struct read, job);
    struct runtime *runtime = read->store->runtime;

    if (failure_passes(&read->error) && !read->store->stopping) {
        timer_start(runtime, &read->retry, runtime->now_ms + RETRY_MS, read_again);
        return;
    }
    struct str *blobs = xmalloc((read->count + 1) * sizeof(*blobs));
    const char *bytes = buf_reserve(&read->bytes, 0) - read->bytes.len;
    bool ok = read->error.code == ERROR_NONE;

    for (size_t i = 0; i < read->count; i++) {
        const struct fetch_item *item = &read->items[i];

        if (ok)
            blobs[item->place] = str_make(bytes + item->blob_at, item->blob_size);
        if (item->shelf != NULL)
            item->shelf->readers--;
    }
    list_remove(&read->link);
    read->done(read->context, ok ? blobs : NULL, ok ? NULL : &read->error);
    free(blobs);
    buf_free(&read->bytes);
    free(read);
}

/* The journal's thread may be filling in checksums meanwhile, but it leaves the blobs' own bytes alone. */
static struct fetch_item copy_unwritten(struct read *read, const struct shelf *shelf, uint32_t slot)
{
    const struct batch *batch = CONTAINER_OF(shelf, struct batch, shelf);
    struct fetch_item item = {.id = shelf_id(shelf, slot),
                              .blob_at = read->bytes.len,
                              .blob_size = shelf_span(shelf, slot) - RECORD_HEADER_BYTES};

    buf_put(&read->bytes, batch->bytes.data + shelf->offsets[slot] + RECORD_HEADER_BYTES, item.blob_size);
    return item;
}

void store_read(struct store *store, const uint64_t *blobs, size_t count, store_read_done *done,
                void *context)
{
    struct read *read = xmalloc(sizeof(*read) + count * sizeof(*read->items));

    *read = (struct read){.job = {.work = read_work, .done = read_done},
                          .store = store,
                          .done = done,
                          .context = context,
                          .count = count};
    for (size_t i = 0; i < count; i++) {
        uint32_t slot;
        struct shelf *shelf = find(store, blobs[i], &slot);

        ASSERT(shelf != NULL);
        if (shelf->number == 0) {
            read->items[i] = copy_unwritten(read, shelf, slot);
        } else {
            fetch_item_init(&read->items[i], shelf, slot);
            shelf->readers++;
        }
        read->items[i].place = i;
    }
    read->copied_bytes = read->bytes.len;
    list_append(&store->reads, &read->link);
    store->runtime->submit(store->runtime, LANE_DISK, &read->job);
}

void blobs_free(struct store *store)
{
    uint64_t *more;

    list_each_safe (read, &store->reads, struct read, link)
        read_free(read);
    idmap_each (more, &store->crowds)
        free(more);
    idmap_free(&store->crowds);
}
