/* Inflates a zlib stream in steps, since input may grow a thousandfold: between them the loop turns, and the
 * journal catches up. What takes the output sets the limit on its size. */
#ifndef PROTOCOL_INFLATER_H
#define PROTOCOL_INFLATER_H

#include "broker/client.h"

struct inflater;

struct inflater_ops {
    /* Returns false, with the failure set, to stop. */
    bool (*take)(void *context, struct str bytes);
    /* The input for which inflater_add returned false is used up, or has failed. May close the inflater. */
    void (*caught_up)(void *context);
};

/* `failure` is borrowed, and is set if the stream is damaged. */
struct inflater *inflater_open(struct session *session, const struct inflater_ops *ops, void *context,
                               struct error *failure);
/* Returns false if it goes on later: add nothing before `caught_up`. Bytes past the stream's end are ignored.
 */
bool inflater_add(struct inflater *inflater, struct str bytes);
/* Call it from the protocol's `room`. */
void inflater_room(struct inflater *inflater);
/* Sets the failure unless the stream has ended, or has failed before. */
void inflater_expect_end(struct inflater *inflater);
void inflater_close(struct inflater **inflater);

#endif
