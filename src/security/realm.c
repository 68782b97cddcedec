#include "security/realm.h"

#include "base/log.h"
#include "base/random.h"

#include <libxml/parser.h>
#include <sys/stat.h>

#define DEFAULT_DOMAIN "activemq"

static const char *attribute(struct realm *realm, xmlNode *element, const char *name, const char *fallback)
{
    xmlChar *value = xmlGetProp(element, (const xmlChar *)name);
    struct str text = str_trim(str_from((const char *)value));
    const char *copy = text.len > 0 ? arena_str(&realm->arena, text).ptr : fallback;

    xmlFree(value);
    return copy;
}

static bool read_bootstrap_element(struct realm *realm, xmlNode *element, struct error *error)
{
    struct str name = str_from((const char *)element->name);

    if (str_is(name, "security-manager"))
        return error_set(error, ERROR_UNSUPPORTED, "line %ld: the security manager %s is not supported",
                         xmlGetLineNo(element), attribute(realm, element, "class-name", ""));
    if (str_is(name, "jaas-security")) {
        realm->domain = attribute(realm, element, "domain", DEFAULT_DOMAIN);
        realm->certificate_domain = attribute(realm, element, "certificate-domain", NULL);
    }
    return true;
}

static bool parse_bootstrap(struct realm *realm, struct str text, struct error *error)
{
    xmlDoc *document = xmlReadMemory(text.ptr, (int)text.len, NULL, NULL,
                                     XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
    bool good = true;

    if (document == NULL)
        return error_set(error, ERROR_INVALID, "it is not well-formed XML");
    for (xmlNode *element = xmlFirstElementChild(xmlDocGetRootElement(document)); element != NULL && good;
         element = xmlNextElementSibling(element))
        good = read_bootstrap_element(realm, element, error);
    xmlFreeDoc(document);
    return good;
}

/* The file is optional. */
static bool read_bootstrap(struct realm *realm, const struct config *config, struct error *error)
{
    char *path = xasprintf("%s/bootstrap.xml", config->etc_directory);
    struct buf text = {0};
    bool good;

    if (security_read_file(path, &text, error))
        good = parse_bootstrap(realm, buf_str(&text), error) || error_wrap(error, "%s", path);
    else
        good = error->code == ERROR_NOT_FOUND;
    buf_free(&text);
    free(path);
    return good;
}

static uint64_t file_stamp(uint64_t stamp, const char *path)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return random_mix(stamp + 1);
    const uint64_t facts[] = {status.st_ino, (uint64_t)status.st_size, (uint64_t)status.st_ctim.tv_sec,
                              (uint64_t)status.st_ctim.tv_nsec};

    for (size_t i = 0; i < COUNT_OF(facts); i++)
        stamp = random_mix(stamp ^ facts[i]);
    return stamp;
}

static uint64_t module_stamp(const struct module *module)
{
    return file_stamp(file_stamp(0, module->users_path), module->roles_path);
}

static bool load_accounts(struct module *module, struct error *error)
{
    module->stamp = module_stamp(module);
    struct accounts *accounts =
        accounts_load(module->users_path, module->roles_path, module->kind == MODULE_CERTIFICATE, error);

    if (accounts == NULL)
        return false;
    accounts_free(&module->accounts);
    module->accounts = accounts;
    return true;
}

static bool add_domain(struct realm *realm, const char *name, struct str text, const struct config *config,
                       struct error *error)
{
    if (name == NULL || realm_domain(realm, str_from(name)) != NULL)
        return true;
    struct domain *domain = arena_alloc(&realm->arena, sizeof(*domain));

    domain->name = arena_str(&realm->arena, str_from(name));
    domain->next = realm->domains;
    realm->domains = domain;
    return login_config_parse(text, config, &realm->arena, domain, error);
}

static bool read_login_config(struct realm *realm, const struct config *config, struct error *error)
{
    char *path = xasprintf("%s/login.config", config->etc_directory);
    struct buf text = {0};
    bool good = security_read_file(path, &text, error);

    if (good) {
        good = add_domain(realm, realm->domain, buf_str(&text), config, error) &&
               add_domain(realm, realm->certificate_domain, buf_str(&text), config, error);
        for (size_t i = 0; i < config->acceptor_count && good; i++)
            good = add_domain(realm, config->acceptors[i].security_domain, buf_str(&text), config, error);
        if (!good)
            error_wrap(error, "%s", path);
    } else if (error->code == ERROR_NOT_FOUND) {
        error_set(error, ERROR_NOT_FOUND,
                  "security is on, but %s is missing: make an instance with `reprise create`, or set "
                  "security-enabled to false",
                  path);
    }
    buf_free(&text);
    free(path);
    return good;
}

struct realm *realm_load(const struct config *config, struct error *error)
{
    struct realm *realm = xcalloc(1, sizeof(*realm));

    realm->domain = DEFAULT_DOMAIN;
    bool good = read_bootstrap(realm, config, error) && read_login_config(realm, config, error);

    for (struct domain *domain = realm->domains; domain != NULL; domain = domain->next) {
        for (size_t i = 0; i < domain->module_count && good; i++)
            good = domain->modules[i].kind == MODULE_GUEST || load_accounts(&domain->modules[i], error);
    }
    if (!good)
        realm_free(&realm);
    return realm;
}

bool realm_refresh(struct realm *realm)
{
    struct error error;
    bool changed = false;

    for (struct domain *domain = realm->domains; domain != NULL; domain = domain->next) {
        for (struct module *module = domain->modules; module < domain->modules + domain->module_count;
             module++) {
            if (module->kind == MODULE_GUEST || !module->reload || module->stamp == module_stamp(module))
                continue;
            if (load_accounts(module, &error)) {
                log_info("read %s and %s again", module->users_path, module->roles_path);
                changed = true;
            } else {
                log_error("%s; the former users and roles stay in force", error.text);
            }
        }
    }
    return changed;
}

void realm_free(struct realm **realm)
{
    if (*realm == NULL)
        return;
    for (struct domain *domain = (*realm)->domains; domain != NULL; domain = domain->next) {
        for (size_t i = 0; i < domain->module_count; i++)
            accounts_free(&domain->modules[i].accounts);
    }
    arena_free(&(*realm)->arena);
    free(*realm);
    *realm = NULL;
}

const struct domain *realm_domain(const struct realm *realm, struct str name)
{
    const struct domain *domain = realm->domains;

    while (domain != NULL && !str_eq(domain->name, name))
        domain = domain->next;
    return domain;
}
