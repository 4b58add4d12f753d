/* Leaders: for small calls on many ranks. One rank speaks for each team, as tiers.h draws it, so
 * most ranks send one message or none, and a leader at most 7 for each tier. Between h hosts it
 * takes log2 h steps: AllReduce by doubling, Broadcast and Reduce along a binomial tree. */
#include "collectives/algorithms/tiers.h"

static int binomial_parent(int member)
{
    return member & (member - 1);
}

static void all_reduce(struct plan_builder *builder)
{
    struct tiers tiers;

    tiers_open(&tiers, builder, 1, TOP_UNCUT);
    tiers_reduce_shares(&tiers);
    if (tiers.top && tiers.joins_hosts)
        doubling_all_reduce(builder, &tiers.top->team, tiers.top->takes);
    else if (tiers.top)
        oneshot_all_reduce(builder, &tiers.top->team, tiers.top->takes);
    tiers_spread_shares(&tiers);
}

static void all_gather(struct plan_builder *builder)
{
    tiers_all_gather(builder, 1);
}

static void reduce_scatter(struct plan_builder *builder)
{
    tiers_reduce_scatter(builder, 1);
}

static void broadcast(struct plan_builder *builder)
{
    tiers_broadcast(builder, binomial_parent);
}

static void reduce(struct plan_builder *builder)
{
    tiers_reduce(builder, 1, binomial_parent);
}

static void gather(struct plan_builder *builder)
{
    struct tiers tiers;

    tiers_open(&tiers, builder, 1, TOP_CUT_FOR_ALL);
    tiers_hand_blocks_up(&tiers);
    if (tiers.top)
        mesh_gather(builder, &tiers.top->team, 0);
}

static void scatter(struct plan_builder *builder)
{
    struct tiers tiers;

    tiers_open(&tiers, builder, 1, TOP_CUT_FOR_ALL);
    if (tiers.top)
        mesh_scatter(builder, &tiers.top->team, 0);
    tiers_hand_blocks_down(&tiers);
}

static double cost(const struct machine *machine, enum collective collective, double n)
{
    double time = tiers_cost(machine, collective, n, 1, false);

    /* Blocks that fill messages by themselves take no fewer for being passed on by leaders. */
    if ((collective == GATHER || collective == SCATTER) && machine->hosts == 1 &&
        n / machine->ranks >= machine->shm_bytes)
        return MAX(time, mesh_algorithm.cost(machine, collective, n));
    return time;
}

const struct algorithm leaders_algorithm = {
    .name = "leaders",
    .write = {[ALLREDUCE] = all_reduce,
              [ALLGATHER] = all_gather,
              [REDUCESCATTER] = reduce_scatter,
              [BROADCAST] = broadcast,
              [BARRIER] = all_reduce,
              [REDUCE] = reduce,
              [GATHER] = gather,
              [SCATTER] = scatter},
    .cost = cost,
};
