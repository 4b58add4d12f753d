/* The entry points by which the survivors of a failure get a new communicator. */
#include "comm/shrink.h"

#include "api/comm_handle.h"
#include "lcal_ext.h"

int LcalCommShrinkWithFlags(LcalCommPtr handle, uint32_t flags, LcalCommPtr *survivors)
{
    struct comm *comm;
    struct comm *smaller;

    TRY(require(survivors, "the place for the new communicator"));
    *survivors = NULL;
    TRY(comm_find(handle, &comm));
    if (flags & ~(uint32_t)LCAL_SHRINK_WITHOUT_QUORUM)
        return REFUSE("the flags are %#x; use 0 or LCAL_SHRINK_WITHOUT_QUORUM", flags);
    TRY(shrink_run(comm, !(flags & LCAL_SHRINK_WITHOUT_QUORUM), &smaller));
    return comm_publish(smaller, survivors);
}

int LcalCommShrink(LcalCommPtr handle, LcalCommPtr *survivors)
{
    return LcalCommShrinkWithFlags(handle, 0, survivors);
}
