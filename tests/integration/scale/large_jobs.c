/* The largest jobs that a small machine can run, under the usual limit on descriptors. A process of
 * the harness stands for a host, and forks that host's ranks. */
#include <criterion/criterion.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "integration/scale/crowd.h"
#include "support/job.h"
#include "support/network.h"

TestSuite(large_jobs, .timeout = TEST_SECONDS);

enum { LARGE = 1 << 15 };

static void check_sum(LcalCommPtr comm, int rank, int size, int count)
{
    static int32_t data[LARGE];

    for (int i = 0; i < count; i++)
        data[i] = (rank + 1) * (rank + 1) + i;
    CHECK_OK(LcclAllReduce(data, data, count, HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM, comm, NULL));
    for (int i = 0; i < count; i++)
        CHECK(data[i] == size * (size + 1) * (2 * size + 1) / 6 + size * i);
}

static void check_shrink_is_refused(LcalCommPtr comm, int size)
{
    crowd_limit_descriptors(3 * size);
    CHECK_ERROR(LcalCommShrink(comm, &(LcalCommPtr){0}), LCAL_ERROR_OUT_OF_MEMORY, "ulimit -n");
    crowd_limit_descriptors(USUAL_DESCRIPTORS);
}

/* A rank that waits in a call asks questions, and the answers would count as bytes of init. */
static void await_all(atomic_int *arrived, int size)
{
    for (++*arrived; *arrived < size;)
        clock_sleep(20 * MILLISECOND);
}

/* Ranks are dealt to the hosts in turn, so that no host has a run of them. */
static void join_and_reduce(int index, const void *argument)
{
    const struct rank *host = argument;
    int size = *(const int *)host->argument;
    int rank = index * host->size + host->rank;
    LcalCommPtr comm;

    CHECK_OK(LcalCommInitRankLocal(size, rank, &comm));
    crowd_check_bytes_sent(size);
    await_all(host->scratch, size);
    check_sum(comm, rank, size, 1);
    check_sum(comm, rank, size, LARGE);
    check_shrink_is_refused(comm, size);
    check_sum(comm, rank, size, 1);
    CHECK_OK(LcclCommDestroy(comm));
}

static void run_host(const struct rank *host)
{
    crowd_limit_descriptors(USUAL_DESCRIPTORS);
    crowd_run(*(const int *)host->argument / host->size, join_and_reduce, host);
}

#define PATIENCE "LCCL_INIT_TIMEOUT=300"

Test(large_jobs, 256_ranks_on_one_host_join_with_few_bytes_and_reduce)
{
    cr_assert(job_run(run_host, (struct job){1, .environment = ENVIRONMENT(PATIENCE),
                                             .seconds = JOB_SECONDS, .argument = &(int){256}}));
}

Test(large_jobs, 64_ranks_on_8_hosts_join_with_few_bytes_and_reduce_on_mixed_links)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(
        job_run(run_host, (struct job){8, JOB_FABRIC, .namespaces = true,
                                       .environment = ENVIRONMENT(PATIENCE, "LCCL_BACKEND=auto",
                                                                  "LCAL_COMM_ID=10.77.0.1:29500",
                                                                  "LCCL_SECRET=sesame"),
                                       .seconds = JOB_SECONDS, .argument = &(int){64}}));
}

/* No refusal below waits for the other ranks: that would outlast the job. */
JOB_TEST(large_jobs, sizes_past_the_limits_are_refused_at_once, 1,
         .environment = ENVIRONMENT("LCCL_INIT_TIMEOUT=1000"))
{
    LcalCommPtr comm;

    crowd_limit_descriptors(USUAL_DESCRIPTORS);
    CHECK_ERROR(LcalCommInitRankLocal(257, 0, &comm), LCAL_ERROR_PARA_CHECK_FAIL,
                "limit of 256 on one host");
    LcalUniqueId id = rank_share_id(self, 0);
    CHECK_ERROR(LcalCommInitRank(id, 4097, 0, &comm), LCAL_ERROR_PARA_CHECK_FAIL, "1 to 4096");
    CHECK_ERROR(LcalCommInitRank(id, 961, 0, &comm), LCAL_ERROR_OUT_OF_MEMORY,
                "needs 1025 descriptors for 961 ranks");
}
