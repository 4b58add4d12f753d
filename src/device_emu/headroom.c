#include "device_emu/headroom.h"

#include "base/arithmetic.h"
#include "base/cgroup.h"
#include "base/descriptor.h"

enum { STRICT_OVERCOMMIT = 2 };

struct search {
    size_t machine_bytes;
    struct headroom least;
};

static void tighten(struct headroom *least, size_t allowed, size_t used, const char *limit)
{
    size_t bytes = allowed - MIN(used, allowed);

    if (bytes < least->bytes)
        *least = (struct headroom){bytes, limit};
}

/* What the kernel drops before it kills. Shared memory is not part of it. */
static size_t read_reclaimable(const char *folder, bool version_2)
{
    if (!version_2)
        return cgroup_number(folder, "memory.stat", "total_active_file ") +
               cgroup_number(folder, "memory.stat", "total_inactive_file ");
    return cgroup_number(folder, "memory.stat", "active_file ") +
           cgroup_number(folder, "memory.stat", "inactive_file ") +
           cgroup_number(folder, "memory.stat", "slab_reclaimable ");
}

static void visit_group(const char *folder, bool version_2, void *context)
{
    struct search *search = context;
    size_t allowed = cgroup_number(folder, version_2 ? "memory.max" : "memory.limit_in_bytes", "");

    if (!allowed || allowed >= search->machine_bytes)
        return;
    tighten(&search->least, allowed + read_reclaimable(folder, version_2),
            cgroup_number(folder, version_2 ? "memory.current" : "memory.usage_in_bytes", ""),
            "the cgroup's memory limit");
}

struct headroom headroom_read(size_t machine_bytes)
{
    struct search search = {machine_bytes, {.bytes = SIZE_MAX}};

    descriptor_reserve_standard();
    cgroup_visit("/proc/self/cgroup", "/sys/fs/cgroup", "memory", visit_group, &search);
    if (cgroup_number("/proc/sys/vm", "overcommit_memory", "") == STRICT_OVERCOMMIT)
        tighten(&search.least, cgroup_number("/proc", "meminfo", "CommitLimit:") * KIB,
                cgroup_number("/proc", "meminfo", "Committed_AS:") * KIB,
                "the limit of vm.overcommit_memory=2");
    return search.least;
}
