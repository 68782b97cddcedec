#include "store/format.h"

#include "config.h"

#include "base/random.h"

#include <xxhash.h>
#ifdef HAVE_XXH_X86DISPATCH_H
#include <xxh_x86dispatch.h>
#endif

#define BATCH_MAGIC 0x52504A31U /* "RPJ1" */

static char *store_u32(char *at, uint32_t value)
{
    value = htobe32(value);
    memcpy(at, &value, sizeof(value));
    return at + sizeof(value);
}

static char *store_u64(char *at, uint64_t value)
{
    value = htobe64(value);
    memcpy(at, &value, sizeof(value));
    return at + sizeof(value);
}

static uint32_t load_u32(const char *at)
{
    uint32_t value;

    memcpy(&value, at, sizeof(value));
    return be32toh(value);
}

static uint64_t header_checksum(const char *bytes, uint64_t salt, struct position at)
{
    uint64_t seed = random_mix(salt + at.segment) + at.offset;

    return XXH3_64bits_withSeed(bytes, BATCH_HEADER_BYTES - sizeof(uint64_t), seed);
}

void batch_header_write(const struct batch_header *header, uint64_t salt, struct position at, char *bytes_r)
{
    char *next = store_u32(bytes_r, BATCH_MAGIC);

    next = store_u32(next, header->record_bytes);
    next = store_u32(next, header->event_bytes);
    next = store_u32(next, header->next_segment_bytes);
    next = store_u64(next, header->sequence);
    next = store_u64(next, header->durable);
    next = store_u64(next, header->first_blob);
    next = store_u64(next, header->record_checksum);
    next = store_u64(next, header->event_checksum);
    next = store_u64(next, salt);
    store_u64(next, header_checksum(bytes_r, salt, at));
}

bool batch_header_read(const char *bytes, uint64_t salt, struct position at, struct batch_header *header_r)
{
    struct reader reader = reader_make(str_make(bytes, BATCH_HEADER_BYTES));

    if (read_u32(&reader) != BATCH_MAGIC)
        return false;
    header_r->record_bytes = read_u32(&reader);
    header_r->event_bytes = read_u32(&reader);
    header_r->next_segment_bytes = read_u32(&reader);
    header_r->sequence = read_u64(&reader);
    header_r->durable = read_u64(&reader);
    header_r->first_blob = read_u64(&reader);
    header_r->record_checksum = read_u64(&reader);
    header_r->event_checksum = read_u64(&reader);
    read_u64(&reader);
    return read_u64(&reader) == header_checksum(bytes, salt, at);
}

uint64_t batch_header_salt(const char *bytes)
{
    struct reader reader = reader_make(str_make(bytes + BATCH_HEADER_BYTES - 16, sizeof(uint64_t)));

    return read_u64(&reader);
}

uint64_t batch_size(const struct batch_header *header)
{
    return round_to_blocks((uint64_t)BATCH_HEADER_BYTES + header->record_bytes + header->event_bytes);
}

/* The id is part of it, so a read from the wrong place cannot pass. */
static uint64_t blob_hash(struct str blob, uint64_t id)
{
    return random_mix(XXH3_64bits(blob.ptr, blob.len) + id);
}

void batch_seal(struct batch_header *header, char *body)
{
    uint64_t sum = 0;
    uint64_t id = header->first_blob;

    for (size_t at = 0; at < header->record_bytes; id++) {
        uint32_t size = record_blob_size(body + at);
        uint64_t hash = blob_hash(str_make(body + at + RECORD_HEADER_BYTES, size), id);

        store_u32(body + at + sizeof(size), (uint32_t)hash);
        sum += hash;
        at += RECORD_HEADER_BYTES + size;
    }
    header->record_checksum = sum;
    header->event_checksum = XXH3_64bits(body + header->record_bytes, header->event_bytes);
}

bool batch_records_intact(const struct batch_header *header, const char *body)
{
    struct reader records = reader_make(str_make(body, header->record_bytes));
    uint64_t sum = 0;

    for (uint64_t id = header->first_blob; records.left > 0; id++) {
        uint32_t size = read_u32(&records);
        uint32_t checksum = read_u32(&records);
        uint64_t hash = blob_hash(read_bytes(&records, size), id);

        if (records.failed || checksum != (uint32_t)hash)
            return false;
        sum += hash;
    }
    return header->record_checksum == sum;
}

bool batch_events_intact(const struct batch_header *header, const char *body)
{
    return header->event_checksum == XXH3_64bits(body + header->record_bytes, header->event_bytes);
}

uint32_t record_blob_size(const char *record)
{
    return load_u32(record);
}

bool record_read(struct str bytes, uint64_t id, struct str *blob_r)
{
    struct reader reader = reader_make(bytes);
    uint32_t size = read_u32(&reader);
    uint32_t checksum = read_u32(&reader);

    *blob_r = read_bytes(&reader, size);
    return !reader.failed && checksum == (uint32_t)blob_hash(*blob_r, id);
}

size_t frame_begin(struct buf *buf)
{
    buf_reserve(buf, FRAME_HEADER_BYTES);
    buf->len += FRAME_HEADER_BYTES;
    return buf->len - FRAME_HEADER_BYTES;
}

/* A frame's header: kind, size, checksum of the payload, checksum of those three. */
void frame_end(struct buf *buf, size_t start, enum frame_kind kind)
{
    char *header = buf->data + start;
    size_t size = buf->len - start - FRAME_HEADER_BYTES;
    char *next = store_u32(header, kind);

    next = store_u32(next, (uint32_t)size);
    next = store_u32(next, (uint32_t)XXH3_64bits(header + FRAME_HEADER_BYTES, size));
    store_u32(next, (uint32_t)XXH3_64bits(header, 12));
}

bool frame_header_read(const char *header, enum frame_kind *kind_r, uint32_t *size_r)
{
    uint32_t kind = load_u32(header);

    if (kind < FRAME_HEAD || kind > FRAME_END)
        return false;
    *kind_r = (enum frame_kind)kind;
    *size_r = load_u32(header + 4);
    return load_u32(header + 12) == (uint32_t)XXH3_64bits(header, 12);
}

bool frame_intact(const char *header, struct str payload)
{
    return load_u32(header + 8) == (uint32_t)XXH3_64bits(payload.ptr, payload.len);
}
