/* The broker's end of the native protocol: what its files share. docs/protocol.md is the specification. */
#ifndef PROTOCOL_NATIVE_NATIVE_H
#define PROTOCOL_NATIVE_NATIVE_H

#include "base/map.h"
#include "broker/transaction.h"
#include "protocol/connection.h"
#include "protocol/text_check.h"
#include "wire/wire.h"

/* How much of a blocked connection's publishes is set aside. */
#define NATIVE_WINDOW_BYTES (4 * MIB)

/* A large message on its way in. */
struct incoming {
    struct buf frame;      /* its PUBLISH; empty between messages */
    struct upload *upload; /* NULL once it has been refused */
    bool is_text;
    struct text_check text;
    size_t frame_left; /* of a body that is part of its PUBLISH */
};

struct native {
    struct connection *connection;
    struct session *session; /* NULL until the login */
    bool greeted;            /* the preamble has been read */
    bool faulted;
    struct str client_id;
    int64_t heartbeat_ms;
    struct transaction *transaction; /* opened at first use */
    struct idmap subscribers;
    struct idmap calls;

    bool confirm_due;
    uint64_t confirm_id;
    struct incoming incoming;
    bool awaits_whole_frame; /* native_publish_start has declined it */
    bool blocked;
    struct str full_address;
    struct buf aside; /* whole frames, from `aside_used` on */
    size_t aside_used;
};

/* native.c */

/* Sends a FAULT, and ends the connection. */
void native_fault(struct native *native, enum error_code code, const char *format, ...) PRINTF_LIKE(3, 4);
void native_put(struct native *native, const struct wire_frame *frame);
void native_put_error(struct native *native, enum wire_type type, uint64_t id, const struct error *error);
/* OK, once all that the connection has done is durable; or FAILED, if there is an error. */
void native_answer(struct native *native, uint64_t id, struct str result, const struct error *error);
/* NULL, after a fault, if it cannot be opened. */
struct transaction *native_transaction(struct native *native);

/* publish.c */

/* Takes a PUBLISH, CHUNK, COMMIT or ROLLBACK, whose encoding is `bytes`. False if it has to wait for room. */
bool native_publish_input(struct native *native, const struct wire_frame *frame, struct str bytes);
/* A large body need not wait for the end of its PUBLISH. These take the start of such a frame and then, while
 * `incoming.frame_left`, what follows. They return how many bytes they have used. */
size_t native_publish_start(struct native *native, struct str bytes);
size_t native_publish_continue(struct native *native, struct str bytes);
void native_publish_room(struct native *native);
/* Writes the confirm that is due, if one is. */
void native_publish_confirm(struct native *native);
/* Refuses what is incomplete or set aside. */
void native_publish_stop(struct native *native);
void native_publish_free(struct native *native);

/* consume.c */

void native_subscribe(struct native *native, const struct wire_frame *frame);
void native_unsubscribe(struct native *native, const struct wire_frame *frame);
/* CREDIT, DRAIN, SETTLE and WORKING. */
void native_consume_input(struct native *native, const struct wire_frame *frame);
/* Without `orderly`, the consumers are left for client_close to treat as crashed. */
void native_consume_close(struct native *native, bool orderly);

/* manage.c */

void native_declare(struct native *native, const struct wire_frame *frame);
void native_delete(struct native *native, const struct wire_frame *frame);
void native_manage(struct native *native, const struct wire_frame *frame);
void native_cancel(struct native *native, const struct wire_frame *frame);
void native_manage_close(struct native *native);

#endif
