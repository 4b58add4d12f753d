/* Bad arguments are refused with their cause, and change nothing. */
#include <criterion/criterion.h>

#include "support/job.h"
#include "support/trial.h"

TestSuite(arguments, .timeout = 120);

#define REFUSED(call, words) CHECK_ERROR(call, LCAL_ERROR_PARA_CHECK_FAIL, words)
#define FP32 HCCL_DATA_TYPE_FP32
#define SUM HCCL_REDUCE_SUM

static float in[64];
static float out[64];

/* Only rank 1 makes the bad calls, so one that took a place in the sequence would show. */
static void refuse_on_rank_1(const struct rank *self)
{
    void (*const *make_bad_calls)(LcalCommPtr) = self->argument;
    LcalCommPtr comm = rank_join(self);

    if (self->rank == 1)
        (*make_bad_calls)(comm);
    trial_run_each((struct trial){.count = 10, .type = FP32}, comm);
    CHECK_OK(LcclCommDestroy(comm));
}

static bool survives(void (*make_bad_calls)(LcalCommPtr comm))
{
    return job_run(refuse_on_rank_1, (struct job){.size = 3, .argument = &make_bad_calls});
}

static void pass_bad_buffers(LcalCommPtr comm)
{
    REFUSED(LcclAllReduce(NULL, out, 4, FP32, SUM, comm, NULL),
            "AllReduce: the send buffer is null");
    REFUSED(LcclAllGather(in, NULL, 4, FP32, comm, NULL), "AllGather: the receive buffer is null");
    REFUSED(LcclReduceScatter(NULL, out, 4, FP32, SUM, comm, NULL), "send buffer is null");
    REFUSED(LcclBroadcast(NULL, 4, FP32, 0, comm, NULL), "buffer is null");
    REFUSED(LcclAllReduce((char *)in + 2, out, 4, FP32, SUM, comm, NULL), "not aligned");
    REFUSED(LcclAllReduce(in, in + 3, 4, FP32, SUM, comm, NULL), "overlap");
    REFUSED(LcclAllReduce(in + 3, in, 4, FP32, SUM, comm, NULL), "overlap");
    REFUSED(LcclAllGather(in, in, 4, FP32, comm, NULL), "overlap");
    REFUSED(LcclAllGather(in + 11, in, 4, FP32, comm, NULL), "overlap");
    REFUSED(LcclReduceScatter(in, in + 8, 4, FP32, SUM, comm, NULL), "overlap");
}

Test(arguments, null_misaligned_and_overlapping_buffers_are_refused)
{
    cr_assert(survives(pass_bad_buffers));
}

static void pass_bad_numbers(LcalCommPtr comm)
{
    REFUSED(LcclAllReduce(in, out, -1, FP32, SUM, comm, NULL), "count is -1");
    REFUSED(LcclAllReduce(in, out, INT64_MAX, FP32, SUM, comm, NULL), "overflows");
    REFUSED(LcclBroadcast(in, INT64_C(1) << 62, FP32, 0, comm, NULL), "overflows");
    REFUSED(LcclAllGather(in, out, INT64_C(1) << 60, FP32, comm, NULL), "overflows");
    REFUSED(LcclReduceScatter(in, out, INT64_MAX / 2, HCCL_DATA_TYPE_INT8, SUM, comm, NULL),
            "overflows");
    REFUSED(LcclBroadcast(in, 4, FP32, 3, comm, NULL), "root is 3; use 0 to 2");
    REFUSED(LcclBroadcast(in, 0, FP32, -1, comm, NULL), "root is -1");
}

Test(arguments, negative_and_overflowing_counts_and_bad_roots_are_refused)
{
    cr_assert(survives(pass_bad_numbers));
}

static void pass_bad_kinds(LcalCommPtr comm)
{
    const int types[] = {-1, 13, 18, HCCL_DATA_TYPE_RESERVED, 256 + FP32};
    const int ops[] = {-1, 4, 68, HCCL_REDUCE_RESERVED, 256 + SUM};

    for (int i = 0; i < 5; i++) {
        REFUSED(LcclAllGather(in, out, 1, types[i], comm, NULL), "no HcclDataType");
        REFUSED(LcclAllReduce(in, out, 1, FP32, ops[i], comm, NULL), "no HcclReduceOp");
    }
    for (int type = 0; type < TRIAL_TYPES; type++)
        for (int op = 0; op < TRIAL_OPS; op++)
            if (!trial_can_reduce(trial_types[type], trial_ops[op]))
                REFUSED(LcclReduceScatter(in, out, 1, trial_types[type], trial_ops[op], comm, NULL),
                        trial_can_reduce(trial_types[type], SUM) ? "integer types" : "not reduced");
}

Test(arguments, unknown_and_unfitting_types_and_operators_are_refused)
{
    cr_assert(survives(pass_bad_kinds));
}

static void pass_bad_handles(LcalCommPtr comm)
{
    LcalCommPtr destroyed;
    LcalCommPtr successor;
    aclrtStream stream;
    CommArgs *args;

    CHECK_OK(LcalCommInitThread(0, 1, "first", &destroyed));
    CHECK_OK(LcclCommDestroy(destroyed));
    CHECK_OK(LcalCommInitThread(0, 1, "second", &successor));
    REFUSED(LcclAllReduce(in, out, 1, FP32, SUM, destroyed, NULL), "destroyed");
    REFUSED(LcclAllReduce(in, out, 1, FP32, SUM, NULL, NULL), "null");
    REFUSED(LcclAllReduce(in, out, 1, FP32, SUM, in, NULL), "communicator");
    REFUSED(LcalGetCommArgsHost(destroyed, &args), "destroyed");
    REFUSED(LcalCommAbort(destroyed), "destroyed");
    REFUSED(LcclCommDestroy(destroyed), "destroyed");
    REFUSED(LcclCommDestroy(NULL), "null");
    CHECK_OK(LcclCommDestroy(successor));

    CHECK_OK(aclrtCreateStream(&stream));
    REFUSED(LcclAllReduce(in, out, 1, FP32, SUM, stream, comm), "communicator");
    CHECK_OK(aclrtDestroyStream(stream));
    REFUSED(LcclAllReduce(in, out, 1, FP32, SUM, comm, stream), "stream");
}

Test(arguments, dead_and_foreign_handles_are_refused)
{
    cr_assert(survives(pass_bad_handles));
}

static void ask_badly(LcalCommPtr comm)
{
    LcalChoice choice;
    uint64_t bytes;

    REFUSED(LcalGetCommArgsHost(comm, NULL), "commArgs is null");
    REFUSED(LcalGetCommArgsDev(comm, NULL), "commArgs is null");
    REFUSED(LcalCommGetAsyncError(comm, NULL), "code is null");
    REFUSED(LcalCommGetShape(comm, NULL), "shape is null");
    REFUSED(LcalCommGetBytesSent(comm, 3, &bytes), "peer is 3");
    REFUSED(LcalCommGetChoice(comm, "scan", 8, &choice), "scan");
    REFUSED(LcalCommGetChoice(comm, "allreduce", -8, &choice), "negative");
    REFUSED(LcalGetVersion(NULL), "version is null");
}

Test(arguments, bad_questions_are_refused)
{
    cr_assert(survives(ask_badly));
}

JOB_TEST(arguments, a_count_of_0_takes_null_buffers_and_adjacent_ones_do_not_overlap, .size = 2)
{
    LcalCommPtr comm = rank_join(self);
    float values[4] = {1, 2};

    CHECK_OK(LcclAllReduce(NULL, NULL, 0, FP32, SUM, comm, NULL));
    CHECK_OK(LcclAllGather(NULL, NULL, 0, FP32, comm, NULL));
    CHECK_OK(LcclReduceScatter(NULL, NULL, 0, FP32, SUM, comm, NULL));
    CHECK_OK(LcclBroadcast(NULL, 0, FP32, 1, comm, NULL));
    CHECK_OK(LcclAllReduce(values, values + 2, 2, FP32, SUM, comm, NULL));
    CHECK(values[0] == 1 && values[1] == 2 && values[2] == 2 && values[3] == 4);
    CHECK_OK(LcclCommDestroy(comm));
}

#define INIT_REFUSED(call, words)                                                                  \
    do {                                                                                           \
        comm = in;                                                                                 \
        REFUSED(call, words);                                                                      \
        CHECK(!comm);                                                                              \
    } while (0)

JOB_TEST(arguments, a_refused_init_leaves_the_handle_null, .size = 1)
{
    LcalUniqueId id = rank_share_id(self, 0);
    LcalCommPtr comm;

    INIT_REFUSED(LcalCommInitRank(id, 0, 0, &comm), "rankSize is 0");
    INIT_REFUSED(LcalCommInitRank(id, INT32_MAX, 0, &comm), "use 1 to 4096");
    INIT_REFUSED(LcalCommInitRank(id, 2, -1, &comm), "rank is -1");
    INIT_REFUSED(LcalCommInitRank((LcalUniqueId){0}, 1, 0, &comm), "unique id is empty");
    INIT_REFUSED(LcalCommInit(2, 1, &comm), "mind the order");
    INIT_REFUSED(LcalCommInitRankLocal(257, 0, &comm), "limit of 256");
    INIT_REFUSED(LcalCommInitRankWithDomain(65536, 1, 0, &comm), "commDomain is 65536");
    INIT_REFUSED(LcalCommInitRankWithCustDomainSize(0, 0, 1, 0, &comm, false), "bufferSize is 0");
    INIT_REFUSED(LcalCommInitThread(0, 1, NULL, &comm), "uid is null");
    INIT_REFUSED(LcalCommInitAll(1, NULL, &comm), "devices is null");
    INIT_REFUSED(LcalCommInitAll(1, &(int32_t){8}, &comm), "LCCL_DEVICES");
    REFUSED(LcalCommInitAll(0, &(int32_t){0}, &comm), "ndev is 0");
    REFUSED(LcalCommInitAll(2, (int32_t[]){1, 1}, (LcalCommPtr[2]){0}), "listed twice");
    REFUSED(LcalCommInitRank(id, 1, 0, NULL), "null");
    REFUSED(LcalGetUniqueId(NULL, 0), "uniqueId is null");
    REFUSED(LcalGetUniqueId(&(LcalUniqueId){0}, -1), "commDomain is -1");

    CHECK_OK(LcalCommInitRank(id, 1, 0, &comm));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(arguments, every_code_has_its_own_words)
{
    const int codes[] = {0, -1, -2, -3, -4, -5, -6, -7, -20, -21, -22, -23, -24, -25, -8};

    for (size_t i = 0; i < sizeof(codes) / sizeof(*codes); i++)
        for (size_t j = 0; j < i; j++)
            cr_assert_str_neq(LcalGetErrorString(codes[i]), LcalGetErrorString(codes[j]));
    cr_assert_str_eq(LcalGetErrorString(INT32_MIN), "unknown code");
    cr_assert_str_eq(LcalGetErrorString(1), "unknown code");
}
