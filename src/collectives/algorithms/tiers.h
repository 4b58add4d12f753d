/* These are the phases of the algorithms that follow the machine's tiers: hierarchical.c and
 * leaders.c. Data is reduced or gathered on the way up, and spread on the way down.
 *
 * Each team (topology/layout.h) cuts its data into shares. Its first members are its carriers: each
 * takes one share up to the next tier, where it forms a team with the other teams' carriers of the
 * same share. With seven ranks and two shares:
 *
 *     tier 1      0 -------------- 4          1 -------------- 5
 *                    first share                 second share
 *     tier 0    [ 0  1  2  3 ]                       [ 4  5  6 ]
 *
 * With one share its carrier is the team's leader. Members are numbered from the one that has the
 * root, so the root carries the first share at every tier. */
#ifndef COLLECTIVES_ALGORITHMS_TIERS_H
#define COLLECTIVES_ALGORITHMS_TIERS_H

#include "collectives/algorithms/phases.h"

struct tier {
    const struct level *inner; /* the units that it joins; inner[1] has the teams that they make */
    int shares;                /* into which each team cuts its data */
    struct team team;          /* this rank's */
    enum form takes;           /* the form in which its members send what they have */
};

struct tiers {
    struct plan_builder *builder;
    int count;
    int joined;        /* how many tiers, from the lowest, have this rank in a team */
    struct tier *top;  /* null if this rank is in no team of the top tier */
    bool joins_hosts;  /* the top tier's members are on different hosts */
    const int *starts; /* the first block of each of the top tier's shares */
    struct tier at[MAX_TIERS];
};

/* Into how many shares the top tier cuts each that reaches it. */
enum top_cut { TOP_UNCUT, TOP_CUT_FOR_ALL, TOP_CUT_FOR_ALL_BUT_ONE };

/* Finds this rank's teams, and sets the plan's blocks, width and staging. The tiers under the top
 * cut the data into at most `max_shares` in all. */
void tiers_open(struct tiers *tiers, struct plan_builder *builder, int max_shares,
                enum top_cut cut);

/* These cover the tiers under the top. The first leaves each carrier with its team's fold of its
 * share. The other two start from finished shares, and give them to all ranks, or to the root. */
void tiers_reduce_shares(const struct tiers *tiers);
void tiers_spread_shares(const struct tiers *tiers);
void tiers_gather_shares(const struct tiers *tiers);

/* Where each rank has a block of its own, these move it to the rank that carries it, and back. */
void tiers_hand_blocks_up(const struct tiers *tiers);
void tiers_hand_blocks_down(const struct tiers *tiers);

/* Each of these is the whole of a collective. */
void tiers_all_gather(struct plan_builder *builder, int max_shares);
void tiers_reduce_scatter(struct plan_builder *builder, int max_shares);

/* These two pass between hosts along a tree, which gives a member's parent. Member 0 has none. */
void tiers_broadcast(struct plan_builder *builder, int (*parent_of)(int member));
void tiers_reduce(struct plan_builder *builder, int max_shares, int (*parent_of)(int member));

/* `is_chain` says which tree joins the hosts: a chain, or else a binomial one. */
double tiers_cost(const struct machine *machine, enum collective collective, double n,
                  int max_shares, bool is_chain);

/* Both phases of a top tier that cuts. */
void top_all_reduce(const struct tiers *tiers);

/* Whether the top tier cuts as a mesh, or else as a circulant. A mesh serves longer where hosts'
 * sums are narrower than other partial results, since it sends no others. */
static inline bool top_is_mesh(int members, bool has_narrow_sums)
{
    return members <= (has_narrow_sums ? 16 : MAX_TEAM);
}

#endif
