#include "topology/topology.h"

#include <linux/mempolicy.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "topology/backend.h"

enum { MAX_NUMA_NODES = 1024 }; /* the kernel's own limit */

static const struct topology_backend topology_flat = {.keyword = "flat"};

/* The first is the default. */
static const struct topology_backend *const backends[] = {
    &topology_hwloc, &topology_flat, &topology_xml, &topology_synthetic, &topology_plugin, NULL,
};

static const struct topology_backend *find_backend(const char *setting, const char **argument)
{
    size_t length = strcspn(setting, ":");

    *argument = setting[length] ? setting + length + 1 : NULL;
    if (!*setting)
        return backends[0];
    for (const struct topology_backend *const *entry = backends; *entry; entry++) {
        bool well_formed = (*entry)->argument ? *argument && **argument : !*argument;

        if (well_formed && strlen((*entry)->keyword) == length &&
            strncasecmp(setting, (*entry)->keyword, length) == 0)
            return *entry;
    }
    return NULL;
}

static int refuse_setting(const char *setting)
{
    char buffer[ERROR_TEXT_BYTES];
    struct text choices = text_over(buffer, sizeof(buffer));

    for (const struct topology_backend *const *entry = backends; *entry; entry++) {
        text_add(&choices, "%s%s", entry == backends ? "" : ", ", (*entry)->keyword);
        if ((*entry)->argument)
            text_add(&choices, ":%s", (*entry)->argument);
    }
    return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "LCCL_TOPO=%.200s is not one of %s", setting,
                     buffer);
}

int topology_open(const char *setting, struct topology **topology)
{
    const char *argument;

    *topology = NULL;
    setting = setting ? setting : "";
    const struct topology_backend *backend = find_backend(setting, &argument);
    if (!backend)
        return refuse_setting(setting);
    struct topology *opened = calloc(1, sizeof(*opened));
    if (!opened)
        return error_no_memory("the topology");
    opened->backend = backend;
    int code = backend->open ? backend->open(opened, argument) : LCAL_SUCCESS;
    if (code) {
        topology_close(opened);
        return error_set(code, "LCCL_TOPO=%.200s: %s", *setting ? setting : backend->keyword,
                         error_text());
    }
    *topology = opened;
    return LCAL_SUCCESS;
}

void topology_close(struct topology *topology)
{
    if (topology && topology->state && topology->backend->close)
        topology->backend->close(topology->state);
    free(topology);
}

int topology_locate(struct topology *topology, int local_rank, int local_size, struct place *place)
{
    if (local_rank < 0 || local_rank >= local_size)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "there is no local rank %d among %d",
                         local_rank, local_size);
    for (int depth = 0; depth < PLACE_DEPTH; depth++)
        place->domains[depth] = -1;
    place->numa_node = -1;
    if (!topology->backend->locate)
        return LCAL_SUCCESS;
    return topology->backend->locate(topology->state, local_rank, local_size, place);
}

const char *topology_domain_name(const struct topology *topology, int depth)
{
    static const char *const names[] = {"package", "NUMA node", "cache"};

    return names[topology->nesting[depth]];
}

int topology_memory_node(const struct topology *topology, const struct place *place)
{
    return topology->is_this_system ? place->numa_node : -1;
}

void topology_bind_memory(int node, void *start, size_t bytes)
{
    unsigned long nodes[MAX_NUMA_NODES / LONG_BIT] = {0};
    size_t into_page = (uintptr_t)start % (size_t)getpagesize();

    if (node < 0 || node >= MAX_NUMA_NODES || !bytes)
        return;
    nodes[node / LONG_BIT] = 1UL << (node % LONG_BIT);
    /* A preference, so that a full node costs speed and not the process. The kernel reads one bit
     * fewer than it is told. Containers often forbid the call. */
    if (syscall(SYS_mbind, (char *)start - into_page, bytes + into_page, (long)MPOL_PREFERRED,
                nodes, MAX_NUMA_NODES + 1UL, 0UL) != 0)
        log_line(LOG_INFO, "memory cannot be placed on NUMA node %d: %m", node);
}

int topology_nic_distance(struct topology *topology, const struct place *place, const char *name)
{
    if (!topology->backend->nic_distance)
        return NIC_DISTANCE_UNKNOWN;
    return topology->backend->nic_distance(topology->state, place, name);
}
