/* What a kernel can look up from a communicator's id. */
#include <stdlib.h>
#include <string.h>

#include "api/comm_handle.h"
#include "lcal_shmem.h"

int LcalCommGetId(LcalCommPtr handle, int *id)
{
    struct comm *comm;

    TRY(comm_find(handle, &comm));
    TRY(require(id, "id"));
    *id = (int)((uintptr_t)handle % HANDLE_LIMIT);
    return 0;
}

int LcalCommSetContext(LcalCommPtr handle, const void *context, size_t bytes)
{
    struct comm *comm;

    TRY(comm_find(handle, &comm));
    if (bytes > LCAL_MAX_CONTEXT_BYTES)
        return REFUSE("the context has %zu bytes, over the limit of %d", bytes,
                      LCAL_MAX_CONTEXT_BYTES);

    if (bytes) {
        TRY(require(context, "context"));
        /* The most at once, so that the address never changes. */
        if (!comm->context && !(comm->context = malloc(LCAL_MAX_CONTEXT_BYTES)))
            return error_no_memory("a context");
        memmove(comm->context, context, bytes);
    }
    comm->context_bytes = bytes;
    return 0;
}

int LcalKernelGetInfo(int id, LcalKernelInfo *info)
{
    uintptr_t number = id >= 0 && id < HANDLE_LIMIT ? handle_table[id].handle : 0;
    LcalCommPtr handle = (void *)number; // NOLINT(performance-no-int-to-ptr): never dereferenced
    const struct comm *comm = handle_find(HANDLE_COMM, handle);

    TRY(require(info, "info"));
    if (!comm)
        return error_set(LCAL_ERROR_NOT_FOUND,
                         "no communicator has the id %d; take it from LcalCommGetId", id);
    *info = (LcalKernelInfo){
        .comm = handle,
        .rank = comm->rank,
        .rankSize = comm->size,
        .heap = comm->window,
        .heapBytes = comm->settings.window_bytes,
        .context = comm->context_bytes ? comm->context : NULL,
        .contextBytes = comm->context_bytes,
    };
    return 0;
}
