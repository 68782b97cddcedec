/* The data folder: the names of its files, and operations on them that fail in words.
 *
 * A failure's code says what to do about it. ERROR_FULL (no space) and ERROR_LIMIT (no descriptor) pass, so
 * the operation may be tried again. A failed sync never may: the kernel has then forgotten what was dirty. */
#ifndef STORE_FOLDER_H
#define STORE_FOLDER_H

#include "base/buf.h"
#include "base/error.h"
#include "store/disk.h"

#define NAME_CHECKPOINT "checkpoint"
#define NAME_NEW_CHECKPOINT "checkpoint.new"
#define NAME_RESERVE "reserve"

/* Constant once the store is open, so every thread may use it. */
struct folder {
    struct disk *disk;
    int handle;
    char *path;
    uint64_t salt; /* keeps a client's bytes from passing for a batch header */
};

struct file_name {
    char text[64];
};

struct file {
    const struct folder *folder;
    int handle; /* negative while closed */
    struct file_name name;
};

struct file_name file_name_of(uint64_t number, bool packed);
bool file_name_parse(const char *name, uint64_t *number_r, bool *packed_r);

bool folder_open(struct folder *folder, struct disk *disk, const char *path, struct error *error);
void folder_close(struct folder *folder);
bool folder_sync(const struct folder *folder, struct error *error);
bool folder_list(const struct folder *folder, disk_visitor *visit, void *context, struct error *error);
bool folder_space(const struct folder *folder, struct disk_space *space_r, struct error *error);
bool folder_rename(const struct folder *folder, const char *from, const char *to, struct error *error);
/* A file that is already gone is no failure. */
bool folder_remove(const struct folder *folder, const char *name, struct error *error);
/* Sets ERROR_DAMAGED, naming the place. Returns false. */
bool folder_damaged(const struct folder *folder, const char *name, uint64_t offset, const char *what,
                    struct error *error);

bool file_open(struct file *file_r, const struct folder *folder, const char *name, enum disk_mode mode,
               struct error *error);
void file_close(struct file *file);
/* Appends `size` bytes to `into`. Those beyond the end of the file read as zeros, and fail their checksum. */
bool file_read(const struct file *file, struct buf *into, size_t size, uint64_t offset, struct error *error);
bool file_write(const struct file *file, struct str bytes, uint64_t offset, struct error *error);
bool file_allocate(const struct file *file, uint64_t size, struct error *error);
bool file_sync(const struct file *file, struct error *error);
bool file_evict(const struct file *file, uint64_t offset, uint64_t size, struct error *error);

static inline bool failure_passes(const struct error *error)
{
    return error->code == ERROR_FULL || error->code == ERROR_LIMIT;
}

#endif
