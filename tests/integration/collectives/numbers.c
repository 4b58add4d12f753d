/* Values and counts at which arithmetic tends to go wrong. */
#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "support/job.h"
#include "support/reference.h"
#include "support/trial.h"

TestSuite(numbers, .timeout = 600);

#define DETERMINISTIC ENVIRONMENT("LCCL_DETERMINISTIC=1")

enum { LANES = 67 }; /* more than the widest vector holds */

static void fill(void *data, int64_t count, HcclDataType type, double value)
{
    uint64_t bits = reference_encode(type, value);
    size_t size = reference_size(type);

    for (int64_t i = 0; i < count; i++)
        memcpy((char *)data + i * size, &bits, size);
}

/* Every element of this rank is `own`, and every sum must be `expected`. */
static void check_sum(LcalCommPtr comm, int64_t count, HcclDataType type, double own,
                      double expected)
{
    size_t bytes = count * reference_size(type);
    char *data = malloc(2 * bytes);

    CHECK(data);
    fill(data, count, type, own);
    fill(data + bytes, count, type, expected);
    CHECK_OK(LcclAllReduce(data, data, count, type, HCCL_REDUCE_SUM, comm, NULL));
    CHECK_THAT(memcmp(data, data + bytes, bytes) == 0, "count %ld: not all %g", (long)count,
               expected);
    free(data);
}

/* Row r has a NaN in lane r alone, from a rank that `shift` chooses. */
static void check_nan(const struct rank *self, LcalCommPtr comm, HcclDataType type, HcclReduceOp op,
                      int shift)
{
    static _Alignas(double) char data[LANES * LANES * sizeof(double)];
    static char expected[sizeof(data)];
    size_t size = reference_size(type);

    fill(data, LANES * LANES, type, self->rank);
    fill(expected, LANES * LANES, type, op == HCCL_REDUCE_MAX ? self->size - 1 : 0);
    for (int row = 0; row < LANES; row++) {
        fill(expected + row * (LANES + 1) * size, 1, type, NAN);
        if ((row + shift) % self->size == self->rank)
            fill(data + row * (LANES + 1) * size, 1, type, NAN);
    }
    CHECK_OK(LcclAllReduce(data, data, LANES * LANES, type, op, comm, NULL));
    CHECK_THAT(memcmp(data, expected, LANES * LANES * size) == 0, "type %d, op %d", type, op);
}

static void check_nans(const struct rank *self, LcalCommPtr comm)
{
    const HcclDataType types[] = {HCCL_DATA_TYPE_FP16, HCCL_DATA_TYPE_BFP16, HCCL_DATA_TYPE_FP32,
                                  HCCL_DATA_TYPE_FP64};

    for (int i = 0; i < COUNT_OF(types); i++) {
        for (int shift = 0; shift < self->size; shift++) {
            check_nan(self, comm, types[i], HCCL_REDUCE_MAX, shift);
            check_nan(self, comm, types[i], HCCL_REDUCE_MIN, shift);
        }
    }
}

JOB_TEST(numbers, nan_in_any_lane_of_any_rank_wins_max_and_min, .size = 3)
{
    rank_for_each_algorithm(self, check_nans);
}

JOB_TEST(numbers, int16_wraps_at_every_length, .size = 2)
{
    LcalCommPtr comm = rank_join(self);

    for (int count = 1; count <= 600; count++)
        check_sum(comm, count, HCCL_DATA_TYPE_INT16, 16384, -32768);
    CHECK_OK(LcclCommDestroy(comm));
}

/* The sum depends on the order, which each rank and each run must share, whatever its memory. */
static void check_same_bits(const struct rank *self, LcalCommPtr comm)
{
    const int counts[] = {1, 5, 1000, 200000};

    for (int i = 0; i < COUNT_OF(counts); i++) {
        for (int run = 0; run < 3; run++) {
            bool lends = run == 1 || (run == 2 && self->rank % 2);
            struct checked_buffer sums =
                buffer_make(lends ? MEMORY_DEVICE : MEMORY_MALLOC, counts[i] * sizeof(float), 0);
            float *values = (float *)sums.data;

            for (int j = 0; j < counts[i]; j++)
                values[j] = (const float[]){1e8F, 1, -1e8F, 1}[self->rank];
            CHECK_OK(LcclAllReduce(values, values, counts[i], HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM,
                                   comm, NULL));
            CHECK(values[0] == 0 || values[0] == 1 || values[0] == 2);
            if (self->rank == 0 && run == 0)
                memcpy(self->scratch, sums.data, sums.bytes);
            rank_barrier(self);
            CHECK_THAT(memcmp(self->scratch, sums.data, sums.bytes) == 0, "%s, count %d, run %d",
                       getenv("LCCL_ALGO"), counts[i], run);
            rank_barrier(self);
            CHECK(buffer_free(&sums));
        }
    }
}

static void every_rank_and_run_gets_the_same_bits(const struct rank *self)
{
    rank_for_each_algorithm(self, check_same_bits);
}

TEST_ON_EACH_BACKEND(numbers, every_rank_and_run_gets_the_same_bits, .size = 4)

static void deterministic_mode_is_the_left_fold_rounded_once(const struct rank *self)
{
    const HcclDataType types[] = {HCCL_DATA_TYPE_FP16, HCCL_DATA_TYPE_BFP16, HCCL_DATA_TYPE_FP32,
                                  HCCL_DATA_TYPE_FP64};
    const HcclReduceOp ops[] = {HCCL_REDUCE_SUM, HCCL_REDUCE_PROD, LCCL_REDUCE_AVG};
    const int64_t counts[] = {1, 4, 6, 67, 5003, 150001};
    LcalCommPtr comm = rank_join(self);

    for (int i = 0; i < COUNT_OF(counts); i++) {
        for (int large = 0; large < self->size; large++)
            check_sum(comm, counts[i], HCCL_DATA_TYPE_BFP16, self->rank == large ? 256 : 1, 260);
        for (int j = 0; j < COUNT_OF(types) * COUNT_OF(ops); j++) {
            struct trial trial = {.count = counts[i],
                                  .type = types[j / COUNT_OF(ops)],
                                  .op = ops[j % COUNT_OF(ops)],
                                  .payload = PAYLOAD_ROUNDED,
                                  .seed = i,
                                  .in_place = (i + j) % 2,
                                  .send_memory = (self->rank + j) % 2,
                                  .receive_memory = j / 2 % 2};

            for (int collective = 0; collective < TRIAL_COLLECTIVES; collective++) {
                trial.collective = collective;
                if (collective_traits[collective].reduces)
                    trial_run(trial, comm);
            }
        }
    }
    CHECK_OK(LcclCommDestroy(comm));
}

/* These hosts make the ring's order differ from the ranks'. */
TEST_ON_EACH_BACKEND(numbers, deterministic_mode_is_the_left_fold_rounded_once, .size = 5,
                     .hosts = (const int[]){1, 0, 2, 0, 1}, .environment = DETERMINISTIC)

static void sum_past_32_bits(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);

    trial_run(
        (struct trial){ALLREDUCE, (INT64_C(1) << 31) + 17, HCCL_DATA_TYPE_INT8, .in_place = true},
        comm);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(numbers, a_count_past_2_to_the_31_is_exact)
{
    if (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) < 7 * INT64_C(1) << 30)
        cr_skip_test("this needs 7 GiB of memory");
    cr_assert(job_run(sum_past_32_bits, (struct job){.size = 2, .seconds = 300}));
}
