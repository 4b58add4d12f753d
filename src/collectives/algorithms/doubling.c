/* Recursive doubling: partners 1, 2, 4, ... apart swap and fold all they have. log2 p steps and
 * n log2 p bytes a rank; two steps more if p is not a power of two. */
#include "collectives/algorithms/phases.h"

/* Both partners fold in the same order, so that they get the same bits. */
static void swap(struct plan_builder *builder, int partner, bool is_lower, bool final,
                 enum form own, enum form theirs)
{
    MOVE(builder, builder_whole(builder), PEERS(SELF), PEERS(partner), .gives = own);
    MOVE(builder, builder_whole(builder), is_lower ? PEERS(SELF, partner) : PEERS(partner, SELF),
         PEERS(SELF), final, theirs);
}

/* The first members pair up, and the odd one of each pair sits out, leaving a power of two. */
void doubling_all_reduce(struct plan_builder *builder, const struct team *team, enum form takes)
{
    struct block_range blocks = builder_whole(builder);
    int players = (1 << log2_up(team->size + 1)) / 2;
    int pairs = team->size - players;
    bool paired = team->self < 2 * pairs;
    int self = paired ? team->self / 2 : team->self - pairs;

    if (paired && team->self % 2) {
        MOVE(builder, blocks, PEERS(SELF), PEERS(team_peer(team, -1)), .gives = takes);
        MOVE(builder, blocks, PEERS(team_peer(team, -1)), PEERS(SELF), .final = true);
        return;
    }
    if (paired)
        MOVE(builder, blocks, PEERS(SELF, team_peer(team, 1)), PEERS(SELF), .takes = takes);
    for (int distance = 1; distance < players; distance *= 2) {
        int other = self ^ distance;
        bool is_lower = self < other;
        enum form own = distance == 1 && !paired ? takes : FORM_PARTIAL;
        enum form theirs = distance == 1 && other >= pairs ? takes : FORM_PARTIAL;

        swap(builder, team->members[other + MIN(other, pairs)], is_lower, 2 * distance == players,
             own, theirs);
    }
    if (paired)
        MOVE(builder, blocks, PEERS(SELF), PEERS(team_peer(team, 1)), .final = true);
}

static void all_reduce(struct plan_builder *builder)
{
    builder->blocks = 1;
    doubling_all_reduce(builder, &builder->everyone, FORM_INPUT);
}

/* The first step carries what the members have, and the step to those that sat out a result. */
double doubling_growth(const struct machine *machine, int members, enum form takes)
{
    int steps = doubling_steps(members);
    int results = steps - log2_up(members);

    return (machine->growth[takes] + results +
            (steps - 1 - results) * machine->growth[FORM_PARTIAL]) /
           steps;
}

static double cost(const struct machine *machine, enum collective collective, double n)
{
    int inner = doubling_steps(machine->ranks) - doubling_steps(machine->hosts);
    double growth = inner > 0 && machine->hosts > 1
                        ? machine->growth[FORM_PARTIAL]
                        : doubling_growth(machine, machine->ranks, FORM_INPUT);
    struct machine loaded = cost_with_growth(machine, REDUCE, FORM_PARTIAL, growth);

    (void)collective;
    return MAX(inner, 0) * cost_of_round(&loaded, machine->host_reach, 1, n) +
           doubling_steps(machine->hosts) * cost_of_round(&loaded, CLUSTER, machine->sharing, n);
}

const struct algorithm doubling_algorithm = {
    .name = "doubling",
    .write = {[ALLREDUCE] = all_reduce, [BARRIER] = all_reduce},
    .cost = cost,
};
