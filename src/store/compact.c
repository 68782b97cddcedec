/* Compaction: copies the live blobs of neighbouring, mostly dead files into one pack. Events are never
 * copied, since the checkpoint that frees the old files replaces them. */
#include "store/fetch.h"
#include "store/internal.h"

#include "base/log.h"

/* A file that is still being drained will probably empty by itself. */
#define STEADY_MS 1000
/* Bounds on one step, which keep its share of the loop to a millisecond or two. */
#define STEP_FILES 64
#define STEP_BLOBS ((size_t)256 * 1024)
#define COPY_BYTES (256 * KIB)
#define COPY_BLOBS 1024

struct compaction {
    size_t first;           /* the sources' place in store->shelves */
    struct shelves sources; /* borrowed */
    struct buf references;  /* those of all the sources, as they were at the start */
    struct shelf *pack;
    struct shelf *unreadable;

    struct file file;
    struct buf in;
    struct buf out;
    struct fetch_item items[COPY_BLOBS];
    size_t item_count;
    size_t item_bytes;
};

static bool copy_items(struct compaction *compaction, struct error *error)
{
    struct shelf *pack = compaction->pack;
    size_t count = compaction->item_count;

    compaction->in.len = compaction->out.len = compaction->item_count = compaction->item_bytes = 0;
    if (count == 0)
        return true;
    if (!fetch_records(compaction->file.folder, compaction->items, count, &compaction->in, error)) {
        if (!failure_passes(error))
            compaction->unreadable = compaction->items->shelf;
        return false;
    }
    uint32_t offset = pack->record_bytes;

    for (size_t i = 0; i < count; i++) {
        const struct fetch_item *item = &compaction->items[i];
        size_t size = RECORD_HEADER_BYTES + item->blob_size;

        buf_put(&compaction->out, compaction->in.data + item->blob_at - RECORD_HEADER_BYTES, size);
        shelf_add(pack, item->id, pack->record_bytes, (uint32_t)size, 0);
    }
    return file_write(&compaction->file, buf_str(&compaction->out), offset, error);
}

static bool copy_sources(struct compaction *compaction, struct error *error)
{
    const char *references = compaction->references.data;

    for (size_t i = 0; i < compaction->sources.count; i++) {
        struct shelf *source = compaction->sources.items[i];

        for (uint32_t slot = 0; slot < source->count; slot++) {
            if (*references++ == 0)
                continue;
            fetch_item_init(&compaction->items[compaction->item_count++], source, slot);
            compaction->item_bytes += shelf_span(source, slot);
            if ((compaction->item_count == COPY_BLOBS || compaction->item_bytes >= COPY_BYTES) &&
                !copy_items(compaction, error))
                return false;
        }
        if (!copy_items(compaction, error))
            return false;
    }
    return true;
}

/* The pack ends with its own index and that index's offset, for salvage when the checkpoint's is lost. */
static bool write_trailer(struct compaction *compaction, struct error *error)
{
    struct shelf *pack = compaction->pack;
    struct buf *out = &compaction->out;

    shelf_seal(pack);
    pack->file_bytes = pack->record_bytes;
    out->len = 0;
    frame_begin(out);
    shelf_encode(pack, out);
    frame_end(out, 0, FRAME_FILE);
    buf_put_u32(out, pack->record_bytes);
    pack->file_bytes += (uint32_t)out->len;
    return file_write(&compaction->file, buf_str(out), pack->record_bytes, error);
}

static void compact_work(struct job *job)
{
    struct store *store = CONTAINER_OF(job, struct store, upkeep.job);
    struct compaction *compaction = store->upkeep.compaction;
    struct error *error = &store->upkeep.error;
    struct file *file = &compaction->file;

    if (file_open(file, &store->folder, shelf_name(compaction->pack).text, DISK_CREATE, error) &&
        copy_sources(compaction, error) && write_trailer(compaction, error) && file_sync(file, error))
        folder_sync(&store->folder, error);
    file_close(file);
}

/* Counts have moved on while the job ran. */
static void carry_references(const struct compaction *compaction)
{
    const char *copied = compaction->references.data;
    struct shelf *pack = compaction->pack;
    uint32_t to = 0;

    for (size_t i = 0; i < compaction->sources.count; i++) {
        const struct shelf *source = compaction->sources.items[i];

        for (uint32_t slot = 0; slot < source->count; slot++) {
            if (*copied++ == 0)
                continue;
            pack->references[to] = source->references[slot];
            pack->live_span += source->references[slot] > 0 ? shelf_span(pack, to) : 0;
            to++;
        }
    }
}

static void replace_sources(struct store *store, struct compaction *compaction)
{
    struct shelves *shelves = &store->shelves;
    size_t count = compaction->sources.count;
    struct shelf **place = shelves->items + compaction->first;

    carry_references(compaction);
    for (size_t i = 0; i < count; i++) {
        shelf_clear(place[i]);
        list_append(&store->upkeep.retired, &place[i]->link);
    }
    place[0] = compaction->pack;
    memmove((void *)(place + 1), (void *)(place + count),
            (shelves->count - compaction->first - count) * sizeof(struct shelf *));
    shelves->count -= count - 1;
    store->last_found = NULL;
    store->stats.compacted_bytes += compaction->pack->record_bytes;
    store->space.disk.free_bytes -= MIN(store->space.disk.free_bytes, round_to_blocks(place[0]->file_bytes));
}

static void compact_done(struct job *job)
{
    struct store *store = CONTAINER_OF(job, struct store, upkeep.job);
    struct compaction *compaction = store->upkeep.compaction;
    struct error *error = &store->upkeep.error;
    bool copied = error->code == ERROR_NONE;

    /* The file stays as it is, and whoever needs the damaged blob will hear of it. */
    if (compaction->unreadable != NULL) {
        log_error("compaction leaves a file alone: %s", error->text);
        compaction->unreadable->damaged = true;
        error->code = ERROR_NONE;
    }
    upkeep_finish(store);
    if (copied)
        replace_sources(store, compaction);
    else
        list_append(&store->upkeep.garbage, &compaction->pack->link);
    compaction->pack = NULL;
    compact_free(store);
}

void compact_free(struct store *store)
{
    struct compaction *compaction = store->upkeep.compaction;

    if (compaction == NULL)
        return;
    free((void *)compaction->sources.items);
    shelf_free(compaction->pack);
    buf_free(&compaction->references);
    buf_free(&compaction->in);
    buf_free(&compaction->out);
    free(compaction);
    store->upkeep.compaction = NULL;
}

/* A run of neighbouring shelves that is to become one pack. */
struct plan {
    const struct store *store;
    bool urgent;
    uint64_t room_bytes;
    size_t first;
    size_t end;
    uint64_t bytes;
    size_t blobs;
};

/* An upper bound on what copying it writes. */
static uint64_t copy_bytes(const struct shelf *shelf)
{
    return MIN(shelf->live_span, shelf->record_bytes);
}

static bool wasteful(const struct plan *plan, const struct shelf *shelf)
{
    uint64_t size = shelf->packed ? shelf->record_bytes : shelf->file_bytes;

    return shelf_live_bytes(shelf) < size / 2 &&
           (plan->urgent || plan->store->runtime->now_ms - shelf->steady_since_ms >= STEADY_MS);
}

/* A small pack joins a run of about its size, so that packs stay few and no byte is copied often. */
static bool may_join(const struct plan *plan, size_t place)
{
    const struct store *store = plan->store;
    struct shelf *const *items = store->shelves.items;
    const struct shelf *shelf = items[place];
    uint64_t bytes = copy_bytes(shelf);
    uint64_t id_range =
        shelf_end_id(items[MAX(place, plan->end - 1)]) - items[MIN(place, plan->first)]->first_id;

    if (shelf->damaged || plan->end - plan->first == STEP_FILES || plan->blobs + shelf->count > STEP_BLOBS ||
        plan->bytes + bytes > MIN(plan->room_bytes, store->segment_bytes) || id_range > UINT32_MAX)
        return false;
    return bytes == 0 || wasteful(plan, shelf) ||
           (shelf->packed && bytes <= MAX(2 * plan->bytes, store->segment_bytes / 64));
}

static void join(struct plan *plan, size_t place)
{
    const struct shelf *shelf = plan->store->shelves.items[place];

    plan->first = MIN(plan->first, place);
    plan->end = MAX(plan->end, place + 1);
    plan->bytes += copy_bytes(shelf);
    plan->blobs += shelf->count;
}

/* Notes which shelves are steady. True if garbage has outgrown the live data, so that waiting is no option.
 */
static bool survey(struct store *store)
{
    uint64_t live = 0;
    uint64_t garbage = 0;

    for (size_t i = 0; i + 1 < store->shelves.count; i++) {
        struct shelf *shelf = store->shelves.items[i];
        uint64_t bytes = shelf_live_bytes(shelf);

        if (shelf->reviewed_span != shelf->live_span) {
            shelf->reviewed_span = shelf->live_span;
            shelf->steady_since_ms = store->runtime->now_ms;
        }
        live += bytes;
        garbage += shelf->live_span > 0 ? shelf->file_bytes - bytes : 0;
    }
    return garbage > live + store->least_growth;
}

static bool make_plan(struct plan *plan)
{
    const struct shelves *shelves = &plan->store->shelves;
    size_t sealed = shelves->count - 1;

    for (size_t i = 0; i < sealed; i++) {
        const struct shelf *shelf = shelves->items[i];

        if (shelf->live_span == 0 || shelf->damaged || copy_bytes(shelf) > plan->room_bytes ||
            !wasteful(plan, shelf))
            continue;
        plan->first = plan->end = i;
        join(plan, i);
        while (plan->end < sealed && may_join(plan, plan->end))
            join(plan, plan->end);
        while (plan->first > 0 && may_join(plan, plan->first - 1))
            join(plan, plan->first - 1);
        return true;
    }
    return false;
}

bool compact_start(struct store *store, bool urgent)
{
    struct plan plan = {
        .store = store, .urgent = survey(store) || urgent, .room_bytes = space_for_compaction(store)};

    if (!make_plan(&plan))
        return false;
    struct compaction *compaction = xcalloc(1, sizeof(*compaction));

    compaction->first = plan.first;
    compaction->pack = shelf_new(store->upkeep.next_pack++, true, 0, 0);
    for (size_t i = plan.first; i < plan.end; i++) {
        struct shelf *source = store->shelves.items[i];

        shelves_append(&compaction->sources, source);
        buf_put(&compaction->references, source->references, source->count);
    }
    store->upkeep.compaction = compaction;
    upkeep_submit(store, CHORE_COMPACTION, compact_work, compact_done);
    return true;
}
