#include "cli/data/data.h"

#include "base/log.h"

bool data_load(struct offline *offline_r, const struct cli_args *args)
{
    log_set_level(LOG_LEVEL_ERROR);
    if (!offline_load(offline_r, args, cli_text(args, "broker", cli_operand(args, 0))))
        return false;
    if (offline_r->config->persistence_enabled)
        return true;
    cli_fail("%s: persistence-enabled is false, so this broker keeps no messages", offline_r->config->path);
    offline_close(offline_r);
    return false;
}

bool data_wait(struct offline *offline, bool (*reached)(void *context), void *context, struct error *error)
{
    while (broker_failure(offline->broker) == NULL) {
        bool more = broker_turn(offline->broker);

        if (reached(context))
            return true;
        loop_poll(&offline->loop, !more);
    }
    *error = *broker_failure(offline->broker);
    return false;
}
