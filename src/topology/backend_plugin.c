/* The backend that asks a user's shared library, through lcal_topo_plugin.h. */
#include <dlfcn.h>
#include <stdlib.h>

#include "base/error.h"
#include "lcal_topo_plugin.h"
#include "topology/backend.h"

_Static_assert((int)LCAL_TOPO_DOMAIN_COUNT == (int)PLACE_DEPTH, "a plug-in reports every domain");
_Static_assert((int)LCAL_TOPO_PACKAGE == DOMAIN_PACKAGE &&
                   (int)LCAL_TOPO_NUMA_NODE == DOMAIN_NUMA_NODE &&
                   (int)LCAL_TOPO_CACHE == DOMAIN_CACHE,
               "a plug-in numbers the domains as the library does");

struct plugin {
    void *library;
    const LcalTopoPlugin *table;
};

static bool names_each_domain(const int nesting[PLACE_DEPTH])
{
    unsigned named = 0;

    for (int depth = 0; depth < PLACE_DEPTH; depth++)
        if (nesting[depth] >= 0 && nesting[depth] < PLACE_DEPTH)
            named |= 1U << nesting[depth];
    return named == (1U << PLACE_DEPTH) - 1;
}

static int check_table(const LcalTopoPlugin *table)
{
    if (!table)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "the plug-in does not export lcalTopoPlugin");
    if (table->version != LCAL_TOPO_PLUGIN_VERSION)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "the plug-in has interface version %d, but this library needs version %d",
                         table->version, LCAL_TOPO_PLUGIN_VERSION);
    if (!table->locate)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "the plug-in has no locate function");
    if (!names_each_domain(table->nesting))
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "the plug-in's nesting must name package, NUMA node and cache once each");
    return LCAL_SUCCESS;
}

static int open_plugin(struct topology *topology, const char *file)
{
    struct plugin *plugin = calloc(1, sizeof(*plugin));

    if (!plugin)
        return error_no_memory("the plug-in");
    topology->state = plugin;
    plugin->library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!plugin->library)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "cannot load the plug-in: %s", dlerror());
    plugin->table = dlsym(plugin->library, "lcalTopoPlugin");
    TRY(check_table(plugin->table));
    for (int depth = 0; depth < PLACE_DEPTH; depth++)
        topology->nesting[depth] = plugin->table->nesting[depth];
    topology->is_this_system = plugin->table->bindMemory;
    return LCAL_SUCCESS;
}

static void close_plugin(void *state)
{
    struct plugin *plugin = state;

    if (plugin->library)
        dlclose(plugin->library);
    free(plugin);
}

static int locate(void *state, int local_rank, int local_size, struct place *place)
{
    const LcalTopoPlugin *table = ((struct plugin *)state)->table;
    LcalTopoPlace told = {{-1, -1, -1}};
    const char *failure = table->locate(local_rank, local_size, &told);

    if (failure)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "the LCCL_TOPO plug-in cannot place local rank %d of %d: %s", local_rank,
                         local_size, failure);
    for (int depth = 0; depth < PLACE_DEPTH; depth++) {
        place->domains[depth] = told.domains[table->nesting[depth]];
        if (place->domains[depth] < -1)
            return error_set(
                LCAL_ERROR_PARA_CHECK_FAIL,
                "the LCCL_TOPO plug-in put local rank %d in domain %d; the least is -1", local_rank,
                place->domains[depth]);
    }
    place->numa_node = told.domains[LCAL_TOPO_NUMA_NODE];
    return LCAL_SUCCESS;
}

static int nic_distance(void *state, const struct place *place, const char *name)
{
    const LcalTopoPlugin *table = ((struct plugin *)state)->table;
    LcalTopoPlace asked;
    int distance;

    if (!table->nicDistance)
        return NIC_DISTANCE_UNKNOWN;
    for (int depth = 0; depth < PLACE_DEPTH; depth++)
        asked.domains[table->nesting[depth]] = place->domains[depth];
    distance = table->nicDistance(&asked, name);
    return distance < 0 ? NIC_DISTANCE_UNKNOWN : distance;
}

const struct topology_backend topology_plugin = {
    .keyword = "plugin",
    .argument = "FILE",
    .open = open_plugin,
    .close = close_plugin,
    .locate = locate,
    .nic_distance = nic_distance,
};
