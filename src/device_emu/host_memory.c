#include "device_emu/host_memory.h"

#include <search.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/fork.h"

FORK_SAFE_MUTEX(lock)
static void *live; /* a search tree of addresses */

static int compare_addresses(const void *left, const void *right)
{
    return ((uintptr_t)left > (uintptr_t)right) - ((uintptr_t)left < (uintptr_t)right);
}

int host_memory_allocate(size_t bytes, void **start)
{
    void *memory;

    if (posix_memalign(&memory, CACHE_LINE, bytes))
        return error_set(LCAL_ERROR_OUT_OF_MEMORY, "cannot allocate %zu bytes of host memory",
                         bytes);
    pthread_mutex_lock(&lock);
    bool recorded = tsearch(memory, &live, compare_addresses);
    pthread_mutex_unlock(&lock);
    if (!recorded) {
        free(memory);
        return error_no_memory("host memory");
    }
    *start = memory;
    return 0;
}

int host_memory_retire(void *start)
{
    pthread_mutex_lock(&lock);
    bool was_live = tdelete(start, &live, compare_addresses);
    pthread_mutex_unlock(&lock);
    if (!was_live)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "%p did not come from aclrtMallocHost, or is already freed", start);
    return 0;
}
