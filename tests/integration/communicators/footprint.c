/* What communicators cost a process. */
#include <criterion/criterion.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/arithmetic.h"
#include "support/job.h"
#include "support/trial.h"

TestSuite(footprint, .timeout = 600);

#ifndef __SANITIZE_ADDRESS__ /* which holds on to freed memory */

/* Pages that ranks share are divided among them. Files' pages, such as code, are left out. */
static long resident_kib(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    char line[256];
    long total = 0;

    CHECK(file);
    while (fgets(line, sizeof(line), file))
        if (strstr(line, "Pss_Anon:") || strstr(line, "Pss_Shmem:"))
            total += strtol(strchr(line, ':') + 1, NULL, 10);
    fclose(file);
    CHECK(total > 0);
    return total;
}

static long baseline_kib;
static char large[10 * MIB];

static void take_baseline(const struct rank *self)
{
    malloc_trim(0);
    rank_barrier(self);
    baseline_kib = resident_kib();
    rank_barrier(self);
}

/* libfabric's own memory does not count, and its version 2 fills 16 MiB as an endpoint opens. So
 * with the fabric, only what calls add to a new communicator is measured. */
static void check_resident(const struct rank *self, LcalCommPtr comm)
{
    if (self->job->backend != JOB_WINDOW)
        take_baseline(self);
    for (int64_t count = 1; count <= 32768; count *= 32)
        trial_run_each(
            (struct trial){.count = count, .type = HCCL_DATA_TYPE_INT32, .root = count % 7}, comm);
    CHECK_OK(LcclAllReduce(large, large, sizeof(large), HCCL_DATA_TYPE_INT8, HCCL_REDUCE_SUM, comm,
                           NULL));
    rank_barrier(self);
    long grown = resident_kib() - baseline_kib;
    CHECK_THAT(grown < 8 * 1024, "%s holds %ld KiB", getenv("LCCL_ALGO"), grown);
    rank_barrier(self);
}

/* The fixed threshold makes free() return the trials' buffers. */
static void a_communicator_holds_under_8_mib_a_rank(const struct rank *self)
{
    mallopt(M_MMAP_THRESHOLD, 64 * KIB);
    memset(large, 1, sizeof(large));
    take_baseline(self);
    rank_for_each_algorithm(self, check_resident);
}

TEST_ON_EACH_BACKEND(footprint, a_communicator_holds_under_8_mib_a_rank, .size = 8, .seconds = 200)

#endif

enum { COMMUNICATORS = 511, DESCRIPTORS = 16 * COMMUNICATORS };

static void hold_many(const struct rank *self)
{
    LcalCommPtr comms[COMMUNICATORS];

    for (int i = 0; i < COMMUNICATORS; i++)
        CHECK_OK(LcalCommInitRankWithDomain(i, self->size, self->rank, &comms[i]));
    for (int i = 0; i < COMMUNICATORS; i++)
        trial_run((struct trial){ALLREDUCE, 10, HCCL_DATA_TYPE_INT32, .seed = i}, comms[i]);
    for (int i = 0; i < COMMUNICATORS; i++)
        CHECK_OK(LcclCommDestroy(comms[i]));
}

Test(footprint, a_process_holds_511_communicators)
{
    struct rlimit limit = {DESCRIPTORS, DESCRIPTORS};

    if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
        cr_skip_test("this needs %d descriptors", DESCRIPTORS);
    cr_assert(job_run(hold_many, (struct job){.size = 2, .seconds = 200}));
}
