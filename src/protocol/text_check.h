/* Checks that a text is UTF-8 while it arrives in pieces that are cut anywhere. */
#ifndef PROTOCOL_TEXT_CHECK_H
#define PROTOCOL_TEXT_CHECK_H

#include "base/str.h"

/* A zeroed one is at the start of a text. */
struct text_check {
    char split[4]; /* the start of a character that the last piece cut in two */
    uint8_t split_length;
    bool failed;
};

/* False from the first bad byte on. */
bool text_check_add(struct text_check *check, struct str piece);

/* Whether the text is valid if it ends here. */
static inline bool text_check_whole(const struct text_check *check)
{
    return !check->failed && check->split_length == 0;
}

#endif
