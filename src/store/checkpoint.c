#include "store/checkpoint.h"

#include <inttypes.h>
#include <sys/mman.h>

#define MAGIC "REPRISE\n"
/* The magic, the format, and the format's complement, which tells a newer format from a flipped bit. */
#define PREAMBLE_BYTES ((size_t)16)
/* The unit of checksums, and so of loss. */
#define PAGE_BYTES (64 * KIB)
#define WRITE_BYTES (256 * KIB)

/* Not from malloc, which would keep a large state's pages resident long after they are written. */
static struct buf page_map(size_t capacity)
{
    void *data =
        mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

    ASSERT(data != MAP_FAILED);
    return (struct buf){data, 0, capacity};
}

static void page_unmap(struct buf *page)
{
    if (page->data != NULL)
        munmap(page->data, page->capacity);
    *page = (struct buf){0};
}

void checkpoint_add_event(struct checkpoint *checkpoint, struct str event)
{
    size_t count = checkpoint->page_count;
    size_t needed = event.len + 10; /* with room for its size, so that a page never has to grow */

    if (count == 0 || checkpoint->pages[count - 1].len + needed > PAGE_BYTES) {
        checkpoint->pages =
            array_grow(checkpoint->pages, &checkpoint->page_capacity, count + 1, sizeof(struct buf));
        checkpoint->pages[count] = page_map(MAX(PAGE_BYTES, needed));
        checkpoint->page_count = ++count;
    }
    buf_put_sized(&checkpoint->pages[count - 1], event);
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->page_count; i++)
        page_unmap(&checkpoint->pages[i]);
    free(checkpoint->pages);
    free((void *)checkpoint->shelves.items);
    *checkpoint = (struct checkpoint){0};
}

static void put_head(struct buf *out, const struct checkpoint_head *head, enum frame_kind kind)
{
    size_t start = frame_begin(out);

    buf_put_u64(out, head->salt);
    buf_put_u64(out, head->tail.segment);
    buf_put_u32(out, head->tail.offset);
    buf_put_u64(out, head->next_sequence);
    buf_put_u64(out, head->next_blob);
    frame_end(out, start, kind);
}

bool checkpoint_head_decode(struct str payload, struct checkpoint_head *head_r)
{
    struct reader reader = reader_make(payload);

    head_r->salt = read_u64(&reader);
    head_r->tail.segment = read_u64(&reader);
    head_r->tail.offset = read_u32(&reader);
    head_r->next_sequence = read_u64(&reader);
    head_r->next_blob = read_u64(&reader);
    return !reader.failed && head_r->tail.offset % BLOCK_BYTES == 0 && head_r->next_sequence > 0 &&
           head_r->next_sequence <= INT64_MAX && head_r->next_blob > 0 && head_r->next_blob <= INT64_MAX;
}

static bool drain(struct checkpoint *checkpoint, const struct file *file, struct buf *out, size_t least,
                  struct error *error)
{
    if (out->len < least)
        return true;
    if (!file_write(file, buf_str(out), checkpoint->file_bytes, error))
        return false;
    checkpoint->file_bytes += out->len;
    out->len = 0;
    return true;
}

static bool write_frames(struct checkpoint *checkpoint, const struct file *file, struct buf *out,
                         struct error *error)
{
    buf_put_str(out, STR(MAGIC));
    buf_put_u32(out, FORMAT_VERSION);
    buf_put_u32(out, ~(uint32_t)FORMAT_VERSION);
    put_head(out, &checkpoint->head, FRAME_HEAD);
    for (size_t i = 0; i < checkpoint->shelves.count; i++) {
        size_t start = frame_begin(out);

        shelf_encode(checkpoint->shelves.items[i], out);
        frame_end(out, start, FRAME_FILE);
        if (!drain(checkpoint, file, out, WRITE_BYTES, error))
            return false;
    }
    for (size_t i = 0; i < checkpoint->page_count; i++) {
        size_t start = frame_begin(out);

        buf_put_str(out, buf_str(&checkpoint->pages[i]));
        page_unmap(&checkpoint->pages[i]);
        frame_end(out, start, FRAME_EVENTS);
        if (!drain(checkpoint, file, out, WRITE_BYTES, error))
            return false;
    }
    /* A second copy, because nothing in the journal can be verified without the salt. */
    put_head(out, &checkpoint->head, FRAME_END);
    return drain(checkpoint, file, out, 0, error);
}

bool checkpoint_write(struct checkpoint *checkpoint, const struct folder *folder, struct error *error)
{
    struct file file;
    struct buf out = {0};
    bool written = file_open(&file, folder, NAME_NEW_CHECKPOINT, DISK_CREATE, error) &&
                   write_frames(checkpoint, &file, &out, error) && file_sync(&file, error);

    buf_free(&out);
    file_close(&file);
    if (written && folder_rename(folder, NAME_NEW_CHECKPOINT, NAME_CHECKPOINT, error))
        return folder_sync(folder, error);
    if (failure_passes(error))
        folder_remove(folder, NAME_NEW_CHECKPOINT, error);
    return false;
}

bool checkpoint_write_with_new_tail(struct checkpoint *checkpoint, const struct folder *folder,
                                    struct error *error)
{
    const struct checkpoint_head *head = &checkpoint->head;
    struct shelf *shelf = shelf_new(head->tail.segment, false, head->next_blob, BLOCK_BYTES);
    struct file file;

    shelves_append(&checkpoint->shelves, shelf);
    bool ok = file_open(&file, folder, shelf_name(shelf).text, DISK_CREATE, error) &&
              file_allocate(&file, BLOCK_BYTES, error) && file_sync(&file, error) &&
              folder_sync(folder, error) && checkpoint_write(checkpoint, folder, error);

    file_close(&file);
    checkpoint->shelves.count--;
    shelf_free(shelf);
    return ok;
}

static bool reader_damaged(const struct checkpoint_reader *reader, const char *what, struct error *error)
{
    return folder_damaged(reader->file.folder, NAME_CHECKPOINT, reader->frame_offset, what, error);
}

bool checkpoint_open(struct checkpoint_reader *reader_r, const struct folder *folder, uint64_t file_bytes,
                     struct error *error)
{
    *reader_r = (struct checkpoint_reader){.file_bytes = file_bytes, .next_offset = PREAMBLE_BYTES};
    if (!file_open(&reader_r->file, folder, NAME_CHECKPOINT, DISK_READ, error) ||
        !file_read(&reader_r->file, &reader_r->bytes, PREAMBLE_BYTES, 0, error))
        return false;
    struct reader preamble = reader_make(buf_str(&reader_r->bytes));
    struct str magic = read_bytes(&preamble, strlen(MAGIC));
    uint32_t format = read_u32(&preamble);

    if (!str_is(magic, MAGIC) || read_u32(&preamble) != ~format)
        return reader_damaged(reader_r, "it does not begin as a checkpoint does", error);
    if (format != FORMAT_VERSION)
        return error_set(error, ERROR_UNSUPPORTED,
                         "the data in %s has format %" PRIu32 ", and this version of Reprise reads only "
                         "format %d: run the newer version that wrote it",
                         folder->path, format, FORMAT_VERSION);
    return true;
}

bool checkpoint_next(struct checkpoint_reader *reader, enum frame_kind *kind_r, struct str *payload_r,
                     struct error *error)
{
    uint64_t payload_offset = reader->next_offset + FRAME_HEADER_BYTES;
    uint32_t size;

    reader->frame_offset = reader->next_offset;
    reader->bytes.len = 0;
    if (payload_offset > reader->file_bytes)
        return reader_damaged(reader, "the file ends too early", error);
    if (!file_read(&reader->file, &reader->bytes, FRAME_HEADER_BYTES, reader->frame_offset, error))
        return false;
    if (!frame_header_read(reader->bytes.data, kind_r, &size))
        return reader_damaged(reader, "a frame's header fails its checksum", error);
    if (size > reader->file_bytes - payload_offset)
        return reader_damaged(reader, "the file ends too early", error);
    reader->next_offset = payload_offset + size;
    if (!file_read(&reader->file, &reader->bytes, size, payload_offset, error))
        return false;
    *payload_r = str_skip(buf_str(&reader->bytes), FRAME_HEADER_BYTES);
    return frame_intact(reader->bytes.data, *payload_r) ||
           reader_damaged(reader, "a frame fails its checksum", error);
}

bool checkpoint_skip_damage(struct checkpoint_reader *reader)
{
    struct error error;
    enum frame_kind kind;
    uint32_t size;

    if (reader->next_offset > reader->frame_offset)
        return reader->next_offset < reader->file_bytes;
    for (uint64_t start = reader->frame_offset + 1; start < reader->file_bytes; start += PAGE_BYTES) {
        reader->bytes.len = 0;
        if (!file_read(&reader->file, &reader->bytes, PAGE_BYTES + FRAME_HEADER_BYTES, start, &error))
            continue;
        for (size_t at = 0; at < PAGE_BYTES; at++) {
            if (frame_header_read(reader->bytes.data + at, &kind, &size)) {
                reader->next_offset = start + at;
                return true;
            }
        }
    }
    return false;
}

void checkpoint_close(struct checkpoint_reader *reader)
{
    file_close(&reader->file);
    buf_free(&reader->bytes);
}
