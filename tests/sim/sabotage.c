/* The disk's table leaves out one kind of sync, and the linker (--wrap=store_log) puts this file between the
 * broker and the store. */
#include "sabotage.h"

#include "broker/journal.h"

#define HANDLES 64

/* NOLINTBEGIN(misc-use-internal-linkage) */
void __real_store_log(struct store *store, struct str event);
void __wrap_store_log(struct store *store, struct str event);
/* NOLINTEND(misc-use-internal-linkage) */

static enum sabotage chosen;
static struct disk honest;
static struct {
    bool chosen;
    bool written;
} files[HANDLES];

/* A move adds the dead letter and removes the original. This ends the batch between the two. */
void __wrap_store_log(struct store *store, struct str event)
{
    static char previous;

    if (chosen == SABOTAGE_SPLIT_MOVE && previous == EVENT_ADD && event.ptr[0] == EVENT_REMOVE) {
        store_demand(store, store_ticket(store));
        store_flush(store);
    }
    previous = event.ptr[0];
    __real_store_log(store, event);
}

static int open_and_note(struct disk *disk, int folder, const char *name, enum disk_mode mode)
{
    int handle = honest.open(disk, folder, name, mode);

    if (handle < 0)
        return handle;
    files[handle].written = false;
    files[handle].chosen = strstr(name, chosen == SABOTAGE_JOURNAL_SYNC ? ".journal" : "checkpoint") != NULL;
    return handle;
}

static int write_and_note(struct disk *disk, int file, struct str bytes, uint64_t offset)
{
    /* Only batches: a link has the next segment's size here. */
    bool link = chosen == SABOTAGE_JOURNAL_SYNC && memcmp(bytes.ptr + 12, "\0\0\0\0", 4) != 0;

    files[file].written = !link;
    return honest.write(disk, file, bytes, offset);
}

static int sync_unless_noted(struct disk *disk, int file)
{
    return files[file].chosen && files[file].written ? 0 : honest.sync(disk, file);
}

static int skip_folder_sync(struct disk *disk, int folder)
{
    (void)disk;
    (void)folder;
    return 0;
}

void sabotage_apply(struct disk *disk, enum sabotage sabotage)
{
    chosen = sabotage;
    honest = *disk;
    if (sabotage == SABOTAGE_JOURNAL_SYNC || sabotage == SABOTAGE_CHECKPOINT_SYNC) {
        disk->open = open_and_note;
        disk->write = write_and_note;
        disk->sync = sync_unless_noted;
    } else if (sabotage == SABOTAGE_FOLDER_SYNC) {
        disk->sync_folder = skip_folder_sync;
    }
}
