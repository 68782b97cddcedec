/* Which messages of a queue a call means, beyond its filter: by id, by text, or by dead-letter group. */
#ifndef ADMIN_SELECTION_H
#define ADMIN_SELECTION_H

#include "admin/call.h"
#include "base/map.h"

#define SEARCHED_BYTES_MAX MIB

/* A text with a NULL `ptr` selects nothing out. */
struct selection {
    bool by_id;
    struct idmap ids; /* not yet seen */
    struct str search;
    struct str origin;
    struct str cause;
    struct str reason;
    struct buf scratch;
};

void selection_init(struct selection *selection, struct admin_call *call);
void selection_free(struct selection *selection);
bool selection_takes(struct selection *selection, struct message *message);
/* True once every id that was asked for has been seen. */
bool selection_exhausted(const struct selection *selection);
/* Whether the call narrows the choice in any way. */
bool selection_given(const struct admin_call *call);

/* Empty if the property is missing or no text. */
struct str selection_property(struct message *message, struct str name);
/* The queue that a dead letter failed on or, if it reached none, its address: as in struct tally. */
struct str selection_origin(struct message *message);

#endif
