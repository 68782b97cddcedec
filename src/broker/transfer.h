/* Moving data in and out of a stopped broker. While a transfer is open nothing is dispatched, expired or
 * auto-deleted, and no permission, filter, divert or limit of size applies. */
#ifndef BROKER_TRANSFER_H
#define BROKER_TRANSFER_H

#include "broker/queue.h"
#include "broker/send.h"

struct transfer;

/* How far the latest import has come. All 0 if there was none. */
struct import_progress {
    uint64_t digest; /* of its file */
    uint64_t done;   /* messages */
    uint64_t total;
};

/* Begins the broker's stop, which goes on once the transfer is closed. */
struct transfer *transfer_open(struct broker *broker);
void transfer_close(struct transfer **transfer);

/* Creates the address, or adds routing types to it. */
void transfer_address(struct transfer *transfer, struct str name, unsigned routing);
/* Creates a queue whose name is free. */
struct queue *transfer_queue(struct transfer *transfer, const struct queue_spec *spec, struct error *error);
struct upload *transfer_upload(struct transfer *transfer, bool text, struct error *error);
/* Puts one message into exactly these queues. `added` becomes its overlay's properties. */
void transfer_add(struct transfer *transfer, const struct send *send, struct props added,
                  struct queue *const *queues, size_t count);

struct import_progress transfer_progress(const struct transfer *transfer);
/* Survives a crash together with whatever was added since the last turn, or not at all. */
void transfer_set_progress(struct transfer *transfer, struct import_progress progress);
size_t transfer_prepared_branches(const struct transfer *transfer);

#endif
