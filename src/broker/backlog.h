/* A queue's entries that were never dispatched, in blocks of consecutive keys. A block is either open, with a
 * struct entry for each, or packed into a few bytes an entry while the store keeps the messages. Asking for
 * an entry opens its block; packing frees the entries, so do not keep pointers to them. */
#ifndef BROKER_BACKLOG_H
#define BROKER_BACKLOG_H

#include "broker/entry.h"
#include "message/sieve.h"

#define BLOCK_KEYS 128
#define NEVER INT64_MAX

struct backlog {
    struct broker *broker;
    struct tree blocks;
    struct block *recent; /* the last one looked up, or NULL */
    struct sieve_key key; /* of the prints; its name is owned, and NULL if there are none */
    size_t key_users;
};

/* Also takes an entry whose key is not the highest. Times are wall times. */
void backlog_add(struct backlog *backlog, struct entry *entry, int64_t expires_ms, int64_t arrived_ms);
void backlog_remove(struct backlog *backlog, struct entry *entry);
/* The first entry from `key` on within its level, or NULL. */
struct entry *backlog_from(struct backlog *backlog, uint64_t key);
/* The entry with that key, or NULL. */
struct entry *backlog_find(struct backlog *backlog, uint64_t key);
/* The entry after the one with that key, if their block is the same. */
struct entry *backlog_next_in_block(struct backlog *backlog, uint64_t key);
/* Packs the key's block if the key is the last in it. */
void backlog_pack_behind(struct backlog *backlog, uint64_t key);
/* Packs the block if none of its messages is in memory. */
void backlog_pack_evicted(struct backlog *backlog, uint64_t key);
/* Once a consumer has selected by a key, each message that leaves memory leaves its print behind, so that
 * later consumers read only what may match. Returns the filter's sieve, or NULL if it has no key or others
 * use another. */
struct sieve *backlog_join_key(struct backlog *backlog, const struct filter *filter);
void backlog_leave_key(struct backlog *backlog, struct sieve **sieve);
void backlog_note_print(struct backlog *backlog, uint64_t key, struct message *message);
/* Moves `key` on within its level, past some or all of the entries that the sieve rules out; NULL rules out
 * none. With `leaving` it may pack the blocks behind. */
uint64_t backlog_skip(struct backlog *backlog, uint64_t key, const struct sieve *sieve, bool leaving);

/* The arrival time of the oldest block, or NEVER. */
int64_t backlog_oldest_ms(const struct backlog *backlog);

/* For a sweep of what has expired. Each block knows a time before which nothing in it expires. Finds, from
 * `key` on, the first block whose time has come, and returns its first key, or UINT64_MAX. Lowers `*next_ms`
 * to the times of the blocks passed over. */
uint64_t backlog_sweep_begin(struct backlog *backlog, uint64_t key, int64_t now_ms, int64_t *next_ms);
void backlog_sweep_keep(struct backlog *backlog, uint64_t key, int64_t expires_ms);
void backlog_sweep_end(struct backlog *backlog, uint64_t key);
/* Makes the next sweep look at every block. */
void backlog_sweep_all(struct backlog *backlog);

/* Visits copies of all entries, without opening any block. */
void backlog_visit(const struct backlog *backlog, void (*visit)(const struct entry *entry, void *context),
                   void *context);
/* Empties the backlog at once. blocks_collect frees what it held, a little at a time. */
void backlog_clear(struct backlog *backlog);

/* Calls `emit` with the durable part of each block. */
void backlog_save(const struct backlog *backlog, void (*emit)(struct str saved, void *context),
                  void *context);
bool backlog_restore(struct backlog *backlog, struct str saved);

/* Packs the open blocks of all queues that were not used since the last call, as far as memory is short. */
void blocks_pack_idle(struct broker *broker);
void blocks_collect(struct broker *broker);
void blocks_free_spares(struct broker *broker);

#endif
