#include <signal.h>

#include "shmem/symmetric.h"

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
