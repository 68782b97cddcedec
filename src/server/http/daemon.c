/* Runs libmicrohttpd from the loop, and bounds its connections. */
#include "base/log.h"
#include "server/http/internal.h"

#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#define VISITORS_MAX 128
/* Displaced connections take a moment to go. */
#define VISITORS_LEAVING_MAX 32
#define STRANGER_MS 10000
#define STALL_S 30
/* For a request's head, and for one slice of its answer. */
#define CONNECTION_BYTES (64 * KIB)

/* libmicrohttpd owns the socket, and closes it when it sees the end. */
static void visitor_dismiss(struct visitor *visitor)
{
    shutdown(visitor->fd, SHUT_RDWR);
    visitor_set_stranger(visitor, false);
}

static void visitor_on_deadline(struct timer *timer)
{
    visitor_dismiss(CONTAINER_OF(timer, struct visitor, deadline));
}

void visitor_set_stranger(struct visitor *visitor, bool stranger)
{
    struct runtime *runtime = http_runtime(visitor->daemon->http);

    list_remove(&visitor->stranger_link);
    timer_stop(runtime, &visitor->deadline);
    if (!stranger)
        return;
    list_append(&visitor->daemon->strangers, &visitor->stranger_link);
    timer_start(runtime, &visitor->deadline, runtime->now_ms + STRANGER_MS, visitor_on_deadline);
}

static struct visitor *visitor_create(struct daemon *daemon, struct MHD_Connection *connection)
{
    const struct sockaddr *address =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    socklen_t size = address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    struct visitor *visitor = xcalloc(1, sizeof(*visitor));
    char port[NI_MAXSERV] = "";

    visitor->daemon = daemon;
    visitor->fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    getnameinfo(address, size, visitor->endpoint.host, sizeof(visitor->endpoint.host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    visitor->endpoint.port = (int)strtol(port, NULL, 10);
    visitor_set_stranger(visitor, true);
    return visitor;
}

static void daemon_on_connection(void *context, struct MHD_Connection *connection, void **state,
                                 enum MHD_ConnectionNotificationCode code)
{
    struct daemon *daemon = context;

    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *state = visitor_create(daemon, connection);
        daemon->visitor_count++;
    } else {
        visitor_set_stranger(*state, false);
        free(*state);
        daemon->visitor_count--;
    }
}

bool daemon_accept(struct daemon *daemon, int listener)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof(address);
    int fd = accept4(listener, (struct sockaddr *)&address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct visitor *oldest = list_first(&daemon->strangers, struct visitor, stranger_link);

    if (fd < 0)
        return false;
    if (daemon->visitor_count >= VISITORS_MAX && oldest == NULL) {
        close(fd);
        return true;
    }
    /* Idle connections must not lock out a health check. */
    if (daemon->visitor_count >= VISITORS_MAX)
        visitor_dismiss(oldest);
    MHD_add_connection(daemon->mhd, fd, (struct sockaddr *)&address, size);
    daemon_wake(daemon);
    return true;
}

static void daemon_run_after(struct daemon *daemon, double seconds)
{
    ev_timer_stop(daemon->http->loop->ev, &daemon->timeout);
    ev_timer_set(&daemon->timeout, seconds, 0);
    ev_timer_start(daemon->http->loop->ev, &daemon->timeout);
}

void daemon_wake(struct daemon *daemon)
{
    daemon_run_after(daemon, 0);
}

/* One run moves one slice for each connection. If more is ready the time-out is 0, and messages go between.
 */
static void daemon_run(struct daemon *daemon)
{
    MHD_UNSIGNED_LONG_LONG wait_ms;

    ev_timer_stop(daemon->http->loop->ev, &daemon->timeout);
    MHD_run(daemon->mhd);
    if (!ev_is_active(&daemon->timeout) && MHD_get_timeout(daemon->mhd, &wait_ms) == MHD_YES)
        daemon_run_after(daemon, (double)wait_ms / 1e3);
}

static void daemon_on_events(struct ev_loop *ev, ev_io *watcher, int events)
{
    (void)ev, (void)events;
    daemon_run(CONTAINER_OF(watcher, struct daemon, events));
}

static void daemon_on_timeout(struct ev_loop *ev, ev_timer *watcher, int events)
{
    (void)ev, (void)events;
    daemon_run(CONTAINER_OF(watcher, struct daemon, timeout));
}

PRINTF_LIKE(2, 0) static void daemon_log(void *context, const char *format, va_list arguments)
{
    char text[256];

    (void)context;
    vsnprintf(text, sizeof(text), format, arguments);
    log_debug("the management port: %.*s", STR_ARG(str_trim(str_from(text))));
}

static struct MHD_Daemon *daemon_start_library(struct daemon *daemon)
{
    const struct certificates *pem = &daemon->certificates;
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_ERROR_LOG |
                     (pem->key != NULL ? MHD_USE_TLS : 0);
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_CONNECTION_LIMIT, VISITORS_MAX + VISITORS_LEAVING_MAX, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, STALL_S, NULL},
        /* The list ends at the first of these that does not apply. */
        {pem->key != NULL ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, pem->key},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, pem->chain},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {pem->trust != NULL ? MHD_OPTION_HTTPS_MEM_TRUST : MHD_OPTION_END, 0, pem->trust},
        {MHD_OPTION_END, 0, NULL},
    };

    return MHD_start_daemon(flags, 0, NULL, NULL, request_on_data, NULL, MHD_OPTION_EXTERNAL_LOGGER,
                            daemon_log, NULL, MHD_OPTION_NOTIFY_CONNECTION, daemon_on_connection, daemon,
                            MHD_OPTION_NOTIFY_COMPLETED, request_on_end, NULL, MHD_OPTION_ARRAY, options,
                            MHD_OPTION_END);
}

struct daemon *daemon_open(struct http *http, struct certificates *certificates, struct error *error)
{
    struct daemon *daemon = xcalloc(1, sizeof(*daemon));

    daemon->http = http;
    daemon->certificates = *certificates;
    list_init(&daemon->requests);
    list_init(&daemon->strangers);
    daemon->mhd = daemon_start_library(daemon);
    if (daemon->mhd == NULL) {
        error_set(error, ERROR_IO, "libmicrohttpd did not start; --log-level debug shows why");
        certificates_free(&daemon->certificates);
        free(daemon);
        return NULL;
    }
    int fd = MHD_get_daemon_info(daemon->mhd, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;

    ev_init(&daemon->timeout, daemon_on_timeout);
    ev_io_init(&daemon->events, daemon_on_events, fd, EV_READ);
    ev_io_start(http->loop->ev, &daemon->events);
    return daemon;
}

void daemon_close(struct daemon **daemon_pointer)
{
    struct daemon *daemon = *daemon_pointer;

    if (daemon == NULL)
        return;
    *daemon_pointer = NULL;
    daemon->closing = true;
    list_each (request, &daemon->requests, struct request, link)
        request_abort(request, "the management port is closing");
    /* Enough to resume them, and to write their last words where the sockets have room. */
    for (int i = 0; i < 4; i++)
        MHD_run(daemon->mhd);
    ev_io_stop(daemon->http->loop->ev, &daemon->events);
    MHD_stop_daemon(daemon->mhd);
    ev_timer_stop(daemon->http->loop->ev, &daemon->timeout);
    certificates_free(&daemon->certificates);
    free(daemon);
}
