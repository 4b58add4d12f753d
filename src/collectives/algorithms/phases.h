/* A phase is a part of a flat algorithm, such as the mesh's ReduceScatter, that runs on any team.
 * The algorithms that work in tiers are built from these.
 *
 *     takes    the form in which the members send what they have
 *     gives    the form of the result; a reducing phase without it gives a final one
 *     leader   a member's number in the team, not a virtual rank
 *
 * The one-shot and doubling phases move all their blocks together. In the others each member owns
 * the blocks that the team's bounds give it. */
#ifndef COLLECTIVES_ALGORITHMS_PHASES_H
#define COLLECTIVES_ALGORITHMS_PHASES_H

#include "collectives/algorithms/algorithm.h"

void oneshot_reduce(struct plan_builder *builder, const struct team *team, int leader,
                    struct block_range blocks, enum form takes, enum form gives);
void oneshot_all_reduce(struct plan_builder *builder, const struct team *team, enum form takes);
void oneshot_broadcast(struct plan_builder *builder, const struct team *team, int leader);

void mesh_deal(struct plan_builder *builder, const struct team *team, enum form form);
void mesh_reduce_scatter(struct plan_builder *builder, const struct team *team, enum form takes,
                         enum form gives);
void mesh_all_gather(struct plan_builder *builder, const struct team *team);
void mesh_gather(struct plan_builder *builder, const struct team *team, int leader);
void mesh_scatter(struct plan_builder *builder, const struct team *team, int leader);

/* The members are on different hosts. A Reduce ends at member 0, and member m + 1 owns the blocks
 * that the bounds give to m. A compressed ReduceScatter is the mesh's. */
void compressed_all_reduce(struct plan_builder *builder, const struct team *team);
void compressed_reduce(struct plan_builder *builder, const struct team *team);

void doubling_all_reduce(struct plan_builder *builder, const struct team *team, enum form takes);

void circulant_reduce_scatter(struct plan_builder *builder, const struct team *team,
                              enum form takes);
void circulant_all_gather(struct plan_builder *builder, const struct team *team);

/* The form that a tier takes. The lowest tier has a height of 0. */
static inline enum form form_entering_tier(int height, bool joins_hosts)
{
    return height == 0 ? FORM_INPUT : joins_hosts ? FORM_HOST_SUM : FORM_PARTIAL;
}

/* The mean growth of what a member sends in those phases; see cost_with_growth. */
double doubling_growth(const struct machine *machine, int members, enum form takes);
double circulant_growth(const struct machine *machine, int members, enum form takes);

#endif
