/* Between our key stores, which OpenSSL reads, and GnuTLS, which libmicrohttpd uses. */
#include "net/keystore.h"
#include "server/http/internal.h"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <openssl/pem.h>

/* Frees the BIO. */
static char *take_text(BIO *out)
{
    char *bytes = NULL;
    long length = BIO_get_mem_data(out, &bytes);
    struct str text = str_dup(str_make(bytes, (size_t)length));

    BIO_free(out);
    return (char *)text.ptr;
}

static char *certificates_text(const STACK_OF(X509) * certificates)
{
    BIO *out = BIO_new(BIO_s_mem());

    for (int i = 0; i < sk_X509_num(certificates); i++)
        PEM_write_bio_X509(out, sk_X509_value(certificates, i));
    return take_text(out);
}

static bool load_identity(struct certificates *certificates, const struct tls_config *tls,
                          struct error *error)
{
    struct keystore store;

    if (!keystore_load(&store, tls->key_store_path, tls->key_store_password, tls->key_store_alias, error))
        return error_wrap(error, "key store");
    STACK_OF(X509) *chain = keystore_chain(&store);

    if (chain != NULL) {
        BIO *out = BIO_new(BIO_s_mem());

        PEM_write_bio_PrivateKey(out, store.key, NULL, NULL, 0, NULL, NULL);
        certificates->key = take_text(out);
        certificates->chain = certificates_text(chain);
    }
    sk_X509_free(chain);
    keystore_free(&store);
    return certificates->key != NULL ||
           error_set(error, ERROR_INVALID, "key store: %s: no private key with its certificate",
                     tls->key_store_path);
}

static bool load_trust(struct certificates *certificates, const struct tls_config *tls, struct error *error)
{
    struct keystore store;

    if (tls->trust_store_path == NULL)
        return !tls->need_client_auth ||
               error_set(error, ERROR_INVALID, "need-client-auth needs a trust-store-path");
    if (!keystore_load(&store, tls->trust_store_path, tls->trust_store_password, NULL, error))
        return error_wrap(error, "trust store");
    if (sk_X509_num(store.certificates) > 0)
        certificates->trust = certificates_text(store.certificates);
    keystore_free(&store);
    return certificates->trust != NULL ||
           error_set(error, ERROR_INVALID, "trust store: %s: no certificate", tls->trust_store_path);
}

bool certificates_load(struct certificates *certificates_r, const struct tls_config *tls, struct error *error)
{
    *certificates_r = (struct certificates){0};
    if (!tls->enabled ||
        (load_identity(certificates_r, tls, error) && load_trust(certificates_r, tls, error)))
        return true;
    certificates_free(certificates_r);
    return false;
}

bool certificates_equal(const struct certificates *a, const struct certificates *b)
{
    return str_is(str_from(a->chain), b->chain) && str_is(str_from(a->trust), b->trust);
}

void certificates_free(struct certificates *certificates)
{
    if (certificates->key != NULL)
        explicit_bzero(certificates->key, strlen(certificates->key));
    free(certificates->key);
    free(certificates->chain);
    free(certificates->trust);
    *certificates = (struct certificates){0};
}

bool certificates_client_subject(struct MHD_Connection *connection, struct buf *subject)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    gnutls_typed_vdata_st purpose = {GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT, 0};
    unsigned faults;
    unsigned count;

    if (info == NULL || gnutls_certificate_verify_peers(info->tls_session, &purpose, 1, &faults) != 0 ||
        faults != 0)
        return false;
    const gnutls_datum_t *chain = gnutls_certificate_get_peers(info->tls_session, &count);
    const unsigned char *der = chain->data;
    X509 *certificate = d2i_X509(NULL, &der, chain->size);

    if (certificate == NULL)
        return false;
    /* Printed by OpenSSL, so that it reads exactly as on an acceptor. */
    BIO *out = BIO_new(BIO_s_mem());

    X509_NAME_print_ex(out, X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB);
    char *text = take_text(out);

    buf_put_str(subject, str_from(text));
    free(text);
    X509_free(certificate);
    return true;
}
