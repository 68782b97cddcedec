/* The management port: the JSON API, metrics, health checks and the console. libmicrohttpd speaks HTTP, on
 * the broker's own loop. */
#ifndef SERVER_HTTP_HTTP_H
#define SERVER_HTTP_HTTP_H

#include "broker/broker.h"
#include "server/loop.h"

struct http;

struct http *http_open(struct loop *loop, struct broker *broker);
/* Ends the requests that are under way. */
void http_close(struct http **http);

/* The two steps of a change, as for acceptors. Connections stay unless the certificates change or the port is
 * turned off. */
bool http_prepare(struct http *http, const struct http_config *config, struct error *error);
void http_commit(struct http *http);
void http_abandon(struct http *http);

#endif
