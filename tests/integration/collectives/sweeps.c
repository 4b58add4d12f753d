/* Every collective, algorithm, backend, memory, type and operator against the reference. */
#include <criterion/criterion.h>

#include "base/arithmetic.h"
#include "support/job.h"
#include "support/trial.h"

TestSuite(sweeps, .timeout = 600);

/* Several groups on a host give the hierarchical algorithms all their levels. */
#define GROUPED ENVIRONMENT("LCCL_TOPO=synthetic:package:2 l3:2 core:2 pu:1")

enum { PLACEMENTS = 8 };

/* In place or not; on malloc, on device memory, or on one of two mixtures. */
static struct trial placed(struct trial trial, int placement, int rank)
{
    const bool sends_from_device[] = {false, true, rank % 2, rank % 3 == 0};
    const bool receives_on_device[] = {false, true, rank % 2, rank % 3 != 0};

    trial.in_place = placement % 2;
    trial.send_memory = sends_from_device[placement / 2] ? MEMORY_DEVICE : MEMORY_MALLOC;
    trial.receive_memory = receives_on_device[placement / 2] ? MEMORY_DEVICE : MEMORY_MALLOC;
    trial.seed = placement;
    return trial;
}

static void run_sized(const struct rank *self, LcalCommPtr comm, int collective, size_t bytes,
                      int placement)
{
    int64_t count =
        bytes / sizeof(int32_t) / (collective_traits[collective].block_per_rank ? self->size : 1);
    struct trial trial = {collective, count | 1, HCCL_DATA_TYPE_INT32,
                          .root = placement % self->size};

    trial_run(placed(trial, placement, self->rank), comm);
}

/* In a flag's line, in a slot, lent, and in several slices. To save time the larger sizes take only
 * some placements, which change from one call to the next. */
static void sweep_sizes(const struct rank *self, LcalCommPtr comm)
{
    static uint64_t state;
    const size_t sizes[] = {8, 1000, 50 * KIB, 1100 * KIB};
    const int placements[JOB_BACKENDS][COUNT_OF(sizes)] = {
        [JOB_WINDOW] = {8, 8, 8, 2}, [JOB_FABRIC] = {2, 2, 2, 1}, [JOB_MIXED] = {2, 2, 8, 1}};

    for (int collective = 0; collective < TRIAL_COLLECTIVES; collective++) {
        for (int i = 0; i < COUNT_OF(sizes); i++) {
            int first = (int)((trial_random(&state) + self->size) % PLACEMENTS);

            for (int j = 0; j < placements[self->job->backend][i]; j++)
                run_sized(self, comm, collective, sizes[i], (first + 3 * j) % PLACEMENTS);
        }
    }
}

static void sweep_awkward_counts(const struct rank *self, LcalCommPtr comm)
{
    const int64_t counts[] = {0, 1, self->size - 1, self->size + 1, 61, 4099};

    for (int i = 0; i < COUNT_OF(counts); i++)
        for (int flip = 0; flip < 2; flip++)
            trial_run_each(
                (struct trial){.count = counts[i],
                               .type = flip ? HCCL_DATA_TYPE_INT8 : HCCL_DATA_TYPE_FP16,
                               .op = LCCL_REDUCE_AVG,
                               .root = i % self->size,
                               .in_place = (i + flip) % 3 == 0,
                               .send_memory = MEMORY_AFTER_GUARD + (self->rank + flip) % 2,
                               .receive_memory = MEMORY_BEFORE_GUARD - (self->rank + flip) % 2},
                comm);
}

static void sweep(const struct rank *self, LcalCommPtr comm)
{
    sweep_awkward_counts(self, comm);
    sweep_sizes(self, comm);
}

static void sweep_algorithms(const struct rank *self)
{
    rank_for_each_algorithm(self, sweep);
}

static void sweep_ranks(enum job_backend backend)
{
    const int sizes[] = {1, 2, 3, 5, 8};
    const int uneven[] = {0, 1, 0, 0, 2, 1, 0, 1};

    for (int i = 0; i < COUNT_OF(sizes); i++)
        cr_assert(
            job_run(sweep_algorithms,
                    (struct job){sizes[i], backend, uneven,
                                 .environment = sizes[i] > 3 ? GROUPED : NULL, .seconds = 200}));
}

Test(sweeps, every_algorithm_is_exact_on_shm)
{
    sweep_ranks(JOB_WINDOW);
}

Test(sweeps, every_algorithm_is_exact_on_the_fabric)
{
    sweep_ranks(JOB_FABRIC);
}

Test(sweeps, every_algorithm_is_exact_on_mixed_links)
{
    sweep_ranks(JOB_MIXED);
}

/* Messages of up to 40 bytes ride in their cells, and are copied in overlapping words. */
static void sweep_tiny_lengths(const struct rank *self, LcalCommPtr comm)
{
    for (int bytes = 1; bytes <= 48; bytes++)
        for (int flip = 0; flip < 2; flip++)
            trial_run_each((struct trial){.count = bytes,
                                          .type = HCCL_DATA_TYPE_INT8,
                                          .root = bytes % self->size,
                                          .seed = bytes,
                                          .in_place = flip && bytes % 2,
                                          .send_memory = MEMORY_AFTER_GUARD + flip,
                                          .receive_memory = MEMORY_BEFORE_GUARD - flip},
                           comm);
}

JOB_TEST(sweeps, every_length_around_that_of_a_cell_is_exact, .size = 3)
{
    rank_for_each_algorithm(self, sweep_tiny_lengths);
}

/* Half of the stores bypass the caches once a host's buffers together have 32 MiB. */
#define PAST_THE_CACHES (17 * MIB)

static void run_large(const struct rank *self, LcalCommPtr comm)
{
    static int round;

    for (int collective = 0; collective < TRIAL_COLLECTIVES; collective++)
        run_sized(self, comm, collective, PAST_THE_CACHES, (round + 3 * collective) % PLACEMENTS);
    round++;
}

JOB_TEST(sweeps, every_algorithm_is_exact_past_the_caches, .size = 3, .seconds = 200)
{
    rank_for_each_algorithm(self, run_large);
}

static void sweep_large(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);

    for (int round = 0; round < PLACEMENTS; round += self->job->backend == JOB_WINDOW ? 1 : 4)
        run_large(self, comm);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(sweeps, two_ranks_are_exact_past_the_caches_in_every_placement)
{
    cr_assert(job_run(sweep_large, (struct job){2, JOB_WINDOW}));
}

Test(sweeps, the_fabric_and_mixed_links_are_exact_past_the_caches)
{
    cr_assert(job_run(sweep_large, (struct job){2, JOB_FABRIC}));
    cr_assert(job_run(sweep_large, (struct job){3, JOB_MIXED}));
}

static void sweep_types(const struct rank *self, LcalCommPtr comm)
{
    static int calls;

    for (int collective = 0; collective < TRIAL_COLLECTIVES; collective++) {
        bool reduces = collective_traits[collective].reduces;

        for (int type = 0; type < TRIAL_TYPES; type++) {
            for (int op = 0; op < (reduces ? TRIAL_OPS : 1); op++, calls++) {
                struct trial trial = {
                    collective,    calls % 5 ? 67 : 5003,      trial_types[type],
                    trial_ops[op], .root = calls % self->size, .offset = self->rank};

                if (!reduces || trial_can_reduce(trial.type, trial.op))
                    trial_run(placed(trial, calls % 7, self->rank), comm);
            }
        }
    }
}

static void every_type_and_operator_is_exact(const struct rank *self)
{
    rank_for_each_algorithm(self, sweep_types);
}

TEST_ON_EACH_BACKEND(sweeps, every_type_and_operator_is_exact, .size = 3)
