/* This module loads hwloc's tree of a machine. A tree is only read, so threads may share it. */
#ifndef TOPOLOGY_TREE_H
#define TOPOLOGY_TREE_H

#include <hwloc.h>
#include <stdbool.h>

/* This machine's, loaded once and kept for the life of the process. Finding its I/O devices takes
 * longer than all the rest, so they come in a second tree. */
int tree_of_this_machine(bool with_devices, hwloc_topology_t *tree);

/* These are the caller's to free. They hold whatever devices were described. */
int tree_from_xml(const char *file, hwloc_topology_t *tree);
int tree_from_synthetic(const char *description, hwloc_topology_t *tree);
void tree_free(void *tree);

#endif
