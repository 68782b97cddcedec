#include "security/security.h"

#include "base/log.h"
#include "security/identity.h"
#include "security/throttle.h"

#include <inttypes.h>
#include <openssl/crypto.h>

#define FAILURE_LOG_PERIOD_MS 1000

struct security {
    struct runtime *runtime;
    struct config *config;
    struct realm *realm; /* NULL with security off */
    bool refreshed;      /* since security_refresh last said so */
    struct fingerprint key;
    struct throttle throttle;
    struct list logins;
    size_t login_count;
    int64_t next_log_ms;
    uint64_t unlogged_failures;
};

/* One users file's part in a login. The job works on copies, since the file may be read again meanwhile. */
struct trial {
    struct str secret; /* NULL for an unknown user */
    struct str decoy;
    bool matched;
};

struct login {
    struct list link;
    struct security *security;
    struct identity *identity;
    struct str host;
    struct str password;
    struct fingerprint fingerprint;
    struct turn turn;
    struct timer timer;
    struct job job;
    bool hashing;
    struct trial *trials;
    size_t trial_count;
    const char *refusal;
    login_done *done; /* NULL once it is cancelled */
    void *context;
};

static void login_free(struct login *login)
{
    throttle_leave(&login->turn);
    timer_stop(login->security->runtime, &login->timer);
    list_remove(&login->link);
    login->security->login_count--;
    for (size_t i = 0; i < login->trial_count; i++) {
        str_free(&login->trials[i].secret);
        str_free(&login->trials[i].decoy);
    }
    free(login->trials);
    OPENSSL_clear_free((void *)login->password.ptr, login->password.len);
    str_free(&login->host);
    identity_unref(&login->identity);
    free(login);
}

static void answer(struct timer *timer)
{
    struct login *login = CONTAINER_OF(timer, struct login, timer);
    struct identity *identity = NULL;
    struct error error = {0};
    login_done *done = login->done;
    void *context = login->context;

    if (login->refusal != NULL) {
        error_set(&error, ERROR_LOGIN, "%s", login->refusal);
    } else {
        identity = login->identity;
        login->identity = NULL;
    }
    login_free(login);
    done(context, identity, identity != NULL ? NULL : &error);
}

static void answer_after(struct login *login, int64_t delay_ms, const char *refusal)
{
    struct runtime *runtime = login->security->runtime;

    login->refusal = refusal;
    timer_start(runtime, &login->timer, runtime->now_ms + delay_ms, answer);
}

static void log_failure(const struct login *login)
{
    struct security *security = login->security;
    struct identity *identity = login->identity;

    if (security->runtime->now_ms < security->next_log_ms) {
        security->unlogged_failures++;
        return;
    }
    if (security->unlogged_failures > 0)
        log_warning("%" PRIu64 " more %s failed", security->unlogged_failures,
                    security->unlogged_failures == 1 ? "login has" : "logins have");
    log_warning("login from %s failed for user '%.*s'%s%s", login->host.ptr,
                STR_ARG(str_shorten(identity->user, 200)),
                identity->subject.len > 0 ? " with the certificate " : "", identity->subject.ptr);
    security->unlogged_failures = 0;
    security->next_log_ms = security->runtime->now_ms + FAILURE_LOG_PERIOD_MS;
}

static void conclude(struct login *login)
{
    struct verdict verdict = {.admitted = true, .name = login->identity->user};
    int64_t delay_ms = 0;

    if (login->security->realm != NULL)
        identity_judge(login->identity, login->security->realm, &verdict);
    if (verdict.admitted) {
        login->identity->name = str_dup(verdict.name);
        login->identity->verified = verdict.verified;
        throttle_count_success(&login->turn);
    } else {
        delay_ms = throttle_count_failure(&login->turn);
        log_failure(login);
    }
    throttle_leave(&login->turn);
    if (login->done == NULL)
        login_free(login);
    else
        answer_after(login, delay_ms, verdict.admitted ? NULL : "login failed: wrong user name or password");
}

static void hash_passwords(struct job *job)
{
    struct login *login = CONTAINER_OF(job, struct login, job);

    for (struct trial *trial = login->trials; trial < login->trials + login->trial_count; trial++) {
        trial->matched = trial->secret.ptr != NULL && password_matches(trial->secret, login->password);
        /* An unknown user, or one with a plain password, takes as long as the others. */
        if (!password_is_hash(trial->secret))
            (void)password_matches(trial->decoy, login->password);
    }
}

static const struct domain *login_domain(const struct login *login)
{
    return login->security->realm != NULL ? identity_domain(login->identity, login->security->realm) : NULL;
}

static struct account *account_in(const struct module *module, struct str user)
{
    return module->kind == MODULE_PROPERTIES ? map_get(&module->accounts->users, user) : NULL;
}

static void accept_proof(struct login *login, struct str secret)
{
    const struct domain *domain = login_domain(login);

    identity_add_proof(login->identity, secret);
    for (size_t i = 0; domain != NULL && i < domain->module_count; i++) {
        struct account *account = account_in(&domain->modules[i], login->identity->user);

        if (account != NULL && str_eq(account->secret, secret)) {
            account->fingerprint = login->fingerprint;
            account->has_fingerprint = true;
        }
    }
}

static void passwords_hashed(struct job *job)
{
    struct login *login = CONTAINER_OF(job, struct login, job);

    login->hashing = false;
    for (size_t i = 0; i < login->trial_count; i++) {
        if (login->trials[i].matched)
            accept_proof(login, login->trials[i].secret);
    }
    conclude(login);
}

static void plan_trial(struct login *login, const struct module *module)
{
    const struct account *account = account_in(module, login->identity->user);

    if (account != NULL && account->has_fingerprint &&
        fingerprint_equal(&account->fingerprint, &login->fingerprint)) {
        identity_add_proof(login->identity, account->secret);
        return;
    }
    login->trials = xrealloc(login->trials, (login->trial_count + 1) * sizeof(*login->trials));
    login->trials[login->trial_count++] = (struct trial){
        .secret = account != NULL ? str_dup(account->secret) : (struct str){0},
        .decoy = str_dup(module->accounts->decoy),
    };
}

static void log_slip(void *context, const char *text)
{
    (void)context;
    log_warning("%s", text);
}

static void refresh_realm(struct security *security)
{
    if (security->realm == NULL || !realm_refresh(security->realm))
        return;
    security->refreshed = true;
    realm_audit(security->realm, log_slip, NULL);
}

static void take_turn(struct turn *turn, bool granted)
{
    struct login *login = CONTAINER_OF(turn, struct login, turn);
    struct security *security = login->security;

    if (!granted) {
        answer_after(login, THROTTLE_DELAY_MAX_MS, "too many failed logins from this host; try again later");
        return;
    }
    /* So that a user who was just added can log in. */
    refresh_realm(security);
    const struct domain *domain = login_domain(login);

    for (size_t i = 0; domain != NULL && login->identity->user.len > 0 && i < domain->module_count; i++) {
        if (domain->modules[i].kind == MODULE_PROPERTIES)
            plan_trial(login, &domain->modules[i]);
    }
    if (login->trial_count == 0) {
        conclude(login);
        return;
    }
    login->hashing = true;
    login->job = (struct job){.work = hash_passwords, .done = passwords_hashed};
    security->runtime->submit(security->runtime, LANE_COMPUTE, &login->job);
}

struct login *security_login(struct security *security, const struct credentials *credentials,
                             login_done *done, void *context)
{
    struct login *login = xcalloc(1, sizeof(*login));

    login->security = security;
    login->done = done;
    login->context = context;
    list_append(&security->logins, &login->link);
    if (++security->login_count > LOGINS_PENDING_MAX && security->realm != NULL) {
        answer_after(login, 0, "too many logins are under way; try again later");
        return login;
    }
    login->identity = identity_create(credentials);
    if (security->realm == NULL) {
        answer_after(login, 0, NULL);
        return login;
    }
    if (credentials->user.len > CREDENTIAL_BYTES_MAX || credentials->password.len > CREDENTIAL_BYTES_MAX) {
        answer_after(login, 0, "login failed: a user name or a password may have 4096 bytes at most");
        return login;
    }
    login->host = str_dup(str_from(credentials->peer_host));
    login->password = str_dup(credentials->password);
    login->fingerprint = fingerprint_of(&security->key, credentials->password);
    struct fingerprint name = fingerprint_of(&security->key, credentials->user);

    memcpy(&login->turn.name, name.bytes, sizeof(login->turn.name));
    throttle_join(&security->throttle, &login->turn, login->host.ptr);
    return login;
}

void login_cancel(struct login **login)
{
    if (*login == NULL)
        return;
    /* A check that has begun runs on and is counted, so that hanging up does not make guesses cheaper. */
    if ((*login)->hashing)
        (*login)->done = NULL;
    else
        login_free(*login);
    *login = NULL;
}

bool security_check(const struct config *config, security_warning *warn, void *context, struct error *error)
{
    if (!config->security_enabled)
        return true;
    struct realm *realm = realm_load(config, error);
    bool good = realm != NULL;

    if (good)
        realm_audit(realm, warn, context);
    realm_free(&realm);
    return good;
}

struct security *security_open(struct runtime *runtime, struct config *config, struct error *error)
{
    struct security *security = xcalloc(1, sizeof(*security));

    security->runtime = runtime;
    list_init(&security->logins);
    fingerprint_make_key(&security->key);
    throttle_init(&security->throttle, runtime, take_turn);
    if (!security_reload(security, config, error))
        security_close(&security);
    return security;
}

bool security_reload(struct security *security, struct config *config, struct error *error)
{
    struct realm *realm = config->security_enabled ? realm_load(config, error) : NULL;
    struct config *former = security->config;

    if (config->security_enabled && realm == NULL)
        return false;
    if (realm != NULL)
        realm_audit(realm, log_slip, NULL);
    realm_free(&security->realm);
    security->realm = realm;
    security->config = config_ref(config);
    config_unref(&former);
    return true;
}

bool security_refresh(struct security *security)
{
    refresh_realm(security);
    bool changed = security->refreshed;

    security->refreshed = false;
    return changed;
}

void security_close(struct security **security)
{
    if (*security == NULL)
        return;
    list_each_safe (login, &(*security)->logins, struct login, link)
        login_free(login);
    throttle_free(&(*security)->throttle);
    realm_free(&(*security)->realm);
    config_unref(&(*security)->config);
    free(*security);
    *security = NULL;
}

bool security_allows(const struct security *security, const struct identity *identity,
                     enum permission permission, struct str address, struct str queue)
{
    struct verdict verdict;

    if (security->realm == NULL)
        return true;
    const struct security_setting *setting = config_security(security->config, address, queue);

    if (setting == NULL)
        return false;
    identity_judge(identity, security->realm, &verdict);
    for (size_t i = 0; i < setting->roles[permission].count; i++) {
        if (verdict_has_role(&verdict, setting->roles[permission].items[i]))
            return true;
    }
    return false;
}
