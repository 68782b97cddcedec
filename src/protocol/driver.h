/* The other side of a connection: for whoever carries its bytes, be it the server, a test or a fuzzer.
 *
 * A turn of the loop goes:
 *
 *   connection_receive for what has arrived, then timers and finished jobs
 *   driver_turn
 *   for each connection of driver_next_changed:
 *       send connection_sendable, and report it with connection_sent
 *       connection_close if connection_finished; else read on if connection_input_room
 *   sleep unless driver_has_work
 */
#ifndef PROTOCOL_DRIVER_H
#define PROTOCOL_DRIVER_H

#include "protocol/connection.h"

/* With this much output unsent, a connection is given no deliveries until half of it is out. It is
 * above what a turn reads from a producer, or a backlog would build behind a consumer that keeps up. */
#define CONNECTION_CONGESTED_BYTES (512 * KIB)
/* With this much of the answers to its own requests unsent, a peer's input waits. Deliveries do not count,
 * so a client may write any number of acknowledgements before it reads on. */
#define CONNECTION_REPLY_BYTES (4 * MIB)
/* How much is read ahead while input is paused, so that the peer's going away is noticed. */
#define CONNECTION_BACKLOG_BYTES (64 * KIB)
/* The most input that a protocol may leave unconsumed after a login. */
#define CONNECTION_INPUT_MAX (2 * MESSAGE_WHOLE_MAX + MIB)
/* How long an ending connection has for its last input, and then for its last output. */
#define CONNECTION_LINGER_MS 10000

/* All the connections of one broker. */
struct driver;

/* Sends the start of `unsent` and `body` for the connection's owner, and returns how much. */
typedef size_t driver_write_ahead(void *owner, struct str unsent, struct str body);

/* Without `write_ahead`, all output goes through connection_sendable. */
struct driver *driver_open(struct broker *broker, driver_write_ahead *write_ahead);
/* Every connection must be closed. */
void driver_close(struct driver **driver);
/* Runs the protocols' waiting work around one broker_turn. */
void driver_turn(struct driver *driver);
bool driver_has_work(const struct driver *driver);
/* Takes the next connection whose output, appetite for input or state may have changed; or NULL. */
struct connection *driver_next_changed(struct driver *driver);

/* The connection ends unless a login has succeeded by `login_due_ms`; INT64_MAX for no limit. */
struct connection *connection_open(struct driver *driver, const struct protocol *protocol,
                                   const struct client_info *info, int64_t login_due_ms, void *owner);
void *connection_owner(const struct connection *connection);

/* How many bytes it is willing to receive now. */
size_t connection_input_room(const struct connection *connection);
/* Where to read up to `size` bytes so that they need no copying, or NULL if anywhere will do. Follow it with
 * connection_receive, even if nothing has come. */
char *connection_input_place(struct connection *connection, size_t size);
/* Takes all the bytes, and keeps those that the protocol cannot use yet. */
void connection_receive(struct connection *connection, struct str bytes);
/* The peer sends no more. What it has sent is still handled and answered, and then the connection ends. */
void connection_hang_up(struct connection *connection);
/* The peer has closed its end, but some of its input is still to come before connection_hang_up. */
void connection_expect_hang_up(struct connection *connection);
/* The same, and the peer can no longer read: output is dropped. */
void connection_lose_output(struct connection *connection);

/* Valid until the next call on this connection or turn. It only grows until connection_sent or a write ahead.
 */
struct str connection_sendable(struct connection *connection);
void connection_sent(struct connection *connection, size_t count);

/* Has the protocol write its last words, and ends the connection. Not from within a protocol's callback. */
void connection_dismiss(struct connection *connection, const struct error *why);
/* It has ended, and its last output is sent or given up. */
bool connection_finished(const struct connection *connection);
/* At any time but from within a callback. An unfinished connection is treated as a crashed client. */
void connection_close(struct connection **connection);

#endif
