/* The operating system's files. */
#include "store/disk.h"

#include "base/clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The page cache drops only whole folios, and none is larger than this. */
#define FOLIO_MAX ((uint64_t)2 * MIB)

static int result_of(int returned)
{
    return returned < 0 ? -errno : returned;
}

static int open_directory(int parent, const char *path)
{
    return result_of(openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

/* A new folder's name is no more durable than a new file's. */
static int sync_parent(const char *path)
{
    char *parent_path = xasprintf("%s/..", path);
    int parent = open_directory(AT_FDCWD, parent_path);

    free(parent_path);
    if (parent < 0)
        return parent;
    int result = result_of(fsync(parent));

    close(parent);
    return result;
}

static int make_folders(const char *path)
{
    char *prefix = xstrdup(path);
    int result = 0;

    for (size_t end = 1; end <= strlen(path) && result == 0; end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;
        prefix[end] = '\0';
        if (access(prefix, F_OK) != 0)
            result = mkdir(prefix, 0750) == 0 || errno == EEXIST ? sync_parent(prefix) : -errno;
        prefix[end] = path[end];
    }
    free(prefix);
    return result;
}

static int system_open_folder(struct disk *disk, const char *path)
{
    (void)disk;
    int result = make_folders(path);
    int folder = result < 0 ? result : open_directory(AT_FDCWD, path);

    if (folder < 0)
        return folder;
    result = result_of(flock(folder, LOCK_EX | LOCK_NB));
    if (result == 0)
        return folder;
    close(folder);
    return result;
}

static int system_sync_folder(struct disk *disk, int folder)
{
    (void)disk;
    return result_of(fsync(folder));
}

static int system_list(struct disk *disk, int folder, disk_visitor *visit, void *context)
{
    (void)disk;
    struct dirent **entries;
    int count = result_of(scandirat(folder, ".", &entries, NULL, NULL));
    int result = 0;

    if (count < 0)
        return count;
    for (int i = 0; i < count; i++) {
        struct stat status;

        if (fstatat(folder, entries[i]->d_name, &status, 0) != 0)
            result = -errno;
        else if (S_ISREG(status.st_mode))
            visit(context, entries[i]->d_name, (uint64_t)status.st_size);
        free(entries[i]);
    }
    free((void *)entries);
    return result;
}

static int system_space(struct disk *disk, int folder, struct disk_space *space_r)
{
    (void)disk;
    struct statvfs status;

    if (fstatvfs(folder, &status) != 0)
        return -errno;
    space_r->total_bytes = (uint64_t)status.f_blocks * status.f_frsize;
    space_r->free_bytes = (uint64_t)status.f_bavail * status.f_frsize;
    return 0;
}

static int system_rename(struct disk *disk, int folder, const char *from, const char *to)
{
    (void)disk;
    return result_of(renameat(folder, from, folder, to));
}

static int system_remove(struct disk *disk, int folder, const char *name)
{
    (void)disk;
    return result_of(unlinkat(folder, name, 0));
}

static int system_open(struct disk *disk, int folder, const char *name, enum disk_mode mode)
{
    (void)disk;
    static const int flags[] = {
        [DISK_READ] = O_RDONLY,
        [DISK_WRITE] = O_RDWR,
        [DISK_CREATE] = O_RDWR | O_CREAT | O_TRUNC,
    };

    return result_of(openat(folder, name, flags[mode] | O_CLOEXEC, 0640));
}

static void system_close(struct disk *disk, int handle)
{
    (void)disk;
    close(handle);
}

static int64_t system_read(struct disk *disk, int file, void *bytes_r, size_t size, uint64_t offset)
{
    (void)disk;
    size_t done = 0;

    while (done < size) {
        ssize_t count = pread(file, (char *)bytes_r + done, size - done, (off_t)(offset + done));

        if (count == 0)
            break;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return -errno;
    }
    return (int64_t)done;
}

static int system_write(struct disk *disk, int file, struct str bytes, uint64_t offset)
{
    (void)disk;
    for (size_t done = 0; done < bytes.len;) {
        ssize_t count = pwrite(file, bytes.ptr + done, bytes.len - done, (off_t)(offset + done));

        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

static int system_allocate(struct disk *disk, int file, uint64_t size)
{
    (void)disk;
    int result;

    do
        result = posix_fallocate(file, 0, (off_t)size);
    while (result == EINTR);
    return -result;
}

static int system_sync(struct disk *disk, int file)
{
    (void)disk;
    return result_of(fdatasync(file));
}

static void system_begin_sync(struct disk *disk, int file, uint64_t offset, uint64_t size)
{
    (void)disk;
    /* With a flag that waits, this call would take an error that fdatasync must see. */
    sync_file_range(file, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
}

static int system_evict(struct disk *disk, int file, uint64_t offset, uint64_t size)
{
    (void)disk;
    uint64_t start = offset / FOLIO_MAX * FOLIO_MAX;
    uint64_t end = (offset + size + FOLIO_MAX - 1) / FOLIO_MAX * FOLIO_MAX;

    return -posix_fadvise(file, (off_t)start, (off_t)(end - start), POSIX_FADV_DONTNEED);
}

static int64_t system_now_us(struct disk *disk)
{
    (void)disk;
    return clock_monotonic_ns() / 1000;
}

struct disk *disk_system(void)
{
    static struct disk disk = {
        .open_folder = system_open_folder,
        .sync_folder = system_sync_folder,
        .list = system_list,
        .space = system_space,
        .rename = system_rename,
        .remove = system_remove,
        .open = system_open,
        .close = system_close,
        .read = system_read,
        .write = system_write,
        .allocate = system_allocate,
        .sync = system_sync,
        .begin_sync = system_begin_sync,
        .evict = system_evict,
        .now_us = system_now_us,
    };

    return &disk;
}
