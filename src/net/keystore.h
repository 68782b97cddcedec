/* Files of keys and certificates. PKCS12 and PEM are told apart by content, as Java does for the type JKS. */
#ifndef NET_KEYSTORE_H
#define NET_KEYSTORE_H

#include "base/error.h"

#include <openssl/x509.h>

struct keystore {
    EVP_PKEY *key;                 /* NULL if the file has none under the alias */
    STACK_OF(X509) * certificates; /* all of them */
};

/* `password` and `alias` may be NULL. Without an alias the first key is taken. PEM has no aliases. */
bool keystore_load(struct keystore *store_r, const char *path, const char *password, const char *alias,
                   struct error *error);
/* The key's certificate, then its issuers as far as the store has them; NULL if there is no such pair. The
 * certificates are borrowed: release the result with sk_X509_free. */
STACK_OF(X509) * keystore_chain(const struct keystore *store);
void keystore_free(struct keystore *store);

#endif
