/* Bodies in chunks, which need not be whole in memory. They hold the neutral bytes of a BODY_BYTES, BODY_TEXT
 * or BODY_OBJECT, so that any protocol can stream them out. */
#ifndef BROKER_LARGE_H
#define BROKER_LARGE_H

#include "broker/client.h"

struct upload;
struct download;

/* Checks the send permission on `address`, which for an exchange is its name, or for the default exchange the
 * queue's. An empty one leaves the check to session_send. client_close aborts the uploads that are left. */
struct upload *upload_open(struct session *session, struct str address, bool text, struct error *error);
/* Pieces may have any size. Fails past MESSAGE_LARGE_MAX and on a full disk. */
bool upload_write(struct upload *upload, struct str bytes, struct error *error);
void upload_abort(struct upload **upload);

/* `chunk` lasts for the call, and may end inside a character. With an error there is no chunk: end the
 * connection, since part of the message is out. The callback may ask for the next chunk, or close. */
typedef void download_chunk(void *context, struct str chunk, bool last, const struct error *error);
/* The body stays readable until download_close, whatever happens to the message. */
struct download *download_open(struct broker *broker, struct message *message, download_chunk *deliver,
                               void *context);
/* Asks for one more chunk. Does nothing while one is on its way. */
void download_next(struct download *download);
void download_close(struct download **download);

#endif
