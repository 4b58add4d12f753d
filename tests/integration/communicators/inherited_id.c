#include <criterion/criterion.h>
#include <stdlib.h>

#include "support/job.h"
#include "support/trial.h"

TestSuite(inherited_id, .timeout = 120);

/* AddressSanitizer's allocator can deadlock in the child of a process that has threads. */
#ifndef __SANITIZE_ADDRESS__
static void join_by_inherited_id(const struct rank *self)
{
    LcalCommPtr comm;

    CHECK_OK(
        LcalCommInitRank(*(const LcalUniqueId *)self->argument, self->size, self->rank, &comm));
    trial_run((struct trial){ALLREDUCE, 100, HCCL_DATA_TYPE_FP32}, comm);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(inherited_id, forked_children_join_by_their_parents_id)
{
    LcalUniqueId id;

    setenv("LCCL_SOCKET_IFNAME", "lo", true);
    cr_assert_eq(LcalGetUniqueId(&id, 0), 0);
    cr_assert(job_run(join_by_inherited_id, (struct job){.size = 3, .argument = &id}));
}
#endif
