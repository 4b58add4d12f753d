/* Collectives on streams. */
#include <criterion/criterion.h>
#include <stdatomic.h>
#include <unistd.h>

#include "support/job.h"
#include "support/trial.h"

TestSuite(streams, .timeout = 120);

static aclrtStream new_stream(void)
{
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    return stream;
}

static bool is_idle(aclrtStream stream)
{
    aclrtStreamStatus status;

    CHECK_OK(aclrtStreamQuery(stream, &status));
    return status == ACL_STREAM_STATUS_COMPLETE;
}

/* Rank 0 submits before any peer does, and then stays out of the library until they are done. */
static void a_call_returns_at_once_and_finishes_unattended(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    aclrtStream stream = new_stream();

    for (int64_t count = 1; count <= 1000000; count *= 1000) {
        struct trial trial = {ALLREDUCE, count, HCCL_DATA_TYPE_FP32};

        if (self->rank == 0) {
            trial_prepare(&trial, comm);
            CHECK_OK(trial_call(&trial, stream));
            CHECK(aclrtSynchronizeStreamWithTimeout(stream, 5) == ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
            CHECK(!is_idle(stream));
        }
        rank_barrier(self);
        if (self->rank != 0)
            trial_run(trial, comm);
        rank_barrier(self);
        if (self->rank == 0) {
            CHECK_OK(aclrtSynchronizeStream(stream));
            trial_finish(&trial);
        }
    }
    CHECK_OK(aclrtDestroyStream(stream));
    CHECK_OK(LcclCommDestroy(comm));
}

TEST_ON_EACH_BACKEND(streams, a_call_returns_at_once_and_finishes_unattended, .size = 3)

static void await_gate(void *gate)
{
    while (!*(atomic_bool *)gate)
        usleep(100);
}

JOB_TEST(streams, collectives_keep_their_order_across_streams, .size = 3)
{
    LcalCommPtr comm = rank_join(self);
    aclrtStream first = new_stream();
    aclrtStream second = new_stream();
    atomic_bool open = false;
    int32_t own = self->rank + 1;
    int32_t sum = 0;
    int32_t sums[3] = {0};

    CHECK_OK(aclrtLaunchHostFunc(first, await_gate, &open));
    CHECK_OK(LcclAllReduce(&own, &sum, 1, HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM, comm, first));
    CHECK_OK(LcclAllGather(&sum, sums, 1, HCCL_DATA_TYPE_INT32, comm, second));
    CHECK(aclrtSynchronizeStreamWithTimeout(second, 20) == ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
    open = true;
    CHECK_OK(aclrtSynchronizeStream(second));
    CHECK(sums[0] == 6 && sums[1] == 6 && sums[2] == 6);
    CHECK_OK(aclrtDestroyStream(first));
    CHECK_OK(aclrtDestroyStream(second));
    CHECK_OK(LcclCommDestroy(comm));
}

JOB_TEST(streams, copies_and_events_are_ordered_with_collectives, .size = 2)
{
    enum { BYTES = 300000 };
    static char result[BYTES];
    LcalCommPtr comm = rank_join(self);
    aclrtStream compute = new_stream();
    aclrtStream copy = new_stream();
    aclrtEvent reduced;
    void *device;

    CHECK_OK(aclrtCreateEvent(&reduced));
    CHECK_OK(aclrtMalloc(&device, BYTES, ACL_MEM_MALLOC_HUGE_FIRST));
    for (int round = 0; round < 50; round++) {
        CHECK_OK(aclrtMemsetAsync(device, BYTES, round + self->rank, BYTES, compute));
        CHECK_OK(LcclAllReduce(device, device, BYTES, HCCL_DATA_TYPE_INT8, HCCL_REDUCE_SUM, comm,
                               compute));
        CHECK_OK(aclrtRecordEvent(reduced, compute));
        CHECK_OK(aclrtStreamWaitEvent(copy, reduced));
        CHECK_OK(aclrtMemcpyAsync(result, BYTES, device, BYTES, ACL_MEMCPY_DEVICE_TO_HOST, copy));
        CHECK_OK(aclrtSynchronizeStream(copy));
        CHECK(result[0] == 2 * round + 1 && memcmp(result, result + 1, BYTES - 1) == 0);
    }
    CHECK_OK(aclrtDestroyEvent(reduced));
    CHECK_OK(aclrtDestroyStream(compute));
    CHECK_OK(aclrtDestroyStream(copy));
    CHECK_OK(aclrtFree(device));
    CHECK_OK(LcclCommDestroy(comm));
}

static void call_from_host(void *trial)
{
    CHECK_OK(trial_call(trial, NULL));
}

JOB_TEST(streams, a_host_function_may_call_a_collective, .size = 3)
{
    LcalCommPtr comm = rank_join(self);
    aclrtStream stream = new_stream();
    struct trial before = {ALLGATHER, 5000, HCCL_DATA_TYPE_INT64};
    struct trial inside = {ALLREDUCE, 5000, HCCL_DATA_TYPE_FP32};

    trial_prepare(&before, comm);
    trial_prepare(&inside, comm);
    CHECK_OK(trial_call(&before, stream));
    CHECK_OK(aclrtLaunchHostFunc(stream, call_from_host, &inside));
    CHECK_OK(aclrtDestroyStream(stream));
    trial_finish(&before);
    trial_finish(&inside);
    CHECK_OK(LcclCommDestroy(comm));
}

JOB_TEST(streams, two_communicators_may_be_called_in_opposite_orders, .size = 2)
{
    LcalCommPtr comms[2];
    aclrtStream streams[2];
    struct trial trials[2];

    for (int i = 0; i < 2; i++) {
        comms[i] = rank_join(self);
        streams[i] = new_stream();
        trials[i] = (struct trial){ALLREDUCE, 500000, HCCL_DATA_TYPE_INT32, .seed = i};
        trial_prepare(&trials[i], comms[i]);
    }
    for (int i = 0; i < 2; i++)
        CHECK_OK(trial_call(&trials[i ^ self->rank], streams[i]));
    for (int i = 0; i < 2; i++) {
        CHECK_OK(aclrtDestroyStream(streams[i]));
        trial_finish(&trials[i ^ self->rank]);
    }
    for (int i = 0; i < 2; i++)
        CHECK_OK(LcclCommDestroy(comms[i]));
}

static void destroy_finishes_queued_work(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    aclrtStream stream = new_stream();
    struct trial trials[TRIAL_COLLECTIVES];

    for (int i = 0; i < TRIAL_COLLECTIVES; i++) {
        trials[i] = (struct trial){i, 100000, HCCL_DATA_TYPE_FP64, .receive_memory = i % 2};
        trial_prepare(&trials[i], comm);
        CHECK_OK(trial_call(&trials[i], stream));
    }
    CHECK_OK(LcclCommDestroy(comm));
    for (int i = 0; i < TRIAL_COLLECTIVES; i++)
        trial_finish(&trials[i]);
    CHECK_OK(aclrtDestroyStream(stream));
}

TEST_ON_EACH_BACKEND(streams, destroy_finishes_queued_work, .size = 3)
