/* The protocols that the server speaks, and telling them apart. */
#ifndef SERVER_PROTOCOLS_H
#define SERVER_PROTOCOLS_H

#include "protocol/connection.h"

/* Ends with NULL. */
extern const struct protocol *const protocols[];

/* Call it before a broker opens. */
void protocols_register_formats(void);
/* Sets `*found_r` with DETECT_YES. */
enum detection protocols_detect(struct str first_bytes, const struct protocol **found_r);
/* The protocol behind a WebSocket subprotocol, or NULL. */
const struct protocol *protocols_find_websocket(struct str name);

#endif
