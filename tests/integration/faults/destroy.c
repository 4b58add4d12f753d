/* Destroy loses no data, and never waits for good. */
#include <pthread.h>
#include <stdlib.h>

#include "support/faults.h"
#include "support/packet_loss.h"

TestSuite(destroy, .timeout = TEST_SECONDS);

#define BYTE HCCL_DATA_TYPE_UINT8

static void check_arrival(LcalCommPtr comm, int sender)
{
    char data[KIB] = {0};

    CHECK_OK(LcclRecv(data, KIB, BYTE, sender, 0, comm, NULL));
    for (size_t i = 0; i < KIB; i++)
        CHECK(data[i] == 7);
}

static void send_sevens(LcalCommPtr comm, int receiver)
{
    char data[KIB];

    memset(data, 7, KIB);
    CHECK_OK(LcclSend(data, KIB, BYTE, receiver, 0, comm, NULL));
}

static void leave_during_an_outage(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);

    CHECK(self->rank || loss_set(ALL_PACKETS));
    rank_barrier(self);
    if (self->rank == 0) {
        clock_sleep(2 * SECOND);
        CHECK(network_command("nft delete table inet loss"));
        check_arrival(comm, 1);
        check_arrival(comm, 2);
    } else {
        send_sevens(comm, 0);
    }
    if (self->rank == 2)
        exit(EXIT_SUCCESS);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(destroy, destroy_and_exit_wait_while_data_is_under_way_on_the_fabric)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(job_run(leave_during_an_outage, (struct job){3, JOB_FABRIC, .namespaces = true}));
}

static void send_into_an_outage(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);

    if (self->rank == 0) {
        CHECK(loss_set(ALL_PACKETS));
        send_sevens(comm, 1);
        CHECK_ERROR(LcclCommDestroy(comm), LCAL_ERROR_TIMEOUT, "rank 1");
        CHECK_ERROR(LcclCommDestroy(comm), LCAL_ERROR_PARA_CHECK_FAIL, "destroyed");
    }
    rank_barrier(self);
    if (self->rank == 1) {
        CHECK_OK(LcalCommAbort(comm));
        CHECK_OK(LcclCommDestroy(comm));
    }
}

Test(destroy, data_that_never_arrives_is_an_error_on_the_fabric)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(job_run(send_into_an_outage,
                      (struct job){2, JOB_FABRIC, .namespaces = true,
                                   .environment = ENVIRONMENT("0:LCCL_TIMEOUT=1.5")}));
}

/* Returns once the destroy has begun, which is when the handle takes no more calls. */
static void *abort_a_destroy(void *comm)
{
    const char *shape;

    AWAIT(LcalCommGetShape(comm, &shape) != 0);
    CHECK_ERROR(LcclCommDestroy(comm), LCAL_ERROR_PARA_CHECK_FAIL, "destroyed");
    CHECK_OK(faults_async_error(comm));
    CHECK_OK(LcalCommAbort(comm));
    return NULL;
}

static void block_until(void *flag)
{
    AWAIT(*(atomic_bool *)flag);
}

/* The argument says whether the receive is held back in its stream. */
static void destroy_with_a_receive_posted(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    atomic_bool released = !*(const bool *)self->argument;
    aclrtStream stream;
    pthread_t thread;
    char byte;

    if (self->rank == 0) {
        CHECK_OK(aclrtCreateStream(&stream));
        CHECK_OK(aclrtLaunchHostFunc(stream, block_until, &released));
        CHECK_OK(LcclRecv(&byte, 1, BYTE, 1, 0, comm, stream));
        CHECK_OK(LcclBarrier(comm, stream));
        CHECK(pthread_create(&thread, NULL, abort_a_destroy, comm) == 0);
        CHECK_OK(LcclCommDestroy(comm));
        pthread_join(thread, NULL);
        CHECK_ERROR(LcalCommAbort(comm), LCAL_ERROR_PARA_CHECK_FAIL, "destroyed");
        released = true;
        CHECK_ERROR(aclrtDestroyStream(stream), ACL_ERROR_FAILURE, "aborted the communicator");
    }
    rank_barrier(self);
    if (self->rank) {
        AWAIT(faults_async_error(comm) == LCAL_ERROR_ABORTED);
        CHECK_OK(LcclCommDestroy(comm));
    }
}

FAULT_TEST(destroy, an_abort_ends_a_destroy_that_waits)
{
    for (int held_back = 0; held_back < 2; held_back++)
        cr_assert(job_run(destroy_with_a_receive_posted,
                          (struct job){3, backend, .argument = &(bool){held_back}, .seconds = 20}));
}

static void leave_a_send_unreceived(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    int32_t numbers[5] = {0};

    if (self->rank == 2)
        CHECK_OK(LcclSend(numbers, 5, HCCL_DATA_TYPE_INT32, 0, 9, comm, NULL));
    if (self->rank)
        CHECK_OK(LcclCommDestroy(comm));
    rank_barrier(self);
    if (self->rank)
        return;
    faults_capture_log();
    CHECK_OK(LcclCommDestroy(comm));
    const char *log = faults_log();
    CHECK_THAT(strstr(log, "from rank 2 with tag 9 (count 5, INT32)"), "the log is '%s'", log);
}

FAULT_TEST(destroy, a_send_that_nobody_received_is_logged)
{
    cr_assert(job_run(leave_a_send_unreceived, (struct job){3, backend}));
}

struct self_wait {
    LcalCommPtr comm;
    atomic_bool is_queued;
};

static void wait_for_later_work(void *argument)
{
    struct self_wait *wait = argument;

    AWAIT(wait->is_queued);
    CHECK_ERROR(LcclCommDestroy(wait->comm), LCAL_ERROR_PARA_CHECK_FAIL, "host function");
    CHECK_ERROR(LcclBarrier(wait->comm, NULL), LCAL_ERROR_ABORTED, "host function");
}

JOB_TEST(destroy, a_host_function_cannot_wait_for_calls_that_are_queued_behind_it, .size = 1,
         .seconds = 20)
{
    struct self_wait wait = {rank_join(self)};
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    CHECK_OK(aclrtLaunchHostFunc(stream, wait_for_later_work, &wait));
    CHECK_OK(LcclBarrier(wait.comm, stream));
    wait.is_queued = true;
    CHECK_ERROR(aclrtDestroyStream(stream), ACL_ERROR_FAILURE, "host function");
    CHECK_OK(LcclCommDestroy(wait.comm));
}
