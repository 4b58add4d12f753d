#include "integration/one_sided/symmetric.h"

TestSuite(heap, .timeout = 300);

static void allocate_and_free(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    char *first = allocate(comm, 1);
    char *second = allocate(comm, 100);
    char *rest = allocate(comm, HEAP_BYTES - 192);
    void *block;

    CHECK(second == first + 64 && rest == second + 128 && !allocate(comm, 0));
    CHECK_ERROR(LcalSymMalloc(comm, 1, &block), LCAL_ERROR_OUT_OF_MEMORY, "heap of 209715200");
    CHECK_ERROR(LcalSymMalloc(comm, SIZE_MAX, &block), LCAL_ERROR_OUT_OF_MEMORY, "do not fit");
    CHECK_ERROR(LcalSymMalloc(comm, self->rank == 2 ? 9 : 8, &block), LCAL_ERROR_MISMATCH,
                "9 bytes");
    CHECK(!block && strstr(LcalGetLastError(), "rank 2"));
    CHECK_ERROR(LcalSymFree(comm, self->rank ? first : second), LCAL_ERROR_MISMATCH, "offset 64");
    CHECK_REFUSED(LcalSymFree(comm, second + 1), "not a live block");
    CHECK_OK(LcalSymFree(comm, NULL));
    CHECK_OK(LcalSymFree(comm, second));
    CHECK_REFUSED(LcalSymFree(comm, second), "not a live block");
    CHECK_OK(LcalSymFree(comm, first));
    CHECK(allocate(comm, 192) == first);
    leave_together(comm);
}

Test(heap, gaps_are_used_again_and_ranks_must_agree)
{
    cr_assert(job_run(allocate_and_free, (struct job){3, JOB_MIXED}));
}

JOB_TEST(heap, a_window_of_an_odd_size_yields_no_block_past_its_end, .size = 1)
{
    LcalCommConfig config = LCAL_COMM_CONFIG_INIT;
    LcalUniqueId id = rank_share_id(self, 0);
    LcalCommPtr comm;
    void *block;

    config.id = &id;
    config.windowBytes = 100;
    CHECK_OK(LcalCommInitRankConfig(1, 0, &config, &comm));
    allocate(comm, 100);
    CHECK_ERROR(LcalSymMalloc(comm, 1, &block), LCAL_ERROR_OUT_OF_MEMORY, "heap of 100 bytes");
    leave_together(comm);
}

static void follow_pointers(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    LcalCommPtr other = rank_join(self);
    int *own = allocate(comm, sizeof(int));
    const int *others = allocate(other, sizeof(int));

    *own = 100 + self->rank;
    CHECK_OK(LcclBarrier(comm, NULL));
    for (int peer = 0; peer < self->size; peer++) {
        void *mapped;

        CHECK_OK(LcalSymPtr(comm, own, peer, &mapped));
        CHECK(peer / 2 == self->rank / 2 ? *(int *)mapped == 100 + peer : !mapped);
    }
    CHECK(*others == 0);
    CHECK_REFUSED(LcclPut(own, others, sizeof(int), 0, other, NULL), "outside");
    leave_together(other);
    leave_together(comm);
}

Test(heap, pointers_reach_this_host_and_each_communicator_has_its_own_heap)
{
    cr_assert(job_run(follow_pointers, (struct job){3, JOB_MIXED}));
}

static void drive_all(const struct rank *self)
{
    LcalCommPtr comms[2];
    uint64_t *words[2];

    (void)self;
    CHECK_OK(LcalCommInitAll(2, (int32_t[]){0, 1}, comms));
    for (int rank = 0; rank < 2; rank++) {
        words[rank] = allocate(comms[rank], 2 * sizeof(uint64_t));
        CHECK_OK(LcclPutSignal(words[rank] + 1, "1234567", 8, words[rank], 1, LCAL_SIGNAL_SET,
                               !rank, comms[rank], NULL));
        CHECK_OK(LcclWaitSignal(words[rank], LCAL_CMP_EQ, 1, comms[rank], NULL));
    }
    CHECK_OK(aclrtSynchronizeStream(NULL));
    for (int rank = 0; rank < 2; rank++) {
        CHECK(strcmp((char *)(words[rank] + 1), "1234567") == 0);
        allocate(comms[rank], 8 + rank);
    }
    CHECK(aclrtSynchronizeStream(NULL) != 0 && strstr(LcalGetLastError(), "9 bytes"));
    for (int rank = 0; rank < 2; rank++)
        CHECK_OK(LcclCommDestroy(comms[rank]));
}

Test(heap, one_thread_can_drive_every_handle_of_init_all)
{
    cr_assert(job_run(drive_all, (struct job){1}));
}

static void look_up(const struct rank *self)
{
    static char context[LCAL_MAX_CONTEXT_BYTES + 1];
    LcalCommPtr comm = rank_join(self);
    LcalKernelInfo info;
    int id;

    CHECK_OK(LcalCommGetId(comm, &id));
    CHECK_OK(LcalKernelGetInfo(id, &info));
    CHECK(info.comm == comm && info.rank == self->rank && info.rankSize == self->size);
    CHECK(info.heap == allocate(comm, 1) && info.heapBytes == HEAP_BYTES && !info.context);

    context[LCAL_MAX_CONTEXT_BYTES - 1] = 'x';
    CHECK_OK(LcalCommSetContext(comm, context, LCAL_MAX_CONTEXT_BYTES));
    context[LCAL_MAX_CONTEXT_BYTES - 1] = 'y';
    CHECK_REFUSED(LcalCommSetContext(comm, context, sizeof(context)), "65536");
    CHECK_REFUSED(LcalCommSetContext(comm, NULL, 1), "null");
    CHECK_OK(LcalKernelGetInfo(id, &info));
    CHECK(info.contextBytes == LCAL_MAX_CONTEXT_BYTES);
    CHECK(((const char *)info.context)[LCAL_MAX_CONTEXT_BYTES - 1] == 'x');

    leave_together(comm);
    CHECK_ERROR(LcalKernelGetInfo(id, &info), LCAL_ERROR_NOT_FOUND, "LcalCommGetId");
    CHECK_ERROR(LcalKernelGetInfo(-1, &info), LCAL_ERROR_NOT_FOUND, "-1");
}

Test(heap, an_id_leads_to_the_rank_the_heap_and_a_copy_of_the_context)
{
    cr_assert(job_run(look_up, (struct job){2}));
}
