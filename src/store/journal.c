/* Group commit: whatever arrives while one batch is being written forms the next. */
#include "store/internal.h"

#define EVENT_DELAY_MS 4
#define BLOB_DELAY_MS 100
/* A journal that is idle for this long gets a mark, which vouches for the last batch. */
#define MARK_DELAY_MS 200
#define WORTH_WRITING_BYTES (256 * KIB)
#define BUSY_BYTES (1536 * KIB)
#define BRIEF_BYTES (32 * KIB)
#define BRIEF_SYNC_US 500
#define SERIAL_BATCHES 16
#define KEPT_BUFFER_BYTES (4 * MIB)

static size_t batch_bytes(const struct batch *batch)
{
    return batch->shelf.record_bytes + batch->events.len;
}

static void batch_release_memory(struct batch *batch)
{
    buf_free(&batch->bytes);
    buf_free(&batch->events);
    shelf_clear(&batch->shelf);
}

static void batch_reset(struct batch *batch, uint64_t sequence, uint64_t first_blob)
{
    if (batch->bytes.capacity > KEPT_BUFFER_BYTES)
        batch_release_memory(batch);
    batch->sequence = sequence;
    batch->bytes.len = 0;
    buf_reserve(&batch->bytes, BATCH_HEADER_BYTES);
    batch->bytes.len = BATCH_HEADER_BYTES;
    batch->events.len = batch->event_count = 0;
    batch->shelf.first_id = first_blob;
    batch->shelf.count = batch->shelf.record_bytes = 0;
    batch->shelf.live_span = 0;
    batch->due_ms = INT64_MAX;
    batch->demanded = false;
}

void journal_start(struct store *store, uint64_t next_sequence, uint64_t next_blob)
{
    struct journal *journal = &store->journal;

    batch_reset(&journal->open, next_sequence, next_blob);
    batch_reset(&journal->sealed, next_sequence, next_blob);
    journal->synced = journal->writer.durable = next_sequence - 1;
    journal->written_ms = store->runtime->now_ms;
}

void journal_trim(struct store *store)
{
    struct journal *journal = &store->journal;
    struct batch *open = &journal->open;

    if (!journal_settled(store) || open->bytes.capacity + journal->sealed.bytes.capacity <= 4 * BLOCK_BYTES)
        return;
    batch_release_memory(open);
    batch_release_memory(&journal->sealed);
    batch_reset(open, open->sequence, open->shelf.first_id);
}

void journal_free(struct store *store)
{
    batch_release_memory(&store->journal.open);
    batch_release_memory(&store->journal.sealed);
    file_close(&store->journal.writer.file);
}

uint64_t store_put(struct store *store, const struct str *parts, size_t count)
{
    struct batch *batch = &store->journal.open;
    uint64_t id = batch->shelf.first_id + batch->shelf.count;
    size_t size = 0;

    for (size_t i = 0; i < count; i++)
        size += parts[i].len;
    ASSERT(size <= STORE_BLOB_MAX && batch_bytes(batch) + size < BATCH_MAX_BYTES);
    shelf_add(&batch->shelf, id, (uint32_t)batch->bytes.len, (uint32_t)(RECORD_HEADER_BYTES + size), 1);
    buf_put_u32(&batch->bytes, (uint32_t)size);
    buf_put_u32(&batch->bytes, 0); /* the checksum, which the journal's thread fills in */
    for (size_t i = 0; i < count; i++)
        buf_put_str(&batch->bytes, parts[i]);
    batch->due_ms = MIN(batch->due_ms, store->runtime->now_ms + BLOB_DELAY_MS);
    return id;
}

void store_log(struct store *store, struct str event)
{
    struct batch *batch = &store->journal.open;

    ASSERT(batch_bytes(batch) + event.len < BATCH_MAX_BYTES);
    buf_put_sized(&batch->events, event);
    batch->event_count++;
    batch->due_ms = MIN(batch->due_ms, store->runtime->now_ms + EVENT_DELAY_MS);
    store->journal.ticket = batch->sequence;
}

uint64_t store_ticket(const struct store *store)
{
    return store->journal.ticket;
}

bool store_ticket_open(const struct store *store, uint64_t ticket)
{
    return ticket == store->journal.open.sequence;
}

void store_demand(struct store *store, uint64_t ticket)
{
    /* An earlier batch with events is on its way already. */
    if (store_ticket_open(store, ticket))
        store->journal.open.demanded = true;
}

uint64_t store_synced(const struct store *store)
{
    return store->journal.synced;
}

bool store_busy(const struct store *store)
{
    return batch_bytes(&store->journal.open) >= MIN(BUSY_BYTES, MAX(store->segment_bytes / 2, 32 * KIB));
}

size_t journal_pending_bytes(const struct store *store)
{
    return batch_bytes(&store->journal.open) + batch_bytes(&store->journal.sealed);
}

bool journal_settled(const struct store *store)
{
    const struct journal *journal = &store->journal;

    return journal->state == JOURNAL_FREE && batch_bytes(&journal->open) == 0 &&
           journal->vouched >= journal->last_with_events;
}

static void append_work(struct job *job)
{
    struct journal *journal = CONTAINER_OF(job, struct journal, job);

    writer_append(&journal->writer, &journal->append);
}

static void note_new_segment(struct store *store)
{
    struct journal *journal = &store->journal;
    const struct writer *writer = &journal->writer;
    struct shelf *old = store_active_shelf(store);

    if (writer->end.segment == old->number)
        return;
    shelf_seal(old);
    old->filled = journal->active_bytes >= old->file_bytes - old->file_bytes / 4;
    journal->active_bytes = 0;
    shelves_append(&store->shelves, shelf_new(writer->end.segment, false, journal->sealed.shelf.first_id,
                                              writer->segment_bytes));
    store->space.disk = journal->append.space;
    store->upkeep.review_ms = store->runtime->now_ms;
}

static void return_spare(struct store *store)
{
    const struct append *append = &store->journal.append;

    list_each_safe (spare, &store->upkeep.spares, struct shelf, link) {
        if (spare->number != append->spare)
            continue;
        spare->readers--;
        if (append->spare_taken) {
            list_remove(&spare->link);
            shelf_free(spare);
            store->space.spare_count--;
        }
        return;
    }
}

static void count_sync(struct store_stats *stats, int64_t sync_us)
{
    size_t bucket = 0;

    while (bucket < STORE_SYNC_BUCKETS - 1 && sync_us > (int64_t)32 << bucket)
        bucket++;
    stats->syncs++;
    stats->sync_total_us += (uint64_t)sync_us;
    stats->sync_buckets[bucket]++;
}

static void note_written(struct store *store)
{
    struct journal *journal = &store->journal;
    const struct append *append = &journal->append;
    struct batch *batch = &journal->sealed;
    const struct shelf *blobs = &batch->shelf;
    struct shelf *active = store_active_shelf(store);

    for (uint32_t slot = 0; slot < blobs->count; slot++)
        shelf_add(active, blobs->first_id + slot, append->offset + blobs->offsets[slot],
                  shelf_span(blobs, slot), blobs->references[slot]);
    store->upkeep.growth += batch->bytes.len + batch->event_count * EVENT_REPLAY_COST;
    store->stats.written_bytes += batch->bytes.len;
    if (append->sync_us >= 0) {
        journal->last_sync_us = append->sync_us;
        count_sync(&store->stats, append->sync_us);
    }
    if (batch->event_count > 0)
        journal->last_with_events = batch->sequence;
    journal->active_bytes = journal->writer.end.offset;
    journal->vouched = append->header.durable;
    journal->synced = store->no_sync ? batch->sequence : journal->writer.durable;
    journal->state = JOURNAL_FREE;
    journal->just_written = true;
    batch_reset(batch, batch->sequence, journal->open.shelf.first_id);
}

static void append_done(struct job *job)
{
    struct store *store = CONTAINER_OF(job, struct store, journal.job);
    struct journal *journal = &store->journal;
    const struct error *error = &journal->append.error;
    /* A stop waits for no outside help, but does try once with the reserve. */
    bool hopeless = store->stopping && journal->last_resort;

    journal->state = JOURNAL_STALLED;
    journal->written_ms = store->runtime->now_ms;
    return_spare(store);
    note_new_segment(store);
    if (store->failed)
        return;
    if (error->code == ERROR_NONE) {
        note_written(store);
        upkeep_after_batch(store);
    } else if (!failure_passes(error) || hopeless) {
        store_fail(store, error);
        return;
    } else if (error->code == ERROR_FULL) {
        space_exhausted(store, error);
    }
    store_report_progress(store);
}

/* Somebody waits for it, and nothing would be gained by working on the next batch meanwhile. */
static bool sealed_is_brief(const struct journal *journal)
{
    const struct batch *batch = &journal->sealed;

    return batch->demanded && batch->bytes.len <= BRIEF_BYTES && journal->last_sync_us <= BRIEF_SYNC_US &&
           batch->sequence > journal->last_overlapped + SERIAL_BATCHES;
}

static void submit(struct store *store)
{
    struct journal *journal = &store->journal;
    struct append *append = &journal->append;
    struct shelf *spare = list_first(&store->upkeep.spares, struct shelf, link);

    append->segment_bytes = space_next_segment_bytes(store);
    journal->last_resort =
        store->space.exhausted && store->space.reserve_bytes == 0 && store->upkeep.chore != CHORE_TIDYING;
    append->spare = 0;
    append->spare_taken = false;
    append->error.code = ERROR_NONE;
    if (spare != NULL) {
        spare->readers++;
        append->spare = spare->number;
        append->segment_bytes = append->spare_zeroed_bytes = spare->file_bytes;
    }
    journal->state = JOURNAL_WRITING;
    journal->job.work = append_work;
    journal->job.done = append_done;
    journal->job.brief = sealed_is_brief(journal);
    store->runtime->submit(store->runtime, LANE_JOURNAL, &journal->job);
}

static void hand_over(struct store *store, bool sync)
{
    struct journal *journal = &store->journal;
    struct batch *batch = &journal->sealed;
    struct batch emptied = *batch;

    *batch = journal->open;
    journal->open = emptied;
    batch_reset(&journal->open, batch->sequence + 1, shelf_end_id(&batch->shelf));
    journal->append.header = (struct batch_header){
        .sequence = batch->sequence,
        .first_blob = batch->shelf.first_id,
        .record_bytes = batch->shelf.record_bytes,
        .event_bytes = (uint32_t)batch->events.len,
    };
    buf_put_str(&batch->bytes, buf_str(&batch->events));
    size_t padding = round_to_blocks(batch->bytes.len) - batch->bytes.len;

    memset(buf_reserve(&batch->bytes, padding), 0, padding);
    batch->bytes.len += padding;
    journal->append.bytes = batch->bytes.data;
    journal->append.sync = sync;
    journal->append.idle = batch_bytes(batch) == 0 && !store->stopping && store->upkeep.chore == CHORE_NONE;
    submit(store);
}

bool journal_force(struct store *store)
{
    struct journal *journal = &store->journal;

    if (batch_bytes(&journal->open) == 0 && journal->writer.unsynced_bytes == 0)
        return false;
    hand_over(store, true);
    return true;
}

/* When the journal, which is not writing, next has something to do. */
static int64_t next_due_ms(const struct store *store)
{
    const struct journal *journal = &store->journal;
    const struct batch *open = &journal->open;

    if (journal->state == JOURNAL_STALLED)
        return store->stopping && store->upkeep.chore != CHORE_TIDYING ? INT64_MIN
                                                                       : journal->written_ms + RETRY_MS;
    if (journal_settled(store))
        return INT64_MAX;
    if (store->stopping || open->demanded || batch_bytes(open) >= WORTH_WRITING_BYTES || store_busy(store))
        return INT64_MIN;
    return batch_bytes(open) > 0 ? open->due_ms : journal->written_ms + MARK_DELAY_MS;
}

/* A journal that has stalled cannot be checkpointed, and so could never free the room that it waits for. On
 * the last of the space, reclaiming therefore goes first. The end of each chore brings another turn. */
static bool yields_to_upkeep(const struct store *store)
{
    return store->journal.state == JOURNAL_FREE && store->upkeep.chore != CHORE_NONE &&
           store_space(store) == STORE_SPACE_RESERVE;
}

void journal_flush(struct store *store)
{
    struct journal *journal = &store->journal;

    /* The last batch's confirms have not left yet, so this demand is none of their consequences. */
    if (journal->just_written && journal->open.demanded)
        journal->last_overlapped = journal->open.sequence;
    journal->just_written = false;
    if (journal->state == JOURNAL_WRITING || yields_to_upkeep(store))
        return;
    int64_t due_ms = next_due_ms(store);

    if (due_ms == INT64_MAX)
        return;
    if (due_ms > store->runtime->now_ms)
        store_wake_at(store, due_ms);
    else if (journal->state == JOURNAL_STALLED)
        submit(store);
    else
        hand_over(store,
                  batch_bytes(&journal->open) == 0 || (journal->open.event_count > 0 && !store->no_sync));
}
