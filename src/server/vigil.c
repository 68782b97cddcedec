#include "server/vigil.h"

#include "base/clock.h"

#include <sched.h>

/* About a confirm's trip to a client on this machine, and the next message's trip back. */
#define VIGIL_NS 150000
#define CROWDED_NS 1000000
#define BAN_NS 100000000

void vigil_note_work(struct vigil *vigil)
{
    vigil->pays = clock_monotonic_ns() - vigil->idle_since_ns < VIGIL_NS;
}

void vigil_note_idle(struct vigil *vigil)
{
    vigil->idle_since_ns = clock_monotonic_ns();
}

bool vigil_goes_on(struct vigil *vigil)
{
    if (!vigil->pays)
        return false;
    int64_t now_ns = clock_monotonic_ns();

    vigil->pays = now_ns - vigil->idle_since_ns < VIGIL_NS && now_ns >= vigil->banned_until_ns;
    if (!vigil->pays)
        return false;
    sched_yield();
    /* Another program took the core. Where cores are short, a sleeper gets one back sooner. */
    if (clock_monotonic_ns() - now_ns > CROWDED_NS)
        vigil->banned_until_ns = now_ns + BAN_NS;
    return true;
}
