/* Ring. AllReduce: 2(p-1) steps, 2n(p-1)/p bytes a rank; AllGather and ReduceScatter: half of both.
 * Broadcast and Reduce are chains: p-1 steps, n bytes. */
#include "collectives/algorithms/phases.h"

static enum form form_after(int ranks_passed)
{
    return ranks_passed > 1 ? FORM_PARTIAL : FORM_INPUT;
}

/* Each block starts just after its owner and goes once round, gathering every contribution. */
static void reduce_scatter(struct plan_builder *builder)
{
    const struct team *ring = &builder->everyone;
    int previous = team_peer(ring, -1);
    int next = team_peer(ring, 1);

    MOVE(builder, team_blocks(ring, -1, 1), PEERS(SELF), PEERS(next));
    for (int hops = 2; hops < ring->size; hops++)
        MOVE(builder, team_blocks(ring, -hops, 1), PEERS(previous, SELF), PEERS(next),
             .takes = form_after(hops - 1));
    MOVE(builder, team_blocks(ring, 0, 1), PEERS(previous, SELF), PEERS(SELF), .final = true,
         .takes = form_after(ring->size - 1));
}

static void all_gather(struct plan_builder *builder)
{
    const struct team *ring = &builder->everyone;
    int previous = team_peer(ring, -1);
    int next = team_peer(ring, 1);

    MOVE(builder, team_blocks(ring, 0, 1), PEERS(SELF), PEERS(next), .final = true);
    for (int hops = 1; hops < ring->size - 1; hops++)
        MOVE(builder, team_blocks(ring, -hops, 1), PEERS(previous), PEERS(SELF, next),
             .final = true);
    MOVE(builder, team_blocks(ring, 1, 1), PEERS(previous), PEERS(SELF), .final = true);
}

static void all_reduce(struct plan_builder *builder)
{
    reduce_scatter(builder);
    all_gather(builder);
}

/* From the root outward, finishing each unit before leaving it, so that none is entered twice. */
static struct team chain_from_root(struct plan_builder *builder)
{
    const struct level *levels = builder->key.layout->levels;
    int *members = builder_list(builder);
    struct team chain = {.members = members};
    int root = builder->key.root;
    int done_end = root;

    for (const struct level *level = levels; level < levels + LEVEL_COUNT; level++) {
        int first = level->first[level->unit_of[root]];
        int end = level->first[level->unit_of[root] + 1];

        for (int next = done_end; chain.size < end - first; next++) {
            int vrank = first + (next - first) % (end - first);

            if (vrank == builder->key.self)
                chain.self = chain.size;
            members[chain.size++] = vrank;
        }
        done_end = end;
    }
    return chain;
}

static void broadcast(struct plan_builder *builder)
{
    struct team chain = chain_from_root(builder);

    builder->blocks = 1;
    if (chain.self > 0)
        MOVE(builder, builder_whole(builder), PEERS(team_peer(&chain, -1)), PEERS(SELF));
    if (chain.self < chain.size - 1)
        MOVE(builder, builder_whole(builder), PEERS(SELF), PEERS(team_peer(&chain, 1)));
}

static void reduce(struct plan_builder *builder)
{
    struct team chain = chain_from_root(builder);

    builder->blocks = 1;
    MOVE(builder, builder_whole(builder),
         chain.self < chain.size - 1 ? PEERS(team_peer(&chain, 1), SELF) : PEERS(SELF),
         PEERS(chain.self > 0 ? team_peer(&chain, -1) : SELF), .final = chain.self == 0,
         .takes = form_after(chain.size - 1 - chain.self));
}

static double cost(const struct machine *machine, enum collective collective, double n)
{
    double p = machine->ranks;
    double passes = collective == ALLREDUCE ? 2 : 1;
    double partial = machine->growth[form_after(machine->ranks - 1)];
    double reducing = collective == REDUCE ? partial : (1 + (p - 2) * partial) / (p - 1);
    struct machine loaded = cost_with_growth(machine, collective, FORM_PARTIAL, reducing);

    if (collective_traits[collective].rooted)
        return cost_of_flow(&loaded, 1, n);
    /* Between a host's k groups it makes k crossings, where k - 1 would do. */
    if (machine->reach == HOST) {
        double groups = (double)divide_up(machine->ranks, machine->group_size);

        loaded.prices[HOST].per_byte *= groups / (groups - 1);
    }
    return passes * (p - 1) * cost_of_round(&loaded, machine->reach, 1, n / p);
}

const struct algorithm ring_algorithm = {
    .name = "ring",
    .write = {[ALLREDUCE] = all_reduce,
              [ALLGATHER] = all_gather,
              [REDUCESCATTER] = reduce_scatter,
              [BROADCAST] = broadcast,
              [REDUCE] = reduce},
    .cost = cost,
};
