#include "target.h"

#include "base/log.h"
#include "dialect.h"
#include "server/protocols.h"
#include "world.h"

#include <stdio.h>

static const struct target targets[] = {
    {"native", NULL, true, &dialects[0]},        {"core", NULL, true, &dialects[1]},
    {"amqp", NULL, true, &dialects[2]},          {"amqp091", NULL, true, &dialects[3]},
    {"stomp", NULL, true, &dialects[4]},         {"openwire", NULL, true, &dialects[5]},
    {"client", fuzz_client, true, &dialects[0]}, {"journal", fuzz_journal, true, NULL},
    {"config", fuzz_config, false, NULL},        {"convert", fuzz_convert, false, NULL},
    {"filter", fuzz_filter, false, NULL},        {"login", fuzz_login, false, NULL},
    {"websocket", fuzz_websocket, false, NULL},  {"wildcard", fuzz_wildcard, false, NULL},
};

static void drop_line(const char *time, const char *level, struct str text)
{
    (void)time, (void)level;
    touch(text);
}

void targets_init(void)
{
    /* Lines are still formatted, since they quote what a peer has sent. */
    log_set_writer(drop_line);
    protocols_register_formats();
}

const struct target *target_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        if (strcmp(targets[i].name, name) == 0)
            return &targets[i];
    }
    fputs("The targets are:", stderr);
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        fprintf(stderr, " %s", targets[i].name);
    fputs("\n", stderr);
    exit(2);
}

void target_run(const struct target *target, struct str input)
{
    static const struct offered_file none[1];

    files_offer(none);
    if (target->run != NULL)
        target->run(input);
    else
        conversation_play(target->dialect, input, PACE_AS_WRITTEN, NULL);
    files_offer(NULL);
}
