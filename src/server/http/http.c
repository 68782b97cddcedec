/* The listening socket, kept in step with the configuration. */
#include "base/log.h"
#include "server/http/internal.h"

#include <errno.h>
#include <unistd.h>

#define ACCEPTS_PER_TURN 16
#define RESUME_AFTER_MS 100

static void http_on_resume(struct timer *timer)
{
    struct http *http = CONTAINER_OF(timer, struct http, resume_timer);

    ev_io_start(http->loop->ev, &http->listener);
}

static void http_on_ready(struct ev_loop *ev, ev_io *watcher, int events)
{
    struct http *http = CONTAINER_OF(watcher, struct http, listener);
    struct runtime *runtime = http_runtime(http);

    (void)events;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        if (daemon_accept(http->daemon, watcher->fd))
            continue;
        if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
            ev_io_stop(ev, watcher);
            timer_start(runtime, &http->resume_timer, runtime->now_ms + RESUME_AFTER_MS, http_on_resume);
        }
        return;
    }
}

struct http *http_open(struct loop *loop, struct broker *broker)
{
    struct http *http = xcalloc(1, sizeof(*http));

    http->loop = loop;
    http->broker = broker;
    http->prepared.fd = -1;
    ev_io_init(&http->listener, http_on_ready, -1, EV_READ);
    list_init(&http->tokens);
    return http;
}

static void http_unbind(struct http *http)
{
    timer_stop(http_runtime(http), &http->resume_timer);
    ev_io_stop(http->loop->ev, &http->listener);
    if (http->listener.fd >= 0)
        close(http->listener.fd);
    ev_io_set(&http->listener, -1, EV_READ);
    free(http->host);
    http->host = NULL;
}

void http_close(struct http **http)
{
    http_unbind(*http);
    daemon_close(&(*http)->daemon);
    login_forget_tokens(*http);
    free(*http);
    *http = NULL;
}

static bool http_is_bound_as(const struct http *http, const struct http_config *config)
{
    return http->host != NULL && strcmp(http->host, config->host) == 0 && http->port == config->port;
}

static bool http_bind(struct http *http, struct error *error)
{
    const struct http_config *config = http->prepared.config;

    http->prepared.fd = socket_listen(config->host, config->port, &http->prepared.bound, error);
    return http->prepared.fd >= 0;
}

static bool http_prepare_daemon(struct http *http, struct error *error)
{
    struct certificates certificates;

    if (!certificates_load(&certificates, &http->prepared.config->tls, error))
        return false;
    if (http->daemon != NULL && certificates_equal(&certificates, &http->daemon->certificates)) {
        certificates_free(&certificates);
        return true;
    }
    http->prepared.daemon = daemon_open(http, &certificates, error);
    return http->prepared.daemon != NULL;
}

bool http_prepare(struct http *http, const struct http_config *config, struct error *error)
{
    /* The commit binds a port that may be taken, and one that we have to give up first. */
    bool bind_now = config->stated && !http_is_bound_as(http, config) &&
                    (http->host == NULL || http->bound.port != config->port);

    http->prepared.config = config;
    if (!config->enabled || (http_prepare_daemon(http, error) && (!bind_now || http_bind(http, error))))
        return true;
    http_abandon(http);
    return error_wrap(error, "the management port");
}

void http_abandon(struct http *http)
{
    daemon_close(&http->prepared.daemon);
    if (http->prepared.fd >= 0)
        close(http->prepared.fd);
    http->prepared.fd = -1;
}

static bool http_rebind(struct http *http)
{
    struct error error;

    http_unbind(http);
    if (http->prepared.fd < 0 && !http_bind(http, &error)) {
        log_warning("the management port stays closed until the next reload: %s; <http> can name another",
                    error.text);
        return false;
    }
    http->host = xstrdup(http->prepared.config->host);
    http->port = http->prepared.config->port;
    http->bound = http->prepared.bound;
    ev_io_set(&http->listener, http->prepared.fd, EV_READ);
    ev_io_start(http->loop->ev, &http->listener);
    http->prepared.fd = -1;
    return true;
}

void http_commit(struct http *http)
{
    const struct http_config *config = http->prepared.config;
    bool renewed = http->prepared.daemon != NULL;

    if (renewed || !config->enabled) {
        daemon_close(&http->daemon);
        http->daemon = http->prepared.daemon;
        http->prepared.daemon = NULL;
    }
    if (!config->enabled) {
        http_unbind(http);
    } else if (http_is_bound_as(http, config) ? renewed : http_rebind(http)) {
        bool v6 = strchr(http->bound.host, ':') != NULL;

        log_info("the console is at %s://%s%s%s:%d/", config->tls.enabled ? "https" : "http", v6 ? "[" : "",
                 http->bound.host, v6 ? "]" : "", http->bound.port);
    }
}
