/* Opening a folder: the checkpoint, then the chain of batches that follows it. Recovery changes no byte of
 * the journal, so a crash during it costs nothing. */
#include "store/internal.h"
#include "store/inventory.h"
#include "store/segment.h"

#include "base/log.h"

#include <inttypes.h>

/* It holds nothing but the link to the first real one. */
#define FIRST_SEGMENT 1

struct recovery {
    struct store *store;
    const struct folder *folder;
    struct error *error;
    struct inventory inventory;
    struct checkpoint_head next; /* moves along the journal */
};

static bool create_store(struct store *store, const struct inventory *inventory, struct error *error)
{
    const struct folder *folder = &store->folder;

    if (inventory->count > (inventory_find(inventory, FIRST_SEGMENT, false) != NULL))
        return folder_damaged(folder, NAME_CHECKPOINT, 0, "the file is missing", error);
    struct checkpoint checkpoint = {.head = {random_next(&store->runtime->random), {FIRST_SEGMENT, 0}, 1, 1}};
    bool ok = checkpoint_write_with_new_tail(&checkpoint, folder, error);

    checkpoint_free(&checkpoint);
    return ok;
}

static bool replay_events(struct recovery *recovery, struct str events, const char *name, uint64_t offset)
{
    struct store *store = recovery->store;

    for (struct reader reader = reader_make(events); reader.left > 0;) {
        struct str event = read_sized(&reader);

        if (reader.failed)
            return folder_damaged(recovery->folder, name, offset, "an event is cut short", recovery->error);
        if (!store->listener.replay(store->context, event, recovery->error))
            return error_wrap(recovery->error, "%s/%s at offset %" PRIu64, recovery->folder->path, name,
                              offset);
        store->upkeep.growth += EVENT_REPLAY_COST;
    }
    return true;
}

/* Takes the shelf into the index, and checks that its file is there and whole. */
static bool adopt(struct recovery *recovery, struct shelf *shelf)
{
    struct inventory_item *item = inventory_find(&recovery->inventory, shelf->number, shelf->packed);

    shelves_append(&recovery->store->shelves, shelf);
    if (item == NULL)
        return folder_damaged(recovery->folder, shelf_name(shelf).text, 0, "the file is missing",
                              recovery->error);
    item->needed = true;
    return item->bytes >= shelf->file_bytes ||
           folder_damaged(recovery->folder, shelf_name(shelf).text, item->bytes, "the file ends too early",
                          recovery->error);
}

static bool ends_at_tail(const struct recovery *recovery)
{
    if (recovery->store->shelves.count == 0)
        return false;
    const struct shelf *last = store_active_shelf(recovery->store);
    const struct checkpoint_head *head = &recovery->next;

    return !last->packed && last->number == head->tail.segment && head->tail.offset < last->file_bytes &&
           shelf_end_id(last) == head->next_blob &&
           (last->count == 0 || last->offsets[last->count] <= head->tail.offset);
}

static bool load_frame(struct recovery *recovery, enum frame_kind kind, struct str payload, uint64_t offset)
{
    struct store *store = recovery->store;
    struct shelf *shelf;

    switch (kind) {
    case FRAME_HEAD:
        if (checkpoint_head_decode(payload, &recovery->next))
            return true;
        break;
    case FRAME_FILE:
        shelf = shelf_decode(payload);
        if (shelf != NULL &&
            (store->shelves.count == 0 || shelf_end_id(store_active_shelf(store)) <= shelf->first_id))
            return adopt(recovery, shelf);
        shelf_free(shelf);
        break;
    case FRAME_EVENTS:
        return replay_events(recovery, payload, NAME_CHECKPOINT, offset);
    case FRAME_END:
        if (ends_at_tail(recovery))
            return true;
        break;
    }
    return folder_damaged(recovery->folder, NAME_CHECKPOINT, offset, "a frame makes no sense",
                          recovery->error);
}

static bool load_checkpoint(struct recovery *recovery)
{
    struct checkpoint_reader reader;
    enum frame_kind kind = FRAME_HEAD;
    struct str payload;
    bool ok =
        checkpoint_open(&reader, recovery->folder, recovery->inventory.checkpoint_bytes, recovery->error);

    while (ok && kind != FRAME_END)
        ok = checkpoint_next(&reader, &kind, &payload, recovery->error) &&
             load_frame(recovery, kind, payload, reader.frame_offset);
    checkpoint_close(&reader);
    recovery->store->folder.salt = recovery->next.salt;
    recovery->store->upkeep.checkpoint_bytes = recovery->inventory.checkpoint_bytes;
    recovery->store->upkeep.growth = 0;
    return ok;
}

/* A segment is written only after the link to it is synced. */
static bool next_segment_begun(struct recovery *recovery, uint64_t number)
{
    const struct inventory_item *item = inventory_find(&recovery->inventory, number + 1, false);
    struct segment segment;
    struct batch_header header;
    struct error ignored;

    if (item == NULL)
        return false;
    bool begun = segment_open(&segment, recovery->folder, item->number, item->bytes, &ignored) &&
                 segment_header(&segment, 0, &header, &ignored);

    segment_close(&segment);
    return begun;
}

/* Readable is not durable: a killed process leaves dirty pages, and a failed sync leaves clean ones that the
 * device never got. So whatever no later header vouches for is synced, then read from the device. */
static bool make_trustworthy(struct recovery *recovery, struct segment *segment)
{
    struct batch_header header;
    uint32_t doubtful = recovery->next.tail.offset;
    uint32_t end = doubtful;

    if (next_segment_begun(recovery, segment->number))
        return true;
    if (!file_sync(&segment->file, recovery->error))
        return false;
    for (; segment_header(segment, end, &header, recovery->error); end += (uint32_t)batch_size(&header)) {
        if (header.durable + 1 == header.sequence)
            doubtful = end;
    }
    return recovery->error->code == ERROR_NONE &&
           (end == doubtful || file_evict(&segment->file, doubtful, end - doubtful, recovery->error));
}

static bool replay_batch(struct recovery *recovery, const struct segment *segment,
                         const struct batch_header *header)
{
    struct store *store = recovery->store;
    struct checkpoint_head *next = &recovery->next;
    struct str events = str_skip(buf_str(&segment->bytes), header->record_bytes);

    segment_shelve(segment, next->tail.offset, header, store_active_shelf(store));
    if (!replay_events(recovery, events, segment->file.name.text, next->tail.offset))
        return false;
    if (events.len > 0)
        store->journal.last_with_events = header->sequence;
    store->journal.vouched = header->durable;
    store->upkeep.growth += batch_size(header);
    next->tail.offset += (uint32_t)batch_size(header);
    next->next_sequence++;
    next->next_blob = shelf_end_id(store_active_shelf(store));
    return true;
}

/* Replays batches up to a link, whose segment's size it gives, or up to the first that is not valid. */
static bool replay_segment(struct recovery *recovery, struct segment *segment, uint32_t *next_bytes_r)
{
    const struct checkpoint_head *next = &recovery->next;
    struct batch_header header;

    *next_bytes_r = 0;
    while (segment_header(segment, next->tail.offset, &header, recovery->error) &&
           header.sequence == next->next_sequence && header.first_blob == next->next_blob) {
        if (header.next_segment_bytes != 0) {
            *next_bytes_r = header.next_segment_bytes;
            break;
        }
        if (next->tail.offset + batch_size(&header) + BLOCK_BYTES > segment->size ||
            !segment_body(segment, next->tail.offset, &header, recovery->error))
            break;
        if (!replay_batch(recovery, segment, &header))
            return false;
    }
    return recovery->error->code == ERROR_NONE;
}

static bool replay_tail(struct recovery *recovery)
{
    struct store *store = recovery->store;
    struct checkpoint_head *next = &recovery->next;

    for (;;) {
        struct shelf *shelf = store_active_shelf(store);
        struct segment segment;
        uint32_t next_bytes = 0;
        bool ok =
            segment_open(&segment, recovery->folder, shelf->number, shelf->file_bytes, recovery->error) &&
            make_trustworthy(recovery, &segment) && replay_segment(recovery, &segment, &next_bytes);

        segment_close(&segment);
        if (!ok || next_bytes == 0)
            return ok;
        shelf_seal(shelf);
        next->tail = (struct position){shelf->number + 1, 0};
        if (!adopt(recovery, shelf_new(next->tail.segment, false, next->next_blob, next_bytes)))
            return false;
    }
}

/* Looks beyond the end of the chain. A valid batch there proves nothing by itself, since blocks land in any
 * order; but one that was written after the missing batch had been synced does. */
static bool search_beyond(struct recovery *recovery, const struct inventory_item *item, bool *torn_r)
{
    const struct checkpoint_head *next = &recovery->next;
    bool later = item->number > next->tail.segment;
    uint32_t offset = later ? 0 : next->tail.offset;
    struct segment segment;
    struct batch_header header;
    bool confirmed = false;

    if (segment_open(&segment, recovery->folder, item->number, item->bytes, recovery->error)) {
        while (!confirmed && segment_scan(&segment, &offset, &header, recovery->error)) {
            confirmed = later || header.durable >= next->next_sequence;
            offset += (uint32_t)batch_size(&header);
            *torn_r = true;
        }
    }
    segment_close(&segment);
    if (confirmed)
        return folder_damaged(recovery->folder, file_name_of(next->tail.segment, false).text,
                              next->tail.offset, "a batch that was confirmed fails its checksum",
                              recovery->error);
    return recovery->error->code == ERROR_NONE;
}

static bool check_end(struct recovery *recovery)
{
    struct position end = recovery->next.tail;
    bool torn = false;

    for (size_t i = 0; i < recovery->inventory.count; i++) {
        const struct inventory_item *item = &recovery->inventory.items[i];

        if (!item->packed && item->number >= end.segment && !search_beyond(recovery, item, &torn))
            return false;
    }
    if (torn)
        log_info("%s/%s: dropping an unfinished write, never confirmed, at offset %" PRIu32,
                 recovery->folder->path, file_name_of(end.segment, false).text, end.offset);
    return true;
}

static bool collect_garbage(struct recovery *recovery)
{
    struct store *store = recovery->store;

    store->upkeep.next_pack = 1;
    for (size_t i = 0; i < recovery->inventory.count; i++) {
        const struct inventory_item *item = &recovery->inventory.items[i];

        if (item->packed)
            store->upkeep.next_pack = item->number + 1;
        if (item->needed)
            continue;
        if (item->packed || item->number < recovery->next.tail.segment) {
            struct shelf *shelf = shelf_new(item->number, item->packed, 0, (uint32_t)item->bytes);

            list_append(&store->upkeep.garbage, &shelf->link);
        } else if (!folder_remove(recovery->folder, file_name_of(item->number, false).text,
                                  recovery->error)) {
            /* Nothing links to it yet, and the writer is about to use its name. */
            return false;
        }
    }
    store->space.reserve_bytes = recovery->inventory.reserve_bytes;
    return folder_remove(recovery->folder, NAME_NEW_CHECKPOINT, recovery->error);
}

static bool take_inventory(struct recovery *recovery)
{
    struct inventory *inventory = &recovery->inventory;

    /* The last process may have ended between a rename and its sync. */
    if (!folder_sync(recovery->folder, recovery->error) ||
        !inventory_take(inventory, recovery->folder, recovery->error))
        return false;
    if (inventory->has_checkpoint)
        return true;
    if (!create_store(recovery->store, inventory, recovery->error))
        return false;
    inventory_free(inventory);
    return inventory_take(inventory, recovery->folder, recovery->error);
}

bool store_recover(struct store *store, struct error *error)
{
    struct recovery recovery = {.store = store, .folder = &store->folder, .error = error};
    bool ok = take_inventory(&recovery) && load_checkpoint(&recovery) && replay_tail(&recovery) &&
              check_end(&recovery) && collect_garbage(&recovery);

    inventory_free(&recovery.inventory);
    if (!ok)
        return false;
    store->journal.writer.end = recovery.next.tail;
    journal_start(store, recovery.next.next_sequence, recovery.next.next_blob);
    return true;
}
