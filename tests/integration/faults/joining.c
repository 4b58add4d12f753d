#include <stdlib.h>

#include "bootstrap/client.h"
#include "support/faults.h"
#include "support/hooks.h"

TestSuite(joining, .timeout = TEST_SECONDS);

static int version_skew; /* added to the version that this process claims */

__typeof__(bootstrap_join) __real_bootstrap_join, __wrap_bootstrap_join;

int __wrap_bootstrap_join(struct bootstrap_client *client, const struct bootstrap_address *address,
                          const struct join_request *request, struct join_reply *reply)
{
    struct join_request skewed = *request;

    skewed.version += version_skew;
    return __real_bootstrap_join(client, address, &skewed, reply);
}

/* What the last rank does unlike the others, and what all are told. */
struct oddity {
    int code;
    const char *words[2];
    int rank_change;
    int size_change;
    int version_skew;
    int extra_window;
};

static void join_oddly(const struct rank *self)
{
    const struct oddity *oddity = self->argument;
    struct oddity own = self->rank == self->size - 1 ? *oddity : (struct oddity){0};
    LcalCommPtr comm = &comm;

    hooks.welcomes = self->scratch;
    if (self->rank == self->size - 1)
        AWAIT(*hooks.welcomes == self->size - 1);
    version_skew = own.version_skew;
    int code =
        LcalCommInitRankWithCustDomainSize(0, 1 + own.extra_window, self->size + own.size_change,
                                           self->rank + own.rank_change, &comm, false);
    CHECK_ERROR(code, oddity->code, oddity->words[0]);
    CHECK_ERROR(code, oddity->code, oddity->words[1]);
    CHECK(!comm);

    version_skew = 0;
    unsetenv("LCCL_ALGO");
    unsetenv("LCCL_DETERMINISTIC");
    unsetenv("LCCL_BACKEND");
    rank_barrier(self);
    CHECK_OK(LcalCommInitRankLocal(self->size, self->rank, &comm));
    CHECK_OK(faults_sum(comm, SMALL));
    CHECK_OK(LcclCommDestroy(comm));
}

static bool all_are_told(struct oddity oddity, const char *setting)
{
    oddity.code = LCAL_ERROR_MISMATCH;
    return job_run(join_oddly,
                   (struct job){3, .environment = ENVIRONMENT(setting), .argument = &oddity});
}

Test(joining, a_rank_claimed_twice_is_named)
{
    cr_assert(all_are_told(
        (struct oddity){.words = {"rank 1 is claimed twice", "from 0 to 2"}, .rank_change = -1},
        NULL));
}

Test(joining, another_size_is_named)
{
    cr_assert(all_are_told(
        (struct oddity){.words = {"rank 2 (", "rankSize 4, but ranks 0-1"}, .size_change = 1},
        NULL));
}

Test(joining, another_version_is_named)
{
    cr_assert(all_are_told(
        (struct oddity){.words = {"rank 2 (", "LCCL version"}, .version_skew = 1}, NULL));
    cr_assert(all_are_told(
        (struct oddity){.words = {"rank 2 (", "LCCL version 7."}, .version_skew = 70000}, NULL));
}

Test(joining, another_setting_is_named)
{
    static const char *const settings[] = {"2:LCCL_ALGO=ring", "2:LCCL_DETERMINISTIC=1",
                                           "2:LCCL_BACKEND=fabric"};

    for (int i = 0; i < COUNT_OF(settings); i++)
        cr_assert(
            all_are_told((struct oddity){.words = {"rank 2 (", settings[i] + 2}}, settings[i]));
    cr_assert(all_are_told(
        (struct oddity){.words = {"rank 2 (", "window size=2 MiB"}, .extra_window = 1}, NULL));
}

/* Rank 0 joins last, and is the only one with a short deadline. */
static void miss_two(const struct rank *self)
{
    LcalCommPtr comm;

    hooks.welcomes = self->scratch;
    if (self->rank == 0)
        AWAIT(*hooks.welcomes == self->size - 1);
    CHECK_ERROR(LcalCommInitRankLocal(self->size + 2, self->rank, &comm), LCAL_ERROR_TIMEOUT,
                "ranks 3-4 did not join");
}

Test(joining, ranks_that_never_come_are_named)
{
    cr_assert(
        job_run(miss_two, (struct job){3, .environment = ENVIRONMENT("0:LCCL_INIT_TIMEOUT=1")}));
}

static void stop_in_init(const struct rank *self)
{
    LcalUniqueId id = rank_share_id(self, 0);
    bool holder_stops = self->job->victims == RANK_BIT(0);
    LcalCommPtr comm;

    if (self->job->victims == RANK_BIT(self->rank))
        hooks_signal_at(STEP_JOINED, SIGSTOP);
    CHECK_ERROR(LcalCommInitRank(id, self->size, self->rank, &comm), LCAL_ERROR_TIMEOUT,
                holder_stops ? "stopped answering" : "rank 1 did not finish init");
    CHECK(!holder_stops || faults_blames(self, 0));
}

Test(joining, a_rank_stopped_in_init_is_named_even_if_it_holds_the_bootstrap_server)
{
    for (int victim = 0; victim < 2; victim++)
        cr_assert(job_run(stop_in_init,
                          (struct job){3, .environment = ENVIRONMENT("LCCL_INIT_TIMEOUT=1.5"),
                                       .victims = RANK_BIT(victim)}));
}

/* The others then wait for each other's peer infos, some of them for a rank that itself only waits.
 */
static void stop_amid_the_cards(const struct rank *self)
{
    LcalUniqueId id = rank_share_id(self, 0);
    LcalCommPtr comm;

    if (self->rank == 3)
        hooks_signal_at(STEP_INTRODUCED, SIGSTOP);
    CHECK_ERROR(LcalCommInitRank(id, self->size, self->rank, &comm), LCAL_ERROR_TIMEOUT,
                "rank 3 did not finish init");
}

Test(joining, a_rank_stopped_amid_the_exchange_of_peer_info_is_named_and_not_those_it_holds_up)
{
    cr_assert(job_run(stop_amid_the_cards,
                      (struct job){6, .environment = ENVIRONMENT("LCCL_INIT_TIMEOUT=5"),
                                   .victims = RANK_BIT(3)}));
}

JOB_TEST(joining, the_window_backend_is_refused_across_hosts, 3,
         .environment = ENVIRONMENT("2:LCCL_HOSTID=elsewhere"))
{
    LcalCommPtr comm;

    CHECK_ERROR(LcalCommInitRankLocal(self->size, self->rank, &comm), LCAL_ERROR_PARA_CHECK_FAIL,
                "is window, but rank 2 (host elsewhere");
}
