#include "store/fetch.h"

/* Reading this much that nobody wants is cheaper than another system call. */
#define GAP_MAX_BYTES (4 * KIB)
/* A longer span may be mostly events, so the record is asked for its size first. */
#define BLIND_SPAN_MAX_BYTES (16 * KIB)

static bool item_damaged(const struct file *file, const struct fetch_item *item, struct error *error)
{
    return folder_damaged(file->folder, file->name.text, item->offset, "a stored message fails its checksum",
                          error);
}

static bool trim_span(const struct file *file, struct fetch_item *item, struct buf *into, struct error *error)
{
    if (!file_read(file, into, RECORD_HEADER_BYTES, item->offset, error))
        return false;
    into->len -= RECORD_HEADER_BYTES;
    uint32_t size = record_blob_size(into->data + into->len);

    if (size > item->span - RECORD_HEADER_BYTES)
        return item_damaged(file, item, error);
    item->span = size + (uint32_t)RECORD_HEADER_BYTES;
    return true;
}

/* How many items, from the first on, one read can serve. */
static size_t run_length(const struct fetch_item *items, size_t count)
{
    size_t length = 1;

    for (; length < count; length++) {
        const struct fetch_item *item = &items[length];
        uint32_t end = items[length - 1].offset + items[length - 1].span;

        if (item->shelf != items->shelf || item->span > BLIND_SPAN_MAX_BYTES || item->offset < end ||
            item->offset - end > GAP_MAX_BYTES)
            break;
    }
    return length;
}

static bool fetch_run(const struct file *file, struct fetch_item *items, size_t count, struct buf *into,
                      struct error *error)
{
    const struct fetch_item *last = &items[count - 1];
    size_t base = into->len;

    if (!file_read(file, into, last->offset + last->span - items->offset, items->offset, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        size_t at = base + (items[i].offset - items->offset);
        struct str blob;

        if (!record_read(str_make(into->data + at, items[i].span), items[i].id, &blob))
            return item_damaged(file, &items[i], error);
        items[i].blob_at = at + RECORD_HEADER_BYTES;
        items[i].blob_size = blob.len;
    }
    return true;
}

bool fetch_records(const struct folder *folder, struct fetch_item *items, size_t count, struct buf *into,
                   struct error *error)
{
    struct file file = {.handle = -1};
    const struct shelf *open = NULL;
    bool ok = true;

    for (size_t at = 0, length; ok && at < count; at += length) {
        struct fetch_item *item = &items[at];

        length = 1;
        if (item->shelf == NULL)
            continue;
        if (item->shelf != open) {
            file_close(&file);
            open = item->shelf;
            ok = file_open(&file, folder, shelf_name(open).text, DISK_READ, error);
        }
        ok = ok && (item->span <= BLIND_SPAN_MAX_BYTES || trim_span(&file, item, into, error));
        length = run_length(item, count - at);
        ok = ok && fetch_run(&file, item, length, into, error);
    }
    file_close(&file);
    return ok;
}
