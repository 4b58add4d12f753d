/* The algorithms, and the phases of theirs that others reuse on smaller teams. A reducing phase is
 * told whether its result is final. A leader is a member's number. The one-shot and doubling
 * phases move all blocks at once; the others go by the team's bounds. */
#ifndef COLLECTIVES_ALGORITHMS_PHASES_H
#define COLLECTIVES_ALGORITHMS_PHASES_H

#include "collectives/algorithm.h"

extern const struct algorithm oneshot_algorithm, mesh_algorithm, ring_algorithm, tree_algorithm,
    doubling_algorithm, circulant_algorithm, hierarchical_algorithm, leaders_algorithm;

void oneshot_reduce(struct draft *draft, const struct team *team, int leader, bool final);
void oneshot_broadcast(struct draft *draft, const struct team *team, int leader);

void mesh_reduce_scatter(struct draft *draft, const struct team *team, bool final);
void mesh_all_gather(struct draft *draft, const struct team *team);
void mesh_gather(struct draft *draft, const struct team *team, int leader);
void mesh_scatter(struct draft *draft, const struct team *team, int leader);

void doubling_all_reduce(struct draft *draft, const struct team *team);

void circulant_reduce_scatter(struct draft *draft, const struct team *team);
void circulant_all_gather(struct draft *draft, const struct team *team);

#endif
