#include "security/accounts.h"

#include "config/properties.h"
#include "security/subject.h"

#include <errno.h>
#include <stdio.h>

struct subject_pattern {
    struct subject_pattern *next;
    const struct account *account;
    regex_t regex;
};

struct loading {
    struct accounts *accounts;
    bool certificates;
    bool failed;
    struct error *error;
};

bool security_read_file(const char *path, struct buf *text, struct error *error)
{
    FILE *file = fopen(path, "rbe");
    size_t count;

    if (file == NULL)
        return error_set(error, errno == ENOENT ? ERROR_NOT_FOUND : ERROR_IO, "%s: %s", path,
                         strerror(errno));
    do {
        count = fread(buf_reserve(text, 64 * KIB), 1, 64 * KIB, file);
        text->len += count;
    } while (count == 64 * KIB && text->len <= SECURITY_FILE_BYTES_MAX);
    int failure = ferror(file) ? errno : 0;

    fclose(file);
    if (failure != 0)
        return error_set(error, ERROR_IO, "%s: %s", path, strerror(failure));
    return text->len <= SECURITY_FILE_BYTES_MAX ||
           error_set(error, ERROR_LIMIT, "%s: larger than 64 MiB", path);
}

static bool add_subject(struct accounts *accounts, struct account *account, struct error *error)
{
    struct str text = str_trim(account->secret);

    if (text.len < 2 || text.ptr[0] != '/' || text.ptr[text.len - 1] != '/') {
        account->secret = subject_normalise(text, &accounts->arena);
        map_put(&accounts->subjects, account->secret, account);
        return true;
    }
    struct subject_pattern *pattern = arena_alloc(&accounts->arena, sizeof(*pattern));

    if (!subject_compile(str_make(text.ptr + 1, text.len - 2), &pattern->regex, error))
        return false;
    pattern->account = account;
    pattern->next = accounts->patterns;
    accounts->patterns = pattern;
    return true;
}

static bool add_password(struct accounts *accounts, const struct account *account, struct error *error)
{
    if (!password_is_hash(account->secret))
        return true;
    if (accounts->decoy.len == 0)
        accounts->decoy = account->secret;
    return password_hash_valid(account->secret) ||
           error_set(error, ERROR_INVALID, "expected ENC(iterations:salt:hash)");
}

static void add_user(void *context, struct str key, struct str value, int line)
{
    struct loading *loading = context;
    struct accounts *accounts = loading->accounts;

    if (loading->failed)
        return;
    struct account *account = arena_alloc(&accounts->arena, sizeof(*account));

    account->name = arena_str(&accounts->arena, key);
    account->secret = arena_str(&accounts->arena, value);
    map_put(&accounts->users, account->name, account);
    loading->failed = !(loading->certificates ? add_subject(accounts, account, loading->error)
                                              : add_password(accounts, account, loading->error));
    if (loading->failed)
        error_wrap(loading->error, "line %d: user %.*s", line, STR_ARG(key));
}

static void add_role(void *context, struct str key, struct str value, int line)
{
    struct accounts *accounts = context;
    struct role *role = map_get(&accounts->roles, key);
    struct str rest = arena_str(&accounts->arena, value);
    struct str user;

    (void)line;
    /* As in any properties file, a later line replaces an earlier one. */
    if (role != NULL)
        map_free(&role->members);
    role = arena_alloc(&accounts->arena, sizeof(*role));
    role->name = arena_str(&accounts->arena, key);
    map_put(&accounts->roles, role->name, role);
    while (rest.len > 0) {
        str_cut(rest, STR(","), &user, &rest);
        if (str_trim(user).len > 0)
            map_put(&role->members, str_trim(user), role);
    }
}

/* Errors name a line of the users file. */
static struct accounts *accounts_parse(struct str users, struct str roles, bool certificates,
                                       struct error *error)
{
    struct accounts *accounts = xcalloc(1, sizeof(*accounts));
    struct loading loading = {.accounts = accounts, .certificates = certificates, .error = error};

    properties_parse(users, add_user, &loading);
    properties_parse(roles, add_role, accounts);
    if (loading.failed)
        accounts_free(&accounts);
    return accounts;
}

struct accounts *accounts_load(const char *users_path, const char *roles_path, bool certificates,
                               struct error *error)
{
    struct accounts *accounts = NULL;
    struct buf users = {0};
    struct buf roles = {0};

    if (security_read_file(users_path, &users, error) && security_read_file(roles_path, &roles, error)) {
        accounts = accounts_parse(buf_str(&users), buf_str(&roles), certificates, error);
        if (accounts == NULL)
            error_wrap(error, "%s", users_path);
    }
    buf_free(&users);
    buf_free(&roles);
    return accounts;
}

void accounts_free(struct accounts **accounts)
{
    struct role *role;

    if (*accounts == NULL)
        return;
    map_each (role, &(*accounts)->roles)
        map_free(&role->members);
    for (struct subject_pattern *pattern = (*accounts)->patterns; pattern != NULL; pattern = pattern->next)
        regfree(&pattern->regex);
    map_free(&(*accounts)->users);
    map_free(&(*accounts)->roles);
    map_free(&(*accounts)->subjects);
    arena_free(&(*accounts)->arena);
    free(*accounts);
    *accounts = NULL;
}

bool accounts_in_role(const struct accounts *accounts, struct str user, struct str role)
{
    const struct role *found = map_get(&accounts->roles, role);

    return found != NULL && map_get(&found->members, user) != NULL;
}

/* False once a later line has replaced it. */
static bool is_current(const struct accounts *accounts, const struct account *account)
{
    return account != NULL && map_get(&accounts->users, account->name) == account;
}

const struct account *accounts_by_subject(const struct accounts *accounts, struct str subject)
{
    const struct account *found = map_get(&accounts->subjects, subject);

    if (is_current(accounts, found))
        return found;
    found = NULL;
    /* The list runs backwards, so the last match is the file's first. */
    for (const struct subject_pattern *pattern = accounts->patterns; pattern != NULL;
         pattern = pattern->next) {
        if (is_current(accounts, pattern->account) && subject_matches(&pattern->regex, subject))
            found = pattern->account;
    }
    return found;
}
