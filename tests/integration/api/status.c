/* LcalCommGetStatus and LcalCommGetLevels. */
#include <criterion/criterion.h>

#include "support/job.h"

TestSuite(status, .timeout = 120);

static void count_then_fail(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    LcalCommStatus status = {0};

    CHECK_ERROR(LcalCommGetStatus(comm, &status), LCAL_ERROR_PARA_CHECK_FAIL, "STATUS_INIT");
    status = (LcalCommStatus)LCAL_COMM_STATUS_INIT;
    for (int call = 0; call < 3; call++)
        CHECK_OK(LcclBarrier(comm, NULL));
    CHECK_OK(LcalCommGetStatus(comm, &status));
    CHECK(status.rank == self->rank && status.rankSize == 2 && status.windowBytes == 200 << 20);
    CHECK(status.state == LCAL_COMM_HEALTHY && status.error == 0);
    CHECK(status.callsSubmitted == 3 && status.callsBegun == 3 && status.callsFinished == 3);
    rank_barrier(self);

    while (self->rank == 1 && !*(_Atomic bool *)self->scratch)
        continue;
    if (self->rank == 1) {
        CHECK_OK(LcalCommAbort(comm));
    } else {
        aclrtStream stream;

        CHECK_OK(aclrtCreateStream(&stream));
        CHECK_OK(LcclBarrier(comm, stream));
        CHECK_OK(LcclBarrier(comm, stream));
        while (status.callsBegun < 4)
            CHECK_OK(LcalCommGetStatus(comm, &status));
        CHECK(status.callsSubmitted == 5 && status.callsBegun == 4 && status.callsFinished == 3);
        *(_Atomic bool *)self->scratch = true;
        CHECK(aclrtSynchronizeStream(stream) != 0);
        aclrtDestroyStream(stream);
    }
    CHECK_ERROR(LcalCommGetStatus(comm, &status), 0, "rank 1");
    CHECK(status.state == LCAL_COMM_FAILED && status.error == LCAL_ERROR_ABORTED);
    CHECK(status.callsFinished == 3);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(status, the_status_counts_calls_and_shows_a_failure)
{
    cr_assert(job_run(count_then_fail, (struct job){2}));
}

static void compare_levels(const struct rank *self)
{
    const LcalLevels *expected = self->argument;
    LcalCommPtr comm = rank_join(self);
    LcalLevels got;

    for (int rank = 0; rank < self->size; rank++) {
        CHECK_OK(LcalCommGetLevels(comm, rank, &got));
        CHECK_THAT(memcmp(&got, &expected[rank], sizeof(got)) == 0,
                   "rank %d is at %d of %d, %d of %d, %d of %d", rank, got.rankInGroup.index,
                   got.rankInGroup.count, got.groupInHost.index, got.groupInHost.count,
                   got.hostInJob.index, got.hostInJob.count);
    }
    CHECK_ERROR(LcalCommGetLevels(comm, self->size, &got), LCAL_ERROR_PARA_CHECK_FAIL, "rank is");
    CHECK_OK(LcclCommDestroy(comm));
}

Test(status, the_levels_follow_caches_and_uneven_mixed_hosts)
{
    static const int hosts[] = {0, 1, 0, 0, 0};
    static const LcalLevels expected[] = {
        {{0, 2}, {0, 2}, {0, 2}}, {{0, 1}, {0, 1}, {1, 2}}, {{1, 2}, {0, 2}, {0, 2}},
        {{0, 2}, {1, 2}, {0, 2}}, {{1, 2}, {1, 2}, {0, 2}},
    };
    struct job job = {5, JOB_MIXED, hosts, .argument = expected,
                      .environment = ENVIRONMENT("LCCL_TOPO=synthetic:pack:1 l3:2 core:2 pu:1")};

    cr_assert(job_run(compare_levels, job));
}

Test(status, a_flat_host_is_one_group)
{
    static const LcalLevels expected[] = {{{0, 2}, {0, 1}, {0, 1}}, {{1, 2}, {0, 1}, {0, 1}}};
    struct job job = {2, .argument = expected, .environment = ENVIRONMENT("LCCL_TOPO=flat")};

    cr_assert(job_run(compare_levels, job));
}
