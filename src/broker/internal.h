/* What the engine's files offer each other, in the order of a message's path. */
#ifndef BROKER_INTERNAL_H
#define BROKER_INTERNAL_H

#include "base/log.h"
#include "broker/journal.h"
#include "broker/state.h"

/* broker.c */
uint64_t broker_next_message_id(struct broker *broker);
/* Whether to write this line. `limit->skipped` counts those that were not; reset it after writing. */
bool log_limit_allows(struct broker *broker, struct log_limit *limit);

/* client.c and session.c */
void client_notice(struct client *client);
void clients_run_notices(struct broker *broker);
void session_finish_login(struct client *client);
void sessions_close_all(struct client *client);
/* Re-reads the users' files, and withdraws what is no longer allowed. */
void sessions_refresh(struct broker *broker);
void sessions_recheck(struct broker *broker);
const struct resource_limit *resource_limit_of(const struct broker *broker, struct str user);
struct holdings holdings_of(const struct broker *broker, struct str user);
void holdings_add(struct broker *broker, struct str user, int sessions, int queues);

/* destination.c */
struct destination {
    struct str address;
    struct node *node;   /* NULL if it does not exist */
    struct queue *queue; /* for address::queue */
};

/* Checks the send permission too. */
bool destination_resolve(struct session *session, struct str name, enum routing routing, bool auto_create,
                         struct destination *destination_r, struct error *error);

/* send.c */
/* The expiry that an address's settings give a message that asks for `expires_ms`. */
int64_t expiry_for_send(const struct settings *settings, int64_t expires_ms, int64_t wall_ms);

/* node.c and binding.c */
bool name_check(struct str name, const char *what, struct error *error);
/* Without any check or journalling. An `id` of 0 takes the next. */
struct node *node_insert(struct broker *broker, const struct node_spec *spec, uint64_t id);
/* Creates the address, or adds routing types to it, for the broker itself. */
struct node *address_ensure(struct broker *broker, struct str name, unsigned routing);
/* The same for a client, if settings and permissions allow. */
struct node *address_auto_create(struct session *session, struct str name, enum routing routing,
                                 struct error *error);
struct node *node_by_id(const struct broker *broker, uint64_t id);
bool address_is_wild(const struct broker *broker, struct str name);
void node_store(struct node *node);
void node_apply_settings(struct node *node);
/* Takes its queues along. */
void node_remove(struct node *node);
void temporary_announce(struct broker *broker, struct str name, enum routing routing, bool exists);
struct binding *binding_find(const struct binding_spec *spec);
void binding_insert(const struct binding_spec *spec);
void binding_erase(struct binding *binding);
/* Erases the bindings to a queue or an exchange that goes, and the auto-delete exchanges left without any. */
void bindings_erase_inbound(struct list *inbound);
bool binding_durable(const struct binding_spec *spec);

/* route.c */
void route_init(struct route *route, struct broker *broker);
void route_free(struct route *route);
void route_add(struct route *route, struct queue *queue, struct message *message);
/* Adds the queue if it takes such a message. */
void route_to_queue(struct route *route, struct queue *queue, struct message *message);
/* Asks for the memory of the address's first queue, which then arrives while the message is made. */
void route_prefetch(const struct node *address, uint8_t priority);
/* `address` is the node of the message's address, or NULL if there is none. */
void route_to_address(struct route *route, struct node *address, struct message *message);
/* `exchange` is NULL for the default exchange. */
void route_to_exchange(struct route *route, struct node *exchange, struct message *message,
                       struct names more_keys);

/* room.c */
/* FULL_PAGE if there is room, else what the limit that was reached asks for. */
enum full_policy address_fullness(const struct node *address, const struct queue *for_queue);
enum full_policy disk_fullness(const struct broker *broker, const struct settings *settings);
bool queue_rejects_overflow(const struct queue *queue);
/* Whether x-overflow refuses one more message. */
bool queue_refuses(const struct queue *queue, const struct message *message);
void room_wait(struct client *client, struct str address);
void room_wake_clients(struct broker *broker);
void room_forget_client(struct client *client);

/* duplicate.c */
struct duplicate_id duplicate_id_of(struct str text, bool stored);
/* The high half as a value for an idmap, whose key is the low half. */
void *duplicate_id_token(struct duplicate_id id);
bool duplicate_seen(const struct node *address, struct duplicate_id id);
void duplicate_remember(struct node *address, struct duplicate_id id);
/* A prepared branch can no longer refuse to commit, so its ids are kept for it until it ends. */
void duplicate_reserve(struct node *address, struct duplicate_id id);
void duplicate_unreserve(struct node *address, struct duplicate_id id);
/* Fails for a reserved id. That is no ERROR_DUPLICATE, since the branch may yet roll back. */
bool duplicate_check_free(const struct node *address, struct duplicate_id id, struct error *error);
void duplicates_save(const struct node *address);
void duplicates_free(struct duplicates *duplicates);

/* upload.c and large.c */
/* Ends the upload, and makes it the body of a new message. */
void upload_finish(struct upload **upload, struct message *message);
void uploads_abort_all(struct client *client);
struct large_body *large_insert(struct broker *broker, uint64_t blob, size_t count);
void large_forget(struct broker *broker, uint64_t blob);
void chunks_store(struct broker *broker, struct chunks *chunks);
/* Leaves the chunks that are written to the store alone. */
void chunks_drop_stored(struct broker *broker, struct chunks *chunks);
void chunks_free(struct broker *broker, struct chunks *chunks);
/* For a message that has just got its blob. */
void large_store(struct broker *broker, const struct message *message);
void downloads_run(struct broker *broker);
/* A reader that has stopped must not keep in memory what the store has too. */
void downloads_drop_idle(struct broker *broker);
void downloads_free_all(struct broker *broker);

/* queue.c and policy.c */
/* Without any check or journalling; the address must exist. Fails only for a bad filter or attribute. */
struct queue *queue_insert(struct node *address, const struct queue_spec *spec,
                           const struct queue_origin *origin, uint64_t id, struct error *error);
/* Creates and journals a queue and its address, for the broker itself. */
struct queue *queue_establish(struct broker *broker, const struct queue_spec *spec,
                              const struct queue_origin *origin, struct error *error);
/* Whether queue_create could make such a queue, were its name free. */
bool queue_check(struct session *session, const struct queue_spec *spec, struct error *error);
/* Replaces the filter, the attributes and the origin. */
bool queue_redefine(struct queue *queue, const struct queue_spec *spec, const struct queue_origin *origin,
                    struct error *error);
struct queue *queue_by_id(const struct broker *broker, uint64_t id);
void queue_remove(struct queue *queue);
void queue_unref(struct queue *queue);
bool queue_may_delete(struct session *session, const struct queue *queue, struct error *error);
bool queue_check_owner(const struct session *session, const struct queue *queue, struct error *error);
/* Only the attributes that are given, checked. */
bool policy_read(struct props given, struct queue_policy *policy_r, struct error *error);
void queue_apply_policy(struct queue *queue);
/* Takes back what a dead-letter queue that the broker made must not inherit from a wildcard. */
void settings_shelter(const struct config *config, struct str address, struct settings *settings);

/* place.c */
struct arrival arrival_make(struct queue *queue, struct message *message, int64_t deliver_at_ms);
void arrival_drop(struct queue *queue, struct arrival *arrival);
void queue_admit(struct queue *queue, struct arrival *arrival);
void queue_account(struct queue *queue, const struct entry *entry, int sign);
void queue_set_in_total(struct queue *queue, bool in_total);
/* Any entry that is not held. */
struct entry *queue_find_entry(struct queue *queue, uint64_t key);
/* The next entry of a level from a cursor on, or NULL. */
struct entry *queue_first_ready(struct queue *queue, unsigned level, struct cursor from, bool overdue_first);
/* Each of these moves an entry from wherever it is. */
void entry_hold(struct queue *queue, struct entry *entry);
void entry_return(struct queue *queue, struct entry *entry, uint64_t ticket);
void entry_defer(struct queue *queue, struct entry *entry, int64_t due_ms);
void entry_end_wait(struct queue *queue, struct entry *entry);
void entry_remove(struct queue *queue, struct entry *entry);
/* Removes all that is not held, and returns how many those were. */
uint64_t queue_clear(struct queue *queue);
/* Drops from the head what exceeds ring-size, x-max-length or x-max-length-bytes. */
void queue_trim(struct queue *queue);

static inline struct entry *entry_of(struct tree_node *node)
{
    return node != NULL ? CONTAINER_OF(node, struct entry, node) : NULL;
}

static inline struct amount queue_ready(const struct queue *queue)
{
    const struct amount *amounts = queue->amounts;

    return (struct amount){amounts[PLACE_BACKLOG].count + amounts[PLACE_RETURNED].count,
                           amounts[PLACE_BACKLOG].bytes + amounts[PLACE_RETURNED].bytes};
}

/* Pending sends too. */
struct amount queue_amount(const struct queue *queue);

/* cache.c */
/* Evicts the entry's message if memory is short, judged by how soon it will be needed. */
void cache_place(struct queue *queue, struct entry *entry);
/* The same for an entry that a reader has passed over, with its message or without. It may be freed, as the
 * last of a block that is then packed. */
void cache_pass(struct queue *queue, struct entry *entry);
/* While the messages in memory take less, large bodies stay there. */
size_t cache_large_allowance(const struct broker *broker);
size_t cache_idle_allowance(const struct broker *broker, const struct entry *entry);

/* load.c */
/* True if the entry's message is in memory. Otherwise the queue is woken when it may be. */
bool load_entry(struct queue *queue, struct entry *entry);
/* The same, and also true if the consumer is known not to want it. Reads ahead only what it may want. */
bool load_entry_for(struct queue *queue, struct entry *entry, const struct consumer *consumer);
void queue_report_damage(struct queue *queue, const char *text);
void loads_free_all(struct broker *broker);

/* sift.c */
struct sift {
    struct queue *queue;
    const struct consumer *consumer; /* NULL if nothing is sifted out */
    struct arena arena;
    size_t work;
    int wanted_lead;
};

/* For the messages of one read, which the consumer with that id has asked for. */
struct sift sift_begin(struct queue *queue, uint64_t consumer_id);
/* True if the entry is now marked as unwanted, and needs no message. */
bool sift_out(struct sift *sift, struct entry *entry, struct str blob);
void sift_end(struct sift *sift);

static inline bool entry_unwanted(const struct entry *entry, const struct consumer *consumer)
{
    return consumer != NULL && entry->place == PLACE_BACKLOG && entry->unwanted_by == consumer->id;
}

/* last_value.c */
struct str last_value_of(const struct queue *queue, struct message *message);
/* Records the entry as the latest of its name, and removes the one that it replaces. */
void last_value_note(struct queue *queue, struct str name, uint64_t key);
bool last_value_outdated(const struct queue *queue, const struct entry *entry);
void last_value_forget(struct queue *queue, const struct entry *entry);
void last_values_rebuild(struct queue *queue);
void last_values_free(struct queue *queue);

/* expiry.c */
int64_t expiry_of(const struct queue *queue, const struct message *message);
void expiry_watch(struct queue *queue, int64_t expires_ms);
void expiry_stop(struct queue *queue);
void sweep_schedule(struct queue *queue);
void sweep_run(struct queue *queue);

/* dispatch.c */
void queue_wake(struct queue *queue);
/* Wakes the queue once the journal has synced the ticket. */
void queue_await_sync(struct queue *queue, uint64_t ticket);
void queue_dispatch(struct queue *queue);
/* Makes consumers look again at everything that they have passed over, or at one returned entry. */
void cursors_rewind(struct queue *queue);
void cursors_rewind_to(struct queue *queue, uint64_t returned_key);
/* The same for all from a key on. UINT64_MAX does nothing. */
void cursors_rewind_from(struct queue *queue, uint64_t key);

/* mark.c */
void mark_note_admitted(struct queue *queue, const struct entry *entry);
/* Whether the entry may be dispatched yet. If not, the queue is woken when it may. */
bool mark_covers(struct queue *queue, const struct entry *entry);
void marks_lower(struct queue *queue);

/* group.c */
bool group_admits(const struct consumer *consumer, const struct entry *entry);
/* Returns true if the message is the first of its group for this consumer. */
bool group_assign(struct consumer *consumer, const struct message *message);
void groups_release(struct consumer *consumer);
uint32_t group_hash(struct str group);
void group_hold(struct queue *queue, const struct entry *entry);
void group_unhold(struct queue *queue, const struct entry *entry);
void group_holds_free(struct queue *queue);

/* consumer.c and lease.c */
bool consumer_permitted(struct session *session, const struct queue *queue, bool browse, struct error *error);
void consumer_unref(struct consumer *consumer);
void consumer_revoke(struct consumer *consumer, const struct error *why);
void consumers_run_cancellations(struct broker *broker);
void queue_review_consumers(struct queue *queue);
/* Hands the entry to the protocol. The callback may close the consumer. */
void consumer_deliver(struct consumer *consumer, struct entry *entry);
/* Takes the entry out of a delivery, which it frees. The consumer goes on counting it. May give NULL. */
struct entry *lease_end(struct delivery *delivery, struct settlement *settlement);
/* Gives an enlisted entry back to its consumer, as its oldest. */
void lease_restore(struct consumer *consumer, struct entry *entry, uint64_t tag);
void consumer_uncount(struct consumer *consumer, const struct entry *entry);
void consumer_watch_acks(struct consumer *consumer);

/* retry.c */
/* Applies an outcome to a held entry. `consumer` may be NULL after a restart. */
void retry_settle(struct queue *queue, struct entry *entry, struct consumer *consumer,
                  const struct settlement *settlement);
/* Returns false if that was the last attempt. */
bool retry_count_in_place(struct entry *entry, const struct consumer *consumer, struct str reason);
/* For an entry that was lost along with others. */
void retry_suspect(struct queue *queue, struct entry *entry, const struct consumer *consumer,
                   struct str reason);
/* Journals its state, and has it wait. */
void retry_wait(struct queue *queue, struct entry *entry, int64_t delay_ms);

/* suspect.c */
bool suspect_admits(struct consumer *consumer, const struct entry *entry);
void suspect_note_delivery(struct consumer *consumer, const struct entry *entry);

/* breaker.c */
void breaker_note_success(struct queue *queue, const struct entry *entry);
/* Returns whether the failure costs an attempt. */
bool breaker_note_failure(struct queue *queue, const struct entry *entry);
/* Returns true if it has taken an exhausted entry, to decide later. */
bool breaker_reprieves(struct queue *queue, struct entry *entry);
void breaker_note_probe(struct queue *queue);
void breaker_reset(struct queue *queue);

static inline bool breaker_is_open(const struct queue *queue)
{
    return queue->breaker != NULL && queue->breaker->open;
}

/* history.c */
/* Both, and a line for `attempt` unless that is NULL, less old lines past the bound. It lasts until the next
 * call. */
struct str history_join(struct broker *broker, struct str earlier, struct str later,
                        const struct attempt *attempt);
void entry_add_history(struct broker *broker, struct entry *entry, const struct attempt *attempt);
struct str history_last_reason(struct str history);

/* letter.c */
/* Where a dead letter goes, and why. */
struct letter {
    enum cause cause;
    struct str address; /* or the routing key */
    struct str exchange;
    bool by_exchange;
    int64_t expires_ms;
    const struct attempt *attempt; /* the one that ended it, if the history does not have it yet */
};

struct str origin_address(const struct queue *queue, const struct message *message);
/* `queue` and `entry` are NULL for a message that no queue took. */
struct message *letter_make(struct broker *broker, struct message *message, const struct queue *queue,
                            const struct entry *entry, const struct letter *letter);
struct message *letter_for_divert(struct broker *broker, struct message *message, const struct divert *divert,
                                  struct str address);
struct message *letter_for_replay(struct broker *broker, struct message *message, const struct queue *target,
                                  struct str user);
struct message *message_with_property(struct message *message, struct str name, struct value value);
/* Whether it has died in that queue before; and only if so, whether no consumer has had a hand in it since.
 */
bool letter_died_in(const struct message *message, struct str queue, bool *unattended_r);

/* dead_letter.c */
/* Moves an entry, whose message is in memory, to where the settings send it. `attempt` may be NULL. */
void dead_letter(struct queue *queue, struct entry *entry, enum cause cause, const struct attempt *attempt,
                 bool may_discard);
/* Whether entries that leave for this cause go anywhere, and so need their message. */
bool dead_letter_has_target(const struct queue *queue, enum cause cause);
/* For send-to-dla-on-no-route, and x-overflow's reject-publish-dlx. */
void dead_letter_unrouted(struct route *route, const struct settings *settings, struct message *message);
void dead_letter_refused(struct queue *queue, struct message *message);

/* tally.c */
/* The tally for a message that enters the queue, or 0 if it is no dead letter. */
uint16_t tally_for(struct queue *queue, struct message *message);
void tally_count(struct queue *queue, uint16_t tally, int sign);
void tally_define(struct queue *queue, size_t index, const struct tally *tally);
void tallies_free(struct tallies *tallies);

/* transaction.c and xa.c */
struct transaction *transaction_create(struct broker *broker);
void transaction_attach(struct transaction *transaction, struct client *client);
bool transaction_check_count(const struct client *client, struct error *error);
void transaction_add(struct transaction *transaction, const struct step *step);
bool transaction_has_duplicate_id(const struct transaction *transaction, const struct node *address,
                                  struct duplicate_id id);
void transaction_add_duplicate_id(struct transaction *transaction, const struct node *address,
                                  struct duplicate_id id);
void transaction_doom_repeat(struct transaction *transaction, const struct node *address);
/* Rolls back if it cannot commit. */
bool transaction_check(struct transaction *transaction, struct error *error);
void transaction_prepare(struct transaction *transaction);
void transaction_apply(struct transaction *transaction);
/* It must be empty, unless the broker is offline. */
void transaction_free(struct transaction *transaction);
void transactions_abandon(struct client *client);
struct transaction *branch_insert(struct broker *broker, struct str xid, struct str user);

/* scan.c */
void scans_run(struct broker *broker);
void scans_wake(struct queue *queue);
/* The key of the message being visited. */
uint64_t scan_key(const struct scan *scan);

/* deploy.c */
bool deploy_check(const struct config *config, struct error *error);
void deploy(struct broker *broker);
void divert_remove(struct broker *broker, struct divert *divert);

/* upkeep.c */
void upkeep_start(struct broker *broker);
void upkeep_stop(struct broker *broker);
void upkeep_watch_blocks(struct broker *broker);
/* The queue was used just now: restarts x-expires and auto-delete. */
void upkeep_note_use(struct queue *queue);
void upkeep_watch_consumer(struct consumer *consumer);

#endif
