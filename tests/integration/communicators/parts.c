/* The parts of a split share threads, sockets and an endpoint, but not their failures. */
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "lcal_shmem.h"
#include "support/faults.h"

TestSuite(parts, .timeout = TEST_SECONDS);

enum { RANKS = 4 };

static LcalCommPtr split(LcalCommPtr comm, int colour, int key)
{
    LcalCommPtr part;

    CHECK_OK(LcalCommSplit(comm, colour, key, &part));
    return part;
}

static void two_hundred_need_few_threads_and_descriptors(const struct rank *self)
{
    enum { PARTS = 200, MAX_THREADS = 2, MAX_DESCRIPTORS = 40 };
    LcalCommPtr comm = faults_join(self);
    LcalCommPtr parts[PARTS];
    struct holdings before = faults_holdings();

    for (int i = 0; i < PARTS; i++) {
        parts[i] = split(i % 3 ? comm : i ? parts[i - 1] : comm, 0, (self->rank + i) % RANKS);
        CHECK_OK(faults_sum(parts[i], i % 50 ? SMALL : LARGE));
    }
    struct holdings after = faults_holdings();
    CHECK(after.threads <= before.threads + MAX_THREADS);
    CHECK(after.descriptors <= before.descriptors + MAX_DESCRIPTORS);
    CHECK_OK(LcclCommDestroy(comm));
    for (int i = 0; i < PARTS; i++) {
        CHECK_OK(faults_sum(parts[i], SMALL));
        CHECK_OK(LcclCommDestroy(parts[i]));
    }
    CHECK(faults_holdings().descriptors < before.descriptors);
}
TEST_ON_EACH_BACKEND(parts, two_hundred_need_few_threads_and_descriptors, .size = RANKS)

static void *abort_soon(void *comm)
{
    clock_sleep(5 * MILLISECOND);
    CHECK_OK(LcalCommAbort(comm));
    return NULL;
}

/* A late write or read of the unmapped buffer would crash, or break the shared connection. */
static void abort_amid_long_messages(const struct rank *self, LcalCommPtr comm, int aborter)
{
    size_t bytes = 8 * MIB;
    char *buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_t thread = 0;
    int code;

    CHECK(buffer != MAP_FAILED);
    rank_barrier(self);
    if (self->rank == aborter)
        CHECK(pthread_create(&thread, NULL, abort_soon, comm) == 0);
    do
        code = LcclAllGather(buffer + self->rank * (bytes / RANKS), buffer, bytes / RANKS,
                             HCCL_DATA_TYPE_INT8, comm, NULL);
    while (!code);
    CHECK_BLAME(code, LCAL_ERROR_ABORTED, self, aborter);
    CHECK(mprotect(buffer, bytes, PROT_NONE) == 0);
    if (self->rank == aborter)
        pthread_join(thread, NULL);
    CHECK_OK(LcclCommDestroy(comm));
}

static void an_abort_amid_long_messages_spares_the_others(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    LcalCommPtr sibling = split(comm, 0, -self->rank);

    for (int round = 0; round < 2 * RANKS; round++) {
        abort_amid_long_messages(self, split(comm, 0, 0), round % RANKS);
        CHECK_OK(faults_sum(sibling, LARGE));
        CHECK_OK(faults_sum(comm, SMALL));
    }
    abort_amid_long_messages(self, comm, 1);
    LcalCommPtr later = split(sibling, self->rank % 2, 0);
    CHECK_OK(faults_sum(later, LARGE));
    CHECK_OK(faults_sum(sibling, LARGE));
    CHECK_OK(LcclCommDestroy(later));
    CHECK_OK(LcclCommDestroy(sibling));
}
TEST_ON_EACH_BACKEND(parts, an_abort_amid_long_messages_spares_the_others, .size = RANKS)

/* Its parts' sends can neither arrive nor be taken back from the provider. */
static void outlast_a_stopped_rank(const struct rank *self)
{
    enum { PARTS = 100, BYTES = 4 << 20 };
    static char data[BYTES];
    LcalCommPtr comm = faults_join(self);
    LcalCommPtr pair = split(comm, self->rank == 2 ? -1 : 0, 0);
    LcalCommPtr parts[PARTS];
    void *targets[PARTS];
    aclrtStream stream;

    for (int i = 0; i < PARTS; i++) {
        parts[i] = split(comm, self->rank == 1 ? -1 : 0, 0);
        if (parts[i])
            CHECK_OK(LcalSymMalloc(parts[i], BYTES, &targets[i]));
    }
    rank_barrier(self);
    if (self->rank == 2)
        raise(SIGSTOP);
    faults_await_stop(self, 2);
    CHECK_OK(aclrtCreateStream(&stream));
    for (int i = 0; i < PARTS; i++) {
        if (self->rank == 0) {
            CHECK_OK(LcclPut(targets[i], data, BYTES, 1, parts[i], stream));
            aclrtSynchronizeStreamWithTimeout(stream, 2);
            CHECK_OK(LcalCommAbort(parts[i]));
            aclrtSynchronizeStream(stream);
            LcclCommDestroy(parts[i]);
        }
        CHECK_OK(faults_sum(pair, SMALL));
    }
    CHECK_THAT(mallinfo2().uordblks < 100 * MIB || getenv("FI_PROVIDER"), "the sends pile up");
    CHECK_OK(LcclCommDestroy(pair));
}

Test(parts, those_that_end_while_their_peer_is_stopped_hold_up_no_other)
{
    struct job job = {3, JOB_FABRIC, .victims = RANK_BIT(2), .seconds = 100};

    job.environment = ENVIRONMENT("LCCL_DEBUG=none", "FI_PROVIDER=tcp;ofi_rxm");
    cr_assert(job_run(outlast_a_stopped_rank, job));
    job.environment = ENVIRONMENT("LCCL_DEBUG=none");
    cr_assert(job_run(outlast_a_stopped_rank, job));
}

/* Rank 3 is not in `without`, and has left `left` in good order. */
static void a_death_fails_only_those_that_the_rank_was_in(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    LcalCommPtr with = split(comm, 0, 0);
    LcalCommPtr without = split(comm, self->rank == 3 ? -1 : 0, 0);
    LcalCommPtr left = split(comm, 0, 0);
    LcalCommPtr survivors;

    CHECK_OK(faults_sum(with, LARGE));
    rank_barrier(self);
    if (self->rank == 3) {
        CHECK_OK(LcclCommDestroy(left));
        raise(SIGKILL);
    }
    CHECK_BLAME(faults_sum(with, LARGE), LCAL_ERROR_PEER_LOST, self, 3);
    CHECK_BLAME(faults_sum(comm, SMALL), LCAL_ERROR_PEER_LOST, self, 3);
    CHECK_OK(faults_sum(without, LARGE));
    CHECK_OK(faults_async_error(left));
    CHECK_OK(LcalCommShrink(with, &survivors));
    CHECK_OK(faults_sum(survivors, LARGE));
    CHECK_OK(faults_sum(without, LARGE));
    CHECK_OK(LcclCommDestroy(survivors));
    CHECK_OK(LcclCommDestroy(without));
    CHECK_OK(LcclCommDestroy(left));
    LcclCommDestroy(with);
    LcclCommDestroy(comm);
}
TEST_ON_EACH_BACKEND(parts, a_death_fails_only_those_that_the_rank_was_in, .size = RANKS,
                     .victims = RANK_BIT(3))

/* In the parent, ranks 0 and 3 of 6 are no control peers. */
JOB_TEST(parts, a_death_is_seen_over_a_connection_that_the_parent_never_had, 6,
         .victims = RANK_BIT(3))
{
    LcalCommPtr comm = rank_join(self);
    LcalCommPtr pair = split(comm, self->rank % 3, 0);

    CHECK_OK(LcclCommDestroy(comm));
    rank_barrier(self);
    if (self->rank == 3)
        raise(SIGKILL);
    if (self->rank == 0)
        AWAIT(faults_async_error(pair) == LCAL_ERROR_PEER_LOST);
    else
        CHECK_OK(faults_sum(pair, SMALL));
    LcclCommDestroy(pair);
}

static void a_wait_for_a_rank_that_left_only_this_part_ends(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    LcalCommPtr part = split(comm, 0, 0);
    char byte;

    if (self->rank == 0)
        CHECK_ERROR(LcclRecv(&byte, 1, HCCL_DATA_TYPE_INT8, 3, 0, part, NULL), LCAL_ERROR_PEER_LOST,
                    "rank 3");
    LcclCommDestroy(part);
    CHECK_OK(faults_sum(comm, SMALL));
    CHECK_OK(LcclCommDestroy(comm));
}
TEST_ON_EACH_BACKEND(parts, a_wait_for_a_rank_that_left_only_this_part_ends, .size = 6)

static void *split_again_and_again(void *comm)
{
    for (int round = 0; round < 20; round++) {
        LcalCommPtr part = split(comm, 0, 0);

        CHECK_OK(faults_sum(part, round % 5 ? SMALL : LARGE));
        CHECK_OK(LcclCommDestroy(part));
    }
    return NULL;
}

static void threads_split_their_own_parts_at_once(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    LcalCommPtr other = split(comm, 0, -self->rank);
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, split_again_and_again, other) == 0);
    split_again_and_again(comm);
    pthread_join(thread, NULL);
    CHECK_OK(LcclCommDestroy(comm));
    CHECK_OK(LcclCommDestroy(other));
}
TEST_ON_EACH_BACKEND(parts, threads_split_their_own_parts_at_once, .size = RANKS)

JOB_TEST(parts, communicators_from_separate_inits_share_the_control_thread, 2)
{
    LcalCommPtr comms[8] = {rank_join(self)};
    int threads = faults_holdings().threads;

    for (int i = 1; i < COUNT_OF(comms); i++)
        comms[i] = rank_join(self);
    CHECK(faults_holdings().threads == threads);
    for (int i = 0; i < COUNT_OF(comms); i++)
        CHECK_OK(LcclCommDestroy(comms[i]));
    CHECK(faults_holdings().threads == threads - 1);
}
