#include "server/data.h"

#include "base/log.h"
#include "store/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>

struct sweep {
    struct disk *disk;
    int folder;
    int result;
};

char *data_directory(const struct config *config)
{
    return xasprintf("%s/%s", config->journal_directory,
                     config->persistence_enabled ? "reprise" : "reprise-transient");
}

static bool directory_has(const char *path, const char *pattern)
{
    DIR *directory = opendir(path);
    bool found = false;

    if (directory == NULL)
        return false;
    for (const struct dirent *entry; !found && (entry = readdir(directory)) != NULL;)
        found = fnmatch(pattern, entry->d_name, FNM_PERIOD) == 0;
    closedir(directory);
    return found;
}

static bool data_check_for_artemis(const struct config *config, const char *ours, bool start_empty,
                                   struct error *error)
{
    const char *theirs = config->journal_directory;

    if (directory_has(ours, "*") || !directory_has(theirs, "*.amq"))
        return true;
    if (start_empty) {
        log_warning("starting empty; the Artemis journal in %s is left as it is", theirs);
        return true;
    }
    return error_set(
        error, ERROR_EXISTS,
        "%s holds an Artemis journal, which Reprise does not read. Either let Artemis run until its "
        "queues are drained, and then start once with --start-empty; or move the messages with "
        "`artemis data exp` and then `reprise data imp`. Artemis's files are never touched",
        theirs);
}

static void sweep_visit(void *context, const char *name, uint64_t size)
{
    struct sweep *sweep = context;
    int result = sweep->disk->remove(sweep->disk, sweep->folder, name);

    (void)size;
    sweep->result = MIN(sweep->result, result);
}

/* Under the store's own lock, so that a second broker cannot wipe a running one's files. */
static bool data_empty(const char *path, struct error *error)
{
    struct disk *disk = disk_system();
    struct sweep sweep = {disk, disk->open_folder(disk, path), 0};

    if (sweep.folder == -EWOULDBLOCK)
        return error_set(error, ERROR_LOCKED, "the data folder %s is in use by another process", path);
    if (sweep.folder < 0)
        return error_set(error, ERROR_IO, "cannot open %s: %s", path, strerror(-sweep.folder));
    int listed = disk->list(disk, sweep.folder, sweep_visit, &sweep);
    int result = MIN(listed, sweep.result);

    disk->close(disk, sweep.folder);
    return result == 0 || error_set(error, ERROR_IO, "cannot empty %s: %s", path, strerror(-result));
}

bool data_prepare(const struct config *config, bool start_empty, struct error *error)
{
    char *path = data_directory(config);
    bool ok = config->persistence_enabled ? data_check_for_artemis(config, path, start_empty, error)
                                          : data_empty(path, error);

    free(path);
    return ok;
}

bool data_advise(const char *config_path, struct error *error)
{
    struct error cause = *error;
    /* A bad sector is damage too, but a wrong owner, which has the same code, is not. */
    bool unreadable = cause.code == ERROR_IO && strstr(cause.text, strerror(EIO)) != NULL;

    if (cause.code != ERROR_DAMAGED && !unreadable)
        return false;
    return error_set(error, cause.code, "%s. Run `reprise data check %s` to see what is damaged", cause.text,
                     config_path);
}
