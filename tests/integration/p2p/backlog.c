/* Very many sends and receives at once. */
#include <criterion/criterion.h>
#include <malloc.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "support/job.h"

TestSuite(backlog, .timeout = 120);

#define INT HCCL_DATA_TYPE_INT32

/* Work that grew with the square of this would take hours. */
enum { MANY = 200000 };

enum order { ON_A_STREAM, IN_A_GROUP, BY_FALLING_TAGS, FROM_ANY_PEER_BY_FALLING_TAGS, ORDERS };

static void pile_up(const struct rank *self, enum order order, LcalCommPtr comm, int32_t *values)
{
    bool sends = self->rank == 0;
    bool by_tags = order >= BY_FALLING_TAGS;
    int peer = sends ? 1 : order == FROM_ANY_PEER_BY_FALLING_TAGS ? LCCL_ANY_PEER : 0;
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    if (!sends)
        rank_barrier(self);
    if (order == IN_A_GROUP)
        CHECK_OK(LcclGroupStart());
    for (int turn = 0; turn < MANY; turn++) {
        int i = by_tags && !sends ? MANY - 1 - turn : turn;

        values[i] = sends ? i : -1;
        CHECK_OK(
            (sends ? LcclSend : LcclRecv)(&values[i], 1, INT, peer, by_tags ? i : 0, comm, stream));
    }
    if (order == IN_A_GROUP)
        CHECK_OK(LcclGroupEnd());
    if (sends)
        rank_barrier(self);
    CHECK_OK(aclrtDestroyStream(stream));
    for (int i = 0; i < MANY; i++)
        CHECK_THAT(values[i] == i, "message %d has %d, in order %d", i, values[i], order);
}

JOB_TEST(backlog, queued_grouped_and_unexpected_messages_all_arrive, .size = 2)
{
    LcalCommPtr comm = rank_join(self);
    static int32_t values[MANY];

    for (enum order order = 0; order < ORDERS; order++)
        pile_up(self, order, comm, values);
    CHECK_OK(LcclCommDestroy(comm));
}

/* A receive that napped while all the others arrive would take minutes. */
JOB_TEST(backlog, a_receive_stays_awake_while_unexpected_messages_come_over_the_fabric, .size = 2,
         .backend = JOB_FABRIC, .seconds = 30)
{
    LcalCommPtr comm = rank_join(self);
    static int32_t values[MANY];

    pile_up(self, BY_FALLING_TAGS, comm, values);
    CHECK_OK(LcclCommDestroy(comm));
}

/* Rank 0 waits for a message that rank 1 sends only once its flood has come to a stop. */
JOB_TEST(backlog, a_sender_waits_once_its_unexpected_messages_reach_the_bound, .size = 9)
{
    enum { SHARE = 256 * MIB / 8, COUNT = 4 * KIB, MESSAGES = 2 * SHARE / (COUNT * 4) };
    LcalCommPtr comm = rank_join(self);
    static int32_t values[MESSAGES][COUNT];
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    if (self->rank == 1) {
        for (int i = 0; i < MESSAGES; i++) {
            values[i][COUNT - 1] = i;
            CHECK_OK(LcclSend(values[i], COUNT, INT, 0, 1, comm, stream));
        }
        CHECK_ERROR(aclrtSynchronizeStreamWithTimeout(stream, 1000),
                    ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "");
        CHECK_OK(LcclSend(NULL, 0, INT, 0, 2, comm, NULL));
    } else if (self->rank == 0) {
        size_t before = mallinfo2().uordblks;

        CHECK_OK(LcclRecv(NULL, 0, INT, 1, 2, comm, NULL));
        CHECK(mallinfo2().uordblks <= before + SHARE + MIB);
        for (int i = 0; i < MESSAGES; i++) {
            CHECK_OK(LcclRecv(values[0], COUNT, INT, 1, 1, comm, NULL));
            CHECK(values[0][COUNT - 1] == i);
        }
    }
    CHECK_OK(aclrtDestroyStream(stream));

    /* The credit has come back, so this exchange needs no group. */
    for (int sends = 1; self->rank < 2 && sends >= 0; sends--)
        CHECK_OK((sends ? LcclSend : LcclRecv)(values[0], COUNT, INT, !self->rank, 3, comm, NULL));
    CHECK_OK(LcclCommDestroy(comm));
}
