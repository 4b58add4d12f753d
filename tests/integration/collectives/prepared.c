/* Prepared operations. Inputs are whole numbers from 0 to 3, which every type holds exactly. */
#include <criterion/criterion.h>
#include <signal.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "lcal_queue.h"
#include "lcal_shmem.h"
#include "support/job.h"
#include "support/trial.h"

TestSuite(prepared, .timeout = 120);

enum { REPEATS = 3, UNTOUCHED = 0x5a };

static int input_value(int rank, int block, int repeat, int64_t index)
{
    return (int)((rank * 7 + block * 5 + repeat * 3 + index + index / 97) % 4);
}

static void put(void *buffer, HcclDataType type, int64_t index, int value)
{
    static const uint16_t fp16[] = {0, 0x3c00, 0x4000, 0x4200};
    static const uint16_t bfp16[] = {0, 0x3f80, 0x4000, 0x4040};
    static const uint8_t e4m3[] = {0, 0x38, 0x40, 0x44};
    static const uint8_t e5m2[] = {0, 0x3c, 0x40, 0x42};

    if (type == HCCL_DATA_TYPE_FP32)
        ((float *)buffer)[index] = (float)value;
    else if (type == HCCL_DATA_TYPE_INT32)
        ((int32_t *)buffer)[index] = value;
    else if (trial_type_size(type) == 2)
        ((uint16_t *)buffer)[index] = (type == HCCL_DATA_TYPE_FP16 ? fp16 : bfp16)[value];
    else if (type == HCCL_DATA_TYPE_INT8)
        ((int8_t *)buffer)[index] = (int8_t)value;
    else
        ((uint8_t *)buffer)[index] = (type == HCCL_DATA_TYPE_FP8E4M3 ? e4m3 : e5m2)[value];
}

static int output_value(LcclOperationKind kind, const struct rank *self, int block, int repeat,
                        int64_t index)
{
    int sum = 0;

    if (kind == LCCL_OPERATION_ALLGATHER)
        return input_value(block, 0, repeat, index);
    if (kind >= LCCL_OPERATION_ALLTOALL)
        return input_value(block, self->rank, repeat, index);
    for (int rank = 0; rank < self->size; rank++)
        sum += input_value(rank, kind == LCCL_OPERATION_ALLREDUCE ? 0 : self->rank, repeat, index);
    return sum;
}

struct shape {
    LcclOperationKind kind;
    HcclDataType from, to;
    int64_t count;
    bool strided; /* with gaps, and repeats rather than ranks outermost */
    enum memory memory;
};

static void run_shape(const struct rank *self, LcalCommPtr comm, struct shape shape)
{
    bool uneven = shape.kind == LCCL_OPERATION_ALLTOALLV;
    int inputs = shape.kind >= LCCL_OPERATION_REDUCESCATTER ? self->size : 1;
    int outputs = shape.kind == LCCL_OPERATION_ALLGATHER || shape.kind >= LCCL_OPERATION_ALLTOALL
                      ? self->size
                      : 1;
    int64_t slice = shape.strided ? shape.count + 3 : shape.count * REPEATS;
    int64_t repeat = shape.strided ? slice * self->size + 5 : shape.count;
    size_t elements = (size_t)(shape.count + 8) * self->size * REPEATS;
    struct checked_buffer send =
        buffer_make(shape.memory, elements * trial_type_size(shape.from), 0);
    struct checked_buffer receive = buffer_make(shape.memory, elements * 4, 0);
    char *expected = malloc(receive.bytes);
    int64_t counts[JOB_MAX_RANKS], starts[JOB_MAX_RANKS];
    LcclOperation operation = LCCL_OPERATION_INIT;
    LcclHandle handle;
    int finished;

    memset(expected, UNTOUCHED, receive.bytes);
    for (int block = 0; block < self->size; block++) {
        counts[block] = uneven ? shape.count * ((block + self->rank) % 3) / 2 : shape.count;
        starts[block] = block * slice;
        for (int64_t at = 0; at < REPEATS * counts[block]; at++) {
            int turn = (int)(at / counts[block]);
            int64_t index = at % counts[block];
            int64_t place = starts[block] + turn * repeat + index;

            if (block < inputs)
                put(send.data, shape.from, place, input_value(self->rank, block, turn, index));
            if (block < outputs)
                put(expected, shape.to, place, output_value(shape.kind, self, block, turn, index));
        }
    }
    operation.kind = shape.kind;
    operation.repeats = REPEATS;
    operation.sendBuf = send.data;
    operation.recvBuf = receive.data;
    operation.count = shape.count;
    operation.dataType = shape.from;
    operation.outputType = shape.to;
    operation.sendSliceStride = operation.recvSliceStride = shape.strided ? slice : 0;
    operation.sendRepeatStride = operation.recvRepeatStride = shape.strided ? repeat : 0;
    operation.sendCounts = operation.recvCounts = counts;
    operation.sendDispls = operation.recvDispls = starts;
    CHECK_OK(LcclPrepare(&operation, comm, &handle));
    memset(counts, 0xff, sizeof(counts));

    for (int run = 0; run < 2; run++) {
        memset(receive.data, UNTOUCHED, receive.bytes);
        for (int turn = 0; turn < 2 * REPEATS; turn++)
            CHECK_OK(turn < REPEATS ? LcclCommit(handle) : LcclWait(handle));
        CHECK_OK(LcclQuery(handle, &finished));
        CHECK(finished == REPEATS);
        CHECK_THAT(memcmp(receive.data, expected, receive.bytes) == 0, "kind %d, type %d, count %d",
                   shape.kind, shape.from, (int)shape.count);
    }
    CHECK_OK(LcclRelease(handle));
    CHECK(buffer_free(&send) && buffer_free(&receive));
    free(expected);
}

static void every_shape(const struct rank *self)
{
    static const HcclDataType narrow[] = {HCCL_DATA_TYPE_FP32,    HCCL_DATA_TYPE_FP16,
                                          HCCL_DATA_TYPE_BFP16,   HCCL_DATA_TYPE_FP8E4M3,
                                          HCCL_DATA_TYPE_FP8E5M2, HCCL_DATA_TYPE_INT8};
    static const int64_t counts[] = {0, 3, 2051, 50001};
    LcalCommPtr comm = rank_join(self);
    int variety = 0;

    for (int kind = 0; kind <= LCCL_OPERATION_ALLTOALLV; kind++) {
        for (int type = 0; type < COUNT_OF(narrow); type++, variety++) {
            HcclDataType wide =
                narrow[type] == HCCL_DATA_TYPE_INT8 ? HCCL_DATA_TYPE_INT32 : HCCL_DATA_TYPE_FP32;

            for (int i = 0; i < COUNT_OF(counts); i++)
                run_shape(self, comm,
                          (struct shape){kind, narrow[type], wide, counts[i], (variety + i) % 2,
                                         (variety / 2 + self->rank / 2) % 2});
        }
    }
    CHECK_OK(LcclCommDestroy(comm));
}

Test(prepared, every_kind_repeats_strides_and_widens_on_shm)
{
    cr_assert(job_run(every_shape, (struct job){.size = 1}));
    cr_assert(job_run(every_shape, (struct job){.size = 3}));
}

Test(prepared, every_kind_repeats_strides_and_widens_on_mixed_links)
{
    cr_assert(job_run(every_shape, (struct job){.size = 3, .backend = JOB_MIXED}));
}

static void gather_with_unlike_strides(const struct rank *self)
{
    enum { COUNT = 20000 };
    LcalCommPtr comm = rank_join(self);
    LcclOperation operation = LCCL_OPERATION_INIT;
    LcclHandle handle;
    int64_t stride = self->rank ? COUNT : 2 * COUNT;
    float *send, *receive;

    CHECK_OK(aclrtMalloc((void **)&send, COUNT * sizeof(float), ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK_OK(aclrtMalloc((void **)&receive, 3 * COUNT * sizeof(float), ACL_MEM_MALLOC_HUGE_FIRST));
    for (int i = 0; i < 3 * COUNT; i++) {
        send[i % COUNT] = (float)(1 + self->rank);
        receive[i] = 0;
    }
    operation.kind = LCCL_OPERATION_ALLGATHER;
    operation.sendBuf = send;
    operation.recvBuf = receive;
    operation.count = COUNT;
    operation.recvSliceStride = stride;
    CHECK_OK(LcclPrepare(&operation, comm, &handle));
    CHECK_OK(LcclCommit(handle));
    CHECK_OK(LcclWait(handle));
    for (int i = 0; i < 3 * COUNT; i++)
        CHECK(receive[i] == (i < COUNT ? 1 : i >= stride && i < stride + COUNT ? 2 : 0));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(prepared, ranks_may_lay_their_outputs_out_differently)
{
    cr_assert(job_run(gather_with_unlike_strides, (struct job){.size = 2}));
}

static void write_into_windows(const struct rank *self)
{
    enum { RANKS = 3, STRIDE = 3000 };
    static float send[REPEATS][RANKS][STRIDE];
    float(*receive)[RANKS][STRIDE];
    int64_t counts[RANKS], sources[RANKS], targets[RANKS];
    LcalCommPtr comm = rank_join(self);
    LcclOperation operation = LCCL_OPERATION_INIT;
    LcclHandle handle;

    CHECK_OK(LcalSymMalloc(comm, sizeof(send), (void **)&receive));
    for (int peer = 0; peer < RANKS; peer++) {
        counts[peer] = (self->rank + 2 * peer) % RANKS * 1000;
        sources[peer] = peer * STRIDE;
        targets[peer] = self->rank * STRIDE;
        for (int at = 0; at < REPEATS * STRIDE; at++)
            send[at / STRIDE][peer][at % STRIDE] =
                (float)(1 + input_value(self->rank, peer, at / STRIDE, at % STRIDE));
    }
    operation.kind = LCCL_OPERATION_ALLTOALLV_WRITE;
    operation.repeats = REPEATS;
    operation.sendBuf = operation.recvBuf = send;
    operation.sendRepeatStride = operation.recvRepeatStride = RANKS * STRIDE;
    operation.sendCounts = counts;
    operation.sendDispls = sources;
    operation.recvDispls = targets;
    CHECK_ERROR(LcclPrepare(&operation, comm, &handle), LCAL_ERROR_PARA_CHECK_FAIL,
                "outside the heap");
    operation.recvBuf = receive;
    operation.sendBuf = (float *)receive + 1;
    counts[self->rank] += 2;
    CHECK_ERROR(LcclPrepare(&operation, comm, &handle), LCAL_ERROR_PARA_CHECK_FAIL,
                "own block overlaps");
    counts[self->rank] -= 2;
    operation.sendBuf = send;
    CHECK_OK(LcclPrepare(&operation, comm, &handle));
    for (int turn = 0; turn < REPEATS; turn++) {
        CHECK_OK(LcclCommit(handle));
        CHECK_OK(LcclWait(handle));
        for (int at = 0; at < RANKS * STRIDE; at++) {
            int sender = at / STRIDE, index = at % STRIDE;
            bool sent = index < (sender + 2 * self->rank) % RANKS * 1000;

            CHECK(receive[turn][sender][index] ==
                  (sent ? 1 + input_value(sender, self->rank, turn, index) : 0));
        }
    }
    CHECK_OK(LcclCommDestroy(comm));
}

Test(prepared, the_one_sided_kind_has_written_every_window_over_mixed_links)
{
    cr_assert(job_run(write_into_windows, (struct job){.size = 3, .backend = JOB_MIXED}));
}

static LcclOperation sum_of(void *send, void *receive, int64_t count)
{
    LcclOperation operation = LCCL_OPERATION_INIT;

    operation.sendBuf = send;
    operation.recvBuf = receive;
    operation.count = count;
    operation.name = "gradients";
    return operation;
}

static void count_narrow_bytes(const struct rank *self)
{
    enum { COUNT = 100000 };
    static int8_t send[2 * COUNT];
    static int32_t receive[COUNT];
    LcclOperation operation = sum_of(send, receive, COUNT);
    LcalCommPtr comm = rank_join(self);
    LcclHandle handle;
    uint64_t bytes;

    memset(send, 100, sizeof(send));
    operation.kind = LCCL_OPERATION_REDUCESCATTER;
    operation.dataType = HCCL_DATA_TYPE_INT8;
    operation.outputType = HCCL_DATA_TYPE_INT32;
    CHECK_OK(LcclPrepare(&operation, comm, &handle));
    CHECK_OK(LcclCommit(handle));
    CHECK_OK(LcclWait(handle));
    CHECK_OK(LcalCommGetBytesSent(comm, !self->rank, &bytes));
    CHECK(bytes == COUNT && receive[COUNT - 1] == 200);
    CHECK_OK(LcclCommDestroy(comm));
    CHECK_ERROR(LcclCommit(handle), LCAL_ERROR_PARA_CHECK_FAIL, "destroyed");
}

Test(prepared, the_narrow_type_is_on_the_wire_and_the_sum_does_not_wrap)
{
    cr_assert(job_run(count_narrow_bytes, (struct job){.size = 2}));
}

enum { HANDLES = 100 };

static void commit_and_wait_for_all(void *handles)
{
    for (int i = 0; i < HANDLES; i++)
        CHECK_OK(LcclCommit(((LcclHandle *)handles)[i]));
    for (int i = HANDLES - 1; i >= 0; i--)
        CHECK_OK(LcclWait(((LcclHandle *)handles)[i]));
}

static void drive_from_a_kernel(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    LcclHandle handles[HANDLES];
    float values[HANDLES];
    aclrtStream stream;

    for (int i = 0; i < HANDLES; i++) {
        LcclOperation operation = sum_of(&values[i], &values[i], 1);

        values[i] = (float)(i + self->rank);
        CHECK_OK(LcclPrepare(&operation, comm, &handles[i]));
    }
    CHECK_OK(aclrtCreateStream(&stream));
    CHECK_OK(aclrtLaunchHostFunc(stream, commit_and_wait_for_all, handles));
    CHECK_OK(aclrtDestroyStream(stream));
    for (int i = 0; i < HANDLES; i++)
        CHECK(values[i] == (float)(2 * i + 1));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(prepared, a_host_function_drives_a_hundred_outstanding_handles)
{
    cr_assert(job_run(drive_from_a_kernel, (struct job){.size = 2}));
}

#define REFUSED(field, value, words)                                                               \
    do {                                                                                           \
        LcclOperation changed = operation;                                                         \
        changed.field = value;                                                                     \
        CHECK_ERROR(LcclPrepare(&changed, comm, &handle), LCAL_ERROR_PARA_CHECK_FAIL, words);      \
        CHECK(!handle);                                                                            \
    } while (0)

static void misuse(const struct rank *self)
{
    float send[64] = {0}, receive[64];
    LcclOperation operation = sum_of(send, receive, 4);
    LcalCommPtr comm = rank_join(self);
    LcclHandle handle;

    operation.kind = LCCL_OPERATION_ALLGATHER;
    operation.repeats = 2;
    REFUSED(outputType, HCCL_DATA_TYPE_FP64, "'gradients': FP32 cannot be widened into FP64");
    REFUSED(recvRepeatStride, 3, "outputs would overlap");
    REFUSED(recvSliceStride, 7, "outputs would overlap");
    REFUSED(recvBuf, send + 5, "overlap");
    REFUSED(sendSliceStride, -1, "negative");
    REFUSED(count, INT64_MAX / 8, "overflows");
    REFUSED(repeats, 0, "repeats is 0");
    REFUSED(kind, 9, "kind is 9");
    REFUSED(size, 0, "LCCL_OPERATION_INIT");

    CHECK_OK(LcclPrepare(&operation, comm, &handle));
    CHECK_ERROR(LcclWait(handle), LCAL_ERROR_PARA_CHECK_FAIL, "commit first");
    if (self->rank == 1) {
        rank_barrier(self);
        raise(SIGKILL);
    }
    CHECK_OK(LcclCommit(handle));
    CHECK_OK(LcclCommit(handle));
    CHECK_ERROR(LcclCommit(handle), LCAL_ERROR_PARA_CHECK_FAIL, "all 2 repeats are committed");
    rank_barrier(self);
    CHECK_ERROR(LcclWait(handle), LCAL_ERROR_PEER_LOST, "operation 'gradients', repeat 0");
    CHECK_OK(LcclRelease(handle));
    CHECK_ERROR(LcclRelease(handle), LCAL_ERROR_PARA_CHECK_FAIL, "released");
    CHECK_OK(LcclCommDestroy(comm));
}

Test(prepared, misuse_and_a_dead_peer_get_errors_that_name_the_operation)
{
    cr_assert(job_run(misuse, (struct job){.size = 2, .victims = 2}));
}
