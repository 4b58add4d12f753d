/* Certificates and keys, made for one test in files without names. */
#ifndef TESTS_SUPPORT_CERTIFICATES_H
#define TESTS_SUPPORT_CERTIFICATES_H

#include <openssl/x509.h>

struct identity {
    EVP_PKEY *key;
    X509 *certificate;
    char key_file[32];
    char certificate_file[32];
};

/* Without an issuer it is a CA. It expires in `days`, which may be negative. With a password the
 * key's file is encrypted. */
struct identity identity_make(const char *name, const struct identity *issuer, int days,
                              const char *password);

/* A CA that is not a root. */
struct identity identity_make_intermediate(const char *name, const struct identity *issuer);

/* A CA file that trusts both. Valid until the next call. */
const char *identity_bundle(const struct identity *one, const struct identity *other);

#endif
