/* The file is mapped in arenas, each at least as large as all before it, so there are few. Blocks
 * are cut from them first fit. The books are kept in private memory, out of peers' reach. */
#include "device_emu/heap.h"

#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "device_emu/mapping.h"

enum {
    MOST_ARENAS = 40,
    LEAST_ARENA_BYTES = 64 * MIB,
    LARGE_BLOCK_BYTES = 128 * KIB, /* from here on, freeing returns the pages to the system */
    /* Buffers a large power of two apart collide in some L1 caches, which slows a fold severalfold.
     * Mappings lie side by side, as do blocks, so both get an odd number of pages added. */
    ARENA_SKEW_PAGES = 37,
    BLOCK_SKEW_PAGES = 1,
};

struct arena {
    char *start;
    size_t bytes;
    uint64_t offset;
};

/* No block spans two arenas, since the first page of each is never handed out. */
struct block {
    char *start;
    size_t bytes;
    size_t asked_bytes;
    bool quarantined;
    struct block *next_free;
};

/* These only grow, and are read without the lock. */
static struct arena arenas[MOST_ARENAS];
static atomic_int arena_count;
static atomic_int file = -1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *free_blocks; /* by address */
static void *live_blocks;         /* a search tree */
static size_t live_bytes;

static void lock_heap(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_heap(void)
{
    pthread_mutex_unlock(&lock);
}

static void restart_in_child(void)
{
    for (struct arena *arena = arenas; arena < arenas + arena_count; arena++) {
        if (mmap(arena->start, arena->bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, (off_t)arena->offset) == MAP_FAILED)
            mprotect(arena->start, arena->bytes, PROT_READ);
    }
    if (file >= 0)
        close(file);
    file = -1;
    arena_count = 0;
    free_blocks = NULL;
    live_blocks = NULL;
    live_bytes = 0;
    unlock_heap();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_heap, unlock_heap, restart_in_child);
}

/* Blocks that overlap are equal, so one byte finds the block around it. */
static int compare_blocks(const void *left, const void *right)
{
    const struct block *first = left;
    const struct block *second = right;

    if ((uintptr_t)first->start < (uintptr_t)second->start)
        return (uintptr_t)second->start - (uintptr_t)first->start < first->bytes ? 0 : -1;
    return (uintptr_t)first->start - (uintptr_t)second->start < second->bytes ? 0 : 1;
}

static struct block *live_block_around(const void *inside)
{
    struct block byte = {.start = (char *)inside, .bytes = 1};
    struct block **found = tfind(&byte, &live_blocks, compare_blocks);

    return found ? *found : NULL;
}

static void merge_with_next(struct block *block)
{
    struct block *next = block->next_free;

    if (next && block->start + block->bytes == next->start) {
        block->bytes += next->bytes;
        block->next_free = next->next_free;
        free(next);
    }
}

static void add_free_block(struct block *block)
{
    struct block **link = &free_blocks;
    struct block *before = NULL;

    for (; *link && compare_blocks(*link, block) < 0; link = &before->next_free)
        before = *link;
    block->next_free = *link;
    *link = block;
    merge_with_next(block);
    if (before)
        merge_with_next(before);
}

static int add_arena(size_t least_bytes)
{
    size_t page = getpagesize();
    int count = arena_count;
    uint64_t offset = count ? arenas[count - 1].offset + arenas[count - 1].bytes : 0;
    size_t bytes =
        round_up(MAX(least_bytes, MAX(offset, LEAST_ARENA_BYTES)), MIB) + ARENA_SKEW_PAGES * page;

    /* Not one of descriptor.h's, since a forked child needs it before closing it. */
    if (file < 0)
        file = memfd_create("lccl-device", MFD_CLOEXEC);
    if (file < 0)
        return error_system(LCAL_ERROR_INTERNAL, "cannot create device memory");
    TRY(mapping_resize_file(file, offset + bytes));

    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    if (start == MAP_FAILED)
        return error_system(LCAL_ERROR_INTERNAL, "cannot map %zu bytes of device memory", bytes);

    struct block *block = malloc(sizeof(*block));
    if (!block) {
        munmap(start, bytes);
        return error_no_memory("device memory");
    }
    *block = (struct block){.start = start + page, .bytes = bytes - page};
    add_free_block(block);
    arenas[count] = (struct arena){start, bytes, offset};
    /* Released to the acquires in heap_locate, and in a peer's heap_view_find. */
    atomic_store_explicit(&arena_count, count + 1, memory_order_release);
    atomic_store_explicit(&((struct heap_header *)arenas[0].start)->file_bytes, offset + bytes,
                          memory_order_release);
    return 0;
}

/* Gives the block an address, out of the first free one that has room. */
static bool place(struct block *block)
{
    for (struct block **link = &free_blocks; *link; link = &(*link)->next_free) {
        struct block *room = *link;

        if (room->bytes < block->bytes)
            continue;
        block->start = room->start;
        room->start += block->bytes;
        room->bytes -= block->bytes;
        if (!room->bytes) {
            *link = room->next_free;
            free(room);
        }
        return true;
    }
    return false;
}

static int check_capacity(size_t bytes)
{
    static size_t machine_bytes;
    struct sysinfo machine;

    if (!machine_bytes && sysinfo(&machine) == 0)
        machine_bytes = (machine.totalram + machine.totalswap) * machine.mem_unit;
    if (bytes > machine_bytes - live_bytes)
        return error_set(LCAL_ERROR_OUT_OF_MEMORY,
                         "cannot allocate %zu bytes of device memory: %zu are in use, and the "
                         "machine has %zu",
                         bytes, live_bytes, machine_bytes);
    return 0;
}

static int allocate(size_t bytes, void **start)
{
    size_t skew = bytes >= LARGE_BLOCK_BYTES ? BLOCK_SKEW_PAGES * getpagesize() : 0;

    TRY(check_capacity(bytes));

    struct block *block = malloc(sizeof(*block));
    if (!block)
        return error_no_memory("device memory");
    *block =
        (struct block){.bytes = round_up(MAX(bytes, 1), CACHE_LINE) + skew, .asked_bytes = bytes};
    while (!place(block)) {
        int code = add_arena(block->bytes);

        if (code) {
            free(block);
            return code;
        }
    }
    if (!tsearch(block, &live_blocks, compare_blocks)) {
        add_free_block(block);
        return error_no_memory("device memory");
    }
    live_bytes += bytes;
    *start = block->start;
    return 0;
}

int heap_allocate(size_t bytes, void **start)
{
    lock_heap();
    int code = allocate(bytes, start);
    unlock_heap();
    return code;
}

static void return_pages(const struct block *block)
{
    uint64_t offset;

    if (block->bytes >= LARGE_BLOCK_BYTES && heap_locate(block->start, block->bytes, &offset))
        fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                  (off_t)block->bytes);
}

static int release(void *start)
{
    struct block *block = live_block_around(start);

    if (!block || block->start != start)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "%p did not come from aclrtMalloc in this process, or is already freed",
                         start);
    tdelete(block, &live_blocks, compare_blocks);
    live_bytes -= block->asked_bytes;
    return_pages(block);
    if (block->quarantined)
        free(block);
    else
        add_free_block(block);
    return 0;
}

int heap_free(void *start)
{
    lock_heap();
    int code = release(start);
    unlock_heap();
    return code;
}

bool heap_locate(const void *start, size_t bytes, uint64_t *offset)
{
    /* Acquires the release in add_arena. */
    int count = atomic_load_explicit(&arena_count, memory_order_acquire);

    for (const struct arena *arena = arenas; arena < arenas + count; arena++) {
        size_t within = (uintptr_t)start - (uintptr_t)arena->start;

        if (within < arena->bytes) {
            *offset = arena->offset + within;
            return bytes <= arena->bytes - within;
        }
    }
    return false;
}

int heap_check(const void *start, size_t bytes)
{
    uint64_t offset;
    int code = 0;

    if (!heap_locate(start, 1, &offset))
        return 0;
    lock_heap();
    const struct block *block = live_block_around(start);
    size_t within = block ? (const char *)start - block->start : 0;
    if (!block)
        code = error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "the device memory at %p is freed, or was never allocated", start);
    else if (within > block->asked_bytes || bytes > block->asked_bytes - within)
        code = error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "%zu bytes at offset %zu overrun a device allocation of %zu bytes", bytes,
                         within, block->asked_bytes);
    unlock_heap();
    return code;
}

int heap_file(void)
{
    return file;
}

void heap_quarantine(const void *inside)
{
    lock_heap();
    struct block *block = live_block_around(inside);
    if (block)
        block->quarantined = true;
    unlock_heap();
}
