#include "support/certificates.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sys/mman.h>

#include "support/check.h"

enum { DAY = 24 * 60 * 60 };

static BIO *create_file(char path[32])
{
    int file = memfd_create("pem", 0);

    CHECK(file >= 0);
    snprintf(path, 32, "/proc/self/fd/%d", file);
    return BIO_new_fd(file, BIO_NOCLOSE);
}

static void write_files(struct identity *identity, const char *password)
{
    BIO *key = create_file(identity->key_file);
    BIO *certificate = create_file(identity->certificate_file);

    CHECK(PEM_write_bio_PrivateKey(key, identity->key, password ? EVP_aes_128_cbc() : NULL, NULL, 0,
                                   NULL, (void *)password));
    CHECK(PEM_write_bio_X509(certificate, identity->certificate));
    BIO_free(key);
    BIO_free(certificate);
}

static struct identity make(const char *name, const struct identity *issuer, bool is_ca, int days,
                            const char *password)
{
    struct identity made = {EVP_PKEY_Q_keygen(NULL, NULL, "ED25519"), X509_new()};
    const struct identity *signer = issuer ?: &made;
    X509 *certificate = made.certificate;
    X509_EXTENSION *role =
        X509V3_EXT_conf_nid(NULL, NULL, NID_basic_constraints, is_ca ? "CA:TRUE" : "CA:FALSE");

    CHECK(X509_set_version(certificate, X509_VERSION_3));
    CHECK(X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                     (const unsigned char *)name, -1, -1, 0));
    CHECK(X509_set_issuer_name(certificate, X509_get_subject_name(signer->certificate)));
    CHECK(X509_gmtime_adj(X509_getm_notBefore(certificate), -10L * DAY));
    CHECK(X509_gmtime_adj(X509_getm_notAfter(certificate), (long)days * DAY));
    CHECK(X509_set_pubkey(certificate, made.key) && X509_add_ext(certificate, role, -1));
    CHECK(X509_sign(certificate, signer->key, NULL));
    X509_EXTENSION_free(role);
    write_files(&made, password);
    return made;
}

struct identity identity_make(const char *name, const struct identity *issuer, int days,
                              const char *password)
{
    return make(name, issuer, !issuer, days, password);
}

struct identity identity_make_intermediate(const char *name, const struct identity *issuer)
{
    return make(name, issuer, true, 1, NULL);
}

const char *identity_bundle(const struct identity *one, const struct identity *other)
{
    static char path[32];
    BIO *file = create_file(path);

    CHECK(PEM_write_bio_X509(file, one->certificate));
    CHECK(PEM_write_bio_X509(file, other->certificate));
    BIO_free(file);
    return path;
}
