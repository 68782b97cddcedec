/* Appends batches to the journal. This runs on the journal's thread, one batch at a time; the loop looks at
 * a writer only between batches. */
#ifndef STORE_WRITER_H
#define STORE_WRITER_H

#include "store/format.h"

struct writer {
    const struct folder *folder;
    struct file file; /* closed after a start: the first batch then begins a new segment */
    struct position end;
    uint32_t segment_bytes;
    uint64_t recent_bytes; /* a sum of batches' sizes, in which older ones fade */
    uint32_t zeroed_bytes; /* up to here the file's blocks have been written before */
    uint64_t durable;      /* the last sequence that is really synced */
    size_t unsynced_bytes;
};

struct append {
    struct batch_header header;
    char *bytes; /* room for the header, the body, and padding */
    bool sync;
    bool idle; /* there is time to prepare more of the segment */
    /* In case the batch does not fit: the size for a new segment, and one to recycle, or 0. */
    uint32_t segment_bytes;
    uint64_t spare;
    uint32_t spare_zeroed_bytes;

    /* Results. A new segment may have been started even if the batch then failed. */
    bool spare_taken;
    struct disk_space space; /* measured when a segment is started */
    uint32_t offset;
    int64_t sync_us; /* negative without a sync */
    struct error error;
};

bool writer_append(struct writer *writer, struct append *append);

#endif
