#include "cli/offline.h"

#include "server/data.h"
#include "server/protocols.h"
#include "store/disk.h"

static void print_error(void *context, enum finding_level level, const char *text)
{
    (void)context;
    if (level == FINDING_ERROR)
        cli_fail("%s", text);
}

bool offline_load(struct offline *offline_r, const struct cli_args *args, const char *path)
{
    struct config_options options = {.allow_unsupported = true, .report = print_error};
    const char **defines = load_read_options(args, &options);

    *offline_r = (struct offline){.path = path != NULL ? path : "etc/broker.xml"};
    offline_r->config = config_load(offline_r->path, &options);
    free(defines);
    if (offline_r->config == NULL)
        return false;
    struct error error;

    if (!loop_open(&offline_r->loop, &error)) {
        config_unref(&offline_r->config);
        cli_fail("%s", error.text);
        return false;
    }
    offline_r->directory = data_directory(offline_r->config);
    return true;
}

bool offline_open(struct offline *offline, bool salvage, struct error *error)
{
    struct broker_options options = {
        .config = offline->config,
        .store = {.directory = offline->directory, .disk = disk_system()},
        .salvage = salvage,
    };

    protocols_register_formats();
    loop_refresh_clocks(&offline->loop);
    offline->broker = broker_open(&offline->loop.runtime, &options, error);
    return offline->broker != NULL;
}

bool offline_open_intact(struct offline *offline, struct error *error)
{
    return offline_open(offline, false, error) || data_advise(offline->path, error);
}

/* Waits for a job or a timer if there is nothing else to do. False once the journal has failed. */
static bool offline_turn(struct offline *offline, struct error *error)
{
    bool more = broker_turn(offline->broker);

    loop_poll(&offline->loop, !more && !broker_stopped(offline->broker));
    if (broker_failure(offline->broker) == NULL)
        return true;
    *error = *broker_failure(offline->broker);
    return false;
}

bool offline_save(struct offline *offline, struct error *error)
{
    broker_stop(offline->broker);
    while (!broker_stopped(offline->broker)) {
        if (!offline_turn(offline, error))
            return false;
    }
    return true;
}

void offline_close(struct offline *offline)
{
    while (!lanes_idle(offline->loop.lanes))
        loop_poll(&offline->loop, true);
    broker_close(&offline->broker);
    loop_close(&offline->loop);
    config_unref(&offline->config);
    free(offline->directory);
}
