#include "base/uuid.h"

#include <ctype.h>

static const char digits[] = "0123456789abcdef";

static int digit_value(char digit)
{
    const char *found = digit != 0 ? strchr(digits, tolower((unsigned char)digit)) : NULL;

    return found != NULL ? (int)(found - digits) : -1;
}

static bool dash_precedes(size_t byte)
{
    return byte == 4 || byte == 6 || byte == 8 || byte == 10;
}

struct str uuid_format(const void *bytes, char text_r[UUID_TEXT_SIZE])
{
    const uint8_t *byte = bytes;
    char *at = text_r;

    for (size_t i = 0; i < UUID_SIZE; i++) {
        if (dash_precedes(i))
            *at++ = '-';
        *at++ = digits[byte[i] >> 4];
        *at++ = digits[byte[i] & 15];
    }
    *at = '\0';
    return str_make(text_r, UUID_TEXT_SIZE - 1);
}

bool uuid_parse(struct str text, uint8_t bytes_r[UUID_SIZE])
{
    const char *at = text.ptr;

    if (text.len != UUID_TEXT_SIZE - 1)
        return false;
    for (size_t i = 0; i < UUID_SIZE; i++) {
        if (dash_precedes(i) && *at++ != '-')
            return false;
        int high = digit_value(*at++);
        int low = digit_value(*at++);

        if (high < 0 || low < 0)
            return false;
        bytes_r[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}

struct str uuid_generate(struct random *random, char text_r[UUID_TEXT_SIZE])
{
    uint8_t bytes[UUID_SIZE];

    for (size_t i = 0; i < UUID_SIZE; i++)
        bytes[i] = (uint8_t)random_next(random);
    bytes[6] = (bytes[6] & 0x0F) | 0x40;
    bytes[8] = (bytes[8] & 0x3F) | 0x80;
    return uuid_format(bytes, text_r);
}
