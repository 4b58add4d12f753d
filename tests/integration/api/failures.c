/* Calls that must fail, and say why. */
#include <criterion/criterion.h>
#include <signal.h>
#include <unistd.h>

#include "support/job.h"

TestSuite(failures, .timeout = 120);

#define INT HCCL_DATA_TYPE_INT32
#define CHECK_REFUSED(call, words) CHECK_ERROR(call, LCAL_ERROR_PARA_CHECK_FAIL, words)
#define LIST(...) ((const int64_t[]){__VA_ARGS__})

#define TEST_ON_A_PAIR(body, ...)                                                                  \
    Test(failures, body##_on_shm_and_fabric)                                                       \
    {                                                                                              \
        for (enum job_backend backend = JOB_WINDOW; backend <= JOB_FABRIC; backend++)              \
            cr_assert(job_run(body, (struct job){2, backend, __VA_ARGS__}));                       \
    }

enum { LONG = 100000 };

static int32_t in[4 * LONG], out[4 * LONG];

JOB_TEST(failures, bad_arguments_are_refused_and_do_no_harm, .size = 2)
{
    LcalCommPtr comm = rank_join(self);
    const int64_t *ones = LIST(1, 1);
    const int64_t *starts = LIST(0, 1);

    CHECK_REFUSED(LcclReduce(in, out, 1, INT, HCCL_REDUCE_SUM, 2, comm, NULL), "root is 2");
    CHECK_REFUSED(LcclGather(in, NULL, 1, INT, self->rank, comm, NULL), "receive buffer is null");
    CHECK_REFUSED(LcclScatter(NULL, out, 1, INT, self->rank, comm, NULL), "send buffer is null");
    CHECK_REFUSED(LcclAlltoAll(in, in + 1, 1, INT, comm, NULL), "overlap");
    CHECK_REFUSED(LcclAlltoAll(in, out, -1, INT, comm, NULL), "negative");
    CHECK_REFUSED(LcclAlltoAllV(in, ones, starts, in, ones, starts, INT, comm, NULL), "overlap");
    CHECK_REFUSED(LcclAlltoAllV(in, NULL, starts, out, ones, starts, INT, comm, NULL),
                  "sendCounts is null");
    CHECK_REFUSED(LcclAllGatherV(in, 1, out, ones, LIST(0, 0), INT, comm, NULL), "recvDispls");
    CHECK_REFUSED(LcclAllGatherV(in, 2, out, ones, starts, INT, comm, NULL), "own block");
    CHECK_REFUSED(LcclAllGatherV(in, 1, out, ones, LIST(0, INT64_MAX), INT, comm, NULL),
                  "overflow");
    CHECK_REFUSED(
        LcclReduceScatterV(in, ones, LIST(0, -1), out, 1, INT, HCCL_REDUCE_SUM, comm, NULL),
        "sendDispls[1] is negative");
    CHECK_REFUSED(LcclSend(in, 1, INT, LCCL_ANY_PEER, 0, comm, NULL), "peer is -1");
    CHECK_REFUSED(LcclRecv(out, 1, INT, 2, 0, comm, NULL), "peer is 2");
    CHECK_REFUSED(LcclSend(in, 1, INT, 0, -1, comm, NULL), "tag is -1");
    CHECK_REFUSED(LcclSend(NULL, 1, INT, 0, 0, comm, NULL), "null");
    CHECK_REFUSED(LcclRecvFrom(out, 1, INT, 0, 0, NULL, comm, NULL), "sender");
    CHECK_REFUSED(LcclGroupEnd(), "no LcclGroupStart");
    CHECK_REFUSED(LcalCommSplit(comm, 0, 0, NULL), "null");
    CHECK_OK(LcclBarrier(comm, NULL));
    CHECK_OK(LcclCommDestroy(comm));
}

/* A rank that only sends may finish its call before the mismatch is found. */
static void check_mismatch(const struct rank *self, int code, LcalCommPtr comm)
{
    CHECK_THAT(code || self->rank == 0, "the receiver noticed nothing");
    CHECK_ERROR(code ? code : LcclBarrier(comm, NULL), LCAL_ERROR_MISMATCH, "rank 0");
    CHECK_THAT(strstr(LcalGetLastError(), "rank 1"), "'%s' omits rank 1", LcalGetLastError());
    rank_barrier(self);
    LcclCommDestroy(comm);
}

/* What rank 0 sends, and what rank 1 expects. */
static const int64_t disputes[][2] = {{3, 4}, {0, 1}, {1, 0}, {LONG, LONG + 1}, {2L * LONG, LONG}};

static void v_counts_that_disagree_name_both_ranks(const struct rank *self)
{
    const int64_t *starts = LIST(0, 2L * LONG);

    /* Each takes a while to be explained, so the two backends share the cases. */
    for (int i = self->job->backend; i < 7; i += 2) {
        LcalCommPtr comm = rank_join(self);
        int64_t count = disputes[i % 5][self->rank];
        int code;

        if (i == 5)
            code = LcclAllGatherV(in, self->rank ? 1 : count, out, LIST(count, 1), starts, INT,
                                  comm, NULL);
        else if (i == 6)
            code = LcclReduceScatterV(in, LIST(1, count), starts, out, self->rank ? count : 1, INT,
                                      HCCL_REDUCE_SUM, comm, NULL);
        else
            code = LcclAlltoAllV(in, LIST(1, self->rank ? 1 : count), starts, out,
                                 LIST(self->rank ? count : 1, 1), starts, INT, comm, NULL);
        check_mismatch(self, code, comm);
    }
}
TEST_ON_A_PAIR(v_counts_that_disagree_name_both_ranks)

static void a_receive_of_another_count_or_type_names_both_ranks(const struct rank *self)
{
    for (int i = 0; i < 6; i++) {
        LcalCommPtr comm = rank_join(self);
        int64_t count = i < 5 ? disputes[i][self->rank] : 1;
        HcclDataType type = i < 5 ? INT : HCCL_DATA_TYPE_FP32;

        check_mismatch(self,
                       self->rank ? LcclRecv(out, count, type, 0, 0, comm, NULL)
                                  : LcclSend(in, count, INT, 1, 0, comm, NULL),
                       comm);
    }
}
TEST_ON_A_PAIR(a_receive_of_another_count_or_type_names_both_ranks)

/* Rank 0 waits for rank 1 in one of three ways. */
static int wait_in_vain(int way, LcalCommPtr comm)
{
    if (way == 0)
        return LcclSend(in, LONG, INT, 1, 7, comm, NULL);
    return LcclRecv(out, 1, INT, way == 1 ? 1 : LCCL_ANY_PEER, 7, comm, NULL);
}

static void an_unanswered_call_times_out(const struct rank *self)
{
    for (int way = 0; way < 3; way++) {
        LcalCommPtr comm = rank_join(self);

        if (self->rank == 0)
            CHECK_ERROR(wait_in_vain(way, comm), LCAL_ERROR_TIMEOUT, "tag 7");
        rank_barrier(self);
        LcclCommDestroy(comm);
    }
}
TEST_ON_A_PAIR(an_unanswered_call_times_out, .environment = ENVIRONMENT("LCCL_TIMEOUT=0.1"))

/* The stray messages stop only when the job has failed. */
JOB_TEST(failures, other_traffic_does_not_put_off_a_timeout, .size = 2,
         .environment = ENVIRONMENT("LCCL_TIMEOUT=0.2"))
{
    LcalCommPtr comm = rank_join(self);
    int sent = 0;

    if (self->rank == 0)
        CHECK_ERROR(wait_in_vain(1, comm), LCAL_ERROR_TIMEOUT, "tag 7");
    for (; self->rank == 1 && LcclSend(in, 1, INT, 0, 8, comm, NULL) == 0; usleep(2000))
        CHECK(++sent < 10000);
    rank_barrier(self);
    LcclCommDestroy(comm);
}

static void an_abort_ends_the_wait(const struct rank *self)
{
    for (int way = 0; way < 3; way++) {
        LcalCommPtr comm = rank_join(self);

        rank_barrier(self);
        if (self->rank == 0) {
            CHECK_ERROR(wait_in_vain(way, comm), LCAL_ERROR_ABORTED, "rank 1");
            CHECK_ERROR(LcclSend(in, 1, INT, 1, 0, comm, NULL), LCAL_ERROR_ABORTED, "rank 1");
        } else {
            usleep(5000);
            CHECK_OK(LcalCommAbort(comm));
        }
        rank_barrier(self);
        LcclCommDestroy(comm);
    }
}
TEST_ON_A_PAIR(an_abort_ends_the_wait)

static void lose_rank_1(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);

    rank_barrier(self);
    if (self->rank == 1) {
        usleep(5000);
        raise(SIGKILL);
    }
    CHECK_ERROR(wait_in_vain(*(const int *)self->argument, comm), LCAL_ERROR_PEER_LOST, "rank 1");
    LcclCommDestroy(comm);
}

Test(failures, a_killed_peer_ends_the_wait_on_shm_and_fabric)
{
    for (enum job_backend backend = JOB_WINDOW; backend <= JOB_FABRIC; backend++)
        for (int way = 0; way < 3; way++)
            cr_assert(
                job_run(lose_rank_1, (struct job){2, backend, .victims = 1 << 1, .argument = &way}),
                "backend %d, way %d", backend, way);
}
