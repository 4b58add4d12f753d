/* Calls that look at a communicator, or at what the library would choose, and change nothing. */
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

int LcalCommGetChoice(LcalCommPtr handle, const char *collective, int64_t bytes, LcalChoice *choice)
{
    struct comm *comm;
    enum collective which;

    TRY(comm_find(handle, &comm));
    TRY(require(collective, "collective"));
    TRY(require(choice, "choice"));
    TRY(collective_parse(collective, &which));
    if (bytes < 0)
        return REFUSE("bytes is negative");
    choice->algorithm = selector_choose(&comm->selector, which, bytes)->name;
    choice->backend = transport_backend_name(&comm->transport.shape);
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
    if (peer < 0 || peer >= comm->size)
        return REFUSE("peer is %d; use 0 to %d", peer, comm->size - 1);
    *bytes = transport_bytes_sent(&comm->transport, peer);
    return 0;
}
