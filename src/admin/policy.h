/* A queue's effective policy, as JSON. */
#ifndef ADMIN_POLICY_H
#define ADMIN_POLICY_H

#include "admin/call.h"

/* Adds `policy`, which has a `value`, a `source` ("default", "file" or "queue") and perhaps a `match`, `file`
 * and `line` for each setting; `max_attempts`; and `schedule_ms`, the waits between attempts without jitter.
 */
void policy_describe(json_t *result, struct broker *broker, const struct queue *queue);

#endif
