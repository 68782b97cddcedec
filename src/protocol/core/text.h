/* Text between UTF-8 and Core's little-endian UTF-16, whole or in pieces that are cut anywhere. */
#ifndef PROTOCOL_CORE_TEXT_H
#define PROTOCOL_CORE_TEXT_H

#include "base/arena.h"
#include "base/buf.h"

/* A zeroed one is at the start of a text. */
struct core_narrower {
    uint16_t high; /* a surrogate that waits for its partner */
    uint8_t half;  /* the first byte of a unit */
    bool odd;
};

struct core_widener {
    uint32_t code_point;
    uint8_t missing; /* bytes of the current character that are yet to come */
    uint8_t units;   /* what its first byte promised */
};

/* UTF-16 to UTF-8. Lone surrogates pass, so that Java's strings survive the way there and back. */
void core_narrow_piece(struct core_narrower *state, struct buf *out, struct str utf16, bool last);
void core_narrow(struct buf *out, struct str utf16);
struct str core_narrow_in(struct arena *arena, struct str utf16);

/* UTF-8 to UTF-16. Pieces give exactly utf8_count_units units even if they are not valid, because a large
 * text's length is announced before it is read. */
void core_widen_piece(struct core_widener *state, struct buf *out, struct str utf8, bool last);
void core_widen(struct buf *out, struct str utf8);

/* Whether a UTF-16 text spells an ASCII one. */
bool core_text_is(struct str utf16, struct str ascii);

#endif
