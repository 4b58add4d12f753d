/* One-shot: the whole buffer goes straight to whoever needs it. 1 step, n(p-1) bytes a rank. */
#include "collectives/algorithms/phases.h"

void oneshot_reduce(struct draft *draft, const struct team *team, int leader, struct span blocks,
                    enum form takes, enum form gives)
{
    if (team->self == leader)
        MOVE(draft, blocks, team_all(draft, team), PEERS(SELF), gives == FORM_RESULT, takes, gives);
    else
        MOVE(draft, blocks, PEERS(SELF), PEERS(team->members[leader]), .gives = takes);
}

void oneshot_broadcast(struct draft *draft, const struct team *team, int leader)
{
    if (team->self == leader)
        MOVE(draft, draft_whole(draft), PEERS(SELF), team_others(draft, team), .final = true);
    else
        MOVE(draft, draft_whole(draft), PEERS(team->members[leader]), PEERS(SELF), .final = true);
}

static void all_reduce(struct draft *draft)
{
    const struct team *team = &draft->everyone;

    draft->blocks = 1;
    MOVE(draft, draft_whole(draft), PEERS(SELF), team_others(draft, team));
    MOVE(draft, draft_whole(draft), team_all(draft, team), PEERS(SELF), .final = true);
}

static void broadcast(struct draft *draft)
{
    draft->blocks = 1;
    oneshot_broadcast(draft, &draft->everyone, draft->key.root);
}

static void reduce(struct draft *draft)
{
    draft->blocks = 1;
    oneshot_reduce(draft, &draft->everyone, draft->key.root, draft_whole(draft), FORM_INPUT,
                   FORM_RESULT);
}

static double cost(const struct machine *machine, enum collective collective, double n)
{
    if (collective_traits[collective].rooted)
        return cost_of_fan(machine, n, collective == BROADCAST);
    return cost_of_exchange(machine, n, true);
}

const struct algorithm oneshot_algorithm = {
    .name = "oneshot",
    .write = {[ALLREDUCE] = all_reduce,
              [BROADCAST] = broadcast,
              [BARRIER] = all_reduce,
              [REDUCE] = reduce},
    .cost = cost,
    .rank_ordered = true,
};
