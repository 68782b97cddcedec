/* The HTTP request that opens a WebSocket (RFC 6455, section 4), on any path. */
#ifndef SERVER_UPGRADE_H
#define SERVER_UPGRADE_H

#include "protocol/connection.h"

#define UPGRADE_BYTES_MAX (16 * KIB)

struct upgrade {
    const struct protocol *protocol; /* NULL if the client named no subprotocol */
    bool foreign;                    /* it comes from a page that is neither local nor listed */
};

/* Whether these bytes begin an HTTP request of any kind. */
enum detection upgrade_detect(struct str first_bytes);
/* Answers a request, given with its closing blank line. `allowed` has the acceptor's protocol bits. Returns
 * NULL, or why it was refused. */
const char *upgrade_answer(struct str request, unsigned allowed, struct names allowed_origins,
                           struct buf *response, struct upgrade *upgrade_r);

#endif
