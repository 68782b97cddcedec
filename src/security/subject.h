/* Subjects of client certificates, and the patterns that a users file may give for them. */
#ifndef SECURITY_SUBJECT_H
#define SECURITY_SUBJECT_H

#include "base/arena.h"
#include "base/error.h"

#include <regex.h>

/* Either RFC 2253's spelling or Java's becomes Java's, for which users files are written:
 * CN=app, O="Acme, Inc." The result is NUL-terminated. */
struct str subject_normalise(struct str subject, struct arena *arena);

/* Takes Java's syntax as far as POSIX can express it, and refuses the rest. Release with regfree. */
bool subject_compile(struct str pattern, regex_t *regex_r, struct error *error);
/* Whether the pattern covers all of a normalised subject. */
bool subject_matches(const regex_t *regex, struct str subject);

#endif
