/* login.config and the files that it names, as read at one time. */
#ifndef SECURITY_REALM_H
#define SECURITY_REALM_H

#include "security/accounts.h"
#include "security/security.h"

enum module_kind {
    MODULE_PROPERTIES,
    MODULE_GUEST,
    MODULE_CERTIFICATE,
};

enum module_flag {
    FLAG_REQUIRED,
    FLAG_REQUISITE,
    FLAG_SUFFICIENT,
    FLAG_OPTIONAL,
};

#define DOMAIN_MODULES_MAX 16

struct module {
    enum module_kind kind;
    enum module_flag flag;

    const char *users_path; /* NULL for the guest module */
    const char *roles_path;
    bool reload;
    struct accounts *accounts;
    uint64_t stamp; /* of the two files, when they were last tried */

    struct str guest_user;
    struct str guest_role;
    bool guest_needs_no_password;
};

/* An entry of login.config. */
struct domain {
    struct domain *next;
    struct str name;
    struct module modules[DOMAIN_MODULES_MAX];
    size_t module_count;
};

struct realm {
    struct arena arena;
    struct domain *domains;         /* only those in use */
    const char *domain;             /* the broker's own */
    const char *certificate_domain; /* for clients with a certificate; may be NULL */
};

/* A missing file gives ERROR_NOT_FOUND, and a module that we lack ERROR_UNSUPPORTED. */
struct realm *realm_load(const struct config *config, struct error *error);
/* True if a file was read again. One that has become unreadable is logged, and its former content stays. */
bool realm_refresh(struct realm *realm);
/* Warns of names in roles files that are nobody's, and of invisible characters in keys. */
void realm_audit(const struct realm *realm, security_warning *warn, void *context);
void realm_free(struct realm **realm);
const struct domain *realm_domain(const struct realm *realm, struct str name);

/* Reads the entry `domain->name` from the text of login.config. Other entries need only be well-formed. */
bool login_config_parse(struct str text, const struct config *config, struct arena *arena,
                        struct domain *domain, struct error *error);

#endif
