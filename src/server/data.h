/* Where the broker keeps its data, and what is settled before the store opens it. */
#ifndef SERVER_DATA_H
#define SERVER_DATA_H

#include "config/config.h"

/* The folder that this configuration uses. The caller frees it. */
char *data_directory(const struct config *config);
/* Empties the folder if persistence is off. Otherwise refuses a first start beside an Artemis journal,
 * whose messages would be left behind unnoticed, unless `start_empty`. */
bool data_prepare(const struct config *config, bool start_empty, struct error *error);
/* If a broker has failed to open on damaged data, adds what to run next. Returns false. */
bool data_advise(const char *config_path, struct error *error);

#endif
