/* A users file and its roles file. */
#ifndef SECURITY_ACCOUNTS_H
#define SECURITY_ACCOUNTS_H

#include "base/map.h"
#include "config/config.h"
#include "security/password.h"

#define SECURITY_FILE_BYTES_MAX (64 * MIB)

struct account {
    struct str name;
    struct str secret; /* a password, its hash, or a certificate's subject */
    /* Of the last password that matched, so that a crowd of clients needs one slow hash. */
    bool has_fingerprint;
    struct fingerprint fingerprint;
};

struct role {
    struct str name;
    struct map members; /* by name */
};

struct accounts {
    struct arena arena;
    struct map users;
    struct map roles;
    struct map subjects;
    struct subject_pattern *patterns;
    struct str decoy; /* a hash to spend time on for users who have none; empty if nobody has one */
};

struct accounts *accounts_load(const char *users_path, const char *roles_path, bool certificates,
                               struct error *error);
void accounts_free(struct accounts **accounts);

bool accounts_in_role(const struct accounts *accounts, struct str user, struct str role);
/* `subject` comes from subject_normalise. NULL if it is nobody's. */
const struct account *accounts_by_subject(const struct accounts *accounts, struct str subject);

/* A missing file gives ERROR_NOT_FOUND. */
bool security_read_file(const char *path, struct buf *text, struct error *error);

#endif
