#include "comm/dfx.h"

#include <inttypes.h>

enum { CALLS_SHOWN = 16 };

void dfx_log_setup(const struct op_driver *driver, const struct selector *selector,
                   const struct layout *layout, const struct peer_summary *peers,
                   enum log_level level)
{
    const struct options *options = driver->options;
    const struct control_job *job = &driver->control->job;
    char buffer[ERROR_TEXT_BYTES];
    struct text order = text_over(buffer, sizeof(buffer));

    if (!log_enabled(level))
        return;
    log_line(level, "%s: %s%s%s; topology %s, algorithm %s%s, %s kernels%s",
             control_own_name(driver->control).text, selector->shape,
             *peers->provider ? " provider=" : "", peers->provider, options->topology,
             options->algorithm, options->deterministic ? ", deterministic" : "",
             fold_instruction_set(), peers->own_crowding > 1 ? ", more ranks than cores" : "");
    for (int vrank = 0; vrank < job->size; vrank++)
        text_add(&order, " %d", layout->rank_at[vrank]);
    log_line(level, "rank %d: %d shm and %d fabric peers; ring order%s", job->rank,
             driver->transport->local_size - 1, job->size - driver->transport->local_size, buffer);
}

void dfx_log_calls(struct control *control, uint64_t submitted, enum log_level level)
{
    const struct control_job *job = &control->job;
    struct report own;
    const struct recent_calls *recent = &own.status.calls;
    char text[CALL_TEXT_BYTES];

    control_inquire(control, job->rank, 0, &own);
    log_line(level, "rank %d: %" PRIu64 " calls submitted, %" PRIu64 " begun, %" PRIu64 " finished",
             job->rank, submitted, recent->begun, recent->finished);
    for (uint64_t age = MIN(recent->count, CALLS_SHOWN); age-- > 0;)
        log_line(level, "rank %d:   #%" PRIu64 " %s%s", job->rank, recent->begun - age,
                 call_describe(&recent->calls[age], text),
                 recent->begun - age > recent->finished ? " (not finished)" : "");
    if (control_failed(control))
        log_line(level, "rank %d: failed: %s", job->rank, control_fault(control)->text);
    else if (own.status.suspect.rank >= 0)
        log_line(level, "rank %d: held up by rank %d", job->rank, own.status.suspect.rank);
}

void dfx_log_peers(const struct op_driver *driver, enum log_level level)
{
    const struct control_job *job = &driver->control->job;

    for (int peer = 0; peer < job->size; peer++)
        if (peer != job->rank)
            log_line(level, "rank %d:   %s link to %s, %" PRIu64 " bytes sent", job->rank,
                     transport_window(driver->transport, peer) ? "shm" : "fabric",
                     control_name(driver->control, peer).text,
                     transport_bytes_sent(driver->transport, peer));
}
