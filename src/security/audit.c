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
    struct map users; /* all to whom it can give a role */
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

static struct str visible_start(struct str name)
{
    size_t length = 0;

    for (struct str rest = name; rest.len > 0 && !is_invisible(utf8_take(&rest));)
        length = name.len - rest.len;
    return str_make(name.ptr, length);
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
    /* Where the character was meant to end the key, a password follows it. */
    struct str shown = visible_start(key);
    struct str rest = str_skip(key, shown.len);

    (void)value;
    if (rest.len > 0)
        report(audit, line,
               xasprintf("'%.*s<U+%04X>' has an invisible character, which counts as part of the name",
                         STR_ARG(str_shorten(shown, NAME_SHOWN_BYTES_MAX)), utf8_take(&rest)));
}

/* By its place, since a line that was meant for the users file has a password there. */
static void report_stranger(struct audit *audit, struct str name, int place, int line)
{
    report(audit, line,
           xasprintf("user %d of this role is not in %s; %s", place, audit->users_path,
                     visible_start(name).len < name.len ? "it has an invisible character" : "case counts"));
}

static void check_role(void *context, struct str role, struct str members, int line)
{
    struct audit *audit = context;
    struct str name;

    check_key(audit, role, members, line);
    for (int place = 1; take_name(&members, &name); place++) {
        if (map_get(&audit->users, name) == NULL)
            report_stranger(audit, name, place, line);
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

static void survey_domain(struct audit *audit, const struct domain *domain)
{
    for (size_t i = 0; i < domain->module_count; i++) {
        const struct module *module = &domain->modules[i];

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
    properties_parse(text, check_role, audit);
    map_free(&audit->users);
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
