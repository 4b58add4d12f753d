/* Host functions that wait for work which is waiting for them. The timeout is long, so a cycle that
 * goes unnoticed fails the job. */
#include "lcal_queue.h"
#include "support/faults.h"

TestSuite(host_functions, .timeout = TEST_SECONDS);

#define BYTE HCCL_DATA_TYPE_UINT8
#define ALONE .size = 1, .seconds = 20

static LcalCommPtr comm, other_comm;
static aclrtStream own, other;
static LcclHandle prepared;
static atomic_bool is_queued;
static char byte;

static void await_queueing(void *unused)
{
    (void)unused;
    AWAIT(is_queued);
}

/* The function runs on `own` once the test has queued the rest and called `finish`. */
static void begin(const struct rank *self, void (*function)(void *))
{
    comm = rank_join(self);
    CHECK_OK(aclrtCreateStream(&own));
    CHECK_OK(aclrtCreateStream(&other));
    CHECK_OK(aclrtLaunchHostFunc(own, await_queueing, NULL));
    CHECK_OK(aclrtLaunchHostFunc(own, function, NULL));
}

static void finish(aclError expected)
{
    is_queued = true;
    CHECK_ERROR(aclrtDestroyStream(own), expected, expected ? "host function" : "");
    CHECK_OK(aclrtDestroyStream(other));
    CHECK_OK(LcclCommDestroy(comm));
}

static void destroy_and_call(void *unused)
{
    (void)unused;
    CHECK_ERROR(LcclCommDestroy(comm), LCAL_ERROR_PARA_CHECK_FAIL, "host function");
    CHECK_ERROR(LcclBarrier(comm, NULL), LCAL_ERROR_ABORTED, "host function");
}

JOB_TEST(host_functions, one_cannot_wait_for_calls_that_are_queued_behind_it, ALONE)
{
    begin(self, destroy_and_call);
    CHECK_OK(LcclBarrier(comm, own));
    finish(ACL_ERROR_FAILURE);
}

static void synchronise_other(void *unused)
{
    (void)unused;
    CHECK_ERROR(aclrtSynchronizeStream(other), ACL_ERROR_INVALID_PARAM, "host function");
}

JOB_TEST(host_functions, one_cannot_wait_for_a_later_collective_on_another_stream, ALONE)
{
    begin(self, synchronise_other);
    CHECK_OK(LcclBarrier(comm, own));
    CHECK_OK(LcclBarrier(comm, other));
    finish(ACL_SUCCESS);
}

JOB_TEST(host_functions, one_cannot_wait_for_a_later_send_on_another_stream, ALONE)
{
    begin(self, synchronise_other);
    for (int i = 0; i < 2; i++)
        CHECK_OK(LcclSend(&byte, 1, BYTE, 0, 0, comm, i ? other : own));
    for (int i = 0; i < 2; i++)
        CHECK_OK(LcclRecv(self->scratch, 1, BYTE, 0, 0, comm, other));
    finish(ACL_SUCCESS);
}

static void commit_and_wait(void *unused)
{
    (void)unused;
    CHECK_OK(LcclCommit(prepared));
    CHECK_ERROR(LcclWait(prepared), LCAL_ERROR_PARA_CHECK_FAIL, "host function");
    CHECK_ERROR(LcclRelease(prepared), LCAL_ERROR_PARA_CHECK_FAIL, "host function");
}

JOB_TEST(host_functions, one_cannot_wait_for_a_later_repeat_but_the_program_still_can, ALONE)
{
    LcclOperation operation = LCCL_OPERATION_INIT;

    begin(self, commit_and_wait);
    operation.sendBuf = operation.recvBuf = self->scratch;
    operation.count = 1;
    CHECK_OK(LcclPrepare(&operation, comm, &prepared));
    CHECK_OK(LcclBarrier(comm, own));
    is_queued = true;
    CHECK_OK(aclrtSynchronizeStream(own));
    CHECK_OK(LcclWait(prepared));
    CHECK_OK(LcclRelease(prepared));
    finish(ACL_SUCCESS);
}

static void send_a_byte(void *unused)
{
    (void)unused;
    CHECK_ERROR(LcclSend(&byte, 1, BYTE, 0, 0, comm, NULL), LCAL_ERROR_ABORTED, "host function");
}

JOB_TEST(host_functions, one_cannot_send_after_a_send_that_is_queued_behind_it, ALONE)
{
    begin(self, send_a_byte);
    CHECK_OK(LcclSend(&byte, 1, BYTE, 0, 0, comm, own));
    finish(ACL_ERROR_FAILURE);
}

static void receive_a_byte(void *unused)
{
    (void)unused;
    CHECK_ERROR(LcclRecv(&byte, 1, BYTE, 0, 0, comm, NULL), LCAL_ERROR_ABORTED, "host function");
}

JOB_TEST(host_functions, one_cannot_receive_a_send_that_is_queued_behind_it, ALONE)
{
    begin(self, receive_a_byte);
    CHECK_OK(LcclSend(&byte, 1, BYTE, 0, 0, comm, own));
    finish(ACL_ERROR_FAILURE);
}

static void destroy_other_comm(void *unused)
{
    (void)unused;
    CHECK_ERROR(LcclCommDestroy(other_comm), LCAL_ERROR_ABORTED, "host function");
}

JOB_TEST(host_functions, a_destroy_does_not_wait_for_it_through_another_communicator, ALONE)
{
    begin(self, destroy_other_comm);
    other_comm = rank_join(self);
    CHECK_OK(LcclBarrier(comm, own));
    CHECK_OK(LcclBarrier(comm, other));
    CHECK_OK(LcclBarrier(other_comm, other));
    is_queued = true;
    CHECK_OK(aclrtSynchronizeStream(own));
    CHECK_ERROR(aclrtSynchronizeStream(other), ACL_ERROR_FAILURE, "host function");
    finish(ACL_SUCCESS);
}

JOB_TEST(host_functions, a_send_that_times_out_behind_one_does_not_blame_its_peer, .size = 2,
         .environment = ENVIRONMENT("0:LCCL_TIMEOUT=0.2"))
{
    begin(self, await_queueing);
    if (self->rank == 0) {
        CHECK_OK(LcclSend(&byte, 1, BYTE, 1, 0, comm, own));
        CHECK_ERROR(LcclSend(&byte, 1, BYTE, 1, 0, comm, NULL), LCAL_ERROR_TIMEOUT,
                    "stuck in its stream");
        CHECK(!faults_blames(self, 1));
    }
    rank_barrier(self);
    is_queued = true;
    aclrtDestroyStream(own);
    CHECK_OK(aclrtDestroyStream(other));
    CHECK_OK(LcclCommDestroy(comm));
}
