/* A WebSocket as a filter of bytes, from its HTTP request on. It sees no socket. Incoming messages form one
 * stream, whatever their boundaries. */
#ifndef SERVER_WEBSOCKET_H
#define SERVER_WEBSOCKET_H

#include "server/upgrade.h"

/* A longer frame of the protocol inside leaves in several messages. */
#define WEBSOCKET_MESSAGE_BYTES (1 * MIB)

struct websocket;

typedef void websocket_payload(void *context, struct str bytes);

struct websocket *websocket_open(websocket_payload *deliver, void *context);
void websocket_free(struct websocket **websocket);

/* Takes all the bytes. Returns NULL, or the peer's fault that has just closed it. */
const char *websocket_receive(struct websocket *websocket, struct str bytes, unsigned allowed_protocols,
                              struct names allowed_origins);
/* Valid once a payload has been delivered. */
const struct upgrade *websocket_upgrade(const struct websocket *websocket);
/* Nothing more passes either way, though some output may be left. */
bool websocket_closed(const struct websocket *websocket);

/* Makes one message of the start of a protocol's output, and returns how much it took. STOMP gets a message
 * for each frame, as text where that is valid UTF-8, since many of its clients expect so. */
size_t websocket_send(struct websocket *websocket, const struct protocol *protocol, struct str bytes);
void websocket_send_close(struct websocket *websocket);
/* What is to be written to the peer. The caller removes what it has written. */
struct buf *websocket_output(struct websocket *websocket);

#endif
