/* This module gives each rank one of several NICs that would all do: the nearest, and the ranks of
 * a host take turns among those that are equally near. */
#ifndef TOPOLOGY_NIC_H
#define TOPOLOGY_NIC_H

#include "topology/topology.h"

enum { MAX_NICS = 64 };

/* Where a rank sits in its host. */
struct locality {
    struct topology *topology;
    const struct place *place;
    int local_rank;
};

struct nic {
    const char *name; /* of an interface or RDMA device; a repeated one is passed over */
    char pci[16];     /* such as "0000:3b:00.0", for a name that the topology lacks; or empty */
    uint64_t network; /* ranks take turns only among NICs that have the same */
};

/* Returns an index; 0 if `locality` is null. `count` is from 1 to MAX_NICS. */
int nic_choose(const struct nic *nics, int count, const struct locality *locality);

#endif
