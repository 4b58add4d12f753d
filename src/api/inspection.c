/* Calls that look at a communicator, or at what the library would choose, and change nothing. */
#include "api/buffers.h"
#include "api/comm_handle.h"
#include "comm/dfx.h"
#include "lcal_ext.h"

int LcalGetCommArgsHost(LcalCommPtr handle, LcalCommArgs **commArgs)
{
    struct comm *comm;

    TRY(comm_find(handle, &comm));
    TRY(require(commArgs, "commArgs"));
    *commArgs = &comm->args;
    return 0;
}

int LcalGetCommArgsDev(LcalCommPtr handle, GM_ADDR *commArgs)
{
    LcalCommArgs *args;

    TRY(require(commArgs, "commArgs"));
    TRY(LcalGetCommArgsHost(handle, &args));
    *commArgs = (GM_ADDR)args;
    return 0;
}

void LcalPrintDFX2Log(LcalCommPtr handle)
{
    struct comm *comm;

    if (comm_pin(handle, &comm) != 0) {
        log_line(LOG_ALWAYS, "%s", error_text());
        return;
    }
    dfx_log_setup(&comm->driver, &comm->selector, &comm->layout, &comm->peers, LOG_ALWAYS);
    dfx_log_peers(&comm->driver, LOG_ALWAYS);
    dfx_log_calls(&comm->control, comm->collectives.submitted, LOG_ALWAYS);
    prepared_log_all(&comm->prepared, LOG_ALWAYS);
    handle_unpin(handle);
}

int LcalCommGetAsyncError(LcalCommPtr handle, int *code)
{
    struct comm *comm;

    TRY(require(code, "code"));
    TRY(comm_pin(handle, &comm));
    *code = op_driver_report(&comm->driver, NULL);
    handle_unpin(handle);
    return 0;
}

static int read_question(const char *collective, int64_t bytes, enum collective *which)
{
    TRY(require(collective, "collective"));
    TRY(collective_parse(collective, which));
    return bytes < 0 ? REFUSE("bytes is negative") : 0;
}

int LcalCommGetChoice(LcalCommPtr handle, const char *collective, int64_t bytes, LcalChoice *choice)
{
    struct comm *comm;
    enum collective which;

    TRY(comm_find(handle, &comm));
    TRY(require(choice, "choice"));
    TRY(read_question(collective, bytes, &which));
    choice->algorithm = selector_choose(&comm->selector, which, bytes)->name;
    choice->backend = transport_backend_name(&comm->transport.shape);
    return 0;
}

int LcalCommGetCompression(LcalCommPtr handle, const char *collective, int64_t bytes,
                           HcclDataType dataType, HcclReduceOp op, LcalCompression *compression)
{
    struct comm *comm;
    enum collective which;

    TRY(comm_find(handle, &comm));
    TRY(require(compression, "compression"));
    TRY(read_question(collective, bytes, &which));
    TRY(check_reduction(dataType, op));

    struct call call = call_make(which, 1, dataType, op, 0);
    call.compression = comm->selector.compression;
    call.count = call_count_for(call, comm->size, bytes);
    *compression = selector_apply_compression(&comm->selector, call).compression;
    return 0;
}

const char *LcalGetAlgorithmName(const char *collective, int index)
{
    enum collective which;

    if (!collective || collective_parse(collective, &which) != 0)
        return NULL;
    for (int i = 0; i < ALGORITHM_COUNT; i++)
        if (algorithms[i]->write[which] && index-- == 0)
            return algorithms[i]->name;
    return NULL;
}

int LcalCommGetShape(LcalCommPtr handle, const char **shape)
{
    struct comm *comm;

    TRY(comm_find(handle, &comm));
    TRY(require(shape, "shape"));
    *shape = comm->selector.shape;
    return 0;
}

int LcalCommGetBytesSent(LcalCommPtr handle, int peer, uint64_t *bytes)
{
    struct comm *comm;

    TRY(comm_find(handle, &comm));
    TRY(require(bytes, "bytes"));
    TRY(check_rank(comm, "peer", peer));
    *bytes = transport_bytes_sent(&comm->transport, peer);
    return 0;
}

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

/* The units of one level within the unit of an outer level that holds this virtual rank. */
static LcalLevel find_level(const struct layout *layout, int inner, int outer, int vrank)
{
    const int *unit_of = layout->levels[inner].unit_of;
    const int *first = &layout->levels[outer].first[layout->levels[outer].unit_of[vrank]];

    return (LcalLevel){.index = unit_of[vrank] - unit_of[first[0]],
                       .count = unit_of[first[1] - 1] - unit_of[first[0]] + 1};
}

int LcalCommGetLevels(LcalCommPtr handle, int rank, LcalLevels *levels)
{
    struct comm *comm;

    TRY(comm_find(handle, &comm));
    TRY(require(levels, "levels"));
    TRY(check_rank(comm, "rank", rank));

    const struct layout *layout = &comm->layout;
    int vrank = layout->vrank_of[rank];

    levels->rankInGroup = find_level(layout, LEVEL_RANK, layout->group_level, vrank);
    levels->groupInHost = find_level(layout, layout->group_level, LEVEL_HOST, vrank);
    levels->hostInJob = find_level(layout, LEVEL_HOST, LEVEL_JOB, vrank);
    return 0;
}
