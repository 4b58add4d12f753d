#include <criterion/criterion.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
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

Test(cores, the_tightest_quota_above_a_group_counts_in_whole_cores)
{
    cr_assert(mkdir("job", 0700) == 0 && mkdir("job/task", 0700) == 0);
    write_file("membership", "0::/job/task\n");
    write_file("job/task/cpu.max", "max 100000\n");
    cr_expect_eq(cores_read_quota("membership", "."), 0);
    write_file("job/task/cpu.max", "800000 100000\n");
    cr_expect_eq(cores_read_quota("membership", "."), 8);
    write_file("job/cpu.max", "125000 50000\n");
    cr_expect_eq(cores_read_quota("membership", "."), 2);
    write_file("cpu.max", "1000 100000\n");
    cr_expect_eq(cores_read_quota("membership", "."), 1);
}

Test(cores, a_version_1_container_finds_its_quota_at_the_root)
{
    cr_assert_eq(mkdir("cpu", 0700), 0);
    write_file("cpu/cpu.cfs_period_us", "100000\n");
    write_file("cpu/cpu.cfs_quota_us", "300000\n");
    write_file("membership", "3:cpuset:/\nnonsense\n");
    cr_expect_eq(cores_read_quota("membership", "."), 0);
    write_file("membership", "3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n0::/\n");
    cr_expect_eq(cores_read_quota("membership", "."), 3);
    write_file("cpu/cpu.cfs_quota_us", "-1\n");
    cr_expect_eq(cores_read_quota("membership", "."), 0);
    cr_expect_eq(cores_read_quota("absent", "."), 0);
}

Test(cores, ranks_pool_their_cpus_under_the_tightest_quota)
{
    const int cpus[] = {0, 0, 5, 700, 9};
    const int quotas[] = {0, 0, 8, 0, 2};
    const int counts[] = {1, 1, 2, 3, 2};
    struct cores all = {0};

    for (size_t rank = 0; rank < sizeof(cpus) / sizeof(*cpus); rank++) {
        struct cores one = {.quota = quotas[rank]};

        CPU_SET(cpus[rank], &one.allowed);
        cores_merge(&all, &one);
        cr_expect_eq(cores_count(&all), counts[rank]);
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
    cr_expect_eq(cores_count(&cores), 1);
}
