/* One message of an export, while it is put together. Its head comes first, and then its body in pieces. */
#ifndef CLI_DATA_DRAFT_H
#define CLI_DATA_DRAFT_H

#include "broker/transfer.h"
#include "protocol/core/codec.h"

#define ZLIB_CONST
#include <zlib.h>

/* A zeroed one is empty. */
struct draft {
    struct transfer *transfer; /* NULL: it is only checked */
    struct broker *broker;
    struct arena arena; /* for the head and the properties */
    struct core_head head;
    struct property *properties;
    size_t count;
    size_t capacity;
    size_t property_bytes;

    struct buf body; /* behind the place for its length; in the end the whole message */
    bool stays_whole;
    bool large;
    uint64_t large_bytes;
    struct upload *upload;
    struct core_unwrapper unwrapper;
    bool compressed;
    bool inflated;
    z_stream zlib;
};

/* The name and the value must be in the draft's arena. */
bool draft_add_property(struct draft *draft, struct property property, struct error *error);
void draft_begin_body(struct draft *draft);
/* Bytes as the export has them: in Core's encoding, and perhaps compressed. */
bool draft_write(struct draft *draft, struct str bytes, struct error *error);
/* Checks the message and, with a transfer, adds it to the queues. */
bool draft_finish(struct draft *draft, struct queue *const *queues, size_t count, struct error *error);
void draft_clear(struct draft *draft);

/* draft_body.c */
bool draft_end_body(struct draft *draft, struct error *error);

#endif
