/* The simulator predicts how long a call takes, by walking all ranks' plans with a clock for each
 * rank.
 *
 * A rank does one step at a time, whichever lane it is on, and pays the prices of cost.h for each
 * message that it takes or gives, at the size that the machine's `growth` gives its form, and for
 * compressing. A message arrives a latency later, and its slot is free a latency after it is taken.
 * A host's ranks queue for its cores, and for its network link in each direction. The network
 * between the links never congests, and all ranks start together. */
#ifndef COLLECTIVES_VERIFY_SIMULATOR_H
#define COLLECTIVES_VERIFY_SIMULATOR_H

#include "collectives/algorithms/algorithm.h"

struct simulator {
    struct machine machine;
    double bandwidth; /* of each host's link, in bytes a second */

    /* Slices past about this many steps are not walked, but taken to go at the pace of the last
     * that were. */
    double max_steps;

    struct plan *plans[2]; /* by variant; the second is null if it would be the same */
};

/* With the machine's own prices, and no plans yet. The other fields may be changed at any time. */
struct simulator simulator_for(const struct machine *machine);

/* `key->self` and `key->variant` are ignored. Unload it even after a failure. */
int simulator_load(struct simulator *simulator, const struct algorithm *algorithm,
                   const struct plan_key *key);
void simulator_unload(struct simulator *simulator);

/* Until the last rank is done, when the larger buffer has `bytes` in `slices` equal parts. */
int simulator_time(const struct simulator *simulator, double bytes, size_t slices, double *seconds);

#endif
