/* The backends that read an hwloc tree: this machine's, an XML file's or a synthetic one. A domain
 * is numbered by the OS index of its first CPU, as caches have no OS index of their own. */
#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/log.h"
#include "topology/backend.h"
#include "topology/tree.h"

/* A NIC's distance is its NUMA latency, and among equal latencies the height in the tree at which
 * it and the rank have a common ancestor. */
enum { MAX_HEIGHT = 255, MAX_LATENCY = 1 << 20 };

/* One kind of domain, and the depth in the tree at which it sits. */
struct tier {
    hwloc_obj_type_t type;
    int depth; /* negative if the machine has none */
};

static hwloc_obj_t next_node(hwloc_topology_t tree, hwloc_obj_t node)
{
    return hwloc_get_next_obj_by_type(tree, HWLOC_OBJ_NUMANODE, node);
}

/* NUMA nodes hang off the side of the tree, so they sit at the depth of their parents. */
static struct tier numa_tier(hwloc_topology_t tree)
{
    struct tier tier = {HWLOC_OBJ_NUMANODE, 0};

    for (hwloc_obj_t node = next_node(tree, NULL); node; node = next_node(tree, node))
        if (!hwloc_bitmap_iszero(node->cpuset))
            tier.depth = MAX(tier.depth, node->parent->depth);
    return tier;
}

static struct tier cache_tier(hwloc_topology_t tree)
{
    for (int depth = 0; depth < hwloc_topology_get_depth(tree); depth++)
        if (hwloc_obj_type_is_dcache(hwloc_get_depth_type(tree, depth)))
            return (struct tier){hwloc_get_depth_type(tree, depth), depth};
    return (struct tier){HWLOC_OBJ_L3CACHE, -1};
}

/* Outermost first; the missing ones last. */
static void find_tiers(hwloc_topology_t tree, struct tier tiers[PLACE_DEPTH])
{
    tiers[0] = (struct tier){HWLOC_OBJ_PACKAGE, hwloc_get_type_depth(tree, HWLOC_OBJ_PACKAGE)};
    tiers[1] = numa_tier(tree);
    tiers[2] = cache_tier(tree);
    for (int next = 1; next < PLACE_DEPTH; next++) {
        struct tier moved = tiers[next];
        int slot = next;

        for (; slot && (unsigned)tiers[slot - 1].depth > (unsigned)moved.depth; slot--)
            tiers[slot] = tiers[slot - 1];
        tiers[slot] = moved;
    }
}

/* Only the narrowest object that the CPUs touch counts: a memory expander is local to every CPU,
 * yet is no home for a rank that roams over the ordinary nodes. */
static hwloc_obj_t find_confining(hwloc_topology_t tree, hwloc_obj_type_t type,
                                  hwloc_const_cpuset_t cpus)
{
    hwloc_obj_t narrowest = NULL;

    for (hwloc_obj_t object = NULL; (object = hwloc_get_next_obj_by_type(tree, type, object));)
        if (hwloc_bitmap_intersects(object->cpuset, cpus) &&
            (!narrowest ||
             hwloc_bitmap_weight(object->cpuset) < hwloc_bitmap_weight(narrowest->cpuset)))
            narrowest = object;
    return narrowest && hwloc_bitmap_isincluded(cpus, narrowest->cpuset) ? narrowest : NULL;
}

static void place_cpus(hwloc_topology_t tree, hwloc_const_cpuset_t cpus, struct place *place)
{
    struct tier tiers[PLACE_DEPTH];

    find_tiers(tree, tiers);
    for (int depth = 0; depth < PLACE_DEPTH; depth++) {
        hwloc_obj_t domain = find_confining(tree, tiers[depth].type, cpus);

        if (!domain)
            continue;
        place->domains[depth] = hwloc_bitmap_first(domain->cpuset);
        if (domain->type == HWLOC_OBJ_NUMANODE)
            place->numa_node = (int32_t)domain->os_index;
    }
}

/* A thread whose binding cannot be read counts as unbound. */
static int place_this_thread(hwloc_topology_t tree, struct place *place)
{
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();

    if (!cpus)
        return error_no_memory("the thread's binding");
    if (hwloc_get_cpubind(tree, cpus, HWLOC_CPUBIND_THREAD) == 0 &&
        hwloc_bitmap_and(cpus, cpus, hwloc_topology_get_topology_cpuset(tree)) == 0)
        place_cpus(tree, cpus, place);
    hwloc_bitmap_free(cpus);
    return LCAL_SUCCESS;
}

/* On a machine that is only described, ranks are laid over the cores in order. */
static int locate(void *tree, int local_rank, int local_size, struct place *place)
{
    int depth = hwloc_get_type_or_below_depth(tree, HWLOC_OBJ_CORE);
    unsigned core = (unsigned)local_rank % hwloc_get_nbobjs_by_depth(tree, depth);

    (void)local_size;
    if (hwloc_topology_is_thissystem(tree))
        return place_this_thread(tree, place);
    place_cpus(tree, hwloc_get_obj_by_depth(tree, depth, core)->cpuset, place);
    return LCAL_SUCCESS;
}

/* The part of the machine that a NIC is attached to. */
static hwloc_obj_t find_attachment(hwloc_topology_t tree, const char *name)
{
    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_osdev(tree, device));)
        if (device->name && strcmp(device->name, name) == 0)
            return hwloc_get_non_io_ancestor_obj(tree, device);

    hwloc_obj_t card = hwloc_get_pcidev_by_busidstring(tree, name);
    return card ? hwloc_get_non_io_ancestor_obj(tree, card) : NULL;
}

/* To the farthest of the attachment's nodes; 0 if the machine does not say. */
static int latency_to(hwloc_topology_t tree, const struct place *place, hwloc_obj_t attachment)
{
    hwloc_obj_t home = hwloc_get_numanode_obj_by_os_index(tree, (unsigned)place->numa_node);
    struct hwloc_distances_s *matrix = NULL;
    unsigned count = 1;
    hwloc_uint64_t worst = 0;

    if (!home ||
        hwloc_distances_get_by_type(tree, HWLOC_OBJ_NUMANODE, &count, &matrix,
                                    HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0) != 0 ||
        !count)
        return 0;
    for (hwloc_obj_t node = next_node(tree, NULL); node; node = next_node(tree, node)) {
        hwloc_uint64_t there;
        hwloc_uint64_t back;

        if (hwloc_bitmap_intersects(node->cpuset, attachment->cpuset) &&
            hwloc_distances_obj_pair_values(matrix, home, node, &there, &back) == 0)
            worst = MAX(worst, there);
    }
    hwloc_distances_release(tree, matrix);
    return (int)MIN(worst, MAX_LATENCY);
}

/* The depth of the smallest object that holds both the attachment and every CPU of the place. */
static int common_depth(hwloc_topology_t tree, const struct place *place, hwloc_obj_t attachment)
{
    struct tier tiers[PLACE_DEPTH];

    find_tiers(tree, tiers);
    for (int depth = PLACE_DEPTH - 1; depth >= 0; depth--) {
        if (place->domains[depth] < 0)
            continue;
        while (attachment->parent &&
               !hwloc_bitmap_isset(attachment->cpuset, (unsigned)place->domains[depth]))
            attachment = attachment->parent;
        return MIN(attachment->depth, tiers[depth].depth);
    }
    return 0;
}

static int nic_distance(void *tree, const struct place *place, const char *name)
{
    hwloc_obj_t attachment = find_attachment(tree, name);

    if (!attachment)
        return NIC_DISTANCE_UNKNOWN;
    return latency_to(tree, place, attachment) * (MAX_HEIGHT + 1) + MAX_HEIGHT -
           common_depth(tree, place, attachment);
}

static int nic_distance_on_this_machine(void *state, const struct place *place, const char *name)
{
    hwloc_topology_t tree;

    (void)state;
    if (tree_of_this_machine(true, &tree) == LCAL_SUCCESS)
        return nic_distance(tree, place, name);
    log_line(LOG_WARN, "the location of %s is unknown: %s", name, error_text());
    return NIC_DISTANCE_UNKNOWN;
}

static int use_tree(struct topology *topology, hwloc_topology_t tree)
{
    struct tier tiers[PLACE_DEPTH];

    find_tiers(tree, tiers);
    for (int depth = 0; depth < PLACE_DEPTH; depth++)
        topology->nesting[depth] = tiers[depth].type == HWLOC_OBJ_PACKAGE    ? DOMAIN_PACKAGE
                                   : tiers[depth].type == HWLOC_OBJ_NUMANODE ? DOMAIN_NUMA_NODE
                                                                             : DOMAIN_CACHE;
    topology->state = tree;
    topology->is_this_system = hwloc_topology_is_thissystem(tree);
    return LCAL_SUCCESS;
}

static int open_this_machine(struct topology *topology, const char *argument)
{
    hwloc_topology_t tree;

    (void)argument;
    TRY(tree_of_this_machine(false, &tree));
    return use_tree(topology, tree);
}

static int open_xml(struct topology *topology, const char *file)
{
    hwloc_topology_t tree;

    TRY(tree_from_xml(file, &tree));
    return use_tree(topology, tree);
}

static int open_synthetic(struct topology *topology, const char *description)
{
    hwloc_topology_t tree;

    TRY(tree_from_synthetic(description, &tree));
    return use_tree(topology, tree);
}

const struct topology_backend topology_hwloc = {
    .keyword = "hwloc",
    .open = open_this_machine,
    .locate = locate,
    .nic_distance = nic_distance_on_this_machine,
};

const struct topology_backend topology_xml = {
    .keyword = "xml",
    .argument = "FILE",
    .open = open_xml,
    .close = tree_free,
    .locate = locate,
    .nic_distance = nic_distance,
};

const struct topology_backend topology_synthetic = {
    .keyword = "synthetic",
    .argument = "DESCRIPTION",
    .open = open_synthetic,
    .close = tree_free,
    .locate = locate,
};
