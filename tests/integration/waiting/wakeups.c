/* Sleepers are woken, and do not merely time out: here a long sleep has no timer to speak of. */
#include <pthread.h>

#include "base/doorbell.h"
#include "lcal_shmem.h"
#include "support/faults.h"

TestSuite(wakeups, .timeout = TEST_SECONDS);

enum { WORDS = 1 << 20 };

static _Thread_local atomic_int *long_sleeps; /* of the thread under test, in shared memory */
static atomic_int wakes;

__typeof__(doorbell_sleep) __real_doorbell_sleep, __wrap_doorbell_sleep;
__typeof__(doorbell_wake) __real_doorbell_wake, __wrap_doorbell_wake;

bool __wrap_doorbell_sleep(const struct doorbell_set *set, int64_t duration)
{
    if (!long_sleeps || duration <= MILLISECOND)
        return __real_doorbell_sleep(set, duration);
    ++*long_sleeps;
    CHECK_THAT(__real_doorbell_sleep(set, 30 * SECOND), "a sleeper was not woken");
    return true;
}

void __wrap_doorbell_wake(struct doorbell *bell)
{
    wakes++;
    __real_doorbell_wake(bell);
}

/* Rank 0 goes on at once, and the others once it sleeps for long. */
static void be_late(const struct rank *self)
{
    atomic_int *sleeps = self->scratch;

    if (self->rank == 0) {
        *sleeps = 0;
        long_sleeps = sleeps;
    }
    rank_barrier(self);
    if (self->rank != 0)
        AWAIT(*sleeps);
}

static void finish(const struct rank *self, LcalCommPtr comm)
{
    long_sleeps = NULL;
    rank_barrier(self);
    LcclCommDestroy(comm);
}

static void pass_words(const struct rank *self, LcalCommPtr comm, aclrtStream stream, int sender,
                       int count)
{
    static int32_t words[WORDS];

    for (int i = 0; i < count; i++)
        words[i] = self->rank == sender ? i + count : 0;
    be_late(self);
    if (self->rank == sender)
        CHECK_OK(LcclSend(words, count, HCCL_DATA_TYPE_INT32, !sender, 0, comm, stream));
    else if (self->rank == !sender)
        CHECK_OK(LcclRecv(words, count, HCCL_DATA_TYPE_INT32, sender, 0, comm, stream));
    CHECK_OK(aclrtSynchronizeStream(stream));
    for (int i = 0; self->rank < 2 && i < count; i++)
        CHECK(words[i] == i + count);
    rank_barrier(self);
}

static void collectives_sends_and_signals_wake_their_waiter(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    aclrtStream streams[2] = {NULL};
    uint64_t *signal;

    CHECK_OK(aclrtCreateStream(&streams[1]));
    CHECK_OK(LcalSymMalloc(comm, sizeof(*signal), (void **)&signal));
    for (int i = 0; i < 2; i++) {
        be_late(self);
        CHECK_OK(LcclBarrier(comm, streams[i]));
        CHECK_OK(aclrtSynchronizeStream(streams[i]));
        be_late(self);
        CHECK_OK(faults_sum(comm, LARGE));
        pass_words(self, comm, streams[i], 1, 1);
        pass_words(self, comm, streams[i], 1, WORDS);
        pass_words(self, comm, streams[i], 0, WORDS);
        be_late(self);
        if (self->rank == 0)
            CHECK_OK(LcclWaitSignal(signal, LCAL_CMP_EQ, i + 1, comm, streams[i]));
        else if (self->rank == self->size - 1)
            CHECK_OK(LcclPutSignal(signal, NULL, 0, signal, 1, LCAL_SIGNAL_ADD, 0, comm, NULL));
        CHECK_OK(aclrtSynchronizeStream(streams[i]));
        rank_barrier(self);
    }
    CHECK_OK(aclrtDestroyStream(streams[1]));
    finish(self, comm);
}
TEST_ON_EACH_BACKEND(wakeups, collectives_sends_and_signals_wake_their_waiter, .size = 3)

static void a_failure_wakes_a_waiter(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);

    be_late(self);
    if (self->rank == 0)
        CHECK_BLAME(faults_sum(comm, SMALL), LCAL_ERROR_ABORTED, self, 1);
    else if (self->rank == 1)
        CHECK_OK(LcalCommAbort(comm));
    finish(self, comm);
}
TEST_ON_EACH_BACKEND(wakeups, a_failure_wakes_a_waiter, .size = 3)

static void await_sleeper(void *sleeps)
{
    AWAIT(*(atomic_int *)sleeps);
}

JOB_TEST(wakeups, a_host_function_and_an_event_wake_a_stream, 1)
{
    aclrtStream streams[2];
    aclrtEvent event;

    CHECK_OK(aclrtCreateEvent(&event));
    for (int i = 0; i < 2; i++)
        CHECK_OK(aclrtCreateStream(&streams[i]));
    for (int awaited = 0; awaited < 2; awaited++) {
        be_late(self);
        CHECK_OK(aclrtLaunchHostFunc(streams[0], await_sleeper, self->scratch));
        CHECK_OK(aclrtRecordEvent(event, streams[0]));
        CHECK_OK(aclrtStreamWaitEvent(streams[1], event));
        CHECK_OK(aclrtSynchronizeStream(streams[awaited]));
    }
    for (int i = 0; i < 2; i++)
        CHECK_OK(aclrtDestroyStream(streams[i]));
    CHECK_OK(aclrtDestroyEvent(event));
}

static void *receive_byte(void *argument)
{
    void **arguments = argument;
    char byte;

    long_sleeps = arguments[0];
    CHECK_OK(LcclRecv(&byte, 1, HCCL_DATA_TYPE_INT8, 1, 0, arguments[1], NULL));
    return NULL;
}

/* A Broadcast's root is never kept waiting by one call, so rank 0 sleeps only in its receive. */
JOB_TEST(wakeups, a_collective_does_not_ring_for_a_receive_that_sleeps, 2)
{
    LcalCommPtr comm = faults_join(self);
    LcalCommPtr part;
    void *arguments[] = {self->scratch, NULL};
    pthread_t thread = 0;
    char byte = 0;

    CHECK_OK(LcalCommSplit(comm, 0, 0, &part)); /* whose doorbells nobody has listened to */
    arguments[1] = part;
    if (self->rank == 0) {
        CHECK(pthread_create(&thread, NULL, receive_byte, arguments) == 0);
        await_sleeper(self->scratch);
        CHECK_OK(LcclBroadcast(&byte, 1, HCCL_DATA_TYPE_INT8, 0, part, NULL));
    }
    rank_barrier(self);
    if (self->rank == 1) {
        wakes = 0;
        CHECK_OK(LcclBroadcast(&byte, 1, HCCL_DATA_TYPE_INT8, 0, part, NULL));
        CHECK(wakes == 0);
        CHECK_OK(LcclSend(&byte, 1, HCCL_DATA_TYPE_INT8, 0, 0, part, NULL));
        CHECK(wakes > 0);
    } else {
        pthread_join(thread, NULL);
    }
    CHECK_OK(LcclCommDestroy(part));
    CHECK_OK(LcclCommDestroy(comm));
}
