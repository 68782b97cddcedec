/* AMQP 0-9-1, as RabbitMQ 4.2 speaks it. */
#ifndef PROTOCOL_AMQP091_AMQP091_H
#define PROTOCOL_AMQP091_AMQP091_H

#include "protocol/connection.h"

extern const struct protocol amqp091_protocol;

#endif
