/* Artemis's management messages, translated onto the operations of admin.h. Nothing here depends on the
 * protocol that carries them. */
#ifndef ADMIN_ARTEMIS_H
#define ADMIN_ARTEMIS_H

#include "broker/client.h"

/* The boolean property of a reply. */
#define ARTEMIS_PROPERTY_SUCCEEDED "_AMQ_OperationSucceeded"

struct artemis_call;

/* `result` is the reply's text: a JSON array of the one result or of the error, or empty for an operation
 * that has no result. Ends the call. */
typedef void artemis_done(void *context, bool succeeded, struct str result);

/* `properties` are the request's: _AMQ_ResourceName, and _AMQ_OperationName or _AMQ_Attribute. `arguments` is
 * its text, a JSON array, and may be empty. Gives NULL only without the manage permission; all other failures
 * are replies. `done` runs later, never from this call. */
struct artemis_call *artemis_start(struct session *session, struct props properties, struct str arguments,
                                   artemis_done *done, void *context, struct error *error);
/* No callback follows. Do so before its session closes. */
void artemis_cancel(struct artemis_call **call);

#endif
