#include "net/auth.h"

#define OPENSSL_API_COMPAT 10101 /* for SHA256_CTX */
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/hash.h"

/* A process of the same user could read the secret from our memory, so this need only keep jobs
 * apart. */
static void fingerprint(const struct secret *secret, const struct challenge *challenge,
                        uint8_t mac[MAC_BYTES])
{
    uint64_t hash = 1;

    for (size_t i = 0; i < sizeof(*challenge); i++)
        hash = hash_add(hash, ((const uint8_t *)challenge)[i]);
    for (int i = 0; i < secret->length; i++)
        hash = hash_add(hash, secret->bytes[i]);
    memset(mac, 0, MAC_BYTES);
    memcpy(mac, &hash, sizeof(hash));
}

static bool hash_after_key(const uint8_t key[SHA256_CBLOCK], uint8_t pad, const void *data,
                           size_t bytes, uint8_t digest[SHA256_DIGEST_LENGTH])
{
    uint8_t block[SHA256_CBLOCK];
    SHA256_CTX hash;

    for (int i = 0; i < SHA256_CBLOCK; i++)
        block[i] = key[i] ^ pad;
    return SHA256_Init(&hash) && SHA256_Update(&hash, block, sizeof(block)) &&
           SHA256_Update(&hash, data, bytes) && SHA256_Final(digest, &hash);
}

/* RFC 2104. Peers connect while the process exits, and OpenSSL's own HMAC() then crashes on the
 * global state that its exit handler has freed. SHA256_CTX has no such state. */
static bool hmac(const struct secret *secret, const struct challenge *challenge,
                 uint8_t mac[MAC_BYTES])
{
    enum { INNER_PAD = 0x36, OUTER_PAD = 0x5c };
    uint8_t key[SHA256_CBLOCK] = {0};
    uint8_t inner[SHA256_DIGEST_LENGTH];
    SHA256_CTX hash;

    if (secret->length <= SHA256_CBLOCK)
        memcpy(key, secret->bytes, secret->length);
    else if (!SHA256_Init(&hash) || !SHA256_Update(&hash, secret->bytes, secret->length) ||
             !SHA256_Final(key, &hash))
        return false;
    return hash_after_key(key, INNER_PAD, challenge, sizeof(*challenge), inner) &&
           hash_after_key(key, OUTER_PAD, inner, sizeof(inner), mac);
}

bool auth_sign(const struct secret *secret, const struct challenge *challenge, bool same_user,
               uint8_t mac[MAC_BYTES])
{
    if (!same_user)
        return hmac(secret, challenge, mac);
    fingerprint(secret, challenge, mac);
    return true;
}

bool auth_verify(const struct secret *secret, const struct challenge *challenge, bool same_user,
                 const uint8_t mac[MAC_BYTES])
{
    uint8_t expected[MAC_BYTES];

    return auth_sign(secret, challenge, same_user, expected) &&
           CRYPTO_memcmp(expected, mac, MAC_BYTES) == 0;
}
