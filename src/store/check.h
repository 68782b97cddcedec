/* Verifying and repairing a data folder that no broker has open. */
#ifndef STORE_CHECK_H
#define STORE_CHECK_H

#include "base/error.h"
#include "store/disk.h"

struct check_options {
    const char *directory;
    struct disk *disk;
    /* If there are problems: copies the damaged files aside, and writes a checkpoint of all that is intact.
     * Events may then name blobs and things that are gone, which the next replay has to tolerate. */
    bool repair;
    /* One line for each problem, with its file and offset, and for each copy that is kept. */
    void (*report)(void *context, const char *text);
    void *context;
};

struct check_summary {
    uint64_t files;
    uint64_t blobs; /* intact ones, needed or not */
    uint64_t blob_bytes;
    uint64_t events;
    uint64_t problems;
    bool events_lost; /* and not only blobs */
};

/* Reads every checksum. False if the check or the repair itself could not be done. */
bool store_check(const struct check_options *options, struct check_summary *summary_r, struct error *error);

#endif
