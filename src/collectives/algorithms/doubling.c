/* Recursive doubling: partners 1, 2, 4, ... apart swap and fold all they have. log2 p steps and
 * n log2 p bytes a rank; two steps more if p is not a power of two. */
#include "collectives/algorithms/phases.h"

/* Both partners fold in the same order, so that they get the same bits. */
static void swap(struct draft *draft, struct span blocks, int partner, bool is_lower, bool final)
{
    MOVE(draft, blocks, PEERS(SELF), PEERS(partner));
    MOVE(draft, blocks, is_lower ? PEERS(SELF, partner) : PEERS(partner, SELF), PEERS(SELF), final);
}

/* The first members pair up, and the odd one of each pair sits out, leaving a power of two. */
void doubling_all_reduce(struct draft *draft, const struct team *team)
{
    struct span blocks = draft_whole(draft);
    int players = (1 << log2_up(team->size + 1)) / 2;
    int pairs = team->size - players;
    bool paired = team->self < 2 * pairs;
    int self = paired ? team->self / 2 : team->self - pairs;

    if (paired && team->self % 2) {
        MOVE(draft, blocks, PEERS(SELF), PEERS(team_peer(team, -1)));
        MOVE(draft, blocks, PEERS(team_peer(team, -1)), PEERS(SELF), .final = true);
        return;
    }
    if (paired)
        MOVE(draft, blocks, PEERS(SELF, team_peer(team, 1)), PEERS(SELF));
    for (int distance = 1; distance < players; distance *= 2) {
        int other = self ^ distance;

        swap(draft, blocks, team->members[other + MIN(other, pairs)], self < other,
             2 * distance == players);
    }
    if (paired)
        MOVE(draft, blocks, PEERS(SELF), PEERS(team_peer(team, 1)), .final = true);
}

static void all_reduce(struct draft *draft)
{
    draft->blocks = 1;
    doubling_all_reduce(draft, &draft->everyone);
}

static double cost(const struct machine *machine, enum collective collective, double n)
{
    int inner = doubling_steps(machine->ranks) - doubling_steps(machine->hosts);

    (void)collective;
    return MAX(inner, 0) * cost_of_round(machine, machine->host_reach, 1, n) +
           doubling_steps(machine->hosts) * cost_of_round(machine, CLUSTER, machine->sharing, n);
}

const struct algorithm doubling_algorithm = {
    .name = "doubling",
    .write = {[ALLREDUCE] = all_reduce, [BARRIER] = all_reduce},
    .cost = cost,
};
