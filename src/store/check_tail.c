/* Following the journal past damage, where recovery would stop. */
#include "store/check_internal.h"
#include "store/segment.h"

#include <inttypes.h>

struct walk {
    struct check *check;
    struct checkpoint_head *next;
    uint64_t confirmed; /* the highest sequence that any header vouches for */
    struct segment segment;
    struct shelf *shelf;
    uint32_t linked_bytes; /* the size that the latest link gave the next segment, or 0 without one */
    bool ended;            /* by a write that was never confirmed */
};

/* As segment_scan, but passes over blocks that cannot be read. */
static bool next_header(struct segment *segment, uint32_t *offset, struct batch_header *header_r)
{
    struct error error;

    if (segment->file.handle < 0)
        return false;
    if (segment_scan(segment, offset, header_r, &error))
        return true;
    if (error.code == ERROR_NONE)
        return false;
    for (; *offset < segment->size; *offset += BLOCK_BYTES) {
        if (segment_header(segment, *offset, header_r, &error))
            return true;
    }
    return false;
}

static void open_item(struct check *check, const struct inventory_item *item, struct segment *segment_r)
{
    struct error error;

    if (!segment_open(segment_r, &check->folder, item->number, item->bytes, &error)) {
        check->options->report(check->options->context, error.text);
        check->summary.problems++;
    }
}

bool check_find_salt(struct check *check)
{
    struct checkpoint_head *head = &check->intact.head;
    bool found = false;

    for (size_t i = 0; !found && i < check->inventory.count && !check->inventory.items[i].packed; i++) {
        struct segment segment;
        struct batch_header header;
        struct error error;

        open_item(check, &check->inventory.items[i], &segment);
        if (segment.file.handle >= 0 &&
            file_read(&segment.file, &segment.bytes, BATCH_HEADER_BYTES, 0, &error)) {
            check->folder.salt = batch_header_salt(segment.bytes.data);
            found = segment_header(&segment, 0, &header, &error);
        }
        if (found)
            *head = (struct checkpoint_head){
                check->folder.salt, {segment.number, 0}, header.sequence, header.first_blob};
        segment_close(&segment);
    }
    return found;
}

/* Adds the intact records of the body that was just read. Returns the offset of the first bad one, or 0. */
static uint32_t shelve_intact(const struct segment *segment, uint32_t offset,
                              const struct batch_header *header, struct shelf *shelf)
{
    struct str records = str_make(segment->bytes.data, header->record_bytes);
    uint32_t at = offset + BATCH_HEADER_BYTES;
    uint32_t first_bad = 0;

    for (uint64_t id = header->first_blob; records.len >= RECORD_HEADER_BYTES; id++) {
        size_t size = RECORD_HEADER_BYTES + record_blob_size(records.ptr);
        struct str blob;

        if (record_read(records, id, &blob) && at + size <= segment->size &&
            (shelf->count == 0 || id >= shelf_end_id(shelf)))
            shelf_add(shelf, id, at, (uint32_t)size, 0);
        else if (first_bad == 0)
            first_bad = at;
        records = str_skip(records, size);
        at += (uint32_t)size;
    }
    return first_bad;
}

struct shelf *check_rebuild_segment(struct check *check, const struct inventory_item *item, uint64_t end)
{
    struct shelf *shelf = shelf_new(item->number, false, 0, (uint32_t)item->bytes);
    struct segment segment;
    struct batch_header header;
    struct error error;

    open_item(check, item, &segment);
    for (uint32_t offset = 0;
         next_header(&segment, &offset, &header) && offset < end && header.next_segment_bytes == 0;
         offset += (uint32_t)batch_size(&header)) {
        if (segment_body(&segment, offset, &header, &error) || error.code == ERROR_NONE)
            shelve_intact(&segment, offset, &header, shelf);
    }
    segment_close(&segment);
    return shelf;
}

/* The sequence that the first readable header after this segment has. */
static uint64_t following_sequence(struct check *check, const struct inventory_item *item)
{
    const struct inventory_item *end = check->inventory.items + check->inventory.count;
    bool found = false;
    struct batch_header header;

    while (!found && ++item < end && !item->packed) {
        struct segment segment;
        uint32_t offset = 0;

        open_item(check, item, &segment);
        found = next_header(&segment, &offset, &header);
        segment_close(&segment);
    }
    return found ? header.sequence : UINT64_MAX;
}

static void survey(struct walk *walk, const struct inventory_item *item)
{
    struct batch_header header;

    open_item(walk->check, item, &walk->segment);
    for (uint32_t offset = 0; next_header(&walk->segment, &offset, &header);
         offset += (uint32_t)batch_size(&header))
        walk->confirmed = MAX(walk->confirmed, header.durable);
    segment_close(&walk->segment);
}

/* Deals with what lies between the last batch and this header. False if that is the journal's torn end. */
static bool cross_gap(struct walk *walk, const struct batch_header *header)
{
    struct checkpoint_head *next = walk->next;
    uint64_t count = header->sequence - next->next_sequence;

    if (count > 0 && header->sequence - 1 > walk->confirmed && next->next_sequence > walk->confirmed)
        return false;
    if (count > 0) {
        uint64_t records = header->first_blob - MIN(next->next_blob, header->first_blob);

        check_problem(walk->check, file_name_of(next->tail.segment, false).text, next->tail.offset,
                      "%" PRIu64 " confirmed %s lost, with %" PRIu64 " stored record%s", count,
                      count == 1 ? "batch is" : "batches are", records, records == 1 ? "" : "s");
        walk->check->summary.events_lost = true;
    } else if (next->tail.segment != walk->segment.number) {
        check_problem(walk->check, file_name_of(next->tail.segment, false).text, next->tail.offset,
                      "the link to the next segment is lost");
    }
    next->next_sequence = header->sequence;
    next->next_blob = MAX(next->next_blob, header->first_blob);
    return true;
}

/* False if the batch is the journal's torn end. */
static bool take_batch(struct walk *walk, uint32_t offset, const struct batch_header *header)
{
    struct segment *segment = &walk->segment;
    struct error error;
    bool intact = segment_body(segment, offset, header, &error);
    bool readable = error.code == ERROR_NONE;

    if (!intact && readable && header->sequence > walk->confirmed)
        return false;
    uint32_t first_bad = readable ? shelve_intact(segment, offset, header, walk->shelf) : offset;

    if (!readable || !batch_records_intact(header, segment->bytes.data))
        check_problem(walk->check, segment->file.name.text, MAX(first_bad, offset),
                      "a stored record is unreadable");
    if (readable && batch_events_intact(header, segment->bytes.data)) {
        check_keep_events(walk->check, str_skip(buf_str(&segment->bytes), header->record_bytes));
    } else {
        check_problem(walk->check, segment->file.name.text,
                      offset + BATCH_HEADER_BYTES + header->record_bytes,
                      "%" PRIu32 " bytes of confirmed events are lost", header->event_bytes);
        walk->check->summary.events_lost = true;
    }
    walk->next->next_sequence++;
    /* The id of a damaged record must not be given out again, and no record is smaller than its header. */
    walk->next->next_blob = intact ? MAX(header->first_blob, shelf_end_id(walk->shelf))
                                   : header->first_blob + header->record_bytes / RECORD_HEADER_BYTES;
    return true;
}

/* The checkpoint has listed the first part of the segment in which the tail begins. */
static struct shelf *shelf_for(struct check *check, const struct inventory_item *item)
{
    for (size_t i = 0; i < check->shelves.count; i++) {
        if (!check->shelves.items[i]->packed && check->shelves.items[i]->number == item->number)
            return check->shelves.items[i];
    }
    struct shelf *shelf = shelf_new(item->number, false, 0, (uint32_t)item->bytes);

    shelves_append(&check->shelves, shelf);
    return shelf;
}

static void walk_segment(struct walk *walk, const struct inventory_item *item)
{
    struct checkpoint_head *next = walk->next;
    uint32_t offset = item->number == next->tail.segment ? next->tail.offset : 0;
    /* If the link is lost, batches that an earlier recovery cut off must not come back. */
    uint64_t limit = following_sequence(walk->check, item);
    struct batch_header header;

    if (item->number == next->tail.segment && item->bytes < walk->linked_bytes) {
        check_problem(walk->check, file_name_of(item->number, false).text, item->bytes,
                      "the file ends too early");
        walk->check->summary.events_lost |= limit == UINT64_MAX;
    }
    walk->shelf = shelf_for(walk->check, item);
    open_item(walk->check, item, &walk->segment);
    while (!walk->ended && next_header(&walk->segment, &offset, &header)) {
        bool link = header.next_segment_bytes != 0;

        if (header.sequence < next->next_sequence || header.sequence - link >= limit)
            break;
        walk->ended = !cross_gap(walk, &header) || (!link && !take_batch(walk, offset, &header));
        if (walk->ended)
            break;
        offset += (uint32_t)batch_size(&header);
        walk->linked_bytes = header.next_segment_bytes;
        next->tail = link ? (struct position){item->number + 1, 0} : (struct position){item->number, offset};
        if (link)
            break;
    }
    segment_close(&walk->segment);
}

void check_tail(struct check *check)
{
    struct walk walk = {.check = check, .next = &check->intact.head};
    const struct inventory *inventory = &check->inventory;
    uint64_t first = walk.next->tail.segment;

    for (size_t i = 0; i < inventory->count && !inventory->items[i].packed; i++) {
        if (inventory->items[i].number >= first)
            survey(&walk, &inventory->items[i]);
    }
    for (size_t i = 0; i < inventory->count && !inventory->items[i].packed && !walk.ended; i++) {
        if (inventory->items[i].number >= first)
            walk_segment(&walk, &inventory->items[i]);
    }
    if (inventory_find(inventory, walk.next->tail.segment, false) == NULL) {
        if (walk.next->tail.segment != first)
            check_problem(check, file_name_of(walk.next->tail.segment, false).text, 0,
                          "the file is missing, with the end of the journal");
        check->summary.events_lost = true;
    }
}
