/* The bytes of batches, records and frames, as docs/storage.md describes them. */
#ifndef STORE_FORMAT_H
#define STORE_FORMAT_H

#include "base/reader.h"
#include "store/folder.h"

#define FORMAT_VERSION 1
/* Every batch starts on a fresh block, so that a torn write cannot spoil an earlier one. */
#define BLOCK_BYTES ((size_t)4096)
#define BATCH_HEADER_BYTES ((size_t)72)
/* Offsets within a file take 32 bits. */
#define BATCH_MAX_BYTES (3072 * MIB)
#define RECORD_HEADER_BYTES ((size_t)8)
#define FRAME_HEADER_BYTES ((size_t)16)

static inline uint64_t round_to_blocks(uint64_t bytes)
{
    return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

/* A place in the journal. */
struct position {
    uint64_t segment;
    uint32_t offset;
};

struct batch_header {
    uint64_t sequence;
    uint64_t durable; /* the last sequence that was known to be synced when this was written */
    uint64_t first_blob;
    uint32_t record_bytes;
    uint32_t event_bytes;
    /* If not 0, this is no batch but a link: `sequence` begins the next segment, which has this size. */
    uint32_t next_segment_bytes;
    uint64_t record_checksum;
    uint64_t event_checksum;
};

/* The header's own checksum covers its place, so what an earlier use of the file left behind is invalid. */
void batch_header_write(const struct batch_header *header, uint64_t salt, struct position at, char *bytes_r);
bool batch_header_read(const char *bytes, uint64_t salt, struct position at, struct batch_header *header_r);
/* With the header and the padding. */
uint64_t batch_size(const struct batch_header *header);
/* The salt that a header claims, for when the checkpoint's is lost. */
uint64_t batch_header_salt(const char *bytes);
/* Fills in the checksums of a body: one in each record, and two in the header. */
void batch_seal(struct batch_header *header, char *body);
bool batch_records_intact(const struct batch_header *header, const char *body);
bool batch_events_intact(const struct batch_header *header, const char *body);

/* The size of the blob, from its record's header. */
uint32_t record_blob_size(const char *record);
/* Checks the record that `bytes` starts with. */
bool record_read(struct str bytes, uint64_t id, struct str *blob_r);

enum frame_kind {
    FRAME_HEAD = 1,
    FRAME_FILE,
    FRAME_EVENTS,
    FRAME_END,
};

/* Leaves room for a header. The payload follows, and then frame_end with the same `start`. */
size_t frame_begin(struct buf *buf);
void frame_end(struct buf *buf, size_t start, enum frame_kind kind);
/* False if the header is damaged. */
bool frame_header_read(const char *header, enum frame_kind *kind_r, uint32_t *size_r);
bool frame_intact(const char *header, struct str payload);

#endif
