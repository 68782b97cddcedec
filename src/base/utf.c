#include "base/utf.h"

#define BAD UINT32_MAX
#define EACH_BYTE UINT64_C(0x0101010101010101)
#define HIGH_BITS (0x80 * EACH_BYTE)

static uint64_t word_at(struct str text, size_t offset)
{
    uint64_t word;

    memcpy(&word, text.ptr + offset, sizeof(word));
    return word;
}

static uint32_t take(struct str *text)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text->ptr;
    size_t length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    uint32_t code_point = bytes[0] & (0x7FU >> length);

    *text = str_skip(*text, 1);
    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4 || text->len < length - 1)
        return BAD;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return BAD;
        code_point = code_point << 6 | (bytes[i] & 0x3F);
    }
    if (code_point < least[length] || code_point > 0x10FFFF)
        return BAD;
    *text = str_skip(*text, length - 1);
    return code_point;
}

static bool is_character(uint32_t code_point)
{
    return code_point != BAD && (code_point < 0xD800 || code_point > 0xDFFF);
}

uint32_t utf8_take(struct str *text)
{
    uint32_t code_point = take(text);

    return code_point != BAD ? code_point : UTF_REPLACEMENT;
}

void utf8_put(struct buf *buf, uint32_t code_point)
{
    if (code_point < 0x80) {
        buf_put_u8(buf, (uint8_t)code_point);
        return;
    }
    unsigned tail = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;

    buf_put_u8(buf, (uint8_t)(0xFF80U >> tail | code_point >> (6 * tail)));
    while (tail-- > 0)
        buf_put_u8(buf, (uint8_t)(0x80 | (code_point >> (6 * tail) & 0x3F)));
}

size_t utf8_ascii_length(struct str text)
{
    size_t length = 0;

    for (uint64_t words[4]; text.len - length >= sizeof(words); length += sizeof(words)) {
        memcpy(words, text.ptr + length, sizeof(words));
        if ((words[0] | words[1] | words[2] | words[3]) & HIGH_BITS)
            break;
    }
    while (text.len - length >= sizeof(uint64_t) && !(word_at(text, length) & HIGH_BITS))
        length += sizeof(uint64_t);
    /* The last word overlaps the one before it. */
    if (length > 0 && text.len - length < sizeof(uint64_t) &&
        !(word_at(text, text.len - sizeof(uint64_t)) & HIGH_BITS))
        return text.len;
    while (length < text.len && (uint8_t)text.ptr[length] < 0x80)
        length++;
    return length;
}

/* Most texts are names. Loads that overlap cover one without a loop. */
static bool is_short_ascii(struct str text)
{
    const uint8_t *bytes = (const uint8_t *)text.ptr;
    uint32_t first, last;

    if (text.len > 4 * sizeof(uint64_t))
        return false;
    if (text.len >= sizeof(uint64_t)) {
        size_t end = text.len - sizeof(uint64_t);
        size_t step = MIN(end, sizeof(uint64_t));

        return !((word_at(text, 0) | word_at(text, step) | word_at(text, end - step) | word_at(text, end)) &
                 HIGH_BITS);
    }
    if (text.len < sizeof(first))
        return text.len == 0 || (bytes[0] | bytes[text.len / 2] | bytes[text.len - 1]) < 0x80;
    memcpy(&first, bytes, sizeof(first));
    memcpy(&last, bytes + text.len - sizeof(last), sizeof(last));
    return !((first | last) & HIGH_BITS);
}

bool utf8_valid(struct str text)
{
    if (is_short_ascii(text))
        return true;
    while ((text = str_skip(text, utf8_ascii_length(text))).len > 0) {
        if (!is_character(take(&text)))
            return false;
    }
    return true;
}

/* A byte below ' ' borrows, and one above '~' has or reaches the high bit. */
static bool word_is_printable(uint64_t word)
{
    return !(((word - ' ' * EACH_BYTE) | (word + EACH_BYTE) | word) & HIGH_BITS);
}

void utf8_put_printable(struct buf *buf, struct str text)
{
    size_t plain = 0;

    while (text.len - plain >= sizeof(uint64_t) && word_is_printable(word_at(text, plain)))
        plain += sizeof(uint64_t);
    while (plain < text.len && text.ptr[plain] >= ' ' && text.ptr[plain] <= '~')
        plain++;
    buf_put(buf, text.ptr, plain);
    for (text = str_skip(text, plain); text.len > 0;) {
        uint32_t code_point = take(&text);
        bool control = code_point < 0x20 || (code_point >= 0x7F && code_point < 0xA0);

        utf8_put(buf, control ? ' ' : is_character(code_point) ? code_point : UTF_REPLACEMENT);
    }
}

size_t utf8_count_units(struct str text)
{
    size_t units = utf8_ascii_length(text);

    for (size_t i = units; i < text.len; i++) {
        uint8_t byte = (uint8_t)text.ptr[i];

        units += (size_t)((byte & 0xC0) != 0x80) + (byte >= 0xF0);
    }
    return units;
}

size_t utf8_count_pairs(struct str text)
{
    size_t pairs = 0;

    for (size_t i = utf8_ascii_length(text); i < text.len; i++)
        pairs += (uint8_t)text.ptr[i] >= 0xF0;
    return pairs;
}
