#include "store/writer.h"

/* A sync is twice as quick on blocks that were written before, since no metadata changes. Writing zeros
 * first doubles the traffic, so it pays only while batches are small on average. */
#define SMALL_BATCH_BYTES (32 * KIB)
#define AVERAGED_BATCHES 8
#define ZERO_STEP_BYTES (256 * KIB)
#define IDLE_ZERO_BYTES (2 * MIB)
/* Bounds the work that batches without a sync leave to the next one that has it. */
#define UNSYNCED_MAX_BYTES (8 * MIB)
#define EARLY_SYNC_BYTES (256 * KIB)

static bool sync_segment(struct writer *writer, const struct file *file, uint64_t sequence,
                         struct error *error)
{
    if (!file_sync(file, error))
        return false;
    writer->durable = sequence;
    writer->unsynced_bytes = 0;
    return true;
}

/* Leaves the next segment durable under its name and with its size, before anything points to it. */
static bool create_segment(const struct writer *writer, struct append *append, uint32_t size,
                           struct file *file_r)
{
    const struct folder *folder = writer->folder;
    struct file_name name = file_name_of(writer->end.segment + 1, false);
    struct error *error = &append->error;

    if (append->spare != 0) {
        if (!folder_rename(folder, file_name_of(append->spare, false).text, name.text, error))
            return false;
        append->spare_taken = true;
    }
    return file_open(file_r, folder, name.text, append->spare_taken ? DISK_WRITE : DISK_CREATE, error) &&
           file_allocate(file_r, size, error) && file_sync(file_r, error) && folder_sync(folder, error) &&
           folder_space(folder, &append->space, error);
}

/* The link lets recovery notice a missing segment. After a crash it also overwrites the torn tail's start. */
static bool write_link(struct writer *writer, const struct file *file, struct append *append, uint32_t size)
{
    char block[BLOCK_BYTES] = {0};
    struct batch_header link = {
        .sequence = append->header.sequence,
        .durable = writer->durable,
        .first_blob = append->header.first_blob,
        .next_segment_bytes = size,
    };

    batch_header_write(&link, writer->folder->salt, writer->end, block);
    if (file_write(file, str_make(block, sizeof(block)), writer->end.offset, &append->error))
        return sync_segment(writer, file, link.sequence - 1, &append->error);
    /* The link may have landed all the same, so the segment that it names cannot be made afresh. */
    append->error.code = ERROR_IO;
    return false;
}

static bool start_segment(struct writer *writer, struct append *append)
{
    uint32_t size = (uint32_t)MAX(append->segment_bytes, batch_size(&append->header) + BLOCK_BYTES);
    struct file old = writer->file;
    struct file new = {.handle = -1};

    if (old.handle < 0 && !file_open(&old, writer->folder, file_name_of(writer->end.segment, false).text,
                                     DISK_WRITE, &append->error))
        return false;
    if (!create_segment(writer, append, size, &new) || !write_link(writer, &old, append, size)) {
        file_close(&new);
        if (writer->file.handle < 0)
            file_close(&old);
        return false;
    }
    file_close(&old);
    writer->file = new;
    writer->end = (struct position){writer->end.segment + 1, 0};
    writer->segment_bytes = size;
    writer->zeroed_bytes = append->spare_taken ? append->spare_zeroed_bytes : 0;
    return true;
}

static bool zero_ahead(struct writer *writer, uint32_t end, struct append *append)
{
    static char zeros[ZERO_STEP_BYTES]; /* never written, so it takes no memory */
    size_t distance = 0;

    writer->recent_bytes += (end - writer->end.offset) - writer->recent_bytes / AVERAGED_BATCHES;
    if (append->idle)
        distance = IDLE_ZERO_BYTES;
    else if (append->sync && end > writer->zeroed_bytes &&
             writer->recent_bytes <= AVERAGED_BATCHES * SMALL_BATCH_BYTES)
        distance = ZERO_STEP_BYTES;
    size_t goal = MIN(end + distance, writer->segment_bytes);

    writer->zeroed_bytes = MAX(writer->zeroed_bytes, end);
    while (writer->zeroed_bytes < goal) {
        size_t size = MIN(goal - writer->zeroed_bytes, sizeof(zeros));

        if (!file_write(&writer->file, str_make(zeros, size), writer->zeroed_bytes, &append->error))
            return false;
        writer->zeroed_bytes += (uint32_t)size;
    }
    return true;
}

bool writer_append(struct writer *writer, struct append *append)
{
    struct disk *disk = writer->folder->disk;
    struct batch_header *header = &append->header;
    uint32_t size = (uint32_t)batch_size(header);

    /* The last block of a segment is kept for its link. */
    if ((writer->file.handle < 0 || size + BLOCK_BYTES > writer->segment_bytes - writer->end.offset) &&
        !start_segment(writer, append))
        return false;
    header->durable = writer->durable;
    batch_seal(header, append->bytes + BATCH_HEADER_BYTES);
    batch_header_write(header, writer->folder->salt, writer->end, append->bytes);
    if (!file_write(&writer->file, str_make(append->bytes, size), writer->end.offset, &append->error) ||
        !zero_ahead(writer, writer->end.offset + size, append))
        return false;
    append->offset = writer->end.offset;
    writer->end.offset += size;
    writer->unsynced_bytes += size;
    append->sync_us = -1;
    if (!append->sync && writer->unsynced_bytes < UNSYNCED_MAX_BYTES) {
        /* The sync after a large body then has only its last chunks to wait for. */
        if (size >= EARLY_SYNC_BYTES)
            disk->begin_sync(disk, writer->file.handle, append->offset, size);
        return true;
    }
    int64_t start_us = disk->now_us(disk);

    if (!sync_segment(writer, &writer->file, header->sequence, &append->error))
        return false;
    append->sync_us = disk->now_us(disk) - start_us;
    return true;
}
