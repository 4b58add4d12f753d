#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "integration/one_sided/symmetric.h"
#include "support/strict_provider.h"

TestSuite(transfers, .timeout = 300);

#define LONGEST (9 * MIB + 5) /* more than one piece, on any path */

static uint8_t pattern(int rank, size_t bytes, size_t index)
{
    return (index * 2654435761U >> 13) + rank * 31 + bytes;
}

/* Backwards, since the end of the data is the last to arrive. */
static void check_pattern(const uint8_t *data, int rank, size_t bytes)
{
    for (size_t i = bytes; i-- > 0;)
        CHECK_THAT(data[i] == pattern(rank, bytes, i), "byte %zu of %zu is wrong", i, bytes);
    CHECK(data[-1] == 0 && data[bytes] == 0);
}

static void pass_round(const struct rank *self, LcalCommPtr comm, aclrtStream stream, size_t bytes)
{
    int next = (self->rank + 1) % self->size;
    int previous = (self->rank + self->size - 1) % self->size;
    uint64_t *signal = allocate(comm, sizeof(*signal));
    uint8_t *signalled = (uint8_t *)allocate(comm, bytes + 4) + 3;
    uint8_t *plain = (uint8_t *)allocate(comm, bytes + 2) + 1;
    uint8_t *local = calloc(1, bytes + 2);

    CHECK(local);
    for (size_t i = 0; i < bytes; i++)
        local[1 + i] = pattern(self->rank, bytes, i);
    CHECK_OK(
        LcclPutSignal(signalled, local + 1, bytes, signal, 7, LCAL_SIGNAL_SET, next, comm, stream));
    CHECK_OK(LcclWaitSignal(signal, LCAL_CMP_EQ, 7, comm, stream));
    CHECK_OK(aclrtSynchronizeStream(stream));
    check_pattern(signalled, previous, bytes);

    CHECK_OK(LcclPut(plain, local + 1, bytes, next, comm, stream));
    CHECK_OK(LcclBarrier(comm, stream));
    CHECK_OK(LcclGet(local + 1, plain, bytes, self->rank, comm, stream));
    CHECK_OK(aclrtSynchronizeStream(stream));
    check_pattern(local + 1, previous, bytes);

    CHECK_OK(LcclGet(local + 1, plain, bytes, next, comm, stream));
    CHECK_OK(aclrtSynchronizeStream(stream));
    check_pattern(local + 1, self->rank, bytes);
    free(local);
}

static void pass_every_size(const struct rank *self)
{
    static const size_t sizes[] = {0, 1, 8, 63, 4097, 70001, LONGEST};
    LcalCommPtr whole = rank_join(self);
    LcalCommPtr comm = whole;
    aclrtStream stream;

    if (self->argument) {
        CHECK_OK(LcalCommSplit(whole, 0, 0, &comm));
        CHECK_OK(LcclCommDestroy(whole));
    }
    CHECK_OK(aclrtCreateStream(&stream));
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        pass_round(self, comm, NULL, sizes[i]);
        pass_round(self, comm, stream, sizes[i]);
    }
    CHECK_OK(aclrtDestroyStream(stream));
    leave_together(comm);
}

Test(transfers, data_arrives_whole_and_before_its_signal)
{
    cr_assert(job_run(pass_every_size, (struct job){1}));
    for (enum job_backend backend = 0; backend < JOB_BACKENDS; backend++)
        cr_assert(job_run(pass_every_size, (struct job){3, backend}), "backend %d", backend);
}

Test(transfers, so_it_does_in_a_part_of_a_split_on_the_fabric)
{
    cr_assert(job_run(pass_every_size, (struct job){3, JOB_FABRIC, .argument = "split"}));
}

/* The target watches with bare loads, so only the library's own thread can let the data in. */
static void reach_idle_target(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    uint64_t *signal = allocate(comm, sizeof(*signal));
    uint8_t *data = (uint8_t *)allocate(comm, LONGEST + 2) + 1;

    if (self->rank == 0) {
        for (size_t i = 0; i < LONGEST; i++)
            data[i] = pattern(0, LONGEST, i);
        CHECK_OK(LcclPutSignal(data, data, LONGEST, signal, 1, LCAL_SIGNAL_ADD, 1, comm, NULL));
        memset(data, 0, LONGEST);
        CHECK_OK(LcclGet(data, data, LONGEST, 1, comm, NULL));
        CHECK_OK(LcclPut(data - 1, &(uint8_t){0}, 1, 1, comm, NULL));
        CHECK_OK(LcclQuiet(comm, NULL));
    }
    while (self->rank == 1 && !atomic_load((_Atomic uint64_t *)signal))
        sched_yield();
    check_pattern(data, 0, LONGEST);
    rank_barrier(self);
    leave_together(comm);
}

static void try_provider(const char *provider)
{
    setenv("FI_PROVIDER", provider, true);
    for (int registers = 0; registers < 2; registers++) {
        provider_demands_registration = registers;
        cr_assert(job_run(reach_idle_target, (struct job){2, JOB_FABRIC}));
    }
}

Test(transfers, the_target_makes_no_call_on_net)
{
    try_provider("net");
}

Test(transfers, the_target_makes_no_call_on_rxm)
{
    try_provider("tcp;ofi_rxm");
}

static void add_from_all(const struct rank *self)
{
    enum { ADDS = 200 };
    LcalCommPtr comm = rank_join(self);
    uint64_t *signal = allocate(comm, sizeof(*signal));

    for (int i = 0; i < ADDS; i++)
        CHECK_OK(
            LcclPutSignal(NULL, NULL, 0, signal, self->rank + 1, LCAL_SIGNAL_ADD, 0, comm, NULL));
    CHECK_OK(LcclBarrier(comm, NULL));
    CHECK(*signal == (self->rank ? 0 : ADDS * (1 + 2 + 3 + 4)));
    leave_together(comm);
}

Test(transfers, additions_from_this_host_and_others_all_count)
{
    cr_assert(job_run(add_from_all, (struct job){4, JOB_MIXED}));
}

/* If a get could pass the put before it, both ranks could miss each other's latest step. */
JOB_TEST(transfers, a_get_does_not_pass_an_earlier_put, .size = 2)
{
    enum { STEPS = 1000000 };
    LcalCommPtr comm = rank_join(self);
    uint64_t *step = allocate(comm, sizeof(*step));
    uint64_t *seen = allocate(comm, (STEPS + 1) * sizeof(*seen));
    const uint64_t *others;

    CHECK_OK(LcalSymPtr(comm, seen, !self->rank, (void **)&others));
    for (uint64_t own = 1; own <= STEPS; own++) {
        CHECK_OK(LcclPutSignal(NULL, NULL, 0, step, own, LCAL_SIGNAL_SET, !self->rank, comm, NULL));
        CHECK_OK(LcclGet(&seen[own], step, sizeof(*step), self->rank, comm, NULL));
    }
    CHECK_OK(LcclBarrier(comm, NULL));
    for (uint64_t own = 1; own <= STEPS; own++)
        CHECK_THAT(seen[own] == STEPS || others[seen[own] + 1] >= own,
                   "step %d and the other's step %d missed each other", (int)own,
                   (int)seen[own] + 1);
    leave_together(comm);
}

static void compare_every_way(const struct rank *self)
{
    static const bool holds[][3] = {
        [LCAL_CMP_EQ] = {0, 1, 0}, [LCAL_CMP_NE] = {1, 0, 1}, [LCAL_CMP_GT] = {0, 0, 1},
        [LCAL_CMP_GE] = {0, 1, 1}, [LCAL_CMP_LT] = {1, 0, 0}, [LCAL_CMP_LE] = {1, 1, 0},
    };
    static const uint64_t values[] = {4, 5, UINT64_MAX};
    LcalCommPtr comm = rank_join(self);
    uint64_t *signal = allocate(comm, sizeof(*signal));
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    for (LcalCompare compare = LCAL_CMP_EQ; compare <= LCAL_CMP_LE; compare++) {
        for (int i = 0; i < COUNT_OF(values); i++) {
            int releasing = holds[compare][0] ? 0 : holds[compare][1] ? 1 : 2;

            *signal = values[i];
            CHECK_OK(LcclWaitSignal(signal, compare, 5, comm, stream));
            int code = aclrtSynchronizeStreamWithTimeout(stream, holds[compare][i] ? 30000 : 5);
            CHECK(code == (holds[compare][i] ? 0 : ACL_ERROR_RT_STREAM_SYNC_TIMEOUT));
            CHECK_OK(LcclPutSignal(NULL, NULL, 0, signal, values[releasing], LCAL_SIGNAL_SET, 0,
                                   comm, NULL));
            CHECK_OK(aclrtSynchronizeStream(stream));
        }
    }
    CHECK_OK(aclrtDestroyStream(stream));
    leave_together(comm);
}

Test(transfers, a_wait_ends_exactly_when_its_unsigned_comparison_holds)
{
    cr_assert(job_run(compare_every_way, (struct job){1}));
}

static void touch_one_byte(const struct rank *self)
{
    static unsigned char resident[HEAP_BYTES / (4 * KIB)];
    LcalCommPtr comm = rank_join(self);
    char *heap = allocate(comm, HEAP_BYTES);
    size_t pages = 0;

    CHECK_OK(LcclPut(heap + HEAP_BYTES - 1, "x", 1, !self->rank, comm, NULL));
    CHECK_OK(LcclBarrier(comm, NULL));
    CHECK(heap[HEAP_BYTES - 1] == 'x');
    CHECK(mincore(heap, HEAP_BYTES, resident) == 0);
    for (size_t i = 0; i < sizeof(resident); i++)
        pages += resident[i] & 1;
    CHECK_THAT(pages * getpagesize() <= 2 * MIB, "%zu pages are resident", pages);
    leave_together(comm);
}

Test(transfers, the_untouched_heap_costs_no_memory)
{
    cr_assert(job_run(touch_one_byte, (struct job){2, JOB_FABRIC}));
}
