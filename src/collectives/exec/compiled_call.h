/* A route is all that a call's description decides: its slices, and a schedule for each lane. */
#ifndef COLLECTIVES_EXEC_COMPILED_CALL_H
#define COLLECTIVES_EXEC_COMPILED_CALL_H

#include "collectives/exec/schedule.h"
#include "collectives/exec/store_policy.h"
#include "transport/transport.h"

/* A plan, with the links that it uses on one lane. */
struct program {
    struct plan plan;
    struct link **links; /* beside plan.peers; null for SELF */
};

/* Starts zeroed, and can be worked out again for another call. */
struct route {
    struct call call;
    uint64_t era; /* for the router */
    uint64_t signature;
    struct slicing slicing;
    struct formats formats;
    int lanes;  /* in use */
    bool large; /* messages are long enough for lending to pay */
    bool brief; /* one short slice over windows, so this rank lends nothing and polls no fabric */
    bool dense; /* blocks lie back to back, where a peer would look for them */
    size_t input_bytes;
    size_t output_bytes;
    struct schedule schedules[MOST_LANES];
    struct gauge gauge;
};

struct slicing route_cut_slices(const struct transport_shape *shape, const struct plan *plan,
                                const struct call *call, const struct spacing *spacings);

/* There is a program for each of `lanes`, and they must outlive the route. `spacings` has the
 * input's and the output's, or is null; it is not kept. */
int route_work_out(struct route *route, const struct program *programs, int lanes,
                   const struct transport_shape *shape, const struct call *call,
                   const struct spacing *spacings);
void route_free(struct route *route);

#endif
