/* Who a client is, and what it may do. */
#ifndef SECURITY_SECURITY_H
#define SECURITY_SECURITY_H

#include "base/runtime.h"
#include "config/config.h"

#define CREDENTIAL_BYTES_MAX 4096
#define LOGINS_PENDING_MAX 16384

struct security;
struct identity; /* a user and its roles; counted by reference */
struct login;    /* a check that is under way */

struct credentials {
    struct str user; /* empty for an anonymous client */
    struct str password;
    struct str certificate_subject; /* of a verified client certificate, in RFC 2253 form */
    const char *domain;             /* the login.config entry; NULL for the broker's own */
    const char *peer_host;          /* failed logins are slowed down by host */
};

/* `text` names a file and a line, and holds no password. */
typedef void security_warning(void *context, const char *text);

/* Whether security_open would succeed. A missing file gives ERROR_NOT_FOUND. */
bool security_check(const struct config *config, security_warning *warn, void *context, struct error *error);
/* Reads login.config and its files, unless security is off. */
struct security *security_open(struct runtime *runtime, struct config *config, struct error *error);
/* On failure the former settings stay. */
bool security_reload(struct security *security, struct config *config, struct error *error);
/* Re-reads users and roles files that have changed, where their module asks for it. True if any had. */
bool security_refresh(struct security *security);
/* No job may be running. */
void security_close(struct security **security);

/* `identity` is a reference for the callee, or NULL with ERROR_LOGIN. With security off, anyone gets one. */
typedef void login_done(void *context, struct identity *identity, const struct error *error);
/* Copies the credentials. `done` runs later, never from this call. */
struct login *security_login(struct security *security, const struct credentials *credentials,
                             login_done *done, void *context);
/* `done` will not run. */
void login_cancel(struct login **login);

/* Judged by the current files, so that a reload or a removed user reaches those who are logged in. */
bool security_allows(const struct security *security, const struct identity *identity,
                     enum permission permission, struct str address, struct str queue);

struct str identity_name(const struct identity *identity);
/* True if it proved who it is: false for guests, and with security off. */
bool identity_verified(const struct identity *identity);
void identity_unref(struct identity **identity);

#endif
