#include "comm/wire/proof.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <string.h>

#include "base/hash.h"

/* A process of the same user could read the secret from our memory, so this need only keep jobs
 * apart. It spares a job on one host the time and memory of starting OpenSSL. */
static void fingerprint(const struct secret *secret, const struct challenge *challenge,
                        uint8_t proof[PROOF_BYTES])
{
    uint64_t hash = 1;

    for (size_t i = 0; i < sizeof(*challenge); i++)
        hash = hash_add(hash, ((const uint8_t *)challenge)[i]);
    for (int i = 0; i < secret->length; i++)
        hash = hash_add(hash, secret->bytes[i]);
    memset(proof, 0, PROOF_BYTES);
    memcpy(proof, &hash, sizeof(hash));
}

bool proof_make(const struct secret *secret, const struct challenge *challenge, bool same_user,
                uint8_t proof[PROOF_BYTES])
{
    if (!same_user)
        return HMAC(EVP_sha256(), secret->bytes, secret->length, (const uint8_t *)challenge,
                    sizeof(*challenge), proof, NULL) != NULL;
    fingerprint(secret, challenge, proof);
    return true;
}

bool proof_holds(const struct secret *secret, const struct challenge *challenge, bool same_user,
                 const uint8_t proof[PROOF_BYTES])
{
    uint8_t expected[PROOF_BYTES];

    return proof_make(secret, challenge, same_user, expected) &&
           CRYPTO_memcmp(expected, proof, PROOF_BYTES) == 0;
}
