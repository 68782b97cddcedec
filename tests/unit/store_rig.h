/* A store on a fake disk under the smallest possible user: a set of items, each with a blob. The rig
 * remembers every step, so that after a crash it can tell whether what came back is a prefix of them. */
#ifndef UNIT_STORE_RIG_H
#define UNIT_STORE_RIG_H

#include "../support/fake_disk.h"
#include "../support/fake_runtime.h"
#include "store/store.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct rig_item {
    uint64_t blob;
    size_t size;
    size_t removed_at; /* the step, or 0 */
    bool added;        /* false if this step removed another item instead */
    bool replayed;
    uint64_t ticket;
};

struct rig {
    struct fake_runtime fake;
    struct fake_disk *disk;
    struct store_options options;
    struct store *store;
    struct random random;
    struct error error;
    bool failed;
    unsigned progress_calls;

    struct rig_item *items; /* by step, from 1 */
    size_t item_capacity;
    size_t steps;
    size_t confirmed; /* steps */
    size_t replayed;  /* steps */
};

struct rig *rig_new(uint64_t seed, size_t segment_bytes);
void rig_free(struct rig *rig);
/* The same history on a copy of the disk. Close the original's store first. */
struct rig *rig_clone(const struct rig *rig);

/* Opens and starts the store, and asserts that it holds a prefix of the steps with all confirmed ones. */
bool rig_open(struct rig *rig);
/* Ends the process without a word to the store. */
void rig_kill(struct rig *rig);
void rig_stop(struct rig *rig);

/* Returns the step, which names the item. */
size_t rig_add(struct rig *rig, size_t size);
void rig_remove(struct rig *rig, size_t item);
bool rig_holds(const struct rig *rig, size_t item);
/* Demands everything so far, and runs jobs until there are none. */
void rig_commit(struct rig *rig);
/* Reads every item and compares its bytes. False, with the rig's error set, if the store reports damage. */
bool rig_read_all(struct rig *rig);
/* Seeded adds, removals, jobs and pauses, until the turns are used up or the store fails. */
void rig_churn(struct rig *rig, unsigned turns);
struct store_stats rig_stats(const struct rig *rig);

/* Closed, with a pack, a checkpoint with events, and a tail that spans two segments and ends with a mark. */
struct rig *rig_small_journal(void);

#endif
