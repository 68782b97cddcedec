/* What a client has shown, and what the login modules make of it. An identity keeps the evidence rather than
 * the roles, so that each decision follows the files as they are then. */
#ifndef SECURITY_IDENTITY_H
#define SECURITY_IDENTITY_H

#include "security/realm.h"
#include "security/security.h"

struct identity {
    uint32_t refs;
    struct str domain; /* empty for the broker's own */
    struct str user;   /* as given */
    struct str subject;
    bool gave_password;
    struct str *proofs; /* the stored secrets that its password matched */
    size_t proof_count;

    struct str name; /* as the modules named it at login */
    bool verified;
};

struct verdict {
    bool admitted;
    bool verified;
    struct str name;
    const struct domain *domain;
    size_t modules_run;
    struct str names[DOMAIN_MODULES_MAX]; /* whom each module recognised; empty for nobody */
};

struct identity *identity_create(const struct credentials *credentials);
void identity_add_proof(struct identity *identity, struct str secret);
/* NULL if the realm has no such entry. */
const struct domain *identity_domain(const struct identity *identity, const struct realm *realm);
/* Runs the modules under their JAAS flags. The verdict points into the realm. */
void identity_judge(const struct identity *identity, const struct realm *realm, struct verdict *verdict_r);
bool verdict_has_role(const struct verdict *verdict, struct str role);

#endif
