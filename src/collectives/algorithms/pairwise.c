/* Pairwise: an AlltoAll in rounds, each with a few peers. p-1 messages and n(p-1)/p bytes a rank,
 * as in a mesh; but few are under way at once, so they can be long however many ranks there are. */
#include "collectives/algorithms/algorithm.h"

enum { DISTANCES_A_ROUND = 4, PEERS_A_ROUND = 2 * DISTANCES_A_ROUND };

/* A round has the peers at the same distances before and after this rank. So in place, the block
 * for a peer is sent before that peer's block overwrites it. */
static void all_to_all(struct plan_builder *builder)
{
    const struct team *team = &builder->everyone;

    builder->staged = PEERS_A_ROUND;
    for (int near = 1; 2 * near <= team->size; near += DISTANCES_A_ROUND) {
        int offsets[PEERS_A_ROUND];
        int count = 0;

        for (int distance = near; distance < near + DISTANCES_A_ROUND; distance++) {
            if (2 * distance <= team->size)
                offsets[count++] = distance;
            if (2 * distance < team->size)
                offsets[count++] = -distance;
        }
        for (int i = 0; i < count; i++)
            MOVE(builder, team_blocks(team, offsets[i], 1), PEERS(SELF),
                 PEERS(team_peer(team, offsets[i])));
        for (int i = 0; i < count; i++)
            MOVE(builder, team_blocks(team, -offsets[i], 1), PEERS(team_peer(team, -offsets[i])),
                 PEERS(SELF));
    }
}

static double cost(const struct machine *machine, enum collective collective, double n)
{
    int rounds = (int)divide_up(machine->ranks - 1, PEERS_A_ROUND);
    double block = n / machine->ranks;

    (void)collective;
    return (rounds - 1) * cost_of_waiting(machine, machine->reach, block) +
           cost_of_exchange(machine, block, false);
}

const struct algorithm pairwise_algorithm = {
    .name = "pairwise",
    .write = {[ALLTOALL] = all_to_all},
    .cost = cost,
};
