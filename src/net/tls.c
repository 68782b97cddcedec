#include "net/tls.h"

#include "base/buf.h"
#include "net/keystore.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

struct versions {
    bool v12;
    bool v13;
};

/* The first error is the cause; later ones only say where it passed. */
static bool openssl_failed(struct error *error, const char *subject)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());

    ERR_clear_error();
    return error_set(error, ERROR_INVALID, "%s: %s", subject, reason != NULL ? reason : "refused by OpenSSL");
}

static struct str list_take(struct str *list)
{
    struct str item;

    str_cut(*list, STR(","), &item, list);
    return str_trim(item);
}

/* Older versions in a list are passed over, as a current Java does. */
static struct versions versions_parse(const char *protocols)
{
    struct versions versions = {protocols == NULL, protocols == NULL};

    for (struct str list = str_from(protocols); list.len > 0;) {
        struct str name = list_take(&list);

        versions.v12 |= str_is(name, "TLSv1.2");
        versions.v13 |= str_is(name, "TLSv1.3");
    }
    return versions;
}

/* OpenSSL keeps TLS 1.3's suites apart. Only their names lack a key exchange, and so a "_WITH_". */
static void ciphers_translate(const char *suites, struct buf *v12, struct buf *v13)
{
    for (struct str list = str_from(suites); list.len > 0;) {
        struct str name = str_dup(list_take(&list));
        const char *translated = OPENSSL_cipher_name(name.ptr);

        if (strcmp(translated, "(NONE)") != 0) {
            struct buf *to = strstr(name.ptr, "_WITH_") != NULL ? v12 : v13;

            buf_printf(to, "%s%s", to->len > 0 ? ":" : "", translated);
        }
        str_free(&name);
    }
}

static bool context_set_algorithms(SSL_CTX *context, const struct tls_options *options, struct error *error)
{
    struct versions versions = versions_parse(options->protocols);
    struct buf v12 = {0};
    struct buf v13 = {0};

    if (!versions.v12 && !versions.v13)
        return error_set(error, ERROR_UNSUPPORTED, "the protocols \"%s\" include neither TLSv1.2 nor TLSv1.3",
                         options->protocols);
    if (options->cipher_suites != NULL) {
        ciphers_translate(options->cipher_suites, &v12, &v13);
        versions.v12 &= v12.len > 0 && SSL_CTX_set_cipher_list(context, v12.data);
        versions.v13 &= v13.len > 0 && SSL_CTX_set_ciphersuites(context, v13.data);
        buf_free(&v12);
        buf_free(&v13);
    }
    if (!versions.v12 && !versions.v13)
        return error_set(error, ERROR_UNSUPPORTED,
                         "none of the cipher suites \"%s\" is available in the enabled protocols",
                         options->cipher_suites);
    SSL_CTX_set_min_proto_version(context, versions.v12 ? TLS1_2_VERSION : TLS1_3_VERSION);
    SSL_CTX_set_max_proto_version(context, versions.v13 ? TLS1_3_VERSION : TLS1_2_VERSION);
    return true;
}

static bool context_set_identity(SSL_CTX *context, const struct tls_options *options, struct error *error)
{
    const char *path = options->key_store_path;
    const char *alias = options->key_store_alias;
    struct keystore store;
    bool ok = true;

    if (!keystore_load(&store, path, options->key_store_password, alias, error))
        return error_wrap(error, "key store");
    STACK_OF(X509) *chain = keystore_chain(&store);

    if (chain == NULL)
        ok = error_set(error, ERROR_INVALID, "key store: %s: no private key with its certificate%s%s", path,
                       alias != NULL ? " under the alias " : "", alias != NULL ? alias : "");
    else if (!SSL_CTX_use_cert_and_key(context, sk_X509_shift(chain), store.key, chain, 1))
        ok = openssl_failed(error, path);
    sk_X509_free(chain);
    keystore_free(&store);
    return ok;
}

static bool context_set_trust(SSL_CTX *context, const struct tls_options *options, struct error *error)
{
    struct keystore store;

    if (options->trust_store_path == NULL)
        return SSL_CTX_set_default_verify_paths(context) || openssl_failed(error, "the system's authorities");
    if (!keystore_load(&store, options->trust_store_path, options->trust_store_password, NULL, error))
        return error_wrap(error, "trust store");
    int count = sk_X509_num(store.certificates);

    for (int i = 0; i < count; i++) {
        X509_STORE_add_cert(SSL_CTX_get_cert_store(context), sk_X509_value(store.certificates, i));
        SSL_CTX_add_client_CA(context, sk_X509_value(store.certificates, i));
    }
    keystore_free(&store);
    /* As in Java, any certificate in the store is an anchor, not only a root. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    return count > 0 ||
           error_set(error, ERROR_INVALID, "trust store: %s: no certificate", options->trust_store_path);
}

static SSL_CTX *context_create(const SSL_METHOD *method, int verify, const struct tls_options *options,
                               struct error *error)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (context == NULL) {
        openssl_failed(error, "TLS");
        return NULL;
    }
    /* Every protocol frames its own data, so a missing close_notify cannot hide a truncation. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_TICKET |
                                     SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    /* Connections last, so resumption would save little, and it would outlive a change of the trust store. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_dh_auto(context, 1);
    SSL_CTX_set_verify(context, verify, NULL);
    if (!context_set_algorithms(context, options, error) ||
        (options->key_store_path != NULL && !context_set_identity(context, options, error)) ||
        (verify != SSL_VERIFY_NONE && !context_set_trust(context, options, error)))
        tls_context_free(&context);
    return context;
}

SSL_CTX *tls_context_for_server(const struct tls_options *options, struct error *error)
{
    static const int verify[] = {
        [CLIENT_AUTH_NONE] = SSL_VERIFY_NONE,
        [CLIENT_AUTH_WANTED] = SSL_VERIFY_PEER,
        [CLIENT_AUTH_NEEDED] = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
    };

    if (options->key_store_path == NULL) {
        error_set(error, ERROR_INVALID, "TLS needs a keyStorePath");
        return NULL;
    }
    return context_create(TLS_server_method(), verify[options->client_auth], options, error);
}

SSL_CTX *tls_context_for_client(const struct tls_options *options, struct error *error)
{
    return context_create(TLS_client_method(), SSL_VERIFY_PEER, options, error);
}

void tls_context_free(SSL_CTX **context)
{
    SSL_CTX_free(*context);
    *context = NULL;
}
