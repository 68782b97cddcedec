/* Between UTF-8 and Java's modified form of it, which spells NUL in two bytes and a character beyond U+FFFF
 * as two surrogates of three bytes each. */
#ifndef PROTOCOL_OPENWIRE_TEXT_H
#define PROTOCOL_OPENWIRE_TEXT_H

#include "base/arena.h"
#include "base/buf.h"

/* False if the two forms of these bytes are the same. */
bool ow_text_may_differ(struct str modified);
/* Appends UTF-8. Unless `last`, it may leave a few bytes for the next piece, and returns those. */
struct str ow_narrow(struct buf *out, struct str modified, bool last);
/* Points into `modified` or the arena. A NULL `ptr` stays. */
struct str ow_narrow_in(struct arena *arena, struct str modified);
/* Appends what Java can read, from text in either form. */
void ow_widen(struct buf *out, struct str text);

/* Widens a text that comes in pieces, to a length that was announced. */
struct ow_widener {
    uint64_t left; /* of the output */
    uint32_t code_point;
    uint8_t missing; /* bytes of the character */
};

void ow_widen_piece(struct ow_widener *state, struct buf *out, struct str utf8, bool last);

#endif
