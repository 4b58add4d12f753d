/* This module puts a job's ranks in topology order, in which the ranks of every cache, NUMA
 * node, package and host are consecutive. A rank's index in that order is its virtual rank
 * (vrank). Algorithms work on virtual ranks, so ranks that are adjacent in a ring are close in
 * the machine. */
#ifndef TOPOLOGY_LAYOUT_H
#define TOPOLOGY_LAYOUT_H

#include "topology/topology.h"

/* A unit is a set of ranks that share something, such as one NUMA node, and a level is all units of
 * one kind. From level 0 up they are: single ranks, the place's domains from the innermost, hosts,
 * and the whole job. Each unit lies within one unit of the next level. */
enum { LEVEL_RANK = 0, LEVEL_HOST = PLACE_DEPTH + 1, LEVEL_JOB, LEVEL_COUNT };

struct level {
    int units;
    int *first;   /* unit u holds virtual ranks first[u] to first[u + 1] - 1 */
    int *unit_of; /* by virtual rank */
};

/* Algorithms that follow the machine work in tiers. A tier joins units into teams, and each team is
 * one unit of the next tier. Every level that has fewer units than the one below makes a tier.
 * Within a host, extra tiers are made up so that no team exceeds MAX_TEAM: 24 ranks that share
 * everything are 3 teams of 8, with a team of 3 above them. */
enum { MAX_TEAM = 8, MAX_TIERS = 4 * LEVEL_HOST + 1 };

struct layout {
    int size;
    int *rank_at;  /* by virtual rank */
    int *vrank_of; /* by rank */
    struct level levels[LEVEL_COUNT];
    int group_level; /* the innermost domain level at which ranks share a unit; else LEVEL_HOST */
    int tier_count;
    struct level tiers[MAX_TIERS + 1]; /* tier t joins the units of entry t into those of t + 1 */
    int *made_up;                      /* holds the arrays of the made-up tiers */
};

/* Units are ordered by their lowest rank, so ranks that came in a good order keep it. An unknown
 * domain is not shared: its unit is the next known one inside it, or else the rank alone. */
int layout_build(const struct place *places, int size, struct layout *layout);
void layout_free(struct layout *layout); /* also takes a zeroed layout */

int layout_build_tiers(struct layout *layout); /* the last part of layout_build */

/* How many units of an inner level make up one of an outer. */
static inline int level_members(const struct level *inner, const struct level *outer, int unit)
{
    return inner->unit_of[outer->first[unit + 1] - 1] + 1 - inner->unit_of[outer->first[unit]];
}

int level_fewest_members(const struct level *inner, const struct level *outer);
int level_most_members(const struct level *inner, const struct level *outer);

/* The lowest level at which two virtual ranks share a unit. */
int layout_common_level(const struct layout *layout, int vrank, int other);

#endif
