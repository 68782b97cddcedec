/* While work follows work closely, as it does for a producer that waits for each confirm, a thread stays
 * awake for the next. Waking a sleeping core can take half as long as a sync. */
#ifndef SERVER_VIGIL_H
#define SERVER_VIGIL_H

#include <stdbool.h>
#include <stdint.h>

/* A zeroed one lets its thread sleep. */
struct vigil {
    int64_t idle_since_ns;
    int64_t banned_until_ns;
    bool pays; /* the last work came soon after the one before */
};

void vigil_note_work(struct vigil *vigil);
void vigil_note_idle(struct vigil *vigil);
/* Gives other threads a turn, and returns true if this one should then look for work again instead of
 * sleeping. */
bool vigil_goes_on(struct vigil *vigil);

#endif
