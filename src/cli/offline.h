/* For the `data` commands, which work on the files of a broker that is stopped. */
#ifndef CLI_OFFLINE_H
#define CLI_OFFLINE_H

#include "broker/broker.h"
#include "cli/load.h"
#include "server/loop.h"

/* The engine, without listeners. */
struct offline {
    const char *path; /* of broker.xml */
    struct config *config;
    char *directory;
    struct loop loop;
    struct broker *broker;
};

/* Reads the broker.xml at `path`, or at etc/broker.xml for NULL. It prints its own failure. */
bool offline_load(struct offline *offline_r, const struct cli_args *args, const char *path);
/* Replays the journal. Nothing is written before the first turn. */
bool offline_open(struct offline *offline, bool salvage, struct error *error);
/* For the commands that cannot mend damage: the error names the one that can. */
bool offline_open_intact(struct offline *offline, struct error *error);
/* Stops cleanly, making everything durable. Close every client first. */
bool offline_save(struct offline *offline, struct error *error);
/* Follows a successful offline_load. */
void offline_close(struct offline *offline);

#endif
