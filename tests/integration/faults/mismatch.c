#include "support/faults.h"

TestSuite(mismatch, .timeout = TEST_SECONDS);

#define INT32 HCCL_DATA_TYPE_INT32

struct dispute {
    struct trial usual;
    struct trial odd;
    const char *words[2]; /* of the odd rank's call, and of the others' */
};

static const struct dispute disputes[] = {
    {{ALLREDUCE, 2048, INT32},
     {ALLREDUCE, 4096, INT32},
     {"passed count 4096, but ranks", "passed count 2048"}},
    {{ALLREDUCE, SMALL, INT32}, {ALLREDUCE, LARGE, INT32}, {"count 262144, but", "count 8;"}},
    {{ALLGATHER, LARGE, INT32}, {ALLGATHER, LARGE - 1, INT32}, {"262143, but", "count 262144;"}},
    {{ALLREDUCE, LARGE, INT32}, {ALLREDUCE, 0, INT32}, {"count 0, but", "count 262144;"}},
    {{ALLREDUCE, 100, INT32}, {ALLREDUCE, 100, HCCL_DATA_TYPE_FP32}, {"FP32, but", "type INT32;"}},
    {{ALLREDUCE, 100, INT32},
     {ALLREDUCE, 50, HCCL_DATA_TYPE_INT64},
     {"count 50, type INT64, but", "count 100, type INT32;"}},
    {{REDUCESCATTER, LARGE, INT32},
     {REDUCESCATTER, LARGE, INT32, HCCL_REDUCE_MAX},
     {"operator MAX, but", "operator SUM;"}},
    {{ALLREDUCE, 100, INT32}, {ALLGATHER, 100, INT32}, {"called AllGather", "called AllReduce"}},
    {{BROADCAST, 100, INT32}, {BROADCAST, 100, INT32, .root = 3}, {"root 3, but", "root 0;"}},
    {{BROADCAST, LARGE, INT32, .root = 2},
     {BROADCAST, LARGE, INT32, .root = 1},
     {"root 1, but", "root 2;"}},
};

/* A rank may succeed only with the right data, and then learns at its next call; or at the one
 * after, if it is through before a peer has found the fault. */
static void disagree(const struct rank *self)
{
    for (int i = 0; i < COUNT_OF(disputes); i++) {
        const struct dispute *dispute = &disputes[i];
        int odd = i % self->size;
        struct trial trial = self->rank == odd ? dispute->odd : dispute->usual;
        LcalCommPtr comm = rank_join(self);

        trial.send_memory = trial.receive_memory = *(const enum memory *)self->argument;
        trial_prepare(&trial, comm);
        rank_barrier(self);
        int code = trial_call(&trial, NULL);
        if (code) {
            trial_free(&trial);
        } else {
            CHECK(trial.collective == BROADCAST || trial.count == 0);
            trial_finish(&trial);
            code = faults_sum(comm, SMALL) ?: faults_sum(comm, SMALL);
        }
        CHECK_BLAME(code, LCAL_ERROR_MISMATCH, self, odd);
        CHECK_ERROR(code, LCAL_ERROR_MISMATCH, " #1: ");
        CHECK_ERROR(code, LCAL_ERROR_MISMATCH, dispute->words[0]);
        CHECK_ERROR(code, LCAL_ERROR_MISMATCH, dispute->words[1]);
        CHECK_OK(LcclCommDestroy(comm));
    }
}

FAULT_TEST(mismatch, the_odd_rank_and_both_calls_are_named)
{
    cr_assert(job_run(disagree,
                      (struct job){4, backend, .argument = &(enum memory){MEMORY_BEFORE_GUARD}}));
}

Test(mismatch, lent_device_memory_is_not_overrun)
{
    cr_assert(job_run(disagree, (struct job){4, .argument = &(enum memory){MEMORY_DEVICE}}));
}

/* Two ranks call, and the others never do. Of eight ranks, 0 and 3 are not connected. */
static void broadcast_as_two_roots(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    int32_t value = self->rank;

    if (self->rank == 0 || self->rank == MIN(3, self->size - 1))
        LcclBroadcast(&value, 1, INT32, self->rank, comm, NULL);
    AWAIT(faults_async_error(comm));
    CHECK_ERROR(faults_async_error(comm), LCAL_ERROR_MISMATCH, "Broadcast #3: ");
    CHECK(strstr(LcalGetLastError(), "root 0"));
    CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(mismatch, two_roots_of_a_last_broadcast_are_found_with_no_further_call)
{
    cr_assert(
        job_run(broadcast_as_two_roots, (struct job){backend == JOB_FABRIC ? 2 : 8, backend}));
}

static void destroy_after_two_roots(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    int32_t value = self->rank;
    int code = LcclBroadcast(&value, 1, INT32, self->rank, comm, NULL);

    rank_barrier(self);
    int destroyed = LcclCommDestroy(comm);
    CHECK_ERROR(code ?: destroyed, LCAL_ERROR_MISMATCH, "Broadcast #1: ");
}

FAULT_TEST(mismatch, destroy_reports_two_roots_of_a_last_broadcast)
{
    cr_assert(
        job_run(destroy_after_two_roots, (struct job){backend == JOB_MIXED ? 3 : 2, backend}));
}

/* Rank 1 sends rank 0 more than that expects, which only rank 0 can see. */
static void destroy_reports_odd_counts_in_a_last_uneven_call(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    int64_t counts[] = {self->rank == 1 ? 3 : 2, 2, 2};
    int64_t starts[] = {0, 4, 8};
    int32_t input[12] = {0};
    int32_t output[2];
    int code =
        LcclReduceScatterV(input, counts, starts, output, 2, INT32, HCCL_REDUCE_SUM, comm, NULL);
    int destroyed = LcclCommDestroy(comm);

    CHECK_ERROR(code ?: destroyed, LCAL_ERROR_MISMATCH, "rank 1 sends count 3");
}

TEST_ON_EACH_BACKEND(mismatch, destroy_reports_odd_counts_in_a_last_uneven_call, .size = 3)
