#include "comm/comm.h"

#include <stdlib.h>

#include "comm/ops/flush.h"
#include "comm/ops/prepared.h"

int comm_read_settings(struct comm_settings *settings)
{
    TRY(options_read(&settings->options));
    settings->window_bytes = USUAL_WINDOW_MIB * MIB;
    settings->join_timeout = settings->options.init_timeout;
    settings->default_device = -1;
    return 0;
}

void comm_open_engines(struct comm *comm)
{
    comm->driver = (struct op_driver){&comm->control, &comm->transport, comm->timeline,
                                      &comm->settings.options};
    op_driver_open(&comm->driver);
    comm->engine.transport = &comm->transport;
    call_cache_open(&comm->call_cache, &comm->layout, &comm->selector, &comm->transport);
    pthread_mutex_init(&comm->prepared_lock, NULL);
    p2p_open(&comm->p2p, &comm->transport);
}

/* An operation ends by a deadline of its own, or once the communicator has failed. After a failure,
 * one that is still queued will touch nothing of the program's, and may be held up for long. */
static void await_operations(struct comm *comm)
{
    struct op_entry *entry = NULL;

    for (struct waiter waiter = {0};;) {
        enum op_stage least = control_failed(&comm->control) ? OP_RUNNING : OP_QUEUED;

        if ((!entry || entry->stage < least) && !(entry = op_driver_find(&comm->driver, least)))
            return;
        if (stream_advance_all())
            waiter = (struct waiter){0};
        else
            waiter_pause(&waiter);
    }
}

void comm_abort(struct comm *comm, const char *deed)
{
    char who[MEMBER_TEXT_BYTES];

    error_format("%s %s", member_describe(&comm->roster->members[comm->rank], comm->rank, who),
                 deed);
    comm->driver.has_reported = true; /* first, since the fault releases a destroy that waits */
    control_raise(&comm->control, LCAL_ERROR_ABORTED, false);
    await_operations(comm);
}

int comm_leave(struct comm *comm)
{
    if (atomic_exchange(&comm->has_left, true))
        return 0;

    bool was_told = comm->driver.has_reported;
    control_raise_bad_exit(&comm->control); /* after which the flush does not wait */
    int code = flush_run(&comm->driver);

    if (!control_failed(&comm->control))
        p2p_log_unreceived(&comm->p2p);
    int disagreement = control_leave(&comm->control);
    transport_give_up(&comm->transport);
    if (comm->timeline)
        timeline_write(comm->timeline, comm->roster->token, comm->rank, comm->size);
    if (was_told || !(code || disagreement))
        return 0;
    return op_driver_report(&comm->driver, "Destroy");
}

int comm_finish(struct comm *comm)
{
    await_operations(comm);
    prepared_release_all(comm);
    return comm_leave(comm);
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
    struct task again = {poll_release, NULL, &comm, sizeof(struct comm *), 0, skip_release};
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
    call_cache_close(&comm->call_cache);
    symmetric_close(&comm->symmetric);
    transport_close(&comm->transport);
    engine_close(&comm->engine);
    timeline_close(comm->timeline);
    layout_free(&comm->layout);
    wait_count_crowded(-(int)comm->crowded);
    free(comm->context);
    free(comm->roster);
    free(comm);
}
