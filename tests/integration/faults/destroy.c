/* Destroy loses no data, and never waits for good. */
#include <pthread.h>
#include <stdlib.h>

#include "api/comm_handle.h"
#include "lcal_queue.h"
#include "support/faults.h"
#include "support/packet_loss.h"
#include "transport/shm/segment.h"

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

enum telling { UNTOLD, STILL_QUEUED, BY_SYNCHRONISING, BY_AN_EVENT, TELLINGS };

/* The receive fails, since nobody sends. */
static void destroy_after_queued_work_fails(const struct rank *self, enum telling telling)
{
    LcalCommPtr comm = rank_join(self);
    atomic_bool released = telling != STILL_QUEUED;
    aclrtStream streams[2];
    aclrtEvent event;
    char bytes[2];

    CHECK_OK(aclrtCreateEvent(&event));
    for (int i = 0; i < 2; i++) {
        CHECK_OK(aclrtCreateStream(&streams[i]));
        CHECK_OK(aclrtLaunchHostFunc(streams[i], block_until, &released));
        CHECK_OK(LcclRecv(&bytes[i], 1, BYTE, 0, 0, comm, streams[i]));
    }
    CHECK_OK(aclrtRecordEvent(event, streams[1]));
    if (telling == STILL_QUEUED)
        control_raise(&((struct comm *)handle_find(HANDLE_COMM, comm))->control,
                      error_set(LCAL_ERROR_TIMEOUT, "nothing came"), false);
    if (telling == BY_SYNCHRONISING)
        CHECK(aclrtSynchronizeStream(streams[0]) == ACL_ERROR_FAILURE);
    if (telling == BY_AN_EVENT)
        CHECK(aclrtSynchronizeEvent(event) == ACL_ERROR_FAILURE);
    if (telling >= BY_SYNCHRONISING)
        CHECK_OK(LcclCommDestroy(comm));
    else
        CHECK_ERROR(LcclCommDestroy(comm), LCAL_ERROR_TIMEOUT, "nothing came");
    released = true;
    for (int i = 0; i < 2; i++)
        aclrtDestroyStream(streams[i]);
    CHECK_OK(aclrtDestroyEvent(event));
}

JOB_TEST(destroy, it_returns_a_failure_of_queued_work_unless_the_program_was_told, .size = 1,
         .environment = ENVIRONMENT("LCCL_TIMEOUT=0.05"))
{
    for (enum telling telling = 0; telling < TELLINGS; telling++)
        destroy_after_queued_work_fails(self, telling);
}

JOB_TEST(destroy, it_returns_the_failure_of_a_repeat_that_nobody_waited_for, .size = 2)
{
    LcalCommPtr comm = rank_join(self);
    LcclOperation operation = LCCL_OPERATION_INIT;
    LcclHandle handle;

    if (self->rank == 0) {
        operation.sendBuf = operation.recvBuf = self->scratch;
        operation.count = 1;
        CHECK_OK(LcclPrepare(&operation, comm, &handle));
        CHECK_OK(LcclCommit(handle));
    }
    rank_barrier(self);
    if (self->rank == 1)
        CHECK_OK(LcalCommAbort(comm));
    CHECK_ERROR(LcclCommDestroy(comm), self->rank ? 0 : LCAL_ERROR_ABORTED, "");
}

static void a_short_send_to_a_rank_that_has_left_fails(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);

    if (self->rank == 1)
        CHECK_OK(LcclCommDestroy(comm));
    rank_barrier(self);
    if (self->rank == 1)
        return;
    CHECK_BLAME(LcclSend(self->scratch, 1, BYTE, 1, 0, comm, NULL), LCAL_ERROR_PEER_LOST, self, 1);
    CHECK_OK(LcclCommDestroy(comm));
}

TEST_ON_EACH_BACKEND(destroy, a_short_send_to_a_rank_that_has_left_fails, .size = 2)

/* The sender is made to miss the departure, as if it had looked just before. */
JOB_TEST(destroy, a_send_that_crosses_its_receivers_departure_is_logged, .size = 2)
{
    LcalCommPtr comm = faults_join(self);
    const struct comm *inside = handle_find(HANDLE_COMM, comm);

    if (self->rank == 1)
        CHECK_OK(LcclCommDestroy(comm));
    rank_barrier(self);
    if (self->rank == 1)
        return;
    *segment_gave_up(inside->transport.segment, 1) = false;
    send_sevens(comm, 1);
    *segment_gave_up(inside->transport.segment, 1) = true;
    faults_capture_log();
    CHECK_OK(LcclCommDestroy(comm));
    const char *log = faults_log();
    CHECK_THAT(strstr(log, "rank 1 left without receiving"), "the log is '%s'", log);
}
