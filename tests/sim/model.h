/* What the broker should hold, worked out from the delivery contract and from nothing of the broker's.
 *
 * The model tracks things: each copy of a message, each XA branch and each queue made at run time. A client's
 * action changes some of them at once. It is confirmed when the journal has synced its ticket. After a crash,
 * the broker must show exactly the outcome of the confirmed actions and of some prefix of the others. */
#ifndef SIM_MODEL_H
#define SIM_MODEL_H

#include "base/util.h"

enum place {
    PLACE_UNBORN,
    PLACE_HOME,   /* in the queue that it was sent to; for a branch or a queue: it exists */
    PLACE_LOCKED, /* enlisted in a prepared branch */
    PLACE_DEAD,
    PLACE_EXPIRED,
    PLACE_GONE,
};

/* The wall clock may step, and only a restart may let that shorten a wait. */
struct moment {
    int64_t true_ms;
    int64_t leaping_ms; /* true time plus every forward step so far */
    unsigned life;
};

struct state {
    enum place place;
    uint32_t failures;
    struct moment due;
};

struct thing {
    struct state now;
    struct state confirmed;
    bool durable;
    int64_t expires_ms; /* on the leaping clock; 0 for never */

    size_t message; /* 0 for a branch or a queue */
    int queue;
    bool held;
    uint64_t enlisted_by; /* the serial number of a consumer, or 0 */
    bool exposed;         /* an application may have seen it in its present place */

    /* What the audit after a restart saw: PLACE_GONE for nothing. */
    enum place seen_place;
    uint32_t seen_failures;
};

struct change {
    size_t thing;
    struct state state;
    bool ends_action;
    uint64_t ticket;
};

struct model {
    struct moment now;
    struct thing *things;
    size_t thing_count;
    size_t thing_capacity;
    struct change *changes; /* not yet confirmed */
    size_t change_count;
    size_t change_capacity;
};

const char *place_name(enum place place);

size_t model_add(struct model *model, struct thing thing);
void model_change(struct model *model, size_t thing, struct state state);
/* Makes one atomic action of the changes since the last call. False if they need a ticket and it is 0. */
bool model_end_action(struct model *model, uint64_t ticket);
void model_confirm(struct model *model, uint64_t synced);
/* Forgets what does not outlive a process. */
void model_end_life(struct model *model);
/* Takes on the prefix that fits what the audit saw. If none does: false, and a thing that shows it. */
bool model_reconcile(struct model *model, size_t *culprit_r);
void model_free(struct model *model);

bool model_may_have_expired(const struct model *model, const struct thing *thing);
struct moment model_after(const struct model *model, int64_t delay_ms);
/* How much too early it is for this moment; 0 or less if it has come. */
int64_t model_early_ms(const struct model *model, struct moment due);

#endif
