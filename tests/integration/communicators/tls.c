/* Mutual TLS. The test's own use of OpenSSL comes first, as a program's may. */
#include <criterion/criterion.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdlib.h>

#include "api/comm_handle.h"
#include "base/clock.h"
#include "control/mux.h"
#include "integration/communicators/fixtures.h"
#include "support/certificates.h"

static struct identity ca, member, locked, expired, other_ca, foreigner;

static void make_identities(void)
{
    ca = identity_make("job", NULL, 1, NULL);
    member = identity_make("member", &ca, 1, NULL);
    locked = identity_make("locked", &ca, 1, "swordfish");
    expired = identity_make("expired", &ca, -1, NULL);
    other_ca = identity_make("other", NULL, 1, NULL);
    foreigner = identity_make("foreigner", &other_ca, 1, NULL);
}

TestSuite(tls, .timeout = 120, .init = make_identities);

static void run(void (*body)(const struct rank *), struct job job)
{
    struct site site = site_reserve(FAR_HOST, false);

    job.argument = &site;
    cr_assert(job_run(body, job));
}

static LcalCommConfig config_of(const struct rank *self, const struct identity *trusted,
                                const struct identity *own)
{
    LcalCommConfig config = site_config(self);

    config.secret = NULL;
    config.tlsCaFile = trusted->certificate_file;
    config.tlsCertificateFile = own->certificate_file;
    config.tlsKeyFile = own->key_file;
    return config;
}

static LcalCommPtr join_as_member(const struct rank *self)
{
    LcalCommConfig config = config_of(self, &ca, &member);

    return site_join(&config, self->size, self->rank);
}

static void check_uses_tls(LcalCommPtr handle)
{
    struct comm *comm;

    CHECK_OK(comm_find(handle, &comm));
    pthread_mutex_lock(&comm->control.mux->lock);
    CHECK(comm->control.mux->loop.count > 0);
    for (int i = 0; i < comm->control.mux->loop.count; i++)
        CHECK(comm->control.mux->loop.connections[i]->tls);
    pthread_mutex_unlock(&comm->control.mux->lock);
}

static void split_then_shrink(const struct rank *self)
{
    LcalCommPtr whole = join_as_member(self);
    LcalCommPtr part;
    LcalCommPtr survivors;

    signal(SIGPIPE, SIG_DFL);
    check_uses_tls(whole);
    CHECK_OK(LcalCommSplit(whole, 0, self->rank, &part));
    CHECK_OK(LcclCommDestroy(whole));
    check_uses_tls(part);
    site_check_sum(part);
    rank_barrier(self);
    if (self->rank == 0)
        raise(SIGKILL);
    CHECK_ERROR(LcclBarrier(part, NULL), LCAL_ERROR_PEER_LOST, "rank 0");
    rank_barrier(self);
    CHECK_OK(LcalCommShrink(part, &survivors));
    CHECK_OK(LcclCommDestroy(part));
    check_uses_tls(survivors);
    site_check_sum(survivors);
    rank_barrier(self);
    CHECK_OK(LcclCommDestroy(survivors));
}

Test(tls, split_and_shrink_inherit_it_on_shm_and_mixed_jobs)
{
    run(split_then_shrink, (struct job){4, .victims = 1});
    run(split_then_shrink, (struct job){4, JOB_MIXED, .victims = 1});
}

static void exit_without_destroying(const struct rank *self)
{
    LcalCommPtr comm = join_as_member(self);
    struct comm *inside;
    struct report report = {0};

    rank_barrier(self);
    if (self->rank == 1)
        exit(0);
    CHECK_OK(comm_find(comm, &inside));
    for (; report.presence == PEER_PRESENT; clock_sleep(MILLISECOND))
        control_inquire(&inside->control, 1, NEVER, &report);
    CHECK(report.presence == PEER_LEFT);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(tls, a_rank_that_exits_says_goodbye_before_openssl_cleans_up)
{
    run(exit_without_destroying, (struct job){2});
}

static int give_password(char *password, int capacity, void *context)
{
    return snprintf(password, capacity, "%s", (const char *)context);
}

#define REFUSED(config, code, words)                                                               \
    CHECK_ERROR(LcalCommInitRankConfig(self->size, self->rank, &(config), &(LcalCommPtr){0}),      \
                code, words)

static void try_own_files(const struct rank *self)
{
    LcalCommConfig config = config_of(self, &ca, &expired);

    REFUSED(config, LCAL_ERROR_BOOTSTRAP, "certificate has expired");
    config = config_of(self, &ca, &foreigner);
    REFUSED(config, LCAL_ERROR_BOOTSTRAP, "unable to get local issuer");
    config.tlsCertificateFile = member.certificate_file;
    REFUSED(config, LCAL_ERROR_PARA_CHECK_FAIL, "key values mismatch");
    config.tlsCaFile = "/proc/self/absent";
    REFUSED(config, LCAL_ERROR_PARA_CHECK_FAIL, "'/proc/self/absent': No such file");
    config.tlsKeyFile = NULL;
    REFUSED(config, LCAL_ERROR_PARA_CHECK_FAIL, "config.tlsKeyFile is null");

    config = config_of(self, &ca, &locked);
    REFUSED(config, LCAL_ERROR_PARA_CHECK_FAIL, "tlsKeyPassword is set");
    config.tlsKeyPassword = give_password;
    config.tlsContext = "herring";
    REFUSED(config, LCAL_ERROR_PARA_CHECK_FAIL, "check the password");
    config.tlsContext = "swordfish";
    CHECK_OK(LcclCommDestroy(site_join(&config, self->size, self->rank)));
}

Test(tls, bad_files_are_refused_with_the_reason_and_a_password_unlocks_a_key)
{
    run(try_own_files, (struct job){2});
}

/* Calls with OpenSSL's own client, which checks nothing, and expects this alert. */
static void call_as(const struct rank *self, const struct identity *caller, int alert)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    BIO *connection = BIO_new_connect(site_config(self).address);
    char byte;

    CHECK(!caller || (SSL_CTX_use_certificate(context, caller->certificate) &&
                      SSL_CTX_use_PrivateKey(context, caller->key)));
    CHECK(BIO_do_connect(connection) == 1);
    SSL *ssl = SSL_new(context);
    SSL_set_bio(ssl, connection, connection);
    CHECK(SSL_connect(ssl) == 1 && SSL_read(ssl, &byte, 1) <= 0);
    CHECK(ERR_GET_REASON(ERR_get_error()) == SSL_AD_REASON_OFFSET + alert);
    ERR_clear_error();
    SSL_free(ssl);
    SSL_CTX_free(context);
}

static void call_wrongly_first(const struct rank *self)
{
    LcalCommConfig config = config_of(self, &other_ca, &foreigner);

    if (self->rank == 1) {
        REFUSED(config, LCAL_ERROR_BOOTSTRAP, "its certificate is refused");
        call_as(self, &expired, SSL_AD_CERTIFICATE_EXPIRED);
        call_as(self, &foreigner, SSL_AD_UNKNOWN_CA);
        call_as(self, NULL, SSL_AD_CERTIFICATE_REQUIRED);

        config.tlsCaFile = identity_bundle(&ca, &other_ca);
        REFUSED(config, LCAL_ERROR_BOOTSTRAP, "it refused this end: tlsv1 alert unknown ca");

        config = site_config(self);
        config.initTimeout = 1;
        REFUSED(config, LCAL_ERROR_TIMEOUT, "all ranks or none use TLS");
    }
    CHECK_OK(LcclCommDestroy(join_as_member(self)));
}

Test(tls, foreign_expired_and_plain_callers_are_told_why_and_do_no_harm)
{
    run(call_wrongly_first, (struct job){2});
}

/* Two days pass, as far as OpenSSL's checks can tell. The shrink needs new connections. */
static void outlive_the_certificates(const struct rank *self)
{
    LcalCommPtr comm = join_as_member(self);
    LcalCommStatus status = LCAL_COMM_STATUS_INIT;
    LcalCommPtr again;
    struct comm *inside;

    CHECK_OK(comm_find(comm, &inside));
    X509_VERIFY_PARAM_set_time(SSL_CTX_get0_param((SSL_CTX *)inside->control.mux->loop.secret.tls),
                               time(NULL) + 2L * 24 * 60 * 60);
    rank_barrier(self);
    CHECK_OK(LcalCommShrink(comm, &again));
    CHECK_OK(LcalCommGetStatus(again, &status));
    CHECK(status.rankSize == self->size);
    site_check_sum(again);
    CHECK_OK(LcclCommDestroy(again));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(tls, a_job_may_outlive_its_certificates)
{
    run(outlive_the_certificates,
        (struct job){4, .environment = ENVIRONMENT("LCCL_INIT_TIMEOUT=30")});
}

static struct identity branch, branch_member;

static void trust_one_branch(const struct rank *self)
{
    LcalCommConfig config = config_of(self, &branch, &member);

    REFUSED(config, LCAL_ERROR_BOOTSTRAP, "unable to get local issuer");
    config = config_of(self, &branch, &branch_member);
    CHECK_OK(LcclCommDestroy(site_join(&config, self->size, self->rank)));
}

Test(tls, the_ca_may_be_an_intermediate_and_then_its_root_is_not_trusted)
{
    branch = identity_make_intermediate("branch", &ca);
    branch_member = identity_make("branch member", &branch, 1, NULL);
    run(trust_one_branch, (struct job){2});
}

/* Rank 0 accepts both of the others, but rank 1 does not accept rank 2. */
static void trust_unevenly(const struct rank *self)
{
    LcalCommConfig config = config_of(self, &ca, self->rank == 2 ? &foreigner : &member);

    if (self->rank != 1)
        config.tlsCaFile = identity_bundle(&ca, &other_ca);
    REFUSED(config, LCAL_ERROR_BOOTSTRAP, "TLS from rank 1 to rank 2 (");
    CHECK(strstr(LcalGetLastError(), "its certificate is refused"));
}

Test(tls, a_refusal_between_two_ranks_is_not_taken_for_a_death)
{
    run(trust_unevenly, (struct job){3});
}
