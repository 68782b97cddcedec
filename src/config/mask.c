/* Artemis's masked passwords: Blowfish in ECB mode, printed as a signed hexadecimal integer. */
#include "config/loader.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>

#define DEFAULT_CODEC "org.apache.activemq.artemis.utils.DefaultSensitiveStringCodec"
#define BLOCK_SIZE 8
#define MASKED_DIGITS_MAX 2048

static struct str find_key(struct loader *loader, struct str codec_parameters)
{
    while (codec_parameters.len > 0) {
        struct str parameter;

        str_cut(codec_parameters, STR(";"), &parameter, &codec_parameters);
        if (str_starts(parameter, STR("key=")))
            return str_skip(parameter, strlen("key="));
    }
    const char *key = loader_define(loader, STR("artemis.default.sensitive.string.codec.key"));

    if (key == NULL)
        key = getenv("ARTEMIS_DEFAULT_SENSITIVE_STRING_CODEC_KEY");
    return str_from(key != NULL ? key : "clusterpassword");
}

/* The integer in two's complement, in whole blocks. Returns their length, or 0 for other text. */
static int parse_cipher_text(struct str text, uint8_t *bytes)
{
    bool negative = str_starts(text, STR("-"));
    struct str digits = str_skip(text, negative);
    size_t length = ((digits.len + 1) / 2 + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE;
    unsigned carry = 1;

    for (size_t i = 0; i < digits.len; i++) {
        int digit = OPENSSL_hexchar2int((unsigned char)digits.ptr[digits.len - 1 - i]);

        if (digit < 0)
            return 0;
        bytes[length - 1 - i / 2] |= (uint8_t)(digit << (i % 2 * 4));
    }
    for (size_t i = length; negative && i-- > 0; carry >>= 8) {
        carry += (uint8_t)~bytes[i];
        bytes[i] = (uint8_t)carry;
    }
    return (int)length;
}

static bool decrypt(struct str key, const uint8_t *bytes, int length, uint8_t *plain)
{
    /* A library context of its own keeps the legacy ciphers away from TLS. */
    OSSL_LIB_CTX *library = OSSL_LIB_CTX_new();
    OSSL_PROVIDER *legacy = OSSL_PROVIDER_load(library, "legacy");
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(library, "BF-ECB", NULL);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int count = 0;
    int last = 0;
    bool good = cipher != NULL && EVP_DecryptInit_ex2(context, cipher, NULL, NULL, NULL) == 1 &&
                EVP_CIPHER_CTX_set_key_length(context, (int)key.len) == 1 &&
                EVP_DecryptInit_ex2(context, NULL, (const uint8_t *)key.ptr, NULL, NULL) == 1 &&
                EVP_DecryptUpdate(context, plain, &count, bytes, length) == 1 &&
                EVP_DecryptFinal_ex(context, plain + count, &last) == 1;

    plain[count + last] = '\0';
    EVP_CIPHER_CTX_free(context);
    EVP_CIPHER_free(cipher);
    if (legacy != NULL)
        OSSL_PROVIDER_unload(legacy);
    OSSL_LIB_CTX_free(library);
    ERR_clear_error();
    return good;
}

const char *mask_remove(struct loader *loader, const struct node *node)
{
    const struct node *masking = node_child(loader->core, "mask-password");
    struct str codec;
    struct str parameters;

    if (node == NULL)
        return NULL;
    struct str text = node->text;
    bool wrapped = str_starts(text, STR("ENC(")) && text.ptr[text.len - 1] == ')';

    if (masking != NULL ? !masking->integer : !wrapped)
        return text.ptr;
    if (wrapped)
        text = str_make(text.ptr + strlen("ENC("), text.len - strlen("ENC()"));
    str_cut(node_text(loader->core, "password-codec"), STR(";"), &codec, &parameters);
    if (codec.len > 0 && !str_is(codec, DEFAULT_CODEC)) {
        loader_report(loader, FINDING_ERROR, node,
                      "only Artemis's default <password-codec> can be unmasked; give the password as ${NAME} "
                      "from the environment instead");
        return NULL;
    }
    uint8_t bytes[MASKED_DIGITS_MAX / 2] = {0};
    int length = text.len <= MASKED_DIGITS_MAX ? parse_cipher_text(text, bytes) : 0;
    uint8_t *plain = arena_alloc(loader->arena, (size_t)length + BLOCK_SIZE + 1);
    struct str key = find_key(loader, parameters);

    if (length > 0 && key.len > 0 && decrypt(key, bytes, length, plain))
        return (const char *)plain;
    loader_report(loader, FINDING_ERROR, node,
                  "cannot be unmasked: it is no output of `artemis mask`, or was masked with another key");
    return NULL;
}
