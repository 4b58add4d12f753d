/* The entry points by which the survivors of a failure get a new communicator. */
#include "api/comm_handle.h"
#include "lcal_ext.h"

int LcalCommShrink(LcalCommPtr handle, LcalCommPtr *survivors)
{
    struct comm *comm;
    struct comm *smaller;

    TRY(require(survivors, "the place for the new communicator"));
    *survivors = NULL;
    TRY(comm_find(handle, &comm));
    TRY(comm_shrink(comm, &smaller));
    return comm_publish(smaller, survivors);
}
