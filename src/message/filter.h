/* JMS selectors with Artemis's additions, compiled once. Both spellings of the header names work:
 * JMSPriority and AMQPriority. */
#ifndef MESSAGE_FILTER_H
#define MESSAGE_FILTER_H

#include "base/error.h"
#include "message/message.h"

#define FILTER_BYTES_MAX (1 * MIB)
#define FILTER_NESTING_MAX 500 /* chains of AND and OR, and IN lists, do not count */
#define FILTER_PATTERN_MAX 1024
/* In steps that each take about as long as comparing a byte. A message that needs more does not match. */
#define FILTER_WORK_MAX (64 * MIB)

struct filter;

/* Blank text gives true and NULL, the filter that matches everything. Fails with ERROR_FILTER. */
bool filter_compile(struct str text, struct filter **filter_r, struct error *error);
bool filter_matches(const struct filter *filter, struct message *message);
/* The same, and adds the steps that it took to `*work`. */
bool filter_matches_counting(const struct filter *filter, struct message *message, size_t *work);
void filter_free(struct filter **filter);

/* Whether it would compile. */
static inline bool filter_check(struct str text, struct error *error)
{
    struct filter *filter;

    if (!filter_compile(text, &filter, error))
        return false;
    filter_free(&filter);
    return true;
}

/* Appends `text` as a string literal of the selector language. */
void filter_put_literal(struct buf *buf, struct str text);
/* Appends a selector that needs both. `selector` may be blank or have prefixes; `condition` may not. */
void filter_put_and(struct buf *buf, struct str selector, struct str condition);
/* Appends a selector that matches what `selector`, which may be blank, matches, unless `sender` sent it. */
void filter_put_no_local(struct buf *buf, struct str selector, struct str sender);

#endif
