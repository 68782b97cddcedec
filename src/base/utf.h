/* Text between UTF-8, which the broker keeps, and the UTF-16 of Java's protocols. */
#ifndef BASE_UTF_H
#define BASE_UTF_H

#include "base/buf.h"

#define UTF_REPLACEMENT 0xFFFD

/* Takes one code point off a non-empty text. A bad byte gives UTF_REPLACEMENT. Lone surrogates, which Java
 * strings may hold, pass. */
uint32_t utf8_take(struct str *text);
void utf8_put(struct buf *buf, uint32_t code_point);
/* How many bytes at its start are ASCII. */
size_t utf8_ascii_length(struct str text);
/* Strict: surrogates are invalid. */
bool utf8_valid(struct str text);
/* Appends the text with control characters as spaces and invalid bytes replaced, so that it stays one line
 * of plain text in a log, a table or JSON. */
void utf8_put_printable(struct buf *buf, struct str text);
/* How many UTF-16 units a valid text needs. The counts of a text's pieces add up, wherever it is cut. */
size_t utf8_count_units(struct str text);
/* How many of its characters take two units. These add up too. */
size_t utf8_count_pairs(struct str text);

/* UTF-16 spells a code point from UTF16_PAIR_MIN on as a high surrogate and a low one. */
#define UTF16_PAIR_MIN 0x10000

static inline bool utf16_is_high(uint32_t unit)
{
    return (unit & ~0x3FFU) == 0xD800;
}

static inline bool utf16_is_low(uint32_t unit)
{
    return (unit & ~0x3FFU) == 0xDC00;
}

static inline uint32_t utf16_high(uint32_t code_point)
{
    return 0xD800 | ((code_point - UTF16_PAIR_MIN) >> 10 & 0x3FF);
}

static inline uint32_t utf16_low(uint32_t code_point)
{
    return 0xDC00 | (code_point & 0x3FF);
}

static inline uint32_t utf16_join(uint32_t high, uint32_t low)
{
    return UTF16_PAIR_MIN + ((high & 0x3FF) << 10 | (low & 0x3FF));
}

#endif
