/* Reads the batches of one segment. */
#ifndef STORE_SEGMENT_H
#define STORE_SEGMENT_H

#include "store/shelf.h"

struct segment {
    struct file file;
    uint64_t number;
    uint32_t size;
    struct buf bytes;
};

/* Close it whatever this returns. */
bool segment_open(struct segment *segment_r, const struct folder *folder, uint64_t number, uint64_t size,
                  struct error *error);
void segment_close(struct segment *segment);

/* These are false if nothing valid is there. They set the error's code to ERROR_NONE unless a read failed. */
bool segment_header(struct segment *segment, uint32_t offset, struct batch_header *header_r,
                    struct error *error);
/* Leaves the body in `bytes`, valid or not. */
bool segment_body(struct segment *segment, uint32_t offset, const struct batch_header *header,
                  struct error *error);
/* Finds the first valid header at or after `*offset`. */
bool segment_scan(struct segment *segment, uint32_t *offset, struct batch_header *header_r,
                  struct error *error);

/* Adds the records of the batch whose intact body was just read. */
void segment_shelve(const struct segment *segment, uint32_t offset, const struct batch_header *header,
                    struct shelf *shelf);

#endif
