/* For a protocol's `detect`. */
#ifndef PROTOCOL_DETECT_H
#define PROTOCOL_DETECT_H

#include "protocol/connection.h"

static inline enum detection detect_opening(struct str first_bytes, struct str opening)
{
    if (str_starts(first_bytes, opening))
        return DETECT_YES;
    return str_starts(opening, first_bytes) ? DETECT_MORE : DETECT_NO;
}

/* None of the openings may be the start of another. */
static inline enum detection detect_any_opening(struct str first_bytes, const struct str *openings,
                                                size_t count)
{
    enum detection found = DETECT_NO;

    for (size_t i = 0; i < count && found == DETECT_NO; i++)
        found = detect_opening(first_bytes, openings[i]);
    return found;
}

#endif
