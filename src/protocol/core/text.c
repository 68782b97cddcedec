#include "protocol/core/text.h"

#include "base/utf.h"

static void narrow_unit(struct core_narrower *state, struct buf *out, uint16_t unit)
{
    uint16_t high = state->high;

    state->high = 0;
    if (high != 0 && utf16_is_low(unit)) {
        utf8_put(out, utf16_join(high, unit));
        return;
    }
    if (high != 0)
        utf8_put(out, high);
    if (utf16_is_high(unit))
        state->high = unit;
    else
        utf8_put(out, unit);
}

/* Copies the leading ASCII of `units` units, and returns how many those were. */
static size_t narrow_ascii(char *out, const uint8_t *in, size_t units)
{
    size_t i = 0;

    for (; units - i >= 4; i += 4) {
        uint64_t four;

        memcpy(&four, in + 2 * i, sizeof(four));
        four = le64toh(four);
        if (four & UINT64_C(0xFF80FF80FF80FF80))
            break;
        four |= four >> 8;
        memcpy(out + i, &(uint32_t){htole32((uint32_t)((four & 0xFFFF) | (four >> 16 & 0xFFFF0000)))}, 4);
    }
    for (; i < units && in[2 * i] < 0x80 && in[2 * i + 1] == 0; i++)
        out[i] = (char)in[2 * i];
    return i;
}

void core_narrow_piece(struct core_narrower *state, struct buf *out, struct str utf16, bool last)
{
    const uint8_t *in = (const uint8_t *)utf16.ptr;
    size_t at = 0;

    if (state->odd && utf16.len > 0) {
        narrow_unit(state, out, (uint16_t)(state->half | in[at++] << 8));
        state->odd = false;
    }
    while (utf16.len - at >= 2) {
        size_t units = (utf16.len - at) / 2;
        size_t plain = state->high == 0 ? narrow_ascii(buf_reserve(out, units), in + at, units) : 0;

        out->len += plain;
        at += 2 * plain;
        if (plain < units) {
            narrow_unit(state, out, (uint16_t)(in[at] | in[at + 1] << 8));
            at += 2;
        }
    }
    if (at < utf16.len) {
        state->half = in[at];
        state->odd = true;
    }
    if (last && state->high != 0)
        utf8_put(out, state->high);
}

void core_narrow(struct buf *out, struct str utf16)
{
    struct core_narrower state = {0};

    core_narrow_piece(&state, out, utf16, true);
}

struct str core_narrow_in(struct arena *arena, struct str utf16)
{
    size_t units = utf16.len / 2;
    char *ascii = arena_alloc(arena, units + 1);

    if (narrow_ascii(ascii, (const uint8_t *)utf16.ptr, units) == units)
        return str_make(ascii, units);

    struct buf scratch = {0};

    core_narrow(&scratch, utf16);
    struct str text = arena_str(arena, buf_str(&scratch));

    buf_free(&scratch);
    return text;
}

static void put_unit(struct buf *out, uint32_t unit)
{
    uint16_t little = htole16((uint16_t)unit);

    buf_put(out, &little, sizeof(little));
}

static void put_code_point(struct buf *out, uint32_t code_point)
{
    if (code_point >= UTF16_PAIR_MIN) {
        put_unit(out, utf16_high(code_point));
        put_unit(out, utf16_low(code_point));
    } else {
        put_unit(out, code_point);
    }
}

/* Widens the leading ASCII, and returns the rest. */
static struct str widen_ascii(struct buf *out, struct str utf8)
{
    char *to = buf_reserve(out, 2 * utf8.len);
    size_t i = 0;

    for (; i < utf8.len && (uint8_t)utf8.ptr[i] < 0x80; i++) {
        to[2 * i] = utf8.ptr[i];
        to[2 * i + 1] = 0;
    }
    out->len += 2 * i;
    return str_skip(utf8, i);
}

static void end_character(struct core_widener *state, struct buf *out)
{
    bool fits = state->code_point <= 0x10FFFF && (state->code_point >= UTF16_PAIR_MIN) == (state->units == 2);

    if (state->missing == 0 && fits) {
        put_code_point(out, state->code_point);
    } else {
        for (unsigned i = 0; i < state->units; i++)
            put_unit(out, UTF_REPLACEMENT);
    }
    *state = (struct core_widener){0};
}

static void widen_byte(struct core_widener *state, struct buf *out, uint8_t byte)
{
    if ((byte & 0xC0) == 0x80) {
        if (state->missing == 0)
            return;
        state->code_point = state->code_point << 6 | (byte & 0x3F);
        if (--state->missing == 0)
            end_character(state, out);
        return;
    }
    if (state->missing > 0)
        end_character(state, out);
    if (byte < 0x80) {
        put_unit(out, byte);
        return;
    }
    state->missing = byte >= 0xF0 ? 3 : byte >= 0xE0 ? 2 : 1;
    state->units = byte >= 0xF0 ? 2 : 1;
    state->code_point = byte & (0x3FU >> state->missing);
}

void core_widen_piece(struct core_widener *state, struct buf *out, struct str utf8, bool last)
{
    while (utf8.len > 0) {
        if (state->missing == 0 && (uint8_t)utf8.ptr[0] < 0x80) {
            utf8 = widen_ascii(out, utf8);
        } else {
            widen_byte(state, out, (uint8_t)utf8.ptr[0]);
            utf8 = str_skip(utf8, 1);
        }
    }
    if (last && state->missing > 0)
        end_character(state, out);
}

void core_widen(struct buf *out, struct str utf8)
{
    while ((utf8 = widen_ascii(out, utf8)).len > 0)
        put_code_point(out, utf8_take(&utf8));
}

bool core_text_is(struct str utf16, struct str ascii)
{
    if (utf16.len != 2 * ascii.len)
        return false;
    for (size_t i = 0; i < ascii.len; i++) {
        uint16_t unit;

        memcpy(&unit, utf16.ptr + 2 * i, sizeof(unit));
        if (le16toh(unit) != (uint8_t)ascii.ptr[i])
            return false;
    }
    return true;
}
