/* An entry is a message's place in one queue, with its delivery state. Its message is in memory, in the
 * store, or both. */
#ifndef BROKER_ENTRY_H
#define BROKER_ENTRY_H

#include "base/tree.h"
#include "broker/broker.h"

/* A key is an entry's identity and its order: the level, which is 0 for the highest priority, and then a
 * number that rises within the level. */
#define KEY_LEVEL_SHIFT 56

static inline unsigned key_level(uint64_t key)
{
    return (unsigned)(key >> KEY_LEVEL_SHIFT);
}

static inline uint64_t level_start(unsigned level)
{
    return (uint64_t)level << KEY_LEVEL_SHIFT;
}

enum place {
    PLACE_BACKLOG,  /* never dispatched */
    PLACE_RETURNED, /* ready again, or due */
    PLACE_WAITING,  /* for its time */
    PLACE_HELD,     /* by a consumer or a transaction */
    PLACE_PENDING,  /* sent, and not yet admitted */
    PLACE_COUNT,
};

/* A million may wait for a retry, so this is kept to 88 bytes. */
struct entry {
    struct tree_node node; /* its key; linked while returned or waiting */
    union {
        struct heap_node due;  /* waiting */
        uint64_t ticket;       /* returned: it stays until the journal has synced this */
        struct list held_link; /* held */
        uint64_t unwanted_by;  /* in the backlog: a consumer whose selector has refused it, or 0 */
        struct {               /* during replay */
            int64_t due_wall_ms;
            int64_t wait_ms;
        };
    };
    struct message *message;
    uint64_t blob;
    uint64_t note;
    uint32_t size;
    uint32_t group;      /* a hash, while it holds its group back; else 0 */
    uint32_t deliveries; /* not counting one in flight */
    uint32_t failures;
    uint16_t tally; /* of a dead letter, counted from 1 */
    uint8_t place;
    uint8_t losses; /* above 0 it is a suspect */
    bool durable : 1;
    bool replayed : 1;     /* sent back from a dead-letter queue */
    bool released : 1;     /* its last outcome was a release that may be spinning */
    bool overdue : 1;      /* it has waited, and goes before the backlog */
    bool on_probation : 1; /* see breaker.c */
    bool refused : 1;      /* some consumer has asked not to get it again */
    bool reads_ahead : 1;  /* reaching it starts the next read */
};

struct entry *entry_create(struct broker *broker);
/* Lets go of the message and its stored copy. */
void entry_free(struct broker *broker, struct entry *entry);
/* Lets go of the message only, for an entry whose stored copy is referenced from elsewhere or not at all. */
void entry_forget(struct broker *broker, struct entry *entry);
void entry_release_blobs(struct broker *broker, const struct entry *entry);

/* Takes over the reference. An entry that is stored stores the new message too. */
void entry_set_message(struct broker *broker, struct entry *entry, struct message *message);
void entry_store(struct broker *broker, struct entry *entry);
/* Leaves the message to the store alone. */
void entry_evict(struct broker *broker, struct entry *entry);
/* Gives an evicted entry its message back. False if the bytes make no sense. */
bool entry_load(struct broker *broker, struct entry *entry, struct str blob, struct str note);

/* Counts the message's memory from now on. */
void message_adopt(struct broker *broker, struct message *message);
/* Writes what is not written yet, and returns the original's blob. */
uint64_t message_store(struct broker *broker, struct message *message);
void message_owner_release(struct message_owner *owner, struct message *message);

#endif
