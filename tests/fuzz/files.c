/* broker.xml with its URLs and properties, and the files that say who may log in. */
#include "target.h"

#include "config/properties.h"
#include "security/realm.h"
#include "security/subject.h"

#include <errno.h>
#include <stdio.h>

static const struct offered_file *offered;

void files_offer(const struct offered_file *files)
{
    offered = files;
}

/* An input may name any path, so a target reads nothing but what it has offered. */
WRAP(FILE *, fopen, const char *path, const char *mode)
{
    if (offered == NULL || mode[0] != 'r')
        return REAL(fopen)(path, mode);
    for (const struct offered_file *file = offered; file->path != NULL; file++) {
        if (strcmp(file->path, path) == 0)
            return fmemopen((void *)file->content.ptr, file->content.len, "r");
    }
    errno = ENOENT;
    return NULL;
}

static void on_finding(void *context, enum finding_level level, const char *text)
{
    (void)context, (void)level;
    ASSERT(strchr(text, '\n') == NULL);
}

static void put_acceptor(struct buf *xml, struct str url)
{
    buf_put_str(xml, STR("<acceptors><acceptor name='a'><![CDATA["));
    buf_put_str(xml, url);
    buf_put_str(xml, STR("]]></acceptor></acceptors>"));
}

static void use_config(const struct config *config, struct str address)
{
    struct settings settings;

    config_resolve(config, address, &settings);
    config_resolve_exact(config, address, &settings);
    config_security(config, address, STR("queue"));
    for (size_t i = 0; i < config->acceptor_count; i++)
        touch(str_from(config->acceptors[i].host));
}

/* A letter for the kind of text, an address, a newline, and the text: an acceptor's URL, broker properties,
 * the same as JSON, what is inside <core>, or a whole broker.xml. */
void fuzz_config(struct str input)
{
    struct reader reader = reader_make(input);
    char kind = (char)read_u8(&reader);
    struct str text = read_rest(&reader);
    struct str address = take_part(&text, '\n');
    struct offered_file files[] = {{kind == 'j' ? "/nowhere/b.json" : "/nowhere/b.properties", text}, {0}};
    struct config_options options = {.properties = kind == 'p' || kind == 'j' ? files[0].path : NULL,
                                     .allow_unsupported = address.len % 2 == 0,
                                     .report = on_finding};
    struct buf xml = {0};

    buf_put_str(&xml, STR("<configuration xmlns='urn:activemq'><core xmlns='urn:activemq:core'>"));
    if (kind == 'c')
        buf_put_str(&xml, text);
    else
        put_acceptor(&xml, kind == 'u' ? text : STR("tcp://localhost:1?protocols=CORE"));
    buf_put_str(&xml, STR("</core></configuration>"));
    files_offer(files);
    struct config *config = config_parse(kind == 'x' ? text : buf_str(&xml), "/nowhere/broker.xml", &options);

    if (config != NULL) {
        use_config(config, address);
        config_unref(&config);
    }
    buf_free(&xml);
    str_free(&address);
}

static void try_login_config(struct str text)
{
    static const struct config config = {.etc_directory = "/nowhere", .instance_directory = "/nowhere"};
    struct domain domain = {.name = STR("activemq")};
    struct arena arena = {0};
    struct error error;

    login_config_parse(text, &config, &arena, &domain, &error);
    arena_free(&arena);
}

static void try_accounts(struct str users, struct str roles, struct str name, bool certificates)
{
    struct arena arena = {0};
    struct error error;
    struct offered_file files[] = {{"/nowhere/users", users}, {"/nowhere/roles", roles}, {0}};

    files_offer(files);
    struct accounts *accounts = accounts_load(files[0].path, files[1].path, certificates, &error);

    if (accounts == NULL)
        return;
    accounts_in_role(accounts, name, STR("admin"));
    accounts_by_subject(accounts, subject_normalise(name, &arena));
    accounts_free(&accounts);
    arena_free(&arena);
}

/* A letter for the kind of text, and then login.config; or else a users file, a roles file, and a name or a
 * certificate's subject, between NULs. */
void fuzz_login(struct str input)
{
    struct reader reader = reader_make(input);
    char kind = (char)read_u8(&reader);
    struct str rest = read_rest(&reader);

    if (kind == 'l') {
        try_login_config(rest);
        return;
    }
    struct str users = take_part(&rest, '\0');
    struct str roles = take_part(&rest, '\0');

    try_accounts(users, roles, rest, kind == 'c');
    str_free(&users);
    str_free(&roles);
}
