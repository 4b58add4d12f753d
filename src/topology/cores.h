/* This module counts the cores that a host's ranks may use. If there are fewer cores than ranks,
 * spinning only delays the rank that is waited for. */
#ifndef TOPOLOGY_CORES_H
#define TOPOLOGY_CORES_H

#include <sched.h>

/* Plain data: ranks exchange it. */
struct cores {
    cpu_set_t allowed;
    int quota; /* the control group's CPU quota in whole cores, at least 1; 0 if it has none */
};

/* The calling thread's. */
void cores_read(struct cores *cores);

/* The tightest quota on the groups that `membership` lists (as /proc/self/cgroup does) and on
 * their ancestors, in the hierarchies mounted at `mount`. */
int cores_read_quota(const char *membership, const char *mount);

/* Adds another rank's to `all`, which starts zeroed. Ranks may share a control group, so quotas do
 * not add up: the tightest counts. */
void cores_merge(struct cores *all, const struct cores *one);
int cores_count(const struct cores *cores);

#endif
