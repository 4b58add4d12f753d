/* A topology backend tells where a rank is. To add one, fill in this struct and list it in
 * topology.c. */
#ifndef TOPOLOGY_BACKEND_H
#define TOPOLOGY_BACKEND_H

#include <stdbool.h>

#include "topology/topology.h"

enum domain { DOMAIN_PACKAGE, DOMAIN_NUMA_NODE, DOMAIN_CACHE };

/* A null function has nothing to do, or nothing to tell. */
struct topology_backend {
    const char *keyword;
    const char *argument; /* what follows the colon, as messages call it; null if nothing does */

    /* After a failure the caller names the setting, and calls `close` if `state` is set. */
    int (*open)(struct topology *topology, const char *argument);
    void (*close)(void *state);

    /* The place starts with everything unknown. */
    int (*locate)(void *state, int local_rank, int local_size, struct place *place);
    int (*nic_distance)(void *state, const struct place *place, const char *name);
};

struct topology {
    const struct topology_backend *backend;
    void *state;
    bool is_this_system;
    enum domain nesting[PLACE_DEPTH]; /* outermost first; set by a backend that locates */
};

extern const struct topology_backend topology_hwloc, topology_xml, topology_synthetic,
    topology_plugin;

#endif
