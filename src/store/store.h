/* The storage interface. It keeps two kinds of opaque bytes, in one order:
 *
 *   blobs   message bodies, chunks and notes. Immutable, counted by reference, read back by id.
 *   events  changes to the broker's state. Never read again, except by replay at the next start.
 *
 * Whatever is added between two calls of store_flush lands in one batch, and a batch survives a crash whole
 * or not at all. Batches survive in order. All calls and callbacks are on the loop's thread. */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include "base/buf.h"
#include "base/error.h"
#include "base/runtime.h"

struct store;
struct disk; /* the table of file operations: store/disk.h */

struct store_options {
    const char *directory; /* created if missing */
    struct disk *disk;
    bool no_sync;         /* journal-datasync is false */
    int max_disk_percent; /* above this the space is STORE_SPACE_LOW; 0 for no limit */
    uint64_t min_free_bytes;
    /* 0 for the defaults. Tests use small ones. */
    size_t segment_bytes;
    size_t checkpoint_bytes; /* the least growth of the journal between checkpoints */
};

struct store_listener {
    /* Applies one replayed event. False, with the error set, stops the start. */
    bool (*replay)(void *context, struct str event, struct error *error);
    /* Called from store_flush, between batches: describe the whole durable state with store_checkpoint_add.
     * Replay then gives these events in place of all earlier ones. */
    void (*checkpoint)(void *context);
    /* store_synced, store_busy or store_space has changed. */
    void (*progress)(void *context);
    /* A write or sync failed. Nothing more will be synced, and the process must end. */
    void (*failed)(void *context, const struct error *error);
};

/* Takes ownership of the directory, and replays the checkpoint and the tail before it returns. */
struct store *store_open(struct runtime *runtime, const struct store_options *options,
                         const struct store_listener *listener, void *context, struct error *error);
/* Counts of references are not stored: after store_open the caller retains every blob that its state names,
 * then calls this, which lets the others be reclaimed. */
void store_start(struct store *store);
/* Begins a clean stop: the last batch, a checkpoint and a closing mark. Go on calling store_flush and running
 * jobs until store_stopped. */
void store_stop(struct store *store);
bool store_stopped(const struct store *store);
/* Frees without writing. No job may be running; any that are still queued must never run or finish. */
void store_close(struct store **store);

/* Adds a blob made of `parts`, with one reference, and returns its id, which is never 0. Ids rise by one. A
 * blob asks for no sync by itself; it is durable once any later event is. At most STORE_BLOB_MAX bytes. */
uint64_t store_put(struct store *store, const struct str *parts, size_t count);
#define STORE_BLOB_MAX (160 * MIB)
/* False if there is no such blob, which only damage can cause. */
bool store_retain(struct store *store, uint64_t blob);
/* True if that was the last reference. The space is reused only after every event that was logged up to the
 * next store_flush is durable. */
bool store_release(struct store *store, uint64_t blob);
bool store_referenced(const struct store *store, uint64_t blob);

/* Adds an event. It is synced within a few milliseconds, or at once if its ticket is demanded. */
void store_log(struct store *store, struct str event);
void store_checkpoint_add(struct store *store, struct str event);

/* A ticket names the batch that holds the latest event; it is 0 before the first. Tickets rise. */
uint64_t store_ticket(const struct store *store);
/* Whether an event logged now would join the batch of this ticket. */
bool store_ticket_open(const struct store *store, uint64_t ticket);
/* Somebody waits for this ticket: sync it as soon as possible. */
void store_demand(struct store *store, uint64_t ticket);
/* Every ticket up to this one is durable. */
uint64_t store_synced(const struct store *store);
/* Call it at least at the end of each turn: it hands over a batch if one is wanted and the writer is free,
 * and moves checkpoints and compaction on. */
void store_flush(struct store *store);

/* `blobs` has the bytes in the order asked for, and lasts for the call. If a blob is damaged, `blobs` is NULL
 * and the error names the file and the offset. */
typedef void store_read_done(void *context, const struct str *blobs, const struct error *error);
/* Reads referenced blobs, also ones not yet written. They may be released meanwhile. `done` runs later, or
 * never if the store is closed first. */
void store_read(struct store *store, const uint64_t *blobs, size_t count, store_read_done *done,
                void *context);

/* So much waits to be written that producers should pause. */
bool store_busy(const struct store *store);

enum store_space {
    STORE_SPACE_OK,
    STORE_SPACE_LOW,     /* producers should stop */
    STORE_SPACE_RESERVE, /* what is left is kept for acknowledgements and compaction */
};
enum store_space store_space(const struct store *store);
/* Whether a blob of this size leaves the reserve alone. One that the disk cannot take holds up the whole
 * journal until somebody makes room, so ask before putting a large one. */
bool store_fits(const struct store *store, size_t bytes);
void store_set_disk_limits(struct store *store, int max_disk_percent, uint64_t min_free_bytes);

#define STORE_SYNC_BUCKETS 16

struct store_stats {
    uint64_t file_bytes;
    uint64_t live_bytes;
    double disk_used_fraction;
    uint64_t written_bytes;
    uint64_t checkpoints;
    uint64_t compacted_bytes;
    uint64_t syncs;
    uint64_t sync_total_us;
    uint64_t
        sync_buckets[STORE_SYNC_BUCKETS]; /* bucket n: at most 32 << n microseconds; the last: the rest */
};
void store_stats(const struct store *store, struct store_stats *stats_r);

#endif
