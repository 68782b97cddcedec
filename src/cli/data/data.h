/* What `data imp` and `data exp` share. */
#ifndef CLI_DATA_DATA_H
#define CLI_DATA_DATA_H

#include "cli/offline.h"

/* Loads the broker.xml that the operand or --broker names. It prints its own failure. */
bool data_load(struct offline *offline_r, const struct cli_args *args);
/* Turns the loop, at least once, until `reached` holds. False once the journal has failed. */
bool data_wait(struct offline *offline, bool (*reached)(void *context), void *context, struct error *error);

#endif
