/* Joins the frames of one incoming message. A large body of bytes or text goes on to the store as it arrives,
 * and only the sections around it are kept. */
#ifndef PROTOCOL_AMQP_ASSEMBLY_H
#define PROTOCOL_AMQP_ASSEMBLY_H

#include "broker/large.h"
#include "protocol/amqp/types.h"
#include "protocol/text_check.h"

/* What the unfinished messages of one connection may hold in memory together. */
#define AMQP_UNFINISHED_MAX (MESSAGE_WHOLE_MAX + 16 * MIB)

struct amqp_assembly {
    struct session *session; /* NULL keeps the body in memory whatever its size */
    struct str address;      /* for the permission check; empty if only the message knows it */
    size_t *unfinished;      /* the connection's total, kept up to date */

    struct buf bytes;
    size_t counted;   /* our part of the total */
    size_t next_look; /* at this size, look again for a large body */

    struct upload *upload;
    size_t body_end;    /* in `bytes`, after the empty section that stands for the body */
    uint32_t body_left; /* of the section that is being streamed */
    bool is_data;       /* more sections may follow */
    bool is_text;       /* so far */
    bool lost_text;     /* its content type says text, but it is not */
    struct text_check text;

    struct error *failure; /* once set, the rest of the message is dropped */
};

void amqp_assembly_add(struct amqp_assembly *assembly, struct str bytes);
/* After the last frame: on success `bytes` and `upload` are ready for session_send. */
bool amqp_assembly_finish(struct amqp_assembly *assembly, struct error *error);
/* Aborts the upload, unless the caller has taken it. */
void amqp_assembly_free(struct amqp_assembly *assembly);

#endif
