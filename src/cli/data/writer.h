/* Writes the elements of an export. */
#ifndef CLI_DATA_WRITER_H
#define CLI_DATA_WRITER_H

#include "broker/router.h"
#include "broker/scan.h"
#include "cli/data/data.h"

#include <stdio.h>

struct writer {
    struct offline *offline;
    FILE *file;
    const char *path;
    struct buf out;
    struct buf scratch;
    uint64_t messages;

    /* Messages that lose something. */
    uint64_t with_counts;
    uint64_t retyped;
    uint64_t respelt;
    uint64_t without_duplicate_id;
};

/* A message, and the queues of one address that hold it in the same state. */
struct copies {
    struct scanned scanned;
    struct queue *const *queues;
    size_t count;
    bool only_ones; /* no other element will have this message */
};

void writer_put_address(struct writer *writer, const struct node *address);
void writer_put_queue(struct writer *writer, const struct queue *queue);
bool writer_put_message(struct writer *writer, const struct copies *copies, struct error *error);
/* Hands `out` to the file. */
bool writer_flush(struct writer *writer, struct error *error);

#endif
