/* Changing a communicator's compression, which all its ranks must do alike. */
#include "comm/comm.h"

/* The AllGather ends only after every earlier call, so none of those sees the change. */
int comm_set_compression(struct comm *comm, LcalCompression compression)
{
    uint8_t wishes[MAX_RANKS];

    wishes[comm->rank] = compression;
    TRY(collective_op_share(&comm->collectives, wishes, sizeof(*wishes), NULL));
    for (int rank = 1; rank < comm->size; rank++)
        if (wishes[rank] != wishes[0])
            return error_set(LCAL_ERROR_MISMATCH,
                             "rank 0 asks for compression %s, but rank %d for %s; make them agree",
                             options_compression_name(wishes[0]), rank,
                             options_compression_name(wishes[rank]) ?: "something else");
    TRY(selector_set_compression(&comm->selector, compression));
    comm->settings.options.compression = compression;
    call_cache_forget_calls(&comm->collectives.call_cache);
    return 0;
}
