/* The head of a STOMP frame: a command, header lines and a blank line. */
#ifndef PROTOCOL_STOMP_FRAME_H
#define PROTOCOL_STOMP_FRAME_H

#include "base/error.h"
#include "message/value.h"

#define STOMP_HEAD_MAX (1 * MIB)
#define STOMP_HEADERS_MAX 10000

enum stomp_version {
    STOMP_1_0,
    STOMP_1_1,
    STOMP_1_2,
};

/* It points into the bytes that it was parsed from. A zeroed one is ready for use. */
struct stomp_frame {
    struct str command;
    struct property *headers; /* text; of a repeated name, only the first */
    size_t count;
    size_t capacity;
    struct arena unescaped;
};

/* Looks for the blank line, going on from `*scanned`, which starts at 0. `*length_r` is the head's length
 * with that line, or 0 if more bytes are needed. */
bool stomp_head_find(struct str bytes, size_t *scanned, size_t *length_r, struct error *error);
/* Replaces what the frame held. On failure it keeps the headers before the bad one. The first frame of a
 * connection is never escaped, so read it as 1.0. */
bool stomp_head_parse(struct stomp_frame *frame, struct str head, enum stomp_version version,
                      struct error *error);
void stomp_frame_clear(struct stomp_frame *frame);
void stomp_frame_free(struct stomp_frame *frame);

/* A missing header has a NULL `ptr`. */
static inline struct str stomp_header(const struct stomp_frame *frame, struct str name)
{
    for (size_t i = 0; i < frame->count; i++) {
        if (str_eq(frame->headers[i].name, name))
            return frame->headers[i].value.bytes;
    }
    return (struct str){0};
}

/* Fails if the header is missing or empty. */
bool stomp_header_required(const struct stomp_frame *frame, struct str name, struct str *value_r,
                           struct error *error);
/* Leaves `*value` alone if the header is missing, and fails unless it is a number of at least `least`. */
bool stomp_header_int(const struct stomp_frame *frame, struct str name, int64_t least, int64_t *value,
                      struct error *error);
bool stomp_header_bool(const struct stomp_frame *frame, struct str name, bool fallback);

/* Whatever the text and the version, it stays inside its name or value. */
void stomp_put_text(struct buf *out, enum stomp_version version, struct str text, bool is_name);
void stomp_put_header(struct buf *out, enum stomp_version version, struct str name, struct str value);

/* The newline after the NUL is optional; Artemis and RabbitMQ both send it. */
#define STOMP_FRAME_END STR("\0\n")

#endif
