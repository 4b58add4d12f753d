/* Sends and receives that succeed. A message's bytes are a function of a seed. */
#include <criterion/criterion.h>

#include "support/buffer.h"
#include "support/job.h"

TestSuite(sends, .timeout = 120);

#define BYTE HCCL_DATA_TYPE_UINT8

enum { SHORT = 100, LONG = 300001, HUGE = 5000003 };

static char byte_of(int seed, size_t index)
{
    return (char)(((uint32_t)index + seed * 7919U) * 2654435761U >> 24);
}

static struct checked_buffer blank(size_t bytes, int seed)
{
    return buffer_make(seed % 2 ? MEMORY_DEVICE : MEMORY_MALLOC, bytes, seed % 3);
}

static struct checked_buffer message(size_t bytes, int seed)
{
    struct checked_buffer buffer = blank(bytes, seed);

    for (size_t i = 0; i < bytes; i++)
        buffer.data[i] = byte_of(seed, i);
    return buffer;
}

static void check_and_free(struct checked_buffer *buffer, int seed)
{
    for (size_t i = 0; i < buffer->bytes; i++)
        CHECK_THAT(buffer->data[i] == byte_of(seed, i), "byte %zu of %zu in message %d is wrong", i,
                   buffer->bytes, seed);
    CHECK(buffer_free(buffer));
}

static void post(const struct checked_buffer *buffer, bool sends, int peer, int tag,
                 LcalCommPtr comm, aclrtStream stream)
{
    CHECK_OK((sends ? LcclSend : LcclRecv)(buffer->data, (int64_t)buffer->bytes, BYTE, peer, tag,
                                           comm, stream));
}

/* One end of a message, from start to finish. */
static void transfer(size_t bytes, int seed, bool sends, int peer, int tag, LcalCommPtr comm)
{
    struct checked_buffer buffer = sends ? message(bytes, seed) : blank(bytes, seed / 2);

    post(&buffer, sends, peer, tag, comm, NULL);
    check_and_free(&buffer, seed);
}

static aclrtStream open_stream(void)
{
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    return stream;
}

static void finish(aclrtStream stream)
{
    CHECK_OK(aclrtSynchronizeStream(stream));
    CHECK_OK(aclrtDestroyStream(stream));
}

static int next(const struct rank *self)
{
    return (self->rank + 1) % self->size;
}

static int previous(const struct rank *self)
{
    return (self->rank + self->size - 1) % self->size;
}

static void every_size_arrives(const struct rank *self)
{
    static const size_t sizes[] = {0, 1, 47, 48, 49, 4096, 32768, 32769, 65536, LONG, HUGE};
    LcalCommPtr comm = rank_join(self);
    int seed = 0;

    for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
        for (int turn = 0; turn < 4; turn++, seed++) {
            int from = turn % self->size;

            if (from == self->rank)
                transfer(sizes[i], seed, true, next(self), 0, comm);
            if (from == previous(self))
                transfer(sizes[i], seed, false, from, 0, comm);
        }
    }
    CHECK_OK(LcclCommDestroy(comm));
}
TEST_ON_EACH_BACKEND(sends, every_size_arrives, .size = 3)

/* Far more than a link holds, so the sender has to wait for room. */
static void one_tag_keeps_its_order(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);

    for (int seed = 0; seed < 600; seed++)
        if (self->rank != 1)
            transfer(seed % 50 ? seed * 7 : LONG, seed, !self->rank, 2 - self->rank, 5, comm);
    CHECK_OK(LcclCommDestroy(comm));
}
TEST_ON_EACH_BACKEND(sends, one_tag_keeps_its_order, .size = 3)

static void one_tag_keeps_its_order_across_streams(const struct rank *self)
{
    enum { MESSAGES = 24 };
    LcalCommPtr comm = rank_join(self);
    aclrtStream streams[] = {open_stream(), open_stream(), open_stream()};
    struct checked_buffer buffers[MESSAGES];
    bool sends = self->rank == 0;

    for (int i = 0; i < MESSAGES; i++)
        buffers[i] = (sends ? message : blank)(i % 5 ? SHORT : LONG, i);
    for (int i = 0; i < MESSAGES; i++)
        post(&buffers[i], sends, !self->rank, 0, comm, streams[(sends ? i : i / 2) % 3]);
    for (int i = 0; i < 3; i++)
        finish(streams[i]);
    for (int i = 0; i < MESSAGES; i++)
        check_and_free(&buffers[i], i);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(sends, one_tag_keeps_its_order_across_streams_on_shm)
{
    cr_assert(job_run(one_tag_keeps_its_order_across_streams, (struct job){2, JOB_WINDOW}));
}

Test(sends, one_tag_keeps_its_order_across_streams_on_fabric)
{
    cr_assert(job_run(one_tag_keeps_its_order_across_streams, (struct job){2, JOB_FABRIC}));
}

/* The order of submission holds even where a group sorts its entries by stream. */
JOB_TEST(sends, one_tag_keeps_its_order_across_a_groups_streams, .size = 2)
{
    enum { MESSAGES = 6 };
    LcalCommPtr comm = rank_join(self);
    aclrtStream streams[] = {NULL, open_stream(), open_stream()};
    struct checked_buffer buffers[MESSAGES];

    CHECK_OK(LcclGroupStart());
    for (int i = 0; i < MESSAGES; i++) {
        buffers[i] = (self->rank ? blank : message)(SHORT, i);
        post(&buffers[i], !self->rank, !self->rank, 0, comm, self->rank ? NULL : streams[i % 3]);
    }
    CHECK_OK(LcclGroupEnd());
    finish(streams[1]);
    finish(streams[2]);
    for (int i = 0; i < MESSAGES; i++)
        check_and_free(&buffers[i], i);
    CHECK_OK(LcclCommDestroy(comm));
}

static void tags_may_be_received_in_any_order(const struct rank *self)
{
    enum { TAGS = 40 };
    LcalCommPtr comm = rank_join(self);
    aclrtStream stream = open_stream();
    struct checked_buffer sent[TAGS];

    CHECK_OK(LcclGroupStart());
    for (int tag = 0; tag < TAGS; tag++) {
        sent[tag] = message(tag % 8 ? SHORT * tag : LONG, tag);
        post(&sent[tag], true, next(self), INT32_MAX - tag, comm, stream);
    }
    CHECK_OK(LcclGroupEnd());
    for (int tag = TAGS - 1; tag >= 0; tag--)
        transfer(sent[tag].bytes, tag, false, previous(self), INT32_MAX - tag, comm);
    finish(stream);
    for (int tag = 0; tag < TAGS; tag++)
        check_and_free(&sent[tag], tag);
    CHECK_OK(LcclCommDestroy(comm));
}
TEST_ON_EACH_BACKEND(sends, tags_may_be_received_in_any_order, .size = 3)

Test(sends, tags_may_be_received_in_any_order_on_one_rank)
{
    cr_assert(job_run(tags_may_be_received_in_any_order, (struct job){1, JOB_WINDOW}));
}

static void a_receive_from_any_peer_names_the_sender(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    int heard[3] = {0};

    for (int i = 0; i < 4 && self->rank; i++)
        transfer(i < 2 ? SHORT : LONG, 10 * self->rank + i, true, 0, i / 2, comm);
    for (int i = 0; i < 8 && !self->rank; i++) {
        struct checked_buffer buffer = blank(i < 4 ? SHORT : LONG, i);
        int sender = -1;

        CHECK_OK(LcclRecvFrom(buffer.data, buffer.bytes, BYTE, LCCL_ANY_PEER, i / 4, &sender, comm,
                              NULL));
        CHECK(sender == 1 || sender == 2);
        check_and_free(&buffer, 10 * sender + heard[sender]++);
    }
    CHECK_OK(LcclCommDestroy(comm));
}
TEST_ON_EACH_BACKEND(sends, a_receive_from_any_peer_names_the_sender, .size = 3)

/* Nested, on two communicators, and with each rank's own messages among them. */
static void a_group_exchanges_around_a_ring(const struct rank *self)
{
    enum { MESSAGES = 12 };
    LcalCommPtr comms[] = {rank_join(self), rank_join(self)};
    aclrtStream stream = open_stream();
    struct checked_buffer sent[MESSAGES], received[MESSAGES];

    for (int round = 0; round < 4; round++) {
        int count = round < 2 ? 1 : MESSAGES;

        CHECK_OK(LcclGroupStart());
        for (int i = 0; i < count; i++) {
            size_t bytes = i % 3 ? SHORT : LONG;
            aclrtStream where = round % 2 ? stream : NULL;

            sent[i] = message(bytes, 100 * self->rank + i);
            received[i] = blank(bytes, round / 2);
            CHECK_OK(LcclGroupStart());
            post(&sent[i], true, i > 8 ? self->rank : next(self), 0, comms[i % 2], where);
            CHECK_OK(LcclGroupEnd());
            post(&received[i], false, i > 8 ? self->rank : previous(self), 0, comms[i % 2], where);
        }
        CHECK_OK(LcclGroupEnd());
        if (round % 2)
            CHECK_OK(aclrtSynchronizeStream(stream));
        for (int i = 0; i < count; i++) {
            check_and_free(&sent[i], 100 * self->rank + i);
            check_and_free(&received[i], 100 * (i > 8 ? self->rank : previous(self)) + i);
        }
    }
    finish(stream);
    CHECK_OK(LcclCommDestroy(comms[0]));
    CHECK_OK(LcclCommDestroy(comms[1]));
}
TEST_ON_EACH_BACKEND(sends, a_group_exchanges_around_a_ring, .size = 3)

Test(sends, a_group_exchanges_around_a_ring_on_two_ranks)
{
    cr_assert(job_run(a_group_exchanges_around_a_ring, (struct job){2, JOB_WINDOW}));
}

static void a_waiting_send_holds_up_only_its_stream(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    aclrtStream stream = open_stream();
    struct checked_buffer waiting = message(HUGE, 1);

    post(&waiting, true, next(self), 1, comm, stream);
    CHECK_OK(LcclBarrier(comm, NULL));
    if (self->rank != 1)
        transfer(LONG, 2, !self->rank, 2 - self->rank, 2, comm);
    if (self->rank != 2)
        transfer(LONG, 3, !self->rank, !self->rank, 2, comm);
    CHECK_OK(LcclBarrier(comm, NULL));
    transfer(HUGE, 1, false, previous(self), 1, comm);
    finish(stream);
    check_and_free(&waiting, 1);
    CHECK_OK(LcclCommDestroy(comm));
}
TEST_ON_EACH_BACKEND(sends, a_waiting_send_holds_up_only_its_stream, .size = 3)

static void sends_run_beside_collectives(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    aclrtStream stream = open_stream();

    for (int round = 0; round < 30; round++) {
        int root = round % self->size;
        size_t bytes = round % 4 ? LONG : SHORT;
        struct checked_buffer shared = (root == self->rank ? message : blank)(LONG, round);
        struct checked_buffer sent = message(bytes, round + 1);
        struct checked_buffer received = blank(bytes, round / 2);

        CHECK_OK(LcclBroadcast(shared.data, LONG, BYTE, root, comm, stream));
        CHECK_OK(LcclBarrier(comm, stream));
        CHECK_OK(LcclGroupStart());
        post(&sent, true, next(self), 0, comm, NULL);
        post(&received, false, previous(self), 0, comm, NULL);
        CHECK_OK(LcclGroupEnd());
        CHECK_OK(aclrtSynchronizeStream(stream));
        check_and_free(&shared, round);
        check_and_free(&sent, round + 1);
        check_and_free(&received, round + 1);
    }
    finish(stream);
    CHECK_OK(LcclCommDestroy(comm));
}
TEST_ON_EACH_BACKEND(sends, sends_run_beside_collectives, .size = 3)
