/* A message to Artemis's management address, kept while its operation runs. */
#ifndef PROTOCOL_MANAGEMENT_H
#define PROTOCOL_MANAGEMENT_H

#include "admin/artemis.h"

struct management_request {
    struct content content;
    struct str encoded; /* which the content points into */
    struct arena arena;
    struct artemis_call *call;
    artemis_done *done;
    void *context;
};

bool management_is_address(const struct session *session, struct str address);

/* Copies the message. */
struct management_request *management_open(struct str encoded, message_decoder *decode);
/* As artemis_start. `done` may close the request. */
bool management_start(struct management_request *request, struct session *session, struct str arguments,
                      artemis_done *done, void *context, struct error *error);
/* Cancels the operation if it still runs. The request may be NULL. */
void management_close(struct management_request **request);

#endif
