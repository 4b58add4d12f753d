#include "integration/faults/failing_allocator.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

static atomic_int countdown;

void scarcity_begin(int request)
{
    countdown = request;
}

bool scarcity_end(void)
{
    return atomic_exchange(&countdown, 0) <= 0;
}

static bool refuse(void)
{
    if (countdown <= 0 || --countdown != 0)
        return false;
    errno = ENOMEM;
    return true;
}

#define WRAP(type, name, refusal, parameters, ...)                                                 \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return refuse() ? (refusal) : __real_##name(__VA_ARGS__);                                  \
    }

WRAP(void *, malloc, NULL, (size_t bytes), bytes)
WRAP(void *, calloc, NULL, (size_t count, size_t bytes), count, bytes)
WRAP(void *, realloc, NULL, (void *old, size_t bytes), old, bytes)
WRAP(void *, aligned_alloc, NULL, (size_t alignment, size_t bytes), alignment, bytes)
WRAP(void *, mmap, MAP_FAILED,
     (void *at, size_t bytes, int access, int flags, int file, off_t from), at, bytes, access,
     flags, file, from)
WRAP(int, pthread_create, EAGAIN,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument),
     thread, attributes, run, argument)
