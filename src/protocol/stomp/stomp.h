/* STOMP 1.0, 1.1 and 1.2, with Artemis's headers and, on request, RabbitMQ's destinations. */
#ifndef PROTOCOL_STOMP_STOMP_H
#define PROTOCOL_STOMP_STOMP_H

#include "protocol/connection.h"

extern const struct protocol stomp_protocol;

#endif
