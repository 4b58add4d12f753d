/* Hierarchical: for large calls on many ranks. Every team shares its work out, as tiers.h draws it,
 * so with t tiers an AllReduce takes 2t steps of at most 7 messages, and about 2n bytes a rank.
 * It sends 2n(h-1)/h bytes out of each of h hosts; AllGather and ReduceScatter half of that.
 * Broadcast and Reduce pass from host to host in a chain, and cross each boundary once.
 * It is the one algorithm that can compress what crosses between hosts (compressed.c). */
#include "collectives/algorithms/tiers.h"

/* Few shares cross the network, so that messages there stay long however many ranks a host has. */
static int max_shares(int hosts)
{
    return hosts == 1 ? MAX_RANKS : hosts <= 4 ? MAX_TEAM : MAX_TEAM / 2;
}

static int max_shares_of(const struct plan_builder *builder)
{
    return max_shares(builder->key.layout->levels[LEVEL_HOST].units);
}

static int previous_in_chain(int member)
{
    return member - 1;
}

static void all_reduce(struct plan_builder *builder)
{
    struct tiers tiers;

    tiers_open(&tiers, builder, max_shares_of(builder), TOP_CUT_FOR_ALL);
    tiers_reduce_shares(&tiers);
    top_all_reduce(&tiers);
    tiers_spread_shares(&tiers);
}

static void all_gather(struct plan_builder *builder)
{
    tiers_all_gather(builder, max_shares_of(builder));
}

static void reduce_scatter(struct plan_builder *builder)
{
    tiers_reduce_scatter(builder, max_shares_of(builder));
}

static void broadcast(struct plan_builder *builder)
{
    tiers_broadcast(builder, previous_in_chain);
}

/* Few shares, since any that a higher tier cuts must cross its boundary again to reach the root. */
static void reduce(struct plan_builder *builder)
{
    tiers_reduce(builder, MAX_TEAM, previous_in_chain);
}

static double cost(const struct machine *machine, enum collective collective, double n)
{
    int shares = collective == BROADCAST ? 1
                 : collective == REDUCE  ? MAX_TEAM
                                         : max_shares(machine->hosts);

    return tiers_cost(machine, collective, n, shares, true);
}

const struct algorithm hierarchical_algorithm = {
    .name = "hierarchical",
    .write = {[ALLREDUCE] = all_reduce,
              [ALLGATHER] = all_gather,
              [REDUCESCATTER] = reduce_scatter,
              [BROADCAST] = broadcast,
              [REDUCE] = reduce},
    .cost = cost,
};
