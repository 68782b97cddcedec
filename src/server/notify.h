/* Tells a service manager how the broker is, by systemd's datagram protocol. */
#ifndef SERVER_NOTIFY_H
#define SERVER_NOTIFY_H

/* `state` is "READY=1" or the like. Does nothing without NOTIFY_SOCKET in the environment. */
void notify_manager(const char *state);

#endif
