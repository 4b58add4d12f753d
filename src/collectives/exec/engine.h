/* The engine runs a compiled call over links. The call's data is cut into slices, and the schedule
 * is run once for each. Slices go to the lanes in rotation. Each lane has its own links and
 * advances by itself, so that one's wait is another's work.
 *
 *     lane 0:  | slice 0 | slice 2 | slice 4 |
 *     lane 1:      | slice 1 | slice 3 |
 */
#ifndef COLLECTIVES_EXEC_ENGINE_H
#define COLLECTIVES_EXEC_ENGINE_H

#include "base/inline.h"
#include "base/wait.h"
#include "collectives/exec/brief.h"

enum { STUCK_TURNS_A_POLL = 32 };

/* One lane's place in the call. */
struct lane {
    const struct schedule *schedule;
    const struct action *action; /* the next one */
    int arrived;                 /* of its operands */
    size_t slice;
    size_t advance;           /* elements before the slice */
    char *start[NOWHERE + 1]; /* of the slice, in each buffer */

    bool needs_flush;  /* some link does */
    bool scratch_lent; /* so that must come before the next slice */
    size_t scratch_bytes;

    int max_peers; /* that these lists have room for */
    const char **sources;
    struct wire_format *formats; /* of the sources of a wide fold */
    char **targets;
    struct send_buffer *send_buffers;
};

/* Starts zeroed but for the transport. */
struct engine {
    struct transport *transport;
    struct compiled_call *compiled;
    uint64_t signature;
    int spins; /* that a brief call may still spend on waiting, before it ends a turn as stuck */
    char *buffers[OUTPUT + 1];
    int lanes_left; /* 0 in a brief call, which has nothing to take back */
    unsigned stuck_turns;
    const struct link *awaited; /* by the last turn, if it was stuck or failed */

    enum lending min_lending; /* that a step needs in this call, if that is large */
    struct lane lanes[MAX_LANES];
};

/* What the next two do for a call that is not brief, or that needs more memory than any before. */
int engine_begin_lanes(struct engine *engine, const void *input, void *output);
int engine_advance_slices(struct engine *engine);

/* Every message carries a signature, made from the call's description and `sequence`. */
INLINE int engine_begin(struct engine *engine, struct compiled_call *compiled, uint64_t sequence,
                        const void *input, void *output)
{
    const struct schedule *schedule = compiled->schedules;
    struct lane *lane = engine->lanes;

    engine->compiled = compiled;
    engine->signature = hash_add(compiled->signature, sequence);
    if (!compiled->brief || schedule->max_peers > lane->max_peers ||
        schedule->scratch_bytes > lane->scratch_bytes)
        return engine_begin_lanes(engine, input, output);
    lane->schedule = schedule;
    lane->action = schedule->actions;
    lane->start[INPUT] = (char *)input;
    lane->start[OUTPUT] = output;
    return 0;
}

/* A turn of at most one slice on each lane. Returns an enum progress or an error code. */
INLINE int engine_advance(struct engine *engine)
{
    int progress = engine->compiled->brief ? brief_advance(engine) : engine_advance_slices(engine);

    /* A poll is a system call, which a call without fabric links spends seldom: on peers' puts. */
    if (progress == PROGRESS_STUCK && ++engine->stuck_turns % STUCK_TURNS_A_POLL == 0)
        transport_progress(engine->transport);
    return progress;
}

/* After a failure: takes back what the call has lent or exposed. */
void engine_give_up(struct engine *engine);

void engine_close(struct engine *engine);

#endif
