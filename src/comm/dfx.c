#include "comm/dfx.h"

#include <inttypes.h>

enum { CALLS_SHOWN = 16 };

void dfx_log_setup(const struct comm *comm, enum log_level level)
{
    const struct options *options = &comm->settings.options;
    char who[MEMBER_TEXT_BYTES];
    char buffer[ERROR_TEXT_BYTES];
    struct text order = text_over(buffer, sizeof(buffer));

    if (!log_enabled(level))
        return;
    log_line(level, "%s: %s%s%s; topology %s, algorithm %s%s, %s kernels%s",
             member_describe(&comm->roster->members[comm->rank], comm->rank, who),
             comm->selector.shape, *comm->provider ? " provider=" : "", comm->provider,
             options->topology, options->algorithm, options->deterministic ? ", deterministic" : "",
             fold_instruction_set(), comm->crowded ? ", more ranks than cores" : "");
    for (int position = 0; position < comm->size; position++)
        text_add(&order, " %d", comm->layout.rank_at[position]);
    log_line(level, "rank %d: %d window and %d fabric peers; ring order%s", comm->rank,
             comm->transport.local_size - 1, comm->size - comm->transport.local_size, buffer);
}

void dfx_log_calls(struct comm *comm, enum log_level level)
{
    struct report own;
    const struct recent_calls *recent = &own.status.calls;
    char text[CALL_TEXT_BYTES];

    control_inquire(&comm->control, comm->rank, 0, &own);
    log_line(level, "rank %d: %" PRIu64 " calls submitted, %" PRIu64 " begun, %" PRIu64 " finished",
             comm->rank, (uint64_t)comm->submitted, recent->begun, recent->finished);
    for (uint64_t age = MIN(recent->count, CALLS_SHOWN); age-- > 0;)
        log_line(level, "rank %d:   #%" PRIu64 " %s%s", comm->rank, recent->begun - age,
                 call_describe(&recent->calls[age], text),
                 recent->begun - age > recent->finished ? " (not finished)" : "");
    if (control_failed(&comm->control))
        log_line(level, "rank %d: failed: %s", comm->rank, control_fault(&comm->control)->text);
    else if (own.status.suspect.rank >= 0)
        log_line(level, "rank %d: held up by rank %d", comm->rank, own.status.suspect.rank);
}

void dfx_log_peers(const struct comm *comm, enum log_level level)
{
    char who[MEMBER_TEXT_BYTES];

    for (int peer = 0; peer < comm->size; peer++)
        if (peer != comm->rank)
            log_line(level, "rank %d:   %s link to %s, %" PRIu64 " bytes sent", comm->rank,
                     transport_window(&comm->transport, peer) ? "window" : "fabric",
                     member_describe(&comm->roster->members[peer], peer, who),
                     transport_bytes_sent(&comm->transport, peer));
}
