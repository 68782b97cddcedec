/* Passwords as users files hold them: plain, or ENC(iterations:salt:hash) with PBKDF2 and HMAC-SHA1. */
#ifndef SECURITY_PASSWORD_H
#define SECURITY_PASSWORD_H

#include "base/buf.h"

struct fingerprint {
    uint8_t bytes[32];
};

bool password_is_hash(struct str secret);
bool password_hash_valid(struct str secret);
/* Slow for a hash, and safe on any thread. Its time does not depend on how much of the password is right. */
bool password_matches(struct str secret, struct str password);
/* Appends a freshly salted hash that Artemis reads too. */
void password_put_hash(struct buf *buf, struct str password);

/* A quick digest under a key that lives only in memory. */
void fingerprint_make_key(struct fingerprint *key_r);
struct fingerprint fingerprint_of(const struct fingerprint *key, struct str text);
bool fingerprint_equal(const struct fingerprint *a, const struct fingerprint *b);

#endif
