#include "store/segment.h"

#define SCAN_BYTES (256 * KIB)

bool segment_open(struct segment *segment_r, const struct folder *folder, uint64_t number, uint64_t size,
                  struct error *error)
{
    *segment_r = (struct segment){.number = number, .size = (uint32_t)MIN(size, BATCH_MAX_BYTES + MIB)};
    return file_open(&segment_r->file, folder, file_name_of(number, false).text, DISK_READ, error);
}

void segment_close(struct segment *segment)
{
    file_close(&segment->file);
    buf_free(&segment->bytes);
}

static bool load(struct segment *segment, uint32_t offset, size_t size, struct error *error)
{
    segment->bytes.len = 0;
    return file_read(&segment->file, &segment->bytes, size, offset, error);
}

static bool header_valid(const struct segment *segment, const char *bytes, uint32_t offset,
                         struct batch_header *header_r)
{
    if (!batch_header_read(bytes, segment->file.folder->salt, (struct position){segment->number, offset},
                           header_r))
        return false;
    return offset + batch_size(header_r) <= round_to_blocks(segment->size) &&
           header_r->first_blob <= INT64_MAX;
}

bool segment_header(struct segment *segment, uint32_t offset, struct batch_header *header_r,
                    struct error *error)
{
    error->code = ERROR_NONE;
    return load(segment, offset, BATCH_HEADER_BYTES, error) &&
           header_valid(segment, segment->bytes.data, offset, header_r);
}

bool segment_body(struct segment *segment, uint32_t offset, const struct batch_header *header,
                  struct error *error)
{
    error->code = ERROR_NONE;
    return load(segment, offset + BATCH_HEADER_BYTES, (size_t)header->record_bytes + header->event_bytes,
                error) &&
           batch_records_intact(header, segment->bytes.data) &&
           batch_events_intact(header, segment->bytes.data);
}

bool segment_scan(struct segment *segment, uint32_t *offset, struct batch_header *header_r,
                  struct error *error)
{
    if (segment_header(segment, *offset, header_r, error))
        return true;
    while (error->code == ERROR_NONE && *offset < segment->size) {
        size_t size = MIN(SCAN_BYTES, round_to_blocks(segment->size - *offset));

        if (!load(segment, *offset, size, error))
            return false;
        for (size_t at = 0; at < size; at += BLOCK_BYTES, *offset += BLOCK_BYTES) {
            if (header_valid(segment, segment->bytes.data + at, *offset, header_r))
                return true;
        }
    }
    return false;
}

void segment_shelve(const struct segment *segment, uint32_t offset, const struct batch_header *header,
                    struct shelf *shelf)
{
    uint64_t id = header->first_blob;

    for (uint32_t at = 0, size; at < header->record_bytes; at += size) {
        size = RECORD_HEADER_BYTES + record_blob_size(segment->bytes.data + at);
        shelf_add(shelf, id++, offset + BATCH_HEADER_BYTES + at, size, 0);
    }
}
