/* A failure in words, with a code that each protocol maps to its own. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "base/util.h"

enum error_code {
    ERROR_NONE,
    ERROR_INVALID,     /* malformed or senseless input */
    ERROR_UNSUPPORTED, /* well-formed, but not something that we do */
    ERROR_LOGIN,
    ERROR_DENIED,
    ERROR_NO_ADDRESS,
    ERROR_NO_QUEUE,
    ERROR_NOT_FOUND, /* anything else that is missing */
    ERROR_EXISTS,
    ERROR_MISMATCH, /* exists with other attributes */
    ERROR_IN_USE,
    ERROR_LOCKED, /* belongs to another connection */
    ERROR_FILTER,
    ERROR_FULL,  /* an address, a queue or the disk */
    ERROR_LIMIT, /* a stated limit of size or number */
    ERROR_DUPLICATE,
    ERROR_STATE, /* not possible at this point */
    ERROR_ROLLED_BACK,
    ERROR_IO,
    ERROR_DAMAGED,
};

struct error {
    enum error_code code;
    char text[1020];
};

/* Always returns false, so that a failing function can end with `return error_set(...)`. */
bool error_set(struct error *error, enum error_code code, const char *format, ...) PRINTF_LIKE(3, 4);
/* Puts "context: " before the text. Returns false too. */
bool error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
