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
    settings->fabric_choice = 0;
    return 0;
}

/* ---- What init and split have in common ---- */

int comm_allocate(const struct comm_settings *settings, int rank, int size, struct comm **result)
{
    struct comm *comm = calloc(1, sizeof(*comm));

    if (!comm)
        return error_no_memory("a communicator");
    comm->rank = rank;
    comm->size = size;
    comm->settings = *settings;
    comm->members = calloc(size, sizeof(*comm->members));
    comm->places = calloc(size, sizeof(*comm->places));

    int code = comm->members && comm->places
                   ? timeline_open(settings->options.trace_file, &comm->timeline)
                   : error_no_memory("a communicator");
    if (code)
        comm_free(comm);
    else
        *result = comm;
    return code;
}

int comm_open_engines(struct comm *comm)
{
    struct collective_queue *queue = &comm->collectives;

    core_share_count_crowded(comm->peers.own_crowding, 1);
    TRY(layout_build(comm->places, comm->size, &comm->layout));
    comm->selector.link_mbits = comm->selector.link_mbits ?: comm->peers.link_mbits;
    if (!selector_fit(&comm->selector, &comm->layout, &comm->transport.shape, comm->peers.crowding))
        log_line(comm->rank == 0 ? LOG_WARN : LOG_INFO,
                 "LCCL_TUNING_FILE '%s' is for '%s', but this communicator is '%s', so it is not "
                 "used; run --write-tuning on a job of this shape",
                 comm->settings.options.tuning_file, comm->selector.tuning.shape,
                 comm->selector.shape);
    comm->driver = (struct op_driver){&comm->control, &comm->transport, comm->timeline,
                                      &comm->settings.options, &queue->flight_recorder};
    op_driver_open(&comm->driver);
    queue->rank = comm->rank;
    queue->size = comm->size;
    queue->logs_calls = comm->settings.options.debug == LOG_TRACE;
    queue->timeline = comm->timeline;
    queue->driver = &comm->driver;
    queue->engine.transport = &comm->transport;
    call_cache_open(&queue->call_cache, &comm->layout, &comm->selector, &comm->transport);
    p2p_open(&comm->p2p, &comm->transport);
    return 0;
}

/* A page comes from the node of the rank that touches it first. */
static bool has_peer_on_other_node(const struct comm *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (comm->transport.local_rank_of[rank] >= 0 &&
            comm->places[rank].numa_node != comm->memory_node)
            return true;
    return false;
}

int comm_attach(struct comm *comm)
{
    size_t window_bytes = comm->settings.window_bytes;

    TRY(transport_attach(&comm->transport));
    control_attach(&comm->control, comm->transport.doorbells, &comm->collectives.submitted);
    comm->window = transport_window(&comm->transport, comm->rank);
    if (has_peer_on_other_node(comm))
        topology_bind_memory(comm->memory_node, comm->window, window_bytes);
    comm->symmetric = (struct symmetric){&comm->collectives, comm->window, window_bytes};
    comm->prepared =
        (struct prepared_list){&comm->collectives, comm->window, PTHREAD_MUTEX_INITIALIZER};
    comm->args.rank = comm->rank;
    comm->args.rankSize = comm->size;
    comm->args.extraFlag = (comm->transport.fabric ? LCAL_FLAG_FABRIC : 0) |
                           (comm->settings.options.deterministic ? LCAL_FLAG_DETERMINISTIC : 0);
    for (int rank = 0; rank < MIN(comm->size, LCAL_MAX_RANK_SIZE); rank++)
        comm->args.peerMems[rank] = (GM_ADDR)transport_window(&comm->transport, rank);
    return 0;
}

/* ---- The end ---- */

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
    static const struct task_type type = {skip_release, .is_cleanup = true};
    struct task again = {poll_release, NULL, &comm, sizeof(struct comm *), 0, &type};
    int tries = 0;

    for (struct op_entry *entry; (entry = op_driver_find(&comm->driver, OP_QUEUED));) {
        struct stream *stream = entry->stream;

        if (stream && stream_submit(stream, &again) == 0)
            return;
        backoff_pause(&tries);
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
    core_share_count_crowded(comm->peers.own_crowding, -1);
    free(comm->context);
    free(comm->members);
    free(comm->places);
    free(comm);
}
