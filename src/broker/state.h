/* The engine's structures. Only src/broker includes this. */
#ifndef BROKER_STATE_H
#define BROKER_STATE_H

#include "base/uuid.h"
#include "broker/backlog.h"
#include "broker/large.h"
#include "broker/router.h"
#include "broker/scan.h"
#include "broker/send.h"
#include "broker/transaction.h"
#include "broker/transfer.h"
#include "broker/trie.h"
#include "message/filter.h"
#include "security/security.h"

#define BREAKER_WINDOW 10

struct amount {
    uint64_t count;
    uint64_t bytes;
};

/* Keeps a kind of log line to one in a while. */
struct log_limit {
    int64_t next_ms;
    uint64_t skipped;
};

/* A dispatch or a scan lets others have their turn once its selectors have taken this many steps. */
#define FILTER_WORK_A_TURN (4 * MIB)

/* What a user has, for resource-limit-settings. */
struct holdings {
    struct str user;
    int64_t sessions;
    int64_t queues;
};

struct broker {
    struct runtime *runtime;
    struct config *config;
    struct store *store;
    struct security *security;
    uint64_t security_version;
    char node_id[UUID_TEXT_SIZE];
    bool offline; /* replaying, or being freed: changes are not journalled, and have no consequences */
    bool salvaging;
    bool checkpointing;
    bool stopping;
    bool store_stopping;
    bool wrote; /* since the last broker_claim */
    struct error failure;

    uint64_t last_object_id; /* of queues and nodes */
    uint64_t last_peer_id;   /* of clients and consumers */
    uint64_t last_message_id;
    uint64_t reserved_message_id;
    struct import_progress import;

    struct map queues;
    struct tree queues_by_id;
    struct map addresses;
    struct map exchanges;
    struct tree nodes_by_id;
    struct trie wild_addresses;
    uint64_t wild_additions;
    struct map diverts;
    uint64_t route_stamp;
    uintptr_t last_prefetched;
    struct str absent_address; /* the last one whose settings were asked for, and that does not exist */
    struct settings absent_settings;

    struct list clients;
    struct map client_ids;
    struct map holdings; /* by user */
    struct map branches;
    struct idmap large_bodies; /* by the blob of their message */
    struct list temporary_watches;
    struct list room_waits;
    bool retry_awaits_sync; /* since the last turn */
    bool room_may_be_free;

    size_t filter_work; /* of the dispatch or scan that is running */

    /* Work for the next turn. */
    struct list busy_queues;
    struct list syncing_queues; /* they wait for the journal */
    struct list running_scans;
    struct list cancelled_consumers;
    struct list noticed_clients;
    struct list due_downloads;
    struct tree_node *discarded_blocks;

    struct list loads;
    struct list downloads;
    struct list open_blocks;
    struct list spare_blocks;
    struct message_owner message_owner;
    size_t cache_bytes;
    size_t memory; /* of the messages in memory */
    size_t entries;
    size_t replay_packed_entries; /* how many were left when replay last packed the blocks */
    struct amount total;          /* of the queues that global-max-size can stop */

    struct timer blocks_timer;
    struct timer reap_timer;
    struct timer refresh_timer;
    struct log_limit dead_letter_log;
    struct log_limit full_log;

    /* Scratch space, each for one file. */
    struct buf event;
    struct buf blob_head;
    struct buf packing;
    struct buf history;
    struct buf tally_key;
    struct buf tally_reason;
};

struct duplicates {
    struct idmap seen;
    struct idmap reserved; /* by prepared XA branches */
    struct duplicate_id *ring;
    size_t capacity;
    size_t first;
    size_t count;
};

struct duplicate_id {
    uint64_t low;
    uint64_t high; /* its lowest bit says whether it is stored */
};

struct node {
    struct tree_node by_id;
    struct broker *broker;
    struct node_spec spec;
    struct arena arena;
    bool stored;
    bool going; /* node_remove is at work on it */
    bool used;
    int64_t idle_since_ms; /* 0 while the reaper has not seen it idle */
    struct client *owner;
    struct list owner_link;

    struct list bindings; /* from it */
    struct list inbound;  /* to it */
    uint64_t route_stamp;

    struct trie keys; /* of an exchange */

    struct settings settings; /* of an address, like all below */
    bool limited;             /* some limit of size can stop its producers */
    bool shelter;             /* the broker made its first queue, for dead letters */
    bool wild;
    struct trie_item wild_item;
    uint64_t unmatched_at; /* the broker's wild_additions when no wildcard address last matched it */
    struct list diverts;
    size_t anycast_queues;
    uint64_t last_anycast_id;
    struct duplicates duplicates;
};

struct binding {
    struct binding_spec spec;
    struct arena arena;
    struct list source_link;
    struct list target_link;
    struct trie_item key_item;
};

struct divert {
    struct divert_config config;
    struct config *source; /* a reference: a divert may outlive the file that declared it */
    struct filter *filter;
    struct list link;
    bool routing; /* a message is passing through, so meeting it again is a loop */
};

struct level {
    uint64_t last_key;
    /* See mark.c. */
    uint64_t mark;
    uint64_t mark_ticket;
    uint64_t synced_mark;
    uint64_t recovered_mark;
    uint64_t last_dispatched;
    uint64_t batch_ticket;
    uint64_t batch_first_key;
};

struct breaker {
    struct queue *queue;
    struct {
        uint64_t key;
        bool failed;
    } recent[BREAKER_WINDOW]; /* the last outcomes of distinct messages */
    size_t next;
    bool open;
    int64_t opened_ms;
    int64_t probe_gap_ms;
    struct timer probe_timer; /* no probe goes while it runs */
    uint64_t probation[BREAKER_WINDOW];
    size_t probation_count;
    int64_t probation_since_ms;
    struct timer probation_timer;
};

struct tallies {
    struct tally *items;
    struct str *keys;
    size_t count;
    size_t capacity;
    size_t in_use;
    struct map by_key;
};

/* What the broker knows of a queue beyond its spec. */
struct queue_origin {
    bool configured;
    bool shelter;     /* the broker made it for dead letters */
    struct str guard; /* the address whose permissions apply, if not its own */
    struct str user;  /* who created it */
};

/* What every message touches comes first, in few cache lines. */
struct queue {
    struct tree_node by_id;
    struct broker *broker;
    size_t refs;
    struct node *address; /* NULL once it is deleted */
    struct filter *filter;
    struct queue_spec spec;
    struct queue_policy policy;
    struct binding binding;

    struct backlog backlog;
    struct tree returned;
    struct list held;
    struct amount amounts[PLACE_COUNT];
    unsigned used_levels; /* bits */
    bool in_total;        /* counted in the broker's total */
    bool screened;        /* a wildcard feeds it, so each message needs the permission of its own address */
    bool paused;
    bool may_expire;    /* it has, or may have, entries that expire */
    bool keeps_expired; /* it is where expired messages go */
    bool dispatching;   /* consumers-before-dispatch has been met */
    bool rebalancing;   /* groups are being moved, so nothing goes until all is settled */
    char *damage;
    int64_t expires_ms; /* nothing that is ready expires earlier */

    size_t consumer_count; /* without browsers and polls */
    struct list awake;     /* consumers that may have credit, in the order of their turns */
    struct list unserved;  /* during a dispatch: those that it has nothing for */
    size_t draining;
    struct consumer *active; /* the only one to be served, or NULL */
    uint64_t prime_suspect;  /* a key, or 0 */
    struct list busy_link;
    struct scan *indexing;
    struct sweep *sweep;
    struct breaker *breaker;
    struct queue_stats counters;

    /* From here on, it is not prefetched. */
    struct level levels[PRIORITY_COUNT];
    struct queue_origin origin;
    struct arena arena;
    struct list inbound; /* bindings from exchanges */
    struct client *owner;
    struct list owner_link;
    struct str parking; /* of a temporary queue: the name of the queue that it has parked messages in */
    uint64_t route_stamp;
    bool used;
    int64_t idle_since_ms;
    struct timer unused_timer;

    struct tree waiting;
    struct heap due;
    uint64_t retrying;
    struct timer due_timer;
    uint64_t failure_ticket;
    uint32_t mark_stride;
    bool marks_used;
    struct timer mark_timer;
    bool loading;
    uint64_t read_ahead_key;
    struct list syncing_link;

    struct list consumers;
    size_t exclusive_consumers;
    bool has_sole_consumer;
    bool made_for_consumer; /* a private subscription */
    bool passed_over;       /* some consumer's cursor has passed a returned entry */
    struct timer dispatch_timer;

    struct map groups;
    struct idmap group_holds;
    struct map last_values;
    struct list scans;
    int64_t next_sweep_ms;
    struct timer expiry_timer;
    struct tallies tallies;
};

/* How far a consumer has looked through one level. */
struct cursor {
    uint64_t backlog;
    uint64_t returned;
};

struct consumer {
    uint64_t id;
    size_t refs; /* one while it is open, and one for each enlisted entry */
    struct queue *queue;
    struct session *session; /* NULL once it is closed */
    struct client *client;
    const char *protocol;
    struct consumer_options options;
    struct str label; /* in histories */
    struct filter *filter;
    struct sieve *sieve; /* of its filter, or NULL */
    const struct consumer_ops *ops;
    void *context;

    struct list queue_link; /* unlinked once it is cancelled */
    struct list client_link;
    struct list turn_link; /* awake, unserved, stalled by its client, or due a `cancelled` */
    struct error *cancellation;
    bool draining;
    bool left;   /* the queue has drawn the consequences */
    bool silent; /* it ran into ack-timeout, and has not shown life since */
    struct cursor cursors[PRIORITY_COUNT];
    struct idmap refused; /* keys that it has asked not to get again */
    struct list groups;

    struct list deliveries;
    struct amount held; /* enlisted entries too */
    int64_t alive_ms;
    struct timer ack_timer;

    /* See suspect.c. */
    size_t suspects;
    size_t burst;
    size_t allowance;
    bool patience_over;
    struct timer patience_timer;

    uint64_t delivered;
    uint64_t acknowledged;
    uint64_t acknowledged_at_check;
    bool had_work_at_check;
    struct timer slow_timer;
};

/* A delivery, as the engine has it. */
struct lease {
    struct delivery delivery;
    struct list link;
    struct consumer *consumer;
    struct entry *entry; /* NULL if there is nothing left to settle */
    bool counted;        /* by delivery_count_failure */
};

/* A checked login, shared by the sessions that gave the same credentials. */
struct account {
    size_t refs;
    struct identity *identity;
    struct str user;
    struct str password;
    uint64_t login_version;
    uint64_t allowed_version;
    struct map allowed; /* the checks that have passed */
    struct arena allowed_keys;
};

struct session {
    struct client *client;
    struct account *account;
    struct list link;
};

struct client {
    struct broker *broker;
    uint64_t id;
    struct client_info info;
    struct config *config; /* keeps info.acceptor alive */
    struct str peer;
    struct str name;
    bool has_id;
    int64_t opened_ms;
    const struct client_ops *ops;
    void *context;
    struct list link;
    bool congested;

    struct account *account; /* of the latest login */
    struct login *login;
    session_opened *login_done;
    void *login_context;

    struct list notice_link; /* it is due one of these callbacks: */
    bool due_session;
    bool due_room;
    char *due_eviction;

    struct list sessions;
    struct list consumers;
    struct list stalled_consumers;
    struct list transactions;
    struct list uploads;
    struct list temporary_queues;
    struct list temporary_nodes;
    struct map room_waits;
    size_t session_count;
    size_t consumer_count;
    size_t transaction_count;
    size_t upload_count;
    size_t selector_bytes; /* of its consumers */
    size_t held_bytes;     /* likewise */
    bool uploads_durably;  /* its last large message was durable */
};

/* An entry on its way into a queue, with what admitting it needs to know of its message. */
struct arrival {
    struct entry *entry;
    uint8_t level;
    int64_t expires_ms; /* or NEVER */
    int64_t deliver_at_ms;
    struct str last_value; /* owned; `ptr` is NULL without one */
};

enum step_kind {
    STEP_SEND,
    STEP_SETTLE,
    STEP_DUPLICATE_ID,
};

struct step {
    enum step_kind kind;
    struct queue *queue; /* a reference; NULL for a duplicate id */
    union {
        struct arrival arrival;
        struct {
            struct entry *entry; /* NULL during replay, when only `key` is known */
            uint64_t key;
            uint64_t tag;
            struct consumer *consumer;    /* a reference; NULL after a restart */
            struct settlement settlement; /* the reason is owned */
        };
        struct {
            uint64_t node_id;
            struct duplicate_id duplicate_id;
        };
    };
};

struct transaction {
    struct broker *broker;
    struct client *client; /* of a branch: while a connection works in it */
    struct list client_link;
    struct step *steps;
    size_t count;
    size_t capacity;
    struct idmap duplicate_ids;
    struct error *doom;

    struct str xid; /* encoded; `ptr` is NULL for a local one */
    struct str user;
    bool prepared;
    bool timed_out;
    struct timer timeout;
};

/* The queues that a message goes to. Diverts give some of them a message of their own. */
struct route {
    struct broker *broker;
    struct route_target {
        struct queue *queue;
        struct message *message;
    } * targets, few[8];
    size_t count;
    size_t capacity;
    int64_t deliver_at_ms;
};

/* One try at a message, for its history. */
struct attempt {
    const char *outcome;
    const char *protocol;
    struct str consumer;
    struct str reason;
};

#define CHUNK_BYTES (256 * KIB)
/* The most of a large body that is kept in memory. */
#define LARGE_KEPT_BYTES (16 * MIB)

/* A large body as it came in. Each chunk is in memory, in the store, or both. */
struct chunks {
    struct chunk {
        struct buf bytes;
        uint64_t blob;
    } * items;
    size_t count;
    size_t capacity;
    size_t stored;  /* the first so many have been written */
    size_t dropped; /* and of those, the first so many have left memory */
};

struct large_body {
    uint64_t blob;
    size_t count;
    uint64_t chunks[];
};

#endif
