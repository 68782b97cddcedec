/* Watches the queues that a retry sends to, in order to stop it when its messages die again. */
#ifndef ADMIN_RELAPSE_H
#define ADMIN_RELAPSE_H

#include "admin/call.h"
#include "base/map.h"

/* A retry stops once this many have died again on one queue, if they are at least one in RELAPSE_DEAD_SHARE
 * of those whose fate is known. A few hopeless ones among thousands do not stop it. */
#define RELAPSE_DEAD_MIN 5
#define RELAPSE_DEAD_SHARE 5

struct relapse_origin {
    struct list link;
    struct str name;
    bool existed;
    bool consumed; /* it has consumers, and is not paused */
    uint64_t queue_id;
    uint64_t dead_before;
    uint64_t acknowledged_before;
    uint64_t sent;
    uint64_t dead;
    uint64_t acknowledged;
};

struct relapse {
    struct admin_call *call;
    struct map by_name;
    struct list origins;
};

void relapse_init(struct relapse *relapse, struct admin_call *call);
void relapse_free(struct relapse *relapse);
/* Call it before the first message goes to that queue. */
struct relapse_origin *relapse_origin(struct relapse *relapse, struct str name);
/* Each of these is false, with the reason, when the retry should stop. */
bool relapse_check_origin(struct relapse *relapse, struct relapse_origin *origin, struct error *why);
bool relapse_check(struct relapse *relapse, struct error *why);
/* As of the last check: whether consumers have yet to settle some of what was sent. */
bool relapse_pending(const struct relapse_origin *origin);
uint64_t relapse_dead(const struct relapse *relapse);
json_t *relapse_describe(const struct relapse *relapse);

#endif
