/* The broker's state as events in the store. docs/storage.md has the layouts. A checkpoint uses the same
 * events, so replay has one path. Each function writes nothing for what is not durable. */
#ifndef BROKER_JOURNAL_H
#define BROKER_JOURNAL_H

#include "broker/state.h"

/* These numbers are stored, like the flags below. */
enum event {
    EVENT_IDENTITY = 1,
    EVENT_NODE,
    EVENT_NODE_GONE,
    EVENT_QUEUE,
    EVENT_QUEUE_GONE,
    EVENT_BINDING,
    EVENT_ADD,
    EVENT_STATE,
    EVENT_REMOVE,
    EVENT_PURGE,
    EVENT_MARK,
    EVENT_TALLY,
    EVENT_BLOCK,
    EVENT_LARGE,
    EVENT_DUPLICATE_ID,
    EVENT_PREPARED,
    EVENT_STEP,
    EVENT_RESOLVED,
    EVENT_IMPORT,
    EVENT_COUNT,
};

enum {
    NODE_FLAG_AUTO_CREATED = 1,
    NODE_FLAG_INTERNAL = 2,
    NODE_FLAG_DELAYED = 4,
};

enum {
    QUEUE_FLAG_TRANSIENT = 1,
    QUEUE_FLAG_AUTO_CREATED = 2,
    QUEUE_FLAG_CONFIGURED = 4,
    QUEUE_FLAG_SHELTER = 8,
    QUEUE_FLAG_PAUSED = 16,
};

void journal_identity(struct broker *broker);
void journal_import(struct broker *broker);
void journal_node(const struct node *node);
void journal_node_gone(const struct node *node);
void journal_queue(const struct queue *queue);
void journal_queue_gone(const struct queue *queue);
void journal_binding(const struct binding_spec *spec, bool exists);
void journal_add(const struct queue *queue, const struct entry *entry, int64_t expires_ms,
                 int64_t arrived_ms);
void journal_state(const struct queue *queue, const struct entry *entry, int64_t wait_ms);
void journal_remove(const struct queue *queue, const struct entry *entry);
void journal_purge(const struct queue *queue);
void journal_mark(const struct queue *queue, unsigned level);
void journal_tally(const struct queue *queue, size_t index);
void journal_large(struct broker *broker, const struct large_body *body);
void journal_duplicate_id(const struct node *address, struct duplicate_id id);
void journal_prepared(const struct transaction *transaction);
void journal_resolved(const struct transaction *transaction);
void journal_checkpoint(struct broker *broker);

/* replay.c */
bool replay_event(struct broker *broker, struct str event, struct error *error);
/* recover.c: turns the replayed state into a running one. */
bool broker_recover(struct broker *broker, struct error *error);

#endif
