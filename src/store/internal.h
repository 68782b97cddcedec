/* The state that the parts of the store share. All of it belongs to the loop, except where a job is out. */
#ifndef STORE_INTERNAL_H
#define STORE_INTERNAL_H

#include "base/map.h"
#include "store/checkpoint.h"
#include "store/store.h"
#include "store/writer.h"

/* How long to wait before trying again for space or a descriptor. */
#define RETRY_MS 100
/* An event costs about as much to replay as this many bytes of blobs. */
#define EVENT_REPLAY_COST 128

struct batch {
    uint64_t sequence;
    struct buf bytes; /* room for the header, then records; events and padding join when it is sealed */
    struct buf events;
    size_t event_count;
    struct shelf shelf; /* offsets are into `bytes` */
    int64_t due_ms;     /* when to write it at the latest */
    bool demanded;
};

/* The path from store_put and store_log to the disk: journal.c. */
struct journal {
    struct batch open;
    struct batch sealed;
    enum {
        JOURNAL_FREE,
        JOURNAL_WRITING, /* the job has `sealed.bytes`, `writer` and `append` */
        JOURNAL_STALLED, /* `sealed` waits for space */
    } state;
    struct job job;
    struct writer writer;
    struct append append;
    bool last_resort;      /* the reserve had been given up before this attempt */
    uint32_t active_bytes; /* how much this run has written to the last segment */
    uint64_t ticket;
    uint64_t synced;
    uint64_t last_with_events; /* damage to it passes for a torn tail until a later header vouches for it */
    uint64_t vouched;
    int64_t last_sync_us;
    uint64_t last_overlapped; /* the latest batch that was waited for while the one before it was written */
    bool just_written;
    int64_t written_ms; /* when the latest attempt to write ended */
};

/* Checkpoints, compaction and tidying take turns, so each sees shelves that the others leave alone. */
enum chore {
    CHORE_NONE,
    CHORE_CHECKPOINT_WAITING, /* for the journal to sync what it describes */
    CHORE_CHECKPOINT,
    CHORE_COMPACTION,
    CHORE_TIDYING,
};

struct upkeep {
    enum chore chore;
    struct job job;
    struct error error;
    int64_t review_ms;     /* when to look for work next */
    int64_t rest_until_ms; /* no checkpoint or compaction until then, after one that failed */

    struct checkpoint checkpoint;
    struct shelf *active_copy;
    uint64_t growth;         /* the cost of replaying the tail, in bytes */
    uint64_t covered_growth; /* the part of it that the checkpoint under way ends */
    uint64_t checkpoint_bytes;
    int64_t checkpoint_ms;
    bool final_checkpoint_taken;

    struct compaction *compaction;
    uint64_t next_pack;

    /* Shelves that have left the index, by what keeps their files. */
    struct list retired; /* the published checkpoint needs them */
    struct list garbage; /* a read or the next tidying */
    struct list spares;  /* segments to recycle */
    struct list doomed;  /* the tidying job has them */
};

/* What is known of the disk's free space: space.c. */
struct space {
    struct disk_space disk;
    int64_t measured_ms;
    bool tidied; /* at least once */
    int max_percent;
    uint64_t min_free_bytes;
    uint64_t spare_count;
    uint64_t reserve_bytes; /* the size of the reserve file */
    bool exhausted;         /* the disk was really full, and the reserve file has not been made again yet */

    /* The tidying job's order and results. */
    uint64_t wanted_reserve_bytes;
    uint64_t new_reserve_bytes;
    struct disk_space new_disk;
};

struct store {
    struct runtime *runtime;
    struct store_listener listener;
    void *context;
    struct folder folder;
    bool no_sync;
    uint32_t segment_bytes;
    uint64_t least_growth;

    struct shelves shelves;   /* the last is the segment being written */
    struct shelf *last_found; /* or NULL */
    struct idmap crowds;      /* for each blob with too many references for its byte, a uint64_t of more */

    struct journal journal;
    struct upkeep upkeep;
    struct space space;
    struct list reads;

    struct timer timer;
    bool reported_busy;
    enum store_space reported_space;
    bool started;
    bool stopping;
    bool failed;
    struct store_stats stats;
};

/* store.c */
void store_wake_at(struct store *store, int64_t due_ms);
void store_report_progress(struct store *store);
void store_fail(struct store *store, const struct error *error);

static inline struct shelf *store_active_shelf(const struct store *store)
{
    return store->shelves.items[store->shelves.count - 1];
}

/* blobs.c */
void blobs_free(struct store *store);

/* journal.c */
void journal_start(struct store *store, uint64_t next_sequence, uint64_t next_blob);
void journal_flush(struct store *store);
/* Hands over whatever is not durable yet. The journal must be free. False if there was nothing. */
bool journal_force(struct store *store);
/* Whether everything is written and vouched for. */
bool journal_settled(const struct store *store);
size_t journal_pending_bytes(const struct store *store);
void journal_trim(struct store *store);
void journal_free(struct store *store);

/* recover.c */
bool store_recover(struct store *store, struct error *error);

/* upkeep.c */
void upkeep_flush(struct store *store);
/* Called whenever a batch has been written. */
void upkeep_after_batch(struct store *store);
void upkeep_submit(struct store *store, enum chore chore, void (*work)(struct job *),
                   void (*done)(struct job *));
/* Ends the chore, dealing with its error if it has one. True if it succeeded. */
bool upkeep_finish(struct store *store);
void upkeep_free(struct store *store);

/* compact.c */
/* Starts to pack the live blobs of some mostly dead files, if that is worth it. */
bool compact_start(struct store *store, bool urgent);
void compact_free(struct store *store);

/* space.c */
void space_exhausted(struct store *store, const struct error *error);
uint32_t space_next_segment_bytes(const struct store *store);
/* How much compaction may write without starving the checkpoint that frees its sources. */
uint64_t space_for_compaction(const struct store *store);
/* Starts to remove garbage, keep the reserve and measure the disk, if any of that is due. */
bool space_tidy(struct store *store, bool idle);

#endif
