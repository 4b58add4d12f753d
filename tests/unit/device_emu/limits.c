/* Limits on memory. The library's fopen is wrapped, so a test can make up the kernel's files. */
#include <stdio.h>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "unit/device_emu/fixtures.h"
#include "unit/device_emu/resident.h"

TestSuite(limits, .timeout = 60);

#define LIMIT (128 * MIB)

/* Unless `unit` is 0, the text is followed by the memory in use, in units of so many bytes. */
struct fake_file {
    const char *path;
    const char *text;
    size_t unit;
};

static const struct fake_file *fakes;
static size_t others_bytes; /* what other processes under the limit use */

FILE *__real_fopen(const char *path, const char *mode);

FILE *__wrap_fopen(const char *path, const char *mode)
{
    if (!fakes)
        return __real_fopen(path, mode);
    for (const struct fake_file *fake = fakes; fake->path; fake++) {
        if (strcmp(path, fake->path) != 0)
            continue;
        FILE *file = fmemopen(NULL, 1000, "w+");
        fputs(fake->text, file);
        if (fake->unit)
            fprintf(file, "%zu\n", (others_bytes + resident_bytes()) / fake->unit);
        rewind(file);
        return file;
    }
    return NULL;
}

/* In both versions the limit is an ancestor's, and the page cache fills most of what is left. */
static const struct fake_file version_1[] = {
    {"/proc/self/cgroup", "5:cpu:/other\n4:memory:/job/step\n0::/\n"},
    {"/sys/fs/cgroup/memory/job/step/memory.limit_in_bytes", "9223372036854771712\n"},
    {"/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "134217728\n"},
    {"/sys/fs/cgroup/memory/job/memory.usage_in_bytes", "", 1},
    {"/sys/fs/cgroup/memory/job/memory.stat",
     "inactive_file 0\ntotal_inactive_file 62914560\ntotal_active_file 41943040\n"},
    {0}};

static const struct fake_file version_2[] = {
    {"/proc/self/cgroup", "0::/job/step\n"},
    {"/sys/fs/cgroup/job/step/memory.max", "max\n"},
    {"/sys/fs/cgroup/job/memory.max", "134217728\n"},
    {"/sys/fs/cgroup/job/memory.current", "", 1},
    {"/sys/fs/cgroup/job/memory.stat", "inactive_file 62914560\nactive_file 41943040\n"},
    {0}};

enum { PAGE_CACHE_BYTES = 100 * MIB };

static const struct fake_file strict_overcommit[] = {
    {"/proc/sys/vm/overcommit_memory", "2\n"},
    {"/proc/meminfo", "MemTotal: 262144 kB\nCommitLimit:   131072 kB\nCommitted_AS:  ", KIB},
    {0}};

/* Touches nothing. Gives the bytes that were granted, and frees them. */
static size_t fill_with(size_t bytes, const char *limit)
{
    static void *blocks[LIMIT / (2 * KIB)];
    int count = 0;

    while (aclrtMalloc(&blocks[count], bytes, 0) == ACL_SUCCESS)
        cr_assert_lt(++count * bytes, LIMIT);
    FAILS(aclrtMalloc(&blocks[count], bytes, 0), ACL_ERROR_BAD_ALLOC, limit);
    cr_assert_geq(resident_bytes(), count * bytes, "other processes cannot see what is taken");
    for (int index = 0; index < count; index++)
        OK(aclrtFree(blocks[index]));
    return count * bytes;
}

static void check_limit(const struct fake_file *files, const char *limit)
{
    void *memory;

    fakes = files;
    FAILS(aclrtMalloc(&memory, LIMIT, 0), ACL_ERROR_BAD_ALLOC, limit);
    cr_assert_lt(resident_bytes(), MIB);
    cr_assert_gt(fill_with(10 * MIB, limit), LIMIT / 2);
    others_bytes += LIMIT * 3 / 4;
    size_t granted = fill_with(2 * KIB, limit);
    cr_assert(granted > 0 && granted < LIMIT / 4);
}

Test(limits, a_version_1_cgroup_refuses_one_block_or_many)
{
    others_bytes = PAGE_CACHE_BYTES;
    check_limit(version_1, "cgroup");
}

Test(limits, a_version_2_cgroup_refuses_one_block_or_many)
{
    others_bytes = PAGE_CACHE_BYTES;
    check_limit(version_2, "cgroup");
}

Test(limits, strict_overcommit_refuses_one_block_or_many)
{
    check_limit(strict_overcommit, "vm.overcommit_memory=2");
}

Test(limits, with_no_limit_untouched_memory_costs_nothing)
{
    fakes = (const struct fake_file[]){{0}};
    OK(aclrtFree(new_device_memory(LIMIT)));
    new_device_memory(LIMIT);
    cr_assert_lt(resident_bytes(), MIB);
    fakes = NULL;
}

static void dawdle(void *unused)
{
    (void)unused;
    clock_sleep(100 * MILLISECOND);
}

Test(limits, an_allocation_waits_for_a_deferred_free_but_not_for_ever)
{
    const size_t bytes = LIMIT * 5 / 8;
    aclrtStream stream = new_stream();
    struct gate gate = {0};
    void *memory;

    fakes = strict_overcommit;
    memory = new_device_memory(bytes);
    OK(aclrtLaunchHostFunc(stream, dawdle, NULL));
    OK(aclrtFree(memory));
    memory = new_device_memory(bytes);

    gate_submit(inside(stream), &gate);
    OK(aclrtFree(memory));
    FAILS(aclrtMalloc(&memory, bytes, 0), ACL_ERROR_BAD_ALLOC, "held for queued work");
    gate.open = true;
    OK(aclrtDestroyStream(stream));
    new_device_memory(bytes);
}
