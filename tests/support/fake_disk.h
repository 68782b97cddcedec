/* A disk in memory that keeps only what it must. It holds one folder, whatever path is asked for.
 *
 * At a power cut each unsynced 512-byte sector is kept, dropped or garbled, an unsynced size may fall back,
 * and each unsynced creation, rename or removal happens or does not. A failed sync leaves the data readable
 * but forgets to write some of it, as Linux does. */
#ifndef SUPPORT_FAKE_DISK_H
#define SUPPORT_FAKE_DISK_H

#include "base/buf.h"
#include "store/disk.h"

struct fake_disk;

/* It starts with a capacity of 1 TiB, of which only what is written takes memory. */
struct fake_disk *fake_disk_new(uint64_t seed);
void fake_disk_free(struct fake_disk **fake);
/* For store_options.disk. */
struct disk *fake_disk_table(struct fake_disk *fake);

/* The capacity may be set below what is used: somebody else has then filled the disk. */
void fake_disk_set_capacity(struct fake_disk *fake, uint64_t bytes);
uint64_t fake_disk_used_bytes(const struct fake_disk *fake);
/* Opening more files than this at once fails with EMFILE. */
void fake_disk_set_handle_limit(struct fake_disk *fake, size_t count);

/* An operation is a call that changes something: create, write, allocate, sync, rename or remove. */
uint64_t fake_disk_operations(const struct fake_disk *fake);
uint64_t fake_disk_syncs(const struct fake_disk *fake);
uint64_t fake_disk_reads(const struct fake_disk *fake);
/* After `count` more operations, the next one fails with this errno, perhaps half done. */
void fake_disk_fail_after(struct fake_disk *fake, uint64_t count, int error_number);
/* After `count` more operations, the next one is half done and every call fails with EIO, until one of the
 * two functions below. */
void fake_disk_halt_after(struct fake_disk *fake, uint64_t count);
bool fake_disk_halted(const struct fake_disk *fake);

/* The process has ended, but the cache survives. Cancels the countdowns. Close the store first. */
void fake_disk_restart(struct fake_disk *fake);
/* The same, and what was not synced meets its fate. */
void fake_disk_power_cut(struct fake_disk *fake);

/* Looking at files and damaging them, behind the store's back. Changes are durable at once. */
size_t fake_disk_file_count(const struct fake_disk *fake);
const char *fake_disk_file_name(const struct fake_disk *fake, size_t index);
/* Appends the file's content. False if there is no such file. */
bool fake_disk_get_file(const struct fake_disk *fake, const char *name, struct buf *content_r);
void fake_disk_put_file(struct fake_disk *fake, const char *name, struct str content);
void fake_disk_remove_file(struct fake_disk *fake, const char *name);
/* A new disk with the same files, all of them durable. */
struct fake_disk *fake_disk_clone(const struct fake_disk *fake, uint64_t seed);

#endif
