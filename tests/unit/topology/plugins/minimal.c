/* A plug-in whose one NUMA node spans its packages. Each definition below can be spoilt. */
#include <stddef.h>

#include "lcal_topo_plugin.h"

#ifndef VERSION
#define VERSION LCAL_TOPO_PLUGIN_VERSION
#endif
#ifndef OUTERMOST
#define OUTERMOST LCAL_TOPO_NUMA_NODE
#endif
#ifndef LOCATES
#define LOCATES 1
#endif

/* Local rank 2 gets a package that cannot be. */
static const char *locate(int local_rank, int local_size, LcalTopoPlace *place)
{
    (void)local_size;
    place->domains[LCAL_TOPO_NUMA_NODE] = 0;
    place->domains[LCAL_TOPO_PACKAGE] = local_rank == 2 ? -5 : 10 + local_rank;
    return NULL;
}

const LcalTopoPlugin lcalTopoPlugin = {
    .version = VERSION,
    .nesting = {OUTERMOST, LCAL_TOPO_PACKAGE, LCAL_TOPO_CACHE},
    .bindMemory = 1,
    .locate = LOCATES ? locate : NULL,
};
