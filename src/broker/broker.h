/* The engine's life cycle, for whoever runs the loop.
 *
 * One rule holds for all of src/broker: a call from a protocol never calls back into a protocol. Callbacks
 * come only from broker_turn, timers and finished jobs, and may call any broker function. */
#ifndef BROKER_BROKER_H
#define BROKER_BROKER_H

#include "base/runtime.h"
#include "config/config.h"
#include "store/store.h"

struct broker;

struct broker_options {
    struct config *config; /* the broker takes its own reference */
    /* The disk, the directory and the sizes. The broker fills in the rest from the configuration. */
    struct store_options store;
    size_t cache_bytes; /* how much of the queues to keep in memory; 0 for the default */
    bool salvage;       /* drop and log what refers to lost data, where a start would be refused */
};

struct broker *broker_open(struct runtime *runtime, const struct broker_options *options,
                           struct error *error);
/* On failure the former configuration stays in force. */
bool broker_reload(struct broker *broker, struct config *config, struct error *error);

/* Ends a turn of the loop: dispatches, then hands the journal its batch. Returns true if work is left, so
 * that the next turn should not sleep. */
bool broker_turn(struct broker *broker);
/* Whether a turn has something to do, as it may after output was flushed. */
bool broker_has_work(const struct broker *broker);

/* Begins a clean stop. Close the clients after this, so that what they hold is not charged, and go on turning
 * until broker_stopped. */
void broker_stop(struct broker *broker);
bool broker_stopped(const struct broker *broker);
/* Set once the journal cannot be written: send nothing more, and end the process. */
const struct error *broker_failure(const struct broker *broker);
/* Every client must be closed. Jobs as for store_close. */
void broker_close(struct broker **broker);

/* The journal ticket that covers what broker calls have written, or relied on, since the last claim; or 0.
 * A reply that promises durability waits until store_synced reaches it. */
uint64_t broker_claim(struct broker *broker);

struct runtime *broker_runtime(const struct broker *broker);
struct store *broker_store(const struct broker *broker);
/* Valid until the next reload. */
const struct config *broker_config(const struct broker *broker);
/* A UUID that stays with the data. */
struct str broker_node_id(const struct broker *broker);

#endif
