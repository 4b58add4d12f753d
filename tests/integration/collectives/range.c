/* Results that fit their type, though their partial results do not, or would lose digits in it. */
#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "lcal_queue.h"
#include "support/buffer.h"
#include "support/job.h"
#include "support/reference.h"
#include "support/trial.h"

TestSuite(range, .timeout = 600);

enum { RANKS = 6, FEW = 3, MANY = 20011 };

#define HUGE_FLOAT 0x1.8p127
#define HUGE_DOUBLE 0x1.8p1023

/* Each has one answer, in whatever order it is folded and whichever host's sums are rounded. Every
 * third element is `neighbour` on every rank, and must not suffer from the others' size. */
static const struct example {
    HcclDataType type;
    HcclReduceOp op;
    double inputs[RANKS];
    double result;
    double neighbour;
    double neighbours_result;
} examples[] = {
    /* clang-format off */
    {HCCL_DATA_TYPE_FP16, LCCL_REDUCE_AVG, {30720, 30720, 30720, 30720, 30720, 30720}, 30720,
     0x1p-24, 0x1p-24},
    {HCCL_DATA_TYPE_FP16, HCCL_REDUCE_SUM, {61440, 61440, -61440, -61440, 1024, 1024}, 2048,
     0x1p-24, 6 * 0x1p-24},
    {HCCL_DATA_TYPE_FP16, HCCL_REDUCE_PROD, {0x1p15, 0x1p15, 0x1p-14, 0x1p-14, -3, 1}, -12, 2, 64},
    {HCCL_DATA_TYPE_BFP16, LCCL_REDUCE_AVG,
     {HUGE_FLOAT, HUGE_FLOAT, HUGE_FLOAT, HUGE_FLOAT, HUGE_FLOAT, HUGE_FLOAT}, HUGE_FLOAT,
     0x1p-133, 0x1p-133},
    {HCCL_DATA_TYPE_BFP16, HCCL_REDUCE_SUM,
     {HUGE_FLOAT, HUGE_FLOAT, -HUGE_FLOAT, -HUGE_FLOAT, HUGE_FLOAT, 0}, HUGE_FLOAT,
     0x1p-133, 6 * 0x1p-133},
    {HCCL_DATA_TYPE_BFP16, HCCL_REDUCE_SUM, {HUGE_FLOAT, HUGE_FLOAT, 0, 0, 0, 0}, INFINITY,
     -INFINITY, -INFINITY},
    {HCCL_DATA_TYPE_BFP16, HCCL_REDUCE_PROD, {0x1p127, 0x1p127, 0x1p-133, 0x1p-121, 5, 1}, 5,
     -0.0, 0.0},
    {HCCL_DATA_TYPE_FP32, LCCL_REDUCE_AVG,
     {HUGE_FLOAT, HUGE_FLOAT, HUGE_FLOAT, HUGE_FLOAT, HUGE_FLOAT, HUGE_FLOAT}, HUGE_FLOAT,
     0x1p-149, 0x1p-149},
    {HCCL_DATA_TYPE_FP64, LCCL_REDUCE_AVG,
     {HUGE_DOUBLE, HUGE_DOUBLE, HUGE_DOUBLE, HUGE_DOUBLE, -HUGE_DOUBLE, 0}, HUGE_DOUBLE / 2,
     0x1p-1074, 0x1p-1074},
    {HCCL_DATA_TYPE_INT8, LCCL_REDUCE_AVG, {100, 100, 100, 100, 100, 105}, 100, -128, -128},
    {HCCL_DATA_TYPE_INT32, LCCL_REDUCE_AVG, {-1e9, -1e9, -1e9, -1e9, -1e9, -1e9 - 5}, -1e9, 1e9, 1e9},
    {HCCL_DATA_TYPE_INT64, LCCL_REDUCE_AVG, {0x1p62, 0x1p62, 0x1p62, 0x1p62, 0x1p62, 0x1p62}, 0x1p62,
     -0x1p63, -0x1p63},
    /* clang-format on */
};

static void fill(char *data, int64_t count, HcclDataType type, double value, double neighbour)
{
    uint64_t bits[] = {reference_encode(type, value), reference_encode(type, neighbour)};
    size_t size = reference_size(type);

    for (int64_t i = 0; i < count; i++)
        memcpy(data + i * size, &bits[i % 3 == 2], size);
}

static void check_example(const struct rank *self, LcalCommPtr comm, const struct example *example,
                          enum collective collective, int64_t block)
{
    HcclDataType type = example->type;
    int64_t count = block * self->size;
    size_t bytes = count * reference_size(type);
    struct checked_buffer buffer =
        buffer_make(self->rank % 3 ? MEMORY_DEVICE : MEMORY_MALLOC, 3 * bytes, 0);
    char *input = buffer.data, *output = input + bytes, *expected = output + bytes;

    fill(input, count, type, example->inputs[self->rank], example->neighbour);
    fill(expected, count, type, example->result, example->neighbours_result);
    if (collective == ALLREDUCE) {
        CHECK_OK(LcclAllReduce(input, output, count, type, example->op, comm, NULL));
    } else if (collective == REDUCE) {
        CHECK_OK(LcclReduce(input, output, count, type, example->op, 1, comm, NULL));
        bytes = self->rank == 1 ? bytes : 0;
    } else {
        CHECK_OK(LcclReduceScatter(input, output, block, type, example->op, comm, NULL));
        bytes /= self->size;
        expected += self->rank * bytes;
    }
    CHECK_THAT(memcmp(output, expected, bytes) == 0, "%s %s, type %d, op %d, count %ld: not %g",
               getenv("LCCL_ALGO"), collective_traits[collective].title, type, example->op,
               (long)count, example->result);
    CHECK(buffer_free(&buffer));
}

static void check_examples(const struct rank *self, LcalCommPtr comm)
{
    const enum collective reductions[] = {ALLREDUCE, REDUCESCATTER, REDUCE};

    for (int i = 0; i < COUNT_OF(examples); i++)
        for (int j = 0; j < COUNT_OF(reductions); j++)
            check_example(self, comm, &examples[i], reductions[j], (i + j) % 6 ? FEW * 23 : MANY);
}

static void a_result_that_fits_is_right_under_every_algorithm(const struct rank *self)
{
    rank_for_each_algorithm(self, check_examples);
}

TEST_ON_EACH_BACKEND(range, a_result_that_fits_is_right_under_every_algorithm, .size = RANKS)

Test(range, a_result_that_fits_is_right_on_uneven_hosts)
{
    cr_assert(job_run(a_result_that_fits_is_right_under_every_algorithm,
                      (struct job){RANKS, JOB_MIXED, (const int[]){0, 0, 1, 2, 0, 2}}));
}

/* BFP16 counts in twos from 256, so a one that is added to it alone is lost. */
static void check_ones_beside_256(const struct rank *self, LcalCommPtr comm)
{
    for (int large = 0; large < self->size; large++) {
        struct example example = {
            HCCL_DATA_TYPE_BFP16, HCCL_REDUCE_SUM, {1, 1, 1, 1, 1}, 260, 1, 5};

        example.inputs[large] = 256;
        check_example(self, comm, &example, ALLREDUCE, FEW);
        check_example(self, comm, &example, REDUCESCATTER, FEW);
        check_example(self, comm, &example, REDUCE, FEW);
    }
}

static void round_once(const struct rank *self)
{
    rank_for_each_algorithm(self, check_ones_beside_256);
}

Test(range, one_host_rounds_once_under_every_algorithm)
{
    cr_assert(job_run(round_once, (struct job){.size = 5}));
}

Test(range, hosts_of_one_rank_round_once_under_every_algorithm)
{
    cr_assert(job_run(round_once, (struct job){5, JOB_MIXED, (const int[]){0, 1, 2, 3, 4}}));
}

/* The inputs are random over the whole of each type. */
static void check_integer_means(const struct rank *self, LcalCommPtr comm)
{
    for (int i = 0; i < TRIAL_TYPES; i++)
        if (trial_can_reduce(trial_types[i], LCCL_REDUCE_BAND))
            trial_run((struct trial){ALLREDUCE, 9001, trial_types[i], LCCL_REDUCE_AVG,
                                     .in_place = self->rank % 2},
                      comm);
}

JOB_TEST(range, the_mean_of_every_integer_type_is_true, .size = 5, .backend = JOB_MIXED)
{
    rank_for_each_algorithm(self, check_integer_means);
}

JOB_TEST(range, a_prepared_call_that_widens_keeps_the_range, .size = 3)
{
    LcalCommPtr comm = rank_join(self);
    LcclOperation operation = LCCL_OPERATION_INIT;
    LcclHandle handle;
    uint16_t input =
        reference_encode(HCCL_DATA_TYPE_BFP16, self->rank < 2 ? HUGE_FLOAT : -HUGE_FLOAT);
    float sum = 0;

    operation.kind = LCCL_OPERATION_ALLREDUCE;
    operation.sendBuf = &input;
    operation.recvBuf = &sum;
    operation.count = 1;
    operation.dataType = HCCL_DATA_TYPE_BFP16;
    operation.outputType = HCCL_DATA_TYPE_FP32;
    CHECK_OK(LcclPrepare(&operation, comm, &handle));
    CHECK_OK(LcclCommit(handle));
    CHECK_OK(LcclWait(handle));
    CHECK_THAT(sum == HUGE_FLOAT, "the sum is %g", sum);
    CHECK_OK(LcclRelease(handle));
    CHECK_OK(LcclCommDestroy(comm));
}
