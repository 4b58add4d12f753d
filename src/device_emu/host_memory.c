#include "device_emu/host_memory.h"

#include <pthread.h>
#include <search.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/error.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *live; /* a search tree of addresses */

static void lock_live(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_live(void)
{
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_live, unlock_live, unlock_live);
}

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
    lock_live();
    bool recorded = tsearch(memory, &live, compare_addresses);
    unlock_live();
    if (!recorded) {
        free(memory);
        return error_no_memory("host memory");
    }
    *start = memory;
    return 0;
}

int host_memory_retire(void *start)
{
    lock_live();
    bool was_live = tdelete(start, &live, compare_addresses);
    unlock_live();
    if (!was_live)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "%p did not come from aclrtMallocHost, or is already freed", start);
    return 0;
}
