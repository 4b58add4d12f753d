/* Runs compiled calls over links. The schedule is run once for each slice. Slices take turns on the
 * lanes, which advance independently, so that one's wait is another's work. */
#ifndef COLLECTIVES_EXEC_ENGINE_H
#define COLLECTIVES_EXEC_ENGINE_H

#include "base/wait.h"
#include "collectives/exec/compiled_call.h"

/* How much of the outputs is written around the caches. */
enum streaming { STREAM_NONE, STREAM_HALF, STREAM_ALL };

/* One lane's place in the call. */
struct lane {
    const struct schedule *schedule;
    const struct action *action; /* the next one */
    int arrived;                 /* of its operands */
    size_t slice;
    size_t advance;           /* elements before the slice */
    char *start[NOWHERE + 1]; /* of the slice, in each buffer */

    bool needs_flush;  /* some link has yet to settle */
    bool scratch_lent; /* so it must before the next slice */
    bool outbox_used;
    char *outbox; /* device memory, like the scratch after it */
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
    const struct link *awaited; /* by the last turn, if it was stuck or failed */

    /* For a large compiled call. */
    enum lending min_lending; /* that a step needs in this call */
    enum streaming streaming;

    struct lane lanes[MAX_LANES];
};

/* Every message of the call carries a signature of the compiled call's call and of `sequence`. */
int engine_begin(struct engine *engine, struct compiled_call *compiled, uint64_t sequence,
                 const void *input, void *output);

/* A turn of at most one slice on each lane. Returns an enum progress or an error code. */
int engine_advance(struct engine *engine);

/* After a failure: takes back what the call has lent. */
void engine_give_up(struct engine *engine);

void engine_close(struct engine *engine);

#endif
