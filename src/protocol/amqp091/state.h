/* One AMQP 0-9-1 connection, shared by the files of this folder. */
#ifndef PROTOCOL_AMQP091_STATE_H
#define PROTOCOL_AMQP091_STATE_H

#include "base/map.h"
#include "broker/large.h"
#include "broker/send.h"
#include "broker/transaction.h"
#include "protocol/amqp091/wire.h"
#include "protocol/connection.h"

/* RabbitMQ's own offers. */
#define AMQP091_CHANNEL_MAX 2047
#define AMQP091_FRAME_MAX 131072
#define AMQP091_DIRECT_REPLY "amq.rabbitmq.reply-to"

/* How RabbitMQ's texts name a queue and an exchange. Each takes a STR_ARG. */
#define AMQP091_A_QUEUE "queue '%.*s' in vhost '/'"
#define AMQP091_AN_EXCHANGE "exchange '%.*s' in vhost '/'"

/* Those from 403 to 406 close a channel, and the other errors the connection. */
enum amqp091_code {
    AMQP091_SUCCESS = 200,
    AMQP091_NO_ROUTE = 312,
    AMQP091_CONNECTION_FORCED = 320,
    AMQP091_ACCESS_REFUSED = 403,
    AMQP091_NOT_FOUND = 404,
    AMQP091_RESOURCE_LOCKED = 405,
    AMQP091_PRECONDITION_FAILED = 406,
    AMQP091_FRAME_ERROR = 501,
    AMQP091_SYNTAX_ERROR = 502,
    AMQP091_COMMAND_INVALID = 503,
    AMQP091_CHANNEL_ERROR = 504,
    AMQP091_UNEXPECTED_FRAME = 505,
    AMQP091_RESOURCE_ERROR = 506,
    AMQP091_NOT_ALLOWED = 530,
    AMQP091_NOT_IMPLEMENTED = 540,
};

enum amqp091_phase {
    AMQP091_AWAIT_HEADER,
    AMQP091_AWAIT_START_OK,
    AMQP091_AWAIT_TUNE_OK,
    AMQP091_AWAIT_OPEN,
    AMQP091_RUNNING,
    AMQP091_ENDED,
};

struct amqp091 {
    struct connection *connection;
    struct broker *broker;
    struct runtime *runtime;
    struct session *session;
    enum amqp091_phase phase;
    const char *mechanism;
    uint32_t frame_max;
    uint16_t channel_max;
    bool hears_cancels;
    bool hears_blocked;
    bool blocked;
    bool is_pika; /* it stops in a way of its own: settle.c */

    struct idmap channels;
    struct list due_channels; /* with confirms or requeues for the next flush */
    size_t unfinished_bytes;  /* of messages whose frames are still arriving */
    struct buf spare;         /* lent to the channel that is publishing */
};

enum amqp091_stage {
    AMQP091_WANTS_METHOD,
    AMQP091_WANTS_HEADER,
    AMQP091_WANTS_BODY,
};

/* The message that is arriving on a channel. */
struct amqp091_publish {
    enum amqp091_stage stage;
    bool mandatory;
    bool keeps_body; /* in `bytes`; a large body is there only in case it has to be returned */
    uint8_t exchange_length;
    uint8_t key_length;
    uint32_t header_length;
    uint64_t remaining;
    size_t reserved;  /* its share of unfinished_bytes */
    struct buf bytes; /* the exchange, the key, the content header and the body */
    struct headers headers;
    struct names more_keys;
    struct upload *upload;
    struct arena arena;
};

enum amqp091_verdict {
    AMQP091_UNDECIDED,
    AMQP091_ACK,
    AMQP091_REQUEUE,
    AMQP091_DISCARD,
};

struct amqp091_slot {
    uint64_t tag;
    struct delivery *delivery;    /* NULL once it is settled */
    enum amqp091_verdict verdict; /* given, and not yet applied */
};

/* A channel's unsettled deliveries, in the order of their tags. */
struct amqp091_ledger {
    struct amqp091_slot *slots;
    size_t count;
    size_t capacity;
    size_t live;
    uint64_t decided_to; /* no tag up to this one is undecided */
    uint64_t *waiting;   /* the tags whose verdicts wait for a commit, or for a cancel that may follow */
    size_t waiting_count;
    size_t waiting_capacity;
    int64_t waiting_since_ms;
};

struct amqp091_channel {
    struct amqp091 *amqp;
    uint16_t number;
    bool closing; /* we have sent channel.close, and nothing below is in use */
    struct list due_link;
    struct str last_queue;

    struct amqp091_publish publish;
    bool confirming;
    uint64_t published;
    uint64_t confirmed;
    struct transaction *transaction;
    bool transaction_refused;

    struct list consumers;
    struct map consumers_by_tag;
    struct idmap getters; /* by the queue's id */
    struct amqp091_consumer *reply_consumer;
    uint16_t prefetch; /* for consumers to come */
    uint16_t shared_prefetch;
    uint64_t pushed; /* what counts against the shared prefetch */
    uint64_t last_tag;
    struct amqp091_ledger ledger;
    struct timer requeue_timer;
};

/* Of basic.consume, or of every basic.get of a channel on one queue. It lasts while it holds anything. */
struct amqp091_consumer {
    struct amqp091_channel *channel;
    struct list link;
    struct consumer *consumer;
    struct str tag;
    uint64_t queue_id;
    uint64_t held;
    uint16_t prefetch;
    bool no_ack;
    bool cancelled;
    bool getter;
    bool getting;  /* input is paused for a basic.get */
    bool answered; /* that get has had its message */
};

/* A method with its fields, each kind in the order of the wire. A handler that fails sets the last two. */
struct amqp091_call {
    struct amqp091 *amqp;
    struct amqp091_channel *channel;
    uint32_t method;
    struct str texts[3];
    uint64_t numbers[3];
    uint8_t bits;
    struct props table;
    struct arena arena;
    enum amqp091_code code;
    char problem[512];
};

static inline bool amqp091_bit(const struct amqp091_call *call, unsigned index)
{
    return (call->bits >> index) & 1;
}

typedef bool amqp091_handler(struct amqp091_call *call);

/* reply.c. The functions that fail a call return false. */
struct amqp091_frame amqp091_method_begin(struct amqp091 *amqp, uint16_t channel, enum amqp091_method method);
/* Begins a reply, which goes out once what the connection has changed is durable. */
struct amqp091_frame amqp091_reply_begin(struct amqp091_call *call, enum amqp091_method method);
/* A reply without fields. Returns true. */
bool amqp091_reply(struct amqp091_call *call, enum amqp091_method method, bool no_wait);
void amqp091_put_body(struct buf *out, uint16_t channel, uint32_t frame_max, struct str body);
/* The content of a deliver or a get-ok. */
void amqp091_put_content(struct amqp091_channel *channel, const struct delivery *delivery);
bool amqp091_fail(struct amqp091_call *call, enum amqp091_code code, const char *format, ...)
    PRINTF_LIKE(3, 4);
bool amqp091_fail_with(struct amqp091_call *call, const struct error *error);
/* Closes the channel or the connection of a call that has failed. */
void amqp091_report(struct amqp091_call *call);

/* input.c */
size_t amqp091_input(void *state, struct str bytes);

/* handshake.c */
void amqp091_start(struct amqp091 *amqp);
amqp091_handler amqp091_start_ok, amqp091_tune_ok, amqp091_connection_open, amqp091_connection_close,
    amqp091_update_secret;

/* channel.c */
bool amqp091_channel_open(struct amqp091_call *call, uint16_t number);
/* Asks for amqp091_flush to visit it. */
void amqp091_channel_defer(struct amqp091_channel *channel);
/* Ends all its work. `orderly` is for a close that the client asked for without naming an error. */
void amqp091_channel_stop(struct amqp091_channel *channel, bool orderly);
void amqp091_channel_free(struct amqp091_channel *channel, bool orderly);
void amqp091_channels_free(struct amqp091 *amqp, bool orderly);
bool amqp091_close_is_orderly(const struct amqp091_call *call);
amqp091_handler amqp091_channel_close, amqp091_channel_flow, amqp091_access_request, amqp091_confirm_select,
    amqp091_tx_select, amqp091_tx_commit, amqp091_tx_rollback;

/* arguments.c. `subject` is the queue or exchange, as an error's text names it. */
bool amqp091_queue_arguments_check(struct amqp091_call *call, struct str name);
/* `own` says whether an AMQP 0-9-1 client made the queue. */
bool amqp091_queue_arguments_match(struct amqp091_call *call, const struct queue_spec *spec, bool own);
bool amqp091_argument_matches(struct amqp091_call *call, const char *subject, const char *name,
                              struct props current);
bool amqp091_flag_matches(struct amqp091_call *call, const char *subject, const char *name, bool received,
                          bool current);
/* The name that RabbitMQ's texts give the type. */
const char *amqp091_type_name(const struct value *value);

/* queues.c */
/* As RabbitMQ reads a name: without line breaks. */
struct str amqp091_name(struct amqp091_call *call, struct str given);
/* `prefix` and a random part. */
struct str amqp091_generate_name(struct amqp091_call *call, const char *prefix);
/* The queue that the client may use under this name; an empty one means the last that it declared. */
struct queue *amqp091_queue_named(struct amqp091_call *call, struct str name);
uint32_t amqp091_ready_count(const struct queue *queue);
amqp091_handler amqp091_queue_declare, amqp091_queue_purge, amqp091_queue_delete;

/* exchanges.c. The binders also unbind. */
amqp091_handler amqp091_exchange_declare, amqp091_exchange_delete, amqp091_exchange_bind, amqp091_queue_bind;

/* publish.c */
amqp091_handler amqp091_basic_publish;
bool amqp091_publish_header(struct amqp091_call *call, struct str payload);
bool amqp091_publish_body(struct amqp091_call *call, struct str payload);
void amqp091_publish_reset(struct amqp091_channel *channel);
void amqp091_put_confirms(struct amqp091_channel *channel);

/* consume.c */
amqp091_handler amqp091_basic_qos, amqp091_basic_consume, amqp091_basic_cancel, amqp091_basic_get;
/* Takes note that one of its deliveries is settled. It may be freed. */
void amqp091_consumer_settled(struct amqp091_consumer *consumer);
/* What it holds is lost. */
void amqp091_consumer_free(struct amqp091_consumer *consumer);

/* settle.c */
amqp091_handler amqp091_basic_ack, amqp091_basic_nack, amqp091_basic_reject, amqp091_basic_recover;
void amqp091_ledger_add(struct amqp091_ledger *ledger, struct delivery *delivery);
/* Applies the verdicts that wait: in a transaction, by enlisting them. */
void amqp091_verdicts_apply(struct amqp091_channel *channel);
void amqp091_verdicts_forget(struct amqp091_channel *channel);
/* Applies the requeues that were waiting for a cancel. */
void amqp091_requeues_apply(struct amqp091_channel *channel);
void amqp091_consumers_stop(struct amqp091_channel *channel, bool orderly);

#endif
