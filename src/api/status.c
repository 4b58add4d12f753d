/* How a communicator stands, and where its rank sits. */
#include "api/comm_handle.h"
#include "lcal_ext.h"

int LcalCommGetStatus(LcalCommPtr handle, LcalCommStatus *status)
{
    struct comm *comm;

    TRY(require(status, "status"));
    if (status->version < 1 || status->size < sizeof(*status))
        return REFUSE("status has size %u and version %u; start from LCAL_COMM_STATUS_INIT",
                      status->size, status->version);
    TRY(comm_pin(handle, &comm));
    status->version = LCAL_COMM_STATUS_VERSION;
    status->rank = comm->rank;
    status->rankSize = comm->size;
    status->windowBytes = comm->settings.window_bytes;
    /* In this order, so that no count overtakes the next while other threads make calls. */
    status->callsFinished = comm->collectives.flight_recorder.finished;
    status->callsBegun = comm->collectives.flight_recorder.begun;
    status->callsSubmitted = MAX(comm->collectives.submitted, status->callsBegun);
    status->error = op_driver_report(&comm->driver, NULL);
    status->state = status->error ? LCAL_COMM_FAILED : LCAL_COMM_HEALTHY;
    handle_unpin(handle);
    return 0;
}

/* The units of one level within the unit of an outer level that holds this position. */
static LcalLevel find_level(const struct layout *layout, int inner, int outer, int position)
{
    const int *unit_of = layout->levels[inner].unit_of;
    const int *first = &layout->levels[outer].first[layout->levels[outer].unit_of[position]];

    return (LcalLevel){.index = unit_of[position] - unit_of[first[0]],
                       .count = unit_of[first[1] - 1] - unit_of[first[0]] + 1};
}

int LcalCommGetLevels(LcalCommPtr handle, int rank, LcalLevels *levels)
{
    struct comm *comm;

    TRY(comm_find(handle, &comm));
    TRY(require(levels, "levels"));
    if (rank < 0 || rank >= comm->size)
        return REFUSE("rank is %d; use 0 to %d", rank, comm->size - 1);

    const struct layout *layout = &comm->layout;
    int position = layout->vrank_of[rank];

    levels->rankInGroup = find_level(layout, LEVEL_RANK, layout->group_level, position);
    levels->groupInHost = find_level(layout, layout->group_level, LEVEL_HOST, position);
    levels->hostInJob = find_level(layout, LEVEL_HOST, LEVEL_JOB, position);
    return 0;
}
