/* A topology plug-in is a shared library that defines lcalTopoPlugin, and is chosen with
 * LCCL_TOPO=plugin:FILE. As with dlopen, a FILE without a slash is sought on the library path. */
#ifndef LCAL_TOPO_PLUGIN_H
#define LCAL_TOPO_PLUGIN_H

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define LCAL_TOPO_PLUGIN_VERSION 1

enum { LCAL_TOPO_PACKAGE, LCAL_TOPO_NUMA_NODE, LCAL_TOPO_CACHE, LCAL_TOPO_DOMAIN_COUNT };

/* Ranks of a host share a domain if they give the same number for it and for the domains around it.
 * -1 means that the rank is not confined to one, or that the machine has none. */
typedef struct LcalTopoPlace {
    int domains[LCAL_TOPO_DOMAIN_COUNT]; /* indexed by LCAL_TOPO_PACKAGE and so on */
} LcalTopoPlace;

/* The functions may be called from several threads at once. */
typedef struct LcalTopoPlugin {
    /* LCAL_TOPO_PLUGIN_VERSION. It stays the first member in every version. */
    int version;

    /* The three domains, outermost first. */
    int nesting[LCAL_TOPO_DOMAIN_COUNT];

    /* Not 0 if NUMA nodes are numbered as by this system's kernel. Each rank's windows are then
     * placed on its node. */
    int bindMemory;

    /* Runs on the thread that initialises a rank, one of localSize on its host. Every domain starts
     * as -1. Returns null, or a message that fails the init and is never freed. */
    const char *(*locate)(int localRank, int localSize, LcalTopoPlace *place);

    /* How far a network interface or RDMA device is from a place: smaller is nearer, negative is
     * unknown. An unknown device is asked for again by its PCI address, such as "0000:3b:00.0", if
     * it has one. May be null. */
    int (*nicDistance)(const LcalTopoPlace *place, const char *name);
} LcalTopoPlugin;

extern const LcalTopoPlugin lcalTopoPlugin;

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
