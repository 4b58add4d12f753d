/* Nothing that is computed from a failed or mismatched call passes as good. */
#include <stdio.h>

#include "lcal_shmem.h"
#include "support/faults.h"

TestSuite(propagation, .timeout = TEST_SECONDS);

#define INT32 HCCL_DATA_TYPE_INT32

/* How rank 2 passes the sum of its row on to rank 0, in its column. */
enum way { BY_ALLREDUCE, BEHIND_AN_EVENT, BY_SEND, BY_PUT, WAYS };

struct grid {
    LcalCommPtr row, column;
    aclrtStream first, second;
    uint64_t *symmetric;
};

static struct grid open_grid(const struct rank *self, enum way way)
{
    LcalCommPtr world = rank_join(self);
    struct grid grid;

    CHECK_OK(LcalCommSplit(world, self->rank / 2, 0, &grid.row));
    CHECK_OK(LcalCommSplit(world, self->rank % 2, 0, &grid.column));
    CHECK_OK(LcalSymMalloc(grid.column, 2 * sizeof(uint64_t), (void **)&grid.symmetric));
    CHECK_OK(LcclCommDestroy(world));
    CHECK_OK(aclrtCreateStream(&grid.first));
    grid.second = grid.first;
    if (way == BEHIND_AN_EVENT)
        CHECK_OK(aclrtCreateStream(&grid.second));
    return grid;
}

static int pass_on(const struct grid *grid, enum way way, bool sends, int32_t *value)
{
    if (way == BY_SEND)
        return (sends ? LcclSend : LcclRecv)(value, 1, INT32, !sends, 0, grid->column,
                                             grid->second);
    if (way == BY_PUT && sends)
        return LcclPutSignal(grid->symmetric + 1, value, sizeof(*value), grid->symmetric, 1,
                             LCAL_SIGNAL_SET, 0, grid->column, grid->second);
    if (way == BY_PUT)
        return LcclWaitSignal(grid->symmetric, LCAL_CMP_EQ, 1, grid->column, grid->second);
    return LcclAllReduce(value, value, 1, INT32, HCCL_REDUCE_SUM, grid->column, grid->second);
}

static void lose_a_corner(const struct rank *self)
{
    enum way way = *(const enum way *)self->argument;
    struct grid grid = open_grid(self, way);
    int32_t value = 1;
    aclrtEvent summed;
    char victim[32];

    snprintf(victim, sizeof(victim), "pid %d) ", (int)rank_pid(self, 3));
    rank_barrier(self);
    if (self->rank == 3)
        raise(SIGKILL);
    CHECK_OK(aclrtCreateEvent(&summed));
    CHECK_OK(LcclAllReduce(&value, &value, 1, INT32, HCCL_REDUCE_SUM, grid.row, grid.first));
    CHECK_OK(aclrtRecordEvent(summed, grid.first));
    CHECK_OK(aclrtStreamWaitEvent(grid.second, summed));
    if (self->rank == 1) {
        CHECK_OK(aclrtSynchronizeStream(grid.first));
        AWAIT(faults_async_error(grid.column) == LCAL_ERROR_PEER_LOST);
    } else {
        CHECK_OK(pass_on(&grid, way, self->rank == 2, &value));
        CHECK_ERROR(aclrtSynchronizeStream(grid.second), ACL_ERROR_FAILURE, victim);
        CHECK_ERROR(faults_async_error(grid.column), LCAL_ERROR_ABORTED, victim);
    }
    rank_barrier(self);
    CHECK_OK(LcclCommDestroy(grid.row));
    CHECK_OK(LcclCommDestroy(grid.column));
}

FAULT_TEST(propagation, work_behind_a_failure_fails_its_own_communicator_with_the_first_cause)
{
    for (enum way way = 0; way < WAYS; way++)
        cr_assert(job_run(lose_a_corner,
                          (struct job){4, backend, .victims = RANK_BIT(3), .argument = &way}),
                  "way %d", way);
}

/* Each link of the chain is a communicator of its own, and each message would repeat the last. */
JOB_TEST(propagation, the_first_cause_survives_a_long_chain_of_skipped_calls, .size = 1)
{
    LcalCommPtr failed = rank_join(self);

    CHECK_OK(LcalCommAbort(failed));
    for (int link = 0; link < 12; link++) {
        LcalCommPtr next = rank_join(self);
        aclrtStream stream;

        CHECK_OK(aclrtCreateStream(&stream));
        CHECK_OK(LcclBarrier(failed, stream));
        CHECK_OK(LcclBarrier(next, stream));
        CHECK_ERROR(aclrtDestroyStream(stream), ACL_ERROR_FAILURE, "aborted the communicator");
        CHECK_ERROR(faults_async_error(next), LCAL_ERROR_ABORTED, "aborted the communicator");
        CHECK_OK(LcclCommDestroy(failed));
        failed = next;
    }
    CHECK_OK(LcclCommDestroy(failed));
}

/* Ranks 0 and 1 each name themselves root; the next call is alike on all. */
static void go_astray_and_go_on(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    int32_t value = self->rank;
    int root = self->rank < 2 ? self->rank : 1;
    int code = LcclBroadcast(&value, 1, INT32, root, comm, NULL);

    if (!code)
        code = LcclAllReduce(&value, &value, 1, INT32, HCCL_REDUCE_SUM, comm, NULL);
    CHECK_ERROR(code, LCAL_ERROR_MISMATCH, "Broadcast #3");
    rank_barrier(self);
    CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(propagation, no_call_that_hears_from_a_rank_succeeds_once_that_has_gone_astray)
{
    static const char *const algorithms[] = {"LCCL_ALGO=auto", "LCCL_ALGO=allreduce:ring",
                                             "LCCL_ALGO=tree", "LCCL_ALGO=allreduce:doubling"};

    for (int i = 0; i < COUNT_OF(algorithms); i++)
        cr_assert(job_run(go_astray_and_go_on,
                          (struct job){4, backend, .environment = ENVIRONMENT(algorithms[i])}),
                  "%s", algorithms[i]);
}

/* Rank 2 hears nothing from rank 1 in the call that they differ in. */
JOB_TEST(propagation, a_later_call_on_other_links_is_refused_too, .size = 3,
         .environment = ENVIRONMENT("LCCL_ALGO=reduce:oneshot"))
{
    LcalCommPtr comm = faults_join(self);
    int32_t value = self->rank;
    int code =
        LcclReduce(&value, &value, 1, INT32, self->rank == 1 ? HCCL_REDUCE_MAX : 0, 0, comm, NULL);

    if (!code)
        code = LcclBroadcast(&value, 1, INT32, 1, comm, NULL);
    CHECK(code == LCAL_ERROR_MISMATCH || (self->rank == 1 && !code));
    rank_barrier(self);
    LcclCommDestroy(comm);
}
