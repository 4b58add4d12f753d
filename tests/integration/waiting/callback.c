#include "support/faults.h"

TestSuite(callback, .timeout = TEST_SECONDS);

/* A thread that slept between them would need minutes for so many. */
enum { CALLS_TO_RELEASE = 5000 };

static void count_call(void *calls)
{
    ++*(atomic_int *)calls;
}

JOB_TEST(callback, moves_what_a_peer_waits_for, 2)
{
    LcalCommPtr comm = faults_join(self);
    atomic_int *calls = self->scratch;
    int32_t word = self->rank;

    if (self->rank == 0)
        CHECK_OK(LcalCommSetWaitCallback(comm, count_call, calls));
    else
        AWAIT(*calls >= CALLS_TO_RELEASE);
    CHECK_OK(faults_sum(comm, SMALL));

    if (self->rank == 0) {
        CHECK_OK(LcclRecv(&word, 1, HCCL_DATA_TYPE_INT32, 1, 0, comm, NULL));
    } else {
        for (int before = *calls; *calls < before + CALLS_TO_RELEASE;)
            usleep(200);
        CHECK_OK(LcclSend(&word, 1, HCCL_DATA_TYPE_INT32, 0, 0, comm, NULL));
    }
    CHECK(word == 1);
    CHECK_OK(LcclCommDestroy(comm));
}

JOB_TEST(callback, is_not_called_from_a_stream_or_once_removed, 2)
{
    LcalCommPtr comm = faults_join(self);
    atomic_int calls = 0;
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    CHECK_OK(LcalCommSetWaitCallback(comm, count_call, &calls));
    usleep(self->rank * 20000);
    CHECK_OK(LcclBarrier(comm, stream));
    CHECK_OK(aclrtSynchronizeStream(stream));

    CHECK_OK(LcalCommSetWaitCallback(comm, NULL, NULL));
    usleep(self->rank * 20000);
    CHECK_OK(LcclBarrier(comm, NULL));
    CHECK(calls == 0);
    CHECK_OK(aclrtDestroyStream(stream));
    CHECK_OK(LcclCommDestroy(comm));
    CHECK_ERROR(LcalCommSetWaitCallback(comm, NULL, NULL), LCAL_ERROR_PARA_CHECK_FAIL, "destroyed");
}
