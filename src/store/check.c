/* The checkpoint and the blobs that it lists, and the repair. */
#include "store/check_internal.h"
#include "store/fetch.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define STEP_BLOBS 256
#define STEP_BYTES (1 * MIB)

void check_problem(struct check *check, const char *name, uint64_t offset, const char *format, ...)
{
    char what[256];
    struct error error;
    va_list arguments;
    struct inventory_item key;

    va_start(arguments, format);
    vsnprintf(what, sizeof(what), format, arguments);
    va_end(arguments);
    folder_damaged(&check->folder, name, offset, what, &error);
    check->options->report(check->options->context, error.text);
    check->summary.problems++;
    if (file_name_parse(name, &key.number, &key.packed)) {
        struct inventory_item *item = inventory_find(&check->inventory, key.number, key.packed);

        if (item != NULL)
            item->damaged = true;
    }
}

void check_keep_events(struct check *check, struct str events)
{
    for (struct reader reader = reader_make(events); reader.left > 0;) {
        struct str event = read_sized(&reader);

        check->summary.events++;
        if (check->options->repair && !reader.failed)
            checkpoint_add_event(&check->intact, event);
    }
}

static void frame_lost(struct check *check, const struct error *error)
{
    check->options->report(check->options->context, error->text);
    check->summary.problems++;
    check->frames_lost = true;
}

static bool take_frame(struct check *check, enum frame_kind kind, struct str payload)
{
    struct checkpoint_head head;

    if (kind == FRAME_EVENTS) {
        check_keep_events(check, payload);
    } else if (kind == FRAME_FILE) {
        struct shelf *shelf = shelf_decode(payload);

        if (shelf == NULL)
            return false;
        shelves_append(&check->shelves, shelf);
    } else {
        if (!checkpoint_head_decode(payload, &head))
            return false;
        check->intact.head = head;
        check->folder.salt = head.salt;
        check->has_head = true;
    }
    return true;
}

static void read_frames(struct check *check, struct checkpoint_reader *reader)
{
    struct error error;
    enum frame_kind kind;
    struct str payload;

    for (;;) {
        kind = FRAME_EVENTS; /* the worst case, if the header cannot tell */
        if (checkpoint_next(reader, &kind, &payload, &error)) {
            if (take_frame(check, kind, payload)) {
                if (kind == FRAME_END)
                    return;
                continue;
            }
            folder_damaged(&check->folder, NAME_CHECKPOINT, reader->frame_offset, "a frame makes no sense",
                           &error);
        }
        frame_lost(check, &error);
        check->summary.events_lost |= kind == FRAME_EVENTS;
        if (!checkpoint_skip_damage(reader))
            return;
    }
}

static bool read_checkpoint(struct check *check, struct error *error)
{
    struct checkpoint_reader reader;
    bool opened = checkpoint_open(&reader, &check->folder, check->inventory.checkpoint_bytes, error);
    bool ok = opened || error->code == ERROR_DAMAGED || (error->code == ERROR_IO && reader.file.handle >= 0);

    if (ok && !opened)
        frame_lost(check, error);
    if (ok && reader.file.handle >= 0)
        read_frames(check, &reader);
    checkpoint_close(&reader);
    if (!ok || check->has_head)
        return ok;
    /* Without its place in the journal the rest of it is no use. All the journal that is left stands in. */
    checkpoint_free(&check->intact);
    shelves_free(&check->shelves);
    check->summary.events = 0;
    check->summary.events_lost = true;
    if (!check_find_salt(check))
        return error_set(error, ERROR_DAMAGED,
                         "nothing in %s can be salvaged: the checkpoint and the journal are both lost",
                         check->folder.path);
    return true;
}

static struct shelf *rebuild_pack(struct check *check, const struct inventory_item *item)
{
    struct file file;
    struct buf bytes = {0};
    struct error error;
    struct shelf *shelf = NULL;
    uint64_t end = item->bytes - MIN(item->bytes, sizeof(uint32_t));

    if (file_open(&file, &check->folder, file_name_of(item->number, true).text, DISK_READ, &error) &&
        file_read(&file, &bytes, sizeof(uint32_t), end, &error)) {
        struct reader reader = reader_make(buf_str(&bytes));
        uint64_t start = read_u32(&reader);

        bytes.len = 0;
        if (start + FRAME_HEADER_BYTES <= end && file_read(&file, &bytes, end - start, start, &error) &&
            frame_intact(bytes.data, str_skip(buf_str(&bytes), FRAME_HEADER_BYTES)))
            shelf = shelf_decode(str_skip(buf_str(&bytes), FRAME_HEADER_BYTES));
    }
    if (shelf != NULL)
        shelf->file_bytes = (uint32_t)item->bytes;
    file_close(&file);
    buf_free(&bytes);
    return shelf;
}

/* Lost frames may have listed any of the files that the others do not. */
static void rebuild_unlisted(struct check *check)
{
    const struct position *tail = &check->intact.head.tail;

    for (size_t i = 0; i < check->shelves.count; i++) {
        const struct shelf *shelf = check->shelves.items[i];
        struct inventory_item *item = inventory_find(&check->inventory, shelf->number, shelf->packed);

        if (item != NULL)
            item->needed = true;
    }
    for (size_t i = 0; i < check->inventory.count; i++) {
        const struct inventory_item *item = &check->inventory.items[i];
        struct shelf *shelf = NULL;

        if (item->needed)
            continue;
        if (item->packed)
            shelf = rebuild_pack(check, item);
        else if (item->number <= tail->segment)
            shelf =
                check_rebuild_segment(check, item, item->number < tail->segment ? item->bytes : tail->offset);
        if (shelf != NULL)
            shelves_append(&check->shelves, shelf);
    }
}

/* Neighbouring damaged blobs make one report. */
struct verifier {
    struct check *check;
    struct shelf *intact;
    uint64_t file_bytes;
    struct buf bytes;
    uint32_t bad_offset;
    uint64_t bad_count;
};

static void end_bad_run(struct verifier *verifier)
{
    if (verifier->bad_count > 0)
        check_problem(verifier->check, shelf_name(verifier->intact).text, verifier->bad_offset,
                      "%" PRIu64 " stored %s unreadable", verifier->bad_count,
                      verifier->bad_count == 1 ? "record is" : "records are");
    verifier->bad_count = 0;
}

static bool verify_items(struct verifier *verifier, struct fetch_item *items, size_t count)
{
    struct error error;

    verifier->bytes.len = 0;
    if (!fetch_records(&verifier->check->folder, items, count, &verifier->bytes, &error))
        return false;
    /* Beyond the end of a file everything reads as zeros, which may be just what was cut off. */
    if (items[count - 1].offset + RECORD_HEADER_BYTES + items[count - 1].blob_size > verifier->file_bytes)
        return false;
    end_bad_run(verifier);
    for (size_t i = 0; i < count; i++)
        shelf_add(verifier->intact, items[i].id, items[i].offset,
                  (uint32_t)(RECORD_HEADER_BYTES + items[i].blob_size), 0);
    return true;
}

static void verify_blobs(struct verifier *verifier, struct shelf *shelf)
{
    struct fetch_item items[STEP_BLOBS];

    for (uint32_t slot = 0; slot < shelf->count;) {
        size_t count = 0;

        for (size_t bytes = 0; slot < shelf->count && count < STEP_BLOBS && bytes < STEP_BYTES; slot++) {
            fetch_item_init(&items[count++], shelf, slot);
            bytes += shelf_span(shelf, slot);
        }
        if (verify_items(verifier, items, count))
            continue;
        for (size_t i = 0; i < count; i++) {
            if (!verify_items(verifier, &items[i], 1) && verifier->bad_count++ == 0)
                verifier->bad_offset = items[i].offset;
        }
    }
    end_bad_run(verifier);
}

/* Returns a shelf of the intact blobs alone. */
static struct shelf *verify_shelf(struct check *check, struct shelf *shelf)
{
    const struct inventory_item *item = inventory_find(&check->inventory, shelf->number, shelf->packed);
    struct verifier verifier = {
        .check = check,
        .intact = shelf_new(shelf->number, shelf->packed, shelf->first_id, shelf->file_bytes),
    };

    if (item == NULL) {
        check_problem(check, shelf_name(shelf).text, 0,
                      "the file is missing, with %" PRIu32 " stored record%s", shelf->count,
                      shelf->count == 1 ? "" : "s");
        return verifier.intact;
    }
    if (item->bytes < shelf->file_bytes)
        check_problem(check, shelf_name(shelf).text, item->bytes, "the file ends too early");
    verifier.file_bytes = item->bytes;
    verify_blobs(&verifier, shelf);
    buf_free(&verifier.bytes);
    return verifier.intact;
}

static int compare_shelves(const void *left, const void *right)
{
    const struct shelf *a = *(struct shelf *const *)left;
    const struct shelf *b = *(struct shelf *const *)right;

    return (a->first_id > b->first_id) - (a->first_id < b->first_id);
}

/* A rebuilt list may hold both a pack and its sources. Either has every live blob of its range. */
static struct shelf *trim_shelf(const struct check *check, const struct shelf *shelf, uint64_t least_id)
{
    const struct inventory_item *item = inventory_find(&check->inventory, shelf->number, shelf->packed);
    struct shelf *trimmed =
        shelf_new(shelf->number, shelf->packed, 0, item != NULL ? (uint32_t)item->bytes : 0);

    for (uint32_t slot = 0; slot < shelf->count; slot++) {
        if (shelf_id(shelf, slot) >= least_id)
            shelf_add(trimmed, shelf_id(shelf, slot), shelf->offsets[slot], shelf_span(shelf, slot), 0);
    }
    trimmed->record_bytes = MIN(trimmed->record_bytes, shelf->record_bytes);
    return trimmed;
}

/* Leaves shelves that are in order, disjoint and not empty. */
static void order_shelves(struct check *check)
{
    struct shelves *shelves = &check->shelves;
    struct shelves ordered = {0};
    uint64_t end_id = 0;

    if (shelves->count > 0)
        qsort((void *)shelves->items, shelves->count, sizeof(struct shelf *), compare_shelves);
    for (size_t i = 0; i < shelves->count; i++) {
        struct shelf *shelf = trim_shelf(check, shelves->items[i], end_id);

        shelf_clear(shelves->items[i]);
        if (shelf->count == 0) {
            shelf_free(shelf);
            continue;
        }
        end_id = shelf_end_id(shelf);
        shelves_append(&ordered, shelf);
        check->summary.blobs += shelf->count;
        check->summary.blob_bytes += shelf->record_bytes;
    }
    shelves_free(shelves);
    *shelves = ordered;
    check->intact.head.next_blob = MAX(check->intact.head.next_blob, end_id);
}

static bool keep_aside(struct check *check, const char *name, uint64_t size, struct error *error)
{
    char *copy_name = xasprintf("%s.damaged-%" PRIu64, name, check->intact.head.tail.segment);
    struct file from;
    struct file to = {.handle = -1};
    struct buf bytes = {0};
    bool ok = file_open(&from, &check->folder, name, DISK_READ, error) &&
              file_open(&to, &check->folder, copy_name, DISK_CREATE, error) &&
              file_allocate(&to, MAX(size, 1), error);

    /* A block that the device cannot read stays zero in the copy. */
    for (uint64_t at = 0; ok && at < size; at += BLOCK_BYTES) {
        bytes.len = 0;
        if (file_read(&from, &bytes, MIN(BLOCK_BYTES, size - at), at, error))
            ok = file_write(&to, buf_str(&bytes), at, error);
    }
    ok = ok && file_sync(&to, error);
    if (ok) {
        bytes.len = 0;
        buf_printf(&bytes, "kept a copy as %s/%s%c", check->folder.path, copy_name, '\0');
        check->options->report(check->options->context, bytes.data);
    }
    file_close(&from);
    file_close(&to);
    buf_free(&bytes);
    free(copy_name);
    return ok;
}

static bool repair(struct check *check, struct error *error)
{
    const struct inventory *inventory = &check->inventory;
    struct checkpoint_head *head = &check->intact.head;

    for (size_t i = 0; i < inventory->count; i++) {
        if (!inventory->items[i].packed)
            head->tail.segment = MAX(head->tail.segment, inventory->items[i].number);
    }
    head->tail = (struct position){head->tail.segment + 1, 0};
    head->salt = check->folder.salt;
    if (inventory->has_checkpoint && !keep_aside(check, NAME_CHECKPOINT, inventory->checkpoint_bytes, error))
        return false;
    for (size_t i = 0; i < inventory->count; i++) {
        const struct inventory_item *item = &inventory->items[i];

        if (item->damaged &&
            !keep_aside(check, file_name_of(item->number, item->packed).text, item->bytes, error))
            return false;
    }
    for (size_t i = 0; i < check->shelves.count; i++) {
        struct shelf *shelf = check->shelves.items[i];
        struct file file;
        /* The tail of a killed broker may not be on the device yet. */
        bool synced = file_open(&file, &check->folder, shelf_name(shelf).text, DISK_READ, error) &&
                      file_sync(&file, error);

        file_close(&file);
        if (!synced)
            return false;
        shelves_append(&check->intact.shelves, shelf);
    }
    return checkpoint_write_with_new_tail(&check->intact, &check->folder, error);
}

static bool examine(struct check *check, struct error *error)
{
    if (!check->inventory.has_checkpoint && check->inventory.count == 0)
        return error_set(error, ERROR_NOT_FOUND, "%s holds no data of Reprise's", check->folder.path);
    if (!read_checkpoint(check, error))
        return false;
    if (check->frames_lost)
        rebuild_unlisted(check);
    for (size_t i = 0; i < check->shelves.count; i++) {
        struct shelf *listed = check->shelves.items[i];

        check->shelves.items[i] = verify_shelf(check, listed);
        shelf_free(listed);
    }
    check_tail(check);
    order_shelves(check);
    check->summary.files = check->inventory.count + check->inventory.has_checkpoint;
    return true;
}

bool store_check(const struct check_options *options, struct check_summary *summary_r, struct error *error)
{
    struct check check = {.options = options};
    bool ok = folder_open(&check.folder, options->disk, options->directory, error) &&
              inventory_take(&check.inventory, &check.folder, error) && examine(&check, error) &&
              (!options->repair || check.summary.problems == 0 || repair(&check, error));

    *summary_r = check.summary;
    checkpoint_free(&check.intact);
    shelves_free(&check.shelves);
    inventory_free(&check.inventory);
    folder_close(&check.folder);
    return ok;
}
