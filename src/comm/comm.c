#include "comm/comm.h"

#include <stdlib.h>

#include "base/clock.h"
#include "comm/prepared.h"
#include "device_emu/stream.h"

#define TIME_TO_PART (3 * SECOND)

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
    comm->engine.transport = &comm->transport;
    router_open(&comm->router, &comm->layout, &comm->selector, &comm->transport);
    pthread_mutex_init(&comm->prepared_lock, NULL);
    courier_open(&comm->courier, &comm->transport);
}

int comm_failure_of(const struct comm *comm, const char *title)
{
    const struct fault *fault = control_fault(&comm->control);

    return fault->names_call ? error_set(fault->code, "%s", fault->text)
                             : error_set(fault->code, "%s: %s", title, fault->text);
}

/* What is waited for here ends by a deadline of its own. */
static void help_streams(struct waiter *waiter)
{
    if (stream_advance_all())
        *waiter = (struct waiter){0};
    else
        waiter_pause(waiter);
}

void comm_abort(struct comm *comm, const char *deed)
{
    struct waiter waiter = {0};
    char who[MEMBER_TEXT_BYTES];

    error_format("%s %s", member_describe(&comm->roster->members[comm->rank], comm->rank, who),
                 deed);
    control_raise(&comm->control, LCAL_ERROR_ABORTED, false);
    courier_stop(&comm->courier);
    /* A call counts as begun before it looks for a fault, so either we see it or it sees ours. */
    while (comm->history.begun > comm->ended || comm->accesses)
        help_streams(&waiter);
}

void comm_leave(struct comm *comm)
{
    struct waiter waiter = {0};
    int64_t deadline = clock_now() + TIME_TO_PART;

    if (atomic_exchange(&comm->has_left, true))
        return;
    while (!control_failed(&comm->control) && !transport_part(&comm->transport))
        if (waiter_pause(&waiter) && clock_now() > deadline)
            break;
    control_leave(&comm->control);
    transport_give_up(&comm->transport);
    if (comm->timeline)
        timeline_write(comm->timeline, comm->roster->token, comm->rank, comm->size);
}

void comm_destroy(struct comm *comm)
{
    struct waiter waiter = {0};

    while (comm->ended + comm->dropped < comm->submitted || comm->side_calls)
        help_streams(&waiter);
    prepared_release_all(comm);
    comm_leave(comm);
    comm_free(comm);
}

void comm_free(struct comm *comm)
{
    control_close(&comm->control);
    courier_close(&comm->courier);
    router_close(&comm->router);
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
