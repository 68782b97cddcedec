/* A delivery as one line of output. */
#ifndef CLI_SHOW_H
#define CLI_SHOW_H

#include "base/buf.h"

#include <reprise/reprise.h>

/* How much of a body a line for people shows. */
#define SHOW_BODY_BYTES 1024

struct shown {
    const struct rp_delivery *delivery;
    struct str body; /* all of it, or for show_text its beginning */
    uint64_t size;
    bool in_file; /* the body went elsewhere */
    int64_t received_ms;
};

/* The body as bytes: maps, lists and values become JSON, in `scratch`. */
struct str show_body_bytes(const struct rp_message *message, struct buf *scratch);
/* Each appends a line, which cannot drive a terminal. */
void show_json(struct buf *line, const struct shown *shown);
void show_text(struct buf *line, const struct shown *shown);

#endif
