/* The broker as a process: start, turns of the loop, reloads and stop. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "config/config.h"

struct server_options {
    const char *path;
    struct config_options config; /* without `report`: findings go to the log */
    bool start_empty;
};

/* Runs until SIGTERM or SIGINT. Returns false, having logged why, if it could not start. A journal that fails
 * ends the process with status 1. */
bool server_run(const struct server_options *options);

#endif
