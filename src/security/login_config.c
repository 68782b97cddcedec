/* JAAS's login.config: name { class flag option=value ...; ... }; */
#include "security/realm.h"

#include <ctype.h>

#define JAAS_PACKAGE "org.apache.activemq.artemis.spi.core.security.jaas."
#define OPTION_PREFIX "org.apache.activemq.jaas."

enum token {
    TOKEN_END = 0, /* punctuation stands for itself */
    TOKEN_TEXT = 't',
    TOKEN_UNCLOSED = '?',
};

struct parser {
    struct str rest;
    int line;
    int token;
    struct str text;
    const struct config *config;
    struct arena *arena;
    struct error *error;
};

/* The options that say where a module's files are. */
struct places {
    struct str base;
    struct str users;
    struct str roles;
};

static void advance(struct parser *parser, size_t count)
{
    for (size_t i = 0; i < count && i < parser->rest.len; i++)
        parser->line += parser->rest.ptr[i] == '\n';
    parser->rest = str_skip(parser->rest, count);
}

static void skip_blanks(struct parser *parser)
{
    struct str comment;
    struct str after;

    while (parser->rest.len > 0) {
        if (isspace((unsigned char)parser->rest.ptr[0])) {
            advance(parser, 1);
        } else if (str_starts(parser->rest, STR("//"))) {
            str_cut(parser->rest, STR("\n"), &comment, &after);
            advance(parser, comment.len);
        } else if (str_starts(parser->rest, STR("/*"))) {
            str_cut(str_skip(parser->rest, 2), STR("*/"), &comment, &after);
            advance(parser, comment.len + 4);
        } else {
            return;
        }
    }
}

static void take_quoted(struct parser *parser)
{
    struct str rest = parser->rest;
    struct buf text = {0};
    size_t at = 1;

    for (; at < rest.len && rest.ptr[at] != rest.ptr[0] && rest.ptr[at] != '\n'; at++) {
        if (rest.ptr[at] == '\\' && at + 1 < rest.len)
            at++;
        buf_put_u8(&text, (uint8_t)rest.ptr[at]);
    }
    parser->token = at < rest.len && rest.ptr[at] == rest.ptr[0] ? TOKEN_TEXT : TOKEN_UNCLOSED;
    parser->text = arena_str(parser->arena, buf_str(&text));
    buf_free(&text);
    advance(parser, at + (parser->token == TOKEN_TEXT));
}

static bool is_punctuation(char c)
{
    return c == '{' || c == '}' || c == ';' || c == '=';
}

static void next(struct parser *parser)
{
    skip_blanks(parser);
    struct str rest = parser->rest;
    size_t length = 1;

    if (rest.len == 0) {
        parser->token = TOKEN_END;
        return;
    }
    if (rest.ptr[0] == '"' || rest.ptr[0] == '\'') {
        take_quoted(parser);
        return;
    }
    parser->token = is_punctuation(rest.ptr[0]) ? rest.ptr[0] : TOKEN_TEXT;
    while (parser->token == TOKEN_TEXT && length < rest.len && !is_punctuation(rest.ptr[length]) &&
           !isspace((unsigned char)rest.ptr[length]))
        length++;
    parser->text = str_make(rest.ptr, length);
    advance(parser, length);
}

/* `text_r` may be NULL. */
static bool expect(struct parser *parser, int token, const char *what, struct str *text_r)
{
    if (parser->token == TOKEN_UNCLOSED)
        return error_set(parser->error, ERROR_INVALID, "the closing quote is missing");
    if (parser->token != token)
        return error_set(parser->error, ERROR_INVALID, "expected %s", what);
    if (text_r != NULL)
        *text_r = parser->text;
    next(parser);
    return true;
}

static bool put_variable(struct parser *parser, struct buf *out, struct str name)
{
    if (str_is(name, "artemis.instance"))
        buf_printf(out, "%s", parser->config->instance_directory);
    else if (str_is(name, "artemis.instance.etc"))
        buf_printf(out, "%s", parser->config->etc_directory);
    else if (str_is(name, "/") || str_is(name, "file.separator"))
        buf_put_u8(out, '/');
    else
        return error_set(parser->error, ERROR_UNSUPPORTED,
                         "${%.*s} is not known here; only artemis.instance and artemis.instance.etc are",
                         STR_ARG(name));
    return true;
}

static bool expand(struct parser *parser, struct str text, struct str *expanded_r)
{
    struct buf out = {0};
    struct str piece;
    bool known = true;

    while (known && str_cut(text, STR("${"), &piece, &text)) {
        buf_put_str(&out, piece);
        str_cut(text, STR("}"), &piece, &text);
        known = put_variable(parser, &out, piece);
    }
    buf_put_str(&out, piece);
    *expanded_r = arena_str(parser->arena, buf_str(&out));
    buf_free(&out);
    return known;
}

static bool apply_option(struct parser *parser, struct module *module, struct places *places, struct str name,
                         struct str value)
{
    bool certificates = module->kind == MODULE_CERTIFICATE;

    if (str_is(name, "reload"))
        module->reload = str_is_nocase(value, "true");
    else if (str_is(name, "credentialsInvalidate"))
        module->guest_needs_no_password = str_is_nocase(value, "true");
    else if (str_is(name, "baseDir"))
        return expand(parser, value, &places->base);
    else if (str_is(name, certificates ? OPTION_PREFIX "textfiledn.user" : OPTION_PREFIX "properties.user"))
        return expand(parser, value, &places->users);
    else if (str_is(name, certificates ? OPTION_PREFIX "textfiledn.role" : OPTION_PREFIX "properties.role"))
        return expand(parser, value, &places->roles);
    else if (str_is(name, OPTION_PREFIX "guest.user"))
        return expand(parser, value, &module->guest_user);
    else if (str_is(name, OPTION_PREFIX "guest.role"))
        return expand(parser, value, &module->guest_role);
    else if (str_is(name, OPTION_PREFIX "properties.password.codec"))
        return error_set(parser->error, ERROR_UNSUPPORTED, "a password codec (%.*s) is not supported",
                         STR_ARG(value));
    return true;
}

static struct str join_path(struct parser *parser, struct str directory, struct str name)
{
    struct buf path = {0};

    if (name.len == 0)
        return directory;
    if (name.ptr[0] == '/')
        return name;
    buf_printf(&path, "%.*s/%.*s", STR_ARG(directory), STR_ARG(name));
    struct str joined = arena_str(parser->arena, buf_str(&path));

    buf_free(&path);
    return joined;
}

static void set_paths(struct parser *parser, struct module *module, const struct places *places)
{
    const struct config *config = parser->config;
    struct str base = places->base.len > 0
                          ? join_path(parser, str_from(config->instance_directory), places->base)
                          : str_from(config->etc_directory);

    if (module->kind == MODULE_GUEST)
        return;
    module->users_path = join_path(parser, base, places->users.len > 0 ? places->users : STR("user")).ptr;
    module->roles_path = join_path(parser, base, places->roles.len > 0 ? places->roles : STR("role")).ptr;
}

static bool parse_class(struct parser *parser, struct module *module)
{
    static const char *const classes[] = {
        [MODULE_PROPERTIES] = JAAS_PACKAGE "PropertiesLoginModule",
        [MODULE_GUEST] = JAAS_PACKAGE "GuestLoginModule",
        [MODULE_CERTIFICATE] = JAAS_PACKAGE "TextFileCertificateLoginModule",
    };

    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (str_is(parser->text, classes[i])) {
            module->kind = (enum module_kind)i;
            return true;
        }
    }
    return error_set(parser->error, ERROR_UNSUPPORTED,
                     "the login module %.*s is not supported; those that are: PropertiesLoginModule, "
                     "GuestLoginModule and TextFileCertificateLoginModule",
                     STR_ARG(parser->text));
}

static bool parse_flag(struct parser *parser, struct module *module)
{
    static const char *const flags[] = {"required", "requisite", "sufficient", "optional"};

    for (size_t i = 0; i < COUNT_OF(flags) && parser->token == TOKEN_TEXT; i++) {
        if (str_is_nocase(parser->text, flags[i])) {
            module->flag = (enum module_flag)i;
            next(parser);
            return true;
        }
    }
    return error_set(parser->error, ERROR_INVALID, "expected required, requisite, sufficient or optional");
}

/* `domain` is NULL in an entry that is not wanted. */
static bool parse_module(struct parser *parser, struct domain *domain)
{
    struct module module = {.guest_user = STR("guest"), .guest_role = STR("guests")};
    struct places places = {0};
    struct str name = {0};
    struct str value = {0};

    if (domain != NULL && !parse_class(parser, &module))
        return false;
    next(parser);
    if (!parse_flag(parser, &module))
        return false;
    while (parser->token != ';') {
        if (!expect(parser, TOKEN_TEXT, "an option or ;", &name) ||
            !expect(parser, '=', "= after an option", NULL) ||
            !expect(parser, TOKEN_TEXT, "a value", &value) ||
            (domain != NULL && !apply_option(parser, &module, &places, name, value)))
            return false;
    }
    next(parser);
    if (domain == NULL)
        return true;
    if (domain->module_count == DOMAIN_MODULES_MAX)
        return error_set(parser->error, ERROR_LIMIT, "an entry may have %d modules at most",
                         DOMAIN_MODULES_MAX);
    set_paths(parser, &module, &places);
    domain->modules[domain->module_count++] = module;
    return true;
}

static bool parse_entry(struct parser *parser, struct domain *domain)
{
    struct str name = {0};

    if (!expect(parser, TOKEN_TEXT, "the name of an entry", &name) || !expect(parser, '{', "{", NULL))
        return false;
    bool wanted = str_eq(name, domain->name);

    if (wanted && domain->module_count > 0)
        return error_set(parser->error, ERROR_INVALID, "a second entry is named %.*s", STR_ARG(name));
    while (parser->token == TOKEN_TEXT) {
        if (!parse_module(parser, wanted ? domain : NULL))
            return false;
    }
    return expect(parser, '}', "a login module or }", NULL) && expect(parser, ';', "; after }", NULL);
}

bool login_config_parse(struct str text, const struct config *config, struct arena *arena,
                        struct domain *domain, struct error *error)
{
    struct parser parser = {.rest = text, .line = 1, .config = config, .arena = arena, .error = error};

    if (str_starts(text, STR("\xEF\xBB\xBF")))
        advance(&parser, 3);
    next(&parser);
    while (parser.token != TOKEN_END) {
        if (!parse_entry(&parser, domain))
            return error_wrap(error, "line %d", parser.line);
    }
    return domain->module_count > 0 ||
           error_set(error, ERROR_INVALID, "no entry named %.*s has a login module", STR_ARG(domain->name));
}
