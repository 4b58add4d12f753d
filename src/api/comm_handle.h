/* Entry points use these to find the communicator and the stream behind a program's handles. */
#ifndef API_COMM_HANDLE_H
#define API_COMM_HANDLE_H

#include "acl/acl.h"
#include "base/handle.h"
#include "comm/comm.h"
#include "device_emu/stream.h"

#define REFUSE(...) error_set(LCAL_ERROR_PARA_CHECK_FAIL, __VA_ARGS__)

#define REFUSE_HANDLE(handle)                                                                      \
    REFUSE("the communicator is %s", (handle)                                                      \
                                         ? "destroyed, or inherited through fork; init a new one"  \
                                         : "null; check that init succeeded")

static inline int comm_find(LcalCommPtr handle, struct comm **comm)
{
    *comm = handle_find(HANDLE_COMM, handle);
    return *comm ? 0 : REFUSE_HANDLE(handle);
}

/* For the calls that any thread may make at any time. It finds a communicator that is being
 * destroyed too, and keeps that from being freed until handle_unpin. */
static inline int comm_pin(LcalCommPtr handle, struct comm **comm)
{
    *comm = handle_pin(HANDLE_COMM, handle);
    return *comm ? 0 : REFUSE_HANDLE(handle);
}

/* Gives null if the call is to run on this thread. */
static inline int comm_find_stream(const struct comm *comm, aclrtStream handle,
                                   struct stream **stream)
{
    *stream = NULL;
    if (handle)
        return stream_find(handle, stream);
    return comm->settings.default_device < 0
               ? 0
               : stream_default(comm->settings.default_device, stream);
}

static inline int require(const void *pointer, const char *name)
{
    return pointer ? 0 : REFUSE("%s is null", name);
}

static inline int check_rank(const struct comm *comm, const char *name, int rank)
{
    return rank >= 0 && rank < comm->size
               ? 0
               : REFUSE("%s is %d; use 0 to %d", name, rank, comm->size - 1);
}

/* Destroys the communicator if it cannot be given a handle. */
static inline int comm_publish(struct comm *comm, LcalCommPtr *handle)
{
    int code = handle_open(HANDLE_COMM, comm, handle);

    if (code) {
        comm_finish(comm);
        comm_release(comm);
    }
    return code;
}

/* Finishes what queued work it can, and says goodbye on every communicator, as the process exits.
 */
void comm_leave_all(void);

#endif
