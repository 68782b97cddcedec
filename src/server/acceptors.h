/* The listening sockets, kept in step with the configuration's acceptors. */
#ifndef SERVER_ACCEPTORS_H
#define SERVER_ACCEPTORS_H

#include "server/peer.h"

struct acceptors {
    struct peers *peers;
    struct list open;
    struct list prepared;
    size_t peers_max; /* leaves descriptors for the journal */
    struct timer resume_timer;
    int64_t next_complaint_ms;
};

/* `descriptors` is the process's limit. */
void acceptors_init(struct acceptors *acceptors, struct peers *peers, size_t descriptors);

/* A change has two steps, so that a configuration that cannot be served leaves the old one whole. The first
 * loads key stores and binds new ports. If it succeeds, commit or abandon must follow. */
bool acceptors_prepare(struct acceptors *acceptors, const struct config *config, struct error *error);
/* Closes changed and removed acceptors with their connections. The configuration must outlive its use. */
void acceptors_commit(struct acceptors *acceptors);
void acceptors_abandon(struct acceptors *acceptors);

/* Reads the stores that an acceptor names. NULL on failure. */
struct ssl_ctx_st *acceptors_open_tls(const struct tls_config *tls, struct error *error);
/* Reads again the stores that have changed, where sslAutoReload is set. */
void acceptors_refresh_certificates(struct acceptors *acceptors);
/* Closes them all, and dismisses their connections. */
void acceptors_close(struct acceptors *acceptors, const char *reason);

#endif
