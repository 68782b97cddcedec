/* Clients and their logins. A client is one connection: it owns temporary queues and a client id. A session
 * is a login on it, and everything that needs a permission takes one. */
#ifndef BROKER_CLIENT_H
#define BROKER_CLIENT_H

#include "broker/broker.h"

#define NAME_BYTES_MAX 1024
#define CLIENT_SESSIONS_MAX 4096
#define CLIENT_CONSUMERS_MAX 16384
#define CLIENT_TRANSACTIONS_MAX 4096
#define CLIENT_SELECTOR_BYTES_MAX (8 * MIB)

struct client;
struct session;

struct client_ops {
    /* There may be room again where session_room or session_send said to wait. */
    void (*room)(void *context);
    /* The broker wants the connection ended, by an operator's order or the slow-consumer policy. */
    void (*evict)(void *context, const char *reason);
};

/* All copied. */
struct client_info {
    const char *protocol; /* as people read it: "Core", "STOMP" */
    const char *peer_host;
    int peer_port;
    struct str certificate_subject;
    const struct acceptor_config *acceptor; /* of the broker's current configuration; may be NULL */
    bool needs_verified_login; /* no guests, even with security off: a page of a foreign origin */
};

struct client *client_open(struct broker *broker, const struct client_info *info,
                           const struct client_ops *ops, void *context);
/* Ends whatever is left as a crash would: open transactions are abandoned, consumers are lost, and sessions
 * and temporary queues go. No callback runs for them. */
void client_close(struct client **client);
/* While its output is backed up, a client is given no deliveries. */
void client_set_congested(struct client *client, bool congested);
/* Fails with ERROR_IN_USE if `unique` and another client has that id. An empty one gives the id up. */
bool client_set_id(struct client *client, struct str id, bool unique, struct error *error);
/* Its client id, or else a generated name. Messages carry it as their sender. */
struct str client_name(const struct client *client);
const struct acceptor_config *client_acceptor(const struct client *client);
/* Strips the acceptor's anycast or multicast prefix, if there is one, and then sets `*routing`. */
struct str client_strip_prefix(const struct client *client, struct str name, enum routing *routing);

/* `session` is NULL on failure. */
typedef void session_opened(void *context, struct session *session, const struct error *error);
/* Logs in; a client's repeated credentials are checked once. `done` runs later, or never if the client closes
 * first. One login at a time. */
void session_open(struct client *client, struct str user, struct str password, session_opened *done,
                  void *context);
/* Close its consumers, uploads and transactions first. */
void session_close(struct session **session);
struct client *session_client(const struct session *session);
struct broker *session_broker(const struct session *session);
struct str session_user(const struct session *session);

/* The one permission check; the broker's own functions call it. `queue` may be empty. Fails with
 * ERROR_DENIED. */
bool session_may(struct session *session, enum permission permission, struct str address, struct str queue,
                 struct error *error);

struct client_stats {
    uint64_t id;
    const char *protocol;
    struct str name;
    struct str peer;
    struct str user;
    int64_t opened_ms;
    size_t sessions;
    size_t consumers;
};

/* The client after `previous`, or the first for NULL. */
struct client *client_next(struct broker *broker, const struct client *previous);
void client_stats(const struct client *client, struct client_stats *stats_r);
void client_evict(struct client *client, const char *reason);

#endif
