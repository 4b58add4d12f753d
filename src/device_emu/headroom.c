#include "device_emu/headroom.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/cgroup.h"
#include "base/descriptor.h"
#include "base/text.h"

enum { STRICT_OVERCOMMIT = 2 };

struct search {
    size_t machine_bytes;
    struct headroom least;
};

/* The number after `key` at the start of a line, or 0: "max" is not a number. */
static size_t read_number(const char *folder, const char *name, const char *key)
{
    char line[PATH_MAX];
    struct text path = text_over(line, sizeof(line));
    size_t number = 0;

    text_add(&path, "%s/%s", folder, name);
    FILE *file = fopen(line, "re");
    if (!file)
        return 0;
    while (!number && fgets(line, sizeof(line), file))
        if (strncmp(line, key, strlen(key)) == 0)
            number = strtoull(line + strlen(key), NULL, 10);
    fclose(file);
    return number;
}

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
        return read_number(folder, "memory.stat", "total_active_file ") +
               read_number(folder, "memory.stat", "total_inactive_file ");
    return read_number(folder, "memory.stat", "active_file ") +
           read_number(folder, "memory.stat", "inactive_file ") +
           read_number(folder, "memory.stat", "slab_reclaimable ");
}

static void visit_group(const char *folder, bool version_2, void *context)
{
    struct search *search = context;
    size_t allowed = read_number(folder, version_2 ? "memory.max" : "memory.limit_in_bytes", "");

    if (!allowed || allowed >= search->machine_bytes)
        return;
    tighten(&search->least, allowed + read_reclaimable(folder, version_2),
            read_number(folder, version_2 ? "memory.current" : "memory.usage_in_bytes", ""),
            "the cgroup's memory limit");
}

struct headroom headroom_read(size_t machine_bytes)
{
    struct search search = {machine_bytes, {.bytes = SIZE_MAX}};

    descriptor_reserve_standard();
    cgroup_visit("/proc/self/cgroup", "/sys/fs/cgroup", "memory", visit_group, &search);
    if (read_number("/proc/sys/vm", "overcommit_memory", "") == STRICT_OVERCOMMIT)
        tighten(&search.least, read_number("/proc", "meminfo", "CommitLimit:") * KIB,
                read_number("/proc", "meminfo", "Committed_AS:") * KIB,
                "the limit of vm.overcommit_memory=2");
    return search.least;
}
