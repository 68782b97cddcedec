/* TCP sockets. Every descriptor is non-blocking and close-on-exec, and sends without Nagle's delay. */
#ifndef NET_SOCKET_H
#define NET_SOCKET_H

#include "base/error.h"
#include "base/str.h"

#define HOST_NUMBER_SIZE 46
#define HOST_NAME_SIZE 256

struct endpoint {
    char host[HOST_NUMBER_SIZE]; /* in digits */
    int port;
};

/* Binds the host's first IPv4 address, or else its first. Port 0 takes a free one. Returns -1 on failure. */
int socket_listen(const char *host, int port, struct endpoint *bound_r, struct error *error);
/* Returns -1 and leaves the cause in errno. */
int socket_accept(int listener, struct endpoint *peer_r);
/* Blocks, and tries each of the host's addresses within `timeout_ms` in all. Returns -1 on failure. */
int socket_connect(const char *host, int port, int timeout_ms, struct error *error);

/* Waits for poll(2) events. False once clock_monotonic_ns has reached the deadline. */
bool socket_wait(int fd, short events, int64_t deadline_ns);

/* Judged by its spelling alone: "localhost", 127.0.0.0/8 or ::1, with or without brackets. */
bool host_is_loopback(struct str host);
/* Blocks. Finds the name of an address, and accepts it only if the name leads back to that address. */
bool host_lookup_name(const char *number, char name_r[HOST_NAME_SIZE]);

#endif
