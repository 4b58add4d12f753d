#include "transport/fabric/locked_memory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/arithmetic.h"
#include "base/error.h"

/* rxm pins 34 MiB for each of the two endpoints, and 2 MiB more for each connection. The rest is
 * for our own buffers. */
size_t locked_memory_needed(int ranks)
{
    return 96 * MIB + 8 * MIB * (size_t)ranks;
}

static size_t pinned_bytes(void)
{
    static const char label[] = "VmPin:";
    FILE *file = fopen("/proc/self/status", "re");
    char line[256];
    size_t bytes = 0;

    while (file && fgets(line, sizeof(line), file))
        if (strncmp(line, label, strlen(label)) == 0)
            bytes = strtoull(line + strlen(label), NULL, 10) * KIB;
    if (file)
        fclose(file);
    return bytes;
}

/* The kernel is asked, since a privileged process has no limit. The probe has no pages. */
int locked_memory_check(size_t bytes)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
        return 0;

    size_t total = bytes + pinned_bytes();
    void *probe = mmap(NULL, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
    if (probe != MAP_FAILED)
        munmap(probe, total);
    if (probe != MAP_FAILED || (errno != EAGAIN && errno != EPERM))
        return 0;
    return error_set(LCAL_ERROR_OUT_OF_MEMORY,
                     "it may need %zu KiB of locked memory, but ulimit -l is %llu; raise that",
                     (size_t)(total / KIB), (unsigned long long)(limit.rlim_cur / KIB));
}
