#include "security/identity.h"

#include "security/subject.h"

struct identity *identity_create(const struct credentials *credentials)
{
    struct identity *identity = xcalloc(1, sizeof(*identity));
    struct arena scratch = {0};

    identity->refs = 1;
    identity->domain = str_dup(str_from(credentials->domain));
    identity->user = str_dup(str_shorten(credentials->user, CREDENTIAL_BYTES_MAX));
    identity->subject = str_dup(subject_normalise(credentials->certificate_subject, &scratch));
    identity->gave_password = credentials->password.len > 0;
    arena_free(&scratch);
    return identity;
}

void identity_add_proof(struct identity *identity, struct str secret)
{
    identity->proofs = xrealloc(identity->proofs, (identity->proof_count + 1) * sizeof(*identity->proofs));
    identity->proofs[identity->proof_count++] = str_dup(secret);
}

struct str identity_name(const struct identity *identity)
{
    return identity->name.ptr != NULL ? identity->name : identity->user;
}

bool identity_verified(const struct identity *identity)
{
    return identity->verified;
}

void identity_unref(struct identity **identity)
{
    struct identity *dropped = *identity;

    *identity = NULL;
    if (dropped == NULL || --dropped->refs > 0)
        return;
    for (size_t i = 0; i < dropped->proof_count; i++)
        str_free(&dropped->proofs[i]);
    free(dropped->proofs);
    str_free(&dropped->domain);
    str_free(&dropped->user);
    str_free(&dropped->subject);
    str_free(&dropped->name);
    free(dropped);
}

const struct domain *identity_domain(const struct identity *identity, const struct realm *realm)
{
    if (identity->domain.len > 0)
        return realm_domain(realm, identity->domain);
    bool by_certificate = identity->subject.len > 0 && realm->certificate_domain != NULL;

    return realm_domain(realm, str_from(by_certificate ? realm->certificate_domain : realm->domain));
}

static struct str recognise(const struct identity *identity, const struct module *module)
{
    const struct account *account;

    if (module->kind == MODULE_GUEST)
        return module->guest_needs_no_password && identity->gave_password ? STR("") : module->guest_user;
    if (module->kind == MODULE_CERTIFICATE) {
        account = identity->subject.len > 0 ? accounts_by_subject(module->accounts, identity->subject) : NULL;
        return account != NULL ? account->name : STR("");
    }
    account = map_get(&module->accounts->users, identity->user);
    for (size_t i = 0; account != NULL && i < identity->proof_count; i++) {
        if (str_eq(identity->proofs[i], account->secret))
            return account->name;
    }
    return STR("");
}

void identity_judge(const struct identity *identity, const struct realm *realm, struct verdict *verdict_r)
{
    const struct domain *domain = identity_domain(identity, realm);

    *verdict_r = (struct verdict){.domain = domain};
    for (size_t i = 0; domain != NULL && i < domain->module_count; i++) {
        const struct module *module = &domain->modules[i];
        struct str name = recognise(identity, module);

        verdict_r->names[verdict_r->modules_run++] = name;
        if (name.len == 0 && (module->flag == FLAG_REQUIRED || module->flag == FLAG_REQUISITE)) {
            verdict_r->admitted = false;
            return;
        }
        if (name.len == 0)
            continue;
        verdict_r->admitted = true;
        if (!verdict_r->verified && (module->kind != MODULE_GUEST || verdict_r->name.len == 0)) {
            verdict_r->name = name;
            verdict_r->verified = module->kind != MODULE_GUEST;
        }
        if (module->flag == FLAG_SUFFICIENT)
            return;
    }
}

static bool module_gives_role(const struct verdict *verdict, size_t index, struct str role)
{
    const struct module *module = &verdict->domain->modules[index];

    if (module->kind == MODULE_GUEST)
        return verdict->names[index].len > 0 && str_eq(module->guest_role, role);
    /* As in Artemis, a properties module also gives roles to those whom earlier modules recognised. */
    for (size_t i = module->kind == MODULE_PROPERTIES ? 0 : index; i <= index; i++) {
        if (accounts_in_role(module->accounts, verdict->names[i], role))
            return true;
    }
    return false;
}

bool verdict_has_role(const struct verdict *verdict, struct str role)
{
    for (size_t i = 0; verdict->admitted && i < verdict->modules_run; i++) {
        if (module_gives_role(verdict, i, role))
            return true;
    }
    return false;
}
