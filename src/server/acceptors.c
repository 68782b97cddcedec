#include "server/acceptors.h"

#include "base/log.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define ACCEPTS_PER_TURN 64
#define DESCRIPTORS_RESERVED 256
#define RESUME_AFTER_MS 100
#define COMPLAINT_PERIOD_MS 60000

struct acceptor {
    struct acceptors *all;
    struct list link;
    struct peer_group group;
    ev_io listener; /* its fd is -1 while unbound */
    struct endpoint bound;
    uint64_t stores_stamp;
    struct acceptor *successor; /* prepared from the same name and URL, so that this one stays */
};

static struct ev_loop *acceptors_ev(const struct acceptors *acceptors)
{
    return acceptors->peers->loop->ev;
}

static void acceptors_on_resume(struct timer *timer)
{
    struct acceptors *acceptors = CONTAINER_OF(timer, struct acceptors, resume_timer);

    list_each (acceptor, &acceptors->open, struct acceptor, link)
        ev_io_start(acceptors_ev(acceptors), &acceptor->listener);
}

/* Newcomers wait in the kernel's backlog meanwhile. */
static void acceptors_pause(struct acceptors *acceptors, const char *cause)
{
    struct runtime *runtime = &acceptors->peers->loop->runtime;

    if (runtime->now_ms >= acceptors->next_complaint_ms) {
        acceptors->next_complaint_ms = runtime->now_ms + COMPLAINT_PERIOD_MS;
        log_warning("new connections must wait, with %zu open: %s", acceptors->peers->count, cause);
    }
    list_each (acceptor, &acceptors->open, struct acceptor, link)
        ev_io_stop(acceptors_ev(acceptors), &acceptor->listener);
    timer_start(runtime, &acceptors->resume_timer, runtime->now_ms + RESUME_AFTER_MS, acceptors_on_resume);
}

static void acceptor_admit(struct acceptor *acceptor, int fd, const struct endpoint *endpoint)
{
    const struct acceptor_config *config = acceptor->group.config;

    if (config->connections_allowed < 0 || acceptor->group.count < (size_t)config->connections_allowed) {
        peer_accept(acceptor->all->peers, &acceptor->group, fd, endpoint);
        return;
    }
    log_warning("connection from %s:%d closed: acceptor %s has reached its connectionsAllowed of %zu",
                endpoint->host, endpoint->port, config->name, (size_t)config->connections_allowed);
    close(fd);
}

static void acceptor_on_ready(struct ev_loop *ev, ev_io *watcher, int events)
{
    struct acceptor *acceptor = CONTAINER_OF(watcher, struct acceptor, listener);
    struct acceptors *all = acceptor->all;

    (void)ev, (void)events;
    if (all->peers->count >= all->peers_max) {
        acceptors_pause(all, "the limit on file descriptors is near; raise it with ulimit -n or LimitNOFILE");
        return;
    }
    for (int i = 0; i < ACCEPTS_PER_TURN && all->peers->count < all->peers_max; i++) {
        struct endpoint endpoint;
        int fd = socket_accept(watcher->fd, &endpoint);

        if (fd < 0) {
            if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
                acceptors_pause(all, strerror(errno));
            return;
        }
        loop_refresh_clocks(all->peers->loop);
        acceptor_admit(acceptor, fd, &endpoint);
    }
}

/* Differs whenever either file does, also if it is a link that was turned to an older one. */
static uint64_t stores_stamp(const struct tls_config *tls)
{
    const char *const paths[] = {tls->key_store_path, tls->trust_store_path};
    uint64_t stamp = 0;

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct stat file;

        if (paths[i] == NULL || stat(paths[i], &file) != 0)
            continue;
        stamp = random_mix(stamp + file.st_ino);
        stamp = random_mix(stamp + (uint64_t)file.st_size);
        stamp =
            random_mix(stamp + (uint64_t)file.st_ctim.tv_sec * 1000000000U + (uint64_t)file.st_ctim.tv_nsec);
    }
    return stamp;
}

struct ssl_ctx_st *acceptors_open_tls(const struct tls_config *tls, struct error *error)
{
    enum client_auth optional = tls->want_client_auth ? CLIENT_AUTH_WANTED : CLIENT_AUTH_NONE;
    struct tls_options options = {
        .key_store_path = tls->key_store_path,
        .key_store_password = tls->key_store_password,
        .key_store_alias = tls->key_store_alias,
        .trust_store_path = tls->trust_store_path,
        .trust_store_password = tls->trust_store_password,
        .protocols = tls->protocols,
        .cipher_suites = tls->cipher_suites,
        .client_auth = tls->need_client_auth ? CLIENT_AUTH_NEEDED : optional,
    };

    return tls_context_for_server(&options, error);
}

/* On failure the former certificates stay. */
static bool acceptor_load_stores(struct acceptor *acceptor, struct error *error)
{
    const struct tls_config *tls = &acceptor->group.config->tls;

    if (!tls->enabled)
        return true;
    acceptor->stores_stamp = stores_stamp(tls);
    struct ssl_ctx_st *context = acceptors_open_tls(tls, error);

    if (context == NULL)
        return error_wrap(error, "acceptor %s", acceptor->group.config->name);
    tls_context_free(&acceptor->group.tls);
    acceptor->group.tls = context;
    return true;
}

void acceptors_refresh_certificates(struct acceptors *acceptors)
{
    list_each (acceptor, &acceptors->open, struct acceptor, link) {
        const struct acceptor_config *config = acceptor->group.config;
        struct error error;

        if (!config->tls.enabled || !config->tls.auto_reload ||
            stores_stamp(&config->tls) == acceptor->stores_stamp)
            continue;
        if (acceptor_load_stores(acceptor, &error))
            log_info("acceptor %s has new certificates", config->name);
        else
            log_error("%s; the former certificates stay in force", error.text);
    }
}

static bool acceptor_bind(struct acceptor *acceptor, struct error *error)
{
    const struct acceptor_config *config = acceptor->group.config;
    int fd = socket_listen(config->host, config->port, &acceptor->bound, error);

    ev_io_set(&acceptor->listener, fd, EV_READ);
    return fd >= 0 || error_wrap(error, "acceptor %s", config->name);
}

static void acceptor_free(struct acceptor *acceptor)
{
    ev_io_stop(acceptors_ev(acceptor->all), &acceptor->listener);
    if (acceptor->listener.fd >= 0)
        close(acceptor->listener.fd);
    tls_context_free(&acceptor->group.tls);
    list_remove(&acceptor->link);
    free(acceptor);
}

static struct acceptor *acceptors_add_prepared(struct acceptors *acceptors,
                                               const struct acceptor_config *config)
{
    struct acceptor *acceptor = xcalloc(1, sizeof(*acceptor));

    acceptor->all = acceptors;
    acceptor->group.config = config;
    list_init(&acceptor->group.members);
    ev_io_init(&acceptor->listener, acceptor_on_ready, -1, EV_READ);
    list_append(&acceptors->prepared, &acceptor->link);
    list_each (old, &acceptors->open, struct acceptor, link) {
        if (strcmp(old->group.config->name, config->name) == 0 &&
            strcmp(old->group.config->url, config->url) == 0)
            old->successor = acceptor;
    }
    return acceptor;
}

/* Whether an open acceptor hands its socket on to this one, or has its port until the commit. */
static bool acceptor_has_predecessor(const struct acceptor *acceptor)
{
    list_each (old, &acceptor->all->open, struct acceptor, link) {
        if (old->successor == acceptor ||
            (old->successor == NULL && old->bound.port == acceptor->group.config->port))
            return true;
    }
    return false;
}

bool acceptors_prepare(struct acceptors *acceptors, const struct config *config, struct error *error)
{
    bool ok = true;

    for (size_t i = 0; ok && i < config->acceptor_count; i++)
        ok = acceptor_load_stores(acceptors_add_prepared(acceptors, &config->acceptors[i]), error);
    list_each (acceptor, &acceptors->prepared, struct acceptor, link)
        ok = ok && (acceptor_has_predecessor(acceptor) || acceptor_bind(acceptor, error));
    if (!ok)
        acceptors_abandon(acceptors);
    return ok;
}

void acceptors_abandon(struct acceptors *acceptors)
{
    list_each (old, &acceptors->open, struct acceptor, link)
        old->successor = NULL;
    list_each_safe (acceptor, &acceptors->prepared, struct acceptor, link)
        acceptor_free(acceptor);
}

static void acceptor_take_over(struct acceptor *acceptor, struct acceptor *successor)
{
    tls_context_free(&acceptor->group.tls);
    acceptor->group.tls = successor->group.tls;
    acceptor->group.config = successor->group.config;
    acceptor->stores_stamp = successor->stores_stamp;
    acceptor->successor = NULL;
    successor->group.tls = NULL;
    acceptor_free(successor);
}

static void acceptor_start(struct acceptor *acceptor)
{
    bool v6 = strchr(acceptor->bound.host, ':') != NULL;

    list_remove(&acceptor->link);
    list_append(&acceptor->all->open, &acceptor->link);
    ev_io_start(acceptors_ev(acceptor->all), &acceptor->listener);
    log_info("acceptor %s is listening on %s%s%s:%d%s", acceptor->group.config->name, v6 ? "[" : "",
             acceptor->bound.host, v6 ? "]" : "", acceptor->bound.port,
             acceptor->group.tls != NULL ? " with TLS" : "");
}

void acceptors_commit(struct acceptors *acceptors)
{
    struct error error;

    list_each_safe (old, &acceptors->open, struct acceptor, link) {
        if (old->successor != NULL) {
            acceptor_take_over(old, old->successor);
            continue;
        }
        log_info("acceptor %s is closed", old->group.config->name);
        peers_dismiss(acceptors->peers, &old->group, "the acceptor has been changed or removed");
        acceptor_free(old);
    }
    list_each_safe (acceptor, &acceptors->prepared, struct acceptor, link) {
        if (acceptor->listener.fd >= 0 || acceptor_bind(acceptor, &error)) {
            acceptor_start(acceptor);
        } else {
            log_error("%s; it stays closed until the next reload", error.text);
            acceptor_free(acceptor);
        }
    }
}

void acceptors_close(struct acceptors *acceptors, const char *reason)
{
    timer_stop(&acceptors->peers->loop->runtime, &acceptors->resume_timer);
    list_each_safe (acceptor, &acceptors->open, struct acceptor, link) {
        peers_dismiss(acceptors->peers, &acceptor->group, reason);
        acceptor_free(acceptor);
    }
}

void acceptors_init(struct acceptors *acceptors, struct peers *peers, size_t descriptors)
{
    *acceptors = (struct acceptors){
        .peers = peers,
        .peers_max = descriptors - MIN(descriptors / 2, DESCRIPTORS_RESERVED),
    };
    list_init(&acceptors->open);
    list_init(&acceptors->prepared);
}
