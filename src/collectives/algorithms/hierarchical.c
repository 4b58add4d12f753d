/* Plans over three tiers: the ranks of a group, the groups of a host, the hosts. They reduce on the
 * way up, run a flat algorithm in the top tier, and share on the way down. Units may be uneven.
 *
 * hierarchical: mesh below, circulant on top. AllReduce sends 2n(h-1)/h bytes out of each of h
 *     hosts, in 2 ceil(log2 h) + 4 steps; AllGather and ReduceScatter half of that.
 *     Where a host's sum is narrower than other partial results, up to MAX_DIRECT_HOSTS hosts send
 *     theirs straight to the host that owns the block, so that nothing wide crosses the network.
 * leaders: for a small AllReduce. One rank of each unit, and doubling on top: log2 h + 4 steps. */
#include "collectives/algorithms/phases.h"

enum { MAX_TIERS = 3, MAX_DIRECT_HOSTS = 16 };

/* A tier joins units of one level into units of a higher one. */
struct tier {
    const struct level *inner;
    const struct level *outer;
    int strands; /* how many members of each team go on to the next tier, with a share each */
    struct team team;
    enum form takes; /* in which its members send what they have */
};

struct tiers {
    int count;
    int joined; /* this rank is in the teams of this many */
    struct tier at[MAX_TIERS];
};

static int first_member(const struct tier *tier, int outer_unit)
{
    int vrank = tier->outer->first[outer_unit];

    return outer_unit < tier->outer->units ? tier->inner->unit_of[vrank] : tier->inner->units;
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

static enum form form_entering(int height, bool joins_hosts)
{
    return height == 0 ? FORM_INPUT : joins_hosts ? FORM_HOST_SUM : FORM_PARTIAL;
}

/* A fold gives the form in which its result is next sent. The sender then holds the same value as
 * the receivers, even if it has been rounded. */
static enum form form_leaving(const struct tiers *tiers, int height)
{
    do
        height++;
    while (tiers->at[height].team.size == 1);
    return tiers->at[height].takes;
}

static bool goes_direct(bool narrow_host_sums, int ranks, int hosts)
{
    return narrow_host_sums && hosts > 1 && hosts < ranks && hosts <= MAX_DIRECT_HOSTS;
}

static bool plan_goes_direct(const struct plan_key *key)
{
    return goes_direct(key->narrow_host_sums, key->layout->size,
                       key->layout->levels[LEVEL_HOST].units);
}

/* Each member owns the blocks of its unit's ranks. */
static struct tiers find_tiers(struct plan_builder *builder, bool one_strand)
{
    const struct layout *layout = builder->key.layout;
    const int levels[] = {LEVEL_RANK, layout->group_level, LEVEL_HOST, LEVEL_JOB};
    struct tiers tiers = {0};

    for (int i = 0; i < MAX_TIERS; i++) {
        struct tier tier = {.inner = &layout->levels[levels[i]],
                            .outer = &layout->levels[levels[i + 1]]};

        tier.strands = one_strand ? 1 : smallest_team(&tier);
        tier.takes = form_entering(tiers.count, levels[i + 1] == LEVEL_JOB);
        if (tier.inner->units > tier.outer->units)
            tiers.at[tiers.count++] = tier;
    }
    for (bool goes_on = true; goes_on && tiers.joined < tiers.count; tiers.joined++) {
        struct tier *tier = &tiers.at[tiers.joined];
        int unit = tier->outer->unit_of[builder->key.self];
        int first = first_member(tier, unit);
        int *members = builder_list(builder);

        tier->team = (struct team){first_member(tier, unit + 1) - first,
                                   tier->inner->unit_of[builder->key.self] - first, members,
                                   tier->inner->first + first};
        for (int member = 0; member < tier->team.size; member++)
            members[member] = counterpart(&tiers, tiers.joined, first + member);
        goes_on = tier->team.self < tier->strands;
    }
    return tiers;
}

/* Into how many shares the lowest `height` tiers cut the data. */
static int shares_below(const struct tiers *tiers, int height)
{
    int shares = 1;

    while (height-- > 0)
        shares *= tiers->at[height].strands;
    return shares;
}

/* Cuts `share` so that each strand of the lowest tiers owns an equal part of the share below it.
 * Returns this rank's. */
static struct block_range deal_shares(struct plan_builder *builder, struct tiers *tiers, int top,
                                      struct block_range share)
{
    for (int height = 0; height < MIN(top, tiers->joined); height++) {
        struct tier *tier = &tiers->at[height];
        int part = share.count / tier->strands;
        int *bounds = builder_list(builder);

        for (int member = 0; member <= tier->team.size; member++)
            bounds[member] = share.first + MIN(member, tier->strands) * part;
        tier->team.bounds = bounds;
        share = team_blocks(&tier->team, 0, 1);
    }
    return share;
}

/* The tiers under the top in which this rank takes part. */
static int lower_tiers(const struct tiers *tiers)
{
    return MIN(tiers->joined, tiers->count - 1);
}

static void reduce_shares(struct plan_builder *builder, const struct tiers *tiers)
{
    for (int height = 0; height < lower_tiers(tiers); height++)
        if (tiers->at[height].team.size > 1)
            mesh_reduce_scatter(builder, &tiers->at[height].team, tiers->at[height].takes,
                                form_leaving(tiers, height));
}

static void spread_shares(struct plan_builder *builder, const struct tiers *tiers)
{
    for (int height = lower_tiers(tiers) - 1; height >= 0; height--)
        mesh_all_gather(builder, &tiers->at[height].team);
}

static void write_all_reduce(struct plan_builder *builder, bool small)
{
    struct tiers tiers = find_tiers(builder, small);
    const struct tier *top = &tiers.at[tiers.count - 1];

    builder->blocks = shares_below(&tiers, tiers.count);
    builder->width =
        builder->blocks / MIN(tiers.at[0].strands, tiers.count == 1 ? 2 : builder->blocks);
    deal_shares(builder, &tiers, tiers.count, builder_whole(builder));
    reduce_shares(builder, &tiers);
    if (tiers.joined == tiers.count && small) {
        doubling_all_reduce(builder, &top->team, top->takes);
    } else if (tiers.joined == tiers.count) {
        circulant_reduce_scatter(builder, &top->team, top->takes);
        circulant_all_gather(builder, &top->team);
    }
    spread_shares(builder, &tiers);
}

/* The host `offset` places on from this rank's. */
static int host_at(const struct plan_builder *builder, int offset)
{
    const struct level *hosts = &builder->key.layout->levels[LEVEL_HOST];

    return wrap(hosts->unit_of[builder->key.self] + offset, hosts->units);
}

/* Sends this host's sum of the blocks to the host `offset` places on; or, if that is this one,
 * finishes them. */
static void hand_in_host_sum(struct plan_builder *builder, const struct tiers *tiers, int offset,
                             struct block_range blocks)
{
    const struct team *hosts = &tiers->at[tiers->count - 1].team;

    if (tiers->joined == tiers->count)
        oneshot_reduce(builder, hosts, host_at(builder, offset), blocks, FORM_HOST_SUM,
                       FORM_RESULT);
}

/* Each host owns a part of the data. The lower tiers take the parts one by one, so that a message
 * between hosts is as long as one within a host. */
static void direct_all_reduce(struct plan_builder *builder)
{
    struct tiers tiers = find_tiers(builder, false);
    const struct team *top = &tiers.at[tiers.count - 1].team;
    int hosts = builder->key.layout->levels[LEVEL_HOST].units;
    int shares = shares_below(&tiers, tiers.count - 1);
    int lists_used = builder->lists_used;

    builder->blocks = hosts * shares;
    builder->width = shares / tiers.at[0].strands;
    builder->widest = tiers.count == 2 ? FORM_HOST_SUM : FORM_PARTIAL;
    for (int offset = 1; offset <= hosts; offset++, builder->lists_used = lists_used) {
        struct block_range own = deal_shares(builder, &tiers, tiers.count - 1,
                                             RANGE(host_at(builder, offset) * shares, shares));

        reduce_shares(builder, &tiers);
        hand_in_host_sum(builder, &tiers, offset, own);
    }
    for (int offset = 0; offset > -hosts; offset--, builder->lists_used = lists_used) {
        struct block_range own = deal_shares(builder, &tiers, tiers.count - 1,
                                             RANGE(host_at(builder, offset) * shares, shares));

        if (tiers.joined == tiers.count && offset == 0)
            MOVE(builder, own, PEERS(SELF), team_others(builder, top), .final = true);
        else if (tiers.joined == tiers.count)
            MOVE(builder, own, PEERS(team_peer(top, offset)), PEERS(SELF), .final = true);
        spread_shares(builder, &tiers);
    }
}

static void all_reduce(struct plan_builder *builder)
{
    if (plan_goes_direct(&builder->key))
        direct_all_reduce(builder);
    else
        write_all_reduce(builder, false);
}

static void leaders_all_reduce(struct plan_builder *builder)
{
    write_all_reduce(builder, true);
}

static void all_gather(struct plan_builder *builder)
{
    struct tiers tiers = find_tiers(builder, true);
    int below = lower_tiers(&tiers);

    builder->width = builder->blocks;
    for (int height = 0; height < below; height++)
        mesh_gather(builder, &tiers.at[height].team, 0);
    if (tiers.joined == tiers.count)
        circulant_all_gather(builder, &tiers.at[below].team);
    for (int height = below - 1; height >= 0; height--)
        oneshot_broadcast(builder, &tiers.at[height].team, 0);
}

static void reduce_to_leaders(struct plan_builder *builder, const struct tiers *tiers,
                              struct block_range blocks)
{
    for (int height = 0; height < lower_tiers(tiers); height++)
        if (tiers->at[height].team.size > 1)
            oneshot_reduce(builder, &tiers->at[height].team, 0, blocks, tiers->at[height].takes,
                           form_leaving(tiers, height));
}

static void direct_reduce_scatter(struct plan_builder *builder, const struct tiers *tiers)
{
    const struct level *hosts = &builder->key.layout->levels[LEVEL_HOST];
    int lists_used = builder->lists_used;

    builder->widest = tiers->count == 2 ? FORM_HOST_SUM : FORM_PARTIAL;
    for (int offset = 1; offset <= hosts->units; offset++, builder->lists_used = lists_used) {
        const int *first = hosts->first + host_at(builder, offset);
        struct block_range blocks = RANGE(first[0], first[1] - first[0]);

        builder->width = MAX(builder->width, blocks.count);
        reduce_to_leaders(builder, tiers, blocks);
        hand_in_host_sum(builder, tiers, offset, blocks);
    }
}

static void reduce_scatter(struct plan_builder *builder)
{
    struct tiers tiers = find_tiers(builder, true);
    int below = lower_tiers(&tiers);

    if (plan_goes_direct(&builder->key)) {
        direct_reduce_scatter(builder, &tiers);
    } else {
        builder->width = builder->blocks;
        reduce_to_leaders(builder, &tiers, builder_whole(builder));
        if (tiers.joined == tiers.count)
            circulant_reduce_scatter(builder, &tiers.at[below].team, tiers.at[below].takes);
    }
    for (int height = below - 1; height >= 0; height--)
        mesh_scatter(builder, &tiers.at[height].team, 0);
}

static enum form form_at(const struct machine *machine, const struct machine_tier *tier)
{
    return form_entering((int)(tier - machine->tiers), tier->reach == CLUSTER);
}

static double cost(const struct machine *machine, enum collective collective, double n)
{
    const struct machine_tier *top = &machine->tiers[machine->tier_count - 1];
    bool direct = goes_direct(machine->growth[FORM_HOST_SUM] < machine->growth[FORM_PARTIAL],
                              machine->ranks, machine->hosts);
    enum form widest = direct && machine->tier_count == 2 ? FORM_HOST_SUM : FORM_PARTIAL;
    bool spread = collective == ALLREDUCE;
    double parts = direct ? machine->hosts : 1;
    double share = n;
    double time = 0;

    for (const struct machine_tier *tier = machine->tiers; tier < top; tier++) {
        struct machine loaded =
            cost_with_growth(machine, collective, widest, machine->growth[form_at(machine, tier)]);
        double strands = spread ? tier->smallest : 1;

        time += parts * cost_of_tier(&loaded, tier, share / strands / parts, strands);
        share /= strands;
    }

    double growth = direct ? machine->growth[FORM_HOST_SUM]
                           : circulant_growth(machine, top->largest, form_at(machine, top));
    struct machine loaded = cost_with_growth(machine, collective, widest, growth);
    double pass = direct ? cost_of_dealing(&loaded, top->largest, n / share, share)
                         : cost_of_halving(&loaded, top->reach, top->largest, n / share, share);
    return time + (spread ? 2 : 1) * pass;
}

static double leaders_cost(const struct machine *machine, enum collective collective, double n)
{
    const struct machine_tier *top = &machine->tiers[machine->tier_count - 1];
    struct machine loaded =
        cost_with_growth(machine, REDUCE, FORM_PARTIAL,
                         doubling_growth(machine, top->largest, form_at(machine, top)));
    double time = doubling_steps(top->largest) * cost_of_round(&loaded, top->reach, 1, n);

    for (const struct machine_tier *tier = machine->tiers; tier < top; tier++) {
        loaded = cost_with_growth(machine, collective, FORM_PARTIAL,
                                  machine->growth[form_at(machine, tier)]);
        time += cost_of_tier(&loaded, tier, n, 1);
    }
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
