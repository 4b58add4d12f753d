/* A compiled call is all that a call's description decides: its slices, and a schedule for each
 * lane. */
#ifndef COLLECTIVES_EXEC_COMPILED_CALL_H
#define COLLECTIVES_EXEC_COMPILED_CALL_H

#include "collectives/exec/schedule.h"
#include "collectives/exec/store_policy.h"
#include "transport/transport.h"

/* A plan, with the links that it uses on one lane. */
struct linked_plan {
    struct plan plan;
    struct link **links; /* beside plan.peers; null for SELF */
    bool uses_fabric;
};

/* Starts zeroed, and can be worked out again for another call. */
struct compiled_call {
    struct call given; /* for the call cache, as is the era: the call as the program made it */
    uint64_t era;
    struct call call;
    uint64_t signature;
    struct slicing slicing;
    struct formats formats;
    int lanes;        /* in use */
    bool large;       /* messages are long enough for lending to pay */
    bool uses_fabric; /* on this rank */
    bool brief;       /* one short slice over shm, so this rank lends nothing and polls no fabric */
    bool dense;       /* blocks lie back to back, where a peer would look for them */
    size_t input_bytes;
    size_t output_bytes;
    struct schedule schedules[MAX_LANES];
    struct store_policy store_policy;
};

struct slicing slicing_for_call(const struct transport_shape *shape, const struct plan *plan,
                                const struct call *call, const struct block_layout *block_layouts);

/* There is a linked plan for each of `lanes`, and they must outlive the compiled call.
 * `block_layouts` has the input's and the output's, or is null; it is not kept. */
int compiled_call_build(struct compiled_call *compiled, const struct linked_plan *linked_plans,
                        int lanes, const struct transport_shape *shape, const struct call *call,
                        const struct block_layout *block_layouts);
void compiled_call_free(struct compiled_call *compiled);

#endif
