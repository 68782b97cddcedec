/* Where the broker listens: the acceptors' URLs and the management port. */
#include "config/loader.h"

#include <ctype.h>

#define ALL_PROTOCOLS (PROTOCOL_CORE | PROTOCOL_AMQP | PROTOCOL_STOMP | PROTOCOL_OPENWIRE)

static struct str without_spaces(struct loader *loader, struct str text)
{
    char *out = arena_alloc(loader->arena, text.len + 1);
    size_t count = 0;

    for (size_t i = 0; i < text.len; i++) {
        if (!isspace((unsigned char)text.ptr[i]))
            out[count++] = text.ptr[i];
    }
    return str_make(out, count);
}

/* As Java's URLDecoder, for which '+' is a space. */
static struct str url_decode(struct loader *loader, struct str text)
{
    char *out = arena_alloc(loader->arena, text.len + 1);
    size_t count = 0;

    for (size_t i = 0; i < text.len; i++) {
        const char *at = text.ptr + i;

        if (*at == '%' && i + 2 < text.len && isxdigit((unsigned char)at[1]) &&
            isxdigit((unsigned char)at[2])) {
            out[count++] = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            i += 2;
        } else {
            out[count++] = (char)(*at == '+' ? ' ' : *at);
        }
    }
    return str_from(out);
}

static void add_parameter(struct loader *loader, struct node *url, struct str name, struct str value)
{
    node_add(loader->arena, url, loader_format(loader, "?%.*s", STR_ARG(name)))->text =
        url_decode(loader, value);
}

static void parse_authority(struct loader *loader, struct node *url, struct str authority)
{
    struct str host;
    struct str port;

    str_cut(authority, STR("/"), &authority, &port);
    if (str_starts(authority, STR("["))) {
        str_cut(str_skip(authority, 1), STR("]"), &host, &port);
        port = str_skip(port, str_starts(port, STR(":")));
    } else {
        str_cut(authority, STR(":"), &host, &port);
    }
    add_parameter(loader, url, STR("host"), host);
    if (port.len > 0)
        add_parameter(loader, url, STR("port"), port);
}

/* A node whose children are the URL's parameters. NULL if no socket is meant. */
static struct node *parse_url(struct loader *loader, struct node *acceptor)
{
    struct node *url = node_add(loader->arena, NULL, "URL");
    struct str text = without_spaces(loader, acceptor->text);
    struct str authority;

    if (str_starts(text, STR("vm://")))
        return NULL;
    if (!str_starts(text, STR("tcp://"))) {
        loader_report(loader, FINDING_ERROR, acceptor, "must hold a URL such as tcp://localhost:61616");
        return NULL;
    }
    url->file = acceptor->file;
    url->line = acceptor->line;
    url->parent = acceptor; /* for findings only: the acceptor does not list it as a child */
    str_cut(str_skip(text, strlen("tcp://")), STR("?"), &authority, &text);
    parse_authority(loader, url, authority);
    while (text.len > 0) {
        struct str pair = str_make(text.ptr, strcspn(text.ptr, ";&"));
        struct str name;
        struct str value;

        text = str_skip(text, pair.len + 1);
        str_cut(pair, STR("="), &name, &value);
        if (name.len > 0)
            add_parameter(loader, url, name, value);
    }
    judge(loader, url, rules_acceptor_url);
    return url;
}

static unsigned load_protocols(struct loader *loader, const struct node *acceptor, const struct node *url)
{
    static const struct choice choices[] = {{"CORE", PROTOCOL_CORE},
                                            {"AMQP", PROTOCOL_AMQP},
                                            {"STOMP", PROTOCOL_STOMP},
                                            {"OPENWIRE", PROTOCOL_OPENWIRE},
                                            {"MQTT", 0},
                                            {"HORNETQ", 0},
                                            {0}};
    static const struct rule rule = APPLIED("?protocols", CHOICE(choices));
    struct names names = names_split(node_text(url, "?protocols"), loader->arena);
    unsigned protocols = names.count == 0 ? ALL_PROTOCOLS : 0;
    struct buf missing = {0};
    struct error error;

    for (size_t i = 0; i < names.count; i++) {
        struct node name = {.text = names.items[i]};

        if (!rule_parse(&rule, &name, &error))
            loader_report(loader, FINDING_WARNING, acceptor, "the protocol %s", error.text);
        else if (name.integer == 0)
            buf_printf(&missing, "%s%s", missing.len > 0 ? " and " : "", name.text.ptr);
        protocols |= (unsigned)name.integer;
    }
    if (missing.len > 0)
        loader_report(loader, FINDING_WARNING, acceptor, "unsupported: %.*s clients cannot connect%s",
                      STR_ARG(buf_str(&missing)), protocols == 0 ? ", so this port stays closed" : "");
    buf_free(&missing);
    return protocols;
}

/* The last of each name wins, and lookups take the first, so they are listed backwards. */
static struct props list_parameters(struct loader *loader, const struct node *url)
{
    size_t count = node_count(url);
    struct property *items = arena_alloc(loader->arena, count * sizeof(*items));
    size_t at = count;

    node_each (node, url)
        items[--at] = (struct property){str_from(node->name + 1), value_string(node->text)};
    return (struct props){items, count};
}

static void finish_tls(struct loader *loader, struct tls_config *tls, const struct node *key_password,
                       const struct node *trust_password)
{
    const char *etc = loader->config->etc_directory;

    if (!tls->enabled)
        return;
    if (tls->key_store_path != NULL)
        tls->key_store_path = loader_locate(loader, etc, tls->key_store_path);
    if (tls->trust_store_path != NULL)
        tls->trust_store_path = loader_locate(loader, etc, tls->trust_store_path);
    tls->key_store_password = mask_remove(loader, key_password);
    tls->trust_store_password = mask_remove(loader, trust_password);
}

/* False if it is not to be opened. */
static bool load_acceptor(struct loader *loader, struct node *node, struct acceptor_config *acceptor)
{
    const struct node *url = parse_url(loader, node);
    const struct node *auto_start = node_child(url, "?autoStart");

    if (url == NULL)
        return false;
    *acceptor = (struct acceptor_config){.name = node_text(node, "@name").ptr, .url = node->text.ptr};
    rules_fill(rules_acceptor_url, url, acceptor, loader->arena);
    if (acceptor->name[0] == '\0')
        acceptor->name = loader_format(loader, "acceptor-%zu", loader->config->acceptor_count + 1);
    acceptor->handshake_timeout_ms *= 1000;
    acceptor->protocols = load_protocols(loader, node, url);
    acceptor->parameters = list_parameters(loader, url);
    if (auto_start != NULL && !auto_start->integer) {
        loader_report(loader, FINDING_NOTE, node, "autoStart is false, so this port stays closed");
        return false;
    }
    if (acceptor->protocols == 0)
        return false;
    finish_tls(loader, &acceptor->tls, node_child(url, "?keyStorePassword"),
               node_child(url, "?trustStorePassword"));
    if (acceptor->tls.enabled && acceptor->tls.key_store_path == NULL)
        loader_report(loader, FINDING_ERROR, node, "sslEnabled needs a keyStorePath");
    if (!acceptor->tls.enabled && (acceptor->tls.key_store_path != NULL || acceptor->tls.need_client_auth))
        loader_report(loader, FINDING_WARNING, node, "without sslEnabled=true this port is not encrypted");
    return true;
}

static void check_unique(struct loader *loader, struct map *taken, struct node *node, const char *what)
{
    const struct node *earlier = map_get(taken, str_from(what));

    if (earlier != NULL)
        loader_report(loader, FINDING_ERROR, node, "%s is taken by the acceptor at %s:%d", what,
                      earlier->file, earlier->line);
    map_put(taken, str_from(what), node);
}

static void check_exposure(struct loader *loader, const struct node *node, const char *host)
{
    bool loopback =
        strcmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 || strncmp(host, "127.", 4) == 0;

    if (!loader->config->security_enabled && !loopback)
        loader_report(loader, FINDING_WARNING, node,
                      "security is off, so anyone who can reach %s may read and delete every message", host);
}

static struct names collect(struct loader *loader, const struct node *parent, const char *name)
{
    struct str *items = arena_alloc(loader->arena, node_count(parent) * sizeof(*items));
    size_t count = 0;

    node_each (node, parent) {
        if (node_is(node, name))
            items[count++] = node->text;
    }
    return (struct names){items, count};
}

static void load_http(struct loader *loader)
{
    const struct node *section = node_child(loader->root, "reprise");
    const struct node *node = node_child(section, "http");
    struct http_config *http = &loader->config->http;

    rules_fill(rules_http, node, http, loader->arena);
    http->stated = node != NULL;
    http->allowed_hosts = collect(loader, node, "allowed-host");
    http->tls.enabled = http->tls.key_store_path != NULL;
    finish_tls(loader, &http->tls, node_child(node, "key-store-password"),
               node_child(node, "trust-store-password"));
    if (node != NULL && !http->tls.enabled &&
        (http->tls.need_client_auth || http->tls.trust_store_path != NULL))
        loader_report(loader, FINDING_ERROR, node, "client certificates need a <key-store-path>");
    if (node != NULL && http->enabled)
        check_exposure(loader, node, http->host);
    loader->config->allowed_origins = collect(loader, section, "allowed-origin");
}

void acceptors_load(struct loader *loader)
{
    struct config *config = loader->config;
    const struct node *parent = node_child(loader->core, "acceptors");
    struct acceptor_config *acceptors = arena_alloc(loader->arena, node_count(parent) * sizeof(*acceptors));
    struct map taken = {0};

    config->acceptors = acceptors;
    node_each (node, parent) {
        struct acceptor_config *acceptor = &acceptors[config->acceptor_count];

        if (node->rule == NULL || !load_acceptor(loader, node, acceptor))
            continue;
        config->acceptor_count++;
        check_unique(loader, &taken, node, loader_format(loader, "the name \"%s\"", acceptor->name));
        if (acceptor->port != 0)
            check_unique(loader, &taken, node,
                         loader_format(loader, "%s:%d", acceptor->host, acceptor->port));
        check_exposure(loader, node, acceptor->host);
    }
    map_free(&taken);
    if (config->acceptor_count == 0 && !loader->failed)
        loader_report(loader, FINDING_WARNING, parent != NULL ? parent : loader->core,
                      "no acceptor opens a port, so no client can connect");
    load_http(loader);
}
