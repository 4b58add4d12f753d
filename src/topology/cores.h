/* This module tells how crowded a machine is: how many ranks there are for each core that they may
 * use. Both the CPUs that they are bound to and their control groups' quotas limit that. */
#ifndef TOPOLOGY_CORES_H
#define TOPOLOGY_CORES_H

#include <sched.h>
#include <stdint.h>

enum { MAX_QUOTAS = 4 };

/* Plain data: ranks exchange it. */
struct cores {
    cpu_set_t allowed;
    struct quota {
        uint32_t group;   /* the same for all the machine's ranks in that control group */
        int32_t cores;    /* whole ones, at least 1; 0 ends the list */
    } quotas[MAX_QUOTAS]; /* of the rank's group and its ancestors, innermost first */
};

/* The calling thread's. */
void cores_read(struct cores *cores);

/* The quotas on the groups that `membership` lists (as /proc/self/cgroup does) and on their
 * ancestors, in the hierarchies mounted at `mount`. `cores` has none yet. */
void cores_read_quotas(const char *membership, const char *mount, struct cores *cores);

/* For each of one machine's ranks: the ranks for each core, under the tightest of its limits. */
void cores_measure_crowding(const struct cores *const *ranks, int count, double *crowding);

#endif
