#include <criterion/criterion.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "topology/cores.h"

static char folder[] = "/tmp/lccl-cores-XXXXXX";

static void enter_folder(void)
{
    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TestSuite(cores, .timeout = 60, .init = enter_folder, .fini = remove_folder);

static void write_file(const char *path, const char *content)
{
    FILE *file = fopen(path, "w");

    cr_assert(file && fputs(content, file) >= 0 && fclose(file) == 0);
}

static struct cores read_quotas(const char *membership)
{
    struct cores cores = {0};

    memset(&cores.allowed, 0xff, sizeof(cores.allowed));
    cores_read_quotas(membership, ".", &cores);
    return cores;
}

static int innermost_quota(const char *membership)
{
    return read_quotas(membership).quotas[0].cores;
}

/* Of the first, among eight ranks that are in the two groups by turns. */
static double crowding_of(const char *first, const char *second)
{
    struct cores cores[] = {read_quotas(first), read_quotas(second)};
    const struct cores *ranks[8];
    double crowding[8];

    for (int rank = 0; rank < 8; rank++)
        ranks[rank] = &cores[rank % 2];
    cores_measure_crowding(ranks, 8, crowding);
    return crowding[0];
}

Test(cores, the_tightest_quota_above_a_group_counts_in_whole_cores)
{
    cr_assert(mkdir("job", 0700) == 0 && mkdir("job/task", 0700) == 0);
    write_file("membership", "0::/job/task\n");
    write_file("job/task/cpu.max", "max 100000\n");
    cr_expect_eq(innermost_quota("membership"), 0);
    write_file("job/task/cpu.max", "800000 100000\n");
    cr_expect_eq(crowding_of("membership", "membership"), 1);
    write_file("job/cpu.max", "125000 50000\n");
    cr_expect_eq(crowding_of("membership", "membership"), 4);
    write_file("cpu.max", "1000 100000\n");
    cr_expect_eq(crowding_of("membership", "membership"), 8);
}

Test(cores, each_pod_has_a_quota_of_its_own_under_that_of_their_parent)
{
    cr_assert(mkdir("a", 0700) == 0 && mkdir("b", 0700) == 0);
    write_file("in_a", "0::/a\n");
    write_file("in_b", "0::/b\n");
    write_file("a/cpu.max", "400000 100000\n");
    write_file("b/cpu.max", "400000 100000\n");
    cr_expect_eq(crowding_of("in_a", "in_b"), 1);
    write_file("b/cpu.max", "100000 100000\n");
    cr_expect_eq(crowding_of("in_a", "in_b"), 1);
    cr_expect_eq(crowding_of("in_b", "in_a"), 4);
    write_file("cpu.max", "400000 100000\n");
    cr_expect_eq(crowding_of("in_a", "in_b"), 2);
}

Test(cores, a_version_1_container_finds_its_quota_at_the_root)
{
    cr_assert_eq(mkdir("cpu", 0700), 0);
    write_file("cpu/cpu.cfs_period_us", "100000\n");
    write_file("cpu/cpu.cfs_quota_us", "300000\n");
    write_file("membership", "3:cpuset:/\nnonsense\n");
    cr_expect_eq(innermost_quota("membership"), 0);
    write_file("membership", "3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n0::/\n");
    cr_expect_eq(innermost_quota("membership"), 3);
    write_file("cpu/cpu.cfs_quota_us", "-1\n");
    cr_expect_eq(innermost_quota("membership"), 0);
    cr_expect_eq(innermost_quota("absent"), 0);
}

Test(cores, ranks_pool_their_cpus)
{
    const int cpus[] = {0, 0, 5, 700};
    const double expected[] = {1, 2, 1.5, 4.0 / 3};
    struct cores cores[4] = {0};
    const struct cores *ranks[4];
    double crowding[4];

    for (int rank = 0; rank < 4; rank++) {
        CPU_SET(cpus[rank], &cores[rank].allowed);
        ranks[rank] = &cores[rank];
        cores_measure_crowding(ranks, rank + 1, crowding);
        cr_expect_eq(crowding[0], expected[rank]);
    }
}

Test(cores, a_thread_bound_to_one_cpu_has_one_core)
{
    struct cores cores;
    cpu_set_t one;
    int cpu = sched_getcpu();

    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    cr_assert_eq(sched_setaffinity(0, sizeof(one), &one), 0);
    cores_read(&cores);
    cr_expect(CPU_EQUAL(&cores.allowed, &one));
}
