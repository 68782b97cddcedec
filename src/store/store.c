/* Opening, closing and the turn of the loop. */
#include "store/internal.h"

#define SEGMENT_BYTES (16 * MIB)
#define SMALLEST_SEGMENT_BYTES (64 * KIB)
/* A small disk gets small segments, or the reserve would leave nothing for messages. */
#define LEAST_SEGMENTS_A_DISK 32
#define SEGMENTS_A_CHECKPOINT 4

static void choose_sizes(struct store *store, const struct store_options *options)
{
    uint64_t size = options->segment_bytes;

    if (size == 0) {
        size = store->space.disk.total_bytes / LEAST_SEGMENTS_A_DISK;
        size = MIN(MAX(size, SMALLEST_SEGMENT_BYTES), SEGMENT_BYTES);
    }
    store->segment_bytes = (uint32_t)MAX(round_to_blocks(size), 2 * BLOCK_BYTES);
    store->least_growth = options->checkpoint_bytes;
    if (store->least_growth == 0)
        store->least_growth = (uint64_t)SEGMENTS_A_CHECKPOINT * store->segment_bytes;
}

struct store *store_open(struct runtime *runtime, const struct store_options *options,
                         const struct store_listener *listener, void *context, struct error *error)
{
    struct store *store = xcalloc(1, sizeof(*store));

    store->runtime = runtime;
    store->listener = *listener;
    store->context = context;
    store->no_sync = options->no_sync;
    store->journal.writer = (struct writer){.folder = &store->folder, .file.handle = -1};
    list_init(&store->reads);
    list_init(&store->upkeep.retired);
    list_init(&store->upkeep.garbage);
    list_init(&store->upkeep.spares);
    list_init(&store->upkeep.doomed);
    store->upkeep.checkpoint_ms = runtime->now_ms;
    store->space.max_percent = options->max_disk_percent;
    store->space.min_free_bytes = options->min_free_bytes;
    if (folder_open(&store->folder, options->disk, options->directory, error) &&
        folder_space(&store->folder, &store->space.disk, error)) {
        choose_sizes(store, options);
        if (store_recover(store, error))
            return store;
    }
    store_close(&store);
    return NULL;
}

void store_start(struct store *store)
{
    store->started = true;
    store_wake_at(store, store->runtime->now_ms);
}

void store_stop(struct store *store)
{
    store->stopping = true;
    store->upkeep.review_ms = store->runtime->now_ms;
    store_wake_at(store, store->runtime->now_ms);
}

bool store_stopped(const struct store *store)
{
    const struct upkeep *upkeep = &store->upkeep;

    if (!store->stopping || !list_empty(&store->reads))
        return false;
    if (store->failed)
        return store->journal.state != JOURNAL_WRITING &&
               (upkeep->chore == CHORE_NONE || upkeep->chore == CHORE_CHECKPOINT_WAITING);
    return journal_settled(store) && upkeep->chore == CHORE_NONE &&
           (!store->started || (upkeep->final_checkpoint_taken && list_empty(&upkeep->garbage)));
}

void store_close(struct store **store_p)
{
    struct store *store = *store_p;

    if (store == NULL)
        return;
    *store_p = NULL;
    timer_stop(store->runtime, &store->timer);
    blobs_free(store);
    journal_free(store);
    upkeep_free(store);
    shelves_free(&store->shelves);
    folder_close(&store->folder);
    free(store);
}

void store_report_progress(struct store *store)
{
    store->reported_busy = store_busy(store);
    store->reported_space = store_space(store);
    store->listener.progress(store->context);
}

static bool progress_unreported(const struct store *store)
{
    return store->reported_busy != store_busy(store) || store->reported_space != store_space(store);
}

/* Waking the loop is the point: store_flush, at the end of the turn, does whatever is due. */
static void wake(struct timer *timer)
{
    struct store *store = CONTAINER_OF(timer, struct store, timer);

    if (progress_unreported(store))
        store_report_progress(store);
}

void store_wake_at(struct store *store, int64_t due_ms)
{
    if (!timer_running(&store->timer) || due_ms < store->timer.node.key)
        timer_start(store->runtime, &store->timer, due_ms, wake);
}

void store_fail(struct store *store, const struct error *error)
{
    if (store->failed)
        return;
    store->failed = true;
    store->listener.failed(store->context, error);
}

void store_flush(struct store *store)
{
    if (store->failed)
        return;
    store->reported_busy |= store_busy(store);
    if (store->started)
        upkeep_flush(store);
    journal_flush(store);
    /* Not from here, where whatever the listener logged would miss this turn's flush. */
    if (progress_unreported(store))
        store_wake_at(store, store->runtime->now_ms);
}

static uint64_t listed_bytes(const struct list *list)
{
    uint64_t bytes = 0;

    list_each (shelf, list, struct shelf, link)
        bytes += shelf->file_bytes;
    return bytes;
}

void store_stats(const struct store *store, struct store_stats *stats_r)
{
    const struct upkeep *upkeep = &store->upkeep;
    const struct disk_space *disk = &store->space.disk;

    *stats_r = store->stats;
    stats_r->file_bytes = upkeep->checkpoint_bytes + store->space.reserve_bytes +
                          listed_bytes(&upkeep->retired) + listed_bytes(&upkeep->garbage) +
                          listed_bytes(&upkeep->spares) + listed_bytes(&upkeep->doomed);
    stats_r->live_bytes = store->journal.open.shelf.live_span + store->journal.sealed.shelf.live_span;
    for (size_t i = 0; i < store->shelves.count; i++) {
        stats_r->file_bytes += store->shelves.items[i]->file_bytes;
        stats_r->live_bytes += shelf_live_bytes(store->shelves.items[i]);
    }
    if (disk->total_bytes > 0)
        stats_r->disk_used_fraction = 1 - (double)disk->free_bytes / (double)disk->total_bytes;
}
