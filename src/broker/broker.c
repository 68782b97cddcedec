#include "broker/internal.h"

#include <inttypes.h>

#define CACHE_BYTES_DEFAULT (6 * MIB)
/* Ids are reserved ahead in the journal, so that none is given twice. */
#define MESSAGE_IDS_RESERVED ((uint64_t)1 << 20)
#define LOG_GAP_MS 10000

static void reserve_message_ids(struct broker *broker)
{
    broker->reserved_message_id = broker->last_message_id + MESSAGE_IDS_RESERVED;
    journal_identity(broker);
}

uint64_t broker_next_message_id(struct broker *broker)
{
    if (broker->last_message_id + MESSAGE_IDS_RESERVED / 2 >= broker->reserved_message_id)
        reserve_message_ids(broker);
    return ++broker->last_message_id;
}

bool log_limit_allows(struct broker *broker, struct log_limit *limit)
{
    if (broker->runtime->now_ms < limit->next_ms) {
        limit->skipped++;
        return false;
    }
    limit->next_ms = broker->runtime->now_ms + LOG_GAP_MS;
    return true;
}

static bool on_replay(void *context, struct str event, struct error *error)
{
    return replay_event(context, event, error);
}

static void on_checkpoint(void *context)
{
    journal_checkpoint(context);
}

static void on_progress(void *context)
{
    struct broker *broker = context;

    for (struct queue *queue;
         (queue = list_pop(&broker->syncing_queues, struct queue, syncing_link)) != NULL;) {
        queue_wake(queue);
        scans_wake(queue);
    }
    broker->room_may_be_free = true;
}

static void on_failure(void *context, const struct error *error)
{
    struct broker *broker = context;

    broker->failure = *error;
}

static struct broker *broker_allocate(struct runtime *runtime, const struct broker_options *options)
{
    struct broker *broker = xcalloc(1, sizeof(*broker));
    struct list *lists[] = {&broker->clients,     &broker->temporary_watches,   &broker->room_waits,
                            &broker->busy_queues, &broker->syncing_queues,      &broker->running_scans,
                            &broker->loads,       &broker->cancelled_consumers, &broker->noticed_clients,
                            &broker->downloads,   &broker->open_blocks,         &broker->due_downloads,
                            &broker->spare_blocks};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    broker->runtime = runtime;
    broker->config = config_ref(options->config);
    broker->offline = true;
    broker->salvaging = options->salvage;
    broker->wild_addresses.syntax = options->config->wildcards;
    broker->message_owner.release = message_owner_release;
    broker->cache_bytes = options->cache_bytes > 0 ? options->cache_bytes : CACHE_BYTES_DEFAULT;
    return broker;
}

static int disk_percent(const struct config *config)
{
    return config->max_disk_usage_percent > 0 && config->max_disk_usage_percent < 100
               ? (int)config->max_disk_usage_percent
               : 0;
}

static bool open_store(struct broker *broker, struct store_options options, struct error *error)
{
    static const struct store_listener listener = {on_replay, on_checkpoint, on_progress, on_failure};
    const struct config *config = broker->config;

    options.no_sync = !config->journal_datasync || !config->persistence_enabled;
    options.max_disk_percent = disk_percent(config);
    options.min_free_bytes = (uint64_t)MAX(config->min_disk_free_bytes, 0);
    broker->store = store_open(broker->runtime, &options, &listener, broker, error);
    return broker->store != NULL;
}

static void resume_queue(struct queue *queue)
{
    if (queue->policy.purge_on_no_consumers)
        queue->counters.discarded += queue_clear(queue);
    queue->may_expire = queue_amount(queue).count > queue->amounts[PLACE_BACKLOG].count;
    if (queue_ready(queue).count > 0)
        expiry_watch(queue, 0);
    last_values_rebuild(queue);
    upkeep_note_use(queue);
}

struct broker *broker_open(struct runtime *runtime, const struct broker_options *options, struct error *error)
{
    struct broker *broker = broker_allocate(runtime, options);
    struct queue *queue;

    if (!deploy_check(broker->config, error) ||
        (broker->security = security_open(runtime, broker->config, error)) == NULL ||
        !open_store(broker, options->store, error) || !broker_recover(broker, error)) {
        broker_close(&broker);
        return NULL;
    }
    store_start(broker->store);
    if (broker->import.done < broker->import.total)
        log_warning("an import stopped after %" PRIu64 " of %" PRIu64 " message%s; repeat `reprise data imp`",
                    broker->import.done, broker->import.total, broker->import.total == 1 ? "" : "s");
    if (broker->node_id[0] == '\0')
        uuid_generate(&runtime->random, broker->node_id);
    broker->last_message_id = broker->reserved_message_id;
    reserve_message_ids(broker);
    map_each (queue, &broker->queues)
        resume_queue(queue);
    deploy(broker);
    upkeep_start(broker);
    return broker;
}

static bool same_wildcards(const struct wildcards *a, const struct wildcards *b)
{
    return a->delimiter == b->delimiter && a->any_words == b->any_words && a->single_word == b->single_word &&
           a->routing_enabled == b->routing_enabled;
}

bool broker_reload(struct broker *broker, struct config *config, struct error *error)
{
    struct config *former = broker->config;

    if (!same_wildcards(&config->wildcards, &former->wildcards))
        return error_set(error, ERROR_UNSUPPORTED, "%s: a change of wildcard-addresses needs a restart",
                         config->path);
    if (!deploy_check(config, error) || !security_reload(broker->security, config, error))
        return false;
    broker->config = config_ref(config);
    broker->security_version++;
    broker->room_may_be_free = true;
    str_free(&broker->absent_address);
    store_set_disk_limits(broker->store, disk_percent(config), (uint64_t)MAX(config->min_disk_free_bytes, 0));
    for (struct node *node = node_next(broker, 0); node != NULL; node = node_next(broker, node_id(node)))
        node_apply_settings(node);
    for (struct queue *queue = queue_next(broker, 0); queue != NULL;
         queue = queue_next(broker, queue_id(queue)))
        queue_apply_policy(queue);
    deploy(broker);
    sessions_recheck(broker);
    upkeep_start(broker);
    config_unref(&former);
    return true;
}

static bool may_stop_store(const struct broker *broker)
{
    return broker->stopping && !broker->store_stopping && list_empty(&broker->clients);
}

static void stop_store(struct broker *broker)
{
    for (struct queue *queue = queue_next(broker, 0); queue != NULL;
         queue = queue_next(broker, queue_id(queue)))
        marks_lower(queue);
    broker->reserved_message_id = broker->last_message_id;
    journal_identity(broker);
    broker->store_stopping = true;
    store_stop(broker->store);
}

bool broker_turn(struct broker *broker)
{
    struct list busy;

    clients_run_notices(broker);
    consumers_run_cancellations(broker);
    /* A queue with an immediate retry waits for this batch, which can be synced while others deliver. */
    if (broker->retry_awaits_sync)
        store_flush(broker->store);
    broker->retry_awaits_sync = false;
    list_init(&busy);
    list_splice(&busy, &broker->busy_queues);
    for (struct queue *queue; (queue = list_pop(&busy, struct queue, busy_link)) != NULL;) {
        if (!broker->stopping)
            queue_dispatch(queue);
    }
    scans_run(broker);
    downloads_run(broker);
    blocks_collect(broker);
    room_wake_clients(broker);
    if (may_stop_store(broker))
        stop_store(broker);
    store_flush(broker->store);
    return broker_has_work(broker);
}

bool broker_has_work(const struct broker *broker)
{
    return !list_empty(&broker->busy_queues) || !list_empty(&broker->running_scans) ||
           !list_empty(&broker->cancelled_consumers) || !list_empty(&broker->noticed_clients) ||
           !list_empty(&broker->due_downloads) || broker->discarded_blocks != NULL ||
           (broker->room_may_be_free && !list_empty(&broker->room_waits)) || may_stop_store(broker);
}

void broker_stop(struct broker *broker)
{
    struct queue *queue;

    broker->stopping = true;
    upkeep_stop(broker);
    map_each (queue, &broker->queues) {
        scan_close(&queue->indexing);
        breaker_reset(queue);
    }
}

bool broker_stopped(const struct broker *broker)
{
    return broker->store_stopping && store_stopped(broker->store);
}

const struct error *broker_failure(const struct broker *broker)
{
    return broker->failure.code != ERROR_NONE ? &broker->failure : NULL;
}

static void free_state(struct broker *broker)
{
    struct large_body *body;
    size_t position = 0;

    for (struct transaction *branch; (branch = idmap_next(&broker->branches.table, &position)) != NULL;) {
        transaction_free(branch);
        position = MAX(position, 1) - 1;
    }
    downloads_free_all(broker);
    loads_free_all(broker);
    for (struct node *node; (node = node_next(broker, 0)) != NULL;)
        node_remove(node);
    while (broker->discarded_blocks != NULL)
        blocks_collect(broker);
    blocks_free_spares(broker);
    idmap_each (body, &broker->large_bodies)
        free(body);
    idmap_free(&broker->large_bodies);
}

void broker_close(struct broker **broker_pointer)
{
    struct broker *broker = *broker_pointer;

    if (broker == NULL)
        return;
    *broker_pointer = NULL;
    ASSERT(list_empty(&broker->clients));
    broker->offline = true;
    free_state(broker);
    map_free(&broker->holdings);
    upkeep_stop(broker);
    if (broker->store != NULL)
        store_close(&broker->store);
    if (broker->security != NULL)
        security_close(&broker->security);

    struct map *maps[] = {&broker->queues,  &broker->addresses,  &broker->exchanges,
                          &broker->diverts, &broker->client_ids, &broker->branches};

    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    buf_free(&broker->event);
    buf_free(&broker->blob_head);
    buf_free(&broker->packing);
    buf_free(&broker->history);
    buf_free(&broker->tally_key);
    buf_free(&broker->tally_reason);
    str_free(&broker->absent_address);
    config_unref(&broker->config);
    free(broker);
}

uint64_t broker_claim(struct broker *broker)
{
    bool wrote = broker->wrote;

    broker->wrote = false;
    return wrote ? store_ticket(broker->store) : 0;
}

struct runtime *broker_runtime(const struct broker *broker)
{
    return broker->runtime;
}

struct store *broker_store(const struct broker *broker)
{
    return broker->store;
}

const struct config *broker_config(const struct broker *broker)
{
    return broker->config;
}

struct str broker_node_id(const struct broker *broker)
{
    return str_from(broker->node_id);
}
