/* Slips in users and roles files that leave them valid, but somebody without a role. */
#include "base/utf.h"
#include "config/properties.h"
#include "security/realm.h"

#include <sys/stat.h>

#define WARNINGS_PER_FILE_MAX 20
#define NAME_SHOWN_BYTES_MAX 200

/* Of one file. */
struct audit {
    security_warning *warn;
    void *context;
    const char *path;
    size_t warnings;

    /* For a roles file. */
    const char *users_path;
    struct map users;   /* all to whom it can give a role */
    struct map secrets; /* of every users file, cut at commas as a list of names is */
    bool has_secrets;   /* it may be a users file, or have a line of one */
};

static bool same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;

    return a != NULL && b != NULL && stat(a, &first) == 0 && stat(b, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static bool take_name(struct str *list, struct str *name_r)
{
    while (list->len > 0) {
        str_cut(*list, STR(","), name_r, list);
        *name_r = str_trim(*name_r);
        if (name_r->len > 0)
            return true;
    }
    return false;
}

/* The spaces and marks that come along with text from a web page or a word processor. */
static bool is_invisible(uint32_t c)
{
    return c == 0xA0 || c == 0xAD || (c >= 0x2000 && c <= 0x200B) || c == 0x200E || c == 0x200F ||
           (c >= 0x2028 && c <= 0x202F) || c == 0x205F || c == 0x2060 || c == 0x3000 || c == 0xFEFF;
}

/* With `cut`, it ends at the first invisible character. Returns whether there is one. */
static bool put_name(struct buf *out, struct str name, bool cut)
{
    bool found = false;

    for (name = str_shorten(name, NAME_SHOWN_BYTES_MAX); name.len > 0 && !(cut && found);) {
        uint32_t c = utf8_take(&name);

        found |= is_invisible(c);
        if (is_invisible(c))
            buf_printf(out, "<U+%04X>", c);
        else
            utf8_put(out, c);
    }
    return found;
}

/* Takes over `text`. */
static void report(struct audit *audit, int line, char *text)
{
    char *whole = xasprintf("%s:%d: %s", audit->path, line,
                            audit->warnings < WARNINGS_PER_FILE_MAX ? text : "more warnings are left out");

    if (audit->warnings++ <= WARNINGS_PER_FILE_MAX)
        audit->warn(audit->context, whole);
    free(whole);
    free(text);
}

static void check_key(void *audit, struct str key, struct str value, int line)
{
    struct buf shown = {0};

    (void)value;
    /* Where the character was meant to end the key, a password follows it. */
    if (put_name(&shown, key, true))
        report(audit, line,
               xasprintf("'%.*s' has an invisible character, which counts as part of the name",
                         STR_ARG(buf_str(&shown))));
    buf_free(&shown);
}

static void look_for_secrets(void *context, struct str role, struct str members, int line)
{
    struct audit *audit = context;
    /* If the two files are swapped, the "passwords" are lists of this file's keys. */
    bool swapped = map_get(&audit->secrets, role) != NULL;
    struct str before;
    struct str after;

    (void)line;
    for (struct str name; take_name(&members, &name);) {
        if (map_get(&audit->users, name) == NULL)
            audit->has_secrets |= swapped || map_get(&audit->secrets, name) != NULL ||
                                  str_cut(name, STR("ENC("), &before, &after);
    }
}

static void report_stranger(struct audit *audit, struct str name, int line)
{
    struct buf shown = {0};

    if (audit->has_secrets) {
        report(
            audit, line,
            xasprintf("a name is not in %s; it is not shown, since it may be a password", audit->users_path));
        return;
    }
    put_name(&shown, name, false);
    report(audit, line,
           xasprintf("the user '%.*s' is not in %s", STR_ARG(buf_str(&shown)), audit->users_path));
    buf_free(&shown);
}

static void check_role(void *context, struct str role, struct str members, int line)
{
    struct audit *audit = context;

    check_key(audit, role, members, line);
    for (struct str name; take_name(&members, &name);) {
        if (map_get(&audit->users, name) == NULL)
            report_stranger(audit, name, line);
    }
}

static void add_users(struct audit *audit, const struct module *module)
{
    const struct account *account;

    if (module->kind == MODULE_GUEST) {
        map_put(&audit->users, module->guest_user, audit);
        return;
    }
    map_each (account, &module->accounts->users)
        map_put(&audit->users, account->name, audit);
}

static void add_secrets(struct audit *audit, const struct module *module)
{
    const struct account *account;

    map_each (account, &module->accounts->users) {
        for (struct str rest = account->secret, piece; take_name(&rest, &piece);)
            map_put(&audit->secrets, piece, audit);
    }
}

static void survey_domain(struct audit *audit, const struct domain *domain)
{
    for (size_t i = 0; i < domain->module_count; i++) {
        const struct module *module = &domain->modules[i];

        if (module->kind == MODULE_PROPERTIES)
            add_secrets(audit, module);
        if (!same_file(module->roles_path, audit->path))
            continue;
        /* A properties module also gives roles to those whom earlier modules recognise. */
        for (size_t j = 0; j < domain->module_count; j++) {
            if (j == i || (j < i && module->kind == MODULE_PROPERTIES) ||
                domain->modules[j].kind == MODULE_GUEST)
                add_users(audit, &domain->modules[j]);
        }
    }
}

static void audit_roles(struct audit *audit, const struct realm *realm, struct str text)
{
    for (const struct domain *domain = realm->domains; domain != NULL; domain = domain->next)
        survey_domain(audit, domain);
    properties_parse(text, look_for_secrets, audit);
    properties_parse(text, check_role, audit);
    map_free(&audit->users);
    map_free(&audit->secrets);
}

/* So that a file which several modules share is judged once. */
static const struct module *first_reader(const struct realm *realm, const char *path, bool roles)
{
    for (const struct domain *domain = realm->domains; domain != NULL; domain = domain->next) {
        for (size_t i = 0; i < domain->module_count; i++) {
            const struct module *module = &domain->modules[i];

            if (same_file(roles ? module->roles_path : module->users_path, path))
                return module;
        }
    }
    return NULL;
}

static void audit_file(struct audit audit, const struct realm *realm, const struct module *module, bool roles)
{
    struct buf text = {0};
    struct error error;

    audit.path = roles ? module->roles_path : module->users_path;
    audit.users_path = module->users_path;
    if (first_reader(realm, audit.path, roles) == module && security_read_file(audit.path, &text, &error)) {
        if (roles)
            audit_roles(&audit, realm, buf_str(&text));
        else
            properties_parse(buf_str(&text), check_key, &audit);
    }
    buf_free(&text);
}

void realm_audit(const struct realm *realm, security_warning *warn, void *context)
{
    struct audit audit = {.warn = warn, .context = context};

    for (const struct domain *domain = realm->domains; domain != NULL; domain = domain->next) {
        for (size_t i = 0; i < domain->module_count; i++) {
            audit_file(audit, realm, &domain->modules[i], false);
            audit_file(audit, realm, &domain->modules[i], true);
        }
    }
}
