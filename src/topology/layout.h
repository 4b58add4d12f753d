/* A job's ranks in a row, such that every cache, NUMA node, package and host holds one stretch of
 * it. Algorithms work on virtual ranks in this row, so neighbours are as close as they can be. */
#ifndef TOPOLOGY_LAYOUT_H
#define TOPOLOGY_LAYOUT_H

#include "topology/topology.h"

/* Level 0 has a unit for each rank; then come the place's domains from the innermost; then hosts;
 * then the whole job as one unit. Each unit lies within one unit of the next level. */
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
