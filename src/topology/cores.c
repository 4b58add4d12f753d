#include "topology/cores.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/cgroup.h"

static int tighter(int quota, int other)
{
    return quota && other ? MIN(quota, other) : MAX(quota, other);
}

/* Version 2 has "TIME PERIOD" in one file, and version 1 a file for each. */
static void visit_group(const char *folder, bool version_2, void *context)
{
    int *quota = context;
    size_t time = cgroup_number(folder, version_2 ? "cpu.max" : "cpu.cfs_quota_us", "");
    char before_period[32];

    snprintf(before_period, sizeof(before_period), "%zu ", time);
    size_t period = version_2 ? cgroup_number(folder, "cpu.max", before_period)
                              : cgroup_number(folder, "cpu.cfs_period_us", "");
    if (time && period)
        *quota = tighter(*quota, (int)CLAMP(time / period, 1, INT_MAX));
}

int cores_read_quota(const char *membership, const char *mount)
{
    int quota = 0;

    cgroup_visit(membership, mount, "cpu", visit_group, &quota);
    return quota;
}

void cores_read(struct cores *cores)
{
    memset(cores, 0, sizeof(*cores));
    /* Fails on a machine with more CPUs than the set holds, which has cores to spare. */
    if (sched_getaffinity(0, sizeof(cores->allowed), &cores->allowed) != 0)
        memset(&cores->allowed, 0xff, sizeof(cores->allowed));
    cores->quota = cores_read_quota("/proc/self/cgroup", "/sys/fs/cgroup");
}

void cores_merge(struct cores *all, const struct cores *one)
{
    CPU_OR(&all->allowed, &all->allowed, &one->allowed);
    all->quota = tighter(all->quota, one->quota);
}

int cores_count(const struct cores *cores)
{
    int allowed = CPU_COUNT(&cores->allowed);

    return cores->quota ? MIN(allowed, cores->quota) : allowed;
}
