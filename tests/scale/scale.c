/* The largest jobs that a small machine can run, under the usual limit on descriptors. A process of
 * the harness stands for a host, and forks that host's ranks. */
#include <criterion/criterion.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "harness/job.h"
#include "harness/network.h"

enum { JOB_SECONDS = 400, USUAL_DESCRIPTORS = 1024, LARGE = 1 << 15 };

TestSuite(scale, .timeout = JOB_SECONDS + 60);

static _Atomic int64_t bytes_sent;

ssize_t __real_send(int socket, const void *data, size_t bytes, int flags);

ssize_t __wrap_send(int socket, const void *data, size_t bytes, int flags)
{
    ssize_t sent = __real_send(socket, data, bytes, flags);

    bytes_sent += MAX(sent, 0);
    return sent;
}

static void limit_descriptors(void)
{
    struct rlimit limit;

    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = MIN(limit.rlim_max, USUAL_DESCRIPTORS);
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

struct crowd {
    int on_each_host;
    void (*body)(int rank, int size);
};

/* Ranks are dealt to the hosts in turn, so that no host has a run of them. */
static void run_host(const struct rank *host)
{
    const struct crowd *crowd = host->argument;
    pid_t parent = getpid();

    limit_descriptors();
    for (int i = 0; i < crowd->on_each_host; i++) {
        pid_t pid = fork();

        CHECK(pid >= 0);
        if (pid)
            continue;
        CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent);
        crowd->body(i * host->size + host->rank, crowd->on_each_host * host->size);
        _exit(EXIT_SUCCESS);
    }
    for (int status; wait(&status) > 0;)
        CHECK_THAT(status == 0, "a rank ended with status %#x", status);
}

static void check_sum(LcalCommPtr comm, int rank, int size, int count)
{
    static int32_t data[LARGE];

    for (int i = 0; i < count; i++)
        data[i] = (rank + 1) * (rank + 1) + i;
    CHECK_OK(LcclAllReduce(data, data, count, HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM, comm, NULL));
    for (int i = 0; i < count; i++)
        CHECK(data[i] == size * (size + 1) * (2 * size + 1) / 6 + size * i);
}

static void join_and_reduce(int rank, int size)
{
    LcalCommPtr comm;

    CHECK_OK(LcalCommInitRankLocal(size, rank, &comm));
    /* Sending all the cards to all the ranks would take 7 times this at 64 ranks. */
    CHECK_THAT(bytes_sent < 512 * size * log2_up(size), "rank %d sent %lld bytes in init", rank,
               (long long)bytes_sent);
    check_sum(comm, rank, size, 1);
    check_sum(comm, rank, size, LARGE);
    CHECK_OK(LcclCommDestroy(comm));
}

#define PATIENCE "LCCL_INIT_TIMEOUT=300"

Test(scale, 256_ranks_on_one_host_join_with_few_bytes_and_reduce)
{
    cr_assert(job_run(run_host,
                      (struct job){1, .environment = ENVIRONMENT(PATIENCE), .seconds = JOB_SECONDS,
                                   .argument = &(struct crowd){256, join_and_reduce}}));
}

Test(scale, 64_ranks_on_8_hosts_join_with_few_bytes_and_reduce_on_mixed_links)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(
        job_run(run_host, (struct job){8, JOB_FABRIC, .namespaces = true,
                                       .environment = ENVIRONMENT(PATIENCE, "LCCL_BACKEND=auto",
                                                                  "LCAL_COMM_ID=10.77.0.1:29500",
                                                                  "LCCL_SECRET=sesame"),
                                       .seconds = JOB_SECONDS,
                                       .argument = &(struct crowd){8, join_and_reduce}}));
}

/* No refusal below waits for the other ranks: that would outlast the job. */
JOB_TEST(scale, sizes_past_the_limits_are_refused_at_once, 1,
         .environment = ENVIRONMENT("LCCL_INIT_TIMEOUT=1000"))
{
    LcalCommPtr comm;

    limit_descriptors();
    CHECK_ERROR(LcalCommInitRankLocal(257, 0, &comm), LCAL_ERROR_PARA_CHECK_FAIL,
                "limit of 256 on one host");
    LcalUniqueId id = rank_share_id(self, 0);
    CHECK_ERROR(LcalCommInitRank(id, 4097, 0, &comm), LCAL_ERROR_PARA_CHECK_FAIL, "1 to 4096");
    CHECK_ERROR(LcalCommInitRank(id, 961, 0, &comm), LCAL_ERROR_OUT_OF_MEMORY,
                "needs 1025 descriptors for 961 ranks");
}
