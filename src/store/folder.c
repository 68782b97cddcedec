#include "store/folder.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define NUMBER_DIGITS 12

struct file_name file_name_of(uint64_t number, bool packed)
{
    struct file_name name;

    snprintf(name.text, sizeof(name.text), "%0*" PRIu64 ".%s", NUMBER_DIGITS, number,
             packed ? "pack" : "journal");
    return name;
}

bool file_name_parse(const char *name, uint64_t *number_r, bool *packed_r)
{
    struct str digits;
    struct str extension;
    int64_t number;

    if (!str_cut(str_from(name), STR("."), &digits, &extension) || !str_to_int(digits, &number) || number < 1)
        return false;
    *number_r = (uint64_t)number;
    *packed_r = str_is(extension, "pack");
    return strcmp(name, file_name_of(*number_r, *packed_r).text) == 0;
}

static bool check(const struct folder *folder, int64_t result, const char *verb, const char *name,
                  struct error *error)
{
    if (result >= 0)
        return true;
    enum error_code code = ERROR_IO;
    char reason[128];

    if (result == -ENOSPC || result == -EDQUOT)
        code = ERROR_FULL;
    else if (result == -EMFILE || result == -ENFILE)
        code = ERROR_LIMIT;
    return error_set(error, code, "cannot %s %s%s%s: %s", verb, folder->path, name[0] != '\0' ? "/" : "",
                     name, strerror_r((int)-result, reason, sizeof(reason)));
}

static bool check_sync(const struct folder *folder, int result, const char *name, struct error *error)
{
    if (check(folder, result, "sync", name, error))
        return true;
    error->code = ERROR_IO;
    return false;
}

bool folder_open(struct folder *folder, struct disk *disk, const char *path, struct error *error)
{
    *folder = (struct folder){.disk = disk, .handle = disk->open_folder(disk, path), .path = xstrdup(path)};
    if (folder->handle == -EWOULDBLOCK)
        return error_set(error, ERROR_LOCKED, "the data folder %s is in use by another process", path);
    return check(folder, folder->handle, "open the data folder", "", error);
}

void folder_close(struct folder *folder)
{
    if (folder->handle >= 0)
        folder->disk->close(folder->disk, folder->handle);
    free(folder->path);
    *folder = (struct folder){.handle = -1};
}

bool folder_sync(const struct folder *folder, struct error *error)
{
    return check_sync(folder, folder->disk->sync_folder(folder->disk, folder->handle), "", error);
}

bool folder_list(const struct folder *folder, disk_visitor *visit, void *context, struct error *error)
{
    return check(folder, folder->disk->list(folder->disk, folder->handle, visit, context), "list", "", error);
}

bool folder_space(const struct folder *folder, struct disk_space *space_r, struct error *error)
{
    return check(folder, folder->disk->space(folder->disk, folder->handle, space_r), "measure", "", error);
}

bool folder_rename(const struct folder *folder, const char *from, const char *to, struct error *error)
{
    return check(folder, folder->disk->rename(folder->disk, folder->handle, from, to), "rename", from, error);
}

bool folder_remove(const struct folder *folder, const char *name, struct error *error)
{
    int result = folder->disk->remove(folder->disk, folder->handle, name);

    return result == -ENOENT || check(folder, result, "remove", name, error);
}

bool folder_damaged(const struct folder *folder, const char *name, uint64_t offset, const char *what,
                    struct error *error)
{
    return error_set(error, ERROR_DAMAGED, "%s/%s is damaged at offset %" PRIu64 ": %s", folder->path, name,
                     offset, what);
}

bool file_open(struct file *file_r, const struct folder *folder, const char *name, enum disk_mode mode,
               struct error *error)
{
    file_r->folder = folder;
    file_r->handle = folder->disk->open(folder->disk, folder->handle, name, mode);
    snprintf(file_r->name.text, sizeof(file_r->name.text), "%s", name);
    if (file_r->handle == -ENOENT && mode != DISK_CREATE)
        return folder_damaged(folder, name, 0, "the file is missing", error);
    return check(folder, file_r->handle, "open", name, error);
}

void file_close(struct file *file)
{
    if (file->handle >= 0)
        file->folder->disk->close(file->folder->disk, file->handle);
    file->handle = -1;
}

bool file_read(const struct file *file, struct buf *into, size_t size, uint64_t offset, struct error *error)
{
    struct disk *disk = file->folder->disk;
    char *room = buf_reserve(into, size);
    int64_t count = disk->read(disk, file->handle, room, size, offset);

    if (count < 0) {
        check(file->folder, count, "read", file->name.text, error);
        return error_wrap(error, "at offset %" PRIu64, offset);
    }
    memset(room + count, 0, size - (size_t)count);
    into->len += size;
    return true;
}

bool file_write(const struct file *file, struct str bytes, uint64_t offset, struct error *error)
{
    struct disk *disk = file->folder->disk;

    return check(file->folder, disk->write(disk, file->handle, bytes, offset), "write", file->name.text,
                 error);
}

bool file_allocate(const struct file *file, uint64_t size, struct error *error)
{
    struct disk *disk = file->folder->disk;

    return check(file->folder, disk->allocate(disk, file->handle, size), "allocate", file->name.text, error);
}

bool file_sync(const struct file *file, struct error *error)
{
    struct disk *disk = file->folder->disk;

    return check_sync(file->folder, disk->sync(disk, file->handle), file->name.text, error);
}

bool file_evict(const struct file *file, uint64_t offset, uint64_t size, struct error *error)
{
    struct disk *disk = file->folder->disk;

    return check(file->folder, disk->evict(disk, file->handle, offset, size), "uncache", file->name.text,
                 error);
}
