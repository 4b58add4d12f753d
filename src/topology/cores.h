/* Whether a host's ranks have a core each. If not, spinning only delays the rank waited for. */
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

/* Adds another rank's to `all`, which starts zeroed. */
void cores_merge(struct cores *all, const struct cores *one);
int cores_count(const struct cores *cores);

#endif
