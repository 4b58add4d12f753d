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

struct layout {
    int size;
    int *rank_at;  /* by virtual rank */
    int *vrank_of; /* by rank */
    struct level levels[LEVEL_COUNT];
    int group_level; /* the innermost domain level at which ranks share a unit; else LEVEL_HOST */
};

/* Units are ordered by their lowest rank, so ranks that came in a good order keep it. An unknown
 * domain is not shared: its unit is the next known one inside it, or else the rank alone. */
int layout_build(const struct place *places, int size, struct layout *layout);
void layout_free(struct layout *layout); /* also takes a zeroed layout */

/* The lowest level at which two virtual ranks share a unit. */
int layout_common_level(const struct layout *layout, int vrank, int other);

#endif
