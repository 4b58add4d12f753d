/* These entry points cover a communicator's life after init: abort, waits, split, shrink, destroy.
 */
#include "api/comm_handle.h"
#include "base/log.h"
#include "control/leave.h"
#include "lcal_ext.h"

int LcalCommAbort(LcalCommPtr handle)
{
    struct comm *comm;

    TRY(comm_pin(handle, &comm));
    op_driver_abort(&comm->driver, "aborted the communicator; destroy or shrink it");
    handle_unpin(handle);
    return 0;
}

/* Only 0 gives 0, which stands for a timeout that is not set. */
static int64_t to_nanoseconds(double seconds)
{
    return MAX((int64_t)(seconds * SECOND), seconds > 0);
}

int LcalCommSetTimeout(LcalCommPtr handle, double seconds)
{
    struct comm *comm;

    if (!(seconds > 0 && seconds <= 1e9))
        return REFUSE("seconds is %g; use more than 0, up to 1e9", seconds);
    TRY(comm_pin(handle, &comm));
    comm->settings.options.timeout = to_nanoseconds(seconds);
    handle_unpin(handle);
    return 0;
}

int LcalCommSetCallTimeout(LcalCommPtr handle, double seconds)
{
    struct comm *comm;

    if (!(seconds >= 0 && seconds <= 1e9))
        return REFUSE("seconds is %g; use 0 to 1e9", seconds);
    TRY(comm_pin(handle, &comm));
    comm->driver.call_timeout = to_nanoseconds(seconds);
    handle_unpin(handle);
    return 0;
}

int LcalCommSetCompression(LcalCommPtr handle, LcalCompression compression)
{
    struct comm *comm;

    TRY(comm_find(handle, &comm));
    if (!options_compression_name((int)compression))
        return REFUSE("compression is %d; use LCAL_COMPRESS_NONE, _BF16 or _INT8", compression);
    TRY(selector_set_compression(&comm->selector, compression));
    comm->settings.options.compression = compression;
    return 0;
}

int LcalCommSetWaitCallback(LcalCommPtr handle, void (*callback)(void *context), void *context)
{
    struct comm *comm;

    TRY(comm_find(handle, &comm));
    comm->driver.wait_callback = callback;
    comm->driver.wait_context = context;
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

int LcalCommShrinkWithFlags(LcalCommPtr handle, uint32_t flags, LcalCommPtr *survivors)
{
    struct comm *comm;
    struct comm *smaller;

    TRY(require(survivors, "the place for the new communicator"));
    *survivors = NULL;
    TRY(comm_find(handle, &comm));
    if (flags & ~(uint32_t)LCAL_SHRINK_WITHOUT_QUORUM)
        return REFUSE("the flags are %#x; use 0 or LCAL_SHRINK_WITHOUT_QUORUM", flags);
    TRY(comm_shrink(comm, !(flags & LCAL_SHRINK_WITHOUT_QUORUM), &smaller));
    return comm_publish(smaller, survivors);
}

int LcalCommShrink(LcalCommPtr handle, LcalCommPtr *survivors)
{
    return LcalCommShrinkWithFlags(handle, 0, survivors);
}

int LcclCommDestroy(LcalCommPtr handle)
{
    struct comm *comm;

    TRY(comm_pin(handle, &comm));
    bool would_hang = !control_failed(&comm->control) && op_driver_waits_for_caller(&comm->driver);
    handle_unpin(handle);
    if (would_hang)
        return REFUSE("a host function cannot destroy a communicator whose calls are queued "
                      "behind it");
    if (!handle_retire(HANDLE_COMM, handle))
        return REFUSE_HANDLE(handle);

    int code = comm_finish(comm);
    handle_drop(handle);
    comm_release(comm);
    return code;
}

static void for_each_comm(void (*visit)(struct comm *comm))
{
    for (int index = 0; index < handle_count(); index++) {
        struct comm *comm = handle_at(HANDLE_COMM, index);

        if (comm)
            visit(comm);
    }
}

static void fail_if_exit_is_bad(struct comm *comm)
{
    control_raise_bad_exit(&comm->control);
}

static void leave(struct comm *comm)
{
    if (comm_leave(comm) != 0)
        log_line(LOG_WARN, "at exit: %s", error_text());
}

/* A program that exits without destroying has not crashed, and its last messages must arrive. */
__attribute__((destructor)) void comm_leave_all(void)
{
    for_each_comm(fail_if_exit_is_bad);
    stream_finish_at_exit();
    for_each_comm(comm_fail_queued_work);
    for_each_comm(leave);
}
