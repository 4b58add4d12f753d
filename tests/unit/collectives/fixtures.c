#include "fixtures.h"

#include <glob.h>
#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "collectives/verify/walk.h"

struct job job_even(int size, int hosts)
{
    struct job job;

    for (int rank = 0; rank < size; rank++)
        job.places[rank] = (struct place){rank * hosts / size, {-1, -1, -1}, -1};
    assert_ok(layout_build(job.places, size, &job.layout));
    return job;
}

struct job job_uneven(int size, unsigned seed)
{
    unsigned state = seed * LARGEST_JOB + size;
    int hosts = 1 + rand_r(&state) % 7;
    int branches[PLACE_DEPTH];
    struct job job;

    for (int depth = 0; depth < PLACE_DEPTH; depth++)
        branches[depth] = 1 + rand_r(&state) % 3;
    for (int rank = 0; rank < size; rank++) {
        job.places[rank] = (struct place){.host = rand_r(&state) % hosts, .numa_node = -1};
        for (int depth = 0; depth < PLACE_DEPTH; depth++)
            job.places[rank].domains[depth] = rand_r(&state) % branches[depth];
    }
    assert_ok(layout_build(job.places, size, &job.layout));
    return job;
}

struct job job_on_machine(const char *setting, int size)
{
    struct topology *topology;
    struct job job = {0};

    assert_ok(topology_open(setting, &topology));
    for (int rank = 0; rank < size; rank++)
        assert_ok(topology_locate(topology, rank, size, &job.places[rank]));
    topology_close(topology);
    assert_ok(layout_build(job.places, size, &job.layout));
    return job;
}

static int cores_in(const char *file)
{
    hwloc_topology_t tree;

    cr_assert(!hwloc_topology_init(&tree) && !hwloc_topology_set_xml(tree, file) &&
              !hwloc_topology_load(tree));
    int depth = hwloc_get_type_or_below_depth(tree, HWLOC_OBJ_CORE);
    int cores = (int)hwloc_get_nbobjs_by_depth(tree, depth);
    hwloc_topology_destroy(tree);
    return MIN(cores, MAX_LOCAL_RANKS);
}

static void for_each_machine_in(const char *folder, void (*use)(const char *setting, int cores))
{
    char text[PATH_MAX];
    glob_t files;

    snprintf(text, sizeof(text), "%s/*.xml", folder);
    cr_assert_eq(glob(text, 0, NULL, &files), 0, "nothing matches %s", text);
    for (size_t index = 0; index < files.gl_pathc; index++) {
        snprintf(text, sizeof(text), "xml:%s", files.gl_pathv[index]);
        use(text, cores_in(files.gl_pathv[index]));
    }
    globfree(&files);
}

void for_each_machine(void (*use)(const char *setting, int cores))
{
    const char *folder = getenv("LCCL_TEST_TOPOLOGIES");

    use("synthetic:package:2 numa:2 l3:3 core:6 pu:1", 72);
    use("synthetic:package:2 l3:1 numa:2 core:14 pu:1", 56);
    use("synthetic:package:12 numa:1 core:4 pu:1", 48);
    for_each_machine_in(MACHINES, use);
    if (folder && *folder)
        for_each_machine_in(folder, use);
}

const struct algorithm *algorithm_named(const char *name)
{
    const struct algorithm *algorithm;

    assert_ok(algorithm_parse(name, COLLECTIVE_COUNT, &algorithm));
    return algorithm;
}

struct plan *plans_of(const char *algorithm, struct plan_key key)
{
    struct plan *plans;

    assert_ok(walk_build_plans(algorithm_named(algorithm), &key, &plans));
    return plans;
}
