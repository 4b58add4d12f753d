/* This module finds a rank's place in its host, by asking the backend that LCCL_TOPO names. */
#ifndef TOPOLOGY_TOPOLOGY_H
#define TOPOLOGY_TOPOLOGY_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* Package, NUMA node and last-level cache, in whichever order they nest in this machine. */
enum { PLACE_DEPTH = 3 };

/* Plain data: ranks exchange it. */
struct place {
    uint64_t host;
    int32_t domains[PLACE_DEPTH]; /* outermost first; -1 where the rank is not confined to one */
    int32_t numa_node;            /* OS index; -1 if the rank has no one node */
};

struct topology;

/* `setting` is the value of LCCL_TOPO. A bad one is LCAL_ERROR_PARA_CHECK_FAIL. */
int topology_open(const char *setting, struct topology **topology);
void topology_close(struct topology *topology);

/* Fills in all but `host` for the calling thread, one of `local_size` ranks on its host. */
int topology_locate(struct topology *topology, int local_rank, int local_size, struct place *place);

/* What a place's domain at this depth is: "package", "NUMA node" or "cache". */
const char *topology_domain_name(const struct topology *topology, int depth);

/* The place's NUMA node; -1 if it has none, or if the topology is not this system's. */
int topology_memory_node(const struct topology *topology, const struct place *place);

/* Asks for untouched pages to come from such a node. Does nothing for -1. */
void topology_bind_memory(int node, void *start, size_t bytes);

enum { NIC_DISTANCE_UNKNOWN = INT_MAX };

/* How far a network device (an interface, an RDMA device or a PCI address) is from the place.
 * Smaller is nearer; devices of unknown location tie, after the known ones. */
int topology_nic_distance(struct topology *topology, const struct place *place, const char *name);

#endif
