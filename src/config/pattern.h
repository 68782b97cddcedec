/* The match of one setting. Artemis turns it into a Java regular expression in which only '.' and '$' are
 * escaped. Plain ones are matched here word by word, and the rest by POSIX's matcher, which does not
 * backtrack. */
#ifndef CONFIG_PATTERN_H
#define CONFIG_PATTERN_H

#include "config/config.h"

#include <regex.h>

#define PATTERN_CLUE_SIZE 32

struct pattern {
    struct str body;   /* without the any-words at its end, and the delimiter before that */
    struct str prefix; /* what every name that fits starts with */
    bool any_words;
    bool everything;
    regex_t *regex;               /* NULL for a plain one */
    char clue[PATTERN_CLUE_SIZE]; /* text that every name which fits the regex holds: far cheaper to look for
                                   */
};

bool pattern_is_wild(struct str match, const struct wildcards *wildcards);
/* Borrows `match`, which is wild and has any-words nowhere but at its end. */
bool pattern_compile(struct pattern *pattern_r, struct str match, const struct wildcards *wildcards,
                     struct error *error);
bool pattern_fits(const struct pattern *pattern, struct str name, const struct wildcards *wildcards);
void pattern_free(struct pattern *pattern);

#endif
