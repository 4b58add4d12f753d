#include <glob.h>
#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "fixture.h"
#include "topology/layout.h"

TestSuite(layout, .timeout = 120);

enum { MAX_RANKS = 4096 };

struct binding {
    int host;
    int core;
};

static struct layout must_build(const struct place *places, int size)
{
    struct layout layout;

    cr_assert_eq(layout_build(places, size, &layout), LCAL_SUCCESS);
    return layout;
}

static bool is_consistent(const struct layout *layout)
{
    bool good =
        layout->levels[LEVEL_RANK].units == layout->size && layout->levels[LEVEL_JOB].units == 1;

    for (int vrank = 0; vrank < layout->size; vrank++) {
        good &= layout->vrank_of[layout->rank_at[vrank]] == vrank;
        for (int index = 0; index < LEVEL_COUNT; index++) {
            const struct level *level = &layout->levels[index];
            int unit = level->unit_of[vrank];
            int first = level->first[unit];

            good &= unit < level->units && first <= vrank && vrank < level->first[unit + 1];
            good &= layout->rank_at[first] <= layout->rank_at[vrank];
            if (index < LEVEL_JOB)
                good &= level[1].unit_of[first] == level[1].unit_of[vrank];
        }
    }
    return good;
}

/* The reference: what hwloc itself says holds a core. */
static hwloc_obj_t holder_of(hwloc_topology_t tree, hwloc_obj_type_t type, int core)
{
    hwloc_obj_t object = hwloc_get_obj_by_type(tree, HWLOC_OBJ_CORE, (unsigned)core);

    return hwloc_get_next_obj_covering_cpuset_by_type(tree, object->cpuset, type, NULL);
}

/* A ring must enter each domain, so one entry for each is the fewest. */
static void expect_one_entry_each(const char *setting, const struct layout *layout,
                                  const struct binding *bindings, hwloc_topology_t tree,
                                  hwloc_obj_type_t type)
{
    static hwloc_obj_t holders[MAX_RANKS];
    int domains = 0;
    int entries = 0;

    for (int rank = 0; rank < layout->size; rank++)
        holders[rank] = holder_of(tree, type, bindings[rank].core);
    for (int rank = 0; rank < layout->size; rank++) {
        int previous = layout->rank_at[wrap(layout->vrank_of[rank] - 1, layout->size)];
        int first = 0;

        if (!holders[rank])
            continue;
        while (bindings[first].host != bindings[rank].host || holders[first] != holders[rank])
            first++;
        domains += first == rank;
        entries +=
            bindings[previous].host != bindings[rank].host || holders[previous] != holders[rank];
    }
    cr_expect_eq(entries, domains, "%s: the ring enters %d of type %s %d times", setting, domains,
                 hwloc_obj_type_string(type), entries);
}

/* Shuffled ranks on two or more hosts, of which the odd ones are partly filled. */
static int deal_cores(struct binding *bindings, int hosts, int cores)
{
    unsigned seed = 1;
    int size = 0;

    for (int host = 0; host < hosts; host++)
        for (int core = 0; core < cores && size < MAX_RANKS; core++) {
            int slot = rand_r(&seed) % (size + 1);

            if (host % 2 && rand_r(&seed) % 3 == 0)
                continue;
            bindings[size++] = bindings[slot];
            bindings[slot] = (struct binding){host, core};
        }
    return size;
}

/* `describe` gives hwloc the same machine as the setting. */
static void expect_fewest_crossings(const char *setting, int hosts,
                                    int (*describe)(hwloc_topology_t, const char *))
{
    static struct binding bindings[MAX_RANKS];
    static struct place places[MAX_RANKS];
    const hwloc_obj_type_t types[] = {HWLOC_OBJ_MACHINE, HWLOC_OBJ_PACKAGE, HWLOC_OBJ_NUMANODE,
                                      HWLOC_OBJ_L3CACHE};
    struct topology *topology = must_open(setting);
    hwloc_topology_t tree;
    struct layout layout;
    int cores;
    int size;

    cr_assert(!hwloc_topology_init(&tree) && !describe(tree, strchr(setting, ':') + 1) &&
              !hwloc_topology_load(tree));
    cores = hwloc_get_nbobjs_by_type(tree, HWLOC_OBJ_CORE);
    size = deal_cores(bindings, hosts, cores);
    for (int rank = 0; rank < size; rank++) {
        places[rank] = must_locate(topology, bindings[rank].core, cores);
        places[rank].host = (uint64_t)bindings[rank].host << 57; /* the low bits tell nothing */
    }
    layout = must_build(places, size);
    cr_expect(is_consistent(&layout), "%s", setting);
    for (int index = 0; index < COUNT_OF(types); index++)
        expect_one_entry_each(setting, &layout, bindings, tree, types[index]);
    layout_free(&layout);
    hwloc_topology_destroy(tree);
    topology_close(topology);
}

Test(layout, a_ring_over_shuffled_ranks_crosses_each_boundary_the_fewest_times)
{
    const char *machines[] = {
        "synthetic:package:2 numa:2 l3:2 core:3 pu:2",
        "synthetic:package:2 l3:2 numa:2 core:2 pu:1",
        "synthetic:numa:2 package:3 l3:1 core:2 pu:1",
        "synthetic:package:3 core:5 pu:1",
        "synthetic:package:2 l3:2 core:2 pu:1(indexes=0,2,4,6,1,3,5,7)",
    };

    for (int index = 0; index < COUNT_OF(machines); index++)
        expect_fewest_crossings(machines[index], 5, hwloc_topology_set_synthetic);
}

Test(layout, a_ring_of_4096_ranks_crosses_each_boundary_the_fewest_times)
{
    expect_fewest_crossings("synthetic:package:2 numa:2 l3:2 core:8 pu:1", 100,
                            hwloc_topology_set_synthetic);
}

Test(layout, a_ring_over_real_machines_crosses_each_boundary_the_fewest_times)
{
    const char *folder = getenv("LCCL_TEST_TOPOLOGIES");
    char text[PATH_MAX];
    glob_t files;

    if (!folder || !*folder)
        cr_skip_test("LCCL_TEST_TOPOLOGIES names no folder of hwloc XML files");
    snprintf(text, sizeof(text), "%s/*.xml", folder);
    cr_assert_eq(glob(text, 0, NULL, &files), 0, "nothing matches %s", text);
    for (size_t index = 0; index < files.gl_pathc; index++) {
        snprintf(text, sizeof(text), "xml:%s", files.gl_pathv[index]);
        expect_fewest_crossings(text, 3, hwloc_topology_set_xml);
    }
    globfree(&files);
}

Test(layout, units_are_ordered_by_their_lowest_rank)
{
    const struct place places[] = {{9, {5, 5, 7}, 0}, {2, {0, 0, 0}, 0}, {9, {1, 1, 1}, 0},
                                   {9, {5, 5, 6}, 0}, {9, {5, 5, 7}, 0}, {2, {0, 0, 0}, 0}};
    const int order[] = {0, 4, 3, 2, 1, 5};
    const int level_with_first[] = {LEVEL_RANK, 1, 2, LEVEL_HOST, LEVEL_JOB, LEVEL_JOB};
    struct layout layout = must_build(places, COUNT_OF(places));

    cr_expect_arr_eq(layout.rank_at, order, sizeof(order));
    for (int vrank = 0; vrank < layout.size; vrank++)
        cr_expect_eq(layout_common_level(&layout, 0, vrank), level_with_first[vrank]);
    layout_free(&layout);
}

static void expect_pair_meets_at(int level, struct place one, struct place other)
{
    struct layout layout = must_build((struct place[]){one, other}, 2);

    cr_expect(is_consistent(&layout));
    cr_expect_eq(layout_common_level(&layout, 0, 1), level);
    cr_expect_eq(layout.group_level, MIN(level, LEVEL_HOST));
    layout_free(&layout);
}

Test(layout, an_unknown_domain_is_not_shared)
{
    const struct place unbound = {0, {-1, -1, -1}, -1};
    const struct place in_package = {0, {0, -1, -1}, -1};
    const struct place without_node = {0, {0, -1, 4}, -1};

    expect_pair_meets_at(LEVEL_HOST, unbound, unbound);
    expect_pair_meets_at(LEVEL_HOST, unbound, in_package);
    expect_pair_meets_at(3, in_package, in_package);
    expect_pair_meets_at(3, without_node, (struct place){0, {0, -1, 8}, -1});
    expect_pair_meets_at(1, without_node, without_node);
    expect_pair_meets_at(LEVEL_JOB, unbound, (struct place){1, {-1, -1, -1}, -1});
}

Test(layout, any_mix_of_bound_and_unbound_ranks_nests)
{
    struct place places[64];
    unsigned seed = 2;

    for (int round = 0; round < 500; round++) {
        int size = 1 + round % COUNT_OF(places);
        struct layout layout;

        for (int rank = 0; rank < size; rank++) {
            places[rank].host = (uint64_t)(rand_r(&seed) % 2);
            for (int depth = 0; depth < PLACE_DEPTH; depth++)
                places[rank].domains[depth] = rand_r(&seed) % 3 - 1;
        }
        layout = must_build(places, size);
        cr_assert(is_consistent(&layout), "round %d", round);
        layout_free(&layout);
    }
}

Test(layout, an_empty_job_is_refused_and_can_be_freed)
{
    struct layout layout;

    expect_refusal(layout_build(NULL, 0, &layout), "0 ranks");
    layout_free(&layout);
}
