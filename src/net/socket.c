#include "net/socket.h"

#include "base/clock.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define NS_PER_MS 1000000

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static struct str host_without_brackets(struct str host)
{
    if (host.len >= 2 && host.ptr[0] == '[' && host.ptr[host.len - 1] == ']')
        return str_make(host.ptr + 1, host.len - 2);
    return host;
}

static struct addrinfo *resolve(const char *host, int port, int flags, struct error *error)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    struct addrinfo *found = NULL;
    struct str name = str_dup(host_without_brackets(str_from(host)));
    char service[16];

    snprintf(service, sizeof(service), "%d", port);
    int result = getaddrinfo(name.ptr, service, &hints, &found);

    str_free(&name);
    if (result != 0) {
        error_set(error, ERROR_IO, "cannot resolve %s: %s", host, gai_strerror(result));
        return NULL;
    }
    return found;
}

static void endpoint_set(struct endpoint *endpoint, const union address *address)
{
    const struct in6_addr *v6 = &address->v6.sin6_addr;

    if (address->any.sa_family == AF_INET)
        inet_ntop(AF_INET, &address->v4.sin_addr, endpoint->host, sizeof(endpoint->host));
    else if (IN6_IS_ADDR_V4MAPPED(v6))
        inet_ntop(AF_INET, &v6->s6_addr[12], endpoint->host, sizeof(endpoint->host));
    else
        inet_ntop(AF_INET6, v6, endpoint->host, sizeof(endpoint->host));
    endpoint->port = ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

static void option_enable(int fd, int level, int option)
{
    int on = 1;

    setsockopt(fd, level, option, &on, sizeof(on));
}

/* Accepted sockets inherit these options from their listener. */
static int socket_create(const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0) {
        option_enable(fd, IPPROTO_TCP, TCP_NODELAY);
        option_enable(fd, SOL_SOCKET, SO_KEEPALIVE);
    }
    return fd;
}

static int close_keeping_errno(int fd)
{
    int cause = errno;

    close(fd);
    errno = cause;
    return -1;
}

static int listen_on(const struct addrinfo *address, struct endpoint *bound_r)
{
    union address bound = {.v6 = {0}};
    socklen_t size = sizeof(bound);
    int fd = socket_create(address);

    if (fd < 0)
        return -1;
    option_enable(fd, SOL_SOCKET, SO_REUSEADDR);
    if (bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &bound.any, &size) != 0)
        return close_keeping_errno(fd);
    endpoint_set(bound_r, &bound);
    return fd;
}

int socket_listen(const char *host, int port, struct endpoint *bound_r, struct error *error)
{
    struct addrinfo *found = resolve(host, port, 0, error);
    const struct addrinfo *v4 = found;

    if (found == NULL)
        return -1;
    while (v4 != NULL && v4->ai_family != AF_INET)
        v4 = v4->ai_next;
    int fd = listen_on(v4 != NULL ? v4 : found, bound_r);

    if (fd < 0)
        error_set(error, errno == EADDRINUSE ? ERROR_IN_USE : ERROR_IO, "cannot listen on %s:%d: %s", host,
                  port, strerror(errno));
    freeaddrinfo(found);
    return fd;
}

int socket_accept(int listener, struct endpoint *peer_r)
{
    union address peer = {.v6 = {0}};
    socklen_t size = sizeof(peer);
    int fd = accept4(listener, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0)
        endpoint_set(peer_r, &peer);
    return fd;
}

bool socket_wait(int fd, short events, int64_t deadline_ns)
{
    struct pollfd watched = {.fd = fd, .events = events};

    for (int64_t left_ns; (left_ns = deadline_ns - clock_monotonic_ns()) > 0;) {
        if (poll(&watched, 1, (int)MIN(left_ns / NS_PER_MS + 1, INT_MAX)) > 0)
            return true;
    }
    return false;
}

static int connect_to(const struct addrinfo *address, int64_t deadline_ns)
{
    int result = ETIMEDOUT;
    socklen_t size = sizeof(result);
    int fd = socket_create(address);

    if (fd < 0)
        return -1;
    if (connect(fd, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS)
        return close_keeping_errno(fd);
    if (socket_wait(fd, POLLOUT, deadline_ns))
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &result, &size);
    errno = result;
    return result == 0 ? fd : close_keeping_errno(fd);
}

int socket_connect(const char *host, int port, int timeout_ms, struct error *error)
{
    int64_t deadline_ns = clock_monotonic_ns() + (int64_t)timeout_ms * NS_PER_MS;
    struct addrinfo *found = resolve(host, port, 0, error);
    int fd = -1;

    if (found == NULL)
        return -1;
    for (const struct addrinfo *address = found; address != NULL && fd < 0; address = address->ai_next)
        fd = connect_to(address, deadline_ns);
    if (fd < 0)
        error_set(error, ERROR_IO, "cannot connect to %s:%d: %s", host, port, strerror(errno));
    freeaddrinfo(found);
    return fd;
}

bool host_is_loopback(struct str host)
{
    char text[HOST_NUMBER_SIZE] = "";
    struct in_addr v4;
    struct in6_addr v6;

    host = host_without_brackets(host);
    if (host.len == 0 || host.len >= sizeof(text) || memchr(host.ptr, '\0', host.len) != NULL)
        return false;
    memcpy(text, host.ptr, host.len);
    if (inet_pton(AF_INET, text, &v4) == 1)
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, text, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6);
    return str_is_nocase(host, "localhost");
}

static bool name_leads_to(const char *name, const char *number)
{
    struct error error;
    struct addrinfo *found = resolve(name, 0, 0, &error);
    bool leads = false;

    if (found == NULL)
        return false;
    for (const struct addrinfo *each = found; each != NULL && !leads; each = each->ai_next) {
        union address address = {.v6 = {0}};
        struct endpoint endpoint;

        memcpy(&address, each->ai_addr, MIN(each->ai_addrlen, sizeof(address)));
        endpoint_set(&endpoint, &address);
        leads = strcmp(endpoint.host, number) == 0;
    }
    freeaddrinfo(found);
    return leads;
}

bool host_lookup_name(const char *number, char name_r[HOST_NAME_SIZE])
{
    struct error error;
    struct addrinfo *address = resolve(number, 0, AI_NUMERICHOST, &error);

    if (address == NULL)
        return false;
    int result =
        getnameinfo(address->ai_addr, address->ai_addrlen, name_r, HOST_NAME_SIZE, NULL, 0, NI_NAMEREQD);

    freeaddrinfo(address);
    return result == 0 && name_leads_to(name_r, number);
}
