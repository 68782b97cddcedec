/* AMQP 1.0: what the files of this folder share. A connection has channels, which the standard calls sessions
 * (a `struct session` is the broker's login), and a channel has links. We answer on the channel and under the
 * handle that the peer chose. */
#ifndef PROTOCOL_AMQP_AMQP_H
#define PROTOCOL_AMQP_AMQP_H

#include "base/map.h"
#include "broker/transaction.h"
#include "protocol/amqp/assembly.h"
#include "protocol/connection.h"
#include "protocol/management.h"

#define AMQP_FRAME_HEADER_BYTES 8
#define AMQP_FRAME_MIN 512
#define AMQP_CHANNEL_MAX 4095
#define AMQP_HANDLE_MAX 65535
#define AMQP_LINKS_MAX 16384 /* on one connection */
/* What shut windows may keep waiting in memory, on all the channels of a connection. */
#define AMQP_UNSENT_MAX (2 * MESSAGE_WHOLE_MAX)
#define AMQP_WINDOW 0x7FFFFFFF /* producers are held back by credit instead */

#define CONDITION_DECODE "amqp:decode-error"
#define CONDITION_ILLEGAL_STATE "amqp:illegal-state"
#define CONDITION_INVALID_FIELD "amqp:invalid-field"
#define CONDITION_LIMIT "amqp:resource-limit-exceeded"
#define CONDITION_FRAMING "amqp:connection:framing-error"

extern const struct protocol amqp_protocol;

enum amqp_frame_type {
    FRAME_AMQP,
    FRAME_SASL
};

enum amqp_phase {
    PHASE_FIRST_HEADER,
    PHASE_SASL_INIT,
    PHASE_SASL_RESPONSE,
    PHASE_LOGIN,
    PHASE_SECOND_HEADER,
    PHASE_OPENING,
    PHASE_OPEN,
    PHASE_CLOSED,
};

enum {
    SETTLE_UNSETTLED,
    SETTLE_SETTLED,
    SETTLE_MIXED
};

/* From the acceptor's parameters. */
struct amqp_options {
    uint32_t credits;
    uint32_t low_credits;
    uint32_t max_frame_bytes;
    uint32_t idle_timeout_ms;
    bool detect_duplicates;
    bool reject_is_failure;
    bool modified_when_full;
};

struct amqp {
    struct connection *connection;
    struct session *session;
    struct amqp_options options;
    enum amqp_phase phase;
    unsigned mechanisms; /* bits: those offered */
    bool open_sent;
    struct str container;
    uint32_t peer_max_frame_bytes;

    struct idmap channels;
    size_t link_count;
    size_t unfinished_bytes;
    size_t unsent_bytes;
    struct list confirming; /* channels with a range of confirms to send */
    struct list starved;    /* producers' links that wait for room */

    struct idmap transactions;
    uint64_t last_transaction_id;

    /* Releases are kept back to the end of their input, to see whether a close comes with them. */
    struct delivery **releases;
    size_t release_count;
    size_t release_capacity;

    struct management_request *management; /* the one that is running, or NULL */
    struct buf scratch;
};

/* The one message of a channel that is partly sent, for want of window or because it is large. */
struct amqp_outgoing {
    struct amqp_link *link; /* NULL if there is none */
    uint32_t id;
    struct buf bytes; /* next to send, from `sent` on */
    size_t sent;
    struct download *download; /* what follows them */
    struct buf tail;           /* and what follows that */
    bool foreign_text;         /* the download is another protocol's text */
    struct buf unchecked;      /* its last character so far, which may go on in the next chunk */
};

struct amqp_channel {
    struct amqp *amqp;
    uint16_t number;
    bool ending; /* we have ended it, and ignore all but the peer's end */
    struct idmap links;
    struct list stalled; /* consumers' links that wait for the window or the output */

    uint32_t next_incoming_id;
    uint32_t announced_incoming_id;
    uint32_t next_outgoing_id;
    uint32_t peer_window;
    uint32_t next_delivery_id;
    struct idmap unsettled; /* delivery id to struct delivery */
    struct amqp_outgoing outgoing;
    uint32_t rollbacks; /* how many have failed a message */

    struct list confirming_link;
    uint32_t confirm_first;
    uint32_t confirm_last;
    uint64_t confirm_transaction; /* or 0 */
};

enum link_kind {
    LINK_DETACHED, /* by us; it waits for the peer's detach */
    LINK_PRODUCER,
    LINK_COORDINATOR,
    LINK_CONSUMER,
};

/* What a link deletes when it ends. */
enum link_property {
    OWNS_NOTHING,
    OWNS_QUEUE,
    OWNS_TOPIC,
    OWNS_SUBSCRIPTION, /* only on a closing detach */
};

/* The transfer that a link is receiving. */
struct amqp_incoming {
    bool active;
    bool settled;
    uint32_t id;
    uint32_t format;
    bool transactional;
    uint64_t transaction_id;
    struct amqp_assembly *assembly; /* unless it came in one small frame */
};

struct amqp_link {
    struct amqp_channel *channel;
    uint32_t handle;
    enum link_kind kind;
    struct str address; /* a producer's target, empty for the anonymous relay; or what the link owns */
    enum link_property owns;
    uint32_t delivery_count;
    uint32_t credit;
    struct list waiting_link; /* in `starved` or `stalled` */

    enum routing stated_routing; /* by a capability or a prefix */
    enum routing implied_routing;
    bool to_temporary;
    bool takes_modified;
    struct str full_address; /* where the anonymous relay last had to wait */
    uint64_t overrun_bytes;  /* taken since the broker last had room */
    struct amqp_incoming incoming;
    struct list transactions; /* of a coordinator */

    struct consumer *consumer;
    uint64_t max_message_bytes; /* or 0 */
    bool oversize_logged;
    bool browses;
    bool sends_settled;
    bool tracked; /* the broker waits for outcomes */
    bool draining;
    bool stopped; /* drained of the credit that it had, and given none since */
    bool recovered;
    enum outcome default_outcome;
    uint64_t transaction_id; /* the last one that it enlisted a delivery in */
};

/* An error as AMQP reports it. */
struct amqp_fault {
    const char *condition;
    const char *text;
};

/* frames.c. A frame holds one described list, and for a transfer the payload after it. */
struct amqp_frame {
    struct buf *out;
    size_t start;
    size_t list;
};

struct amqp_frame amqp_frame_begin(struct amqp *amqp, uint16_t channel, enum amqp_descriptor performative);
void amqp_frame_end(const struct amqp_frame *frame, size_t field_count);
/* A null for NULL. */
void amqp_put_fault(const struct amqp *amqp, struct buf *out, const struct amqp_fault *fault);
struct amqp_fault amqp_fault_of(const struct error *error);
/* The channel's state, and the link's if there is one. */
void amqp_send_flow(struct amqp_channel *channel, const struct amqp_link *link);

/* amqp.c */
void amqp_fail(struct amqp *amqp, const char *condition, const char *format, ...) PRINTF_LIKE(3, 4);
/* Ends the connection, and returns true, if the fields have failed. */
bool amqp_malformed(struct amqp *amqp, const struct amqp_fields *fields, const char *what);

/* sasl.c */
void amqp_sasl_start(struct amqp *amqp);
void amqp_sasl_frame(struct amqp *amqp, enum amqp_descriptor performative, struct amqp_fields *fields);

/* channel.c. Below, `outcome` is for what consumers hold: OUTCOME_RELEASE or OUTCOME_LOST. */
void amqp_on_begin(struct amqp *amqp, uint16_t number, struct amqp_fields *fields);
void amqp_channel_frame(struct amqp_channel *channel, enum amqp_descriptor performative,
                        struct amqp_fields *fields, struct str payload);
void amqp_channel_fail(struct amqp_channel *channel, const char *condition, const char *text);
void amqp_channel_stop(struct amqp_channel *channel, enum outcome outcome);
/* Frees only what is ours: what the broker still has of it is left to client_close. */
void amqp_channel_free(struct amqp_channel *channel);

/* link.c */
void amqp_on_attach(struct amqp_channel *channel, struct amqp_fields *fields);
void amqp_on_detach(struct amqp_link *link, struct amqp_fields *fields);
void amqp_link_fail(struct amqp_link *link, const struct amqp_fault *fault);
void amqp_link_stop(struct amqp_link *link, enum outcome outcome);
void amqp_link_free(struct amqp_link *link);

/* terminus.c and source.c. The first two open the link's end at the broker, and append it as we understood
 * it. */
enum {
    ATTACH_NAME,
    ATTACH_HANDLE,
    ATTACH_ROLE,
    ATTACH_SENDER_MODE,
    ATTACH_RECEIVER_MODE,
    ATTACH_SOURCE,
    ATTACH_TARGET,
    ATTACH_DELIVERY_COUNT = 9,
    ATTACH_MAX_MESSAGE_SIZE,
    ATTACH_DESIRED_CAPABILITIES = 12,
    ATTACH_PROPERTIES,
};

bool amqp_open_target(struct amqp_link *link, struct amqp_fields *attach, struct buf *reply,
                      struct error *error);
bool amqp_open_source(struct amqp_link *link, struct amqp_fields *attach, struct buf *reply,
                      struct error *error);
void amqp_delete_node(struct amqp_link *link);
bool amqp_delete_subscription(struct amqp_link *link, struct error *error);

/* receive.c */
void amqp_on_transfer(struct amqp_link *link, struct amqp_fields *fields, struct str payload);
void amqp_grant_credit(struct amqp_link *link);
void amqp_drop_incoming(struct amqp_link *link);

/* confirm.c */
/* Sends the confirms that have gathered. */
void amqp_confirm(struct amqp_channel *channel);
/* Settle the transfer that has just arrived. */
void amqp_accept(struct amqp_link *link);
void amqp_reject(struct amqp_link *link, const struct amqp_fault *fault);
/* The same for a failed send, which dooms its transaction. `condition` may be NULL for the error's own. */
void amqp_refuse(struct amqp_link *link, const char *condition, const struct error *error);
/* Starts a settled disposition; the caller writes the state, which is the last of DISPOSITION_FIELDS. */
struct amqp_frame amqp_begin_settlement(struct amqp_channel *channel, bool as_receiver, uint32_t first,
                                        uint32_t last);

enum {
    DISPOSITION_ROLE,
    DISPOSITION_FIRST,
    DISPOSITION_LAST,
    DISPOSITION_SETTLED,
    DISPOSITION_STATE,
    DISPOSITION_FIELDS,
};

/* deliver.c */
extern const struct consumer_ops amqp_consumer_ops;
/* The broker would acknowledge a presettled message before we could see that it is too large to send. */
bool amqp_settles_after_measuring(const struct amqp_link *link);
void amqp_take_credit(struct amqp_link *link, uint32_t delivery_count, uint32_t credit, bool drain);
/* Goes on after the window has opened or the output has cleared. */
void amqp_resume_sending(struct amqp_channel *channel);
void amqp_drop_outgoing(struct amqp_channel *channel);

/* outcome.c */
void amqp_on_disposition(struct amqp_channel *channel, struct amqp_fields *fields);
void amqp_apply_releases(struct amqp *amqp, bool closing);
/* What a delivery state means. False if it is no outcome. */
bool amqp_read_outcome(const struct amqp *amqp, const struct amqp_item *state,
                       struct settlement *settlement_r);

/* management.c */
bool amqp_manage(struct amqp *amqp, struct str message, struct error *error);

/* coordinator.c */
void amqp_coordinate(struct amqp_link *link, struct str message);
/* The number in a transaction id, or 0 if it is not one of ours. */
uint64_t amqp_transaction_id(struct str bytes);
void amqp_put_transaction_id(struct buf *buf, uint64_t id);
struct transaction *amqp_find_transaction(const struct amqp *amqp, uint64_t id);
void amqp_end_transactions(struct amqp_link *link, bool roll_back);
extern const struct amqp_fault amqp_unknown_transaction;

#endif
