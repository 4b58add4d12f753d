/* One-shot: the whole buffer goes straight to whoever needs it. 1 step, n(p-1) bytes a rank. */
#include "collectives/algorithms/phases.h"

void oneshot_reduce(struct plan_builder *builder, const struct team *team, int leader,
                    struct block_range blocks, enum form takes, enum form gives)
{
    if (team->self == leader)
        MOVE(builder, blocks, team_all(builder, team), PEERS(SELF), gives == FORM_RESULT, takes,
             gives);
    else
        MOVE(builder, blocks, PEERS(SELF), PEERS(team->members[leader]), .gives = takes);
}

void oneshot_broadcast(struct plan_builder *builder, const struct team *team, int leader)
{
    if (team->self == leader)
        MOVE(builder, builder_whole(builder), PEERS(SELF), team_others(builder, team),
             .final = true);
    else
        MOVE(builder, builder_whole(builder), PEERS(team->members[leader]), PEERS(SELF),
             .final = true);
}

void oneshot_all_reduce(struct plan_builder *builder, const struct team *team, enum form takes)
{
    MOVE(builder, builder_whole(builder), PEERS(SELF), team_others(builder, team), .gives = takes);
    MOVE(builder, builder_whole(builder), team_all(builder, team), PEERS(SELF), true, takes);
}

static void all_reduce(struct plan_builder *builder)
{
    builder->blocks = 1;
    oneshot_all_reduce(builder, &builder->everyone, FORM_INPUT);
}

static void broadcast(struct plan_builder *builder)
{
    builder->blocks = 1;
    oneshot_broadcast(builder, &builder->everyone, builder->key.root);
}

static void reduce(struct plan_builder *builder)
{
    builder->blocks = 1;
    oneshot_reduce(builder, &builder->everyone, builder->key.root, builder_whole(builder),
                   FORM_INPUT, FORM_RESULT);
}

static double cost(const struct machine *machine, enum collective collective, double n)
{
    double time = collective_traits[collective].rooted
                      ? cost_of_fan(machine, n, collective == BROADCAST)
                      : cost_of_exchange(machine, n, true);

    return time * cost_of_contention(machine) *
           (collective == BROADCAST ? 1 : cost_of_wide_folds(machine));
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
