/* The rest of a communicator's life after init: abort, split and destroy. */
#include "api/comm_handle.h"
#include "lcal_ext.h"

int LcalCommAbort(LcalCommPtr handle)
{
    struct comm *comm;

    TRY(comm_find(handle, &comm));
    comm_abort(comm, "aborted the communicator; destroy or shrink it");
    return 0;
}

int LcalCommSplit(LcalCommPtr handle, int color, int key, LcalCommPtr *part)
{
    struct comm *comm;
    struct comm *own;

    TRY(require(part, "the place for the new communicator"));
    *part = NULL;
    TRY(comm_find(handle, &comm));
    TRY(comm_split(comm, color, key, &own));
    return own ? comm_publish(own, part) : 0;
}

int LcclCommDestroy(LcalCommPtr handle)
{
    struct comm *comm = handle_close(HANDLE_COMM, handle);

    if (!comm)
        return refuse_handle(handle);
    comm_destroy(comm);
    return 0;
}

/* A program that exits without destroying has not crashed, and its last messages must arrive. */
__attribute__((destructor)) void comm_leave_all(void)
{
    for (int index = 0; index < handle_count(); index++) {
        struct comm *comm = handle_at(HANDLE_COMM, index);

        if (comm)
            comm_leave(comm);
    }
}
