/* These are the phases of algorithms that others reuse on smaller teams. A reducing phase is
 * told in which form its members send what they have, and perhaps which form it gives; otherwise
 * its result is final. A leader is a member's number. The one-shot and doubling phases move all
 * blocks at once; the others go by the team's bounds. */
#ifndef COLLECTIVES_ALGORITHMS_PHASES_H
#define COLLECTIVES_ALGORITHMS_PHASES_H

#include "collectives/algorithms/algorithm.h"

void oneshot_reduce(struct plan_builder *builder, const struct team *team, int leader,
                    struct block_range blocks, enum form takes, enum form gives);
void oneshot_all_reduce(struct plan_builder *builder, const struct team *team, enum form takes);
void oneshot_broadcast(struct plan_builder *builder, const struct team *team, int leader);

void mesh_reduce_scatter(struct plan_builder *builder, const struct team *team, enum form takes,
                         enum form gives);
void mesh_all_gather(struct plan_builder *builder, const struct team *team);
void mesh_gather(struct plan_builder *builder, const struct team *team, int leader);
void mesh_scatter(struct plan_builder *builder, const struct team *team, int leader);

void doubling_all_reduce(struct plan_builder *builder, const struct team *team, enum form takes);

void circulant_reduce_scatter(struct plan_builder *builder, const struct team *team,
                              enum form takes);
void circulant_all_gather(struct plan_builder *builder, const struct team *team);

static inline enum form form_entering_tier(int height, bool joins_hosts)
{
    return height == 0 ? FORM_INPUT : joins_hosts ? FORM_HOST_SUM : FORM_PARTIAL;
}

/* The mean growth of what a member sends in those phases; see cost_with_growth. */
double doubling_growth(const struct machine *machine, int members, enum form takes);
double circulant_growth(const struct machine *machine, int members, enum form takes);

#endif
