/* Runs plans over links. The data is cut into slices, and the plan is run once for each. Slices
 * take turns on the lanes, which advance independently, so one's wait is another's work. */
#ifndef COLLECTIVES_ENGINE_H
#define COLLECTIVES_ENGINE_H

#include "base/wait.h"
#include "collectives/route.h"

/* One lane's place in the call. */
struct lane {
    const struct program *program;
    const struct step *step; /* the next one */
    const struct step *end;
    size_t slice;
    int arrived; /* of the step's operands */

    char *start[SCRATCH + 1]; /* of this slice, in each buffer */
    size_t piece;             /* bytes of each block in it */
    size_t left;              /* bytes from its start to the end of the data */

    bool unsettled;    /* some link has yet to settle */
    bool scratch_lent; /* so it must before the next slice */
    bool outbox_used;
    char *outbox; /* device memory, like the scratch after it */
    size_t scratch_bytes;

    int most_peers; /* that these lists have room for */
    const char **sources;
    char **targets;
    struct room *rooms;
};

struct engine {
    const struct route *route;
    uint64_t signature;
    char *buffers[OUTPUT + 1];
    size_t strides[OUTPUT + 1]; /* from one rank's block to the next, where each has one */
    enum lending least_lending; /* that a step needs in this call */
    bool streams;               /* the output is too large to stay in the caches */
    int lanes_left;
    const struct link *awaited; /* by the last turn, if it was stuck or failed */
    size_t cache_bytes;
    struct lane lanes[MOST_LANES];
    struct router router;
};

/* `engine` starts zeroed. The arguments must outlive it. */
void engine_open(struct engine *engine, const struct layout *layout,
                 const struct selector *selector, struct transport *transport);
void engine_close(struct engine *engine);

/* Every message of the call carries a signature of `call` and `sequence`. */
int engine_begin(struct engine *engine, const struct call *call, uint64_t sequence,
                 const void *input, void *output);

/* A turn of at most one slice on each lane. Returns an enum progress or an error code. */
int engine_advance(struct engine *engine);

/* After a failure: takes back what the call has lent. */
void engine_give_up(struct engine *engine);

#endif
