#include "device_emu/mapping.h"

#include <pthread.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/error.h"

struct mapping {
    char *start;
    size_t bytes;
};

/* Held from mmap until the mapping is in the tree, so that no fork falls between the two. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *mappings;

static int compare_starts(const void *left, const void *right)
{
    uintptr_t first = (uintptr_t)((const struct mapping *)left)->start;
    uintptr_t second = (uintptr_t)((const struct mapping *)right)->start;

    return (first > second) - (first < second);
}

static void lock_mappings(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_mappings(void)
{
    pthread_mutex_unlock(&lock);
}

void mapping_forbid(char *start, size_t bytes)
{
    if (mmap(start, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        mprotect(start, bytes, PROT_NONE);
}

static void forbid_node(const void *node, VISIT visit, int depth)
{
    const struct mapping *mapping = *(struct mapping *const *)node;

    (void)depth;
    if (visit == leaf || visit == postorder)
        mapping_forbid(mapping->start, mapping->bytes);
}

static void detach_child(void)
{
    twalk(mappings, forbid_node);
    unlock_mappings();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_mappings, unlock_mappings, detach_child);
}

int mapping_resize_file(int file, size_t bytes)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
        return error_set(LCAL_ERROR_OUT_OF_MEMORY,
                         "%zu bytes of shared memory exceed the limit on file sizes; raise it with "
                         "ulimit -f",
                         bytes);
    if (ftruncate(file, (off_t)bytes))
        return error_system(LCAL_ERROR_OUT_OF_MEMORY, "cannot make %zu bytes of shared memory",
                            bytes);
    return 0;
}

int mapping_create_file(const char *name, size_t bytes, int *file)
{
    *file = descriptor_own(memfd_create(name, MFD_CLOEXEC));
    if (*file < 0)
        return error_system(LCAL_ERROR_INTERNAL, "cannot create the shared memory %s", name);

    int code = mapping_resize_file(*file, bytes);
    if (code)
        descriptor_close(file);
    return code;
}

/* Takes what mmap or mremap returned. */
static int remember(char *mapped, size_t bytes, char **start)
{
    if (mapped == MAP_FAILED)
        return error_system(LCAL_ERROR_INTERNAL, "cannot map %zu bytes of shared memory", bytes);

    struct mapping *mapping = malloc(sizeof(*mapping));
    if (mapping) {
        *mapping = (struct mapping){mapped, bytes};
        if (tsearch(mapping, &mappings, compare_starts)) {
            *start = mapped;
            return 0;
        }
    }
    free(mapping);
    munmap(mapped, bytes);
    return error_no_memory("a mapping");
}

int mapping_open(int file, size_t bytes, char **start)
{
    lock_mappings();
    int code =
        remember(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), bytes, start);
    unlock_mappings();
    return code;
}

int mapping_reopen(char *open, size_t bytes, char **start)
{
    lock_mappings();
    /* An old length of 0 asks for a second mapping instead of a move. */
    int code = remember(mremap(open, 0, bytes, MREMAP_MAYMOVE), bytes, start);
    unlock_mappings();
    return code;
}

void mapping_close(char *start)
{
    lock_mappings();
    struct mapping **found = tfind(&(struct mapping){.start = start}, &mappings, compare_starts);
    if (found) {
        struct mapping *mapping = *found;

        tdelete(mapping, &mappings, compare_starts);
        munmap(start, mapping->bytes);
        free(mapping);
    }
    unlock_mappings();
}
