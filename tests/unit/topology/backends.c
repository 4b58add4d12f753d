#include <criterion/criterion.h>
#include <criterion/redirect.h>

#include "fixture.h"

TestSuite(backends, .timeout = 60);

static void expect_place(const char *setting, int local_rank, struct place expected)
{
    struct topology *topology = must_open(setting);
    struct place place = must_locate(topology, local_rank, local_rank + 1);

    cr_expect(memcmp(&place, &expected, sizeof(place)) == 0, "%s puts rank %d at %d %d %d, node %d",
              setting, local_rank, place.domains[0], place.domains[1], place.domains[2],
              place.numa_node);
    topology_close(topology);
}

static void expect_bad_setting(const char *setting, const char *words)
{
    struct topology *topology;

    expect_refusal(topology_open(setting, &topology), words);
    cr_expect(strstr(error_text(), "LCCL_TOPO"));
    cr_expect_null(topology);
}

Test(backends, flat_knows_nothing_in_any_letter_case)
{
    expect_place("flat", 3, (struct place){0, {-1, -1, -1}, -1});
    expect_place("FlaT", 0, (struct place){0, {-1, -1, -1}, -1});
}

Test(backends, a_bad_keyword_is_answered_with_the_choices)
{
    const char *settings[] = {"numa", "fla", "flatter", "flat:", "hwloc:x", "xml", "plugin:", ":"};

    for (size_t index = 0; index < sizeof(settings) / sizeof(*settings); index++)
        expect_bad_setting(settings[index],
                           "hwloc, flat, xml:FILE, synthetic:DESCRIPTION, plugin:FILE");
}

Test(backends, a_bad_machine_is_refused_without_printing, .init = cr_redirect_stderr)
{
    expect_bad_setting("synthetic:two sockets", "not a synthetic description");
    expect_bad_setting("xml:" MACHINES "/absent.xml", "No such file");
    expect_bad_setting("xml:" MACHINES, "not a regular file");
    expect_bad_setting("xml:" MACHINES "/../backends.c", "not a topology");
    topology_close(must_open("hwloc"));
    fflush(stderr);
    cr_assert_stderr_eq_str("");
}

Test(backends, a_path_keeps_its_letter_case)
{
    topology_close(must_open("XML:" MACHINES "/four_nodes.xml"));
    expect_bad_setting("xml:" MACHINES "/FOUR_NODES.xml", "No such file");
}

Test(backends, ranks_fill_the_cores_in_order_and_then_start_again)
{
    const char *machine = "synthetic:package:2 numa:2 l3:2 core:2 pu:2";

    expect_place(machine, 1, (struct place){0, {0, 0, 0}, 0});
    expect_place(machine, 15, (struct place){0, {16, 24, 28}, 3});
    expect_place(machine, 16 + 6, (struct place){0, {0, 8, 12}, 1});
}

Test(backends, domains_come_in_the_order_that_they_nest)
{
    expect_place("synthetic:package:2 l3:2 numa:2 core:2 pu:1", 15,
                 (struct place){0, {8, 12, 14}, 7});
    expect_place("synthetic:numa:2 package:2 l3:2 core:2 pu:1", 15,
                 (struct place){0, {8, 12, 14}, 1});
}

Test(backends, a_machine_may_lack_caches_packages_and_cores)
{
    expect_place("synthetic:package:2 l2:2 core:2 pu:1", 7, (struct place){0, {0, 4, 6}, 0});
    expect_place("synthetic:package:2 core:2 pu:1", 3, (struct place){0, {0, 2, -1}, 0});
    expect_place("synthetic:pu:4", 3, (struct place){0, {0, -1, -1}, 0});
}

Test(backends, memory_that_every_cpu_shares_is_no_ranks_node)
{
    expect_place("xml:" MACHINES "/split_packages.xml", 3, (struct place){0, {2, 3, -1}, 3});
}

Test(backends, a_rank_outside_its_host_is_refused)
{
    struct topology *topology = must_open("synthetic:pu:4");
    struct place place;

    expect_refusal(topology_locate(topology, -1, 2, &place), "no local rank -1");
    expect_refusal(topology_locate(topology, 2, 2, &place), "no local rank 2");
    topology_close(topology);
}

Test(backends, a_plugin_places_ranks_in_its_own_nesting)
{
    expect_place("plugin:" PLUGINS "/example.so", 19, (struct place){0, {1, 1, 2}, 1});
    expect_place("Plugin:" PLUGINS "/minimal.so", 1, (struct place){0, {0, 11, -1}, 0});
}

Test(backends, a_bad_plugin_is_refused_with_its_fault)
{
    expect_bad_setting("plugin:" PLUGINS "/absent.so", "No such file");
    expect_bad_setting("plugin:" MACHINES "/four_nodes.xml", "cannot load the plug-in");
    expect_bad_setting("plugin:" PLUGINS "/misnamed.so", "does not export lcalTopoPlugin");
    expect_bad_setting("plugin:" PLUGINS "/future.so",
                       "version 2, but this library needs version 1");
    expect_bad_setting("plugin:" PLUGINS "/tangled.so", "nesting");
    expect_bad_setting("plugin:" PLUGINS "/no_locate.so", "no locate function");
}

Test(backends, a_plugins_failure_or_nonsense_fails_the_rank)
{
    struct topology *example = must_open("plugin:" PLUGINS "/example.so");
    struct topology *minimal = must_open("plugin:" PLUGINS "/minimal.so");
    struct place place;

    expect_refusal(topology_locate(example, 0, 33, &place), "fewer cores than ranks");
    expect_refusal(topology_locate(minimal, 2, 3, &place), "domain -5");
    topology_close(example);
    topology_close(minimal);
}

/* `names` ends with null. */
static void expect_nearest_first(const char *setting, int local_rank, const char *const *names)
{
    struct topology *topology = must_open(setting);
    struct place place = must_locate(topology, local_rank, local_rank + 1);

    for (; names[1]; names++)
        cr_expect_lt(topology_nic_distance(topology, &place, names[0]),
                     topology_nic_distance(topology, &place, names[1]),
                     "%s: rank %d is no nearer to %s than to %s", setting, local_rank, names[0],
                     names[1]);
    cr_expect_eq(topology_nic_distance(topology, &place, "absent"), NIC_DISTANCE_UNKNOWN);
    topology_close(topology);
}

Test(backends, nics_are_ordered_by_numa_latency)
{
    const char *machine = "xml:" MACHINES "/four_nodes.xml";

    expect_nearest_first(machine, 0, (const char *[]){"eth0", "eth1", "mlx5_0", "absent", NULL});
    expect_nearest_first(machine, 3, (const char *[]){"mlx5_0", "eth1", "eth0", "absent", NULL});
}

Test(backends, without_latencies_nics_are_ordered_by_node_and_then_package)
{
    const char *machine = "xml:" MACHINES "/split_packages.xml";

    expect_nearest_first(machine, 1, (const char *[]){"eth1", "eth0", "eth3", "absent", NULL});
    expect_nearest_first(machine, 2, (const char *[]){"eth3", "eth0", NULL});
}

Test(backends, a_plugin_may_give_nic_distances)
{
    expect_nearest_first("plugin:" PLUGINS "/example.so", 1,
                         (const char *[]){"eth1", "eth0", "absent", NULL});
    expect_nearest_first("plugin:" PLUGINS "/minimal.so", 1, (const char *[]){"eth0", NULL});
}
