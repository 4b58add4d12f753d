#include "comm/comm.h"

#include <stdlib.h>

#include "comm/ops/flush.h"
#include "control/leave.h"

int comm_read_settings(struct comm_settings *settings)
{
    TRY(options_read(&settings->options));
    settings->window_bytes = DEFAULT_WINDOW_MIB * MIB;
    settings->join_timeout = settings->options.init_timeout;
    settings->default_device = -1;
    return 0;
}

int comm_leave(struct comm *comm)
{
    if (atomic_exchange(&comm->has_left, true))
        return 0;

    bool was_told = op_driver_has_told(&comm->driver);
    control_raise_bad_exit(&comm->control); /* after which the flush does not wait */
    int code = flush_run(&comm->driver);
    int disagreement = control_leave(&comm->control);

    transport_give_up(&comm->transport);
    if (!control_failed(&comm->control))
        p2p_log_unreceived(&comm->p2p);
    if (comm->timeline)
        timeline_write(comm->timeline, comm->control.job.token, comm->rank, comm->size);
    if (was_told || !(code || disagreement || op_driver_has_lost_work(&comm->driver)))
        return 0;
    return op_driver_report(&comm->driver, "Destroy");
}

void comm_fail_queued_work(struct comm *comm)
{
    if (!op_driver_has_queued_work(&comm->driver))
        return;
    error_format("%s exited with work queued that may use memory which is gone; synchronise or "
                 "destroy before exit",
                 control_own_name(&comm->control).text);
    control_raise(&comm->control, LCAL_ERROR_PEER_LOST, false);
}

int comm_finish(struct comm *comm)
{
    op_driver_await(&comm->driver);

    int code = comm_leave(comm); /* first, as the next would pass for telling the program */
    prepared_release_all(&comm->prepared);
    return code ? op_driver_report(&comm->driver, "Destroy") : 0;
}

static int poll_release(void *state, bool check_deadline)
{
    (void)check_deadline;
    comm_release(*(struct comm **)state);
    return PROGRESS_DONE;
}

static void skip_release(void *state, const char *cause)
{
    (void)cause;
    poll_release(state, false);
}

void comm_release(struct comm *comm)
{
    static const struct task_type type = {skip_release};
    struct task again = {poll_release, NULL, &comm, sizeof(struct comm *), 0, &type};
    struct waiter waiter = {0};

    for (struct op_entry *entry; (entry = op_driver_find(&comm->driver, OP_QUEUED));) {
        struct stream *stream = entry->stream;

        if (stream && stream_submit(stream, &again) == 0)
            return;
        waiter_pause(&waiter);
    }
    comm_free(comm);
}

void comm_free(struct comm *comm)
{
    control_close(&comm->control);
    op_driver_close(&comm->driver);
    p2p_close(&comm->p2p);
    call_cache_close(&comm->collectives.call_cache);
    symmetric_close(&comm->symmetric);
    transport_close(&comm->transport);
    engine_close(&comm->collectives.engine);
    timeline_close(comm->timeline);
    layout_free(&comm->layout);
    wait_count_crowded(-(int)comm->peers.is_crowded);
    free(comm->context);
    free(comm->members);
    free(comm);
}
