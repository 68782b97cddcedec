#include "protocol/openwire/text.h"

#include "base/utf.h"

#define PAIR_SIZE 6

bool ow_text_may_differ(struct str modified)
{
    return modified.len > 0 && (memchr(modified.ptr, 0xED, modified.len) != NULL ||
                                memchr(modified.ptr, 0xC0, modified.len) != NULL);
}

static struct str copy_ascii(struct buf *out, struct str text)
{
    size_t length = utf8_ascii_length(text);

    buf_put(out, text.ptr, length);
    return str_skip(text, length);
}

static uint32_t take_unit(struct str *text)
{
    if (!str_starts(*text, STR("\xC0\x80")))
        return utf8_take(text);
    *text = str_skip(*text, 2);
    return 0;
}

static uint32_t take_character(struct str *text)
{
    uint32_t high = take_unit(text);
    struct str rest = *text;

    if (!utf16_is_high(high) || rest.len == 0)
        return high;

    uint32_t low = take_unit(&rest);

    if (!utf16_is_low(low))
        return high;
    *text = rest;
    return utf16_join(high, low);
}

struct str ow_narrow(struct buf *out, struct str modified, bool last)
{
    while ((modified = copy_ascii(out, modified)).len >= (last ? 1 : PAIR_SIZE))
        utf8_put(out, take_character(&modified));
    return modified;
}

struct str ow_narrow_in(struct arena *arena, struct str modified)
{
    if (utf8_valid(modified))
        return modified;

    struct buf scratch = {0};

    ow_narrow(&scratch, modified, true);
    struct str text = arena_str(arena, buf_str(&scratch));

    buf_free(&scratch);
    return text;
}

static void put_pair(struct buf *out, uint32_t code_point)
{
    utf8_put(out, utf16_high(code_point));
    utf8_put(out, utf16_low(code_point));
}

/* NUL stays one byte, which Java's readers accept. */
void ow_widen(struct buf *out, struct str text)
{
    while ((text = copy_ascii(out, text)).len > 0) {
        uint32_t code_point = take_unit(&text);

        if (code_point >= UTF16_PAIR_MIN)
            put_pair(out, code_point);
        else
            utf8_put(out, code_point);
    }
}

void ow_widen_piece(struct ow_widener *state, struct buf *out, struct str utf8, bool last)
{
    size_t start = out->len;

    while ((utf8 = state->missing == 0 ? copy_ascii(out, utf8) : utf8).len > 0) {
        uint8_t byte = (uint8_t)utf8.ptr[0];

        utf8 = str_skip(utf8, 1);
        if (state->missing > 0) {
            state->code_point = state->code_point << 6 | (byte & 0x3F);
            if (--state->missing == 0)
                put_pair(out, state->code_point);
        } else if (byte >= 0xF0) {
            state->code_point = byte & 0x07;
            state->missing = 3;
        } else {
            buf_put_u8(out, byte);
        }
    }
    /* Only invalid text misses its length, and it must not break the frame around it. */
    out->len = start + MIN(out->len - start, state->left);
    state->left -= out->len - start;
    for (; last && state->left > 0; state->left--)
        buf_put_u8(out, '?');
}
