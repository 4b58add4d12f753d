#include "topology/cores.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/arithmetic.h"
#include "base/cgroup.h"

/* Version 2 has "TIME PERIOD" in one file, and version 1 a file for each. A group has the same
 * inode in every container, whatever its path there. */
static void visit_group(const char *folder, bool version_2, void *context)
{
    struct cores *cores = context;
    struct stat group;
    size_t time = cgroup_number(folder, version_2 ? "cpu.max" : "cpu.cfs_quota_us", "");
    char before_period[32];

    snprintf(before_period, sizeof(before_period), "%zu ", time);
    size_t period = version_2 ? cgroup_number(folder, "cpu.max", before_period)
                              : cgroup_number(folder, "cpu.cfs_period_us", "");
    if (!time || !period || stat(folder, &group) != 0)
        return;

    struct quota *quota = cores->quotas;
    while (quota->cores && quota < cores->quotas + MAX_QUOTAS - 1)
        quota++;
    int whole = (int)CLAMP(time / period, 1, INT_MAX);
    if (!quota->cores || whole < quota->cores)
        *quota = (struct quota){(uint32_t)group.st_ino, whole};
}

void cores_read_quotas(const char *membership, const char *mount, struct cores *cores)
{
    cgroup_visit(membership, mount, "cpu", visit_group, cores);
}

void cores_read(struct cores *cores)
{
    memset(cores, 0, sizeof(*cores));
    /* Fails on a machine with more CPUs than the set holds, which has cores to spare. */
    if (sched_getaffinity(0, sizeof(cores->allowed), &cores->allowed) != 0)
        memset(&cores->allowed, 0xff, sizeof(cores->allowed));
    cores_read_quotas("/proc/self/cgroup", "/sys/fs/cgroup", cores);
}

static int count_in_group(const struct cores *const *ranks, int count, uint32_t group)
{
    int members = 0;

    for (int rank = 0; rank < count; rank++)
        for (int i = 0; i < MAX_QUOTAS && ranks[rank]->quotas[i].cores; i++)
            members += ranks[rank]->quotas[i].group == group;
    return members;
}

void cores_measure_crowding(const struct cores *const *ranks, int count, double *crowding)
{
    cpu_set_t all;

    CPU_ZERO(&all);
    for (int rank = 0; rank < count; rank++)
        CPU_OR(&all, &all, &ranks[rank]->allowed);
    for (int rank = 0; rank < count; rank++) {
        const struct quota *quotas = ranks[rank]->quotas;

        crowding[rank] = (double)count / MAX(CPU_COUNT(&all), 1);
        for (int i = 0; i < MAX_QUOTAS && quotas[i].cores; i++) {
            double in_group = count_in_group(ranks, count, quotas[i].group);

            crowding[rank] = MAX(crowding[rank], in_group / quotas[i].cores);
        }
    }
}
