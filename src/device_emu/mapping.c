#include "device_emu/mapping.h"

#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/fork.h"

struct mapping {
    char *start;
    size_t bytes;
};

/* Held from mmap until the mapping is in the tree, so that no fork falls between the two. */
FORK_SAFE_MUTEX(lock)
static void *mappings;

static int compare_starts(const void *left, const void *right)
{
    uintptr_t first = (uintptr_t)((const struct mapping *)left)->start;
    uintptr_t second = (uintptr_t)((const struct mapping *)right)->start;

    return (first > second) - (first < second);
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
}
RUN_IN_FORKED_CHILD(detach_child)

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
    pthread_mutex_lock(&lock);
    int code =
        remember(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), bytes, start);
    pthread_mutex_unlock(&lock);
    return code;
}

int mapping_reopen(char *open, size_t bytes, char **start)
{
    pthread_mutex_lock(&lock);
    /* An old length of 0 asks for a second mapping instead of a move. */
    int code = remember(mremap(open, 0, bytes, MREMAP_MAYMOVE), bytes, start);
    pthread_mutex_unlock(&lock);
    return code;
}

void mapping_close(char *start)
{
    pthread_mutex_lock(&lock);
    struct mapping **found = tfind(&(struct mapping){.start = start}, &mappings, compare_starts);
    if (found) {
        struct mapping *mapping = *found;

        tdelete(mapping, &mappings, compare_starts);
        munmap(start, mapping->bytes);
        free(mapping);
    }
    pthread_mutex_unlock(&lock);
}
