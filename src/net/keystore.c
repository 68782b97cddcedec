#include "net/keystore.h"

#include "base/buf.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <strings.h>

#define KEYSTORE_BYTES_MAX (4 * MIB)
#define CHAIN_LENGTH_MAX 16

static bool file_read(const char *path, struct buf *bytes, struct error *error)
{
    FILE *file = fopen(path, "rbe");

    if (file == NULL)
        return error_set(error, ERROR_IO, "%s", strerror(errno));
    bytes->len = fread(buf_reserve(bytes, KEYSTORE_BYTES_MAX + 1), 1, KEYSTORE_BYTES_MAX + 1, file);
    int cause = ferror(file) ? errno : 0;

    fclose(file);
    if (cause != 0)
        return error_set(error, ERROR_IO, "%s", strerror(cause));
    if (bytes->len > KEYSTORE_BYTES_MAX)
        return error_set(error, ERROR_LIMIT, "larger than %zu MiB", KEYSTORE_BYTES_MAX / MIB);
    return true;
}

static bool bag_has_alias(PKCS12_SAFEBAG *bag, const char *alias)
{
    if (alias == NULL)
        return true;
    char *name = PKCS12_get_friendlyname(bag);
    bool same = name != NULL && strcasecmp(name, alias) == 0;

    OPENSSL_free(name);
    return same;
}

static EVP_PKEY *bag_key(const PKCS12_SAFEBAG *bag, const char *password)
{
    if (PKCS12_SAFEBAG_get_nid(bag) == NID_keyBag)
        return EVP_PKCS82PKEY(PKCS12_SAFEBAG_get0_p8inf(bag));
    PKCS8_PRIV_KEY_INFO *info = PKCS12_decrypt_skey(bag, password, -1);
    EVP_PKEY *key = info != NULL ? EVP_PKCS82PKEY(info) : NULL;

    PKCS8_PRIV_KEY_INFO_free(info);
    return key;
}

static bool bag_take(struct keystore *store, PKCS12_SAFEBAG *bag, const char *password, const char *alias)
{
    int kind = PKCS12_SAFEBAG_get_nid(bag);

    if (kind == NID_certBag) {
        X509 *certificate = PKCS12_SAFEBAG_get1_cert(bag);

        return certificate != NULL && sk_X509_push(store->certificates, certificate) > 0;
    }
    if ((kind == NID_keyBag || kind == NID_pkcs8ShroudedKeyBag) && store->key == NULL &&
        bag_has_alias(bag, alias)) {
        store->key = bag_key(bag, password);
        return store->key != NULL;
    }
    return true;
}

/* PKCS12_parse knows no aliases, so the bags are walked here. */
static bool safes_take(struct keystore *store, const PKCS12 *file, const char *password, const char *alias)
{
    STACK_OF(PKCS7) *safes = PKCS12_unpack_authsafes(file);
    bool ok = safes != NULL;

    for (int i = 0; ok && i < sk_PKCS7_num(safes); i++) {
        PKCS7 *safe = sk_PKCS7_value(safes, i);
        STACK_OF(PKCS12_SAFEBAG) *bags = PKCS7_type_is_data(safe)
                                             ? PKCS12_unpack_p7data(safe)
                                             : PKCS12_unpack_p7encdata(safe, password, -1);

        ok = bags != NULL;
        for (int j = 0; ok && j < sk_PKCS12_SAFEBAG_num(bags); j++)
            ok = bag_take(store, sk_PKCS12_SAFEBAG_value(bags, j), password, alias);
        sk_PKCS12_SAFEBAG_pop_free(bags, PKCS12_SAFEBAG_free);
    }
    sk_PKCS7_pop_free(safes, PKCS7_free);
    return ok;
}

static bool pkcs12_load(struct keystore *store, struct str bytes, const char *password, const char *alias,
                        struct error *error)
{
    const unsigned char *at = (const unsigned char *)bytes.ptr;
    PKCS12 *file = d2i_PKCS12(NULL, &at, (long)bytes.len);

    if (file == NULL)
        return error_set(error, ERROR_INVALID, "neither a PKCS12 nor a PEM file");
    /* Java 8's keytool encrypts with RC2, which only this provider has. */
    OSSL_PROVIDER *legacy = OSSL_PROVIDER_try_load(NULL, "legacy", 1);
    bool ok = (!PKCS12_mac_present(file) || PKCS12_verify_mac(file, password, -1)) &&
              safes_take(store, file, password, alias);

    if (legacy != NULL)
        OSSL_PROVIDER_unload(legacy);
    PKCS12_free(file);
    return ok || error_set(error, ERROR_INVALID, "the password is wrong, or the file is damaged");
}

static bool pem_load(struct keystore *store, struct str bytes, const char *password, struct error *error)
{
    BIO *text = BIO_new_mem_buf(bytes.ptr, (int)bytes.len);
    struct str before;
    struct str after;

    for (X509 *certificate;
         (certificate = PEM_read_bio_X509_AUX(text, NULL, NULL, (void *)password)) != NULL;)
        sk_X509_push(store->certificates, certificate);
    bool whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;

    BIO_reset(text);
    store->key = PEM_read_bio_PrivateKey(text, NULL, NULL, (void *)password);
    BIO_free(text);
    if (!whole)
        return error_set(error, ERROR_INVALID, "a certificate in it is damaged");
    if (store->key == NULL && str_cut(bytes, STR("PRIVATE KEY-----"), &before, &after))
        return error_set(error, ERROR_INVALID, "the password is wrong, or the private key is damaged");
    return true;
}

static bool keystore_parse(struct keystore *store, const char *path, struct str bytes, const char *password,
                           const char *alias, struct error *error)
{
    struct str before;
    struct str after;
    bool jks = str_starts(bytes, STR("\xFE\xED\xFE\xED"));

    if (jks || str_starts(bytes, STR("\xCE\xCE\xCE\xCE")))
        return error_set(error, ERROR_UNSUPPORTED,
                         "only Java reads this format. Convert it, and name the result instead: keytool "
                         "-importkeystore -srckeystore '%s' -srcstoretype %s -destkeystore '%s.p12' "
                         "-deststoretype PKCS12",
                         path, jks ? "JKS" : "JCEKS", path);
    if (str_cut(bytes, STR("-----BEGIN "), &before, &after))
        return pem_load(store, bytes, password, error);
    return pkcs12_load(store, bytes, password, alias, error);
}

bool keystore_load(struct keystore *store_r, const char *path, const char *password, const char *alias,
                   struct error *error)
{
    struct buf bytes = {0};

    *store_r = (struct keystore){.certificates = sk_X509_new_null()};
    /* Given no password at all, OpenSSL would ask on the terminal. */
    bool ok = file_read(path, &bytes, error) &&
              keystore_parse(store_r, path, buf_str(&bytes), password != NULL ? password : "", alias, error);

    OPENSSL_cleanse(bytes.data, bytes.len);
    buf_free(&bytes);
    ERR_clear_error();
    if (ok)
        return true;
    keystore_free(store_r);
    return error_wrap(error, "%s", path);
}

static X509 *issuer_of(const struct keystore *store, X509 *subject)
{
    if (X509_self_signed(subject, 0) == 1)
        return NULL;
    for (int i = 0; i < sk_X509_num(store->certificates); i++) {
        X509 *candidate = sk_X509_value(store->certificates, i);

        if (X509_check_issued(candidate, subject) == X509_V_OK)
            return candidate;
    }
    return NULL;
}

STACK_OF(X509) * keystore_chain(const struct keystore *store)
{
    X509 *next = NULL;

    for (int i = 0; store->key != NULL && next == NULL && i < sk_X509_num(store->certificates); i++) {
        if (X509_check_private_key(sk_X509_value(store->certificates, i), store->key))
            next = sk_X509_value(store->certificates, i);
    }
    ERR_clear_error();
    if (next == NULL)
        return NULL;
    STACK_OF(X509) *chain = sk_X509_new_null();

    for (; next != NULL && sk_X509_num(chain) < CHAIN_LENGTH_MAX; next = issuer_of(store, next))
        sk_X509_push(chain, next);
    return chain;
}

void keystore_free(struct keystore *store)
{
    EVP_PKEY_free(store->key);
    sk_X509_pop_free(store->certificates, X509_free);
    *store = (struct keystore){0};
}
