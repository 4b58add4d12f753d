/* Compressed sums, against sums in FP64 and the bound of docs/compression.md. */
#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>

#include "base/hash.h"
#include "support/job.h"
#include "support/reference.h"
#include "support/trial.h"

TestSuite(compression, .timeout = 300);

enum data { LAYERS, HEAVY_TAILS, SPARSE, NOT_FINITE, SUBNORMAL, NEAR_OVERFLOW, KINDS_OF_DATA };

struct sum {
    LcalCompression compression;
    enum collective collective;
    HcclDataType type;
    HcclReduceOp op;
    enum data data;
    int64_t count; /* of the whole input */
    int root;
    bool in_place;
    uint64_t seed;
};

/* ---- The reference ---- */

static double uniform(uint64_t seed, uint64_t index)
{
    return (double)(trial_random(&(uint64_t){hash_add(seed, index)}) >> 11) * 0x1p-53;
}

/* What all ranks share is drawn from the seed alone. */
static double input_at(const struct sum *sum, int rank, int64_t index)
{
    bool is_half = sum->type == HCCL_DATA_TYPE_FP16;
    double value = 2 * uniform(sum->seed + 1 + rank, index) - 1;
    double dice = uniform(sum->seed + 100 + rank, index);

    switch (sum->data) {
    case LAYERS:
        return ldexp(value, (int)((is_half ? 20 : 200) * (uniform(sum->seed, index / 777) - 0.5)));
    case HEAVY_TAILS:
        return ldexp(value, -(int)(20 * dice));
    case SPARSE:
        return uniform(sum->seed, index / 50) < 0.5 || uniform(sum->seed, index) < 0.5 ? 0 : value;
    case NOT_FINITE:
        return dice < 0.001 ? NAN : dice < 0.01 ? copysign(INFINITY, value) : value;
    case SUBNORMAL:
        return ldexp(value, is_half ? -16 : -128);
    default:
        return ldexp(0.95 + value / 2, is_half ? 15 : 127);
    }
}

static void write_input(const struct sum *sum, int rank, char *buffer, double *values)
{
    size_t size = reference_size(sum->type);

    for (int64_t i = 0; i < sum->count; i++) {
        uint64_t bits = reference_encode(sum->type, input_at(sum, rank, i));

        memcpy(buffer + i * size, &bits, size);
        values[i] = reference_decode(sum->type, bits);
    }
}

/* Adds each value's share of the bound. Doubling the reach gives the largest of every 64. */
static void add_sizes(const struct sum *sum, double *values, double *sizes)
{
    int reach = sum->compression == LCAL_COMPRESS_INT8 ? 63 : 0;

    for (int64_t i = 0; i < sum->count; i++)
        values[i] = isfinite(values[i]) ? fabs(values[i]) : 0;
    for (int step = 1; step < reach; step *= 2)
        for (int64_t i = 0; i + step < sum->count; i++)
            values[i] = MAX(values[i], values[i + step]);
    for (int64_t i = 0; i < sum->count; i++)
        sizes[i] += MAX(values[i], values[MAX(i - reach, 0)]);
}

struct expectation {
    double exact;
    double bound;
};

static void work_out(const struct sum *sum, int ranks, struct expectation *expected)
{
    double *values = calloc(3 * sum->count, sizeof(double));
    double *sizes = values + sum->count;
    double divisor = sum->op == LCCL_REDUCE_AVG ? ranks : 1;
    double least = reference_decode(sum->type, 1);
    double rounding = sum->type == HCCL_DATA_TYPE_FP32   ? 0x1p-24
                      : sum->type == HCCL_DATA_TYPE_FP16 ? 0x1p-11
                                                         : 0x1p-8;

    CHECK(values);
    memset(expected, 0, sum->count * sizeof(*expected));
    for (int rank = 0; rank < ranks; rank++) {
        write_input(sum, rank, (char *)(sizes + sum->count), values);
        for (int64_t i = 0; i < sum->count; i++) {
            expected[i].exact += values[i] / divisor;
            expected[i].bound += fabs(values[i]);
        }
        add_sizes(sum, values, sizes);
    }
    for (int64_t i = 0; i < sum->count; i++) {
        double bound = sizes[i] / divisor / 120 + ranks * 0x1p-134;

        if (expected[i].bound != 0) /* zeros stay zero */
            expected[i].bound = bound + (fabs(expected[i].exact) + bound) * rounding + least;
    }
    free(values);
}

/* ---- One call ---- */

struct board {
    uint64_t hashes[JOB_MAX_RANKS];
    struct expectation expected[];
};

enum { MAX_COUNT = (JOB_SCRATCH_BYTES - sizeof(struct board)) / sizeof(struct expectation) };

static int call(const struct sum *sum, const struct rank *self, char *input, char *output,
                LcalCommPtr comm)
{
    if (sum->collective == ALLREDUCE)
        return LcclAllReduce(input, output, sum->count, sum->type, sum->op, comm, NULL);
    if (sum->collective == REDUCE)
        return LcclReduce(input, output, sum->count, sum->type, sum->op, sum->root, comm, NULL);
    return LcclReduceScatter(input, output, sum->count / self->size, sum->type, sum->op, comm,
                             NULL);
}

/* Returns a hash of the output. */
static uint64_t check_output(const struct sum *sum, const struct expectation *expected,
                             const char *output, int64_t count)
{
    size_t size = reference_size(sum->type);
    uint64_t hash = 0;

    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = 0;

        memcpy(&bits, output + i * size, size);
        double found = reference_decode(sum->type, bits), exact = expected[i].exact;
        CHECK_THAT(isnan(exact) ? isnan(found)
                                : found == exact ||
                                      (isfinite(exact) && fabs(found - exact) <= expected[i].bound),
                   "seed %d, element %d: %g is not within %g of %g", (int)sum->seed, (int)i, found,
                   expected[i].bound, exact);
        hash = hash_add(hash, bits);
    }
    return hash;
}

static void check_sum(const struct sum *sum, const struct rank *self, LcalCommPtr comm)
{
    struct board *board = self->scratch;
    size_t size = reference_size(sum->type);
    int64_t count = sum->collective == REDUCESCATTER ? sum->count / self->size : sum->count;
    int64_t first = sum->collective == REDUCESCATTER ? self->rank * count : 0;
    char *input = malloc(sum->count * size);
    double *spare = malloc(sum->count * sizeof(double));
    char *output = sum->in_place ? input + first * size : (char *)spare;

    CHECK(input && spare);
    if (self->rank == 0)
        work_out(sum, self->size, board->expected);
    write_input(sum, self->rank, input, spare);
    rank_barrier(self);
    CHECK_OK(LcalCommSetCompression(comm, sum->compression));
    CHECK_OK(call(sum, self, input, output, comm));
    if (sum->collective != REDUCE || self->rank == sum->root)
        board->hashes[self->rank] = check_output(sum, board->expected + first, output, count);
    rank_barrier(self);
    CHECK(sum->collective != ALLREDUCE || board->hashes[self->rank] == board->hashes[0]);
    rank_barrier(self);
    free(input);
    free(spare);
}

static struct sum draw(uint64_t seed, int ranks)
{
    static const enum collective collectives[] = {ALLREDUCE, REDUCESCATTER, REDUCE};
    static const HcclDataType types[] = {HCCL_DATA_TYPE_FP32, HCCL_DATA_TYPE_FP32,
                                         HCCL_DATA_TYPE_FP16, HCCL_DATA_TYPE_BFP16};
    uint64_t state = seed;
    int kind = (int)(seed / KINDS_OF_DATA % COUNT_OF(types));
    struct sum sum = {kind ? LCAL_COMPRESS_INT8 : LCAL_COMPRESS_BF16,
                      collectives[trial_random(&state) % COUNT_OF(collectives)], types[kind],
                      .data = seed % KINDS_OF_DATA, .seed = seed};
    int64_t least = (int64_t)(64 * KIB / reference_size(sum.type)) + ranks;

    sum.op =
        sum.data == NEAR_OVERFLOW || trial_random(&state) % 2 ? LCCL_REDUCE_AVG : HCCL_REDUCE_SUM;
    sum.count = least + (int64_t)(trial_random(&state) % (MAX_COUNT - least));
    sum.count -= sum.collective == REDUCESCATTER ? sum.count % ranks : 0;
    sum.root = (int)(trial_random(&state) % ranks);
    sum.in_place = trial_random(&state) % 2;
    return sum;
}

/* Each job takes every kind of data in every format once, with seeds of its own. */
static void check_random_sums(const struct rank *self)
{
    enum { SUMS = 4 * KINDS_OF_DATA };
    LcalCommPtr comm = rank_join(self);

    for (int i = 0; i < SUMS; i++) {
        struct sum sum = draw((uint64_t)self->size * SUMS + i, self->size);

        check_sum(&sum, self, comm);
    }
    CHECK_OK(LcclCommDestroy(comm));
}

Test(compression, random_sums_are_within_the_bound_and_alike_on_mixed_links)
{
    static const int apart[] = {0, 1, 2}, uneven[] = {0, 1, 2, 0, 1, 0};
    static const int crowded[] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};

    cr_assert(job_run(check_random_sums, (struct job){2, JOB_MIXED, apart}));
    cr_assert(job_run(check_random_sums, (struct job){3, JOB_MIXED, apart}));
    cr_assert(job_run(check_random_sums, (struct job){4, JOB_MIXED}));
    cr_assert(job_run(check_random_sums, (struct job){6, JOB_MIXED, uneven}));
    cr_assert(job_run(check_random_sums, (struct job){11, JOB_MIXED, crowded, .seconds = 200}));
}

/* ---- What is compressed ---- */

/* The share of a sum's bytes that went to the other host, of a job with two. */
static double share_sent(const struct rank *self, LcalCommPtr comm, int64_t count)
{
    float *data = calloc(count, sizeof(float));
    uint64_t before, after;
    int peer = (self->rank + self->size / 2) % self->size;

    CHECK_OK(LcalCommGetBytesSent(comm, peer, &before));
    for (int64_t i = 0; i < count; i++)
        data[i] = (float)(i % 64);
    CHECK_OK(LcclAllReduce(data, data, count, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, NULL));
    CHECK_OK(LcalCommGetBytesSent(comm, peer, &after));
    for (int64_t i = 0; i < count; i++)
        CHECK(fabsf(data[i] / (float)self->size - (float)(i % 64)) < 0.53F);
    free(data);
    return (double)(after - before) * self->size / 2 / ((double)count * sizeof(float));
}

#define CHECK_SHARE(comm, share) CHECK(fabs(share_sent(self, comm, 2 * MIB) - (share)) < 0.001)

JOB_TEST(compression, the_variable_holds_until_it_is_replaced_on_mixed_links, 4, JOB_MIXED,
         .environment = ENVIRONMENT("LCCL_COMPRESS=int8"))
{
    LcalCommPtr comm = rank_join(self), part;

    CHECK_SHARE(comm, 68.0 / 256);
    CHECK_OK(LcalCommSetCompression(comm, LCAL_COMPRESS_BF16));
    CHECK_SHARE(comm, 0.5);
    CHECK_ERROR(LcalCommSetCompression(comm, 3), LCAL_ERROR_PARA_CHECK_FAIL, "compression is 3");
    CHECK_OK(LcalCommSplit(comm, 0, 0, &part));
    CHECK_OK(LcalCommSetCompression(comm, LCAL_COMPRESS_NONE));
    CHECK_SHARE(part, 0.5);
    CHECK_SHARE(comm, 1);
    CHECK_OK(LcclCommDestroy(part));
    CHECK_OK(LcclCommDestroy(comm));
}

static void check_exact(LcalCommPtr comm, enum collective collective, int64_t count,
                        HcclDataType type, HcclReduceOp op)
{
    trial_run((struct trial){collective, count, type, op}, comm);
}

JOB_TEST(compression, all_other_calls_stay_exact_on_mixed_links, 4, JOB_MIXED,
         .environment = ENVIRONMENT("LCCL_COMPRESS=int8"))
{
    LcalCommPtr comm = rank_join(self), one_host;
    LcalCompression found;

    check_exact(comm, ALLREDUCE, 16383, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM);
    check_exact(comm, ALLREDUCE, 50000, HCCL_DATA_TYPE_FP64, HCCL_REDUCE_SUM);
    check_exact(comm, ALLREDUCE, 50000, HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM);
    check_exact(comm, ALLREDUCE, 50000, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_MAX);
    check_exact(comm, ALLGATHER, 50000, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM);
    check_exact(comm, BROADCAST, 50000, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM);
    for (int64_t bytes = 65532; bytes <= 65536; bytes += 4) {
        CHECK_OK(LcalCommGetCompression(comm, "allreduce", bytes, HCCL_DATA_TYPE_FP32,
                                        HCCL_REDUCE_SUM, &found));
        CHECK(found == (bytes < 65536 ? LCAL_COMPRESS_NONE : LCAL_COMPRESS_INT8));
    }
    CHECK_OK(LcalCommSplit(comm, self->rank / 2, 0, &one_host));
    check_exact(one_host, ALLREDUCE, 50000, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM);
    CHECK_OK(LcalCommSetCompression(comm, LCAL_COMPRESS_BF16));
    check_exact(comm, ALLREDUCE, 50000, HCCL_DATA_TYPE_FP16, HCCL_REDUCE_SUM);
    CHECK_OK(LcclCommDestroy(one_host));
    CHECK_OK(LcclCommDestroy(comm));
}

JOB_TEST(compression, ranks_that_disagree_fail_init, 2,
         .environment = ENVIRONMENT("1:LCCL_COMPRESS=bf16"))
{
    LcalCommPtr comm;

    CHECK_ERROR(LcalCommInitRank(rank_share_id(self, 0), 2, self->rank, &comm), LCAL_ERROR_MISMATCH,
                "LCCL_COMPRESS=bf16");
}

JOB_TEST(compression, ranks_that_disagree_later_get_a_mismatch_from_any_reduction, 3)
{
    LcalCommPtr comm = rank_join(self);
    float value = 1;

    CHECK_OK(LcalCommSetCompression(comm, self->rank == 2));
    CHECK_OK(LcclBarrier(comm, NULL));
    rank_barrier(self);
    CHECK_ERROR(LcclAllReduce(&value, &value, 1, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, NULL),
                LCAL_ERROR_MISMATCH, "compression bf16, but ranks 0-1 passed compression none");
    LcclCommDestroy(comm);
}

JOB_TEST(compression, it_is_refused_with_deterministic_mode_and_with_another_algorithm, 1)
{
    static const char *const settings[][2] = {{"LCCL_DETERMINISTIC", "1"}, {"LCCL_ALGO", "ring"}};
    LcalCommPtr comm;

    for (int i = 0; i < COUNT_OF(settings); i++) {
        setenv(settings[i][0], settings[i][1], true);
        comm = rank_join(self);
        CHECK_ERROR(LcalCommSetCompression(comm, LCAL_COMPRESS_INT8), LCAL_ERROR_PARA_CHECK_FAIL,
                    settings[i][0]);
        CHECK_OK(LcclCommDestroy(comm));
        setenv("LCCL_COMPRESS", "int8", true);
        CHECK_ERROR(LcalCommInitRankLocal(1, 0, &comm), LCAL_ERROR_PARA_CHECK_FAIL, settings[i][0]);
        unsetenv("LCCL_COMPRESS");
        unsetenv(settings[i][0]);
    }
}
