/* Memory that the program frees, or leaves to a forked child, while a job uses it. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "lcal_shmem.h"
#include "support/faults.h"

TestSuite(freed_memory, .timeout = TEST_SECONDS);

static int32_t *new_filled(bool on_host, int count, int32_t value)
{
    size_t bytes = count * sizeof(int32_t);
    int32_t *values;

    CHECK_OK(on_host ? aclrtMallocHost((void **)&values, bytes)
                     : aclrtMalloc((void **)&values, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    for (int index = 0; index < count; index++)
        values[index] = value;
    return values;
}

static void release(bool on_host, void *memory)
{
    CHECK_OK(on_host ? aclrtFreeHost(memory) : aclrtFree(memory));
}

static void wait_until_open(void *open)
{
    AWAIT(*(atomic_bool *)open);
}

static void sum_what_is_freed(const struct rank *self, LcalCommPtr comm, bool on_host, int count)
{
    int32_t *input = new_filled(on_host, count, self->rank + 1);
    int32_t *sums = new_filled(on_host, count, 0);
    atomic_bool open = false;
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    CHECK_OK(aclrtLaunchHostFunc(stream, wait_until_open, (void *)&open));
    CHECK_OK(
        LcclAllReduce(input, sums, count, HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM, comm, stream));
    release(on_host, input);

    int32_t *successor = new_filled(on_host, count, -1);
    open = true;
    CHECK_OK(aclrtDestroyStream(stream));
    for (int index = 0; index < count; index++)
        CHECK(sums[index] == self->size * (self->size + 1) / 2);
    release(on_host, successor);
    release(on_host, sums);
}

static void an_input_lasts_until_its_queued_call_has_ended(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);

    for (int on_host = 0; on_host < 2; on_host++) {
        sum_what_is_freed(self, comm, on_host, SMALL);
        sum_what_is_freed(self, comm, on_host, LARGE);
    }
    CHECK_OK(LcclCommDestroy(comm));
}

TEST_ON_EACH_BACKEND(freed_memory, an_input_lasts_until_its_queued_call_has_ended, .size = 3)

static void exchange_what_is_freed(const struct rank *self, LcalCommPtr comm, bool on_host,
                                   aclrtStream stream)
{
    static int32_t received[KIB];
    int32_t *sent = new_filled(on_host, KIB, 2);

    CHECK_OK(LcclGroupStart());
    CHECK_OK(LcclGroupStart());
    CHECK_OK(LcclSend(sent, KIB, HCCL_DATA_TYPE_INT32, !self->rank, 0, comm, stream));
    CHECK_OK(LcclRecv(received, KIB, HCCL_DATA_TYPE_INT32, !self->rank, 0, comm, stream));
    release(on_host, sent);
    CHECK((on_host ? aclrtFreeHost : aclrtFree)(sent) == ACL_ERROR_INVALID_PARAM);
    CHECK_OK(LcclGroupEnd());

    int32_t *successor = new_filled(on_host, KIB, -1);
    CHECK_OK(LcclGroupEnd());
    CHECK_OK(aclrtSynchronizeStream(stream));
    for (size_t index = 0; index < KIB; index++)
        CHECK(received[index] == 2);
    release(on_host, successor);
}

JOB_TEST(freed_memory, a_free_inside_a_group_waits_for_the_groups_work, .size = 2)
{
    LcalCommPtr comm = rank_join(self);
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    for (int on_host = 0; on_host < 2; on_host++) {
        exchange_what_is_freed(self, comm, on_host, NULL);
        exchange_what_is_freed(self, comm, on_host, stream);
    }
    CHECK_OK(aclrtDestroyStream(stream));
    CHECK_OK(LcclCommDestroy(comm));
}

JOB_TEST(freed_memory, a_block_of_the_window_is_not_freed_under_an_open_group, .size = 1)
{
    LcalCommPtr comm = rank_join(self);
    void *block;
    char byte;

    CHECK_OK(LcalSymMalloc(comm, 1, &block));
    CHECK_OK(LcclGroupStart());
    CHECK_OK(LcclSend(block, 1, HCCL_DATA_TYPE_INT8, 0, 0, comm, NULL));
    CHECK_OK(LcclRecv(&byte, 1, HCCL_DATA_TYPE_INT8, 0, 0, comm, NULL));
    CHECK_ERROR(LcalSymFree(comm, block), LCAL_ERROR_PARA_CHECK_FAIL, "LcclGroupEnd");
    CHECK_OK(LcclGroupEnd());
    CHECK_OK(LcalSymFree(comm, block));
    CHECK_OK(LcclCommDestroy(comm));
}

static bool is_resident(char *page)
{
    unsigned char flags;

    CHECK(mincore(page, 1, &flags) == 0);
    return flags & 1;
}

JOB_TEST(freed_memory, the_buffers_of_work_behind_a_failure_are_returned, .size = 1)
{
    enum { COUNT = 2 * MIB }; /* more than the heap keeps for reuse */
    LcalCommPtr comm = rank_join(self);
    int32_t *values = new_filled(false, COUNT, 1);
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    CHECK_OK(LcclRecv(values, COUNT, HCCL_DATA_TYPE_INT32, 0, 0, comm, stream));
    CHECK_OK(aclrtMemsetAsync(values, COUNT, 0, COUNT, stream));
    CHECK_OK(LcclBarrier(comm, stream));
    release(false, values);
    CHECK(is_resident((char *)values));
    CHECK_OK(LcalCommAbort(comm));
    AWAIT(!is_resident((char *)values));
    CHECK(aclrtDestroyStream(stream) == ACL_ERROR_FAILURE);
    CHECK_OK(LcclCommDestroy(comm));
}

static bool faults_in_child(const void *address)
{
    int status;
    pid_t child = fork();

    /* The kernel says EFAULT where the child itself would get a signal. */
    if (child == 0) {
        int ends[2];

        _exit(pipe(ends) == 0 && write(ends[1], address, 1) < 0 && errno == EFAULT);
    }
    return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status);
}

static void a_forked_child_faults_on_device_memory_and_windows(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    int32_t *device = new_filled(false, SMALL, 1);
    int32_t *host = new_filled(true, SMALL, 1);
    void *block;

    CHECK_OK(LcalSymMalloc(comm, 1, &block));
    CHECK(faults_in_child(device) && !faults_in_child(host));
    for (int peer = 0; peer < self->size; peer++) {
        void *mapped;

        CHECK_OK(LcalSymPtr(comm, block, peer, &mapped));
        CHECK(mapped ? faults_in_child(mapped) : peer != self->rank);
    }
    CHECK_OK(faults_sum(comm, LARGE));
    release(false, device);
    release(true, host);
    CHECK_OK(LcclCommDestroy(comm));
}

TEST_ON_EACH_BACKEND(freed_memory, a_forked_child_faults_on_device_memory_and_windows, .size = 3)
