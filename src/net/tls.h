/* The TLS settings that one side's channels share. */
#ifndef NET_TLS_H
#define NET_TLS_H

#include "base/error.h"

struct ssl_ctx_st;

enum client_auth {
    CLIENT_AUTH_NONE,
    CLIENT_AUTH_WANTED,
    CLIENT_AUTH_NEEDED,
};

/* NULL means unset. Stores are PKCS12 or PEM files. */
struct tls_options {
    const char *key_store_path; /* a server needs one; a client, only to show a certificate */
    const char *key_store_password;
    const char *key_store_alias;
    const char *trust_store_path; /* unset: the system's authorities */
    const char *trust_store_password;
    const char *protocols;        /* "TLSv1.2", "TLSv1.3" or both, by commas */
    const char *cipher_suites;    /* Java's (that is, IANA's) names, by commas */
    enum client_auth client_auth; /* for a server */
};

/* These return NULL on failure. A client always verifies the server. */
struct ssl_ctx_st *tls_context_for_server(const struct tls_options *options, struct error *error);
struct ssl_ctx_st *tls_context_for_client(const struct tls_options *options, struct error *error);
/* Channels that were made from it live on. */
void tls_context_free(struct ssl_ctx_st **context);

#endif
