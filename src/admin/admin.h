/* Management operations, each written once for the native protocol, Core and HTTP. They take and give JSON.
 */
#ifndef ADMIN_ADMIN_H
#define ADMIN_ADMIN_H

#include "broker/client.h"

#include <jansson.h>

struct admin_call;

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

#endif
