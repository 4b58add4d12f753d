/* Ranks that exit with work still queued. */
#include <stdlib.h>

#include "api/comm_handle.h"
#include "support/faults.h"

TestSuite(exit, .timeout = TEST_SECONDS);

#define INT32 HCCL_DATA_TYPE_INT32

static int32_t fives[LARGE], received[LARGE];

static void work_on_device_and_static_memory_is_finished(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    int32_t *device;
    aclrtStream stream;

    for (int i = 0; i < LARGE; i++)
        fives[i] = 5;
    CHECK_OK(aclrtMalloc((void **)&device, sizeof(fives), ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK_OK(aclrtCreateStream(&stream));
    if (self->rank == 1)
        clock_sleep(300 * MILLISECOND); /* so that rank 0 exits first */
    CHECK_OK(
        aclrtMemcpyAsync(device, sizeof(fives), fives, sizeof(fives), ACL_MEMCPY_DEFAULT, stream));
    CHECK_OK(LcclAllReduce(device, device, LARGE, INT32, HCCL_REDUCE_SUM, comm, stream));
    if (self->rank == 0) {
        CHECK_OK(LcclSend(device, LARGE, INT32, 1, 0, comm, stream));
        CHECK_OK(aclrtFree(device));
        exit(EXIT_SUCCESS);
    }
    CHECK_OK(LcclRecv(received, LARGE, INT32, 0, 0, comm, stream));
    CHECK_OK(aclrtDestroyStream(stream));
    for (int i = 0; i < LARGE; i++)
        CHECK(device[i] == 10 && received[i] == 10);
    CHECK_OK(LcclCommDestroy(comm));
}

TEST_ON_EACH_BACKEND(exit, work_on_device_and_static_memory_is_finished, .size = 2)

enum hazard { SENDS_THE_STACK, COPIES_THE_STACK, CALLS_THE_PROGRAM, HAZARDS };

static void do_nothing(void *unused)
{
    (void)unused;
}

static void exit_with_a_hazard(const struct rank *self)
{
    enum hazard hazard = *(const enum hazard *)self->argument;
    LcalCommPtr comm = faults_join(self);
    int32_t local = 5;
    aclrtStream stream;

    if (self->rank == 0) {
        CHECK_OK(aclrtCreateStream(&stream));
        CHECK_OK(LcclBarrier(comm, stream));
        if (hazard == COPIES_THE_STACK)
            CHECK_OK(aclrtMemcpyAsync(fives, 4, &local, 4, ACL_MEMCPY_DEFAULT, stream));
        if (hazard == CALLS_THE_PROGRAM)
            CHECK_OK(aclrtLaunchHostFunc(stream, do_nothing, NULL));
        CHECK_OK(
            LcclSend(hazard == SENDS_THE_STACK ? &local : fives, 1, INT32, 1, 0, comm, stream));
        faults_capture_log();
        comm_leave_all();
        const char *log = faults_log();
        CHECK_THAT(strstr(log, "exited with work queued"), "the log is '%s'", log);
        _exit(EXIT_SUCCESS);
    }
    CHECK_BLAME(LcclRecv(received, 1, INT32, 0, 0, comm, NULL), LCAL_ERROR_PEER_LOST, self, 0);
    CHECK(strstr(LcalGetLastError(), "exited with work queued"));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(exit, work_that_may_read_dead_memory_is_an_error_there_and_a_warning_here)
{
    for (enum hazard hazard = 0; hazard < HAZARDS; hazard++)
        cr_assert(job_run(exit_with_a_hazard, (struct job){2, .argument = &hazard}));
}
