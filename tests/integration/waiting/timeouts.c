#include "support/faults.h"

TestSuite(timeouts, .timeout = TEST_SECONDS);

JOB_TEST(timeouts, a_communicators_can_be_changed, 2)
{
    LcalCommPtr comm = faults_join(self);

    CHECK_ERROR(LcalCommSetTimeout(comm, 0), LCAL_ERROR_PARA_CHECK_FAIL, "more than 0");
    CHECK_OK(LcalCommSetTimeout(comm, 0.25));
    if (self->rank == 0)
        CHECK_ERROR(faults_sum(comm, SMALL), LCAL_ERROR_TIMEOUT, "in 0.25 s");
    rank_barrier(self);
    LcclCommDestroy(comm);
}

JOB_TEST(timeouts, a_call_can_have_its_own, 2)
{
    LcalCommPtr comm = faults_join(self);

    CHECK_ERROR(LcalCommSetCallTimeout(comm, -1), LCAL_ERROR_PARA_CHECK_FAIL, "use 0 to");
    CHECK_OK(LcalCommSetCallTimeout(comm, 0.125));
    if (self->rank == 0)
        CHECK_ERROR(faults_sum(comm, SMALL), LCAL_ERROR_TIMEOUT, "in 0.125 s");
    rank_barrier(self);
    LcclCommDestroy(comm);
}
