/* The algorithms for many ranks, in jobs that have several tiers of uneven teams. */
#include <criterion/criterion.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "collectives/algorithms/algorithm.h"
#include "support/job.h"
#include "support/trial.h"

TestSuite(many_ranks, .timeout = 300);

/* In a cell, in one slice, and in enough to use each pool again. */
static void run_sizes(const struct rank *self, LcalCommPtr comm, enum collective collective)
{
    const size_t sizes[] = {8, 20 * KIB, 2500 * KIB};
    size_t unit = sizeof(int32_t) * (collective_traits[collective].block_per_rank ? self->size : 1);
    static int calls;

    for (int i = 0; i < 2 * COUNT_OF(sizes); i++, calls++) {
        enum memory memory = (calls + self->rank) % 3 ? MEMORY_MALLOC : MEMORY_DEVICE;

        trial_run((struct trial){collective, (int64_t)(sizes[i / 2] / unit) | 1,
                                 HCCL_DATA_TYPE_INT32, .root = 7 * calls % self->size,
                                 .seed = calls, .in_place = i % 2, .send_memory = memory,
                                 .receive_memory = memory},
                  comm);
    }
    /* Its partial results travel wider than it. */
    if (collective_traits[collective].reduces)
        trial_run((struct trial){collective, 4099, HCCL_DATA_TYPE_INT8, LCCL_REDUCE_AVG,
                                 .root = self->size - 1},
                  comm);
}

static void check_barrier(const struct rank *self, LcalCommPtr comm)
{
    atomic_int *arrived = self->scratch;

    ++*arrived;
    CHECK_OK(LcclBarrier(comm, NULL));
    CHECK(*arrived >= self->size);
}

static void run_each_algorithm(const struct rank *self)
{
    const struct algorithm *const scalable[] = {&hierarchical_algorithm, &leaders_algorithm,
                                                &pairwise_algorithm};

    for (int i = 0; i < COUNT_OF(scalable); i++) {
        setenv("LCCL_ALGO", scalable[i]->name, true);
        LcalCommPtr comm = rank_join(self);

        for (enum collective collective = 0; collective <= ALLTOALL; collective++)
            if (scalable[i]->write[collective] && collective != BARRIER)
                run_sizes(self, comm, collective);
        if (scalable[i] == &leaders_algorithm)
            check_barrier(self, comm);
        CHECK_OK(LcclCommDestroy(comm));
    }
}

Test(many_ranks, every_collective_is_exact_on_one_host_of_20)
{
    cr_assert(
        job_run(run_each_algorithm, (struct job){20, JOB_WINDOW, .seconds = 200,
                                                 .environment = ENVIRONMENT("LCCL_TOPO=flat")}));
}

Test(many_ranks, every_collective_is_exact_on_hosts_of_11_and_5_and_2_and_1)
{
    const int hosts[] = {0, 1, 0, 0, 2, 0, 1, 0, 0, 3, 1, 0, 0, 2, 1, 0, 0, 1, 0};

    cr_assert(
        job_run(run_each_algorithm, (struct job){COUNT_OF(hosts), JOB_MIXED, hosts, .seconds = 200,
                                                 .environment = ENVIRONMENT("LCCL_TOPO=flat")}));
}
