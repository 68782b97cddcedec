/* Artemis's own protocol. */
#ifndef PROTOCOL_CORE_CORE_H
#define PROTOCOL_CORE_CORE_H

#include "protocol/connection.h"

extern const struct protocol core_protocol;

#endif
