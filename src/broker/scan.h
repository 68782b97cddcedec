/* A walk through a queue of any depth, for management. It runs in short slices between other work, visits the
 * messages that were there when it began, in their order, and passes over those that consumers hold. The
 * caller checks permissions. */
#ifndef BROKER_SCAN_H
#define BROKER_SCAN_H

#include "broker/queue.h"

struct scan;

struct scanned {
    struct message *message;
    uint32_t deliveries;
    uint32_t failures;
    int64_t due_ms; /* wall time, if it waits; else 0 */
};

enum scan_step {
    SCAN_CONTINUE,
    SCAN_PAUSE, /* until scan_resume, which goes on with the next message */
};

struct scan_ops {
    /* May call one of the actions below, or scan_close. */
    enum scan_step (*visit)(void *context, struct scan *scan, const struct scanned *scanned);
    /* The end, or with an error that the queue is gone or damaged. The scan still has to be closed. */
    void (*done)(void *context, const struct error *error);
};

struct scan_options {
    struct str filter;
    bool only_waiting;
};

struct scan *scan_open(struct queue *queue, const struct scan_options *options, const struct scan_ops *ops,
                       void *context, struct error *error);
void scan_resume(struct scan *scan);
void scan_close(struct scan **scan);

/* Actions on the message being visited. Each is atomic in the journal; one that fails changes nothing. */
void scan_remove(struct scan *scan);
/* To one queue, with a fresh count of attempts. */
bool scan_move(struct scan *scan, struct queue *target, struct error *error);
/* A dead letter back to the queue that it failed on, which is created again if it is gone. It keeps its
 * history. The session needs the send permission there. */
bool scan_retry(struct scan *scan, struct session *session, struct error *error);
/* Ends its wait. */
void scan_release(struct scan *scan);
/* As if it had been rejected, or had expired. */
void scan_dead_letter(struct scan *scan, enum cause cause);

#endif
