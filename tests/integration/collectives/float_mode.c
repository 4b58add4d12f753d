/* A call runs in its caller's floating-point mode, on whichever thread. */
#include <criterion/criterion.h>
#include <fenv.h>
#include <float.h>
#include <stdatomic.h>
#include <unistd.h>

#include "support/job.h"

TestSuite(float_mode, .timeout = 120);

struct outcome {
    int rounding;
    atomic_bool is_there;
};

static void note_rounding(void *argument)
{
    struct outcome *outcome = argument;

    outcome->rounding = fegetround();
    outcome->is_there = true;
}

static void block_until(void *flag)
{
    while (!*(atomic_bool *)flag)
        usleep(200);
}

/* Rank 0 leaves the work to the library's threads. Rank 1 does it itself, in another mode by then.
 */
static void a_sum_rounds_upward_if_its_caller_does(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    float value = self->rank ? 1 : FLT_EPSILON / 8;
    struct outcome outcome = {0};
    atomic_bool is_queued = false;
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    CHECK_OK(aclrtLaunchHostFunc(stream, block_until, &is_queued));
    CHECK(fesetround(FE_UPWARD) == 0);
    CHECK_OK(LcclAllReduce(&value, &value, 1, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
    CHECK_OK(aclrtLaunchHostFunc(stream, note_rounding, &outcome));
    CHECK(fesetround(FE_DOWNWARD) == 0);
    is_queued = true;
    if (self->rank == 0)
        block_until(&outcome.is_there);
    CHECK_OK(aclrtDestroyStream(stream));
    CHECK(value == 1 + FLT_EPSILON);
    CHECK(outcome.rounding == FE_UPWARD);
    CHECK(fegetround() == FE_DOWNWARD);
    CHECK_OK(LcclCommDestroy(comm));
}
TEST_ON_EACH_BACKEND(float_mode, a_sum_rounds_upward_if_its_caller_does, .size = 2)

#ifdef __x86_64__
#include <xmmintrin.h>

JOB_TEST(float_mode, flush_to_zero_that_is_set_after_the_stream_is_made_counts, .size = 2)
{
    enum { COUNT = 1 << 16 };
    LcalCommPtr comm = rank_join(self);
    static float values[COUNT];
    struct outcome outcome = {0};
    aclrtStream stream;

    for (int i = 0; i < COUNT; i++)
        values[i] = self->rank ? 1.5F * FLT_MIN : -FLT_MIN;
    CHECK_OK(aclrtCreateStream(&stream));
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    CHECK_OK(
        LcclAllReduce(values, values, COUNT, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
    CHECK_OK(aclrtLaunchHostFunc(stream, note_rounding, &outcome));
    if (self->rank == 0)
        block_until(&outcome.is_there);
    CHECK_OK(aclrtDestroyStream(stream));
    for (int i = 0; i < COUNT; i++)
        CHECK(values[i] == 0);
    CHECK_OK(LcclCommDestroy(comm));
}
#endif
