/* Every connection here goes to a listener of the test's own job. */
#include <stdio.h>
#include <stdlib.h>

#include "bootstrap/address.h"
#include "support/faults.h"
#include "support/hooks.h"
#include "support/internals.h"
#include "support/port.h"

TestSuite(authentication, .timeout = TEST_SECONDS);

/* More than a listener holds at once. */
enum { SILENT_CALLERS = 200, NOBODY = 65534 };

static int call(const struct socket_address *address, const void *words, size_t bytes)
{
    int connection = socket(address->any.sa_family, SOCK_STREAM, 0);

    CHECK(connect(connection, &address->any, address->length) == 0);
    CHECK(!bytes || send(connection, words, bytes, MSG_NOSIGNAL) == (ssize_t)bytes);
    return connection;
}

/* Returns how many bytes came before the other end hung up. */
static size_t drain(int connection)
{
    char answer[256];
    size_t total = 0;

    for (ssize_t got; (got = recv(connection, answer, sizeof(answer), 0)) > 0;)
        total += got;
    close(connection);
    return total;
}

static void pester(const struct socket_address *address)
{
    static const char http[] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
    uint8_t huge[128];

    memset(huge, 0xff, sizeof(huge));
    close(call(address, NULL, 0));
    CHECK(drain(call(address, http, sizeof(http))) == 0);
    CHECK(drain(call(address, huge, sizeof(huge))) == 0);
    memcpy(huge, "LCCL\r\n\0\1", 8);
    CHECK(drain(call(address, huge, sizeof(huge))) <= 8 + NONCE_BYTES + MAC_BYTES);
}

static void crowd(const struct socket_address *address)
{
    for (int i = 0; i < SILENT_CALLERS; i++)
        call(address, NULL, 0);
}

static void join_among_strangers(const struct rank *self)
{
    LcalUniqueId id = rank_share_id(self, 0);
    struct bootstrap_address server_address;
    LcalCommPtr comm;
    LcalCommPtr again;

    CHECK_OK(bootstrap_address_from_id(&id, &server_address));
    struct socket_address listen_address[] = {socket_local(server_address.local_name),
                                              server_address.tcp[0]};
    if (self->rank < 2) {
        pester(&listen_address[self->rank]);
        crowd(&listen_address[self->rank]);
    }
    rank_barrier(self);
    CHECK_OK(LcalCommInitRank(id, self->size, self->rank, &comm));

    struct socket_address control =
        internals_control_address(comm, self->rank % 2 ? LISTENER_TCP : LISTENER_LOCAL);
    pester(&control);
    crowd(&control);
    CHECK_OK(faults_sum(comm, SMALL));
    rank_barrier(self);
    CHECK_OK(LcalCommShrink(comm, &again));
    CHECK_OK(faults_sum(again, SMALL));
    CHECK_OK(LcclCommDestroy(again));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(authentication, cannot_hold_up_or_fail_a_mixed_job)
{
    cr_assert(job_run(join_among_strangers, (struct job){4, JOB_MIXED}));
}

static void reserve_comm_id(void)
{
    char text[32];

    snprintf(text, sizeof(text), "127.0.0.1:%d", port_reserve());
    setenv("LCAL_COMM_ID", text, true);
}

static void try_secrets(const struct rank *self)
{
    static const char *const wrong[] = {"", "open barley"};
    LcalCommPtr comm;

    hooks.forbidden = "sesame";
    for (int i = 0; self->rank == 2 && i < COUNT_OF(wrong); i++) {
        setenv("LCCL_SECRET", wrong[i], true);
        CHECK_ERROR(LcalCommInitRankLocal(self->size, self->rank, &comm), LCAL_ERROR_BOOTSTRAP,
                    "LCCL_SECRET");
    }
    setenv("LCCL_SECRET", "open sesame", true);
    setenv("LCCL_DEBUG", "trace", true);
    faults_capture_log();
    int code = LcalCommInitRankLocal(self->size, self->rank, &comm);
    LcalPrintDFX2Log(comm);
    code = code ? code : faults_sum(comm, SMALL);
    const char *log = faults_log();
    CHECK_OK(code);
    CHECK(hooks.sends > 0 && strstr(log, "link to") && !strstr(log, "sesame"));
    CHECK(!strstr(log, "anyone who can reach"));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(authentication, a_wrong_secret_is_refused_and_the_right_one_is_never_shown_in_a_mixed_job)
{
    reserve_comm_id();
    cr_assert(job_run(try_secrets,
                      (struct job){3, JOB_MIXED, .environment = ENVIRONMENT("LCCL_DEBUG=none")}));
}

static void join_twice_without_a_secret(const struct rank *self)
{
    LcalCommPtr comm;
    int code = 0;

    faults_capture_log();
    for (int round = 0; round < 2 && !code; round++) {
        code = LcalCommInitRankLocal(self->size, self->rank, &comm);
        code = code ? code : faults_sum(comm, SMALL);
        code = code ? code : LcclCommDestroy(comm);
    }
    const char *log = faults_log();
    CHECK_OK(code);
    CHECK_THAT(strstr(log, "set LCCL_SECRET") && strchr(log, '\n') == strrchr(log, '\n'),
               "the log is '%s'", log);
}

Test(authentication, a_domain_without_a_secret_works_with_one_warning)
{
    reserve_comm_id();
    cr_assert(job_run(join_twice_without_a_secret, (struct job){2}));
}

static void reuse_an_id(const struct rank *self)
{
    LcalUniqueId id = rank_share_id(self, 0);
    LcalCommPtr comm;
    LcalCommPtr late;

    CHECK_OK(LcalCommInitRank(id, self->size, self->rank, &comm));
    CHECK_ERROR(LcalCommInitRank(id, self->size, self->rank, &late), LCAL_ERROR_BOOTSTRAP,
                "it has been used");
    CHECK_OK(faults_sum(comm, SMALL));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(authentication, an_old_id_is_refused)
{
    cr_assert(job_run(reuse_an_id, (struct job){2}));
}

static void come_as_another_user(const struct rank *self)
{
    LcalUniqueId id = rank_share_id(self, 0);
    struct bootstrap_address server_address;
    LcalCommPtr comm;

    if (self->rank == 1) {
        CHECK_OK(bootstrap_address_from_id(&id, &server_address));
        struct socket_address listener_address = socket_local(server_address.local_name);

        CHECK(seteuid(NOBODY) == 0);
        CHECK_ERROR(LcalCommInitRank(id, self->size, self->rank, &comm), LCAL_ERROR_BOOTSTRAP,
                    "another job or user");
        CHECK(drain(call(&listener_address, NULL, 0)) ==
              0); /* the listener checks too, and hangs up */
        CHECK(seteuid(0) == 0);
    }
    CHECK_OK(LcalCommInitRank(id, self->size, self->rank, &comm));
    CHECK_OK(faults_sum(comm, SMALL));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(authentication, another_user_is_refused_even_with_the_id)
{
    if (geteuid() != 0)
        cr_skip_test("only root can become another user");
    cr_assert(job_run(come_as_another_user, (struct job){2}));
}
