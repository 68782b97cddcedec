/* What a running broker needs here comes from GnuTLS, which the management port has loaded anyway. OpenSSL's
 * first hash or random number would cost a broker without TLS another 2 MiB. */
#include "security/password.h"

#include <gnutls/crypto.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <sys/random.h>

#define ITERATIONS_MAX 10000000
#define FIELD_BYTES_MAX 256

/* What Artemis writes. */
#define NEW_ITERATIONS 1024
#define NEW_SALT_BYTES 32
#define NEW_HASH_BYTES 64

struct field {
    uint8_t bytes[FIELD_BYTES_MAX];
    size_t length;
};

struct hash {
    int64_t iterations;
    struct field salt;
    struct field digest;
};

static bool parse_field(struct str hex, struct field *field_r)
{
    field_r->length = hex.len / 2;
    if (hex.len == 0 || hex.len % 2 != 0 || field_r->length > FIELD_BYTES_MAX)
        return false;
    for (size_t i = 0; i < field_r->length; i++) {
        int high = OPENSSL_hexchar2int((unsigned char)hex.ptr[2 * i]);
        int low = OPENSSL_hexchar2int((unsigned char)hex.ptr[2 * i + 1]);

        if (high < 0 || low < 0)
            return false;
        field_r->bytes[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}

bool password_is_hash(struct str secret)
{
    secret = str_trim(secret);
    return str_starts(secret, STR("ENC(")) && secret.ptr[secret.len - 1] == ')';
}

static bool parse_hash(struct str secret, struct hash *hash_r)
{
    struct str rest = str_skip(str_trim(secret), strlen("ENC("));
    struct str iterations;
    struct str salt;

    if (!password_is_hash(secret))
        return false;
    rest.len--;
    return str_cut(rest, STR(":"), &iterations, &rest) && str_cut(rest, STR(":"), &salt, &rest) &&
           str_to_int(iterations, &hash_r->iterations) && hash_r->iterations > 0 &&
           hash_r->iterations <= ITERATIONS_MAX && parse_field(salt, &hash_r->salt) &&
           parse_field(rest, &hash_r->digest);
}

bool password_hash_valid(struct str secret)
{
    struct hash hash;

    return parse_hash(secret, &hash);
}

static void derive(const struct hash *hash, struct str password, uint8_t *digest_r)
{
    gnutls_datum_t key = {(uint8_t *)(password.len > 0 ? password.ptr : ""), (unsigned)password.len};
    gnutls_datum_t salt = {(uint8_t *)hash->salt.bytes, (unsigned)hash->salt.length};

    ASSERT(gnutls_pbkdf2(GNUTLS_MAC_SHA1, &key, &salt, (unsigned)hash->iterations, digest_r,
                         hash->digest.length) == 0);
}

bool password_matches(struct str secret, struct str password)
{
    struct hash hash;
    uint8_t digest[FIELD_BYTES_MAX];

    if (!password_is_hash(secret)) {
        /* Digests have one length, so the comparison does not show the password's. */
        const struct fingerprint key = {{0}};
        struct fingerprint stored = fingerprint_of(&key, secret);
        struct fingerprint given = fingerprint_of(&key, password);

        return fingerprint_equal(&stored, &given);
    }
    if (!parse_hash(secret, &hash))
        return false;
    derive(&hash, password, digest);
    return CRYPTO_memcmp(digest, hash.digest.bytes, hash.digest.length) == 0;
}

static void put_field(struct buf *buf, const struct field *field)
{
    buf_put_u8(buf, ':');
    for (size_t i = 0; i < field->length; i++)
        buf_printf(buf, "%02X", field->bytes[i]);
}

void password_put_hash(struct buf *buf, struct str password)
{
    struct hash hash = {
        .iterations = NEW_ITERATIONS, .salt.length = NEW_SALT_BYTES, .digest.length = NEW_HASH_BYTES};

    ASSERT(RAND_bytes(hash.salt.bytes, NEW_SALT_BYTES) == 1);
    derive(&hash, password, hash.digest.bytes);
    buf_printf(buf, "ENC(%d", NEW_ITERATIONS);
    put_field(buf, &hash.salt);
    put_field(buf, &hash.digest);
    buf_put_u8(buf, ')');
}

void fingerprint_make_key(struct fingerprint *key_r)
{
    ASSERT(getrandom(key_r->bytes, sizeof(key_r->bytes), 0) == sizeof(key_r->bytes));
}

struct fingerprint fingerprint_of(const struct fingerprint *key, struct str text)
{
    struct fingerprint fingerprint;
    const unsigned char *bytes = (const unsigned char *)(text.len > 0 ? text.ptr : "");

    ASSERT(gnutls_hmac_fast(GNUTLS_MAC_SHA256, key->bytes, sizeof(key->bytes), bytes, text.len,
                            fingerprint.bytes) == 0);
    return fingerprint;
}

bool fingerprint_equal(const struct fingerprint *a, const struct fingerprint *b)
{
    return CRYPTO_memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}
