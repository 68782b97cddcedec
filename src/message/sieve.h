/* Ruling a message out for a selector without reading it. A print is four bytes that stand for one value of a
 * message, and a sieve holds the values that a selector may match. */
#ifndef MESSAGE_SIEVE_H
#define MESSAGE_SIEVE_H

#include "message/filter.h"

#define SIEVE_RANGES_MAX 16

/* What prints are taken of. */
struct sieve_key {
    struct str name;
    unsigned header;
};

struct sieve_range {
    uint64_t low;
    uint64_t high;
};

struct sieve {
    size_t count;
    struct sieve_range ranges[SIEVE_RANGES_MAX];
};

/* The first name that the filter confines to some values or ranges, if any. The name is the filter's own. */
bool sieve_choose_key(const struct filter *filter, struct sieve_key *key_r);
/* NULL if the filter may match whatever the key's value is. The caller frees it. */
struct sieve *sieve_create(const struct filter *filter, const struct sieve_key *key);
/* Never 0. Numbers near the origin are told apart best, so one that is still NaN is set to the first. */
uint32_t sieve_print(const struct sieve_key *key, struct message *message, double *origin);
/* Gives the sieve for the prints that were taken with this origin. */
void sieve_fit(const struct sieve *sieve, double origin, struct sieve *fitted_r);

static inline bool sieve_passes(const struct sieve *fitted, uint32_t print)
{
    for (size_t i = 0; i < fitted->count; i++) {
        if (print >= fitted->ranges[i].low && print <= fitted->ranges[i].high)
            return true;
    }
    return false;
}

#endif
