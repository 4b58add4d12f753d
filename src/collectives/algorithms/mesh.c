/* Mesh: give block j to rank j, fold all copies of mine in one pass, share the result.
 * AllReduce: 2 steps, 2(p-1) messages and 2n(p-1)/p bytes a rank; AllGather and ReduceScatter: half
 * of each. Broadcast scatters and then gathers: 2 steps, 2n(p-1)/p bytes from the root.
 * Reduce is its mirror. Gather, Scatter, AlltoAll and the uneven collectives take 1 step. */
#include "collectives/algorithms/phases.h"

#define LONG_BLOCK (16 * KIB) /* from here a root's time is copying, however many peers it has */

void mesh_deal(struct plan_builder *builder, const struct team *team, enum form form)
{
    for (int offset = 1; offset < team->size; offset++)
        MOVE(builder, team_blocks(team, offset, 1), PEERS(SELF), PEERS(team_peer(team, offset)),
             form == FORM_RESULT, .gives = form);
}

void mesh_reduce_scatter(struct plan_builder *builder, const struct team *team, enum form takes,
                         enum form gives)
{
    mesh_deal(builder, team, takes);
    MOVE(builder, team_blocks(team, 0, 1), team_all(builder, team), PEERS(SELF),
         gives == FORM_RESULT, takes, gives);
}

static void collect(struct plan_builder *builder, const struct team *team)
{
    for (int offset = -1; offset > -team->size; offset--)
        MOVE(builder, team_blocks(team, offset, 1), PEERS(team_peer(team, offset)), PEERS(SELF),
             .final = true);
}

void mesh_all_gather(struct plan_builder *builder, const struct team *team)
{
    MOVE(builder, team_blocks(team, 0, 1), PEERS(SELF), team_others(builder, team), .final = true);
    collect(builder, team);
}

void mesh_gather(struct plan_builder *builder, const struct team *team, int leader)
{
    if (team->self == leader)
        collect(builder, team);
    else
        MOVE(builder, team_blocks(team, 0, 1), PEERS(SELF), PEERS(team->members[leader]),
             .final = true);
}

void mesh_scatter(struct plan_builder *builder, const struct team *team, int leader)
{
    if (team->self == leader)
        mesh_deal(builder, team, FORM_RESULT);
    else
        MOVE(builder, team_blocks(team, 0, 1), PEERS(team->members[leader]), PEERS(SELF),
             .final = true);
}

/* Every rank deals all its blocks before it takes any. */
static void stage_a_block_for_each_local_peer(struct plan_builder *builder)
{
    const struct level *levels = builder->key.layout->levels;

    builder->staged = level_most_members(&levels[LEVEL_RANK], &levels[LEVEL_HOST]);
}

static void reduce_scatter(struct plan_builder *builder)
{
    stage_a_block_for_each_local_peer(builder);
    mesh_reduce_scatter(builder, &builder->everyone, FORM_INPUT, FORM_RESULT);
}

static void all_reduce(struct plan_builder *builder)
{
    reduce_scatter(builder);
    mesh_all_gather(builder, &builder->everyone);
}

/* A rank copies its own block while the others' are on their way. */
static void all_gather(struct plan_builder *builder)
{
    const struct team *team = &builder->everyone;

    MOVE(builder, team_blocks(team, 0, 1), PEERS(SELF), team_others(builder, team));
    MOVE(builder, team_blocks(team, 0, 1), PEERS(SELF), PEERS(SELF));
    collect(builder, team);
}

/* The root has everything, so it is left out of the gathering. */
static void broadcast(struct plan_builder *builder)
{
    const struct team *team = &builder->everyone;
    int root = builder->key.root;
    int *recipients = builder_list(builder);
    int count = 0;

    for (int offset = 1; offset < team->size; offset++)
        if (team_peer(team, offset) != root)
            recipients[count++] = team_peer(team, offset);
    mesh_scatter(builder, team, root);
    MOVE(builder, team_blocks(team, 0, 1), PEERS(SELF), {count, recipients});
    if (team->self != root)
        collect(builder, team);
}

static void reduce(struct plan_builder *builder)
{
    reduce_scatter(builder);
    mesh_gather(builder, &builder->everyone, builder->key.root);
}

static void gather(struct plan_builder *builder)
{
    mesh_gather(builder, &builder->everyone, builder->key.root);
}

static void scatter(struct plan_builder *builder)
{
    mesh_scatter(builder, &builder->everyone, builder->key.root);
}

static void all_to_all(struct plan_builder *builder)
{
    const struct team *team = &builder->everyone;

    stage_a_block_for_each_local_peer(builder);
    mesh_deal(builder, team, FORM_RESULT);
    MOVE(builder, team_blocks(team, 0, 1), PEERS(SELF), PEERS(SELF));
    collect(builder, team);
}

static double cost(const struct machine *machine, enum collective collective, double n)
{
    const struct collective_traits *traits = &collective_traits[collective];
    struct machine dealer = *machine;
    double block = n / machine->ranks;

    if (machine->pool_bytes && (traits->reduces || traits->transposes))
        dealer.message_bytes = MIN(machine->message_bytes, machine->pool_bytes / machine->sharing);

    double dealing = cost_of_exchange(&dealer, block, false) *
                     (traits->reduces ? cost_of_wide_folds(machine) : 1);
    double sharing = cost_of_exchange(&dealer, block, true) * cost_of_contention(machine);

    /* All its messages are under way at once, and long ones to many peers outgrow the caches. */
    if (traits->transposes)
        return dealing * (n > 2 * MIB && machine->ranks > 2 * MAX_TEAM ? 1.25 : 1);
    if (traits->block_per_rank && traits->rooted)
        return cost_of_fan(machine, block, false) *
               (block < LONG_BLOCK ? cost_of_contention(machine) : 1);
    if (traits->block_per_rank)
        return traits->reduces ? dealing * cost_of_contention(machine) : sharing;
    return dealing + sharing - (collective == ALLREDUCE ? cost_saved_by_fusing(machine, block) : 0);
}

const struct algorithm mesh_algorithm = {
    .name = "mesh",
    .write = {[ALLREDUCE] = all_reduce,
              [ALLGATHER] = all_gather,
              [REDUCESCATTER] = reduce_scatter,
              [BROADCAST] = broadcast,
              [REDUCE] = reduce,
              [GATHER] = gather,
              [SCATTER] = scatter,
              [ALLTOALL] = all_to_all,
              [ALLTOALLV] = all_to_all,
              [ALLGATHERV] = all_gather,
              [REDUCESCATTERV] = reduce_scatter},
    .cost = cost,
    .rank_ordered = true,
};
