/* The engine runs a compiled call over links. The call's data is cut into slices, and the schedule
 * is run once for each. Slices go to the lanes in rotation. Each lane has its own links and
 * advances by itself, so that one's wait is another's work.
 *
 *     lane 0:  | slice 0 | slice 2 | slice 4 |
 *     lane 1:      | slice 1 | slice 3 |
 */
#ifndef COLLECTIVES_EXEC_ENGINE_H
#define COLLECTIVES_EXEC_ENGINE_H

#include "base/wait.h"
#include "collectives/exec/compiled_call.h"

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
    char *buffers[OUTPUT + 1];
    int lanes_left;
    unsigned stuck_turns;
    const struct link *awaited; /* by the last turn, if it was stuck or failed */

    enum lending min_lending; /* that a step needs in this call, if that is large */
    struct lane lanes[MAX_LANES];
};

/* Every message carries a signature, made from the call's description and `sequence`. */
int engine_begin(struct engine *engine, struct compiled_call *compiled, uint64_t sequence,
                 const void *input, void *output);

/* A turn of at most one slice on each lane. Returns an enum progress or an error code. */
int engine_advance(struct engine *engine);

/* After a failure: takes back what the call has lent or exposed. */
void engine_give_up(struct engine *engine);

void engine_close(struct engine *engine);

#endif
