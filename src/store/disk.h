/* Every operation that the store performs on files, as one replaceable table.
 *
 * Functions that return int give a handle or 0 on success, and a negated errno on failure. Any thread may
 * call them. Nothing is durable until it is synced: a file's bytes and size by `sync`, its name by
 * `sync_folder`. */
#ifndef STORE_DISK_H
#define STORE_DISK_H

#include "base/str.h"

enum disk_mode {
    DISK_READ,
    DISK_WRITE,  /* an existing file */
    DISK_CREATE, /* a new or emptied file */
};

struct disk_space {
    uint64_t total_bytes;
    uint64_t free_bytes;
};

typedef void disk_visitor(void *context, const char *name, uint64_t size);

struct disk {
    /* Creates the folder if need be, and locks it until it is closed. -EWOULDBLOCK if it is locked. */
    int (*open_folder)(struct disk *disk, const char *path);
    int (*sync_folder)(struct disk *disk, int folder);
    int (*list)(struct disk *disk, int folder, disk_visitor *visit, void *context);
    int (*space)(struct disk *disk, int folder, struct disk_space *space_r);
    int (*rename)(struct disk *disk, int folder, const char *from, const char *to);
    int (*remove)(struct disk *disk, int folder, const char *name);

    int (*open)(struct disk *disk, int folder, const char *name, enum disk_mode mode);
    /* Closes a file or a folder. */
    void (*close)(struct disk *disk, int handle);
    /* Returns how much it read, which is less than `size` only at the end of the file. */
    int64_t (*read)(struct disk *disk, int file, void *bytes_r, size_t size, uint64_t offset);
    /* Writes everything, or fails having written any part. */
    int (*write)(struct disk *disk, int file, struct str bytes, uint64_t offset);
    /* Grows the file to `size`, taking the space now. */
    int (*allocate)(struct disk *disk, int file, uint64_t size);
    int (*sync)(struct disk *disk, int file);
    /* Sets the device to work on a range, and promises nothing. The next `sync` reports any failure. */
    void (*begin_sync)(struct disk *disk, int file, uint64_t offset, uint64_t size);
    /* Forgets cached copies of a synced range, so that the next read shows what the device holds. */
    int (*evict)(struct disk *disk, int file, uint64_t offset, uint64_t size);

    /* Monotonic, for timing syncs. */
    int64_t (*now_us)(struct disk *disk);
};

struct disk *disk_system(void);

#endif
