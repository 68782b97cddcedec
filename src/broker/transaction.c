#include "broker/internal.h"

#define STEPS_KEPT 64

struct transaction *transaction_create(struct broker *broker)
{
    struct transaction *transaction = xcalloc(1, sizeof(*transaction));

    transaction->broker = broker;
    return transaction;
}

void transaction_attach(struct transaction *transaction, struct client *client)
{
    if (transaction->client != NULL)
        transaction->client->transaction_count--;
    list_remove(&transaction->client_link);
    transaction->client = client;
    if (client != NULL) {
        list_append(&client->transactions, &transaction->client_link);
        client->transaction_count++;
    }
}

bool transaction_check_count(const struct client *client, struct error *error)
{
    return client->transaction_count < CLIENT_TRANSACTIONS_MAX ||
           error_set(error, ERROR_LIMIT, "a connection may have at most %d open transactions",
                     CLIENT_TRANSACTIONS_MAX);
}

struct transaction *transaction_open(struct session *session, struct error *error)
{
    if (!transaction_check_count(session->client, error))
        return NULL;

    struct transaction *transaction = transaction_create(session_broker(session));

    transaction_attach(transaction, session->client);
    return transaction;
}

/* NULL for a step of another kind, and for an address that is gone. */
static struct node *duplicate_id_address(const struct transaction *transaction, const struct step *step)
{
    return step->kind == STEP_DUPLICATE_ID ? node_by_id(transaction->broker, step->node_id) : NULL;
}

static void step_reserve(const struct transaction *transaction, const struct step *step)
{
    struct node *address = duplicate_id_address(transaction, step);

    if (address != NULL)
        duplicate_reserve(address, step->duplicate_id);
}

void transaction_add(struct transaction *transaction, const struct step *step)
{
    transaction->steps =
        array_grow(transaction->steps, &transaction->capacity, transaction->count + 1, sizeof(*step));
    transaction->steps[transaction->count++] = *step;
    if (step->queue != NULL)
        step->queue->refs++;
    /* Replay adds the steps of a branch that is prepared already. */
    if (transaction->prepared)
        step_reserve(transaction, step);
}

bool transaction_has_duplicate_id(const struct transaction *transaction, const struct node *address,
                                  struct duplicate_id id)
{
    return idmap_get(&transaction->duplicate_ids, id.low + node_id(address)) == duplicate_id_token(id);
}

void transaction_add_duplicate_id(struct transaction *transaction, const struct node *address,
                                  struct duplicate_id id)
{
    idmap_put(&transaction->duplicate_ids, id.low + node_id(address), duplicate_id_token(id));
    transaction_add(
        transaction,
        &(struct step){.kind = STEP_DUPLICATE_ID, .node_id = node_id(address), .duplicate_id = id});
}

static void enlist(struct transaction *transaction, struct delivery *delivery,
                   const struct settlement *settlement)
{
    struct consumer *consumer = CONTAINER_OF(delivery, struct lease, delivery)->consumer;
    struct step step = {
        .kind = STEP_SETTLE, .queue = consumer->queue, .consumer = consumer, .settlement = *settlement};

    step.tag = delivery->tag;
    step.entry = lease_end(delivery, &step.settlement);
    if (step.entry == NULL)
        return;
    step.settlement.reason =
        settlement->reason.len > 0 ? str_dup(str_shorten(settlement->reason, KIB)) : (struct str){0};
    consumer->refs++;
    transaction_add(transaction, &step);
}

void transaction_settle(struct transaction *transaction, struct delivery *delivery,
                        const struct settlement *settlement)
{
    if (transaction != NULL)
        enlist(transaction, delivery, settlement);
    else
        delivery_settle(delivery, settlement);
}

void transaction_doom(struct transaction *transaction, const struct error *why)
{
    if (transaction->doom != NULL)
        return;
    transaction->doom = xmalloc(sizeof(*why));
    *transaction->doom = *why;
}

static void step_settle(struct step *step, const struct settlement *settlement)
{
    if (step->consumer != NULL)
        consumer_uncount(step->consumer, step->entry);
    retry_settle(step->queue, step->entry, step->consumer, settlement);
}

/* For when each step has had its effect. */
static void transaction_reset(struct transaction *transaction)
{
    for (size_t i = 0; i < transaction->count; i++) {
        struct step *step = &transaction->steps[i];
        struct node *address = transaction->prepared ? duplicate_id_address(transaction, step) : NULL;

        if (address != NULL)
            duplicate_unreserve(address, step->duplicate_id);
        if (step->kind == STEP_SETTLE && step->consumer != NULL)
            consumer_unref(step->consumer);
        if (step->kind == STEP_SETTLE)
            str_free(&step->settlement.reason);
        if (step->queue != NULL)
            queue_unref(step->queue);
    }
    transaction->count = 0;
    if (transaction->capacity > STEPS_KEPT) {
        free(transaction->steps);
        transaction->steps = NULL;
        transaction->capacity = 0;
    }
    idmap_free(&transaction->duplicate_ids);
    free(transaction->doom);
    transaction->doom = NULL;
}

void transaction_apply(struct transaction *transaction)
{
    for (size_t i = 0; i < transaction->count; i++) {
        struct step *step = &transaction->steps[i];
        struct node *address;

        if (step->kind == STEP_SETTLE)
            step_settle(step, &step->settlement);
        else if (step->kind == STEP_SEND && step->queue->address != NULL)
            queue_admit(step->queue, &step->arrival);
        else if (step->kind == STEP_SEND)
            arrival_drop(step->queue, &step->arrival);
        else if ((address = duplicate_id_address(transaction, step)) != NULL)
            duplicate_remember(address, step->duplicate_id);
    }
    transaction_reset(transaction);
}

static void return_to_retriers(struct transaction *transaction)
{
    for (size_t i = transaction->count; i-- > 0;) {
        struct step *step = &transaction->steps[i];

        if (step->kind == STEP_SETTLE && step->entry != NULL && step->consumer != NULL &&
            step->consumer->client != NULL && step->consumer->options.retries_itself) {
            lease_restore(step->consumer, step->entry, step->tag);
            step->entry = NULL;
        }
    }
}

size_t transaction_rollback(struct transaction *transaction)
{
    enum outcome outcome = transaction->broker->stopping ? OUTCOME_LOST : OUTCOME_FAIL;
    size_t failed = 0;

    return_to_retriers(transaction);
    for (size_t i = 0; i < transaction->count; i++) {
        struct step *step = &transaction->steps[i];

        if (step->kind == STEP_SEND) {
            arrival_drop(step->queue, &step->arrival);
        } else if (step->kind == STEP_SETTLE && step->entry != NULL &&
                   step->settlement.outcome == OUTCOME_RELEASE) {
            step_settle(step, &(struct settlement){.outcome = OUTCOME_RELEASE, .accompanied = true});
        } else if (step->kind == STEP_SETTLE && step->entry != NULL) {
            step_settle(step, &(struct settlement){.outcome = outcome, .reason = step->settlement.reason});
            failed++;
        } else if (step->kind == STEP_SETTLE && step->consumer != NULL && step->consumer->client != NULL) {
            consumer_progress(step->consumer); /* it may have run into ack-timeout */
        }
    }
    transaction_reset(transaction);
    return failed;
}

/* Another producer may have sent the same id since. */
static void check_duplicates(struct transaction *transaction)
{
    for (size_t i = 0; transaction->duplicate_ids.count > 0 && i < transaction->count; i++) {
        const struct step *step = &transaction->steps[i];
        const struct node *address = duplicate_id_address(transaction, step);
        struct error why;

        if (address == NULL)
            continue;
        if (duplicate_seen(address, step->duplicate_id))
            transaction_doom_repeat(transaction, address);
        else if (!duplicate_check_free(address, step->duplicate_id, &why))
            transaction_doom(transaction, &why);
    }
}

void transaction_doom_repeat(struct transaction *transaction, const struct node *address)
{
    struct error why;

    error_set(&why, ERROR_DUPLICATE, "the transaction repeats a message that '%.*s' has had",
              STR_ARG(address->spec.name));
    transaction_doom(transaction, &why);
}

bool transaction_check(struct transaction *transaction, struct error *error)
{
    check_duplicates(transaction);
    if (transaction->doom == NULL)
        return true;
    *error = *transaction->doom;
    transaction->broker->wrote |= error->code == ERROR_DUPLICATE;
    transaction_rollback(transaction);
    return false;
}

void transaction_prepare(struct transaction *transaction)
{
    transaction->prepared = true;
    for (size_t i = 0; i < transaction->count; i++)
        step_reserve(transaction, &transaction->steps[i]);
}

bool transaction_commit(struct transaction *transaction, struct error *error)
{
    if (!transaction_check(transaction, error))
        return false;
    transaction_apply(transaction);
    return true;
}

void transaction_free(struct transaction *transaction)
{
    for (size_t i = 0; i < transaction->count; i++) {
        struct step *step = &transaction->steps[i];

        if (step->kind == STEP_SEND)
            arrival_drop(step->queue, &step->arrival);
        else if (step->kind == STEP_SETTLE && step->entry != NULL)
            entry_remove(step->queue, step->entry);
    }
    transaction_reset(transaction);
    transaction_attach(transaction, NULL);
    if (transaction->xid.ptr != NULL)
        map_remove(&transaction->broker->branches, transaction->xid);
    timer_stop(transaction->broker->runtime, &transaction->timeout);
    str_free(&transaction->xid);
    str_free(&transaction->user);
    free(transaction->steps);
    free(transaction);
}

void transaction_close(struct transaction **transaction)
{
    if (*transaction == NULL)
        return;
    transaction_rollback(*transaction);
    transaction_free(*transaction);
    *transaction = NULL;
}

/* A crash is no verdict on what was enlisted: it goes back to its consumer, and is lost with the rest. */
void transactions_abandon(struct client *client)
{
    struct transaction *transaction;

    while ((transaction = list_pop(&client->transactions, struct transaction, client_link)) != NULL) {
        for (size_t i = transaction->count; i-- > 0;) {
            struct step *step = &transaction->steps[i];

            if (step->kind == STEP_SETTLE && step->entry != NULL && step->consumer->client == client) {
                lease_restore(step->consumer, step->entry, step->tag);
                step->entry = NULL;
            }
        }
        transaction_close(&transaction);
    }
}
