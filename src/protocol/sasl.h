/* What the SASL of AMQP 1.0 and of AMQP 0-9-1 have in common. */
#ifndef PROTOCOL_SASL_H
#define PROTOCOL_SASL_H

#include "protocol/connection.h"

/* By the acceptor's saslMechanisms. EXTERNAL also needs a client certificate. */
bool sasl_offers(const struct connection *connection, struct str mechanism);
/* RFC 4616. Nobody can act for another, so the first of the response's three parts is ignored. */
bool sasl_read_plain(struct str response, struct str *user_r, struct str *password_r);

#endif
