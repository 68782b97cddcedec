#include "server/server.h"

#include "base/log.h"
#include "base/pool.h"
#include "server/acceptors.h"
#include "server/data.h"
#include "server/http/http.h"
#include "server/notify.h"
#include "server/protocols.h"
#include "store/disk.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define DESCRIPTORS_WANTED ((rlim_t)1 << 20)
#define TRIM_PERIOD_MS 20000

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct server {
    const struct server_options *options;
    struct loop loop;
    struct config *config;
    struct broker *broker;
    char *directory;
    size_t descriptors;
    struct peers peers;
    struct acceptors acceptors;
    struct http *http;
    ev_signal signals[COUNT_OF(handled_signals)];
    bool stop_wanted;
    bool stopping;
    bool reload_wanted;
    struct timer refresh_timer;
    struct timer trim_timer;
    uint64_t refused_stamp; /* of the files as they were at the last failed reload */
};

/* Listeners: everything through which the outside reaches the broker. */

/* Gets ready to serve `config`, at the start and at a reload. A failure leaves everything as it was. */
static bool listeners_prepare(struct server *server, const struct config *config, struct error *error)
{
    if (!acceptors_prepare(&server->acceptors, config, error))
        return false;
    if (http_prepare(server->http, &config->http, error))
        return true;
    acceptors_abandon(&server->acceptors);
    return false;
}

/* The broker has taken the prepared configuration. */
static void listeners_commit(struct server *server)
{
    acceptors_commit(&server->acceptors);
    http_commit(server->http);
}

static void listeners_abandon(struct server *server)
{
    acceptors_abandon(&server->acceptors);
    http_abandon(server->http);
}

/* Follows broker_stop. The loop turns on afterwards, until the last peer has gone. */
static void listeners_close(struct server *server)
{
    acceptors_close(&server->acceptors, "the broker is shutting down");
    http_close(&server->http);
}

/* Configuration */

static void log_finding(void *context, enum finding_level level, const char *text)
{
    static const enum log_level levels[] = {
        [FINDING_NOTE] = LOG_LEVEL_INFO,
        [FINDING_WARNING] = LOG_LEVEL_WARNING,
        [FINDING_ERROR] = LOG_LEVEL_ERROR,
    };

    (void)context;
    log_write(levels[level], "%s", text);
}

static struct config *server_load_config(const struct server *server, struct error *error)
{
    struct config_options options = server->options->config;

    options.report = log_finding;
    struct config *config = config_load(server->options->path, &options);

    if (config == NULL)
        error_set(error, ERROR_INVALID, "%s cannot be used", server->options->path);
    return config;
}

/* free() returns only the top of a heap, so a burst would leave its pages resident for ever. */
static void server_trim(struct timer *timer)
{
    struct runtime *runtime = &CONTAINER_OF(timer, struct server, trim_timer)->loop.runtime;

    pool_trim();
    malloc_trim(0);
    timer_start(runtime, timer, runtime->now_ms + TRIM_PERIOD_MS, server_trim);
}

static void server_on_refresh(struct timer *timer);

static void server_schedule_refresh(struct server *server)
{
    struct runtime *runtime = &server->loop.runtime;
    int64_t period_ms = server->config->refresh_period_ms;

    if (period_ms > 0)
        timer_start(runtime, &server->refresh_timer, add_saturating(runtime->now_ms, period_ms),
                    server_on_refresh);
    else
        timer_stop(runtime, &server->refresh_timer);
}

static void server_on_refresh(struct timer *timer)
{
    struct server *server = CONTAINER_OF(timer, struct server, refresh_timer);

    if (config_changed(server->config) && config_stamp(server->config) != server->refused_stamp)
        server->reload_wanted = true;
    acceptors_refresh_certificates(&server->acceptors);
    server_schedule_refresh(server);
}

static void server_note_what_needs_restart(const struct server *server, const struct config *config)
{
    char *directory = data_directory(config);

    if (strcmp(directory, server->directory) != 0)
        log_warning("the data stay in %s: journal-directory and persistence-enabled need a restart",
                    server->directory);
    if (config->journal_datasync != server->config->journal_datasync)
        log_warning("journal-datasync needs a restart");
    free(directory);
}

static bool server_apply(struct server *server, struct config *config, struct error *error)
{
    if (!listeners_prepare(server, config, error))
        return false;
    if (!broker_reload(server->broker, config, error)) {
        listeners_abandon(server);
        return false;
    }
    listeners_commit(server);
    server_note_what_needs_restart(server, config);
    config_unref(&server->config);
    server->config = config_ref(config);
    server_schedule_refresh(server);
    return true;
}

static void server_reload(struct server *server)
{
    uint64_t stamp = config_stamp(server->config);
    struct error error;
    struct config *config = server_load_config(server, &error);

    server->reload_wanted = false;
    if (config != NULL && server_apply(server, config, &error)) {
        server->refused_stamp = 0;
        log_info("reloaded %s", server->options->path);
    } else {
        server->refused_stamp = stamp;
        log_error("reload failed, and the former configuration stays in force: %s", error.text);
    }
    config_unref(&config);
}

/* The loop */

static void server_check_journal(const struct server *server)
{
    const struct error *failure = broker_failure(server->broker);

    if (failure == NULL)
        return;
    /* Memory is now ahead of the disk. Only a replay can say what is true, so nothing is sent or saved. */
    log_error("stopping at once, since the journal has failed: %s", failure->text);
    _exit(EXIT_FAILURE);
}

static void server_begin_stop(struct server *server)
{
    server->stopping = true;
    notify_manager("STOPPING=1");
    timer_stop(&server->loop.runtime, &server->refresh_timer);
    timer_stop(&server->loop.runtime, &server->trim_timer);
    broker_stop(server->broker);
    listeners_close(server);
}

static void server_turn(struct server *server)
{
    if (server->reload_wanted && !server->stopping)
        server_reload(server);
    if (server->stop_wanted && !server->stopping)
        server_begin_stop(server);
    driver_turn(server->peers.driver);
    server_check_journal(server);
    peers_flush(&server->peers);
}

static void server_poll_and_turn(void *context)
{
    struct server *server = context;

    loop_poll(&server->loop, !peers_have_work(&server->peers));
    server_turn(server);
}

static bool server_stopped(const struct server *server)
{
    return server->stopping && server->peers.count == 0 && broker_stopped(server->broker) &&
           lanes_idle(server->loop.lanes);
}

static void server_serve(struct server *server)
{
    server->loop.stand_in = stand_in_open(server->loop.ev, server_poll_and_turn, server);
    server_turn(server);
    while (!server_stopped(server))
        server_poll_and_turn(server);
    stand_in_close(&server->loop.stand_in);
}

static void server_on_signal(struct ev_loop *ev, ev_signal *watcher, int events)
{
    struct server *server = watcher->data;

    (void)ev, (void)events;
    if (watcher->signum == SIGHUP)
        server->reload_wanted = true;
    else
        server->stop_wanted = true;
}

static void server_catch_signals(struct server *server)
{
    /* A closed log and a limit on file size must be errors of the write, not the end of the process. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        ev_signal_init(&server->signals[i], server_on_signal, handled_signals[i]);
        server->signals[i].data = server;
        ev_signal_start(server->loop.ev, &server->signals[i]);
    }
}

static void server_release_signals(struct server *server)
{
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        /* One that came after the last poll would otherwise spoil the exit status. */
        signal(handled_signals[i], SIG_IGN);
        ev_signal_stop(server->loop.ev, &server->signals[i]);
    }
}

/* Returns the limit that is then in force. */
static size_t descriptors_raise_limit(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, DESCRIPTORS_WANTED));
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

static bool server_open_broker(struct server *server, struct error *error)
{
    struct config *config = server->config = server_load_config(server, error);

    if (config == NULL || !data_prepare(config, server->options->start_empty, error))
        return false;
    server->directory = data_directory(config);
    struct broker_options options = {
        .config = config,
        .store = {.directory = server->directory,
                  .disk = disk_system(),
                  .no_sync = !config->persistence_enabled || !config->journal_datasync},
    };

    protocols_register_formats();
    loop_refresh_clocks(&server->loop);
    server->broker = broker_open(&server->loop.runtime, &options, error);
    return server->broker != NULL || data_advise(server->options->path, error);
}

static bool server_listen_and_serve(struct server *server, struct error *error)
{
    peers_open(&server->peers, &server->loop, server->broker);
    acceptors_init(&server->acceptors, &server->peers, server->descriptors);
    server->http = http_open(&server->loop, server->broker);
    bool listening = listeners_prepare(server, server->config, error);

    if (listening) {
        listeners_commit(server);
        server_trim(&server->trim_timer);
        server_schedule_refresh(server);
        log_info("ready");
        notify_manager("READY=1");
    }
    server->stop_wanted = !listening;
    server_serve(server);
    peers_close(&server->peers);
    broker_close(&server->broker);
    return listening;
}

bool server_run(const struct server_options *options)
{
    struct server server = {.options = options};
    struct error error;
    bool ok = loop_open(&server.loop, &error);

    /* Left to itself, glibc gives buffers back to the kernel only to fault them in again for the next
     * message. server_trim gives them back by the clock instead. */
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 128 * MIB);
    if (ok) {
        server_catch_signals(&server);
        server.descriptors = descriptors_raise_limit();
        ok = server_open_broker(&server, &error) && server_listen_and_serve(&server, &error);
        server_release_signals(&server);
        loop_close(&server.loop);
    }
    if (ok)
        log_info("stopped");
    else
        log_error("cannot start: %s", error.text);
    config_unref(&server.config);
    free(server.directory);
    return ok;
}
