/* A bootstrap server at a given address, and the rest of a configuration. */
#include <criterion/criterion.h>
#include <math.h>
#include <openssl/ssl.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "integration/communicators/fixtures.h"

TestSuite(address, .timeout = 120);

static void run_at(const char *host, void (*body)(const struct rank *), int size)
{
    struct site site = site_reserve(host, false);

    if (site.socket < 0 && strchr(host, ':'))
        cr_skip_test("this machine has no IPv6");
    cr_assert(job_run(body, (struct job){size, .argument = &site}), "at %s", site.address);
}

static void join_twice(const struct rank *self)
{
    LcalCommConfig config = site_config(self);

    for (int round = 0; round < 2; round++)
        CHECK_OK(LcclCommDestroy(site_join(&config, self->size, self->rank)));
}

Test(address, ranks_meet_at_an_ipv4_address_again_and_again)
{
    run_at("127.0.0.1", join_twice, 3);
    run_at(FAR_HOST, join_twice, 3);
}

Test(address, ranks_meet_at_an_ipv6_address)
{
    run_at("::1", join_twice, 3);
    run_at("::ffff:" FAR_HOST, join_twice, 3);
}

/* The linker sends two ways of starting OpenSSL through these. */
static atomic_int openssl_calls;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(EVP_sha256) __real_EVP_sha256, __wrap_EVP_sha256;
__typeof__(OPENSSL_init_ssl) __real_OPENSSL_init_ssl, __wrap_OPENSSL_init_ssl;

const EVP_MD *__wrap_EVP_sha256(void)
{
    openssl_calls++;
    return __real_EVP_sha256();
}

int __wrap_OPENSSL_init_ssl(uint64_t options, const OPENSSL_INIT_SETTINGS *settings)
{
    openssl_calls++;
    return __real_OPENSSL_init_ssl(options, settings);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void count_openssl_calls(const struct rank *self)
{
    join_twice(self);
    CHECK(openssl_calls == 0);
}

Test(address, a_job_without_tls_never_starts_openssl)
{
    run_at("127.0.0.1", count_openssl_calls, 2);
    run_at(FAR_HOST, count_openssl_calls, 2);
}

static void join_on_own_socket(const struct rank *self)
{
    LcalCommConfig config = site_config(self);
    int listening = 0;
    socklen_t length = sizeof(listening);

    config.listenSocket = ((const struct site *)self->argument)->socket;
    for (int round = 0; round < 2; round++)
        CHECK_OK(LcclCommDestroy(site_join(&config, self->size, self->rank)));
    CHECK(getsockopt(config.listenSocket, SOL_SOCKET, SO_ACCEPTCONN, &listening, &length) == 0);
    CHECK(listening);
}

Test(address, a_socket_bound_in_advance_is_used_and_stays_the_callers)
{
    struct site site = site_reserve(FAR_HOST, true);

    cr_assert(job_run(join_on_own_socket, (struct job){3, .argument = &site}));
}

static void join_own_instance(const struct rank *self)
{
    LcalCommConfig config = site_config(self);
    int instance = self->rank % 3;
    int32_t value = instance;
    int32_t both[2];

    config.instanceId = (uint64_t)(instance + 1) << 40;
    LcalCommPtr comm = site_join(&config, 2, self->rank / 3);
    CHECK_OK(LcclAllGather(&value, both, 1, HCCL_DATA_TYPE_INT32, comm, NULL));
    CHECK(both[0] == instance && both[1] == instance);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(address, instances_that_start_together_on_one_address_stay_apart)
{
    run_at(FAR_HOST, join_own_instance, 6);
    run_at("127.0.0.1", join_own_instance, 6);
}

static void try_wrong_secret_first(const struct rank *self)
{
    LcalCommConfig config = site_config(self);
    LcalCommConfig wrong = config;
    LcalCommPtr comm;

    wrong.secret = "barley";
    if (self->rank == 1)
        CHECK_ERROR(LcalCommInitRankConfig(2, 1, &wrong, &comm), LCAL_ERROR_BOOTSTRAP,
                    "another job");
    CHECK_OK(LcclCommDestroy(site_join(&config, 2, self->rank)));
}

Test(address, a_wrong_secret_is_turned_away_and_does_the_job_no_harm)
{
    run_at(FAR_HOST, try_wrong_secret_first, 2);
}

static void use_odd_windows(const struct rank *self)
{
    LcalCommConfig config = site_config(self);
    LcalCommArgs *args;
    LcalCommPtr comm;

    config.windowBytes = (1 << 20) + self->rank;
    CHECK_ERROR(LcalCommInitRankConfig(2, self->rank, &config, &comm), LCAL_ERROR_MISMATCH,
                "window size=1048577 bytes");
    CHECK(strstr(LcalGetLastError(), "window size=1 MiB"));

    config.windowBytes = 4097;
    comm = site_join(&config, 2, self->rank);
    CHECK_OK(LcalGetCommArgsHost(comm, &args));
    args->peerMems[1 - self->rank][4096] = 10 + self->rank;
    CHECK_OK(LcclBarrier(comm, NULL));
    CHECK(args->peerMems[self->rank][4096] == 11 - self->rank);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(address, a_window_has_any_size_and_is_compared_to_the_byte)
{
    run_at("127.0.0.1", use_odd_windows, 2);
}

static void pass_newer_struct(const struct rank *self)
{
    struct {
        LcalCommConfig known;
        uint64_t added;
    } config = {site_config(self), 0};
    LcalCommPtr comm;

    config.known.size = sizeof(config);
    config.known.version++;
    CHECK_OK(LcclCommDestroy(site_join(&config.known, 1, 0)));
    config.added = UINT64_C(1) << 63;
    CHECK_ERROR(LcalCommInitRankConfig(1, 0, &config.known, &comm), LCAL_ERROR_NOT_SUPPORTED,
                "newer LCCL");
}

Test(address, a_newer_struct_is_refused_only_if_its_new_fields_are_set)
{
    run_at("127.0.0.1", pass_newer_struct, 1);
}

#define REFUSED(base, field, value, words)                                                         \
    do {                                                                                           \
        LcalCommConfig changed = base;                                                             \
        LcalCommPtr comm = &changed;                                                               \
        changed.field = value;                                                                     \
        CHECK_ERROR(LcalCommInitRankConfig(1, 0, &changed, &comm), LCAL_ERROR_PARA_CHECK_FAIL,     \
                    words);                                                                        \
        CHECK(!comm);                                                                              \
    } while (0)

static void pass_bad_fields(const struct rank *self)
{
    static char long_secret[2000];
    LcalUniqueId id = rank_share_id(self, 0);
    LcalCommConfig by_address = site_config(self);
    LcalCommConfig by_id = LCAL_COMM_CONFIG_INIT;

    memset(long_secret, 'x', sizeof(long_secret) - 1);
    REFUSED(by_address, size, 8, "LCAL_COMM_CONFIG_INIT");
    REFUSED(by_address, address, NULL, "neither");
    REFUSED(by_address, id, &id, "both");
    REFUSED(by_address, address, "127.0.0.1", "config.address, '127.0.0.1' is not host:port");
    REFUSED(by_address, secret, long_secret, "config.secret");
    REFUSED(by_address, windowBytes, UINT64_MAX, "18446744073709551615");
    REFUSED(by_address, timeout, NAN, "config.timeout");
    REFUSED(by_address, listenSocket, socket(AF_INET, SOCK_DGRAM, 0), "not a TCP socket");
    REFUSED(by_address, listenSocket, site_reserve(FAR_HOST, true).socket, "bound to port");
    by_id.id = &id;
    REFUSED(by_id, instanceId, 1, "config.instanceId goes with config.address");
    REFUSED(by_id, tlsCaFile, "ca.pem", "TLS goes with config.address");
    CHECK_OK(LcclCommDestroy(site_join(&by_id, 1, 0)));
}

Test(address, a_bad_field_is_refused_by_name)
{
    run_at(FAR_HOST, pass_bad_fields, 1);
}
