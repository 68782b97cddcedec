/* Free space, and giving it back.
 *
 * Consumers need room in order to free room. Producers are therefore stopped while a few segments are still
 * free. Against others who fill the disk, a reserve file holds space, and is given up when a write fails. */
#include "store/internal.h"

#include "base/log.h"

#define RESERVE_MAX_BYTES (4 * MIB)
#define RESERVE_MIN_BYTES (16 * BLOCK_BYTES)
#define SPARES_MAX 6
#define MEASURE_MS 1000

/* What the reserve holds for the journal. */
static uint64_t journal_reserve_bytes(const struct store *store)
{
    return MIN(MAX(store->segment_bytes, RESERVE_MIN_BYTES), RESERVE_MAX_BYTES);
}

/* The next checkpoint lies beside the last one, and may have grown. */
static uint64_t checkpoint_room_bytes(const struct store *store)
{
    return round_to_blocks(2 * store->upkeep.checkpoint_bytes + store->upkeep.growth / 64);
}

static uint64_t free_bytes(const struct store *store)
{
    uint64_t bytes = store->space.disk.free_bytes + store->space.spare_count * store->segment_bytes;

    return bytes - MIN(bytes, journal_pending_bytes(store));
}

static uint64_t kept_free_bytes(const struct store *store)
{
    return 2 * (uint64_t)store->segment_bytes + checkpoint_room_bytes(store);
}

enum store_space store_space(const struct store *store)
{
    const struct space *space = &store->space;
    uint64_t free = free_bytes(store);
    uint64_t kept = kept_free_bytes(store);
    uint64_t total = space->disk.total_bytes;

    if (space->exhausted || free < kept)
        return STORE_SPACE_RESERVE;
    if (free < kept + 2 * (uint64_t)store->segment_bytes || free < space->min_free_bytes ||
        (space->max_percent > 0 && space->max_percent < 100 &&
         free < total / 100 * (uint64_t)(100 - space->max_percent)))
        return STORE_SPACE_LOW;
    return STORE_SPACE_OK;
}

bool store_fits(const struct store *store, size_t bytes)
{
    return !store->space.exhausted && free_bytes(store) >= kept_free_bytes(store) + bytes;
}

void store_set_disk_limits(struct store *store, int max_disk_percent, uint64_t min_free_bytes)
{
    store->space.max_percent = max_disk_percent;
    store->space.min_free_bytes = min_free_bytes;
    store_wake_at(store, store->runtime->now_ms);
}

void space_exhausted(struct store *store, const struct error *error)
{
    if (!store->space.exhausted)
        log_warning("%s; what is left is kept for consumers until there is room again", error->text);
    store->space.exhausted = true;
    store->upkeep.review_ms = store->runtime->now_ms;
}

/* What is really free, less the least that the next checkpoint and its batch will take. */
static uint64_t slack_bytes(const struct store *store)
{
    uint64_t free = store->space.disk.free_bytes;
    uint64_t checkpoint = store->upkeep.checkpoint_bytes;

    return free - MIN(free, checkpoint + checkpoint / 2 + journal_pending_bytes(store) + 3 * BLOCK_BYTES);
}

uint32_t space_next_segment_bytes(const struct store *store)
{
    if (store_space(store) != STORE_SPACE_RESERVE)
        return store->segment_bytes;
    /* Small segments leave room for the compaction and the checkpoint that reclaim them. */
    uint64_t bytes = MIN(journal_reserve_bytes(store), slack_bytes(store)) / 4;

    return (uint32_t)MIN(bytes / BLOCK_BYTES * BLOCK_BYTES, store->segment_bytes);
}

uint64_t space_for_compaction(const struct store *store)
{
    uint64_t slack = slack_bytes(store);

    return slack - MIN(slack, space_next_segment_bytes(store));
}

/* Lack of space is no failure here: the reserve is then missing, which the loop can see. */
static bool resize_reserve(const struct folder *folder, struct space *space, struct error *error)
{
    uint64_t wanted = space->wanted_reserve_bytes;
    struct file file;

    if (wanted == space->new_reserve_bytes)
        return true;
    if (wanted > 0) {
        bool ok =
            file_open(&file, folder, NAME_RESERVE, DISK_CREATE, error) && file_allocate(&file, wanted, error);

        file_close(&file);
        if (ok)
            space->new_reserve_bytes = wanted;
        if (ok || !failure_passes(error))
            return ok;
        error->code = ERROR_NONE;
    }
    space->new_reserve_bytes = 0;
    return folder_remove(folder, NAME_RESERVE, error);
}

static void tidy_work(struct job *job)
{
    struct store *store = CONTAINER_OF(job, struct store, upkeep.job);
    struct error *error = &store->upkeep.error;

    list_each (shelf, &store->upkeep.doomed, struct shelf, link) {
        if (!folder_remove(&store->folder, shelf_name(shelf).text, error))
            return;
    }
    if (resize_reserve(&store->folder, &store->space, error))
        folder_space(&store->folder, &store->space.new_disk, error);
}

static void tidy_done(struct job *job)
{
    struct store *store = CONTAINER_OF(job, struct store, upkeep.job);
    struct space *space = &store->space;

    space->reserve_bytes = space->new_reserve_bytes;
    space->measured_ms = store->runtime->now_ms;
    space->tidied = true;
    if (!upkeep_finish(store)) {
        list_splice(&store->upkeep.garbage, &store->upkeep.doomed);
        return;
    }
    list_each_safe (shelf, &store->upkeep.doomed, struct shelf, link)
        shelf_free(shelf);
    list_init(&store->upkeep.doomed);
    space->disk = space->new_disk;
    if (space->exhausted && space->wanted_reserve_bytes > 0 && space->reserve_bytes > 0) {
        log_info("there is room again in %s", store->folder.path);
        space->exhausted = false;
    }
    if (store_space(store) != store->reported_space)
        store_report_progress(store);
}

/* Sorts files that nothing needs into those to recycle and those to remove. */
static void sort_garbage(struct store *store, bool idle)
{
    struct upkeep *upkeep = &store->upkeep;
    uint64_t limit = idle || store->stopping || store_space(store) != STORE_SPACE_OK ? 0 : SPARES_MAX;

    list_each_safe (shelf, &upkeep->garbage, struct shelf, link) {
        if (shelf->readers > 0)
            continue;
        bool recycle = !shelf->packed && !shelf->damaged && shelf->filled &&
                       shelf->file_bytes == store->segment_bytes && store->space.spare_count < limit;

        list_remove(&shelf->link);
        list_append(recycle ? &upkeep->spares : &upkeep->doomed, &shelf->link);
        store->space.spare_count += recycle;
    }
    list_each_safe (shelf, &upkeep->spares, struct shelf, link) {
        if (store->space.spare_count <= limit || shelf->readers > 0)
            continue;
        list_remove(&shelf->link);
        list_append(&upkeep->doomed, &shelf->link);
        store->space.spare_count--;
    }
}

static uint64_t wanted_reserve_bytes(const struct store *store)
{
    const struct space *space = &store->space;
    uint64_t held = space->reserve_bytes;
    uint64_t wanted = journal_reserve_bytes(store) + round_to_blocks(2 * store->upkeep.checkpoint_bytes);
    bool room =
        space->disk.free_bytes + held >= wanted + kept_free_bytes(store) + journal_pending_bytes(store);

    if (space->exhausted)
        return held == 0 && room && store->journal.state != JOURNAL_STALLED && !store->stopping ? wanted : 0;
    /* Not for every small change in the checkpoint's size. */
    return room && (held < wanted - wanted / 8 || held > 2 * wanted) ? wanted : held;
}

bool space_tidy(struct store *store, bool idle)
{
    struct space *space = &store->space;
    int64_t now_ms = store->runtime->now_ms;
    bool measure = !space->tidied || now_ms - space->measured_ms >= MEASURE_MS;
    uint64_t wanted = wanted_reserve_bytes(store);

    sort_garbage(store, idle);
    /* A reserve that could not be made is tried again only with the next measurement. */
    bool failed_before = wanted > 0 && wanted == space->wanted_reserve_bytes;

    if (list_empty(&store->upkeep.doomed) && (wanted == space->reserve_bytes || failed_before) &&
        (!measure || store->stopping))
        return false;
    space->wanted_reserve_bytes = wanted;
    space->new_reserve_bytes = space->reserve_bytes;
    upkeep_submit(store, CHORE_TIDYING, tidy_work, tidy_done);
    return true;
}
