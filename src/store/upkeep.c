/* Decides when to checkpoint, compact and tidy, and takes checkpoints.
 *
 * One rule makes reclaiming safe: a file is removed or recycled only after a checkpoint that does not name
 * it has been published. That checkpoint was taken after the file's last blob was released or moved. */
#include "store/internal.h"

#define REVIEW_MS 250
#define IDLE_MS 2000
/* A checkpoint is worth its cost when it saves replaying, or frees, this many times its own size. */
#define CHECKPOINT_PAYOFF 8

void upkeep_submit(struct store *store, enum chore chore, void (*work)(struct job *),
                   void (*done)(struct job *))
{
    struct upkeep *upkeep = &store->upkeep;

    upkeep->chore = chore;
    upkeep->error.code = ERROR_NONE;
    upkeep->job.work = work;
    upkeep->job.done = done;
    store->runtime->submit(store->runtime, LANE_DISK, &upkeep->job);
}

bool upkeep_finish(struct store *store)
{
    struct upkeep *upkeep = &store->upkeep;
    const struct error *error = &upkeep->error;

    upkeep->chore = CHORE_NONE;
    upkeep->review_ms = store->runtime->now_ms;
    if (error->code == ERROR_NONE)
        return true;
    upkeep->rest_until_ms = store->runtime->now_ms + RETRY_MS;
    if (error->code == ERROR_FULL)
        space_exhausted(store, error);
    else if (!failure_passes(error))
        store_fail(store, error);
    return false;
}

void store_checkpoint_add(struct store *store, struct str event)
{
    ASSERT(store->upkeep.chore == CHORE_CHECKPOINT_WAITING);
    checkpoint_add_event(&store->upkeep.checkpoint, event);
}

static void checkpoint_work(struct job *job)
{
    struct store *store = CONTAINER_OF(job, struct store, upkeep.job);

    checkpoint_write(&store->upkeep.checkpoint, &store->folder, &store->upkeep.error);
}

static void checkpoint_done(struct job *job)
{
    struct store *store = CONTAINER_OF(job, struct store, upkeep.job);
    struct upkeep *upkeep = &store->upkeep;

    if (upkeep_finish(store)) {
        list_splice(&upkeep->garbage, &upkeep->retired);
        upkeep->growth -= upkeep->covered_growth;
        upkeep->checkpoint_bytes = upkeep->checkpoint.file_bytes;
        upkeep->checkpoint_ms = store->runtime->now_ms;
        store->stats.checkpoints++;
    }
    checkpoint_free(&upkeep->checkpoint);
    shelf_free(upkeep->active_copy);
    upkeep->active_copy = NULL;
}

/* The journal is free, and has synced exactly what the gathered events describe. */
static void publish_checkpoint(struct store *store)
{
    struct upkeep *upkeep = &store->upkeep;
    const struct journal *journal = &store->journal;

    upkeep->checkpoint.head = (struct checkpoint_head){
        .salt = store->folder.salt,
        .tail = journal->writer.end,
        .next_sequence = journal->open.sequence,
        .next_blob = journal->open.shelf.first_id,
    };
    for (size_t i = 0; i + 1 < store->shelves.count; i++)
        shelves_append(&upkeep->checkpoint.shelves, store->shelves.items[i]);
    upkeep->active_copy = shelf_copy(store_active_shelf(store));
    shelves_append(&upkeep->checkpoint.shelves, upkeep->active_copy);
    upkeep->covered_growth = upkeep->growth;
    upkeep_submit(store, CHORE_CHECKPOINT, checkpoint_work, checkpoint_done);
}

void upkeep_after_batch(struct store *store)
{
    if (store->upkeep.chore == CHORE_CHECKPOINT_WAITING)
        publish_checkpoint(store);
}

static void retire_dead_shelves(struct store *store)
{
    struct shelves *shelves = &store->shelves;
    size_t kept = 0;

    for (size_t i = 0; i < shelves->count; i++) {
        struct shelf *shelf = shelves->items[i];

        if (shelf->live_span > 0 || i + 1 == shelves->count) {
            shelves->items[kept++] = shelf;
        } else {
            shelf_clear(shelf);
            list_append(&store->upkeep.retired, &shelf->link);
        }
    }
    shelves->count = kept;
    store->last_found = NULL;
}

static void start_checkpoint(struct store *store)
{
    store->upkeep.chore = CHORE_CHECKPOINT_WAITING;
    store->upkeep.final_checkpoint_taken = store->stopping;
    store->listener.checkpoint(store->context);
    retire_dead_shelves(store);
    if (!journal_force(store))
        publish_checkpoint(store);
}

static uint64_t reclaimable_bytes(const struct store *store)
{
    uint64_t bytes = 0;

    list_each (shelf, &store->upkeep.retired, struct shelf, link)
        bytes += shelf->file_bytes;
    for (size_t i = 0; i + 1 < store->shelves.count; i++) {
        if (store->shelves.items[i]->live_span == 0)
            bytes += store->shelves.items[i]->file_bytes;
    }
    return bytes;
}

static bool checkpoint_due(const struct store *store, bool idle, bool tight)
{
    const struct upkeep *upkeep = &store->upkeep;
    uint64_t interval = MAX(store->least_growth, CHECKPOINT_PAYOFF * upkeep->checkpoint_bytes);
    uint64_t reclaimable = reclaimable_bytes(store);
    bool recent = store->runtime->now_ms - upkeep->checkpoint_ms < IDLE_MS;

    if (upkeep->growth >= interval || reclaimable >= interval)
        return true;
    if (reclaimable == 0)
        return false;
    if (tight)
        return !recent || reclaimable >= upkeep->checkpoint_bytes / 2;
    return idle && !recent;
}

/* Starts the most pressing chore. False if that has to wait for the journal to be free. */
static bool review(struct store *store)
{
    const struct upkeep *upkeep = &store->upkeep;
    int64_t now_ms = store->runtime->now_ms;
    bool idle = now_ms - store->journal.written_ms >= IDLE_MS;
    bool tight = store_space(store) != STORE_SPACE_OK;

    if (idle)
        journal_trim(store);
    if (space_tidy(store, idle))
        return true;
    if (store->stopping ? upkeep->final_checkpoint_taken : now_ms < upkeep->rest_until_ms)
        return true;
    if (store->stopping || checkpoint_due(store, idle, tight)) {
        if (store->journal.state != JOURNAL_FREE)
            return store->journal.state == JOURNAL_STALLED;
        start_checkpoint(store);
    } else {
        compact_start(store, tight);
    }
    return true;
}

void upkeep_flush(struct store *store)
{
    struct upkeep *upkeep = &store->upkeep;
    int64_t now_ms = store->runtime->now_ms;

    /* A checkpoint that waits for a stalled journal would keep the reserve from being given up. */
    if (upkeep->chore == CHORE_CHECKPOINT_WAITING && store->journal.state == JOURNAL_STALLED) {
        checkpoint_free(&upkeep->checkpoint);
        upkeep->chore = CHORE_NONE;
        upkeep->final_checkpoint_taken = false;
    }
    if (upkeep->chore != CHORE_NONE)
        return;
    if (now_ms >= upkeep->review_ms || store->stopping) {
        if (!review(store))
            return;
        upkeep->review_ms = now_ms + (now_ms < upkeep->rest_until_ms ? RETRY_MS : REVIEW_MS);
    }
    store_wake_at(store, upkeep->review_ms);
}

static void free_listed(struct list *list)
{
    list_each_safe (shelf, list, struct shelf, link)
        shelf_free(shelf);
}

void upkeep_free(struct store *store)
{
    struct upkeep *upkeep = &store->upkeep;

    checkpoint_free(&upkeep->checkpoint);
    shelf_free(upkeep->active_copy);
    compact_free(store);
    free_listed(&upkeep->retired);
    free_listed(&upkeep->garbage);
    free_listed(&upkeep->spares);
    free_listed(&upkeep->doomed);
}
