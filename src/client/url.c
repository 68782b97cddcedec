/* From tcp://HOST:PORT?NAME=VALUE&... to a connected channel. Errors never repeat a parameter's value, which
 * may be a password. */
#include "client/client.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#define DEFAULT_URL "tcp://localhost:61616"
#define DEFAULT_PORT 61616

struct url {
    const char *host;
    int64_t port;
    bool secure;
    struct tls_options tls;
    struct arena arena;
};

static bool parse_parameter(struct url *url, struct str parameter, struct error *error)
{
    const struct {
        const char *name;
        const char **value;
    } texts[] = {
        {"trustStorePath", &url->tls.trust_store_path},
        {"trustStorePassword", &url->tls.trust_store_password},
        {"keyStorePath", &url->tls.key_store_path},
        {"keyStorePassword", &url->tls.key_store_password},
    };
    struct str name;
    struct value value = value_string(STR(""));

    str_cut(parameter, STR("="), &name, &value.bytes);
    if (str_is(name, "sslEnabled"))
        return value_to_bool(&value, &url->secure) ||
               error_set(error, ERROR_INVALID, "sslEnabled in the URL must be true or false");
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (str_is(name, texts[i].name)) {
            *texts[i].value = arena_str(&url->arena, value.bytes).ptr;
            return true;
        }
    }
    /* Passing over a misspelt sslEnabled would send the password in the clear. */
    return error_set(error, ERROR_INVALID,
                     "unknown parameter '%.*s' in the URL; it may have sslEnabled, trustStorePath, "
                     "trustStorePassword, keyStorePath and keyStorePassword",
                     STR_ARG(name));
}

static bool parse_authority(struct url *url, struct str authority, struct error *error)
{
    if (authority.len > 0 && authority.ptr[authority.len - 1] == '/')
        authority.len--;
    const char *colon = memrchr(authority.ptr, ':', authority.len);
    bool has_port = colon != NULL && authority.ptr[authority.len - 1] != ']';
    struct str host = has_port ? str_make(authority.ptr, (size_t)(colon - authority.ptr)) : authority;

    url->host = arena_str(&url->arena, host).ptr;
    url->port = DEFAULT_PORT;
    if (host.len == 0 || strpbrk(url->host, "/@") != NULL)
        return error_set(error, ERROR_INVALID, "the URL must have the form tcp://HOST:PORT");
    if (has_port && (!str_to_int(str_skip(authority, host.len + 1), &url->port) || url->port < 1 ||
                     url->port > UINT16_MAX))
        return error_set(error, ERROR_INVALID, "the port in the URL must be a number from 1 to 65535");
    return true;
}

static bool parse_url(struct url *url, struct str text, struct error *error)
{
    struct str authority;
    struct str query;

    str_cut(str_skip(text, str_starts(text, STR("tcp://")) ? strlen("tcp://") : 0), STR("?"), &authority,
            &query);
    while (query.len > 0) {
        size_t length = strcspn(query.ptr, "&;");

        if (length > 0 && !parse_parameter(url, str_make(query.ptr, length), error))
            return false;
        query = str_skip(query, length + 1);
    }
    return parse_authority(url, authority, error);
}

static int refuse_passphrase(char *buffer, int size, int writing, void *context)
{
    (void)size, (void)writing, (void)context;
    buffer[0] = '\0';
    return 0;
}

static bool use_pem_pair(SSL_CTX *context, const struct rp_options *options, struct error *error)
{
    /* OpenSSL would otherwise prompt on the terminal. */
    SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
    bool certified = SSL_CTX_use_certificate_chain_file(context, options->cert_file) == 1;
    bool keyed = certified &&
                 SSL_CTX_use_PrivateKey_file(context, options->key_file, SSL_FILETYPE_PEM) == 1 &&
                 SSL_CTX_check_private_key(context) == 1;

    ERR_clear_error();
    if (!certified)
        return error_set(error, ERROR_INVALID, "cannot read a PEM certificate from %s", options->cert_file);
    return keyed || error_set(error, ERROR_INVALID,
                              "cannot read an unencrypted PEM key for the certificate %s from %s",
                              options->cert_file, options->key_file);
}

/* Leaves NULL for a plain connection. */
static bool open_context(struct url *url, const struct rp_options *options, SSL_CTX **context_r,
                         struct error *error)
{
    if (options->key_file != NULL && options->cert_file == NULL)
        return error_set(error, ERROR_INVALID, "a key file needs a certificate file");
    if (options->ca_file != NULL)
        url->tls.trust_store_path = options->ca_file;
    if (options->cert_file != NULL)
        url->tls.key_store_path = options->key_file == NULL ? options->cert_file : NULL;
    if (!url->secure &&
        (url->tls.trust_store_path != NULL || url->tls.key_store_path != NULL || options->cert_file != NULL))
        return error_set(error, ERROR_INVALID, "certificates are given, but the URL lacks ?sslEnabled=true");
    if (!url->secure)
        return true;
    *context_r = tls_context_for_client(&url->tls, error);
    return *context_r != NULL && (options->key_file == NULL || use_pem_pair(*context_r, options, error));
}

bool url_connect(struct channel *channel, const struct rp_options *options, int timeout_ms,
                 struct error *error)
{
    struct url url = {0};
    SSL_CTX *context = NULL;
    bool connected = parse_url(&url, str_from(options->url != NULL ? options->url : DEFAULT_URL), error) &&
                     open_context(&url, options, &context, error) &&
                     channel_connect(channel, url.host, (int)url.port, context, timeout_ms, error);

    tls_context_free(&context);
    arena_free(&url.arena);
    return connected;
}
