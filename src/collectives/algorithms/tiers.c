#include "collectives/algorithms/tiers.h"

#include <string.h>

/* ---- Teams ---- */

/* The units that one team joins. Member m is unit `first + (m + shift) % size`. */
struct units {
    int first;
    int size;
    int shift;
};

/* Member 0 is the unit that has the root. Without one, the plan's variants start at different
 * units, so that they have different carriers and spread the work. */
static struct units units_of(const struct plan_key *key, const struct tier *tier, int outer_unit)
{
    const struct level *outer = tier->inner + 1;
    struct units units = {tier->inner->unit_of[outer->first[outer_unit]],
                          level_members(tier->inner, outer, outer_unit)};
    bool has_root =
        collective_traits[key->collective].rooted && outer->unit_of[key->root] == outer_unit;

    units.shift = has_root ? tier->inner->unit_of[key->root] - units.first
                           : key->variant * tier->shares % units.size;
    return units;
}

static int member_of(const struct plan_key *key, const struct tier *tier, int vrank)
{
    struct units units = units_of(key, tier, tier->inner[1].unit_of[vrank]);

    return wrap(tier->inner->unit_of[vrank] - units.first - units.shift, units.size);
}

/* The rank that carries the same share as this one, in another unit that a tier joins. */
static int counterpart(const struct tiers *tiers, int height, struct units units, int member)
{
    int unit = units.first + (member + units.shift) % units.size;

    if (height == 0)
        return unit;
    const struct tier *below = &tiers->at[height - 1];
    return counterpart(tiers, height - 1, units_of(&tiers->builder->key, below, unit),
                       below->team.self);
}

static void join_teams(struct tiers *tiers)
{
    const struct plan_key *key = &tiers->builder->key;

    for (bool carries = true; carries && tiers->joined < tiers->count; tiers->joined++) {
        struct tier *tier = &tiers->at[tiers->joined];
        struct units units = units_of(key, tier, tier->inner[1].unit_of[key->self]);
        int *members = builder_list(tiers->builder);

        tier->team = (struct team){units.size, member_of(key, tier, key->self), members};
        for (int member = 0; member < units.size; member++)
            members[member] = counterpart(tiers, tiers->joined, units, member);
        carries = tier->team.self < tier->shares;
    }
    tiers->top = tiers->joined == tiers->count ? &tiers->at[tiers->count - 1] : NULL;
}

/* ---- Shares ---- */

/* The top tier's share that holds a rank's block: the one that the rank carries, if it does. */
static int share_of(const struct tiers *tiers, int vrank)
{
    int share = 0;

    for (const struct tier *tier = tiers->at; tier < tiers->at + tiers->count; tier++)
        share = share * tier->shares + member_of(&tiers->builder->key, tier, vrank) % tier->shares;
    return share;
}

/* A counting sort of the ranks' blocks, so that each share is a range. */
static void order_blocks_by_share(const struct tiers *tiers, int shares, int *starts)
{
    struct plan_builder *builder = tiers->builder;
    int *order = builder_list(builder);

    memset(starts, 0, (shares + 1) * sizeof(*starts));
    for (int vrank = 0; vrank < builder->blocks; vrank++)
        starts[share_of(tiers, vrank)]++;
    for (int share = 1; share <= shares; share++)
        starts[share] += starts[share - 1];
    for (int vrank = builder->blocks - 1; vrank >= 0; vrank--)
        order[--starts[share_of(tiers, vrank)]] = vrank;
    builder->order = order;
}

/* Gives each team its bounds. A member that carries nothing owns no blocks. */
static void deal_shares(struct tiers *tiers, int shares)
{
    const int *starts = tiers->starts;

    for (struct tier *tier = tiers->at; tier < tiers->at + tiers->joined; tier++) {
        int *bounds = builder_list(tiers->builder);

        shares /= tier->shares;
        for (int member = 0; member <= tier->team.size; member++)
            bounds[member] = starts[(size_t)MIN(member, tier->shares) * shares];
        tier->team.bounds = bounds;
        starts += (size_t)MIN(tier->team.self, tier->shares) * shares;
    }
}

static bool has_mesh_on_top(const struct tiers *tiers)
{
    const struct plan_key *key = &tiers->builder->key;

    return key->compresses ||
           top_is_mesh(tiers->at[tiers->count - 1].inner->units, key->narrow_host_sums);
}

/* The most blocks in any `part` shares. */
static int widest_part(const struct tiers *tiers, int shares, int part)
{
    int widest = 1;

    for (int share = 0; share < shares; share += part)
        widest = MAX(widest, tiers->starts[share + part] - tiers->starts[share]);
    return widest;
}

/* The lowest tier's shares are the longest messages, and it stages them all at once. */
static void measure_plan(const struct tiers *tiers, int shares)
{
    struct plan_builder *builder = tiers->builder;
    int top_shares = tiers->at[tiers->count - 1].shares;
    bool is_mesh = top_shares == 1 || has_mesh_on_top(tiers);
    int top_width = MIN(widest_part(tiers, shares, 1) * (is_mesh ? 1 : top_shares / 2),
                        widest_part(tiers, shares, top_shares));

    builder->width = MAX(widest_part(tiers, shares, shares / tiers->at[0].shares), top_width);
    builder->remote_width = tiers->joins_hosts ? top_width : 0;
    builder->staged = builder->blocks;
    if (tiers->count == 2 && tiers->joins_hosts && top_shares > 1 && is_mesh)
        builder->widest = MIN(builder->widest, FORM_HOST_SUM);
}

void tiers_open(struct tiers *tiers, struct plan_builder *builder, int max_shares, enum top_cut cut)
{
    const struct layout *layout = builder->key.layout;
    int *starts = builder_list(builder);
    int shares = 1;

    *tiers = (struct tiers){builder, layout->tier_count, .starts = starts,
                            .joins_hosts = layout->levels[LEVEL_HOST].units > 1};
    ASSUME(tiers->count > 0);
    for (int height = 0; height < tiers->count; height++) {
        struct tier *tier = &tiers->at[height];
        bool is_top = height == tiers->count - 1;

        tier->inner = &layout->tiers[height];
        tier->shares =
            !is_top ? MIN(level_fewest_members(tier->inner, tier->inner + 1), max_shares / shares)
            : cut == TOP_UNCUT ? 1
                               : tier->inner->units - (cut == TOP_CUT_FOR_ALL_BUT_ONE);
        tier->takes = is_top && builder->key.compresses
                          ? FORM_COMPRESSED
                          : form_entering_tier(height, is_top && tiers->joins_hosts);
        shares *= tier->shares;
    }
    join_teams(tiers);
    if (collective_traits[builder->key.collective].block_per_rank) {
        order_blocks_by_share(tiers, shares, starts);
    } else {
        builder->blocks = shares;
        tiers->starts = builder->everyone.bounds;
    }
    deal_shares(tiers, shares);
    measure_plan(tiers, shares);
}

/* ---- The tiers under the top ---- */

static int lower_tiers(const struct tiers *tiers)
{
    return MIN(tiers->joined, tiers->count - 1);
}

/* A fold gives the form in which its result is next sent. The sender then holds the same value as
 * the receivers, even if it has been rounded. But only what really leaves its host is compressed.
 */
static enum form form_leaving(const struct tiers *tiers, int height)
{
    do
        height++;
    while (tiers->at[height].team.size == 1);
    return tiers->at[height].takes == FORM_COMPRESSED ? FORM_PARTIAL : tiers->at[height].takes;
}

void tiers_reduce_shares(const struct tiers *tiers)
{
    for (int height = 0; height < lower_tiers(tiers); height++)
        if (tiers->at[height].team.size > 1)
            mesh_reduce_scatter(tiers->builder, &tiers->at[height].team, tiers->at[height].takes,
                                form_leaving(tiers, height));
}

void tiers_spread_shares(const struct tiers *tiers)
{
    for (int height = lower_tiers(tiers) - 1; height >= 0; height--)
        mesh_all_gather(tiers->builder, &tiers->at[height].team);
}

void tiers_gather_shares(const struct tiers *tiers)
{
    const struct plan_key *key = &tiers->builder->key;

    for (int height = lower_tiers(tiers) - 1; height >= 0; height--) {
        const struct tier *tier = &tiers->at[height];

        if (tier->inner[1].unit_of[key->self] == tier->inner[1].unit_of[key->root])
            mesh_gather(tiers->builder, &tier->team, 0);
    }
}

/* The blocks of a member's unit that are in the same share as the member's own. */
static struct block_range blocks_behind(const struct tiers *tiers, const struct tier *tier,
                                        int member)
{
    const int *unit_of = tier->inner->unit_of;
    const int *order = tiers->builder->order;
    int vrank = tier->team.members[member];
    int share = share_of(tiers, vrank);
    struct block_range range = {tiers->starts[share]};

    for (int at = range.first; at < tiers->starts[share + 1]; at++) {
        range.first += unit_of[order[at]] < unit_of[vrank];
        range.count += unit_of[order[at]] == unit_of[vrank];
    }
    return range;
}

/* Moves the blocks of each member that is no carrier to the carrier of their share, or back. */
static void hand_blocks(const struct tiers *tiers, const struct tier *tier, bool upward)
{
    const struct team *team = &tier->team;

    for (int member = tier->shares; member < team->size; member++) {
        int carrier = member % tier->shares;
        int ends[] = {member == team->self ? SELF : team->members[member],
                      carrier == team->self ? SELF : team->members[carrier]};

        if (ends[0] == SELF || ends[1] == SELF)
            MOVE(tiers->builder, blocks_behind(tiers, tier, member), PEERS(ends[!upward]),
                 PEERS(ends[upward]), .final = true);
    }
}

void tiers_hand_blocks_up(const struct tiers *tiers)
{
    for (int height = 0; height < lower_tiers(tiers); height++)
        hand_blocks(tiers, &tiers->at[height], true);
}

void tiers_hand_blocks_down(const struct tiers *tiers)
{
    for (int height = lower_tiers(tiers) - 1; height >= 0; height--)
        hand_blocks(tiers, &tiers->at[height], false);
}

/* ---- The top tier ---- */

static void top_reduce_scatter(const struct tiers *tiers)
{
    if (tiers->top && has_mesh_on_top(tiers))
        mesh_reduce_scatter(tiers->builder, &tiers->top->team, tiers->top->takes, FORM_RESULT);
    else if (tiers->top)
        circulant_reduce_scatter(tiers->builder, &tiers->top->team, tiers->top->takes);
}

static void top_all_gather(const struct tiers *tiers)
{
    if (tiers->top && has_mesh_on_top(tiers))
        mesh_all_gather(tiers->builder, &tiers->top->team);
    else if (tiers->top)
        circulant_all_gather(tiers->builder, &tiers->top->team);
}

void top_all_reduce(const struct tiers *tiers)
{
    if (tiers->top && tiers->builder->key.compresses) {
        compressed_all_reduce(tiers->builder, &tiers->top->team);
        return;
    }
    top_reduce_scatter(tiers);
    top_all_gather(tiers);
}

static void broadcast_down_tree(struct plan_builder *builder, const struct team *team,
                                int (*parent_of)(int member))
{
    if (team->self)
        MOVE(builder, builder_whole(builder), PEERS(team->members[parent_of(team->self)]),
             PEERS(SELF));
    for (int member = team->size - 1; member > team->self; member--)
        if (parent_of(member) == team->self)
            MOVE(builder, builder_whole(builder), PEERS(SELF), PEERS(team->members[member]));
}

/* A member that has children has the next member among them. */
static void reduce_up_tree(struct plan_builder *builder, const struct tier *top,
                           int (*parent_of)(int member))
{
    const struct team *team = &top->team;
    struct block_range share = team_blocks(team, -team->self, 1);
    int last_child = team->size - 1;

    while (last_child > team->self && parent_of(last_child) != team->self)
        last_child--;
    int parent = team->self ? team->members[parent_of(team->self)] : SELF;
    if (last_child == team->self)
        MOVE(builder, share, PEERS(SELF), PEERS(parent), .gives = top->takes);
    for (int child = team->self + 1; child <= last_child; child++) {
        bool is_leaf = child + 1 == team->size || parent_of(child + 1) != child;
        bool is_last = child == last_child;

        if (parent_of(child) == team->self)
            MOVE(builder, share, PEERS(SELF, team->members[child]), PEERS(is_last ? parent : SELF),
                 is_last && !team->self, is_leaf ? top->takes : FORM_PARTIAL);
    }
}

/* ---- Whole collectives ---- */

void tiers_all_gather(struct plan_builder *builder, int max_shares)
{
    struct tiers tiers;

    tiers_open(&tiers, builder, max_shares, TOP_CUT_FOR_ALL);
    tiers_hand_blocks_up(&tiers);
    top_all_gather(&tiers);
    tiers_spread_shares(&tiers);
}

void tiers_reduce_scatter(struct plan_builder *builder, int max_shares)
{
    struct tiers tiers;

    tiers_open(&tiers, builder, max_shares, TOP_CUT_FOR_ALL);
    tiers_reduce_shares(&tiers);
    top_reduce_scatter(&tiers);
    tiers_hand_blocks_down(&tiers);
}

void tiers_broadcast(struct plan_builder *builder, int (*parent_of)(int member))
{
    struct tiers tiers;

    tiers_open(&tiers, builder, 1, TOP_UNCUT);
    if (tiers.top && tiers.joins_hosts)
        broadcast_down_tree(builder, &tiers.top->team, parent_of);
    else if (tiers.top)
        oneshot_broadcast(builder, &tiers.top->team, 0);
    tiers_spread_shares(&tiers);
}

void tiers_reduce(struct plan_builder *builder, int max_shares, int (*parent_of)(int member))
{
    bool compresses = builder->key.compresses;
    struct tiers tiers;

    tiers_open(&tiers, builder, max_shares, compresses ? TOP_CUT_FOR_ALL_BUT_ONE : TOP_UNCUT);
    tiers_reduce_shares(&tiers);
    if (tiers.top && compresses)
        compressed_reduce(builder, &tiers.top->team);
    else if (tiers.top && tiers.joins_hosts)
        reduce_up_tree(builder, tiers.top, parent_of);
    else if (tiers.top)
        oneshot_reduce(builder, &tiers.top->team, 0,
                       team_blocks(&tiers.top->team, -tiers.top->team.self, 1), tiers.top->takes,
                       FORM_RESULT);
    tiers_gather_shares(&tiers);
}
