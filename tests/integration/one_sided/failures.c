#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/handle.h"
#include "comm/comm.h"
#include "integration/one_sided/symmetric.h"
#include "transport/fabric/protocol.h"

TestSuite(failures, .timeout = 300);

static void misuse(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    uint64_t *heap = allocate(comm, 64);
    uint64_t *end = heap + HEAP_BYTES / sizeof(*heap);
    uint64_t local = 0;
    void *mapped;

    CHECK_REFUSED(LcclPut(&local, heap, 8, 1, comm, NULL), "Put: dst");
    CHECK_REFUSED(LcclPut(end - 1, heap, 9, 1, comm, NULL), "outside");
    CHECK_REFUSED(LcclGet(&local, heap - 1, 8, 1, comm, NULL), "Get: src");
    CHECK_REFUSED(LcclGet(&local, heap, INT64_MAX, 1, comm, NULL), "outside");
    CHECK_REFUSED(LcclPut(heap, &local, -1, 1, comm, NULL), "negative");
    CHECK_REFUSED(LcclPut(heap, NULL, 8, 1, comm, NULL), "null");
    CHECK_REFUSED(LcclPut(heap, &local, 8, 2, comm, NULL), "peer is 2");
    CHECK_REFUSED(LcclPut(heap, &local, 8, 1, NULL, NULL), "null");
    CHECK_REFUSED(LcclPut(heap, heap + 1, 16, self->rank, comm, NULL), "overlap");
    CHECK_REFUSED(LcclPutSignal(heap, &local, 8, end, 1, LCAL_SIGNAL_SET, 1, comm, NULL),
                  "the signal");
    CHECK_REFUSED(LcclPutSignal(heap, &local, 8, heap, 1, LCAL_SIGNAL_SET, 1, comm, NULL),
                  "within dst");
    CHECK_REFUSED(LcclPutSignal(heap, &local, 8, heap + 1, 1, 2, 1, comm, NULL), "op is 2");
    CHECK_REFUSED(LcclWaitSignal(&local, LCAL_CMP_NE, 0, comm, NULL), "outside");
    CHECK_REFUSED(LcclWaitSignal((void *)((char *)heap + 4), LCAL_CMP_NE, 0, comm, NULL),
                  "aligned");
    CHECK_REFUSED(LcclWaitSignal(heap, 6, 0, comm, NULL), "compare is 6");
    CHECK_REFUSED(LcalSymPtr(comm, &local, 1, &mapped), "outside");
    CHECK_REFUSED(LcalSymPtr(comm, heap, -1, &mapped), "peer is -1");
    CHECK_REFUSED(LcclQuiet(comm, &local), "stream");
    leave_together(comm);
}

Test(failures, bad_arguments_are_refused_and_the_communicator_stays_usable)
{
    cr_assert(job_run(misuse, (struct job){2}));
}

enum fate { DIES, LEAVES, ABORTS, IDLES, FATES };

static void wait_in_vain(const struct rank *self)
{
    static const int codes[] = {LCAL_ERROR_PEER_LOST, LCAL_ERROR_PEER_LOST, LCAL_ERROR_ABORTED,
                                LCAL_ERROR_TIMEOUT};
    enum fate fate = *(const enum fate *)self->argument;
    LcalCommPtr comm = rank_join(self);
    uint64_t *signal = allocate(comm, sizeof(*signal));

    rank_barrier(self);
    if (self->rank == 0) {
        CHECK_ERROR(LcclWaitSignal(signal, LCAL_CMP_GE, 3, comm, NULL), codes[fate],
                    fate == IDLES ? "is 0, not >= 3" : "rank 1");
        CHECK_ERROR(LcclPut(signal, "x", 1, 1, comm, NULL), codes[fate], "");
        CHECK_ERROR(LcclQuiet(comm, NULL), codes[fate], "");
    } else if (fate == DIES) {
        raise(SIGKILL);
    } else if (fate == ABORTS) {
        CHECK_OK(LcalCommAbort(comm));
    }
    if (fate == IDLES)
        rank_barrier(self);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(failures, a_wait_that_nobody_will_end_fails_with_the_cause)
{
    for (enum job_backend backend = JOB_WINDOW; backend <= JOB_FABRIC; backend++) {
        for (enum fate fate = 0; fate < FATES; fate++) {
            struct job job = {
                2, backend, .victims = 1 << 1, .argument = &fate,
                .environment = ENVIRONMENT(fate == IDLES ? "0:LCCL_TIMEOUT=0.5" : "LCCL_TIMEOUT=")};

            cr_assert(job_run(wait_in_vain, job), "backend %d, fate %d", backend, fate);
        }
    }
}

static void put_in_vain(const struct rank *self)
{
    enum fate fate = *(const enum fate *)self->argument;
    LcalCommPtr comm = rank_join(self);
    char *data = allocate(comm, MIB);
    int code = 0;

    CHECK_OK(LcclPut(data, data, 1, 1, comm, NULL));
    rank_barrier(self);
    if (self->rank == 1 && fate != LEAVES)
        raise(fate == DIES ? SIGKILL : SIGSTOP);
    while (self->rank == 0 && !code)
        code = LcclPut(data, data, MIB, 1, comm, NULL);
    if (self->rank == 0)
        CHECK_ERROR(code, fate == IDLES ? LCAL_ERROR_TIMEOUT : LCAL_ERROR_PEER_LOST, "rank 1");
    CHECK_OK(LcclCommDestroy(comm));
}

Test(failures, a_put_to_a_host_that_is_gone_or_stopped_fails_and_names_it)
{
    static const enum fate fates[] = {DIES, LEAVES, IDLES};

    for (int i = 0; i < COUNT_OF(fates); i++) {
        struct job job = {
            2, JOB_FABRIC, .victims = 1 << 1, .argument = &fates[i],
            .environment = ENVIRONMENT(fates[i] == IDLES ? "0:LCCL_TIMEOUT=0.5" : "LCCL_TIMEOUT=")};

        cr_assert(job_run(put_in_vain, job), "fate %d", fates[i]);
    }
}

struct long_get {
    LcalCommPtr comm;
    char *heap;
    char *copy;
};

enum { LONG_GET_BYTES = 64 << 20 };

static void *get_much(void *argument)
{
    const struct long_get *get = argument;
    int code = LcclGet(get->copy, get->heap, LONG_GET_BYTES, 0, get->comm, NULL);

    CHECK(code == 0 || code == LCAL_ERROR_ABORTED);
    return NULL;
}

JOB_TEST(failures, another_thread_may_abort_and_destroy_during_a_long_copy, .size = 1)
{
    struct long_get get = {rank_join(self), .copy = calloc(1, LONG_GET_BYTES)};
    pthread_t thread;

    get.heap = allocate(get.comm, LONG_GET_BYTES);
    *get.heap = 1;
    CHECK(get.copy && pthread_create(&thread, NULL, get_much, &get) == 0);
    while (!*(volatile char *)get.copy)
        sched_yield();
    CHECK_OK(LcalCommAbort(get.comm));
    CHECK_OK(LcclCommDestroy(get.comm));
    pthread_join(thread, NULL);
    free(get.copy);
}

/* The fabric takes its buffers from aligned_alloc, which the linker sends here. */
static atomic_bool buffers_are_scarce;

void *__real_aligned_alloc(size_t alignment, size_t bytes);

void *__wrap_aligned_alloc(size_t alignment, size_t bytes)
{
    return buffers_are_scarce ? NULL : __real_aligned_alloc(alignment, bytes);
}

/* The argument is the rank whose fabric fails. */
static void signal_without_buffers(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    uint64_t *signal = allocate(comm, 2 * sizeof(*signal));
    struct comm *inside = handle_find(HANDLE_COMM, comm);
    struct fabric *fabric = inside->transport.fabric;
    bool fails = self->rank == *(const int *)self->argument;

    if (self->rank == 0 && fails) /* with the key in hand, the next put fails as it starts */
        CHECK_OK(LcclPut(signal + 1, "x", 1, 1, comm, NULL));
    rank_barrier(self);
    if (fails) {
        pthread_mutex_lock(fabric->lock);
        buffers_are_scarce = true;
        while (fabric_take(fabric, 0))
            continue;
        pthread_mutex_unlock(fabric->lock);
    }
    rank_barrier(self);
    CHECK_ERROR(self->rank
                    ? LcclWaitSignal(signal, LCAL_CMP_EQ, 1, comm, NULL)
                    : LcclPutSignal(signal + 1, "x", 1, signal, 1, LCAL_SIGNAL_SET, 1, comm, NULL),
                LCAL_ERROR_OUT_OF_MEMORY, "cannot get a buffer");
    rank_barrier(self);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(failures, a_fabric_that_fails_at_either_end_of_a_put_fails_both)
{
    for (int rank = 0; rank < 2; rank++)
        cr_assert(job_run(signal_without_buffers, (struct job){2, JOB_FABRIC, .argument = &rank}),
                  "rank %d", rank);
}
