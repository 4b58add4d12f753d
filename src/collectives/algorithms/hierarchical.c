/* Plans over three tiers: the ranks of a group, the groups of a host, the hosts. They reduce on the
 * way up, run a flat algorithm in the top tier, and share on the way down. Units may be uneven.
 *
 * hierarchical: mesh below, circulant on top. AllReduce sends 2n(h-1)/h bytes out of each of h
 *     hosts, in 2 ceil(log2 h) + 4 steps; AllGather and ReduceScatter half of that.
 * leaders: for a small AllReduce. One rank of each unit, and doubling on top: log2 h + 4 steps. */
#include "collectives/algorithms/phases.h"

enum { MOST_TIERS = 3 };

/* A tier joins units of one level into units of a higher one. */
struct tier {
    const struct level *inner;
    const struct level *outer;
    int strands; /* how many members of each team go on to the next tier, with a share each */
    struct team team;
};

struct tiers {
    int count;
    int joined; /* this rank is in the teams of this many */
    struct tier at[MOST_TIERS];
};

static int first_member(const struct tier *tier, int outer_unit)
{
    int position = tier->outer->first[outer_unit];

    return outer_unit < tier->outer->units ? tier->inner->unit_of[position] : tier->inner->units;
}

static int smallest_team(const struct tier *tier)
{
    int smallest = tier->inner->units;

    for (int unit = 0; unit < tier->outer->units; unit++)
        smallest = MIN(smallest, first_member(tier, unit + 1) - first_member(tier, unit));
    return smallest;
}

/* The rank of a unit that carries the same share as this rank. */
static int counterpart(const struct tiers *tiers, int height, int unit)
{
    while (height-- > 0)
        unit = first_member(&tiers->at[height], unit) + tiers->at[height].team.self;
    return unit;
}

/* Each member owns the blocks of its unit's ranks. */
static struct tiers find_tiers(struct draft *draft, bool one_strand)
{
    const struct layout *layout = draft->key.layout;
    const int levels[] = {LEVEL_RANK, layout->group_level, LEVEL_HOST, LEVEL_JOB};
    struct tiers tiers = {0};

    for (int i = 0; i < MOST_TIERS; i++) {
        struct tier tier = {.inner = &layout->levels[levels[i]],
                            .outer = &layout->levels[levels[i + 1]]};

        tier.strands = one_strand ? 1 : smallest_team(&tier);
        if (tier.inner->units > tier.outer->units)
            tiers.at[tiers.count++] = tier;
    }
    for (bool goes_on = true; goes_on && tiers.joined < tiers.count; tiers.joined++) {
        struct tier *tier = &tiers.at[tiers.joined];
        int unit = tier->outer->unit_of[draft->key.self];
        int first = first_member(tier, unit);
        int *members = draft_list(draft);

        tier->team = (struct team){first_member(tier, unit + 1) - first,
                                   tier->inner->unit_of[draft->key.self] - first, members,
                                   tier->inner->first + first};
        for (int member = 0; member < tier->team.size; member++)
            members[member] = counterpart(&tiers, tiers.joined, first + member);
        goes_on = tier->team.self < tier->strands;
    }
    return tiers;
}

/* Cuts the data so that each strand of a tier owns an equal part of the share below it. */
static void deal_shares(struct draft *draft, struct tiers *tiers)
{
    draft->blocks = 1;
    for (int height = 0; height < tiers->count; height++)
        draft->blocks *= tiers->at[height].strands;

    struct span share = draft_whole(draft);
    for (int height = 0; height < tiers->joined; height++) {
        struct tier *tier = &tiers->at[height];
        int part = share.count / tier->strands;
        int *bounds = draft_list(draft);

        for (int member = 0; member <= tier->team.size; member++)
            bounds[member] = share.first + MIN(member, tier->strands) * part;
        tier->team.bounds = bounds;
        share = team_blocks(&tier->team, 0, 1);
    }
    draft->width = draft->blocks / MIN(tiers->at[0].strands, tiers->count == 1 ? 2 : draft->blocks);
}

static void climb(struct draft *draft, const struct tiers *tiers, int height, bool small)
{
    const struct team *team = &tiers->at[height].team;

    if (height == tiers->count - 1 && small) {
        doubling_all_reduce(draft, team);
    } else if (height == tiers->count - 1) {
        circulant_reduce_scatter(draft, team);
        circulant_all_gather(draft, team);
    } else {
        if (team->size > 1)
            mesh_reduce_scatter(draft, team, false);
        if (height + 1 < tiers->joined)
            climb(draft, tiers, height + 1, small);
        mesh_all_gather(draft, team);
    }
}

static void write_all_reduce(struct draft *draft, bool small)
{
    struct tiers tiers = find_tiers(draft, small);

    deal_shares(draft, &tiers);
    climb(draft, &tiers, 0, small);
}

static void all_reduce(struct draft *draft)
{
    write_all_reduce(draft, false);
}

static void leaders_all_reduce(struct draft *draft)
{
    write_all_reduce(draft, true);
}

static void all_gather(struct draft *draft)
{
    struct tiers tiers = find_tiers(draft, true);
    int below = MIN(tiers.joined, tiers.count - 1);

    draft->width = draft->blocks;
    for (int height = 0; height < below; height++)
        mesh_gather(draft, &tiers.at[height].team, 0);
    if (tiers.joined == tiers.count)
        circulant_all_gather(draft, &tiers.at[below].team);
    for (int height = below - 1; height >= 0; height--)
        oneshot_broadcast(draft, &tiers.at[height].team, 0);
}

static void reduce_scatter(struct draft *draft)
{
    struct tiers tiers = find_tiers(draft, true);
    int below = MIN(tiers.joined, tiers.count - 1);

    draft->width = draft->blocks;
    for (int height = 0; height < below; height++)
        if (tiers.at[height].team.size > 1)
            oneshot_reduce(draft, &tiers.at[height].team, 0, false);
    if (tiers.joined == tiers.count)
        circulant_reduce_scatter(draft, &tiers.at[below].team);
    for (int height = below - 1; height >= 0; height--)
        mesh_scatter(draft, &tiers.at[height].team, 0);
}

static double cost(const struct machine *machine, enum collective collective, double n)
{
    const struct machine_tier *top = &machine->tiers[machine->tier_count - 1];
    bool spread = collective == ALLREDUCE;
    double share = n;
    double time = 0;

    for (const struct machine_tier *tier = machine->tiers; tier < top; tier++) {
        double strands = spread ? tier->smallest : 1;

        time += cost_of_tier(machine, tier, share / strands, strands);
        share /= strands;
    }
    return time +
           (spread ? 2 : 1) * cost_of_halving(machine, top->reach, top->largest, n / share, share);
}

static double leaders_cost(const struct machine *machine, enum collective collective, double n)
{
    const struct machine_tier *top = &machine->tiers[machine->tier_count - 1];
    double time = doubling_steps(top->largest) * cost_of_round(machine, top->reach, 1, n);

    (void)collective;
    for (const struct machine_tier *tier = machine->tiers; tier < top; tier++)
        time += cost_of_tier(machine, tier, n, 1);
    return time;
}

const struct algorithm hierarchical_algorithm = {
    .name = "hierarchical",
    .write = {[ALLREDUCE] = all_reduce, [ALLGATHER] = all_gather, [REDUCESCATTER] = reduce_scatter},
    .cost = cost,
};

const struct algorithm leaders_algorithm = {
    .name = "leaders",
    .write = {[ALLREDUCE] = leaders_all_reduce, [BARRIER] = leaders_all_reduce},
    .cost = leaders_cost,
};
