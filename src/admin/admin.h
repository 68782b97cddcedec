/* Management operations, each written once for the native protocol, Core and HTTP. They take and give JSON.
 */
#ifndef ADMIN_ADMIN_H
#define ADMIN_ADMIN_H

#include "broker/client.h"

#include <jansson.h>

struct admin_call;

enum argument_type {
    ARGUMENT_TEXT,
    ARGUMENT_NUMBER, /* whole, 0 or more */
    ARGUMENT_BOOL,
    ARGUMENT_OBJECT,
    ARGUMENT_IDS, /* an array of numbers */
};

/* A null stands for an argument that is left out. */
struct admin_argument {
    const char *name;
    enum argument_type type;
    bool required;
    const char *description;
    const char *choices; /* of a text, as "anycast|multicast"; or NULL */
};

#define ADMIN_ARGUMENTS_MAX 14

/* Lists answer {"items": [...], "next": N}. Unless `next` is null, pass it as `after` to get more. */
struct admin_operation {
    const char *name;
    const char *description;
    bool changes;
    const char *artemis_name; /* the last word of the address that view and edit are granted on */
    const struct admin_argument *arguments[ADMIN_ARGUMENTS_MAX + 1]; /* ends with NULL */
    void (*run)(struct admin_call *call);
};

/* Every operation in turn, then NULL. */
const struct admin_operation *admin_operation_at(size_t index);
const struct admin_operation *admin_operation_find(struct str name);

struct admin_reply {
    /* Optional: how a long operation is getting on, a few times a second. Borrowed. */
    void (*progress)(void *context, json_t *progress);
    /* A borrowed result, or NULL and an error. What the operation changed is durable by now. Ends the call.
     */
    void (*done)(void *context, json_t *result, const struct error *error);
};

/* Runs an operation such as "queue.list", with the session's permissions. `arguments` is a borrowed object,
 * or NULL. The callbacks run later, never from this call. */
struct admin_call *admin_start(struct session *session, struct str operation, json_t *arguments,
                               const struct admin_reply *reply, void *context);
/* Stops a call that is not done; no callback follows. Do so before its session closes. */
void admin_cancel(struct admin_call **call);

/* The permission check of admin_start, for front ends that read the broker themselves, as a scrape of metrics
 * does. `queue` is empty for the broker as a whole. */
bool admin_may(struct session *session, const struct admin_operation *operation, struct str queue,
               struct error *error);

#endif
