/* A topology plug-in for a two-socket server whose launcher deals ranks to the sockets in turn.
 * Each socket is one NUMA node with a cache for every four cores, and has one NIC.
 *
 *     cc -shared -fPIC $(pkg-config --cflags lcal) topo_plugin.c -o topo_plugin.so
 *     LCCL_TOPO=plugin:./topo_plugin.so mpirun -np 16 --map-by socket all_reduce_perf
 */
#include <stddef.h>
#include <string.h>

#include <lcal_topo_plugin.h>

enum { SOCKETS = 2, CORES_PER_SOCKET = 16, CORES_PER_CACHE = 4 };

static const char *const nic_of_socket[SOCKETS] = {"eth0", "eth1"};

static const char *locate(int local_rank, int local_size, LcalTopoPlace *place)
{
    if (local_size > SOCKETS * CORES_PER_SOCKET)
        return "this server has fewer cores than ranks";
    place->domains[LCAL_TOPO_PACKAGE] = local_rank % SOCKETS;
    place->domains[LCAL_TOPO_NUMA_NODE] = local_rank % SOCKETS;
    place->domains[LCAL_TOPO_CACHE] = local_rank / SOCKETS / CORES_PER_CACHE;
    return NULL;
}

static int nic_distance(const LcalTopoPlace *place, const char *name)
{
    for (int socket = 0; socket < SOCKETS; socket++)
        if (strcmp(name, nic_of_socket[socket]) == 0)
            return socket == place->domains[LCAL_TOPO_PACKAGE] ? 0 : 1;
    return -1;
}

const LcalTopoPlugin lcalTopoPlugin = {
    .version = LCAL_TOPO_PLUGIN_VERSION,
    .nesting = {LCAL_TOPO_PACKAGE, LCAL_TOPO_NUMA_NODE, LCAL_TOPO_CACHE},
    .bindMemory = 0, /* the server is made up, so its nodes are not this kernel's */
    .locate = locate,
    .nicDistance = nic_distance,
};
