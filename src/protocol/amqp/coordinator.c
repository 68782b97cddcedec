/* Local transactions (part 4 of the standard). One belongs to the link that declared it, and any channel of
 * the connection may work in it. */
#include "protocol/amqp/amqp.h"

#include "protocol/amqp/sections.h"

enum {
    DISCHARGE_ID,
    DISCHARGE_FAIL
};

struct declared {
    struct list link;
    uint64_t id;
    struct transaction *transaction;
};

const struct amqp_fault amqp_unknown_transaction = {"amqp:transaction:unknown-id",
                                                    "the transaction was never declared, or has ended"};

uint64_t amqp_transaction_id(struct str bytes)
{
    struct reader reader = reader_make(bytes);

    return bytes.len == sizeof(uint64_t) ? read_u64(&reader) : 0;
}

void amqp_put_transaction_id(struct buf *buf, uint64_t id)
{
    amqp_put_size(buf, CODE_BINARY8, sizeof(id));
    buf_put_u64(buf, id);
}

struct transaction *amqp_find_transaction(const struct amqp *amqp, uint64_t id)
{
    const struct declared *declared = id != 0 ? idmap_get(&amqp->transactions, id) : NULL;

    return declared != NULL ? declared->transaction : NULL;
}

static void forget(struct amqp *amqp, struct declared *declared)
{
    idmap_remove(&amqp->transactions, declared->id);
    list_remove(&declared->link);
    free(declared);
}

void amqp_end_transactions(struct amqp_link *link, bool roll_back)
{
    list_each_safe (declared, &link->transactions, struct declared, link) {
        if (roll_back)
            transaction_close(&declared->transaction);
        forget(link->channel->amqp, declared);
    }
}

static void reject_with(struct amqp_link *link, const struct error *error)
{
    struct amqp_fault fault = amqp_fault_of(error);

    amqp_reject(link, &fault);
}

static void declare(struct amqp_link *link, const struct amqp_fields *fields)
{
    struct amqp *amqp = link->channel->amqp;
    struct transaction *transaction = NULL;
    struct error error;

    if (field_present(fields, 0))
        error_set(&error, ERROR_UNSUPPORTED, "distributed transactions are not supported over AMQP");
    else
        transaction = transaction_open(amqp->session, &error);
    if (transaction == NULL) {
        reject_with(link, &error);
        return;
    }
    struct declared *declared = xmalloc(sizeof(*declared));

    *declared = (struct declared){.id = ++amqp->last_transaction_id, .transaction = transaction};
    list_append(&link->transactions, &declared->link);
    idmap_put(&amqp->transactions, declared->id, declared);

    amqp_confirm(link->channel);
    struct amqp_frame frame =
        amqp_begin_settlement(link->channel, true, link->incoming.id, link->incoming.id);
    size_t place = amqp_begin_list(frame.out, AMQP_DECLARED);

    amqp_put_transaction_id(frame.out, declared->id);
    amqp_end_compound(frame.out, place, 1);
    amqp_frame_end(&frame, DISPOSITION_FIELDS);
}

static void discharge(struct amqp_link *link, struct amqp_fields *fields)
{
    struct amqp *amqp = link->channel->amqp;
    uint64_t id = amqp_transaction_id(field_bytes(fields, DISCHARGE_ID));
    struct declared *declared = idmap_get(&amqp->transactions, id);
    bool fail = field_bool(fields, DISCHARGE_FAIL);
    struct error error;

    if (declared == NULL || fields->failed) {
        amqp_reject(link, &amqp_unknown_transaction);
        return;
    }
    bool done = fail || transaction_commit(declared->transaction, &error);

    if (!done || (fail && transaction_rollback(declared->transaction) > 0))
        link->channel->rollbacks++;
    transaction_close(&declared->transaction);
    forget(amqp, declared);
    if (done)
        amqp_accept(link);
    else
        amqp_reject(link, &(struct amqp_fault){"amqp:transaction:rollback", error.text});
}

void amqp_coordinate(struct amqp_link *link, struct str message)
{
    struct amqp_sections sections;
    struct amqp_item command;
    struct amqp_fields fields;
    struct error error;

    if (!amqp_split(message, true, &sections, &error)) {
        amqp_reject(link, &(struct amqp_fault){CONDITION_DECODE, error.text});
        return;
    }
    struct reader body = reader_make(sections.body);
    bool is_value = amqp_read_descriptor(&body) == AMQP_VALUE;

    amqp_read(&body, &command);
    amqp_fields(&command, &fields);
    if (is_value && command.descriptor == AMQP_DECLARE)
        declare(link, &fields);
    else if (is_value && command.descriptor == AMQP_DISCHARGE)
        discharge(link, &fields);
    else
        amqp_reject(link,
                    &(struct amqp_fault){CONDITION_DECODE, "a coordinator takes only declare and discharge"});
}
