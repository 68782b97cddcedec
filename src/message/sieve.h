/* Ruling a message out for a selector without reading it. A print is four bytes that stand for one value of a
 * message, and a sieve holds the prints that a selector may match. */
#ifndef MESSAGE_SIEVE_H
#define MESSAGE_SIEVE_H

#include "message/filter.h"

#define SIEVE_RANGES_MAX 16

/* What prints are taken of. */
struct sieve_key {
    struct str name;
    unsigned header;
    double origin; /* numbers near it are told apart best */
};

struct sieve {
    size_t count;
    struct print_range {
        uint32_t low;
        uint32_t high;
    } ranges[SIEVE_RANGES_MAX];
};

/* The first name that the filter confines to some values or ranges, if any. The name is the filter's own. */
bool sieve_choose_key(const struct filter *filter, struct sieve_key *key_r);
/* NULL if the filter may match whatever the key's value is. The caller frees it. */
struct sieve *sieve_create(const struct filter *filter, const struct sieve_key *key);
/* Never 0. */
uint32_t sieve_print(const struct sieve_key *key, struct message *message);

static inline bool sieve_passes(const struct sieve *sieve, uint32_t print)
{
    for (size_t i = 0; i < sieve->count; i++) {
        if (print >= sieve->ranges[i].low && print <= sieve->ranges[i].high)
            return true;
    }
    return false;
}

#endif
