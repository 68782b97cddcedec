#include "store/shelf.h"

struct shelf *shelf_new(uint64_t number, bool packed, uint64_t first_id, uint32_t file_bytes)
{
    struct shelf *shelf = xmalloc(sizeof(*shelf));

    *shelf =
        (struct shelf){.number = number, .packed = packed, .first_id = first_id, .file_bytes = file_bytes};
    return shelf;
}

void shelf_clear(struct shelf *shelf)
{
    free(shelf->ids);
    free(shelf->offsets);
    free(shelf->references);
    shelf->ids = shelf->offsets = NULL;
    shelf->references = NULL;
    shelf->count = shelf->capacity = shelf->record_bytes = 0;
    shelf->live_span = 0;
}

void shelf_free(struct shelf *shelf)
{
    if (shelf != NULL)
        shelf_clear(shelf);
    free(shelf);
}

static void resize(struct shelf *shelf, uint32_t capacity)
{
    size_t slots = (size_t)capacity + 1;

    shelf->capacity = capacity;
    shelf->offsets = xrealloc(shelf->offsets, slots * sizeof(*shelf->offsets));
    shelf->references = xrealloc(shelf->references, slots);
    if (shelf->ids != NULL)
        shelf->ids = xrealloc(shelf->ids, slots * sizeof(*shelf->ids));
}

static void spell_out_ids(struct shelf *shelf)
{
    shelf->ids = xcalloc((size_t)shelf->capacity + 1, sizeof(*shelf->ids));
    for (uint32_t slot = 0; slot < shelf->count; slot++)
        shelf->ids[slot] = slot;
}

void shelf_add(struct shelf *shelf, uint64_t id, uint32_t offset, uint32_t size, uint8_t references)
{
    uint32_t slot = shelf->count;

    if (slot == shelf->capacity)
        resize(shelf, MAX(slot * 2, 64));
    if (slot == 0)
        shelf->first_id = id;
    else if (shelf->references[slot - 1] > 0)
        shelf->live_span += offset - shelf->offsets[slot];
    if (shelf->ids == NULL && id != shelf->first_id + slot)
        spell_out_ids(shelf);
    if (shelf->ids != NULL)
        shelf->ids[slot] = (uint32_t)(id - shelf->first_id);
    shelf->offsets[slot] = offset;
    shelf->offsets[slot + 1] = offset + size;
    shelf->references[slot] = references;
    shelf->live_span += references > 0 ? size : 0;
    shelf->record_bytes += size;
    shelf->count++;
}

void shelf_seal(struct shelf *shelf)
{
    if (shelf->capacity > shelf->count)
        resize(shelf, shelf->count);
}

struct shelf *shelf_copy(const struct shelf *shelf)
{
    struct shelf *copy = shelf_new(shelf->number, shelf->packed, shelf->first_id, shelf->file_bytes);

    if (shelf->count == 0)
        return copy;
    resize(copy, shelf->count);
    if (shelf->ids != NULL) {
        spell_out_ids(copy);
        memcpy(copy->ids, shelf->ids, shelf->count * sizeof(*shelf->ids));
    }
    memcpy(copy->offsets, shelf->offsets, ((size_t)shelf->count + 1) * sizeof(*shelf->offsets));
    memcpy(copy->references, shelf->references, shelf->count);
    copy->count = shelf->count;
    copy->record_bytes = shelf->record_bytes;
    return copy;
}

bool shelf_search(struct shelf *shelf, uint64_t id, uint32_t *slot_r)
{
    uint64_t wanted = id - shelf->first_id;
    uint32_t low = shelf->last_slot + 1;

    /* Queues mostly ask in order. */
    if (low >= shelf->count || shelf->ids[low] != wanted) {
        low = 0;
        for (uint32_t high = shelf->count; low < high;) {
            uint32_t middle = low + (high - low) / 2;

            if (shelf->ids[middle] < wanted)
                low = middle + 1;
            else
                high = middle;
        }
    }
    *slot_r = shelf->last_slot = low;
    return low < shelf->count && shelf->ids[low] == wanted;
}

uint64_t shelf_live_bytes(const struct shelf *shelf)
{
    if (shelf->live_span == 0)
        return 0;
    return shelf->live_span * shelf->record_bytes / (shelf->offsets[shelf->count] - shelf->offsets[0]);
}

struct file_name shelf_name(const struct shelf *shelf)
{
    return file_name_of(shelf->number, shelf->packed);
}

enum {
    SHELF_PACKED = 1,
    SHELF_HAS_GAPS = 2,
};

void shelf_encode(const struct shelf *shelf, struct buf *buf)
{
    buf_put_u8(buf, (shelf->packed ? SHELF_PACKED : 0) | (shelf->ids != NULL ? SHELF_HAS_GAPS : 0));
    buf_put_varint(buf, shelf->number);
    buf_put_varint(buf, shelf->file_bytes);
    buf_put_varint(buf, shelf->record_bytes);
    buf_put_varint(buf, shelf->first_id);
    buf_put_varint(buf, shelf->count);
    buf_put_varint(buf, shelf->count > 0 ? shelf->offsets[0] : 0);
    for (uint32_t slot = 0; slot < shelf->count; slot++)
        buf_put_varint(buf, shelf_span(shelf, slot));
    for (uint32_t slot = 1; shelf->ids != NULL && slot < shelf->count; slot++)
        buf_put_varint(buf, shelf->ids[slot] - shelf->ids[slot - 1]);
}

/* Reads `count` values after values[0], each at least `least` above the one before and none above `limit`. */
static void read_rising(struct reader *reader, uint32_t *values, uint32_t count, uint32_t least,
                        uint32_t limit)
{
    for (uint32_t i = 0; i < count; i++) {
        uint64_t step = read_varint(reader);

        if (step < least || step > limit - values[i]) {
            reader_fail(reader);
            return;
        }
        values[i + 1] = values[i] + (uint32_t)step;
    }
}

struct shelf *shelf_decode(struct str bytes)
{
    struct reader reader = reader_make(bytes);
    uint8_t flags = read_u8(&reader);
    uint64_t number = read_varint(&reader);
    uint64_t file_bytes = read_varint(&reader);
    uint64_t record_bytes = read_varint(&reader);
    uint64_t first_id = read_varint(&reader);
    uint64_t count = read_varint(&reader);
    uint64_t start = read_varint(&reader);

    if (reader.failed || number == 0 || file_bytes > UINT32_MAX || record_bytes > file_bytes ||
        start > file_bytes || count > reader.left || first_id > INT64_MAX)
        return NULL;
    struct shelf *shelf = shelf_new(number, flags & SHELF_PACKED, first_id, (uint32_t)file_bytes);

    resize(shelf, (uint32_t)count);
    memset(shelf->references, 0, count);
    shelf->offsets[0] = (uint32_t)start;
    read_rising(&reader, shelf->offsets, (uint32_t)count, RECORD_HEADER_BYTES, shelf->file_bytes);
    if ((flags & SHELF_HAS_GAPS) && count > 0) {
        spell_out_ids(shelf);
        read_rising(&reader, shelf->ids, (uint32_t)count - 1, 1, UINT32_MAX);
    }
    shelf->count = (uint32_t)count;
    shelf->record_bytes = (uint32_t)record_bytes;
    if (!reader.failed && reader.left == 0)
        return shelf;
    shelf_free(shelf);
    return NULL;
}

void shelves_append(struct shelves *shelves, struct shelf *shelf)
{
    shelves->items = (struct shelf **)array_grow((void *)shelves->items, &shelves->capacity,
                                                 shelves->count + 1, sizeof(struct shelf *));
    shelves->items[shelves->count++] = shelf;
}

struct shelf *shelves_search(const struct shelves *shelves, uint64_t id)
{
    size_t low = 0;

    for (size_t high = shelves->count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (shelves->items[middle]->first_id <= id)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? shelves->items[low - 1] : NULL;
}

void shelves_free(struct shelves *shelves)
{
    for (size_t i = 0; i < shelves->count; i++)
        shelf_free(shelves->items[i]);
    free((void *)shelves->items);
    *shelves = (struct shelves){0};
}
